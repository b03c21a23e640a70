"""An embedding index, a class label or a `gather` index lies outside its table.

On the CPU that raises. On a GPU it is a device-side assert, which surfaces at some later line and
names neither the index nor the table. Labels that count from 1 are the usual cause.

```python
stars = torch.randint(1, 6, (32,))
loss = F.cross_entropy(torch.randn(32, 5), stars)  # expect: TNS504
```

Count from 0, or make the table larger:

```python
stars = torch.randint(1, 6, (32,))
loss = F.cross_entropy(torch.randn(32, 5), stars - 1)
```

Limits: a label that equals `ignore_index` is left alone. The linter knows values only from
literals, factories, padding and a sequence that a counted loop makes longer; the guard sees data.
"""

from collections.abc import Iterator
from typing import NamedTuple

from tensorlint import ir
from tensorlint.events import Applied
from tensorlint.facts import shapes
from tensorlint.facts.dtypes import BOOL
from tensorlint.facts.evidence import Basis, Evidence
from tensorlint.facts.lineage import COLLATE, JOIN, Origin
from tensorlint.facts.sizes import Size
from tensorlint.facts.tensor import Assumed, Tensor
from tensorlint.facts.values import NONE, Const, Scalar, SliceValue, Unknown, Value
from tensorlint.rules._core.report import Report, Step
from tensorlint.rules._core.review import Review, values_in
from tensorlint.rules._core.rule import Rule
from tensorlint.rules._queries.lineage import REARRANGING, ancestors, producer
from tensorlint.rules._queries.trails import spelling, subject
from tensorlint.rules._queries.training import lies_within

RULE = Rule("TNS504", "index-out-of-range", guard=True)

_LOSSES = ("cross_entropy", "nll_loss")
_ALONG_AXIS = ("gather", "index_select", "scatter", "scatter_add", "index_add")
_KEEPING = REARRANGING - {JOIN} | {
    *("cast", "tensor", "array", "repeat", "flip", "roll", "split", "chunk", "unbind", COLLATE),
    *("pad", "pad_sequence"),
}
_PICKING = frozenset({"getitem", "split", "chunk", "unbind"})
_DRAWN = frozenset({"randint", "randint_like", "integers", "choice", "randperm"})
_FILLS = {  # the parameter that gives what the op puts into some places
    **dict.fromkeys(("setitem", "masked_fill", "pad"), "value"),
    "where": "other",
    "full": "fill_value",
    "pad_sequence": "padding_value",
}
_OCCURS = Evidence(Basis.USUAL_CASE, "that value is among those that get here")
_MOST_STEPS = 40


class _Index(NamedTuple):
    value: Size
    made: Origin
    is_sure: bool


@RULE.on(Applied, "embedding", "embedding_bag", "one_hot", *_LOSSES, *_ALONG_AXIS)
def check(event: Applied, review: Review) -> Iterator[Report]:
    found = _lookup(event) if event.name.startswith("torch.") else None
    if found is None:
        return
    indices, size, noun, table = found
    ignored = event.args.get("ignore_index")
    if (peak := _sized_by_maximum(event, indices, table)) is not None:
        message = f"{subject(event)} has one too few of its {noun}: indices count from 0"
        trail = [Step(peak.site, "the largest index is taken for their number here")]
        yield Report(
            event.site, message, "add 1 to the maximum", True, trail=trail, evidence=[_OCCURS]
        )
        return
    for index in (*_extremes(indices, review), *_last_position(event, indices, review)):
        beyond = index.value - size
        is_negative = isinstance(index.value, int) and index.value < 0
        if not is_negative and not (isinstance(beyond, int) and beyond >= 0):
            continue
        if ignored is not None and (type(ignored) is not Const or ignored.value == index.value):
            continue
        hint = "count from 0, or make the table larger"
        if is_negative:
            hint = (
                f"pass `ignore_index={index.value}`"
                if ignored
                else "replace padding by an index that exists"
            )
        doubts = [] if index.is_sure else [_OCCURS]
        yield Report(
            event.site,
            f"{subject(event)} gets the index {index.value}, but there are only {size} {noun}",
            hint,
            True,
            trail=[Step(index.made.site, f"{spelling(index.made.site)} gives {index.value}")],
            evidence=[*doubts, *(table.assumed & Assumed.SHAPE if table else ())],
        )
        return


def _lookup(event: Applied) -> tuple[Value, Size, str, Tensor | None] | None:
    """The indices, the size of what they pick from, a word for its items, and that tensor."""
    args = event.args
    if event.key == "one_hot":
        count = _size(args["num_classes"])
        return (
            None
            if count in (None, -1) or count is None
            else (args["tensor"], count, "classes", None)
        )
    if event.key in _LOSSES:
        indices, table, noun = args["target"], args["input"], "classes"
        is_flat = getattr(indices, "rank", None) == 1 or getattr(table, "rank", None) == 1
        axis = -1 if is_flat else 1
        if not getattr(getattr(indices, "dtype", None), "is_integer", False):
            return None
    elif event.key in _ALONG_AXIS:
        indices, table, noun = args["index"], args["input"], "items along that axis"
        axis = getattr(args["dim"], "value", None)  # type: ignore[assignment]
    else:
        indices, table, noun, axis = args["input"], args["weight"], "rows", 0
    if not isinstance(table, Tensor) or type(axis) is not int:
        return None
    size = shapes.size_at(table.shape, axis)
    return None if size is None else (indices, size, noun, table)


def _sized_by_maximum(event: Applied, indices: Value, table: Tensor | None) -> Origin | None:
    """`nn.Embedding(ids.max(), width)`, or a last layer with `labels.max()` outputs."""
    scores = producer(table, _KEEPING | {"log_softmax"}) if table and event.key in _LOSSES else None
    settings = event.args if scores is None else scores.arguments
    names = ("num_embeddings", "num_classes", "out_features")
    count = next((settings[name] for name in names if name in settings), None)
    peak = None if count is None else producer(count, frozenset({"item", "cast"}))
    if (
        peak is None
        or peak.op != "max"
        or not peak.inputs
        or "ignore_index" in event.arguments.keywords
    ):
        return None
    sources = ancestors(
        indices, lambda origin: origin.op in _KEEPING and bool(_part_taken(origin, "all"))
    )
    return peak if any(source.origin is peak.inputs[0].origin for source in sources) else None


def _size(value: Value | None) -> Size | None:
    if isinstance(value, Const):
        is_whole = isinstance(value.value, int | float) and abs(value.value) < 2**63
        return int(value.value) if is_whole and not value.assumed else None  # type: ignore[arg-type]
    if isinstance(value, Unknown):
        return value.if_integer
    return value.size if isinstance(value, Scalar) else None


def _extremes(indices: Value, review: Review) -> Iterator[_Index]:
    """Values that the indices hold, found where they were made or filled in."""
    pending: list[tuple[Value, Size, str]] = [(indices, 0, "all")]
    for value, offset, part in pending:
        origin = value.origin
        if origin is None or len(pending) > _MOST_STEPS or _was_changed(value, review):
            continue
        if origin.op in _FILLS:
            filling = _size(origin.arguments.get(_FILLS[origin.op]))
            if filling is not None:
                yield _Index(filling + offset, origin, origin.op == "full" and part == "all")
        if origin.op == "bucketize" and part != "some":
            edges = getattr(origin.arguments["boundaries"], "shape", (None,))[-1]
            yield from [_Index(edges + offset, origin, False)] if isinstance(edges, int) else ()
        elif origin.op == "setitem" and _fills_the_start(origin):
            pending.append((origin.arguments["input"], offset, "any"))
        elif origin.op in _KEEPING and any(isinstance(v, Tensor) for v in origin.inputs):
            if (taken := _part_taken(origin, part)) is not None:
                sources = origin.inputs if origin.op in ("cat", "stack") else origin.inputs[:1]
                pending += ((source, offset, taken) for source in sources)
        elif origin.op in ("add", "sub") and (step := _shift(origin)) is not None:
            pending.append((origin.inputs[0], offset + step, part))
        elif origin.op in _DRAWN or part == "all" or (part == "any" and origin.op != "arange"):
            is_sure = part == "all" and origin.op not in _DRAWN
            yield from (_Index(end + offset, origin, is_sure) for end in _ends(value, origin))


def _last_position(event: Applied, indices: Value, review: Review) -> Iterator[_Index]:
    """`arange(length)` in a counted loop that makes a sequence longer each time, as in sampling."""
    made = producer(indices, _KEEPING - {"getitem"}) if event.context.loops else None
    counter = review.event_of(made) if made is not None and made.op == "arange" else None
    if made is None or counter is None or not isinstance(counter.result, Tensor):
        return
    length = counter.result.shape[0]
    for run in event.context.loops:
        count = getattr(run.iterable, "length", None)
        if not isinstance(count, int) or any(map(_may_stop, ir.walk(run.site.node))):
            continue
        grown = [cat for cat in review.applied(("cat",)) if cat.site.caller == run.site.caller]
        lengths = [
            each for cat in grown if lies_within(cat.site, run.site) and (each := _lengths(cat))
        ]
        # One `cat`, seen in the first pass and in the pass that stands for the rest.
        if len(lengths) == 2 and lengths[1][0] == length:
            start, step = lengths[0][0], lengths[0][1] - lengths[0][0]
            if isinstance(start, int) and isinstance(step, int):
                yield _Index(start + step * (count - 1) - 1, made, False)


def _may_stop(node: ir.Node) -> bool:
    """A test may end the loop early, and `[-n:]` keeps the sequence short."""
    is_cropped = isinstance(node, ir.Slice) and node.lower is not None
    return is_cropped or isinstance(node, ir.If | ir.IfExp)


def _lengths(cat: Applied) -> tuple[Size, Size] | None:
    """Along the axis that grows: of the first piece, and of the result."""
    head, axis = values_in(cat.args["tensors"])[:1], getattr(cat.args.get("dim"), "value", None)
    if not head or not isinstance(head[0], Tensor) or type(axis) is not int:
        return None
    before = shapes.size_at(head[0].shape, axis)
    after = shapes.size_at(cat.result.shape, axis) if isinstance(cat.result, Tensor) else None
    return None if before is None or after is None else (before, after)


def _fills_the_start(write: Origin) -> bool:
    """`padded[row, :length] = ids` leaves the padding in the rest."""
    last = values_in(write.arguments["index"])[-1:]
    return any(isinstance(p, SliceValue) and p.lower is NONE and p.upper is not NONE for p in last)


def _was_changed(value: Value, review: Review) -> bool:
    """A write through a view leaves the tensor its origin, and takes its bounds."""
    made = review.event_of(value.origin) if value.origin and value.cell else None
    before = getattr(made and made.result, "bounds", None)
    return before is not None and getattr(value, "bounds", None) is None


def _part_taken(origin: Origin, part: str) -> str | None:
    """Which part gets through: "all", "any" item in turn, or "some". A mask may pick what fits."""
    if origin.op not in _PICKING:
        return None if part == "some" and origin.op in ("cat", "stack") else part
    parts = values_in(origin.arguments.get("index", NONE))
    if any(type(getattr(p, "value", None)) is int for p in parts):
        return None  # each column may index a table of its own
    if any(isinstance(p, Tensor | Unknown) and getattr(p, "dtype", BOOL) is BOOL for p in parts):
        if not all(isinstance(p, Unknown) and p.origin is None for p in parts):
            return None
    if any(isinstance(p, Tensor) and p.dtype is None for p in parts):
        return None
    is_any = origin.op != "getitem" or all(isinstance(p, Scalar | Unknown) for p in parts)
    return "any" if is_any and part != "some" else "some"


def _shift(origin: Origin) -> Size | None:
    given, other = origin.arguments.get("input"), origin.arguments.get("other")
    step = _size(other) if isinstance(given, Tensor) and not isinstance(other, Unknown) else None
    return step if step is None or origin.op == "add" else -step


def _ends(value: Value, origin: Origin) -> list[Size]:
    limits = getattr(value, "bounds", None)
    if limits is not None and limits.reached and max(map(abs, limits[:2])) < 2**63:
        is_whole = getattr(getattr(value, "dtype", None), "is_integer", False)
        return [int(limits.high), int(limits.low)] if is_whole or origin.op == "tensor" else []
    # An end that is not known may still be the table's own size, plus one.
    names = {"randint": ("low", "high"), "arange": ("start", "end")}.get(origin.op, ())
    ends = [end for name in names if (end := _size(origin.arguments.get(name))) is not None]
    is_by_one = getattr(origin.arguments.get("step"), "value", 1) in (1, None)
    return [ends[-1] - 1] if ends and is_by_one and not isinstance(ends[-1], int) else []
