"""Records a correct project, and measures what that costs and changes."""

from __future__ import annotations

import itertools
import shutil
import statistics
from collections.abc import Sequence
from pathlib import Path

from benchmarks.bugs.common import check
from benchmarks.recorded.projects import Project
from benchmarks.recorded.running import copy_of, run
from benchmarks.recorded.scoring import keys

FACTS = ".tensorlint-facts.json"
HEADING = ("Project", "kB", "Second run", "Added", "Added, resized", "Hidden", "Step time")

_ROUNDS = 3


def record(project: Project, root: Path, steps: int | None) -> bytes:
    """The file after one more recorded run. It is made in another folder, as a colleague's is."""
    limit = [f"--steps={steps}"] if steps else []
    with copy_of(root) as copy:
        outcome = run(project, copy, ["--record", "--rehearse", *limit])
        if not (copy / FACTS).exists():
            raise SystemExit(f"{project.name} left no record:\n{outcome.output[-3000:]}")
        return (copy / FACTS).read_bytes()


def twin_with(facts: bytes, correct: Path) -> Path:
    twin = correct.with_name("recorded")
    if not twin.exists():
        shutil.copytree(correct, twin)
    (twin / FACTS).write_bytes(facts)
    return twin


def properties(project: Project, correct: Path, twin: Path, steps: int | None) -> Sequence[object]:
    """A row under `HEADING`."""
    facts = (twin / FACTS).read_bytes()
    plain, recorded = keys(check(correct)), keys(check(twin))
    with copy_of(twin) as resized:
        project.resize(resized)
        added_by_sizes = keys(check(resized))
        (resized / FACTS).unlink()
        added_by_sizes -= keys(check(resized))
    changes = (recorded - plain, added_by_sizes, plain - recorded)
    return (
        project.name,
        f"{len(facts) / 1000:.0f}",
        "same" if record(project, twin, steps) == facts else "differs",
        *(", ".join("{} {}:{}".format(*key) for key in sorted(found)) or 0 for found in changes),
        f"{_cost(project, correct):.2f}",
    )


def _cost(project: Project, root: Path) -> float:
    """A recorded step's CPU time over a guarded one's: each step's least, then their median."""
    flags = ["--rehearse"] if project.needs_gpu else []
    times: dict[bool, list[list[float]]] = {False: [], True: []}
    for _, records in itertools.product(range(_ROUNDS), times):
        with copy_of(root) as copy:
            stamps = run(project, copy, [*flags, *["--record"] * records]).step_times
        times[records].append([end - start for start, end in itertools.pairwise(stamps)])
    guarded, recorded = (map(min, zip(*rounds, strict=True)) for rounds in times.values())
    return statistics.median(a / b for a, b in zip(recorded, guarded, strict=True))
