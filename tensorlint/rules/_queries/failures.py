"""What the rules that word a failed op have in common."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence

from tensorlint import conventions, ir
from tensorlint.conventions import Convention
from tensorlint.events import Event, Failed
from tensorlint.facts.evidence import Evidence
from tensorlint.facts.failure import Fault
from tensorlint.facts.lineage import Origin, Site
from tensorlint.facts.shapes import Shape
from tensorlint.facts.tensor import Tensor
from tensorlint.mentions import calls_in, last_name, names_in
from tensorlint.rules._core.edits import holder_node, operand_node
from tensorlint.rules._core.report import Mistake, Remedy, Report, Step
from tensorlint.rules._queries.lineage import chain
from tensorlint.rules._queries.nesting import enclosing
from tensorlint.rules._queries.paths import are_related


def evidence_of(event: Failed, facets: int = 0) -> list[Evidence]:
    """What the failure rests on, given that these facets of its operands cause it."""
    failure = event.failure
    given = [evidence for operand in failure.operands for evidence in operand.assumed & facets]
    return [*given, failure.assumed] if failure.assumed else given


def is_guarded(event: Failed, about: Convention, source: ir.Source) -> bool:
    """Whether a condition that was not understood may keep these operands from the op.

    Imported code serves many kinds of argument, so any condition there counts. In the checked
    `source`, only one in the op's own function that is `about` this facet or an operand's values.
    """
    for test in tests_around(event):
        if test.source is not source and not _calls_either_way(test, event.site):
            return True
        if test.caller is event.site.caller:
            asked = _spelled_out(test, event)
            if about.fits_any(names_in(asked)) or _looks_at_operand(asked, event):
                return True
    return _is_chosen_twice(event)


def _calls_either_way(test: Site, failing: Site) -> bool:
    """Both arms make the very call that leads to the op, as a decorator's wrapper often does."""
    call = failing.caller
    while call is not None and call.caller is not test.caller:
        call = call.caller
    choice = enclosing(test.source, test.node)[-1:]
    if call is None or call.source is not test.source or not choice:
        return False
    arms = [getattr(choice[0], arm, ()) for arm in ("body", "orelse")]
    text = test.source.text_of
    return isinstance(choice[0], ir.If) and all(
        text(call.node) in map(text, calls_in(*arm)) for arm in arms
    )


def _is_chosen_twice(event: Failed) -> bool:
    """A setting that was known where it picked an operand, and is not where it picks the op."""
    open_tests = [test.node for test in tests_around(event)]
    if not open_tests:
        return False
    shared = enclosing(event.site.source, event.site.node)
    for operand in event.failure.operands:
        made = _maker(operand, "dtype" if event.failure.fault is Fault.DTYPE else "shape")
        around = enclosing(made.site.source, made.site.node) if made else ()
        choices = (n for n in around if isinstance(n, ir.If | ir.IfExp) and n not in shared)
        if are_related(open_tests, (choice.test for choice in choices)):
            return True
    return False


def _maker(tensor: Tensor, facet: str) -> Origin | None:
    return chain(tensor, lambda other: getattr(other, facet) == getattr(tensor, facet))[0].origin


def is_chosen_by_device(event: Failed, source: ir.Source) -> bool:
    """Whether imported code has one arm for each device, and the choice was not understood."""
    imported = (test for test in tests_around(event) if test.source is not source)
    return any(conventions.ASKS_DEVICE.fits_any(names_in(test.node)) for test in imported)


def is_under_test(event: Event, about: Convention) -> bool:
    return any(about.fits_any(names_in(test.node)) for test in tests_around(event))


def tests_around(event: Event) -> Iterator[Site]:
    branch = event.context.branch
    while branch is not None:
        if branch.test is not None:
            yield branch.test
        branch = branch.outer


def dtype_mistakes(operand: Tensor) -> list[Mistake]:
    """Any step since the operand got its dtype may be the one that another rule reports."""
    history = chain(operand, lambda other: other.dtype is operand.dtype)
    return [Mistake("dtype", link.origin) for link in history]


def is_placeholder(event: Failed, operand: Tensor, shapes: tuple[Shape, ...]) -> bool:
    """An attribute that starts as `torch.empty(0)` or the like is replaced out of sight."""
    entry = event.context.entry
    if entry is None or entry.owner is None:
        return False
    start = chain(operand, lambda other: other.rank == 1)[0]
    made = start.origin
    if start.shape not in shapes or start.is_parameter or made is None or made.inputs:
        return False
    places = enclosing(made.site.source, made.site.node)
    functions = [node.name for node in places if isinstance(node, ir.FunctionDef)]
    is_of_class = not functions and any(isinstance(node, ir.ClassDef) for node in places)
    return is_of_class or "__init__" in functions


def _looks_at_operand(test: ir.Node, event: Failed) -> bool:
    nodes = (operand_node(event, operand) for operand in event.failure.operands)
    names = {node.id for node in nodes if isinstance(node, ir.Name)}
    methods = (call.func for call in calls_in(test) if isinstance(call.func, ir.Attribute))
    return any(last_name(method.value) in names for method in methods)


def _spelled_out(test: Site, event: Failed) -> ir.Node:
    """The test, or for a flag what was last assigned to it."""
    asked, function = test.node, event.context.function
    if function is not None and isinstance(flag := test.node, ir.Name):
        for node in ir.walk(function.node):
            if isinstance(node, ir.Assign) and node.value and node.end <= flag.start:
                asked = node.value if flag.id in map(last_name, node.targets) else asked
    return asked


def failure_report(
    event: Failed,
    operand: Tensor,
    message: str,
    hint: str,
    *,
    evidence: Iterable[Evidence],
    trail: Sequence[Step],
    remedy: Remedy | None = None,
) -> Report:
    """Points at the argument at fault if it is on the call's first line, else at the call."""
    site, held = event.site, holder_node(event, operand)
    node = None
    if held is not None and held[0].start > site.node.start:
        is_same_line = "\n" not in site.source.text[site.node.start : held[0].end]
        node = held[0] if is_same_line else None
    return Report(site, message, hint, True, repr(operand), trail, remedy, node, evidence)
