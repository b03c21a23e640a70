"""Takes one safeguard, such as a `.cpu()`, out of a working project: does the linter notice?"""

from __future__ import annotations

import json
from collections.abc import Iterable, Sequence
from pathlib import Path

from benchmarks.bugs.common import Finding, Row, check, markdown

# For each kind of safeguard, the rules that can speak of its loss.
_RULES = {
    "buffer": "TNS205",
    "contiguous": "TNS101",
    "cpu": "TNS201 TNS202",
    "detach": "TNS201 TNS202",
    "device-argument": "TNS202 TNS205",
    "float32": "TNS301 TNS302 TNS303",
    "item": "TNS201 TNS202 TNS404",
    "long": "TNS303",
    "move": "TNS205",
    "move-new": "TNS205",
    "reshape": "TNS101",
    "widen": "TNS301 TNS303",
}


def is_noticed(safeguard: Row, project: Path, before: Iterable[Finding]) -> bool:
    """Whether the project gets a new finding of a fitting rule. It is left as it was."""
    file = project / safeguard["path"]
    original = file.read_bytes()
    file.write_text(without(safeguard, file.read_text("utf-8-sig")), "utf-8")
    try:
        new = _places(check(project)) - _places(before)
    finally:
        file.write_bytes(original)
    return any(code in _RULES[safeguard["kind"]].split() for code, _, _ in new)


def without(safeguard: Row, text: str) -> str:
    for start, end, replacement in sorted(json.loads(safeguard["edits"]), reverse=True):
        line_breaks = " \\\n" * text.count("\n", start, end)  # old findings keep their lines
        text = text[:start] + line_breaks + replacement + text[end:]
    return text


def report(results: Sequence[tuple[Row, bool]]) -> str:
    lines = [
        f"{'false alarm' if noticed else 'missed'}: {row['repo']} {row['path']}:{row['line']} "
        + row["kind"]
        for row, noticed in results
        if noticed != (row["label"] == "bug")
    ]
    rows = []
    for label in ("bug", "harmless"):
        tried = [noticed for row, noticed in results if row["label"] == label]
        rows.append((label, f"{sum(tried)} of {len(tried)}"))
    return "\n".join([*lines, "", markdown(("Losing the safeguard is", "Reported"), rows)])


def _places(findings: Iterable[Finding]) -> set[tuple[str, str, int]]:
    return {(finding["code"], finding["filename"], finding["line"]) for finding in findings}
