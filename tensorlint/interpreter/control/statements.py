"""Executing statements, by node type. Each says whether control goes on to the next."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from tensorlint import conventions, ir
from tensorlint.events import Accumulated, Discarded
from tensorlint.facts.arguments import Arguments
from tensorlint.facts.devices import Device
from tensorlint.facts.heap import Changes
from tensorlint.facts.objects import Instance, ModeSwitch
from tensorlint.facts.tensor import Tensor
from tensorlint.facts.values import (
    NONE,
    Dict,
    OneOf,
    Seq,
    ShapeValue,
    Test,
    Unknown,
    Value,
    current,
)
from tensorlint.interpreter import hints, turned_off
from tensorlint.interpreter.control import chains, loops
from tensorlint.interpreter.control.conditions import evaluate_test, gpu_assumption, under
from tensorlint.interpreter.control.definitions import define_class, define_function
from tensorlint.interpreter.control.questions import learn, note_defiance, outcome_of
from tensorlint.interpreter.control.targets import assign, bind_name, cannot_unpack
from tensorlint.interpreter.flow import fork
from tensorlint.interpreter.imports import registry
from tensorlint.interpreter.objects import attributes, functions, items, operators
from tensorlint.interpreter.state import State
from tensorlint.library import containers
from tensorlint.library.frameworks import pytest
from tensorlint.library.numbers import key_of, truth
from tensorlint.library.switches import UNKNOWN_SWITCH, GradSetting
from tensorlint.mentions import bound_name, calls_in, last_name, names_in

_TORCH_ERRORS = frozenset(
    {"Exception", "BaseException"}
    | {f"{kind}Error" for kind in ("Runtime", "Type", "Value", "Index", "Attribute")}
)


def _expression(vm: State, node: ir.ExprStmt) -> bool:
    value = vm.evaluate(node.value)
    if isinstance(value, Tensor | Unknown):
        vm.events.append(Discarded(vm.site(node.value), vm.context, value))
        return value.origin is None or value.origin.name not in (
            "sys.exit",
            "builtins.exit",
            "builtins.quit",
            *pytest.EXITS,
        )
    if isinstance(value, GradSetting):
        vm.modes = vm.modes._replace(**value.changes)
    return True


def _assign(vm: State, node: ir.Assign) -> bool:
    if node.value is None:
        return True
    value = vm.evaluate(node.value)
    if vm.frame.scope.parent is None and _makes_registry(node.value, value):
        value = registry(vm.frame.scope.source, last_name(node.targets[0]))
    if isinstance(value, Unknown) and node.annotation is not None:
        value = hints.refine(vm, value, node.annotation, vm.frame.scope)
    for target in node.targets:
        assign(vm, target, value)
    # The rest of a function that was given the wrong kind of argument would only show symptoms.
    return not (vm.frame.caller and cannot_unpack(node.targets[0], value))


def _makes_registry(node: ir.Expr, value: Value) -> bool:
    is_object = isinstance(value, Unknown) or (isinstance(value, Instance) and not value.library)
    return is_object and conventions.REGISTRY.fits(last_name(getattr(node, "func", None)))


def _augmented(vm: State, node: ir.AugAssign) -> bool:
    target, site = node.target, vm.site(node)
    holder = index = None
    if isinstance(target, ir.Subscript):
        holder, index = vm.evaluate(target.value), vm.evaluate(target.index)
        before = items.read(vm, holder, index, vm.site(target))
    else:
        before = vm.evaluate(target)
    value = vm.evaluate(node.value)
    after = operators.in_place(vm, node.op, current(before), value, site)
    if holder is None or index is None:
        assign(vm, target, after)
    elif not (
        isinstance(before, Tensor) and before.base is not None and isinstance(holder, Tensor)
    ):
        items.write(vm, current(holder), index, after, vm.site(target))
    if node.op == "+" and value.origin is not None and not isinstance(before, Seq):
        vm.events.append(Accumulated(site, vm.context, value, before, after))
    return True


def _delete(vm: State, node: ir.Delete) -> bool:
    for target in node.targets:
        if isinstance(target, ir.Subscript):
            holder, index = vm.evaluate(target.value), vm.evaluate(target.index)
            if isinstance(holder, Dict):
                containers.without_entry(vm, holder, key_of(index))
            elif isinstance(holder, Seq) and _is_whole_slice(target.index):
                vm.heap.replace(holder, Seq(holder.type, ()))
            elif isinstance(holder, Seq):
                vm.heap.replace(holder, Seq(holder.type, None, containers.any_item(holder)))
            elif isinstance(holder, ShapeValue):
                containers.forget_sizes(vm, holder)
        elif isinstance(target, ir.Attribute):
            holder = vm.evaluate(target.value)
            if isinstance(holder, Instance):
                vm.heap.store(holder, target.attr, Unknown("a deleted attribute"))
    return True


def _is_whole_slice(index: ir.Expr) -> bool:
    return isinstance(index, ir.Slice) and not (index.lower or index.upper or index.step)


def _return(vm: State, node: ir.Return) -> bool:
    functions.leave(vm, NONE if node.value is None else vm.evaluate(node.value))
    return False


def _raise(vm: State, node: ir.Raise) -> bool:
    return False


def _assert(vm: State, node: ir.Assert) -> bool:
    test = vm.evaluate(node.test)
    learn(vm, test, True, node.test)
    is_type_test = isinstance(node.test, ir.Call) and last_name(node.test.func) == "isinstance"
    if is_type_test and vm.frame.caller is not None and truth(test) is False:
        return False  # the rest was not written for these arguments
    return truth(test) is not False or any(names_in(node.test))  # `assert 0`, or `assert 1 == 2`


def _jump(vm: State, node: ir.Jump) -> bool:
    loops.jump(vm, node.kind)
    return False


def _outer_names(vm: State, node: ir.OuterNames) -> bool:
    if vm.frame.function is not None:
        vm.frame.outer_names += node.names
    return True


def _if(vm: State, node: ir.If) -> bool:
    if last_name(node.test) == "TYPE_CHECKING":
        return vm.execute(node.body)
    test = evaluate_test(vm, node.test)
    outcome = outcome_of(vm, test)
    if outcome is not None:
        by_gpu = gpu_assumption(test) is not None
        if by_gpu:
            vm.decided_by_gpu.add(node)
        turned_off.note(vm, node.orelse if outcome else node.body, node.test, by_gpu=by_gpu)
        return under(vm, test, lambda: vm.execute(node.body if outcome else node.orelse))
    if _only_adds_checkpointing(vm, node):
        return vm.execute(node.orelse)
    chains.forget_previous_step(vm, node)

    def arm(outcome: bool, block: ir.Block) -> Callable[[], bool]:
        def run() -> bool:
            learn(vm, test, outcome, node.test)
            note_defiance(vm, test)
            return vm.execute(block)

        return run

    alive = fork(vm, (arm(True, node.body), arm(False, node.orelse)), node.test)
    note_defiance(vm, test)  # one arm may have left
    return alive


def note_rest(vm: State, node: ir.If, rest: ir.Block) -> None:
    """The arm that a constant chose has left the block."""
    turned_off.note(vm, rest, node.test, by_gpu=node in vm.decided_by_gpu)


def _only_adds_checkpointing(vm: State, node: ir.If) -> bool:
    """Such an arm computes what the other does, and a stack of layers would run twice for it."""
    if len(node.body) != 1 or not node.orelse:
        return False
    call = getattr(node.body[0], "value", None)
    is_call = isinstance(call, ir.Call) and conventions.CHECKPOINTS.fits(last_name(call.func))
    return bool(is_call) and conventions.ASKS_CHECKPOINTING.fits_any(names_in(node.test))


def _while(vm: State, node: ir.While) -> bool:
    is_endless = isinstance(node.test, ir.Constant) and bool(node.test.value)
    if not is_endless and truth(vm.evaluate(node.test)) is False:
        return vm.execute(node.orelse)

    def body() -> bool:
        learn(vm, vm.evaluate(node.test), True, node.test)
        return vm.execute(node.body)

    def orelse() -> bool:
        return not is_endless and vm.execute(node.orelse)

    return loops.settle(vm, body, None, vm.site(node), orelse) or not is_endless


def _for(vm: State, node: ir.For) -> bool:
    iterable, site = vm.evaluate(node.iterable), vm.site(node)
    source = vm.iterate(iterable, vm.site(node.iterable))

    def body(item: Value) -> bool:
        assign(vm, node.target, item)
        return vm.execute(node.body)

    def orelse() -> bool:
        return vm.execute(node.orelse)

    if source.items is not None and loops.should_unroll(vm, source, site):
        return loops.unroll(vm, source.items, body, iterable, site, orelse)
    element = containers.any_item(source)
    if vm.record is not None:
        element = vm.record.fill(vm, element, site)
    # A body that always leaves may still never run.
    return loops.settle(vm, lambda: body(current(element)), iterable, site, orelse) or True


def _with(vm: State, node: ir.With) -> bool:
    modes, context = vm.modes, vm.context
    switched: set[str] = set()
    on_exit: Changes = {}
    for item in node.items:
        manager = vm.evaluate(item.context)
        called = item.context.func if isinstance(item.context, ir.Call) else item.context
        if isinstance(manager, pytest.Raises) or conventions.EXPECTS_ERRORS.fits(last_name(called)):
            vm.context = vm.context._replace(expects_errors=True)
        changes = _mode_changes(vm, manager, called)
        vm.modes = vm.modes._replace(**changes)
        switched.update(changes)
        if isinstance(manager, ModeSwitch):
            for cell, value in (manager.inside or {}).items():
                on_exit.setdefault(cell, cell.value)
                vm.heap.write(cell, value)
        if item.target is not None:
            assign(vm, item.target, _entered(vm, manager, item))
    returns = len(vm.frame.returns)
    alive = vm.execute(node.body)
    for _, at_return, _ in vm.frame.returns[returns:]:
        if at_return is not None:
            at_return.update(on_exit)
    for cell, value in on_exit.items():
        vm.heap.write(cell, value)
    vm.modes = vm.modes._replace(**{field: getattr(modes, field) for field in switched})
    vm.context = context
    return alive


def _entered(vm: State, manager: Value, item: ir.WithItem) -> Value:
    if isinstance(manager, Instance) and manager.cls and manager.cls.member("__enter__"):
        return vm.call_method(manager, "__enter__", Arguments(), vm.site(item.context))
    if isinstance(manager, ModeSwitch):
        return current(manager.gives or Unknown("what a context manager gives"))
    return manager


def _mode_changes(vm: State, manager: Value, called: ir.Expr) -> dict[str, Any]:
    if isinstance(manager, Device):
        return {"default_device": manager}
    options = attributes.present(manager) if isinstance(manager, OneOf) else [manager]
    if all(isinstance(option, ModeSwitch) for option in options):
        each = [option.changes for option in options if isinstance(option, ModeSwitch)]
        return {
            field: value
            if all(other.get(field, getattr(vm.modes, field)) == value for other in each)
            else None
            for changes in each
            for field, value in changes.items()
        }
    is_doubtful = conventions.MAY_SWITCH_MODES.fits(last_name(called)) or len(options) > 1
    return dict(UNKNOWN_SWITCH.changes) if is_doubtful else {}


def _try(vm: State, node: ir.Try) -> bool:
    def attempt() -> bool:
        context = vm.context
        if any(_recovers(node, handler) for handler in node.handlers):
            vm.context = context._replace(expects_errors=True)
        alive = vm.execute(node.body)
        vm.context = context
        return alive and vm.execute(node.orelse)

    def handling(handler: ir.Handler) -> Callable[[], bool]:
        def run() -> bool:
            if handler.name is not None:
                bind_name(vm, handler.name, Unknown("an exception"))
            return vm.execute(handler.body)

        return run

    if not node.handlers or all(
        isinstance(inner, ir.Import | ir.ImportFrom) for inner in node.body
    ):
        for handler in node.handlers:
            turned_off.note(vm, handler.body, None)
        alive = attempt()
    else:
        alive = fork(vm, (attempt, *map(handling, node.handlers)))
    return vm.execute(node.finalbody) and alive


def _recovers(node: ir.Try, handler: ir.Handler) -> bool:
    """A short `try` that catches torch's errors is a probe. Others only log a crash."""
    caught = ("Exception",) if handler.exception is None else names_in(handler.exception)
    is_short = len(node.body) <= 3 and not any(isinstance(s, ir.For | ir.While) for s in node.body)
    if not is_short or _TORCH_ERRORS.isdisjoint(caught):
        return False
    raises = (n for each in handler.body for n in ir.walk(each) if isinstance(n, ir.Raise))
    if any(not any(calls_in(each)) for each in raises):  # the same error, not one that explains it
        return False
    return not conventions.RUNS_PROGRAM.fits_any(last_name(c.func) for c in calls_in(*node.body))


def _match(vm: State, node: ir.Match) -> bool:
    vm.evaluate(node.subject)

    def matching(case: ir.Case) -> Callable[[], bool]:
        def run() -> bool:
            learn(vm, Test(), True, case)
            for name in case.captures:
                bind_name(vm, name, Unknown("captured by a pattern", name=name))
            if case.guard is not None:
                learn(vm, vm.evaluate(case.guard), True, case.guard)
            return vm.execute(case.body)

        return run

    arms = [matching(case) for case in node.cases]
    is_total = any(case.irrefutable and case.guard is None for case in node.cases)
    return fork(vm, arms if is_total else [*arms, lambda: True], node.subject)


def _import(vm: State, node: ir.Import) -> bool:
    for alias in node.names:
        name = bound_name(alias)
        module = vm.importer.module(vm.frame.scope.source, alias.name if alias.asname else name)
        bind_name(vm, name, module)
    return True


def _import_from(vm: State, node: ir.ImportFrom) -> bool:
    for alias in node.names:
        if alias.name == "*":
            vm.importer.stars.append(node)
        else:
            bind_name(
                vm, bound_name(alias), vm.importer.member(vm.frame.scope.source, node, alias.name)
            )
    return True


EXECUTORS: dict[type, Callable[[State, Any], bool]] = {
    ir.ExprStmt: _expression,
    ir.Assign: _assign,
    ir.AugAssign: _augmented,
    ir.Delete: _delete,
    ir.Return: _return,
    ir.Raise: _raise,
    ir.Assert: _assert,
    ir.Jump: _jump,
    ir.OuterNames: _outer_names,
    ir.If: _if,
    ir.While: _while,
    ir.For: _for,
    ir.With: _with,
    ir.Try: _try,
    ir.Match: _match,
    ir.Import: _import,
    ir.ImportFrom: _import_from,
    ir.FunctionDef: define_function,
    ir.ClassDef: define_class,
}
