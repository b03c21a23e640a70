"""What running one file gives, as plain data that can be cached."""

from __future__ import annotations

from dataclasses import astuple
from typing import Any, NamedTuple

from tensorlint.diagnostics import Edit, Finding, Fix, Span, TrailStep


class Options(NamedTuple):
    """All that a file's findings depend on, apart from the files themselves."""

    codes: frozenset[str]
    torch_version: tuple[int, int] | None
    honour_noqa: bool = True
    record: str = ""  # the path of the recorded facts, if there are any and they are wanted


class Premise(NamedTuple):
    """A finding arose in an entry point, whose callers may show that it cannot happen."""

    functions: tuple[str, ...]  # from the entry point down to the op
    op: str  # see `place_of`
    unless: int  # all that callers must have `Shown`


class Found(NamedTuple):
    """One way to one fault. Lines are those of each document's text."""

    finding: Finding  # at the line to change, in any file
    at_call: Finding | None = None  # if that is another file: as it would stand in the one run
    calls: tuple[tuple[str, int], ...] = ()  # where else a comment or baseline may silence it
    premise: Premise | None = None
    is_theirs: bool = False  # all that led to it lies in the files that were called
    is_risk: bool = False  # it only says that a caller might cause a fault
    version: str = ""  # of the other file's text
    needs_half: bool = False  # it stands only if the project may run this code in float16
    is_registered: bool = False  # with that: a registry hands out the code of its file


class Run(NamedTuple):
    found: list[Found]
    unreadable: list[Finding]  # the file, or some of its cells
    is_readable: bool = True
    broken_cells: int = 0
    parsed_text: str = ""  # if broken cells were left out


Use = tuple[str, int]  # the entry point that it was under, if any, and what it has `Shown`


class Uses(NamedTuple):
    """How one file's run uses code, as far as that can refute a warning."""

    ops: dict[str, list[Use]]  # in other files, by place
    unfollowed: dict[str, list[Use]]  # calls, and functions that are handed on, by name
    half_line: int = 0  # of a call of unknown code under float16 autocast
    defaults_to_gpu: bool = False  # it makes new tensors there, in the code that it calls too


def run_as_json(run: Run) -> Any:
    def row(finding: Finding | None) -> Any:
        return finding and astuple(finding)

    found = [(row(each.finding), row(each.at_call), *each[2:]) for each in run.found]
    return [found, [*map(row, run.unreadable)], *run[2:]]


def run_from_json(stored: Any) -> Run:
    found, unreadable, *rest = stored
    return Run([_found(*row) for row in found], [_finding(*row) for row in unreadable], *rest)


def _found(finding: Any, at_call: Any, calls: Any, premise: Any, *rest: Any) -> Found:
    return Found(
        _finding(*finding),
        at_call and _finding(*at_call),
        tuple(map(tuple, calls)),
        premise and Premise(tuple(premise[0]), *premise[1:]),
        *rest,
    )


def _finding(*row: Any) -> Finding:
    code, name, severity, filename, span, message, hint, label, trail, fix, cell, evidence = row
    steps = tuple(TrailStep(*step) for step in trail)
    if fix is not None:
        applicability, remedy, edits = fix
        fix = Fix(applicability, remedy, tuple(Edit(Span(*at), content) for at, content in edits))
    details = (hint, label, steps, fix, cell, tuple(evidence))
    return Finding(code, name, severity, filename, Span(*span), message, *details)
