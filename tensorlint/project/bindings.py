"""Which statement defines each name at the top level of a module or class."""

from __future__ import annotations

from collections.abc import Iterator
from functools import lru_cache
from typing import NamedTuple

from tensorlint import ir
from tensorlint.mentions import bound_name


class Bindings(NamedTuple):
    statements: dict[str, ir.Stmt | None]  # None where it depends on what runs
    stars: list[ir.ImportFrom]
    changed: dict[str, ir.Stmt]  # the first, for a name that later statements change or rebind


@lru_cache(maxsize=256)
def bindings_of(body: ir.Block) -> Bindings:
    bindings = Bindings({}, [], {})
    _collect(body, bindings, conditional=False)
    for statement in body:
        for name in _assigned_by(statement):
            if bindings.statements.setdefault(name, statement) is None:
                bindings.changed.setdefault(name, statement)
    return bindings


def _assigned_by(statement: ir.Stmt) -> list[str]:
    """Also by `with open(path) as file: config = load(file)`."""
    if isinstance(statement, ir.With):
        return [name for inner in statement.body for name in _assigned_by(inner)]
    is_made = isinstance(statement, ir.Assign) and isinstance(statement.value, ir.Call)
    targets = statement.targets if is_made and isinstance(statement, ir.Assign) else ()
    return [target.id for target in targets if isinstance(target, ir.Name)]


def changers_of(name: str, maker: ir.Stmt, body: ir.Block) -> ir.Block:
    """The statements after `maker` that may change what the name stands for."""
    later = (each for each in body if each.start > maker.start)
    return tuple(each for each in later if _may_change(name, each))


def _may_change(name: str, statement: ir.Stmt) -> bool:
    if isinstance(statement, ir.FunctionDef | ir.ClassDef):
        return False
    if isinstance(statement, ir.If) and _is_main_guard(statement):
        return False
    parts = statement.targets if isinstance(statement, ir.Assign) else (statement,)
    nodes = (node for part in parts for node in ir.walk(part))
    return any(isinstance(node, ir.Name) and node.id == name for node in nodes)


def _collect(block: ir.Block, bindings: Bindings, *, conditional: bool) -> None:
    found = bindings.statements
    for statement in block:
        if isinstance(statement, ir.FunctionDef | ir.ClassDef):
            if isinstance(statement, ir.FunctionDef):
                found.update(dict.fromkeys(statement.outer_names))
                if is_accessor(statement):
                    continue
            found[statement.name] = None if conditional and statement.name in found else statement
        elif isinstance(statement, ir.Import | ir.ImportFrom):
            for alias in statement.names:
                if alias.name == "*" and isinstance(statement, ir.ImportFrom):
                    bindings.stars.append(statement)
                elif not (conditional and bound_name(alias) in found):
                    found[bound_name(alias)] = _only(statement, alias)
        elif isinstance(statement, ir.Assign) and statement.value is not None:
            for name in (name for target in statement.targets for name in _names(target)):
                # `except ImportError: x = None` leaves the import as the answer.
                if not (conditional and isinstance(found.get(name), ir.Import | ir.ImportFrom)):
                    found[name] = None if name in found else statement
        elif isinstance(statement, ir.AugAssign):
            found.update(dict.fromkeys(_names(statement.target)))
        elif isinstance(statement, ir.If) and not _is_main_guard(statement):
            _collect((*statement.body, *statement.orelse), bindings, conditional=True)
        elif isinstance(statement, ir.Try):
            handlers = (inner for handler in statement.handlers for inner in handler.body)
            _collect((*statement.body, *statement.orelse, *handlers), bindings, conditional=True)
        elif isinstance(statement, ir.ExprStmt) and isinstance(statement.value, ir.Call):
            # `model.cuda()` or `layers.append(...)` changes what the assignment made.
            method = statement.value.func
            if isinstance(method, ir.Attribute) and isinstance(method.value, ir.Name):
                if isinstance(found.get(method.value.id), ir.Assign):
                    found[method.value.id] = None


def is_accessor(function: ir.FunctionDef) -> bool:
    """A property's setter or deleter, which shares the getter's name."""
    return any(
        isinstance(decorator, ir.Attribute) and decorator.attr in ("setter", "deleter")
        for decorator in function.decorators
    )


def _only(statement: ir.Import | ir.ImportFrom, alias: ir.Alias) -> ir.Stmt:
    if isinstance(statement, ir.Import):
        return ir.Import(statement.start, statement.end, (alias,))
    return ir.ImportFrom(
        statement.start, statement.end, statement.module, statement.level, (alias,)
    )


def _names(target: ir.Expr) -> Iterator[str]:
    if isinstance(target, ir.Name):
        yield target.id
    elif isinstance(target, ir.Display):
        for item in target.items:
            yield from _names(item)
    elif isinstance(target, ir.Subscript | ir.Starred):
        yield from _names(target.value)


def _is_main_guard(statement: ir.If) -> bool:
    test = statement.test
    return isinstance(test, ir.Compare) and getattr(test.left, "id", "") == "__name__"
