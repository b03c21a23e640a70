"""Comprehensions and generator expressions, which are evaluated where they are written."""

from __future__ import annotations

from tensorlint import ir
from tensorlint.events import Pass
from tensorlint.facts.join import join_all
from tensorlint.facts.objects import Scope
from tensorlint.facts.sizes import Size
from tensorlint.facts.values import Dict, Seq, Unknown, Value, current
from tensorlint.interpreter.control.loops import should_unroll
from tensorlint.interpreter.control.questions import learn, outcome_of
from tensorlint.interpreter.control.targets import assign
from tensorlint.interpreter.flow import fork
from tensorlint.interpreter.state import State
from tensorlint.library import containers
from tensorlint.library.numbers import sequence_of


class _Collected:
    def __init__(self) -> None:
        self.keys: list[Value] = []
        self.values: list[Value] = []
        self.is_exact = True
        self.length: Size | None = None


def comprehension(vm: State, node: ir.Comprehension) -> Value:
    frame, collected = vm.frame, _Collected()
    outer = frame.scope
    frame.scope = Scope(outer.source, outer)
    _run_clause(vm, node, 0, collected)
    frame.scope = outer
    if node.kind == "dict":
        mapping = Dict({})
        for key, value in zip(collected.keys, collected.values, strict=True):
            mapping = containers.with_entry(
                mapping, key if collected.is_exact else Unknown("a key"), value
            )
        return mapping
    kind = "iterator" if node.kind == "generator" else node.kind
    if collected.is_exact and kind != "set":
        return sequence_of(kind, tuple(collected.values))
    return Seq(kind, None, join_all(collected.values), collected.length if kind != "set" else None)


def _run_clause(vm: State, node: ir.Comprehension, index: int, collected: _Collected) -> None:
    if index == len(node.clauses):
        if node.key is not None:
            collected.keys.append(vm.evaluate(node.key))
        collected.values.append(vm.evaluate(node.element))
        return
    clause, site, context = node.clauses[index], vm.site(node), vm.context
    iterable = vm.evaluate(clause.iterable)
    source = vm.iterate(iterable, site)
    is_unrolled = should_unroll(vm, source, site)
    if not is_unrolled:
        collected.is_exact = False
        if len(node.clauses) == 1 and not clause.conditions:
            collected.length = source.length
    for item in source.items or () if is_unrolled else (containers.any_item(source),):
        vm.context = context._replace(
            loops=(*context.loops, Pass(site, iterable, None, is_unrolled))
        )
        if vm.record is not None and not is_unrolled:
            item = vm.record.fill(vm, item, vm.site(clause))
        assign(vm, clause.target, current(item))
        _filter(vm, node, index, clause.conditions, collected)
    vm.context = context


def _filter(
    vm: State,
    node: ir.Comprehension,
    index: int,
    tests: tuple[ir.Expr, ...],
    collected: _Collected,
) -> None:
    if not tests:
        _run_clause(vm, node, index + 1, collected)
        return
    test = vm.evaluate(tests[0])

    def kept() -> bool:
        learn(vm, test, True, tests[0])
        _filter(vm, node, index, tests[1:], collected)
        return True

    outcome = outcome_of(vm, test)
    if outcome is None:
        collected.is_exact = False
        fork(vm, (kept, lambda: True), tests[0])
    elif outcome:
        kept()
