"""The project as the editor has it: the disk, with the open buffers laid over it."""

from __future__ import annotations

import json
from pathlib import Path
from typing import NamedTuple

from tensorlint.diagnostics import UnreadableError
from tensorlint.engine import cache
from tensorlint.engine.document import Document, NotebookDocument
from tensorlint.engine.index import own_settings
from tensorlint.engine.stack import deep_recursion
from tensorlint.project import resolver
from tensorlint.project.files import canonical
from tensorlint.server.callers import EditorWorkspace
from tensorlint.server.jobs import BOM, Buffer, Cell, Snapshot
from tensorlint.server.mending import mend
from tensorlint.server.parsing import BufferStore


class Typed(NamedTuple):
    """A buffer as it was typed, and with its broken statements replaced."""

    document: Document
    mended: Document  # the same object if nothing is broken, or nothing could be done
    doubtful: frozenset[int]


class View:
    """One project's. Its parsed files last from one snapshot to the next."""

    def __init__(self, cache_folder: Path | None) -> None:
        if cache_folder is not None:
            cache.prepare(cache_folder)
        self._cache_folder = cache_folder
        self._store = BufferStore(cache_folder)
        self._snapshot = Snapshot(-1, -1, ())
        self._saved = self.workspace = EditorWorkspace(cache_folder, self._store)
        self.typed: dict[Buffer, Typed] = {}

    def update(self, snapshot: Snapshot) -> None:
        if snapshot.revision == self._snapshot.revision:
            return
        resolver.forget()
        if snapshot.disk_revision != self._snapshot.disk_revision:
            self._saved = EditorWorkspace(self._cache_folder, self._store)
        self.typed = {each: self.typed.get(each) or self._read(each) for each in snapshot.buffers}
        self._store.keep_only([canonical(buffer.path) for buffer in snapshot.buffers])
        workspace = self._saved
        for buffer, (document, mended, _) in self.typed.items():
            # As in Jupyter and in `check`, a notebook's broken cell costs only itself.
            seen = document if buffer.is_notebook else mended
            if not self._is_saved(seen):
                workspace = workspace.editing(seen)
        self.workspace, self._snapshot = workspace, snapshot

    def _read(self, buffer: Buffer) -> Typed:
        try:
            document = _document(buffer)
        except UnreadableError:  # too large, which the check reports
            document = Document(buffer.path, "".join(cell.text for cell in buffer.cells))
        if not self._is_saved(document):
            self._store.follow(canonical(buffer.path))
        error = self._error_in(document)
        if error is not None and error.startswith("syntax error"):
            with deep_recursion():
                text, doubtful = mend(document.text, document.cell_starts)
            mended = Document(document.path, text, document.cell_starts)
            if self._error_in(mended) is None:
                return Typed(document, mended, doubtful)
        return Typed(document, document, frozenset())

    def _is_saved(self, document: Document) -> bool:
        saved = self._saved.document(canonical(document.path))
        return (saved.text, saved.cell_starts) == (document.text, document.cell_starts)

    def _error_in(self, document: Document) -> str | None:
        try:
            with deep_recursion():
                self._store.source(document.path, document.text)
        except UnreadableError as error:
            return error.message
        return None


def cache_folder_for(path: str) -> Path | None:
    """The one that `check` uses, unless that is only the editor's working directory."""
    root = own_settings(path).root
    is_marked = any(Path(root, mark).exists() for mark in ("pyproject.toml", ".git"))
    return Path(root, cache.FOLDER) if is_marked and Path(path).is_relative_to(root) else None


def _document(buffer: Buffer) -> Document:
    if not buffer.is_notebook:
        return Document(buffer.path, buffer.cells[0].text.removeprefix(BOM))
    notebook = {"cells": [*map(_as_stored, buffer.cells)]}
    return NotebookDocument(buffer.path, json.dumps(notebook).encode())


def _as_stored(cell: Cell) -> object:
    metadata = {"vscode": {"languageId": cell.language}}
    return {"cell_type": "code", "source": cell.text, "metadata": metadata}
