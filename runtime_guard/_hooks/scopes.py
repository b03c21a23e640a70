"""Entering and leaving guards: the first one in starts the session, the last one out ends it."""

from __future__ import annotations

import contextlib
from dataclasses import replace

from runtime_guard._checks import failures, gradient
from runtime_guard._core.errors import GuardError
from runtime_guard._core.options import Options
from runtime_guard._core.session import Session
from runtime_guard._hooks import children, patches
from runtime_guard._hooks.mode import LOCK, Layer, Watch
from runtime_guard._report.log import Log, Reporting


class _Process:
    def __init__(self) -> None:
        self.session: Session | None = None
        self.open = 0
        self.undo = contextlib.ExitStack()


_process = _Process()


def current_session() -> Session | None:
    return _process.session


class Scope:
    """One entered guard. It covers its own thread, and threads and processes started from it."""

    def __init__(self, options: Options, log: Log, *, apart: bool = False) -> None:
        """Findings go to the outermost guard's log; `apart` gives them to this one as well."""
        self.options = options
        self._outer_log: Log | None = None
        self.was_last = False
        with LOCK:
            if _process.session is None:
                session = Session(log)
                _process.undo = patches.install(session)
                children.install(_process.undo, _arrive)
                _process.session = session
            _process.open += 1
            self.session = _process.session
            self._undo = patches.watch_functions(options.functions)
            if apart and self.session.log is not log:
                self._outer_log, self.session.log = self.session.log, log
            self._is_apart = apart
            self._watch = Watch.current()
            if self._watch is None:
                self._watch = self._undo.enter_context(Watch([]))
            self._layer = Layer(options, self.session)
            self._watch.follow([*self._watch.layers, self._layer])

    def close(self, error: BaseException | None = None) -> None:
        """Restore everything. Under `strict`, a verdict that was still waiting raises here."""
        try:
            if error is not None and self.session.log.reporting.count_caught:
                self.explain(error)
            elif error is not None:  # the test around this guard may expect it
                failures.explain_unseen(self.session.log, error, may_be_handled=True)
            self._settle()
        except GuardError:
            if error is None:  # otherwise the program's own error goes on
                raise
        finally:
            self._leave()

    def explain(self, error: BaseException) -> None:
        with self.session.sheltered():
            failures.explain_escaped(self.session.log, error)

    def _settle(self) -> None:
        # An inner guard that is entered for every batch should not make the device wait.
        with self.session.sheltered():
            if self._watch is not None and self._watch is Watch.current():
                self._watch.recover()
            is_whole = _process.open == 1 or self._is_apart
            if is_whole or self.options.strict:
                self.session.ledger.settle()
            if is_whole:
                gradient.conclude(self.session.cuts)
                self.session.conclude()

    def _leave(self) -> None:
        with LOCK:
            self._layer.close()
            self._undo.close()
            _process.open -= 1
            if not _process.open:
                self.was_last = True
                _process.session = None
                _process.undo.close()
            if self.was_last or self._is_apart:
                self.session.log.absorb_workers()
            if self._outer_log is not None:
                for entry in self.session.log.gather().entries:
                    self._outer_log.add(replace(entry, count=0), show=False)
                self.session.log = self._outer_log


def _arrive(options: Options, reporting: Reporting) -> None:
    Scope(options, Log(reporting))  # lasts as long as the spawned process
