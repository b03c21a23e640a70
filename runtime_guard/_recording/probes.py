"""What the project's rewritten code calls. Each gives back its last argument, and none raises.

A function that was pickled into a process with no recording still finds them, and they rest.
"""

from __future__ import annotations

import contextlib
import functools
import sys
import threading
from collections.abc import Callable, Iterable
from types import FrameType
from typing import Any, TypeVar

from runtime_guard._core.signals import pass_on
from runtime_guard._recording.describing import kind_of
from runtime_guard._recording.observer import Observer, Pending

T = TypeVar("T")

_ALL_OF_FIRST = 40
_THEN_ONE_IN = 47  # a prime, so that it meets each phase of whatever alternates
_IN_MEMORY: tuple[type, ...] = (
    list,
    tuple,
    range,
    dict,
    set,
    str,
    type({}.items()),
    type({}.values()),
)

observer: Observer | None = None
# Once torch is loaded: whether `torch.compile` is tracing, and a way past the guard's own hooks.
is_compiling: Callable[[], bool] = bool
unseen: Callable[[], contextlib.AbstractContextManager[Any]] = contextlib.nullcontext

_counts: dict[str, int] = {}
_pending: dict[str, Pending] = {}


def callee(key: str, value: T) -> T:
    if not is_compiling() and _is_due(key):
        _begin(key, _ask(Observer.before_call, value, sys._getframe(1)))
    return value


def holder(key: str, may_be_own: bool, value: T) -> T:
    if not is_compiling() and _is_due(key):
        _begin(key, _ask(Observer.before_part, value, may_be_own))
    return value


def argument(key: str, slot: str, value: T) -> T:
    if not is_compiling() and key in _pending and (pending := _own(_pending.get(key))):
        _ask(Observer.note_argument, pending, key, slot, value)
    return value


def result(key: str, value: T) -> T:
    if not is_compiling() and key in _pending and (pending := _own(_pending.pop(key, None))):
        _ask(Observer.after, pending, key, value)
    return value


def parameter(key: str, value: object) -> None:
    if not is_compiling() and _is_due(key):
        _ask(Observer.note_parameter, key, value, sys._getframe(1))


def size(key: str, value: T) -> T:
    if not is_compiling() and _is_due(key):
        _ask(Observer.note_size, key, value)
    return value


def items(key: str, iterable: Iterable[T]) -> Iterable[T]:
    if is_compiling() or type(iterable) in _IN_MEMORY or kind_of(iterable):
        return iterable
    # Unlike a generator, `map` leaves no frame between the loop and its iterator.
    source = _ask(Observer.source_of_items, iterable)
    return map(functools.partial(_item, key, source), iterable)


def _item(key: str, source: set[str] | None, value: T) -> T:
    if not is_compiling() and _is_due(key):
        loop: FrameType = sys._getframe(1)
        _ask(Observer.note_item, key, source, value, loop)
    return value


def _is_due(key: str) -> bool:
    count = _counts[key] = _counts.get(key, 0) + 1
    return count <= _ALL_OF_FIRST or not count % _THEN_ONE_IN


def _begin(key: str, pending: Pending | None) -> None:
    if pending is None:
        _pending.pop(key, None)  # left by a call that raised
    else:
        _pending[key] = pending


def _own(pending: Pending | None) -> Pending | None:
    return pending if pending is not None and pending.thread == threading.get_ident() else None


def _ask(question: Callable[..., T], *arguments: Any) -> T | None:
    if observer is None:
        return None
    try:
        with unseen():
            return question(observer, *arguments)
    except Exception as error:  # an odd object, or a full disk
        pass_on(error)
        with contextlib.suppress(OSError):
            observer.spool.add(fault=f"{type(error).__name__}: {error}")
        return None
