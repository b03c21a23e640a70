import json
import os
import subprocess
import sys
from pathlib import Path

import pytest


@pytest.fixture(scope="session")
def record():
    """Runs programs on real torch, and gives what `recorder.py` saw of each."""
    if not hasattr(os, "fork"):
        pytest.skip("each program runs in a fork")
    command, pipe = [sys.executable, Path(__file__).with_name("recorder.py")], subprocess.PIPE
    with subprocess.Popen(command, stdin=pipe, stdout=pipe, text=True) as recorder:

        def run(folder, paths):
            print(json.dumps([*map(str, (folder, *paths))]), file=recorder.stdin, flush=True)
            assert recorder.stdout.readline() == "done\n"
            return [json.loads((folder / f"{n}.json").read_text()) for n in range(len(paths))]

        yield run
        recorder.kill()  # its input never ends while a fork of this process holds the pipe
