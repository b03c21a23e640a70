"""Parses an edited buffer again only where it changed."""

from __future__ import annotations

import re
from collections.abc import Collection
from dataclasses import fields
from functools import lru_cache
from itertools import pairwise
from operator import attrgetter
from pathlib import Path
from typing import Any

from tensorlint import ir
from tensorlint.diagnostics import UnreadableError
from tensorlint.project.files import canonical
from tensorlint.project.store import IRStore
from tensorlint.syntax.errors import python_error
from tensorlint.syntax.limits import check_size
from tensorlint.syntax.parse import parse

_DEFINITION = re.compile(r"^(?:(@)|def\s|class\s|async\s+def\s)", re.MULTILINE)
_TEXTS_KEPT = 3  # of one buffer: as typed, as mended, and one for an undo
_FIELDS = {kind: attrgetter(*(field.name for field in fields(kind))) for kind in ir.NODE_TYPES}


class BufferStore(IRStore):
    """Keeps only the latest texts of an edited buffer, and writes none of them to disk."""

    def __init__(self, cache_dir: Path | None) -> None:
        super().__init__(cache_dir)
        self._parsers: dict[str, _Parser] = {}

    def follow(self, path: str) -> None:
        """A buffer stays followed once saved, or every autosave would be kept."""
        if path not in self._parsers:
            self._parsers[path] = _Parser()

    def keep_only(self, paths: Collection[str]) -> None:
        self._parsers = {path: parser for path, parser in self._parsers.items() if path in paths}

    def source(self, path: str, text: str, cell_starts: tuple[int, ...] = ()) -> ir.Source:
        parser = self._parsers.get(canonical(path))
        if parser is None:
            return super().source(path, text, cell_starts)
        body = parser.body(text)
        if isinstance(body, UnreadableError):
            raise UnreadableError(body.message, body.line, body.column)
        return ir.Source(path, text, body, cell_starts)


class _Parser:
    def __init__(self) -> None:
        self._pieces: dict[str, tuple[int, ir.Block]] = {}  # by text: where it was, and its IR
        self.body = lru_cache(_TEXTS_KEPT)(self._body)

    def _body(self, text: str) -> ir.Block | UnreadableError:
        try:
            check_size(len(text.encode(errors="replace")))
            body = self._in_pieces(text)
            return parse(text) if body is None else body
        except UnreadableError as error:  # a copy, without the frames that the traceback holds
            return UnreadableError(error.message, error.line, error.column)

    def _in_pieces(self, text: str) -> ir.Block | None:
        """None if only a whole parse can tell, as after a cut inside a string.

        Raises `UnreadableError`.
        """
        pieces: dict[str, tuple[int, ir.Block]] = {}
        body: list[ir.Stmt] = []
        for start, end in pairwise((*_cuts(text), len(text))):
            piece = text[start:end]
            try:
                was_at, block = pieces.get(piece) or self._pieces.get(piece) or (0, parse(piece))
            except UnreadableError as error:
                if not error.message.startswith("syntax error") or "triple" in error.message:
                    return None
                first, last = text.count("\n", 0, start), text.count("\n", 0, end)
                native = python_error(text)
                if native is not None and first < (native.lineno or 0) <= last:
                    parse("\n" * first + piece)  # raises again, with the file's line numbers
                return None
            if start != was_at:
                block = _moved(block, start - was_at)
            pieces[piece] = start, block
            body += block
        self._pieces = pieces
        return tuple(body)


def _cuts(text: str) -> list[int]:
    """Before each definition at the top level."""
    cuts = [0]
    is_decorated = False
    for match in _DEFINITION.finditer(text):
        if match.start() and not is_decorated:
            cuts.append(match.start())
        is_decorated = bool(match[1])
    return cuts


def _moved(value: Any, distance: int) -> Any:
    """A copy, since nodes are shared with earlier results."""
    kind = type(value)
    if kind is tuple:
        return tuple([_moved(item, distance) for item in value])
    if kind not in _FIELDS:
        return value
    start, end, *rest = _FIELDS[kind](value)
    return kind(start + distance, end + distance, *[_moved(item, distance) for item in rest])
