"""Runs many tasks: from the cache, in this process or in workers; then writes their fixes."""

from __future__ import annotations

import os
from collections.abc import Callable, Generator, Sequence
from contextlib import closing, suppress
from dataclasses import replace

from tensorlint.engine import cache
from tensorlint.engine.rewrite import replace_file
from tensorlint.engine.task import Report, Runner, Task
from tensorlint.project.resolver import forget

Progress = Callable[[int, int], None]  # files done, of how many

_BYTES_PER_WORKER = 100_000  # less code than this is checked before a worker has paid off
_MAX_WORKERS = 16  # each holds its own parsed modules, and containers show all cores of the host
_SPARE_ROUNDS = 10  # beyond one for each file, which the longest chain of imports needs


def check_all(tasks: Sequence[Task], jobs: int | None, progress: Progress) -> list[Report]:
    """A report for each task, in order. With `jobs` None, as many workers as are worth it."""
    forget()
    for folder in {task.cache_folder for task in tasks}:
        if folder is not None:
            cache.prepare(folder)
    reports: dict[str, Report] = {}
    with closing(_reports(tasks, jobs)) as stream:
        for report in stream:
            reports[report.path] = report
            progress(len(reports), len(tasks))
    return [reports[task.path] for task in tasks]


def fix_files(
    tasks: Sequence[Task], jobs: int | None, progress: Progress
) -> tuple[list[Report], dict[str, str]]:
    """Check and fix. Returns the final reports, and for each file left alone the reason.

    Files are written only between rounds, so no result depends on which worker was faster. The
    next round takes the files that import or call a changed one, or that it calls.
    """
    reports: dict[str, Report] = {}
    unwritten: dict[str, str] = {}
    pending = list(tasks)
    for _ in range(len(tasks) + _SPARE_ROUNDS):
        changed, failed = set(), set()
        for report in check_all(pending, jobs, progress):
            if report.change is not None:
                try:
                    replace_file(report.path, report.change.new, expected=report.change.old)
                    changed.add(os.path.realpath(report.path))
                except OSError as error:
                    unwritten[report.path] = error.strerror or str(error)
                    failed.add(report.path)
                    report.fixed = 0
                report.change = None
            if report.path in reports:
                report.fixed += reports[report.path].fixed
            reports[report.path] = report
        pending = [
            replace(task, fix=None) if task.path in unwritten else task
            for task in tasks
            if task.path in failed or not changed.isdisjoint(reports[task.path].imports)
        ]
        if not pending:
            break
    return [reports[task.path] for task in tasks], unwritten


def _reports(tasks: Sequence[Task], jobs: int | None) -> Generator[Report]:
    runner = Runner()
    missed = []
    for task in tasks:
        report = runner.from_cache(task)
        if report is None:
            missed.append(task)
        else:
            yield report
    if not missed:
        return
    sizes = [_size(task) for task in missed]
    if jobs is None:
        jobs = min(_usable_cores(), sum(sizes) // _BYTES_PER_WORKER)
    jobs = min(jobs, len(missed))
    if jobs < 2:
        yield from map(runner.run, missed)
    else:
        from tensorlint.engine.workers import run_in_workers

        yield from run_in_workers(missed, sizes, jobs)


def _size(task: Task) -> int:
    with suppress(OSError):
        return os.path.getsize(task.path)
    return 0


def _usable_cores() -> int:
    if hasattr(os, "sched_getaffinity"):
        return min(len(os.sched_getaffinity(0)), _MAX_WORKERS)
    return min(os.cpu_count() or 1, _MAX_WORKERS)
