"""Splices that add a statement on a line of its own."""

from __future__ import annotations

import re

from tensorlint import ir
from tensorlint.rules._core.report import Splice
from tensorlint.rules._queries.nesting import enclosing

_REST_OF_LINE = re.compile(r"[ \t]*(#[^\r\n]*)?(?=[\r\n]|\Z)")


def line_before(source: ir.Source, node: ir.Node, statement: str) -> Splice | None:
    decorators = getattr(node, "decorators", ())
    start = source.text.rindex("@", 0, decorators[0].start) if decorators else node.start
    indent = _indent(source, start)
    if indent is None:
        return None
    return Splice(start, start, f"{statement}{_newline(source)}{indent}")


def line_after(source: ir.Source, node: ir.Node, statement: str) -> Splice | None:
    """After the statement of which `node` is the whole value."""
    node = enclosing(source, node)[-1]
    if not isinstance(node, ir.ExprStmt | ir.Assign):
        return None
    indent, rest = _indent(source, node.start), _REST_OF_LINE.match(source.text, node.end)
    if indent is None or rest is None:
        return None
    return Splice(rest.end(), rest.end(), f"{_newline(source)}{indent}{statement}")


def _indent(source: ir.Source, start: int) -> str | None:
    """None unless the code at `start` begins its line."""
    lead = source.text[start - source.position(start)[1] + 1 : start]
    return None if lead.strip() else lead


def _newline(source: ir.Source) -> str:
    return "\r\n" if "\r\n" in source.text else "\n"
