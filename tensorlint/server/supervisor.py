"""The server's end of the worker process: starts it, cancels its work and outlives it."""

from __future__ import annotations

import asyncio
import pickle
import sys
from asyncio.subprocess import PIPE, Process
from collections.abc import Coroutine
from contextlib import suppress
from typing import Any

from tensorlint.server.jobs import HEADER, Failure, Job, Snapshot, framed

# Not `-m` nor `multiprocessing`, which import from the working directory: the user's project.
_START = "import sys; sys.path[:] = sys.argv[1:]; import tensorlint.server.worker as w; w.main()"
_ATTEMPTS = 2  # the first death may be none of the job's doing
_PATIENCE_SECONDS = 30  # for a stale job to stop


class Supervisor:
    """Jobs run one at a time, in the order of asking. Cancelling the asker cancels the job."""

    def __init__(self) -> None:
        self._process: Process | None = None
        self._turn = asyncio.Lock()
        self._reply: asyncio.Task[Any] | None = None

    async def ask(self, snapshot: Snapshot, job: Job) -> Any:
        async with self._turn:
            await self._wait_until_idle()
            for _ in range(_ATTEMPTS):
                if self._process is None:
                    await asyncio.shield(self._begin(self._start()))
                assert self._process is not None
                self._send((snapshot, job))
                try:
                    reply = await asyncio.shield(self._begin(self._receive(self._process)))
                except asyncio.CancelledError:
                    self._send(None)
                    raise
                if self._process is not None:
                    break
            return reply

    async def stop(self) -> None:
        self._kill()
        if self._process is not None:
            await self._process.wait()

    def _kill(self) -> None:
        if self._process is not None:
            with suppress(ProcessLookupError):
                self._process.kill()

    def _begin(self, step: Coroutine[Any, Any, Any]) -> asyncio.Task[Any]:
        """A step goes on when its asker is cancelled, or the pipe would be left half read."""
        self._reply = asyncio.create_task(step)
        return self._reply

    async def _wait_until_idle(self) -> None:
        if self._reply is not None and not self._reply.done():
            _, stuck = await asyncio.wait([self._reply], timeout=_PATIENCE_SECONDS)
            if stuck:
                self._kill()
                await asyncio.wait(stuck)

    async def _start(self) -> None:
        self._process = await asyncio.create_subprocess_exec(
            sys.executable, "-c", _START, *sys.path, stdin=PIPE, stdout=PIPE
        )

    def _send(self, message: object) -> None:
        if self._process and self._process.stdin and not self._process.stdin.is_closing():
            self._process.stdin.write(framed(message))

    async def _receive(self, process: Process) -> Any:
        assert process.stdout is not None
        try:
            header = await process.stdout.readexactly(HEADER.size)
            return pickle.loads(await process.stdout.readexactly(*HEADER.unpack(header)))
        except asyncio.IncompleteReadError:
            self._process = None
            return Failure(f"the worker process ended with status {await process.wait()}")
