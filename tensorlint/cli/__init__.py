"""The `tensorlint` command."""

from __future__ import annotations

import sys
from collections.abc import Sequence

__all__ = ["main"]

_INTERRUPTED = 130  # what a shell reports for Ctrl-C


def main(argv: Sequence[str] | None = None) -> int:
    """Returns the exit status: 0 clean, 1 findings, 2 wrong usage or an internal error."""
    arguments = list(sys.argv[1:] if argv is None else argv)
    if arguments[:1] == ["run"]:
        from runtime_guard.cli import main as run_guarded

        return run_guarded(arguments[1:])
    if argv is None:
        from tensorlint.cli.startup import take_over_process

        take_over_process()
    try:
        from tensorlint.cli.commands import dispatch

        return dispatch(arguments)
    except KeyboardInterrupt:
        return _INTERRUPTED
