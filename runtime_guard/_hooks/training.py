"""Patches for the moments of training that are no tensor op: steps, modes and quantization."""

from __future__ import annotations

import sys
from collections.abc import Callable
from contextlib import ExitStack
from functools import partial
from types import FrameType
from typing import Any

from torch import nn
from torch.optim.optimizer import Optimizer, register_optimizer_step_post_hook

from runtime_guard._checks import gradient, quantization
from runtime_guard._checks.training import clearing, events, loop, modes
from runtime_guard._core.call import Call
from runtime_guard._core.ops import op_named
from runtime_guard._core.session import Session
from runtime_guard._hooks.mode import Watch
from runtime_guard._hooks.wrapping import after_import, wrap

_Note = Callable[[Call, Any], None]
_TRAIN = nn.Module.train.__code__
_QUANTIZE = "torch.ao.quantization.quantize"


def install(undo: ExitStack, session: Session) -> None:
    undo.callback(register_optimizer_step_post_hook(partial(_after_step, session)).remove)
    wrap(undo, Optimizer, "add_param_group", partial(_before_method, loop.note_parameters))
    wrap(undo, Optimizer, "zero_grad", partial(_before_method, _clearing_optimizer))
    wrap(undo, nn.Module, "zero_grad", partial(_before_method, _clearing_module))
    wrap(undo, nn.Module, "load_state_dict", partial(_before_method, _loading))
    wrap(undo, nn.Module, "train", _switching)
    # Not the public functions, which a program may have imported before the guard began.
    late = undo.enter_context(ExitStack())
    for module, name, before, after in (
        (_QUANTIZE, "_add_observer_", None, quantization.after_preparing),
        (_QUANTIZE, "_convert", quantization.before_converting, quantization.after_converting),
        (f"{_QUANTIZE}_fx", "_convert_fx", quantization.before_converting, None),
        ("torch.ao.quantization.fuse_modules", "_fuse_modules", None, quantization.after_fusing),
    ):
        after_import(undo, module, partial(_wrap_stage, late, module, name, before, after))


def _tell(note: _Note, name: str, subject: object, frame: FrameType) -> None:
    watch = Watch.current()
    if watch is not None and (session := watch.session) is not None:
        with session.sheltered():
            note(Call(session, watch.options, False, op_named(name), (), {}, frame), subject)


def _after_step(session: Session, optimizer: Optimizer, *arguments: object) -> None:
    try:
        _tell(events.after_step, "step", optimizer, sys._getframe())
    finally:
        with session.sheltered():
            if (watch := Watch.current()) is not None:
                watch.recover()
            gradient.after_step(session.cuts, optimizer)
            session.count_step(optimizer)


def _before_method(note: _Note, method: Any, subject: object, args: Any, kwargs: Any) -> Any:
    _tell(note, method.__name__, subject, sys._getframe())
    return method(*args, **kwargs)


def _clearing_optimizer(call: Call, optimizer: Optimizer) -> None:
    clearing.note_clearing(call, (w for group in optimizer.param_groups for w in group["params"]))


def _clearing_module(call: Call, module: nn.Module) -> None:
    clearing.note_clearing(call, module.parameters())


def _loading(call: Call, module: nn.Module) -> None:
    modes.note_loading(call, module)
    quantization.note_loading(call)


def _switching(train: Any, module: nn.Module, args: Any, kwargs: Any) -> Any:
    if sys._getframe(1).f_code is not _TRAIN:  # which calls itself for each child
        mode = next(iter((*args, *kwargs.values())), True)
        _tell(partial(modes.note_switch, is_training=mode), "train", module, sys._getframe())
    return train(*args, **kwargs)


def _wrap_stage(
    undo: ExitStack, module: str, name: str, before: _Note | None, after: _Note | None
) -> None:
    def stage(function: Any, _: None, args: Any, kwargs: Any) -> Any:
        is_outermost = bool(args) and sys._getframe(1).f_code.co_name != name
        if before and is_outermost:
            _tell(before, name, args[0], sys._getframe())
        result = function(*args, **kwargs)
        if after and is_outermost:
            _tell(after, name, args[0], sys._getframe())
        return result

    if hasattr(sys.modules[module], name):
        wrap(undo, sys.modules[module], name, stage)
