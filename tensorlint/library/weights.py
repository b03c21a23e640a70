"""A module's tree of children, parameters and buffers, and changes that sweep over it."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterator, Mapping
from typing import Any

from tensorlint.facts import shapes
from tensorlint.facts.devices import Device
from tensorlint.facts.dtypes import FLOAT32
from tensorlint.facts.evidence import Assumptions, Basis, Evidence
from tensorlint.facts.join import join
from tensorlint.facts.lineage import JOIN, Origin, Site
from tensorlint.facts.objects import Instance
from tensorlint.facts.tensor import Assumed, Kind, Tensor
from tensorlint.facts.values import TRUE, Const, Dict, OneOf, Scalar, Seq, Unknown, Value, current
from tensorlint.library.classes import UNSEEN_MODEL
from tensorlint.library.machine import Machine
from tensorlint.library.rows import contents

ITEMS = "<items>"  # the slot that holds a container module's children
WEIGHTS = "<weights>"  # the one parameter that stands for all those of an unseen model
UNSEEN = "<unseen>"  # ... and for those that a subclass or a caller will give a module
_BUFFERS = "<buffers>"  # the slot with the names of the attributes that move with the module
_MOST_ITEMS = 200  # of nested containers, which may hold themselves
_PLAIN = (Const, Scalar)  # most of what a module holds

Facets = Callable[[Tensor], dict[str, Any]]


def _registered(module: Instance) -> Iterator[tuple[str, Value]]:
    for name, cell in module.slots.items():
        value = cell.value
        if value is None or (type(value) in _PLAIN and name != ITEMS):
            continue
        if name == ITEMS or type(value) is OneOf:
            for item in contents(current(value)):
                for option in item.options if isinstance(item, OneOf) else (item,):
                    yield name, current(option)
        elif type(value) is Unknown and value.alternatives:  # one of many, or a list on one path
            for _, one in value.alternatives:
                options = one.options if isinstance(one, OneOf) else (one,)
                yield from ((name, each) for each in map(current, options) if _is_held(each))
        else:
            yield name, value if value.cell is None else current(value)


def _is_held(option: Value) -> bool:
    return type(option) is Instance or (isinstance(option, Tensor) and option.is_parameter)


def _buffers(module: Instance) -> Mapping[Hashable, Value]:
    names = module.get(_BUFFERS)
    return names.entries if isinstance(names, Dict) else {}


def has_weight(module: Instance, name: Hashable) -> bool:
    """Whether a parameter or a buffer is registered under the name."""
    held = module.get(name) if isinstance(name, str) else None
    return name in _buffers(module) or (isinstance(held, Tensor) and held.is_parameter)


def add_buffer(vm: Machine, module: Instance, name: str) -> None:
    vm.heap.store(module, _BUFFERS, Dict({**_buffers(module), name: TRUE}))


def children(module: Instance) -> list[Instance]:
    return [v for _, v in _registered(module) if type(v) is Instance and v.is_module]


def tree(module: Instance) -> list[Instance]:
    found, seen = [module], {module}
    for member in found:
        for _, child in _registered(member):
            if type(child) is Instance and child not in seen and _may_be_module(child):
                seen.add(child)
                found.append(child)
    return found


def _may_be_module(held: Instance) -> bool:
    """A base that is out of sight, such as torchvision's `ResNet`, may make it one."""
    return held.is_module or (held.cls is not None and bool(held.cls.unseen_bases))


def parameters(module: Instance) -> list[Tensor]:
    return [
        value
        for member in tree(module)
        for _, value in _registered(member)
        if isinstance(value, Tensor) and value.is_parameter
    ]


def is_left_on_host(module: Value | None) -> bool:
    """Whether it was built in sight and never moved. Its first weight answers for the rest."""
    if not isinstance(module, Instance) or not module.is_module or module.is_generic:
        return False
    pending = [module]
    for member in pending:
        for _, value in _registered(member):
            if isinstance(value, Tensor) and value.is_parameter:
                return value.device is not None and value.device.is_cpu
            if isinstance(value, Instance) and value.is_module and value not in pending:
                pending.append(value)
    return False


def trainable(value: Value) -> tuple[Tensor, ...]:
    """The weights of a module, or a parameter itself, unless they are frozen."""
    found = parameters(value) if isinstance(value, Instance) and value.is_module else (value,)
    return tuple(v for v in found if isinstance(v, Tensor) and v.is_parameter and v.grad)


def is_whole(module: Instance) -> bool:
    """Whether all its children are in sight."""
    items = module.get(ITEMS)
    known = (
        isinstance(item, Instance | Tensor) for name, item in _registered(module) if name == ITEMS
    )
    is_listed = not isinstance(items, Seq) or items.items is not None or items.element is not None
    return is_listed and all(known) and not module.is_generic and WEIGHTS not in module.slots


def unregistered(module: Instance) -> tuple[tuple[str, Tensor], ...]:
    """The parameters that only a plain list, tuple or dict holds, each with that attribute."""
    found = []
    for name, value in _registered(module):
        pending = contents(value) if isinstance(value, Seq | Dict) and name[0] != "<" else []
        for item in map(current, pending):
            if isinstance(item, Instance) and item.is_module:
                found += [(name, weight) for weight in parameters(item)]
            elif isinstance(item, Tensor) and item.is_parameter and item.members_of is None:
                found.append((name, item))
            elif len(pending) < _MOST_ITEMS:
                pending += contents(item)
    if not found or not all(map(is_whole, tree(module)[1:])):
        return ()
    registered = {weight.first_version for weight in parameters(module)}
    return tuple(each for each in found if each[1].first_version not in registered)


def any_parameter(module: Instance, *, some: bool = False) -> Tensor:
    """One tensor that stands for all the parameters, and passes changes on to them."""
    members = parameters(module)
    group = Tensor(Kind.TORCH)
    if members:
        head = members[0]
        group.dtype = head.dtype if all(m.dtype is head.dtype for m in members) else None
        group.grad = head.grad if all(m.grad is head.grad for m in members) else None
        types = {member.device and member.device.type for member in members}
        group.device = head.device if len(types) == 1 else None
        group.origin = head.origin
        for member in members:
            group.assumed |= member.assumed
    elif isinstance(unseen := module.get(UNSEEN), Tensor):
        group = unseen.but(dtype=None, grad=None)
    group.leaf = group.is_parameter = True
    group.members, group.members_of, group.stands_for_some = tuple(members), module, some
    return group


def change(vm: Machine, tensor: Tensor, facets: dict[str, Any]) -> Tensor:
    """Change a tensor in place, and those it stands for."""
    after = tensor.but(members=tensor.members, **facets)
    vm.heap.replace(tensor, after)
    if isinstance(tensor.members_of, Instance) and tensor.is_parameter and "grad" in facets:
        note_change(vm, tensor.members_of, "grad")
    for member in map(current, tensor.members):
        if isinstance(member, Tensor):
            changed = member.but(**facets)
            vm.heap.replace(member, join(member, changed) if tensor.stands_for_some else changed)
    if "grad" in facets and tensor.origin is not None and tensor.origin.op == JOIN:
        for option in map(current, tensor.origin.inputs):
            if isinstance(option, Tensor) and option.cell is not after.cell:
                change(vm, option, {"grad": None} if option.grad is not facets["grad"] else {})
    return after


def note_change(vm: Machine, module: Instance, facet: str) -> None:
    """An attribute that only later turns out to be a layer was frozen or cast with the rest."""
    for member in tree(module):
        vm.heap.store(member, f"<changed {facet}>", TRUE)


def changed_facets(module: Instance) -> dict[str, Any]:
    return {facet: None for facet in ("dtype", "grad") if module.get(f"<changed {facet}>")}


def sweep(vm: Machine, module: Instance, facets: Facets, *, buffers: bool = True) -> None:
    """Parameters change in place; a buffer's slot gets a new tensor, as in torch."""
    for member in tree(module):
        for name, value in list(_registered(member)):
            if isinstance(value, Tensor):
                if value.is_parameter:
                    change(vm, value, facets(value))
                elif buffers and name in _buffers(member):
                    moved: Value = value.but(**facets(value))
                    if isinstance(held := member.get(name), OneOf):
                        moved = OneOf((*held.options[:-1], moved))
                    vm.heap.store(member, name, moved)
                elif buffers and value.is_in_doubt and value.device and "device" in facets(value):
                    vm.heap.store(member, name, value.but(device=None))  # it may be a module
        for name in map(str, _buffers(member)) if buffers else ():
            if type(held := member.get(name)) is Unknown and held.alternatives:
                vm.heap.store(member, name, _swept_on_paths(held, facets))


def _swept_on_paths(held: Unknown, facets: Facets) -> Unknown:
    """For an attribute that is a buffer under one option, and a layer under another."""
    swept = held.alike(held.name)
    swept.alternatives = tuple(
        (condition, one.but(**facets(one)) if isinstance(one, Tensor) else one)
        for condition, one in held.alternatives
    )
    return swept


def move(vm: Machine, module: Instance, site: Site, name: str, **target: Any) -> None:
    """`target` holds any of `device`, `dtype` and `channels_last`; None means unknown."""

    def facets(tensor: Tensor) -> dict[str, Any]:
        changes: dict[str, Any] = {"origin": Origin("cast", name, site, (tensor,), {})}
        if "device" in target:
            changes["device"] = target["device"] and target["device"].at(site)
        if "dtype" in target and (tensor.dtype is None or tensor.dtype.is_float):
            is_float = tensor.dtype is not None or tensor.is_parameter
            changes["dtype"] = target["dtype"] if is_float else None
            changes["assumed"] = tensor.assumed & ~Assumed.DTYPE
        if "channels_last" in target and tensor.rank in (4, None):
            shape = shapes.ranked(tensor.shape)
            changes["strides"] = None
            if target["channels_last"] and shape is not None:
                _, channels, height, width = shape
                changes["strides"] = (height * width * channels, 1, width * channels, channels)
        return changes

    sweep(vm, module, facets)
    if target.get("dtype", FLOAT32) is not FLOAT32:
        note_change(vm, module, "dtype")


def forget(vm: Machine, module: Instance) -> None:
    """Unknown code may have moved, cast or frozen the module."""
    sweep(vm, module, lambda tensor: {"device": None, "dtype": None, "grad": None})
    for member in tree(module):
        if "training" in member.slots:
            vm.heap.write(member.slots["training"], None)


def forget_host(vm: Machine, module: Instance) -> None:
    """What is still on the CPU may be moved out of sight."""
    sweep(vm, module, lambda tensor: {} if tensor.on_accelerator else {"device": None})


def ordinary_weights(site: Site) -> Assumptions:
    claim = "the module's weights are float32, and that no caller switches their gradient off"
    return Evidence(Basis.MODULE, claim, site).of(Assumed.DTYPE | Assumed.GRAD)


def unseen_weights(site: Site, device: Device | None) -> Tensor:
    weights = Tensor(Kind.TORCH, FLOAT32, device, True, assumed=ordinary_weights(site))
    weights.origin = Origin(UNSEEN_MODEL, UNSEEN_MODEL, site, (), {})
    return weights


def unseen_model(
    vm: Machine, site: Site, device: Device | None = None, weights: Tensor | None = None
) -> Instance:
    """A network whose code is not in sight: assumed to be float32 and trainable."""
    model = Instance(None, UNSEEN_MODEL)
    model.is_module = True
    if weights is None:
        weights = unseen_weights(site, device).but(leaf=True, is_parameter=True)
    vm.heap.store(model, WEIGHTS, weights)
    return model


def items_of(module: Instance) -> Seq | Dict:
    items = module.get(ITEMS)
    return items if isinstance(items, Seq | Dict) else Seq("list", None)
