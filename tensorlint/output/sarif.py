"""The `sarif` format: SARIF 2.1.0, as code scanning services read it."""

from __future__ import annotations

import os
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import TextIO
from urllib.parse import quote

from tensorlint import __version__
from tensorlint.diagnostics import Finding, Fix, Span
from tensorlint.output.fingerprints import line_hashes
from tensorlint.output.json_array import dump
from tensorlint.output.sources import LineReader, display_path
from tensorlint.rules.catalogue import all_rules
from tensorlint.syntax.limits import MAX_BYTES

_Object = dict[str, object]


MAX_RESULTS = 25_000  # GitHub rejects a run with more
_MAX_LOCATIONS = 100  # of one result; it shows no more


def write(findings: Sequence[Finding], stream: TextIO, read_line: LineReader) -> None:
    if warning := overflow(findings):
        findings = sorted(findings, key=lambda finding: finding.severity)[:MAX_RESULTS]
    reported = {finding.code for finding in findings}
    rules = [
        {
            "id": rule.code,
            "name": rule.name,
            "shortDescription": {"text": rule.summary},
            "fullDescription": {"text": rule.summary},
            "help": {"text": rule.page, "markdown": rule.page},
        }
        for rule in all_rules()
        if rule.code in reported
    ]
    run: _Object = {
        "tool": {"driver": {"name": "tensorlint", "version": __version__, "rules": rules}},
        "columnKind": "unicodeCodePoints",
        "results": list(map(_result, findings, _fingerprints(findings, read_line))),
    }
    if warning:
        notice = {"level": "warning", "message": {"text": warning}}
        run["invocations"] = [{"executionSuccessful": True, "toolExecutionNotifications": [notice]}]
    schema = "https://json.schemastore.org/sarif-2.1.0.json"
    dump({"$schema": schema, "version": "2.1.0", "runs": [run]}, stream)


def overflow(findings: Sequence[Finding]) -> str | None:
    if len(findings) <= MAX_RESULTS:
        return None
    return (
        f"the SARIF holds {MAX_RESULTS:,} of {len(findings):,} findings, errors first, "
        "since code scanning accepts no more; the `json` format holds all"
    )


def _fingerprints(findings: Sequence[Finding], read_line: LineReader) -> Iterator[str]:
    lines: dict[str, set[int]] = defaultdict(set)
    for finding in findings:
        if finding.cell is None:
            lines[finding.filename].add(finding.span.line)
    hashes = {name: line_hashes(_text_of(name), wanted) for name, wanted in lines.items()}
    seen: Counter[tuple[str, str]] = Counter()
    for finding in findings:
        name, line = finding.filename, finding.span.line
        if finding.cell is None and line in hashes[name]:
            yield hashes[name][line]
        else:  # in a notebook or in standard input, so the line itself has to do
            quoted = read_line(name, finding.cell, line) or ""
            value = line_hashes(quoted, (1,))[1].partition(":")[0]
            seen[name, value] += 1
            yield f"{value}:{seen[name, value]}"


def _text_of(filename: str) -> str:
    with suppress(OSError):
        if os.path.isfile(filename) and os.path.getsize(filename) <= MAX_BYTES:
            return Path(filename).read_bytes().decode(errors="replace")
    return ""


def _result(finding: Finding, fingerprint: str) -> _Object:
    text = f"{finding.message}. Help: {finding.hint}" if finding.hint else finding.message
    result: _Object = {
        "ruleId": finding.code,
        "level": finding.severity,
        "message": _message(text, finding.cell, finding.span.line),
        "locations": [_location(finding.filename, finding.cell, _region(finding.span))],
        "partialFingerprints": {"primaryLocationLineHash": fingerprint},
    }
    if finding.trail:
        result["relatedLocations"] = [
            {
                "id": number,
                **_location(step.filename, step.cell, _start_of(step.line)),
                "message": _message(step.message, step.cell, step.line),
            }
            for number, step in enumerate(finding.trail[:_MAX_LOCATIONS], 1)
        ]
    if finding.fix is not None and finding.cell is None:
        result["fixes"] = [_fix(finding.fix, finding.filename)]
    return result


def _message(text: str, cell: int | None, line: int) -> _Object:
    return {"text": text if cell is None else f"cell {cell}, line {line}: {text}"}


def _location(filename: str, cell: int | None, region: _Object) -> _Object:
    if cell is None:
        return {"physicalLocation": {"artifactLocation": _artifact(filename), "region": region}}
    # A region counts the lines of the file, which for a notebook is JSON.
    whole_file = {"artifactLocation": _artifact(filename), "region": _start_of(1)}
    return {"physicalLocation": whole_file, "properties": {"cell": cell, **region}}


def _artifact(filename: str) -> _Object:
    path = display_path(filename)
    if not os.path.isabs(real := display_path(os.path.realpath(filename))):
        path = real  # GitHub shows no alert in a file that is reached through a link
    if os.path.isabs(path):
        return {"uri": Path(path).as_uri()}
    return {"uri": quote(os.fsencode(path.replace(os.sep, "/")))}


def _region(span: Span) -> _Object:
    keys = ("startLine", "startColumn", "endLine", "endColumn")
    return {key: max(value, 1) for key, value in zip(keys, span, strict=True)}


def _start_of(line: int) -> _Object:
    """GitHub wants all four numbers, even where only the line is known."""
    return _region(Span(line, 1, line, 1))


def _fix(fix: Fix, filename: str) -> _Object:
    replacements = [
        {"deletedRegion": _region(edit.span), "insertedContent": {"text": edit.content}}
        for edit in fix.edits
    ]
    return {
        "description": {"text": fix.message},
        "artifactChanges": [
            {"artifactLocation": _artifact(filename), "replacements": replacements}
        ],
        "properties": {"applicability": fix.applicability},
    }
