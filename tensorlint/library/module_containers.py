"""Modules that hold other modules: `Sequential`, `ModuleList`, `ModuleDict` and the wrappers."""

from __future__ import annotations

from tensorlint.events import Gap, Skipped
from tensorlint.facts.arguments import Arguments
from tensorlint.facts.devices import Device
from tensorlint.facts.join import join_all
from tensorlint.facts.lineage import Site
from tensorlint.facts.objects import INITIALISED, Instance
from tensorlint.facts.shapes import CONTIGUOUS, unknown
from tensorlint.facts.tensor import Kind, Tensor
from tensorlint.facts.values import (
    NONE,
    TRUE,
    Dict,
    OneOf,
    Seq,
    SliceValue,
    Unknown,
    Value,
    current,
)
from tensorlint.library import containers, weights
from tensorlint.library.builtins import length
from tensorlint.library.classes import MODULE_DICT, MODULE_LIST, SEQUENTIAL, WRAPPER
from tensorlint.library.machine import (
    MODELS,
    Machine,
    Model,
    first,
    last,
    methods,
    models,
    receiver,
)
from tensorlint.library.numbers import concatenated, key_of
from tensorlint.library.rows import contents, unknown_result
from tensorlint.library.weights import ITEMS, items_of


def _hold(vm: Machine, module: Instance, items: Seq | Dict) -> Value:
    vm.heap.store(module, INITIALISED, TRUE)
    if module.library.startswith("torch.nn.Parameter"):
        for item in map(current, contents(items)):
            if isinstance(item, Tensor) and not item.is_parameter:  # these make it a parameter
                weights.change(vm, item, {"is_parameter": True, "grad": None, "bounds": None})
    vm.heap.store(module, ITEMS, items)
    return NONE


def _as_list(items: Seq) -> Seq:
    return Seq("list", items.items, items.element, items.length)


@methods(MODULE_LIST, "__init__")
def _build_list(vm: Machine, arguments: Arguments, site: Site) -> Value:
    given = first(arguments.without_first(), "modules") if len(arguments.values()) > 1 else NONE
    items = Seq("list", ()) if given is NONE else _as_list(vm.iterate(given, site))
    return _hold(vm, receiver(arguments), items)


@methods(SEQUENTIAL, "__init__")
def _build_sequential(vm: Machine, arguments: Arguments, site: Site) -> Value:
    module, given = receiver(arguments), arguments.positional[1:]
    if arguments.more_positional is not None:
        return _hold(vm, module, Seq("list", None, join_all((*given, arguments.more_positional))))
    if len(given) == 1 and isinstance(named := given[0], Dict):
        for name, child in named.entries.items():
            vm.heap.store(module, str(name), child)
        return _hold(
            vm,
            module,
            _as_list(vm.iterate(vm.call_method(named, "values", Arguments(), site), site)),
        )
    return _hold(vm, module, Seq("list", tuple(given)))


@methods(MODULE_DICT, "__init__")
def _build_dict(vm: Machine, arguments: Arguments, site: Site) -> Value:
    module = receiver(arguments)
    items = containers.make_dict(vm, Arguments(arguments.values()[1:]), site)
    for name, child in items.entries.items():
        vm.heap.store(module, str(name), child)
    return _hold(vm, module, items)


@methods(SEQUENTIAL, "forward")
def _run_sequential(vm: Machine, arguments: Arguments, site: Site) -> Value:
    layers = items_of(receiver(arguments))
    value = first(arguments.without_first(), "input")
    if not isinstance(layers, Seq):
        vm.events.append(Skipped(site, vm.context, "forward", arguments, Gap.UNKNOWN_CALLEE))
        return unknown_result("layers that are not known", [value], site)
    if layers.items is not None:
        for layer in layers.items:
            value = vm.call(current(layer), Arguments((value,)), site)
        return value
    # Any of the layers may come first, any number of times.
    outer, layer = vm.context, containers.any_item(layers)
    vm.context = outer._replace(speculative=True)
    once = vm.call(layer, Arguments((value,)), site)
    vm.context = outer
    is_kept = isinstance(once, Tensor) and isinstance(value, Tensor) and once.shape == value.shape
    return once if is_kept else without_sizes(once)


def without_sizes(value: Value) -> Value:
    """A result that stands for those of similar layers, whose sizes may differ."""
    if isinstance(value, Tensor):
        strides = value.strides if value.strides is CONTIGUOUS else None
        return value.but(shape=unknown(), strides=strides, bounds=None)
    if isinstance(value, Seq) and value.items is not None:
        items = tuple(without_sizes(current(item)) for item in value.items)
        return Seq(value.type, items, fields=value.fields)
    return value


@methods(MODULE_LIST, "add_module", "append")
def _append(vm: Machine, arguments: Arguments, site: Site) -> Value:
    module, child = receiver(arguments), last(arguments)
    name = key_of(arguments.get(1) or NONE)
    items, is_taken = items_of(module), isinstance(name, str) and module.get(name) is not None
    if isinstance(name, str):
        if is_taken:
            set_child(vm, module, name, child)
        vm.heap.store(module, name, child)
    if isinstance(items, Seq) and not is_taken:
        _hold(vm, module, concatenated(items, Seq("list", (child,))))
    return module


def set_child(vm: Machine, module: Instance, name: str, child: Value) -> None:
    """Assigning to a container's attribute replaces the child of that name, or adds one."""
    items, old = items_of(module), module.get(name)
    if not isinstance(items, Seq) or not isinstance(child, Instance | OneOf | Unknown):
        return
    if old is not None and items.items is not None and old in items.items:
        _hold(
            vm, module, Seq("list", tuple(child if item is old else item for item in items.items))
        )
    elif isinstance(child, Instance) and child.is_module:
        _hold(vm, module, concatenated(items, Seq("list", (child,))))


@methods(MODULE_LIST, "extend", "__iadd__")
def _extend(vm: Machine, arguments: Arguments, site: Site) -> Value:
    module = receiver(arguments)
    items = items_of(module)
    if isinstance(items, Seq):
        _hold(vm, module, concatenated(items, vm.iterate(first(arguments.without_first()), site)))
    return module


@models(f"{MODULE_LIST}.__getitem__", f"{MODULE_DICT}.__getitem__")
def _item(vm: Machine, arguments: Arguments, site: Site) -> Value:
    module, index = receiver(arguments), first(arguments.without_first())
    found = vm.item(items_of(module), index, site)
    if isinstance(index, SliceValue) and isinstance(found, Seq):
        part = Instance(None, module.library)
        part.is_module = True
        _hold(vm, part, found)
        return part
    return found


@models(f"{MODULE_LIST}.__setitem__", f"{MODULE_DICT}.__setitem__")
def _set_item(vm: Machine, arguments: Arguments, site: Site) -> Value:
    module = receiver(arguments)
    if len(arguments.positional) == 3:
        items, (_, index, child) = items_of(module), arguments.positional
        if isinstance(items, Seq):
            return _hold(vm, module, containers.with_item(items, index, child))
        return _hold(vm, module, containers.with_entry(items, index, child))
    return NONE


@models(f"{MODULE_LIST}.__iter__", f"{MODULE_DICT}.__iter__", f"{MODULE_LIST}.children")
def _iterate(vm: Machine, arguments: Arguments, site: Site) -> Value:
    return vm.iterate(items_of(receiver(arguments)), site)


@models(f"{MODULE_LIST}.__len__", f"{MODULE_DICT}.__len__")
def _length(vm: Machine, arguments: Arguments, site: Site) -> Value:
    return length(vm, Arguments((items_of(receiver(arguments)),)), site)


def _delegate(name: str) -> Model:
    def model(vm: Machine, arguments: Arguments, site: Site) -> Value:
        return vm.call_method(items_of(receiver(arguments)), name, arguments.without_first(), site)

    return model


for _name in ("keys", "values", "items", "update", "pop"):
    MODELS[f"{MODULE_DICT}.{_name}"] = _delegate(_name)
for _name in ("insert", "pop"):
    MODELS[f"{MODULE_LIST}.{_name}"] = _delegate(_name)


@methods(WRAPPER, "__init__")
def _wrap(vm: Machine, arguments: Arguments, site: Site) -> Value:
    module = receiver(arguments)
    vm.heap.store(module, INITIALISED, TRUE)
    wrapped = first(arguments.without_first(), "module")
    if not isinstance(wrapped, Instance):
        wrapped = weights.unseen_model(vm, site)
    vm.heap.store(module, "module", wrapped)
    return NONE


@methods(WRAPPER, "forward")
def _run_wrapped(vm: Machine, arguments: Arguments, site: Site) -> Value:
    wrapped = receiver(arguments).get("module") or Unknown("a wrapped module")
    if isinstance(wrapped, Instance):
        # The wrappers scatter inputs to the GPUs themselves.
        device = weights.any_parameter(wrapped).device
        device = device if device and not device.is_cpu else None
        arguments = Arguments(
            [moved(value, device) for value in arguments.positional],
            {name: moved(value, device) for name, value in arguments.keywords.items()},
            *arguments[2:4],
            arguments.spread and moved(arguments.spread, device),
        )
    return vm.call(wrapped, arguments.without_first(), site)


def moved(value: Value, device: Device | None) -> Value:
    """A batch as a framework moves it: every tensor inside."""
    value = current(value)
    if isinstance(value, Tensor) and value.kind in (Kind.TORCH, Kind.MAYBE):
        return value.but(device=device)
    if isinstance(value, Unknown) and value.presumed.device is not None:
        return value.presuming(value.presumed._replace(device=device))
    if isinstance(value, Seq) and value.items is not None:
        return Seq(
            value.type, tuple(moved(item, device) for item in value.items), fields=value.fields
        )
    if isinstance(value, Dict):
        entries = {key: moved(entry, device) for key, entry in value.entries.items()}
        return Dict(entries, value.rest and moved(value.rest, device))
    return value


@models(
    "torch.compile",
    "torch.jit.script",
    "torch.jit.trace",
    "torch.nn.SyncBatchNorm.convert_sync_batchnorm",
    "torch.nn.utils.weight_norm",
    "torch.nn.utils.spectral_norm",
    "torch.nn.utils.parametrizations.weight_norm",
    "torch.nn.utils.parametrizations.spectral_norm",
    "torch.nn.utils.remove_weight_norm",
)
def _same_behaviour(vm: Machine, arguments: Arguments, site: Site) -> Value:
    return first(arguments, "module")
