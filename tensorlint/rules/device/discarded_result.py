"""The result of an out-of-place tensor op is dropped.

On a tensor, `.to()`, `.cuda()`, `.float()` and `.add()` return a new tensor and change nothing.
The same calls on a module do change it, which is how the habit forms.

```python
x = torch.arange(4)
x.float()  # expect: TNS206
```

Assign the result, or use the in-place form:

```python
x = torch.arange(4)
x = x.float()
x.add_(1)
```

Limits: the receiver must be known to be a tensor. The last line of a notebook cell, tests and
timing code are left alone.
"""

from bisect import bisect_right
from collections.abc import Iterator

from tensorlint import conventions, ir
from tensorlint.events import Applied, Discarded
from tensorlint.facts.tensor import Tensor
from tensorlint.facts.values import Const
from tensorlint.rules._core.report import Mistake, Report
from tensorlint.rules._core.review import Review
from tensorlint.rules._core.rule import Rule
from tensorlint.rules._fixes.remedies import assign_result
from tensorlint.rules._queries.trails import spelling

RULE = Rule("TNS206", "discarded-result", fixable=True)

_WORK = ("matmul", "linear", "conv", "embedding")
_TIMERS = frozenset({"perf_counter", "timeit", "synchronize", "record", "profile"})


@RULE.on(Discarded)
def check(event: Discarded, review: Review) -> Iterator[Report]:
    value, node, source = event.value, event.site.node, event.site.source
    if not isinstance(value, Tensor) or value.origin is None or value.origin.site.node is not node:
        return
    made = review.event_of(value.origin)
    if made is None or not isinstance(node, ir.Call) or not _is_pure(made):
        return
    if made.key.startswith(_WORK) and not made.name.startswith("torch.Tensor."):
        return  # nobody takes these for in-place; they are run to be timed, or for `max_norm`
    operand = _operand(node, made)
    if operand is None or _is_for_effect(event) or _ends_cell(source, node):
        return
    receiver = made.arguments.positional[0]
    is_plain = isinstance(receiver, Tensor) and not receiver.is_parameter
    yield Report(
        event.site,
        f"the result of {spelling(event.site)} is dropped; it does not work in place",
        "assign the result" + ", or use the in-place form" * (made.key != "cast"),
        certain=made.key == "cast",
        remedy=assign_result(event.site, operand, review) if is_plain else None,
        mistake=_unchanged(made),
    )


def _unchanged(made: Applied) -> Mistake | None:
    """What a dropped move or cast left as it was."""
    before, after = made.args.get("input"), made.result
    while isinstance(before, Tensor) and before.origin and before.origin.op == "cast":
        if before.origin.site.node.start != made.site.node.start:
            break
        before = before.origin.inputs[0]  # `x.float().cuda()`
    if made.key != "cast" or not isinstance(before, Tensor) or not isinstance(after, Tensor):
        return None
    return Mistake("dtype" if before.device is after.device else "device", before.origin)


def _is_pure(made: Applied) -> bool:
    in_place = made.args.get("inplace") or made.arguments.keywords.get("inplace", Const(False))
    is_torch = made.name.startswith("torch.") and not made.name.endswith("_")
    stays = isinstance(in_place, Const) and not in_place.value
    operand = made.arguments.get(0)
    is_tensor = isinstance(operand, Tensor) and operand.is_torch
    return (
        is_torch
        and stays
        and is_tensor
        and made.mutated is None
        and made.layer is None
        and made.key != "numpy"
    )


def _operand(node: ir.Call, made: Applied) -> ir.Expr | None:
    """The stored tensor that the author meant to change, if there is one."""
    if not made.name.startswith("torch.Tensor."):
        operand = node.args[0] if node.args else None
    else:
        operand = node
        while isinstance(operand, ir.Call) and isinstance(operand.func, ir.Attribute):
            if operand.func.attr.endswith("_"):
                return None  # the chain did its work in place
            operand = operand.func.value
    if getattr(operand, "id", "") in ("torch", "F", "self"):
        return None
    return operand if isinstance(operand, ir.Name | ir.Attribute | ir.Subscript) else None


def _is_for_effect(event: Discarded) -> bool:
    function = event.context.function
    if function is None:
        return False
    name = function.node.name
    is_named_so = conventions.RUN_FOR_EFFECT.fits(name) and not conventions.EVALUATION.fits(name)
    return is_named_so or not _TIMERS.isdisjoint(function.node.mentions)


def _ends_cell(source: ir.Source, node: ir.Node) -> bool:
    if not source.cell_starts:
        return False
    cell = bisect_right(source.cell_starts, source.position(node.start)[0])
    same_cell = (
        statement
        for statement in reversed(source.body)
        if bisect_right(source.cell_starts, source.position(statement.start)[0]) == cell
    )
    return getattr(next(same_cell, None), "value", None) is node
