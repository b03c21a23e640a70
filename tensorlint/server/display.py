"""Findings and facts in the protocol's terms."""

from __future__ import annotations

import os
import re
from pathlib import Path

from lsprotocol import types

from tensorlint.diagnostics import Finding, TrailStep
from tensorlint.server.files import Places
from tensorlint.server.jobs import Explained, LineHint, page_in
from tensorlint.server.texts import Text

SOURCE = "tensorlint"
_SEVERITIES = {"error": types.DiagnosticSeverity.Error, "warning": types.DiagnosticSeverity.Warning}
_LONGEST_HEADING = 300


def diagnostic(finding: Finding, text: Text, places: Places, pages: Path) -> types.Diagnostic:
    return types.Diagnostic(
        text.range(finding.span),
        f"{finding.message}\nhelp: {finding.hint}" if finding.hint else finding.message,
        severity=_SEVERITIES[finding.severity],
        code=finding.code,
        code_description=types.CodeDescription(page_in(pages, finding.code).as_uri()),
        source=SOURCE,
        related_information=[_related(step, places) for step in finding.trail],
    )


def failure(reason: str, text: Text) -> types.Diagnostic:
    """A check that did not happen must not look like a clean file."""
    return types.Diagnostic(
        text.whole_line(1), reason, severity=types.DiagnosticSeverity.Error, source=SOURCE
    )


def inlay_hint(hint: LineHint, text: Text) -> types.InlayHint:
    """At the end of the line, where authors write shapes, so that no code moves as they type."""
    return types.InlayHint(
        text.end_of(hint.line),
        hint.label,
        kind=types.InlayHintKind.Type,
        tooltip=hint.tooltip,
        padding_left=True,
    )


def hover(explained: Explained, text: Text, places: Places, *, markdown: bool) -> types.Hover:
    heading = " ".join(explained.heading.split())[:_LONGEST_HEADING]
    lines = [f"    {heading}" if markdown else heading, ""]  # an indented block needs no escapes
    for fact, trail in explained.facts:
        lines.append(f"- {_escaped(fact) if markdown else fact}")
        for step in trail:
            place, message = _named(step), step.message
            if markdown:
                location = places.of(step)
                is_file = location.uri.startswith("file:")  # a cell's address has its own `#`
                anchor = f"#L{location.range.start.line + 1}" * is_file
                place, message = f"[{_escaped(place)}](<{location.uri}{anchor}>)", _escaped(message)
            lines.append(f"  - {place}: {message}")
    kind = types.MarkupKind.Markdown if markdown else types.MarkupKind.PlainText
    content = types.MarkupContent(kind, "\n".join(lines).rstrip())
    return types.Hover(content, text.range(explained.span))


def _related(step: TrailStep, places: Places) -> types.DiagnosticRelatedInformation:
    location = places.of(step)
    is_lost = step.cell is not None and location.uri.endswith(".ipynb")
    message = f"cell {step.cell}, line {step.line}: {step.message}" if is_lost else step.message
    return types.DiagnosticRelatedInformation(location, message)


def _named(step: TrailStep) -> str:
    cell = f"cell {step.cell}:" if step.cell else ""
    return f"{os.path.basename(step.filename)}:{cell}{step.line}"


def _escaped(message: str) -> str:
    """Code between backticks stays code. Nothing else may become a link, an image or emphasis."""
    marks = r"(`[^`]+`(?!`))|[\\`*<&]|\](?=\()|(?<![^\W_])_|_(?![^\W_])"
    return re.sub(marks, lambda match: match[1] or f"\\{match[0]}", " ".join(message.split()))
