"""Comments that hide findings: `noqa`, and `tensorlint: ignore[...]`."""

from __future__ import annotations

import re
from collections.abc import Iterator
from functools import cached_property
from itertools import takewhile
from typing import NamedTuple

from tensorlint.diagnostics import Span
from tensorlint.syntax.comments import Run, lines_of, runs

# What flake8 looks for, in strings too. After `noqa` anything but its list of codes means all.
_FLAKE8_LINE = re.compile(r"# noqa(?::\s?([a-z]+[0-9]+(?:[,\s]*[a-z]+[0-9]+)*))?", re.IGNORECASE)
_FLAKE8_FILE = re.compile(r"\s*# flake8[:=]\s*noqa", re.IGNORECASE)
# Our own reading adds names, freer spacing, lower case, and several directives on a line.
_CODE = r"(?:[A-Z]+[0-9]+|TNS\b)"
_NAME = r"[a-z][a-z0-9]*(?:-[a-z0-9]+)+"
_DIRECTIVE = rf"""(?ix)
    \#\s* (?: (?P<owner> flake8 | tensorlint ) \s*[:=]\s* )? noqa \b
        (?: \s*:\s* (?P<codes> {_CODE} (?: [,\s]+ {_CODE} | \s*,\s* {_NAME} )*
                             | {_NAME} (?: \s*,\s* (?: {_CODE} | {_NAME} ) )* ) )?
  | \#\s* tensorlint \s*:\s* (?P<ignore> ignore ) (?: \s*\[ (?P<names> [^]\#]* ) \] | (?![\w[-]) )
"""
_MARK = re.compile("noqa|tensorlint", re.IGNORECASE)


class Directive(NamedTuple):
    span: Span
    lines: range | None  # None: the whole file
    selectors: tuple[str, ...] | None  # codes, prefixes and names; None: every rule
    shared: bool  # other linters read it too

    def names(self, code: str, name: str) -> bool:
        return any(selects(selector, code, name) for selector in self.selectors or ())

    def hides(self, code: str, name: str) -> bool:
        return self.selectors is None or self.names(code, name)


def selects(selector: str, code: str, name: str) -> bool:
    """Whether one entry of a directive stands for this rule."""
    prefix = selector.upper()
    return selector.lower() == name or (prefix.startswith("TNS") and code.startswith(prefix))


class Suppressions:
    """The directives of one file. The text is scanned at the first question."""

    def __init__(self, text: str, *, honour_noqa: bool = True) -> None:
        self._text = text
        self._honour_noqa = honour_noqa

    def hides(self, code: str, name: str, line: int) -> bool:
        by_directive = any(directive.hides(code, name) for directive in self.covering(line))
        return by_directive or self.flake8_hides(code, line)

    def flake8_hides(self, code: str, line: int) -> bool:
        prefixes = self._flake8_prefixes
        return self._honour_noqa and (None in prefixes or code.startswith(prefixes.get(line, ())))

    def covering(self, line: int) -> list[Directive]:
        return [*self._by_line.get(line, ()), *self._by_line.get(None, ())]

    @cached_property
    def directives(self) -> list[Directive]:
        found = (each for lines, start in self._marked for each in self._read(lines, start))
        return [directive for directive in found if self._honour_noqa or not directive.shared]

    @cached_property
    def _by_line(self) -> dict[int | None, list[Directive]]:
        index: dict[int | None, list[Directive]] = {}
        for directive in self.directives:
            for line in directive.lines or (None,):
                index.setdefault(line, []).append(directive)
        return index

    @cached_property
    def _lines(self) -> list[str]:
        return lines_of(self._text)

    @cached_property
    def _marked(self) -> list[Run]:
        """The runs of lines that may hold a directive. One holds for its whole run."""
        marked = {n for n, line in enumerate(self._lines, 1) if "#" in line and _MARK.search(line)}
        last = max(marked, default=0)
        needed = takewhile(lambda run: run.lines[0] <= last, runs(self._lines)) if marked else ()
        return [run for run in needed if not marked.isdisjoint(run.lines)]

    @cached_property
    def _flake8_prefixes(self) -> dict[int | None, tuple[str, ...]]:
        found: dict[int | None, tuple[str, ...]] = {}
        for lines, _ in self._marked:
            texts = self._lines[lines[0] - 1 : lines[-1]]
            if any(map(_FLAKE8_FILE.match, texts)):
                return {None: ()}
            if match := _FLAKE8_LINE.search("\n".join(texts)):
                found.update(dict.fromkeys(lines, tuple(re.split(r"[,\s]+", match[1] or ""))))
        return found

    def _read(self, lines: range, comment_start: int | None) -> Iterator[Directive]:
        if comment_start is None:
            return
        line = self._lines[lines[-1] - 1]
        for match in re.compile(_DIRECTIVE).finditer(line, comment_start):
            if match["owner"] and line[:comment_start].strip():
                continue  # a directive for the whole file must stand on a line of its own
            listed = match["names"] if match["ignore"] else match["codes"]
            yield Directive(
                Span(lines[-1], match.start() + 1, lines[-1], match.end() + 1),
                None if match["owner"] else lines,
                None if listed is None else tuple(re.findall(r"[^,\s]+", listed)),
                shared=not match["ignore"] and (match["owner"] or "").lower() != "tensorlint",
            )
