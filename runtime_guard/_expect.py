"""`expect` and `describe`: a single tensor, with or without a guard."""

from __future__ import annotations

import sys
from collections.abc import Sequence

import torch

from runtime_guard._checks.contracts import RULE, is_dense, is_on
from runtime_guard._core.facts import dtype_name, value_summary
from runtime_guard._core.modules import running_module
from runtime_guard._core.options import as_device, as_dtype, as_flag
from runtime_guard._core.records import facts_of
from runtime_guard._core.sites import locate
from runtime_guard._hooks import scopes
from runtime_guard._report.log import Entry, error_for, make_finding


def check(tensor: object, dtype: object, device: object, contiguous: object, shape: object) -> None:
    if not isinstance(tensor, torch.Tensor):
        raise TypeError(f"expect takes a tensor, not {type(tensor).__name__}")
    with torch._C.DisableTorchFunction():
        wanted = _unmet(
            tensor,
            as_dtype(dtype),
            as_device(device),
            as_flag("contiguous", contiguous),
            _as_shape(shape),
        )
        if not wanted:
            return
        facts = facts_of(tensor)
    site = locate(sys._getframe(1))[0]
    message = f"expected {' and '.join(wanted)}, got {facts}"
    entry = Entry(make_finding(RULE, site, message, "", str(facts), facts.trail), running_module())
    error = error_for(entry)
    session = scopes.current_session()
    if session is not None:
        session.log.add_raised(entry, str(error))
    raise error


def _unmet(
    tensor: torch.Tensor,
    dtype: torch.dtype | None,
    device: torch.device | None,
    contiguous: bool | None,
    shape: tuple[int | None, ...] | None,
) -> list[str]:
    wanted = []
    if dtype is not None and tensor.dtype is not dtype:
        wanted.append(f"dtype {dtype_name(dtype)}")
    if device is not None and not is_on(tensor, device):
        wanted.append(f"device {device}")
    if contiguous and not is_dense(tensor):
        wanted.append("a contiguous layout")
    if shape is not None and (
        len(shape) != tensor.dim()
        or any(size not in (None, actual) for size, actual in zip(shape, tensor.shape, strict=True))
    ):
        wanted.append(f"shape {shape}")
    return wanted


def _as_shape(shape: object) -> tuple[int | None, ...] | None:
    if shape is None:
        return None
    if not isinstance(shape, Sequence) or not all(
        size is None or isinstance(size, (int, torch.SymInt)) for size in shape
    ):
        raise TypeError(f"shape must be a tuple of sizes and None, not {shape!r}")
    if any(size is not None and size < 0 for size in shape):
        raise ValueError(f"shape has a negative size in {shape!r}; None stands for any size")
    return tuple(shape)


def describe_fully(tensor: torch.Tensor) -> str:
    if not isinstance(tensor, torch.Tensor):
        raise TypeError(f"describe takes a tensor, not {type(tensor).__name__}")
    with torch._C.DisableTorchFunction():
        facts = facts_of(tensor)
        parts = [str(facts._replace(strides=None, requires_grad=False))]
        if facts.shape is not None and tensor.layout is torch.strided:
            layout = "not contiguous" if facts.strides else "contiguous"
            parts.append(f"strides {tensor.stride()} ({layout})")
        parts.append(f"requires_grad={tensor.requires_grad}")
        if tensor.grad_fn is not None:
            parts.append(f"grad_fn={tensor.grad_fn.name()}")
        return ", ".join([*parts, value_summary(tensor), facts.origin])
