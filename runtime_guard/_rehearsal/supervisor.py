"""The script runs in a child process, so that an abort inside torch can still be reported."""

from __future__ import annotations

import ctypes
import faulthandler
import os
import signal
import sys
from collections.abc import Callable

from runtime_guard._core.errors import UNCHECKED
from runtime_guard._report.log import say

_SIGNAL_AT_PARENTS_DEATH = 1  # PR_SET_PDEATHSIG
_CRASHES = ("SIGABRT", "SIGSEGV", "SIGBUS", "SIGILL", "SIGFPE")
_PASSED_ON = ("SIGTERM", "SIGHUP", "SIGINT", "SIGUSR1", "SIGUSR2")


def supervise(run: Callable[[], int]) -> int:
    """Returns twice, as `fork` does: the child then ends as any Python program would."""
    for stream in filter(None, (sys.stdout, sys.stderr)):
        stream.flush()
    child = os.fork()
    if not child:
        if sys.platform == "linux":
            ctypes.CDLL(None).prctl(_SIGNAL_AT_PARENTS_DEATH, signal.SIGKILL)
        if sys.__stderr__ is not None:
            faulthandler.enable(sys.__stderr__)
        return run()

    def pass_on(number: int, frame: object) -> None:
        if number != signal.SIGINT or not _is_in_foreground():  # a terminal signals both of us
            os.kill(child, number)

    before = {name: signal.signal(signal.Signals[name], pass_on) for name in _PASSED_ON}
    status = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
    for name, handler in before.items():
        signal.signal(signal.Signals[name], handler)
    if status >= 0:
        return status
    name = signal.Signals(-status).name
    if name in _CRASHES:
        say(f"error: the process aborted ({name}) at the line above; CUDA may well run this code")
        return UNCHECKED
    cause = ", as happens when memory runs out" if name == "SIGKILL" else ""
    say(f"error: the rehearsal was ended by {name}{cause}")
    return 128 - status


def _is_in_foreground() -> bool:
    return any(os.isatty(fd) and os.tcgetpgrp(fd) == os.getpgrp() for fd in (0, 1, 2))
