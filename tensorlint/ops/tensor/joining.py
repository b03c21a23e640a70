"""Joining tensors and splitting them."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import reduce

from tensorlint.facts import shapes, sizes
from tensorlint.facts.dtypes import FLOAT64
from tensorlint.facts.evidence import usually
from tensorlint.facts.failure import Failure, Fault
from tensorlint.facts.join import scalar_type
from tensorlint.facts.shapes import CONTIGUOUS, Shape, Strides, show
from tensorlint.facts.sizes import Size
from tensorlint.facts.tensor import Assumed, Kind, Tensor
from tensorlint.facts.values import Seq, ShapeValue, Unknown, Value, tuple_of
from tensorlint.ops.call import Call, as_size, as_tensor
from tensorlint.ops.facets import bounds, devices, dtypes, layouts, views
from tensorlint.ops.facets import shapes as shaping
from tensorlint.ops.model import Op
from tensorlint.ops.tensor._rows import both, derived, function

_MOST_PIECES = 16


def _members(call: Call) -> tuple[Sequence[Tensor], Size | None]:
    """All the tensors, or one that stands for each and how many there are."""
    tensors = call.tensors("tensors")
    if tensors:
        return tensors, None
    value = call.args["tensors"]
    length = value.length if isinstance(value, Seq) else None
    return (call.any_of("tensors") or Tensor(Kind.MAYBE),), length or sizes.fresh()


def _joined(tensors: Sequence[Tensor], shape: Shape, strides: Strides) -> Tensor:
    dtype = reduce(dtypes.promote, (tensor.dtype for tensor in tensors))
    limits = bounds.stored(bounds.union(tensor.bounds for tensor in tensors), dtype)
    device = devices.common("cat", tensors)
    if dtype is None and any(tensor.dtype is FLOAT64 for tensor in tensors):
        real = usually(Assumed.DTYPE, "the other tensors are not complex")
        return Tensor(Kind.TORCH, FLOAT64, device, None, shape, strides, assumed=real)
    return Tensor(Kind.TORCH, dtype, device, None, shape, strides, limits)


def _joined_strides(tensors: Sequence[Tensor], shape: Shape) -> Strides:
    """Channels-last is kept when every tensor has it."""
    if shapes.rank(shape) not in (4, 5, None):
        return CONTIGUOUS
    formats = {layouts.is_channels_last(tensor) for tensor in tensors}
    if False in formats:
        return CONTIGUOUS
    return layouts.channels_last(shape) if formats == {True} else None


def _may_be_skipped(tensor: Tensor) -> bool:
    return 0 in tensor.shape and shapes.least_rank(tensor.shape) == 1


def _cat_along(call: Call, dim: int | None) -> Tensor:
    tensors, count = _members(call)
    if count is not None:
        shape = shaping.resized(tensors[0], dim, sizes.fresh())
    else:
        # torch skips an empty vector, whatever the other shapes are.
        full = [tensor for tensor in tensors if not _may_be_skipped(tensor)] or tensors[:1]
        if len({tensor.rank for tensor in full} - {None}) > 1:
            full = [t for t in full if t.rank != 1 or sizes.differ(shapes.elements(t.shape), 0)]
        is_empty = not full or _may_be_skipped(full[0])
        shape = shapes.unknown() if is_empty else shaping.concatenate(full, dim)
    return _joined(tensors, shape, _joined_strides(tensors, shape))


def _stack(call: Call) -> Tensor:
    tensors, count = _members(call)
    dim = call.integer("dim")
    shape = shaping.stack(tensors, dim, len(tensors) if count is None else count)
    is_plain = shapes.rank(shape) in (1, 2, 3) or (
        dim in (0, -1) and any(tensor.strides is CONTIGUOUS for tensor in tensors)
    )
    is_plain = is_plain or all(tensor.strides is CONTIGUOUS for tensor in tensors)
    return _joined(tensors, shape, CONTIGUOUS if is_plain else None)


def _by_rank(
    least: int, dim: int, for_vectors: Callable[[Call], Tensor] | None = None
) -> Callable[[Call], Tensor]:
    """`vstack` and its like, which are `cat` once the tensors have `least` axes."""

    def result(call: Call) -> Tensor:
        tensors, _ = _members(call)
        if all(shapes.least_rank(tensor.shape) >= least for tensor in tensors):
            return _cat_along(call, dim)
        if for_vectors and all(tensor.rank == 1 for tensor in tensors):
            return for_vectors(call)
        return _joined(tensors, shapes.unknown(), None)

    return result


def _stacked_at(dim: int) -> Callable[[Call], Tensor]:
    def result(call: Call) -> Tensor:
        tensors, count = _members(call)
        shape = shaping.stack(tensors, dim, len(tensors) if count is None else count)
        return _joined(tensors, shape, CONTIGUOUS)

    return result


def _pieces(tensor: Tensor, dim: int | None, lengths: Sequence[Size] | None) -> Seq:
    if lengths is None or len(lengths) > _MOST_PIECES:
        length = lengths[0] if lengths and len(set(lengths)) == 1 else sizes.fresh()
        count = None if lengths is None else len(lengths)
        return Seq("tuple", None, views.narrow(tensor, dim, length), count)
    return tuple_of(*(views.narrow(tensor, dim, length) for length in lengths))


def _axis(tensor: Tensor, call: Call) -> tuple[int | None, Size]:
    dim = call.integer("dim")
    size = None if dim is None else shapes.size_at(tensor.shape, dim)
    return dim, sizes.fresh() if size is None else size


def _cut_every(size: Size, step: Size) -> list[Size] | None:
    count = sizes.exact_quotient(size, step)
    if isinstance(count, int) and 0 < count < 2**12:
        return [step] * count
    if isinstance(size, int) and isinstance(step, int) and step > 0 and 0 < size < step * 2**12:
        return [*[step] * (size // step), size % step]
    return None


def _split(tensor: Tensor, call: Call) -> Seq:
    dim, size = _axis(tensor, call)
    names = ("split_size", "split_size_or_sections", "split_sizes")
    sections = next((call.args[name] for name in names if not call.is_none(name)), None)
    if sections is not None and scalar_type(sections) == "int":
        if as_size(sections) == 1 and not isinstance(size, int):
            return Seq("tuple", None, views.narrow(tensor, dim, 1), size)
        return _pieces(tensor, dim, _cut_every(size, as_size(sections)))
    if isinstance(sections, Unknown):  # a number, if the axis is a multiple of it
        return _pieces(tensor, dim, _cut_every(size, as_size(sections)))
    if isinstance(sections, ShapeValue):
        return _pieces(tensor, dim, shapes.ranked(sections.shape))
    if not isinstance(sections, Seq) or not sections.items:
        return _pieces(tensor, dim, None)
    lengths = [as_size(item) for item in sections.items]
    if sizes.differ(sum(lengths), size):
        detail = f"cannot split axis {dim} of {show(tensor.shape)} into {show(lengths)}"
        raise Failure(Fault.SHAPE, detail, tensor)
    return _pieces(tensor, dim, lengths)


def _chunk(tensor: Tensor, call: Call) -> Seq:
    """A symbolic size is taken to divide evenly."""
    dim, size = _axis(tensor, call)
    count = call.integer("chunks")
    if count is None or not 0 < count < 2**12:
        return _pieces(tensor, dim, None)
    if isinstance(size, int):
        return _pieces(tensor, dim, _cut_every(size, -(-size // count)))
    if sizes.exact_quotient(size, count) is None:
        even = usually(Assumed.SHAPE, "the axis divides evenly")
        tensor = views.alias(tensor, tensor.shape, tensor.strides, even)
    return _pieces(tensor, dim, [size // count] * count)


def _tensor_split(tensor: Tensor, call: Call) -> Seq:
    dim, size = _axis(tensor, call)
    count = call.integer("indices_or_sections")
    if count is None or not 0 < count <= _MOST_PIECES:
        return _pieces(tensor, dim, None)
    return _pieces(tensor, dim, [(size + count - 1 - at) // count for at in range(count)])


def _unbind(tensor: Tensor, call: Call) -> Seq:
    dim, size = _axis(tensor, call)
    if isinstance(size, int) and size <= _MOST_PIECES:
        return tuple_of(*(views.select(tensor, dim) for _ in range(size)))
    return Seq("tuple", None, views.select(tensor, dim), size)


def _operands(call: Call) -> list[Tensor] | None:
    """The tensors of `f(a, b)` or `f([a, b])`."""
    value = call.args["tensors"]
    items = value.items if isinstance(value, Seq) else None
    if items and len(items) == 1:
        items = items[0].items if isinstance(items[0], Seq) else None
    found = [tensor for item in items or () if (tensor := as_tensor(item))]
    return found if items and len(found) == len(items) else None


def _meshgrid(call: Call) -> Value:
    vectors = _operands(call)
    if vectors is None:
        return Seq("tuple", None, Tensor(Kind.TORCH))
    devices.common("meshgrid", vectors)
    axes = list(range(len(vectors)))
    if not call.is_none("indexing") and call.text("indexing") != "ij":
        if call.text("indexing") is None:
            return tuple_of(*(views.alias(v, shapes.of_rank(len(axes)), None) for v in vectors))
        axes[:2] = axes[1::-1]
    lengths = [shapes.elements(vector.shape) for vector in vectors]
    shape = tuple(lengths[at] for at in axes)
    grids = []
    for own, vector in enumerate(vectors):
        steps = layouts.spelled(vector.shape, vector.strides) if vector.rank == 1 else None
        strides = steps and tuple(steps[0] if at == own else 0 for at in axes)
        grids.append(views.alias(vector, shape, strides))
    return tuple_of(*grids)


def _broadcast_tensors(call: Call) -> Value:
    tensors = _operands(call)
    if tensors is None:
        return Unknown("tensors of unknown number")
    shape = shaping.broadcast_all(tensors)
    return tuple_of(*(views.alias(tensor, shape, None) for tensor in tensors))


def _combination(rank: int) -> Callable[[Call], Tensor]:
    def result(call: Call) -> Tensor:
        tensors = _operands(call)
        if tensors is None:
            return Tensor(Kind.TORCH)
        return _joined(tensors, shapes.of_rank(rank), None).but(bounds=None)

    return result


_LISTS = ("[x, y]", "(f, g)", "[x]")

OPS = (
    Op(
        function("cat concat concatenate"),
        "tensors, dim=0",
        result=lambda call: _cat_along(call, call.integer("dim")),
        samples=(*_LISTS, "[x, y, x], d", "[f, g], d", "[torch.empty(0), x]"),
    ),
    Op(function("stack"), "tensors, dim=0", result=_stack, samples=(*_LISTS, "[f, g], d")),
    Op(
        function("vstack row_stack"),
        "tensors",
        key="cat",
        result=_by_rank(2, 0, _stacked_at(0)),
        samples=_LISTS,
    ),
    Op(
        function("hstack"),
        "tensors",
        key="cat",
        result=_by_rank(2, 1, lambda call: _cat_along(call, 0)),
        samples=_LISTS,
    ),
    Op(
        function("column_stack"),
        "tensors",
        key="cat",
        result=_by_rank(2, 1, _stacked_at(1)),
        samples=_LISTS,
    ),
    Op(function("dstack"), "tensors", key="cat", result=_by_rank(3, 2), samples=_LISTS),
    derived(
        both("split split_with_sizes"),
        "input, split_size=None, dim=0, *, split_size_or_sections=None, split_sizes=None",
        _split,
        *("x, k, d", "x, [1, k], d"),
    ),
    derived(both("chunk"), "input, chunks, dim=0", _chunk, "x, k, d"),
    derived(
        both("tensor_split"),
        "input, indices_or_sections, dim=0",
        _tensor_split,
        *("x, k, d", "x, [1], d"),
    ),
    derived(both("unbind"), "input, dim=0", _unbind, "x", "x, d"),
    Op(
        function("meshgrid"),
        "*tensors, indexing=None",
        result=_meshgrid,
        samples=(
            "torch.arange(n), torch.arange(k), indexing='xy'",
            "[torch.ones(n), torch.ones(k), torch.ones(2)], indexing='ij'",
        ),
    ),
    Op(
        function("broadcast_tensors"),
        "*tensors",
        result=_broadcast_tensors,
        samples=("x.detach(), y.detach()",),
    ),
    Op(
        function("cartesian_prod block_diag"),
        "*tensors",
        result=_combination(2),
        samples=("tensor(n), tensor(k)",),
    ),
)
