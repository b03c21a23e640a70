"""The `full` and `concise` formats."""

from __future__ import annotations

from tensorlint.diagnostics import Finding
from tensorlint.output.sources import LineReader, location
from tensorlint.output.terminal import Palette, printable, width

_MOST_PLACES = 4
_CONTEXT = 100  # characters of a very long line that are quoted around the start of a finding


def concise(finding: Finding, paint: Palette) -> str:
    return f"{_heading(finding, paint)}{printable(given_by(finding))}\n"


def given_by(finding: Finding) -> str:
    """For a format with no trail: the lines of configuration files and stubs that it rests on."""
    if not {"configuration", "stub"}.intersection(finding.evidence):
        return ""
    places = dict.fromkeys(
        location(step.filename, None, step.line)
        for step in finding.trail
        if step.filename != finding.filename and not step.filename.endswith(".py")
    )
    return f" (given {', '.join(list(places)[:_MOST_PLACES])})" if places else ""


def _heading(finding: Finding, paint: Palette) -> str:
    place = f"{location(finding.filename, finding.cell, finding.span.line)}:{finding.span.column}:"
    code = paint(finding.severity, finding.code)
    return f"{paint('bold', printable(place))} {code} {printable(finding.message)}"


def full(finding: Finding, read_line: LineReader, paint: Palette) -> str:
    number = str(finding.span.line).rjust(2)
    margin = " " * len(number)
    rows = []
    source = read_line(finding.filename, finding.cell, finding.span.line)
    if source is not None:
        quoted, indent, length = _quote(source, finding)
        marker = f"{'^' * length} {printable(finding.label)}".rstrip()
        rows += [
            paint("note", f"{margin} |"),
            f"{paint('note', f'{number} |')} {quoted}".rstrip(),
            f"{paint('note', f'{margin} |')} {' ' * indent}{paint(finding.severity, marker)}",
        ]
    notes = [
        f"{location(step.filename, step.cell, step.line)}: {step.message}" for step in finding.trail
    ]
    if finding.hint:
        notes.append(f"help: {finding.hint}")
    if finding.fix is not None:
        kind = "fix" if finding.fix.applicability == "safe" else "unsafe fix"
        notes.append(f"{kind}: {finding.fix.message}")
    rows += [f"{margin} {paint('note', '=')} {printable(note)}" for note in notes]
    return "".join(f"{row}\n" for row in (_heading(finding, paint), *rows)) + "\n"


def _quote(source: str, finding: Finding) -> tuple[str, int, int]:
    """The line as shown, and the offset and length of the finding in terminal cells."""
    span = finding.span
    start = max(span.column - 1, 0)
    end = span.end_column - 1 if span.end_line == span.line else len(source.rstrip())
    first, last = max(start - _CONTEXT, 0), start + 2 * _CONTEXT
    opening = "..." if first else ""

    def shown(stop: int) -> str:
        return printable(opening + source[first : min(stop, last)].replace("\t", "    "))

    indent = width(shown(start))
    closing = "..." if len(source) > last else ""
    return shown(last) + closing, indent, max(width(shown(end)) - indent, 1)
