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
from itertools import takewhile

from tensorlint import conventions, ir
from tensorlint.events import Applied, Assigned, Backward, Called, Event, Pass, Repeated, Switched
from tensorlint.facts.objects import Instance
from tensorlint.facts.tensor import Tensor
from tensorlint.facts.values import Value
from tensorlint.mentions import calls_in, last_name
from tensorlint.rules._core.report import Report, Step
from tensorlint.rules._core.review import Review, values_in
from tensorlint.rules._core.rule import Rule
from tensorlint.rules._queries.gradients import reaches_loss
from tensorlint.rules._queries.training import (
    MODULE_CALL,
    TRAIN,
    around,
    code_of,
    evaluation_calls,
    is_within,
    stepped,
)

RULE = Rule("TNS705", "eval-never-undone", guard=True)

_DEPEND_ON_MODE = ("dropout", "batch_norm", "transformer", "rrelu", "model")  # parts of op keys


@RULE.on(Called, MODULE_CALL)
def check_trained_later(event: Called, review: Review) -> Iterator[Report]:
    """Training that follows an evaluation. With no evaluation between, the mode is meant."""
    mode = event.state.mode
    if mode is None or not mode.is_on or not _trains(event, review):
        return
    earlier = list(takewhile(lambda call: call is not event, review.memo(evaluation_calls)[mode]))
    if not any(_trains(call, review) for call in earlier):
        if any(call.context.loops[-1:] != _step_loop(call, review) for call in earlier):
            yield from _judged(mode, event, review)


@RULE.on(Repeated)
def check_trained_again(event: Repeated, review: Review) -> Iterator[Report]:
    """Training earlier in a loop, which the next iteration reaches in evaluation mode."""
    module, run = event.module, event.run
    events, _ = around(event, run, review)
    calls = (e for e in events if isinstance(e, Called) and e.name == MODULE_CALL)
    training = next((c for c in calls if c.arguments.get(0) is module and _trains(c, review)), None)
    if training is None or (training.state.mode and run in training.state.mode.context.loops):
        return  # each iteration sets the mode before it trains
    if training.state.mode and training.state.mode.is_on:
        return  # it trains in that mode from the first iteration on
    made = (other.value for other in events if isinstance(other, Assigned))
    if any(v is module or (v.cell is not None and v.cell is module.cell) for v in made):
        return  # each iteration has a model of its own
    if not any(map(_resumes, calls_in(*code_of(run, events)))):
        yield from _judged(event.mode, training, review)


def _judged(mode: Switched, training: Called, review: Review) -> Iterator[Report]:
    if mode.context.module is None and _is_optimized(training, review):
        if _has_modes(training, review):
            yield Report(
                mode.site,
                "the model is still in evaluation mode when training goes on",
                "call `.train()` before the next training step",
                trail=[Step(training.site, "the model is trained here")],
            )


def _step_loop(call: Called, review: Review) -> tuple[Pass, ...] | None:
    """The call's own loop if that trains: a target computed there is no evaluation."""
    own = call.context.loops[-1:]
    trains = own and any(event.context.loops[-1:] == own for event in review.of(Backward))
    return own if trains else None


def _resumes(call: ir.Call) -> bool:
    """A `.train()` that did not run, in an arm that was not taken, counts too."""
    modes = (*call.args, *(given.value for given in call.keywords))
    is_method = isinstance(call.func, ir.Attribute) and last_name(call.func) == "train"
    return is_method and not any(getattr(mode, "value", None) is False for mode in modes)


def _trains(call: Called, review: Review) -> bool:
    outputs = values_in(call.result)
    return call.modes.grad is True and any(reaches_loss(review, output) for output in outputs)


def _is_optimized(training: Called, review: Review) -> bool:
    """Gradients also pass through fixed models: a perceptual loss, a critic, an attack's target."""
    module = training.arguments.positional[0]
    steps = [e for e in review.after(training) if isinstance(e, Called) and stepped(e)]
    if not steps:
        return False
    groups = [group for step in steps for group in step.state.parameters]
    if groups and all(isinstance(group, Tensor) for group in groups):
        return any(getattr(group, "members_of", None) is module for group in groups)
    # With the optimizer out of sight, it must have been put in training mode, or be the only model.
    run = [e for e in (*review.before(training), *review.after(training)) if isinstance(e, Called)]
    if any(e.name == TRAIN and e.arguments.values() == [module] for e in run):
        return True
    return not any(_is_other_model(event, module, review) for event in run)


def _is_other_model(event: Event, module: Value, review: Review) -> bool:
    if not isinstance(event, Called) or event.name != MODULE_CALL or event.context.module:
        return False
    other = event.arguments.get(0)
    is_loss = isinstance(other, Instance) and conventions.LOSS_FUNCTION.fits(other.class_name)
    return other is not module and not is_loss and _trains(event, review)


def _has_modes(training: Called, review: Review) -> bool:
    """Whether the call ran anything that may depend on the mode."""
    for event in review.before(training):
        if not is_within(event, training):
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
