"""Results go to standard output; everything said about them goes to standard error."""

from __future__ import annotations

import io
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import TextIO

from tensorlint.diagnostics import UsageError
from tensorlint.output import printable


def prepare() -> None:
    """Python gives None for a stream that the caller closed. Raises `UsageError`."""
    if sys.stderr is None:
        sys.stderr = open(os.devnull, "w", encoding="utf-8")  # noqa: SIM115
    if sys.stdout is None:
        raise UsageError("cannot write the output: standard output is closed")
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # a console may lack a name's letters


@contextmanager
def writing(stream: TextIO) -> Iterator[TextIO]:
    """Flush at the end. When the reader of the results has left, as `head` does, say no more."""
    try:
        yield stream
        stream.flush()
    except BrokenPipeError:
        _discard(stream)
        _discard(sys.stderr)
    except OSError as failure:
        _discard(stream)
        raise UsageError(f"cannot write the output: {failure.strerror}") from None


def note(message: str) -> None:
    with suppress(UsageError), writing(sys.stderr) as stream:
        stream.write(printable(message) + "\n")


def warn(message: str) -> None:
    note(f"tensorlint: warning: {message}")


def error(message: str) -> None:
    note(f"tensorlint: error: {message}")


def _discard(stream: TextIO) -> None:
    """Python flushes once more at exit, and would complain."""
    with suppress(OSError):
        os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())
