"""Reading and writing attributes."""

from __future__ import annotations

from tensorlint import conventions, ir
from tensorlint.events import Missed
from tensorlint.facts.arguments import Arguments
from tensorlint.facts.devices import Device, device_of
from tensorlint.facts.evidence import Basis, Evidence
from tensorlint.facts.join import join_all
from tensorlint.facts.lineage import UNKNOWN_MODEL, Site
from tensorlint.facts.objects import (
    INITIALISED,
    Chosen,
    Class,
    Function,
    Instance,
    ProjectModule,
    Super,
    bound,
)
from tensorlint.facts.options import absent_of, as_option
from tensorlint.facts.predicates import opaque
from tensorlint.facts.tensor import Assumed, Kind, Tensor, latent_tensor, presumed_of
from tensorlint.facts.values import (
    FORGOTTEN,
    NONE,
    TRUE,
    Cell,
    Const,
    Dict,
    External,
    Handle,
    OneOf,
    Role,
    Seq,
    Test,
    Unknown,
    Value,
    current,
)
from tensorlint.interpreter.imports import external, forced
from tensorlint.interpreter.state import State
from tensorlint.library import classes, enums, module_containers, tensor_state, weights
from tensorlint.library.configuration import mappings, texts
from tensorlint.library.frameworks import transformers
from tensorlint.library.frameworks.tokenizers import is_batch
from tensorlint.library.machine import Machine, Native
from tensorlint.library.rows import run_row
from tensorlint.mentions import dotted_name, mentions_torch, targets_in
from tensorlint.ops import tables

_IS_TRAINING = opaque()  # of all the modules whose mode is not set in sight
_SET_LATER = "a class attribute that is set later"
_ARRAY_ATTRIBUTES = frozenset({"shape", "ndim", "T", "mT", "grad", "requires_grad", "is_cuda"})


def read(vm: State, value: Value, name: str, site: Site) -> Value:
    if isinstance(value, Instance):
        return _instance_attribute(vm, value, name, site)
    if isinstance(value, External):
        return external(f"{value.name}.{name}")
    if isinstance(value, Unknown):
        if value.usually and (folder := texts.of_attribute(value, name, value.alike)):
            return folder
        if name == "type" and (device := device_of(value)) is not None:
            return tensor_state.device_attribute(device, name)
        if name == "data" and _is_weight(value, site):
            why = Evidence(Basis.NAME, f"`{value.name}` is a weight, and needs grad", site)
            latent = latent_tensor(value)
            weight = latent.but(
                kind=Kind.TORCH, grad=True, assumed=latent.assumed | why.of(Assumed.GRAD)
            )
            return _tensor_attribute(vm, weight, name, site)
        if name not in _ARRAY_ATTRIBUTES or value.role is Role.FOREIGN:
            if name in ("device", "dtype") and _may_be_tensor(value):
                return tensor_state.read_facet(vm, latent_tensor(value), name, site) or value
            return unknown_part(value, name, is_attribute=True)
        value = reveal_tensor(vm, value)
    if isinstance(value, Tensor):
        return _tensor_attribute(vm, value, name, site)
    found = None
    if isinstance(value, ProjectModule):
        found = value if name == "__dict__" else vm.importer.attribute(value, name)
    elif isinstance(value, Chosen):
        found = as_option(read(vm, value.value, name, site), value.evidence, name)
    elif isinstance(value, Class):
        found = _class_attribute(vm, value, name, site)
    elif isinstance(value, Super):
        found = _inherited(vm, value, name, site)
    elif isinstance(value, Seq) and name in value.fields and value.items is not None:
        found = value.items[value.fields.index(name)]
    elif isinstance(value, Dict):  # options, or a tokenizer's batch: a plain dict would raise
        found = value if name == "data" and is_batch(value) else value.entries.get(name)
    elif isinstance(value, Device):
        found = tensor_state.device_attribute(value, name)
    elif isinstance(value, OneOf):
        found = join_all(read(vm, option, name, site) for option in present(value))
    elif isinstance(value, Handle):
        found = value.fields.get(name) or _tabled(vm, value, value.type, name, site)
    return current(found or Unknown(f"the attribute `{name}` is not known", name=name))


def write(vm: State, holder: Value, name: str, value: Value, site: Site) -> None:
    if isinstance(holder, Instance):
        if weights.ITEMS in holder.slots:
            module_containers.set_child(vm, holder, name, value)
        vm.heap.store(holder, name, value)
    elif isinstance(holder, Tensor):
        if name != "data" and name != "requires_grad":
            forget_fields(vm, holder)
        tensor_state.write_facet(vm, holder, name, value, site)
    elif isinstance(holder, OneOf):
        for option in present(holder):
            write(vm, option, name, value, site)
    elif isinstance(holder, Dict) and absent_of(holder):
        mappings.store(vm, holder, {name: value}, site)
    elif isinstance(holder, Dict) and name == "data" and is_batch(holder):
        vm.heap.replace(holder, Dict({}, Unknown("a field of a batch that was replaced")))
    elif isinstance(holder, Dict) and name in holder.entries:
        vm.heap.replace(holder, Dict({**holder.entries, name: value}, holder.rest))
    elif isinstance(holder, Handle):  # `normal.loc = normal.loc.cuda()`
        for field in map(current, holder.fields.values()):
            if isinstance(field, Tensor) and isinstance(value, Tensor):
                if field.device is not value.device:
                    vm.heap.replace(field, field.but(device=None))
    elif isinstance(holder, Class):
        holder.slots.setdefault(name, Cell(holder.members.find(name)))
        vm.heap.store(holder, name, Unknown(_SET_LATER, name=name))
    elif isinstance(holder, Unknown):
        if name == "requires_grad" and holder.role is not Role.FOREIGN:
            tensor_state.write_facet(vm, reveal_tensor(vm, holder), name, value, site)
        else:
            forget_part(vm, holder, name, is_attribute=True)


def _is_weight(value: Unknown, site: Site) -> bool:
    """`layer.weight`, or `model.table`."""
    owner, _, name = dotted_name(getattr(site.node, "value", None)).rpartition(".")
    is_named = conventions.WEIGHT.fits(name) or conventions.MODEL.fits(owner.rpartition(".")[2])
    return (
        bool(owner) and is_named and value.role is not Role.FOREIGN and mentions_torch(site.source)
    )


def present(value: OneOf) -> list[Value]:
    """The options that can be used at all: all but None."""
    return [current(forced(option)) for option in value.options if not isinstance(option, Const)]


def reveal_tensor(vm: State, unknown: Unknown) -> Tensor:
    """From here on, treat the unknown as something array-like, so that facts can be learnt."""
    tensor = latent_tensor(unknown).but()
    vm.heap.replace(unknown, tensor)
    return tensor


def unknown_part(whole: Unknown, key: object, *, is_attribute: bool = False) -> Value:
    """An attribute or item of an unknown: the same unknown each time, where the key is known."""
    return current(_part(whole, key, is_attribute).value or whole)


def _part(whole: Unknown, key: object, is_attribute: bool) -> Cell:
    slot = _slot(key, is_attribute)
    if whole.attributes is None:
        whole.attributes = {}
    if key is None or slot not in whole.attributes:
        # An argument's items are as ordinary as the argument; its attributes may be anything.
        role = whole.role if not is_attribute or whole.role is Role.FOREIGN else Role.NONE
        part = Unknown(whole.reason, role, key if isinstance(key, str) else "")
        part.origin = whole.origin
        if is_attribute and key == "data":
            part.presumed = whole.presumed._replace(grad=None)
        elif not is_attribute or whole.role is not Role.ARGUMENT:
            part.presumed = whole.presumed
        whole.attributes[slot] = Cell(part)
    return whole.attributes[slot]


def forget_part(vm: State, whole: Unknown, key: object, *, is_attribute: bool = False) -> None:
    """After `batch[key] = batch[key].cuda()`, nothing may be presumed of it."""
    if key is None:
        vm.heap.replace(whole, whole.presuming(FORGOTTEN))
    else:
        part = Unknown(whole.reason, Role.NONE, key if isinstance(key, str) else "")
        part.origin = whole.origin
        vm.heap.write(_part(whole, key, is_attribute), part)


def forget_fields(vm: State, container: Tensor) -> None:
    """What was taken for a tensor is a dict or a record, and some part of it has changed."""
    if container.kind in (Kind.TORCH, Kind.MAYBE) and not container.is_torch:
        vm.heap.replace(container, container.but(device=None, grad=None))


def _slot(key: object, is_attribute: bool) -> str:
    return str(key) if is_attribute else f"[{key}]"


def named_part(container: Tensor, name: str) -> Value:
    """A field of something that was presumed a tensor, and is a dict or record after all."""
    if (field := transformers.output_field(container, name)) is not None:
        return field
    part = Unknown("a field of an unknown value", name=name)
    part.presumed, part.origin = presumed_of(container), container.origin
    if _is_finished_record(container):
        part.presumed = part.presumed._replace(device=None)
    return part


def _is_finished_record(container: Tensor) -> bool:
    """`model(batch)[0]["scores"]`: a model that places its own input may bring results back too."""
    made, why = container.origin, container.device and container.device.assumed
    whole = made.inputs[0].origin if made and made.op == "getitem" else None
    return bool(whole and whole.op == UNKNOWN_MODEL and why and why.basis is Basis.MODULE)


def has_method(instance: Instance, name: str) -> bool:
    defined = instance.cls is not None and instance.cls.member(name) is not None
    return defined or classes.method_of(instance.library, name) is not None


def _may_be_tensor(value: Unknown) -> bool:
    return value.presumed.device is not None or not conventions.SETTINGS.fits(value.name)


def _instance_attribute(vm: State, instance: Instance, name: str, site: Site) -> Value:
    cell = instance.slots.get(name)
    if cell is not None and cell.value is not None:
        return current(cell.value)
    cls = instance.cls
    member = None if cls is None else cls.member(name)
    if member is not None:
        return _bind(vm, member, instance, site)
    method = classes.method_of(instance.library, name)
    if method is not None:
        return bound(method, instance)
    if (getter := classes.method_of(instance.library, f"<{name}>")) is not None:
        return getter.model(vm, Arguments((instance,)), site)
    if name == "__dict__" and not instance.library:
        return mappings.variables_of(vm, instance, site)
    if name == "__class__" and cls is not None:
        return cls
    if cls is not None and not instance.library and not name.startswith("_"):
        fallback = cls.member("__getattr__")
        if fallback is not None and any(absent_of(instance.get(each)) for each in instance.slots):
            return vm.call(fallback, Arguments((instance, Const(name))), site)
    if instance.is_module:
        if name == "training":
            return Test(predicate=_IS_TRAINING)
        if name == "device" and (device := weights.any_parameter(instance).device) is not None:
            return device
        if name in ("weight", "bias") and weights.WEIGHTS in instance.slots:
            return weights.any_parameter(instance, some=True)
    unknown = instance.unknowns.get(name)
    if unknown is None:
        unknown = instance.unknowns[name] = Unknown(f"`{name}` is not set in sight", name=name)
    return current(unknown)


def _bind(vm: State, member: Value, receiver: Value, site: Site) -> Value:
    member = current(forced(member))
    if not isinstance(member, Function) or member.binding == "staticmethod":
        return member
    if member.binding == "classmethod":
        return bound(member, receiver.cls or NONE if isinstance(receiver, Instance) else receiver)
    if isinstance(receiver, Class):
        return member
    if member.binding == "property":
        return vm.call(member, Arguments((receiver,)), site)
    return bound(member, receiver)


def _class_attribute(vm: State, cls: Class, name: str, site: Site) -> Value | None:
    member = cls.member(name)
    if member is not None:
        if isinstance(member, Device | Const) and _is_set_later(cls, name):
            return Unknown(_SET_LATER, name=name)
        if enums.is_enum(cls) and not isinstance(forced(member), Function):
            return enums.member(cls, name, forced(member))
        return _bind(vm, member, cls, site)
    library = classes.library_class(cls)
    method = classes.method_of(library, name)
    return bound(method, cls) if method and library == classes.AUTOGRAD_FUNCTION else method


def _is_set_later(cls: Class, name: str) -> bool:
    """`Config.DEVICE = ...` in a method, which a caller out of sight may have run."""
    methods = (each for each in cls.node.body if isinstance(each, ir.FunctionDef))
    setters = (method for method in methods if name in method.stored_attributes)
    spellings = (f"{cls.node.name}.{name}", f"cls.{name}")
    return any(dotted_name(target) in spellings for target in targets_in(*setters))


def _inherited(vm: State, proxy: Super, name: str, site: Site) -> Value | None:
    receiver = proxy.receiver
    cls = receiver.cls if isinstance(receiver, Instance) else None
    order = cls.mro if cls is not None and proxy.after in cls.mro else proxy.after.mro
    for entry in order[order.index(proxy.after) + 1 :]:
        if isinstance(entry, Class):
            member = entry.members.find(name)
            if member is not None:
                return _bind(vm, member, receiver, site)
        elif isinstance(entry, External) and (method := classes.method_of(entry.name, name)):
            return bound(method, receiver)
    if name == "__init__" and isinstance(receiver, Instance):
        vm.heap.store(receiver, INITIALISED, TRUE)  # a base that is not in sight may do it
        return External("builtins.object.__init__")
    return None


def _tensor_attribute(vm: State, tensor: Tensor, name: str, site: Site) -> Value:
    found = tensor_state.read_facet(vm, tensor, name, site)
    if found is None and (tensor.kind is not Kind.MAYBE or name in ("T", "mT", "data")):
        kind = Kind.TORCH if tensor.kind is Kind.MAYBE else tensor.kind
        found = _tabled(vm, tensor, kind.value, name, site)
    if found is None and tensor.kind is Kind.PANDAS:
        return vm.item(tensor, Const(name), site)
    if found is None and not tensor.is_torch and tensor.kind in (Kind.TORCH, Kind.MAYBE):
        return named_part(tensor, name)
    if found is None and tensor.is_torch:
        vm.events.append(Missed(site, vm.context, tensor, name))
    return found or Unknown(f"the attribute `{name}` is not known", name=name)


def _tabled(vm: State, receiver: Value, type_name: str, name: str, site: Site) -> Value | None:
    full_name = f"{type_name}.{name}"
    row = tables.find_op(full_name)
    if row is None:
        return None
    if row.is_property:
        tentative = isinstance(receiver, Tensor) and receiver.kind is Kind.MAYBE
        return run_row(vm, row, full_name, Arguments((receiver,)), site, tentative=tentative)

    def method(vm: Machine, arguments: Arguments, site: Site) -> Value:
        return vm.call_method(current(receiver), name, arguments, site)

    return Native("<bound method>", method)
