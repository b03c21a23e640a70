"""Puts edits into a script's original bytes, so that no other byte changes."""

from __future__ import annotations

import codecs
import io
import re
from collections.abc import Iterable
from itertools import accumulate
from typing import TYPE_CHECKING

from tensorlint.diagnostics import Edit

if TYPE_CHECKING:
    from tensorlint.syntax.decoding import Decoded

_LINE_END = re.compile(r"\r\n|\r|\n")


def split_lines(text: str) -> list[str]:
    """Lines as Python counts them, with their ends: `str.splitlines` breaks at form feeds too."""
    return io.StringIO(text, newline="").readlines()


def splice(data: bytes, decoded: Decoded, edits: Iterable[Edit]) -> bytes:
    """Apply edits that do not overlap. Raises `UnicodeError` if the encoding cannot hold them."""
    text, encoding = decoded.text, decoded.encoding
    line_starts = [0, *accumulate(map(len, split_lines(text)))]
    first_end = _LINE_END.search(text)
    newline = first_end[0] if first_end else "\n"
    measure = codecs.getincrementalencoder(encoding)("surrogateescape").encode

    pieces, expected = [decoded.bom], []
    position, offset = 0, len(decoded.bom)
    for span, content in sorted(edits, key=lambda edit: edit.span):
        start = line_starts[span.line - 1] + span.column - 1
        end = line_starts[span.end_line - 1] + span.end_column - 1
        if "\r" not in content:  # otherwise it quotes the file, in the file's own line ends
            content = content.replace("\n", newline)
        kept = len(measure(text[position:start]))
        pieces += [data[offset : offset + kept], content.encode(encoding, "surrogateescape")]
        expected += [text[position:start], content]
        position, offset = end, offset + kept + len(measure(text[start:end]))
    result = b"".join([*pieces, data[offset:]])
    written = result[len(decoded.bom) :].decode(encoding, "surrogateescape")
    if written != "".join([*expected, text[position:]]):
        raise UnicodeError(f"{encoding} text cannot be edited in place")
    return result
