"""The names that code uses, read from its tree: comments and docstrings have no say."""

from __future__ import annotations

import re
from collections.abc import Iterator
from functools import lru_cache
from typing import NamedTuple

from tensorlint import conventions, ir

_IMPORT = re.compile(r"\bimport\b")


def last_name(node: ir.Node | None) -> str:
    """The `c` of `c` and of `a.b.c`."""
    if isinstance(node, ir.Name):
        return node.id
    return node.attr if isinstance(node, ir.Attribute) else ""


def name_or_key(node: ir.Node) -> str:
    """The `c` of `a.c` and of `a["c"]`."""
    if isinstance(node, ir.Subscript) and isinstance(node.index, ir.Constant):
        return node.index.value if isinstance(node.index.value, str) else ""
    return last_name(node)


def dotted_name(node: ir.Node | None) -> str:
    """`a.b.c`; empty for anything but a name and its attributes."""
    if isinstance(node, ir.Attribute):
        owner = dotted_name(node.value)
        return owner and f"{owner}.{node.attr}"
    return last_name(node)


def bound_name(alias: ir.Alias) -> str:
    return alias.asname or alias.name.partition(".")[0]


def names_in(*nodes: ir.Node) -> Iterator[str]:
    """Variables, attributes, keywords, and strings that spell one, as in `options["use_cuda"]`."""
    for root in nodes:
        for node in ir.walk(root):
            if isinstance(node, ir.Name | ir.Attribute):
                yield last_name(node)
            elif isinstance(node, ir.Keyword) and node.name:
                yield node.name
            elif isinstance(node, ir.Constant) and isinstance(node.value, str):
                if node.value.isidentifier():
                    yield node.value


def calls_in(*nodes: ir.Node) -> Iterator[ir.Call]:
    return (node for root in nodes for node in ir.walk(root) if isinstance(node, ir.Call))


def targets_in(*nodes: ir.Node) -> Iterator[ir.Expr]:
    """What is assigned to, changed or deleted."""
    for root in nodes:
        for node in ir.walk(root):
            pending = [*getattr(node, "targets", ()), getattr(node, "target", None)]
            for target in pending:
                if isinstance(target, ir.Display):
                    pending += target.items
                elif target is not None:
                    yield target


def mentions_torch(source: ir.Source) -> bool:
    return _vocabulary(source).has_torch


def file_names(source: ir.Source) -> frozenset[str]:
    """The variables and attributes that a file uses, and each part of what it imports."""
    return _vocabulary(source).names


def imported_packages(source: ir.Source) -> frozenset[str]:
    return _vocabulary(source).packages


@lru_cache(maxsize=16)
def names_only_cpu(source: ir.Source) -> bool:
    """Whether `"cpu"` is written in the file, and no GPU is."""
    if "cpu" not in source.text or conventions.SOME_GPU.fits_any(file_names(source)):
        return False
    nodes = (node for statement in source.body for node in ir.walk(statement))
    texts = {n.value for n in nodes if isinstance(n, ir.Constant) and isinstance(n.value, str)}
    return "cpu" in texts and not conventions.SOME_GPU.fits_any(t for t in texts if " " not in t)


@lru_cache(maxsize=16)
def methods_defined(source: ir.Source) -> frozenset[str]:
    bodies = (node.body for node in source.body if isinstance(node, ir.ClassDef))
    return frozenset(f.name for body in bodies for f in body if isinstance(f, ir.FunctionDef))


def _may_import(text: str) -> bool:
    lines = (line for line in text.splitlines() if "import" in line) if "import" in text else ()
    return any(
        not line.lstrip().startswith((">>>", "#")) and _IMPORT.search(line) for line in lines
    )


class _Vocabulary(NamedTuple):
    names: frozenset[str]
    packages: frozenset[str]
    has_torch: bool  # or a package built on it, such as `torchvision` or `pytorch_lightning`


@lru_cache(maxsize=16)
def _vocabulary(source: ir.Source) -> _Vocabulary:
    names: set[str] = set()
    modules: set[str] = set()
    pending: list[ir.Node] = list(source.body)
    while pending:
        node = pending.pop()
        if isinstance(node, ir.FunctionDef):
            names.update(node.mentions, node.stored_attributes)
            pending += node.decorators
            if _may_import(source.text_of(node)):  # or leave its body in the cache
                pending += node.body
        elif isinstance(node, ir.Import):
            modules.update(alias.name for alias in node.names)
        elif isinstance(node, ir.ImportFrom):
            modules.update(f"{'.' * node.level}{node.module}.{alias.name}" for alias in node.names)
        else:
            names.add(last_name(node))
            pending += ir.children(node)
    names.update(part for module in modules for part in module.split("."))
    packages = frozenset(module.partition(".")[0] for module in modules)
    has_torch = "torch" in names or any("torch" in package for package in packages)
    return _Vocabulary(frozenset(names), packages, has_torch)
