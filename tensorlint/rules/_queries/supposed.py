"""When a tensor is taken to be like those of the code around it: on its GPU, and float32."""

from __future__ import annotations

from itertools import islice

from tensorlint import conventions
from tensorlint.events import Applied, Failed, Supposed
from tensorlint.facts.lineage import COLLATE, OPAQUE, PARAMETER, UNKNOWN_MODEL, Cut, Origin
from tensorlint.facts.tensor import Tensor
from tensorlint.rules._core.review import Review
from tensorlint.rules._queries.failures import is_under_test
from tensorlint.rules._queries.gradients import descendants
from tensorlint.rules._queries.lineage import ancestors, is_outside_torch

_FURTHEST = 200


def is_ordinary(found: Supposed, remote: Tensor, review: Review) -> bool:
    """Whether `remote` comes from a caller, an attribute or a model, and is never moved."""
    if found.site.source is not review.source:
        return False  # its own file's run asks the same
    if is_under_test(found.event, conventions.ASKS_DEVICE):
        return False  # `x.cpu().numpy() if x.is_cuda else x.numpy()`
    past = list(islice(ancestors(remote, _passes_on), _FURTHEST))
    if not any(isinstance(value, Tensor) and value.on_accelerator for value in past[1:]):
        if any(map(_is_host_data, past[1:])) or not any(_is_given(v.origin) for v in past):
            return False
    return remote.origin is None or remote.origin not in review.memo(_moved)


def is_used_as_it_is(found: Supposed, review: Review) -> bool:
    """A result that is moved was meant for the CPU. One that fails is reported there."""
    made, stops = found.plain.result.origin, review.memo(_moved) | review.memo(_refused)
    return made is not None and stops.isdisjoint(islice(descendants(review, made), _FURTHEST))


def _passes_on(origin: Origin) -> bool:
    """What `torch.load(path)` gives is not the caller's; a list or a CPU copy keeps no device."""
    if origin.cut is Cut.LEFT_TORCH or origin.name == "torch.Tensor.cpu":
        return False
    return origin.op != OPAQUE or not origin.name or origin.name.startswith("?")


def _is_host_data(value: object) -> bool:
    if not isinstance(value, Tensor):
        return False
    if is_outside_torch(value) or (value.origin is not None and value.origin.op == COLLATE):
        return True
    return value.device is not None and value.device.is_cpu and value.rank != 0


def _is_given(origin: Origin | None) -> bool:
    if origin is None or origin.op in (PARAMETER, UNKNOWN_MODEL, "layer"):
        return True
    return origin.op == OPAQUE and origin.name.startswith("?")


def _moved(review: Review) -> set[Origin | None]:
    """What `.to(device)` or `.cuda()` is called on."""
    return {event.args["input"].origin for event in review.applied(("cast",)) if _moves(event)}


def _moves(event: Applied) -> bool:
    is_move = event.name in ("torch.Tensor.to", "torch.Tensor.cuda", "torch.Tensor.type_as")
    device = getattr(event.result, "device", None)
    return is_move and "input" in event.args and (device is None or not device.is_cpu)


def _refused(review: Review) -> set[Origin | None]:
    return {operand.origin for event in review.of(Failed) for operand in event.failure.operands}
