"""`nccl`, served by gloo on the loopback interface."""

from __future__ import annotations

import functools
import inspect
import os
import re
import sys
import traceback
import weakref
from collections.abc import Callable
from typing import Any

import torch
import torch.distributed as dist

from runtime_guard._rehearsal import machine, refusals, unsimulated
from runtime_guard._rehearsal.tags import (
    CPU,
    HOST,
    UNSURE,
    C,
    tag_of,
    tensors_among,
    truthful,
    within,
)

Call = Callable[..., Any]
_LOOPBACK = "127.0.0.1"
_COLLECTIVES = re.compile(
    r"i?(send|recv)|broadcast|(all_)?reduce|reduce_scatter(_tensor|_single)?|scatter|gather"
    r"|all_gather(_into_tensor|_single)?|all_to_all(_single)?"
)
_asked: weakref.WeakKeyDictionary[Any, str] = weakref.WeakKeyDictionary()  # each group's backend


def install() -> None:
    if not dist.is_available():
        return
    os.environ["GLOO_SOCKET_IFNAME"] = "lo0" if sys.platform == "darwin" else "lo"
    _replace("is_nccl_available", lambda real: True)
    _replace("init_process_group", _init_process_group)
    _replace("new_group", _new_group)
    _replace("get_backend", _get_backend)
    _replace("barrier", _barrier)
    for name in filter(_COLLECTIVES.fullmatch, dist.distributed_c10d.__all__):
        _replace(name, _collective)
    # DDP's buckets are made in C++, with the options of the weights.
    reducer: Any = dist.Reducer  # type: ignore[attr-defined]
    for name in ("__init__", "_rebuild_buckets"):
        setattr(reducer, name, _unsure(getattr(reducer, name)))
    _replace("_verify_params_across_processes", _verify_weights)


def _replace(name: str, replacement: Call) -> None:
    real = getattr(dist, name)

    @functools.wraps(real)
    def call(*args: Any, **kwargs: Any) -> Any:
        return replacement(real, *args, **kwargs)

    for module in (dist, dist.distributed_c10d):
        if getattr(module, name, None) is real:
            setattr(module, name, call)


def _on_gloo(real: Call, args: tuple[Any, ...], kwargs: dict[str, Any]) -> tuple[Any, Any]:
    """What the call gives with gloo for its backend, and the backend that it asked for."""
    named = inspect.signature(real).bind(*args, **kwargs).arguments
    asked = named.get("backend")
    if named.get("device_id") is not None:
        with truthful():
            machine.resolve(named["device_id"])
        asked = asked or "nccl"
    named.update(backend="gloo", pg_options=None, device_id=None)
    if named.get("init_method"):
        named["init_method"] = re.sub(r"^tcp://.*:", f"tcp://{_LOOPBACK}:", named["init_method"])
    return real(**named), asked and str(asked).lower()


def _init_process_group(real: Call, *args: Any, **kwargs: Any) -> None:
    local = os.environ.get("LOCAL_WORLD_SIZE")
    if local and int(os.environ.get("WORLD_SIZE", local)) > int(local):
        unsimulated.stop("a job on several machines")
    if "MASTER_ADDR" in os.environ:
        os.environ["MASTER_ADDR"] = _LOOPBACK
    _, asked = _on_gloo(real, args, kwargs)
    _asked[dist.group.WORLD] = asked or "cpu:gloo,cuda:nccl"


def _new_group(real: Call, *args: Any, **kwargs: Any) -> Any:
    group, asked = _on_gloo(real, args, kwargs)
    if isinstance(group, dist.ProcessGroup):
        _asked[group] = asked or _asked.get(dist.group.WORLD, "gloo")
    return group


def _get_backend(real: Call, group: Any = None) -> Any:
    backend = real(group)
    return dist.Backend.NCCL if _is_nccl(group) and not _is_torchs_own_call() else backend


def _barrier(real: Call, group: Any = None, async_op: bool = False, *_: Any, **named: Any) -> Any:
    named.pop("device_ids", None)
    accelerator, C._get_accelerator = C._get_accelerator, lambda *check: CPU
    try:
        return real(group, async_op, **named)
    finally:
        C._get_accelerator = accelerator


def _collective(real: Call, *args: Any, **kwargs: Any) -> Any:
    values = (*args, *kwargs.values())
    group = next((value for value in values if isinstance(value, dist.ProcessGroup)), None)
    # torch sends pickled objects in CPU tensors when it finds gloo underneath.
    if dist.is_initialized() and not _is_torchs_own_call():
        _judge(real.__name__, group, tensors_among(values))
    return real(*args, **kwargs)


def _verify_weights(real: Call, group: Any, weights: list[torch.Tensor], *rest: Any) -> Any:
    _judge("DistributedDataParallel", group, weights[:1])
    return within(UNSURE, real, group, weights, *rest)


def _is_torchs_own_call() -> bool:
    frames = (frame for frame, _ in traceback.walk_stack(sys._getframe()))
    return any(frame.f_globals is vars(dist.distributed_c10d) for frame in frames)


def _is_nccl(group: Any) -> bool:
    return _asked.get(group or dist.group.WORLD) in ("nccl", "cuda:nccl")


def _judge(collective: str, group: Any, tensors: list[torch.Tensor]) -> None:
    if "nccl" not in _asked.get(group or dist.group.WORLD, ""):
        return
    ranks = dist.get_world_size()
    # With more GPUs than ranks, nothing says which are this rank's own.
    own = dist.get_rank() if 1 < ranks >= machine.count() else None
    with truthful():
        for tensor in tensors:
            tag = tag_of(tensor)
            if tag == HOST and _is_nccl(group):
                return refusals.host_tensor_under_nccl(collective, tensor)
            if tag >= 0 and own not in (None, tag):
                return refusals.other_ranks_gpu(collective, tensor, dist.get_rank())


def _unsure(method: Call) -> Call:
    return lambda *args, **kwargs: within(UNSURE, method, *args, **kwargs)
