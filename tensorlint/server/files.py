"""The scripts and notebooks that are open in the editor."""

from __future__ import annotations

import os
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple
from urllib.parse import unquote

from lsprotocol import types
from pygls.uris import to_fs_path

from tensorlint.diagnostics import TrailStep
from tensorlint.project.files import canonical
from tensorlint.server.jobs import Buffer, Cell
from tensorlint.server.texts import Text


class OpenFile(NamedTuple):
    uri: str
    path: str
    texts: tuple[Text, ...]  # a notebook's cells; a script has one
    is_notebook: bool = False

    @property
    def buffer(self) -> Buffer:
        if not self.is_notebook:
            return Buffer(self.path, (Cell(self.texts[0].item.text),))
        cells = (Cell(text.item.text, text.item.language_id) for text in self.texts)
        return Buffer(self.path, tuple(cells), is_notebook=True)

    def text_of(self, cell: int | None) -> Text:
        return self.texts[(cell or 1) - 1]

    def cell_of(self, uri: str) -> int | None:
        uris = [key(text.uri) for text in self.texts]
        return uris.index(key(uri)) + 1 if self.is_notebook else None


def key(uri: str) -> str:
    """Editors do not always escape one address in the same way."""
    return unquote(uri)


def path_of(uri: str, folder: str) -> str:
    """A buffer that is no file lies in `folder`, so that it can import from the project."""
    path = to_fs_path(uri) if uri.startswith("file:") else None
    return path or os.path.join(folder, uri.replace("/", "-"))


class Places:
    """Where the editor should go for a step of a trail."""

    def __init__(self, files: Iterable[OpenFile]) -> None:
        self._open = {canonical(file.path): file for file in files}

    def of(self, step: TrailStep) -> types.Location:
        file = self._open.get(canonical(step.filename))
        if file is not None and (step.cell or 1) <= len(file.texts):
            if file.is_notebook == (step.cell is not None):
                text = file.text_of(step.cell)
                return types.Location(text.uri, text.whole_line(step.line))
        # The cells of a closed notebook have no address.
        start = types.Position(0 if step.cell else step.line - 1, 0)
        return types.Location(Path(step.filename).absolute().as_uri(), types.Range(start, start))
