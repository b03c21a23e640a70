"""`check_file`: the one pipeline from a file's text to its findings."""

from __future__ import annotations

import os
from collections.abc import Mapping
from dataclasses import replace
from typing import NamedTuple

from tensorlint.diagnostics import Finding, TrailStep, UsageError
from tensorlint.engine import unused
from tensorlint.engine.document import Document
from tensorlint.engine.gathering import Gathering, distinct
from tensorlint.engine.index import own_settings
from tensorlint.engine.results import Found
from tensorlint.engine.results import Options as Options
from tensorlint.engine.torch_version import installed_torch_version
from tensorlint.engine.workspace import Workspace
from tensorlint.project.files import canonical
from tensorlint.recorded.format import read, record_near
from tensorlint.rules.catalogue import all_rules
from tensorlint.rules.meta.unused_suppression import RULE as UNUSED
from tensorlint.settings import Settings
from tensorlint.suppression import Suppressions

_MOST_OTHER_CALLS = 8


class Checked(NamedTuple):
    findings: list[Finding]  # at positions in the document's text
    calls: Mapping[Finding, list[tuple[str, int]]]  # the lines of other files that lead to each
    readable: bool
    broken_cells: int
    failures: list[tuple[str, Exception]]  # callers that could not be run, through our own fault


def options_for(settings: Settings, path: str, *, recorded: bool = True) -> Options:
    codes = settings.enabled_codes(all_rules(), path)
    version = settings.torch_version or installed_torch_version()
    return Options(codes, version, record=record_for(path) if recorded else "")


def record_for(path: str) -> str:
    """Raises `UsageError` for one that cannot be used: checking without it could pass wrongly."""
    record = record_near(os.path.dirname(canonical(path)))
    try:
        if record:
            read(record)
    except UsageError as error:
        raise UsageError(f"{error}; `tensorlint --no-recorded` goes on without it") from None
    return record


def check_file(document: Document, options: Options, workspace: Workspace) -> Checked:
    """The findings that are selected and not suppressed, in order of position.

    For a document that is not as it is on disk, pass `workspace.editing(document)`.
    """
    path = canonical(document.path)
    gathering = Gathering(path, document, options, workspace)
    run = gathering.run
    # A broken cell may open a string, so comments are read from the text that was parsed.
    suppressions = Suppressions(run.parsed_text or document.text, honour_noqa=options.honour_noqa)
    as_written = Suppressions(document.text, honour_noqa=options.honour_noqa)
    findings = [f for f in run.unreadable if not as_written.hides(f.code, f.name, f.span.line)]
    standing = list(gathering.standing_here())
    calls = {}
    for ways in distinct(f for f in standing if not _is_waived(f, options, workspace)):
        finding = ways[0].finding
        if not suppressions.hides(finding.code, finding.name, finding.span.line):
            # The file's own proof of a fix holds whichever caller shows the fault.
            fix = next((way.finding.fix for way in ways if not way.calls), None) or finding.fix
            findings.append(
                _named(
                    replace(finding, fix=fix, trail=_with_other_calls(ways, workspace)),
                    document.path,
                )
            )
            calls[findings[-1]] = [call for way in ways for call in way.calls]
    if UNUSED.code in options.codes and run.is_readable:
        needed = [*(found.finding for found in standing), *gathering.passing_through()]
        # Only running a rule tells whether its suppression is needed, even where the rule is
        # off. It runs apart, or its findings could stand in for those of a rule that is on.
        if others := unused.mentioned_codes(suppressions) - options.codes:
            apart = Gathering(path, document, options._replace(codes=others), workspace)
            needed += (
                *(found.finding for found in apart.standing_here()),
                *apart.passing_through(),
            )
        findings += unused.unused_suppressions(document, suppressions, needed)
    findings = [_named(finding, document.path) for finding in findings]
    findings.sort(key=lambda finding: (finding.span[:2], finding.code))
    return Checked(findings, calls, run.is_readable, run.broken_cells, gathering.failures)


def _is_waived(found: Found, options: Options, workspace: Workspace) -> bool:
    """Whether a comment at one of the calls, or `per-file-ignores` for its file, hides it."""
    code, name = found.finding.code, found.finding.name
    for path, line in found.calls:
        text = workspace.document(path).text
        if Suppressions(text, honour_noqa=options.honour_noqa).hides(code, name, line):
            return True
        if code in own_settings(path).ignored_in(all_rules(), path):
            return True
    return False


def _with_other_calls(ways: list[Found], workspace: Workspace) -> tuple[TrailStep, ...]:
    trail = ways[0].finding.trail
    others = dict.fromkeys(
        step
        for call in (way.at_call for way in ways[1:] if way.at_call)
        for step in workspace.document(call.filename).placed_steps(
            [TrailStep(call.filename, call.span.line, "this call leads there too")]
        )
    )
    shown = {step._replace(message="") for step in trail}
    more = [step for step in others if step._replace(message="") not in shown]
    return (*trail, *more[:_MOST_OTHER_CALLS])


def _named(finding: Finding, path: str) -> Finding:
    """With its file's name as the user gave it, which may lead through a link."""
    if finding.filename == path:
        return finding
    trail = (
        s._replace(filename=path) if s.filename == finding.filename else s for s in finding.trail
    )
    return replace(finding, filename=path, trail=tuple(trail))
