"""Questions of intent that values cannot answer, put to the source around a site.

They are asked only once a check has something to report. Without source, the answer is no.
"""

from __future__ import annotations

import ast
from collections.abc import Callable, Iterator
from functools import lru_cache, partial
from itertools import islice
from typing import NamedTuple

from runtime_guard._checks.expressions import (
    MASKS,
    body_around,
    called,
    enclosing,
    handlers,
    targets,
)
from runtime_guard._core.facts import Origin
from runtime_guard._core.sites import Site, site_of

_SELECTING = frozenset({"where", "masked_fill", "masked_fill_", "masked_select"})
_CLEANING = frozenset({"nan_to_num", "nan_to_num_", "nanmean", "nansum", "nanmedian"})
_CLAMPING = frozenset({"clamp", "clamp_", "clip", "clip_", "clamp_min", "clamp_max", "clamp_min_"})
# Found in place of an expression that could not be told, as in an `assert` that pytest rewrote.
_UNPLACED = (ast.Assert, ast.Assign, ast.Expr, ast.Return)
# Not `>>`, which rescales an accumulator, nor `&` and `|`, which also combine masks.
_ON_BITS = (ast.BitXor, ast.LShift)
_STORING = ("append", "appendleft", "extend", "insert", "update", "add")
_REACH = 8  # lines within which a later statement still counts as tending a result
_MOST_WRITES = 8  # earlier values of one name, and
_MOST_FOLLOWED = 64  # of all names together, that are searched for a value that left torch


class _Use(NamedTuple):
    node: ast.AST
    holds: Callable[[ast.AST], bool]  # whether a part of the node is computed from the result
    masks: frozenset[str] | None = None  # names that may be masks; None in the site's statement

    @property
    def function(self) -> str:
        return called(self.node) if isinstance(self.node, ast.Call) else ""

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
        return node.slice if isinstance(node.slice, MASKS) and tests else None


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
    path = enclosing(site)
    for node in ast.walk(path[0]) if path and isinstance(path[0], _UNPLACED) else path:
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
def handles_bits(site: Site) -> bool:
    """Whether the site's statement, or one soon after that takes its result, works on bits."""
    statement = next((node for node in enclosing(site) if isinstance(node, ast.stmt)), None)
    nodes = [*(ast.walk(statement) if statement else ()), *(use.node for use in _uses(site))]
    return any(isinstance(getattr(node, "op", None), _ON_BITS) for node in nodes)


@lru_cache(maxsize=4096)
def is_caught(site: Site) -> bool:
    return any(handlers(site))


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
        for handler in handlers(site)
    )


@lru_cache(maxsize=4096)
def takes_from(site: Site, source: Site, but_not: Origin | None = None) -> bool:
    """Whether an operand at `site` is computed from what `source` gave.

    With `but_not`, the operand must not also be computed from what that op gave.
    """
    path = enclosing(site)
    if not path:
        return False
    node = path[0]
    operands: list[ast.AST] = [node]
    if isinstance(node, ast.BinOp):
        operands = [node.left, node.right]
    elif isinstance(node, ast.AugAssign):
        operands = [node.target, node.value]
    if any(isinstance(operand, ast.Constant) for operand in operands):
        return False
    flowing = [operand for operand in operands if _flows(operand, site, source)]
    if but_not is None or len(operands) == 1:
        return bool(flowing)
    return any(not _flows(operand, site, but_not.site, source) for operand in flowing)


@lru_cache(maxsize=4096)
def has_weighted_operand(site: Site) -> bool:
    """Whether the statement at `site` subtracts a product, as in `loss - weight * bonus`."""
    path = enclosing(site)
    for node in ast.walk(path[0]) if path else ():
        if isinstance(node, (ast.BinOp, ast.AugAssign)) and isinstance(node.op, ast.Sub):
            taken = node.right if isinstance(node, ast.BinOp) else node.value
            return isinstance(taken, ast.BinOp) and isinstance(taken.op, ast.Mult)
    return False


@lru_cache(maxsize=4096)
def callee(site: Site) -> str:
    """The last name of what the site calls."""
    call = _call_at(site)
    return called(call) if call else ""


@lru_cache(maxsize=4096)
def omits(site: Site, position: int, keyword: str) -> bool:
    """Whether the call at a site leaves an argument to its default."""
    call = _call_at(site)
    if call is None or len(call.args) > position:
        return False
    is_starred = any(isinstance(argument, ast.Starred) for argument in call.args)
    return not is_starred and all(given.arg not in (keyword, None) for given in call.keywords)


def is_discarded(site: Site) -> bool:
    path = enclosing(site)
    return len(path) > 1 and isinstance(path[0], ast.Call) and isinstance(path[1], ast.Expr)


@lru_cache(maxsize=4096)
def turns_gradients_off(site: Site) -> bool:
    """Whether `no_grad` or `inference_mode` is written around a site, within its function."""
    for node in enclosing(site):
        managers = [item.context_expr for item in getattr(node, "items", ())]
        for manager in (*managers, *getattr(node, "decorator_list", ())):
            if not _names_in(manager).isdisjoint(("no_grad", "inference_mode")):
                return True
        if isinstance(node, ast.FunctionDef):
            break
    return False


@lru_cache(maxsize=4096)
def words_of_statement(site: Site) -> frozenset[str]:
    return _names_in(next((n for n in enclosing(site) if isinstance(n, ast.stmt)), None))


@lru_cache(maxsize=4096)
def words_around(site: Site) -> frozenset[str]:
    """The names in the site's function or outermost statement, and of what it is defined in."""
    path = [node for node in enclosing(site) if not isinstance(node, ast.Module)]
    scope = next((n for n in path if isinstance(n, ast.FunctionDef)), path[-1] if path else None)
    return _names_in(scope) | {node.name for node in path if hasattr(node, "name") and node.name}


def storing(site: Site) -> Site | None:
    """Where the site's function puts its result, or the loss that it takes, in a container."""
    path = enclosing(site)
    statement = next((node for node in path if isinstance(node, ast.stmt)), None)
    if statement is None:
        return None
    scope = next(node for node in path if isinstance(node, (ast.FunctionDef, ast.Module)))
    names = targets(statement)
    for node in ast.walk(scope):
        is_item = isinstance(node, ast.Assign) and isinstance(node.targets[0], ast.Subscript)
        if isinstance(node, ast.Call) and called(node) in _STORING:
            values = node.args
        elif isinstance(node, ast.Assign) and is_item:
            values = [node.value]
        else:
            continue
        if any(_holds(value, names, path[0]) for value in values):
            return site_of(site.code, node)
    return None


def _holds(value: ast.AST | None, names: set[str], expression: ast.AST) -> bool:
    parts = getattr(value, "elts", None) or getattr(value, "values", ())
    is_it = value is expression or (isinstance(value, ast.Name) and value.id in names)
    return is_it or any(_holds(part, names, expression) for part in parts)


def _call_at(site: Site) -> ast.Call | None:
    node = next(iter(enclosing(site)), None)
    return node if isinstance(node, ast.Call) else None


def _names_in(tree: ast.AST | None) -> frozenset[str]:
    nodes = ast.walk(tree) if tree else ()
    return frozenset(
        name for n in nodes if (name := getattr(n, "id", "") or getattr(n, "attr", ""))
    )


def _flows(operand: ast.AST, site: Site, source: Site, skip: Site | None = None) -> bool:
    """Whether the operand is computed from what `source` gave, other than by way of `skip`."""
    nodes, functions = _ancestry(operand, site, skip)
    return source.code.co_name in functions or not nodes.isdisjoint(enclosing(source)[:1])


@lru_cache(maxsize=256)
def _ancestry(start: ast.AST, site: Site, skip: Site | None) -> tuple[set[ast.AST], set[str]]:
    """The nodes and the called names behind an expression, by way of earlier assignments."""
    body = body_around(enclosing(site))
    skipped = enclosing(skip)[:1] if skip else ()
    nodes: set[ast.AST] = set()
    functions, names, pending = set(), set(), [start]
    for expression in islice(pending, _MOST_FOLLOWED):
        parts = list(ast.walk(expression))
        nodes.update(parts)
        if any(node in parts for node in skipped):
            continue
        for node in parts:
            if isinstance(node, ast.Call):
                functions.add(called(node))
            elif isinstance(node, ast.Name) and node.id not in names:
                names.add(node.id)
                pending += body.values_before(node.id, site.line, _MOST_WRITES)
    return nodes, functions


def _uses(site: Site, through_divisors: bool = True) -> Iterator[_Use]:
    """The expressions that take a site's result, in its statement and in the next few."""
    path = enclosing(site)
    statement = next((node for node in path if isinstance(node, ast.stmt)), None)
    if statement is None:
        return
    if isinstance(path[0], _UNPLACED):
        yield from (_Use(node, _computes) for node in ast.walk(statement))
    for node in path[1 : path.index(statement)]:
        if not through_divisors and _divisor(node) in path:
            return
        yield _Use(node, path.__contains__)
    names, body = targets(statement), body_around(path)
    for step in body.steps_after(statement.end_lineno or 0, _REACH):
        holds = partial(_mentions, names=names)
        yield from (
            _Use(node, holds, body.masks) for node in _takers(step, names, through_divisors)
        )
        if _mentions(step, names) and (through_divisors or not _only_divides(step, names)):
            names = names | targets(step)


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
    if len(bounds) != 1 or "max" in called(call) or any(k.arg == "max" for k in call.keywords):
        return False
    return isinstance(bounds[0], ast.Constant) or "eps" in ast.unparse(bounds[0]).lower()


def _is_function(call: ast.Call) -> bool:
    """`torch.f(x, ...)`, as against `x.f(...)`."""
    return isinstance(call.func, ast.Name) or ast.unparse(call.func).rpartition(".")[0] == "torch"


def _mentions(tree: ast.AST, names: set[str]) -> bool:
    return any(isinstance(node, ast.Name) and node.id in names for node in ast.walk(tree))
