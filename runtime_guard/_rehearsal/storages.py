"""Storages that say cuda. torch's own saving, loading, copying and pickling then work unchanged."""

from __future__ import annotations

from collections.abc import Callable
from multiprocessing.reduction import ForkingPickler
from typing import Any

import torch
import wrapt
from torch import Tensor
from torch.multiprocessing import reductions

from runtime_guard._rehearsal import machine, tags
from runtime_guard._rehearsal.tags import CPU, HOST, C, truthful

Call = Callable[..., Any]
_Base: Any = torch._C.StorageBase


def install() -> None:
    storage: Any = torch.UntypedStorage
    storage.__new__ = staticmethod(_new)
    storage.device = property(_device)
    storage.is_pinned = lambda self, device=None: tags.is_pinned(self)
    storage.pin_memory = lambda self, device=None: tags.pin(self.clone())
    for kind in (Tensor, torch.nn.Parameter):
        ForkingPickler.register(kind, _reduce_for_process)
    ForkingPickler.register(torch.UntypedStorage, _share_storage)
    wrapt.wrap_function_wrapper(Tensor, "_make_wrapper_subclass", _make_wrapper)
    for module in (torch, torch.utils.dlpack):
        wrapt.wrap_function_wrapper(module, "from_dlpack", _from_dlpack)


def _new(cls: type, *args: Any, **kwargs: Any) -> Any:
    with truthful():
        tag = None if kwargs.get("device") is None else machine.resolve(kwargs["device"])
        if tag is None:
            return _Base.__new__(cls, *args, **kwargs)
        return tags.set_storage_tag(_Base.__new__(cls, *args, **{**kwargs, "device": CPU}), tag)


def _device(storage: torch.UntypedStorage) -> Any:
    tag = tags.storage_tag(storage)
    if tag < 0 or not C._is_torch_function_mode_enabled():
        return _Base.device.__get__(storage)
    return tags.device_named(tag)


def _reduce_for_process(tensor: Tensor) -> tuple[Any, ...]:
    """Shared memory stands for CUDA's handles between processes."""
    with truthful():
        rebuild, args = reductions.reduce_tensor(tensor)  # type: ignore[no-untyped-call]
        return _rebuild, (tags.place_of(tensor), rebuild, args)


def _share_storage(storage: torch.UntypedStorage) -> Any:
    with truthful():
        return reductions.reduce_storage(storage)  # type: ignore[no-untyped-call]


def _rebuild(tag: int, rebuild: Call, args: tuple[Any, ...]) -> Any:
    with truthful():
        tensor = tags.within(HOST, rebuild, *args)
        return tensor if tag == HOST else tags.set_tag(tensor, tag)


def _make_wrapper(make: Call, _: object, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    with truthful():
        tag = None if kwargs.get("device") is None else machine.resolve(kwargs["device"])
        if tag is None:
            return make(*args, **kwargs)
        wrapper = make(*args, **{**kwargs, "device": CPU})
        tags.set_storage_tag(C.TensorBase.untyped_storage(wrapper), tag)
        return wrapper


def _from_dlpack(convert: Call, _: object, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    with truthful():
        result = convert(*args, **kwargs)
        is_tensor = args and isinstance(args[0], Tensor)
        return tags.set_tag(result, tags.tag_of(args[0])) if is_tensor else result
