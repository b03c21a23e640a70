"""Which integer casts stand between a trainable tensor and a loss."""

from __future__ import annotations

from tensorlint.events import Backward
from tensorlint.facts.lineage import OPAQUE, Cut, Origin
from tensorlint.facts.losses import is_loss_op
from tensorlint.facts.tensor import Tensor
from tensorlint.facts.values import Value
from tensorlint.mentions import file_names
from tensorlint.rules._core.review import Review
from tensorlint.rules._queries.gradients import in_graph

_SELECTORS = ("index", "indices", "target", "mask", "condition", "repeats", "lengths", "ids")
_COMPUTING = ("?", "linear", "matmul", "mean", "conv1d", "conv2d")
_LOOK_UPS = frozenset({"embedding", "embedding_bag", "one_hot", "bincount"})


def carries_values(source: Value, user: Origin) -> bool:
    """False where `user` takes `source` as an index, label or size, or the value leaves torch."""
    if (
        user.cut in (Cut.COMPARISON, Cut.LEFT_TORCH, Cut.DETACH, Cut.NO_GRAD)
        or user.op in _LOOK_UPS
    ):
        return False
    if user.cut is Cut.INDICES and user.op.startswith(("arg", "nonzero", "topk", "sort", "unique")):
        return False
    if user.op == OPAQUE:  # unknown code, or an op that fails: only a leading operand is a value
        return source is user.inputs[0] and (is_loss_op(user.name) or user.name in _COMPUTING)
    if user.op in ("getitem", "gather", "index_select"):
        return source is user.inputs[0]
    return not any(user.arguments.get(name) is source for name in _SELECTORS)


def cast_source(origin: Origin) -> Tensor | None:
    """The tensor that needed grad, if `origin` is an integer cast of one."""
    if origin.cut is not Cut.INTEGER_CAST:
        return None
    return next((v for v in origin.inputs if isinstance(v, Tensor) and v.grad), None)


def uncast_forms(source: Tensor) -> list[Origin]:
    """The tensor, and those from which it follows with no other tensor involved."""
    forms = []
    value: Value = source
    while value.origin is not None:
        forms.append(value.origin)
        trained = [v for v in value.origin.inputs if isinstance(v, Tensor) and v.grad is not False]
        if len(trained) != 1:
            break
        value = trained[0]
    return forms


def severing_casts(review: Review) -> dict[Origin, Backward]:
    """Each cast that is its tensor's only way to a loss, with the `backward` that misses it."""
    found: dict[Origin, Backward] = {}
    if not review.memo(has_casts) and "Function" not in file_names(review.source):
        return found
    for event in review.of(Backward):
        casts = _casts_behind(event.loss)
        graph = in_graph(event.loss) if casts else set()
        for origin, source in casts:
            if graph.isdisjoint(uncast_forms(source)):
                found.setdefault(origin, event)
    return found


def has_casts(review: Review) -> bool:
    return any(cast_source(e.result.origin) for e in review.applied(("cast",)) if e.result.origin)


def _casts_behind(loss: Value) -> list[tuple[Origin, Tensor]]:
    casts, pending, seen = [], [loss], {loss.origin}
    while pending:
        origin = pending.pop().origin
        if origin is None:
            continue
        if (source := cast_source(origin)) is not None:
            casts.append((origin, source))
            continue
        for value in origin.inputs:
            if value.origin not in seen and carries_values(value, origin):
                seen.add(value.origin)
                pending.append(value)
    return casts
