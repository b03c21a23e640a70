"""Parses a document. As in Jupyter, a notebook's cell with a syntax error costs only itself."""

from __future__ import annotations

from itertools import pairwise
from typing import TYPE_CHECKING

from tensorlint.diagnostics import UnreadableError
from tensorlint.engine.document import Document
from tensorlint.engine.splice import split_lines

if TYPE_CHECKING:
    from tensorlint import ir
    from tensorlint.project.store import IRStore


def parsed(document: Document, store: IRStore) -> tuple[ir.Source, list[UnreadableError]]:
    """The source, with broken cells left blank, and their errors. Raises `UnreadableError`."""
    path, starts = document.path, document.cell_starts
    try:
        return store.source(path, document.text, starts), []
    except UnreadableError:
        if not starts:
            raise
    lines = split_lines(document.text)
    errors = []
    for start, end in pairwise((*starts, len(lines) + 1)):
        cell = slice(start - 1, end - 1)
        try:
            store.source(path, "".join(lines[cell]))
        except UnreadableError as error:
            errors.append(UnreadableError(error.message, start + error.line - 1, error.column))
            lines[cell] = ["\n"] * (end - start)
    return store.source(path, "".join(lines), starts), errors
