"""Where results live, and which mixes of devices torch accepts."""

from __future__ import annotations

from collections.abc import Callable, Iterable

from tensorlint.device_mixes import Mix, mix_of
from tensorlint.facts import shapes
from tensorlint.facts.devices import CPU, Device, device_of
from tensorlint.facts.evidence import Basis, Evidence
from tensorlint.facts.failure import Failure, Fault
from tensorlint.facts.tensor import Kind, Tensor
from tensorlint.ops.call import Call
from tensorlint.ops.facets.ranks import is_made_with_axes

Facet = Callable[[Call], Device | None]

_HAS_AXES = Evidence(Basis.USUAL_CASE, "the CPU tensor has an axis; a 0-dim one may mix")


def common(
    op: str, tensors: Iterable[Tensor | None], written: Tensor | None = None
) -> Device | None:
    """The device of the result of `op`, or of an op that is built from it."""
    scalars_mix = mix_of(op.rpartition(".")[2]) is not Mix.STRICT
    on_cpu = accelerated = unranked = any_cpu = None
    any_unknown = False
    for tensor in tensors:
        if tensor is None or tensor.kind not in (Kind.TORCH, Kind.MAYBE):
            continue
        if tensor.device is None:
            any_unknown = True
        elif tensor.device.is_cpu:
            any_cpu = tensor.device
            may_mix = scalars_mix and tensor is not written
            if on_cpu is None and (not may_mix or shapes.least_rank(tensor.shape)):
                on_cpu = tensor
            elif tensor.rank is None:
                unranked = unranked or tensor
        elif accelerated is None or (accelerated.device and accelerated.device.assumed):
            accelerated = tensor
    if accelerated is None:
        if on_cpu is None and any_unknown and unranked and is_made_with_axes(unranked):
            on_cpu = unranked  # `torch.randn(size) * self.std`
        return on_cpu.device if on_cpu else None if any_unknown else any_cpu
    assumed = None
    if on_cpu is None and unranked is not None and is_made_with_axes(unranked):
        on_cpu, assumed = unranked, _HAS_AXES
    if on_cpu is None:
        return accelerated.device
    if accelerated.device and accelerated.device.type == "meta":
        return None
    detail = f"gets one tensor on cpu and one on {accelerated.device}"
    raise Failure(Fault.DEVICE, detail, on_cpu, accelerated, assumed=assumed)


def on_cpu(call: Call) -> Device:
    return CPU


def default(call: Call) -> Device | None:
    return call.modes.default_device


def of_legacy_type(call: Call) -> Device | None:
    """`set_default_device` reaches neither `torch.Tensor(...)` nor `torch.normal`."""
    return call.modes.default_device and CPU


def same_as(name: str) -> Facet:
    def facet(call: Call) -> Device | None:
        tensor = call.tensor(name)
        return tensor.device if tensor else None

    return facet


def chosen(otherwise: Facet = default, override: str = "device") -> Facet:
    """The `device=` argument, if one is given."""
    return lambda call: (
        otherwise(call) if call.is_none(override) else device_of(call.args[override])
    )


def combined(*names: str) -> Facet:
    return lambda call: common(call.name, map(call.tensor, names))
