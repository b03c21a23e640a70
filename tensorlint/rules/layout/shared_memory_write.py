"""An in-place write also changes data that is later read as if it were unchanged.

Slices, `view`, `detach`, `expand` and `from_numpy` share memory with their source. Working on one
in place changes the source and every overlapping view. In a dataset's `__getitem__` it changes the
stored sample again on every epoch.

```python
tokens = torch.randint(0, 50, (3, 14))
context, answers = tokens[:, :-1], tokens[:, 1:]
answers.masked_fill_(answers == 0, -100)  # expect: TNS103
loss = F.cross_entropy(nn.Embedding(50, 50)(context).transpose(1, 2), answers)
```

Clone first, or use the out-of-place op. Filling a fresh buffer through views is fine:

```python
canvas = torch.zeros(3, 8, 8)
corner = canvas[:, :4, :4]
corner.fill_(0.5)
total = canvas.sum() + corner.sum()
```

Limits: intent is a guess, so this is a warning, except for a write to an expanded tensor, which
torch refuses. The other alias must be read afterwards, and so must a view that was written.
"""

from collections.abc import Iterator

from tensorlint import ir
from tensorlint.events import Applied, Assigned, Failed, Returned, encloses
from tensorlint.facts import shapes
from tensorlint.facts.failure import Fault
from tensorlint.facts.lineage import Origin
from tensorlint.facts.tensor import Kind, Tensor
from tensorlint.facts.values import Cell, Value
from tensorlint.rules._core.edits import written_operands
from tensorlint.rules._core.report import Report, Step
from tensorlint.rules._core.review import Review, values_in
from tensorlint.rules._core.rule import Rule
from tensorlint.rules._queries.failures import evidence_of
from tensorlint.rules._queries.lineage import REARRANGING, chain, producer
from tensorlint.rules._queries.trails import name_of, spelling
from tensorlint.rules.layout._views import (
    WHOLE_VIEWS,
    index_parts,
    indices_apart,
    indices_meet,
    picking_index,
    selection,
)

RULE = Rule("TNS103", "shared-memory-write")

_HINT = "work on a `.clone()` (`.copy()` in NumPy), or use the out-of-place op"
_BLANKS = ("zeros", "ones", "empty", "full", "fill", "eye", "clone", "copy")
_ACCUMULATING = frozenset({"add", "sub", "mul", "div", "pow", "neg", "floordiv", "exp", "log"})


@RULE.on(Failed)
def check_expanded(event: Failed, review: Review) -> Iterator[Report]:
    if event.failure.fault is Fault.OVERLAP:
        tensor = event.failure.operands[0]
        message = (
            f"{spelling(event.site)} writes to an expanded tensor, whose elements share memory"
        )
        yield Report(
            event.site,
            message,
            _HINT,
            True,
            repr(tensor),
            _trail(tensor),
            evidence=evidence_of(event),
        )


@RULE.on(Applied)
def check(event: Applied, review: Review) -> Iterator[Report]:
    view = event.mutated
    if not isinstance(view, Tensor) or view.origin is None:
        return
    if event.key == "setitem" and _is_expanded(view):
        message = "this writes to an expanded tensor, so every repeat of the element changes"
        yield Report(event.site, message, _HINT, False, repr(view), _trail(view))
        return
    if view.owner.leaf or not _is_named(event):
        return
    made = review.event_of(view.origin)
    if made is not None and made.mutated is not None and view.base is not None:
        return  # the first write through this view has been judged
    if view.base is None and view.origin not in review.memo(_viewed_whole):
        return
    if event.key in _ACCUMULATING and _is_stored_sample(event, view):
        message = f"{spelling(event.site)} changes the dataset's own data, again on every epoch"
        yield Report(event.site, message, _HINT, False, repr(view), _trail(view))
        return
    if view.origin.site.caller is not event.site.caller and selection(view) is not None:
        return  # a part handed to a helper that works in place
    maker = producer(view.owner, REARRANGING - {"clone", "copy"})
    if maker is None or maker.op == "grad":
        return
    is_part = event.key not in _ACCUMULATING if view.base is None else selection(view) is not None
    if is_part and any(word in maker.op for word in _BLANKS):
        return  # a buffer that is being filled
    if not isinstance(event.result, Tensor) or event.result.origin is None:
        return
    reader = _stale_reader(event, view, review)
    if reader is not None:
        message = f"{spelling(event.site)} also changes data that is read later under another name"
        use = (
            "the function returns"
            if isinstance(reader, Returned)
            else f"{spelling(reader.site)} reads"
        )
        trail = [*_trail(view), Step(reader.site, f"{use} the other alias")]
        yield Report(event.site, message, _HINT, False, repr(view), trail)


@RULE.on(Applied, "setitem")
def check_overwritten_part(event: Applied, review: Review) -> Iterator[Report]:
    """`x = boxes[:, 0]`, then `boxes[:, 0] = ...`, then a use of `x` as if it were the old one."""
    target = event.mutated
    for part in review.memo(_named_parts).get(target.cell, []) if target is not None else []:
        index, taken = (
            picking_index(part, review),
            review.event_of(part.origin) if part.origin else None,
        )
        if index is None or taken is None or review.position(taken) > review.position(event):
            continue
        written = index_parts(event.args["index"])
        if len(index) != len(written) or not indices_meet(index, written):
            continue
        for user in review.users(part.origin) if part.origin else []:
            reader = review.event_of(user)
            if reader is None or part not in user.inputs or not _follows(event, reader, review):
                continue
            message = "this overwrites data that is read later under another name"
            trail = [*_trail(part), Step(reader.site, f"{spelling(reader.site)} reads it")]
            yield Report(event.site, message, _HINT, False, repr(part), trail)
            return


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


def _is_expanded(tensor: Tensor) -> bool:
    strides = tensor.strides if isinstance(tensor.strides, tuple) else ()
    return any(step == 0 and size != 1 for size, step in zip(tensor.shape, strides, strict=False))


def _viewed_whole(review: Review) -> set[Origin | None]:
    """The tensors that have a second name, through a view of all their elements."""
    named = (event.value for event in review.of(Assigned))
    views = (view for view in named if isinstance(view, Tensor) and view.base is not None)
    return {view.owner.origin for view in views if view.origin and view.origin.op in WHOLE_VIEWS}


def _trail(view: Tensor) -> list[Step]:
    if view.base is None:
        return []
    origins = (link.origin for link in chain(view, lambda other: other.base is view.base))
    return [Step(o.site, f"{name_of(o)} shares memory with its input") for o in origins if o][:1]


def _is_named(event: Applied) -> bool:
    """A write through a view that has no name can only be meant."""
    node = event.site.node
    if isinstance(node, ir.Subscript):
        return isinstance(node.value, ir.Name)
    operands = written_operands(event)
    return bool(operands) and isinstance(operands[0][0], ir.Name)


def _is_stored_sample(event: Applied, view: Tensor) -> bool:
    call = event.context.sample_call
    made = view.base.origin if view.base else None
    if call is None or made is None:
        return False
    site = made.site.caller
    while site is not None and site is not call:
        site = site.caller
    return site is None and made.op not in ("<parameter>", "<unknown>")


def _stale_reader(event: Applied, view: Tensor, review: Review) -> Applied | Returned | None:
    """A later read of another alias, provided that a written view goes on being used too."""
    owner, reader, view_is_read = view.owner, None, view.base is None
    for later in review.after(event):
        if isinstance(later, Returned) and view.base is None:
            kept = (value for value in values_in(later.value) if isinstance(value, Tensor))
            if any(v.base is owner and _overlaps(v, view, owner, event, review) for v in kept):
                return later
        if not isinstance(later, Applied) or later.context.loops != event.context.loops:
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
