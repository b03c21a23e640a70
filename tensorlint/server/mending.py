"""Makes half-typed code parse, with every other line in its place.

Statements are told apart by their indentation, which survives a syntax error. A broken one gives
way to a line that makes unknown whatever it assigns, so that no stale fact is shown below it.
"""

from __future__ import annotations

import re
from bisect import bisect
from collections.abc import Iterator
from itertools import accumulate, pairwise, takewhile
from typing import NamedTuple

from tensorlint.engine.splice import split_lines
from tensorlint.syntax.errors import python_error
from tensorlint.syntax.limits import STRING

_UNKNOWN = "half_typed_"  # a name that nothing binds
_CLAUSE = re.compile(r"(?:elif|else|except|finally)\b")
_CLOSING = re.compile(r"[)\]}]")
_DEFINITION = re.compile(r"(?:async\s+)?(?:def|class)\b|@")
_FUNCTION = re.compile(r"(?:async\s+)?def\b|@")
_COMPOUND = re.compile(r"(?:async|def|class|if|for|while|with|try|match|case)\b|@")
_ENDS_HEADER = re.compile(r"[^#]*:\s*(?:#.*)?$", re.DOTALL)
_TARGETS = re.compile(
    r"(?:async\s+)?(?:def|class)\s+(\w+)|(?:async\s+)?for\s+([\w\s,()]+?)\s+in\b"
    r"|([\w.]+(?:\s*,\s*[\w.]+)*)\s*(?::[^=]+|[-+*/@%&|^]*)=(?!=)"
)
_STRING_OR_COMMENT = re.compile(rf"{STRING}|#[^\r\n]*")
_HOLDS_CODE = re.compile(r"\n[ \t]*(?:def|class) \w+[(:]")
_CLASS = re.compile(r"class\s+\w+")
_MOST_JOINED = 100  # lines in a bracket that are indented no more than its statement


class Mended(NamedTuple):
    text: str
    doubtful: frozenset[int]  # the lines of the functions that lost a statement, from 1


def mend(text: str, cell_starts: tuple[int, ...] = ()) -> Mended:
    mender = _Mender(split_lines(text))
    bounds = (*(start - 1 for start in cell_starts or (1,)), len(mender.lines))
    for start, end in pairwise(bounds):
        mender.block(range(start, end), "", None)
    return Mended("".join(mender.lines), frozenset(mender.doubtful))


class _Mender:
    def __init__(self, lines: list[str]) -> None:
        self.lines = lines
        self.doubtful: set[int] = set()
        self._quoted = _rows_in_strings("".join(lines))

    def block(self, rows: range, margin: str | None, function: range | None) -> None:
        """`margin` is that of the first statement unless given."""
        statements = list(self._statements(rows, margin))
        if margin is None and statements:
            margin = self._margin(statements[0].start)
        while statements:
            statement = self._whole(statements)
            if self._margin(statement.start) == margin and self._error(statement) is None:
                continue
            code = self._code(statement.start)
            scope = function or (statement if _FUNCTION.match(code) else None)
            if self._margin(statement.start) == margin and _COMPOUND.match(code):
                self._close_class_header(statement)
                for body in list(self._bodies(statement)):
                    self.block(body, None, scope)
                if self._error(statement) is None:
                    continue
            self._replace(statement, margin or "")
            self.doubtful.update(row + 1 for row in scope or range(statement.start, rows.stop))

    def _statements(self, rows: range, margin: str | None) -> Iterator[range]:
        starts: list[int] = []
        width = None if margin is None else len(margin)
        is_decorated = False
        for row in filter(self._code, rows):
            code, indent = self._code(row), len(self._margin(row))
            width = indent if width is None else width
            if not starts or (indent <= width and not _CLOSING.match(code)):
                is_part = _DEFINITION.match(code) if is_decorated else _CLAUSE.match(code)
                if not starts or not is_part:
                    starts.append(row)
                is_decorated = code.startswith("@")
        return (range(start, end) for start, end in pairwise((*starts, rows.stop)))

    def _whole(self, statements: list[range]) -> range:
        """Takes the first, and those after it that only go on with its bracket."""
        first = statements[0]
        for taken, last in enumerate(statements[:_MOST_JOINED], 1):
            joined = range(first.start, last.stop)
            error = self._error(joined)
            if error is None:
                del statements[:taken]
                return joined
            is_new = taken > 1 and _DEFINITION.match(self._code(last.start))
            if is_new or "never closed" not in error.msg:
                break
        return statements.pop(0)

    def _close_class_header(self, statement: range) -> None:
        """A half-typed base must not cost all the methods."""
        first, *rest = filter(self._code, statement)
        name = _CLASS.match(self._code(first))
        header = [first, *takewhile(lambda row: not _DEFINITION.match(self._code(row)), rest)]
        if name and not any(_ENDS_HEADER.match(self._code(row)) for row in header):
            self.lines[first] = f"{self._margin(first)}{name[0]}({_UNKNOWN}):\n"
            self.doubtful.update(row + 1 for row in statement)

    def _bodies(self, statement: range) -> Iterator[range]:
        """The lines between one header's colon and the next clause."""
        margin = self._margin(statement.start)
        start = None
        for row in filter(self._code, statement):
            code = self._code(row)
            if start is not None and self._margin(row) == margin and _CLAUSE.match(code):
                yield range(start, row)
                start = None
            if start is None and _ENDS_HEADER.match(code):
                start = row + 1
        if start is not None:
            yield range(start, statement.stop)

    def _replace(self, statement: range, margin: str) -> None:
        targets: list[str] = []
        for row in filter(self._code, statement):
            if match := _TARGETS.match(self._code(row)):
                targets += re.findall(r"[\w.]+", match[match.lastindex or 0])
                if match[1]:
                    break  # the rest are its own
        names = dict.fromkeys(name for name in targets if python_error(f"{name} = 0") is None)
        line = " = ".join((*names, _UNKNOWN))
        if re.match(r"return\b", self._code(statement.start)):
            line = f"return {_UNKNOWN}"
        self.lines[statement.start : statement.stop] = ["\n"] * len(statement)
        self.lines[statement.start] = f"{margin}{line}\n"

    def _error(self, statement: range) -> SyntaxError | None:
        code = "".join(self.lines[statement.start : statement.stop])
        return python_error(f"if 1:\n{code}" if self._margin(statement.start) else code)

    def _margin(self, row: int) -> str:
        """Indentation counts from the last form feed."""
        line = self.lines[row]
        return line[: len(line) - len(line.lstrip(" \t\f"))].rpartition("\f")[2]

    def _code(self, row: int) -> str:
        code = self.lines[row].lstrip(" \t\f").rstrip("\r\n")
        return "" if code.startswith("#") or row in self._quoted else code


def _rows_in_strings(text: str) -> set[int]:
    """Those that begin inside one, from 0."""
    strings = _long_strings(text, 0)
    if strings and (len(strings[-1][0]) < 6 or not strings[-1][0].endswith(strings[-1][0][:3])):
        # Quotes that are not closed yet turn all later strings inside out.
        stray = next((each for each in strings if _HOLDS_CODE.search(each[0])), strings[-1])
        strings[strings.index(stray) :] = _long_strings(text, stray.start() + 3)
    starts = list(accumulate(map(len, split_lines(text)), initial=0))
    spans = (range(bisect(starts, s.start()), bisect(starts, s.end() - 1)) for s in strings)
    return {row for rows in spans for row in rows}


def _long_strings(text: str, start: int) -> list[re.Match[str]]:
    found = _STRING_OR_COMMENT.finditer(text, start)
    return [match for match in found if match[0].startswith(('"""', "'''"))]
