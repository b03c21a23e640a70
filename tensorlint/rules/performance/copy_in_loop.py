"""The same tensor is moved to a device, or made contiguous, in every iteration of a loop.

The tensor does not change, so every copy after the first is wasted.

```python
def train(model, batches, device):
    weights = torch.ones(10)
    for x, y in batches:
        F.cross_entropy(model(x), y, weights.to(device)).backward()  # expect: TNS904
```

Copy it once:

```python
def train(model, batches, device):
    weights = torch.ones(10).to(device)
    for x, y in batches:
        F.cross_entropy(model(x), y, weights).backward()
```

Limits: the loop must be in the same function. A tensor that needs grad is left alone, since each
step needs a copy of its own in its graph.
"""

from collections.abc import Iterator

from tensorlint import ir
from tensorlint.events import Applied
from tensorlint.facts.shapes import CONTIGUOUS
from tensorlint.facts.tensor import Kind, Tensor
from tensorlint.mentions import calls_in, dotted_name, last_name, targets_in
from tensorlint.rules._core.edits import dotted_text
from tensorlint.rules._core.report import Report, Step
from tensorlint.rules._core.review import Review
from tensorlint.rules._core.rule import Rule
from tensorlint.rules.performance._casts import conversion, goes_to_cpu

RULE = Rule("TNS904", "copy-in-loop", opt_in=True)


@RULE.on(Applied, "cast", "contiguous")
def check(event: Applied, review: Review) -> Iterator[Report]:
    call, tensor, source = event.site.node, event.args.get("input"), event.site.source
    if not event.context.loops or not isinstance(tensor, Tensor) or tensor.kind is not Kind.TORCH:
        return
    loop = event.context.loops[-1].site
    if not isinstance(call, ir.Call) or not isinstance(call.func, ir.Attribute) or tensor.grad:
        return
    if loop.source is not source or not loop.node.start < call.start < loop.node.end:
        return
    if event.key == "contiguous":
        copies, varying = tensor.strides is not CONTIGUOUS, set()
    else:
        move = conversion(event)
        is_move = move is not None and move.changes == "device" and not goes_to_cpu(event)
        copies = is_move and not tensor.on_accelerator
        varying = {node.id for node in ir.walk(call) if isinstance(node, ir.Name)}
    name = dotted_text(source, call.func.value)
    if copies and name and not _changes(name, varying, loop.node):
        action = "made contiguous" if event.key == "contiguous" else "moved to the device"
        yield Report(
            event.site,
            f"`{name}` is {action} again in every iteration",
            "do it once, before the loop",
            trail=[Step(loop, f"this loop does not change `{name}`")],
        )


def _changes(name: str, others: set[str], loop: ir.Node) -> bool:
    """Whether the loop may rebind the tensor or the device, or write to the tensor."""
    roots = {name.partition(".")[0], *others} - {"self"}
    for part in (part for target in targets_in(loop) for part in ir.walk(target)):
        if getattr(part, "id", None) in roots or dotted_name(part) == name:
            return True
    for call in calls_in(loop):
        written: list[ir.Node] = [given.value for given in call.keywords if given.name == "out"]
        if last_name(call.func).endswith("_"):
            written += (*ir.walk(call.func), *call.args[:1])  # `x[0].zero_()`, `init.normal_(x)`
        if name in map(dotted_name, written):
            return True
    return False
