"""What is still known where two paths meet."""

from __future__ import annotations

from collections.abc import Iterable

from tensorlint.facts import predicates, shapes, sizes
from tensorlint.facts.alternatives import conditions_of, keep, on_path
from tensorlint.facts.devices import GPU_CHOSEN, Device, device_of
from tensorlint.facts.evidence import PROVED, Basis, Evidence
from tensorlint.facts.lineage import JOIN, PARAMETER, Origin
from tensorlint.facts.options import absent_of
from tensorlint.facts.shapes import CONTIGUOUS, Gap, Shape, Strides
from tensorlint.facts.tensor import Assumed, Bounds, Kind, Tensor, latent_tensor
from tensorlint.facts.values import (
    Const,
    Dict,
    External,
    Handle,
    OneOf,
    Presumed,
    Role,
    Scalar,
    ScalarType,
    Seq,
    ShapeValue,
    Unknown,
    Value,
    current,
)

_MOST_OPTIONS = 4
_DEEPEST = 4
_CONFLICT = "paths disagree"
_SUM_HAS_TERMS = Evidence(Basis.ONE_PATH, "the sum has a term").of(Assumed.DTYPE)
_IS_FLIPPED = Evidence(Basis.ONE_PATH, "the path that flips it is taken").of(Assumed.LAYOUT)
_IS_TENSOR = Evidence(Basis.ONE_PATH, "it is a tensor, as on one path").of(Assumed.KIND)
_SCALAR_TYPES: dict[type, ScalarType] = {bool: "bool", int: "int", float: "float", str: "str"}


def join(left: Value, right: Value, depth: int = 0) -> Value:
    """Returns `left` itself when it already covers `right` and has no lineage to add."""
    if left is right:
        return left
    joined = join_facts(left, right, depth)
    if (left.alternatives or right.alternatives) and isinstance(joined, Tensor):
        found = []
        for condition in conditions_of((left, right)):
            path = predicates.as_path(condition)
            found.append((condition, join_facts(on_path(left, path), on_path(right, path), depth)))
        keep(joined, found)
    return joined


def join_facts(left: Value, right: Value, depth: int = 0) -> Value:
    """What holds on all paths, with no alternatives."""
    if left is right:
        return left
    if isinstance(left, Tensor) and isinstance(right, Tensor):
        return _join_tensors(left, right)
    if isinstance(left, Const) and isinstance(right, Const) and _same_literal(left, right):
        return right if right.assumed else left
    if _is_optional(left) or _is_optional(right) or (left.has_identity and right.has_identity):
        return _join_options(left, right, depth)
    if depth < _DEEPEST:
        if isinstance(left, Seq) and isinstance(right, Seq):
            return _join_sequences(left, right, depth + 1)
        if isinstance(left, Dict) and isinstance(right, Dict):
            return _join_dicts(left, right, depth + 1)
    if isinstance(left, ShapeValue) and isinstance(right, ShapeValue):
        return ShapeValue(_join_shapes(left.shape, right.shape))
    if isinstance(left, Device) and isinstance(right, Device):
        return _join_devices(left, right) or prefer_gpu(left, right) or Unknown(_CONFLICT)
    return _derived(_join_unlike(left, right), left, right)


def join_all(values: Iterable[Value], depth: int = 0) -> Value | None:
    joined = None
    for value in values:
        joined = current(value) if joined is None else join(joined, current(value), depth)
        if type(joined) is Unknown and joined.reason is _CONFLICT and joined.origin is None:
            break
    return joined


def element_of(sequence: Seq, depth: int = 0) -> Value | None:
    """One value that stands for every item; None when there are none."""
    if sequence.items is not None:
        return join_all(sequence.items, depth)
    return (
        Unknown("an item of unknown code")
        if sequence.element is None
        else current(sequence.element)
    )


def another(element: Value) -> Value:
    """One more of the items that `element` stands for: they are alike, not the same."""
    if isinstance(element, Scalar):
        fresh: Value = Scalar(element.type)
    elif isinstance(element, Unknown):
        return element.alike()
    elif isinstance(element, Tensor) and not element.members:
        return _with_own_sizes(element)
    else:
        return element
    fresh.origin = element.origin
    return fresh


def _with_own_sizes(tensor: Tensor) -> Tensor:
    """A symbol that was made for one pass over the items stands for another size in each."""
    if shapes.is_concrete(tensor.shape):
        return tensor.but()
    shape = tuple(
        Gap(sizes.fresh_key()) if isinstance(a, Gap) else a if type(a) is int else sizes.fresh()
        for a in tensor.shape
    )
    if not isinstance(tensor.strides, tuple):
        return tensor.but(shape=shape)
    order = shapes.memory_order(tensor.shape, tensor.strides)
    return tensor.but(shape=shape, strides=shapes.strides_in_order(shape, order) if order else None)


def is_bare_argument(tensor: Tensor) -> bool:
    """Nothing but its caller, who is not in sight, knows its shape."""
    is_given = tensor.origin is not None and tensor.origin.op == PARAMETER
    return is_given and len(tensor.shape) == 1 and tensor.rank is None


def scalar_type(value: Value) -> ScalarType | None:
    if isinstance(value, Const):
        return _SCALAR_TYPES.get(type(value.value))
    return value.type if isinstance(value, Scalar) else None


def prefer_gpu(left: Value, right: Value) -> Value | None:
    """A choice between the CPU and an accelerator is assumed to take the accelerator."""
    if isinstance(left, Unknown) or isinstance(right, Unknown):
        return None
    for chosen, other in ((left, right), (right, left)):
        gpu, cpu = device_of(chosen), device_of(other)
        if gpu is not None and not gpu.is_cpu and cpu is not None and cpu.is_cpu:
            if isinstance(chosen, Const):
                return Const(chosen.value, GPU_CHOSEN)
            return Device(gpu.type, GPU_CHOSEN)
    return None


def _same_literal(left: Const, right: Const) -> bool:
    return type(left.value) is type(right.value) and left.value == right.value


def _is_optional(value: Value) -> bool:
    return isinstance(value, OneOf) or (isinstance(value, Const) and value.value is None)


def _derived(result: Value, left: Value, right: Value) -> Value:
    origin = left.origin or right.origin
    if origin is not None and result is not left and result is not right:
        result.origin = Origin(JOIN, JOIN, origin.site, (left, right), {})
    return result


def _join_unlike(left: Value, right: Value) -> Value:
    kinds = {scalar_type(left), scalar_type(right)}
    if None not in kinds:
        if kinds == {"str"}:
            return prefer_gpu(left, right) or Scalar("str")
        if isinstance(left, Scalar) and isinstance(right, Scalar) and len(kinds) == 1:
            return Scalar(left.type, left.size if left.size == right.size else None)
        if kinds == {"int"} and 0 in (getattr(left, "value", 1), getattr(right, "value", 1)):
            return Scalar("int", sizes.perhaps_zero())
        if "str" not in kinds:
            return Scalar("float" if "float" in kinds else "int" if "int" in kinds else "bool")
    for tensor, other in ((left, right), (right, left)):
        if isinstance(tensor, Tensor) and tensor.kind is Kind.NUMPY and isinstance(other, Const):
            if other.value == 0:  # the start of a sum
                return tensor.but(bounds=None, base=None, assumed=tensor.assumed | _SUM_HAS_TERMS)
        if isinstance(tensor, Tensor) and tensor.kind in (Kind.TORCH, Kind.MAYBE):
            if isinstance(other, Unknown) and other.role is not Role.FOREIGN:
                return _join_tensors(tensor, latent_tensor(other))
            if scalar_type(other) in ("int", "float"):
                # An accumulator that starts as a number: what holds of it once it is a tensor.
                return tensor.but(kind=Kind.MAYBE, bounds=None, leaf=None, base=None)
    if isinstance(left, Unknown) and isinstance(right, Unknown) and left.role is right.role:
        either = Unknown(left.reason, left.role, left.name if left.name == right.name else "")
        either.presumed = _join_presumed(left.presumed, right.presumed)
        return either
    if Role.FOREIGN in (getattr(left, "role", None), getattr(right, "role", None)):
        return Unknown(_CONFLICT, Role.FOREIGN)
    return Unknown(_CONFLICT)


def _join_presumed(left: Presumed, right: Presumed) -> Presumed:
    device = _join_devices(left.device, right.device)
    return Presumed(device, left.grad and right.grad, left.layout and right.layout)


def _join_options(left: Value, right: Value, depth: int) -> Value:
    if depth > 2 * _DEEPEST:
        return Unknown(_CONFLICT)  # an optional value whose later version holds itself
    objects: list[Value] = []
    none: list[Value] = []
    data = None
    for side in (left, right):
        for option in side.options if isinstance(side, OneOf) else (side,):
            if _is_optional(option):
                none = [option]
            elif not option.has_identity:
                option = current(option)
                data = option if data is None else join(data, option, depth + 1)
            elif not any(_same_object(option, known) for known in objects):
                objects.append(option)
    if isinstance(data, Unknown):
        return data
    if len(objects) > _MOST_OPTIONS or (objects and data is not None):
        return Unknown(_CONFLICT)
    options = (*none, *objects) if data is None else (*none, data)
    if isinstance(left, OneOf) and options == left.options:
        return left
    return options[0] if len(options) == 1 else OneOf(options)


def _same_object(left: Value, right: Value) -> bool:
    if isinstance(left, External) and isinstance(right, External):
        return left.name == right.name
    if isinstance(left, Handle) and isinstance(right, Handle):
        return left.type == right.type and left.fields == right.fields
    return left is right


def _join_sequences(left: Seq, right: Seq, depth: int) -> Value:
    if left.items is not None and right.items is not None and left.length == right.length:
        pairs = zip(left.items, right.items, strict=True)
        items = tuple(join(current(a), current(b), depth) for a, b in pairs)
        return Seq(left.type, items, fields=left.fields if left.fields == right.fields else ())
    parts = (element_of(left, depth), element_of(right, depth))
    element = join_all((part for part in parts if part is not None), depth)
    return Seq(left.type, None, element, left.length if left.length == right.length else None)


def _join_dicts(left: Dict, right: Dict, depth: int) -> Value:
    entries = {**right.entries, **left.entries}
    for key in left.entries.keys() & right.entries.keys():
        entries[key] = join(current(left.entries[key]), current(right.entries[key]), depth)
    if absent_of(left) and absent_of(right):
        return Dict(entries, left.rest)
    rests = [rest for rest in (left.rest, right.rest) if rest is not None]
    # A key that only one side has may be absent, so the dict is no longer exact.
    rests += [
        value for key, value in entries.items() if (key in left.entries) != (key in right.entries)
    ]
    return Dict(entries, join_all(rests, depth), left.factory)


def _join_tensors(left: Tensor, right: Tensor) -> Value:
    kind = left.kind
    if kind is not right.kind:
        if {left.kind, right.kind} != {Kind.TORCH, Kind.MAYBE}:
            return _derived(Unknown(_CONFLICT), left, right)
        kind = Kind.MAYBE
    shape = _join_shapes(left.shape, right.shape)
    joined = Tensor(
        kind,
        left.dtype if left.dtype is right.dtype else None,
        _join_devices(left.device, right.device),
        left.grad if left.grad is right.grad else None,
        shape,
        _join_strides(left, right, shape),
        _join_bounds(left.bounds, right.bounds),
        left.assumed | right.assumed,
    )
    if left.flipped or right.flipped:
        joined.flipped = True  # as after a random flip: torch rejects it on that path
        joined.assumed |= PROVED if left.flipped == right.flipped else _IS_FLIPPED
    if left.leaf is right.leaf and left.leaf is not None:
        joined.leaf = left.leaf
    if left.is_parameter and right.is_parameter:
        joined.is_parameter = True
    if left.base is right.base and left.base is not None:
        joined.base = left.base
    if kind is Kind.MAYBE and Kind.TORCH in (left.kind, right.kind):
        joined.assumed |= _IS_TENSOR
    return _derived(joined, left, right)


def _join_strides(left: Tensor, right: Tensor, shape: Shape) -> Strides:
    if left.strides is CONTIGUOUS and right.strides is CONTIGUOUS:
        return CONTIGUOUS
    if left.strides is None or right.strides is None:
        return None
    if shape is not left.shape and shapes.rank(shape) is None:
        return None
    order = shapes.memory_order(left.shape, left.strides)
    if order is not None and order == shapes.memory_order(right.shape, right.strides):
        return shapes.strides_in_order(shape, order)
    return left.strides if left.strides == right.strides else None


def _join_devices(left: Device | None, right: Device | None) -> Device | None:
    if left is None or right is None or left.is_cpu != right.is_cpu:
        return None
    if left.assumed or right.assumed:
        return left if left.assumed else right
    return left if left.type == right.type else None


def _join_bounds(left: Bounds | None, right: Bounds | None) -> Bounds | None:
    if left is None or right is None:
        return None
    reached = left.reached and right.reached and left == right
    return Bounds(min(left.low, right.low), max(left.high, right.high), reached)


def _join_shapes(left: Shape, right: Shape) -> Shape:
    if left == right:
        return left
    if len(left) == len(right) and shapes.gap_index(left) == shapes.gap_index(right):
        return tuple(
            a if a == b else Gap(sizes.fresh_key()) if isinstance(a, Gap) else sizes.fresh()
            for a, b in zip(left, right, strict=True)
        )
    if left and right and left[-1] == right[-1] and not isinstance(left[-1], Gap):
        return (*shapes.unknown(), left[-1])
    return shapes.unknown()


def covers(general: Value, specific: Value) -> bool:
    """Whether every fact of `general` holds of `specific` too."""
    if general is specific or isinstance(general, Unknown):
        return True
    if isinstance(general, Tensor) and isinstance(specific, Tensor):
        return (
            general.kind in (specific.kind, Kind.MAYBE)
            and general.dtype in (None, specific.dtype)
            and general.grad in (None, specific.grad)
            and general.bounds in (None, specific.bounds)
            and (
                general.device is None or _join_devices(general.device, specific.device) is not None
            )
            and general.strides in (None, specific.strides)
            and (general.shape == specific.shape or (len(general.shape), general.rank) == (1, None))
        )
    if isinstance(general, Const) and isinstance(specific, Const):
        return _same_literal(general, specific)
    if isinstance(general, Scalar):
        return general.type == scalar_type(specific)
    if isinstance(general, Seq) and isinstance(specific, Seq) and general.length is None:
        element = element_of(specific)
        return general.element is None or element is None or covers(general.element, element)
    return False
