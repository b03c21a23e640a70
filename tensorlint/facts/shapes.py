"""Shapes whose rank may be unknown, and the strides that go with them."""

from __future__ import annotations

import enum
from collections.abc import Sequence
from typing import NamedTuple, cast

from tensorlint.facts import sizes
from tensorlint.facts.sizes import Size

_LONGEST_SHOWN = 48  # characters of one size


class Gap(NamedTuple):
    """A run of unknown length, possibly empty: the axes of `key` less some at either end.

    In strides it stands as one axis, whose members are contiguous among themselves.
    """

    key: str
    front: int = 0
    back: int = 0

    @property
    def elements(self) -> Size:
        return sizes.atom(self.elements_key)

    @property
    def elements_key(self) -> str:
        return f"?{self.key}[{self.front}:{self.back}]"

    def axis(self, index: int) -> Size:
        position = self.front + index if index >= 0 else index - self.back
        return sizes.atom(f"{self.key}.size({position})")


class Layout(enum.Enum):
    CONTIGUOUS = "contiguous"


CONTIGUOUS = Layout.CONTIGUOUS
MOST_AXES = 64

Axis = Size | Gap
Shape = tuple[Axis, ...]  # at most one Gap
Strides = tuple[Size, ...] | Layout | None  # in elements, one for each entry of the shape


def unknown(label: str = "?") -> Shape:
    return (Gap(sizes.fresh_key(label)),)


def of_rank(count: int) -> tuple[Size, ...]:
    return tuple(sizes.fresh() for _ in range(count))


def gap_index(shape: Shape) -> int | None:
    for index, axis in enumerate(shape):
        if type(axis) is Gap:
            return index
    return None


def ranked(shape: Shape) -> tuple[Size, ...] | None:
    """The shape, if its rank is known."""
    return cast("tuple[Size, ...]", shape) if gap_index(shape) is None else None


def rank(shape: Shape) -> int | None:
    return len(shape) if gap_index(shape) is None else None


def least_rank(shape: Shape) -> int:
    return len(shape) - (gap_index(shape) is not None)


def is_concrete(shape: Shape) -> bool:
    return all(type(axis) is int for axis in shape)


def extent(axis: Axis) -> Size:
    return axis.elements if isinstance(axis, Gap) else axis


def elements(shape: Sequence[Axis]) -> Size:
    return sizes.product(map(extent, shape))


def size_at(shape: Shape, index: int) -> Size | None:
    """The size of one axis; None when the rank is known and has no such axis."""
    at = gap_index(shape)
    if at is None:
        return cast(Size, shape[index]) if -len(shape) <= index < len(shape) else None
    tail = len(shape) - at - 1
    if -tail <= index < at:
        return cast(Size, shape[index])
    size = cast(Gap, shape[at]).axis(index - at if index >= 0 else index + tail)
    beyond = shape[at + 1 :] if index >= 0 else shape[:at]
    if beyond and index not in (0, -1):  # the gap may be so short that this is one of those
        spelled = [
            axis if isinstance(axis, int) else sizes.keys_of(extent(axis)) for axis in beyond
        ]
        return sizes.atom(f"?{sizes.keys_of(size)}{spelled}")
    return size


def contiguous_strides(shape: Shape) -> tuple[Size, ...]:
    strides: list[Size] = []
    step: Size = 1
    for axis in reversed(shape):
        strides.append(step)
        step = step * (extent(axis) or 1)
    return tuple(reversed(strides))


def explicit(shape: Shape, strides: Strides) -> tuple[Size, ...] | None:
    return contiguous_strides(shape) if isinstance(strides, Layout) else strides


def memory_order(shape: Shape, strides: Strides) -> list[int] | None:
    """The axes from innermost to outermost, if the elements fill their memory with no holes."""
    steps = explicit(shape, strides)
    order: list[int] = []
    step: Size = 1
    while steps is not None and len(order) < len(shape):
        fitting = [at for at, stride in enumerate(steps) if stride == step and at not in order]
        if not fitting:
            return None
        order.append(next((at for at in fitting if shape[at] == 1), fitting[0]))
        step = step * extent(shape[order[-1]])
    return None if steps is None else order


def strides_in_order(shape: Shape, order: Sequence[int]) -> tuple[Size, ...]:
    dense = contiguous_strides(tuple(shape[at] for at in reversed(order)))[::-1]
    return tuple(dense[order.index(at)] for at in range(len(shape)))


def expose(shape: Shape, strides: Strides, indices: Sequence[int]) -> tuple[Shape, Strides] | None:
    """Spell out enough of the gap that `shape[i]` is the real axis `i` for each index.

    Axes named from one end may be the very ones known from the other, so reaching past what
    is known forgets the other end. None when the indices reach past both ends.
    """
    at = gap_index(shape)
    if at is None:
        return shape, strides
    gap = cast(Gap, shape[at])
    head, tail = shape[:at], shape[at + 1 :]
    front = max(max(indices, default=-1) + 1 - len(head), 0)
    back = max(-min(indices, default=0) - len(tail), 0)
    if not front and not back:
        return shape, strides
    if (front and min(indices) < 0) or (back and max(indices) >= 0) or front + back > MOST_AXES:
        return None
    if (front and tail) or (back and head):
        shape = (*head, *unknown()) if front else (*unknown(), *tail)
        return expose(shape, CONTIGUOUS if strides is CONTIGUOUS else None, indices)
    parts: Shape = (
        *(gap.axis(index) for index in range(front)),
        Gap(gap.key, gap.front + front, gap.back + back),
        *(gap.axis(index) for index in range(-back, 0)),
    )
    return replace_gap(shape, strides, at, parts)


def with_rank(shape: Shape, strides: Strides, count: int) -> tuple[Shape, Strides] | None:
    """The same tensor, given that it has `count` axes; None when it cannot."""
    at = gap_index(shape)
    if at is None:
        return (shape, strides) if len(shape) == count else None
    missing = count - len(shape) + 1
    if missing < 0:
        return None
    gap = cast(Gap, shape[at])
    return replace_gap(shape, strides, at, tuple(gap.axis(index) for index in range(missing)))


def replace_gap(shape: Shape, strides: Strides, at: int, parts: Shape) -> tuple[Shape, Strides]:
    if isinstance(strides, tuple):
        key, count = cast(Gap, shape[at]).elements_key, elements(parts)
        known = [sizes.substitute(stride, key, count) for stride in strides]
        inner = [stride * known[at] for stride in contiguous_strides(parts)]
        strides = (*known[:at], *inner, *known[at + 1 :])
    return (*shape[:at], *parts, *shape[at + 1 :]), strides


def show(shape: Sequence[Axis]) -> str:
    texts = ("..." if isinstance(axis, Gap) else str(axis) for axis in shape)
    return "[" + ", ".join(text if len(text) <= _LONGEST_SHOWN else "?" for text in texts) + "]"
