"""A write goes to the temporary copy that mask or list indexing returns, and is lost.

Indexing with a mask, a list or an index tensor copies. Only a direct assignment to the indexed
expression reaches the original. An in-place op after arithmetic, as in `x.mul(a).add_(b)`, changes
a temporary too, and gives a warning where the result is dropped.

```python
x = torch.randn(3, 4)
x[x > 0.5].zero_()  # expect: TNS104
x[[0, 2]][:, 1] = 0  # expect: TNS104
```

Put the whole selection in one index:

```python
x = torch.randn(3, 4)
x[x > 0.5] = 0
x[[0, 2], 1] += 1
```

Limits: an index that is not known to be a mask, a list or a tensor with axes is not reported.
"""

from collections.abc import Iterator

from tensorlint import conventions, ir
from tensorlint.events import Applied, Discarded
from tensorlint.facts import shapes
from tensorlint.facts.dtypes import BOOL
from tensorlint.facts.lineage import Origin
from tensorlint.facts.tensor import Kind, Tensor
from tensorlint.facts.values import Seq, Value
from tensorlint.rules._core.report import Report
from tensorlint.rules._core.review import Review
from tensorlint.rules._core.rule import Rule

RULE = Rule("TNS104", "write-to-copy")

_COMPUTING = frozenset({"add", "sub", "mul", "div", "addcmul", "addcdiv", "clamp", "lerp", "abs"})
_IN_PLACE_HINT = "use the in-place form for every step, as in `x.mul_(a).add_(b)`"


@RULE.on(Applied)
def check(event: Applied, review: Review) -> Iterator[Report]:
    target, node = event.mutated, event.site.node
    if not isinstance(target, Tensor) or target.kind not in (Kind.TORCH, Kind.NUMPY):
        return
    selection = target.owner.first_version.origin
    if selection is None:
        return
    is_picked = selection.op == "getitem" and _copies(selection.arguments["index"])
    if not is_picked and not _is_computed(selection):
        return
    written = node.target if isinstance(node, ir.AugAssign) else node
    inner = selection.site.node
    is_temporary = inner.start == written.start and inner.end < written.end
    if not is_temporary or selection.site.source is not event.site.source:
        return
    if isinstance(node, ir.Call) and node not in review.memo(_statements):
        return  # the changed copy is the expression's value
    yield Report(
        event.site,
        f"`{event.site.source.text_of(inner)}` is a copy, so this write is lost",
        "assign to a single index, as in `x[mask] = value`" if is_picked else _IN_PLACE_HINT,
        certain=is_picked,
    )


def _is_computed(made: Origin) -> bool:
    """`average.mul(0.9).add_(x)` lacks an underscore. A test may only want to see it run."""
    return made.op in _COMPUTING and not conventions.is_test_file(made.site.source.path)


def _statements(review: Review) -> set[ir.Node]:
    return {event.site.node for event in review.of(Discarded)}


def _copies(index: Value) -> bool:
    if isinstance(index, Seq):
        return index.type == "list" or any(_copies(item) for item in index.items or ())
    if not isinstance(index, Tensor) or index.kind is Kind.MAYBE:
        return False
    return index.dtype is BOOL or shapes.least_rank(index.shape) > 0
