"""What text needs before it may reach a terminal: escaping, widths and colour."""

from __future__ import annotations

import os
import re
import unicodedata
from typing import TextIO

_STYLES = {
    "bold": "1",
    "dim": "2",
    "error": "1;31",
    "warning": "1;33",
    "note": "36",
    "add": "32",
    "remove": "31",
}
_DANGEROUS = r"[\x00-\x08\x0b\x0e-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]|\r(?!\n)"
# A CI runner obeys `##[name]` anywhere in a line, and `::name::` at its start.
_WORKFLOW_COMMAND = re.compile(r"(##(?=(?:vso)?\[)|^\s*:(?=:[A-Za-z-]+(?: .*)?::))")


def printable(text: str) -> str:
    """One line of inert text: control and invisible characters are spelled as Python escapes."""
    if not text.isprintable():
        text = "".join(map(_spell, text))
    return _WORKFLOW_COMMAND.sub(r"\1\\", text)


def patch_line(text: str) -> str:
    """Like `printable`, but keeps all that is harmless in a pipe, so that a patch still applies."""
    text = re.sub(_DANGEROUS, lambda match: _spell(match[0]), text)
    return _WORKFLOW_COMMAND.sub(r"\1\\", text)


def _spell(character: str) -> str:
    if character.isprintable() or unicodedata.category(character) == "Zs":
        return character
    return ascii(character)[1:-1]


def width(text: str) -> int:
    """The terminal cells that printable text takes."""
    if text.isascii():
        return len(text)
    from rich.cells import cell_len

    return cell_len(text)


def wants_colour(stream: TextIO) -> bool:
    if os.environ.get("NO_COLOR"):
        return False
    return bool(os.environ.get("FORCE_COLOR")) or is_terminal(stream)


def is_terminal(stream: TextIO) -> bool:
    return stream.isatty() and os.environ.get("TERM") != "dumb"


class Palette:
    def __init__(self, enabled: bool) -> None:
        self._enabled = enabled

    def __call__(self, style: str, text: str) -> str:
        return f"\x1b[{_STYLES[style]}m{text}\x1b[0m" if self._enabled and text else text
