"""A loop calls `backward` and `step`, and never clears the gradients.

`backward` adds to the gradients that are there, so each step also applies those of all the steps
before it. Nothing raises; the loss just oscillates or diverges.

```python
net = nn.Linear(4, 1)
optimizer = torch.optim.SGD(net.parameters(), lr=0.1)
for step in range(100):
    net(torch.randn(8, 4)).pow(2).mean().backward()  # expect: TNS701
    optimizer.step()
```

Clear them once for each step. Accumulating over several batches first is fine:

```python
net = nn.Linear(4, 1)
optimizer = torch.optim.SGD(net.parameters(), lr=0.1)
for step in range(100):
    net(torch.randn(8, 4)).pow(2).mean().backward()
    if step % 4 == 3:
        optimizer.step()
        optimizer.zero_grad()
```

Limits: a loop that hands its optimizer or model to code out of sight is left alone. Two
optimizers that both step are taken to hold different weights, unless these are known.
"""

from collections.abc import Iterator

from tensorlint import conventions, ir
from tensorlint.events import Assigned, Backward, Called, Discarded, Event, Pass, encloses
from tensorlint.facts.objects import Instance
from tensorlint.facts.tensor import Tensor
from tensorlint.facts.values import Value
from tensorlint.mentions import calls_in, dotted_name, last_name, names_in, targets_in
from tensorlint.rules._core.edits import dotted_text
from tensorlint.rules._core.report import Remedy, Report, Step
from tensorlint.rules._core.review import Review
from tensorlint.rules._core.rule import Rule
from tensorlint.rules._queries.training import (
    STEPS,
    around,
    code_of,
    is_handed,
    repeats,
    stepped,
)
from tensorlint.rules.training._lines import line_after
from tensorlint.rules.training._weights import first_origin

RULE = Rule("TNS701", "missing-zero-grad", guard=True, fixable=True)

_OVERWRITING = frozenset({"zero_", "fill_", "mul_", "copy_"})
_CLEARS = ("torch.optim.Optimizer.zero_grad", "?.zero_grad")


@RULE.on(Called, *STEPS)
def check(event: Called, review: Review) -> Iterator[Report]:
    step = stepped(event)
    if step is None:
        return
    optimizer, spelled = step
    loops = [run for run in event.context.loops if repeats(run)]
    if not loops:
        return
    earlier, later = around(event, loops[-1], review)
    backward = next((e for e in reversed(earlier) if isinstance(e, Backward)), None)
    if backward is None or backward.by_framework:
        return
    # A step under a condition may come once in the whole loop, as at the end of an epoch.
    is_each_time = encloses(event.context.branch, backward.context.branch)
    run = loops[-1] if is_each_time else loops[0]
    earlier, later = around(event, run, review)
    events = [*earlier, *later]
    if _may_be_cleared(event, optimizer, run, events):
        return
    name = dotted_text(event.site.source, spelled)
    is_statement = (bool(later) and isinstance(later[0], Discarded)) or event.name == STEPS[0]
    splice = line_after(event.site.source, event.site.node, f"{name}.zero_grad()")
    remedy = None
    if name and is_statement and splice is not None:
        remedy = Remedy(event.site.source, f"add `{name}.zero_grad()`", (splice,))
    yield Report(
        backward.site,
        "the gradients are never cleared in this loop, so each step applies all earlier ones too",
        f"call `{name or 'optimizer'}.zero_grad()` after each step",
        trail=[Step(event.site, "the optimizer steps here")],
        remedy=remedy,
    )


def _may_be_cleared(step: Called, optimizer: Value, run: Pass, events: list[Event]) -> bool:
    others: set[ir.Node] = set()  # calls that clear only another optimizer's parameters
    for event in events:
        if isinstance(event, Assigned) and event.value is optimizer:
            return True  # each iteration has an optimizer of its own
        if not isinstance(event, Called):
            continue
        if event.name in _CLEARS and _are_apart(step, event, events):
            others.add(event.site.node)
        elif event.name == _CLEARS[0] or _gets_state(event, optimizer):
            return True
    return any(node not in others for node in _clearing(code_of(run, events)))


def _clearing(code: list[ir.Node]) -> Iterator[ir.Node]:
    """What may clear gradients, also in arms that were not taken."""
    for call in calls_in(*code):
        name = last_name(call.func)
        if conventions.CLEARS_GRADIENTS.fits(name) or (
            name in _OVERWRITING and "grad" in names_in(call.func)
        ):
            yield call
    for target in targets_in(*code):
        if last_name(target.value if isinstance(target, ir.Subscript) else target) == "grad":
            if not isinstance(target, ir.Name):
                yield target


def _gets_state(event: Called, optimizer: Value) -> bool:
    if event.context.module or stepped(event):
        return False
    if event.modelled or conventions.KEEPS_GRADIENTS.fits(event.name):
        return False
    given = event.arguments.values()
    modules = (value for value in given if isinstance(value, Instance) and value.is_module)
    return any(is_handed(event, value) for value in (optimizer, *modules))


def _are_apart(step: Called, clearing: Called, events: list[Event]) -> bool:
    """Two optimizers that both step have weights of their own, unless these are known."""
    ours, theirs = _parameters(step), _parameters(clearing)
    if ours and theirs:
        return ours.isdisjoint(theirs)
    cleared = dotted_name(getattr(getattr(clearing.site.node, "func", None), "value", None))
    beside = (event for event in events if event.context.function is step.context.function)
    names = [dotted_name(found[1]) for found in map(stepped, (step, *beside)) if found]
    is_beside = clearing.context.function is step.context.function
    return is_beside and all(names) and cleared != names[0] and cleared in names


def _parameters(call: Called) -> set[object]:
    """What identifies each parameter of the call's optimizer; empty unless all are known."""
    found: set[object] = set()
    for group in call.state.parameters:
        if not isinstance(group, Tensor) or not group.members:
            return set()
        found.update(first_origin(member) for member in group.members)
    return found
