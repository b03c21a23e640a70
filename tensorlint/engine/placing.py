"""Where a report stands, and the finding that it makes there."""

from __future__ import annotations

from collections.abc import Iterable

from tensorlint import ir
from tensorlint.diagnostics import Edit, Finding, Fix, Span, TrailStep
from tensorlint.facts.lineage import Site
from tensorlint.rules._core.report import Remedy, Report, Step
from tensorlint.rules._core.rule import Rule
from tensorlint.rules._queries.trails import spelling


def calls_below(site: Site, source: ir.Source | None) -> list[Site]:
    """From the site up its callers, as far as that file."""
    sites = [site]
    while sites[-1].source is not source and sites[-1].caller is not None:
        sites.append(sites[-1].caller)
    return sites


def line_to_change(report: Report) -> Site:
    """The op, unless its file was handed operands that were wrong already."""
    if report.written_at is not None and report.written_at.source is not report.site.source:
        return report.written_at
    makers = {call.source for made in report.operands_from for call in calls_below(made, None)}
    calls = calls_below(report.site, None)
    return next((call for call in calls if call.source in makers), report.site)


def finding_at(place: Site, rule: Rule, report: Report, calls: list[Site]) -> Finding:
    """`calls` lead to the place, outermost first."""
    is_at_op, grounds = place is report.site, report.grounds
    trail = [Step(call, f"{spelling(call)} is called") for call in calls]
    trail += report.trail
    if not is_at_op:
        trail.append(Step(report.site, "the fault is here"))
    trail += (Step(why.site, why.statement) for why in grounds if why.site)
    return Finding(
        rule.code,
        rule.name,
        "warning" if grounds else "error",
        place.source.path,
        span_of(place.source, (is_at_op and report.node) or place.node),
        report.message,
        report.hint,
        report.label,
        steps_of(trail),
        evidence=tuple(sorted({why.basis.value for why in grounds})),
    )


def line_of(site: Site) -> tuple[str, int]:
    return site.source.path, span_of(site.source, site.node).line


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


def fix_of(remedy: Remedy | None) -> Fix | None:
    if remedy is None:
        return None
    span = remedy.source.span
    edits = tuple(Edit(span(start, end), content) for start, end, content in remedy.splices)
    return Fix("safe" if remedy.is_safe else "unsafe", remedy.message, edits)


def steps_of(trail: Iterable[Step]) -> tuple[TrailStep, ...]:
    return tuple(dict.fromkeys(TrailStep(*line_of(site), message) for site, message in trail))
