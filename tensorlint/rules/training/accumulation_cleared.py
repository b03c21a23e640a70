"""`zero_grad` throws away gradients that no `step` has used.

Clearing on every micro-batch leaves only the last one of each accumulation. Clearing between
`backward` and `step` leaves nothing, and `step` then does nothing, in silence.

```python
def train(model, optimizer, batches):
    for i, (x, y) in enumerate(batches):
        optimizer.zero_grad()  # expect: TNS710
        F.cross_entropy(model(x), y).backward()
        if (i + 1) % 4 == 0:
            optimizer.step()
```

Clear after the step:

```python
def train(model, optimizer, batches):
    for i, (x, y) in enumerate(batches):
        F.cross_entropy(model(x), y).backward()
        if (i + 1) % 4 == 0:
            optimizer.step()
            optimizer.zero_grad()
```

Under Accelerate's `accumulate`, `zero_grad` acts only on the micro-batch that steps, so it must
come after `step`, not before `backward`.

Limits: clearing another model's gradients, as a GAN does, is left alone, and so is code that reads
or sets `.grad` itself. The guard follows each backward pass to the step that uses it, or the call
that clears it.
"""

from collections.abc import Iterator

from tensorlint import conventions, ir
from tensorlint.events import Backward, Called, Event, Pass, Skipped, encloses
from tensorlint.facts.values import Value
from tensorlint.mentions import dotted_name, last_name, names_in, targets_in
from tensorlint.rules._core.report import Report, Step
from tensorlint.rules._core.review import Review
from tensorlint.rules._core.rule import Rule
from tensorlint.rules._queries.nesting import code_around, enclosing
from tensorlint.rules._queries.training import (
    STEPS,
    around,
    code_of,
    groups_of,
    repeats,
    stepped,
    tests_within,
)

RULE = Rule("TNS710", "accumulation-cleared", guard=True)

_CLEARS = ("torch.optim.Optimizer.zero_grad", "torch.nn.Module.zero_grad", "?.zero_grad")


@RULE.on(Called, *STEPS)
def check(step: Called, review: Review) -> Iterator[Report]:
    found = stepped(step)
    if found is None or len(step.arguments.values()) > (
        1 if found[0] is step.arguments.get(0) else 2
    ):
        return  # a closure runs `backward` itself
    since: list[Event] = []
    for event in review.before(step):
        if isinstance(event, Backward):
            if not event.by_framework:
                yield from _judged(event, since[::-1], step, found, review)
            return
        since.append(event)


def _judged(
    backward: Backward,
    since: list[Event],
    step: Called,
    optimizer: tuple[Value, ir.Expr],
    review: Review,
) -> Iterator[Report]:
    def clears(events: list[Event]) -> list[Called]:
        calls = (event for event in events if isinstance(event, Called) and event.name in _CLEARS)
        return [call for call in calls if _clears(call, step, *optimizer)]

    others = (event for event in since if event.site.node is not backward.site.node)
    if any(map(_may_make_gradients, others)) or _handles_gradients(step):
        return
    is_stepped = any(_same(other, optimizer) for event in since if (other := stepped(event)))
    for clear in [] if is_stepped else clears(since):
        is_in_turn = backward.context.loops[: len(step.context.loops)] == step.context.loops
        if is_in_turn and encloses(clear.context.branch, step.context.branch):
            message = (
                "this clears the gradients between `backward` and `step`, so nothing is learnt"
            )
            yield _report(clear, backward, step, message, "clear them after the step")
            return
    if (first := _discarded(backward, step, optimizer, review)) is not None:
        message = (
            "this clears the gradients of one `backward` before the next, with no step between"
        )
        yield _report(first[1], first[0], step, message, "clear them only after a step")
        return
    run = next((run for run in reversed(backward.context.loops) if repeats(run)), None)
    if run is None or is_stepped:
        return
    earlier, later = around(backward, run, review)
    if _is_accumulating(backward, step, run, [*earlier, *later]):
        for clear in clears([*earlier, *later]):
            if _comes_with(clear, backward, run):
                message = "this clears every micro-batch but the last before the step"
                yield _report(clear, backward, step, message, "clear them only after a step")
                return
    for clear in clears(earlier):
        if (block := _accumulating_block(clear)) and block is _accumulating_block(step):
            message = "under `accumulate`, this clears all that has built up before the step"
            yield _report(clear, backward, step, message, "clear the gradients after the step")


def _discarded(
    backward: Backward, step: Called, optimizer: tuple[Value, ir.Expr], review: Review
) -> tuple[Backward, Called] | None:
    """An earlier `backward` of the same step, and what clears it. No other optimizer is about."""
    clear, here = None, backward.context
    calls = (call for call in review.keyed(Called, STEPS) if call.context.entry is here.entry)
    steps = filter(None, map(stepped, calls))
    for event in review.before(backward):
        there = event.context
        if there.loops != here.loops or stepped(event) or _may_make_gradients(event):
            return None
        if there.branch is not here.branch or there.function is not step.context.function:
            continue
        if isinstance(event, Called) and event.name in _CLEARS and _clears(event, step, *optimizer):
            clear = event
        elif isinstance(event, Backward):
            is_alone = all(_same(other, optimizer) for other in steps) and not event.is_partial
            return (
                (event, clear) if clear and is_alone and _is_plain(event, clear, review) else None
            )
    return None


def _is_plain(backward: Backward, clear: Called, review: Review) -> bool:
    """With a call in between, something may have read the gradients."""
    between = review.events[review.position(backward) : review.position(clear)]
    return all(event.context.function is clear.context.function for event in between) and not any(
        isinstance(event, Called) and not event.modelled for event in between
    )


def _report(clear: Called, backward: Backward, step: Called, message: str, hint: str) -> Report:
    trail = [Step(backward.site, "gradients are added here"), Step(step.site, "the step is here")]
    return Report(clear.site, message, hint, trail=trail)


def _same(one: tuple[Value, ir.Expr], other: tuple[Value, ir.Expr]) -> bool:
    return one[0] is other[0] or dotted_name(one[1]) == dotted_name(other[1])


def _clears(clear: Called, step: Called, optimizer: Value, spelled: ir.Expr) -> bool:
    cleared, method = clear.arguments.get(0), getattr(clear.site.node, "func", None)
    # One unknown stands for every item of a list of optimizers.
    is_spelled_alike = dotted_name(getattr(method, "value", None)) == dotted_name(spelled) != ""
    if cleared is optimizer:
        return is_spelled_alike or clear.modelled
    owners = [getattr(group, "members_of", None) for group in groups_of(step)]
    if owners:
        return all(owner is cleared for owner in owners)
    return is_spelled_alike and clear.context.function is step.context.function


def _may_make_gradients(event: Event) -> bool:
    if isinstance(event, Skipped):
        return not conventions.ONLY_LOOKS.fits(event.name)
    name = event.name if isinstance(event, Called) and not event.modelled else ""
    return conventions.DIFFERENTIATES.fits(name) and not (
        name in _CLEARS or conventions.KEEPS_GRADIENTS.fits(name)
    )


def _handles_gradients(step: Called) -> bool:
    """Code that reads or sets `.grad` may put the gradients aside, and bring them back."""
    return any(type(node) is ir.Attribute and node.attr == "grad" for node in code_around(step))


def _is_accumulating(backward: Backward, step: Called, run: Pass, events: list[Event]) -> bool:
    """Whether many passes of the loop, each with a `backward`, lead up to one step."""
    others = [event for event in events if event is not step and stepped(event)]
    if any(encloses(other.context.branch, backward.context.branch) for other in others):
        return False  # one optimizer steps each time, and another less often on purpose
    if run not in step.context.loops:
        is_outer = backward.context.loops[: len(step.context.loops)] == step.context.loops
        return is_outer and not others and "step" not in names_in(*code_of(run, events))
    own = tests_within(backward, run)
    if any(_is_periodic(test, step) for test in _tests_that_continue(backward, step)):
        return True
    return any(_is_periodic(test, step) for test in tests_within(step, run) if test not in own)


def _tests_that_continue(backward: Backward, step: Called) -> Iterator[ir.Expr]:
    """`if (i + 1) % n: continue`, between the two."""
    for node in code_around(step) if backward.site.source is step.site.source else ():
        if isinstance(node, ir.If) and backward.site.node.end <= node.start < step.site.node.start:
            if node.body and getattr(node.body[-1], "kind", "") == "continue":
                yield node.test


def _is_periodic(test: ir.Expr, step: Called) -> bool:
    asked = [test]
    flags = set(names_in(test))
    for node in code_around(step):
        if isinstance(node, ir.If) and node.test is test and isinstance(test, ir.Compare):
            resets = (inner for inner in node.body if isinstance(inner, ir.Assign))
            zeroed = (each for each in resets if getattr(each.value, "value", None) == 0)
            if flags & set(map(last_name, targets_in(*zeroed))):
                return True  # a count of micro-batches
        if isinstance(node, ir.Assign) and node.value and flags & set(map(last_name, node.targets)):
            asked += [node.value] if isinstance(node.value, ir.Compare | ir.BoolOp) else []
    if conventions.ACCUMULATES.fits_any(names_in(*asked)):
        return True
    return any(type(n) is ir.BinOp and n.op == "%" for root in asked for n in ir.walk(root))


def _comes_with(clear: Called, backward: Backward, run: Pass) -> bool:
    """Whether it runs whenever `backward` does: no test, `continue` or `return` parts the two."""
    if clear.context.loops != backward.context.loops:
        return False
    if not set(tests_within(clear, run)) <= set(tests_within(backward, run)):
        return False
    start = backward.site.node.end if backward.site.source is clear.site.source else 0
    jumps = (node for node in code_around(clear) if isinstance(node, ir.Jump | ir.Return))
    return not any(start <= jump.start < clear.site.node.start for jump in jumps)


def _accumulating_block(call: Called) -> ir.Node | None:
    """Accelerate's `with accelerator.accumulate(model)`, where only some calls take effect."""
    for node in reversed(enclosing(call.site.source, call.site.node)):
        if isinstance(node, ir.If):
            return None
        for item in node.items if isinstance(node, ir.With) else ():
            if last_name(getattr(item.context, "func", None)) == "accumulate":
                return node
    return None
