import pytest
import pytest_lsp
from lsprotocol import types

from tests.server.support import SERVER, Client


@pytest_lsp.fixture(config=SERVER, scope="module")
async def session(lsp_client: Client):
    capabilities = pytest_lsp.client_capabilities("visual-studio-code")
    capabilities.workspace.inlay_hint = types.InlayHintWorkspaceClientCapabilities(True)
    synchronization = types.NotebookDocumentSyncClientCapabilities()
    capabilities.notebook_document = types.NotebookDocumentClientCapabilities(synchronization)
    await lsp_client.initialize_session(types.InitializeParams(capabilities))
    yield
    await lsp_client.shutdown_session()


@pytest.fixture
def client(session):
    """One server for a module's tests, each of which starts with no open file."""
    yield session
    for uri in [uri for uri in session.versions if "#" not in uri]:
        session.close(uri)
    assert session.messages == []  # pygls shows a handler's exception as one


@pytest.fixture
def project(tmp_path, monkeypatch):
    (tmp_path / "pyproject.toml").touch()
    monkeypatch.chdir(tmp_path)
    return tmp_path
