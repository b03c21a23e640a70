"""What is written around a node."""

from __future__ import annotations

from collections.abc import Iterator

from tensorlint import ir
from tensorlint.events import Event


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


def code_around(event: Event) -> Iterator[ir.Node]:
    """Every node of the function, or else of the file, in which the event happened."""
    function = event.context.function
    roots = (function.node,) if function is not None else event.site.source.body
    return (node for root in roots for node in ir.walk(root))


def _start(node: ir.Node) -> int:
    decorators = getattr(node, "decorators", ())
    return min(node.start, decorators[0].start) if decorators else node.start
