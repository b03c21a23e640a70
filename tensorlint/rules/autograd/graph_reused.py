"""`backward` runs through a graph that an earlier `backward` has freed.

The usual cause is a tensor that outlives its step with its graph: a hidden state that is carried
to the next batch, or a value that is computed from weights once and used in every step.

```python
rnn, state = nn.GRU(4, 8), None
for chunk in torch.randn(100, 5, 2, 4):
    out, state = rnn(chunk, state)
    out.sum().backward()  # expect: TNS406
```

Detach what is carried over, or compute it anew in each step:

```python
rnn, state = nn.GRU(4, 8), None
for chunk in torch.randn(100, 5, 2, 4):
    out, state = rnn(chunk, state)
    out.sum().backward()
    state = state.detach()
```

Limits: `retain_graph=True` is taken at its word. Ops that keep nothing, such as `+` and `cat`,
survive a second `backward`, and are left alone. The linter does not follow a state through code out
of sight, or one that only some steps detach or backpropagate. The guard names the line whose graph
was freed when `backward` fails.
"""

from collections.abc import Callable, Iterator
from functools import partial
from typing import NamedTuple

from tensorlint import ir
from tensorlint.events import Applied, Assigned, Backward, Called, Pass, encloses
from tensorlint.facts.evidence import Basis, Evidence
from tensorlint.facts.lineage import FUNCTION, JOIN, OPAQUE, Origin
from tensorlint.facts.tensor import Assumed, Tensor
from tensorlint.facts.values import Const, Value
from tensorlint.mentions import calls_in, last_name, names_in, targets_in
from tensorlint.rules._core.edits import written_operands
from tensorlint.rules._core.report import Mistake, Report, Step
from tensorlint.rules._core.review import Review, origins_in, values_in
from tensorlint.rules._core.rule import Rule
from tensorlint.rules._queries.gradients import descendants
from tensorlint.rules._queries.graphs import freed_for, is_renewed
from tensorlint.rules._queries.trails import subject
from tensorlint.rules._queries.training import around, code_of, tests_within

RULE = Rule("TNS406", "graph-reused", guard=True)

_GRAD = "torch.autograd.grad"
_REPEATS = Evidence(Basis.ONE_PATH, "the loop runs more than once")
_EARLIER_SWEEPS = 8  # that one `backward` is compared with


class _Sweep(NamedTuple):
    """One run of autograd, and the ops that it goes through."""

    event: Backward | Called
    start: Value
    steps: set[Origin]
    frees: bool


@RULE.on(Backward)
def check(event: Backward, review: Review) -> Iterator[Report]:
    sweeps = [
        each for each in review.memo(_sweeps) if each.event.context.entry is event.context.entry
    ]
    at = next((at for at, each in enumerate(sweeps) if each.event is event), None)
    if at is None:
        return
    own = sweeps[at]
    reports = (_after(other, own, review) for other in sweeps[:at][: -_EARLIER_SWEEPS - 1 : -1])
    report = next(filter(None, reports), None) or _in_every_pass(own, review)
    if report is not None:
        yield report


def _sweeps(review: Review) -> list[_Sweep]:
    found = [
        _Sweep(event, event.loss, _graph(event.loss), not event.retains_graph)
        for event in review.of(Backward)
        if not event.is_partial
    ]
    for call in review.keyed(Called, (_GRAD,)):
        given = call.arguments
        outputs, inputs = given.get(0, "outputs"), given.get(1, "inputs")
        flags = (given.get(3, "retain_graph"), given.get(4, "create_graph"))
        retains = any(flag is not None and getattr(flag, "value", True) for flag in flags)
        if isinstance(outputs, Tensor) and inputs and not retains and not given.more_keywords:
            starts = origins_in(inputs)
            onward = {step for start in starts for step in descendants(review, start)}
            found.append(_Sweep(call, outputs, _graph(outputs) & onward - set(starts), True))
    return sorted(found, key=lambda sweep: review.position(sweep.event))


def _sources(origin: Origin) -> list[Origin]:
    """Code out of sight may detach, as `repackage_hidden` does, but a loss function does not."""
    if origin.cut is not None or origin.op in (FUNCTION, "grad"):
        return []
    flowing = (value for value in origin.inputs if getattr(value, "grad", None) is not False)
    return [value.origin for value in flowing if value.origin is not None]


def _graph(loss: Value, ends_at: Callable[[Origin], bool] = lambda step: False) -> set[Origin]:
    found = [loss.origin] if loss.origin else []
    seen, is_tail = set(found), dict.fromkeys(found, True)
    for origin in found:
        if origin.op == OPAQUE and not is_tail[origin]:
            continue
        if ends_at(origin):
            continue
        for source in _sources(origin):
            if source not in seen:
                seen.add(source)
                found.append(source)
                # Only sums and means lie between a loss function and `backward`.
                is_tail[source] = is_tail[origin] and origin.op in _AFTER_LOSS
    return seen


_AFTER_LOSS = frozenset({"add", "mul", "div", "sum", "mean", "scale", JOIN})


def _after(first: _Sweep, second: _Sweep, review: Review) -> Report | None:
    there, here = first.event.context, second.event.context
    if not first.frees or first.event.site is second.event.site or there.speculative:
        return None
    if getattr(second.event, "by_framework", False) and _is_manual(first):
        return None  # a step that backpropagates by itself has switched the framework's off
    is_again = first.event.site.node is second.event.site.node
    for origin in sorted(first.steps & second.steps, key=lambda origin: -origin.time):
        op = review.event_of(origin)
        reason = op and freed_for(op)
        if op is None or reason is None:
            continue
        is_sure = encloses(there.branch, here.branch)
        if not is_sure and not (is_again and encloses(there.branch, op.context.branch)):
            return None
        if _stands_for_many(op, first) or not encloses(op.context.branch, there.branch):
            continue
        may_not_lead_back = partial(is_renewed, since=origin, harm=first.event, review=review)
        if any(origin not in _graph(each.start, may_not_lead_back) for each in (first, second)):
            return None
        if is_again:
            message = "this runs through the previous step's graph, which its backward has freed"
            hint = "call `.detach()` on the tensor that is carried from step to step"
        else:
            message = f"this runs through a graph that line {first.event.site.line} has freed"
            hint = "add the losses up for one `backward`, or `.detach()` what they share"
        trail = [Step(op.site, f"{subject(op)} is in both graphs")]
        trail.append(Step(first.event.site, "this frees what it kept"))
        doubts = [*(reason.assumed & Assumed.GRAD), *[_REPEATS] * is_again]
        return Report(second.event.site, message, hint, True, "", trail, evidence=doubts)
    return None


def _is_manual(sweep: _Sweep) -> bool:
    return last_name(getattr(sweep.event.site.node, "func", None)) == "manual_backward"


def _stands_for_many(op: Applied, sweep: _Sweep) -> bool:
    """An op in an earlier loop is one of many, and each `backward` may take another of them."""
    own, loops = op.context.loops, sweep.event.context.loops
    if not any(run not in loops and not run.unrolled for run in own):
        return False
    return own[: len(loops)] != loops or sweep.start.origin in origins_in(op.result)


def _in_every_pass(sweep: _Sweep, review: Review) -> Report | None:
    """An op that ran once before a loop, and that each `backward` in the loop runs through."""
    event = sweep.event
    loops = [run for run in event.context.loops if _counts_steps(run)]
    if not sweep.frees or not loops or tests_within(event, loops[-1]):
        return None
    run, steps = loops[-1], [sweep.start.origin] if sweep.start.origin else []
    outside = event.context.loops[: event.context.loops.index(run)]
    readers: dict[Origin, Applied | None] = dict.fromkeys(steps)  # the last op inside the loop
    for origin in steps:
        op = review.event_of(origin)
        if origin.op == JOIN or origin not in sweep.steps:
            continue
        reader = op if op is not None and run in op.context.loops else readers[origin]
        if op is not None and op.context.loops == outside[: len(op.context.loops)]:
            if (reason := freed_for(op)) is not None:
                if _is_replaced(origin, reader, sweep, run, review):
                    return None
                return Report(
                    event.site,
                    f"each step runs through {subject(op)} on line {op.site.line}, which ran only "
                    "once, and whose graph the first step frees",
                    "compute that inside the loop, or `.detach()` it if it is not to be trained",
                    True,
                    trail=[Step(op.site, "this runs before the loop")],
                    evidence=[*(reason.assumed & Assumed.GRAD), _REPEATS],
                    follows_from=[Mistake("grad", origin)],
                )
        for source in _sources(origin):
            if source not in readers:
                readers[source] = reader
                steps.append(source)
    return None


def _counts_steps(run: Pass) -> bool:
    """Over a list of tensors, each pass has a graph of its own."""
    items = values_in(run.iterable) if run.iterable is not None else []
    is_of_graphs = any(getattr(item, "grad", False) and item is not run.iterable for item in items)
    return not run.unrolled and not is_of_graphs


def _is_replaced(
    made: Origin, reader: Applied | None, sweep: _Sweep, run: Pass, review: Review
) -> bool:
    """Whether the loop may give the variable that brings the old graph in a new value."""
    earlier, later = around(sweep.event, run, review)
    code = code_of(run, [*earlier, *later])
    old = {step for step in descendants(review, made) if step in sweep.steps}
    old -= {o for e in earlier if isinstance(e, Applied | Called) for o in origins_in(e.result)} - {
        made
    }
    names = {
        last_name(event.site.node)
        for event in review.of(Assigned)
        if not old.isdisjoint(origins_in(event.value)) and run not in event.context.loops
    }
    for node, value in written_operands(reader) if reader is not None else ():
        if not isinstance(value, Const) and not old.isdisjoint(origins_in(value)):
            names.add(last_name(node))
    after = [event.site.node for event in later if isinstance(event, Assigned)]
    untaken = [
        target for target in targets_in(*code) if not any(target is e.site.node for e in earlier)
    ]
    if not (names - {""}).isdisjoint(names_in(*after, *untaken)):
        return True
    is_left = isinstance(getattr(run.site.node, "body", (None,))[-1], ir.Jump | ir.Return)
    return is_left or any(last_name(call.func) == "detach_" for call in calls_in(*code))
