"""The closing lines of a run."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Sequence

from tensorlint.diagnostics import Finding
from tensorlint.engine.task import Report


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'s' * (number != 1)}"


def of_check(reports: Sequence[Report], *, fixed: bool) -> Iterator[str]:
    if repairs := _repairs(reports):
        yield f"Fixed {repairs}."
    severities = Counter(finding.severity for report in reports for finding in report.findings)
    found = " and ".join(counted(severities[kind], kind) for kind in sorted(severities))
    files = counted(sum(not report.errors for report in reports), "file")
    baselined = sum(report.baselined for report in reports)
    aside = f" ({baselined:,} in the baseline)" if baselined else ""
    yield f"Checked {files}: {found or 'no findings'}{aside}."
    if not fixed and (safe := _fixable(reports, "safe")):
        yield f"{safe:,} can be fixed with --fix."
    if unsafe := _fixable(reports, "unsafe"):
        yield f"{unsafe:,} can be fixed with --fix --unsafe-fixes, which may change results."


def of_gaps(gaps: Sequence[Finding]) -> str:
    counts = Counter(gap.code for gap in gaps)
    unread = counts.pop("configuration", 0)
    expired, unknown = counts.pop("expired", 0), counts.pop("unrecorded", 0)
    files = f", and did not read {counted(unread, 'configuration')}" if unread else ""
    lacking = f"{counted(unknown, 'unknown value')} and {expired:,} expired"
    advice = f" `tensorlint run --record` would help with {lacking}." * bool(unknown or expired)
    return f"Did not follow {counted(counts.total(), 'call')} with tensors{files}.{advice}"


def of_diff(reports: Sequence[Report]) -> Iterator[str]:
    yield f"Would fix {_repairs(reports) or 'nothing'}."
    if unsafe := _fixable(reports, "unsafe"):
        yield f"{unsafe:,} can be fixed with --unsafe-fixes, which may change results."


def _repairs(reports: Sequence[Report]) -> str:
    counts = [report.fixed for report in reports if report.fixed]
    return f"{counted(sum(counts), 'finding')} in {counted(len(counts), 'file')}" if counts else ""


def _fixable(reports: Sequence[Report], applicability: str) -> int:
    return sum(
        finding.fix is not None and finding.fix.applicability == applicability
        for report in reports
        for finding in report.findings
    )
