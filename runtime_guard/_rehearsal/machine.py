"""The GPUs that the script believes in, and what a device argument means there."""

from __future__ import annotations

import os
from typing import Any

import torch

from runtime_guard._rehearsal import refusals
from runtime_guard._rehearsal.tags import HOST, thread


class _Machine:
    gpus = 1
    was_used = False  # a forked child of a process that used CUDA cannot use it
    is_bad_fork = False
    gpu_by_default = False  # after `set_default_tensor_type(torch.cuda.FloatTensor)`


machine = _Machine()


def install(gpus: int) -> None:
    machine.gpus = gpus
    os.register_at_fork(after_in_child=lambda: setattr(machine, "is_bad_fork", machine.was_used))


def count() -> int:
    """Scripts hide CUDA from themselves with an empty list, or one that begins with -1."""
    visible = os.environ.get("CUDA_VISIBLE_DEVICES")
    if visible is None or machine.was_used:
        return machine.gpus
    return 0 if visible.strip()[:1] in ("", "-") else machine.gpus


def use() -> None:
    if machine.is_bad_fork:
        refusals.forked_worker()
    machine.was_used = torch.cuda._initialized = True


def resolve(device: Any) -> int | None:
    """The tag for a device argument that is about to be used; None for meta and its like."""
    if isinstance(device, (str, torch.device)):
        device = torch.device(device)
        if device.type != "cuda":
            return HOST if device.type == "cpu" else None
        device = thread.gpu if device.index is None else device.index
    index = int(device)
    if index < 0:
        raise RuntimeError("Device index must not be negative")
    if index >= count():
        refusals.no_such_gpu(index, count())
    use()
    return index


def select(index: int) -> int:
    """Make a GPU current, and give the one that was. A negative index changes nothing."""
    if index < 0:
        return -1
    previous = thread.gpu
    resolve(index)
    thread.gpu = index
    return previous
