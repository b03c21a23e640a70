"""An inner loop reads values back from the GPU one at a time.

Each `.item()`, `.tolist()` or `.cpu()` waits until the GPU has finished all its work, and the GPU
then idles until Python sends more.

```python
def count(model, loader, device):
    right = 0
    for x, y in loader:
        hits = model(x.to(device)).argmax(1) == y.to(device)
        for i in range(len(y)):
            right += hits[i].item()  # expect: TNS907
    return right
```

Reduce on the device, or copy the whole tensor once:

```python
def count(model, loader, device):
    right = 0
    for x, y in loader:
        hits = model(x.to(device)).argmax(1) == y.to(device)
        right += hits.sum().item()
    return right
```

Limits: one wait for each call of a model or of `backward` is cheap, and is left alone. An inner
loop is one inside such a loop, or inside a module's `forward`.
"""

from collections.abc import Iterator

from tensorlint.events import Applied, Backward, Called, Pass
from tensorlint.facts.tensor import Tensor
from tensorlint.rules._core.report import Report, Step
from tensorlint.rules._core.review import Review
from tensorlint.rules._core.rule import Rule
from tensorlint.rules._queries.trails import spelling
from tensorlint.rules.performance._casts import goes_to_cpu

RULE = Rule("TNS907", "sync-in-loop", opt_in=True)


@RULE.on(Applied, "item", "tolist", "cast")
def check(event: Applied, review: Review) -> Iterator[Report]:
    tensor, loops = event.args.get("input"), event.context.loops
    if not loops or not isinstance(tensor, Tensor) or not tensor.on_accelerator:
        return
    if event.key == "cast" and not goes_to_cpu(event):
        return
    inner, steps = loops[-1], review.memo(_steps)
    # A few known items, or a condition such as "every 100 steps", make it rare.
    if inner in steps or inner.unrolled or inner.branch is not event.context.branch:
        return
    entry = event.context.entry
    in_forward = event.context.module is not None and (
        entry is None or entry.node.name == "forward"
    )
    step = next((run for run in reversed(loops) if run in steps), None)
    if in_forward or (step is not None and step.branch is inner.branch):
        yield Report(
            event.site,
            f"{spelling(event.site)} waits for the GPU in every iteration of an inner loop",
            "reduce on the device, or copy the whole tensor before the loop",
            label=repr(tensor),
            trail=[Step(inner.site, "the inner loop")],
        )


def _steps(review: Review) -> set[Pass]:
    """The loops that run a model."""
    calls = review.keyed(Called, ("torch.nn.Module.__call__",))
    contexts = [call.context for call in calls] + [step.context for step in review.of(Backward)]
    return {run for context in contexts for run in context.loops}
