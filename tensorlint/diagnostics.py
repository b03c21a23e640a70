"""Findings and edits as plain data, shared by the linter and the runtime guard."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Literal, NamedTuple

Severity = Literal["error", "warning"]
Applicability = Literal["safe", "unsafe"]


class Span(NamedTuple):
    """A stretch of text. Lines and columns count characters from 1; the end is exclusive."""

    line: int
    column: int
    end_line: int
    end_column: int


class Edit(NamedTuple):
    """Put `content` in place of `span`; an empty span inserts."""

    span: Span
    content: str


class Fix(NamedTuple):
    """Edits to the finding's own file, applied all together or not at all."""

    applicability: Applicability
    message: str
    edits: tuple[Edit, ...]


class TrailStep(NamedTuple):
    """One place on the way from a value's origin to the fault."""

    filename: str
    line: int
    message: str
    cell: int | None = None


@dataclass(frozen=True, slots=True)
class Finding:
    code: str
    name: str
    severity: Severity
    filename: str
    span: Span
    message: str
    hint: str = ""
    label: str = ""  # the offending value's facts, printed under the source line
    trail: tuple[TrailStep, ...] = ()
    fix: Fix | None = None
    cell: int | None = None
    evidence: tuple[str, ...] = ()  # the kinds that a warning rests on; the trail has their lines


class UnreadableError(Exception):
    """A file cannot be analysed; the message names the cause and becomes a TNS001."""

    def __init__(self, message: str, line: int = 1, column: int = 1) -> None:
        super().__init__(message)
        self.message = message
        self.line = line
        self.column = column


class UsageError(Exception):
    """A wrong path, flag, selector or setting; the message is one line for the user."""
