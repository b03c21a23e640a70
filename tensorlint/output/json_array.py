"""The `json` format. Its keys are public: add to them, never rename."""

from __future__ import annotations

import json
from collections.abc import Sequence
from typing import TextIO

from tensorlint.diagnostics import Finding, Fix
from tensorlint.output.sources import display_path


def write(findings: Sequence[Finding], stream: TextIO) -> None:
    dump([_finding(finding) for finding in findings], stream)


def dump(document: object, stream: TextIO) -> None:
    """Write ASCII JSON in which no string reads as a CI runner's `##[command]`."""
    text = json.dumps(document, indent=2)
    stream.write(text.replace("##[", "#\\u0023[").replace("##vso[", "#\\u0023vso[") + "\n")


def _finding(finding: Finding) -> dict[str, object]:
    return {
        "code": finding.code,
        "name": finding.name,
        "severity": finding.severity,
        "filename": display_path(finding.filename),
        "cell": finding.cell,
        **finding.span._asdict(),
        "message": finding.message,
        "hint": finding.hint,
        "evidence": list(finding.evidence),
        "trail": [
            {
                "filename": display_path(step.filename),
                "cell": step.cell,
                "line": step.line,
                "message": step.message,
            }
            for step in finding.trail
        ],
        "fix": finding.fix and _fix(finding.fix),
    }


def _fix(fix: Fix) -> dict[str, object]:
    return {
        "applicability": fix.applicability,
        "message": fix.message,
        "edits": [{**edit.span._asdict(), "content": edit.content} for edit in fix.edits],
    }
