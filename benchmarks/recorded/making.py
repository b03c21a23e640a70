"""Chooses a project's mistakes and proves each by a run. The linter has no part in it.

The families take turns. Each offers its edits of the lines that the correct run executes, in the
order of a hash, until one makes the run fail or changes its result. A line is used once.
"""

from __future__ import annotations

import hashlib
import json
import sys
from collections.abc import Iterator
from pathlib import Path

from benchmarks.bugs.common import Row
from benchmarks.bugs.safeguards import without
from benchmarks.recorded.edits import FAMILIES, edits_of
from benchmarks.recorded.projects import Project
from benchmarks.recorded.running import AS_ON_A_GPU, Outcome, Place, copy_of, run

COLUMNS = ("project", "path", "line", "family", "kind", "edits", "proof", "failed_at")


def mistakes_in(project: Project, root: Path) -> list[Row]:
    correct = _correct_run(project, root)
    candidates = sorted(_candidates(project, root, correct.lines), key=_hash)
    queues = [iter([row for row in candidates if row["family"] == name]) for name in FAMILIES]
    chosen: dict[tuple[str, str], Row] = {}
    while queues and len(chosen) < project.mistakes:
        queue = queues.pop(0)
        for row in queue:
            line = row["path"], row["line"]
            if line not in chosen and (proof := _proof(project, root, row, correct)):
                chosen[line] = row | proof
                queues.append(queue)
                break
    return sorted(chosen.values(), key=lambda row: (row["path"], int(row["line"])))


def make(mistake: Row, root: Path) -> None:
    file = root / mistake["path"]
    file.write_text(without(mistake, file.read_text("utf-8-sig")), "utf-8")


def _correct_run(project: Project, root: Path) -> Outcome:
    outcomes = []
    for traces in (True, False):
        with copy_of(root) as copy:
            outcomes.append(run(project, copy, AS_ON_A_GPU, traces=traces))
        if outcomes[-1].has_failed:
            raise SystemExit(f"{project.name} fails as it is:\n{outcomes[-1].output[-3000:]}")
    if outcomes[0].differs_from(outcomes[1]):
        raise SystemExit(f"{project.name} gives another result each time, so nothing can be proved")
    return outcomes[0]


def _candidates(project: Project, root: Path, lines: set[Place]) -> Iterator[Row]:
    for path in {path for path, _ in lines if not path.startswith("tests/")}:
        text = (root / path).read_text("utf-8-sig")
        for family, kind, start, end, new in edits_of(text):
            if (path, line := text.count("\n", 0, start) + 1) in lines:
                values = (project.name, path, str(line), family, kind)
                yield dict(zip(COLUMNS, (*values, json.dumps([[start, end, new]])), strict=False))


def _hash(row: Row) -> str:
    return hashlib.sha256(f"{row['path']} {row['edits']}".encode()).hexdigest()


def _proof(project: Project, root: Path, row: Row, correct: Outcome) -> Row | None:
    with copy_of(root) as copy:
        make(row, copy)
        outcome = run(project, copy, AS_ON_A_GPU)
    proof = None
    if outcome.has_failed and outcome.failed_at:
        proof = {"proof": "fails", "failed_at": "{}:{}".format(*outcome.failed_at)}
    elif not outcome.has_failed and outcome.differs_from(correct) and row["family"] != "size":
        # A layer of another size, even an unused one, shifts all later random numbers.
        proof = {"proof": "another result", "failed_at": ""}
    print(row["path"], row["line"], row["kind"], proof or "not proved", file=sys.stderr)
    return proof
