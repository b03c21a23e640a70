"""Running a row of the op tables inside the interpreter: events, mutation and lineage."""

from __future__ import annotations

from collections.abc import Mapping

from tensorlint.events import Applied, Failed
from tensorlint.facts.arguments import Arguments
from tensorlint.facts.devices import Device
from tensorlint.facts.failure import Failure, Fault
from tensorlint.facts.lineage import OPAQUE, Origin, Site
from tensorlint.facts.objects import Instance
from tensorlint.facts.tensor import Kind, Tensor
from tensorlint.facts.values import Const, Dict, OneOf, Seq, Unknown, Value, current
from tensorlint.library.machine import Machine
from tensorlint.library.paths import Operands, follow_paths
from tensorlint.library.supposing import suppose
from tensorlint.ops import quantized, tables
from tensorlint.ops.apply import CAST, apply
from tensorlint.ops.call import Call
from tensorlint.ops.model import Op
from tensorlint.ops.signature import bind

_DEEPEST = 4
# These are faults of whatever the operand is: it got the offending facts from torch methods.
_FAULTS_OF_ANY_KIND = frozenset({Fault.NUMPY, Fault.DEVICE})


def run_tabled(
    vm: Machine, name: str, arguments: Arguments, site: Site, *, tentative: bool = False
) -> Value | None:
    """None when there is no such row, or the arguments do not fit it."""
    op = tables.find_op(name)
    return None if op is None else run_row(vm, op, name, arguments, site, tentative=tentative)


def run_named(vm: Machine, name: str, arguments: Arguments, site: Site) -> Value:
    result = run_tabled(vm, name, arguments, site)
    return result or unknown_result(f"`{name}` is not modelled", arguments.values(), site)


def run_row(
    vm: Machine,
    op: Op,
    name: str,
    arguments: Arguments,
    site: Site,
    *,
    tentative: bool = False,
    layer: Instance | None = None,
    state: Mapping[str, Value] | None = None,
) -> Value | None:
    """None when the arguments do not fit the row."""
    args = bind(op.params, arguments)
    if args is None:
        return None
    vm.note_work()
    if state is not None:
        args = {**state, **args}
    for parameter, value in args.items():
        if type(value) is not Const:
            args[parameter] = newest(value)

    def run(given: Operands) -> Applied | Failed:
        run_op = quantized.apply if vm.quantizes else apply
        outcome = run_op(op, Call(name, given, vm.modes), site, tentative=is_tentative(given))
        head = site, vm.context, vm.modes, op.key, name, given, arguments
        if isinstance(outcome, Failure):
            lost = unknown_result(f"`{op.key}` fails", list(given.values()), site, op.key)
            return Failed(*head, outcome, lost, layer)
        if vm.context.gpu_assumed and op.key == CAST and isinstance(outcome, Tensor):
            outcome.device = assume_if_conditional(vm, outcome.device)
        return Applied(*head, outcome, given.get(op.mutates) if op.mutates else None, layer)

    def is_tentative(given: Mapping[str, Value]) -> bool:
        return tentative and not any(
            value is not args[key] and isinstance(value, Tensor) and value.kind is Kind.TORCH
            for key, value in given.items()
        )

    def counts(event: Applied | Failed) -> bool:
        if type(event) is not Failed or not is_tentative(event.args):
            return True
        return event.failure.fault in _FAULTS_OF_ANY_KIND or op.key == "reshape"

    event = run(args)
    if counts(event):
        vm.events.append(event)
    if type(event) is Applied:
        follow_paths(vm, args, event.result, run, counts)
        suppose(vm, event, run)
        if isinstance(event.mutated, Tensor) and isinstance(event.result, Tensor):
            vm.heap.replace(event.mutated, event.result)
            _spread_write(vm, event.mutated, event.result)
    return event.result


def assume_if_conditional(vm: Machine, device: Device | None) -> Device | None:
    if vm.context.gpu_assumed and device is not None and not device.is_cpu and not device.assumed:
        return Device(device.type, vm.context.gpu_assumed)
    return device


def newest(value: Value, depth: int = 0) -> Value:
    """The newest version of a value and of all it contains."""
    if value.cell is not None:
        value = current(value)
    if isinstance(value, Seq) and depth < _DEEPEST:
        if value.items is not None:
            items = tuple(
                item if type(item) is Const else newest(item, depth + 1) for item in value.items
            )
            return value if items == value.items else Seq(value.type, items, fields=value.fields)
        if value.element is not None:
            element = newest(value.element, depth + 1)
            if element is not value.element:
                return Seq(value.type, None, element, value.length)
    elif isinstance(value, OneOf):
        present = [option for option in value.options if type(option) is not Const]
        if len(present) == 1 and isinstance(only := current(present[0]), Tensor):
            return only
        return Unknown("one of several values")
    return value


def unknown_result(reason: str, inputs: list[Value], site: Site, name: str = "") -> Unknown:
    """An unknown that remembers which tensors may have gone into it."""
    result = Unknown(reason)
    result.origin = Origin(OPAQUE, name, site, traced_values(inputs), {})
    return result


def traced_values(values: list[Value], depth: int = 0) -> tuple[Value, ...]:
    """The values that have a lineage, also inside containers."""
    found: list[Value] = []
    for value in values:
        if type(value) is Const:
            continue
        value = current(value)
        if value.origin is not None:
            found.append(value)
        elif depth < _DEEPEST and (inner := contents(value)):
            found.extend(traced_values(inner, depth + 1))
    return tuple(found)


def contents(value: Value) -> list[Value]:
    if isinstance(value, Seq):
        if value.items is not None:
            return list(value.items)
        return [] if value.element is None else [value.element]
    if isinstance(value, Dict):
        return [*value.entries.values(), *(() if value.rest is None else (value.rest,))]
    return list(value.options) if isinstance(value, OneOf) else []


def _spread_write(vm: Machine, before: Tensor, after: Tensor) -> None:
    """A write through a view changes the values, and perhaps the graph, of the memory's owner."""
    if before.base is None:
        return
    owner = current(before.base)
    if isinstance(owner, Tensor) and owner is not after:
        gains_grad = after.grad is not False and owner.grad is False and owner.kind is after.kind
        if owner.bounds is not None or gains_grad:
            vm.heap.replace(owner, owner.but(bounds=None, grad=None if gains_grad else owner.grad))
