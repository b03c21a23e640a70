"""The function mode: shows tags to Python as devices, and keeps cuda devices from reaching C++."""

from __future__ import annotations

import sys
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode
from torch.utils._device import _device_constructors

from runtime_guard._core.values import is_wrapper
from runtime_guard._hooks import stack
from runtime_guard._rehearsal import machine, moves, randomness, refusals, steps
from runtime_guard._rehearsal.handlers import HANDLERS
from runtime_guard._rehearsal.tags import (
    CPU,
    HOST,
    C,
    first_gpu,
    pin,
    set_tag,
    tag_of,
    tensors_among,
    thread,
    truthful,
    within,
)

_FACTORIES = frozenset(_device_constructors())
_MAY_ALIAS = (torch.as_tensor, torch.asarray)
_FROM_DATA = (torch.tensor, *_MAY_ALIAS)
_OPS = (torch._ops.OpOverload, torch._ops.OpOverloadPacket)
_CPU_AUTOCAST = C.DispatchKeySet(C.DispatchKey.AutocastCPU)
# These make no storage and mix no devices, so the dispatch mode, which is slow, need not see them.
_READS = frozenset(
    getattr(Tensor, name)
    for name in "item view transpose t permute expand squeeze unsqueeze detach".split()  # noqa: SIM905
)
_ASKS = ("has_torch_function", "has_torch_function_unary", "has_torch_function_variadic")


class Surface(TorchFunctionMode):
    is_ground = True  # the guard's mode goes above it

    def __torch_function__(
        self,
        func: Callable[..., Any],
        types: Sequence[Any],
        args: tuple[Any, ...] = (),
        kwargs: dict[str, Any] | None = None,
    ) -> Any:
        __tracebackhide__ = True
        if types and C._is_torch_function_enabled() and any(map(_overrides, types)):
            return NotImplemented  # the subclass goes first, and its own calls come back here
        if steps.progress.is_overdue:
            steps.stop_for_time()
        if func in _READS and C._len_torch_dispatch_stack() == 1:
            with truthful():
                is_dense = args[0].layout is torch.strided and not is_wrapper(args[0])
            if is_dense:
                with C._DisableTorchDispatch():
                    return func(*args, **kwargs or {})
        handler = HANDLERS.get(func)
        if handler is not None:
            with truthful():
                return handler(*args, **kwargs or {})
        if torch.is_autocast_enabled("cpu"):
            with truthful():
                is_on_gpu = first_gpu(args) != HOST
            if is_on_gpu:
                with C._ExcludeDispatchKeyGuard(_CPU_AUTOCAST):
                    return _call(func, args, kwargs)
        return _call(func, args, kwargs)


def install() -> None:
    """Let the functions that torch writes in Python run their bodies under the mode.

    They hand themselves to the top mode, which runs them with itself off the stack: `F.*`,
    `backward` and every hook that it calls would see cpu.
    """
    from torch.jit._builtins import _register_builtin

    for name in _ASKS:
        real = getattr(torch.overrides, name)
        ask = _apart_from_surface(real)
        _register_builtin(ask, "aten::has_torch_function")
        for module_name, module in list(sys.modules.items()):
            is_user = module_name.startswith("torch.") and module_name != "torch.overrides"
            if is_user and getattr(module, "__dict__", {}).get(name) is real:
                setattr(module, name, ask)


def revived(function: Callable[..., Any]) -> Callable[..., Any]:
    """For Python code that torch calls from inside an op, where the mode is off the stack."""

    def call(*args: Any) -> Any:
        with C._EnableTorchFunction():
            if any(type(mode) is Surface for mode in stack.modes()):
                return function(*args)
            with Surface():
                return within(None, function, *args)

    return call


def _apart_from_surface(ask: Callable[..., bool]) -> Callable[..., bool]:
    def has_torch_function(*values: Any) -> bool:
        depth = C._len_torch_function_stack()
        if not depth or type(C._get_function_stack_at(depth - 1)) is not Surface:
            return ask(*values)
        return bool(stack.call_under([], ask, *values))

    return has_torch_function


def _overrides(kind: Any) -> bool:
    return kind is not Tensor and kind.__torch_function__ is not C._disabled_torch_function_impl


def _call(func: Any, args: tuple[Any, ...], kwargs: dict[str, Any] | None) -> Any:
    if kwargs or func in _FACTORIES or isinstance(func, _OPS):
        return _call_with_options(func, args, kwargs or {})
    outer, thread.context = thread.context, args
    try:
        return func(*args)
    finally:
        thread.context = outer


def _call_with_options(func: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    operands = (*args, *kwargs.values())
    with truthful():
        if isinstance(func, _OPS) and (named := [a for a in args if isinstance(a, torch.device)]):
            target = machine.resolve(named[0])
            args = tuple(CPU if a is named[0] and target is not None else a for a in args)
        else:
            target = _target(func, operands, kwargs)
            if target is not None:
                kwargs = {**kwargs, "device": CPU}
        if is_pinned := kwargs.get("pin_memory"):
            kwargs = {**kwargs, "pin_memory": False}
            if target not in (None, HOST):
                refusals.cannot_pin([])
        if (generator := kwargs.get("generator")) is not None:
            randomness.check_generator(generator, first_gpu(operands) if target is None else target)
    may_alias = func in _MAY_ALIAS and target is not None
    result = within(operands if target is None or may_alias else target, func, *args, **kwargs)
    if isinstance(result, Tensor):
        with truthful():
            if may_alias:
                is_data = not isinstance(operands[0], Tensor) and tag_of(result) != HOST
                result = moves.placed(set_tag(result, HOST) if is_data else result, target)  # type: ignore[arg-type]
            elif target is not None and tag_of(result) != target:
                set_tag(result, target)
            if is_pinned:
                pin(result)
    return result


def _target(func: Any, operands: tuple[Any, ...], kwargs: dict[str, Any]) -> int | None:
    """The device that a call names, or that a factory takes by default."""
    device = kwargs.get("device")
    if device is None and func in _FACTORIES:
        if depth := C._len_torch_function_stack():  # only `set_default_device` lies beneath
            device = getattr(C._get_function_stack_at(depth - 1), "device", None)
        if device is None:
            if func in _FROM_DATA and operands and isinstance(operands[0], Tensor):
                return None if operands[0].is_meta else tag_of(operands[0])
            if (out := kwargs.get("out")) is not None:
                return tag_of(out)
            if "sparse" in func.__name__ and tensors_among(operands):
                return first_gpu(operands)
            device = "cuda" if machine.machine.gpu_by_default else CPU
    return None if device is None else machine.resolve(device)
