"""TNS304: casts that did lose values. Casts from floating point also mark gradient cuts."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from runtime_guard._checks import lineage
from runtime_guard._checks.non_finite import HALF_HINT
from runtime_guard._checks.wraparound import is_deliberate
from runtime_guard._core import ops
from runtime_guard._core.call import After, Call
from runtime_guard._core.facts import Facts, dtype_name, number
from runtime_guard._core.records import ensure_record, facts_of, is_blank
from runtime_guard._core.values import (
    FLOATS,
    INTEGERS,
    OVERFLOWS_HALF,
    VANISHES_IN_HALF,
    Measure,
    extent,
    measure,
    peak,
    pieces,
)

_EXACT_UP_TO = {torch.bfloat16: 2**8, torch.float16: 2**11, torch.float32: 2**24}
_LONGEST_LIST = 4096
_FEW = 16  # a computed tensor this small can lie within [-1, 1] by chance
_COUNTING = ("sum", "count_nonzero")  # a count that is off by a rounding is still a good count

# Measures, and a reading of them: a message and a hint, or nothing.
_Question = tuple[list[Measure], Callable[[list[float]], tuple[str, str] | None]]


def check(call: Call) -> After:
    return _compare


def check_range(call: Call) -> After | None:
    """`arange` counts exactly and then rounds, so positions in a narrow dtype repeat."""
    exact = _EXACT_UP_TO.get(call.kwargs["dtype"]) if "dtype" in call.kwargs else None
    if exact is None or not call.values or not call.own or "step" in call.kwargs:
        return None
    if not call.args or "end" in call.kwargs or any(type(n) is not int for n in call.args):
        return None
    return _compare if max(map(abs, call.args[:2])) > exact else None


def _compare(call: Call, result: Any) -> None:
    target = call.args[0] if call.op.name == "__setitem__" else result
    if not isinstance(target, Tensor):
        return
    source = _source_of(call, target.dtype)
    if source is None or source.dtype is target.dtype:
        return
    if source.dtype is torch.bool and not call.op.in_place:
        ensure_record(target).is_mask = True
    drops_gradient = (
        source.dtype in FLOATS
        and target.dtype in INTEGERS
        and lineage.note_integer_cast(call, source, target)
    )
    ask = _question_for(source.dtype, target.dtype)
    code = "TNS304"
    if target.dtype is torch.half and source.dtype in FLOATS:
        # `non_finite` sees a tensor overflow, but not a constant that was never a tensor.
        is_constant = all(source is not tensor for tensor in call.tensors)
        ask, code = _to_half if is_constant else None, "TNS601"
    if ask is None or not call.values or (values := call.readable(source)) is None:
        return
    if not values.numel() or is_blank(source):
        return
    if source.dtype in FLOATS and target.dtype in INTEGERS and not source.is_cpu:
        call.session.ledger.has_integer_cast = True
    facts = facts_of(source)
    question = ask(values, target.dtype, call.own and not drops_gradient, facts)
    if question is None:
        return
    measures, read = question
    spot, caller = call.spot(), call.caller
    may_be_bits = source.dtype in INTEGERS and target.dtype in INTEGERS and target.dtype.is_signed

    def verdict(numbers: list[float]) -> None:
        if (answer := read(numbers)) is not None and not (may_be_bits and is_deliberate(caller)):
            spot.report(code, *answer, facts)

    call.session.ledger.judge(measures, verdict)


def _source_of(call: Call, dtype: torch.dtype) -> Tensor | None:
    name = call.op.family
    if name in ops.CASTS:
        return call.tensors[0]
    if name == "arange":
        return torch.arange(*call.args, device="cpu")
    position = {"__setitem__": 2, "copy": 1, "new_tensor": 1}.get(name, 0)
    data = call.argument(position, "src" if name == "copy" else "data")
    if isinstance(data, Tensor):
        return data
    if not call.values or (
        name not in ("__setitem__", "new_tensor") and "dtype" not in call.kwargs
    ):
        return None
    if isinstance(data, float) and dtype is torch.half:
        data = [data]
    if isinstance(data, (list, tuple)) and len(data) <= _LONGEST_LIST:
        kinds = set(map(type, data))
        if kinds in ({list}, {tuple}) and sum(map(len, data)) <= _LONGEST_LIST:
            data = [item for row in data for item in row]
            kinds = set(map(type, data))
        if (
            kinds == {int}
            and dtype is not torch.int64
            and -(2**63) <= min(data) <= max(data) < 2**63
        ):
            return torch.tensor(data, dtype=torch.int64, device="cpu")
        if float in kinds and kinds <= {int, float} and (dtype in INTEGERS or dtype is torch.half):
            return torch.tensor(data, dtype=torch.float64, device="cpu")
    elif type(data).__name__ == "ndarray" and data.dtype.isnative and data.itemsize <= 8:
        return _from_array(data, dtype)
    return None


def _from_array(array: Any, dtype: torch.dtype) -> Tensor | None:
    if array.dtype.name == dtype_name(dtype):
        return None
    if array.dtype.name == "uint32":  # torch has few ops for it
        array = array.astype("int64")
    if array.dtype.kind not in "if":
        return None
    shareable = array.flags.writeable and array.flags.c_contiguous
    if not shareable or min(array.strides, default=0) < 0:
        array = array.copy()  # a column of a table, or the read-only array that pandas gives
    return torch.as_tensor(array, device="cpu")


def _question_for(
    source: torch.dtype, target: torch.dtype
) -> Callable[[Tensor, torch.dtype, bool, Facts], _Question | None] | None:
    if target in INTEGERS and source in FLOATS:
        return _to_integer
    if target in INTEGERS and source in INTEGERS:
        old, new = torch.iinfo(source), torch.iinfo(target)
        return _to_integer if old.min < new.min or old.max > new.max else None
    if target in _EXACT_UP_TO and source in INTEGERS:
        return _to_float if torch.iinfo(source).max > _EXACT_UP_TO[target] else None
    # pandas and JSON hand over ids and timestamps as float64.
    return _to_float if (source, target) == (torch.float64, torch.float32) else None


def _to_integer(values: Tensor, dtype: torch.dtype, is_own: bool, facts: Facts) -> _Question:
    limits, name = torch.iinfo(dtype), dtype_name(dtype)
    enough = _FEW if facts.made and facts.made.op.family in ("mul", "div", "add", "sub") else 2
    may_collapse = is_own and values.is_floating_point() and values.numel() >= enough
    fraction = _largest_fraction(values) if may_collapse else 0.0

    def read(numbers: list[float]) -> tuple[str, str] | None:
        low, high, fraction = numbers
        span = f"[{number(low)}, {number(high)}]"
        if not math.isfinite(low + high):
            return None  # TNS603 names the op that made them
        if low <= limits.min - 1 or high >= limits.max + 1:
            message = (
                f"values in {span} do not fit {name}, which holds [{limits.min}, {limits.max}]"
            )
            return message, "clamp them first, or use a wider dtype"
        if fraction and low >= -1 and high <= 1:
            message = f"the cast to {name} turns fractions in {span} into 0"
            return message, "scale or round them first, or stay in floating point"
        return None

    return [*extent(values), fraction], read


def _largest_fraction(values: Tensor) -> Measure:
    return peak(torch.stack([piece.frac().abs_().max() for piece in pieces(values)]))


def _to_half(values: Tensor, dtype: torch.dtype, is_own: bool, facts: Facts) -> _Question | None:
    def read(numbers: list[float]) -> tuple[str, str] | None:
        (largest,) = numbers
        if 0 < largest <= VANISHES_IN_HALF:
            return f"{largest:g} is 0 in float16", HALF_HINT
        if OVERFLOWS_HALF <= largest < torch.finfo(torch.float32).max:
            return f"{number(largest)} overflows float16, whose largest value is 65504", HALF_HINT
        return None

    return ([peak(values)], read) if is_own and not facts.requires_grad else None


def _to_float(values: Tensor, dtype: torch.dtype, is_own: bool, facts: Facts) -> _Question | None:
    if not is_own or (facts.made and facts.made.op.family in _COUNTING):
        return None
    exact = _EXACT_UP_TO[dtype]
    if values.is_cpu and all(abs(float(end)) <= exact for end in extent(values)):
        return None
    counts: list[Tensor] = []
    losses: list[Tensor] = []
    for piece in pieces(values):
        changed = piece.to(dtype).to(piece.dtype) != piece
        counts.append(changed.count_nonzero())
        losses += torch.aminmax(piece * changed)
    count, ends = measure(torch.stack(counts).sum()), torch.stack(losses)
    wholeness = (_largest_fraction(values), peak(values)) if values.dtype in FLOATS else (0, 0)

    def read(numbers: list[float]) -> tuple[str, str] | None:
        count, low, high, fraction, largest = numbers
        if fraction or not largest < 2**53:
            return None  # they were no integers
        example = high if high >= -low else low
        if not count or abs(example) > torch.finfo(dtype).max:
            return None  # an overflow is TNS601
        rounded = torch.tensor(example, dtype=torch.float64, device="cpu").to(dtype).item()
        message = (
            f"{dtype_name(dtype)} holds integers exactly only up to {exact}, so the cast changed"
            f" {int(count)} of them: {number(example)} became {number(rounded)}"
        )
        return message, "keep them as integers, or subtract an offset before the cast"

    return [count, *extent(ends), *wholeness], read
