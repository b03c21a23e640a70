"""Putting probes into a module's tree. Each passes its value on, and adds no frame to a call."""

from __future__ import annotations

import ast
import builtins
from typing import Any, TypeVar

from tensorlint import conventions

PROBES = "__tensorlint__"  # no class mangles this name, and `import *` leaves it out
SEALED = "="  # marks an argument that no option can change

_Node = TypeVar("_Node", bound=ast.AST)
_Function = ast.FunctionDef | ast.AsyncFunctionDef

# These read a function's bytecode, and would not know the probes.
_COMPILERS = frozenset({"numba", "cython", "taichi", "warp", "triton"})
_PLAIN_FUNCTIONS = frozenset(vars(builtins)) - {"next"}
_PLAIN_METHODS = frozenset(
    {"append", "extend", "add", "update", "items", "keys", "join", "split", "strip", "lower"}
    | {"format", "startswith", "endswith", "size", "dim", "item", "view", "write", "info"}
)
_PLAIN_ATTRIBUTES = frozenset(
    {"shape", "device", "dtype", "ndim", "size", "weight", "bias", "grad"}
)
_FACTORIES = frozenset(
    {"zeros", "ones", "empty", "full", "eye", "arange", "linspace", "rand", "randn", "randint"}
    | {"randperm", "normal", "uniform", "random", "standard_normal", "permutation"}
)


def add_probes(tree: ast.Module, file: str) -> None:
    """`file` identifies this version of the file in each probe's key."""
    imports = [node for node in ast.walk(tree) if isinstance(node, ast.Import | ast.ImportFrom)]
    packages = {
        (getattr(node, "module", None) or alias.name).partition(".")[0]
        for node in imports
        for alias in node.names
    }
    if not packages.isdisjoint(_COMPILERS):
        return
    modules = {
        alias.asname or alias.name.partition(".")[0]
        for node in imports
        if isinstance(node, ast.Import)
        for alias in node.names
    }
    attributes = (node for node in ast.walk(tree) if isinstance(node, ast.Attribute))
    stored = {node.attr for node in attributes if isinstance(node.ctx, ast.Store)}
    _Rewriter(file, modules, stored).visit(tree)
    futures = sum(getattr(node, "module", None) == "__future__" for node in tree.body)
    probes = ast.ImportFrom("runtime_guard._recording", [ast.alias("probes", PROBES)], 0)
    tree.body.insert(futures + _has_docstring(tree), probes)
    ast.fix_missing_locations(tree)


def _has_docstring(node: ast.Module | _Function) -> bool:
    return ast.get_docstring(node, clean=False) is not None


class _Rewriter(ast.NodeTransformer):
    def __init__(self, file: str, modules: set[str], stored: set[str]) -> None:
        self._file = file
        self._modules = modules
        self._stored = stored  # the attributes that this file assigns

    def _key(self, role: str, node: Any) -> ast.Constant:
        place = node.lineno, node.col_offset, node.end_lineno, node.end_col_offset
        return ast.Constant(" ".join(map(str, (self._file, role, *place))))

    def _probe(self, name: str, key: ast.Constant, *given: ast.expr) -> ast.expr:
        probe = ast.Attribute(ast.Name(PROBES, ast.Load()), name, ast.Load())
        return ast.copy_location(ast.Call(probe, [key, *given], []), given[-1])

    def _untouched(self, node: _Node) -> _Node:
        return node

    # Annotations and patterns are read as text or syntax, and pytest shows an assert's parts.
    visit_arg = visit_pattern = visit_MatchValue = visit_MatchClass = visit_MatchMapping = (
        _untouched
    )
    visit_Assert = visit_JoinedStr = visit_TypeAlias = visit_Constant = _untouched

    def visit_AnnAssign(self, node: ast.AnnAssign) -> ast.AST:
        node.value = node.value and self.visit(node.value)
        return node

    def visit_FunctionDef(self, node: _Function) -> ast.AST:
        node.body = [*map(self.visit, node.body)]
        signature = node.args
        parameters = [*signature.posonlyargs, *signature.args, *signature.kwonlyargs]
        probes = [
            ast.Expr(self._probe("parameter", self._key("parameter", each), _read(each)))
            for each in parameters
            if each.arg not in ("self", "cls") and not conventions.is_setting(each.arg)
        ]
        start = _has_docstring(node)
        node.body[start:start] = (ast.copy_location(probe, probe.value) for probe in probes)
        return node

    visit_AsyncFunctionDef = visit_FunctionDef

    def visit_For(self, node: ast.For | ast.comprehension) -> ast.AST:
        key = self._key("item", node.iter)
        self.generic_visit(node)
        if not getattr(node, "is_async", False):
            node.iter = self._probe("items", key, node.iter)
        return node

    visit_comprehension = visit_For

    def visit_Call(self, node: ast.Call) -> ast.AST:
        key, callee, name = self._key("value", node), node.func, _name_of(node.func)
        if isinstance(callee, ast.Attribute):
            callee.value = self.visit(callee.value)
            is_plain = name in _PLAIN_METHODS
        else:
            node.func = self.visit(callee)
            is_plain = name in _PLAIN_FUNCTIONS
        is_watched = not is_plain and name not in _FACTORIES

        def argument(slot: str, given: ast.expr) -> Any:
            if name in _FACTORIES or conventions.LENGTH.fits(slot):
                return self._sizes_in(given, even_fixed=name not in _FACTORIES)
            mark, value = ast.Constant(SEALED * _is_fixed(given) + slot), self.visit(given)
            if not is_watched or isinstance(given, ast.Constant | ast.Starred):
                return value
            return self._probe("argument", key, mark, value)

        node.args = [argument(str(index), given) for index, given in enumerate(node.args)]
        for keyword in node.keywords:
            keyword.value = argument(keyword.arg or "**", keyword.value)
        if not is_watched:
            return node
        node.func = self._probe("callee", key, node.func)
        return self._probe("result", key, node)

    def _sizes_in(self, node: ast.expr, *, even_fixed: bool) -> Any:
        if isinstance(node, ast.Tuple):
            node.elts = [self._sizes_in(each, even_fixed=even_fixed) for each in node.elts]
            return node
        if isinstance(node, ast.Starred) or (_is_fixed(node) and not even_fixed):
            return self.visit(node)
        return self._probe("size", self._key("size", node), self.visit(node))

    def visit_Attribute(self, node: ast.Attribute | ast.Subscript) -> ast.AST:
        key, name, root = self._key("value", node), _name_of(node), _root_of(node)
        is_plain = root in self._modules or conventions.OPTIONS.fits(root)
        if isinstance(node, ast.Attribute):
            is_own = _name_of(node.value) == "self" and name in self._stored
            is_plain = is_plain or is_own or name in _PLAIN_ATTRIBUTES
        self.generic_visit(node)
        if not isinstance(node.ctx, ast.Load):
            return node
        if is_plain or conventions.LENGTH.fits(name):
            return self._sized(node)
        is_item = isinstance(node, ast.Subscript) or _name_of(node.value) == "self"
        node.value = self._probe("holder", key, ast.Constant(is_item), node.value)
        return self._probe("result", key, node)

    visit_Subscript = visit_Attribute

    def visit_Name(self, node: ast.Name) -> ast.AST:
        return self._sized(node) if isinstance(node.ctx, ast.Load) else node

    def _sized(self, node: ast.expr) -> ast.expr:
        is_length = conventions.LENGTH.fits(name := _name_of(node)) and name != "len"
        return self._probe("size", self._key("size", node), node) if is_length else node


def _is_fixed(node: ast.expr) -> bool:
    """Whether the code or the data settles this number, so that no option can change it."""
    if isinstance(node, ast.Name):
        return node.id.isupper()
    whole = node.func if isinstance(node, ast.Call) else getattr(node, "value", None)
    is_measured = isinstance(whole, ast.expr) and _name_of(whole) in ("shape", "size", "len")
    return is_measured or isinstance(node, ast.Constant)


def _read(parameter: ast.arg) -> ast.expr:
    return ast.copy_location(ast.Name(parameter.arg, ast.Load()), parameter)


def _name_of(node: ast.expr) -> str:
    if isinstance(node, ast.Subscript):
        key = node.slice.value if isinstance(node.slice, ast.Constant) else ""
        return key if isinstance(key, str) else ""
    return node.attr if isinstance(node, ast.Attribute) else getattr(node, "id", "")


def _root_of(node: ast.expr) -> str:
    while isinstance(node, ast.Attribute | ast.Subscript):
        node = node.value
    return getattr(node, "id", "")
