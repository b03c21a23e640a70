"""Bugs that people committed: is each reported, and no longer once its author has fixed it?"""

from __future__ import annotations

import ast
import warnings
from collections.abc import Sequence
from enum import Enum
from pathlib import Path

from benchmarks.bugs.common import Row, check, markdown, places_of
from benchmarks.clones import Clones

_NONE = "-"
# One mistake can fairly go by several names.
_RELATED_RULES = (
    "amp-misuse update-lost",
    "batch-dim-dropped shape-mismatch",
    "device-mismatch discarded-result dtype-mismatch",
    "dtype-mismatch float64-into-model",
    "dtype-mismatch gradient-cut int-cast-breaks-grad",
    "fp16-range non-finite",
    "gradient-cut graph-reused untrained-parameter",
    "int-overflow precision-loss",
    "loss-broadcast shape-mismatch",
    "numpy-on-gpu numpy-requires-grad unguarded-numpy",
    "precision-loss uint8-wraparound",
)


class Outcome(Enum):
    IN_ITS_FILE = "found"
    AT_A_CALLER = "found at a caller"
    MISSED = "missed"


def outcome(bug: Row, clones: Clones) -> Outcome:
    with clones.checkout(bug["repo"], bug["commit"]) as faulty:
        for checked, result in (("path", Outcome.IN_ITS_FILE), ("entry", Outcome.AT_A_CALLER)):
            before = _count(bug, faulty, bug[checked], bug["lines"])
            if before and _count_after_fix(bug, clones, bug[checked]) < before:
                return result
    return Outcome.MISSED


def report(bugs: Sequence[Row], outcomes: Sequence[Outcome]) -> str:
    """Rows of the `check` half are only counted: they are a fair test while nobody studies them."""
    scored = list(zip(bugs, outcomes, strict=True))
    lines = [
        f"{result.value}: {bug['repo']} {bug['path']}:{bug['lines']} {bug['rule']}"
        for bug, result in scored
        if bug["half"] == "work" and result is not Outcome.IN_ITS_FILE
    ]

    def share(half: str, *scopes: str) -> str:
        results = [r for bug, r in scored if bug["half"] == half and bug["scope"] in scopes]
        return f"{len(results) - results.count(Outcome.MISSED)} of {len(results)}"

    rows = [
        (
            half,
            share(half, "file", "project"),
            share(half, "file"),
            share(half, "project"),
            sum(bug["half"] == half and r is Outcome.AT_A_CALLER for bug, r in scored),
        )
        for half in sorted({bug["half"] for bug in bugs})
    ]
    heading = ("Half", "Found", "Shown by one file", "Shown by several", "Only at a caller")
    return "\n".join([*lines, "", markdown(heading, rows)])


def _count_after_fix(bug: Row, clones: Clones, checked: str) -> int:
    if _NONE in (bug["fix_commit"], bug["fixed_lines"]):
        return 0
    with clones.checkout(bug["repo"], bug["fix_commit"]) as fixed:
        return _count(bug, fixed, checked, bug["fixed_lines"])


def _count(bug: Row, project: Path, checked: str, lines: str) -> int:
    """The findings of a fitting rule that stand on, or lead through, a labelled statement."""
    file = project / bug["path"]
    if not file.is_file() or not (project / checked).is_file():
        return 0
    labelled = {(bug["path"], line) for line in _whole_statements(file, lines)}
    groups = [group for group in map(str.split, _RELATED_RULES) if bug["rule"] in group]
    fitting = {bug["rule"]}.union(*groups)
    return sum(
        finding["name"] in fitting and not labelled.isdisjoint(places_of(finding))
        for finding in check(project, checked)
    )


def _whole_statements(file: Path, lines: str) -> set[int]:
    """These lines, and the others of the simple statements that hold them."""
    numbers = set(map(int, lines.split(",")))
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # old code has invalid escapes in its strings
            tree = ast.parse(file.read_bytes())
    except SyntaxError:  # Python 2
        return numbers
    spans = [
        range(node.lineno, (node.end_lineno or node.lineno) + 1)
        for node in ast.walk(tree)
        if isinstance(node, ast.stmt) and not hasattr(node, "body")
    ]
    return numbers.union(*(span for span in spans if not numbers.isdisjoint(span)))
