"""The ranks of one `torchrun` on one machine, which give one report and one status.

`torchrun` kills the other ranks at their work once one has failed. So a rank that finishes while
others run leaves its findings behind and succeeds, and the last one answers for all.
"""

from __future__ import annotations

import itertools
import os
import sys
import time
from collections.abc import Callable

from runtime_guard._core.signals import pass_on, tolerating
from runtime_guard._report.spool import Spool

_PATIENCE = 20.0  # seconds to wait for a rank to start, or for one that has finished to exit


class Ranks:
    def __init__(self, attempt: str, rank: int, count: int) -> None:
        self._rank = rank
        self._others = [other for other in range(count) if other != rank]
        # A wrapper may run several guarded programs in turn; each rank's nth are one job.
        for turn in itertools.count():
            self._folder = os.path.join(attempt, f"tensorlint-{turn}")
            os.makedirs(self._folder, mode=0o700, exist_ok=True)
            with tolerating(FileExistsError), open(self._path(rank, "pid"), "x") as file:
                file.write(str(os.getpid()))
                break
        self.spool = Spool(self._folder, f"rank{rank}")

    @classmethod
    def join(cls) -> Ranks | None:
        """None where there is no folder to meet in; each rank then answers for itself."""
        # torchrun gives each attempt a fresh folder, with one inside it for each rank.
        attempt = os.path.dirname(os.path.dirname(os.environ.get("TORCHELASTIC_ERROR_FILE", "")))
        if os.path.isdir(attempt):
            with tolerating(KeyError, ValueError, OSError):
                rank, count = (int(os.environ[key]) for key in ("LOCAL_RANK", "LOCAL_WORLD_SIZE"))
                return cls(attempt, rank, count)
        return None

    def finish(self) -> bool:
        """Mark this rank as finished; whether it is the last that can speak."""
        with self.spool.locked(), tolerating(OSError), open(self._path(self._rank, "done"), "w"):
            if any(map(self._is_working, self._others)):
                return False
        # It may have finished before another has started, or that one may run with no guard.
        _wait_until(lambda: all(map(self._pid, self._others)))
        with self.spool.locked():
            return not any(map(self._is_working, self._others)) and self.spool.claim("last")

    def lost(self) -> list[int]:
        """The ranks whose findings are missing, or may be incomplete."""
        first = int(os.environ.get("RANK", self._rank)) - self._rank
        return [
            first + rank
            for rank in self._others
            if not all(os.path.exists(self._path(rank, kind)) for kind in ("done", "part"))
        ]

    def outlive_others(self) -> None:
        if sys.platform != "win32":
            _wait_until(lambda: not any(_is_alive(self._pid(rank)) for rank in self._others))

    def _is_working(self, rank: int) -> bool:
        return not os.path.exists(self._path(rank, "done")) and _is_alive(self._pid(rank))

    def _pid(self, rank: int) -> int | None:
        with tolerating(OSError, ValueError), open(self._path(rank, "pid")) as file:
            return int(file.read())
        return None

    def _path(self, rank: int, kind: str) -> str:
        return os.path.join(self._folder, f"rank{rank}.{kind}")


def _is_alive(pid: int | None) -> bool:
    if pid is None or sys.platform == "win32":  # where `os.kill` cannot merely ask
        return pid is not None
    try:
        os.kill(pid, 0)  # sends nothing
    except OSError as error:
        pass_on(error)
        return False
    return True


def _wait_until(holds: Callable[[], bool]) -> None:
    deadline = time.monotonic() + _PATIENCE
    while not holds() and time.monotonic() < deadline:
        time.sleep(0.05)
