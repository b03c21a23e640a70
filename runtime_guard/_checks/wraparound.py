"""TNS301: uint8 arithmetic that did wrap, found by repeating it in floating point."""

from __future__ import annotations

from typing import Any

import torch
from torch import Tensor

from runtime_guard._checks import source
from runtime_guard._core.call import After, Call
from runtime_guard._core.facts import number
from runtime_guard._core.records import facts_of
from runtime_guard._core.values import extent

_ACCUMULATING = frozenset({"sum", "cumsum", "prod", "cumprod"})  # uint8 only if asked for
_SCATTERING = frozenset({"index_add", "scatter_add"})
ARITHMETIC = (
    _ACCUMULATING
    | _SCATTERING
    | {
        *("add", "sub", "rsub", "mul", "neg", "diff", "pow", "square", "addcmul"),
        *("matmul", "mm", "bmm", "mv", "dot", "outer", "kron", "einsum"),
    }
)


def check(call: Call) -> After | None:
    if not call.values:
        return None
    culprit = next((tensor for tensor in call.tensors if tensor.dtype is torch.uint8), None)
    if culprit is None or any(tensor.is_floating_point() for tensor in call.tensors):
        return None
    if call.op.family in _ACCUMULATING and call.kwargs.get("dtype") is not torch.uint8:
        return None
    if any(isinstance(value, float) for value in call.args):
        return None
    if any(call.readable(tensor) is None for tensor in call.tensors):
        return None
    # Copied now, as an in-place op destroys the evidence.
    has_index = call.op.family in _SCATTERING
    args = [_widened(value, has_index) for value in call.args]
    kwargs = {
        key: _widened(value, has_index)
        for key, value in call.kwargs.items()
        if key not in ("out", "dtype")
    }
    facts = facts_of(culprit)

    def compare(call: Call, result: Any) -> None:
        if not isinstance(result, Tensor) or result.dtype is not torch.uint8 or not result.numel():
            return
        spot, op, caller = call.spot(), call.op, call.caller

        def verdict(numbers: list[float]) -> None:
            low, high = numbers
            if (low < 0 or high > 255) and not source.allows_wrapping(caller):
                exact = low if low < 0 else high
                stored = f" became {number(exact % 256)}" if abs(exact) < 2**24 else " did not fit"
                message = f"uint8 {op} wrapped around: {number(exact)}{stored}"
                spot.report("TNS301", message, "widen first, with `.int()` or `.float()`", facts)

        call.session.ledger.judge(extent(getattr(torch, op.family)(*args, **kwargs)), verdict)

    return compare


def _widened(value: object, has_index: bool) -> object:
    if isinstance(value, (list, tuple)):
        return [_widened(item, has_index) for item in value]
    if not isinstance(value, Tensor) or (has_index and value.dtype is not torch.uint8):
        return value
    return value.to(torch.float32)
