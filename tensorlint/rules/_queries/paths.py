"""Whether a path that makes an op fail can really be taken, and how to name it."""

from __future__ import annotations

import builtins

from tensorlint import conventions
from tensorlint.events import Failed, OnPath
from tensorlint.facts.evidence import Basis, Evidence
from tensorlint.facts.failure import Fault
from tensorlint.facts.predicates import Condition, Taken
from tensorlint.facts.tensor import Assumed
from tensorlint.mentions import names_in

_LONGEST_TEST = 50
_EVERYWHERE = frozenset({*dir(builtins), "torch", "np", "get"})


def is_feasible(found: OnPath) -> bool:
    """Tests that are not understood may depend on each other, or on the facet at fault."""
    event = found.event
    chosen, later = _names(found.condition), _names(found.later)
    fault = event.failure.fault if isinstance(event, Failed) else None
    operands = event.failure.operands if isinstance(event, Failed) else ()
    if fault in (Fault.DEVICE, Fault.NUMPY):
        # `if self.use_gpu: mask = mask.cuda()` says that the GPU is not always there.
        is_assumed = any(operand.device_evidence for operand in operands)
        if conventions.ASKS_DEVICE.fits_any(later | chosen if is_assumed else later):
            return False
    elif fault is not Fault.VIEW:
        # One option often picks a shape or dtype, and another the code that suits it.
        if found.later or conventions.ASKS_SHAPE.fits_any(chosen):
            return False
        if any(operand.assumed & Assumed.SHAPE for operand in operands) and fault is Fault.SHAPE:
            return False
    return chosen.isdisjoint(later)


def path_evidence(found: OnPath) -> list[Evidence]:
    tests = {taken.site.node: taken for taken in found.condition}
    return [] if found.is_sure else [_taking(taken) for taken in tests.values()]


def _taking(taken: Taken) -> Evidence:
    text = taken.site.source.text_of(taken.site.node)
    test = f"`{text}`" if len(text) <= _LONGEST_TEST and "\n" not in text else "this test"
    return Evidence(Basis.ONE_PATH, f"{test} is {str(taken.outcome).lower()}", taken.site)


def _names(condition: Condition) -> set[str]:
    names = set(names_in(*(taken.site.node for taken in condition))) - _EVERYWHERE
    return {name for name in names if not conventions.SETTINGS.fits(name)}
