"""The functions that users call. Each imports torch only when it runs."""

from __future__ import annotations

import atexit
import functools
import inspect
import sys
import threading
from collections.abc import Callable, Iterable, Sequence
from types import TracebackType
from typing import TYPE_CHECKING, Any, TypeVar, cast

from runtime_guard._core.requirements import require_recent_torch

if TYPE_CHECKING:
    import torch

    from runtime_guard._core.options import Options
    from runtime_guard._hooks.scopes import Scope
    from runtime_guard._report.log import Log

_Function = TypeVar("_Function", bound=Callable[..., Any])
_Tensor = TypeVar("_Tensor", bound="torch.Tensor")

_enabled: list[Guard] = []


class Guard:
    """What `guard()` returns: a context manager and a decorator, reusable and re-entrant."""

    def __init__(self, options: Options, *, spans_the_run: bool = False) -> None:
        from runtime_guard._report.log import Log

        self._options = options
        self._spans_the_run = spans_the_run
        self._log: Log = Log()  # outlives one entry, so a decorated step reports a line once
        self._open: list[tuple[int, Scope]] = []

    def __enter__(self) -> Guard:
        from runtime_guard._hooks.scopes import Scope

        self._open.append((threading.get_ident(), Scope(self._options, self._log)))
        return self

    def __exit__(
        self,
        kind: type[BaseException] | None,
        error: BaseException | None,
        traceback: TracebackType | None,
    ) -> None:
        mine = [entry for entry in self._open if entry[0] == threading.get_ident()]
        entry = (mine or self._open)[-1]
        self._open.remove(entry)
        try:
            entry[1].close(error)
        finally:
            if entry[1].was_last and self._spans_the_run:
                self._log.summarise()
            elif entry[1].was_last:
                self._log.summarise_news()

    def __call__(self, function: _Function) -> _Function:
        if (
            inspect.isclass(function)
            or inspect.isgeneratorfunction(function)
            or inspect.iscoroutinefunction(function)
            or inspect.isasyncgenfunction(function)
        ):
            raise TypeError(
                f"guard() cannot decorate `{function.__name__}`, whose work runs after the call"
                " returns; put `with guard():` around the code that uses it"
            )

        @functools.wraps(function)
        def guarded(*args: Any, **kwargs: Any) -> Any:
            with self:
                return function(*args, **kwargs)

        return cast(_Function, guarded)


def guard(
    *,
    dtype: torch.dtype | str | None = None,
    device: torch.device | str | None = None,
    contiguous: bool | None = None,
    ops: Iterable[object] | None = None,
    strict: bool | None = None,
    values: bool | None = None,
    every: int | None = None,
    index_wait: bool | None = None,
) -> Guard:
    """Watch the torch calls of a `with` block or a decorated function.

    `dtype`, `device` and `contiguous` are asserted on the operands of layers, matrix products
    and losses, and of whatever `ops` names; a breach raises `GuardError`. The built-in checks
    report once per line, or raise if `strict`. `values=False` reads no tensor values, and
    `every=N` reads them on one optimizer step in N. `index_wait=False` does not wait for a GPU
    to check indices. What is left out comes from the enclosing guard, if there is one.
    """
    from runtime_guard._core.options import Options

    require_recent_torch()
    return Guard(Options.checked(dtype, device, contiguous, ops, strict, values, every, index_wait))


def enable(
    *,
    dtype: torch.dtype | str | None = None,
    device: torch.device | str | None = None,
    contiguous: bool | None = None,
    ops: Iterable[object] | None = None,
    strict: bool | None = None,
    values: bool | None = None,
    every: int | None = None,
    index_wait: bool | None = None,
) -> None:
    """Enter a `guard()` that lasts until `disable()` or the end of the process."""
    from runtime_guard._core.options import Options

    require_recent_torch()
    options = Options.checked(dtype, device, contiguous, ops, strict, values, every, index_wait)
    entered = Guard(options, spans_the_run=True)
    if not _enabled:
        atexit.register(_disable_at_exit)
    _enabled.append(entered.__enter__())


def disable() -> None:
    """Leave the guard of the latest `enable()`. Without one, do nothing."""
    if _enabled:
        entered = _enabled.pop()
        if not _enabled:
            atexit.unregister(_disable_at_exit)
        entered.__exit__(None, None, None)


def _disable_at_exit() -> None:
    while _enabled:
        _enabled.pop().__exit__(None, getattr(sys, "last_value", None), None)


def expect(
    tensor: _Tensor,
    /,
    *,
    dtype: torch.dtype | str | None = None,
    device: torch.device | str | None = None,
    contiguous: bool | None = None,
    shape: Sequence[int | None] | None = None,
) -> _Tensor:
    """Return `tensor`, or raise `GuardError` if it is not as stated. `None` is any size."""
    from runtime_guard._expect import check

    check(tensor, dtype, device, contiguous, shape)
    return tensor


def describe(tensor: torch.Tensor, /) -> str:
    """A tensor's dtype, shape, strides, device, grad, range, NaN and infinity counts and origin.

    This reads values, so it waits for the device. The origin is known if a guard saw it made.
    """
    from runtime_guard._expect import describe_fully

    return describe_fully(tensor)
