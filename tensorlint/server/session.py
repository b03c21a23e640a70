"""The worker's jobs: findings, hints and explanations for the editor's buffers."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from itertools import groupby
from pathlib import Path

from tensorlint.diagnostics import Finding, Span, UnreadableError
from tensorlint.engine.check import Checked, Options, check_file, options_for, record_for
from tensorlint.engine.document import Document
from tensorlint.engine.hints import Revealed, reveal
from tensorlint.engine.task import describe_failure
from tensorlint.project.files import canonical
from tensorlint.rules.catalogue import all_rules
from tensorlint.rules.reference import page
from tensorlint.server import jobs
from tensorlint.server.callers import CallersShare, key_of
from tensorlint.server.jobs import Buffer
from tensorlint.server.views import Typed, View, cache_folder_for
from tensorlint.settings import settings_for

_QUICK_CHARACTERS = 20_000  # a file and its callers: so few are not worth an estimate first


@dataclass
class _History:
    cache_folder: Path | None
    shown: set[object] = field(default_factory=set)  # the keys of its last findings
    callers: CallersShare | None = None  # if they are slow


class Session:
    def __init__(self) -> None:
        self._views: dict[Path | None, View] = {}
        self._histories: dict[str, _History] = {}
        self._revealed: dict[tuple[int, str], Revealed | None] = {}  # only the last

    def run(self, snapshot: jobs.Snapshot, job: jobs.Job) -> object:
        """Raises `UsageError` for wrong settings."""
        view = self._view(snapshot, job.buffer)
        typed = view.typed[job.buffer]
        if isinstance(job, jobs.Check):
            return self._check(job, view)
        key = snapshot.revision, job.buffer.path
        if key not in self._revealed:
            self._revealed.clear()
            self._revealed[key] = _reveal(typed, view)
        revealed = self._revealed[key]
        if isinstance(job, jobs.ListHints):
            return list(_hints(revealed, typed)) if revealed else []
        return _explained(revealed, typed, job) if revealed else None

    def _view(self, snapshot: jobs.Snapshot, buffer: Buffer) -> View:
        self._histories = {
            each.path: self._histories.get(each.path) or _History(cache_folder_for(each.path))
            for each in snapshot.buffers
        }
        folders = {path: history.cache_folder for path, history in self._histories.items()}
        self._views = {each: self._views.get(each) or View(each) for each in {*folders.values()}}
        view = self._views[folders[buffer.path]]
        view.update(snapshot)
        return view

    def _check(self, job: jobs.Check, view: View) -> jobs.Findings:
        path, typed = job.buffer.path, view.typed[job.buffer]
        history = self._histories[path]
        options = options_for(settings_for(path), path)
        document = typed.document if job.buffer.is_notebook else typed.mended
        share, failures = history.callers, []
        is_estimate = job.may_estimate and share is not None and not share.is_of(document)
        if share is not None and is_estimate:
            findings = share.applied(document, _alone(document, options, view).findings)
        else:
            checked = check_file(document, options, view.workspace)
            findings = checked.findings
            failures = [describe_failure(*failure) for failure in checked.failures]
            history.callers = None
            if _has_slow_callers(document, view):
                alone = _alone(document, options, view).findings
                history.callers = CallersShare(document, alone, findings)
        if document is typed.document:
            history.shown = {key_of(finding, document) for finding in findings}
        else:
            broken = check_file(typed.document, options, view.workspace.editing(typed.document))
            findings = [*broken.findings, *_beside_the_damage(findings, typed, history.shown)]
        _write_pages({finding.code for finding in findings}, job.pages)
        return jobs.Findings([*map(typed.document.place, findings)], failures, is_estimate)


def _alone(document: Document, options: Options, view: View) -> Checked:
    view.workspace.without_callers = canonical(document.path)
    try:
        return check_file(document, options, view.workspace)
    finally:
        view.workspace.without_callers = None


def _has_slow_callers(document: Document, view: View) -> bool:
    path = canonical(document.path)
    importers = view.workspace.importers(path)
    sizes = [importers.outlines[caller].size for caller in importers.callers(path)]
    return bool(sizes) and len(document.text) + sum(sizes) > _QUICK_CHARACTERS


def _beside_the_damage(
    findings: list[Finding], typed: Typed, shown: set[object]
) -> Iterator[Finding]:
    """The missing statement may be the safeguard, so nothing new is said where it matters."""
    for finding in findings:
        own = (step.line for step in finding.trail if step.filename == finding.filename)
        is_clear = typed.doubtful.isdisjoint((finding.span.line, *own))
        is_intact = typed.mended.line(finding.span.line) == typed.document.line(finding.span.line)
        if is_clear or (is_intact and key_of(finding, typed.mended) in shown):
            # No proof of a fix has seen the broken code.
            yield replace(finding, fix=finding.fix and finding.fix._replace(applicability="unsafe"))


def _write_pages(codes: set[str], folder: Path) -> None:
    folder.mkdir(exist_ok=True)  # temporary folders are swept while an editor stays open
    for rule in all_rules():
        if rule.code in codes and not (path := jobs.page_in(folder, rule.code)).exists():
            path.write_text(page(rule, level=1), "utf-8")


def _reveal(typed: Typed, view: View) -> Revealed | None:
    try:
        return reveal(typed.mended, view.workspace.project(record_for(typed.mended.path)))
    except UnreadableError:
        return None


def _hints(revealed: Revealed, typed: Typed) -> Iterator[jobs.LineHint]:
    """Names are given only where a line assigns several, and then once for equal facts."""
    for line, group in groupby(revealed.hints, lambda hint: hint.span.line):
        hints = list(group)
        for text, equal in groupby(hints, lambda hint: hint.text):
            alike = list(equal)
            if text and not _was_replaced(line, typed):
                names = ", ".join(hint.name for hint in alike)
                label = text if len(alike) == len(hints) else f"{names}: {text}"
                tooltip = "\n".join(f"{hint.name}: {hint.note}" for hint in alike)
                yield jobs.LineHint(*typed.document.locate(line), label, tooltip)


def _explained(revealed: Revealed, typed: Typed, job: jobs.Explain) -> jobs.Explained | None:
    document = typed.document
    starts = {document.locate(start)[0]: start for start in document.cell_starts or (1,)}
    if job.cell not in starts:
        return None
    above = starts[job.cell] - 1
    found = revealed.at(above + job.line, job.column)
    if found is None or _was_replaced(above + job.line, typed):
        return None
    line, column, end_line, end_column = found.span
    facts = [
        (
            f"{fact.facet}: {fact.text}{' (assumed)' * fact.is_assumed}",
            document.placed_steps(fact.trail),
        )
        for fact in found.facts
    ]
    span = Span(line - above, column, end_line - above, end_column)
    return jobs.Explained(span, f"{found.name}: {found.note}", facts)


def _was_replaced(line: int, typed: Typed) -> bool:
    return line in typed.doubtful and typed.mended.line(line) != typed.document.line(line)
