"""Which bindings of a variable can reach which of its reads. Both answers err towards more."""

from __future__ import annotations

from bisect import bisect_left

from tensorlint import ir
from tensorlint.rules._fixes.scopes import Scopes, Uses


def reads_after(node: ir.Node, uses: Uses, scopes: Scopes) -> list[ir.Expr]:
    """The reads that may see what the variable holds once the statement of `node` has run."""
    if scopes.scope[node] is not uses.scope or isinstance(uses.scope, ir.Comprehension):
        return uses.reads
    statement = next(n for n in (node, *scopes.around(node)) if _is_statement(n))
    start = node.end if hasattr(statement, "body") else statement.end
    end = None
    loops = _loops_around(node, scopes)
    if not any(isinstance(outer, ir.Try) for outer in scopes.around(node)):
        end = _next_rebinding(statement, uses, scopes)
    if end is not None and loops and any(start <= jump < end for jump in _jumps(loops[-1])):
        end = None
    if end is None and loops:
        start = loops[-1].start
    elif any(isinstance(outer, ir.NamedExpr) for outer in scopes.around(node)):
        start = statement.start
    found = uses.reads[_index(uses.reads, start) : end and _index(uses.reads, end)]
    return [*found, *uses.reads_elsewhere]


def bindings_before(read: ir.Name, scopes: Scopes) -> list[ir.Node]:
    """The bindings whose value this read may get."""
    uses = scopes.uses(read)
    if scopes.scope[read] is not uses.scope or isinstance(uses.scope, ir.Comprehension):
        return uses.bindings
    loops = _loops_around(read, scopes)
    found = list(uses.bindings_elsewhere)
    for index in reversed(range(_index(uses.bindings, read.start))):
        binding = uses.bindings[index]
        statement = scopes.parent[binding]
        if isinstance(statement, ir.Assign) and statement.end > read.start:
            continue  # the read is on its right side
        found.append(binding)
        if _surely_binds(binding, uses, scopes) and statement is not None:
            if read.start < scopes.suite(statement)[1]:
                loops = [loop for loop in loops if loop.start > binding.start]
                break
    if loops:
        first, last = (_index(uses.bindings, edge) for edge in (loops[-1].start, loops[-1].end))
        found += uses.bindings[first:last]
    return found


def _next_rebinding(statement: ir.Node, uses: Uses, scopes: Scopes) -> int | None:
    """Where a later statement of the same block has replaced the value."""
    if hasattr(statement, "body") or isinstance(statement, ir.Parameter):
        return None
    suite = scopes.suite(statement)
    for index in range(_index(uses.bindings, statement.end), len(uses.bindings)):
        binding = uses.bindings[index]
        later = scopes.parent[binding]
        if binding.start > suite[1]:
            break
        if later and _surely_binds(binding, uses, scopes) and scopes.suite(later) == suite:
            return later.end
    return None


def _surely_binds(binding: ir.Node, uses: Uses, scopes: Scopes) -> bool:
    statement = scopes.parent[binding]
    is_plain = isinstance(statement, ir.Assign) and statement.value is not None
    return is_plain and scopes.scope[binding] is uses.scope


def _loops_around(node: ir.Node, scopes: Scopes) -> list[ir.Node]:
    """Those of the same scope, innermost first."""
    return [
        outer
        for outer in scopes.around(node)
        if isinstance(outer, ir.For | ir.While) and scopes.scope[outer] is scopes.scope[node]
    ]


def _jumps(loop: ir.Node) -> list[int]:
    return [node.start for node in ir.walk(loop) if isinstance(node, ir.Jump)]


def _is_statement(node: ir.Node) -> bool:
    return isinstance(node, ir.Stmt | ir.Parameter)


def _index(nodes: list[ir.Node] | list[ir.Expr], offset: int) -> int:
    return bisect_left(nodes, offset, key=lambda node: node.start)
