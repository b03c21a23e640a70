"""One program under the guard, from its import of torch to its exit status."""

from __future__ import annotations

import contextlib
import os
import re
import subprocess
import sys
from typing import TYPE_CHECKING, Any

from runtime_guard import _launch
from runtime_guard._core.errors import UNCHECKED, GuardError
from runtime_guard._core.options import Options
from runtime_guard._core.requirements import require_recent_torch
from runtime_guard._core.signals import pass_on, tolerating
from runtime_guard._hooks import runners
from runtime_guard._hooks.wrapping import after_import, wrap
from runtime_guard._rehearsal.plan import Plan
from runtime_guard._report.log import Log
from runtime_guard._report.ranks import Ranks
from tensorlint.diagnostics import UsageError

if TYPE_CHECKING:
    from runtime_guard._hooks.scopes import Scope
    from runtime_guard._recording.recorder import Recorder
    from runtime_guard._report.precision import PrecisionReport

_STARTS_PYTHON = re.compile(r"(python[\d.]*|torchrun|accelerate|deepspeed)(\.exe)?")
_SUBPROCESSES = "Python programs started with `subprocess`"


class Run:
    def __init__(
        self,
        options: Options,
        log: Log,
        ranks: Ranks | None,
        wants_precision: bool,
        rehearsal: Plan | None,
        recorder: Recorder | None,
    ) -> None:
        self._recorder = recorder
        self._rehearsal = rehearsal
        self._options = options
        self._log = log
        self._ranks = ranks
        self._wants_precision = wants_precision
        self._pid = os.getpid()
        self._scope: Scope | None = None
        self._precision: PrecisionReport | None = None

    def execute(self, program: _launch.Program) -> int:
        with contextlib.ExitStack() as undo:
            runners.install(undo, self._log)
            wrap(undo, os, "_exit", self._exit_at_once)
            wrap(undo, subprocess.Popen, "__init__", self._note_subprocess)
            try:
                # The script may set OMP_NUM_THREADS and the like before it imports torch.
                after_import(undo, "torch", self._start)
            except SystemExit:
                return self._finish(UNCHECKED)
            if self._recorder is not None:
                self._recorder.start(program.arguments)
            ending = program.run()
            if self._scope is not None and self._rehearsal is not None:
                ending = self._conclude_rehearsal(ending)
            if self._scope is not None and ending is not None:
                self._scope.explain(ending)
            if (reason := _launch.why_not_run(ending)) is not None:
                self._log.fail(reason)
                return self._finish(UNCHECKED)
            status = _launch.exit_status(ending)
            if os.getpid() != self._pid:
                return status  # the child of a bare `os.fork`
            _launch.wait_for_threads()
        return self._finish(status)

    def _start(self) -> None:
        try:
            require_recent_torch()
            from runtime_guard._hooks.scopes import Scope
            from runtime_guard._report.precision import PrecisionReport

            if self._rehearsal is not None:
                from runtime_guard._rehearsal import start

                start.install(self._rehearsal)
            self._scope = Scope(self._options, self._log)
            if self._wants_precision:
                self._precision = PrecisionReport(self._scope.session, self._options.every or 1)
        except BaseException as error:
            self._log.fail(f"the guard could not start: {str(error) or repr(error)}")
            pass_on(error)
            if not isinstance(error, Exception):
                raise
            raise SystemExit(UNCHECKED) from None

    def _conclude_rehearsal(self, ending: BaseException | None) -> BaseException | None:
        from runtime_guard._rehearsal import start

        if (reason := start.conclude(ending)) is None:
            return ending
        _launch.exit_status(ending)  # prints the traceback
        self._log.fail(reason)
        return SystemExit(UNCHECKED)

    def _exit_at_once(self, leave: Any, _: None, args: tuple[Any, ...], kwargs: Any) -> None:
        """`os._exit(0)` would pass, whatever was found. A failure may be a watchdog's: no delay."""
        if os.getpid() == self._pid and [*args, *kwargs.values()] == [0]:
            status = UNCHECKED
            try:
                status = self._finish(0)
            finally:
                leave(status)
        leave(*args, **kwargs)

    def _note_subprocess(self, construct: Any, process: Any, args: Any, kwargs: Any) -> None:
        construct(*args, **kwargs)
        with tolerating(Exception):
            command = process.args
            words = command if isinstance(command, (list, tuple)) else os.fsdecode(command).split()
            name = os.fsdecode(words[0])
            if name == sys.executable or _STARTS_PYTHON.fullmatch(os.path.basename(name)):
                self._log.skipped[_SUBPROCESSES] += 1

    def _finish(self, status: int) -> int:
        log, ranks = self._log, self._ranks
        self._stop_watching()
        if self._recorder is not None:
            try:
                log.notices.update(self._recorder.finish())
            except UsageError as error:
                log.fail(f"nothing was recorded: {error}")
        is_saved = log.save()
        if self._precision is not None and os.environ.get("RANK", "0") == "0":
            self._precision.show()
        if ranks is not None and not status:  # a rank that has failed ends the job, and at once
            is_last = ranks.finish()
            if not is_last and is_saved:
                return 0
            if is_last and (lost := ranks.lost()):
                log.fail(f"no full report came from rank {', '.join(map(str, lost))}")
        log.summarise()
        whole = log.gather()
        verdict = UNCHECKED if whole.has_failed else int(bool(whole.entries))
        if ranks is not None and verdict and not status:
            ranks.outlive_others()
        return status or verdict

    def _stop_watching(self) -> None:
        log, scope = self._log, self._scope
        has_watched = scope is not None and (scope.session.has_watched or log.has_workers)
        if scope is not None:
            with contextlib.suppress(GuardError):  # the run is over, and the summary lists it
                scope.close()
        if not has_watched and _SUBPROCESSES in log.skipped:
            log.fail(
                "nothing was watched: the work ran in other processes. Start those under the"
                " guard, as in `torchrun -m runtime_guard train.py` or `pytest --tensor-guard`"
            )
        elif scope is None and not log.gather().has_failed:
            log.notices.add("nothing was watched: the guard starts when torch is imported")
        elif scope is not None and not has_watched:
            log.notices.add("nothing was watched: the program ran no torch op")
