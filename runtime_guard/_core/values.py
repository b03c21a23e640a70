"""Reading tensor values without making an accelerator wait."""

from __future__ import annotations

import math
from collections.abc import Iterator
from functools import cache
from typing import Any

import torch

from runtime_guard._core import placement
from runtime_guard._core.signals import pass_on

# A number at once on the CPU; elsewhere a 0-dim tensor that stays there until the queue is read.
Measure = float | torch.Tensor

FLOATS = frozenset({torch.float16, torch.bfloat16, torch.float32, torch.float64})
INTEGERS = frozenset({torch.uint8, torch.int8, torch.int16, torch.int32, torch.int64})
OVERFLOWS_HALF = 65520.0  # the least magnitude that rounds to infinity in float16
VANISHES_IN_HALF = 2.0**-25  # and the greatest that rounds to zero
_PLAIN = (torch.Tensor, torch.nn.Parameter)
_READABLE = FLOATS | INTEGERS | {torch.bool}
_FATAL = ("device-side assert", "illegal memory access", "unspecified launch failure")
_LEAST_PIECE = 2**16  # elements
_PRE_DISPATCH = torch._C.DispatchKey.PreDispatch


def plain(tensor: torch.Tensor) -> torch.Tensor | str:
    """The tensor's values, with no graph, or the kind of tensor whose values cannot be read."""
    if is_wrapper(tensor):
        shard = getattr(tensor, "_local_tensor", None)
        return type(tensor).__name__ if shard is None else plain(shard)
    if tensor.layout is not torch.strided or tensor.is_nested:
        return "nested" if tensor.is_nested else "sparse"
    if tensor.dtype not in _READABLE:
        return "quantized" if tensor.is_quantized else str(tensor.dtype).removeprefix("torch.")
    if not tensor.is_cpu:
        if tensor.is_meta:
            return "meta"
        if tensor.device.type in ("xla", "lazy"):
            return tensor.device.type  # a probe would change the graph that gets compiled
        if is_capturing(tensor.device.type):
            return "graph-captured"
    try:
        if tensor.untyped_storage().nbytes() == 0 and tensor.numel():
            return "freed"
    except RuntimeError as error:
        pass_on(error)
        return "vmap-wrapped"
    return tensor.detach() if tensor.requires_grad else tensor


def is_capturing(device_type: str) -> bool:
    ask = getattr(_device_module(device_type), "is_current_stream_capturing", None)
    return ask is not None and bool(ask())


def is_recorded() -> bool:
    """Whether a dispatch mode would count, trace or replay a probe as if it were the user's op."""
    # A rehearsal's mode does not count.
    # The modes of `make_fx(pre_dispatch=True)` and of export are on no stack, but behind a key.
    return bool(
        torch._C._len_torch_dispatch_stack() > (placement.simulated is not None)
        or torch._C._dispatch_tls_is_dispatch_key_included(_PRE_DISPATCH)
    )


def current_stream(device: torch.device) -> Any:
    """None for a device that has no streams."""
    ask = getattr(_device_module(device.type), "current_stream", None)
    return None if ask is None else ask(device)


def is_device_failure(error: Exception) -> bool:
    """Whether a kernel has failed in a way that ends the device's context."""
    return any(words in str(error) for words in _FATAL)


def measure(scalar: torch.Tensor) -> Measure:
    return scalar.item() if scalar.is_cpu else scalar


def extent(values: torch.Tensor) -> tuple[Measure, Measure]:
    low, high = torch.aminmax(values)
    return measure(low), measure(high)


def peak(values: torch.Tensor) -> Measure:
    """The largest magnitude; NaN if any element is NaN."""
    if not values.numel():
        return 0.0
    if not values.is_cpu:
        largest: torch.Tensor = torch.linalg.vector_norm(values, math.inf)
        return largest
    low, high = torch.aminmax(values)
    return max(abs(low.item()), abs(high.item()))


def rough_peak(values: torch.Tensor) -> Measure:
    """As `peak`, but may give 0 for ordinary values: a sum is three times cheaper on the CPU."""
    with torch._C._DisableTorchDispatch():  # a rehearsal's mode would cost more than the probe
        if values.is_cpu and values.dtype is not torch.float16 and abs(values.sum().item()) < 1e30:
            return 0.0
        return peak(values)


def pieces(values: torch.Tensor) -> Iterator[torch.Tensor]:
    """Views that cover a tensor, so that a probe's temporaries are an eighth of their full size."""
    most = max(math.ceil(values.numel() / 8), _LEAST_PIECE)
    pending = [values]
    while pending:
        piece = pending.pop()
        if piece.numel() <= most:
            yield piece
        else:
            axis = max((n for n, size in enumerate(piece.shape) if size > 1), key=piece.stride)
            pending += torch.split(piece, max(most * piece.shape[axis] // piece.numel(), 1), axis)


def fills_storage(values: torch.Tensor) -> bool:
    """Whether it holds each element of its memory, so that what is true of one is of the other."""
    reach = 1
    for stride, size in sorted(zip(values.stride(), values.shape, strict=True)):
        if size != 1 and stride != reach:
            return False
        reach *= size
    return reach * values.element_size() == values.untyped_storage().nbytes()


@cache
def _device_module(device_type: str) -> Any:
    return getattr(torch, device_type, None)


def is_wrapper(tensor: torch.Tensor) -> bool:
    """Whether a subclass gives ops its own meaning, as DTensor and fake tensors do."""
    kind = type(tensor)
    return kind not in _PLAIN and kind.__torch_dispatch__ is not torch.Tensor.__torch_dispatch__
