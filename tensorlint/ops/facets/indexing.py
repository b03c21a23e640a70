"""`x[index]` for tensors and arrays, which differ in small ways that the kind decides."""

from __future__ import annotations

from collections.abc import Sequence

from tensorlint.facts import shapes, sizes
from tensorlint.facts.dtypes import BOOL, INT32, INT64, UINT8
from tensorlint.facts.evidence import PROVED, Basis, Evidence, usually
from tensorlint.facts.failure import Failure, Fault, WrongRank
from tensorlint.facts.join import scalar_type
from tensorlint.facts.modes import Modes
from tensorlint.facts.shapes import CONTIGUOUS, Axis, Gap, Shape, Strides, show
from tensorlint.facts.sizes import Size
from tensorlint.facts.tensor import Assumed, Kind, Tensor
from tensorlint.facts.values import Const, Seq, SliceValue, Value, current
from tensorlint.ops.call import as_size
from tensorlint.ops.facets import conversion, layouts, views
from tensorlint.ops.facets import shapes as shaping

# `x[:, :3]` picks coordinates or channels that are there; `x[:100]` may be only an upper limit.
_SURELY_PRESENT = 4

_SEVERAL_INDICES = Evidence(Basis.USUAL_CASE, "the index has an axis; a 0-dim one may be anywhere")


def index(tensor: Tensor, key: Value, *, is_written: bool = False) -> Tensor:
    """A view (with `base`) for basic indexing, and otherwise a copy."""
    is_torch = tensor.kind in (Kind.TORCH, Kind.MAYBE)
    items = _items(key)
    for item in items:
        _check(tensor, item, is_torch, is_written)
    widths = [_width(item, is_torch) for item in items]
    ellipses = [at for at, item in enumerate(items) if _is_literal(item, ...)]
    if None in widths or len(ellipses) > 1:
        return views.partial(_vaguely(tensor, items, widths))
    split = ellipses[0] if ellipses else len(items)
    front, back = (sum(filter(None, part)) for part in (widths[:split], widths[split:]))
    if tensor.rank is not None and front + back > tensor.rank:
        count = "an index" if front + back == 1 else f"{front + back} indices"
        raise WrongRank(f"has {count}, but the tensor has shape {show(tensor.shape)}", tensor)
    exposed = shapes.expose(tensor.shape, tensor.strides, (*range(front), *range(-back, 0)))
    if exposed is None:
        return views.partial(_vaguely(tensor, items, widths))
    walk = _Walk(tensor, *exposed, is_torch)
    for item, width in zip(items, widths, strict=True):
        if _is_literal(item, ...):
            walk.keep(len(walk.source) - front - back)
        else:
            walk.take(item, width or 0)
    walk.keep(len(walk.source) - walk.at)
    return views.partial(walk.result())


def slice_length(size: Size, part: SliceValue) -> tuple[Size, bool]:
    """The length, and whether it rests on the slice's ends lying within the axis."""
    lower, upper, step = (
        None if _is_literal(end, None) else as_size(end)
        for end in (part.lower, part.upper, part.step)
    )
    step = 1 if step is None else step
    if not isinstance(step, int) or step == 0:
        return sizes.fresh(), False
    if lower is None and upper is None:
        return (size + abs(step) - 1) // abs(step), False
    if isinstance(size, int) and isinstance(lower, int | None) and isinstance(upper, int | None):
        return len(range(size)[lower:upper:step]), False
    if step < 0:
        return sizes.fresh(), False
    if upper is None and isinstance(lower, int) and 1 < lower <= _SURELY_PRESENT:
        return sizes.fresh(), False  # `x[..., 3:]` is often one column, meant to broadcast
    start = 0 if lower is None else _position(lower, size)
    length = (size if upper is None else _position(upper, size)) - start
    is_guess = not isinstance(lower, int | None) or not isinstance(upper, int | None)
    if isinstance(length, int):
        is_guess = length != 1
        may_be_cut = length > (size if isinstance(size, int) else _SURELY_PRESENT)
        if length <= 0 or may_be_cut:
            return sizes.atom(f"(?{sizes.fresh_key()})"), False
    return (length + step - 1) // step, is_guess


def _position(end: Size, size: Size) -> Size:
    if isinstance(end, int):
        return size + end if end < 0 else end
    return size + end if all(factor < 0 for _, factor in end.terms) else end


def _is_literal(value: Value, literal: object) -> bool:
    return isinstance(value, Const) and value.value is literal


def _items(key: Value) -> list[Value]:
    is_tuple = isinstance(key, Seq) and key.type == "tuple"
    if is_tuple and isinstance(key, Seq):
        return [key] if key.items is None else [_as_index(current(item)) for item in key.items]
    if isinstance(key, Seq) and not all(map(scalar_type, key.items or (key.element or key,))):
        return [key]  # torch may read a list of sequences as a tuple
    return [_as_index(key)]


def _as_index(item: Value) -> Value:
    if not isinstance(item, Seq):
        return item
    data = conversion.describe(item, Modes())
    dtype = data.dtype if data.dtype in (BOOL, INT64) else None
    return Tensor(Kind.NUMPY, dtype, shape=data.shape, strides=CONTIGUOUS)


def _check(tensor: Tensor, item: Value, is_torch: bool, is_written: bool) -> None:
    if isinstance(item, SliceValue) and is_torch:
        step = item.step.value if isinstance(item.step, Const) else None
        if isinstance(step, int) and step < 0:
            raise Failure(Fault.NEGATIVE_STRIDE, "cannot slice with a negative step", tensor)
    if isinstance(item, Tensor) and item.kind is Kind.NUMPY and tensor.is_torch:
        conversion.require_unflipped(item)
    if not isinstance(item, Tensor) or not is_torch or item.kind is not Kind.TORCH:
        return
    if item.dtype is not None and item.dtype.carries_grad:
        detail = f"needs integer or bool indices, but gets {item.dtype}"
        raise Failure(Fault.DTYPE, detail, item)
    if is_written:
        return  # a write brings its indices to the tensor; only a read refuses them
    on_cpu = tensor.device is not None and tensor.device.is_cpu
    if on_cpu and item.on_accelerator and item.shape:
        detail = f"indexes a tensor on cpu with indices on {item.device}"
        if shapes.least_rank(item.shape):
            raise Failure(Fault.DEVICE, detail, tensor, item)
        step = item.origin.op if item.origin is not None else "getitem"
        if step == "cast" or (item.is_torch and step != "getitem"):
            raise Failure(Fault.DEVICE, detail, tensor, item, assumed=_SEVERAL_INDICES)


def _is_mask(item: Tensor, is_torch: bool) -> bool:
    return item.dtype is BOOL or (is_torch and item.dtype is UINT8)


def _width(item: Value, is_torch: bool) -> int | None:
    """How many axes an index consumes."""
    if isinstance(item, SliceValue) or scalar_type(item) == "int":
        return 1
    if isinstance(item, Tensor) and item.kind is not Kind.MAYBE:
        if _is_mask(item, is_torch):
            return item.rank or None
        if item.dtype is None:
            return 1 if item.rank == 1 else None
        return 1 if item.dtype in (INT32, INT64) or not is_torch else None
    return 0 if _is_literal(item, None) or _is_literal(item, ...) else None


def _vaguely(tensor: Tensor, items: Sequence[Value], widths: Sequence[int | None]) -> Tensor:
    if None not in widths and not any(isinstance(item, Tensor) for item in items):
        return views.alias(tensor, shapes.unknown(), None)
    (first, *others) = items
    if not others and isinstance(first, Tensor) and first.dtype is BOOL:
        shape: Shape = (sizes.fresh(),)
        if first.shape != tensor.shape:
            shape += shapes.unknown()
        return views.copy(tensor, shape, CONTIGUOUS if tensor.strides is CONTIGUOUS else None)
    return views.copy(tensor, shapes.unknown(), None)


class _Walk:
    """Builds the result's axes while passing over the indices from left to right."""

    def __init__(self, tensor: Tensor, shape: Shape, strides: Strides, is_torch: bool) -> None:
        self.tensor = tensor
        self.is_torch = is_torch
        self.source = shape
        self.steps = layouts.spelled(shape, strides)
        self.at = 0
        self.shape: list[Axis] = []
        self.strides: list[Size] = []
        self.pickers: list[Tensor] = []
        self.picked_at: set[int] = set()  # places in `shape` where the picked axes would stand
        self.integers_at: set[int] = set()
        self.assumed = PROVED
        self.flips = False

    def keep(self, count: int) -> None:
        for _ in range(count):
            self._add(self.source[self.at], 1)

    def take(self, item: Value, width: int) -> None:
        if not width:
            self.shape.append(1)
            self.strides.append(1)
        elif isinstance(item, SliceValue):
            self._slice(item)
        elif isinstance(item, Tensor) and item.shape:
            self._pick(item, width)
        else:
            self._select(item)

    def _add(self, axis: Axis, step: Size) -> None:
        self.shape.append(axis)
        self.strides.append(self.steps[self.at] * step if self.steps else 0)
        self.at += 1

    def _slice(self, part: SliceValue) -> None:
        length, is_assumed = slice_length(shapes.extent(self.source[self.at]), part)
        step = 1 if _is_literal(part.step, None) else as_size(part.step)
        if is_assumed:
            self.assumed |= usually(Assumed.SHAPE, "the slice ends within the axis")
        self.flips |= isinstance(step, int) and step < 0
        self._add(length, step)

    def _select(self, item: Value) -> None:
        size = self.source[self.at]
        position = item.value if isinstance(item, Const) else None
        if size == 0:
            position = None  # an empty tensor is usually a placeholder, replaced out of sight
        if isinstance(size, int) and isinstance(position, int) and not -size <= position < size:
            detail = f"takes index {position} of axis {self.at} of {show(self.source)}"
            raise Failure(Fault.SHAPE, detail, self.tensor)
        self.integers_at.add(len(self.shape))
        self.at += 1

    def _pick(self, item: Tensor, width: int) -> None:
        if _is_mask(item, self.is_torch):
            if shaping.unify(item.shape, self.source[self.at : self.at + width]) is None:
                detail = f"has a mask of shape {show(item.shape)} for {show(self.source)}"
                raise Failure(Fault.SHAPE, detail, item, self.tensor)
            item = item.but(shape=(sizes.fresh(),), strides=CONTIGUOUS)
        elif item.dtype is None:
            item = item.but(shape=(sizes.fresh(),), strides=CONTIGUOUS)
        self.pickers.append(item)
        self.picked_at.add(len(self.shape))
        self.at += width

    def result(self) -> Tensor:
        if self.pickers:
            return self._picked()
        shape = tuple(self.shape)
        strides = tuple(self.strides) if self.steps is not None else None
        result = views.alias(self.tensor, shape, strides if shape else CONTIGUOUS, self.assumed)
        if strides is not None and not self.is_torch:
            moving = (step for axis, step in zip(shape, strides, strict=True) if axis != 1)
            result.flipped = any(layouts.magnitude(step) < 0 for step in moving)
        elif self.tensor.flipped:
            result.flipped = not self.flips and not self.integers_at
        elif self.flips:
            result.flipped = True
        return result

    def _picked(self) -> Tensor:
        picked = shaping.broadcast_all(self.pickers)
        places = self.picked_at if self.is_torch else self.picked_at | self.integers_at
        at = min(places) if len(places) == 1 else 0
        shape = (*self.shape[:at], *picked, *self.shape[at:])
        if sum(isinstance(axis, Gap) for axis in shape) > 1:
            shape = shapes.unknown()
        operands = (self.tensor, *self.pickers)
        is_plain = all(operand.strides is CONTIGUOUS for operand in operands)
        is_plain = is_plain and len(places) == 1 and (self.is_torch or at == 0)
        result = views.copy(self.tensor, shape, CONTIGUOUS if is_plain else None)
        result.assumed |= self.assumed
        if self.is_torch and result.device is None:  # indices on a GPU work only there
            result.device = next(
                (each.device for each in self.pickers if each.on_accelerator), None
            )
        return result
