"""The range of a result's values."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable

from tensorlint.facts.dtypes import BOOL, DType
from tensorlint.facts.tensor import Bounds, Tensor
from tensorlint.facts.values import Const, Scalar, Value
from tensorlint.ops.call import Call

Facet = Callable[[Call], Bounds | None]

UNIT = Bounds(0, 1)
SIGNED_UNIT = Bounds(-1, 1)
_LARGEST_LITERAL = 2**1023


def of(value: Value | None) -> Bounds | None:
    """Of a number or a tensor. An 8-bit integer or a bool is bounded by its type."""
    if isinstance(value, Tensor):
        dtype = value.dtype
        if value.bounds is None and dtype is not None and dtype.bits == 8 and not dtype.is_float:
            return Bounds(dtype.low, dtype.high)
        return value.bounds
    if isinstance(value, Const) and isinstance(value.value, int | float):
        number = value.value
        is_usable = abs(number) < _LARGEST_LITERAL or abs(number) == math.inf
        return Bounds(number + 0, number + 0, True) if is_usable else None
    return UNIT if isinstance(value, Scalar) and value.type == "bool" else None


def spanning(numbers: Iterable[float], reached: bool = False) -> Bounds | None:
    found = list(numbers)
    if not found or not all(abs(n) < _LARGEST_LITERAL or abs(n) == math.inf for n in found):
        return None
    return Bounds(min(found), max(found), reached)


def union(parts: Iterable[Bounds | None]) -> Bounds | None:
    """For a result that holds all elements of every part."""
    known = []
    for part in parts:
        if part is None:
            return None
        known.append(part)
    ends = (end for part in known for end in part[:2])
    return spanning(ends, all(part.reached for part in known))


def loose(bounds: Bounds | None) -> Bounds | None:
    """For a result that holds only some of the elements."""
    return bounds and Bounds(bounds.low, bounds.high)


def _corners(
    left: Bounds | None, right: Bounds | None, combine: Callable[[float, float], float]
) -> Bounds | None:
    if left is None or right is None:
        return None
    has_constant = left.low == left.high or right.low == right.high
    corners = (combine(a, b) for a in left[:2] for b in right[:2])
    return spanning(corners, has_constant and left.reached and right.reached)


def add(left: Bounds | None, right: Bounds | None) -> Bounds | None:
    return _corners(left, right, lambda a, b: a + b)


def subtract(left: Bounds | None, right: Bounds | None) -> Bounds | None:
    return _corners(left, right, lambda a, b: a - b)


def multiply(left: Bounds | None, right: Bounds | None) -> Bounds | None:
    return _corners(left, right, lambda a, b: a * b)


def divide(left: Bounds | None, right: Bounds | None) -> Bounds | None:
    if right is None or right.low <= 0 <= right.high:
        return None
    return _corners(left, right, lambda a, b: a / b)


def floor_divide(left: Bounds | None, right: Bounds | None) -> Bounds | None:
    return rounded(divide(left, right), math.floor)


def remainder(left: Bounds | None, right: Bounds | None) -> Bounds | None:
    return Bounds(0, right.high) if right is not None and right.low > 0 else None


def maximum(left: Bounds | None, right: Bounds | None) -> Bounds | None:
    return loose(_corners(left, right, max))


def minimum(left: Bounds | None, right: Bounds | None) -> Bounds | None:
    return loose(_corners(left, right, min))


def masked(left: Bounds | None, right: Bounds | None) -> Bounds | None:
    highs = [side.high for side in (left, right) if side is not None and side.low >= 0]
    return Bounds(0, min(highs)) if highs else None


def shifted_right(left: Bounds | None, right: Bounds | None) -> Bounds | None:
    if left is None or right is None or left.low < 0 or not 0 <= right.low < 64:
        return None
    return Bounds(0, left.high // 2 ** int(right.low)) if math.isfinite(left.high) else None


def negate(bounds: Bounds | None) -> Bounds | None:
    return bounds and Bounds(-bounds.high, -bounds.low, bounds.reached)


def absolute(bounds: Bounds | None) -> Bounds | None:
    if bounds is None or bounds.low >= 0:
        return bounds
    return negate(bounds) if bounds.high <= 0 else Bounds(0, max(-bounds.low, bounds.high))


def square(bounds: Bounds | None) -> Bounds | None:
    size = absolute(bounds)
    return size and spanning((size.low * size.low, size.high * size.high), size.reached)


def rounded(bounds: Bounds | None, how: Callable[[float], float]) -> Bounds | None:
    if bounds is None or math.isinf(bounds.low) or math.isinf(bounds.high):
        return bounds
    return Bounds(how(bounds.low), how(bounds.high), bounds.reached)


def clamp(bounds: Bounds | None, low: Bounds | None, high: Bounds | None) -> Bounds | None:
    """Pass `Bounds(-inf, -inf)` or `Bounds(inf, inf)` for a limit that is absent."""
    anything = Bounds(-math.inf, math.inf)
    result = minimum(maximum(bounds or anything, low or anything), high or anything)
    is_finite = result is not None and math.isfinite(result.low) and math.isfinite(result.high)
    return result if is_finite else None


def stored(bounds: Bounds | None, dtype: DType | None) -> Bounds | None:
    """The bounds once the values are kept in `dtype`: none if they may wrap around."""
    if dtype is BOOL:
        is_exact = bounds is not None and {bounds.low, bounds.high} <= {0, 1}
        return bounds if is_exact else UNIT
    if bounds is None or dtype is None or dtype.category == "complex":
        return None
    if dtype.is_float:
        return bounds
    whole = rounded(bounds, math.trunc)
    return whole if whole and dtype.low <= whole.low and whole.high <= dtype.high else None


def fixed(low: float, high: float, reached: bool = False) -> Facet:
    bounds = Bounds(low, high, reached)
    return lambda call: bounds


def same_as(name: str) -> Facet:
    return lambda call: of(call.args.get(name))


def within(name: str) -> Facet:
    return lambda call: loose(of(call.args.get(name)))
