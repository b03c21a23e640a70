"""One file's share of a run: read it, ask the cache, check, fix, and report back."""

from __future__ import annotations

import gc
import os
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from tensorlint.diagnostics import Applicability, Finding, UnreadableError
from tensorlint.engine import baseline
from tensorlint.engine.check import Options, check_file
from tensorlint.engine.document import load, read_bytes
from tensorlint.engine.fixes import Version, fix_all
from tensorlint.engine.running import unreadable
from tensorlint.engine.workspace import NotCachedError, Workspace


@dataclass(frozen=True)
class Task:
    path: str  # absolute
    options: Options
    cache_folder: Path | None = None
    data: bytes | None = None  # standard input's; otherwise the file is read
    accepted: Mapping[str, Sequence[baseline.Entry]] = field(default_factory=dict)  # by real path
    fix: Applicability | None = None  # the riskiest fixes to apply
    record: bool = False  # whether a baseline is to be written
    gaps: bool = False  # whether to list the calls that are not followed


class Change(NamedTuple):
    old: bytes
    new: bytes


@dataclass
class Report:
    """Plain data, so that it can come back from a worker process."""

    path: str
    findings: list[Finding] = field(default_factory=list)
    quoted: dict[tuple[int | None, int], str] = field(default_factory=dict)  # by cell and line
    gaps: list[Finding] = field(default_factory=list)
    entries: list[baseline.Entry] = field(default_factory=list)
    baselined: int = 0
    errors: list[str] = field(default_factory=list)  # our own faults, not the file's
    imports: frozenset[str] = frozenset()  # when fixing: the real paths of the files read
    fixed: int = 0
    change: Change | None = None  # nothing is written yet


class Runner:
    """Runs tasks, and keeps what the files of one process share."""

    def __init__(self) -> None:
        self._workspaces: dict[Path | None, Workspace] = {}
        self._has_analysed = False

    def run(self, task: Task) -> Report:
        """Never raises for a fault in one file: the others are still to be checked."""
        has_garbage, self._has_analysed = self._has_analysed, True  # the last file's is left
        try:
            with collector_paused(collect_first=has_garbage):
                return self._report(task, analyse=True)
        except Exception as error:
            return Report(task.path, errors=[describe_fault(error)])

    def from_cache(self, task: Task) -> Report | None:
        """The report, if it takes no analysis."""
        if task.cache_folder is None or task.gaps or not os.path.isfile(task.path):
            return None
        try:
            return self._report(task, analyse=False)
        except Exception:  # a miss; `run` meets any other fault again, and reports it
            return None

    def _report(self, task: Task, *, analyse: bool) -> Report:
        report = Report(task.path)
        workspace = self._workspace(task.cache_folder)
        workspace.only_cached = not analyse
        workspace.files_used.clear()
        try:
            data = read_bytes(task.path) if task.data is None else task.data
        except UnreadableError as error:
            version = _unreadable(task, b"", error)
        else:
            version = _check(task, data, workspace, report, is_saved=task.data is None)
        if task.fix is not None and version.findings:
            if not analyse and any(finding.fix for finding in version.findings):
                raise NotCachedError
            original = version
            version, report.fixed, faults = fix_all(
                original,
                lambda changed: _check(task, changed, workspace, report, is_saved=False),
                unsafe=task.fix == "unsafe",
            )
            report.errors += faults
            if report.fixed:
                report.change = Change(original.data, version.data)
        if task.fix is not None:
            report.imports = frozenset(map(os.path.realpath, workspace.files_used))
        document = version.document
        report.baselined = len(version.baselined)
        if task.gaps and document is not None and version.readable:
            from tensorlint.engine.gaps import gaps_in

            report.gaps = gaps_in(document, workspace.store, task.options.record)
        if task.record:
            report.entries = baseline.entries_of(version.findings, document)
        for finding in version.findings:
            placed = finding if document is None else document.place(finding)
            report.findings.append(placed)
            if document is not None:
                report.quoted[placed.cell, placed.span.line] = document.line(finding.span.line)
        return report

    def _workspace(self, cache_folder: Path | None) -> Workspace:
        if cache_folder not in self._workspaces:
            # One at a time bounds the memory; a project's files come together.
            self._workspaces = {cache_folder: Workspace(cache_folder)}
        return self._workspaces[cache_folder]


@contextmanager
def collector_paused(*, collect_first: bool = False) -> Iterator[None]:
    """Parsing allocates so fast that the cyclic collector would rescan the heap all along."""
    enabled = gc.isenabled()
    gc.disable()
    if collect_first:
        gc.collect(0)
    try:
        yield
    finally:
        if enabled:
            gc.enable()


def describe_fault(error: BaseException) -> str:
    """An exception in one line, with the place that raised it."""
    place = ""
    frame = error.__traceback__
    while frame is not None:
        place = f" ({os.path.basename(frame.tb_frame.f_code.co_filename)}:{frame.tb_lineno})"
        frame = frame.tb_next
    return f"{type(error).__name__}: {error}{place}"


def _check(
    task: Task, data: bytes, workspace: Workspace, report: Report, *, is_saved: bool
) -> Version:
    try:
        document = load(task.path, data)
    except UnreadableError as error:
        return _unreadable(task, data, error)
    view = workspace if is_saved else workspace.editing(document)
    checked = check_file(document, task.options, view)
    report.errors = [describe_failure(*failure) for failure in checked.failures]
    new, accepted = baseline.partition(checked.findings, document, _accepted(task, task.path))
    for finding in new.copy() if task.accepted else ():
        if any(
            baseline.accepts_at_call(finding, line, view.document(path), _accepted(task, path))
            for path, line in checked.calls.get(finding, ())
        ):
            new.remove(finding)
            accepted.append(finding)
    return Version(data, document, new, accepted, checked.readable, checked.broken_cells)


def describe_failure(caller: str, error: Exception) -> str:
    return f"its caller {os.path.basename(caller)} was not run: {describe_fault(error)}"


def _accepted(task: Task, path: str) -> Sequence[baseline.Entry]:
    return task.accepted.get(os.path.realpath(path), ()) if task.accepted else ()


def _unreadable(task: Task, data: bytes, error: UnreadableError) -> Version:
    findings = unreadable(task.path, error, task.options)
    new, accepted = baseline.partition(findings, None, _accepted(task, task.path))
    return Version(data, None, new, accepted, readable=False)
