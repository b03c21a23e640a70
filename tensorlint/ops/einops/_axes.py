"""What a pattern does to a tensor: split its axes, reorder, drop or add some, and merge them."""

from __future__ import annotations

from collections.abc import Mapping

from tensorlint.facts import shapes, sizes
from tensorlint.facts.failure import Failure, Fault
from tensorlint.facts.shapes import CONTIGUOUS, Axis, Shape, show
from tensorlint.facts.sizes import Size
from tensorlint.facts.tensor import Tensor
from tensorlint.ops.einops._patterns import ELLIPSIS, Group, Side, members
from tensorlint.ops.facets import layouts, views

Lengths = Mapping[str, Size]


def _spelled_out(x: Tensor, side: Side) -> Tensor:
    """`x` with a real entry in its shape for each group of the side."""
    if ELLIPSIS not in side:
        return views.with_rank(x, len(side))
    front = side.index(ELLIPSIS)
    back = len(side) - front - 1
    if x.rank is not None:
        if x.rank < front + back:
            detail = f"needs a tensor with at least {front + back} axes, but gets {show(x.shape)}"
            raise Failure(Fault.SHAPE, detail, x)
        return x
    exposed = shapes.expose(x.shape, x.strides, range(-back, front))
    if exposed is not None:
        return views.alias(x, *exposed)
    ends = [shapes.size_at(x.shape, at) or 0 for at in (*range(front), *range(-back, 0))]
    shape = (*ends[:front], *shapes.unknown(), *ends[front:])
    return views.alias(x, shape, CONTIGUOUS if x.strides is CONTIGUOUS else None)


def _length(name: str, lengths: Lengths) -> Size | None:
    return int(name) if name.isdecimal() else lengths.get(name)


def _split(x: Tensor, size: Size, group: Group, lengths: Lengths) -> list[Size]:
    parts = [_length(name, lengths) for name in group]
    known = sizes.product(part for part in parts if part is not None)
    if None in parts:
        fits = not (isinstance(size, int) and isinstance(known, int) and known and size % known)
    else:
        fits = not sizes.differ(size, known)
    if not fits:
        wanted = f"a multiple of {known}" if None in parts else known
        detail = (
            f"needs {wanted} for the axis ({' '.join(group)}), but gets {size} in {show(x.shape)}"
        )
        raise Failure(Fault.SHAPE, detail, x)
    if len(group) == 1:
        return [size]
    is_inferable = parts.count(None) == 1 and known != 0
    return [
        part if part is not None else size // known if is_inferable else sizes.fresh()
        for part in parts
    ]


def _elementary(x: Tensor, side: Side, lengths: Lengths) -> list[tuple[str, Axis]]:
    """Each axis after splitting, with its name."""
    found: list[tuple[str, Axis]] = []
    at = 0
    for group in side:
        if isinstance(group, str):
            count = len(x.shape) - len(side) + 1
            found += [(ELLIPSIS, axis) for axis in x.shape[at : at + count]]
            at += count
        else:
            found += zip(group, _split(x, shapes.extent(x.shape[at]), group, lengths), strict=True)
            at += 1
    return found


def lengths_of(x: Tensor, before: Side, lengths: Lengths) -> dict[str, Size]:
    axes = _elementary(_spelled_out(x, before), before, lengths)
    named = {name: shapes.extent(axis) for name, axis in axes if name.isidentifier()}
    return {**named, **lengths}


def transform(x: Tensor, before: Side, after: Side, lengths: Lengths) -> Tensor:
    """As einops does it on a tensor: a view wherever the final `reshape` allows one."""
    x = _spelled_out(x, before)
    named = _elementary(x, before, lengths)
    x = views.reshape(x, tuple(axis for _, axis in named))
    steps = layouts.spelled(x.shape, x.strides)
    places: dict[str, list[int]] = {ELLIPSIS: []}
    for at, (name, _) in enumerate(named):
        if not name.isdecimal():
            places.setdefault(name, []).append(at)
    moved: list[Axis] = []
    strides: list[Size] = []
    merged: list[Axis] = []
    for group in after:
        start = len(moved)
        for name in members((group,)):
            if name in places:
                moved += [x.shape[at] for at in places[name]]
                strides += [steps[at] for at in places[name]] if steps else []
            else:
                length = _length(name, lengths)
                moved.append(sizes.fresh() if length is None else length)
                strides.append(0)
        merged += moved[start:] if isinstance(group, str) else [shapes.elements(moved[start:])]
    is_known = len(strides) == len(moved) and _drops_nothing(before, after)
    result = views.alias(x, tuple(moved), tuple(strides) if is_known else None)
    result.base = x.base
    return _merged(result, tuple(merged))


def _merged(x: Tensor, shape: Shape) -> Tensor:
    result = views.reshape(x, shape)
    if x.base is None:
        result.base = None  # splitting may have copied
    return result


def _drops_nothing(before: Side, after: Side) -> bool:
    kept = members(after)
    return all(name in kept and not name.isdecimal() for name in members(before))
