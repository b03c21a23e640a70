"""Scores the linter on public repositories; docs/measurements.md gives the methods.

make bench-bugs ARGS="bugs --half work --only yolov5"
"""

from __future__ import annotations

import argparse
import os
import tempfile
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import TypeVar

from benchmarks import corpus
from benchmarks.bugs import noise, real_bugs, safeguards
from benchmarks.bugs.common import TABLES, Finding, Row, check, read_table

Item = TypeVar("Item")
Result = TypeVar("Result")

_SCORES = ("bugs", "safeguards", "noise", "corpus")


class Run:
    def __init__(self, options: argparse.Namespace) -> None:
        self.options = options
        self.clones = corpus.clones_in(options.clones)

    def reports(self) -> list[str]:
        chosen, reports = self.options.scores, []
        if "bugs" in chosen and (bugs := self._bugs()):
            outcomes = self._each(bugs, lambda bug: real_bugs.outcome(bug, self.clones))
            reports.append(real_bugs.report(bugs, outcomes))
        findings: dict[str, list[Finding]] = {}
        losses = []
        if "safeguards" in chosen or "noise" in chosen:
            projects = [p for p in self._table("projects") if self.options.only in p["repo"]]
            for repository, found, noticed in self._each(projects, self._project):
                losses += noticed
                if "noise" in chosen:
                    findings[repository] = found
        if losses:
            reports.append(safeguards.report(losses))
        if "corpus" in chosen:
            names = [name for name in corpus.PROJECTS if self.options.only in name]
            findings.update(zip(names, self._each(names, self._corpus_project), strict=True))
        if findings:
            reports.append(noise.report(findings, self._table("verdicts")))
        return reports

    def _bugs(self) -> list[Row]:
        half, only = self.options.half, self.options.only
        return [
            bug
            for bug in self._table("bugs")
            # A part of the `check` half would give its rows away.
            if half in (None, bug["half"]) and not (only and bug["half"] == "check")
            if only in bug["repo"] or only in bug["rule"]
        ]

    def _project(self, project: Row) -> tuple[str, list[Finding], list[tuple[Row, bool]]]:
        rows = self._table("safeguards") if "safeguards" in self.options.scores else []
        with self.clones.checkout(project["repo"], project["commit"]) as folder:
            found = check(folder)
            noticed = [
                (row, safeguards.is_noticed(row, folder, found))
                for row in rows
                if row["repo"] == project["repo"]
            ]
        return project["repo"], found, noticed

    def _corpus_project(self, name: str) -> list[Finding]:
        with tempfile.TemporaryDirectory() as scratch:
            return check(corpus.working_copy(name, self.options, Path(scratch)))

    def _table(self, name: str) -> list[Row]:
        return read_table(self.options.tables / f"{name}.tsv")

    def _each(self, items: Sequence[Item], score: Callable[[Item], Result]) -> list[Result]:
        with ThreadPoolExecutor(self.options.jobs) as pool:
            return list(pool.map(score, items))


def main(arguments: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.bugs", description=__doc__)
    parser.add_argument(
        "scores",
        nargs="*",
        default=_SCORES[:3],
        help="bugs, safeguards, noise (default: those three), or corpus: the noise on the corpus",
    )
    corpus.add_options(parser)
    parser.add_argument("--half", choices=("work", "check"), help="only this half of the bugs")
    parser.add_argument("--only", default="", help="part of a repository's name or a bug's rule")
    parser.add_argument("--tables", type=Path, default=TABLES, metavar="DIR", help="other tables")
    parser.add_argument("--jobs", type=int, default=os.cpu_count(), help="checks at a time")
    options = parser.parse_args(arguments)
    if unknown := [name for name in options.scores if name not in _SCORES]:
        parser.error(f"no score `{unknown[0]}`; there are {', '.join(_SCORES)}")
    reports = Run(options).reports()
    if not reports:
        parser.error("no row matches")
    print("\n\n".join(report.strip() for report in reports))


if __name__ == "__main__":
    main()
