"""What is known of a document's values, as plain data for `reveal` and the editor."""

from __future__ import annotations

from functools import cached_property
from typing import NamedTuple

from tensorlint import ir
from tensorlint.diagnostics import Span, UnreadableError
from tensorlint.engine.cells import parsed
from tensorlint.engine.document import Document
from tensorlint.engine.explaining import Fact, facts_of
from tensorlint.engine.notes import assigned_values, brief, describe, read_values
from tensorlint.engine.workspace import deep_recursion
from tensorlint.facts import sizes
from tensorlint.facts.values import Const, Value
from tensorlint.interpreter.entries import interpret
from tensorlint.project.resolver import Project
from tensorlint.rules._core.review import Review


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


def reveal(document: Document, project: Project) -> Revealed:
    """Raises `UnreadableError`. An unsaved buffer needs `workspace.editing(document).project()`."""
    with deep_recursion():
        source, errors = parsed(document, project.store)
        events = interpret(source, project, all_assignments=True)
        return Revealed(Review(source, events, None), errors)


class Revealed:
    """One run of a document. It stays valid while other files are checked."""

    def __init__(self, review: Review, broken_cells: list[UnreadableError]) -> None:
        self.broken_cells = broken_cells
        self._review = review
        self._names = sizes.names_so_far()
        self._assigned = assigned_values(review)
        source = review.source
        self.hints = [
            Hint(source.span(node.start, node.end), name, brief(value), note)
            for node, value in sorted(self._assigned.items(), key=lambda pair: pair[0].start)
            if (name := source.text_of(node)) != "_"
            and not isinstance(value, Const)
            and (note := describe(value))
        ]

    def at(self, line: int, column: int) -> Explanation | None:
        """Of the innermost name, attribute or call at a position; both count from 1."""
        source = self._review.source
        with sizes.named_as(self._names), deep_recursion():
            around = [
                node
                for node in self._values
                if source.position(node.start) <= (line, column) < source.position(node.end)
            ]
            node = min(around, key=lambda node: node.end - node.start, default=None)
            if node is None or not (note := describe(self._values[node])):
                return None
            span = source.span(node.start, node.end)
            return Explanation(span, source.text_of(node), note, facts_of(self._values[node]))

    @cached_property
    def _values(self) -> dict[ir.Node, Value]:
        return read_values(self._review) | self._assigned
