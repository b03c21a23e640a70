"""A loss that trains something, but gives the optimizer that steps next no gradient at all."""

from __future__ import annotations

from tensorlint.events import Assigned, Backward, Called, Skipped
from tensorlint.facts.lineage import OPAQUE, PARAMETER, Origin
from tensorlint.facts.tensor import Tensor
from tensorlint.facts.values import Value
from tensorlint.mentions import last_name
from tensorlint.rules._core.review import Review
from tensorlint.rules._queries.lineage import ancestors
from tensorlint.rules._queries.training import stepped, weights_of
from tensorlint.rules.autograd._terms import data_of_step, may_train


def starving_cut(event: Backward, review: Review) -> tuple[Origin, Tensor, Called] | None:
    """The cut between the optimizer's weights and the loss, what it cuts, and the step."""
    step = next((e for e in review.after(event) if isinstance(e, Called) and stepped(e)), None)
    weights = {weight.first_version for weight in (weights_of(step) if step else None) or ()}

    def trains(value: Value) -> bool:
        return any(each.first_version in weights for each in _graph(value))

    if step is None or not weights or trains(event.loss):
        return None
    if any(trains(other.loss) for other in review.of(Backward)) or review.memo(_hides_gradients):
        return None
    for value in ancestors(event.loss):
        if (cut := value.origin) is not None and cut.cut is not None:
            for source in cut.inputs:
                if isinstance(source, Tensor) and source.grad and trains(source):
                    return None if _is_open(event, source) else (cut, source, step)
    return None


def _graph(value: Value) -> list[Value]:
    return list(filter(may_train, ancestors(value, lambda made: made.cut is None)))


def _is_open(event: Backward, source: Tensor) -> bool:
    """Whether a part of the loss may come from the same weights, out of sight."""
    inputs, is_data = {value.origin for value in ancestors(source)} - {None}, data_of_step(event)
    return any(
        made is None or (made.op in (OPAQUE, PARAMETER) and not made.inputs)
        for made in (value.origin for value in _graph(event.loss))
        if made not in inputs and not is_data(made)
    )


def _hides_gradients(review: Review) -> bool:
    """They are written by hand, or by code that was not followed."""
    is_by_hand = any(last_name(event.site.node) == "grad" for event in review.of(Assigned))
    skipped = (event.context for event in review.of(Skipped))
    return is_by_hand or any(context.loops and context.module is None for context in skipped)
