"""Interpreting one file and letting the rules read what happened."""

from __future__ import annotations

from tensorlint import ir
from tensorlint.diagnostics import Edit, Finding, Fix, Span, TrailStep
from tensorlint.engine.notes import notes
from tensorlint.events import Failed
from tensorlint.facts.lineage import Site
from tensorlint.interpreter.entries import interpret
from tensorlint.project.resolver import Project
from tensorlint.rules._core.claims import Claim, claims_of, without_symptoms
from tensorlint.rules._core.report import Remedy, Report, Step
from tensorlint.rules._core.review import Review
from tensorlint.rules._core.rule import Rule
from tensorlint.rules._fixes.remedies import vetted
from tensorlint.rules.api._references import references
from tensorlint.rules.catalogue import all_rules


def analyse(
    source: ir.Source,
    project: Project,
    codes: frozenset[str],
    torch_version: tuple[int, int] | None,
) -> list[Finding]:
    """One finding for each rule and place, however many paths lead there."""
    rules = [rule for rule in all_rules() if rule.code in codes or rule.extras in codes]
    review = _review(source, project, torch_version)
    reported: dict[ir.Source, set[tuple[str, ir.Node]]] = {}

    def is_reported_there(rule: Rule, site: Site) -> bool:
        if site.source not in reported:
            theirs = claims_of(rules, _review(site.source, project, torch_version))
            reported[site.source] = {(c.rule.code, c.report.site.node) for c in theirs}
        return (rule.code, site.node) in reported[site.source]

    def belongs_here(claim: Claim) -> bool:
        rule, report, event = claim
        if report.is_extra and rule.extras not in codes:
            return False
        if report.site.source is source or not _is_of_imports_alone(report, source):
            return True
        # One mistake gives one finding, but a script's real arguments may be what shows it.
        fails_script = isinstance(event, Failed) and event.context.entry is None
        return fails_script and not is_reported_there(rule, report.site)

    findings: dict[tuple[Span, str], Finding] = {}
    claims = list(filter(belongs_here, claims_of(rules, review)))
    for rule, report, _ in without_symptoms(claims):
        finding = _finding(rule, report, review)
        if finding is not None:
            known = findings.setdefault((finding.span, rule.code), finding)
            if known.severity == "warning" and finding.severity == "error":
                findings[finding.span, rule.code] = finding
    return [findings[key] for key in sorted(findings)]


def reveal(source: ir.Source, project: Project) -> list[tuple[int, str]]:
    return notes(Review(source, interpret(source, project, all_assignments=True), None))


def _review(source: ir.Source, project: Project, torch_version: tuple[int, int] | None) -> Review:
    return Review(source, interpret(source, project), torch_version, references(source))


def calls_below(site: Site, source: ir.Source) -> list[Site]:
    """From the site up its callers, as far as the checked file."""
    sites = [site]
    while sites[-1].source is not source and sites[-1].caller is not None:
        sites.append(sites[-1].caller)
    return sites


def _is_of_imports_alone(report: Report, source: ir.Source) -> bool:
    """Whether the fault and all that led to it lie in the files that were called."""
    called = {site.source for site in calls_below(report.site, source)} - {source}
    return all(step.site.source in called for step in report.trail)


def _finding(rule: Rule, report: Report, review: Review) -> Finding | None:
    source, site, trail = review.source, report.site, list(report.trail)
    node = report.node or site.node
    if site.source is not source:
        call = calls_below(site, source)[-1]
        if call.source is not source:
            return None
        trail.append(Step(site, "the fault is here"))
        node = call.node
    grounds = report.grounds
    trail += (Step(why.site, f"assumes that {why.claim}") for why in grounds if why.site)
    steps = (
        TrailStep(
            step.site.source.path, span_of(step.site.source, step.site.node).line, step.message
        )
        for step in trail
    )
    return Finding(
        rule.code,
        rule.name,
        "warning" if grounds else "error",
        source.path,
        span_of(source, node),
        report.message,
        report.hint,
        report.label,
        tuple(dict.fromkeys(steps)),
        _fix(vetted(report.remedy, site, review), source),
        evidence=tuple(sorted({why.basis.value for why in grounds})),
    )


def span_of(source: ir.Source, node: ir.Node) -> Span:
    span = source.span(node.start, node.end)
    if isinstance(node, ir.Call) and isinstance(node.func, ir.Attribute):
        # In a chain written over several lines, the method's own line is where a `noqa` goes.
        method = source.span(node.func.end - len(node.func.attr), node.end)
        return method if method.line > span.line else span
    if isinstance(node, ir.FunctionDef | ir.ClassDef | ir.For | ir.While | ir.With | ir.If):
        first_line = source.text_of(node).splitlines()[0]
        return source.span(node.start, node.start + len(first_line))
    return span


def _fix(remedy: Remedy | None, source: ir.Source) -> Fix | None:
    if remedy is None:
        return None
    edits = tuple(Edit(source.span(start, end), content) for start, end, content in remedy.splices)
    return Fix("safe" if remedy.is_safe else "unsafe", remedy.message, edits)
