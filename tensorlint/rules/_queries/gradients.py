"""Following the lineage to and from a loss."""

from __future__ import annotations

from collections.abc import Callable, Iterator

from tensorlint import conventions
from tensorlint.events import Assigned, Backward, Context, Returned
from tensorlint.facts.lineage import Cut, Origin
from tensorlint.facts.losses import returns_a_loss
from tensorlint.facts.tensor import Tensor
from tensorlint.facts.values import Value
from tensorlint.mentions import names_in
from tensorlint.rules._core.review import Review, origins_in
from tensorlint.rules._queries.lineage import ancestors


def computes_a_loss(context: Context) -> bool:
    """Whether the entry point is a loss function or a training step."""
    return context.entry is not None and returns_a_loss(context.entry)


def loss_origins(review: Review) -> set[Origin]:
    """What is backpropagated here, or returned by a loss function for its caller to."""
    trains = {event.context.entry for event in review.of(Backward)}
    returned = (
        event.value
        for event in review.of(Returned)
        if computes_a_loss(event.context) and event.context.entry not in trains
    )
    losses = (event.loss for event in review.of(Backward))
    return {origin for value in (*losses, *returned) for origin in origins_in(value)}


def descendants(
    review: Review,
    origin: Origin,
    follow: Callable[[Origin, Origin], bool] = lambda source, user: True,
) -> Iterator[Origin]:
    found, seen = [origin], {origin}
    for source in found:
        yield source
        for user in review.users(source):
            if user not in seen and follow(source, user):
                seen.add(user)
                found.append(user)


def needs_graph(source: Origin, user: Origin) -> bool:
    """`autograd.grad` reads the graph behind it, though its result has none."""
    return user.cut is None or user.cut is Cut.FIRST_ORDER


def named_losses(review: Review) -> set[Origin]:
    """The losses in sight, and whatever is assigned to something called a loss."""
    named = (
        event.value.origin
        for event in review.of(Assigned)
        if conventions.LOSS.fits_any(names_in(event.site.node))
    )
    return review.memo(loss_origins) | {origin for origin in named if origin is not None}


def reaches_loss(review: Review, value: Value, *, by_name: bool = False) -> bool:
    """Whether the value's gradient is wanted: it goes on to a loss, and nothing detaches it."""
    losses = review.memo(named_losses if by_name else loss_origins)
    if not losses or value.origin is None:
        return False
    onward = descendants(
        review, value.origin, lambda source, user: user.cut not in (Cut.DETACH, Cut.NO_GRAD)
    )
    return any(origin in losses for origin in onward)


def in_graph(loss: Value) -> set[Origin]:
    """The steps that the loss's gradient may flow through."""
    found = ancestors(loss, lambda origin: origin.cut is None)
    return {v.origin for v in found if v.origin and not (isinstance(v, Tensor) and v.grad is False)}
