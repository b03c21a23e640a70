import json
import os
import subprocess
import sys
import textwrap
from types import SimpleNamespace

import pytest

from tests.guard.support import FIXTURES, ROOT, expected

PRELUDE = "import os, torch; from torch import nn; import torch.nn.functional as F\n"


@pytest.fixture(scope="session")
def server(tmp_path_factory):
    env = {**os.environ, "OMP_NUM_THREADS": "1", "PYTHONPATH": str(ROOT), "MPLBACKEND": "Agg"}
    env["TMPDIR"] = str(tmp_path_factory.mktemp("scratch"))
    command = [sys.executable, FIXTURES / "rehearsal" / "serve.py"]
    pipe = subprocess.PIPE
    with subprocess.Popen(command, env=env, stdin=pipe, stdout=pipe, text=True) as process:
        yield process
        process.kill()  # its input never ends while a fork of this process holds the pipe


@pytest.fixture
def rehearse(server, tmp_path):
    """`tensorlint run --rehearse` on a script, with torch's usual imports as its first line."""

    def run(source, *options, prelude=PRELUDE, environment=()):
        text = prelude + textwrap.dedent(source).lstrip("\n") if prelude else source
        (tmp_path / "train.py").write_text(text)
        arguments = ["--rehearse", "--report", "report.json", *options, "train.py"]
        print(
            json.dumps([str(tmp_path), arguments, dict(environment)]), file=server.stdin, flush=True
        )
        status = int(server.stdout.readline())
        out, err = ((tmp_path / f"std{name}.log").read_text() for name in ("out", "err"))
        assert "internal error" not in err
        report = tmp_path / "report.json"
        findings = json.loads(report.read_text()) if report.exists() else []
        found = sorted((finding["line"], finding["code"]) for finding in findings)
        marked = expected(text.splitlines())
        return SimpleNamespace(
            status=status, out=out, err=err, findings=findings, found=found, marked=marked
        )

    return run
