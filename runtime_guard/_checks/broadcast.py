"""TNS502: broadcasting that pairs every row with every other on the way to a loss."""

from __future__ import annotations

from itertools import zip_longest
from typing import Any

from torch import Tensor

from runtime_guard._core import ops
from runtime_guard._core.call import After, Call
from runtime_guard._core.records import Record, Spread, ensure_record, facts_of, record_of

CROSSING = frozenset({"add", "sub", "mul", "div", "eq", "ne", "minimum", "maximum", "min", "max"})
POSING = frozenset({"unsqueeze", "__getitem__", "get_T", "t", "transpose", "view", "reshape"})

_REDUCING = frozenset({"mean", "sum", "nanmean", "norm", "linalg_norm", "linalg_vector_norm"})
_NEARBY = 3  # lines within which `view(-1, 1)` is taken to prepare the broadcast


def check_loss(call: Call) -> None:
    if len(call.tensors) < 2 or _is_nested(call):
        return
    first, second = call.tensors[:2]
    if first.shape == second.shape:
        return
    shape = _enlarged(first, second)
    if shape and not (first.dim() == second.dim() and _is_posed(call, first, second)):
        _report(_spread(call, shape, deliberate=False))
        return
    # An earlier broadcast, however it was written, cannot be meant if the loss must repeat it.
    for tensor in (first, second):
        record = record_of(tensor)
        if record and record.spread and record.spread.survives_in(tensor):
            _report(record.spread)


def check_operands(call: Call) -> After | None:
    if len(call.tensors) != 2 or not call.own or _is_nested(call):
        return None
    first, second = call.tensors
    if first.dim() == second.dim() or _squeezed(first) != _squeezed(second):
        return None
    shape = _enlarged(first, second)
    if shape is None:
        return None
    spread = _spread(call, shape, _is_posed(call, first, second))

    def mark(call: Call, result: Tensor) -> None:
        ensure_record(result).spread = spread

    return mark


def note_pose(call: Call) -> After | None:
    if call.op.name == "__getitem__":
        index = call.args[1]
        if not any(part is None for part in (index if isinstance(index, tuple) else (index,))):
            return None
    return _mark_pose if call.own else None


def inherit(
    call: Call, output: Tensor, record: Record, marked: list[tuple[Tensor, Record]]
) -> None:
    op = call.op
    elementwise = op.pointwise or (op.family in CROSSING and len(call.tensors) == 2)
    for tensor, known in marked:
        if elementwise and known.posed and output.shape in known.posed:
            record.posed = {output.shape: known.posed[output.shape]}
        spread = known.spread
        if spread is None or not spread.survives_in(tensor):
            continue
        # Meeting a matrix that is N by N in its own right shows that pairs were meant.
        if any(spread.survives_in(other) and not _is_spread(other) for other in call.tensors):
            record.spread = None
            return
        totals = op.family in _REDUCING or op.family in ops.ELEMENTWISE_LOSSES
        if totals and output.numel() == 1 and not spread.deliberate:
            _report(spread)
        elif (elementwise or totals) and (record.spread is None or record.spread.deliberate):
            record.spread = spread


def _mark_pose(call: Call, result: Any) -> None:
    if isinstance(result, Tensor) and not result.is_nested and 1 in result.shape:
        record = ensure_record(result)
        if record.posed is None or len(record.posed) > 8:
            record.posed = {}
        # Targets are reshaped to columns for many reasons, so that counts only close by.
        record.posed[result.shape] = call.site if call.op.name in ("view", "reshape") else None


def _is_posed(call: Call, first: Tensor, second: Tensor) -> bool:
    records = record_of(first), record_of(second)
    if records[0] is not None and records[0] is records[1]:
        return True  # a tensor against itself
    for tensor, record in zip((first, second), records, strict=True):
        if record and record.posed and tensor.shape in record.posed:
            site = record.posed[tensor.shape]
            if site is None or (
                site.code is call.site.code and abs(site.line - call.site.line) <= _NEARBY
            ):
                return True
    return False


def _spread(call: Call, shape: tuple[int, ...], deliberate: bool) -> Spread:
    first, second = call.tensors[:2]
    size = next(max(a, b) for a, b in _axes(first, second) if a != b)
    operands = facts_of(first), facts_of(second)
    return Spread(call.spot(), call.op, operands, shape, size, deliberate)


def _enlarged(first: Tensor, second: Tensor) -> tuple[int, ...] | None:
    """The broadcast shape, if it has more elements than either operand."""
    axes = _axes(first, second)
    if any(a != b and min(a, b) != 1 for a, b in axes):
        return None
    both = any(a > b for a, b in axes) and any(a < b for a, b in axes)
    return tuple(max(pair) for pair in reversed(axes)) if both else None


def _axes(first: Tensor, second: Tensor) -> list[tuple[int, int]]:
    return list(zip_longest(reversed(first.shape), reversed(second.shape), fillvalue=1))


def _squeezed(tensor: Tensor) -> list[int]:
    return [size for size in tensor.shape if size != 1]


def _is_spread(tensor: Tensor) -> bool:
    record = record_of(tensor)
    return record is not None and record.spread is not None


def _is_nested(call: Call) -> bool:
    return call.tensors[0].is_nested or call.tensors[1].is_nested


def _report(spread: Spread) -> None:
    first, second = spread.operands
    spread.spot.report(
        "TNS502",
        f"{spread.op} broadcasts {first.shape} against {second.shape} to {spread.shape},"
        " pairing every row with every other",
        "give both the same shape, for instance with `.squeeze(-1)`",
        first,
        second.trail,
    )
