"""Where the comments are, in code that may be broken or newer than this Python."""

from __future__ import annotations

import re
import tokenize
from collections.abc import Iterator
from contextlib import suppress
from typing import NamedTuple


class Run(NamedTuple):
    """Lines that a string or a backslash joins. Only the last can hold a comment."""

    lines: range
    comment_start: int | None = None  # in its line, from 0


def lines_of(text: str) -> list[str]:
    return re.split(r"\r\n?|\n", text)


def runs(lines: list[str]) -> Iterator[Run]:
    done = 0
    while done < len(lines):
        skipped, comment_start = done, None
        rest = (_tokenizable(lines[index]) for index in range(skipped, len(lines)))
        with suppress(tokenize.TokenError, SyntaxError, ValueError, SystemError):
            for token in tokenize.generate_tokens(rest.__next__):
                line = skipped + token.end[0]
                if token.type == tokenize.COMMENT:
                    comment_start = len(lines[line - 1]) - len(token.string)
                elif token.type in (tokenize.NL, tokenize.NEWLINE) and line > done:
                    yield Run(range(done + 1, line + 1), comment_start)
                    done, comment_start = line, None
        if done < len(lines):  # go on after the line that stopped it
            done += 1
            yield Run(range(done, done + 1))


def _tokenizable(line: str) -> str:
    """`tokenize` stops at a wrong margin or a surrogate, and warns of `\\{` in an f-string."""
    line = line.lstrip().replace("\\{", "_{").replace("\\}", "_}")
    return f"{line}\n".encode(errors="replace").decode()
