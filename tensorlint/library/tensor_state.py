"""What reads or sets a tensor's facts without computing anything: `.shape`, `.requires_grad`."""

from __future__ import annotations

from typing import Any

from tensorlint.events import Called, Failed
from tensorlint.facts import shapes
from tensorlint.facts.alternatives import keep
from tensorlint.facts.arguments import Arguments
from tensorlint.facts.devices import CPU, Device
from tensorlint.facts.failure import WrongRank
from tensorlint.facts.lineage import Origin, Site
from tensorlint.facts.shapes import CONTIGUOUS
from tensorlint.facts.tensor import Assumed, Kind, Tensor
from tensorlint.facts.values import (
    NONE,
    TRUE,
    Const,
    Lessons,
    OneOf,
    Scalar,
    ShapeValue,
    Test,
    Unknown,
    Value,
    current,
)
from tensorlint.library import weights
from tensorlint.library.builtins import length
from tensorlint.library.containers import shape_item
from tensorlint.library.machine import Machine, first, methods, models
from tensorlint.library.numbers import key_of, truth
from tensorlint.library.rows import run_named, unknown_result
from tensorlint.ops.call import as_shape, as_tensor

TENSOR = Kind.TORCH.value


class DTypeOf(Unknown):
    def __init__(self, of: Tensor) -> None:
        super().__init__("the dtype of a tensor", name="t.dtype")
        self.of = of


def lesson(vm: Machine, tensor: Tensor, **facets: Any) -> Lessons:
    def learn() -> None:
        if current(tensor) is tensor:
            vm.heap.replace(tensor, tensor.but(members=tensor.members, **facets))

    return (learn,)


def learn_rank(vm: Machine, tensor: Tensor, rank: int) -> Tensor:
    geometry = shapes.with_rank(tensor.shape, tensor.strides, rank)
    if geometry is None or geometry[0] is tensor.shape:
        return tensor
    vm.note_rank(tensor, rank)
    ranked = tensor.but(shape=geometry[0], strides=geometry[1])
    keep(
        ranked,
        [
            (condition, other.but(shape=its[0], strides=its[1]))
            for condition, other in tensor.alternatives
            if isinstance(other, Tensor)
            and (its := shapes.with_rank(other.shape, other.strides, rank))
        ],
    )
    if current(tensor) is tensor:
        vm.heap.replace(tensor, ranked)
    return ranked


def read_size(vm: Machine, shape: ShapeValue, index: Value, site: Site) -> Value:
    axis = key_of(index)
    if shape.of is not None and type(axis) is int and shapes.size_at(shape.shape, axis) is None:
        _lacks_axes(vm, shape.of, f"names axis {axis}", site)
    return shape_item(shape, index)


def unpack_sizes(vm: Machine, tensor: Tensor, count: int, site: Site) -> ShapeValue:
    """For `b, t, c = x.shape`."""
    if tensor.rank not in (None, count):
        _lacks_axes(vm, tensor, f"takes {count} sizes", site)
    ranked = learn_rank(vm, tensor, count)
    return ShapeValue(ranked.shape, ranked)


def _lacks_axes(vm: Machine, tensor: Tensor, asked: str, site: Site) -> None:
    """The code was written for another rank, so its shape says nothing of later lines."""
    if tensor.kind is Kind.MAYBE or tensor.is_in_doubt:
        return
    failure = WrongRank(f"{asked}, but the tensor has shape {shapes.show(tensor.shape)}", tensor)
    head = site, vm.context, vm.modes, "size", f"{tensor.kind.value}.shape"
    lost = unknown_result("the shape has no such axis", [tensor], site)
    vm.events.append(Failed(*head, {"input": tensor}, Arguments((tensor,)), failure, lost, None))
    if current(tensor) is tensor and not tensor.is_parameter:
        vm.heap.replace(tensor, tensor.but(shape=shapes.unknown(), strides=None))


def read_facet(vm: Machine, tensor: Tensor, name: str, site: Site) -> Value | None:
    """A facet that is only assumed must not decide a branch: the code is asking for a reason."""
    if name == "shape":
        shape = ShapeValue(tensor.shape, tensor)
        shape.is_tuple = tensor.kind not in (Kind.TORCH, Kind.MAYBE)
        return shape
    if name == "ndim":
        return length(vm, Arguments((ShapeValue(tensor.shape, tensor),)), site)
    if name == "is_quantized" and tensor.is_torch:
        is_known = tensor.dtype is not None and not tensor.assumed & Assumed.DTYPE
        return Const(tensor.is_quantized) if is_known else Test()
    if name == "dtype" and tensor.is_quantized:
        return Unknown("a quantized dtype", name="t.dtype")
    if name == "dtype":
        known = None if tensor.assumed & Assumed.DTYPE else tensor.dtype
        return known or DTypeOf(tensor)
    if tensor.kind not in (Kind.TORCH, Kind.MAYBE):
        return None
    if name == "device":
        return tensor.device or Unknown("the device of a tensor", name="t.device")
    if name in ("is_cuda", "is_cpu"):
        if tensor.device is None or tensor.device.type not in ("cpu", "cuda", "gpu"):
            on_cpu = lesson(vm, tensor, device=CPU)
            return Test((), on_cpu) if name == "is_cuda" else Test(on_cpu, ())
        return Const(tensor.device.is_cpu == (name == "is_cpu"), tensor.device.assumed)
    if name == "requires_grad":
        if tensor.grad is None or tensor.assumed & Assumed.GRAD:
            return Test((), lesson(vm, tensor, grad=False))
        return Const(tensor.grad)
    if name == "grad":
        gradient = Tensor(Kind.TORCH, tensor.dtype, tensor.device, False, tensor.shape)
        gradient.assumed = tensor.assumed & ~Assumed.KIND
        gradient.origin = Origin("grad", f"{TENSOR}.grad", site, (), {"input": tensor})
        if tensor.grad and not tensor.leaf:
            read = gradient.origin.name, Arguments((tensor,)), gradient
            vm.events.append(Called(site, vm.context, vm.modes, *read, True))
        return OneOf((NONE, gradient))
    return None


def write_facet(vm: Machine, tensor: Tensor, name: str, value: Value, site: Site) -> None:
    if name == "requires_grad":
        _set_requires_grad(vm, tensor, truth(value), site)
    elif name == "data":
        data = as_tensor(value) or Tensor(Kind.TORCH)
        facets = {"dtype": data.dtype, "device": data.device, "strides": None, "bounds": None}
        if data.base is not tensor.owner:
            weights.change(
                vm, tensor, facets if tensor.members else {**facets, "shape": data.shape}
            )


def _set_requires_grad(vm: Machine, tensor: Tensor, grad: bool | None, site: Site) -> Tensor:
    facets: dict[str, Any] = {"grad": grad}
    if not tensor.members:
        facets.update(kind=Kind.TORCH, assumed=tensor.assumed & ~Assumed.GRAD)
        if grad and not tensor.grad:
            facets["leaf"] = True if tensor.grad is False else None
            facets["base"] = None
            facets["bounds"] = None  # it is about to be trained
            name = f"{TENSOR}.requires_grad_"
            facets["origin"] = Origin("leaf", name, site, (), {"input": tensor})
    return weights.change(vm, tensor, facets)


def _self(arguments: Arguments) -> Tensor:
    return as_tensor(arguments.get(0, "data")) or Tensor(Kind.MAYBE)


@methods(TENSOR, "requires_grad_")
def _requires_grad(vm: Machine, arguments: Arguments, site: Site) -> Value:
    grad = truth(arguments.get(1, "requires_grad") or TRUE)
    return _set_requires_grad(vm, _self(arguments), grad, site)


@methods(TENSOR, "size")
def _size(vm: Machine, arguments: Arguments, site: Site) -> Value:
    tensor, axis = _self(arguments), arguments.get(1, "dim")
    shape = ShapeValue(tensor.shape, tensor)
    return shape if axis is None else read_size(vm, shape, axis, site)


@methods(TENSOR, "dim", "ndimension")
def _dim(vm: Machine, arguments: Arguments, site: Site) -> Value:
    return read_facet(vm, _self(arguments), "ndim", site) or Scalar("int")


@methods(TENSOR, "is_contiguous")
def _is_contiguous(vm: Machine, arguments: Arguments, site: Site) -> Value:
    tensor = _self(arguments)
    if arguments.keywords:
        return Test(lesson(vm, tensor, strides=None), lesson(vm, tensor, strides=None))
    otherwise = lesson(vm, tensor, strides=None) if tensor.strides is CONTIGUOUS else ()
    return Test(lesson(vm, tensor, strides=CONTIGUOUS), otherwise)


@methods(TENSOR, "register_hook", "retain_grad", "record_stream")
def _keeps_facts(vm: Machine, arguments: Arguments, site: Site) -> Value:
    return Unknown("a hook's handle")


@models("torch.nn.Parameter")
def _parameter(vm: Machine, arguments: Arguments, site: Site) -> Value:
    data = _self(arguments)
    grad = truth(arguments.get(1, "requires_grad") or TRUE)
    origin = Origin("leaf", "torch.nn.Parameter", site, (), {"input": data})
    assumed = data.assumed & ~(Assumed.KIND | Assumed.GRAD)
    return data.but(
        kind=Kind.TORCH,
        grad=grad,
        leaf=True,
        is_parameter=True,
        base=None,
        bounds=None,
        assumed=assumed,
        origin=origin,
    )


@models("torch.autograd.Variable")
def _variable(vm: Machine, arguments: Arguments, site: Site) -> Value:
    data = run_named(vm, f"{TENSOR}.detach", Arguments((_self(arguments),)), site)
    grad = arguments.get(1, "requires_grad")
    if grad is None or not isinstance(data, Tensor):
        return data
    return _set_requires_grad(vm, data, truth(grad), site)


@models("torch.nn.Buffer")
def _buffer(vm: Machine, arguments: Arguments, site: Site) -> Value:
    # It moves with its module, like a parameter that is not trained.
    return _self(arguments).but(kind=Kind.TORCH, is_parameter=True, grad=False, base=None)


@models("torch.Size")
def _torch_size(vm: Machine, arguments: Arguments, site: Site) -> Value:
    shape = as_shape(first(arguments))
    return ShapeValue(shapes.unknown() if shape is None else shape)


def device_attribute(device: Device, name: str) -> Value:
    if name != "type":
        return Unknown(f"a device's `{name}`")
    return Const(device.usual_type, device.assumed)
