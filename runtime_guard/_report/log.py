"""The findings of a run: one for each rule and line, printed, counted and written out."""

from __future__ import annotations

import contextlib
import io
import linecache
import os
import sys
import threading
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import lru_cache

from runtime_guard._core.errors import GuardError
from runtime_guard._core.signals import pass_on, tolerating
from runtime_guard._core.sites import Site
from runtime_guard._report.spool import FAILURE, Entry, Part, Spool, replace_file
from tensorlint.diagnostics import Finding, TrailStep, UsageError
from tensorlint.output import render
from tensorlint.rules.catalogue import all_rules, find_rule
from tensorlint.settings import Settings, settings_for
from tensorlint.suppression import Suppressions

__all__ = ["Entry", "Log", "Reporting", "error_for", "make_finding", "say"]

_DOCUMENTS = ("json", "sarif")  # formats that cannot be printed a finding at a time
_MOST_HELD = 64
_NOTES_ARE_PRINTED = sys.version_info >= (3, 11)


@dataclass(frozen=True)
class Reporting:
    output_format: str = "full"
    select: tuple[str, ...] | None = None
    extend_select: tuple[str, ...] = ()
    ignore: tuple[str, ...] = ()
    report: str | None = None
    silent: bool = False  # the caller shows the findings itself
    count_caught: bool = True  # whether an error counts even if the program catches it

    def codes_for(self, filename: str, settings: Settings | None = None) -> frozenset[str]:
        settings = settings or settings_for(filename)
        chosen = settings.with_overrides(self.select, self.extend_select, self.ignore)
        return chosen.enabled_codes(all_rules(), filename)


def make_finding(
    code: str, site: Site, message: str, hint: str, label: str, trail: Sequence[TrailStep]
) -> Finding:
    rule = find_rule(code)
    assert rule is not None
    steps = tuple(dict.fromkeys(trail))
    return Finding(code, rule.name, "error", site.filename, site.span, message, hint, label, steps)


def error_for(entry: Entry) -> GuardError:
    finding = entry.worded()
    text = io.StringIO()
    render([finding], "full", text, read_line=_read_line, colour=False)
    return GuardError(text.getvalue().rstrip(), finding)


def say(message: str) -> None:
    with tolerating(OSError, ValueError, AttributeError):  # stderr is closed or None
        sys.stderr.write(f"tensorlint: {message}\n")
        sys.stderr.flush()


class Log:
    def __init__(self, reporting: Reporting | None = None, spool: Spool | None = None) -> None:
        self.restart(reporting or Reporting(), spool)

    def restart(self, reporting: Reporting, spool: Spool | None) -> None:
        """Begin empty, as a forked child must."""
        self.reporting = reporting
        self.spool = spool  # shared with workers and other ranks
        self.skipped: Counter[str] = Counter()
        self.notices: set[str] = set()
        self.steps = 0
        self._entries: dict[tuple[str, str, int], Entry] = {}
        self._hidden: dict[tuple[str, str, int], bool] = {}
        self._held: dict[str, Entry] = {}
        self._summarised: set[object] = set()
        self._lock = threading.RLock()
        self._pid = os.getpid()
        self._made_spool = False

    def hides(self, code: str, site: Site) -> bool:
        """Whether the settings or a `noqa` comment turn this rule off here."""
        return self._hides((code, site.filename, site.line))

    def knows(self, code: str, site: Site) -> bool:
        return (code, site.filename, site.line) in self._entries

    def count_again(self, code: str, site: Site) -> bool:
        """Count a repeat, if it is one, and spare the caller from wording it."""
        entry = self._entries.get((code, site.filename, site.line))
        if entry is not None:
            self.add(entry)
        return entry is not None

    def add(self, entry: Entry, *, show: bool = True) -> None:
        if self._hides(entry.key):
            return
        with self._lock:
            known = self._entries.setdefault(entry.key, entry)
            known.count += 1
            if known.count == 1 and (self.spool is None or self.spool.claim(entry.key)) and show:
                self._show([entry.worded()])
            if known.count.bit_count() == 1:  # often enough to survive a kill, rarely enough
                self.save()

    def add_raised(self, entry: Entry, text: str, *, may_be_handled: bool = False) -> None:
        """Log the finding of an exception. One that a program expects counts only if it escapes."""
        if self.reporting.count_caught and not may_be_handled:
            self.add(entry, show=not _NOTES_ARE_PRINTED)
            return
        with self._lock:
            self._held[text] = entry
            if len(self._held) > _MOST_HELD:
                del self._held[next(iter(self._held))]

    def confirm(self, text: str) -> None:
        entry = self._held.pop(text, None)
        if entry is not None:
            self.add(entry, show=not _NOTES_ARE_PRINTED)

    def share(self) -> Spool:
        """The place where a child process can leave its findings."""
        with self._lock:
            if self.spool is None:
                self.spool, self._made_spool = Spool.temporary(), True
                for key in self._entries:
                    self.spool.claim(key)
            return self.spool

    @property
    def has_workers(self) -> bool:
        return self._made_spool

    def for_child(self) -> Reporting:
        return replace(self.reporting, report=None)

    def gather(self) -> Part:
        """This process's findings with those of its workers and fellow ranks."""
        with self._lock:
            return Part.merged([self._own(), *(self.spool.others() if self.spool else ())])

    def absorb_workers(self) -> None:
        with self._lock:
            if self.spool is not None and self._made_spool and os.getpid() == self._pid:
                whole = self.gather()
                self._entries = {entry.key: entry for entry in whole.entries}
                self.skipped, self.notices = Counter(whole.skipped), set(whole.notices)
                self.spool.remove()
                self.spool, self._made_spool = None, False

    def save(self) -> bool:
        """Bring the files up to date; whether that worked."""
        if os.getpid() != self._pid:
            return False  # a bare `os.fork`
        try:
            if self.spool is not None and not self._made_spool:
                with tolerating(FileNotFoundError):  # a worker may outlive the guard's folder
                    self.spool.leave(self._own())
            if self.reporting.report is not None:
                self.write_report(self.reporting.report)
        except OSError as error:
            pass_on(error)
            self.fail(f"cannot write {self.reporting.report or 'the findings'}: {error.strerror}")
            return False
        return True

    def write_report(self, path: str) -> None:
        with self.spool.locked() if self.spool else contextlib.nullcontext():
            text = io.StringIO()
            render(self.gather().findings(), "json", text)
            replace_file(path, text.getvalue())

    def notify(self, notice: str) -> None:
        """Say something about the guard itself, once."""
        if notice not in self.notices:
            self.notices.add(notice.partition("\n")[0])
            say(notice)

    def fail(self, reason: str) -> None:
        """Say why the run was not checked in full, which must keep it from passing."""
        self.notify(FAILURE + reason)

    def summarise_news(self) -> None:
        """Summarise, unless a guard that is entered again and again has nothing new to say."""
        topics = {*self._entries, *self.skipped, *self.notices}
        if not topics <= self._summarised:
            self._summarised |= topics
            self.summarise()

    def summarise(self) -> None:
        whole = self.gather()
        findings = whole.findings()
        count = f"{len(findings) or 'no'} finding{'' if len(findings) == 1 else 's'}"
        steps = f" in {whole.steps} optimizer step{'s' * (whole.steps > 1)}" if whole.steps else ""
        say(count + steps + (", but the run was not checked in full" if whole.has_failed else ""))
        for line in whole.remarks():
            say(line)
        # Findings were shown as they came, but by now they may have scrolled away.
        output_format = self.reporting.output_format
        self._write(findings, "concise" if output_format == "full" else output_format)

    def _own(self) -> Part:
        return Part(list(self._entries.values()), dict(self.skipped), [*self.notices], self.steps)

    def _show(self, findings: list[Finding]) -> None:
        output_format = self.reporting.output_format
        if not self.reporting.silent and output_format not in (*_DOCUMENTS, "github"):
            self._write(findings, output_format)

    def _write(self, findings: list[Finding], output_format: str) -> None:
        with tolerating(OSError, ValueError, AttributeError):
            render(findings, output_format, sys.stderr, read_line=_read_line)
            sys.stderr.flush()

    def _hides(self, key: tuple[str, str, int]) -> bool:
        hidden = self._hidden.get(key)
        if hidden is None:
            code, filename, line = key
            try:
                codes = self.reporting.codes_for(filename)
            except UsageError as error:
                self.notify(f"using the default settings: {error}")
                codes = self.reporting.codes_for(filename, Settings())
            rule = find_rule(code)
            comments = _comments(tuple(linecache.getlines(filename)))
            hidden = code not in codes or comments.hides(code, rule.name if rule else "", line)
            self._hidden[key] = hidden
        return hidden


@lru_cache(maxsize=16)
def _comments(lines: tuple[str, ...]) -> Suppressions:
    return Suppressions("".join(lines))


def _read_line(filename: str, cell: int | None, line: int) -> str | None:
    # `linecache` also knows the cells of a notebook.
    return linecache.getline(filename, line).rstrip("\r\n") or None
