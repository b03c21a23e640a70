"""Views of a tensor or an array. Each function takes facts and gives the result's facts."""

from __future__ import annotations

from collections.abc import Sequence

from tensorlint.facts import shapes, sizes
from tensorlint.facts.evidence import PROVED, UNRELATED_SIZES, Assumptions, usually
from tensorlint.facts.failure import Failure, Fault
from tensorlint.facts.shapes import CONTIGUOUS, Axis, Gap, Shape, Strides, show
from tensorlint.facts.sizes import Size
from tensorlint.facts.tensor import Assumed, Tensor
from tensorlint.ops.facets import layouts
from tensorlint.ops.facets import shapes as shaping
from tensorlint.ops.facets.viewing import Blocked, view_strides


def alias(tensor: Tensor, shape: Shape, strides: Strides, assumed: Assumptions = PROVED) -> Tensor:
    """Another look at the same memory."""
    if isinstance(strides, tuple):
        strides = layouts.simplified(shape, strides)
    assumed |= tensor.assumed
    return tensor.but(shape=shape, strides=strides, base=tensor.owner, assumed=assumed)


def copy(tensor: Tensor, shape: Shape, strides: Strides) -> Tensor:
    """The same values in memory that is not known to be shared."""
    return tensor.but(shape=shape, strides=strides, base=None, flipped=False)


def with_rank(tensor: Tensor, count: int) -> Tensor:
    """The same tensor, for an op that needs exactly `count` axes."""
    if tensor.rank == count:
        return tensor
    fitted = shapes.with_rank(tensor.shape, tensor.strides, count)
    if fitted is None:
        axes = "1 axis" if count == 1 else f"{count} axes"
        detail = f"needs a tensor with {axes}, but gets {show(tensor.shape)}"
        raise Failure(Fault.SHAPE, detail, tensor)
    return alias(tensor, *fitted)


def view(tensor: Tensor, target: Shape | None) -> Tensor:
    tensor = _with_last_axis(tensor, target)
    shape = shapes.unknown() if target is None else shaping.resolve(tensor, target)
    strides = view_strides(tensor.shape, tensor.strides, shape)
    if not isinstance(strides, Blocked):
        return alias(tensor, shape, strides)
    if target is None:
        return alias(tensor, shape, None)
    detail = f"cannot make {show(target)} out of non-contiguous {show(tensor.shape)}"
    raise Failure(Fault.VIEW, detail, tensor, assumed=None if strides.certain else UNRELATED_SIZES)


def _with_last_axis(tensor: Tensor, target: Shape | None) -> Tensor:
    """`x[:, 1:].view(-1, x.size(-1))` says that the last axis is not one of the first two."""
    gap = tensor.shape[-1] if len(tensor.shape) > 1 else None
    if not isinstance(gap, Gap) or not target or target[-1] != gap.axis(-1):
        return tensor
    parts = (Gap(gap.key, gap.front, gap.back + 1), gap.axis(-1))
    shape, strides = shapes.replace_gap(tensor.shape, tensor.strides, len(tensor.shape) - 1, parts)
    return tensor if tensor.strides is CONTIGUOUS else tensor.but(shape=shape, strides=strides)


def reshape(tensor: Tensor, target: Shape | None) -> Tensor:
    """A view where one exists, and otherwise a contiguous copy."""
    if target is None:
        if tensor.strides is CONTIGUOUS:
            return alias(tensor, shapes.unknown(), CONTIGUOUS)
        return copy(tensor, shapes.unknown(), None)
    return _reshaped(tensor, shaping.resolve(tensor, target))


def _reshaped(tensor: Tensor, shape: Shape) -> Tensor:
    strides = view_strides(tensor.shape, tensor.strides, shape)
    if isinstance(strides, Blocked):
        result = copy(tensor, shape, CONTIGUOUS)
        result.assumed |= PROVED if strides.certain else UNRELATED_SIZES.of(Assumed.LAYOUT)
        return result
    return copy(tensor, shape, None) if strides is None else alias(tensor, shape, strides)


def flatten(tensor: Tensor, start: int | None = 0, end: int | None = -1) -> Tensor:
    if start is None or end is None:
        return reshape(tensor, None)
    shaping.check_axes(tensor, (start, end))
    if not tensor.shape or (start, end) == (0, -1):
        return _reshaped(tensor, (shapes.elements(tensor.shape),))
    # Up to the last axis, a gap needs no spelling out: all of it is merged.
    named = (start,) if end == -1 else (end,) if start == 0 else (start, end)
    located = shaping.locate(tensor, named)
    if located is None:
        return reshape(tensor, None)
    shape, strides, _ = located
    first, last = start % len(shape), end % len(shape)
    if first > last:
        return reshape(tensor, None)
    merged = (*shape[:first], shapes.elements(shape[first : last + 1]), *shape[last + 1 :])
    return _reshaped(alias(tensor, shape, strides), merged)


def permute(tensor: Tensor, dims: Sequence[int] | None) -> Tensor:
    if dims is None:
        return alias(tensor, shaping.blurred(tensor.shape), None)
    tensor = with_rank(tensor, len(dims))
    shaping.check_axes(tensor, dims)
    order = [dim % len(dims) for dim in dims]
    if len(set(order)) < len(order):
        raise Failure(Fault.SHAPE, f"names an axis twice in {tuple(dims)}", tensor)
    return _reordered(tensor, tensor.shape, tensor.strides, order)


def _reordered(
    tensor: Tensor,
    shape: Shape,
    strides: Strides,
    order: Sequence[int],
    assumed: Assumptions = PROVED,
) -> Tensor:
    steps = layouts.spelled(shape, strides)
    moved = None if steps is None else tuple(steps[at] for at in order)
    return alias(tensor, tuple(shape[at] for at in order), moved, assumed)


def transpose(tensor: Tensor, first: int | None, second: int | None) -> Tensor:
    """A tensor of unknown rank is taken to have enough axes for something to move."""
    if first is None or second is None or abs(first - second) + abs(first) > shapes.MOST_AXES:
        return alias(tensor, shaping.blurred(tensor.shape), None)
    located = shaping.locate(tensor, (first, second))
    if not tensor.shape:
        return alias(tensor, (), CONTIGUOUS)
    shape, strides = located[:2] if located else _both_ends(tensor, first, second)
    order = list(range(len(shape)))
    order[first], order[second] = order[second], order[first]
    assumed = PROVED if located else usually(Assumed.SHAPE, "the two axes are not the same one")
    return _reordered(tensor, shape, strides, order, assumed)


def _both_ends(tensor: Tensor, first: int, second: int) -> tuple[Shape, Strides]:
    head, tail = max(first, second) + 1, -min(first, second)
    front = [shapes.size_at(tensor.shape, at) or 0 for at in range(head)]
    back = [shapes.size_at(tensor.shape, at) or 0 for at in range(-tail, 0)]
    strides = CONTIGUOUS if tensor.strides is CONTIGUOUS else None
    return (*front, *shapes.unknown(), *back), strides


def reverse_axes(tensor: Tensor) -> Tensor:
    """`.T`. A tensor of unknown rank is taken to be a matrix."""
    if tensor.rank is not None:
        return permute(tensor, range(len(tensor.shape) - 1, -1, -1))
    if shapes.least_rank(tensor.shape) > 2:
        return alias(tensor, shapes.unknown(), None)
    result = permute(tensor, (1, 0))
    result.assumed |= usually(Assumed.SHAPE, "`.T` is taken of a matrix")
    return result


def move_axes(
    tensor: Tensor, sources: Sequence[int] | None, destinations: Sequence[int] | None
) -> Tensor:
    if not sources or not destinations or len(sources) != len(destinations):
        return permute(tensor, None)
    dims = (*sources, *destinations)
    located, assumed = shaping.locate(tensor, dims), PROVED
    if located is None and tensor.rank is None and len(dims) == 2 and max(map(abs, dims)) < 8:
        ends = _both_ends(tensor, *dims)  # `moveaxis(1, -1)`, which is taken to move something
        located = (*ends, [dim % len(ends[0]) for dim in dims])
        assumed = usually(Assumed.SHAPE, "the two axes are not the same one")
    if located is None:
        return permute(tensor, None)
    shape, strides, places = located
    moves = dict(zip(places[len(sources) :], places, strict=False))
    if len(set(moves.values())) < len(sources):
        return permute(tensor, None)
    staying = (at for at in range(len(shape)) if at not in moves.values())
    order = [moves[at] if at in moves else next(staying) for at in range(len(shape))]
    return _reordered(tensor, shape, strides, order, assumed)


def unsqueeze(tensor: Tensor, dim: int | None) -> Tensor:
    plain = CONTIGUOUS if tensor.strides is CONTIGUOUS else None
    if dim is None:
        return alias(tensor, shaping.blurred(tensor.shape, 1), plain)
    shaping.check_axes(tensor, (dim,), extra=1)
    neighbours = () if dim in (0, -1) else (dim - 1 if dim > 0 else dim + 1,)
    exposed = shapes.expose(tensor.shape, tensor.strides, neighbours)
    if exposed is None:
        return alias(tensor, shapes.unknown(), plain)
    shape, strides = exposed
    at = dim if dim >= 0 else len(shape) + 1 + dim
    if isinstance(strides, tuple):
        strides = (*strides[:at], 1, *strides[at:])
    return alias(tensor, (*shape[:at], 1, *shape[at:]), strides)


def squeeze(tensor: Tensor, dims: Sequence[int] | None) -> Tensor:
    """`dims` None means every axis of size 1. A symbolic size that is named may well be 1."""
    plain = CONTIGUOUS if tensor.strides is CONTIGUOUS else None
    if not tensor.shape:
        return alias(tensor, (), CONTIGUOUS)
    located = shaping.locate(tensor, dims or ())
    if located is None:
        return alias(tensor, shapes.unknown(), plain)
    shape, strides, places = located
    named = range(len(shape)) if dims is None else places
    unsure = [at for at in named if shape[at] != 1 and not _is_never_one(shape[at])]
    kept = [at for at, axis in enumerate(shape) if axis != 1 or at not in named]
    if not unsure:
        steps = tuple(strides[at] for at in kept) if isinstance(strides, tuple) else strides
        return alias(tensor, tuple(shape[at] for at in kept), steps)
    unsure += [at for at, axis in enumerate(shape) if isinstance(axis, Gap)]
    head = [shape[at] for at in kept if at < min(unsure)]
    tail = [shape[at] for at in kept if at > max(unsure)]
    hides_a_one = 1 in (*shape[min(unsure) : max(unsure)], *head, *tail)
    return alias(tensor, (*head, *shapes.unknown(), *tail), None if hides_a_one else plain)


def _is_never_one(axis: Axis) -> bool:
    return not isinstance(axis, Gap) and sizes.differ(axis, 1)


def expand(tensor: Tensor, target: Shape | None) -> Tensor:
    if target is None:
        return alias(tensor, shapes.unknown(), None)
    if target == tensor.shape:
        return alias(tensor, target, tensor.strides)
    if tensor.rank is None or shapes.rank(target) is None:
        return _expand_unranked(tensor, target)
    added = len(target) - len(tensor.shape)
    padded = (*[1] * added, *tensor.shape)
    shape = tuple(have if want == -1 else want for have, want in zip(padded, target, strict=False))
    shaping.require_fits(tensor, shape if added >= 0 else target)
    named = tuple(1 if have == 1 else want for have, want in zip(padded, shape, strict=True))
    if named != padded and 1 in tensor.shape and tensor.strides is CONTIGUOUS:
        same = usually(Assumed.LAYOUT, "`expand` repeats only the axes that are known to be 1")
        return expand(alias(tensor, named, CONTIGUOUS, same), shape)
    steps = layouts.spelled(tensor.shape, tensor.strides)
    if steps is None:
        return alias(tensor, shape, None)
    strides: list[Size] = []
    for have, want, step in zip(padded, shape, (*[0] * added, *steps), strict=True):
        if have not in (1, want):
            return alias(tensor, shape, None)  # either it is 1, or the two are equal
        strides.append(0 if have == 1 else step)
    return alias(tensor, shape, tuple(strides))


def _expand_unranked(tensor: Tensor, target: Shape) -> Tensor:
    # A new leading axis cannot be given as -1.
    adds_no_axis = shapes.least_rank(tensor.shape) == len(target) or target[:1] == (-1,)
    if shapes.rank(target) is not None and adds_no_axis:
        return expand(with_rank(tensor, len(target)), target)
    made_room = 1 in tensor.shape[1:] and shapes.gap_index(tensor.shape) == len(tensor.shape) - 1
    if made_room and shapes.least_rank(tensor.shape) < (shapes.rank(target) or 0):
        ranked = with_rank(tensor, len(target))
        ranked.assumed |= usually(Assumed.SHAPE, "`expand` adds no axis of its own")
        return expand(ranked, target)
    shape = tuple(sizes.fresh() if axis == -1 else axis for axis in target)
    return alias(tensor, shape, None)


def narrow(tensor: Tensor, dim: int | None, length: Size) -> Tensor:
    """Part of one axis."""
    located = None if dim is None else shaping.locate(tensor, (dim,))
    if located is None:
        return alias(tensor, shaping.blurred(tensor.shape), None)
    shape, strides, (at,) = located
    part = (*shape[:at], length, *shape[at + 1 :])
    if at or strides is not CONTIGUOUS:
        strides = layouts.spelled(shape, strides)
    return partial(alias(tensor, part, strides))


def select(tensor: Tensor, dim: int | None) -> Tensor:
    """One position of an axis, which is dropped."""
    located = None if dim is None else shaping.locate(tensor, (dim,))
    if located is None:
        return partial(alias(tensor, shaping.blurred(tensor.shape, -1), None))
    shape, strides, (at,) = located
    if at or strides is not CONTIGUOUS:
        steps = layouts.spelled(shape, strides)
        strides = None if steps is None else (*steps[:at], *steps[at + 1 :])
    return partial(alias(tensor, (*shape[:at], *shape[at + 1 :]), strides))


def partial(result: Tensor) -> Tensor:
    """Note on a new result that it has only some of the elements, so may miss the extremes."""
    if result.bounds is not None and result.bounds.reached:
        result.bounds = result.bounds._replace(reached=False)
    return result
