"""wrapt's patches and import hooks, made to end when an `ExitStack` closes."""

from __future__ import annotations

import inspect
import pkgutil
import sys
from collections.abc import Callable
from contextlib import ExitStack
from typing import Any

import wrapt

from runtime_guard._core.signals import tolerating

# Takes the wrapped function, its instance if it is a method, its arguments and its keywords.
Wrapper = Callable[[Any, Any, tuple[Any, ...], dict[str, Any]], Any]

_waiting: dict[str, dict[ExitStack, Callable[[], None]]] = {}


class LikeFunction:
    """wrapt's proxies refuse to be copied or pickled, and a model or a dataset may hold one."""

    __wrapped__: Any

    def __copy__(self, memo: object = None) -> Any:
        return self

    __deepcopy__ = __copy__

    def __reduce_ex__(self, protocol: object) -> tuple[Any, ...]:
        function = self.__wrapped__
        if inspect.ismethod(function):
            return getattr, (function.__self__, function.__name__)
        name = function.__name__ if inspect.isbuiltin(function) else function.__qualname__
        return pkgutil.resolve_name, (f"{function.__module__}:{name}",)


class _Bound(LikeFunction, wrapt.BoundFunctionWrapper):  # type: ignore[type-arg]
    pass


class _Wrapped(LikeFunction, wrapt.FunctionWrapper):  # type: ignore[type-arg]
    __bound_function_wrapper__ = _Bound


def wrap(undo: ExitStack, owner: object, name: str, wrapper: Wrapper) -> None:
    substitute(undo, owner, name, lambda original: _Wrapped(original, wrapper))


def substitute(undo: ExitStack, owner: object, name: str, make: Callable[[Any], Any]) -> None:
    """Put `make(original)`, which has the original as its `__wrapped__`, in its place."""
    ours = wrapt.wrap_object(owner, name, make)  # type: ignore[arg-type]

    @undo.callback
    def restore() -> None:
        # If someone has wrapped ours since, it stays, and does nothing once the guard has ended.
        with tolerating(wrapt.WrapperNotOutermostError):
            wrapt.unwrap_object(owner, name, ours, missing_ok=True)


def after_import(undo: ExitStack, name: str, action: Callable[[], None]) -> None:
    """Run `action` now if the module is loaded, or else when it is."""
    if name in sys.modules:
        action()
        return
    if name not in _waiting:  # wrapt cannot withdraw a hook, so a module gets only one
        _waiting[name] = {}
        wrapt.register_post_import_hook(lambda module: _run_waiting(name), name)
    token = undo.enter_context(ExitStack())
    _waiting[name][token] = action
    token.callback(_waiting[name].pop, token)


def _run_waiting(name: str) -> None:
    for action in list(_waiting.pop(name).values()):
        action()
