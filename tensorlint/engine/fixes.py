"""Applies a file's fixes in memory, again and again, until none is left."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple

from tensorlint.diagnostics import Edit, Finding, Span
from tensorlint.engine.document import NotebookDocument, Script
from tensorlint.syntax.comments import lines_of

# A failed op hides what follows it, so each pass can uncover one more finding. Passes are not
# limited, but one rule's fixes to one line are: to one for each call on it, and so many more.
_SPARE_FIXES = 10


class Version(NamedTuple):
    """A file's bytes at some stage of fixing, and what was found in them."""

    data: bytes
    document: Script | NotebookDocument | None  # None: not decodable, or nothing was found
    findings: list[Finding]
    baselined: list[Finding]
    readable: bool
    broken_cells: int = 0


class Fixed(NamedTuple):
    version: Version
    applied: int
    faults: list[str]  # why the fixes of some rules were left out


class _FaultyFixError(Exception):
    def __init__(self, findings: Iterable[Finding], reason: str) -> None:
        self.codes = {finding.code for finding in findings}
        super().__init__(f"the fix of {', '.join(sorted(self.codes))} {reason}, and was left out")


def fix_all(original: Version, check: Callable[[bytes], Version], *, unsafe: bool) -> Fixed:
    """Every version passes through `check`, so the one returned is known to parse."""
    faulty: set[str] = set()
    faults: list[str] = []
    while True:
        try:
            return Fixed(*_until_stable(original, check, unsafe, faulty), faults)
        except _FaultyFixError as error:
            faulty |= error.codes
            faults.append(str(error))


def compatible(findings: Iterable[Finding]) -> tuple[list[Finding], list[Edit]]:
    """The findings whose fixes can be applied together, and their edits.

    A fix that touches an earlier one waits for the next pass; an equal one is applied once.
    """
    chosen: list[Finding] = []
    edits: list[Edit] = []
    applied: set[tuple[Edit, ...]] = set()
    by_line: dict[int, list[Span]] = {}
    for finding in findings:
        own = finding.fix.edits if finding.fix else ()
        if not own:
            continue
        if own not in applied:
            spans = [(edit.span, line) for edit in own for line in _lines(edit.span)]
            if any(_touch(span, other) for span, line in spans for other in by_line.get(line, ())):
                continue
            for span, line in spans:
                by_line.setdefault(line, []).append(span)
            applied.add(own)
            edits += own
        chosen.append(finding)
    return chosen, edits


def _until_stable(
    version: Version, check: Callable[[bytes], Version], unsafe: bool, faulty: set[str]
) -> tuple[Version, int]:
    count = 0
    lines = version.document.lines if version.document else []
    first_numbers = list(range(len(lines) + 2))  # for each line, its number before any fix
    passes: Counter[tuple[str, int]] = Counter()
    while True:
        chosen, edits = compatible(_fixable(version, unsafe, faulty))
        if not chosen:
            return version, count
        places = {(f.code, first_numbers[f.span.line]): f for f in chosen}
        passes.update(places.keys())
        if endless := [
            finding
            for (code, line), finding in places.items()
            if passes[code, line] > _SPARE_FIXES + "".join(lines[line - 1 : line]).count("(")
        ]:
            raise _FaultyFixError(endless, "does not remove its finding")
        following = _apply(version, edits, check)
        if following is None:
            culprits = (f for f in chosen if _apply(version, compatible([f])[1], check) is None)
            culprit = next(culprits, None)
            raise _FaultyFixError([culprit] if culprit else chosen, "makes the file unreadable")
        for span, content in sorted(edits, reverse=True):
            written = [first_numbers[span.line]] * len(lines_of(content))
            first_numbers[span.line : span.end_line + 1] = written
        version, count = following, count + len(chosen)


def _apply(
    version: Version, edits: Sequence[Edit], check: Callable[[bytes], Version]
) -> Version | None:
    assert version.document is not None
    try:
        data = version.document.with_edits(edits)
    except ValueError:  # the encoding lacks a character, or an edit leaves its cell
        return None
    following = check(data)
    is_whole = following.readable and following.broken_cells <= version.broken_cells
    return following if is_whole else None


def _fixable(version: Version, unsafe: bool, faulty: set[str]) -> list[Finding]:
    # A baseline knows a finding by its line: editing that line would make the finding new.
    frozen = {finding.span.line for finding in version.baselined}
    return [
        finding
        for finding in version.findings
        if finding.fix is not None
        and finding.code not in faulty
        and (unsafe or finding.fix.applicability == "safe")
        and all(frozen.isdisjoint(_lines(edit.span)) for edit in finding.fix.edits)
    ]


def _lines(span: Span) -> range:
    return range(span.line, span.end_line + 1)


def _touch(first: Span, second: Span) -> bool:
    return first[:2] <= second[2:] and second[:2] <= first[2:]
