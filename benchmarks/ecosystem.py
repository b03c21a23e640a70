"""Shows how a change moves the findings on real code: those of two commits, as a diff.

make ecosystem ARGS="main HEAD --only timm,yolov5"
"""

from __future__ import annotations

import argparse
import json
import os
import subprocess
import sys
import tempfile
import zipfile
from collections import Counter
from pathlib import Path

from benchmarks import corpus

# Sorts by place: file, cell, line, column; then code, severity and message.
Finding = tuple[str, int, int, int, str, str, str]


def export(revision: str | None, destination: Path) -> Path:
    """A folder from which that revision's package can be imported."""
    if revision is None:
        return corpus.CHECKOUT
    archive = destination.with_suffix(".zip")
    corpus.must_run(["git", "-C", corpus.CHECKOUT, "archive", "--output", archive, revision])
    with zipfile.ZipFile(archive) as files:
        files.extractall(destination)
    return destination


def findings(package_folder: Path, project: Path, select: str | None) -> Counter[Finding]:
    command = [sys.executable, "-m", "tensorlint", "check", "--no-cache", "--output-format", "json"]
    result = subprocess.run(
        [*command, *(["--select", select] if select else [])],
        cwd=project,
        env={**os.environ, "PYTHONPATH": str(package_folder)},
        capture_output=True,
    )
    complaint = result.stderr.decode(errors="replace")
    if not result.stdout.strip():
        raise SystemExit(f"tensorlint gave no result on {project.name}:\n{complaint}")
    found: Counter[Finding] = Counter()
    for item in json.loads(result.stdout):
        path = Path(project.name, os.path.relpath(project / item["filename"], project)).as_posix()
        place = (path, item["cell"] or 0, item["line"], item["column"])
        found[(*place, item["code"], item["severity"], item["message"])] += 1
    if result.returncode not in (0, 1):  # a crash must show, or it would look like less noise
        print(complaint, file=sys.stderr)
        found[project.name, 0, 0, 0, "crash", "error", f"status {result.returncode}"] += 1
    return found


def report(before: Counter[Finding], after: Counter[Finding]) -> str:
    removed, added = before - after, after - before
    changes = [(finding, "-") for finding in removed.elements()]
    changes += [(finding, "+") for finding in added.elements()]
    lines = []
    for finding, sign in sorted(changes, key=lambda change: (change[0][:5], change[1] == "+")):
        path, cell, line, column, code, severity, message = finding
        place = f"{path}:cell {cell}" if cell else path
        lines.append(f"{sign} {place}:{line}:{column}: {code} {severity}: {message}")
    lines = ["```diff", *lines, "```"] if lines else ["No finding changed."]
    lines += ["", "| Rule | Before | After | Removed | Added |", "|---|--:|--:|--:|--:|"]
    columns = [
        Counter(finding[4] for finding in found.elements())
        for found in (before, after, removed, added)
    ]
    for code in sorted(columns[0] | columns[1]):
        lines.append(f"| {code} | {' | '.join(str(column[code]) for column in columns)} |")
    return "\n".join(lines)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("before", nargs="?", default="HEAD", help="a commit (default: HEAD)")
    parser.add_argument("after", nargs="?", help="a commit (default: the working tree)")
    corpus.add_options(parser)
    parser.add_argument("--only", default=",".join(corpus.PROJECTS), help="some of %(default)s")
    parser.add_argument("--select", help="rules, as for `tensorlint check`")
    options = parser.parse_args()
    names = list(dict.fromkeys(options.only.split(",")))
    if unknown := [name for name in names if name not in corpus.PROJECTS]:
        parser.error(f"no project `{unknown[0]}`; there are {', '.join(corpus.PROJECTS)}")
    before: Counter[Finding] = Counter()
    after: Counter[Finding] = Counter()
    with tempfile.TemporaryDirectory() as folder:
        scratch = Path(folder).resolve()
        old = export(options.before, scratch / "before")
        new = export(options.after, scratch / "after")
        for name in names:
            print(f"checking {name}", file=sys.stderr)
            project = corpus.working_copy(name, options, scratch)
            before += findings(old, project, options.select)
            after += findings(new, project, options.select)
    print(report(before, after))


if __name__ == "__main__":
    main()
