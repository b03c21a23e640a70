"""What is written around a node."""

from __future__ import annotations

from tensorlint import ir


def enclosing(source: ir.Source, node: ir.Node) -> list[ir.Node]:
    """The nodes around `node`, outermost first."""
    path: list[ir.Node] = []
    inside: list[ir.Node] = list(source.body)
    while True:
        around = (child for child in inside if _start(child) <= node.start < child.end)
        found = next(around, node)
        if found is node:
            return path
        path.append(found)
        inside = ir.children(found)


def _start(node: ir.Node) -> int:
    decorators = getattr(node, "decorators", ())
    return min(node.start, decorators[0].start) if decorators else node.start
