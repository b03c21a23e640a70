"""Scores recorded facts on runnable public projects; docs/measurements.md gives the method.

It runs their code, so read benchmarks/recorded/projects.py first.

make bench-recorded ARGS="score --only hydra"
"""

from __future__ import annotations

import argparse
import os
import shutil
import sys
from collections.abc import Sequence
from pathlib import Path

from benchmarks import corpus
from benchmarks.bugs.common import Row, check, markdown, read_table
from benchmarks.recorded import making, recording, running, scoring
from benchmarks.recorded.projects import PROJECTS, Project, write_unused_imports

TABLE = Path(__file__).with_name("mistakes.tsv")
_TASKS = ("score", "properties", "make")


def main(arguments: Sequence[str] | None = None) -> None:
    options = _options(arguments)
    os.environ.update(running.ENVIRONMENT)
    write_unused_imports(options.work / "unused")
    sys.path.insert(1, str(options.work / "unused"))  # a run replaces the first entry
    scores, properties = [], []
    for project in PROJECTS:
        if options.only and project.name not in options.only.split(","):
            continue
        correct = options.work / project.name / "correct"
        shutil.rmtree(correct.parent, ignore_errors=True)
        project.prepare(corpus.clones_in(options.clones), correct)
        if "make" in options.tasks:
            _replace_rows(project, making.mistakes_in(project, correct))
        if set(options.tasks) == {"make"}:
            continue
        twin = recording.twin_with(recording.record(project, correct, options.steps), correct)
        if "score" in options.tasks:
            scores += _scores(project, correct, twin)
        if "properties" in options.tasks:
            properties.append(recording.properties(project, correct, twin, options.steps))
    if scores:
        print(scoring.report(scores), end="\n\n")
    if properties:
        print(markdown(recording.HEADING, properties))


def _scores(project: Project, *roots: Path) -> list[scoring.Score]:
    before = {root: scoring.keys(check(root)) for root in roots}
    return [
        scoring.Score(row, *(scoring.is_reported(row, root, before[root]) for root in roots))
        for row in read_table(TABLE)
        if row["project"] == project.name
    ]


def _replace_rows(project: Project, rows: list[Row]) -> None:
    kept = [row for row in read_table(TABLE) if row["project"] != project.name]
    lines = [making.COLUMNS, *(row.values() for row in (*kept, *rows))]
    TABLE.write_text("".join("\t".join(cells) + "\n" for cells in lines), "utf-8")


def _options(arguments: Sequence[str] | None) -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.recorded", description=__doc__)
    add = parser.add_argument
    add("tasks", nargs="*", default=_TASKS[:2], help="score, properties (default: both), or make")
    add("--clones", type=Path, metavar="DIR", help="a folder that holds the clones, as OWNER+NAME")
    add("--only", metavar="NAMES", help=", ".join(project.name for project in PROJECTS))
    add("--steps", type=int, metavar="N", help="end the recorded runs early")
    add("--work", type=Path, default=corpus.DOWNLOADS / "recorded", help="where projects are left")
    options = parser.parse_args(arguments)
    options.work = options.work.resolve()
    if unknown := [name for name in options.tasks if name not in _TASKS]:
        parser.error(f"no task `{unknown[0]}`; there are {', '.join(_TASKS)}")
    if unknown := {*filter(None, (options.only or "").split(","))} - {p.name for p in PROJECTS}:
        parser.error(f"no project `{min(unknown)}`")
    return options


if __name__ == "__main__":
    main()
