"""Where a tensor lives."""

from __future__ import annotations

from tensorlint import conventions
from tensorlint.facts.values import Const, Unknown, Value

_TYPES = frozenset({"cpu", "cuda", "mps", "xpu", "xla", "hpu", "npu", "meta"})


class Device(Value):
    """A device type. An `assumed` one is only where ordinary callers may put things."""

    def __init__(self, type: str, assumed: bool = False) -> None:
        self.type = type
        self.assumed = assumed
        self.is_cpu = type == "cpu"

    def __repr__(self) -> str:
        return "a GPU" if self is PERHAPS_GPU else self.type


CPU = Device("cpu")
CUDA = Device("cuda")
PERHAPS_GPU = Device("gpu", assumed=True)  # a module, its inputs, or something called `device`


def device_of(value: Value) -> Device | None:
    """The device that a `device=` argument names."""
    if isinstance(value, Device):
        return value
    if isinstance(value, Const):
        if isinstance(value.value, str):
            kind = value.value.partition(":")[0]
            if kind == "cpu":
                return None if value.assumed else CPU
            return Device(kind, value.assumed) if kind in _TYPES else None
        return Device("cuda", value.assumed) if type(value.value) is int else None
    if isinstance(value, Unknown) and conventions.DEVICE.fits(value.name):
        return PERHAPS_GPU
    return None
