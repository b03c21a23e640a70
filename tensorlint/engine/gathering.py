"""The faults that stand in one file, from its own run and from those of its callers."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import replace

from tensorlint.diagnostics import Finding, Span
from tensorlint.engine.document import Document
from tensorlint.engine.refuting import half_precision_call, is_refuted
from tensorlint.engine.results import Found, Options
from tensorlint.engine.running import RUN
from tensorlint.engine.workspace import NotCachedError, Workspace
from tensorlint.project.files import text_digest


class Gathering:
    def __init__(
        self, path: str, document: Document, options: Options, workspace: Workspace
    ) -> None:
        self._path = path
        self._document = document
        self._options = options
        self._workspace = workspace
        self.run = workspace.result(RUN, path, options, document)
        self.failures: list[tuple[str, Exception]] = []  # callers that could not be run
        self._everything = [(path, found) for found in self.run.found]
        is_module = self.run.is_readable and path.endswith(".py")
        for caller in workspace.importers(path).callers(path) if is_module else ():
            try:
                theirs = workspace.result(RUN, caller, options).found
            except NotCachedError:
                raise
            except Exception as error:
                self.failures.append((caller, error))
            else:
                self._everything += ((caller, found) for found in theirs if found.calls)

    def standing_here(self) -> Iterator[Found]:
        """The file's own come first."""
        for origin, found in self._everything:
            here: Found | None
            if found.finding.filename == self._path:
                here = found if origin == self._path else self._received(origin, found)
            else:
                here = self._left_at_call(found) if origin == self._path else None
            if here is not None and here.needs_half:
                here = self._in_half_precision(here)
            if here is not None and not is_refuted(origin, found, self._options, self._workspace):
                yield here

    def passing_through(self) -> Iterator[Finding]:
        """Findings elsewhere, each at a line here whose comment would silence it."""
        for _, found in self._everything:
            for path, line in found.calls:
                if path == self._path:
                    yield replace(found.finding, span=Span(line, 1, line, 1))

    def _received(self, caller: str, found: Found) -> Found:
        finding = found.finding
        trail = self._workspace.document(caller).placed_steps(finding.trail)
        is_current = finding.fix is None or found.version == text_digest(self._document.text)
        fix = finding.fix if is_current else None
        return found._replace(finding=replace(finding, trail=trail, fix=fix))

    def _in_half_precision(self, found: Found) -> Found | None:
        call = half_precision_call(self._path, found.is_registered, self._options, self._workspace)
        finding = found.finding
        return call and found._replace(finding=replace(finding, trail=(call, *finding.trail)))

    def _left_at_call(self, found: Found) -> Found | None:
        """A file that does not count this one among its callers cannot report the fault."""
        target = found.finding.filename
        if found.at_call is None or self._path in self._workspace.importers(target).callers(target):
            return None
        if found.is_theirs:
            alone = self._workspace.result(RUN, target, self._options).found
            if _identity(found) in map(_identity, alone):
                return None
        return found._replace(finding=found.at_call, at_call=None, calls=())


def distinct(each_found: Iterable[Found]) -> list[list[Found]]:
    """The ways to each finding, one for a rule and place. The first is the one to show."""
    ways: dict[tuple[str, Span, str], list[Found]] = {}
    for found in each_found:
        ways.setdefault(_identity(found), []).append(found)
    # "May fail" adds nothing to "fails when called from there".
    shown = {
        key[:2] for key, group in ways.items() if any(w.calls and not w.is_risk for w in group)
    }
    return [
        sorted(group, key=lambda way: way.finding.severity != "error")
        for key, group in sorted(ways.items())
        if key[:2] not in shown or not all(way.is_risk for way in group)
    ]


def _identity(found: Found) -> tuple[str, Span, str]:
    return found.finding.filename, found.finding.span, found.finding.code
