"""A script or a notebook as one text to analyse, and the way back to its cells and its bytes."""

from __future__ import annotations

import os
from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property

from tensorlint.diagnostics import Edit, Finding, Span, TrailStep, UnreadableError
from tensorlint.engine.splice import splice, split_lines
from tensorlint.syntax.decoding import decode
from tensorlint.syntax.limits import MAX_BYTES, check_size

MAX_NOTEBOOK_BYTES = 250_000_000  # outputs included; its code has the limit of a script


def is_notebook(path: str) -> bool:
    return path.lower().endswith(".ipynb")


def read_bytes(path: str) -> bytes:
    """The file's content, unless it is too large to be read at all."""
    limit = MAX_NOTEBOOK_BYTES if is_notebook(path) else MAX_BYTES
    try:
        with open(path, "rb") as file:
            size = os.fstat(file.fileno()).st_size
            if size <= limit:
                data = file.read() if size else file.read(limit + 1)  # a pipe has no size
                size = len(data)
    except OSError as error:
        raise UnreadableError(f"cannot be read: {error.strerror}") from None
    if size > limit and is_notebook(path):
        raise UnreadableError(f"a notebook of more than {limit // 1_000_000} MB ({size:,} bytes)")
    if not is_notebook(path):
        check_size(size)
    return data


def load(path: str, data: bytes) -> Script | NotebookDocument:
    """Decode a file's bytes. Raises `UnreadableError`."""
    return NotebookDocument(path, data) if is_notebook(path) else Script(path, data)


class Document:
    """Python source that is already text."""

    def __init__(self, path: str, text: str, cell_starts: tuple[int, ...] = ()) -> None:
        self.path = path
        self.text = text
        self.cell_starts = cell_starts

    @cached_property
    def lines(self) -> list[str]:
        return split_lines(self.text)

    def line(self, number: int) -> str:
        return self.lines[number - 1].rstrip("\r\n") if 0 < number <= len(self.lines) else ""

    def locate(self, line: int) -> tuple[int | None, int]:
        """The cell, and the line in it, that the user knows a line of `text` by."""
        return None, line

    def place(self, finding: Finding) -> Finding:
        """Move a finding from `text` to the positions that the user knows."""
        return finding

    def placed_steps(self, trail: Sequence[TrailStep]) -> tuple[TrailStep, ...]:
        steps = []
        for step in trail:
            if step.filename == self.path:
                cell, line = self.locate(step.line)
                step = step._replace(cell=cell, line=line)
            steps.append(step)
        return tuple(steps)


class Script(Document):
    def __init__(self, path: str, data: bytes) -> None:
        self._data = data
        self._decoded = decode(data)
        super().__init__(path, self._decoded.text)

    def with_edits(self, edits: Sequence[Edit]) -> bytes:
        return splice(self._data, self._decoded, edits)


class NotebookDocument(Document):
    def __init__(self, path: str, data: bytes) -> None:
        from tensorlint.syntax.notebook import read_notebook

        try:
            self._notebook = read_notebook(data)
        except MemoryError:
            raise UnreadableError("the notebook's JSON does not fit in memory") from None
        super().__init__(path, self._notebook.text, self._notebook.cell_starts)

    @cached_property
    def lines(self) -> list[str]:
        return split_lines(self._notebook.written_text)

    def with_edits(self, edits: Sequence[Edit]) -> bytes:
        return self._notebook.with_edits(edits)

    def locate(self, line: int) -> tuple[int | None, int]:
        return self._notebook.locate(line)

    def place(self, finding: Finding) -> Finding:
        cell, span = self._place_span(finding.span)
        fix = finding.fix
        if fix is not None:
            placed = [(*self._place_span(edit.span), edit.content) for edit in fix.edits]
            edits = tuple(Edit(edit_span, content) for _, edit_span, content in placed)
            # An edit has no cell of its own, so those that reach another cell cannot be shown.
            fix = fix._replace(edits=edits if all(row[0] == cell for row in placed) else ())
        return replace(
            finding, cell=cell, span=span, trail=self.placed_steps(finding.trail), fix=fix
        )

    def _place_span(self, span: Span) -> tuple[int | None, Span]:
        cell, line = self.locate(span.line)
        return cell, span._replace(line=line, end_line=line + span.end_line - span.line)
