"""Backward passes: inside C++ formulas nothing is judged, and at their borders devices must fit."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import torch
import wrapt
from torch import Tensor

from runtime_guard._rehearsal import moves, refusals, steps
from runtime_guard._rehearsal.surface import revived
from runtime_guard._rehearsal.tags import (
    UNSURE,
    C,
    device_named,
    first_gpu,
    tag_of,
    thread,
    truthful,
    within,
)

Call = Callable[..., Any]


def install() -> None:
    wrapt.wrap_function_wrapper(torch.autograd, "_engine_run_backward", _run_backward)
    wrapt.wrap_function_wrapper(
        torch.autograd.function.BackwardCFunction, "apply", _custom_backward
    )
    register_hook: Call = Tensor.register_hook
    push = C._autograd._push_saved_tensors_default_hooks

    def register(tensor: Tensor, hook: Call) -> Any:
        if not hasattr(hook, "keeps_device"):
            with truthful():
                hook = _keeping_device(hook, tag_of(tensor))
        return register_hook(tensor, hook)

    register.__name__ = "register_hook"
    Tensor.register_hook = register  # type: ignore[method-assign]
    C._autograd._push_saved_tensors_default_hooks = lambda *hooks: push(*map(revived, hooks))


def _run_backward(run: Call, _: object, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    is_training = kwargs.get("accumulate_grad") and C._current_graph_task_id() == -1
    if is_training:
        steps.before_backward()
    with truthful():
        for root, seed in zip(args[0], args[1], strict=False):
            if isinstance(root, Tensor):
                _check_gradient(seed, tag_of(root), "invalid gradient")
        thread.latest = max(first_gpu(args[0]), -1)
    gradients = within(UNSURE, run, *args, **kwargs)
    if gradients is None:
        return None
    with truthful():
        pairs = zip(gradients, args[4], strict=True)
        return tuple(
            moves.placed(g, tag_of(x)) if g is not None and isinstance(x, Tensor) else g
            for g, x in pairs
        )


def _custom_backward(apply: Call, _: object, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    """The user's own formula is judged like any other code."""
    return within(None, apply, *args, **kwargs)


def _check_gradient(gradient: object, tag: int, what: str) -> None:
    if isinstance(gradient, Tensor) and gradient.dim() and tag != UNSURE:
        if tag_of(gradient) not in (UNSURE, tag):
            found = device_named(tag_of(gradient))
            text = f"{what} - expected device {device_named(tag)} but got {found}"
            refusals.misplaced(text, [gradient])


def _keeping_device(hook: Call, tag: int) -> Call:
    def call(gradient: Tensor | None) -> Any:
        with truthful():
            given = None if gradient is None else moves.placed(gradient, tag)
        result = within(None, hook, given)
        with truthful():
            _check_gradient(result, tag, "a hook has changed the type of the gradient")
        return result

    vars(call)["keeps_device"] = vars(call)["__torch_unserializable__"] = True
    return call
