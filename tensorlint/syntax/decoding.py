"""From a file's bytes to its text, as Python itself would read them."""

from __future__ import annotations

import codecs
import re
import tokenize
from typing import NamedTuple

from tensorlint.diagnostics import UnreadableError
from tensorlint.syntax.comments import lines_of, runs
from tensorlint.syntax.limits import check_size

_STRAY_BYTE = re.compile("[\udc80-\udcff]")  # as `surrogateescape` keeps it


class Decoded(NamedTuple):
    text: str  # with its own line ends, without the byte order mark
    encoding: str
    bom: bytes


def decode(data: bytes) -> Decoded:
    """Read a Python file. Raises `UnreadableError`."""
    check_size(len(data))
    # `tokenize` wants these lines in UTF-8, but Python lets them be in the declared encoding.
    head = [line.decode(errors="replace").encode() for line in data.splitlines(keepends=True)[:2]]
    try:
        encoding, read = tokenize.detect_encoding(iter(head).__next__)
        is_usable = b"# ".decode(encoding) == "# "  # not so in UTF-16, or what is not for text
        decoded = _decoded(data, codecs.lookup(encoding).name.removesuffix("-sig"))
    except (SyntaxError, LookupError, ValueError):
        is_usable = False
    if not is_usable:
        line = 1 if b"coding" in head[0] else 2
        why = "after a UTF-8 byte order mark" if data.startswith(codecs.BOM_UTF8) else "in Python"
        declaration = head[line - 1].decode("utf-8-sig").strip()[:80]
        raise UnreadableError(f"the encoding of `{declaration}` cannot be used {why}", line)
    if decoded.bom or b"coding" in b"".join(read):
        # Once told that a file is UTF-8, Python does not decode its comments.
        advice = "which is the declared encoding"
        return _checked(decoded, advice, comments_too=decoded.encoding != "utf-8")
    advice = "and no encoding is declared; save the file as UTF-8 or add a `# coding:` line"
    return _checked(decoded, advice)


def decode_utf8(data: bytes) -> Decoded:
    """Read a file whose format allows no other encoding. Raises `UnreadableError`."""
    return _checked(_decoded(data, "utf-8"), "the only encoding of this format")


def _decoded(data: bytes, encoding: str) -> Decoded:
    if b"\0" in data:
        lines = lines_of(data[: data.index(b"\0")].decode(errors="ignore"))
        message = "the file contains NUL bytes; if it is UTF-16 or UTF-32, save it as UTF-8"
        raise UnreadableError(message, len(lines), len(lines[-1]) + 1)
    bom = codecs.BOM_UTF8 if data.startswith(codecs.BOM_UTF8) else b""
    return Decoded(data[len(bom) :].decode(encoding, "surrogateescape"), encoding, bom)


def _checked(decoded: Decoded, advice: str, *, comments_too: bool = True) -> Decoded:
    if decoded.text.isascii() or not _STRAY_BYTE.search(decoded.text):
        return decoded
    lines = lines_of(decoded.text)
    ends = {} if comments_too else {run.lines[-1]: run.comment_start for run in runs(lines)}
    for number, line in enumerate(lines, 1):
        if stray := _STRAY_BYTE.search(line[: ends.get(number)]):
            byte, encoding = ord(stray[0]) & 0xFF, decoded.encoding.upper()
            message = f"byte 0x{byte:02x} is not valid {encoding}, {advice}"
            raise UnreadableError(message, number, stray.start() + 1)
    return decoded
