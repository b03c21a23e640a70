"""`flatten` from axis 0, or a bare `squeeze()`, removes the batch axis where it is needed.

`torch.flatten(x)` merges the batch into the features, unlike `nn.Flatten()`. `squeeze()` removes
every axis of size 1, so code works until a batch has one sample, often the last of an epoch.

```python
class Head(nn.Module):
    def __init__(self):
        super().__init__()
        self.conv, self.fc = nn.Conv2d(3, 32, 3), nn.Linear(800, 10)

    def forward(self, x):
        return self.fc(torch.flatten(self.conv(x)))  # expect: TNS503
```

Name the axes: `flatten(x, 1)`, `squeeze(-1)`.

```python
class Head(nn.Module):
    def __init__(self):
        super().__init__()
        self.conv, self.fc = nn.Conv2d(3, 32, 3), nn.Linear(800, 10)

    def forward(self, x):
        return self.fc(torch.flatten(self.conv(x), 1))
```

Limits: where the shapes are known and fit, nothing is reported.
"""

from collections.abc import Iterator

from tensorlint.events import Applied, Failed
from tensorlint.facts import shapes
from tensorlint.facts.failure import Fault
from tensorlint.facts.lineage import JOIN, Origin
from tensorlint.facts.tensor import Assumed, Tensor
from tensorlint.facts.values import Const, Value
from tensorlint.rules._core.report import Mistake, Report, Step
from tensorlint.rules._core.review import Review
from tensorlint.rules._core.rule import Rule
from tensorlint.rules._queries.failures import evidence_of
from tensorlint.rules._queries.gradients import descendants
from tensorlint.rules._queries.lineage import producer
from tensorlint.rules._queries.trails import name_of, spelling, subject

RULE = Rule("TNS503", "batch-dim-dropped")

_SHAPE_KEEPING = frozenset(
    {"detach", "cast", "clone", "contiguous", "relu", "dropout", "linear", JOIN}
)
_ELEMENTWISE = frozenset(
    {"relu", "dropout", "tanh", "sigmoid", "gelu", "cast", "contiguous", "detach"}
)
_ADDS_AN_AXIS = ("unsqueeze", "stack")


@RULE.on(Failed)
def check_failed_flatten(event: Failed, review: Review) -> Iterator[Report]:
    if (
        event.key == "linear"
        and event.failure.fault is Fault.SHAPE
        and not event.context.speculative
    ):
        yield from (
            report._replace(evidence=evidence_of(event, Assumed.SHAPE))
            for report in _flattened(event, True)
        )


@RULE.on(Applied, "linear")
def check_flatten(event: Applied, review: Review) -> Iterator[Report]:
    tensor, weight = event.args.get("input"), event.args.get("weight")
    if isinstance(tensor, Tensor) and isinstance(weight, Tensor) and tensor.rank == 1:
        if tensor.shape[-1:] != weight.shape[-1:]:
            yield from _flattened(event, False)


def _flattened(event: Applied | Failed, certain: bool) -> Iterator[Report]:
    found = _flattened_whole(event.args.get("input"))
    if found is not None:
        origin, batch = found
        yield Report(
            event.site,
            f"{subject(event)} gets the whole batch flattened into one vector",
            "flatten from axis 1",
            certain,
            trail=[
                Step(origin.site, f"{name_of(origin)} merges all of {shapes.show(batch.shape)}")
            ],
            mistake=Mistake("shape", origin),
        )


@RULE.on(Applied, "squeeze")
def check_squeeze(event: Applied, review: Review) -> Iterator[Report]:
    batch, origin = event.args.get("input"), event.result.origin
    if len(event.arguments.values()) > 1 or not isinstance(batch, Tensor) or not batch.is_torch:
        return
    axes = shapes.ranked(batch.shape)
    if origin is None or not axes or 1 not in axes[1:]:
        return
    if isinstance(axes[0], int) and axes[0] != 1:
        return
    left = sum(size != 1 for size in axes[1:])  # the rank, once a batch has one sample
    for step in descendants(
        review, origin, lambda source, user: source is origin or source.op in _SHAPE_KEEPING
    ):
        if step is not origin and _needs_more_axes(step, left):
            yield Report(
                event.site,
                f"{spelling(event.site)} also drops the batch axis when a batch has one sample",
                "name the axes to remove, as in `squeeze(-1)`",
                label=repr(batch),
                trail=[Step(step.site, f"{name_of(step)} needs the batch axis")],
            )
            return


def _needs_more_axes(step: Origin, rank: int) -> bool:
    if step.op in ("batch_norm", "cross_entropy", "nll_loss"):
        return rank < 2 and step.arguments.get("input") is step.inputs[0] and rank > 0
    axis = step.arguments.get("dim")
    if not isinstance(axis, Const) or type(axis.value) is not int:
        return False
    return axis.value >= max(rank + (step.op in _ADDS_AN_AXIS), 1)


def _flattened_whole(value: Value | None) -> tuple[Origin, Tensor] | None:
    """The `flatten` from axis 0 that made `value`, and the batch that it was given."""
    origin = producer(value, _ELEMENTWISE) if value is not None else None
    if origin is None or origin.op != "flatten" or not origin.name.startswith("torch."):
        return None
    start, batch = origin.arguments.get("start_dim"), origin.arguments.get("input")
    if not isinstance(start, Const) or start.value != 0 or not isinstance(batch, Tensor):
        return None
    is_whole = isinstance(value, Tensor) and value.rank == 1
    has_batch = shapes.least_rank(batch.shape) >= 2 and batch.shape[0] != 1
    return (origin, batch) if is_whole and has_batch else None
