"""What a report owes to options: their evidence, and silence where they contradict each other."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from itertools import islice

from tensorlint.events import Applied, Configured, Event, Failed
from tensorlint.facts.evidence import Basis, Evidence
from tensorlint.facts.lineage import Site
from tensorlint.facts.options import OPTION_BASES, option_evidence
from tensorlint.facts.tensor import Tensor
from tensorlint.facts.values import Const
from tensorlint.rules._core.report import Report
from tensorlint.rules._core.review import Review, values_in
from tensorlint.rules._core.rule import Rule
from tensorlint.rules._queries.lineage import ancestors

# Layout, device and gradient faults do not come of two options that fit badly together.
_WHATEVER_THE_OPTIONS = ("TNS1", "TNS2", "TNS4")
_SIZES = "TNS5"
_STEPS_BACK = 16


def with_options(rule: Rule, report: Report, event: Event, review: Review) -> Report:
    found = list(_choices_behind(report, review))
    if isinstance(event, Applied | Failed) and not rule.code.startswith(_WHATEVER_THE_OPTIONS):
        given = [value for argument in event.args.values() for value in values_in(argument)]
        found += filter(None, map(_from_file, given))
        for tensor in (value for value in given if isinstance(value, Tensor)):
            found += _options_behind(tensor, is_about_sizes=rule.code.startswith(_SIZES))
    return report._replace(evidence=[*report.evidence, *found])


def is_consistent(rule: Rule, report: Report, defied: Iterable[Evidence]) -> bool:
    """A run with one value of a file changed may have others changed to go with it."""
    return rule.code.startswith(_WHATEVER_THE_OPTIONS) or not any(
        why == other or (why.basis in OPTION_BASES and other.basis is Basis.CONFIGURATION)
        for other in defied
        for why in report.evidence
    )


def _from_file(value: object) -> Evidence | None:
    evidence = value.assumed or value.likely if isinstance(value, Const) else None
    return evidence if evidence and evidence.basis is Basis.CONFIGURATION else None


def _options_behind(tensor: Tensor, *, is_about_sizes: bool) -> Iterator[Evidence]:
    """A tensor names only the first option behind its shape, and none behind its bounds."""
    has_sizes, has_bounds = is_about_sizes and tensor.has_assumed_shape, tensor.bounds is not None
    for value in islice(ancestors(tensor), _STEPS_BACK) if has_sizes or has_bounds else ():
        for name, argument in value.origin.arguments.items() if value.origin else ():
            for number in values_in(argument):
                if isinstance(number, Const) and (evidence := option_evidence(number)):
                    is_size = type(number.value) is int and number.value in tensor.shape
                    if (has_sizes and is_size) or (has_bounds and name not in ("size", "shape")):
                        yield evidence


def _choices_behind(report: Report, review: Review) -> Iterator[Evidence]:
    """Of the options that chose what was called, on the way to the fault or to its values."""
    chosen = review.memo(_choices)
    for start in (report.site, *(step.site for step in report.trail)) if chosen else ():
        site: Site | None = start
        while site is not None:
            yield from chosen.get(site, ())
            site = site.caller


def _choices(review: Review) -> dict[Site, dict[Evidence, None]]:
    chosen: dict[Site, dict[Evidence, None]] = {}
    for event in review.of(Configured):
        chosen.setdefault(event.site, {})[event.evidence] = None
    return chosen
