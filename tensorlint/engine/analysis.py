"""Interpreting one file and letting the rules read what happened."""

from __future__ import annotations

from dataclasses import replace

from tensorlint import conventions, ir
from tensorlint.diagnostics import Fix
from tensorlint.engine.placing import calls_below, finding_at, fix_of, line_of, line_to_change
from tensorlint.engine.results import Found, Premise
from tensorlint.engine.uses import name_in_use, place_of
from tensorlint.events import Failed
from tensorlint.facts.lineage import Site
from tensorlint.facts.objects import Function
from tensorlint.interpreter.entries import interpret
from tensorlint.library.frameworks.pytest import is_test
from tensorlint.mentions import last_name, names_in
from tensorlint.project.files import text_digest
from tensorlint.project.resolver import Project
from tensorlint.rules._core.claims import Claim, claims_of, without_symptoms
from tensorlint.rules._core.report import Report
from tensorlint.rules._core.review import Review
from tensorlint.rules._fixes.remedies import vetted
from tensorlint.rules.api._references import references
from tensorlint.rules.catalogue import all_rules


def analyse(
    source: ir.Source,
    project: Project,
    codes: frozenset[str],
    torch_version: tuple[int, int] | None,
) -> list[Found]:
    """Each way to a fault that the file's run shows, here or in the files that it calls."""
    rules = [rule for rule in all_rules() if rule.code in codes or rule.extras in codes]
    review = Review(source, interpret(source, project), torch_version, references(source))

    def is_news(claim: Claim) -> bool:
        if claim.report.is_extra and claim.rule.extras not in codes:
            return False
        # Imported code answers for itself, but a program's real arguments may show a fault.
        fails_program = isinstance(claim.event, Failed) and _is_program(claim.event.context.entry)
        return fails_program or not _is_of_imports_alone(claim.report, source)

    ways: dict[object, Found] = {}
    for claim in without_symptoms(list(filter(is_news, claims_of(rules, review)))):
        if (found := _found(claim, review)) is not None:
            if claim.rule.extras in codes:  # every place is asked for, whatever callers pass
                found = found._replace(premise=None)
            finding = found.finding
            key = finding.filename, finding.span, finding.code, finding.severity
            ways.setdefault((*key, found.calls, found.premise), found)
    return list(ways.values())


def _is_program(entry: Function | None) -> bool:
    return entry is None or is_test(entry, None)


def _is_of_imports_alone(report: Report, source: ir.Source) -> bool:
    """Whether the fault and all that led to it lie in the files that were called."""
    called = {site.source for site in calls_below(report.site, source)} - {source}
    led_to_it = (*(step.site for step in report.trail), *report.operands_from)
    return bool(called) and all(site.source in called for site in led_to_it)


def _found(claim: Claim, review: Review) -> Found | None:
    rule, report, _ = claim
    source, place = review.source, line_to_change(report)
    call = calls_below(report.site, source)[-1]
    if call.source is not source:
        return None
    here = finding_at(call, rule, report, [])
    here = replace(here, fix=fix_of(vetted(report.remedy, report.site, review)))
    if place.source is source:
        return Found(
            here,
            premise=_premise(claim),
            is_risk=rule.is_risk,
            needs_half=report.needs_half,
            is_registered=report.needs_half and _enters_registry(source),
        )
    if report.needs_half:
        return None
    way = calls_below(report.site, None)
    calls = (way[way.index(place) + 1 :] if place in way else calls_below(place, None)[1:])[::-1]
    there = replace(finding_at(place, rule, report, calls), fix=_fix_in(place, claim, review))
    return Found(
        there,
        here,
        tuple(dict.fromkeys(line_of(site) for site in way[::-1] if site is not place))
        + ((source.path, here.span.line),) * (call is report.site),
        _premise(claim),
        _is_of_imports_alone(report, source),
        rule.is_risk,
        text_digest(place.source.text),
    )


def _enters_registry(source: ir.Source) -> bool:
    definitions = (node for node in source.body if isinstance(node, ir.FunctionDef | ir.ClassDef))
    decorators = (decorator for node in definitions for decorator in node.decorators)
    return conventions.ENTERS_REGISTRY.fits_any(names_in(*decorators))


def _fix_in(place: Site, claim: Claim, review: Review) -> Fix | None:
    """Never safe: the proofs read one file, and this code is known to have callers in others."""
    if not claim.rule.fixable:
        return None
    theirs = review.seen_from(place.source)
    for _, report, event in claims_of([claim.rule], theirs):
        if event is claim.event:
            remedy = vetted(report.remedy, report.site, theirs)
            return fix_of(remedy and remedy._replace(is_safe=False))
    return None


def _premise(claim: Claim) -> Premise | None:
    rule, _, event = claim
    entry = event.context.entry
    if not rule.unless or entry is None:
        return None
    decorators = (*entry.node.decorators, *(entry.owner.node.decorators if entry.owner else ()))
    if sum(isinstance(node, ir.Call) for node in decorators) > len(entry.switches):
        return None  # `@MODELS.register()`: its callers need not name it
    calls = calls_below(event.site, None)[:0:-1]
    inner = (last_name(getattr(call.node, "func", None)) for call in calls)
    names = dict.fromkeys(filter(None, (name_in_use(entry), entry.node.name, *inner)))
    return Premise(tuple(names), place_of(event.site), int(rule.unless))
