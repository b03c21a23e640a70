"""The torch function mode through which every op of a guarded thread passes."""

from __future__ import annotations

import os
import sys
import threading
import traceback
from collections.abc import Callable
from dataclasses import dataclass
from types import FrameType
from typing import Any

import torch
from torch.nn import Parameter
from torch.overrides import TorchFunctionMode

from runtime_guard._checks import contracts, failures
from runtime_guard._checks.table import checks_for
from runtime_guard._checks.training import clearing, scaling
from runtime_guard._core.call import After, Call, Check
from runtime_guard._core.errors import GuardError
from runtime_guard._core.ops import Op, name_of, op_named
from runtime_guard._core.options import Options
from runtime_guard._core.session import Session
from runtime_guard._core.signals import pass_on
from runtime_guard._core.sites import MACHINERY, OWNERS, SCALER
from runtime_guard._core.values import is_recorded
from runtime_guard._hooks import stack

LOCK = threading.RLock()  # over entering and leaving guards
if hasattr(os, "register_at_fork"):  # another thread may hold it at a fork
    os.register_at_fork(after_in_child=LOCK._at_fork_reinit)  # type: ignore[attr-defined]

_MOST_FUNCTIONS = 8192  # a library may make a new function for every call
_GET_GRAD = op_named("get_grad")


_unseen = torch._C.DisableTorchFunction
_is_tracing = torch._C._is_tracing
_innermost_transform = torch._C._functorch.peek_interpreter_stack
_is_compiling = torch.compiler.is_dynamo_compiling
_known: dict[Callable[..., Any], tuple[Op, tuple[Check, ...]]] = {}
_thread = threading.local()
_watches: set[Watch] = set()  # not weak: a signal's exception would be lost in the callback


@dataclass(eq=False)
class Layer:
    """What one entered guard asks of the threads that it covers."""

    options: Options
    session: Session
    is_open: bool = True

    def close(self) -> None:
        with LOCK:
            self.is_open = False
            for watch in list(_watches):
                watch.follow(watch.layers)


class Watch(TorchFunctionMode):
    """The mode of one thread, to be entered there."""

    def __init__(self, layers: list[Layer]) -> None:
        with LOCK:
            _watches.add(self)
            self.follow(layers)

    @staticmethod
    def current() -> Watch | None:
        return getattr(_thread, "watch", None)

    def follow(self, layers: list[Layer]) -> None:
        self.layers = [layer for layer in layers if layer.is_open]
        options = Options()
        for layer in self.layers:
            options = layer.options.within(options)
        self.options = options
        self._has_contract = options.has_contract
        self.session = self.layers[-1].session if self.layers else None

    def __enter__(self) -> Watch:
        stack.insert_low(self)
        _thread.watch = self
        return self

    def __exit__(self, *exception: object) -> None:
        _watches.discard(self)
        if Watch.current() is self:  # otherwise it stays on its own thread, passing ops through
            _thread.watch = None
            stack.remove(self)

    def is_on(self) -> bool:
        """Not so inside an op, where torch takes a mode off the stack."""
        return self in stack.modes()

    def recover(self) -> None:
        """Get back on the stack, if an interrupt landed while torch had taken this mode off."""
        if self.session is None or self.is_on():
            return
        frames = (frame for frame, _ in traceback.walk_stack(sys._getframe()))
        if all(frame.f_code is not Watch.__torch_function__.__code__ for frame in frames):
            self.session.log.skipped["ops between an interrupt and the end of its step"] += 1
            self.__enter__()

    def aside(self, function: Callable[..., Any], *args: Any) -> Any:
        """Call a function with this mode off the stack."""
        others = [mode for mode in stack.modes() if mode is not self]
        return stack.call_under(others, function, *args)

    def __torch_function__(
        self,
        func: Callable[..., Any],
        types: object,
        args: tuple[Any, ...] = (),
        kwargs: dict[str, Any] | None = None,
    ) -> Any:
        __tracebackhide__ = True  # pytest leaves this frame out of its reports
        kwargs = kwargs or {}
        if _is_compiling():
            return func(*args, **kwargs)
        session = self.session
        try:
            op, checks = _known[func]
        except (KeyError, TypeError) as error:
            pass_on(error)
            op, checks = _learn(func)
        if op.inert or session is None:
            return func(*args, **kwargs)
        # Optimizers read every weight's `grad` several times a step.
        if op is _GET_GRAD and type(args[0]) is Parameter:
            if OWNERS[(reader := sys._getframe(1)).f_code.co_filename] != MACHINERY:
                clearing.note_read(session, reader)
            return func(*args, **kwargs)

        call = None
        afters: list[After] = []
        try:
            with _unseen():
                call = self._admit(session, op, args, kwargs, sys._getframe(1))
                if call is not None:
                    if self._has_contract:
                        contracts.check(call)
                    if session.observer is not None:
                        checks = (*checks, session.observer)
                    for check in checks:
                        if (after := check(call)) is not None:
                            afters.append(after)
        except GuardError:
            raise
        except Exception as error:
            session.fault(error)

        try:
            result = func(*args, **kwargs)
        except Exception as error:
            if call is not None:
                with session.sheltered():
                    failures.explain(call, error)
            raise
        finally:
            if call is not None and call.cleanup is not None:
                call.cleanup()

        if call is not None and afters and result is not NotImplemented:
            try:
                with _unseen():
                    for after in afters:
                        after(call, result)
            except GuardError:
                raise
            except Exception as error:
                session.fault(error)
        return result

    def _admit(
        self,
        session: Session,
        op: Op,
        args: tuple[Any, ...],
        kwargs: dict[str, Any],
        frame: FrameType,
    ) -> Call | None:
        owner = OWNERS[frame.f_code.co_filename]
        if owner >= MACHINERY and op is not _GET_GRAD:
            if owner == SCALER:
                scaling.note_scaler(session, op, frame)
            return None
        if _is_tracing() or _innermost_transform() is not None:
            session.log.skipped["ops under `torch.func` or `jit.trace`"] += 1
            return None
        session.has_watched = True
        options = self.options
        values = options.values is not False
        if values and options.every and session.log.steps % options.every:
            session.is_resting, values = True, False
        elif values and is_recorded():
            session.log.skipped["values of ops under a dispatch mode"] += 1
            values = False
        return Call(session, options, values, op, args, kwargs, frame)


def _learn(func: Callable[..., Any]) -> tuple[Op, tuple[Check, ...]]:
    try:
        op = op_named(name_of(func))
        if len(_known) > _MOST_FUNCTIONS:
            _known.clear()
        _known[func] = op, checks_for(op)
        return _known[func]
    except Exception as error:  # some library's odd callable, unhashable or without a name
        pass_on(error)
        return op_named("size"), ()
