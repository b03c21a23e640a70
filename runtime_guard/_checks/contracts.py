"""TNS010: the dtype, device and layout that a guard asserts, checked before the op runs."""

from __future__ import annotations

import torch

from runtime_guard._core import ops
from runtime_guard._core.call import Call, tensors_in
from runtime_guard._core.facts import dtype_name
from runtime_guard._core.placement import device_of
from runtime_guard._core.records import facts_of
from tensorlint.device_mixes import Mix, mix_of

RULE = "TNS010"

_CHANNELS_LAST = {4: torch.channels_last, 5: torch.channels_last_3d}
_TRANSPOSED_BY_DESIGN = ops.MATMUL | ops.ATTENTION


def check(call: Call) -> None:
    options, name = call.options, call.op.family
    named = call.op.name in options.ops or name in options.ops
    if not named and name not in ops.MODEL_WORK:
        return
    for tensor in call.tensors:
        if options.dtype and not _has_dtype(tensor, options.dtype):
            wanted = dtype_name(options.dtype)
            _breach(call, tensor, f"dtype {wanted}", f"cast it with `.to(torch.{wanted})`")
        if options.device and not is_on(tensor, options.device) and not _may_stay(call, tensor):
            _breach(call, tensor, f"device {options.device}", "move it with `.to(device)`")
    if options.contiguous:
        for tensor in call.tensors if named else _activations(call):
            if not is_dense(tensor):
                _breach(call, tensor, "a contiguous layout", "call `.contiguous()` on it")


def is_on(tensor: torch.Tensor, device: torch.device) -> bool:
    actual = device_of(tensor)
    return actual.type == device.type and device.index in (None, actual.index or 0)


def is_dense(tensor: torch.Tensor) -> bool:
    if tensor.layout is not torch.strided:
        return False
    layout = _CHANNELS_LAST.get(tensor.dim(), torch.contiguous_format)
    return tensor.is_contiguous() or tensor.is_contiguous(memory_format=layout)


def _breach(call: Call, tensor: torch.Tensor, wanted: str, hint: str) -> None:
    facts = facts_of(tensor)
    role = "a weight" if isinstance(tensor, torch.nn.Parameter) else "an operand"
    message = f"the guard requires {wanted}, but {role} of {call.op} is {facts}"
    call.spot()._replace(strict=True).report(RULE, message, hint, facts)


def _has_dtype(tensor: torch.Tensor, dtype: torch.dtype) -> bool:
    if tensor.dtype is dtype or not tensor.is_floating_point():
        return True
    kind = device_of(tensor).type
    return (
        torch.amp.is_autocast_available(kind)
        and torch.is_autocast_enabled(kind)
        and tensor.dtype is torch.get_autocast_dtype(kind)
    )


def _may_stay(call: Call, tensor: torch.Tensor) -> bool:
    """Whether torch takes this operand from the CPU while the others are on the device."""
    on_host = [device_of(operand).type == "cpu" for operand in (tensor, *call.tensors)]
    if not on_host[0] or all(on_host):
        return False
    mix = mix_of(call.op.family)
    if mix in (Mix.FREE, Mix.INDEX):
        return tensor is not call.tensors[0]
    if mix is Mix.LENGTHS:
        return not tensor.is_floating_point()
    return mix is not Mix.STRICT and tensor.dim() == 0


def _activations(call: Call) -> list[torch.Tensor]:
    name = call.op.family
    if name in _TRANSPOSED_BY_DESIGN:
        return []
    if name in ops.RECURRENT:
        leading = tensors_in(call.args[:2])
    else:
        leading = call.tensors[: 2 if name in ops.LOSSES or name == "bilinear" else 1]
    return [
        tensor
        for tensor in leading
        if not isinstance(tensor._base if tensor._is_view() else tensor, torch.nn.Parameter)
    ]
