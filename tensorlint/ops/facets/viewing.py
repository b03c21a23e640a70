"""Whether strides allow a view under another shape.

Neighbouring axes that step through memory as one form a run. A view exists exactly when every
run is covered by whole axes of the target: no target axis may cross from one run to the next.
"""

from __future__ import annotations

from collections.abc import Sequence
from itertools import islice
from typing import NamedTuple

from tensorlint.facts import shapes, sizes
from tensorlint.facts.shapes import CONTIGUOUS, Gap, Shape, Strides
from tensorlint.facts.sizes import Size
from tensorlint.ops.facets import layouts


class Blocked(NamedTuple):
    """No view exists. Unless `certain`, only if symbolic sizes are unrelated and above 1."""

    certain: bool


class _Run(NamedTuple):
    length: Size
    stride: Size  # of its innermost axis
    is_apart: bool  # from the run before it, whatever the symbolic sizes are


def view_strides(shape: Shape, strides: Strides, target: Shape) -> Strides | Blocked:
    """The strides of the view, or None when undecided. `target` has no -1."""
    if not isinstance(strides, tuple) or shape == target:
        return strides
    if 0 in shape or 0 in target:
        return CONTIGUOUS
    outcome = _match(shape, strides, target)
    if outcome is None and (tied := _tied_in_order(shape, target)):
        return Blocked(False) if isinstance(_match(shape, strides, tied), Blocked) else None
    gap = next((axis for axis in shape if isinstance(axis, Gap)), None)
    if gap is None or not isinstance(outcome, Blocked):
        return outcome
    if shape[0] is gap:
        return Blocked(False)  # leading axes are assumed to hold a batch axis
    if shapes.rank(target) == len(shape) - 1 and gap is shape[-1] and 1 not in shape:
        return Blocked(False)  # with no axis in the gap, there would be nothing to merge

    def emptied(axis: shapes.Axis) -> shapes.Axis:
        if isinstance(axis, Gap):
            return 1 if axis == gap else axis
        return sizes.substitute(axis, gap.elements_key, 1)

    without_gap = _match(
        tuple(map(emptied, shape)),
        tuple(shapes.extent(emptied(stride)) for stride in strides),
        tuple(map(emptied, target)),
    )
    return Blocked(False) if isinstance(without_gap, Blocked) else None


def _tied_in_order(shape: Shape, target: Shape) -> Shape | None:
    """`[a, b, c]` viewed as `[m * n, k]`: with one unknown for each axis, they name the axes."""
    axes = [axis for axis in shapes.ranked(shape) or () if axis != 1]
    wanted = [size for size in shapes.ranked(target) or () if size != 1]
    counts = [len(sizes.unknowns_of(size)) for size in wanted]
    if counts and not counts[-1]:
        counts[-1] = 1  # a last size that is a number, or was left as -1
    if len(counts) >= len(axes) or not all(counts) or sum(counts) != len(axes):
        return None
    remaining = iter(axes)
    return tuple(sizes.product(islice(remaining, count)) for count in counts)


def _match(shape: Shape, strides: tuple[Size, ...], target: Shape) -> Strides | Blocked:
    runs = _runs(shape, strides)
    if not runs:
        return CONTIGUOUS
    places = [at for at, axis in enumerate(target) if axis != 1]
    wanted = [shapes.extent(target[at]) for at in places]
    counts = [run.length for run in runs]
    apart = [run.is_apart for run in runs[1:]]
    front = _cover(counts, wanted, apart)
    if isinstance(front, Blocked):
        return _unless_degenerate(front, shape, target)
    done, used = len(front), sum(front)
    back = _cover(counts[done:][::-1], wanted[used:][::-1], apart[done:][::-1])
    if isinstance(back, Blocked):
        return _unless_degenerate(back, shape, target)
    left = len(runs) - done - len(back)
    middle = places[used : len(places) - sum(back)]
    if left == 1:
        return _lay_out(runs, [*front, len(middle), *back[::-1]], places, target)
    if left <= len(middle) or any(isinstance(target[at], Gap) for at in middle):
        return None
    certain = sum(apart[done : done + left - 1]) >= max(len(middle), 1)
    return _unless_degenerate(Blocked(certain), shape, target)


def _runs(shape: Shape, strides: tuple[Size, ...]) -> list[_Run]:
    runs: list[_Run] = []
    previous: Size = 1
    for axis, stride in zip(shape, strides, strict=True):
        if axis == 1:
            continue
        size = shapes.extent(axis)
        span = size * stride
        if runs and runs[-1].stride == span:
            runs[-1] = _Run(runs[-1].length * size, stride, runs[-1].is_apart)
        else:
            is_apart = bool(runs) and isinstance(previous, int) and isinstance(size, int)
            runs.append(_Run(size, stride, is_apart and sizes.differ(runs[-1].stride, span)))
        previous = size
    return runs


def _cover(
    counts: Sequence[Size], wanted: Sequence[Size], apart: Sequence[bool]
) -> list[int] | Blocked:
    """How many target axes make up each run but the last, as far as products tell."""
    groups: list[int] = []
    start = 0
    for count, is_apart in zip(counts[:-1], apart, strict=True):
        covered: Size = 1
        for end in range(start, len(wanted)):
            before, covered = covered, covered * wanted[end]
            if covered == count:
                groups.append(end + 1 - start)
                start = end + 1
                break
            if _exceeds(count, before) and _exceeds(covered, count):
                proven = sizes.differ(count, before) and sizes.differ(covered, count)
                return Blocked(is_apart and proven)
        else:
            break
    return groups


def _exceeds(larger: Size, smaller: Size) -> bool:
    if sizes.differ(larger, smaller):
        return layouts.magnitude(larger) > layouts.magnitude(smaller)
    quotient = sizes.exact_quotient(larger, smaller)
    if quotient is None or isinstance(quotient, int):
        return False
    # The elements of a gap may number 1, and so may the quotient that stands for a -1.
    atoms = [atom for monomial, _ in quotient.terms for atom in monomial]
    return smaller == 1 or not all(atom.startswith("(") or atom.endswith("]") for atom in atoms)


def _unless_degenerate(blocked: Blocked, shape: Shape, target: Shape) -> Blocked | None:
    """A target that leaves out a symbolic size, or adds one, says that the size is 1."""
    if blocked.certain:
        return blocked
    have, want = shapes.elements(shape), shapes.elements(target)
    for quotient in (sizes.exact_quotient(have, want), sizes.exact_quotient(want, have)):
        if isinstance(quotient, sizes.Symbolic) and len(quotient.terms) == 1:
            atoms, factor = quotient.terms[0]
            if factor == 1 and not all(atom.endswith("]") for atom in atoms):
                return None
    return blocked


def _lay_out(runs: list[_Run], groups: list[int], places: list[int], target: Shape) -> Strides:
    strides: list[Size] = [1] * len(target)
    renamed: tuple[Size, Size] | None = None
    start = 0
    for run, length in zip(runs, groups, strict=True):
        members = places[start : start + length]
        start += length
        part = tuple(target[at] for at in members)
        inner = layouts.spelled(part, CONTIGUOUS)
        if inner is None:
            return None
        for at, step in zip(members, inner, strict=True):
            strides[at] = step * run.stride
        if run.stride != 0 and shapes.elements(part) != run.length:
            renamed = (run.length * run.stride, shapes.elements(part) * run.stride)
    if renamed is not None:
        # `n` split into `h, w`: outer strides must say `h * w` too, or would seem not to merge.
        old, new = renamed
        for at, stride in enumerate(strides):
            times = sizes.exact_quotient(stride, old)
            strides[at] = stride if times is None else times * new
    return layouts.simplified(target, strides)
