"""Steps that remove the batch axis."""

from __future__ import annotations

from tensorlint.facts import shapes
from tensorlint.facts.lineage import Origin
from tensorlint.facts.tensor import Tensor
from tensorlint.facts.values import Const, Value
from tensorlint.rules._queries.lineage import producer

_SHAPE_KEEPING = frozenset(
    {"relu", "dropout", "tanh", "sigmoid", "gelu", "cast", "contiguous", "detach"}
)


def flattened_whole(value: Value | None) -> tuple[Origin, Tensor] | None:
    """The `flatten` from axis 0 that made `value`, and the batch that it was given."""
    origin = producer(value, _SHAPE_KEEPING) if value is not None else None
    if origin is None or origin.op != "flatten" or not origin.name.startswith("torch."):
        return None
    start, batch = origin.arguments.get("start_dim"), origin.arguments.get("input")
    if not isinstance(start, Const) or start.value != 0 or not isinstance(batch, Tensor):
        return None
    is_whole = isinstance(value, Tensor) and value.rank == 1
    has_batch = shapes.least_rank(batch.shape) >= 2 and batch.shape[0] != 1
    return (origin, batch) if is_whole and has_batch else None
