"""CUDA's autocast, as Python kernels on torch's own key.

torch then keeps the on and off state, for threads and checkpointing too, and the ops inside its
C++ composites are cast as well.
"""

from __future__ import annotations

import functools
import inspect
import warnings
from typing import Any

import torch
from torch import Tensor

from runtime_guard._rehearsal import refusals
from runtime_guard._rehearsal.tables import autocast_policies
from runtime_guard._rehearsal.tags import HOST, C, tag_of, tensors_among, truthful

_KEY = C.DispatchKey.AutocastCUDA
_KEYS = C.DispatchKeySet(_KEY)
_libraries: list[Any] = []  # a library's kernels last as long as it does


def install() -> None:
    library: Any = torch.library.Library("aten", "IMPL")  # type: ignore[no-untyped-call]
    _libraries.append(library)
    has_option = "allow_override" in inspect.signature(library.impl).parameters
    options = {"allow_override": True} if has_option else {}
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # a CUDA build has kernels of its own there
        for name, policy in autocast_policies().items():
            base, _, overload = name.partition(".")
            op = getattr(getattr(torch.ops.aten, base, None), overload or "default", None)
            if op is not None:
                library.impl(op, functools.partial(_kernel, op, policy), "AutocastCUDA", **options)


def enter_thread() -> None:
    """No tensor has the key, so the thread must."""
    C._dispatch_tls_set_dispatch_key_included(_KEY, True)


def _kernel(op: Any, policy: str, *args: Any, **kwargs: Any) -> Any:
    with truthful(), C._ExcludeDispatchKeyGuard(_KEYS):
        values = (*args, *kwargs.values())
        eligible = [tensor for tensor in tensors_among(values) if _is_eligible(tensor)]
        if eligible and (dtype := _dtype(policy, eligible, values)) is not None:
            args = tuple(_cast(arg, dtype) for arg in args)
            kwargs = {name: _cast(value, dtype) for name, value in kwargs.items()}
        return op(*args, **kwargs)


def _dtype(policy: str, eligible: list[Tensor], values: tuple[Any, ...]) -> torch.dtype | None:
    low = torch.get_autocast_dtype("cuda")
    if policy == "banned":
        refusals.unsafe_to_autocast(eligible[0])
    if policy == "fp32_set_opt_dtype" and any(isinstance(value, torch.dtype) for value in values):
        return None
    if policy == "promote" and all(tensor.dtype is low for tensor in eligible):
        return None
    return {"lower_precision_fp": low, "fp16": torch.float16}.get(policy, torch.float32)


def _is_eligible(tensor: Tensor) -> bool:
    return (
        tensor.is_floating_point() and tensor.dtype is not torch.double and tag_of(tensor) != HOST
    )


def _cast(value: Any, dtype: torch.dtype) -> Any:
    if isinstance(value, list):
        return [_cast(item, dtype) for item in value]
    return value.to(dtype) if isinstance(value, Tensor) and _is_eligible(value) else value
