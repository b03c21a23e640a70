"""What the result of code that is not in sight keeps of its arguments."""

from __future__ import annotations

from collections.abc import Iterable

from tensorlint.events import Failed
from tensorlint.facts import shapes, sizes
from tensorlint.facts.arguments import Arguments
from tensorlint.facts.devices import CPU, Device
from tensorlint.facts.dtypes import FLOAT64, UINT8
from tensorlint.facts.evidence import Basis, Evidence, usually
from tensorlint.facts.failure import Failure, Fault
from tensorlint.facts.lineage import Site
from tensorlint.facts.summary import Sketch
from tensorlint.facts.tensor import Assumed, Kind, Tensor
from tensorlint.facts.values import Presumed, Unknown, Value, current
from tensorlint.library.machine import Machine
from tensorlint.library.rows import contents
from tensorlint.ops.call import as_tensor

_DEEPEST = 2
_USES_INPUT = Evidence(Basis.UNSEEN_CODE, "the model neither casts nor moves its input")
PLAIN = Presumed(layout=Evidence(Basis.UNSEEN_CODE, "what unseen code gives is contiguous"))
_CTC_ARGUMENTS = 4  # with the lengths of both, and its targets may stay on the CPU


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


def some_image(value: Value) -> Tensor:
    """What is otherwise unknown, once the code shows it to be a Pillow image."""
    usual = usually(Assumed.DTYPE, "the image has 8 bits a channel")
    image = Tensor(Kind.IMAGE, UINT8, CPU, False, assumed=usual)
    image.origin = value.origin
    return image


def check_loss_devices(vm: Machine, arguments: Arguments, result: Value, site: Site) -> None:
    """A loss function needs its target beside the prediction. Later arguments may be lengths."""
    written = len(getattr(site.node, "args", ()))  # a method's receiver comes before them
    pair = [as_tensor(value) for value in arguments.positional[-written:][:2]]
    prediction, target = pair if written > 1 and len(pair) == 2 else (None, None)
    if written == _CTC_ARGUMENTS:
        return
    if not prediction or not target or target.kind not in (Kind.TORCH, Kind.MAYBE):
        return
    if prediction.on_accelerator and target.device and target.device.is_cpu and target.shape:
        detail = f"gets one tensor on cpu and one on {prediction.device}"
        compares = Evidence(Basis.NAME, "this loss function does not move its target", site)
        failure = Failure(Fault.DEVICE, detail, target, prediction, assumed=compares)
        event = site, vm.context, vm.modes, "loss", "?", {"input": prediction, "target": target}
        vm.events.append(Failed(*event, arguments, failure, result, None))


def input_failure(
    vm: Machine, head: Tensor, own: Tensor, accepted: Sketch | None
) -> Failure | None:
    """`own` stands for the weights of a model, which a recorded run saw take `accepted`."""
    is_float64 = head.dtype is FLOAT64 and own.dtype not in (None, FLOAT64)
    if is_float64 and vm.modes.default_dtype is own.dtype:
        if accepted is None or accepted.dtype is not FLOAT64:
            detail = f"has {own.dtype} weights, but gets float64"
            return Failure(Fault.DTYPE, detail, head, own, assumed=_USES_INPUT)
    is_array = head.kind is Kind.NUMPY  # a model that is given one converts it
    if head.device and own.device and head.device.is_cpu != own.device.is_cpu and not is_array:
        if not (head.device.is_cpu and accepted is not None and accepted.device == "cpu"):
            operands = (head, own) if head.device.is_cpu else (own, head)
            detail = f"is on {own.device}, but its input is on {head.device}"
            return Failure(Fault.DEVICE, detail, *operands, assumed=_USES_INPUT)
    return accepted and _unlike(head, accepted)


def _unlike(head: Tensor, accepted: Sketch) -> Failure | None:
    taken = None if accepted.dtype is UINT8 else accepted.dtype  # that model casts by itself
    if head.dtype and taken and head.dtype.is_float != taken.is_float:
        detail = f"takes {accepted.dtype}, but gets {head.dtype}"
        return Failure(Fault.DTYPE, detail, head, assumed=accepted.why)
    shape, before = shapes.ranked(head.shape), accepted.shape
    if not shape or not before:
        return None
    if len(shape) == len(before):
        pairs = zip(shape, before, strict=True)
        fits = not any(type(now) is type(then) is int and now != then for now, then in pairs)
    else:  # a model that reads only the last axis takes any number before it
        fits = type(before[-1]) is int and not sizes.differ(shape[-1], before[-1])
    wanted = ", ".join(str(size) if type(size) is int else "?" for size in before)
    detail = f"takes [{wanted}], but gets {shapes.show(shape)}"
    return None if fits else Failure(Fault.SHAPE, detail, head, assumed=accepted.why)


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
