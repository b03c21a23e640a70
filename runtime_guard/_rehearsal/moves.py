"""`to`, `cuda`, `cpu`, `type`, `numpy` and pinning. These run with torch functions disabled."""

from __future__ import annotations

from typing import Any

import torch
from torch import Tensor

from runtime_guard._rehearsal import machine, refusals
from runtime_guard._rehearsal.tags import (
    CPU,
    HOST,
    UNSURE,
    C,
    device_named,
    pin,
    place_of,
    set_tag,
    tag_of,
    thread,
    truthful,
    within,
)

_Base: Any = torch._C.TensorBase


def move(tensor: Tensor, tag: int, **conversion: Any) -> Tensor:
    """A copy on another device. Its gradient travels back."""
    source = tag_of(tensor)
    copy: Tensor = within(tag, _Base.to, tensor, device=CPU, copy=True, **conversion)
    set_tag(copy, tag)
    if copy.grad_fn is not None:

        def send_back(gradients: tuple[Tensor | None, ...], _: object) -> tuple[Tensor | None]:
            with truthful():
                return (None if gradients[0] is None else move(gradients[0], source),)

        copy.grad_fn.register_hook(send_back)
    return copy


def placed(tensor: Tensor, tag: int) -> Tensor:
    """The tensor itself if it is there, or if nothing said where it was; else a copy."""
    source = tag_of(tensor)
    if source == UNSURE:
        return set_tag(tensor, tag)
    return tensor if source == tag else move(tensor, tag)


def parse_to(*args: Any, **kwargs: Any) -> tuple[Any, ...]:
    if args and type(args[0]) is int:
        args = (torch.device("cuda", args[0]), *args[1:])
    if type(kwargs.get("device")) is int:
        kwargs["device"] = torch.device("cuda", kwargs["device"])
    device, *rest = C._nn._parse_to(*args, **kwargs)
    other = args[0] if args else kwargs.get("tensor")
    if isinstance(other, Tensor) and place_of(other) != HOST:
        device = device_named(place_of(other))
    return device, *rest


def to(tensor: Tensor, /, *args: Any, copy: bool = False, **kwargs: Any) -> Tensor:
    if len(args) > 1 and all(isinstance(flag, bool) for flag in args[-2:]):
        args, copy = args[:-1], args[-1]
    if "other" in kwargs:
        args = (kwargs.pop("other"),)
    device, dtype, non_blocking, memory_format = parse_to(*args, **kwargs)
    conversion = {"dtype": dtype, "memory_format": memory_format or torch.preserve_format}
    tag = None if device is None else machine.resolve(device)
    if tag is None or (tag == place_of(tensor) and not tensor.is_meta):
        device = device if tag is None else None
        return within(None, _Base.to, tensor, device=device, copy=copy, **conversion)  # type: ignore[no-any-return]
    result = move(tensor, tag, **conversion)
    return pin(result) if non_blocking and tag == HOST else result


def cuda(tensor: Tensor, device: Any = None, non_blocking: bool = False, **kwargs: Any) -> Tensor:
    if isinstance(device, (str, torch.device)) and torch.device(device).type != "cuda":
        raise RuntimeError("Invalid device, must be cuda device")
    return to(tensor, "cuda" if device is None else device, **kwargs)


def cpu(tensor: Tensor, **kwargs: Any) -> Tensor:
    return to(tensor, CPU, **kwargs)


def type_as(tensor: Tensor, other: Tensor) -> Tensor:
    return to(tensor, other)


def type_(tensor: Tensor, dtype: Any = None, non_blocking: bool = False, **kwargs: Any) -> Any:
    here = place_of(tensor)
    if dtype is None:
        name = _Base.type(tensor)
        return name if here == HOST else name.replace("torch.", "torch.cuda.")
    if isinstance(dtype, torch.dtype):
        return to(tensor, dtype, **kwargs)
    name = dtype if isinstance(dtype, str) else f"{dtype.__module__}.{dtype.__name__}"
    wants_gpu = ".cuda." in name or (name == "torch.Tensor" and machine.machine.gpu_by_default)
    cast = within(None, _Base.type, tensor, name.replace(".cuda.", "."), **kwargs)
    if wants_gpu == (here != HOST):
        return cast
    return to(cast, thread.gpu if wants_gpu else CPU)


def numpy(tensor: Tensor, *, force: bool = False) -> Any:
    if place_of(tensor) != HOST:
        if not force:
            if tensor.requires_grad and torch.is_grad_enabled():
                _Base.numpy(tensor)  # torch complains of this first
            refusals.to_numpy(tensor)
        tensor = move(tensor.detach(), HOST)
    return _Base.numpy(tensor, force=force)


def pin_memory(tensor: Tensor, device: Any = None) -> Tensor:
    if tag_of(tensor) >= 0:
        refusals.cannot_pin([tensor])
        return tensor
    return pin(within(None, tensor.clone))
