"""Questions of intent that values cannot answer, put to the source around a site.

They are asked only once a check has something to report. Without source, the answer is no.
"""

from __future__ import annotations

import ast
import linecache
import warnings
from collections.abc import Callable, Iterator
from functools import lru_cache, partial
from itertools import pairwise
from typing import NamedTuple

from runtime_guard._core.facts import Origin
from runtime_guard._core.sites import Site

_SELECTING = frozenset({"where", "masked_fill", "masked_fill_", "masked_select"})
_CLEANING = frozenset({"nan_to_num", "nan_to_num_", "nanmean", "nansum", "nanmedian"})
_CLAMPING = frozenset({"clamp", "clamp_", "clip", "clip_", "clamp_min", "clamp_max", "clamp_min_"})
_SCOPES = (ast.FunctionDef, ast.AsyncFunctionDef, ast.Module)
_MASKS = (ast.Compare, ast.Call, ast.UnaryOp)
_ARITHMETIC = {ast.Add: "add", ast.Sub: "sub", ast.Mult: "mul", ast.Div: "div", ast.Pow: "pow"}
_REACH = 8  # lines within which a later statement still counts as tending a result


class _Use(NamedTuple):
    node: ast.AST
    holds: Callable[[ast.AST], bool]  # whether a part of the node is computed from the result
    masks: frozenset[str] | None = None  # names that may be masks; None in the site's statement

    @property
    def function(self) -> str:
        return _called(self.node) if isinstance(self.node, ast.Call) else ""

    @property
    def condition(self) -> ast.AST | None:
        """What chooses the elements, in `where`, `masked_fill` or `x[mask]`."""
        node = self.node
        if isinstance(node, ast.Call) and self.function in _SELECTING:
            position = int(_is_function(node) and self.function != "where")
            given = [*node.args[position:], *(keyword.value for keyword in node.keywords)]
            return next(iter(given), None)
        if not isinstance(node, ast.Subscript) or self.masks is None or not self.holds(node.value):
            return None
        if isinstance(node.slice, ast.Name):
            return node.slice if node.slice.id in self.masks else None
        tests = any(
            isinstance(n, (ast.Compare, ast.Call, ast.Invert)) for n in ast.walk(node.slice)
        )
        return node.slice if isinstance(node.slice, _MASKS) and tests else None


@lru_cache(maxsize=4096)
def discards_bad_values(site: Site, infinite_only: bool) -> bool:
    """Whether the result is at once given to `nan_to_num`, `where`, a mask or the like."""
    if any(use.function in _CLEANING or use.condition for use in _uses(site)):
        return True
    # Dividing by infinity gives a wrong zero, which leaves a later `clamp` nothing to mend.
    return infinite_only and any(
        use.function in _CLAMPING for use in _uses(site, through_divisors=False)
    )


@lru_cache(maxsize=4096)
def discards_overflow(site: Site) -> bool:
    """Whether the result is at once capped, or its infinite elements are replaced.

    An overflow can strike any element, so a padding mask or a lower bound does not help.
    """
    for use in _uses(site, through_divisors=False):
        node, condition = use.node, use.condition
        if isinstance(node, ast.Call) and use.function in _CLAMPING and not _is_floor(node):
            return True
        if isinstance(node, ast.Call) and use.function == "where":
            values = [*node.args, *(keyword.value for keyword in node.keywords), node.func]
            if any(use.holds(value) for value in values if value is not condition):
                return True
        elif use.function.startswith("nan_to_num") or (condition and use.holds(condition)):
            return True
    return False


@lru_cache(maxsize=4096)
def allows_wrapping(site: Site) -> bool:
    """Whether `where` drops the wrapped elements, or `% 256` and `& 0xFF` ask for them."""
    path = _enclosing(site)
    for node in ast.walk(path[0]) if path and site.position[1] is None else path:
        if isinstance(node, ast.BinOp) and isinstance(node.right, ast.Constant):
            operation = (type(node.op), node.right.value)
            if operation in ((ast.Mod, 256), (ast.BitAnd, 255)):
                return True
    operands = {n.id for n in ast.walk(path[0]) if isinstance(n, ast.Name)} if path else set()
    for use in _uses(site):
        # A mask made from wrapped values cannot tell which of them wrapped...
        if use.condition and not use.holds(use.condition):
            return True
        # ...except by comparing them with an operand, as in `total[total < a] = 255`.
        if isinstance(use.node, ast.Compare) and use.masks is not None:
            sides = [use.node.left, *use.node.comparators]
            if any(getattr(side, "id", "") in operands and not use.holds(side) for side in sides):
                return True
    return False


@lru_cache(maxsize=4096)
def is_caught(site: Site) -> bool:
    return any(_handlers(site))


@lru_cache(maxsize=4096)
def has_fallback(site: Site) -> bool:
    """Whether a handler ignores the error and gets the result another way."""
    return any(
        handler.name is None
        and any(
            isinstance(step, (ast.Assign, ast.Return))
            and step.value is not None
            and not isinstance(step.value, ast.Constant)
            for step in handler.body
        )
        for handler in _handlers(site)
    )


@lru_cache(maxsize=4096)
def takes_from(site: Site, source: Site, but_not: Origin | None = None) -> bool:
    """Whether an operand at `site` is computed from what `source` gave.

    With `but_not`, the operand must not also be computed from what that op gave.
    """
    path = _enclosing(site)
    if not path:
        return False
    scope = next(node for node in path if isinstance(node, _SCOPES))
    node = path[0]
    if site.position[1] is None and but_not:  # without columns, take the outermost arithmetic
        node = next((n for n in ast.walk(node) if isinstance(n, (ast.BinOp, ast.AugAssign))), node)
    operands: list[ast.AST] = [node]
    if isinstance(node, ast.BinOp):
        operands = [node.left, node.right]
    elif isinstance(node, ast.AugAssign):
        operands = [node.target, node.value]
    if any(isinstance(operand, ast.Constant) for operand in operands):
        return False
    operands, is_alone = [o for o in operands if _flows(o, scope, site, source)], len(operands) == 1
    if but_not is None or is_alone:
        return bool(operands)
    if site.position[1] is None and _covers(node, but_not.site):
        return any(_is_number_from(operand, source, but_not.op.family) for operand in operands)
    return any(not _flows(operand, scope, site, but_not.site, source) for operand in operands)


@lru_cache(maxsize=4096)
def has_weighted_operand(site: Site) -> bool:
    """Whether the statement at `site` subtracts a product, as in `loss - weight * bonus`."""
    path = _enclosing(site)
    for node in ast.walk(path[0]) if path else ():
        if isinstance(node, (ast.BinOp, ast.AugAssign)) and isinstance(node.op, ast.Sub):
            taken = node.right if isinstance(node, ast.BinOp) else node.value
            return isinstance(taken, ast.BinOp) and isinstance(taken.op, ast.Mult)
    return False


def _is_number_from(operand: ast.AST, source: Site, other_op: str) -> bool:
    """Without columns, only its form tells a number from the tensor that `other_op` made."""
    giving = {"item", "float", source.code.co_name}
    calls = {_called(node) for node in ast.walk(operand) if isinstance(node, ast.Call)}
    if _covers(operand, source) and not calls & giving:
        return False  # it merely shares a line with the source
    if isinstance(operand, ast.BinOp):
        return calls <= giving and _ARITHMETIC.get(type(operand.op), other_op) not in other_op
    return _called(operand) in giving if isinstance(operand, ast.Call) else False


def _flows(
    start: ast.AST, scope: ast.AST, site: Site, source: Site, skip: Site | None = None
) -> bool:
    """Follow names back through the scope's earlier assignments, looking for `source`."""
    writes = [(name, value) for name, value, line in _writes(scope) if line < site.line]
    pending, seen = [start], set()
    while pending:
        expression = pending.pop()
        if source.filename == site.filename and _covers(expression, source):
            return True
        if skip and skip.filename == site.filename and _covers(expression, skip):
            continue
        for node in ast.walk(expression):
            if isinstance(node, ast.Call) and _called(node) == source.code.co_name:
                return True
            if isinstance(node, ast.Name) and node.id not in seen:
                seen.add(node.id)
                pending += [value for name, value in writes if name == node.id]
    return False


def _writes(scope: ast.AST) -> Iterator[tuple[str, ast.AST, int]]:
    for node in _walk_scope(scope):
        if (
            isinstance(node, ast.Assign)
            and isinstance(node.targets[0], ast.Tuple)
            and isinstance(node.value, ast.Tuple)
        ):
            for target, value in zip(node.targets[0].elts, node.value.elts, strict=False):
                yield getattr(target, "id", ""), value, node.lineno
        elif isinstance(node, (ast.Assign, ast.AugAssign, ast.AnnAssign)) and node.value:
            yield from ((name, node.value, node.lineno) for name in _targets(node))
        elif isinstance(node, ast.Call) and _called(node) in ("append", "extend"):
            holder = getattr(node.func, "value", None)
            if isinstance(holder, ast.Name):
                yield holder.id, node, node.lineno


def _uses(site: Site, through_divisors: bool = True) -> Iterator[_Use]:
    """The expressions that take a site's result, in its statement and in the next few."""
    path = _enclosing(site)
    statement = next((node for node in path if isinstance(node, ast.stmt)), None)
    if statement is None:
        return
    if site.position[1] is None:
        yield from (_Use(node, _computes) for node in ast.walk(statement))
    else:
        for node in path[1 : path.index(statement)]:
            if not through_divisors and _divisor(node) in path:
                return
            yield _Use(node, path.__contains__)
    names = _targets(statement)
    scope = next(node for node in path if isinstance(node, _SCOPES))
    later = [
        node
        for node in _walk_scope(scope)
        if isinstance(node, (ast.Assign, ast.AugAssign, ast.Expr, ast.Return))
        and 0 < node.lineno - (statement.end_lineno or 0) <= _REACH
    ]
    masks = frozenset(name for name, value, _ in _writes(scope) if isinstance(value, _MASKS))
    for step in sorted(later, key=lambda node: node.lineno):
        holds = partial(_mentions, names=names)
        yield from (_Use(node, holds, masks) for node in _takers(step, names, through_divisors))
        if _mentions(step, names) and (through_divisors or not _only_divides(step, names)):
            names = names | _targets(step)


def _takers(step: ast.AST, names: set[str], through_divisors: bool) -> Iterator[ast.AST]:
    for node in ast.walk(step):
        if _mentions(node, names) and (through_divisors or not _only_divides(node, names)):
            yield node


def _computes(tree: ast.AST) -> bool:
    return any(isinstance(node, (ast.BinOp, ast.Call)) for node in ast.walk(tree))


def _divisor(node: ast.AST) -> ast.AST | None:
    return node.right if isinstance(node, ast.BinOp) and isinstance(node.op, ast.Div) else None


def _only_divides(node: ast.AST, names: set[str]) -> bool:
    if isinstance(node, ast.Name):
        return node.id not in names
    parts = (part for part in ast.iter_child_nodes(node) if part is not _divisor(node))
    return all(_only_divides(part, names) for part in parts)


def _is_floor(call: ast.Call) -> bool:
    """Whether a clamp only keeps values from being small, as `clamp(min=eps)` does."""
    bounds = call.args[1:] if _is_function(call) else call.args
    bounds = [*bounds, *(keyword.value for keyword in call.keywords)]
    if len(bounds) != 1 or "max" in _called(call) or any(k.arg == "max" for k in call.keywords):
        return False
    return isinstance(bounds[0], ast.Constant) or "eps" in ast.unparse(bounds[0]).lower()


def _is_function(call: ast.Call) -> bool:
    """`torch.f(x, ...)`, as against `x.f(...)`."""
    return isinstance(call.func, ast.Name) or ast.unparse(call.func).rpartition(".")[0] == "torch"


def _targets(statement: ast.AST) -> set[str]:
    targets = getattr(statement, "targets", None) or [getattr(statement, "target", None)]
    if isinstance(statement, ast.Expr) and isinstance(statement.value, ast.Call):
        targets = [statement.value.func]  # `x.div_(n)` writes to `x`
    found = (node for target in targets if target for node in ast.walk(target))
    return {node.id for node in found if isinstance(node, ast.Name)} - {"self", "torch"}


def _mentions(tree: ast.AST, names: set[str]) -> bool:
    return any(isinstance(node, ast.Name) and node.id in names for node in ast.walk(tree))


def _called(call: ast.Call) -> str:
    return getattr(call.func, "attr", None) or getattr(call.func, "id", "")


def _handlers(site: Site) -> Iterator[ast.ExceptHandler]:
    path = _enclosing(site)
    for child, node in pairwise(path):
        if isinstance(node, _SCOPES):
            return
        if isinstance(node, ast.Try) and child in node.body:
            yield from (h for h in node.handlers if not isinstance(h.body[-1], ast.Raise))


def _walk_scope(scope: ast.AST) -> Iterator[ast.AST]:
    pending = list(ast.iter_child_nodes(scope))
    while pending:
        node = pending.pop()
        if not isinstance(node, (*_SCOPES, ast.ClassDef)):
            yield node
            pending += ast.iter_child_nodes(node)


def _enclosing(site: Site) -> list[ast.AST]:
    """The nodes around a site, from the innermost out to the module."""
    node = _parse("".join(linecache.getlines(site.filename)))
    path: list[ast.AST] = []
    while node is not None:
        path.append(node)
        inner = (child for child in ast.iter_child_nodes(node) if _covers(child, site))
        node = next(inner, None)
        if site.position[1] is None and isinstance(node, ast.expr):
            break  # Python 3.10 knows only the line, so the statement has to do
    return path[::-1] if len(path) > 1 else []


def _covers(node: ast.AST, site: Site) -> bool:
    if not isinstance(node, (ast.expr, ast.stmt, ast.excepthandler, ast.keyword)):
        return any(_covers(child, site) for child in ast.iter_child_nodes(node))
    line, column, end_line, end_column = site.position
    if column is None or end_column is None:
        return node.lineno <= line <= (node.end_lineno or 0)
    end = (node.end_lineno or 0, node.end_col_offset or 0)
    return (node.lineno, node.col_offset) <= (line, column) and (end_line, end_column) <= end


@lru_cache(maxsize=16)
def _parse(text: str) -> ast.AST | None:
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # Python has already warned about this file
            return ast.parse(text)
    except (SyntaxError, ValueError, RecursionError):
        return None
