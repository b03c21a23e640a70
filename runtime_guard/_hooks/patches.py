"""What a function mode alone would miss or disturb. Each patch is undone when the guard ends."""

from __future__ import annotations

import functools
import importlib
import inspect
import sys
from collections.abc import Callable
from contextlib import ExitStack
from typing import Any

import torch
from torch.optim.optimizer import register_optimizer_step_post_hook

from runtime_guard._checks import contracts, gradient
from runtime_guard._checks.non_finite import UPDATES
from runtime_guard._core.call import Call
from runtime_guard._core.ops import op_named
from runtime_guard._core.session import Session
from runtime_guard._hooks.imports import after_import
from runtime_guard._hooks.mode import Watch, pop_modes, push_modes

EAGER_NOTICE = "`torch.compile` was turned off, so the results are those of eager mode"

_ABSENT = object()
_FAST_PATHS = ("torch.nn.modules.transformer", "torch.nn.modules.activation")
_has_torch_function = torch.overrides.has_torch_function


def install(session: Session) -> ExitStack:
    with ExitStack() as undo:
        swap(undo, torch, "from_numpy", _AsOp(torch.from_numpy))
        for name in UPDATES:  # one op for a whole update, rather than a dozen for each parameter
            module = sys.modules.get(f"torch.optim.{name}")
            if module is not None and hasattr(module, name):
                swap(undo, module, name, _AsOp(getattr(module, name)))
        hook = register_optimizer_step_post_hook(functools.partial(_after_step, session))
        undo.callback(hook.remove)
        _keep_fast_paths(undo)
        undo_late = undo.enter_context(ExitStack())
        undo.callback(after_import("torch._dynamo", lambda: _force_eager(undo_late, session)))
        return undo.pop_all()


def watch_functions(functions: tuple[type, ...]) -> ExitStack:
    """Let contracts see the `apply` of these `autograd.Function` classes."""
    undo = ExitStack()
    for function in functions:
        swap(undo, function, "apply", _checked_apply(function))
    return undo


def _after_step(session: Session, optimizer: torch.optim.Optimizer, *arguments: object) -> None:
    with session.sheltered():
        gradient.after_step(session.cuts, optimizer)
        session.count_step(optimizer)


class _AsOp:
    """Sends a function through the guard's mode. Like a builtin, it never binds as a method."""

    def __init__(self, function: Callable[..., Any]) -> None:
        self._function = function
        functools.update_wrapper(self, function)

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        watch = Watch.current()
        if watch is None or not torch._C._is_torch_function_mode_enabled():
            return self._function(*args, **kwargs)
        with _Without(watch) as was_on:
            if was_on:
                return watch.__torch_function__(self._function, (), args, kwargs)
            return self._function(*args, **kwargs)

    def __reduce__(self) -> tuple[Any, ...]:
        return getattr, (_Module(self._function.__module__), self._function.__name__)


class _Module:
    """Pickles as the module of this name."""

    def __init__(self, name: str) -> None:
        self._name = name

    def __reduce__(self) -> tuple[Any, ...]:
        return importlib.import_module, (self._name,)


class _Without:
    """Takes the guard's mode off the stack for a while; gives whether it was there."""

    def __init__(self, watch: Watch | None) -> None:
        self._watch = watch

    def __enter__(self) -> bool:
        self._modes = pop_modes()
        push_modes([mode for mode in self._modes if mode is not self._watch])
        return self._watch in self._modes

    def __exit__(self, *exception: object) -> None:
        pop_modes()
        push_modes(self._modes)


def _checked_apply(function: Any) -> Any:
    inherited = inspect.getattr_static(function, "apply")
    op = op_named(f"{function.__name__}.apply")

    def apply(cls: type, *args: Any, **kwargs: Any) -> Any:
        watch = Watch.current()
        if watch is not None and watch.session is not None:
            with watch.session.sheltered():
                frame = sys._getframe(1)
                contracts.check(Call(watch.session, watch.options, False, op, args, kwargs, frame))
        return inherited.__get__(None, cls)(*args, **kwargs)

    return classmethod(apply)


def _has_torch_function_but_ours(arguments: Any) -> bool:
    if sys._getframe(1).f_globals.get("__name__") not in _FAST_PATHS:
        return _has_torch_function(arguments)
    with _Without(Watch.current()):
        return _has_torch_function(arguments)


def _keep_fast_paths(undo: ExitStack) -> None:
    """Attention layers leave their fused path under any mode, which changes their results."""
    from torch.jit._builtins import _register_builtin

    _register_builtin(_has_torch_function_but_ours, "aten::has_torch_function")  # for `jit.script`
    swap(undo, torch.overrides, "has_torch_function", _has_torch_function_but_ours)


def _force_eager(undo: ExitStack, session: Session) -> None:
    """Compiled code hides its ops from the mode, or breaks into pieces around it."""
    with session.sheltered():
        stance: Any = torch.compiler.set_stance("force_eager")
        undo.callback(stance.__exit__, None, None, None)
        frames = sys.modules["torch._dynamo.eval_frame"]
        choose = frames._callback_from_stance

        def choose_and_note(callback: object) -> object:
            chosen = choose(callback)
            if callback and not chosen:
                session.log.notices.add(EAGER_NOTICE)
            return chosen

        swap(undo, frames, "_callback_from_stance", choose_and_note)


def swap(undo: ExitStack, owner: object, name: str, replacement: object) -> None:
    original = vars(owner).get(name, _ABSENT)

    def restore() -> None:
        if vars(owner).get(name) is not replacement:
            return  # someone has wrapped ours since; it does nothing once the guard has ended
        if original is _ABSENT:
            delattr(owner, name)
        else:
            setattr(owner, name, original)

    setattr(owner, name, replacement)
    undo.callback(restore)
