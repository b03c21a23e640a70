"""What a file's callers change in its findings, carried across an edit until they have run again.

An edit to a model makes every script that calls it stale, and running those can take many times
as long as the model alone.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from itertools import takewhile
from operator import eq

from tensorlint.diagnostics import Finding
from tensorlint.engine.document import Document
from tensorlint.engine.workspace import Workspace
from tensorlint.project.importers import Importers

_Key = tuple[str, str, int]


class EditorWorkspace(Workspace):
    without_callers: str | None = None  # a file that is checked as if nothing imported it

    def importers(self, path: str) -> Importers:
        return Importers({}) if path == self.without_callers else super().importers(path)


class CallersShare:
    def __init__(self, document: Document, alone: list[Finding], whole: list[Finding]) -> None:
        self._document = document
        self._added = [finding for finding in whole if finding not in alone]
        self._removed = {key_of(finding, document) for finding in alone if finding not in whole}

    def is_of(self, document: Document) -> bool:
        return document.text == self._document.text

    def applied(self, document: Document, alone: list[Finding]) -> list[Finding]:
        """`alone` are the findings of the edited document without its callers."""
        kept = [finding for finding in alone if key_of(finding, document) not in self._removed]
        moved = _line_mapping(self._document.lines, document.lines)
        return sorted([*kept, *self._carried(moved)], key=lambda finding: finding.span)

    def _carried(self, moved: Callable[[int], int]) -> Iterator[Finding]:
        for finding in self._added:
            line, end_line = moved(finding.span.line), moved(finding.span.end_line)
            if line and end_line:
                trail = (
                    step._replace(line=moved(step.line) or step.line)
                    if step.filename == finding.filename
                    else step
                    for step in finding.trail
                )
                span = finding.span._replace(line=line, end_line=end_line)
                yield replace(finding, span=span, trail=tuple(trail), fix=None)


def key_of(finding: Finding, document: Document) -> _Key:
    """What a finding is known by while the lines around it are edited."""
    return finding.code, document.line(finding.span.line), finding.span.column


def _line_mapping(old: Sequence[str], new: Sequence[str]) -> Callable[[int], int]:
    """Gives a line's new number, or 0 if it lies between the first change and the last."""
    head = _shared(old, new)
    tail = _shared(old[head:][::-1], new[head:][::-1])
    growth = len(new) - len(old)
    return lambda line: line if line <= head else line + growth if line > len(old) - tail else 0


def _shared(old: Sequence[str], new: Sequence[str]) -> int:
    return sum(takewhile(bool, map(eq, old, new)))
