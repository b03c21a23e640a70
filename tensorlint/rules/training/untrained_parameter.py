"""A weight that is meant to train never does.

Nothing raises, and the loss may even fall, since the rest of the model learns. The causes are an
`nn.Parameter` that is cast or scaled before it is stored, layers in a plain list or dict, a layer
that is made in `forward` or replaced after the optimizer was built, a model that no optimizer holds
or of which it holds another copy, and optimized weights that only run under `no_grad`.

```python
class Tower(nn.Module):
    def __init__(self):
        super().__init__()
        self.layers = [nn.Linear(4, 4) for _ in range(3)]  # expect: TNS708

    def forward(self, x):
        for layer in self.layers:
            x = layer(x)
        return x
```

Register them, and build the optimizer last:

```python
class Tower(nn.Module):
    def __init__(self):
        super().__init__()
        self.layers = nn.ModuleList(nn.Linear(4, 4) for _ in range(3))

    def forward(self, x):
        for layer in self.layers:
            x = layer(x)
        return x
```

Limits: frozen weights, master copies, and experts or heads that only some steps use are left alone.
So is a list of one module, which is how a module is hidden on purpose. A model that no optimizer
holds is reported only if its weights are still random: a loaded one may be a fixed critic.
"""

from collections.abc import Iterator

from tensorlint import conventions, ir
from tensorlint.events import (
    Applied,
    Assigned,
    Backward,
    Called,
    Constructed,
    Event,
    Failed,
    Skipped,
)
from tensorlint.facts.lineage import Origin
from tensorlint.facts.objects import Instance
from tensorlint.facts.tensor import Tensor
from tensorlint.facts.values import Value
from tensorlint.mentions import dotted_name, file_names, last_name
from tensorlint.rules._core.report import Report, Step
from tensorlint.rules._core.review import Review, origins_in, values_in
from tensorlint.rules._core.rule import Rule
from tensorlint.rules._queries.gradients import descendants, in_graph, loss_origins
from tensorlint.rules._queries.modes import ops_of
from tensorlint.rules._queries.trails import spelling
from tensorlint.rules._queries.training import (
    MODULE_CALL,
    STEPS,
    groups_of,
    lies_within,
    stepped,
    weights_of,
)
from tensorlint.rules.training import _unregistered
from tensorlint.rules.training._weights import (
    LISTING,
    first_origin,
    listed_weights,
    trained_in,
    weight_uses,
)

RULE = Rule("TNS708", "untrained-parameter", guard=True, fixable=True)

RULE.on(Assigned)(_unregistered.changed_parameter)
RULE.on(Constructed)(_unregistered.plain_containers)
RULE.on(Applied)(_unregistered.made_in_forward)
RULE.on(Failed)(_unregistered.made_in_forward)

_MODULE = "torch.nn.Module"
_PLACES = (
    MODULE_CALL,
    *(f"{_MODULE}.{name}" for name in ("to", "cuda", "train", "zero_grad", "__init__")),
)


@RULE.on(Called, *STEPS)
def check_step(step: Called, review: Review) -> Iterator[Report]:
    found, weights = stepped(step), weights_of(step)
    if found is None or weights is None or "add_param_group" in file_names(review.source):
        return
    if review.memo(_first_steps).get(found[0]) is not step:
        return
    calls = (event for event in review.before(step) if isinstance(event, Called))
    built = next((call for call in calls if call.result is found[0]), None)
    if built is None:
        return
    since = review.events[review.position(built) + 1 : review.position(step)]
    held = {weight.first_version for weight in weights}
    replaced = list(_replaced(built, step, since, held, review))
    yield from replaced or _left_out(built, step, since, held, review)
    yield from _never_differentiated(built, step, since, review)


def _first_steps(review: Review) -> dict[Value, Called]:
    """For each optimizer, its first step that a finding may rest on."""
    steps = (call for call in review.keyed(Called, STEPS) if not call.context.is_provisional)
    ordered = sorted(steps, key=review.position, reverse=True)
    return {found[0]: step for step in ordered if (found := stepped(step))}


def _replaced(
    built: Called, step: Called, since: list[Event], held: set[Value], review: Review
) -> Iterator[Report]:
    """Parts that a model got after the optimizer had taken its parameters."""
    owners = [getattr(group, "members_of", None) for group in groups_of(step)]
    calls = (call for call in review.keyed(Called, LISTING) if call.arguments.get(0) in owners)
    listings = [call for call in calls if review.position(call) < review.position(built)]
    for store in since:
        if not isinstance(store, Assigned) or store.holder is None:
            continue
        if store.holder not in owners and not any(_is_part(store, call) for call in listings):
            continue
        uses = review.memo(weight_uses)
        for weight in store.weights:
            if weight.first_version not in held and not _is_optimized(
                weight.first_version, step, review
            ):
                if any(
                    op.modes.grad for op in uses.get(weight.first_version, ())
                ) or not _is_followed(step):
                    name = store.site.source.text_of(store.site.node)
                    yield Report(
                        store.site,
                        f"`{name}` is set after the optimizer was built, so it never trains",
                        "build the optimizer after this line",
                        trail=[Step(built.site, "the optimizer takes the old weights here")],
                    )
                    break


def _is_part(store: Assigned, listing: Called) -> bool:
    """`model.classifier[6] = ...` after `model.parameters()`, or after that very part's."""
    target = store.site.node
    while isinstance(target, ir.Subscript) or (
        isinstance(target, ir.Attribute) and not dotted_name(target)
    ):
        target = target.value
    written = dotted_name(target) + "."
    listed = dotted_name(getattr(getattr(listing.site.node, "func", None), "value", None)) + "."
    is_related = listed != "." and (written.startswith(listed) or listed.startswith(written))
    return is_related and store.context.function is listing.context.function


def _is_followed(step: Called) -> bool:
    """Whether the calls of the optimized models show which weights they use."""
    owners = (getattr(group, "members_of", None) for group in groups_of(step))
    return not any(isinstance(owner, Instance) and owner.library == "<model>" for owner in owners)


def _is_optimized(weight: Value, step: Called, review: Review) -> bool:
    """Whether any optimizer holds it, or may."""
    for call in review.keyed(Called, STEPS):
        if stepped(call) and call.context.entry is step.context.entry:
            weights = weights_of(call)
            if weights is None or any(other.first_version is weight for other in weights):
                return True
    return False


def _left_out(
    built: Called, step: Called, since: list[Event], held: set[Value], review: Review
) -> Iterator[Report]:
    """Whole models that the loss trains, and whose weights nobody has asked for."""
    if not step.context.loops or not all(getattr(g, "members", ()) for g in groups_of(step)):
        return  # what is optimized may be the input of a fixed network
    graph: set[Origin] = set()
    for event in since:
        if isinstance(event, Backward):
            graph |= in_graph(event.loss)
    trained = {
        w.first_version for op in filter(None, map(review.event_of, graph)) for w in trained_in(op)
    }
    seen = set()
    for call in since:
        if not isinstance(call, Called) or call.name != MODULE_CALL or call.context.module:
            continue
        module = call.arguments.get(0)
        if module in seen or call.context.speculative or graph.isdisjoint(origins_in(call.result)):
            continue
        seen.add(module)
        weights = [weight for op in ops_of(call, review) for weight in trained_in(op)]
        if (
            not isinstance(module, Instance)
            or not weights
            or not _is_fresh(module, weights, step, review)
        ):
            continue
        if any(_is_optimized(weight.first_version, step, review) for weight in weights[:1]):
            continue
        is_other_copy = held.isdisjoint(trained)
        made = first_origin(weights[0])
        cause = "the optimizer holds another copy" if is_other_copy else "no optimizer holds it"
        yield Report(
            built.site,
            f"{spelling(call.site)} on line {call.site.line} never trains: {cause}",
            "give the optimizer the parameters of the very modules that compute the loss",
            trail=[
                *([Step(made.site, "its weights are made here")] if made else []),
                Step(call.site, "it is used here"),
                Step(step.site, "this leaves it as it was"),
            ],
        )


def _is_fresh(module: Instance, weights: list[Tensor], step: Called, review: Review) -> bool:
    """Whether its weights are random and untouched. Loaded ones may be a fixed critic."""
    origins = [first_origin(weight) for weight in weights]
    if module.is_generic or not all(made and made.op in ("layer", "leaf") for made in origins):
        return False
    if any(weight.first_version in review.memo(listed_weights) for weight in weights):
        return False
    if conventions.STAYS_FIXED.fits(module.class_name):
        return False
    for event in (*review.before(step), *review.after(step)):
        if isinstance(event, Assigned):
            if event.value is module and conventions.STAYS_FIXED.fits(last_name(event.site.node)):
                return False
            if (
                last_name(event.site.node) in ("weight", "data", "grad")
                and not event.context.module
            ):
                if event.context.function is None or event.context.function.node.name != "__init__":
                    return False
        elif isinstance(event, Called | Skipped):
            if event.name.endswith("load_state_dict") and _is_inside_builder(event, origins):
                return False
            given = [inner for value in event.arguments.values() for inner in values_in(value)]
            if (
                module in given
                and event.name not in _PLACES
                and not event.name.startswith("builtins.")
            ):
                if (
                    not (isinstance(event, Called) and event.result is module)
                    or "eval" in event.name
                ):
                    return False
    return True


def _is_inside_builder(event: Called | Skipped, origins: list[Origin | None]) -> bool:
    caller = event.site.caller
    return caller is not None and any(made and lies_within(made.site, caller) for made in origins)


def _never_differentiated(
    built: Called, step: Called, since: list[Event], review: Review
) -> Iterator[Report]:
    """A module that the optimizer was given by name, and that feeds the loss only without grad."""
    uses, losses = review.memo(weight_uses), review.memo(loss_origins)
    for group in groups_of(step):
        if not isinstance(group, Tensor) or not group.grad or group.stands_for_some:
            continue
        module = group.members_of
        ops = [op for weight in group.members for op in uses.get(weight.first_version, ())]
        if not ops or any(op.modes.grad is not False for op in ops):
            continue
        calls = [e for e in since if isinstance(e, Called) and e.arguments.get(0) is module]
        if any(isinstance(e, Skipped) and e.context.module is not None for e in since):
            continue
        if any(e.name == MODULE_CALL and e.modes.grad is not False for e in calls):
            continue
        for call in calls:
            onward = (o for start in origins_in(call.result) for o in descendants(review, start))
            if call.name == MODULE_CALL and not losses.isdisjoint(onward):
                yield Report(
                    call.site,
                    f"{spelling(call.site)} is in the optimizer, but runs only without grad",
                    "run it outside `no_grad`, or leave it out of the optimizer",
                    trail=[Step(built.site, "the optimizer is given its weights here")],
                )
                break
