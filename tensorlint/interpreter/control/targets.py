"""Assignment to names, attributes, items and patterns."""

from __future__ import annotations

from tensorlint import conventions, ir
from tensorlint.facts import shapes, sizes
from tensorlint.facts.join import another, join_all
from tensorlint.facts.lineage import PARAMETER
from tensorlint.facts.objects import Scope
from tensorlint.facts.tensor import Assumed, Kind, Tensor
from tensorlint.facts.values import (
    NONE,
    Cell,
    Const,
    Scalar,
    Seq,
    ShapeValue,
    SliceValue,
    Unknown,
    Value,
    current,
)
from tensorlint.interpreter.beliefs import believed
from tensorlint.interpreter.imports import forced
from tensorlint.interpreter.objects import attributes, items
from tensorlint.interpreter.state import State
from tensorlint.library import containers
from tensorlint.library.tensor_state import unpack_sizes
from tensorlint.mentions import last_name

_RANK_RESTS_ON = Assumed.KIND | Assumed.SHAPE


class _Shared(Unknown):
    """Stands in a scope for a variable that is declared `global` or `nonlocal`."""

    cell: Cell


def assign(vm: State, target: ir.Expr, value: Value) -> None:
    holder = None
    if target in vm.claims:
        value = believed(vm, value, target)
    if isinstance(target, ir.Name):
        _take_name(value, target.id)
        bind_name(vm, target.id, value)
    elif isinstance(target, ir.Attribute):
        holder = vm.evaluate(target.value)
        _take_name(value, target.attr)
        attributes.write(vm, holder, target.attr, value, vm.site(target))
    elif isinstance(target, ir.Subscript):
        holder = vm.evaluate(target.value)
        index = vm.evaluate(target.index)
        items.write(vm, holder, index, value, vm.site(target))
    elif isinstance(target, ir.Display):
        for part, item in zip(target.items, _unpack(vm, target, value), strict=True):
            assign(vm, part.value if isinstance(part, ir.Starred) else part, current(item))
        vm.note_unpacked(target)
        return
    vm.note_assignment(target, value, holder)


def cannot_unpack(target: ir.Expr, value: Value) -> bool:
    """Whether the assignment is sure to raise."""
    if not isinstance(target, ir.Display):
        return False
    if isinstance(value, ShapeValue) and value.of and not value.of.assumed & _RANK_RESTS_ON:
        is_counted = not any(type(item) is ir.Starred for item in target.items)
        return is_counted and value.of.rank not in (None, len(target.items))
    return isinstance(value, Const) and type(value.value) is int and value.assumed is None


def bind_name(vm: State, name: str, value: Value) -> None:
    frame = vm.frame
    scope = frame.scope
    if frame.outer_names and name in frame.outer_names:
        vm.heap.write(_shared_cell(_declaring(scope, name), name), value)
    else:
        scope.vars[name] = value


def _shared_cell(scope: Scope, name: str) -> Cell:
    """A fork copies the variables of the running function only, so another's go on the heap."""
    held = scope.vars.get(name)
    if not isinstance(held, _Shared):
        shared = scope.vars[name] = _Shared("a variable that no function has assigned", name=name)
        shared.cell = Cell(held and forced(held))
        return shared.cell
    return held.cell


def _declaring(scope: Scope, name: str) -> Scope:
    while scope.parent is not None:
        scope = scope.parent
        if name in scope.vars:
            break
    return scope


def _take_name(value: Value, name: str) -> None:
    if type(value) is Scalar and value.size is not None and name != "_":
        sizes.give_name(value.size, name)
    elif type(value) is Unknown and not value.name:
        value.name = name


def _unpack(vm: State, target: ir.Display, value: Value) -> list[Value]:
    count, site = len(target.items), vm.site(target)
    star = next((at for at, item in enumerate(target.items) if type(item) is ir.Starred), None)
    if isinstance(value, ShapeValue):
        if star is not None:
            return _unpack_shape(value, count, star)
        if value.of is not None:
            value = unpack_sizes(vm, value.of, count, site)
    # A function that gives one result or several was surely asked for this many.
    fitting = [one for _, one in value.alternatives if isinstance(one, Seq) and one.length == count]
    value = join_all(fitting) or value
    if isinstance(value, Unknown):
        return [_as_named(attributes.unknown_part(value, None), item) for item in target.items]
    if isinstance(value, Tensor) and star is None:
        parts = [items.read(vm, value, Const(at), site) for at in range(count)]
        if isinstance(parts[-1], Unknown) and value.is_torch:  # it has too few rows
            return [another(parts[-1]) for _ in parts]
        if value.rank is None and value.origin is not None and value.origin.op == PARAMETER:
            # `low, high = features` is a tuple as often as not, whatever its annotation.
            parts = [p.but(shape=shapes.unknown()) if isinstance(p, Tensor) else p for p in parts]
        if value.kind in (Kind.TORCH, Kind.MAYBE) and not value.is_torch:
            # a tuple from an unknown model: only its first part is known
            parts[1:] = [_as_named(attributes.named_part(value, ""), n) for n in target.items[1:]]
        return parts
    sequence = vm.iterate(value, site)
    known = sequence.items
    if known is not None and (len(known) == count if star is None else len(known) >= count - 1):
        if star is None:
            return list(known)
        stop = len(known) - (count - star - 1)
        return [*known[:star], Seq("list", known[star:stop]), *known[stop:]]
    element = (
        Unknown("a miscounted unpacking") if known is not None else containers.any_item(sequence)
    )
    return [Seq("list", None, element) if at == star else another(element) for at in range(count)]


def _as_named(part: Value, target: ir.Expr) -> Value:
    """In `value, actions = policy(state)`, only one of the results has a gradient."""
    if isinstance(part, Unknown) and part.presumed.grad:
        if conventions.DISCRETE.fits(last_name(target)):
            part.presumed = part.presumed._replace(grad=None)
    return part


def _unpack_shape(shape: ShapeValue, count: int, star: int) -> list[Value]:
    after = count - star - 1
    middle = SliceValue(Const(star), Const(-after) if after else NONE, NONE)
    indices = [*map(Const, range(star)), middle, *map(Const, range(-after, 0))]
    return [containers.shape_item(shape, index) for index in indices]
