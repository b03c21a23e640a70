"""What the server and its worker say to each other, as plain data."""

from __future__ import annotations

import pickle
import struct
from pathlib import Path
from typing import NamedTuple

from tensorlint.diagnostics import Finding, Span, TrailStep

BOM = "\ufeff"  # if an editor leaves one in the text, columns count from after it
HEADER = struct.Struct("!Q")  # the length of the pickle that follows


class Cell(NamedTuple):
    text: str
    language: str = "python"


class Buffer(NamedTuple):
    """A file that is open in the editor. A script is one cell."""

    path: str
    cells: tuple[Cell, ...]
    is_notebook: bool = False


class Snapshot(NamedTuple):
    revision: int  # counts every change
    disk_revision: int  # counts those that may have changed a file on disk
    buffers: tuple[Buffer, ...]


class Check(NamedTuple):
    buffer: Buffer
    pages: Path  # the folder for the pages of the rules that report
    may_estimate: bool = False  # what slow callers add may be taken from the last check


class Findings(NamedTuple):
    findings: list[Finding]
    failures: list[str]  # parts of the check that did not happen
    is_estimate: bool = False


class ListHints(NamedTuple):
    buffer: Buffer


class LineHint(NamedTuple):
    cell: int | None
    line: int
    label: str
    tooltip: str


class Explain(NamedTuple):
    buffer: Buffer
    cell: int | None
    line: int
    column: int


class Explained(NamedTuple):
    span: Span  # in the cell that was asked about
    heading: str
    facts: list[tuple[str, tuple[TrailStep, ...]]]


class Failure(NamedTuple):
    reason: str


Job = Check | ListHints | Explain


def framed(message: object) -> bytes:
    data = pickle.dumps(message)
    return HEADER.pack(len(data)) + data


def page_in(folder: Path, code: str) -> Path:
    return folder / f"{code}.md"
