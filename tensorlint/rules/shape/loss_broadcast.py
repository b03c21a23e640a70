"""A column is broadcast against a row in a loss, which then compares every pair.

`(N, 1)` against `(N,)` gives `(N, N)`. Nothing raises, the loss still falls, and the model learns
to predict the mean. So it does where a layer's `(N, 1)` meets `(N, K)`, as when a policy's
log-probabilities are not summed over its actions.

```python
predicted = nn.Linear(3, 1)(torch.randn(8, 3))
loss = F.mse_loss(predicted, torch.randn(8))  # expect: TNS502
```

Give both the same shape:

```python
predicted = nn.Linear(3, 1)(torch.randn(8, 3))
loss = F.mse_loss(predicted.squeeze(1), torch.randn(8))
```

Limits: arithmetic is reported only on the way to a loss, and not where the extra axis was put in on
purpose with `None`, `unsqueeze`, `view` or a transpose.
"""

from collections.abc import Iterator

from tensorlint.events import Applied
from tensorlint.facts import shapes, sizes
from tensorlint.facts.losses import is_loss_op
from tensorlint.facts.shapes import Gap
from tensorlint.facts.tensor import Assumed, Kind, Tensor
from tensorlint.rules._core.report import Report
from tensorlint.rules._core.review import Review
from tensorlint.rules._core.rule import Rule
from tensorlint.rules._queries.gradients import reaches_loss
from tensorlint.rules._queries.lineage import ancestors, chain, producer
from tensorlint.rules._queries.trails import shape_trail, subject

RULE = Rule("TNS502", "loss-broadcast", guard=True)

_DELIBERATE = frozenset(
    {"unsqueeze", "getitem", "transpose", "permute", "view", "reshape", "expand"}
)
_REDUCTIONS = frozenset({"max", "min", "amax", "amin", "sum", "mean", "logsumexp"})
_DEEPEST = 4
_SOURCES = _DELIBERATE | {"linear"}


@RULE.on(
    Applied,
    "mse_loss",
    "l1_loss",
    "smooth_l1_loss",
    "huber_loss",
    "kl_div",
    "add",
    "sub",
    "mul",
    "div",
)
def check(event: Applied, review: Review) -> Iterator[Report]:
    left, right = event.args.get("input"), event.args.get("target") or event.args.get("other")
    if not isinstance(left, Tensor) or not isinstance(right, Tensor) or left.kind is not Kind.TORCH:
        return
    in_loss = is_loss_op(event.key)
    for column, row in ((left, right), (right, left)):
        if not _has_stray_axis(column, row):
            if in_loss and _is_stretched(column, row):
                yield _stretched(event, column, row)
            continue
        if not in_loss and (_is_deliberate(column, row) or not _is_an_error_term(event, review)):
            continue
        is_known = shapes.is_concrete(column.shape + row.shape)
        yield Report(
            event.site,
            f"{subject(event)} broadcasts {shapes.show(column.shape)} against "
            f"{shapes.show(row.shape)}, pairing every sample with every other",
            "squeeze the axis of size 1, or add one to the other operand",
            in_loss and is_known,
            repr(column),
            [*shape_trail(column), *shape_trail(row)],
            evidence=(left.assumed | right.assumed) & Assumed.SHAPE,
        )


def _stretched(event: Applied, column: Tensor, matrix: Tensor) -> Report:
    return Report(
        event.site,
        f"{subject(event)} broadcasts {shapes.show(column.shape)} against "
        f"{shapes.show(matrix.shape)}, comparing one value with every column",
        "reduce the wider operand over its last axis, or give both the same shape",
        label=repr(column),
        trail=[*shape_trail(column), *shape_trail(matrix)],
    )


def _is_stretched(column: Tensor, matrix: Tensor) -> bool:
    """Whether a layer's single output for each sample meets several values for each."""
    if column.shape[-1:] != (1,) or len(column.shape) < 2 or len(matrix.shape) < 2:
        return False
    width = matrix.shape[-1]
    if isinstance(width, Gap) or width == 1 or not _is_width_of_a_layer(column):
        return False
    if None not in (column.rank, matrix.rank) and column.rank != matrix.rank:
        return False
    return sizes.differ(width, 1) or _is_width_of_a_layer(matrix)


def _is_width_of_a_layer(tensor: Tensor) -> bool:
    """Any other size that is not known may well be 1."""
    width = tensor.shape[-1:]
    origins = (value.origin for value in ancestors(tensor, lambda step: step.op not in _SOURCES))
    weights = (step.arguments.get("weight") for step in origins if step and step.op == "linear")
    return any(isinstance(weight, Tensor) and weight.shape[:1] == width for weight in weights)


def _has_stray_axis(column: Tensor, row: Tensor) -> bool:
    """Whether `column` is `row`'s shape with an axis of size 1 after the batch axis."""
    flat = shapes.ranked(row.shape)
    if flat is None and _is_one_for_each_sample(row):
        if column.shape[-1:] == (1,) and isinstance(column.shape[0], Gap):
            return len(column.shape) == 2 and _is_width_of_a_layer(column)
        flat = shapes.of_rank(1)
    if flat and len(flat) == 1 and column.shape[1:2] == (1,) and isinstance(column.shape[-1], Gap):
        return flat[0] != 1 and column.shape[0] != 1  # reduced over axis 1 with `keepdim`
    if not flat or flat[0] == 1 or len(column.shape) != len(flat) + 1 or column.shape[1] != 1:
        return False
    if isinstance(column.shape[0], Gap):
        return len(flat) == 1  # a batch axis is assumed
    others = shapes.ranked((column.shape[0], *column.shape[2:]))
    return others is not None and others[0] != 1 and not any(map(sizes.differ, others, flat))


def _is_one_for_each_sample(tensor: Tensor, depth: int = 0) -> bool:
    """A layer's `[..., k]` less its last axis, as from `q.max(1)[0]`, is taken to be a vector."""
    maker = producer(tensor, frozenset({"detach", "cast", "neg", "clone"}))
    if maker is None or not maker.inputs:
        return False
    if maker.op in ("add", "sub", "mul"):  # `reward + gamma * best`
        parts = [each for each in maker.inputs if isinstance(each, Tensor)]
        is_flat = all(shapes.least_rank(each.shape) <= 1 for each in parts)
        return (
            is_flat
            and depth < _DEEPEST
            and any(_is_one_for_each_sample(each, depth + 1) for each in parts)
        )
    if maker.op != "log_prob":
        given = {name: getattr(value, "value", None) for name, value in maker.arguments.items()}
        axis = given.get("dim") or given.get("other")  # `max` takes an axis or a tensor
        if maker.op not in _REDUCTIONS or axis not in (1, -1) or given.get("keepdim") is not False:
            return False
    elif ".Categorical." not in maker.name:
        return False
    scores = maker.inputs[0]
    factors = scores.origin.inputs if scores.origin and scores.origin.op == "mul" else ()
    if any(factor.origin and factor.origin.op == "unsqueeze" for factor in factors):
        return False  # `(states * mask.unsqueeze(-1)).sum(1)` keeps the width
    is_flat = isinstance(scores, Tensor) and len(scores.shape) == 2
    return is_flat and isinstance(scores, Tensor) and _is_width_of_a_layer(scores)


def _is_an_error_term(event: Applied, review: Review) -> bool:
    if _is_pairwise(event, review):
        return False
    if reaches_loss(review, event.result, by_name=True):
        return True
    # The mean absolute or squared difference of something trained is a loss by any name.
    origin = event.result.origin
    if event.key != "sub" or origin is None or not getattr(event.result, "grad", False):
        return False
    sized = [user for user in review.users(origin) if user.op in ("abs", "pow", "square")]
    totals = [last for user in sized for last in review.users(user) if last.op in ("mean", "sum")]
    return any(getattr(total.arguments.get("dim"), "value", 0) is None for total in totals)


def _is_pairwise(event: Applied, review: Review) -> bool:
    """Squared distances are expanded as a column plus a row, less a matrix product."""
    users = review.users(event.result.origin) if event.result.origin else []
    makers = (producer(v, frozenset({"mul"})) for user in users for v in user.inputs)
    return any(maker is not None and maker.op in ("matmul", "einsum", "addmm") for maker in makers)


def _is_deliberate(column: Tensor, row: Tensor) -> bool:
    if row.origin is not None and column in row.origin.inputs:
        return True  # a tensor against itself, flattened: all pairs
    if set(row.shape[1:]) == {1} and set(column.shape[2:]) != {1}:
        return True  # a grey picture, less the `[3, 1, 1]` means of three channels
    history = chain(column, lambda other: other.shape[1:2] == (1,) and other.rank == column.rank)
    if any(link.origin and link.origin.op == "gather" for link in history):
        return False  # the index needed the axis, and left it on the result
    origin = history[0].origin
    return origin is None or origin.op in _DELIBERATE
