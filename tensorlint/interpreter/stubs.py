"""The user's `.pyi` files, as summaries of what functions return."""

from __future__ import annotations

import os
from collections.abc import Iterator
from typing import NamedTuple

from tensorlint import ir
from tensorlint.events import Unread
from tensorlint.facts import sizes
from tensorlint.facts.arguments import Arguments
from tensorlint.facts.evidence import Basis, Evidence
from tensorlint.facts.lineage import Site
from tensorlint.facts.objects import Function
from tensorlint.facts.sizes import Size
from tensorlint.facts.summary import Sketch, Summary
from tensorlint.facts.tensor import Kind, Tensor
from tensorlint.facts.values import Const, Value, current
from tensorlint.interpreter.hints import JAXTYPING_DTYPES, SEQUENCES
from tensorlint.library.machine import Machine, Summaries
from tensorlint.mentions import last_name
from tensorlint.project.resolver import Project

_FOLDERS = ("stubs", "typings")
_KINDS = {"Tensor": Kind.TORCH, "ndarray": Kind.NUMPY, "NDArray": Kind.NUMPY}
_DEEPEST = 4


class _Declared(NamedTuple):
    stub: ir.Source
    node: ir.FunctionDef | ir.ClassDef


class Stubs(Summaries):
    def __init__(self, project: Project) -> None:
        self._project = project
        self._bases: dict[ir.Source, list[str]] = {}
        self._homes: dict[tuple[ir.Source, str], list[tuple[str, bool]]] = {}
        self._by_name: dict[tuple[ir.Source, str], _Declared | None] = {}
        self._beside: dict[ir.Source, ir.Source | None] = {}

    def of_call(
        self, vm: Machine, callee: Function | str, arguments: Arguments, site: Site
    ) -> Summary | None:
        if isinstance(callee, Function):
            declared = self._of_function(vm, callee, site)
        elif callee.startswith("?."):
            declared = self._of_method(vm, arguments.get(0), callee[2:], site)
        else:
            declared = self._named(vm, callee, site)
        if declared is None or not isinstance(node := declared.node, ir.FunctionDef):
            return None
        claim = f"`{node.name}` returns what this says"
        why = Evidence(Basis.STUB, claim, Site(declared.stub, node.returns or node, None))
        result = _Reader(declared.stub, why, _sizes_given(node, arguments)).sketch(node.returns, 0)
        return result and Summary(result=result)

    def _of_function(self, vm: Machine, function: Function, site: Site) -> _Declared | None:
        source = function.scope.source
        if source not in self._beside:
            name = os.path.splitext(os.path.basename(source.path))[0]
            folders = filter(None, [self._project.folder_of(source)])
            self._beside[source] = self._first(vm, (f"{f}/{name}.pyi" for f in folders), site)
        stub = self._beside[source]
        if stub is None or function.scope.parent is not None:
            return None
        owner = [function.owner.node.name] if function.owner else []
        return _member(stub, stub.body, [*owner, function.node.name])

    def _of_method(
        self, vm: Machine, receiver: Value | None, name: str, site: Site
    ) -> _Declared | None:
        """The object came from a class in a stub, or from a function that returns one."""
        made = receiver.origin if receiver is not None else None
        maker = self._named(vm, made.name, site) if made and made.name[:1].isalpha() else None
        if maker is None:
            return None
        stub, node = maker
        cls = node.name if isinstance(node, ir.ClassDef) else last_name(node.returns)
        return _member(stub, stub.body, [cls, name])

    def _named(self, vm: Machine, name: str, site: Site) -> _Declared | None:
        if (site.source, name) not in self._by_name:
            self._by_name[site.source, name] = self._search(vm, name.split("."), site)
        return self._by_name[site.source, name]

    def _search(self, vm: Machine, parts: list[str], site: Site) -> _Declared | None:
        if parts[0] == "builtins" or not all(map(str.isidentifier, parts)):
            return None
        for base, is_package in self._homes_of(site.source, parts[0]):
            for length in range(len(parts) - 1 if is_package else 1, 0, -1):
                module = os.path.join(base, *parts[:length])
                paths = (f"{module}.pyi", os.path.join(module, "__init__.pyi"))
                stub = self._first(vm, iter(paths[: 1 + is_package]), site)
                if stub is not None and (found := _member(stub, stub.body, parts[length:])):
                    return found
        return None

    def _homes_of(self, source: ir.Source, top: str) -> list[tuple[str, bool]]:
        """The folders that hold a package or a stub of this name, and which of the two."""
        if (source, top) not in self._homes:
            homes = self._homes[source, top] = []
            for base in self._bases_of(source):
                path = os.path.join(base, top)
                is_package = self._project.has(path + os.sep)
                if is_package or self._project.has(f"{path}.pyi"):
                    homes.append((base, is_package))
        return self._homes[source, top]

    def _bases_of(self, source: ir.Source) -> list[str]:
        if source not in self._bases:
            folders = self._project.folders_of(source)
            inner = (os.path.join(folder, name, "") for folder in folders for name in _FOLDERS)
            self._bases[source] = [*filter(self._project.has, inner), *folders]
        return self._bases[source]

    def _first(self, vm: Machine, paths: Iterator[str], site: Site) -> ir.Source | None:
        path = next(filter(self._project.has, map(os.path.normpath, paths)), None)
        stub = None if path is None else self._project.module_at(path)
        if path is not None and stub is None:
            name = f"`{os.path.basename(path)}`"
            vm.events.append(Unread(site, vm.context, name, "it is not valid Python"))
        return stub


def _member(stub: ir.Source, body: ir.Block, names: list[str]) -> _Declared | None:
    """Nothing for an overloaded function."""
    definitions = (node for node in body if isinstance(node, ir.FunctionDef | ir.ClassDef))
    found = [node for node in definitions if [node.name] == names[:1]]
    if len(found) != 1:
        return None
    return _member(stub, found[0].body, names[1:]) if names[1:] else _Declared(stub, found[0])


def _parts(annotation: ir.Expr | None) -> tuple[ir.Expr, ...]:
    index = annotation.index if isinstance(annotation, ir.Subscript) else None
    return index.items if isinstance(index, ir.Display) else (index,) if index else ()


def _axes(annotation: ir.Expr | None) -> list[str] | None:
    """The words of `Float[Tensor, "batch 3"]`."""
    parts = _parts(annotation)
    text = parts[1].value if len(parts) == 2 and isinstance(parts[1], ir.Constant) else None
    return text.split() if isinstance(text, str) else None


def _is_variadic(word: str) -> bool:
    return word == "..." or word.startswith(("*", "#*"))


def _sizes_given(node: ir.FunctionDef, arguments: Arguments) -> dict[str, Size]:
    """What the arguments of this call say of the axes' names."""
    known: dict[str, Size] = {}
    for position, parameter in enumerate(node.parameters):
        given = arguments.get(position if parameter.kind == "positional" else None, parameter.name)
        value, words = given and current(given), _axes(parameter.annotation) or []
        if isinstance(value, Const) and type(value.value) is int:
            known[f"{{{parameter.name}}}"] = value.value
        elif isinstance(value, Tensor) and value.rank == len(words):
            if not any(map(_is_variadic, words)):
                for word, axis in zip(words, value.shape, strict=True):
                    if isinstance(axis, int | sizes.Symbolic) and word.isidentifier():
                        known.setdefault(word, axis)
    return known


class _Reader:
    def __init__(self, stub: ir.Source, why: Evidence, known: dict[str, Size]) -> None:
        self._stub = stub
        self._why = why
        self._known = known

    def sketch(self, annotation: ir.Expr | None, depth: int) -> Sketch | None:
        if annotation is None or depth > _DEEPEST:
            return None
        why, parts = self._why, _parts(annotation)
        name = last_name(annotation.value if isinstance(annotation, ir.Subscript) else annotation)
        if name in _KINDS:
            dtype = JAXTYPING_DTYPES.get(last_name(parts[0]).rstrip("_")) if parts else None
            return Sketch(why, _KINDS[name], dtype)
        if (words := _axes(annotation)) is not None and last_name(parts[0]) in _KINDS:
            shape = tuple(map(self._axis, words)) if sum(map(_is_variadic, words)) < 2 else None
            kind = _KINDS[last_name(parts[0])]
            return Sketch(why, kind, JAXTYPING_DTYPES.get(name.lower()), shape=shape)
        is_open = isinstance(parts[-1], ir.Constant) and parts[-1].value is ... if parts else False
        if parts and (is_open or name in SEQUENCES or name == "Iterator"):
            element = self.sketch(parts[0], depth + 1)
            return element and Sketch(why, element=element)
        if parts and name in ("tuple", "Tuple"):
            return Sketch(why, items=tuple(self.sketch(part, depth + 1) for part in parts))
        return self._defined(name, depth) if isinstance(annotation, ir.Name) else None

    def _defined(self, name: str, depth: int) -> Sketch | None:
        """An alias, or a `TypedDict`."""
        for node in self._stub.body:
            if isinstance(node, ir.Assign) and last_name(node.targets[0]) == name:
                return self.sketch(node.value, depth + 1)
            if isinstance(node, ir.ClassDef) and node.name == name:
                if "TypedDict" in map(last_name, node.bases):
                    fields = {
                        last_name(field.targets[0]): self.sketch(field.annotation, depth + 1)
                        for field in node.body
                        if isinstance(field, ir.Assign)
                    }
                    return Sketch(self._why, entries={k: v for k, v in fields.items() if v})
        return None

    def _axis(self, word: str) -> Size | str | None:
        word = word.rpartition("=")[2]
        if _is_variadic(word):
            return "..."
        if word.isdecimal() and len(word) < 19:
            return int(word)
        if word not in self._known and word.isidentifier() and not word.startswith("_"):
            self._known[word] = sizes.fresh(word)
        return self._known.get(word)
