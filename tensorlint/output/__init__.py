"""Findings as text for people, and as JSON, SARIF and annotations for tools."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TextIO

from tensorlint.diagnostics import Finding, UsageError
from tensorlint.output.sources import LineReader, read_script_line
from tensorlint.output.terminal import Palette, printable, wants_colour

FORMATS = ("full", "concise", "json", "sarif", "github")

__all__ = ["FORMATS", "printable", "render", "wants_colour"]


def render(
    findings: Sequence[Finding],
    output_format: str,
    stream: TextIO,
    *,
    read_line: LineReader | None = None,
    colour: bool | None = None,
) -> None:
    """Write the findings. File names are shown relative to the working directory when inside it.

    `read_line(filename, cell, line)` gives the source that `full` quotes; by default it is read
    from disk. `colour` defaults to what the stream and the environment ask for.
    """
    read_line = read_line or read_script_line
    if output_format in ("full", "concise"):
        from tensorlint.output import text

        palette = Palette(wants_colour(stream) if colour is None else colour)
        for finding in findings:
            if output_format == "full":
                stream.write(text.full(finding, read_line, palette))
            else:
                stream.write(text.concise(finding, palette))
    elif output_format == "json":
        from tensorlint.output import json_array

        json_array.write(findings, stream)
    elif output_format == "sarif":
        from tensorlint.output import sarif

        sarif.write(findings, stream, read_line)
    elif output_format == "github":
        from tensorlint.output import github

        stream.writelines(map(github.annotation, findings))
    else:
        raise UsageError(f"unknown output format `{output_format}`; use {', '.join(FORMATS)}")
