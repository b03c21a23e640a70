"""`tensorlint server`."""

from __future__ import annotations

import gc
import sys
from importlib.util import find_spec

from tensorlint.diagnostics import UsageError


def run_server() -> int:
    if find_spec("pygls") is None:
        raise UsageError(
            "the server needs pygls: install tensorlint with its extra, `tensorlint[server]`, "
            f'or run `{sys.executable} -m pip install "pygls>=2,<4"`'
        )
    from tensorlint.server.features import serve

    gc.enable()  # unlike the other commands, it runs for days
    return serve()
