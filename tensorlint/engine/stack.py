"""Room for lowering and the interpreter, which recurse as deep as the input limits allow."""

from __future__ import annotations

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TypeVar

_Result = TypeVar("_Result")

_FRAMES = 12_000


@contextmanager
def deep_recursion() -> Iterator[None]:
    limit = sys.getrecursionlimit()
    sys.setrecursionlimit(max(limit, _FRAMES))
    try:
        yield
    finally:
        sys.setrecursionlimit(limit)


def run_deep(work: Callable[[], _Result]) -> _Result:
    with deep_recursion():
        return work()


# CPython keeps frames in blocks of 16 kB, and maps and unmaps one whenever calls cross a border.
# A frame of over 512 kB gets a block of twice that, in which the frames below it find room.
run_deep.__code__ = run_deep.__code__.replace(co_stacksize=1 << 16)
