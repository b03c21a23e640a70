"""The syntax behind a site. A file is indexed once, so that no question costs its length."""

from __future__ import annotations

import ast
import linecache
import warnings
from bisect import bisect_left, bisect_right
from collections import defaultdict
from collections.abc import Iterator
from functools import lru_cache
from itertools import pairwise
from operator import attrgetter, itemgetter
from types import SimpleNamespace
from typing import Any

from executing import Source
from executing.executing import NodeFinder  # type: ignore[attr-defined]

from runtime_guard._core.signals import tolerating
from runtime_guard._core.sites import Site

MASKS = (ast.Compare, ast.Call, ast.UnaryOp)

_SCOPES = (ast.FunctionDef, ast.AsyncFunctionDef, ast.Module)
_STEPS = (ast.Assign, ast.AugAssign, ast.Expr, ast.Return)
_LINE = attrgetter("lineno")
_sources: dict[str, tuple[list[str], Source]] = {}


class Body:
    """The simple statements of one function or module, and what they give to each name."""

    def __init__(self, scope: ast.AST) -> None:
        nodes = list(_walk_scope(scope))
        self._steps = sorted((node for node in nodes if isinstance(node, _STEPS)), key=_LINE)
        self._writes: defaultdict[str, list[tuple[int, ast.AST]]] = defaultdict(list)
        writes = sorted((write for node in nodes for write in _writes(node)), key=itemgetter(0))
        for line, name, value in writes:
            self._writes[name].append((line, value))
        self.masks = frozenset(name for _, name, value in writes if isinstance(value, MASKS))

    def steps_after(self, line: int, reach: int) -> list[ast.stmt]:
        first, end = (bisect_right(self._steps, n, key=_LINE) for n in (line, line + reach))
        return [*self._steps[first:end]]

    def values_before(self, name: str, line: int, most: int) -> list[ast.AST]:
        """What a name was last given before a line, the latest first."""
        writes = self._writes.get(name, [])
        end = bisect_left(writes, line, key=itemgetter(0))
        return [value for _, value in reversed(writes[max(end - most, 0) : end])]


@lru_cache(maxsize=4096)
def enclosing(site: Site) -> tuple[ast.AST, ...]:
    """The site's expression, or else its statement, and the nodes around it out to the module."""
    source = _source_of(site)
    if source is None or (statement := _statement_at(source, site)) is None:
        return ()
    # `Source.executing` would do this too, but it swallows what a signal handler raises.
    with tolerating(Exception), warnings.catch_warnings():
        warnings.simplefilter("ignore")  # on Python 3.10 it compiles the file again
        frame: Any = SimpleNamespace(f_code=site.code, f_lineno=site.line)  # the real one is gone
        statements, tree = source.statements_at_line(site.line), source.tree
        assert tree is not None
        if node := NodeFinder(frame, statements, tree, site.offset, source).result:
            return tuple(_outwards(node))
    return tuple(_outwards(statement))


def body_around(path: tuple[ast.AST, ...]) -> Body:
    return _body(next(node for node in path if isinstance(node, _SCOPES)))


def handlers(site: Site) -> Iterator[ast.ExceptHandler]:
    """The `except` blocks around a site, within its function, that do not end by raising."""
    source = _source_of(site)
    for child, node in pairwise(_outwards(_statement_at(source, site) if source else None)):
        if isinstance(node, _SCOPES):
            return
        if isinstance(node, ast.Try) and child in node.body:
            yield from (h for h in node.handlers if not isinstance(h.body[-1], ast.Raise))


def targets(statement: ast.AST) -> set[str]:
    written = getattr(statement, "targets", None) or [getattr(statement, "target", None)]
    if isinstance(statement, ast.Expr) and isinstance(statement.value, ast.Call):
        written = [statement.value.func]  # `x.div_(n)` writes to `x`
    found = (node for target in written if target for node in ast.walk(target))
    return {node.id for node in found if isinstance(node, ast.Name)} - {"self", "torch"}


def called(call: ast.Call) -> str:
    return getattr(call.func, "attr", None) or getattr(call.func, "id", "")


_body = lru_cache(maxsize=256)(Body)


def _source_of(site: Site) -> Source | None:
    lines = linecache.getlines(site.filename)
    known = _sources.get(site.filename)
    if lines and (known is None or known[0] is not lines):
        with tolerating(RecursionError), warnings.catch_warnings():
            warnings.simplefilter("ignore")  # Python has already warned about this file
            _sources[site.filename] = known = lines, Source(site.filename, lines)
    return known[1] if known and known[0] is lines else None


def _statement_at(source: Source, site: Site) -> ast.AST | None:
    """Of several on the line, as in `try: step()`, the last that begins before the site."""
    line, column, _, _ = site.position
    start = attrgetter("lineno", "col_offset")
    found = source.statements_at_line(line)
    before = [node for node in found if column is None or start(node) <= (line, column)]
    return max(before, key=start, default=None)


def _outwards(node: ast.AST | None) -> Iterator[ast.AST]:
    while node is not None:
        yield node
        node = getattr(node, "parent", None)


def _writes(node: ast.AST) -> Iterator[tuple[int, str, ast.AST]]:
    if (
        isinstance(node, ast.Assign)
        and isinstance(node.targets[0], ast.Tuple)
        and isinstance(node.value, ast.Tuple)
    ):
        for target, value in zip(node.targets[0].elts, node.value.elts, strict=False):
            yield node.lineno, getattr(target, "id", ""), value
    elif isinstance(node, (ast.Assign, ast.AugAssign, ast.AnnAssign)) and node.value:
        yield from ((node.lineno, name, node.value) for name in targets(node))
    elif isinstance(node, ast.Call) and called(node) in ("append", "extend"):
        holder = getattr(node.func, "value", None)
        if isinstance(holder, ast.Name):
            yield node.lineno, holder.id, node


def _walk_scope(scope: ast.AST) -> Iterator[ast.AST]:
    pending = list(ast.iter_child_nodes(scope))
    while pending:
        node = pending.pop()
        if not isinstance(node, (*_SCOPES, ast.ClassDef)):
            yield node
            pending += ast.iter_child_nodes(node)
