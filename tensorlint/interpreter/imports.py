"""Names from other modules, resolved one at a time and only when used."""

from __future__ import annotations

import builtins
import os
from collections.abc import Callable
from functools import lru_cache

from tensorlint import ir
from tensorlint.events import Context
from tensorlint.facts.modes import Modes
from tensorlint.facts.objects import Instance, ProjectModule, Registry, Scope
from tensorlint.facts.options import absent_of
from tensorlint.facts.predicates import START
from tensorlint.facts.values import Const, Dict, External, Scalar, Seq, Unknown, Value, current
from tensorlint.interpreter.frames import Frame
from tensorlint.interpreter.state import State
from tensorlint.library import numbers
from tensorlint.library.classes import ancestry, canonical
from tensorlint.library.configuration.command_line import PARSER
from tensorlint.library.machine import MODELS
from tensorlint.ops import tables
from tensorlint.project.bindings import Bindings, bindings_of, changers_of
from tensorlint.project.resolver import Project

# Never looked for in the project, which spares most imports a search of the disk.
_ELSEWHERE = frozenset(
    {
        *("__future__", "abc", "argparse", "collections", "contextlib", "copy", "dataclasses"),
        *("enum", "functools", "itertools", "json", "math", "os", "pathlib", "random", "re"),
        *("sys", "time", "typing", "typing_extensions", "warnings"),
    }
)
_BUILTINS = frozenset(dir(builtins))
_DEEPEST_IMPORT = 40
_MOST_STARS = 24  # searching more `import *` than this would parse half a library


class Deferred(Value):
    """An imported name whose module has not been looked for yet."""

    has_identity = True

    def __init__(self, name: str, resolve: Callable[[], Value]) -> None:
        self.name = name
        self._resolve = resolve
        self._value: Value | None = None

    def force(self) -> Value:
        if self._value is None:
            self._value = Unknown("part of an import cycle")
            self._value = self._resolve()
        return self._value


def forced(value: Value) -> Value:
    return value.force() if type(value) is Deferred else value


def external(name: str) -> Value:
    name, constant = _meaning(name)
    return constant or External(name)


@lru_cache(maxsize=4096)
def _meaning(name: str) -> tuple[str, Value | None]:
    name = canonical(name)
    row = numbers.CONSTANTS.get(name) or tables.rows_of(name.partition(".")[0]).get(name)
    return name, row if isinstance(row, Value) else None


class LazyScope(Scope):
    """The top level of an imported module or class: each name is worked out on first use."""

    def __init__(self, vm: State, source: ir.Source, body: ir.Block, parent: Scope | None) -> None:
        super().__init__(source, parent)
        self._vm = vm
        self._body = body
        self._bindings: Bindings | None = None
        self._found: dict[str, Value] = {}
        self.on_define: Callable[[Value], None] | None = None

    @property
    def bindings(self) -> Bindings:
        if self._bindings is None:
            self._bindings = bindings_of(self._body)
        return self._bindings

    def find(self, name: str) -> Value | None:
        value = self._found.get(name)
        if value is None and name in self.bindings.statements:
            self._found[name] = Unknown("defined in terms of itself")
            value = self._found[name] = self._work_out(name)
            if self.on_define is not None:
                self.on_define(value)
        return value

    def _work_out(self, name: str) -> Value:
        statement = self.bindings.statements[name] or self.bindings.changed.get(name)
        vm = self._vm
        if statement is None or vm.importer.depth > _DEEPEST_IMPORT:
            return Unknown("bound more than once in another file", name=name)
        saved = vm.frame, vm.context, vm.modes, vm.path, vm.events
        mark = vm.heap.mark()
        # Its faults are its own file's to report, and its effects belong to no branch of ours.
        vm.frame = Frame(self, None, None, mark, None)
        vm.context, vm.modes, vm.path, vm.events = Context(), Modes(), START, []
        vm.importer.depth += 1
        outer_vars, self.vars = self.vars, {}
        vm.execute((statement,))
        made = self.vars.get(name)
        if made is not None and _holds_options(current(made)):
            self._found[name] = made
            vm.execute(changers_of(name, statement, self._body))
        elif self.bindings.statements[name] is None:
            self.vars[name] = Unknown("changed after it is made, in another file", name=name)
        value, self.vars = self.vars.get(name), outer_vars
        vm.importer.depth -= 1
        vm.frame, vm.context, vm.modes, vm.path, vm.events = saved
        vm.heap.commit(mark)
        value = current(value or Unknown("not bound", name=name))
        is_empty = isinstance(value, Seq | Dict) and numbers.truth(value) is False
        return registry(self.source, name) if is_empty else value


def registry(source: ir.Source, name: str) -> Unknown:
    table = Unknown("a container that other code fills")
    table.usually = Registry(source, name)
    return table


def _holds_options(value: Value) -> bool:
    is_plain = isinstance(value, Instance) and value.cls is None and value.library in ("", PARSER)
    return is_plain or absent_of(value) is not None


class Importer:
    def __init__(self, vm: State, project: Project) -> None:
        self._vm = vm
        self._project = project
        self._scopes: dict[ir.Source, Scope] = {vm.source: vm.globals}
        self._searching: set[tuple[Scope, str]] = set()
        self.stars: list[ir.ImportFrom] = []  # of the checked file
        self.depth = 0

    def module(self, importer: ir.Source, name: str, level: int = 0) -> Value:
        if not level and _is_library(name):
            return external(name)
        return Deferred(name, lambda: self._find(importer, name, level))

    def member(self, importer: ir.Source, node: ir.ImportFrom, name: str) -> Value:
        if not node.level and _is_library(node.module):
            return external(f"{node.module}.{name}")

        def resolve() -> Value:
            module = self._find(importer, node.module, node.level)
            if isinstance(module, External):
                return external(f"{module.name}.{name}")
            found = None
            if isinstance(module, ProjectModule):
                # `from . import x` in a package's own `__init__.py` can only mean a submodule.
                found = self.attribute(module, name, submodule_only=module.source is importer)
            return found or Unknown("imported from a file that cannot be read", name=name)

        return Deferred(name, resolve)

    def attribute(
        self, module: ProjectModule, name: str, *, submodule_only: bool = False
    ) -> Value | None:
        scope = self.scope_of(module.source)
        found = None if submodule_only else scope.find(name)
        if found is None and (source := self._project.submodule(module.source, name)) is not None:
            return ProjectModule(source)
        found = found or self._starred(scope, name)
        return found and forced(found)

    def global_name(self, scope: Scope, name: str) -> Value:
        """A name that no scope binds."""
        if name in _BUILTINS and not name.startswith("__"):
            return External(f"builtins.{name}")
        if name == "__file__" and (folders := self.folders_of(scope.source)):
            path = Scalar("str")
            path.usually = Const(os.path.join(folders[0], os.path.basename(scope.source.path)))
            return path
        if name == "__name__":
            return Const("__main__") if scope is self._vm.globals else Scalar("str")
        return forced(
            self._starred(scope, name) or Unknown("a name that is not defined", name=name)
        )

    def locate(self, importer: ir.Source, name: str) -> Value | None:
        parts = name.split(".")
        if not all(map(str.isidentifier, parts)):
            return None
        found: Value | None = forced(self.module(importer, parts[0]))
        for part in parts[1:]:
            if isinstance(found, ProjectModule):
                inner = self._project.submodule(found.source, part) if part != parts[-1] else None
                found = ProjectModule(inner) if inner else self.attribute(found, part)
            elif isinstance(found, External):
                found = external(f"{found.name}.{part}")
            else:
                return None
        return found

    def folders_of(self, source: ir.Source) -> list[str]:
        return self._project.folders_of(source)

    def has(self, path: str) -> bool:
        return self._project.has(path)

    def read(self, path: str) -> str | None:
        return self._project.read(path)

    def _starred(self, scope: Scope, name: str) -> Value | None:
        if (scope, name) in self._searching or name.startswith("_"):
            return None
        self._searching.add((scope, name))
        found = None
        stars = scope.bindings.stars if isinstance(scope, LazyScope) else self.stars
        for node in reversed(stars if len(stars) <= _MOST_STARS else []):
            module = forced(self.module(scope.source, node.module, node.level))
            if isinstance(module, ProjectModule):
                inner = self.scope_of(module.source)
                found = inner.find(name) or self._starred(inner, name)
            elif isinstance(module, External) and _is_known(f"{module.name}.{name}"):
                found = external(f"{module.name}.{name}")
            if found is not None:
                break
        self._searching.discard((scope, name))
        return found

    def _find(self, importer: ir.Source, name: str, level: int) -> Value:
        source = self._project.find(importer, name, level)
        if source is not None:
            return ProjectModule(source)
        return Unknown("a module that cannot be read") if level else external(name)

    def scope_of(self, source: ir.Source) -> Scope:
        if source not in self._scopes:
            self._scopes[source] = LazyScope(self._vm, source, source.body, None)
        return self._scopes[source]


def _is_library(name: str) -> bool:
    root = name.partition(".")[0]
    return root in _ELSEWHERE or tables.is_tabled(root)


def _is_known(name: str) -> bool:
    from_tables = name in tables.rows_of(name.partition(".")[0])
    return from_tables or name in MODELS or bool(ancestry(name)) or name in _SUBPACKAGES


_SUBPACKAGES = frozenset(
    {
        "torch.nn",
        "torch.optim",
        "torch.cuda",
        "torch.autograd",
        "torch.nn.functional",
        "numpy.random",
    }
)
