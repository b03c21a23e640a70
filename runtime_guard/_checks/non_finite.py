"""TNS603 and TNS601: the forward op that first makes a NaN or an infinity."""

from __future__ import annotations

import math
from functools import partial
from typing import Any, NamedTuple

import torch
from torch import Tensor

from runtime_guard._checks import source
from runtime_guard._core import ops
from runtime_guard._core.call import After, Call
from runtime_guard._core.facts import Facts, dtype_name, number, value_summary
from runtime_guard._core.records import ensure_record, facts_of, is_blank, record_of, shares_memory
from runtime_guard._core.sites import Site
from runtime_guard._core.spot import Spot
from runtime_guard._core.state import Contagion
from runtime_guard._core.values import (
    FLOATS,
    VANISHES_IN_HALF,
    Measure,
    fills_storage,
    is_wrapper,
    measure,
    peak,
    plain,
    rough_peak,
)

# They move or choose values, or return uninitialised memory.
HARMLESS = frozenset(
    """
    view view_as reshape reshape_as flatten unflatten squeeze unsqueeze transpose t permute
    movedim expand expand_as repeat contiguous clone get_T get_mT __getitem__ narrow select split
    chunk unbind cat concat stack gather index_select embedding relu sigmoid tanh abs neg max_pool2d
    cpu cuda pin_memory share_memory zero empty empty_strided empty_permuted resize resize_as set
    from_numpy frombuffer from_file rand randn uniform normal triu tril flip roll amax amin max min
    """.split()  # noqa: SIM905
)
TAKE_EPSILON = frozenset({"add", "clamp", "clamp_min", "clip"})

HALF_HINT = "compute this in float32, or use bfloat16, which has float32's range"
_SINGULAR_HINT = "keep the operand inside the op's domain, with `clamp` or a small epsilon"
_SINGULAR = frozenset({"div", "rdiv", "reciprocal", "rsqrt", "log", "log2", "log10", "log1p"})


class _Suspect(NamedTuple):
    spot: Spot
    contagion: Contagion
    caller: Site
    op: ops.Op
    dtype: torch.dtype
    operands: list[Facts]
    ranges: list[str]
    takes_mask: bool
    inverts: bool
    scaling: bool


def check(call: Call) -> After | None:
    if not call.values or not call.tensors:
        return None
    if call.op.family in ops.CASTS or call.op.family == "copy":
        return _inspect_conversion
    if call.op.family == "dropout" and call.tensors[0].dtype is not torch.half:
        return None  # only in float16 can its rescaling overflow
    written = call.tensors[0] if call.op.in_place else call.kwargs.get("out")
    if written is None and call.kwargs.get("inplace"):
        written = call.tensors[0]
    if not isinstance(written, Tensor) or not any(written is t for t in call.tensors):
        return _inspect
    if call.op.name == "__setitem__":  # probing a whole buffer for each row would be quadratic
        return _inspect_assignment if _narrows_to_half(call) else None
    if written.dtype not in FLOATS or isinstance(values := plain(written), str):
        return None
    return partial(_inspect, overwritten=(written, rough_peak(values)))


def _narrows_to_half(call: Call) -> bool:
    target, _, value = call.args
    return (
        target.dtype is torch.half and isinstance(value, Tensor) and value.dtype is not torch.half
    )


def _inspect_assignment(call: Call, result: None) -> None:
    value = call.args[2]
    if (values := call.readable(value)) is not None:
        _judge(call, values.to(torch.half), [value], None)


def _inspect_conversion(call: Call, result: Any) -> None:
    given = call.argument(1, "src") if call.op.in_place else call.tensors[0]
    if not isinstance(result, Tensor) or not isinstance(given, Tensor):
        return
    if result.dtype is given.dtype or not result.is_floating_point() or is_blank(given):
        return
    if result.is_cpu and not given.is_cpu:
        # With `non_blocking` the copy has yet to arrive, so repeat the cast on the device.
        if result.dtype in FLOATS and (values := call.readable(given)) is not None:
            _judge(call, values.to(result.dtype), [given], None)
    elif (values := call.readable(result)) is not None:
        _judge(call, values, [given], None, result)


def _inspect(call: Call, result: Any, overwritten: tuple[Tensor, Measure] | None = None) -> None:
    output = result[0] if isinstance(result, (tuple, list)) and result else result
    if not isinstance(output, Tensor) or not output.is_floating_point():
        return
    if overwritten is None and output is call.tensors[0]:
        return  # it had nothing to do
    if (values := call.readable(output)) is not None:
        first_only = call.op.family in ops.FIRST_OPERAND
        _judge(call, values, call.tensors[:1] if first_only else call.tensors, overwritten, output)


def _judge(
    call: Call,
    values: Tensor,
    operands: list[Tensor],
    overwritten: tuple[Tensor, Measure] | None,
    output: Tensor | None = None,
) -> None:
    made = rough_peak(values)
    if isinstance(made, Tensor):
        if output is not None:
            _remember(call, output, made)
    elif math.isfinite(made):
        return
    is_written = overwritten is not None or call.kwargs.get("out") is not None
    if not is_written and output is not None and shares_memory(output, operands[0]):
        return  # a view makes no values, though a collective may be changing them
    arguments = (*call.args, *call.kwargs.values())
    if any(isinstance(value, float) and not math.isfinite(value) for value in arguments):
        return  # asked for by name, as in `masked_fill(mask, -inf)`
    operands = sorted(operands, key=lambda tensor: not tensor.is_floating_point())
    measures = [made]
    for tensor in operands:
        if overwritten is not None and tensor is overwritten[0]:
            measures.append(overwritten[1])
        elif (found := _operand_peak(call, tensor)) is not None:
            measures.append(found)
        else:
            return
    session = call.session
    repeats = any(session.log.knows(code, call.site) for code in ("TNS601", "TNS603"))
    is_news = not isinstance(made, Tensor) and not repeats and overwritten is None
    is_news = is_news and all(not isinstance(m, Tensor) and math.isfinite(m) for m in measures[1:])
    suspect = _Suspect(
        call.spot(),
        session.contagion,
        call.caller,
        call.op,
        values.dtype,
        [facts_of(tensor) for tensor in operands],
        [value_summary(t).partition(", 0 NaN")[0] for t in operands[:3] if is_news and t.is_cpu],
        call.op.family == "log" and _is_mask(operands[0]),
        call.op.family == "pow" and any(isinstance(v, (int, float)) and v < 0 for v in arguments),
        session.contagion.scaling,
    )
    session.ledger.judge(measures, partial(_verdict, suspect))


def _verdict(suspect: _Suspect, numbers: list[float]) -> None:
    made, *given = numbers
    if math.isfinite(made):
        return
    contagion, operands = suspect.contagion, suspect.operands
    pairs = list(zip(given, operands, strict=True))
    if any(math.isnan(value) for value in given):
        if not contagion.first_seen:
            facts = next(facts for value, facts in pairs if math.isnan(value))
            arrival = suspect.spot.site.step(f"{suspect.op} was first given NaN, in {facts}")
            contagion.first_seen = (*facts.trail, arrival)
        return
    infinite = [facts for value, facts in pairs if math.isinf(value)]
    if infinite and (math.isinf(made) or contagion.explained or suspect.scaling):
        return
    if math.isinf(made) and (suspect.takes_mask or any(_is_mask_value(*pair) for pair in pairs)):
        return
    # `pow` is also singular, as in `degree.pow(-0.5)`, which a mask on its operand does mend.
    if _is_overflow(suspect, made) and not suspect.inverts:
        if source.discards_overflow(suspect.caller):
            return
    elif source.discards_bad_values(suspect.caller, math.isinf(made)):
        return
    contagion.explained = True
    _report(suspect, made, given, infinite)


def _is_overflow(suspect: _Suspect, made: float) -> bool:
    return math.isinf(made) and suspect.dtype is torch.half and suspect.op.family not in _SINGULAR


def _report(suspect: _Suspect, made: float, given: list[float], infinite: list[Facts]) -> None:
    op, spot = suspect.op, suspect.spot
    culprit = (infinite or suspect.operands)[0]
    others = [step for facts in suspect.operands[1:3] for step in facts.trail]
    seen = " and ".join(suspect.ranges)
    if not seen and max(given):
        seen = f"magnitudes up to {number(max(given))}"
    seen = f"; its operands had {seen}" if seen else ""
    if infinite:
        hint = "look for a row that is masked whole, or for `0 * inf`"
        spot.report("TNS603", f"{op} made NaN from infinite values", hint, culprit, others)
    elif _is_overflow(suspect, made):
        message = f"{op} overflowed float16, whose largest value is 65504{seen}"
        spot.report("TNS601", message, HALF_HINT, culprit, others)
    elif op.family in ops.CASTS:
        message = f"values do not fit {dtype_name(suspect.dtype)}, and became infinite{seen}"
        spot.report("TNS304", message, "rescale them before the cast", culprit)
    else:
        message = f"{op} made {'NaN' if math.isnan(made) else 'infinity'} from finite values{seen}"
        hint = HALF_HINT if suspect.dtype is torch.half else _SINGULAR_HINT
        spot.report("TNS603", message, hint, culprit, others)


def _operand_peak(call: Call, tensor: Tensor) -> Measure | None:
    if not tensor.is_floating_point() and not tensor.is_complex():
        return 0.0
    values = plain(tensor)
    if isinstance(values, str):
        return None
    record = record_of(tensor)
    if record is not None and record.peak is not None and record.peak[0] == _stamp(call, tensor):
        if fills_storage(values):  # a slice is judged by its own elements
            return record.peak[1]
    found = peak(values)
    if isinstance(found, Tensor):
        _remember(call, tensor, found)
    return found


def _remember(call: Call, tensor: Tensor, found: Tensor) -> None:
    """Spare the device a second probe, where this one covers the whole storage."""
    if not is_wrapper(tensor) and fills_storage(tensor):
        ensure_record(tensor).peak = _stamp(call, tensor), found


def _stamp(call: Call, tensor: Tensor) -> object:
    version = 0 if tensor.is_inference() else tensor._version
    return call.session.ledger.window, version, tensor.dtype


def _is_mask(tensor: Tensor) -> bool:
    record = record_of(tensor)
    if tensor.dtype is torch.bool or (record is not None and record.is_mask):
        return True
    return bool(record and record.made and record.made.op.family in ("tril", "triu", "eye"))


def _is_mask_value(magnitude: float, facts: Facts) -> bool:
    """`finfo.min` stands for -inf, and may become it."""
    return facts.dtype in FLOATS and magnitude == torch.finfo(facts.dtype).max


def check_epsilon(call: Call) -> After | None:
    if not call.values or not call.tensors or call.tensors[0].dtype is not torch.half:
        return None
    arguments = (*call.args, *call.kwargs.values())
    tiny = [v for v in arguments if isinstance(v, float) and 0 < v <= VANISHES_IN_HALF]
    return partial(_inspect_epsilon, epsilon=tiny[0]) if tiny else None


def _inspect_epsilon(call: Call, result: Tensor, epsilon: float) -> None:
    values = call.readable(result)
    if values is None or values.dtype is not torch.half:
        return
    spot, facts = call.spot(), facts_of(call.tensors[0])

    def verdict(numbers: list[float]) -> None:
        if numbers[0]:
            message = (
                f"{epsilon:g} is 0 in float16, so {int(numbers[0])} of the results are still 0"
            )
            hint = "use at least `torch.finfo(torch.float16).tiny`, or compute this in float32"
            spot.report("TNS601", message, hint, facts)

    call.session.ledger.judge([measure((values == 0).sum())], verdict)


def check_update(call: Call) -> After | None:
    return _inspect_update if call.values else None


def _inspect_update(call: Call, result: None) -> None:
    """An optimizer can ruin weights with finite gradients: Adam's epsilon is 0 in float16."""
    weights = [w for w in call.argument(0, "params") or () if w.dtype is torch.half]
    readable = [values for values in map(call.readable, weights) if values is not None]
    if not readable:
        return
    spot, op, contagion = call.spot(), call.op, call.session.contagion

    def verdict(numbers: list[float]) -> None:
        ruined = sum(not math.isfinite(value) for value in numbers)
        if ruined and not contagion.explained:
            contagion.explained = True
            message = f"the {op} update left NaN or infinity in {ruined} of its float16 weights"
            spot.report("TNS601", message, "keep the weights in float32, and use autocast")

    call.session.ledger.judge([peak(values) for values in readable], verdict)
