"""Making the facts of arrays, and reading arguments as NumPy does."""

from __future__ import annotations

from collections.abc import Iterable, Sequence

from tensorlint.facts import shapes, sizes
from tensorlint.facts.devices import CPU
from tensorlint.facts.dtypes import FLOAT64, DType
from tensorlint.facts.evidence import PROVED, Assumptions, usually
from tensorlint.facts.failure import Failure
from tensorlint.facts.join import scalar_type
from tensorlint.facts.modes import Modes
from tensorlint.facts.shapes import CONTIGUOUS, Shape, Strides
from tensorlint.facts.tensor import Assumed, Bounds, Kind, Tensor
from tensorlint.facts.values import Seq, ShapeValue, Value, current
from tensorlint.ops.call import Call, as_shape, as_size
from tensorlint.ops.facets import bounds, conversion, layouts, views
from tensorlint.ops.facets import shapes as shaping
from tensorlint.ops.numpy import _types

_MODES = Modes(default_dtype=FLOAT64)
_NO_WIDER = usually(Assumed.DTYPE, "no operand of unknown type is wider than the others")


def array(
    dtype: DType | None = None,
    shape: Shape | None = None,
    strides: Strides = None,
    limits: Bounds | None = None,
    assumed: Assumptions = PROVED,
) -> Tensor:
    strides = CONTIGUOUS if shape == () else strides
    limits = limits and bounds.stored(limits, dtype)
    return Tensor(Kind.NUMPY, dtype, CPU, False, shape, strides, limits, assumed)


def fresh(dtype: DType | None, shape: Shape | None, limits: Bounds | None = None) -> Tensor:
    """A new array in C order."""
    return array(dtype, shape, CONTIGUOUS, limits)


def usually_of(dtype: DType, shape: Shape | None = None, strides: Strides = None) -> Tensor:
    """An array whose dtype is only the overwhelmingly usual one."""
    return array(dtype, shape, strides, assumed=usually(Assumed.DTYPE, f"this gives {dtype}"))


def as_array(value: Value) -> Tensor:
    """The facts of `np.asarray(value)`, which may be `value` itself: never change them."""
    value = current(value)
    if isinstance(value, Tensor):
        if value.kind is Kind.NUMPY:
            return value
        result = array(value.dtype, value.shape, value.strides, value.bounds, value.assumed)
        if value.kind is Kind.TORCH:
            result.base = value.owner
        elif value.kind is Kind.IMAGE:
            result.strides = CONTIGUOUS
        return result
    if isinstance(value, Seq) and value.type in ("set", "iterator"):
        return array()
    data = conversion.describe(value, _MODES, _types.promote)
    if data.dtype is None and isinstance(value, Seq):
        data.dtype = conversion.describe(value, _MODES, _types.absorb).dtype
        data.assumed |= _NO_WIDER if data.dtype else PROVED
    strides = CONTIGUOUS if isinstance(value, Seq | ShapeValue) else None
    return array(data.dtype, data.shape, strides, data.bounds, data.assumed)


def operand(call: Call, name: str = "input") -> Tensor:
    return as_array(call.args[name])


def is_number(value: Value) -> bool:
    return scalar_type(value) in ("bool", "int", "float")


def is_kind(value: Value, kind: Kind) -> bool:
    return isinstance(value, Tensor) and value.kind is kind


def chosen_dtype(call: Call, otherwise: DType | None) -> DType | None:
    return otherwise if call.is_none("dtype") else _types.named(call.args["dtype"])


def common_dtype(values: Iterable[Value]) -> tuple[DType | None, Assumptions]:
    """The type of a mix of operands, which is assumed if that ignores an unknown one."""
    arrays: list[DType | None] = []
    numbers: list[DType | None] = []
    for value in values:
        (numbers if is_number(value) else arrays).append(as_array(value).dtype)
    dtype = _types.common(arrays, numbers, _types.absorb)
    return dtype, _NO_WIDER if dtype and None in arrays else PROVED


def given_shape(value: Value) -> Shape:
    """A `shape=` or `size=` argument. An unknown one is taken to name at least one axis."""
    if isinstance(value, Seq) and value.items is not None and len(value.items) == 1:
        (item,) = value.items
        return item.shape if isinstance(item, ShapeValue) else (as_size(item),)
    if isinstance(value, Tensor) and not value.shape:
        return (as_size(value),)
    shape = as_shape(value)
    if shape is None or any(isinstance(axis, int) and axis < 0 for axis in shape):
        return (sizes.fresh(), *shapes.unknown())
    return shape


def broadcast(arrays: Sequence[Tensor]) -> Shape:
    try:
        return shaping.broadcast_all(arrays)
    except Failure:
        return shapes.unknown()


def kept_order(shape: Shape, arrays: Sequence[Tensor]) -> Strides:
    """The strides of a ufunc's result: the operands' order in memory, and never negative."""
    shaped = [each for each in arrays if each.shape]
    if all(each.strides is CONTIGUOUS for each in shaped):
        return CONTIGUOUS
    if shapes.rank(shape) == 1:
        return CONTIGUOUS
    # A vector has no opinion on the order of axes.
    first, *others = [each for each in shaped if each.rank != 1] or shaped
    is_agreed = all((each.shape, each.strides) == (shape, first.strides) for each in others)
    is_broadcast = isinstance(first.strides, tuple) and 0 in first.strides
    if first.shape != shape or not is_agreed or is_broadcast:
        return None
    return layouts.preserved(first)


def copied(source: Tensor, order: str | None = "K") -> Tensor:
    shape = source.shape
    strides: Strides = None
    if order == "C":
        strides = CONTIGUOUS
    elif order == "K":
        strides = kept_order(shape, (source,))
    elif order == "F" and source.rank is not None:
        strides = layouts.simplified(shape, layouts.dense(shape, range(len(shape))[::-1]))
    return views.copy(source, shape, strides)


def converted(
    source: Tensor, dtype: DType | None, *, copy: bool | None, order: str | None = "K"
) -> Tensor:
    """`source` in another type. With `copy` False, NumPy copies only if it has to."""
    result = copied(source, order)
    is_same = dtype is source.dtype
    if not copy and (is_same or dtype is None or source.dtype is None):
        if copy is False and is_same and dtype and order == "K":
            return views.alias(source, source.shape, source.strides)
        if order != "C" and result.strides is not source.strides:
            result.strides = None
        elif copy is False and is_same and dtype and source.strides is CONTIGUOUS:
            result.base = source.owner
    result.dtype = dtype
    result.bounds = source.bounds if is_same and dtype else bounds.stored(bounds.of(source), dtype)
    return result
