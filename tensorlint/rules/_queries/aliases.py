"""Which values share memory, and which of them are read after a write."""

from __future__ import annotations

from tensorlint.events import Applied, Assigned, Returned, encloses
from tensorlint.facts import shapes
from tensorlint.facts.lineage import Origin
from tensorlint.facts.tensor import Kind, Tensor
from tensorlint.facts.values import Cell, Value
from tensorlint.rules._core.review import Review, values_in
from tensorlint.rules._queries.views import (
    WHOLE_VIEWS,
    index_parts,
    indices_apart,
    indices_meet,
    picking_index,
    selection,
)


def overwritten_part(write: Applied, review: Review) -> tuple[Tensor, Applied] | None:
    """`x = boxes[:, 0]`, then this `boxes[:, 0] = ...`: that part, and its later reader."""
    target, written = write.mutated, index_parts(write.args["index"])
    for part in review.memo(_named_parts).get(target.cell, []) if target is not None else []:
        index = picking_index(part, review)
        taken = review.event_of(part.origin) if part.origin else None
        if index is None or taken is None or review.position(taken) > review.position(write):
            continue
        if len(index) != len(written) or not indices_meet(index, written):
            continue
        for user in review.users(part.origin) if part.origin else []:
            reader = review.event_of(user)
            if reader is not None and part in user.inputs and _follows(write, reader, review):
                return part, reader
    return None


def _named_parts(review: Review) -> dict[Cell | None, list[Tensor]]:
    """Views that have a name, by the cell of the tensor they were taken from."""
    parts: dict[Cell | None, list[Tensor]] = {}
    for event in review.of(Assigned):
        part = event.value
        if isinstance(part, Tensor) and part.base is not None and part.cell is None:
            # One element of a NumPy array is a copy.
            is_view = part.kind is Kind.TORCH or shapes.least_rank(part.shape) > 0
            if is_view and part.origin and part.origin.inputs and event.holder is None:
                parts.setdefault(part.origin.inputs[0].cell, []).append(part)
    return parts


def _follows(write: Applied, reader: Applied, review: Review) -> bool:
    is_reached = encloses(write.context.branch, reader.context.branch)
    is_later = review.position(reader) > review.position(write)
    return is_reached and is_later and reader.context.loops == write.context.loops


def is_expanded(tensor: Tensor) -> bool:
    strides = tensor.strides if isinstance(tensor.strides, tuple) else ()
    return any(step == 0 and size != 1 for size, step in zip(tensor.shape, strides, strict=False))


def viewed_whole(review: Review) -> set[Origin | None]:
    """The tensors that have a second name, through a view of all their elements."""
    named = (event.value for event in review.of(Assigned))
    views = (view for view in named if isinstance(view, Tensor) and view.base is not None)
    return {view.owner.origin for view in views if view.origin and view.origin.op in WHOLE_VIEWS}


def stale_reader(event: Applied, view: Tensor, review: Review) -> Applied | Returned | None:
    """A later read of another alias, provided that a written view goes on being used too."""
    owner, reader, view_is_read = view.owner, None, view.base is None
    loops = event.context.loops
    for later in review.after(event):
        if type(later) is Returned and view.base is None:
            kept = (value for value in values_in(later.value) if isinstance(value, Tensor))
            if any(v.base is owner and _overlaps(v, view, owner, event, review) for v in kept):
                return later
        if type(later) is not Applied or later.context.loops != loops:
            continue
        if not encloses(event.context.branch, later.context.branch):
            continue
        for result in values_in(later.result)[:1]:
            for operand in result.origin.inputs if result.origin else ():
                if not isinstance(operand, Tensor) or operand is later.mutated:
                    continue
                if operand.cell is event.result.cell:
                    view_is_read = view_is_read or later.key != "getitem"
                elif _is_part_of(operand, event.result):
                    view_is_read = view_is_read or later.key not in ("getitem", "setitem")
                elif reader is None and _overlaps(operand, view, owner, event, review):
                    reader = None if _reads_other_part(later, view) else later
        if reader is not None and view_is_read:
            return reader
    return None


def _reads_other_part(reader: Applied, view: Tensor) -> bool:
    picked = selection(view)
    if reader.key != "getitem" or picked is None or picked.op != "getitem":
        return False
    return picked.inputs[0].origin is reader.args["input"].origin and indices_apart(
        index_parts(picked.arguments["index"]), index_parts(reader.args["index"])
    )


def _is_part_of(part: Tensor, view: Value) -> bool:
    made = part.origin
    return made is not None and made.op == "getitem" and made.inputs[0].cell is view.cell


def _overlaps(other: Tensor, view: Tensor, owner: Tensor, write: Applied, review: Review) -> bool:
    if other.origin is owner.origin and other.base is None:
        return True
    made = review.event_of(other.origin) if other.base is owner and other.origin else None
    if made is None or review.position(made) > review.position(write):
        return False
    ours, theirs = selection(view), selection(other)
    if view.base is None:
        return theirs is None
    if ours is None or theirs is None:
        return ours is not theirs or other.origin is not view.origin
    if ours.op != "getitem" or theirs.op != "getitem" or ours.inputs[0] is not theirs.inputs[0]:
        return False
    return indices_meet(
        index_parts(ours.arguments["index"]), index_parts(theirs.arguments["index"])
    )
