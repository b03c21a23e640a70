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

from tensorlint import conventions
from tensorlint.events import Applied, Failed
from tensorlint.facts import shapes
from tensorlint.facts.failure import Fault
from tensorlint.facts.lineage import JOIN, Origin
from tensorlint.facts.shapes import Gap
from tensorlint.facts.tensor import Assumed, Tensor
from tensorlint.facts.values import Const, Seq, Value
from tensorlint.rules._core.report import Mistake, Report, Step
from tensorlint.rules._core.review import Review
from tensorlint.rules._core.rule import Rule
from tensorlint.rules._queries.failures import evidence_of, is_under_test
from tensorlint.rules._queries.lineage import producer
from tensorlint.rules._queries.trails import name_of, spelling, subject

RULE = Rule("TNS503", "batch-dim-dropped")

_SHAPE_KEEPING = frozenset(
    {"detach", "cast", "clone", "contiguous", "relu", "dropout", "linear", "sigmoid", "tanh", JOIN}
)
_ELEMENTWISE = frozenset(
    {"relu", "dropout", "tanh", "sigmoid", "gelu", "cast", "contiguous", "detach"}
)
_ARITHMETIC = frozenset({"add", "sub", "mul", "div"})
_LEAST_RANKS = {"mm": 2, "bmm": 3}
_BINARY_LOSSES = ("binary_cross_entropy", "binary_cross_entropy_with_logits")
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
    if origin is None or 1 not in batch.shape[1:] or _has_several_samples(batch):
        return
    left = sum(size != 1 for size in batch.shape[1:])  # the rank, once a batch has one sample
    if batch.rank is None and (left or not isinstance(batch.shape[0], Gap)):
        return  # only `[..., 1]`, a score for each sample, is taken to have one axis in its gap
    if is_under_test(event, conventions.ASKS_SHAPE):
        return  # `if x.shape[0] != 1: x = x.squeeze()`
    if any(map(_restores_batch, review.users(origin))):
        return  # `if x.dim() == 1: x = x.unsqueeze(0)`
    for step, rank in _onward(origin, left, review):
        if _needs_more_axes(step, rank):
            yield Report(
                event.site,
                f"{spelling(event.site)} also drops the batch axis when a batch has one sample",
                "name the axes to remove, as in `squeeze(-1)`",
                label=repr(batch),
                trail=[Step(step.site, f"{name_of(step)} needs the batch axis")],
            )
            return


def _has_several_samples(batch: Tensor) -> bool:
    return isinstance(batch.shape[0], int) and batch.shape[0] != 1


def _restores_batch(step: Origin) -> bool:
    if step.op in ("view", "reshape"):
        return any(getattr(n, "value", None) == 1 for n in getattr(step.site.node, "args", ())[:1])
    return step.op == "unsqueeze" and getattr(step.arguments.get("dim"), "value", None) == 0


def _onward(squeeze: Origin, rank: int, review: Review) -> Iterator[tuple[Origin, int]]:
    """Each step that is given the squeezed tensor, and the rank that it then has."""
    pending, seen = [(squeeze, rank)], {squeeze}
    for source, rank in pending:
        for user in review.users(source):
            if user not in seen:
                seen.add(user)
                yield user, rank
                is_scaling = user.op in _ARITHMETIC and len(user.inputs) == 1
                if user.op in _SHAPE_KEEPING or user.op == "stack" or is_scaling:
                    pending.append((user, rank + (user.op == "stack")))


def _needs_more_axes(step: Origin, rank: int) -> bool:
    if step.op in ("batch_norm", "cross_entropy", "nll_loss"):
        return rank < 2 and step.arguments.get("input") is step.inputs[0] and rank > 0
    if rank == 0 and step.op in _BINARY_LOSSES:  # they need a target of the very same shape
        target = step.arguments.get("target")
        return isinstance(target, Tensor) and shapes.least_rank(target.shape) > 0
    if step.op == "cat" and rank == 0:
        return True
    listed = step.arguments.get("index" if step.op == "getitem" else "dims")
    if step.op in ("getitem", "permute") and isinstance(listed, Seq) and listed.type == "tuple":
        plain = [getattr(each, "value", 0) not in (None, ...) for each in listed.items or ()]
        is_subject = step.arguments.get("input") is step.inputs[0] and len(step.inputs) == 1
        return is_subject and sum(plain) > rank
    if rank < _LEAST_RANKS.get(step.name.rpartition(".")[2], 0):
        return True
    given = (step.arguments.get(name) for name in ("dim", "dim0", "dim1"))
    axes = [axis.value for axis in given if isinstance(axis, Const) and type(axis.value) is int]
    return any(axis >= max(rank + (step.op in _ADDS_AN_AXIS), 1) for axis in axes)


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
