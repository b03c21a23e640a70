"""int8, int16 or int32 arithmetic, or a cast to such a type, wraps around silently.

Sums and products of narrow integers stay narrow, also in a matmul, and a cast keeps only the low
bits: 128 becomes -128 in int8.

```python
a = torch.randint(-127, 128, (8, 64), dtype=torch.int8)
scores = a @ a.T  # expect: TNS308
```

Widen before the arithmetic, and clamp before a cast:

```python
a = torch.randint(-127, 128, (8, 64), dtype=torch.int8)
scores = a.int() @ a.int().T
```

A cast is also reported when its scale comes from another tensor's maximum, and nothing clamps.

Limits: hashes and bit packing, which wrap on purpose, are left alone. uint8 is TNS301. The linter
takes int8 operands of a matmul to fill their range; elsewhere it must know the values. The guard
reports arithmetic that did wrap; it gives TNS304 to a cast that did.
"""

import math
from collections.abc import Iterator
from itertools import islice

from tensorlint import conventions
from tensorlint.events import Applied
from tensorlint.facts import shapes
from tensorlint.facts.dtypes import INT8, INT16, INT32, DType
from tensorlint.facts.lineage import Origin
from tensorlint.facts.tensor import Assumed, Bounds, Kind, Tensor
from tensorlint.facts.values import Const, Value
from tensorlint.mentions import names_in
from tensorlint.rules._core.edits import operand_node, suffix
from tensorlint.rules._core.report import Remedy, Report, Step
from tensorlint.rules._core.review import Review, values_in
from tensorlint.rules._core.rule import Rule
from tensorlint.rules._queries.gradients import descendants
from tensorlint.rules._queries.lineage import REARRANGING, ancestors, producer
from tensorlint.rules._queries.trails import dtype_trail, spelling

RULE = Rule("TNS308", "int-overflow", guard=True, fixable=True)

_NARROW = (INT8, INT16, INT32)
_WIDER = {INT8: "int", INT16: "int", INT32: "long"}
_PRODUCTS = ("matmul", "linear", "einsum", "conv1d", "conv2d", "conv3d")
_WORDS = {"add": "sum", "sub": "difference", "mul": "product", "pow": "power", "square": "square"}
_ROUNDING = frozenset({"round", "rint", "floor", "ceil", "trunc"})
_PASSING = REARRANGING | _ROUNDING | {"cast", "from_numpy", "tensor", "repeat", "flip", "roll"}
_MAXIMA = frozenset({"max", "amax", "aminmax", "quantile"})
_USUAL_TERMS = 16  # of a sum of products whose length is not known
_NEARBY = 12  # steps before or after, in which a hash shows itself


@RULE.on(Applied, *_PRODUCTS, *_WORDS)
def check_arithmetic(event: Applied, review: Review) -> Iterator[Report]:
    result = event.result
    if not isinstance(result, Tensor) or result.dtype not in _NARROW or result.kind is Kind.MAYBE:
        return
    dtype = result.dtype
    given = [v for value in event.args.values() for v in values_in(value) if isinstance(v, Tensor)]
    operands = [value for value in given if value.dtype is dtype]
    if dtype is None or not operands or not event.name.startswith(("torch.", "numpy.")):
        return
    if event.key in _PRODUCTS:
        reach, what = _sum_of_products(event, operands, dtype), "sum of products"
    else:
        reach, what = _elementwise(event), _WORDS[event.key]
    if reach is None or dtype.low <= reach <= dtype.high or _is_meant(event, result, review):
        return
    yield Report(
        event.site,
        f"this {what} stays {dtype}, and wraps around: it reaches about {reach:.0f}, "
        f"and {dtype} holds {dtype.low} to {dtype.high}",
        "widen the operands first",
        trail=dtype_trail(operands[0]),
        remedy=_widened(event, operands, dtype),
        evidence=result.assumed & Assumed.DTYPE,
    )


def _spread(value: Value | None) -> Bounds | None:
    """The range that the values fill, which is more telling than the range that they lie in."""
    if isinstance(value, Const) and type(value.value) in (int, float) and not value.assumed:
        return Bounds(value.value, value.value)  # type: ignore[arg-type]
    if not isinstance(value, Tensor):
        return None
    if value.bounds is not None and value.bounds.reached:
        return value.bounds
    made = producer(value, _PASSING)
    if made is None or value.dtype is None:
        return None
    if made.op in ("randint", "integers", "clamp", "clip"):
        return value.bounds
    if made.op == "int_repr" or (made.op in ("mul", "div") and _is_rounded(value)):
        return value.bounds or (Bounds(INT8.low, INT8.high) if value.dtype is INT8 else None)
    return None


def _is_rounded(value: Value) -> bool:
    steps = ancestors(value, lambda origin: origin.op in _PASSING)
    return any(step.origin is not None and step.origin.op in _ROUNDING for step in steps)


def _elementwise(event: Applied) -> float | None:
    first, *others = event.args.values()
    left = _spread(first)
    right = left if event.key == "square" else _spread(others[0] if others else None)
    if left is None or right is None or not all(map(math.isfinite, (*left[:2], *right[:2]))):
        return None
    if event.key == "pow":
        return max(map(abs, left[:2])) ** min(right.high, 8) if right.low == right.high else None
    if event.key == "add":
        ends = [left.low + right.low, left.high + right.high]
    elif event.key == "sub":
        ends = [left.low - right.high, left.high - right.low]
    else:
        ends = [a * b for a in left[:2] for b in right[:2]]
    return max(ends, key=lambda end: abs(end + 0.5))


def _sum_of_products(event: Applied, operands: list[Tensor], dtype: DType) -> float | None:
    """What is usual, not what is possible: terms of both signs mostly cancel."""
    if len(operands) < 2:
        return None
    ranges = []
    for operand in operands[:2]:
        made = producer(operand, _PASSING)
        is_small = made is not None and made.op in (
            "sign",
            "where",
            "eq",
            "gt",
            "lt",
            "ge",
            "le",
            "ne",
        )
        whole = Bounds(INT8.low, INT8.high) if dtype is INT8 and not is_small else None
        if (spread := _spread(operand) or operand.bounds or whole) is None:
            return None
        ranges.append(spread)
    sizes = operands[1].shape[1:] if event.key.startswith("conv") else operands[0].shape[-1:]
    count = shapes.elements(sizes) if event.key != "einsum" else None
    terms = count if isinstance(count, int) else _USUAL_TERMS
    largest = math.prod(max(map(abs, each[:2])) for each in ranges)
    is_signed = any(each.low < 0 for each in ranges)
    return largest * max(1, math.sqrt(terms) if is_signed else terms / 4)


def _is_meant(event: Applied, result: Tensor, review: Review) -> bool:
    """Hashes, checksums and bit packing work modulo a power of two."""
    function = event.context.function
    names = (*names_in(event.site.node), *([function.node.name] if function else ()))
    if conventions.WRAPS.fits_any(names) or result.origin is None:
        return True
    earlier = (value.origin for value in islice(ancestors(result), _NEARBY))
    later = islice(descendants(review, result.origin), _NEARBY)
    return any(_is_modular(step) for step in (*earlier, *later) if step is not None)


def _is_modular(step: Origin) -> bool:
    return step.op.startswith("bitwise") or step.op in ("xor", "and", "or", "lshift", "rshift")


def _widened(event: Applied, operands: list[Tensor], dtype: DType) -> Remedy | None:
    nodes = [operand_node(event, operand) for operand in operands]
    if (
        event.mutated is not None
        or operands[0].kind is not Kind.TORCH
        or len(set(nodes)) < len(nodes)
    ):
        return None
    if None in nodes or (event.key in _PRODUCTS and operands[0].on_accelerator):
        return None  # CUDA has no integer matmul
    call = f".{_WIDER[dtype]}()"
    splices = tuple(splice for node in nodes if node is not None for splice in suffix(node, call))
    return Remedy(event.site.source, f"add `{call}`", splices)


@RULE.on(Applied, "cast")
def check_cast(event: Applied, review: Review) -> Iterator[Report]:
    source, result = next(iter(event.args.values())), event.result
    if not isinstance(result, Tensor) or not isinstance(source, Tensor):
        return
    dtype = result.dtype
    if dtype is None or dtype not in _NARROW or (source.dtype and not source.dtype.is_float):
        return  # TNS304 has the casts between integers
    limits, made = source.bounds, producer(source, _PASSING)
    if made is None or _is_meant(event, result, review):
        return
    hint = f"clamp to {dtype.low} and {dtype.high} first"
    if limits is not None and (limits.reached or _fills_its_range(made)):
        # What `rand` gives never quite reaches its upper end.
        steps = ancestors(source, lambda origin: origin.op not in ("clamp", "clip", *_ROUNDING))
        is_open = any(step.origin and step.origin.op.startswith("rand") for step in steps)
        if limits.low <= dtype.low - 1 or limits.high >= dtype.high + 1 + is_open:
            message = f"values from {limits.low:g} to {limits.high:g} wrap around in {dtype}"
            trail = [Step(made.site, f"{spelling(made.site)} gives these values")]
            yield Report(event.site, message, hint, trail=trail)
    elif limits is None and dtype is not INT32 and (found := _scaled_beyond(made, dtype)):
        trail = [Step(found[1].site, "the scale comes from here")]
        yield Report(event.site, f"{found[0]}, and wrap around in {dtype}", hint, trail=trail)


def _fills_its_range(made: Origin) -> bool:
    """A clamp is there because its limits are reached, and a scaled clamp reaches them too."""
    scaled = producer(made.inputs[0], _PASSING) if made.op == "mul" and made.inputs else made
    return scaled is not None and scaled.op in ("clamp", "clip")


def _scaled_beyond(made: Origin, dtype: DType) -> tuple[str, Origin] | None:
    """For `x / scale` or `x * scale`, where the scale comes from some tensor's maximum."""
    peaks = _peaks(made, 1.0, 1)
    if len(peaks) != 1 or made.op not in ("mul", "div"):
        return None
    factor, peak = peaks[0]
    measured = {value.first_version for value in ancestors(peak.inputs[0], _keeps_range)}
    sources = (ancestors(source, lambda origin: origin is not peak) for source in made.inputs)
    scaled = {value.first_version for source in sources for value in source}
    if peak.op == "quantile" or measured.isdisjoint(scaled):
        if round(factor) >= dtype.high:
            return "values above the maximum that set this scale are not clamped", peak
    elif round(factor) >= dtype.high + 1:
        return f"the largest values are scaled to {factor:g}", peak
    return None


def _keeps_range(origin: Origin) -> bool:
    return origin.op in _PASSING or origin.op in ("abs", "max", "amax")


def _peaks(
    origin: Origin | None, factor: float, power: int, depth: int = 0
) -> list[tuple[float, Origin]]:
    """The maxima that a product is divided by, each with the constant factor that goes with it."""
    if origin is None or not origin.inputs or depth > _NEARBY:
        return []
    if origin.op in _MAXIMA:
        is_of_size = (made := producer(origin.inputs[0], _PASSING)) is not None and made.op == "abs"
        return [(factor, origin)] if power < 0 and is_of_size else []
    if origin.op in _PASSING or origin.op in ("item", "clamp", "copy"):
        source = origin.inputs[-1 if origin.op == "copy" else 0]
        return _peaks(source.origin, factor, power, depth + 1)
    if origin.op not in ("mul", "div") or not {"input", "other"} <= set(origin.arguments):
        return []
    sides = [
        (origin.arguments["input"], power),
        (origin.arguments["other"], power if origin.op == "mul" else -power),
    ]
    for value, exponent in sides:
        if isinstance(value, Const) and isinstance(value.value, int | float) and value.value:
            factor *= abs(value.value) ** exponent
    return [
        peak
        for value, exponent in sides
        for peak in _peaks(value.origin, factor, exponent, depth + 1)
    ]
