"""The worker process: runs one job at a time, and drops it when told that it is stale."""

from __future__ import annotations

import _thread
import gc
import os
import pickle
import signal
import sys
import threading
import traceback
from itertools import count
from queue import SimpleQueue
from types import FrameType
from typing import BinaryIO

from tensorlint.diagnostics import UsageError
from tensorlint.engine.task import describe_fault
from tensorlint.server.jobs import HEADER, Failure, Job, Snapshot, framed
from tensorlint.server.session import Session

_RETRY_SECONDS = 0.005
_JOBS_BETWEEN_FULL_COLLECTIONS = 16


class _Stale(BaseException):
    """No `except Exception` in the analysis may stop it."""


class _Inbox:
    """Reads the server's messages on a thread. A message of None cancels the last job."""

    def __init__(self, stream: BinaryIO) -> None:
        self.jobs: SimpleQueue[tuple[Snapshot, Job, threading.Event]] = SimpleQueue()
        self._stream = stream
        self._stale: threading.Event | None = None  # the `done` of the job to drop
        signal.signal(signal.SIGINT, self._on_interrupt)
        threading.Thread(target=self._read, daemon=True).start()

    def _read(self) -> None:
        done = threading.Event()
        while header := self._stream.read(HEADER.size):
            message = pickle.loads(self._stream.read(*HEADER.unpack(header)))
            if message is None:
                self._stale = done
                while not done.wait(_RETRY_SECONDS):
                    _thread.interrupt_main()
            else:
                done = threading.Event()
                self.jobs.put((message[0], message[1], done))
        os._exit(0)  # the server has gone, and there is nothing to save

    def _on_interrupt(self, _: int, frame: FrameType | None) -> None:
        """Only the interpreter is stopped: its state ends with the run, unlike a cache's."""
        if self._stale is None or self._stale.is_set():
            return
        modules = [each.f_globals.get("__name__", "") for each, _ in traceback.walk_stack(frame)]
        is_importing = any("importlib" in module for module in modules)
        if modules[0].startswith("tensorlint.interpreter.") and not is_importing:
            raise _Stale


def main() -> None:
    replies = sys.stdout.buffer
    sys.stdout = sys.stderr
    inbox, session = _Inbox(sys.stdin.buffer), Session()
    gc.disable()  # a check allocates so fast that the collector would rescan the heap all along
    gc.freeze()
    for number in count(1):
        snapshot, job, done = inbox.jobs.get()
        reply = _reply(session, snapshot, job)
        done.set()
        replies.write(framed(reply))
        replies.flush()
        gc.collect(0 if number % _JOBS_BETWEEN_FULL_COLLECTIONS else 2)


def _reply(session: Session, snapshot: Snapshot, job: Job) -> object:
    try:
        return session.run(snapshot, job)
    except _Stale:
        return None
    except UsageError as error:
        return Failure(str(error))
    except Exception as error:
        return Failure(f"internal error: {describe_fault(error)}")
