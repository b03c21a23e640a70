"""TNS301 and TNS308: integer arithmetic that did wrap, found by repeating it in a wider dtype."""

from __future__ import annotations

from functools import partial
from typing import Any

import torch
from torch import Tensor

from runtime_guard._checks import source
from runtime_guard._core.call import After, Call
from runtime_guard._core.facts import Facts, dtype_name, number
from runtime_guard._core.ops import Op
from runtime_guard._core.records import facts_of
from runtime_guard._core.sites import Site
from runtime_guard._core.spot import Spot
from runtime_guard._core.values import extent
from tensorlint import conventions

_ACCUMULATING = frozenset({"sum", "cumsum", "prod", "cumprod"})  # narrow only if asked for
_SCATTERING = frozenset({"index_add", "scatter_add"})
ARITHMETIC = (
    _ACCUMULATING
    | _SCATTERING
    | {
        *("add", "sub", "rsub", "mul", "neg", "diff", "pow", "square", "addcmul"),
        *("matmul", "mm", "bmm", "mv", "dot", "outer", "kron", "einsum"),
        *("abs", "addmm", "linear", "conv1d", "conv2d", "conv3d"),
    }
)
# Each is exact at the narrow dtype's limits.
_WIDER = {
    torch.uint8: torch.float32,
    torch.int8: torch.float32,
    torch.int16: torch.float32,
    torch.int32: torch.int64,
}


def check(call: Call) -> After | None:
    if not call.values:
        return None
    narrow = [tensor for tensor in call.tensors if tensor.dtype in _WIDER]
    if not narrow or any(tensor.is_floating_point() for tensor in call.tensors):
        return None
    culprit = max(narrow, key=lambda tensor: (tensor.dim() > 0, tensor.element_size()))
    dtype = culprit.dtype
    if dtype is not torch.uint8 and not call.own:
        return None
    if call.op.family in _ACCUMULATING and call.kwargs.get("dtype") is not dtype:
        return None
    if any(isinstance(value, float) for value in call.args):
        return None
    if any(call.readable(tensor) is None for tensor in call.tensors):
        return None
    # Copied now, as an in-place op destroys the evidence.
    index = call.argument(2, "index") if call.op.family in _SCATTERING else None
    args = [_widened(value, _WIDER[dtype], index) for value in call.args]
    kwargs = {
        key: _widened(value, _WIDER[dtype], index)
        for key, value in call.kwargs.items()
        if key not in ("out", "dtype")
    }
    facts = facts_of(culprit)

    def compare(call: Call, result: Any) -> None:
        if not isinstance(result, Tensor) or result.dtype is not dtype or not result.numel():
            return
        spot, op, caller = call.spot(), call.op, call.caller
        function = getattr(torch, op.family, None) or getattr(torch.nn.functional, op.family)
        verdict = partial(_verdict, spot, op, caller, facts)
        call.session.ledger.judge(extent(function(*args, **kwargs)), verdict)

    return compare


def is_deliberate(site: Site) -> bool:
    """Hashes, random generators and bit packing wrap on purpose."""
    names = (site.code.co_name, *source.words_of_statement(site))
    return conventions.WRAPS.fits_any(names) or source.handles_bits(site)


def _verdict(spot: Spot, op: Op, caller: Site, facts: Facts, numbers: list[float]) -> None:
    (low, high), limits = numbers, torch.iinfo(facts.dtype)
    if (limits.min <= low and high <= limits.max) or source.allows_wrapping(caller):
        return
    if facts.dtype.is_signed and op.pointwise and is_deliberate(caller):
        return
    exact = low if low < limits.min else high
    stored = " did not fit"
    if abs(exact) < 2**24 or isinstance(exact, int):
        stored = f" became {number((exact - limits.min) % 2**limits.bits + limits.min)}"
    message = f"{dtype_name(facts.dtype)} {op} wrapped around: {number(exact)}{stored}"
    hint = f"widen first, with `.{'long' if limits.bits == 32 else 'int'}()` or `.float()`"
    spot.report("TNS308" if facts.dtype.is_signed else "TNS301", message, hint, facts)


def _widened(value: object, dtype: torch.dtype, index: object) -> object:
    if isinstance(value, (list, tuple)):
        return [_widened(item, dtype, index) for item in value]
    return value.to(dtype) if isinstance(value, Tensor) and value is not index else value
