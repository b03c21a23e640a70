"""The torch functions that the rehearsal answers itself, with torch functions disabled."""

from __future__ import annotations

import re
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from runtime_guard._rehearsal import machine, moves, refusals
from runtime_guard._rehearsal.tags import (
    CPU,
    HOST,
    UNSURE,
    C,
    device_named,
    is_pinned,
    place_of,
    set_tag,
    tag_of,
    tensors_among,
    within,
)

Handler = Callable[..., Any]
_Base: Any = torch._C.TensorBase


def _device(tensor: Tensor) -> torch.device:
    tag = place_of(tensor)
    return tensor.device if tag == HOST else device_named(tag)


def _new_device(*args: Any, **kwargs: Any) -> torch.device:
    """A bare index names the machine's accelerator."""
    values = [*args, *kwargs.values()]
    if len(values) == 1 and type(values[0]) is int:
        return torch.device("cuda", values[0])
    return torch.device(*args, **kwargs)


def _get_grad(tensor: Tensor) -> Tensor | None:
    """Autograd gives a gradient its leaf's device; here it does so when the gradient is read."""
    gradient = tensor.grad
    return None if gradient is None else set_tag(gradient, tag_of(tensor))


def _set_grad(tensor: Tensor, gradient: Tensor | None) -> None:
    if isinstance(gradient, Tensor) and tag_of(gradient) not in (UNSURE, tag_of(tensor)):
        text = "attempting to assign a gradient on one device to a tensor on another device"
        refusals.misplaced(text, [gradient, tensor])
        gradient = moves.move(gradient, tag_of(tensor))
    tensor.grad = gradient


def _like_receiver(method: Handler) -> Handler:
    """`new` and `new_tensor` follow their receiver, wherever their data lies."""

    def call(tensor: Tensor, *args: Any, device: Any = None, **kwargs: Any) -> Any:
        tag = tag_of(tensor) if device is None else machine.resolve(device)
        if tag is None or (tensor.is_meta and device is None):
            return method(tensor, *args, device=device, **kwargs)
        if method is _Base.new and args and isinstance(args[0], Tensor):
            if tag_of(args[0]) not in (tag, UNSURE):
                refusals.mixed("new", args[0], tensor)
            return moves.placed(method(tensor, *args), tag)
        result = within(tag, method, tensor, *args, device=CPU, **kwargs)
        return set_tag(result, tag)

    return call


def _indexing(method: Handler) -> Handler:
    """A list in an index becomes a tensor on the indexed tensor's device."""
    return lambda tensor, *args: within((tensor,), method, tensor, *args)


def _tensor_split(tensor: Tensor, *args: Any, **kwargs: Any) -> Any:
    for places in tensors_among([*args, *kwargs.values()]):
        if tag_of(places) >= 0:
            text = "tensor_split expected tensor_indices_or_sections to be on cpu"
            refusals.wanted_on_cpu(text, places)
    return torch.tensor_split(tensor, *args, **kwargs)


def _pad_packed_sequence(*args: Any) -> tuple[Tensor, Tensor]:
    padded, lengths = within(args[:1], torch._pad_packed_sequence, *args)
    return padded, set_tag(lengths, HOST)


def _ctc_loss(scores: Tensor, *args: Any) -> Tensor:
    """Targets and lengths may lie anywhere."""
    moved = [moves.placed(a, tag_of(scores)) if isinstance(a, Tensor) else a for a in args]
    return within((scores,), torch.ctc_loss, scores, *moved)


def _attention(*args: Any, **kwargs: Any) -> Any:
    """The CPU has none of the kernels that `sdpa_kernel` may ask for."""
    had_math = C._get_math_sdp_enabled()
    C._set_sdp_use_math(True)
    try:
        operands = (*args, *kwargs.values())
        return within(operands, C._nn.scaled_dot_product_attention, *args, **kwargs)
    finally:
        C._set_sdp_use_math(had_math)


def _transform(fft: Handler) -> Handler:
    """cuFFT takes half precision; the CPU refuses it before any op is dispatched."""

    def call(input: Tensor, *args: Any, **kwargs: Any) -> Any:
        if input.dtype not in (torch.half, torch.complex32) or tag_of(input) == HOST:
            return within((input,), fft, input, *args, **kwargs)
        wide = input.to(torch.complex64 if input.is_complex() else torch.float32)
        result = call(wide, *args, **kwargs)
        return result.chalf() if result.is_complex() else result.half()

    return call


_TRANSFORMS = [
    fft for name, fft in vars(torch.fft).items() if re.fullmatch(r"i?[rh]?fft[2n]?", name)
]

HANDLERS: dict[Any, Handler] = {
    **{fft: _transform(fft) for fft in _TRANSFORMS},
    _Base.device.__get__: _device,
    _Base.is_cuda.__get__: lambda tensor: place_of(tensor) != HOST,
    _Base.is_cpu.__get__: lambda tensor: place_of(tensor) == HOST and tensor.is_cpu,
    _Base.get_device: place_of,
    torch.get_device: place_of,
    _Base.grad.__get__: _get_grad,
    _Base.grad.__set__: _set_grad,
    torch.device: _new_device,
    C._nn._parse_to: moves.parse_to,
    _Base.to: moves.to,
    _Base.cuda: moves.cuda,
    _Base.cpu: moves.cpu,
    _Base.type: moves.type_,
    _Base.type_as: moves.type_as,
    _Base.numpy: moves.numpy,
    _Base.pin_memory: moves.pin_memory,
    _Base.is_pinned: lambda tensor, device=None: is_pinned(tensor),
    _Base.tolist: _Base.tolist,
    _Base.new: _like_receiver(_Base.new),
    _Base.new_tensor: _like_receiver(_Base.new_tensor),
    _Base.__getitem__: _indexing(_Base.__getitem__),
    _Base.__setitem__: _indexing(_Base.__setitem__),
    _Base.tensor_split: _tensor_split,
    torch.tensor_split: _tensor_split,
    torch._pad_packed_sequence: _pad_packed_sequence,
    torch.ctc_loss: _ctc_loss,
    C._nn.scaled_dot_product_attention: _attention,
}
