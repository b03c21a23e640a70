"""What the result of code that is not in sight keeps of its arguments."""

from __future__ import annotations

from collections.abc import Iterable

from tensorlint.facts.devices import Device
from tensorlint.facts.evidence import Basis, Evidence
from tensorlint.facts.lineage import Site
from tensorlint.facts.tensor import Kind, Tensor
from tensorlint.facts.values import Presumed, Unknown, Value, current
from tensorlint.library.machine import Machine
from tensorlint.library.rows import contents

_DEEPEST = 2
PLAIN = Presumed(layout=Evidence(Basis.UNSEEN_CODE, "what unseen code gives is contiguous"))


def kept_facts(vm: Machine, arguments: Iterable[Value], site: Site) -> Presumed:
    """Almost any tensor function keeps the GPU and the gradient, and gives contiguous results."""
    given = _facts_of(arguments)
    if not given:
        return PLAIN
    gpu = next((device for device, _ in given if device and not device.is_cpu), None)
    needs_grad = vm.modes.grad and any(grad for _, grad in given)

    def evidence(claim: str) -> Evidence:
        return Evidence(Basis.UNSEEN_CODE, f"this call's result {claim}", site)

    if gpu is not None and not gpu.is_hearsay:
        gpu = Device(gpu.type, evidence("stays on the GPU of its arguments"))
    return Presumed(
        gpu,
        evidence("keeps the gradient of its arguments") if needs_grad else None,
        PLAIN.layout,
    )


def _facts_of(values: Iterable[Value], depth: int = 0) -> list[tuple[Device | None, bool]]:
    """The device and the need for grad of each tensor among the values."""
    found: list[tuple[Device | None, bool]] = []
    for value in map(current, values):
        if isinstance(value, Tensor):
            if value.kind in (Kind.TORCH, Kind.MAYBE):
                found.append((value.device, bool(value.grad)))
        elif isinstance(value, Unknown):
            if value.presumed.device or value.presumed.grad:
                found.append((value.presumed.device, value.presumed.grad is not None))
        elif depth < _DEEPEST:
            found += _facts_of(contents(value), depth + 1)
    return found
