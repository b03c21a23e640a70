"""A model goes on training in evaluation mode, because nothing calls `train()` after `eval()`.

From the first validation on, dropout is off and batch normalisation stops updating its statistics.
Nothing raises, and the training loss even looks better.

```python
def fit(model, optimizer, batches, held_out):
    for epoch in range(10):
        for x, y in batches:
            optimizer.zero_grad()
            F.cross_entropy(model(x), y).backward()
            optimizer.step()
        model.eval()  # expect: TNS705
        with torch.no_grad():
            print(model(held_out).argmax(1))
```

Switch back at the start of each epoch:

```python
def fit(model, optimizer, batches, held_out):
    for epoch in range(10):
        model.train()
        for x, y in batches:
            optimizer.zero_grad()
            F.cross_entropy(model(x), y).backward()
            optimizer.step()
        model.eval()
        with torch.no_grad():
            print(model(held_out).argmax(1))
```

Limits: a model in sight with no layer that depends on the mode is left alone, and so is one that is
put in evaluation mode only to be trained in it.
"""

from collections.abc import Iterator

from tensorlint import ir
from tensorlint.events import Applied, Assigned, Backward, Called, Event, Pass
from tensorlint.facts.lineage import Site
from tensorlint.facts.objects import Instance
from tensorlint.facts.tensor import Tensor
from tensorlint.mentions import calls_in, last_name
from tensorlint.rules._core.report import Report, Step
from tensorlint.rules._core.review import Review, values_in
from tensorlint.rules._core.rule import Rule
from tensorlint.rules._queries.gradients import reaches_loss
from tensorlint.rules._queries.nesting import enclosing
from tensorlint.rules._queries.training import (
    EVAL,
    MODULE_CALL,
    TRAIN,
    around,
    code_of,
    evaluated,
    is_call_of,
    may_resume_training,
    repeats,
    stepped,
)

RULE = Rule("TNS705", "eval-never-undone")

_DEPEND_ON_MODE = ("dropout", "batch_norm", "transformer", "rrelu", "model")  # parts of op keys


@RULE.on(Called, EVAL, TRAIN)
def check(event: Called, review: Review) -> Iterator[Report]:
    module = evaluated(event)
    if module is None or event.context.module is not None:
        return
    training = _trained_later(event, module, review) or _trained_again(event, module, review)
    if training and _is_optimized(training, module, review) and _has_modes(training, review):
        yield Report(
            event.site,
            "the model is still in evaluation mode when training goes on",
            "call `.train()` before the next training step",
            trail=[Step(training.site, "the model is trained here")],
        )


def _trained_later(event: Called, module: Instance, review: Review) -> Called | None:
    """Training that follows an evaluation. With no evaluation between, the mode is meant."""
    was_evaluated = False
    for later in review.after(event):
        if may_resume_training(later, module):
            break
        if isinstance(later, Called) and is_call_of(later, module):
            if _trains(later, review):
                return later if was_evaluated else None
            was_evaluated = was_evaluated or later.context.loops[-1:] != _step_loop(later, review)
    return None


def _step_loop(call: Called, review: Review) -> tuple[Pass, ...] | None:
    """The call's own loop if that trains: a target computed there is no evaluation."""
    own = call.context.loops[-1:]
    trains = own and any(event.context.loops[-1:] == own for event in review.of(Backward))
    return own if trains else None


def _trained_again(event: Called, module: Instance, review: Review) -> Called | None:
    """Training earlier in a loop, which the next iteration reaches in evaluation mode."""
    for run in reversed(event.context.loops):
        earlier, later = around(event, run, review)
        calls = [e for e in earlier if isinstance(e, Called) and is_call_of(e, module)]
        training = next((call for call in calls if _trains(call, review)), None)
        if training is None or not repeats(run):
            continue
        events = [*earlier, *later]
        is_undone = any(
            may_resume_training(other, module) or getattr(other, "instance", None) is module
            for other in events
        )
        made = (other.value for other in earlier if isinstance(other, Assigned))
        is_new = any(v is module or (v.cell is not None and v.cell is module.cell) for v in made)
        if is_undone or is_new or _leaves(event.site, run):
            return None
        return None if any(map(_resumes, calls_in(*code_of(run, events)))) else training
    return None


def _resumes(call: ir.Call) -> bool:
    """A `.train()` that did not run, in an arm that was not taken, counts too."""
    modes = (*call.args, *(given.value for given in call.keywords))
    is_method = isinstance(call.func, ir.Attribute) and last_name(call.func) == "train"
    return is_method and not any(getattr(mode, "value", None) is False for mode in modes)


def _leaves(site: Site | None, run: Pass) -> bool:
    """Whether the loop ends after the call, as it does on stopping early."""
    loop = run.site.node
    while site is not None and not (
        site.source is run.site.source and loop.start <= site.node.start < loop.end
    ):
        site = site.caller
    if site is None:
        return False
    for node in enclosing(site.source, site.node):
        if isinstance(node, ir.If) and node.start > loop.start:
            arm = (
                node.orelse
                if node.orelse and site.node.start >= node.orelse[0].start
                else node.body
            )
            if arm and (isinstance(arm[-1], ir.Return) or getattr(arm[-1], "kind", "") == "break"):
                return True
    return False


def _trains(call: Called, review: Review) -> bool:
    outputs = values_in(call.result)
    return call.modes.grad is True and any(reaches_loss(review, output) for output in outputs)


def _is_optimized(training: Called, module: Instance, review: Review) -> bool:
    """Gradients also pass through fixed models: a perceptual loss, a critic, an attack's target."""
    if not any(stepped(later) for later in review.after(training)):
        return False
    earlier = [event for event in review.before(training) if isinstance(event, Called)]
    own = [event for event in earlier if event.arguments.get(0) is module]
    if any(event.name == TRAIN and evaluated(event) is None for event in own):
        return True
    listed = [values_in(event.result)[0] for event in own if event.name.endswith(".parameters")]
    optimized = [
        value
        for event in earlier
        if event.name.startswith("torch.optim.") and event.name.count(".") == 2
        for value in values_in(event.arguments.get(0, "params") or event.result)
        if isinstance(value, Tensor)
    ]
    if optimized:
        return any(value in listed for value in optimized)
    # With the optimizer out of sight, it must be the only model that the loss comes from.
    run = (*earlier, *review.after(training))
    return not any(_is_other_model(event, module, review) for event in run)


def _is_other_model(event: Event, module: Instance, review: Review) -> bool:
    if not isinstance(event, Called) or event.name != MODULE_CALL or event.context.module:
        return False
    other = event.arguments.get(0)
    is_loss = isinstance(other, Instance) and other.class_name.endswith("Loss")
    return other is not module and not is_loss and _trains(event, review)


def _has_modes(training: Called, review: Review) -> bool:
    """Whether the call ran anything that may depend on the mode."""
    for event in review.before(training):
        if not _is_within(event, training):
            break
        if isinstance(event, Applied):
            rate = getattr(event.args.get("dropout"), "value", "dropout" in event.args)
            if any(part in event.key for part in _DEPEND_ON_MODE) or rate:
                return True
        function = event.context.function
        if function is not None and "training" in function.node.mentions:
            return True
        if isinstance(event, Called) and not event.modelled:
            return True
    return False


def _is_within(event: Event, call: Called) -> bool:
    site: Site | None = event.site
    while site is not None and site.node is not call.site.node:
        site = site.caller
    return site is not None
