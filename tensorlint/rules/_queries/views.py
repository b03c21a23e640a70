"""Which elements a view covers, as far as its index tells."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from tensorlint.facts.lineage import Origin
from tensorlint.facts.tensor import Tensor
from tensorlint.facts.values import NONE, Const, Seq, SliceValue, Value
from tensorlint.rules._core.review import Review
from tensorlint.rules._queries.lineage import chain

WHOLE_VIEWS = frozenset(
    {
        "view",
        "reshape",
        "flatten",
        "squeeze",
        "unsqueeze",
        "transpose",
        "permute",
        "detach",
        "from_numpy",
        "numpy",
        "tensor",
        "cast",
        "contiguous",
        "asarray",
    }
)
_ALL = SliceValue(NONE, NONE, NONE)
_LONG_AXIS = range(1000)


def picking_index(part: Tensor, review: Review) -> tuple[Value, ...] | None:
    """The index that gives `part` from the tensor it was taken out of."""
    made = review.event_of(part.origin) if part.origin is not None else None
    if made is None or made.key not in ("getitem", "unbind"):
        return None
    if made.key == "getitem":
        return index_parts(made.args["index"])
    axis, rank = getattr(made.args["dim"], "value", None), part.rank
    pieces = getattr(made.result, "items", None) or ()
    if not isinstance(axis, int) or rank is None or part not in pieces:
        return None
    return (*[_ALL] * (axis % (rank + 1)), Const(pieces.index(part)))


def indices_meet(left: Sequence[Value], right: Sequence[Value]) -> bool:
    return all(_may_meet(a, b) for a, b in zip(left, right, strict=False))


def indices_apart(left: Sequence[Value], right: Sequence[Value]) -> bool:
    """Whether two indices surely select nothing in common."""
    for a, b in zip(left, right, strict=False):
        ours, theirs = _positions(a), _positions(b)
        if ours is not None and theirs is not None and ours.isdisjoint(theirs):
            return True
        if (ours is None or theirs is None) and not _is_ellipsis(a, b):
            return False  # the axes after it may not line up
    return False


def selection(view: Tensor) -> Origin | None:
    """The step that picked a part of the memory; None for a view of all of it."""
    for link in reversed(chain(view, lambda other: other.base is view.base) if view.base else []):
        if link.origin is not None and link.origin.op not in WHOLE_VIEWS:
            return link.origin
    return None


def index_parts(index: Value) -> tuple[Value, ...]:
    return index.items if isinstance(index, Seq) and index.items else (index,)


def _may_meet(a: Value, b: Value) -> bool:
    """Whether two indices surely select something in common, given a long enough axis."""
    if isinstance(a, Const) and isinstance(b, Const):
        return a.value == b.value
    if not isinstance(a, SliceValue) or not isinstance(b, SliceValue):
        return False
    ours, theirs = _positions(a), _positions(b)
    return ours is not None and theirs is not None and not ours.isdisjoint(theirs)


def _positions(index: Value) -> set[int] | None:
    if isinstance(index, Const) and type(index.value) is int:
        return {index.value % len(_LONG_AXIS)}
    if not isinstance(index, SliceValue):
        return None
    parts: list[Any] = [getattr(n, "value", "") for n in (index.lower, index.upper, index.step)]
    if any(not isinstance(part, int | None) for part in parts) or parts[2]:
        return None
    return set(_LONG_AXIS[parts[0] : parts[1]])


def _is_ellipsis(*indices: Value) -> bool:
    return all(isinstance(index, Const) and index.value is ... for index in indices)
