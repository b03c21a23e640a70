"""The text of a script or a cell, and positions in it as the editor counts them.

pygls also ends lines at form feeds and Unicode's separators, which neither the protocol nor
Python does, so its copy of a document is not used.
"""

from __future__ import annotations

import re
from functools import cached_property
from itertools import accumulate, takewhile

from lsprotocol import types
from pygls.workspace import PositionCodec

from tensorlint.diagnostics import Edit, Span
from tensorlint.server.jobs import BOM

_LINE_END = re.compile(r"\r\n|\r|\n")


class Text:
    def __init__(self, item: types.TextDocumentItem, codec: PositionCodec) -> None:
        self.item = item
        self.uri = item.uri
        self._codec = codec

    def edited(self, change: types.TextDocumentContentChangeEvent, version: int) -> Text:
        text = change.text
        if isinstance(change, types.TextDocumentContentChangePartial):
            start, end = self._offset(change.range.start), self._offset(change.range.end)
            text = self.item.text[:start] + text + self.item.text[end:]
        item = types.TextDocumentItem(self.uri, self.item.language_id, version, text)
        return Text(item, self._codec)

    def position(self, line: int, column: int) -> types.Position:
        """Both count characters from 1. One past the end stands for the end."""
        if line > len(self._lines):
            return self.end_of(len(self._lines))
        before = self._lines[line - 1][: column - 1 + self._skipped(line - 1)]
        return types.Position(line - 1, self._codec.client_num_units(before))

    def end_of(self, line: int) -> types.Position:
        return types.Position(line - 1, self._codec.client_num_units(self._lines[line - 1]))

    def range(self, span: Span) -> types.Range:
        return types.Range(self.position(*span[:2]), self.position(*span[2:]))

    def whole_line(self, line: int) -> types.Range:
        return self.range(Span(line, 1, line, len(self.item.text) + 1))

    def place(self, position: types.Position) -> tuple[int, int]:
        """The inverse of `position`."""
        return position.line + 1, self._column(position) + 1 - self._skipped(position.line)

    def text_edit(self, edit: Edit) -> types.TextEdit:
        content, first_end = edit.content, _LINE_END.search(self.item.text)
        if first_end and "\r" not in content:
            content = content.replace("\n", first_end[0])
        return types.TextEdit(self.range(edit.span), content)

    @cached_property
    def _lines(self) -> list[str]:
        return _LINE_END.split(self.item.text)

    def _skipped(self, row: int) -> bool:
        return row == 0 and self.item.text.startswith(BOM)

    def _column(self, position: types.Position) -> int:
        line = self._lines[position.line] if position.line < len(self._lines) else ""
        ends = accumulate(map(self._codec.client_num_units, line))
        return sum(1 for _ in takewhile(lambda end: end <= position.character, ends))

    def _offset(self, position: types.Position) -> int:
        starts = [0, *(match.end() for match in _LINE_END.finditer(self.item.text))]
        if position.line >= len(starts):
            return len(self.item.text)
        return starts[position.line] + self._column(position)
