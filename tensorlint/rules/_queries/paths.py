"""Whether a path that makes an op fail can really be taken, and how to name it."""

from __future__ import annotations

from collections.abc import Iterable

from tensorlint import conventions, ir
from tensorlint.events import Failed, OnPath
from tensorlint.facts.evidence import Basis, Evidence
from tensorlint.facts.failure import Fault
from tensorlint.facts.predicates import Condition, Taken
from tensorlint.facts.sites import Site
from tensorlint.facts.sizes import Symbolic, names_of
from tensorlint.mentions import calls_in, dotted_name, last_name, names_in

_LONGEST_TEST = 50
# `if window.type() == image.type(): ...` picks the arm whose facts fit.
_COMPARES_TYPES = frozenset(
    {"type", "dtype", "device", "get_device", "is_floating_point", "__class__"}
)


def is_feasible(found: OnPath, source: ir.Source) -> bool:
    """Tests that are not understood may depend on each other, or on the facet at fault."""
    tests, later = ([taken.site.node for taken in each] for each in (found.condition, found.later))
    if are_related(tests, later) or _contradicts_itself(found.condition):
        return False
    if is_for_old_torch(taken.site for taken in found.condition):
        return False
    event, asked = found.event, set(names_in(*tests))
    imported = [taken.site.node for taken in found.condition if taken.site.source is not source]
    if "isinstance" in names_in(*imported):
        return False  # imported code serves many types, and this caller passes one
    fault = event.failure.fault if isinstance(event, Failed) else None
    operands = event.failure.operands if isinstance(event, Failed) else ()
    if fault is Fault.VIEW or fault is Fault.LEAF_IN_PLACE:
        return True
    if _asks_tensor(tests):
        return False
    if fault is Fault.DEVICE and conventions.ASKS_DEVICE.fits_any(asked):
        return False  # a GPU is taken to be there and chosen, on every test of it
    if fault is Fault.DEVICE or fault is Fault.NUMPY:
        if any(0 in operand.shape for operand in operands) and conventions.ASKS_SHAPE.fits_any(
            asked
        ):
            return False  # `if length > len(self.table): ...` replaces an empty one
        if any(operand.device_evidence for operand in operands):
            # `if self.use_gpu: mask = mask.cuda()` says that the GPU is not always there.
            if imported or conventions.ASKS_DEVICE.fits_any(asked):
                return False
        return not conventions.ASKS_DEVICE.fits_any(names_in(*later))
    # One option often picks a shape or dtype, and another the code that suits it.
    if later or imported or "len" in asked or conventions.HOLDS_SIZES.fits_any(asked):
        return False
    axes = (axis for operand in operands for axis in operand.shape if isinstance(axis, Symbolic))
    asks_size = fault is Fault.SHAPE and any(asked & names_of(axis) for axis in axes)
    if asks_size or conventions.ASKS_SHAPE.fits_any(asked):
        return False  # under `if n == 0:`, `n + 1` is 1
    return fault is not Fault.SHAPE or not any(operand.has_assumed_shape for operand in operands)


def is_for_old_torch(tests: Iterable[Site]) -> bool:
    """`if torch.__version__ == "1.1.0":` picks code that ops of today may well refuse."""
    for test in tests:
        if "__version__" in names_in(test.node):
            literals = (n.value for n in ir.walk(test.node) if isinstance(n, ir.Constant))
            if any(isinstance(text, str) and text.startswith(("0.", "1.")) for text in literals):
                return True
    return False


def _contradicts_itself(condition: Condition) -> bool:
    """`self.args.fast` is true in one method and false in another, where `args` was lost."""
    outcomes = {(dotted_name(taken.site.node), taken.outcome) for taken in condition}
    return any(name and (name, not outcome) in outcomes for name, outcome in outcomes)


def path_evidence(found: OnPath) -> list[Evidence]:
    tests = {taken.site.node: taken for taken in found.condition}
    return [] if found.is_sure else [_taking(taken) for taken in tests.values()]


def _taking(taken: Taken) -> Evidence:
    text = taken.site.source.text_of(taken.site.node)
    test = f"`{text}`" if len(text) <= _LONGEST_TEST and "\n" not in text else "this test"
    return Evidence(Basis.ONE_PATH, f"{test} is {str(taken.outcome).lower()}", taken.site)


def _asks_tensor(tests: list[ir.Node]) -> bool:
    if any(dotted_name(call.func) == "type" for call in calls_in(*tests)):
        return True
    read = (node for test in tests for node in ir.walk(test) if isinstance(node, ir.Attribute))
    return any(
        node.attr in _COMPARES_TYPES and not conventions.SETTINGS.fits(last_name(node.value))
        for node in read
    )


def are_related(tests: Iterable[ir.Node], others: Iterable[ir.Node]) -> bool:
    """`soft` and `options.soft_targets` may be one setting."""
    return not _topics(tests).isdisjoint(_topics(others))


def _topics(tests: Iterable[ir.Node]) -> set[str]:
    words = {word for name in names_in(*tests) for word in conventions.words(name)}
    return {
        w for w in words if not (conventions.SETTINGS.fits(w) or conventions.ASKS_NOTHING.fits(w))
    }
