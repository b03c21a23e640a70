"""The language server, and the requests that it answers."""

from __future__ import annotations

import tempfile
from pathlib import Path

from lsprotocol import types
from pygls.lsp.server import LanguageServer

from tensorlint import __version__
from tensorlint.server import actions, display, jobs, syncing
from tensorlint.server.editor import Editor
from tensorlint.server.files import OpenFile, Places


def serve() -> int:
    """Until the editor says `exit` or closes the input. The protocol wants 1 without `shutdown`."""
    server = LanguageServer("tensorlint", __version__, notebook_document_sync=syncing.NOTEBOOKS)
    status = 1
    with tempfile.TemporaryDirectory(prefix="tensorlint-rules-") as pages:
        editor = Editor(server, Path(pages))
        syncing.follow_changes(server, editor)
        _answer_requests(server, editor)

        @server.feature(types.SHUTDOWN)
        async def shut_down(_: None) -> None:
            nonlocal status
            status = 0
            await editor.stop()

        server.start_io()
    return status


def _answer_requests(server: LanguageServer, editor: Editor) -> None:
    @server.feature(types.TEXT_DOCUMENT_INLAY_HINT)
    async def inlay_hints(params: types.InlayHintParams) -> list[types.InlayHint]:
        uri = params.text_document.uri
        answer = await editor.ask(uri, lambda file: jobs.ListHints(file.buffer))
        if answer is None:
            return []
        file, hints = answer
        cell, rows = file.cell_of(uri), range(params.range.start.line, params.range.end.line + 1)
        wanted = (hint for hint in hints if hint.cell == cell and hint.line - 1 in rows)
        return [display.inlay_hint(hint, file.text_of(cell)) for hint in wanted]

    @server.feature(types.TEXT_DOCUMENT_HOVER)
    async def hover(params: types.HoverParams) -> types.Hover | None:
        uri = params.text_document.uri

        def question(file: OpenFile) -> jobs.Explain:
            cell = file.cell_of(uri)
            return jobs.Explain(file.buffer, cell, *file.text_of(cell).place(params.position))

        answer = await editor.ask(uri, question)
        if answer is None or answer[1] is None:
            return None
        file, explained = answer
        able = server.client_capabilities.text_document
        formats = able.hover.content_format if able and able.hover else None
        text, places = file.text_of(file.cell_of(uri)), Places(editor.files.values())
        markdown = types.MarkupKind.Markdown in (formats or ())
        return display.hover(explained, text, places, markdown=markdown)

    kinds = types.CodeActionOptions([actions.QUICK_FIX, actions.FIX_ALL])

    @server.feature(types.TEXT_DOCUMENT_CODE_ACTION, kinds)
    async def code_actions(params: types.CodeActionParams) -> list[types.CodeAction]:
        uri = params.text_document.uri
        answer = await editor.ask(uri, editor.check_of)
        if answer is None:
            return []
        file, findings = answer
        text = file.text_of(file.cell_of(uri))
        return list(actions.actions(editor.shown(file, text, findings), text, params))
