"""Checks each mistake with and without the record of the correct code."""

from __future__ import annotations

import ast
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import NamedTuple

from benchmarks.bugs.common import Finding, Row, check, markdown, places_of
from benchmarks.recorded.edits import FAMILIES
from benchmarks.recorded.making import make

Key = tuple[str, str, int]


class Score(NamedTuple):
    mistake: Row
    without_record: bool
    with_record: bool


def keys(findings: Iterable[Finding]) -> set[Key]:
    return {(finding["code"], finding["filename"], finding["line"]) for finding in findings}


def is_reported(mistake: Row, root: Path, before: set[Key]) -> bool:
    """Whether a new finding fits it, and names its statement or the one where the run failed."""
    file = root / mistake["path"]
    original = file.read_bytes()
    make(mistake, root)
    try:
        findings = check(root)
    finally:
        file.write_bytes(original)
    around = _block if mistake["family"] == "training" else _statement
    places = around(root, mistake["path"], int(mistake["line"]))
    if mistake["failed_at"]:
        path, _, line = mistake["failed_at"].partition(":")
        places |= _statement(root, path, int(line))
    return any(
        finding["code"].startswith(FAMILIES[mistake["family"]])
        and not keys([finding]) <= before
        and not places.isdisjoint(places_of(finding))
        for finding in findings
    )


def _statement(root: Path, path: str, line: int) -> set[tuple[str, int]]:
    """All its lines, since Python and the linter may name different ones."""
    lines = {line}
    for node in ast.walk(ast.parse((root / path).read_bytes())):
        if isinstance(node, ast.stmt) and not hasattr(node, "body") and line in _span(node):
            lines.update(_span(node))
    return {(path, number) for number in lines}


def _block(root: Path, path: str, line: int) -> set[tuple[str, int]]:
    """For a statement that is gone: the innermost loop or function that held it."""
    tree = ast.parse((root / path).read_bytes())
    blocks = (n for n in ast.walk(tree) if isinstance(n, ast.For | ast.While | ast.FunctionDef))
    spans = (span for block in blocks if line in (span := _span(block)))
    return {(path, number) for number in min(spans, key=len, default=[line])}


def _span(node: ast.stmt) -> range:
    return range(node.lineno, (node.end_lineno or 0) + 1)


def report(scores: Sequence[Score]) -> str:
    misses = [
        "{}: {project} {path}:{line} {kind} ({proof} {failed_at})".format(
            "hidden by the record" if score.without_record else "missed", **score.mistake
        )
        for score in scores
        if not score.with_record
    ]
    tables = []
    for column in ("family", "project"):
        names = dict.fromkeys(score.mistake[column] for score in scores)
        groups = {name: [s for s in scores if s.mistake[column] == name] for name in names}
        rows = [
            (
                name,
                len(group),
                sum(s.without_record for s in group),
                sum(s.with_record for s in group),
            )
            for name, group in (*groups.items(), ("all", scores))
        ]
        tables.append(markdown((column.title(), "Mistakes", "No record", "Recorded"), rows))
    return "\n\n".join(["\n".join(misses), *tables])
