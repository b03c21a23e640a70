"""Which device a tensor is said to be on. Call these with torch functions disabled.

The tag is an attribute of the storage, so views share it, and `param.data = ...`, tied weights and
`Module.to` need no code.
"""

from __future__ import annotations

import threading
from collections.abc import Callable, Iterable
from typing import Any, TypeVar

import torch
from torch import Tensor

# A tag is a GPU's index, or one of these.
HOST = -1
UNSURE = -2  # made by C++ from `x.options()`, which says cpu, where no call shows what x was

CPU = torch.device("cpu")
C: Any = torch._C
truthful = torch._C.DisableTorchFunction

_TAG = "_tensorlint_gpu"
_PINNED = "_tensorlint_pinned"
_PLAIN = (Tensor, torch.nn.Parameter)
_storage = torch._C.TensorBase.untyped_storage

T = TypeVar("T")


class _Thread(threading.local):
    gpu = 0  # the current device
    latest = HOST  # of the last op in a backward pass: the best guess for an UNSURE tensor
    # What a tensor made from nothing belongs to: a tag, or the operands of the call under way.
    context: int | tuple[Any, ...] | None = None


thread = _Thread()


def within(
    context: int | tuple[Any, ...] | None, call: Callable[..., T], /, *a: Any, **k: Any
) -> T:
    outer, thread.context = thread.context, context
    try:
        return call(*a, **k)
    finally:
        thread.context = outer


def tag_of(tensor: Tensor) -> int:
    return getattr(_holder(tensor), _TAG, HOST)


def place_of(tensor: Tensor) -> int:
    """The tag as Python may see it: never UNSURE."""
    tag = tag_of(tensor)
    return thread.latest if tag == UNSURE else tag


def first_gpu(values: Iterable[Any]) -> int:
    for tensor in tensors_among(values):
        if (tag := tag_of(tensor)) != HOST:
            return tag
    return HOST


def set_tag(tensor: Tensor, tag: int) -> Tensor:
    if type(tensor) not in _PLAIN and (inner := _wrapped(tensor)):
        for part in inner:
            set_tag(part, tag)
    elif tensor.layout is torch.strided:
        if not tensor.is_meta:
            setattr(_holder(tensor), _TAG, tag)
    else:
        storages: list[object] = [*map(_storage, _sparse_parts(tensor))]
        for holder in storages or [tensor]:
            setattr(holder, _TAG, tag)
    return tensor


def storage_tag(storage: object) -> int:
    return getattr(storage, _TAG, HOST)


def set_storage_tag(storage: T, tag: int) -> T:
    setattr(storage, _TAG, tag)
    return storage


def is_pinned(tensor_or_storage: object) -> bool:
    return getattr(_memory(tensor_or_storage), _PINNED, False)


def pin(tensor_or_storage: T) -> T:
    setattr(_memory(tensor_or_storage), _PINNED, True)
    return tensor_or_storage


def device_named(tag: int) -> torch.device:
    return CPU if tag < 0 else torch.device("cuda", tag)


def tensors_among(values: Iterable[Any]) -> list[Tensor]:
    found = []
    for value in values:
        if isinstance(value, Tensor):
            found.append(value)
        elif isinstance(value, (list, tuple)) and value and not isinstance(value[-1], (int, float)):
            found += [item for item in value if isinstance(item, Tensor)]
    return found


def _memory(value: object) -> object:
    return _holder(value) if isinstance(value, Tensor) else value


def _holder(tensor: Tensor) -> object:
    if type(tensor) not in _PLAIN and (inner := _wrapped(tensor)):
        return _holder(inner[0])
    try:
        return _storage(tensor)
    except RuntimeError:
        if C._functorch.is_functorch_wrapped_tensor(tensor):
            return _holder(C._functorch.get_unwrapped(tensor))
        parts = _sparse_parts(tensor)
        return _storage(parts[0]) if parts else tensor


def _wrapped(tensor: Any) -> list[Tensor]:
    """The tensors inside a wrapper such as DTensor."""
    if not hasattr(tensor, "__tensor_flatten__"):
        return []
    inner = (getattr(tensor, name) for name in tensor.__tensor_flatten__()[0])
    return [part for part in inner if isinstance(part, Tensor)][:1]


def _sparse_parts(tensor: Tensor) -> list[Tensor]:
    with C._DisableTorchDispatch(), torch.no_grad():
        if tensor.layout is torch.sparse_coo:
            return [tensor._values(), tensor._indices()]
        if tensor.layout in (torch.sparse_csr, torch.sparse_bsr):
            return [tensor.values(), tensor.crow_indices(), tensor.col_indices()]
        if tensor.layout in (torch.sparse_csc, torch.sparse_bsc):
            return [tensor.values(), tensor.ccol_indices(), tensor.row_indices()]
    return []
