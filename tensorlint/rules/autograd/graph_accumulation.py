"""A tensor is summed or stored across steps together with its graph.

Each step's graph then stays in memory for as long as the total or the list does, until the run
runs out of it.

```python
net, total = nn.Linear(4, 1), 0.0
for step in range(1000):
    loss = net(torch.randn(8, 4)).pow(2).mean()
    loss.backward()
    total += loss  # expect: TNS404
```

Keep the number only:

```python
net, total = nn.Linear(4, 1), 0.0
for step in range(1000):
    loss = net(torch.randn(8, 4)).pow(2).mean()
    loss.backward()
    total += loss.item()
```

Limits: a loop counts as steps if it calls `backward` or runs over a loader, and a method with
no caller in sight as one step if it backpropagates or returns a loss. A running average that its
object never resets is reported in any method; in a layer with weights, the input is taken to need
grad. A sum that is backpropagated later is fine.
"""

from collections.abc import Iterator
from itertools import islice

from tensorlint import conventions, ir
from tensorlint.events import Accumulated, Applied, Assigned, Backward, Called, Context, Event, Pass
from tensorlint.facts.evidence import Basis, Evidence
from tensorlint.facts.lineage import JOIN, OPAQUE, PARAMETER, PYTHON, Origin, Site
from tensorlint.facts.objects import Instance
from tensorlint.facts.tensor import Assumed, Tensor
from tensorlint.facts.values import Scalar, Seq, Unknown, Value
from tensorlint.mentions import dotted_name, last_name, names_in, targets_in
from tensorlint.rules._core.report import Report, Step
from tensorlint.rules._core.review import Review, values_in
from tensorlint.rules._core.rule import Rule
from tensorlint.rules._queries.gradients import descendants, loss_origins, named_losses, needs_graph
from tensorlint.rules._queries.lifetimes import (
    buffer_names,
    is_reset,
    is_set_up_only,
    own_attribute,
    training_steps,
)
from tensorlint.rules._queries.lineage import ancestors
from tensorlint.rules._queries.nesting import enclosing
from tensorlint.rules._queries.trails import grad_trail
from tensorlint.rules._queries.training import draws_batches

RULE = Rule("TNS404", "graph-accumulation", guard=True)

_HINT = "add `.item()` or `.detach()`"
_TOTAL = "this running total keeps the graph of every step alive"
_LIST = "this list keeps the graph of every step alive"
_MOST_PATHS = 6  # events between an op and the assignment of its result
_RUNNING = frozenset({"add", "mul", "div", JOIN})


@RULE.on(Applied, "add")
def check_sum(event: Applied, review: Review) -> Iterator[Report]:
    total = event.result
    if not isinstance(total, Tensor) or not total.grad or total.origin is None:
        return
    steps = _steps(event.context, review)
    if not steps or event.site.source is not review.source:
        return  # a library's trainer is judged in its own file, not once for each script
    operands = total.origin.inputs
    carried = [value for value in operands if _survived(value, steps, review)]
    added = [v for v in operands if isinstance(v, Tensor) and v.grad and v not in carried]
    if carried and added and not _is_needed(total.origin, review):
        yield _kept(event, added[0], _TOTAL)


@RULE.on(Accumulated)
def check_list(event: Accumulated, review: Review) -> Iterator[Report]:
    stored = next((v for v in values_in(event.value) if isinstance(v, Tensor) and v.grad), None)
    if not isinstance(event.before, Seq) or stored is None:
        return
    steps, origin = _steps(event.context, review), stored.origin
    if not steps or origin is None:
        return
    if not any(_survived(item, steps, review) for item in values_in(event.before)):
        return  # the list starts afresh in each step
    if not _is_gathered(stored, review) and not _is_fallback(event):
        yield _kept(event, stored, _LIST)


@RULE.on(Accumulated)
def check_term_of_loss(event: Accumulated, review: Review) -> Iterator[Report]:
    """Whatever made it, what the step backpropagates has a graph, and so have its terms."""
    value, node, loops = event.value, event.site.node, event.context.loops
    grad = getattr(value, "grad", None)
    if not loops or value.origin is None or grad is False:
        return
    if getattr(event.after, "grad", None) is False:
        return  # added under `no_grad`
    if grad and event.site.source is not review.source:
        return
    backward = review.memo(_terms_of_losses).get(value.origin)
    if backward is None or isinstance(value, Scalar) or loops[-1] not in backward.context.loops:
        return
    if isinstance(value, Unknown) and not _is_itself_a_term(value, backward):
        return
    kept = node.target if isinstance(node, ir.AugAssign) else getattr(node, "func", None)
    name = _holder(kept if isinstance(node, ir.AugAssign) else getattr(kept, "value", None))
    if not name or not _outlives(name, event.site, loops[-1].site):
        return
    if isinstance(event.before, Seq):
        is_needed, message = _is_gathered(value, review), _LIST
    else:
        is_needed, message = (
            not event.after.origin or _is_needed(event.after.origin, review),
            _TOTAL,
        )
    if not is_needed and not _is_fallback(event):
        shown = Evidence(Basis.AUTHOR, "it has a graph, since it is in this loss", backward.site)
        yield Report(event.site, message, _HINT, evidence=[shown])


def _is_fallback(event: Event) -> bool:
    """What `.item()` fails on in the `try` is no tensor."""
    return any(type(node) is ir.Handler for node in enclosing(event.site.source, event.site.node))


def _keeps_term(step: Origin) -> bool:
    is_scaling = step.op == OPAQUE and conventions.SCALES.fits(step.name)
    is_weighting = step.op in ("mul", "div", PYTHON) and len(step.inputs) == 1
    is_sum = step.op in ("add", "scale", JOIN) or (step.op == PYTHON and step.name == "+")
    return is_scaling or is_weighting or is_sum


def _terms_of_losses(review: Review) -> dict[Origin | None, Backward]:
    return {
        term.origin: event
        for event in review.of(Backward)
        for term in ancestors(event.loss, _keeps_term)
    }


def _is_itself_a_term(value: Unknown, backward: Backward) -> bool:
    """In `loss, error = step(batch)`, both come of one call, and `error` may be a number."""
    steps = (term.origin for term in ancestors(backward.loss, _keeps_term))
    inputs = (each for step in steps if step and _keeps_term(step) for each in step.inputs)
    versions = (value.first_version, value.if_tensor)
    return any(term.first_version in versions for term in (backward.loss, *inputs))


def _holder(node: ir.Node | None) -> str:
    """The `log` of `log["loss"]`."""
    while isinstance(node, ir.Subscript):
        node = node.value
    return dotted_name(node)


def _outlives(name: str, site: Site, loop: Site) -> bool:
    """Whether the variable is filled in the loop's own body, and not started afresh before that."""
    if site.source is not loop.source or not loop.node.start < site.node.start < loop.node.end:
        return False
    earlier = (
        n for n in ir.walk(loop.node) if isinstance(n, ir.Assign) and n.end <= site.node.start
    )
    rebound = map(_holder, targets_in(*earlier))
    return not any(f"{name}.".startswith(f"{other}.") for other in rebound)


@RULE.on(Accumulated)
def check_kept_in_list(event: Accumulated, review: Review) -> Iterator[Report]:
    if isinstance(event.before, Seq):
        yield from _appended_to_self(event, event.value, review)


@RULE.on(Called, "?.append")
def check_kept_in_unknown(event: Called, review: Review) -> Iterator[Report]:
    value, loops = event.arguments.values()[-1], event.context.loops
    yield from _appended_to_self(event, value, review)
    # `losses = checkpoint["losses"]` is still a list, and this step is done with its loss.
    kept = getattr(getattr(event.site.node, "func", None), "value", None)
    backward = review.memo(_terms_of_losses).get(value.origin) if value.origin else None
    if backward is None or not loops or loops[-1] not in backward.context.loops:
        return
    if isinstance(kept, ir.Attribute) and not conventions.LOSS.fits(kept.attr):
        return  # `self.meter.append(loss)` may keep the number only
    if (name := _holder(kept)) and isinstance(value, Tensor) and value.grad:
        if _outlives(name, event.site, loops[-1].site):
            yield _kept(event, value, _LIST)


def _appended_to_self(
    event: Accumulated | Called, value: Value, review: Review
) -> Iterator[Report]:
    call, entry = event.site.node, event.context.entry
    if not isinstance(call, ir.Call) or not isinstance(call.func, ir.Attribute) or entry is None:
        return
    attribute, stored = own_attribute(call.func.value, event.context), _with_graph(value)
    if attribute is None or stored is None or entry not in review.memo(training_steps):
        return
    if _starts_afresh(attribute, event, review) or _is_gathered(stored, review):
        return
    yield _kept(event, stored, f"`{attribute.attr}` keeps the graph of every step alive")


@RULE.on(Assigned)
def check_kept_total(event: Assigned, review: Review) -> Iterator[Report]:
    """`self.total += loss`, or `self.average = 0.9 * self.average + 0.1 * weight`."""
    total, entry, source = event.value, event.context.entry, event.site.source
    if (
        not isinstance(total, Tensor)
        or not total.grad
        or entry is None
        or source is not review.source
    ):
        return
    attribute = own_attribute(event.site.node, event.context)
    if attribute is None or total.origin is None or total.origin.op != "add":
        return
    statement = enclosing(source, event.site.node)[-1]
    reads = (node for node in ir.walk(statement) if isinstance(node, ir.Attribute))
    is_carried = any(node is not attribute and node.attr == attribute.attr for node in reads)
    if not is_carried and not isinstance(statement, ir.AugAssign):
        return
    if _starts_afresh(attribute, event, review) or _is_needed(total.origin, review):
        return
    # A state that is reset, like a neuron's potential or a sum of penalties, is meant to have one.
    is_average = any(part.origin and part.origin.op == "mul" for part in total.origin.inputs)
    if is_average and is_carried and is_set_up_only(attribute, review):
        if entry.node.name != "__init__":
            yield _kept(event, total, _TOTAL)
    elif entry in review.memo(training_steps):
        added = ancestors(total, lambda step: step.op in _RUNNING)
        if any(part.origin in review.memo(named_losses) for part in islice(added, 1, None)):
            yield _kept(event, total, _TOTAL)


@RULE.on(Applied, "add", "lerp")
def check_running_statistic(event: Applied, review: Review) -> Iterator[Report]:
    """`self.running_mean.mul_(0.9).add_(0.1 * x.mean(0))`, in a layer of the user's own."""
    module, entry, kept = event.context.module, event.context.entry, event.result
    if module is None or entry is None or entry.node.name != "forward" or not event.modes.grad:
        return
    if event.site.source is not review.source or not isinstance(kept, Tensor) or not kept.origin:
        return
    attribute = _updated_attribute(event, review)
    if attribute is None or attribute.attr not in review.memo(buffer_names):
        return
    if not is_set_up_only(attribute, review) or _is_needed(kept.origin, review):
        return
    message = f"`{attribute.attr}` keeps the graph of every step alive"
    if kept.grad:
        if event.mutated is not None and not isinstance(event.site.node, ir.AugAssign):
            yield _kept(event, kept, message)  # `check_kept_total` has the assignments
    elif _is_inner_layer(module, review) and (given := _input_behind(kept)) is not None:
        claim = f"`{given.name}` comes from a layer that trains"
        yield Report(
            event.site, message, _HINT, evidence=[Evidence(Basis.MODULE, claim, given.site)]
        )


def _updated_attribute(event: Applied, review: Review) -> ir.Attribute | None:
    """The `self.mean` that the op changes in place, or that it reads and is assigned to."""
    node = event.site.node
    if event.mutated is not None:
        while isinstance(node, ir.Call) and isinstance(node.func, ir.Attribute):
            node = node.func.value
        return own_attribute(node.target if isinstance(node, ir.AugAssign) else node, event.context)
    store = next((e for e in islice(review.after(event), _MOST_PATHS) if type(e) is Assigned), None)
    if store is None or store.value.origin is not event.result.origin:
        return None
    attribute = own_attribute(store.site.node, event.context)
    return attribute if attribute and attribute.attr in names_in(node) else None


def _is_inner_layer(module: Instance, review: Review) -> bool:
    """It has weights and no layers. What normalises a model's input has no weights."""
    held = [event.value for event in review.of(Assigned) if event.holder is module]
    has_weights = any(isinstance(each, Tensor) and each.is_parameter and each.grad for each in held)
    return has_weights and not any(getattr(each, "is_module", False) for each in held)


def _input_behind(value: Tensor) -> Origin | None:
    """The argument of `forward` whose gradient, if it has one, `value` has too."""
    graph = ancestors(value, lambda step: step.cut is None and step.op != OPAQUE)
    given = (each.origin for each in graph if isinstance(each, Tensor) and each.on_accelerator)
    return next((step for step in given if step and step.op == PARAMETER), None)


def _with_graph(value: Value) -> Tensor | None:
    options = (
        each for item in values_in(value) for each in ancestors(item, lambda o: o.op == JOIN)
    )
    return next((each for each in options if isinstance(each, Tensor) and each.grad), None)


def _starts_afresh(attribute: ir.Attribute, event: Event, review: Review) -> bool:
    """Whether this run rebinds the attribute anywhere else."""
    stores = (other for other in review.of(Assigned) if other.context.entry is event.context.entry)
    places = (other.site.node for other in stores if other.holder is not None)
    if any(place is not attribute and last_name(place) == attribute.attr for place in places):
        return True
    return event.context.entry is not None and is_reset(attribute, event.context.entry.node)


def _is_gathered(stored: Value, review: Review) -> bool:
    """The step's own `backward` does not need the list; a loss gathered from its items does."""
    users = review.users(stored.origin) if stored.origin else []
    return any(_is_needed(user, review) for user in users if user.op in (JOIN, "stack", "cat"))


def _kept(event: Event, stored: Tensor, message: str) -> Report:
    trail = grad_trail(stored)
    if stored.origin is not None and stored.origin.site.line != event.site.line:
        trail.append(Step(stored.origin.site, "this still has its graph"))
    evidence = stored.assumed & Assumed.GRAD
    return Report(event.site, message, _HINT, False, repr(stored), trail, evidence=evidence)


def _backward_passes(review: Review) -> set[Pass]:
    return {run for event in review.of(Backward) for run in event.context.loops}


def _steps(context: Context, review: Review) -> list[Pass]:
    """The enclosing loops whose iterations are training or evaluation steps."""
    return [
        run for run in context.loops if draws_batches(run) or run in review.memo(_backward_passes)
    ]


def _unknown_calls(review: Review) -> dict[Origin | None, Called]:
    return {event.result.origin: event for event in review.of(Called) if not event.modelled}


def _survived(value: Value, steps: list[Pass], review: Review) -> bool:
    """Whether `value` holds a graph that was built in an earlier step."""
    for earlier in ancestors(value, lambda step: step.op in _RUNNING):
        origin = earlier.origin
        made = origin and (review.event_of(origin) or review.memo(_unknown_calls).get(origin))
        if isinstance(made, Applied | Called) and getattr(earlier, "grad", False):
            for run in made.context.loops:
                if any(run is not step and run.site.node is step.site.node for step in steps):
                    return True
    return False


def _is_needed(origin: Origin, review: Review) -> bool:
    losses = review.memo(loss_origins)
    onward = descendants(review, origin, needs_graph)
    return any(step in losses or step.op == "grad" for step in onward)
