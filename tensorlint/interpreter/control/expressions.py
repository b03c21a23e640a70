"""Evaluating expressions, by node type."""

from __future__ import annotations

from collections.abc import Callable, Hashable
from itertools import islice
from typing import Any

from tensorlint import ir
from tensorlint.facts.arguments import Arguments
from tensorlint.facts.evidence import Evidence
from tensorlint.facts.join import join_all
from tensorlint.facts.objects import Function, Scope
from tensorlint.facts.options import absent_of
from tensorlint.facts.values import (
    NONE,
    Const,
    Dict,
    OneOf,
    Scalar,
    Seq,
    ShapeValue,
    SliceValue,
    Unknown,
    Value,
    current,
)
from tensorlint.interpreter.control import conditions
from tensorlint.interpreter.control.comprehensions import comprehension
from tensorlint.interpreter.control.questions import narrowed
from tensorlint.interpreter.control.targets import assign
from tensorlint.interpreter.imports import Deferred, forced
from tensorlint.interpreter.objects import attributes, calls, items, methods, operators
from tensorlint.interpreter.state import State
from tensorlint.library import containers
from tensorlint.library.configuration import texts
from tensorlint.library.numbers import MOST_ITEMS, key_of, sequence_of
from tensorlint.ops.call import as_shape

_TOO_MANY_ITEMS = 2000  # of a literal table, only this many are looked at


def _name(vm: State, node: ir.Name) -> Value:
    scope: Scope = vm.frame.scope
    value = scope.vars.get(node.id)
    while value is None:
        value = scope.find(node.id)
        if value is None:
            if scope.parent is None:
                return vm.importer.global_name(scope, node.id)
            scope = scope.parent
    if type(value) is Deferred:
        value = value.force()
    elif type(value) is OneOf and _has_deferred(value):
        return OneOf(tuple(map(forced, value.options)))
    if value.cell is not None:
        value = current(current(value))  # twice for a variable that is itself on the heap
    return forced(narrowed(vm, value)) if value.alternatives else value


def _has_deferred(value: OneOf) -> bool:
    return any(type(option) is Deferred for option in value.options)


def _constant(vm: State, node: ir.Constant) -> Value:
    value = node.value
    if value is None:
        return NONE
    return Const(
        value, vm.context.gpu_assumed if type(value) is str and value[:4] == "cuda" else None
    )


def _attribute(vm: State, node: ir.Attribute) -> Value:
    site = vm.site(node)
    value = attributes.read(vm, vm.evaluate(node.value), node.attr, site)
    if vm.record is not None:
        value = vm.record.fill(vm, value, site)
    return narrowed(vm, value) if value.alternatives else value


def _call(vm: State, node: ir.Call) -> Value:
    func, site = node.func, vm.site(node)
    if type(func) is ir.Attribute:
        receiver = vm.evaluate(func.value)
        arguments = _arguments(vm, node)
        value = methods.call_written(vm, current(receiver), func.attr, arguments, site)
    else:
        callee = vm.evaluate(func)
        arguments = _arguments(vm, node)
        value = calls.call(vm, callee, arguments, site)
    return value if vm.record is None else vm.record.fill(vm, value, site, arguments)


def _arguments(vm: State, node: ir.Call) -> Arguments:
    positional, more = _spread(vm, node.args) if node.args else ([], None)
    if not node.keywords:
        return tuple.__new__(Arguments, (positional, {}, more, False, None))
    keywords: dict[str, Value] = {}
    more_keywords: bool | Evidence = False
    spread = None
    for keyword in node.keywords:
        value = vm.evaluate(keyword.value)
        if keyword.name is not None:
            keywords[keyword.name] = value
        elif isinstance(value, Dict):
            keywords.update({str(key): current(entry) for key, entry in value.entries.items()})
            if absent := absent_of(value):
                more_keywords = more_keywords or absent.evidence
            elif value.rest is not None:
                more_keywords, spread = True, spread or current(value.rest)
        else:
            more_keywords, spread = True, spread or value  # a batch is where its tensors are
    return Arguments(positional, keywords, more, more_keywords, spread)


def _spread(vm: State, nodes: tuple[ir.Expr, ...]) -> tuple[list[Value], Value | None]:
    """The values up to the first `*` of unknown length, and one that stands for the rest."""
    known: list[Value] = []
    rest: list[Value] = []
    for node in nodes:
        if type(node) is not ir.Starred:
            (rest or known).append(vm.evaluate(node))
            continue
        value = vm.evaluate(node.value)
        spread = vm.iterate(value, vm.site(node))
        if spread.items is not None:
            (rest or known).extend(map(current, spread.items))
        elif isinstance(value, ShapeValue):
            (rest or known).append(ShapeValue(value.shape))  # the op tables splice it in
        else:
            rest.append(containers.any_item(spread))
    return known, join_all(rest) if rest else None


def _display(vm: State, node: ir.Display) -> Value:
    known, more = _spread(vm, node.items[:_TOO_MANY_ITEMS])
    if len(node.items) > _TOO_MANY_ITEMS:
        return Seq(node.kind, None)
    if more is not None:
        return Seq(node.kind, None, join_all((*known, more)))
    if any(type(item) is ir.Starred for item in node.items):
        if any(isinstance(item, ShapeValue) for item in known):
            shape = as_shape(Seq("tuple", (*known, ShapeValue(()))))
            return Seq(node.kind, None) if shape is None else ShapeValue(shape)
    return sequence_of(node.kind, tuple(known))


def _dict(vm: State, node: ir.DictDisplay) -> Value:
    entries: dict[Hashable, Value] = {}
    others: list[Value] = []
    for key, entry in islice(zip(node.keys, node.values, strict=True), _TOO_MANY_ITEMS):
        index = None if key is None else vm.evaluate(key)
        value = vm.evaluate(entry)
        if index is None:
            spread = containers.merged(Dict(entries), value)
            entries = dict(spread.entries)
            others += filter(None, (spread.rest,))
        elif (literal := key_of(index)) is not None:
            entries[literal] = value
        else:
            others.append(value)
    if len(node.keys) > MOST_ITEMS:
        return Dict({}, Unknown("an entry of a large table"))
    return Dict(entries, join_all(others))


def _subscript(vm: State, node: ir.Subscript) -> Value:
    value = vm.evaluate(node.value)
    index, site = vm.evaluate(node.index), vm.site(node)
    item = items.read(vm, current(value), index, site)
    return item if vm.record is None else vm.record.fill(vm, item, site)


def _slice(vm: State, node: ir.Slice) -> Value:
    parts = (node.lower, node.upper, node.step)
    return SliceValue(*(NONE if part is None else vm.evaluate(part) for part in parts))


def _binary(vm: State, node: ir.BinOp) -> Value:
    left = vm.evaluate(node.left)
    right = vm.evaluate(node.right)
    return operators.binary(vm, node.op, current(left), right, vm.site(node))


def _unary(vm: State, node: ir.UnaryOp) -> Value:
    if node.op == "not":
        return conditions.negated(conditions.evaluate_test(vm, node.operand))
    return operators.unary(vm, node.op, vm.evaluate(node.operand), vm.site(node))


def _named(vm: State, node: ir.NamedExpr) -> Value:
    value = vm.evaluate(node.value)
    assign(vm, node.target, value)
    return value


def _lambda(vm: State, node: ir.Lambda) -> Value:
    function = Function(node.function, vm.frame.scope)
    if vm.frame.scope.source is vm.source:
        vm.defined.setdefault(node.function, function)
    return function


def _formatted(vm: State, node: ir.FormattedString) -> Value:
    values = [vm.evaluate(field) for field in node.fields]
    if node.prefix == "cuda:":
        return Const("cuda", vm.context.gpu_assumed)
    # `f"layer{index}"` names an attribute or a key: text, one plain field, and the closing quote.
    if (
        len(values) == 1
        and node.end - node.fields[0].end == 2
        and (key := key_of(values[0])) is not None
    ):
        return Const(f"{node.prefix}{key}")
    if len(node.suffixes) != len(values):
        return Scalar("str")

    def filled(*parts: object) -> str:
        return node.prefix + "".join(f"{a}{b}" for a, b in zip(parts, node.suffixes, strict=True))

    return texts.computed(Scalar("str"), filled, values)


def _yield(vm: State, node: ir.Yield) -> Value:
    value = NONE if node.value is None else vm.evaluate(node.value)
    if node.delegates:
        value = containers.any_item(vm.iterate(value, vm.site(node)))
    vm.frame.yields.append(value)
    vm.frame.modes_at_yield = vm.modes
    if vm.frame.function is not None and vm.frame.function.is_context_manager:
        vm.frame.suspensions.append((vm.heap.changes(vm.frame.mark), vm.path))
    return Unknown("sent into a generator")


def _unmodelled(vm: State, node: ir.Unmodelled | ir.Starred) -> Value:
    for part in node.parts if isinstance(node, ir.Unmodelled) else (node.value,):
        vm.evaluate(part)
    return Unknown("syntax that is not modelled")


EVALUATORS: dict[type, Callable[[State, Any], Value]] = {
    ir.Name: _name,
    ir.Constant: _constant,
    ir.Attribute: _attribute,
    ir.Call: _call,
    ir.Subscript: _subscript,
    ir.Slice: _slice,
    ir.BinOp: _binary,
    ir.UnaryOp: _unary,
    ir.BoolOp: conditions.boolean,
    ir.Compare: conditions.comparison,
    ir.IfExp: conditions.conditional,
    ir.Display: _display,
    ir.DictDisplay: _dict,
    ir.Comprehension: comprehension,
    ir.NamedExpr: _named,
    ir.Lambda: _lambda,
    ir.FormattedString: _formatted,
    ir.Yield: _yield,
    ir.Unmodelled: _unmodelled,
    ir.Starred: _unmodelled,
}
