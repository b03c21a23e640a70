"""Registries: which class a name stands for, when decorators in other files fill the table.

Those files are not run. The class is the one whose decorator speaks of the registry and has the
name, among the modules that the program imports on its way to the look-up.
"""

from __future__ import annotations

from collections.abc import Iterator

from tensorlint import conventions, ir
from tensorlint.facts.arguments import Arguments
from tensorlint.facts.evidence import Basis, Evidence
from tensorlint.facts.lineage import Site
from tensorlint.facts.objects import Chosen, Function, ProjectModule, Registry, Scope
from tensorlint.facts.options import option_evidence, usual_text
from tensorlint.facts.values import Dict, Value, current
from tensorlint.interpreter.imports import forced
from tensorlint.interpreter.state import State
from tensorlint.mentions import last_name

_MOST_MODULES = 60


def call_method(
    vm: State, registry: Registry, name: str, given: Arguments, site: Site
) -> Value | None:
    """`get` as in fvcore, and `build` as in mmengine."""
    key = given.get(0)
    if name == "get" and key is not None:
        return look_up(vm, registry, key, site)
    if name == "build" and isinstance(key, Dict) and "type" in key.entries:
        found = look_up(vm, registry, current(key.entries["type"]), site)
        keywords = {str(k): current(v) for k, v in key.entries.items() if k != "type"}
        has_more = key.rest is not None or len(given.values()) > 1
        return found and vm.call(found, Arguments((), keywords, None, has_more), site)
    return None


def look_up(vm: State, registry: Registry, key: Value, site: Site) -> Value | None:
    name = usual_text(key)
    if name is None:
        return None
    for source in _modules(vm, registry, site):
        for node in source.body:
            if isinstance(node, ir.ClassDef | ir.FunctionDef) and node.decorators:
                scope = vm.importer.scope_of(source)
                for decorator in node.decorators:
                    if name in _names(node, decorator) and _fills(vm, scope, decorator, registry):
                        place = Site(source, decorator, None)
                        usual = Evidence(Basis.NAME, f"this registers `{name}`", place)
                        found = scope.find(node.name)
                        return found and Chosen(forced(found), option_evidence(key) or usual)
    return None


def _names(node: ir.ClassDef | ir.FunctionDef, decorator: ir.Expr) -> list[object]:
    given: list[ir.Expr] = []
    if isinstance(decorator, ir.Call):
        given = [*decorator.args, *(keyword.value for keyword in decorator.keywords)]
    texts = [value for each in given if isinstance(value := getattr(each, "value", 0), str)]
    return [*texts] or [node.name, node.name.lower()]


def _fills(vm: State, scope: Scope, decorator: ir.Expr, registry: Registry) -> bool:
    """`@MODELS.register(...)`, or `@register(...)` where that function mentions `MODELS`."""
    named = decorator.func if isinstance(decorator, ir.Call) else decorator
    if isinstance(named, ir.Attribute) and conventions.REGISTERS.fits(last_name(named)):
        holder = _value_of(vm, scope, named.value)
        if holder is not None and holder.usually is registry:
            return True
    function = _value_of(vm, scope, named)
    is_beside = isinstance(function, Function) and function.scope.source is registry.source
    return is_beside and registry.name in function.node.mentions  # type: ignore[union-attr]


def _value_of(vm: State, scope: Scope, node: ir.Expr) -> Value | None:
    if isinstance(node, ir.Name):
        return forced(scope.find(node.id) or vm.importer.global_name(scope, node.id))
    if isinstance(node, ir.Attribute):
        module = _value_of(vm, scope, node.value)
        return (
            vm.importer.attribute(module, node.attr) if isinstance(module, ProjectModule) else None
        )
    return None


def _modules(vm: State, registry: Registry, site: Site) -> Iterator[ir.Source]:
    """Nearest first: the registry's own, its packages, the callers', and what these import."""
    found = [registry.source]
    for level in (1, 2):
        package = forced(vm.importer.module(registry.source, "", level))
        found += [package.source] if isinstance(package, ProjectModule) else []
    caller: Site | None = site
    while caller is not None:
        found.append(caller.source)
        caller = caller.caller
    found = list(dict.fromkeys([*found, vm.source]))
    yield from found
    for importer in found:  # it grows
        for source in _imported_by(vm, importer):
            if len(found) >= _MOST_MODULES:
                return
            if source not in found:
                found.append(source)
                yield source


def _imported_by(vm: State, source: ir.Source) -> Iterator[ir.Source]:
    for node in source.body:
        wanted = []
        if isinstance(node, ir.Import):
            wanted = [(alias.name, 0) for alias in node.names]
        elif isinstance(node, ir.ImportFrom):
            inner = (f"{node.module}.{alias.name}".lstrip(".") for alias in node.names)
            wanted = [(name, node.level) for name in (node.module, *inner)]
        for name, level in wanted:
            if isinstance(module := forced(vm.importer.module(source, name, level)), ProjectModule):
                yield module.source
