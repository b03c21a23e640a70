"""Running one file by itself. What it finds may lie in the files that it calls."""

from __future__ import annotations

from dataclasses import replace

from tensorlint.diagnostics import Finding, Span, UnreadableError
from tensorlint.engine.cells import parsed
from tensorlint.engine.document import Document
from tensorlint.engine.results import Found, Options, Run, run_as_json, run_from_json
from tensorlint.engine.workspace import Analysis
from tensorlint.project.resolver import Project
from tensorlint.rules.meta.unreadable_file import RULE as UNREADABLE


def _run(document: Document, project: Project, options: Options) -> Run:
    from tensorlint.engine.analysis import analyse

    try:
        source, errors = parsed(document, project.store)
    except UnreadableError as error:
        return Run([], unreadable(document.path, error, options), is_readable=False)
    found = analyse(source, project, options.codes, options.torch_version)
    if not errors:
        return Run(found, [])
    findings = [each for error in errors for each in unreadable(document.path, error, options)]
    # A broken cell may hold a use that no proof has seen.
    return Run([*map(_without_safe_fix, found)], findings, True, len(errors), source.text)


RUN = Analysis("findings", _run, run_as_json, run_from_json)


def unreadable(path: str, error: UnreadableError, options: Options) -> list[Finding]:
    if UNREADABLE.code not in options.codes:
        return []
    span = Span(error.line, error.column, error.line, error.column + 1)
    return [Finding(UNREADABLE.code, UNREADABLE.name, "error", path, span, error.message)]


def _without_safe_fix(found: Found) -> Found:
    fix = found.finding.fix
    unsafe = fix and fix._replace(applicability="unsafe")
    return found._replace(finding=replace(found.finding, fix=unsafe))
