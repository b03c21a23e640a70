"""Where a tensor lives."""

from __future__ import annotations

from tensorlint import conventions
from tensorlint.facts.evidence import Basis, Evidence
from tensorlint.facts.lineage import Site
from tensorlint.facts.values import Const, Unknown, Value

ANY_GPU = "gpu"
_TYPES = frozenset({"cpu", "cuda", "mps", "xpu", "xla", "hpu", "npu", "meta"})


class Device(Value):
    """A device type. An `assumed` one is only where things may be."""

    def __init__(self, type: str, assumed: Evidence | None = None) -> None:
        self.type = type
        self.assumed = assumed
        self.is_cpu = type == "cpu"

    @property
    def usual_type(self) -> str:
        """A GPU of no known type answers tests as CUDA does."""
        return "cuda" if self.type == ANY_GPU else self.type

    @property
    def is_hearsay(self) -> bool:
        """Nothing in sight put it there: the code is only written so that it could be."""
        return self.assumed is not None and self.assumed.basis in (Basis.AUTHOR, Basis.LOSS)

    def at(self, site: Site) -> Device:
        """With a line for its evidence, if that has none yet."""
        is_placed = self.assumed is None or self.assumed.site is not None
        return self if is_placed else Device(self.type, self.assumed and self.assumed.at(site))

    def __repr__(self) -> str:
        return "a GPU" if self.type == ANY_GPU else self.type


CPU = Device("cpu")
CUDA = Device("cuda")
GPU_CHOSEN = Evidence(Basis.GPU_CHOICE, "there is a GPU, and it is chosen")


def some_gpu(basis: Basis, claim: str, site: Site | None = None) -> Device:
    return Device(ANY_GPU, Evidence(basis, claim, site))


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
        return some_gpu(Basis.NAME, f"`{value.name}` names a GPU")
    return None
