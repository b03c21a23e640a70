"""An in-place write also changes data that is later read as if it were unchanged.

Slices, `view`, `detach`, `expand` and `from_numpy` share memory with their source. Working on one
in place changes the source and every overlapping view. In a dataset's `__getitem__` it changes the
stored sample again on every epoch. `best = model.state_dict()` shares memory too, so after more
training it holds the last weights, not the best.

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
from tensorlint.events import Applied, Called, Failed, Returned
from tensorlint.facts.failure import Fault
from tensorlint.facts.tensor import Tensor
from tensorlint.rules._core.edits import written_operands
from tensorlint.rules._core.report import Report, Step
from tensorlint.rules._core.review import Review
from tensorlint.rules._core.rule import Rule
from tensorlint.rules._queries.aliases import (
    is_expanded,
    overwritten_part,
    stale_reader,
    viewed_whole,
)
from tensorlint.rules._queries.failures import evidence_of
from tensorlint.rules._queries.lineage import REARRANGING, chain, producer
from tensorlint.rules._queries.trails import name_of, spelling
from tensorlint.rules._queries.views import (
    selection,
)
from tensorlint.rules.layout._snapshots import late_reader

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
    if event.key == "setitem" and is_expanded(view):
        message = "this writes to an expanded tensor, so every repeat of the element changes"
        yield Report(event.site, message, _HINT, False, repr(view), _trail(view))
        return
    if view.owner.leaf or not _is_named(event):
        return
    made = review.event_of(view.origin)
    if made is not None and made.mutated is not None and view.base is not None:
        return  # the first write through this view has been judged
    if view.base is None and view.origin not in review.memo(viewed_whole):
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
    reader = stale_reader(event, view, review)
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
    if found := overwritten_part(event, review):
        part, reader = found
        message = "this overwrites data that is read later under another name"
        trail = [*_trail(part), Step(reader.site, f"{spelling(reader.site)} reads it")]
        yield Report(event.site, message, _HINT, False, repr(part), trail)


@RULE.on(Called, "torch.nn.Module.state_dict", "?.state_dict")
def check_snapshot(event: Called, review: Review) -> Iterator[Report]:
    if (reader := late_reader(event, review)) is not None:
        yield Report(
            event.site,
            "`state_dict()` shares memory with the weights, so further training changes it too",
            "keep a copy, with `copy.deepcopy(...)`",
            trail=[Step(reader, "by now it holds the latest weights")],
        )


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
