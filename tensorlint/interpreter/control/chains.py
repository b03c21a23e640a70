"""Chains of `if` and `elif` that have no `else`, because one arm is always taken.

    for batch in loader:
        if task == "depth":
            loss = ...
        elif task == "normals":
            loss = ...
        loss.backward()

Were no arm taken, the first step would raise `NameError`. So no step meets the previous `loss`.
"""

from __future__ import annotations

from collections.abc import Iterable
from functools import lru_cache

from tensorlint import ir
from tensorlint.interpreter.state import State
from tensorlint.mentions import targets_in


def forget_previous_step(vm: State, node: ir.If) -> None:
    if vm.context.loops and _next_in_chain(node) is not None:
        frame = vm.frame
        unit = frame.scope.source if frame.function is None else frame.function.node
        for name in _bound_only_here(node, unit):
            if name not in frame.outer_names:
                frame.scope.vars.pop(name, None)


def _next_in_chain(node: ir.If) -> ir.If | None:
    only = node.orelse[0] if len(node.orelse) == 1 else None
    return only if isinstance(only, ir.If) else None


@lru_cache(maxsize=256)
def _bound_only_here(node: ir.If, unit: ir.FunctionDef | ir.Source) -> frozenset[str]:
    """The variables that every arm sets afresh, and that nothing on the way here sets."""
    links = [node]
    while (following := _next_in_chain(links[-1])) is not None:
        links.append(following)
    if links[-1].orelse:
        return frozenset()
    names = frozenset.intersection(*(_set_afresh(link.body) for link in links))
    names -= {parameter.name for parameter in getattr(unit, "parameters", ())}
    return names and names - _names(targets_in(*_preceding(node, unit.body)))


def _set_afresh(block: ir.Block) -> frozenset[str]:
    fresh: set[str] = set()
    read: set[str] = set()
    for statement in block:
        if isinstance(statement, ir.Assign) and statement.value is not None:
            read |= _names(ir.walk(statement.value))
            fresh |= _names(targets_in(statement)) - read
        else:
            read |= _names(ir.walk(statement))
    return frozenset(fresh)


def _preceding(node: ir.If, block: ir.Block) -> list[ir.Node]:
    """The statements before `node` and before those around it, but not their other arms."""
    found: list[ir.Node] = [statement for statement in block if statement.end <= node.start]
    for statement in block:
        if statement is not node and statement.start <= node.start < statement.end:
            if not isinstance(statement, ir.If | ir.For | ir.While | ir.With):
                return [*found, statement]
            arms = (statement.body, getattr(statement, "orelse", ()))
            own = next(arm for arm in arms if arm and node.start < arm[-1].end)
            found += _preceding(node, own)
    return found


def _names(nodes: Iterable[ir.Node]) -> set[str]:
    return {node.id for node in nodes if isinstance(node, ir.Name)}
