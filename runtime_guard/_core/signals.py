"""Telling the exception of a signal handler from a fault of the code that it interrupted.

Python runs a handler between any two instructions, so what it raises can land in each `except`
of the guard. It may be of any type: `TimeoutError`, the usual one, is an `OSError`.
"""

from __future__ import annotations

import contextlib
import functools
import inspect
import signal
import traceback
from collections.abc import Iterator
from itertools import pairwise
from types import FrameType

from runtime_guard._core.sites import is_own_file


def is_from_handler(error: BaseException) -> bool:
    frames = [frame for frame, _ in traceback.walk_tb(error.__traceback__)]
    called = [pair for pair in pairwise(frames) if not is_own_file(pair[1].f_code.co_filename)]
    if not called:
        return False
    # Either sign can be missing: a handler may uninstall itself, or `del signum, frame`.
    installed = {_code_of(signal.getsignal(number)) for number in signal.valid_signals()}
    return any(frame.f_code in installed or _was_given(frame, below) for below, frame in called)


def pass_on(error: BaseException) -> None:
    """Begin every `except` with this, unless it raises again anyway."""
    if is_from_handler(error):
        raise error


@contextlib.contextmanager
def tolerating(*kinds: type[Exception]) -> Iterator[None]:
    """As `contextlib.suppress`, but for what a signal handler raises."""
    try:
        yield
    except kinds as error:
        pass_on(error)


def _was_given(frame: FrameType, interrupted: FrameType) -> bool:
    names, rest, _, values = inspect.getargvalues(frame)
    others = values.get(rest or "")
    given = [*map(values.get, names), *(others if isinstance(others, tuple) else ())]
    return any(value is interrupted for value in given)


def _code_of(handler: object) -> object:
    while isinstance(handler, functools.partial):
        handler = handler.func
    if callable(handler) and not inspect.isroutine(handler):
        handler = handler.__call__
    return getattr(handler, "__code__", None)
