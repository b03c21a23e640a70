"""What is known of a document's values, as plain data for `reveal` and the editor."""

from __future__ import annotations

from typing import NamedTuple

from tensorlint.diagnostics import Span, UnreadableError
from tensorlint.engine.cells import parsed
from tensorlint.engine.document import Document
from tensorlint.engine.explaining import Fact, facts_of
from tensorlint.engine.mismatches import mismatches
from tensorlint.engine.naming import Naming
from tensorlint.engine.notes import brief, describe
from tensorlint.engine.stack import deep_recursion
from tensorlint.facts.values import Const
from tensorlint.interpreter.revealing.given import Request, run_given
from tensorlint.interpreter.revealing.run import Revealing
from tensorlint.project.resolver import Project


class Hint(NamedTuple):
    span: Span  # of the target, in the document's text
    name: str
    text: str  # as `float32[B, T, C]`; empty unless something is known of a tensor or an array
    note: str  # the long form, for any value


class Explanation(NamedTuple):
    span: Span
    name: str
    note: str
    facts: tuple[Fact, ...]


def reveal(document: Document, project: Project, request: Request | None = None) -> Revealed:
    """Raises `UnreadableError`. An unsaved buffer needs `workspace.editing(document).project()`."""
    with deep_recursion():
        source, errors = parsed(document, project.store)
        run = Revealing(source, project)
        if request is None:
            run.run_file()
            return Revealed(run, errors, [])
        run_given(run, request)
        return Revealed(run, errors, mismatches(source, run.events))


class Revealed:
    """One run of a document. It stays valid while other files are checked."""

    def __init__(
        self, run: Revealing, broken_cells: list[UnreadableError], failures: list[tuple[int, str]]
    ) -> None:
        self.failures = failures  # the lines at which a request's inputs fail, and how
        self.broken_cells = broken_cells
        self._source = source = run.source
        self._naming = Naming(run)
        self._nodes = list(run.sightings)
        self.hints = []
        for node in sorted(run.targets.intersection(self._nodes), key=lambda node: node.start):
            name, value = source.text_of(node), self._naming.named(node)
            if name != "_" and not isinstance(value, Const) and (note := describe(value)):
                text = "" if node in run.in_comprehensions else brief(value)
                self.hints.append(Hint(source.span(node.start, node.end), name, text, note))

    def at(self, line: int, column: int) -> Explanation | None:
        """Of the innermost name, attribute or call at a position; both count from 1."""
        source = self._source
        around = [
            node
            for node in self._nodes
            if source.position(node.start) <= (line, column) < source.position(node.end)
        ]
        node = min(around, key=lambda node: node.end - node.start, default=None)
        if node is None:
            return None
        with deep_recursion():
            shown = self._naming.named(node)
            if not (note := describe(shown)):
                return None
            called, alone = self._naming.seen(node)
            facts = facts_of(shown, [each.value for each in (*called, *alone)])
        return Explanation(source.span(node.start, node.end), source.text_of(node), note, facts)
