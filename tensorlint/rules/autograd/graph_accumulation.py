"""A tensor is summed or stored across steps together with its graph.

Each step's graph then stays in memory for as long as the total or the list does, until the run
runs out of it.

```python
net, total = nn.Linear(4, 1), 0.0
for step in range(1000):
    loss = net(torch.randn(8, 4)).pow(2).mean()
    loss.backward()
    total += loss  # expect: TNS404
```

Keep the number only:

```python
net, total = nn.Linear(4, 1), 0.0
for step in range(1000):
    loss = net(torch.randn(8, 4)).pow(2).mean()
    loss.backward()
    total += loss.item()
```

Limits: a loop counts as steps if it calls `backward` or runs over a `DataLoader`. A sum that is
backpropagated later is fine.
"""

from collections.abc import Iterator

from tensorlint.events import Accumulated, Applied, Backward, Called, Context, Pass
from tensorlint.facts.lineage import JOIN, Origin
from tensorlint.facts.tensor import Assumed, Tensor
from tensorlint.facts.values import Seq, Value
from tensorlint.rules._core.report import Report
from tensorlint.rules._core.review import Review, values_in
from tensorlint.rules._core.rule import Rule
from tensorlint.rules._queries.gradients import descendants, loss_origins
from tensorlint.rules._queries.lineage import ancestors
from tensorlint.rules._queries.trails import grad_trail

RULE = Rule("TNS404", "graph-accumulation")

_HINT = "add `.item()` or `.detach()`"
_RUNNING = frozenset({"add", "mul", "div", JOIN})


@RULE.on(Applied, "add")
def check_sum(event: Applied, review: Review) -> Iterator[Report]:
    total, steps = event.result, _steps(event.context, review)
    if not steps or not isinstance(total, Tensor) or not total.grad or total.origin is None:
        return
    if event.site.source is not review.source:
        return  # a library's trainer is judged in its own file, not once for each script
    operands = total.origin.inputs
    carried = [value for value in operands if _survived(value, steps, review)]
    added = [v for v in operands if isinstance(v, Tensor) and v.grad and v not in carried]
    if carried and added and not _is_needed(total.origin, review):
        message = "this running total keeps the graph of every step alive"
        yield Report(
            event.site,
            message,
            _HINT,
            False,
            repr(added[0]),
            grad_trail(added[0]),
            evidence=added[0].assumed & Assumed.GRAD,
        )


@RULE.on(Accumulated)
def check_list(event: Accumulated, review: Review) -> Iterator[Report]:
    stored = next((v for v in values_in(event.value) if isinstance(v, Tensor) and v.grad), None)
    if not isinstance(event.before, Seq) or stored is None:
        return
    steps, origin = _steps(event.context, review), stored.origin
    if not steps or origin is None:
        return
    if not any(_survived(item, steps, review) for item in values_in(event.before)):
        return  # the list starts afresh in each step
    # The step's own `backward` does not need the list; a loss gathered from its items does.
    gathering = [user for user in review.users(origin) if user.op in (JOIN, "stack", "cat")]
    if not any(_is_needed(user, review) for user in gathering):
        message = "this list keeps the graph of every step alive"
        yield Report(
            event.site,
            message,
            _HINT,
            False,
            repr(stored),
            grad_trail(stored),
            evidence=stored.assumed & Assumed.GRAD,
        )


def _backward_passes(review: Review) -> set[Pass]:
    return {run for event in review.of(Backward) for run in event.context.loops}


def _steps(context: Context, review: Review) -> list[Pass]:
    """The enclosing loops whose iterations are training or evaluation steps."""
    return [
        run
        for run in context.loops
        if getattr(run.iterable, "library", "").endswith("DataLoader")
        or run in review.memo(_backward_passes)
    ]


def _unknown_calls(review: Review) -> dict[Origin | None, Called]:
    return {event.result.origin: event for event in review.of(Called) if not event.modelled}


def _survived(value: Value, steps: list[Pass], review: Review) -> bool:
    """Whether `value` holds a graph that was built in an earlier step."""
    for earlier in ancestors(value, lambda step: step.op in _RUNNING):
        origin = earlier.origin
        made = origin and (review.event_of(origin) or review.memo(_unknown_calls).get(origin))
        if isinstance(made, Applied | Called) and getattr(earlier, "grad", False):
            for run in made.context.loops:
                if any(run is not step and run.site.node is step.site.node for step in steps):
                    return True
    return False


def _is_needed(origin: Origin, review: Review) -> bool:
    losses = review.memo(loss_origins)
    onward = descendants(review, origin, lambda source, user: user.cut is None)
    return any(step in losses or step.op == "grad" for step in onward)
