"""`isinstance` and its kin, and what their outcome teaches about an unknown."""

from __future__ import annotations

from typing import Any

from tensorlint.facts.alternatives import cases_of
from tensorlint.facts.arguments import Arguments
from tensorlint.facts.devices import CPU
from tensorlint.facts.join import scalar_type
from tensorlint.facts.lineage import Site
from tensorlint.facts.objects import Chosen, Class, Instance
from tensorlint.facts.options import absent_of, is_single_option
from tensorlint.facts.predicates import Predicate, Question
from tensorlint.facts.tensor import Assumed, Kind, Tensor, latent_tensor
from tensorlint.facts.values import (
    Const,
    Dict,
    External,
    Lessons,
    Position,
    Role,
    Scalar,
    Seq,
    Test,
    Unknown,
    Value,
    current,
)
from tensorlint.library.classes import MODULE, ancestry, library_class
from tensorlint.library.machine import Machine, first, models
from tensorlint.library.weights import has_weight
from tensorlint.ops import tables
from tensorlint.ops.model import Layer
from tensorlint.ops.tensor.casts import TENSOR_TYPES

_KINDS = {kind.value: kind for kind in (Kind.TORCH, Kind.NUMPY, Kind.IMAGE)}
_PLAIN = frozenset(
    f"builtins.{name}" for name in ("list", "tuple", "set", "dict", "str", "int", "float", "bool")
)
_MAPPINGS = frozenset(
    {"builtins.dict", "collections.abc.Mapping", "typing.Mapping", "omegaconf.DictConfig"}
)
_ONLY_OF_TENSORS = ("cpu", "cuda", "detach", "numpy", "to", "is_cuda", "requires_grad")
_HAVE_SUBCLASSES = ("Hardtanh", "ConstantPad", "Upsample")  # with other names, unlike `LazyLinear`
_DISJOINT = _PLAIN | {*_KINDS, MODULE, "torch.nn.utils.rnn.PackedSequence"}


@models("builtins.isinstance", "torch.jit.isinstance")
def _isinstance(vm: Machine, arguments: Arguments, site: Site) -> Value:
    value, wanted = first(arguments), first(arguments.without_first())
    types = (
        [current(t) for t in wanted.items] if isinstance(wanted, Seq) and wanted.items else [wanted]
    )
    outcome = _is_any(value, types)
    if outcome is not None:
        return Const(outcome)
    if isinstance(wanted, External) and wanted.name in TENSOR_TYPES:
        dtype, device = TENSOR_TYPES[wanted.name]
        return Test(_becomes(vm, value, Kind.TORCH, dtype=dtype, device=device), ())
    kinds = {_KINDS.get(type.name) if isinstance(type, External) else None for type in types}
    if_true = _becomes(vm, value, next(iter(kinds)) if len(kinds) == 1 else None)
    names = tuple(type.name if isinstance(type, External) else type for type in types)
    cases = cases_of(value, lambda one: _is_any(one, types))
    predicate = Predicate(Question(value.first_version, names), cases=cases)
    if isinstance(value, Scalar) and f"builtins.{value.type}" in names:
        return Const(True)  # it could be NumPy's, but the other arm is for what is no number
    if Kind.TORCH in kinds:
        return Test(if_true if len(kinds) == 1 else (), _becomes(vm, value, None), predicate)
    return Test(if_true, (), predicate)


@models("builtins.issubclass")
def _issubclass(vm: Machine, arguments: Arguments, site: Site) -> Value:
    cls, base = first(arguments), first(arguments.without_first())
    cls = cls.value if isinstance(cls, Chosen) else cls
    if isinstance(cls, Class):
        is_module = MODULE in ancestry(library_class(cls))
        if base in cls.mro or (is_module and isinstance(base, External) and base.name == MODULE):
            return Const(True)
    return Scalar("bool")


@models("torch.is_tensor")
def _is_tensor(vm: Machine, arguments: Arguments, site: Site) -> Value:
    return _isinstance(vm, Arguments((first(arguments), External(Kind.TORCH.value))), site)


@models("builtins.hasattr")
def _hasattr(vm: Machine, arguments: Arguments, site: Site) -> Value:
    """`hasattr(x, "cpu")` is how code asks for a tensor without importing torch."""
    value, name = first(arguments), first(arguments.without_first())
    if isinstance(value, Instance) and isinstance(name, Const):
        held = value.get(str(name.value))
        if has_weight(value, name.value) or (isinstance(held, Instance) and held.is_module):
            return Const(True)
    if not isinstance(name, Const) or name.value not in _ONLY_OF_TENSORS:
        return Scalar("bool")
    if isinstance(value, Tensor) and (value.is_torch or value.kind is Kind.NUMPY):
        return Const(value.is_torch)
    return Test((), _becomes(vm, value, None))


def _is_any(value: Value, types: list[Value]) -> bool | None:
    outcomes = {_is_instance(value, type) for type in types}
    return True if True in outcomes else None if None in outcomes else False


def _is_instance(value: Value, type: Value) -> bool | None:
    if isinstance(value, Instance) and isinstance(type, Class) and value.cls is not None:
        return type in value.cls.mro or (None if value.is_generic else False)
    if not isinstance(type, External):
        return None
    if type.name in _MAPPINGS and (absent_of(value) or is_single_option(value)):
        return isinstance(value, Dict)  # an option's value may change, and its structure not
    if isinstance(value, Instance) and value.is_module and value.library == type.name:
        return True
    if isinstance(value, Instance) and value.cls is None and are_apart(value.library, type.name):
        return False
    if type.name in TENSOR_TYPES and isinstance(value, Tensor) and value.dtype and value.device:
        dtype, device = TENSOR_TYPES[type.name]
        if value.is_torch and not value.assumed & Assumed.DTYPE and not value.device.assumed:
            return value.dtype is dtype and value.device.type == device.type
    if isinstance(value, Seq) and isinstance(value.element, Tensor) and type.name in _KINDS:
        return False if value.type == "list" else None
    names = _type_names(value)
    if names is None or type.name not in _DISJOINT:
        return None
    return type.name in names


def are_apart(layer: str, base: str) -> bool:
    """Whether both are layers of the tables, and the first does not derive from the second."""
    if not all(isinstance(tables.find(name), Layer) for name in (layer, base)):
        return False
    name = base.rpartition(".")[2]
    return name not in layer and not name.startswith(_HAVE_SUBCLASSES)


def _type_names(value: Value) -> tuple[str, ...] | None:
    if isinstance(value, Tensor):
        is_array = value.kind is Kind.NUMPY and value.rank not in (0, None)
        return (
            (value.kind.value,) if value.is_torch or is_array or value.kind is Kind.IMAGE else None
        )
    if isinstance(value, Seq):
        return (
            None if value.type == "iterator" or value.items is None else (f"builtins.{value.type}",)
        )
    if isinstance(value, Dict):
        return ("builtins.dict",)
    if isinstance(value, Const):
        kind = scalar_type(value)
        return ("builtins.bool", "builtins.int") if kind == "bool" else (f"builtins.{kind}",)
    if isinstance(value, Scalar) and (value.type == "str" or isinstance(value, Position)):
        return (f"builtins.{value.type}",)
    return (MODULE,) if isinstance(value, Instance) and value.is_module else None


def _becomes(vm: Machine, value: Value, kind: Kind | None, **facets: Any) -> Lessons:
    """`kind` None: it is no torch tensor, whatever was presumed."""
    presumed = (
        isinstance(value, Tensor) and not value.is_torch and value.kind in (Kind.TORCH, Kind.MAYBE)
    )
    if (
        not presumed
        and not (facets and isinstance(value, Tensor))
        and not (isinstance(value, Unknown) and kind is not None)
    ):
        return ()

    def learn() -> None:
        known: Value = Unknown("not a torch tensor", Role.NONE)
        tensor = latent_tensor(value) if isinstance(value, Unknown) else value
        if kind is Kind.TORCH and isinstance(tensor, Tensor):
            known = tensor.but(kind=kind, assumed=tensor.assumed & ~Assumed.KIND, **facets)
        elif kind is not None:
            known = Tensor(kind, device=CPU, grad=False)
        known.origin = value.origin
        if current(value) is value:
            vm.heap.replace(value, known)

    return (learn,)
