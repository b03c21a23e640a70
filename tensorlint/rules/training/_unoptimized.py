"""Weights that an optimizer was meant to train, and does not."""

from __future__ import annotations

from collections.abc import Iterator
from functools import cached_property

from tensorlint import conventions, ir
from tensorlint.events import Assigned, Backward, Called, Event, Skipped
from tensorlint.facts.lineage import UNKNOWN_MODEL, Origin
from tensorlint.facts.objects import Instance
from tensorlint.facts.tensor import Tensor
from tensorlint.facts.values import TRUE, Value
from tensorlint.mentions import dotted_name, file_names, last_name, names_in
from tensorlint.rules._core.report import Report, Step
from tensorlint.rules._core.review import Review, origins_in, values_in
from tensorlint.rules._queries.gradients import descendants, in_graph, loss_origins
from tensorlint.rules._queries.modes import ops_of
from tensorlint.rules._queries.nesting import enclosing
from tensorlint.rules._queries.trails import spelling
from tensorlint.rules._queries.training import (
    MODULE_CALL,
    STEPS,
    TRAIN,
    groups_of,
    lies_within,
    stepped,
    weights_of,
)
from tensorlint.rules.training._weights import (
    LISTING,
    first_origin,
    listed_weights,
    trained_in,
    weight_uses,
)

_MODULE = "torch.nn.Module"
_ONLY_USES = {
    f"{_MODULE}.{name}" for name in ("__call__", "__init__", "to", "cuda", "train", "zero_grad")
}


class _Optimizer:
    """One whose weights are known, from where it is built to its first step."""

    def __init__(self, built: Called, step: Called, weights: list[Tensor], review: Review) -> None:
        self.built, self.step, self.weights, self.review = built, step, weights, review
        self.since = review.events[review.position(built) + 1 : review.position(step)]
        self.groups = [group for group in groups_of(step) if isinstance(group, Tensor)]

    @cached_property
    def graph(self) -> set[Origin]:
        losses = (event.loss for event in self.since if isinstance(event, Backward))
        return {origin for loss in losses for origin in in_graph(loss)}

    def is_held_by_any(self, weight: Tensor) -> bool:
        """Whether this optimizer or another one of its run holds the weight, or may."""
        calls = self.review.keyed(Called, STEPS)
        steps = (c for c in calls if stepped(c) and c.context.entry is self.step.context.entry)
        return any(
            held is None or weight.first_version in (other.first_version for other in held)
            for held in map(weights_of, steps)
        )


def check_optimizer(step: Called, review: Review) -> Iterator[Report]:
    found, weights = stepped(step), weights_of(step)
    if found is None or weights is None or review.memo(_first_steps).get(found[0]) is not step:
        return
    calls = (event for event in review.before(step) if isinstance(event, Called))
    built = next((call for call in calls if call.result is found[0]), None)
    if built is None or _adds_groups(step, review):
        return
    optimizer = _Optimizer(built, step, weights, review)
    yield from list(_replaced(optimizer)) or _models_left_out(optimizer)
    yield from _parameters_left_out(optimizer)
    yield from _unfrozen_late(optimizer)
    yield from _never_differentiated(optimizer)


def _first_steps(review: Review) -> dict[Value, Called]:
    """For each optimizer, its first step that a finding may rest on."""
    steps = (call for call in review.keyed(Called, STEPS) if not call.context.is_provisional)
    ordered = sorted(steps, key=review.position, reverse=True)
    return {found[0]: step for step in ordered if (found := stepped(step))}


def _adds_groups(step: Called, review: Review) -> bool:
    sources = (review.source, step.site.source)
    return any("add_param_group" in file_names(source) for source in sources)


def _replaced(optimizer: _Optimizer) -> Iterator[Report]:
    """Parts that a model got after the optimizer had taken its parameters."""
    review, owners = optimizer.review, [group.members_of for group in optimizer.groups]
    calls = (call for call in review.keyed(Called, LISTING) if call.arguments.get(0) in owners)
    listings = [call for call in calls if review.position(call) < review.position(optimizer.built)]
    # A model out of sight does not show which of its parts it runs.
    is_unseen = any(getattr(owner, "library", "") == UNKNOWN_MODEL for owner in owners)
    for store in optimizer.since:
        if not isinstance(store, Assigned) or not store.weights:
            continue
        if store.holder not in owners and not any(_is_part(store, call) for call in listings):
            continue
        if _is_wrapped(store) and not any(map(_is_made_in_sight, store.weights)):
            continue
        uses = review.memo(weight_uses)
        used = (w for w in store.weights if is_unseen or w.first_version in uses)
        if not all(map(optimizer.is_held_by_any, used)):
            name = store.site.source.text_of(store.site.node)
            yield Report(
                store.site,
                f"`{name}` is set after the optimizer was built, so it never trains",
                "build the optimizer after this line",
                trail=[Step(optimizer.built.site, "the optimizer takes the old weights here")],
            )


def _is_made_in_sight(weight: Tensor) -> bool:
    return getattr(first_origin(weight), "op", "") in ("layer", "leaf")


def _is_part(store: Assigned, listing: Called) -> bool:
    """`model.classifier[6] = ...` after `model.parameters()`, or after that very part's."""
    target = store.site.node
    while isinstance(target, ir.Subscript | ir.Attribute) and not dotted_name(target):
        target = target.value
    written = dotted_name(target) + "."
    listed = dotted_name(getattr(getattr(listing.site.node, "func", None), "value", None)) + "."
    if written == listed and _is_wrapped(store):
        return False
    is_related = listed != "." and (written.startswith(listed) or listed.startswith(written))
    return is_related and store.context.function is listing.context.function


def _is_wrapped(store: Assigned) -> bool:
    """`self.model = nn.DataParallel(self.model)` keeps the weights."""
    target = store.site.node
    nodes = ir.walk(enclosing(store.site.source, target)[-1])
    return any(n is not target and dotted_name(n) == dotted_name(target) for n in nodes)


def _models_left_out(optimizer: _Optimizer) -> Iterator[Report]:
    """Whole models that the loss trains, and whose weights nobody has asked for."""
    review, graph = optimizer.review, optimizer.graph
    if not optimizer.step.context.loops or not all(group.members for group in optimizer.groups):
        return  # what is optimized may be the input of a fixed network
    calls = {
        call.arguments.get(0): call
        for call in reversed(optimizer.since)
        if isinstance(call, Called) and call.name == MODULE_CALL and call.context.module is None
        if not call.context.speculative and not graph.isdisjoint(origins_in(call.result))
    }
    for module, call in calls.items():
        weights = [weight for op in ops_of(call, review) for weight in trained_in(op)]
        if not isinstance(module, Instance) or not weights or optimizer.is_held_by_any(weights[0]):
            continue
        if (made := first_origin(weights[0])) is None or not _is_fresh(module, weights, optimizer):
            continue
        if _is_put_in_eval(call, review):
            continue
        if lies_within(made.site, call.site):
            continue  # a layer that is made in `forward` has its own report
        ops = filter(None, map(review.event_of, graph))
        trained = {weight.first_version for op in ops for weight in trained_in(op)}
        is_copy = trained.isdisjoint(weight.first_version for weight in optimizer.weights)
        owners = (getattr(group.members_of, "class_name", "") for group in optimizer.groups)
        is_copy = is_copy and module.class_name in owners
        cause = "the optimizer holds another copy" if is_copy else "no optimizer holds it"
        yield Report(
            optimizer.built.site,
            f"{spelling(call.site)} on line {call.site.line} never trains: {cause}",
            "give the optimizer the parameters of the very modules that compute the loss",
            trail=[Step(made.site, "its weights are made here"), Step(call.site, "and used here")],
        )


def _is_fresh(module: Instance, weights: list[Tensor], optimizer: _Optimizer) -> bool:
    """Whether its weights are random and untouched. Loaded ones may be a fixed critic."""
    review, step = optimizer.review, optimizer.step
    origins = [made for made in map(first_origin, weights) if made and made.op in ("layer", "leaf")]
    if (
        module.is_generic
        or len(origins) < len(weights)
        or conventions.STAYS_FIXED.fits(module.class_name)
    ):
        return False
    if not review.memo(listed_weights).isdisjoint(weight.first_version for weight in weights):
        return False
    return not any(
        _touches(e, module, origins) for e in (*review.before(step), *review.after(step))
    )


def _is_put_in_eval(call: Called, review: Review) -> bool:
    """After `teacher.eval()`, `teacher(x)` and `teacher.encoder(x)` only give targets."""
    called = dotted_name(getattr(call.site.node, "func", None)) + "."
    for event in review.before(call):
        if isinstance(event, Called) and event.name in (TRAIN, "torch.nn.Module.eval"):
            whole = dotted_name(getattr(getattr(event.site.node, "func", None), "value", None))
            if whole and called.startswith(f"{whole}."):
                return event.name != TRAIN
    return False


def _touches(event: Event, module: Instance, origins: list[Origin]) -> bool:
    if isinstance(event, Assigned):
        name, function = last_name(event.site.node), event.context.function
        if event.value is module:
            return conventions.STAYS_FIXED.fits(name)
        is_building = function is not None and function.node.name == "__init__"
        return name in ("weight", "data", "grad") and not is_building and not event.context.module
    if not isinstance(event, Called | Skipped):
        return False
    if event.name.endswith("load_state_dict") and (builder := event.site.caller) is not None:
        if any(lies_within(made.site, builder) for made in origins):
            return True
    if event.name in _ONLY_USES or event.name.startswith("builtins."):
        return False
    return any(module in values_in(value) for value in event.arguments.values())


def _parameters_left_out(optimizer: _Optimizer) -> Iterator[Report]:
    """`temperature = nn.Parameter(...)` in a variable, which the loss uses and nothing lists."""
    review = optimizer.review
    for store in review.of(Assigned):
        weight, made = store.value, store.value.origin
        if store.holder is not None or made is None or made.name != "torch.nn.Parameter":
            continue
        if not isinstance(weight, Tensor) or made not in optimizer.graph:
            continue
        ops = review.memo(weight_uses).get(weight.first_version)
        is_listed = weight.first_version in review.memo(listed_weights)
        if not ops or any(op.context.module for op in ops) or is_listed:
            continue
        is_by_hand = "grad" in file_names(store.site.source)
        if (
            made.site.caller is store.site.caller
            and not is_by_hand
            and not optimizer.is_held_by_any(weight)
        ):
            yield Report(
                optimizer.built.site,
                f"`{last_name(store.site.node)}` never trains: no optimizer holds it",
                "add it to the optimizer's parameters",
                trail=[Step(store.site, "it is made here"), Step(ops[0].site, "and used here")],
            )


def _unfrozen_late(optimizer: _Optimizer) -> Iterator[Report]:
    """Weights that were frozen when `if p.requires_grad` chose what the optimizer holds."""
    built = optimizer.built
    unfrozen: Event | None = None
    frozen = {weight.first_version for weight in optimizer.weights if weight.grad is not True}
    if not frozen or "requires_grad" not in names_in(built.site.node):
        return
    for event in optimizer.review.after(built):
        if isinstance(event, Called) and getattr(event.result, "library", "").startswith(
            "torch.optim"
        ):
            return  # another optimizer is built
        if unfrozen is None:
            unfrozen = event if _unfreezes(event, frozen) else None
        elif (found := stepped(event)) and found[0] is built.result:
            yield Report(
                unfrozen.site,
                "these weights still never train: the optimizer took only those that required grad",
                "give the optimizer all parameters, or call `add_param_group` here",
                trail=[Step(built.site, "they are left out here")],
            )
            return


def _unfreezes(event: Event, frozen: set[Value]) -> bool:
    if isinstance(event, Called) and event.name == f"{_MODULE}.requires_grad_":
        return getattr(event.arguments.get(1, "requires_grad") or TRUE, "value", None) is True
    if not isinstance(event, Assigned) or last_name(event.site.node) != "requires_grad":
        return False
    changed = (event.holder, *event.holder.members) if isinstance(event.holder, Tensor) else ()
    is_on = getattr(event.value, "value", None) is True
    return is_on and any(weight.first_version in frozen for weight in changed)


def _never_differentiated(optimizer: _Optimizer) -> Iterator[Report]:
    """A module that the optimizer was given by name, and that feeds the loss only without grad."""
    review, since = optimizer.review, optimizer.since
    if any(isinstance(event, Skipped) and event.context.module is not None for event in since):
        return
    calls = review.keyed(Called, (MODULE_CALL,))
    for group in optimizer.groups:
        own = [call for call in calls if call.arguments.get(0) is group.members_of]
        if not own or not group.grad or any(call.modes.grad is not False for call in own):
            continue
        uses = review.memo(weight_uses)
        ops = [op for weight in group.members for op in uses.get(weight.first_version, ())]
        if not ops or any(op.modes.grad is not False for op in ops):
            continue
        for call in own:
            onward = (o for start in origins_in(call.result) for o in descendants(review, start))
            if not review.memo(loss_origins).isdisjoint(onward):
                yield Report(
                    call.site,
                    f"{spelling(call.site)} is in the optimizer, but runs only without grad",
                    "run it outside `no_grad`, or leave it out of the optimizer",
                    trail=[Step(optimizer.built.site, "the optimizer is given its weights here")],
                )
                break
