import json
import os
import subprocess
import sys
import textwrap
from types import SimpleNamespace

import pytest

from tests.guard.support import ROOT


@pytest.fixture(scope="session")
def python():
    """Runs a new interpreter on one thread, with the project importable."""

    def run(*arguments, cwd=ROOT):
        path = os.pathsep.join(filter(None, [str(ROOT), os.environ.get("PYTHONPATH")]))
        env = {**os.environ, "OMP_NUM_THREADS": "1", "PYTHONPATH": path, "MPLBACKEND": "Agg"}
        command = [sys.executable, *map(str, arguments)]
        return subprocess.run(
            command, cwd=cwd, env=env, capture_output=True, text=True, timeout=400, check=False
        )

    return run


@pytest.fixture
def run(tmp_path, monkeypatch, capsys):
    """`tensorlint run` on a script, in this process, which spares an import of torch."""
    from runtime_guard.cli import main

    monkeypatch.chdir(tmp_path)

    def run_script(source, *options, name="train.py"):
        (tmp_path / name).write_text(textwrap.dedent(source).lstrip("\n"))
        with monkeypatch.context() as patch:
            patch.setattr(sys, "argv", sys.argv[:])
            patch.setattr(sys, "path", sys.path[:])
            patch.setitem(sys.modules, "__main__", sys.modules["__main__"])
            status = main(["--report", "report.json", *options, name])
        out, err = capsys.readouterr()
        report = tmp_path / "report.json"
        findings = json.loads(report.read_text()) if report.exists() else None
        return SimpleNamespace(status=status, out=out, err=err, findings=findings)

    return run_script
