"""`tensorlint reveal`."""

from __future__ import annotations

import argparse
import os
import sys
from collections.abc import Iterator

from tensorlint.cli import console
from tensorlint.diagnostics import UnreadableError, UsageError
from tensorlint.engine.check import record_for
from tensorlint.engine.document import Document, load, read_bytes
from tensorlint.engine.results import Options
from tensorlint.engine.running import unreadable
from tensorlint.engine.task import describe_fault
from tensorlint.output import render
from tensorlint.output.terminal import Palette, printable, wants_colour, width
from tensorlint.project.resolver import Project
from tensorlint.project.store import IRStore
from tensorlint.settings import UNREADABLE_FILE

_WIDEST_ALIGNED = 72  # a longer line does not push the other notes to the right


def reveal_file(options: argparse.Namespace) -> int:
    given = options.file
    if not os.path.exists(given) or os.path.isdir(given):
        raise UsageError(f"{given}: no such file")
    from tensorlint.cli.inputs import request_of
    from tensorlint.engine.hints import reveal

    request = request_of(options)
    path = os.path.abspath(given)
    document = None
    try:
        document = load(path, read_bytes(path))
        record = "" if options.no_recorded else record_for(path)
        revealed = reveal(document, Project(IRStore(None), record=record), request)
        errors = revealed.broken_cells
        notes = [(hint.span.line, f"{hint.name}: {hint.note}") for hint in revealed.hints]
        notes += revealed.failures
        notes += ((error.line, f"{UNREADABLE_FILE} {error.message}") for error in errors)
    except UnreadableError as error:
        findings = unreadable(path, error, Options(frozenset({UNREADABLE_FILE}), None))
        with console.writing(sys.stdout) as stream:
            render([document.place(f) if document else f for f in findings], "concise", stream)
        return 1
    except UsageError:
        raise
    except Exception as error:
        console.error(f"{given}: internal error: {describe_fault(error)}")
        return 2
    with console.writing(sys.stdout) as stream:
        stream.writelines(_annotated(document, notes, Palette(wants_colour(stream))))
    return int(bool(errors or revealed.failures))


def _annotated(document: Document, notes: list[tuple[int, str]], paint: Palette) -> Iterator[str]:
    by_line: dict[int, list[str]] = {}
    for number, note in notes:
        by_line.setdefault(number, []).append(printable(note))
    rows = {
        number: printable(line.expandtabs(4).rstrip())
        for number, line in enumerate(document.lines, 1)
    }
    widths = (width(rows.get(number, "")) for number in by_line)
    column = max((cells for cells in widths if cells <= _WIDEST_ALIGNED), default=0)
    digits = len(str(len(rows)))
    for number, row in rows.items():
        cell, line = document.locate(number)
        if cell is not None and line == 1:
            yield paint("bold", f"cell {cell}") + "\n"
        if number in by_line:
            note = paint("note", f"# {'; '.join(by_line[number])}")
            row = f"{row}{' ' * (column - width(row))}  {note}"
        yield f"{paint('dim', f'{line:{digits}} |')} {row}".rstrip() + "\n"
