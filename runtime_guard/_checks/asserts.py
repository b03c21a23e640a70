"""Ops whose kernels assert. On a GPU that ends the context, and no measure can be read after it.

That is how a NaN usually ends a run there, so the measures that name its source leave first.
"""

from __future__ import annotations

from runtime_guard._core import ops
from runtime_guard._core.call import Call
from runtime_guard._core.values import INTEGERS

_ON_VALUES = frozenset(
    {"binary_cross_entropy", "multinomial", "bernoulli", "poisson", "normal", "_assert_async"}
)
_ON_INDICES = ops.INDEXING | {
    *("__setitem__", "put", "index_reduce", "cross_entropy", "linear_cross_entropy", "nll_loss"),
    *("multi_margin_loss", "multilabel_margin_loss", "max_unpool1d", "max_unpool2d"),
}
ASSERTING = _ON_VALUES | _ON_INDICES


def secure_measures(call: Call) -> None:
    device = next((tensor.device for tensor in call.tensors if not tensor.is_cpu), None)
    if device is None or not call.values:
        return
    ledger, on_values = call.session.ledger, call.op.name in _ON_VALUES
    if on_values or any(tensor.dtype in INTEGERS for tensor in call.tensors):
        # Without streams it takes a wait, which every step's labels are not worth.
        if not ledger.back_up(device) and (on_values or ledger.has_integer_cast):
            ledger.settle()
