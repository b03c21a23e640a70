"""`torch.cuda.FloatTensor` and its kin, whose calls and `isinstance` tests bypass every mode."""

from __future__ import annotations

from typing import Any

import torch
from torch import Tensor

from runtime_guard._rehearsal import machine, moves, refusals
from runtime_guard._rehearsal.tags import HOST, place_of, truthful, within

_KINDS = ("Float", "Double", "Half", "BFloat16", "Long", "Int", "Short", "Char", "Byte", "Bool")


class _TensorType(type):
    real: Any  # torch's own type for the CPU
    is_cuda: bool

    def __getattr__(cls, name: str) -> Any:
        return getattr(cls.real, name)

    def __instancecheck__(cls, value: Any) -> bool:
        with truthful():
            return isinstance(value, cls.real) and (place_of(value) != HOST) == cls.is_cuda

    def __call__(cls, *args: Any, **kwargs: Any) -> Any:
        with truthful():
            if args and isinstance(args[0], Tensor):
                if (place_of(args[0]) != HOST) == cls.is_cuda:
                    return cls.real(*args, **kwargs)
                text = f"expected a tensor on the device of {cls.__module__}.{cls.__name__}"
                refusals.misplaced(text, args[:1], TypeError)
            tag = HOST
            if cls.is_cuda:
                device = kwargs.pop("device", None)
                tag = machine.resolve("cuda" if device is None else device) or 0
            return moves.placed(within(HOST, cls.real, *args, **kwargs), tag)


def install() -> None:
    for name in (f"{kind}Tensor" for kind in _KINDS):
        real = getattr(torch, name)
        for module in (torch, torch.cuda):
            fields = {"real": real, "is_cuda": module is not torch, "__module__": module.__name__}
            setattr(module, name, _TensorType(name, (), fields))
    set_default = torch._C._set_default_tensor_type

    def set_default_tensor_type(kind: Any) -> None:
        set_default(kind.real if isinstance(kind, _TensorType) else kind)
        machine.machine.gpu_by_default = kind.is_cuda is True

    vars(torch._C)["_set_default_tensor_type"] = set_default_tensor_type
