"""Changing torch's stack of function modes, in one step that no signal can interrupt."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from functools import partial
from operator import methodcaller
from typing import Any

import torch

modes: Callable[[], list[Any]] = torch.overrides._get_current_function_mode_stack

_CALL = methodcaller("__call__")


def insert_low(mode: object) -> None:
    """Beneath the program's modes, so that those can be left in any order.

    torch keeps the very bottom for the default device, and a rehearsal's mode comes next.
    """
    old = modes()
    default = getattr(torch._GLOBAL_DEVICE_CONTEXT, "device_context", None)
    ground = sum(other is default or hasattr(other, "is_ground") for other in old[:2])
    list(_restacking(old, [*old[:ground], mode, *old[ground:]]))


def remove(mode: object) -> None:
    old = modes()
    list(_restacking(old, [other for other in old if other is not mode]))


def call_under(stack: list[Any], function: Callable[..., Any], *args: Any) -> Any:
    old = modes()
    restore, change = _restacking(stack, old), _restacking(old, stack)
    try:
        list(change)
        return function(*args)
    finally:
        list(restore)


def _restacking(old: list[Any], new: list[Any]) -> Iterator[object]:
    """Changes the stack when run through. `list` does that where no signal can land."""
    pops = [torch._C._pop_torch_function_stack] * len(old)
    pushes = [partial(torch._C._push_on_torch_function_stack, mode) for mode in new]
    return map(_CALL, [*pops, *pushes])
