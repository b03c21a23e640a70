"""A module whose weights reach its output only through values that left the graph."""

from __future__ import annotations

from itertools import islice

from tensorlint.events import Applied, Assigned, Backward, Called, Returned, Skipped
from tensorlint.facts.lineage import Cut, Origin
from tensorlint.facts.tensor import Tensor
from tensorlint.rules._core.review import Review, origins_in
from tensorlint.rules._queries.gradients import descendants, loss_origins, needs_graph
from tensorlint.rules._queries.lineage import ancestors
from tensorlint.rules._queries.training import MODULE_CALL
from tensorlint.rules.autograd._casts import carries_values
from tensorlint.rules.autograd._terms import cut_behind, passes_gradient
from tensorlint.rules.training._weights import first_origin

_FURTHEST = 200


def cut_in_module(event: Applied, review: Review) -> tuple[Origin, Tensor, Origin] | None:
    """The cut, the tensor that it cuts, and where the weight that never trains is made."""
    made = event.result.origin
    if made is None or made.cut not in (Cut.REBUILT, Cut.LEFT_TORCH):
        return None
    if event.context.module is None or not event.modes.grad or event.context.speculative:
        return None
    severed = cut_behind(event.result)
    if severed is None or severed[0].site.caller is not made.site.caller:
        return None
    if severed[0].cut not in (Cut.REBUILT, Cut.LEFT_TORCH, Cut.DETACH):
        return None
    if review.memo(_outputs).isdisjoint(descendants(review, made, _passes_values)):
        return None
    for weight in islice(ancestors(severed[1], passes_gradient), _FURTHEST):
        if isinstance(weight, Tensor) and weight.is_parameter and weight.grad and weight.origin:
            is_lost = review.memo(_kept).isdisjoint(descendants(review, weight.origin, needs_graph))
            return (*severed, first_origin(weight) or weight.origin) if is_lost else None
    return None


def _passes_values(source: Origin, user: Origin) -> bool:
    if user.cut in (Cut.LEFT_TORCH, Cut.DETACH):
        return True
    given = (value for value in user.inputs if value.origin is source)
    return user.cut is not Cut.INTEGER_CAST and any(carries_values(each, user) for each in given)


def _outputs(review: Review) -> set[Origin | None]:
    """Losses, and the tensors in a graph that a module with no caller in sight gives."""
    returned = (
        event.value
        for event in review.of(Returned)
        if event.context.entry is not None and event.context.entry.node.name == "forward"
    )
    trained = (value for value in returned if isinstance(value, Tensor) and value.grad is not False)
    return {*review.memo(loss_origins), *(value.origin for value in trained)}


def _kept(review: Review) -> set[Origin]:
    """What is backpropagated, or goes where it still may be."""
    calls: list[Called | Skipped] = [*review.of(Called), *review.of(Skipped)]
    handed = (call for call in calls if call.name != MODULE_CALL or isinstance(call, Skipped))
    stored = (event for event in review.of(Assigned) if event.holder is not None)
    values = [
        *(value for call in handed for value in call.arguments.values()),
        *(event.value for event in stored),
        *(event.value for event in review.of(Returned)),
        *(event.loss for event in review.of(Backward)),
    ]
    computed = (value for value in values if not getattr(value, "is_parameter", False))
    return {origin for value in computed for origin in origins_in(value)}
