"""What the frameworks that own the device do alike to models, loaders and batches."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import Any

from tensorlint.facts import shapes, sizes
from tensorlint.facts.arguments import Arguments
from tensorlint.facts.devices import CPU, Device, some_gpu
from tensorlint.facts.dtypes import BFLOAT16, FLOAT16, FLOAT32, DType
from tensorlint.facts.evidence import Basis
from tensorlint.facts.join import join_all
from tensorlint.facts.lineage import Origin, Site
from tensorlint.facts.objects import Function, Instance
from tensorlint.facts.tensor import Kind, Tensor
from tensorlint.facts.values import Const, Dict, OneOf, Seq, Unknown, Value, current
from tensorlint.library import classes, weights
from tensorlint.library.containers import any_item
from tensorlint.library.data import LOADER
from tensorlint.library.machine import Machine, Native

_DEEPEST = 4
_HALVES = {"fp16": FLOAT16, "16": FLOAT16, "16-mixed": FLOAT16}
_HALVES |= {"bf16": BFLOAT16, "bf16-mixed": BFLOAT16}
ANY_PRECISION: Mapping[str, Any] = {"autocast": None, "autocast_dtype": None}


def chosen_device(framework: str, site: Site, *, on_cpu: bool = False) -> Device:
    return CPU if on_cpu else some_gpu(Basis.GPU_CHOICE, f"{framework} chooses a GPU", site)


def device_in(holder: Instance) -> Device | None:
    device = holder.get("device")
    return device if isinstance(device, Device) else None


def mixed_precision(setting: Value | None) -> Mapping[str, Any]:
    """The modes that a setting such as "bf16" or "16-mixed" turns on."""
    half = _HALVES.get(str(setting.value)) if isinstance(setting, Const) else None
    if half is None or getattr(setting, "assumed", None):
        return ANY_PRECISION
    return {"autocast": True, "autocast_dtype": half, "autocast_device": None}


def each_tensor(value: Value, change: Callable[[Tensor | Unknown], Value], depth: int = 0) -> Value:
    """A copy of a batch, with a change to each part that is, or may hold, a torch tensor."""
    value = current(value)

    def inner(part: Value) -> Value:
        return each_tensor(part, change, depth + 1)

    if isinstance(value, Tensor):
        return change(value) if value.kind in (Kind.TORCH, Kind.MAYBE) else value
    if isinstance(value, Unknown):
        return change(value)
    if depth > _DEEPEST or isinstance(value, Instance):
        return Unknown("a batch whose parts a framework may have changed")
    if isinstance(value, Seq):
        items = None if value.items is None else tuple(map(inner, value.items))
        element = value.element and inner(value.element)
        return Seq(value.type, items, element, value.length, value.fields)
    if isinstance(value, Dict):
        entries = {key: inner(entry) for key, entry in value.entries.items()}
        return Dict(entries, value.rest and inner(value.rest))
    return join_all(map(inner, value.options)) or value if isinstance(value, OneOf) else value


def placed(batch: Value, device: Device | None, name: str, site: Site) -> Value:
    def move(part: Tensor | Unknown) -> Value:
        if isinstance(part, Unknown):
            return part.presuming(part.presumed._replace(device=device))
        origin = Origin("cast", name, site, (part,), {"input": part})
        return part.but(device=device, base=None, origin=origin)

    return each_tensor(batch, move)


def cast(batch: Value, dtype: DType | None) -> Value:
    def change(part: Tensor | Unknown) -> Value:
        is_float = isinstance(part, Tensor) and part.dtype is not None and part.dtype.is_float
        return part.but(dtype=dtype) if is_float and isinstance(part, Tensor) else part

    return each_tensor(batch, change)


def gathered(batch: Value, name: str, site: Site, *, keeps_rank: bool) -> Value:
    """With one process this is the very tensor; with several it is larger, and has no graph."""

    def gather(part: Tensor | Unknown) -> Value:
        if isinstance(part, Unknown):
            return part.presuming(part.presumed._replace(grad=None))
        shape = (sizes.fresh("N"), *part.shape[1:]) if keeps_rank and part.rank else None
        result = Tensor(
            part.kind, part.dtype, part.device, part.grad and None, assumed=part.assumed
        )
        result.shape = shape or shapes.unknown()
        result.origin = Origin("all_gather", name, site, (part,), {"input": part})
        return result

    return each_tensor(batch, gather)


def prepared(vm: Machine, value: Value, device: Device | None, name: str, site: Site) -> Value:
    """A model moves in place. A loader stays as it is, and a new one gives moved batches."""
    value = current(value)
    if isinstance(value, OneOf):
        return join_all(prepared(vm, one, device, name, site) for one in value.options) or value
    if isinstance(value, Instance) and value.is_module:
        weights.move(vm, value, site, name, device=device)
    elif isinstance(value, Instance) and value.library == LOADER:
        return _placing_loader(vm, value, device, name, site)
    elif isinstance(value, Unknown):
        return placed(value, device, name, site)
    elif isinstance(value, Tensor) and not value.is_torch:  # `net.to(dtype)` of an unknown `net`
        return vm.heap.replace(value, value.but(device=device))
    return value


def _placing_loader(
    vm: Machine, loader: Instance, device: Device | None, name: str, made: Site
) -> Instance:
    def batches(vm: Machine, arguments: Arguments, site: Site) -> Value:
        return Seq("iterator", None, placed(any_item(vm.iterate(loader, site)), device, name, made))

    result = Instance(None, LOADER)
    vm.heap.store(result, "dataset", loader.get("dataset") or Unknown("a dataset"))
    vm.heap.store(result, "__iter__", Native("<batches>", batches))
    return result


def run_forward_under(
    vm: Machine, module: Instance, modes: Mapping[str, Any], *, casts_inputs: bool = False
) -> None:
    """Replace `forward` by one that runs under these modes, and widens what it returns."""
    own = module.cls and module.cls.member("forward")
    forward = own if isinstance(own, Function) else classes.method_of(module.library, "forward")
    if forward is None:
        return

    def run(vm: Machine, arguments: Arguments, site: Site) -> Value:
        if casts_inputs:
            arguments = arguments._replace(
                positional=[_of_any_float(value) for value in arguments.positional],
                keywords={key: _of_any_float(value) for key, value in arguments.keywords.items()},
            )
        outer = vm.modes
        vm.modes = outer._replace(**modes)
        result = vm.call(forward, arguments.with_first(module), site)
        vm.modes = outer
        is_half = isinstance(result, Tensor) and result.dtype in (FLOAT16, BFLOAT16)
        if is_half or isinstance(result, Seq | Dict):
            return cast(result, FLOAT32 if modes["autocast"] else None)
        return result

    vm.heap.store(module, "forward", Native("<forward>", run))


def _of_any_float(value: Value) -> Value:
    return cast(value, None) if isinstance(value, Tensor | Seq | Dict) else value
