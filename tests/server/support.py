"""An editor's side of the protocol, on pytest-lsp's client."""

import asyncio
import sys
from collections import defaultdict
from pathlib import Path

import psutil
from lsprotocol import types
from pygls.protocol import default_converter
from pytest_lsp import ClientServerConfig, LanguageClient
from pytest_lsp.client import DEFAULT_CLIENT_FEATURES, register_lsp_features

PATIENCE = 120  # seconds; only a failing test waits so long
EVERYTHING = types.Range(types.Position(0, 0), types.Position(10_000, 0))


class Client(LanguageClient):
    def __init__(self):
        super().__init__(converter_factory=default_converter)
        self.published = defaultdict(asyncio.Queue)
        self.registrations = []
        self.hint_refreshes = asyncio.Queue()
        self.versions = {}
        own = {
            types.TEXT_DOCUMENT_PUBLISH_DIAGNOSTICS: lambda p: self.published[p.uri].put_nowait(p),
            types.CLIENT_REGISTER_CAPABILITY: lambda p: self.registrations.extend(p.registrations),
            types.WORKSPACE_INLAY_HINT_REFRESH: lambda p: self.hint_refreshes.put_nowait(p),
        }
        register_lsp_features(self, DEFAULT_CLIENT_FEATURES | own)

    @property
    def worker(self):
        (child,) = psutil.Process(self._server.pid).children()
        return child

    async def next_findings(self, uri):
        """The next diagnostics that are published for the latest text."""
        while True:
            params = await asyncio.wait_for(self.published[uri].get(), PATIENCE)
            if params.version in (None, self.versions.get(uri)):
                return list(params.diagnostics)

    async def open(self, file, text=None):
        uri = uri_of(file)
        text = file.read_bytes().decode() if text is None else text
        self.versions[uri] = 1
        self.published.pop(uri, None)
        item = types.TextDocumentItem(uri, "python", 1, text)
        self.text_document_did_open(types.DidOpenTextDocumentParams(item))
        return await self.next_findings(uri)

    def type(self, file, text, at=None):
        uri = uri_of(file)
        self.versions[uri] += 1
        document = types.VersionedTextDocumentIdentifier(self.versions[uri], uri)
        change = change_to(text, at)
        self.text_document_did_change(types.DidChangeTextDocumentParams(document, [change]))

    async def edit(self, file, text, at=None):
        self.type(file, text, at)
        return await self.next_findings(uri_of(file))

    def close(self, file):
        del self.versions[uri_of(file)]
        self.text_document_did_close(types.DidCloseTextDocumentParams(identified(file)))

    def changed_on_disk(self, path):
        event = types.FileEvent(path.as_uri(), types.FileChangeType.Changed)
        self.workspace_did_change_watched_files(types.DidChangeWatchedFilesParams([event]))

    async def hints(self, file, within=EVERYTHING):
        params = types.InlayHintParams(identified(file), within)
        return await self.text_document_inlay_hint_async(params)

    async def labels(self, file):
        return {hint.position.line + 1: hint.label for hint in await self.hints(file)}

    async def hover(self, file, line, character):
        params = types.HoverParams(identified(file), types.Position(line - 1, character))
        return await self.text_document_hover_async(params)

    async def actions(self, file, within=EVERYTHING, only=None):
        context = types.CodeActionContext([], only)
        params = types.CodeActionParams(identified(file), within, context)
        return list(await self.text_document_code_action_async(params))


SERVER = ClientServerConfig([sys.executable, "-m", "tensorlint", "server"], Client)


def uri_of(file):
    return file.as_uri() if isinstance(file, Path) else file


def identified(file):
    return types.TextDocumentIdentifier(uri_of(file))


def change_to(text, at=None):
    if at is None:
        return types.TextDocumentContentChangeWholeDocument(text)
    return types.TextDocumentContentChangePartial(at, text)


def stretch(line, start, end):
    return types.Range(types.Position(line - 1, start), types.Position(line - 1, end))


def places(diagnostics):
    return [(each.range.start.line + 1, each.code) for each in diagnostics]


def applied(action, text):
    """As an editor that counts UTF-16 units would apply it."""
    lines = [line.encode("utf-16-le") for line in text.splitlines(keepends=True)]

    def offset(position):
        return sum(map(len, lines[: position.line])) + 2 * position.character

    data = b"".join(lines)
    (edits,) = action.edit.changes.values()
    for edit in reversed(edits):
        start, end = offset(edit.range.start), offset(edit.range.end)
        data = data[:start] + edit.new_text.encode("utf-16-le") + data[end:]
    return data.decode("utf-16-le")
