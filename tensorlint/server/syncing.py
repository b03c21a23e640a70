"""Follows what the editor says of its buffers and of the disk."""

from __future__ import annotations

import os

from lsprotocol import types
from pygls.lsp.server import LanguageServer

from tensorlint.server.editor import Editor
from tensorlint.server.files import OpenFile, key, path_of
from tensorlint.server.texts import Text

# Code, stubs, settings, configuration files and recorded facts.
_WATCHED = "**/{*.py,*.pyi,*.pyw,*.ipynb,*.toml,*.yaml,*.yml,*.json,.*.json,.gitignore}"
_DISK_MAY_HAVE_CHANGED = (
    types.TEXT_DOCUMENT_DID_SAVE,
    types.NOTEBOOK_DOCUMENT_DID_SAVE,
    types.WORKSPACE_DID_CHANGE_WATCHED_FILES,
    types.WORKSPACE_DID_CHANGE_CONFIGURATION,
    types.WORKSPACE_DID_CHANGE_WORKSPACE_FOLDERS,
)
NOTEBOOKS = types.NotebookDocumentSyncOptions(
    [types.NotebookDocumentFilterWithNotebook("jupyter-notebook")], save=True
)


def follow_changes(server: LanguageServer, editor: Editor) -> None:
    def text_of(item: types.TextDocumentItem) -> Text:
        return Text(item, server.workspace.position_codec)

    def located(uri: str) -> str:
        folders = [path_of(folder.uri, "") for folder in server.workspace.folders.values()]
        return path_of(uri, next(iter(folders), server.workspace.root_path or os.getcwd()))

    def notebook(uri: str, texts: list[Text]) -> OpenFile:
        by_uri = {key(text.uri): text for text in texts}
        known = server.workspace.get_notebook_document(notebook_uri=uri)
        addresses = [key(cell.document) for cell in (known.cells if known else ())]
        cells = tuple(by_uri[address] for address in addresses if address in by_uri)
        return OpenFile(uri, located(uri), cells, is_notebook=True)

    @server.feature(types.INITIALIZE)
    def take_over_edits(_: types.InitializeParams) -> None:
        # pygls would clamp an edit's range, in place, to its own lines: see `texts`.
        server.workspace.update_text_document = lambda *_: None  # type: ignore[method-assign]

    @server.feature(types.INITIALIZED)
    def watch_files(_: types.InitializedParams) -> None:
        workspace = server.client_capabilities.workspace
        watching = workspace.did_change_watched_files if workspace else None
        if watching and watching.dynamic_registration:
            watchers = [types.FileSystemWatcher(_WATCHED)]
            options = types.DidChangeWatchedFilesRegistrationOptions(watchers)
            wish = types.Registration("files", types.WORKSPACE_DID_CHANGE_WATCHED_FILES, options)
            server.client_register_capability(types.RegistrationParams([wish]))

    for method in _DISK_MAY_HAVE_CHANGED:
        server.feature(method)(lambda _: editor.changed(on_disk=True))

    @server.feature(types.TEXT_DOCUMENT_DID_OPEN)
    def open_script(params: types.DidOpenTextDocumentParams) -> None:
        item = params.text_document
        editor.put(OpenFile(item.uri, located(item.uri), (text_of(item),)), on_disk=True)

    @server.feature(types.TEXT_DOCUMENT_DID_CHANGE)
    def edit_script(params: types.DidChangeTextDocumentParams) -> None:
        file = editor.files[key(params.text_document.uri)]
        (text,) = file.texts
        for change in params.content_changes:
            text = text.edited(change, params.text_document.version)
        editor.put(file._replace(texts=(text,)))

    @server.feature(types.TEXT_DOCUMENT_DID_CLOSE)
    def close_script(params: types.DidCloseTextDocumentParams) -> None:
        editor.close(params.text_document.uri)

    @server.feature(types.NOTEBOOK_DOCUMENT_DID_OPEN)
    def open_notebook(params: types.DidOpenNotebookDocumentParams) -> None:
        texts = [*map(text_of, params.cell_text_documents)]
        editor.put(notebook(params.notebook_document.uri, texts), on_disk=True)

    @server.feature(types.NOTEBOOK_DOCUMENT_DID_CHANGE)
    def edit_notebook(params: types.DidChangeNotebookDocumentParams) -> None:
        file, cells = editor.files[key(params.notebook_document.uri)], params.change.cells
        if cells is None or not (cells.structure or cells.text_content):
            return  # a cell was run, or only metadata changed
        opened = cells.structure.did_open if cells.structure else None
        texts = {key(text.uri): text for text in (*file.texts, *map(text_of, opened or ()))}
        for content in cells.text_content or ():
            address = key(content.document.uri)
            for change in content.changes:
                texts[address] = texts[address].edited(change, content.document.version)
        editor.put(notebook(file.uri, list(texts.values())))

    @server.feature(types.NOTEBOOK_DOCUMENT_DID_CLOSE)
    def close_notebook(params: types.DidCloseNotebookDocumentParams) -> None:
        editor.close(params.notebook_document.uri)
