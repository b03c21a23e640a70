"""`check_file`: the one pipeline from a file's text to its findings."""

from __future__ import annotations

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import TYPE_CHECKING, NamedTuple

from tensorlint.diagnostics import Finding, Span, UnreadableError
from tensorlint.engine import unused
from tensorlint.engine.cells import parsed
from tensorlint.engine.document import Document
from tensorlint.engine.torch_version import installed_torch_version
from tensorlint.rules.catalogue import all_rules
from tensorlint.rules.meta.unreadable_file import RULE as UNREADABLE
from tensorlint.rules.meta.unused_suppression import RULE as UNUSED
from tensorlint.settings import Settings
from tensorlint.suppression import Suppressions

if TYPE_CHECKING:
    from tensorlint.project.store import IRStore

_FRAMES = 12_000  # lowering and the interpreter recurse as deep as the input limits allow


class Options(NamedTuple):
    """All that a file's findings depend on, apart from the files themselves."""

    codes: frozenset[str]
    torch_version: tuple[int, int] | None
    honour_noqa: bool = True


class Checked(NamedTuple):
    findings: list[Finding]  # at positions in the document's text
    dependencies: dict[str, str | None]
    readable: bool = True
    broken_cells: int = 0


def options_for(settings: Settings, path: str) -> Options:
    codes = settings.enabled_codes(all_rules(), path)
    return Options(codes, settings.torch_version or installed_torch_version())


def check_file(document: Document, options: Options, store: IRStore) -> Checked:
    """The findings that are selected and not suppressed, in order of position."""
    from tensorlint.engine.analysis import analyse
    from tensorlint.project.resolver import Project

    suppressions = Suppressions(document.text, honour_noqa=options.honour_noqa)

    def reported(errors: list[UnreadableError]) -> list[Finding]:
        found = (f for error in errors for f in unreadable(document.path, error, options))
        return [finding for finding in found if not _hidden(finding, suppressions)]

    with deep_recursion():
        try:
            source, errors = parsed(document, store)
        except UnreadableError as error:
            return Checked(reported([error]), {}, False)
        findings = reported(errors)
        project = Project(store)
        found = analyse(source, project, options.codes, options.torch_version)
        if errors:  # a broken cell may open a string, or hold a use that no proof has seen
            suppressions = Suppressions(source.text, honour_noqa=options.honour_noqa)
            found = [
                replace(f, fix=f.fix and f.fix._replace(applicability="unsafe")) for f in found
            ]
        findings += (finding for finding in found if not _hidden(finding, suppressions))
        if UNUSED.code in options.codes:
            # Only running a rule tells whether its suppression is needed, even where the rule is
            # off. It runs apart, or its findings could stand in for those of a rule that is on.
            if others := unused.mentioned_codes(suppressions) - options.codes:
                found += analyse(source, project, others, options.torch_version)
            findings += unused.unused_suppressions(document, suppressions, found)
    findings.sort(key=lambda finding: (finding.span[:2], finding.code))
    return Checked(findings, project.dependencies, broken_cells=len(errors))


def unreadable(path: str, error: UnreadableError, options: Options) -> list[Finding]:
    if UNREADABLE.code not in options.codes:
        return []
    span = Span(error.line, error.column, error.line, error.column + 1)
    return [Finding(UNREADABLE.code, UNREADABLE.name, "error", path, span, error.message)]


@contextmanager
def deep_recursion() -> Iterator[None]:
    limit = sys.getrecursionlimit()
    sys.setrecursionlimit(max(limit, _FRAMES))
    try:
        yield
    finally:
        sys.setrecursionlimit(limit)


def _hidden(finding: Finding, suppressions: Suppressions) -> bool:
    return suppressions.hides(finding.code, finding.name, finding.span.line)
