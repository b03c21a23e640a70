"""Keeps the editor's findings fresh: what to check after a change, and in which order."""

from __future__ import annotations

import asyncio
from collections.abc import Callable
from pathlib import Path
from typing import Any

from lsprotocol import types
from pygls.lsp.server import LanguageServer

from tensorlint.server import display, jobs
from tensorlint.server.actions import Shown
from tensorlint.server.files import OpenFile, Places, key
from tensorlint.server.supervisor import Supervisor
from tensorlint.server.texts import Text

_PAUSE_SECONDS = 0.2  # without typing, before callers and the other open files are run


class Editor:
    def __init__(self, server: LanguageServer, pages: Path) -> None:
        self.files: dict[str, OpenFile] = {}  # the latest to change comes last
        self._worker = Supervisor()
        self._server = server
        self._pages = pages
        self._snapshot = jobs.Snapshot(0, 0, ())
        self._work: dict[jobs.Job, asyncio.Task[Any]] = {}  # on this snapshot
        self._refresh: asyncio.Task[None] | None = None
        self._published: dict[str, tuple[Text, list[types.Diagnostic]]] = {}

    def put(self, file: OpenFile, *, on_disk: bool = False) -> None:
        """Take a file that was opened or edited."""
        old = self.files.pop(key(file.uri), None)
        self.files[key(file.uri)] = file
        self._withdraw(old, kept={key(text.uri) for text in file.texts})
        self.changed(on_disk=on_disk)

    def close(self, uri: str) -> None:
        self._withdraw(self.files.pop(key(uri), None), kept=set())
        self.changed(on_disk=True)

    def changed(self, *, on_disk: bool) -> None:
        """All work that is under way is now stale."""
        revision, disk_revision, _ = self._snapshot
        buffers = tuple(file.buffer for file in self.files.values())
        self._snapshot = jobs.Snapshot(revision + 1, disk_revision + on_disk, buffers)
        self._cancel()
        self._refresh = asyncio.create_task(self._check_all(on_disk))

    async def stop(self) -> None:
        self.files.clear()
        self.changed(on_disk=False)
        await self._worker.stop()

    def file_with(self, uri: str) -> OpenFile | None:
        """The script with this address, or the notebook with such a cell."""
        wanted = key(uri)
        holders = (f for f in self.files.values() if any(key(t.uri) == wanted for t in f.texts))
        return next(holders, None)

    async def ask(
        self, uri: str, job_for: Callable[[OpenFile], jobs.Job]
    ) -> tuple[OpenFile, Any] | None:
        """The answer for the newest text, however often it changes meanwhile."""
        while (file := self.file_with(uri)) is not None:
            snapshot, task = self._snapshot, self._task(job_for(file))
            await asyncio.wait([task])
            if self._snapshot is snapshot:
                reply = task.result()
                if not isinstance(reply, jobs.Failure):
                    return file, reply
                message = types.LogMessageParams(types.MessageType.Error, reply.reason)
                self._server.window_log_message(message)
                break
        return None

    def check_of(self, file: OpenFile) -> jobs.Check:
        return jobs.Check(file.buffer, self._pages)

    def shown(self, file: OpenFile, text: Text, reply: jobs.Findings) -> list[Shown]:
        places = Places(self.files.values())
        return [
            (finding, display.diagnostic(finding, text, places, self._pages))
            for finding in reply.findings
            if file.text_of(finding.cell) is text
        ]

    def _cancel(self) -> None:
        for task in filter(None, (self._refresh, *self._work.values())):
            task.cancel()
        self._work = {}

    def _task(self, job: jobs.Job) -> asyncio.Task[Any]:
        if job not in self._work:
            self._work[job] = asyncio.create_task(self._worker.ask(self._snapshot, job))
        return self._work[job]

    async def _check_all(self, on_disk: bool) -> None:
        files = list(reversed(self.files.values()))
        if not files:
            return
        check = self.check_of(files[0])
        first = self._task(check._replace(may_estimate=True))
        reply = await first
        self._publish(files[0], reply, always=on_disk)
        if isinstance(reply, jobs.Findings) and reply.is_estimate:
            hints = self._task(jobs.ListHints(check.buffer))  # or they would wait for the callers
            await asyncio.gather(hints, asyncio.sleep(_PAUSE_SECONDS))
            self._publish(files[0], await self._task(check))
        else:
            self._work.setdefault(check, first)
            if all(self._is_published(text) for file in files for text in file.texts):
                await asyncio.sleep(_PAUSE_SECONDS)
        for file in files[1:]:
            self._publish(file, await self._task(self.check_of(file)))
        workspace = self._server.client_capabilities.workspace
        if workspace and workspace.inlay_hint and workspace.inlay_hint.refresh_support:
            if on_disk or files[1:]:  # the editor itself asks again only for what was edited
                self._server.workspace_inlay_hint_refresh(None)

    def _publish(
        self, file: OpenFile, reply: jobs.Findings | jobs.Failure, *, always: bool = False
    ) -> None:
        if isinstance(reply, jobs.Failure):
            reply = jobs.Findings([], [f"not checked: {reply.reason}"])
        for text in file.texts:
            diagnostics = [diagnostic for _, diagnostic in self.shown(file, text, reply)]
            if text is file.texts[0]:
                diagnostics += (display.failure(reason, text) for reason in reply.failures)
            if always or self._published.get(key(text.uri)) != (text, diagnostics):
                self._published[key(text.uri)] = text, diagnostics
                params = types.PublishDiagnosticsParams(text.uri, diagnostics, text.item.version)
                self._server.text_document_publish_diagnostics(params)

    def _is_published(self, text: Text) -> bool:
        return self._published.get(key(text.uri), (None,))[0] is text

    def _withdraw(self, file: OpenFile | None, kept: set[str]) -> None:
        for text in file.texts if file else ():
            if key(text.uri) not in kept:
                self._published.pop(key(text.uri), None)
                params = types.PublishDiagnosticsParams(text.uri, [])
                self._server.text_document_publish_diagnostics(params)
