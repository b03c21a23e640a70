"""What the scores share: their tables, and running the linter."""

from __future__ import annotations

import csv
import json
import sys
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from benchmarks.process import measure

TABLES = Path(__file__).with_name("tables")

Row = dict[str, str]
Finding = dict[str, Any]  # as the JSON format gives it


def read_table(path: Path) -> list[Row]:
    with path.open(encoding="utf-8", newline="") as file:
        return list(csv.DictReader(file, delimiter="\t", quoting=csv.QUOTE_NONE))


def check(project: Path, path: str = ".") -> list[Finding]:
    # Isolated, or a checked project's own `json.py` would be imported in place of Python's.
    command = [sys.executable, "-I", "-m", "tensorlint", "check", "--jobs=1"]
    return list(json.loads(measure([*command, "--output-format=json", path], project).output))


def places_of(finding: Finding) -> list[tuple[str, int]]:
    """Its own file and line, then those of its trail."""
    return [(place["filename"], place["line"]) for place in (finding, *finding["trail"])]


def markdown(heading: Iterable[str], rows: Iterable[Iterable[object]]) -> str:
    first, *others = heading
    lines = [f"| {' | '.join(map(str, cells))} |" for cells in ((first, *others), *rows)]
    lines.insert(1, "|---|" + "--:|" * len(others))
    return "\n".join(lines)
