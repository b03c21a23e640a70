import shutil
import sys
from pathlib import Path

import numpy as np
import pytest

from runtime_guard.cli import main
from tests.cli.conftest import check, cli, empty_folder  # noqa: F401
from tests.recorded.support import FIXTURES, INSTALLED


@pytest.fixture
def record(monkeypatch, capsysbinary):
    """`tensorlint run` in this process, which spares an import of torch. Gives what it prints."""

    def run(*arguments, flags=("--record",), status=0):
        loaded = set(sys.modules)
        with monkeypatch.context() as patch:
            patch.setattr(sys, "argv", sys.argv[:])
            patch.setattr(sys, "path", [*sys.path, str(INSTALLED)])
            patch.setitem(sys.modules, "__main__", sys.modules["__main__"])
            ended = main([*flags, *arguments])
        for name in set(sys.modules) - loaded:
            if str(Path.cwd()) in str(vars(sys.modules[name]).get("__file__")):
                del sys.modules[name]
        out, err = (stream.decode() for stream in capsysbinary.readouterr())
        assert ended == status, err
        assert "was not recorded" not in err
        return out, err

    return run


@pytest.fixture
def project(tmp_path):
    shutil.copytree(FIXTURES / "project", tmp_path, dirs_exist_ok=True)
    (tmp_path / ".git").mkdir()
    np.save("rows.npy", np.linspace(0, 1, 400).reshape(40, 10))


@pytest.fixture
def recorded(project):
    """With the record that a release wrote, which every later one must read."""
    shutil.copy(FIXTURES / "version-1.json", ".tensorlint-facts.json")
