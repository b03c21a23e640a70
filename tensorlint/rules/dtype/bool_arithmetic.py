"""`-` is applied to a bool tensor, which torch refuses.

Comparisons used to give uint8, so old code inverts masks with `1 - mask`.

```python
padding = torch.tensor([3, 4, 0]) == 0
present = 1 - padding  # expect: TNS305
```

Invert with `~`, or cast first:

```python
padding = torch.tensor([3, 4, 0]) == 0
present = ~padding
weights = 1 - padding.float()
```

Limits: the operand must be known to be a bool tensor.
"""

from collections.abc import Iterator

from tensorlint import ir
from tensorlint.events import Failed
from tensorlint.facts.failure import Fault
from tensorlint.facts.tensor import Assumed
from tensorlint.rules._core.report import Remedy, Report, Splice
from tensorlint.rules._core.review import Review
from tensorlint.rules._core.rule import Rule
from tensorlint.rules._queries.failures import evidence_of
from tensorlint.rules._queries.trails import dtype_trail

RULE = Rule("TNS305", "bool-arithmetic", guard=True, fixable=True)


@RULE.on(Failed)
def check(event: Failed, review: Review) -> Iterator[Report]:
    if event.failure.fault is Fault.BOOL_ARITHMETIC:
        mask = event.failure.operands[0]
        yield Report(
            event.site,
            "`-` is not supported on a bool tensor",
            "invert a mask with `~`, or cast it to a number type first",
            True,
            repr(mask),
            dtype_trail(mask),
            _remedy(event),
            evidence=evidence_of(event, Assumed.DTYPE),
        )


def _remedy(event: Failed) -> Remedy | None:
    source, node = event.site.source, event.site.node
    if not isinstance(node, ir.BinOp) or getattr(node.left, "value", None) != 1:
        return None
    between = source.text[node.left.end : node.right.start]
    operator_end = node.left.end + len(between) - len(between.lstrip(" -"))
    is_tight = (
        isinstance(node.right, ir.Name | ir.Attribute | ir.Call | ir.Subscript) or "(" in between
    )
    if node.left.start != node.start or not is_tight or between.strip(" -("):
        return None
    return Remedy(source, "invert with `~`", (Splice(node.start, operator_end, "~"),))
