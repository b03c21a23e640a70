"""What a function mode alone would miss or disturb. Each patch is undone when the guard ends."""

from __future__ import annotations

import functools
import sys
import threading
import traceback
from contextlib import ExitStack
from typing import Any

import torch
import wrapt

from runtime_guard._checks import contracts, failures
from runtime_guard._core.call import Call
from runtime_guard._core.ops import UPDATES, op_named
from runtime_guard._core.session import Session
from runtime_guard._hooks import training
from runtime_guard._hooks.mode import Watch
from runtime_guard._hooks.wrapping import LikeFunction, after_import, substitute, wrap

EAGER_NOTICE = "`torch.compile` was turned off, so the results are those of eager mode"

_FAST_PATHS = ("torch.nn.modules.transformer", "torch.nn.modules.activation")
_has_torch_function = torch.overrides.has_torch_function


def install(session: Session) -> ExitStack:
    with ExitStack() as undo:
        substitute(undo, torch, "from_numpy", _AsOp)
        for name in UPDATES:  # one op for a whole update, rather than a dozen for each parameter
            module = sys.modules.get(f"torch.optim.{name}")
            if module is not None and hasattr(module, name):
                substitute(undo, module, name, _AsOp)
        training.install(undo, session)
        _keep_fast_paths(undo)
        _let_export_trace(undo, session)
        _explain_shown_errors(undo, session)
        undo_late = undo.enter_context(ExitStack())
        after_import(undo, "torch._dynamo", lambda: _force_eager(undo_late, session))
        return undo.pop_all()


def watch_functions(functions: tuple[type, ...]) -> ExitStack:
    """Let contracts see the `apply` of these `autograd.Function` classes."""
    undo = ExitStack()
    for function in functions:
        wrap(undo, function, "apply", functools.partial(_check_apply, function.__name__))
    return undo


def _explain_shown_errors(undo: ExitStack, session: Session) -> None:
    """An error that a launcher or a thread catches and prints never leaves the guard."""

    def formatting(construct: Any, _: object, args: tuple[Any, ...], kwargs: Any) -> None:
        if len(args) > 1:
            failures.explain_unseen(session.log, args[1])
        construct(*args, **kwargs)

    def ending_thread(show: Any, _: None, args: tuple[Any, ...], kwargs: Any) -> None:
        failures.explain_unseen(session.log, args[0].exc_value)
        show(*args, **kwargs)

    wrap(undo, traceback.TracebackException, "__init__", formatting)
    wrap(undo, threading, "excepthook", ending_thread)


class _AsOp(LikeFunction, wrapt.BaseObjectProxy):  # type: ignore[type-arg]
    """Sends a function through the guard's mode. Like a builtin, it never binds as a method."""

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        watch, function = Watch.current(), self.__wrapped__
        if watch is None or not torch._C._is_torch_function_mode_enabled() or not watch.is_on():
            return function(*args, **kwargs)
        return watch.aside(watch.__torch_function__, function, (), args, kwargs)


def _check_apply(name: str, apply: Any, _: type, args: tuple[Any, ...], kwargs: Any) -> Any:
    watch = Watch.current()
    if watch is not None and watch.session is not None:
        with watch.session.sheltered():
            op, frame = op_named(f"{name}.apply"), sys._getframe(1)
            contracts.check(Call(watch.session, watch.options, False, op, args, kwargs, frame))
    return apply(*args, **kwargs)


def _has_torch_function_but_ours(arguments: Any) -> Any:
    watch = Watch.current()
    if watch is None or sys._getframe(1).f_globals.get("__name__") not in _FAST_PATHS:
        return _has_torch_function(arguments)
    return watch.aside(_has_torch_function, arguments)


def _keep_fast_paths(undo: ExitStack) -> None:
    """Attention layers leave their fused path under any mode, which changes their results."""
    from torch.jit._builtins import _register_builtin

    # `jit.script` knows builtins by their id, so this is one lasting function and no new proxy.
    _register_builtin(_has_torch_function_but_ours, "aten::has_torch_function")
    make = functools.partial(functools.update_wrapper, _has_torch_function_but_ours)
    if torch.overrides.has_torch_function is not _has_torch_function_but_ours:
        substitute(undo, torch.overrides, "has_torch_function", make)


def _force_eager(undo: ExitStack, session: Session) -> None:
    """Compiled code hides its ops from the mode, or breaks into pieces around it."""
    with session.sheltered():
        stance: Any = torch.compiler.set_stance("force_eager")
        undo.callback(stance.__exit__, None, None, None)

        def choose_and_note(choose: Any, _: None, args: tuple[Any, ...], kwargs: Any) -> object:
            chosen = choose(*args, **kwargs)
            if args[0] and not chosen:
                session.log.notices.add(EAGER_NOTICE)
            return chosen

        frames = sys.modules["torch._dynamo.eval_frame"]
        wrap(undo, frames, "_callback_from_stance", choose_and_note)


def _let_export_trace(undo: ExitStack, session: Session) -> None:
    """Export needs the compiler that the guard turns off, and cannot trace a module hook."""

    def export(trace: Any, _: None, args: tuple[Any, ...], kwargs: Any) -> Any:
        with torch.compiler.set_stance("default"), session.unhooked():
            return trace(*args, **kwargs)

    wrap(undo, torch.export, "export", export)
