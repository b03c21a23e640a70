"""What happened in a loop, and the calls that training is made of."""

from __future__ import annotations

from collections import defaultdict
from itertools import takewhile

from tensorlint import conventions, ir
from tensorlint.events import Called, Event, Pass, Switched
from tensorlint.facts.lineage import JOIN, Site
from tensorlint.facts.tensor import Tensor
from tensorlint.facts.values import Seq, Value
from tensorlint.mentions import names_in
from tensorlint.rules._core.review import Review, values_in
from tensorlint.rules._queries.nesting import enclosing

MODULE_CALL = "torch.nn.Module.__call__"
TRAIN = "torch.nn.Module.train"
LOADER = "torch.utils.data.DataLoader"
DISTRIBUTED = "torch.nn.parallel.DistributedDataParallel"
STEPS = ("torch.optim.Optimizer.step", "torch.amp.GradScaler.step", "?.step")


def repeats(run: Pass) -> bool:
    """Whether the body runs again on the same objects, as it does not over a list of models."""
    items = (run.iterable.items if isinstance(run.iterable, Seq) else None) or ()
    has_objects = any(inner.has_identity for item in items for inner in values_in(item))
    return not run.unrolled or (len(items) > 1 and not has_objects)


def draws_batches(run: Pass) -> bool:
    """Whether the loop is over a data loader, or over something that is named as one."""
    loop = run.site.node
    return getattr(run.iterable, "library", "").endswith("DataLoader") or (
        isinstance(loop, ir.For) and conventions.LOADER.fits_any(names_in(loop.iterable))
    )


def around(event: Event, run: Pass, review: Review) -> tuple[list[Event], list[Event]]:
    """The events of one pass before and after `event`, each in order."""

    def is_inside(other: Event) -> bool:
        return run in other.context.loops

    earlier = list(takewhile(is_inside, review.before(event)))
    return earlier[::-1], list(takewhile(is_inside, review.after(event)))


def code_of(run: Pass, events: list[Event]) -> list[ir.Node]:
    """A loop and the functions that it ran, with the arms that were not taken."""
    functions = {event.context.function: None for event in events}
    called = (
        function.node
        for function in functions
        if function is not None and not _holds(function.scope.source, function.node, run)
    )
    return [run.site.node, *called]


def _holds(source: ir.Source, node: ir.Node, run: Pass) -> bool:
    return source is run.site.source and node.start <= run.site.node.start < node.end


def tests_within(event: Event, run: Pass) -> list[ir.Expr]:
    """The `if`s around an event, in a loop or in what it calls, even those of known outcome."""
    tests: list[ir.Expr] = []
    site: Site | None = event.site
    while site is not None and lies_within(site, run.site):
        around = (node for node in enclosing(site.source, site.node) if isinstance(node, ir.If))
        tests += (n.test for n in around if lies_within(site._replace(node=n), run.site))
        site = site.caller
    return tests


def lies_within(site: Site | None, outer: Site) -> bool:
    """Whether the place, or one of the calls that led there, is written inside `outer`."""
    while site is not None:
        if site.source is outer.source and outer.node.start <= site.node.start < outer.node.end:
            return True
        site = site.caller
    return False


def is_within(event: Event, call: Called) -> bool:
    """Whether the call led to the event. What gave it its arguments is outside."""
    site: Site | None = event.site
    while site is not None and site.node is not call.site.node:
        site = site.caller
    return site is not None


def groups_of(step: Called) -> list[Value]:
    """What the call's optimizer was given, with the parts of `[*a.parameters(), w]` apart."""
    groups, pending = [], list(step.state.parameters)
    for group in pending:
        is_joined = group.origin is not None and group.origin.op == JOIN
        if is_joined and group.origin and getattr(group, "members_of", None) is None:
            pending += group.origin.inputs
        else:
            groups.append(group)
    return groups


def weights_of(step: Called) -> list[Tensor] | None:
    """The parameters that the call's optimizer holds. None unless all are known."""
    found: list[Tensor] = []
    for group in groups_of(step):
        if not isinstance(group, Tensor) or not group.leaf:
            return None
        if group.members_of is not None and not group.members:
            return None
        found += group.members or (group,)
    return found or None


def stepped(event: Event) -> tuple[Value, ir.Expr] | None:
    """The optimizer that the event makes step, and the expression for it."""
    node = event.site.node
    if not isinstance(event, Called) or event.name not in STEPS or not isinstance(node, ir.Call):
        return None
    if not isinstance(node.func, ir.Attribute):
        return None
    receiver = ".".join(names_in(node.func.value))
    if event.name == STEPS[1] or (event.name == "?.step" and conventions.SCALER.fits(receiver)):
        optimizer = event.arguments.get(1)
        return (optimizer, node.args[0]) if optimizer is not None and node.args else None
    is_named_so = conventions.OPTIMIZER.fits(receiver)
    optimizer, is_bare = event.arguments.get(0), len(event.arguments.values()) == 1
    if optimizer is not None and (event.name == STEPS[0] or (is_named_so and is_bare)):
        return optimizer, node.func.value
    return None


def evaluation_calls(review: Review) -> dict[Switched, list[Called]]:
    """For each `eval()`, the calls of its module that are made in that mode."""
    calls: dict[Switched, list[Called]] = defaultdict(list)
    for call in review.keyed(Called, (MODULE_CALL,)):
        if call.state.mode is not None and call.state.mode.is_on:
            calls[call.state.mode].append(call)
    return calls


def is_handed(event: Called, value: Value) -> bool:
    """Whether code that is not in sight is given the object."""
    if event.modelled or event.name.startswith(("torch.", "builtins.")):
        return False
    given = (inner for argument in event.arguments.values() for inner in values_in(argument))
    return any(inner is value for inner in given)
