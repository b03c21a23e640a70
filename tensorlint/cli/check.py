"""`tensorlint check`."""

from __future__ import annotations

import os
import sys
from argparse import Namespace
from collections.abc import Sequence
from pathlib import Path
from typing import TextIO

from tensorlint.cli import console, summary
from tensorlint.cli.progress import progress_bar
from tensorlint.diagnostics import Finding, UsageError
from tensorlint.engine import baseline, cache
from tensorlint.engine.check import options_for
from tensorlint.engine.discovery import find_files
from tensorlint.engine.document import MAX_NOTEBOOK_BYTES
from tensorlint.engine.run import check_all, fix_files
from tensorlint.engine.task import Report, Task
from tensorlint.output import render
from tensorlint.output.advice import bugs_first
from tensorlint.output.sources import display_path
from tensorlint.rules.catalogue import all_rules
from tensorlint.settings import UNREADABLE_FILE, Settings, named_codes, settings_for


def check(options: Namespace) -> int:
    if options.write_baseline is not None:
        baseline.check_writable(options.write_baseline)
    if options.stdin and sys.stdin is None:
        raise UsageError("standard input is closed")
    piped = sys.stdin.buffer.read(MAX_NOTEBOOK_BYTES + 1) if options.stdin else None
    tasks = _plan(options, piped)
    unwritten: dict[str, str] = {}
    with progress_bar(enabled=not options.quiet) as progress:
        if options.fix and not options.diff and piped is None:
            reports, unwritten = fix_files(tasks, options.jobs, progress)
        else:
            reports = check_all(tasks, options.jobs, progress)
    failed = any(report.errors for report in reports)

    if options.write_baseline is not None:
        unclean = False
        _write_baseline(options, reports, failed)
    elif options.diff:
        unclean = _show_diff(options, reports)
    elif options.fix and piped is not None:
        change = reports[0].change if reports else None
        with console.writing(sys.stdout) as stream:
            stream.buffer.write(piped if change is None else change.new)
        unclean = _show_findings(options, reports, sys.stderr)
    else:
        unclean = _show_findings(options, reports, sys.stdout)

    for path, reason in unwritten.items():
        console.warn(f"{display_path(path)}: not fixed: {reason}")
    for report in reports:
        for fault in report.errors:
            console.error(f"{display_path(report.path)}: internal error: {fault}")
    return 2 if failed else int(unclean and not options.exit_zero)


def _plan(options: Namespace, piped: bytes | None) -> list[Task]:
    def settings_with_flags(path: str) -> Settings:
        return settings_for(path).with_overrides(
            select=options.select,
            extend_select=options.extend_select,
            ignore=options.ignore,
            exclude=_anchored(options.exclude),
            extend_exclude=_anchored(options.extend_exclude),
            torch_version=options.torch_version,
        )

    if piped is None:
        files = find_files(options.paths, settings_with_flags, force_exclude=options.force_exclude)
    else:
        path = os.path.abspath(options.stdin_filename or "-")
        settings = settings_with_flags(path)
        files = {} if options.force_exclude and settings.excludes(path) else {path: settings}
    if not files:
        first = os.path.abspath(options.paths[0])
        options_for(settings_with_flags(first), first, recorded=False)  # refuses a wrong selector
        if not options.force_exclude:
            console.warn("no Python files or notebooks found")

    reading = options.baseline is not None and options.write_baseline is None
    accepted = baseline.read(options.baseline) if reading else {}
    fixing = options.fix or options.diff
    return [
        Task(
            path,
            options_for(settings, path, recorded=not options.no_recorded),
            cache_folder=None if options.no_cache else Path(settings.root, cache.FOLDER),
            data=piped,
            accepted=accepted,
            fix=("unsafe" if options.unsafe_fixes else "safe") if fixing else None,
            record=options.write_baseline is not None,
            gaps=options.gaps,
        )
        for path, settings in files.items()
    ]


def _anchored(patterns: list[str] | None) -> list[str] | None:
    """A path on the command line starts at the working directory, not at the project's root."""
    if patterns is None:
        return None
    return [
        os.path.abspath(pattern) if os.path.dirname(pattern.rstrip("/")) else pattern
        for pattern in patterns
    ]


def _show_findings(options: Namespace, reports: Sequence[Report], stream: TextIO) -> bool:
    findings = [finding for report in reports for finding in report.findings]
    quoted = {report.path: report.quoted for report in reports}
    with console.writing(stream):
        if options.statistics:
            from tensorlint.output import statistics

            statistics.write(findings, stream, as_json=options.output_format == "json")
        else:
            render(
                _arranged(options, findings),
                options.output_format,
                stream,
                read_line=lambda path, cell, line: quoted.get(path, {}).get((cell, line)),
            )
    if options.output_format == "sarif" and not options.statistics:
        from tensorlint.output.sarif import overflow

        if warning := overflow(findings):
            console.warn(warning)
    is_text = options.output_format in ("full", "concise")
    gaps = [gap for report in reports for gap in report.gaps]
    if gaps:
        with console.writing(stream if is_text else sys.stderr) as listing:
            render(gaps, "concise", listing)
    if is_text and not options.quiet:
        for line in summary.of_check(reports, fixed=options.fix):
            console.note(line)
        if options.gaps:
            console.note(summary.of_gaps(gaps))
    return any(_fails(options, report) for report in reports)


def _arranged(options: Namespace, findings: list[Finding]) -> list[Finding]:
    if options.output_format != "full":
        return findings
    asked_for = [*(options.select or ()), *(options.extend_select or ())]
    return bugs_first(findings, unfolded=named_codes(asked_for, all_rules()))


def _fails(options: Namespace, report: Report) -> bool:
    severities = {finding.severity for finding in report.findings}
    if severities != {"warning"}:
        return bool(severities)
    return (options.fail_on or settings_for(report.path).fail_on) == "warning"


def _show_diff(options: Namespace, reports: Sequence[Report]) -> bool:
    from tensorlint.output import diff

    with console.writing(sys.stdout) as stream:
        for report in reports:
            if report.change is not None:
                diff.write(report.path, *report.change, stream)
    unreadable = [f for report in reports for f in report.findings if f.code == UNREADABLE_FILE]
    with console.writing(sys.stderr) as stream:
        render(unreadable, "concise", stream)
    if not options.quiet:
        for line in summary.of_diff(reports):
            console.note(line)
    return bool(unreadable) or any(report.fixed for report in reports)


def _write_baseline(options: Namespace, reports: Sequence[Report], failed: bool) -> None:
    if failed:
        console.error(f"{options.write_baseline}: not written, since it would be incomplete")
        return
    baseline.write(options.write_baseline, {report.path: report.entries for report in reports})
    if not options.quiet:
        count = summary.counted(sum(len(report.entries) for report in reports), "finding")
        console.note(f"Wrote {count} to {options.write_baseline}.")
