"""Subscripts and iteration."""

from __future__ import annotations

from tensorlint.facts import shapes
from tensorlint.facts.arguments import Arguments
from tensorlint.facts.devices import CPU
from tensorlint.facts.dtypes import BOOL, FLOAT32
from tensorlint.facts.join import is_bare_argument, join_all
from tensorlint.facts.lineage import Site
from tensorlint.facts.objects import Class, Instance, ProjectModule, Registry
from tensorlint.facts.options import absent_of
from tensorlint.facts.tensor import Assumed, Kind, Tensor, latent_tensor
from tensorlint.facts.values import (
    Const,
    Dict,
    External,
    Handle,
    OneOf,
    Role,
    Scalar,
    Seq,
    ShapeValue,
    SliceValue,
    Unknown,
    Value,
    current,
)
from tensorlint.interpreter import registries
from tensorlint.interpreter.objects.attributes import (
    forget_fields,
    forget_part,
    has_method,
    named_part,
    present,
    unknown_part,
)
from tensorlint.interpreter.state import State
from tensorlint.library import containers, data
from tensorlint.library.configuration import lookups, mappings
from tensorlint.library.frameworks import tokenizers
from tensorlint.library.numbers import key_of
from tensorlint.library.rows import run_named, run_tabled, unknown_result
from tensorlint.library.tensor_state import read_size
from tensorlint.ops import tables

_COMPUTES_INDEX = frozenset({"div", "add", "floor", "ceil", "round", "linspace"})


def read(vm: State, value: Value, index: Value, site: Site) -> Value:
    if type(index) is not Const and _shows_an_array(value, index):
        array = Tensor(Kind.NUMPY, device=CPU, grad=False)
        array.origin = value.origin
        value = array
    if isinstance(value, Unknown):
        if isinstance(value.usually, Registry):
            if found := registries.look_up(vm, value.usually, index, site):
                return found
        if value.role is Role.FOREIGN or not _is_array_index(index):
            return unknown_part(value, key_of(index))
        value = latent_tensor(value)
    if isinstance(value, Tensor):
        return _tensor_item(vm, value, index, site)
    if isinstance(value, ShapeValue):
        return read_size(vm, value, index, site)
    if isinstance(value, Seq):
        return containers.sequence_item(value, index)
    if isinstance(value, Dict):
        item = containers.dict_item(value, index)
        if item is value.factory and isinstance(item, (Seq, Dict)):  # a `defaultdict` adds the key
            item = Seq(item.type, ()) if isinstance(item, Seq) else Dict({}, None, item.factory)
            vm.heap.replace(value, containers.with_entry(value, index, item))
        return item
    if isinstance(value, Instance):
        return vm.call_method(value, "__getitem__", Arguments((index,)), site)
    if isinstance(value, Handle):
        item = run_named(vm, f"{value.type}.__getitem__", Arguments((value, index)), site)
        return (
            data.transformed_sample(vm, value, item, site) if "transform" in value.fields else item
        )
    if isinstance(value, OneOf):
        return join_all(read(vm, option, index, site) for option in present(value)) or value
    if isinstance(value, ProjectModule):  # `globals()`, or a module's `__dict__`
        return lookups.member(vm, value, index, site)
    if isinstance(value, External) and value.name.endswith(".__dict__"):
        return lookups.member(vm, External(value.name.rpartition(".")[0]), index, site)
    if isinstance(value, External) and tables.find_op(f"{value.name}.__getitem__"):
        return run_named(vm, f"{value.name}.__getitem__", Arguments((value, index)), site)
    if isinstance(value, (External, Class)) and not isinstance(index, Const):
        return value  # a generic type
    return Scalar("str") if isinstance(value, (Const, Scalar)) else Unknown("an item")


def _shows_an_array(value: Value, index: Value) -> bool:
    """No tensor takes a negative step. No list takes `[:, ::-1]`, or comes from `argsort`."""
    is_maybe = isinstance(value, Tensor) and value.kind is Kind.MAYBE
    if not is_maybe and (not isinstance(value, Unknown) or value.role is Role.FOREIGN):
        return False
    parts = (index.items or ()) if isinstance(index, Seq) else (index,)
    steps = (part.step for part in parts if isinstance(part, SliceValue))
    if not any(isinstance(step, Const) and step.value == -1 for step in steps):
        return False
    is_order = value.origin is not None and value.origin.name.endswith(".argsort")
    return is_maybe or is_order or isinstance(index, Seq)


def _is_array_index(index: Value) -> bool:
    if isinstance(index, Tensor):  # a list takes an integer tensor, but no mask
        return index.kind is Kind.TORCH and (index.dtype is BOOL or _has_fractions(index))
    if not isinstance(index, Seq) or index.type != "tuple" or index.items is None:
        return False
    return any(
        isinstance(item, (SliceValue, Tensor))
        or (isinstance(item, Const) and item.value in (None, ...))
        for item in index.items
    )


def _has_fractions(index: Value) -> bool:
    """Nothing takes computed floats as an index. A stored tensor may be a key, as in `state[p]`."""
    if isinstance(index, Seq):
        return any(map(_has_fractions, index.items or ()))
    if not isinstance(index, Tensor) or index.kind is not Kind.TORCH or index.origin is None:
        return False
    return index.dtype is FLOAT32 and index.origin.op in _COMPUTES_INDEX


def _tensor_item(vm: State, tensor: Tensor, index: Value, site: Site) -> Value:
    may_be_container = tensor.kind in (Kind.TORCH, Kind.MAYBE) and not tensor.is_torch
    if may_be_container and not _is_array_index(index):
        key = key_of(index)
        if isinstance(key, str) or (isinstance(index, Scalar) and index.type == "str"):
            return named_part(tensor, str(key))
    kind = Kind.TORCH if tensor.kind is Kind.MAYBE else tensor.kind
    name = f"{kind.value}.__getitem__"
    tentative = tensor.kind is Kind.MAYBE and not _has_fractions(index)
    item = run_tabled(vm, name, Arguments((tensor, index)), site, tentative=tentative)
    if isinstance(item, Tensor) and tensor.is_in_doubt and not _is_array_index(index):
        item.assumed |= tensor.assumed & Assumed.KIND
        if is_bare_argument(tensor) and not isinstance(index, SliceValue):
            item.shape = shapes.unknown()  # it may be a list of tensors of many sizes
            item.strides = item.strides if item.strides is shapes.CONTIGUOUS else None
    return item or unknown_result("an item", [tensor], site)


def write(vm: State, holder: Value, index: Value, value: Value, site: Site) -> None:
    if isinstance(holder, Tensor):
        name = f"{(Kind.TORCH if holder.kind is Kind.MAYBE else holder.kind).value}.__setitem__"
        is_keyed = holder.kind is not Kind.PANDAS and isinstance(key_of(index), str)
        if is_keyed or (holder.kind is Kind.MAYBE and not _is_array_index(index)):
            forget_fields(vm, holder)
        else:
            tentative = holder.kind is Kind.MAYBE
            run_tabled(vm, name, Arguments((holder, index, value)), site, tentative=tentative)
    elif isinstance(holder, Seq):
        vm.heap.replace(holder, containers.with_item(holder, index, value))
    elif isinstance(holder, ShapeValue):
        containers.forget_sizes(vm, holder)
    elif isinstance(holder, Dict) and absent_of(holder):
        if (key := key_of(index)) is None:
            mappings.forget(vm, holder)
        else:
            mappings.store(vm, holder, {key: value}, site)
    elif isinstance(holder, Dict):
        vm.heap.replace(holder, containers.with_entry(holder, index, value))
    elif isinstance(holder, Instance):
        vm.call_method(holder, "__setitem__", Arguments((index, value)), site)
    elif isinstance(holder, OneOf):
        for option in present(holder):
            write(vm, option, index, value, site)
    elif isinstance(holder, Unknown) and not _is_array_index(index):
        forget_part(vm, holder, key_of(index))


def iterate(vm: State, value: Value, site: Site) -> Seq:
    if isinstance(value, Seq):
        return value
    if isinstance(value, ShapeValue):
        return containers.shape_items(value)
    if isinstance(value, Dict):
        tokenizers.note_walk(vm, value, site)
        return containers.dict_keys(value)
    if isinstance(value, Tensor) and value.kind is not Kind.PANDAS:
        count = (
            shapes.size_at(value.shape, 0) if value.is_torch or value.kind is Kind.NUMPY else None
        )
        return Seq("iterator", None, read(vm, value, Scalar("int"), site), count)
    if isinstance(value, Instance):
        if has_method(value, "__iter__"):
            iterator = vm.call_method(value, "__iter__", Arguments(), site)
            if isinstance(iterator, Instance):
                return Seq(
                    "iterator", None, vm.call_method(iterator, "__next__", Arguments(), site)
                )
            return iterate(vm, iterator, site)
        return Seq("iterator", None, read(vm, value, Scalar("int"), site))
    if isinstance(value, Handle):
        return Seq("iterator", None, read(vm, value, Scalar("int"), site))
    if isinstance(value, OneOf):
        joined = join_all(iterate(vm, current(option), site) for option in present(value))
        return joined if isinstance(joined, Seq) else Seq("iterator", None)
    if isinstance(value, Unknown):
        return Seq("iterator", None, unknown_part(value, None))
    return Seq("iterator", None, Scalar("str") if isinstance(value, (Const, Scalar)) else None)
