"""What the rules about conversion to NumPy share."""

from __future__ import annotations

from typing import NamedTuple

from tensorlint.events import Applied, Failed
from tensorlint.facts.failure import Fault
from tensorlint.facts.tensor import Kind, Tensor
from tensorlint.facts.values import Const
from tensorlint.rules._queries.lineage import ancestors
from tensorlint.rules._queries.trails import subject

NUMPY_METHOD = "torch.Tensor.numpy"


def unconvertible(event: Failed) -> Tensor | None:
    return event.failure.operands[0] if event.failure.fault is Fault.NUMPY else None


def conversion(event: Failed, what: str) -> str:
    if event.name == NUMPY_METHOD:
        return f"`.numpy()` on a tensor {what}"
    return f"{subject(event)} converts to NumPy a tensor {what}"


class Guards(NamedTuple):
    """What stands between a tensor of unknown origin and `.numpy()`."""

    tensor: Tensor
    detached: bool
    moved: bool
    needs_detach: bool
    needs_cpu: bool


def guards(event: Applied) -> Guards | None:
    tensor, force = event.args.get("input"), event.args.get("force")
    if (
        event.name != NUMPY_METHOD
        or not isinstance(tensor, Tensor)
        or tensor.kind is not Kind.TORCH
    ):
        return None
    if force is not None and not (isinstance(force, Const) and not force.value):
        return None
    if tensor.alternatives:
        return None  # it is judged on each of the paths that made it
    past = [value for value in ancestors(tensor) if isinstance(value, Tensor) and value.origin]
    detached = any(v.origin and v.origin.op in ("detach", "data") for v in past)
    moved = any(v.origin and v.origin.op == "cast" and v.device and v.device.is_cpu for v in past)
    moved = moved or (tensor.device is not None and tensor.device.is_cpu)
    needs_detach = not detached and tensor.grad is None and event.modes.grad is not False
    return Guards(tensor, detached, moved, needs_detach, not moved)
