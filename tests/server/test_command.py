"""Starting and ending `tensorlint server`."""

import sys

import pytest
import pytest_lsp
from lsprotocol import types

from tensorlint.cli import main
from tests.cli.support import BAD, python, write
from tests.server.support import SERVER, places


def test_without_the_extra_it_says_what_to_install(monkeypatch, capsys):
    monkeypatch.setitem(sys.modules, "pygls", None)
    assert main(["server"]) == 2
    out, err = capsys.readouterr()
    assert not out and "tensorlint[server]" in err


def test_other_commands_import_none_of_it(project):
    imported = python("-X", "importtime", "-m", "tensorlint", "--version").err
    assert "tensorlint.cli" in imported
    assert "pygls" not in imported and "tensorlint.server" not in imported


@pytest.mark.asyncio
async def test_started_in_a_project_it_runs_none_of_it_and_leaves_no_process(project):
    trap = "open('ran', 'w').close()\n"
    modules = ("argparse", "random", "yaml", "pickle", "libcst", "helper")
    write({f"{name}.py": trap for name in modules})
    client = await SERVER.start()
    capabilities = pytest_lsp.client_capabilities("neovim")
    capabilities.general.position_encodings = ["utf-8"]
    await client.initialize_session(types.InitializeParams(capabilities))
    text = f"{trap}import helper\n{BAD}".replace("return", "é = 1; return")
    (finding,) = await client.open(project / "a.py", text)
    assert places([finding]) == [(7, "TNS101")]
    assert finding.range.end.character == len(text.splitlines()[6].encode())
    assert not (project / "ran").exists()

    worker = client.worker
    await client.shutdown_session()
    await client.stop()
    assert not worker.is_running()
