"""Finding an operand in the source, and the splices that fixes are made of."""

from __future__ import annotations

import re

from tensorlint import ir
from tensorlint.events import Applied, Failed
from tensorlint.facts.lineage import Site
from tensorlint.facts.values import Value
from tensorlint.rules._core.report import Remedy, Splice
from tensorlint.rules._core.review import values_in

_UP_TO_OPENING = re.compile(r"(?:[^(#]|#[^\r\n]*[\r\n])*\(")
_PRIMARY = (ir.Name, ir.Attribute, ir.Call, ir.Subscript)


def written_operands(event: Applied | Failed) -> list[tuple[ir.Expr, Value]]:
    """Each argument with the expression that gave it; empty where they cannot be paired."""
    node, given = event.site.node, event.arguments
    nodes: list[ir.Expr] = []
    if isinstance(node, ir.BinOp):
        nodes = [node.left, node.right]
    elif isinstance(node, ir.AugAssign):
        nodes = [node.target, node.value]
    elif isinstance(node, ir.UnaryOp):
        nodes = [node.operand]
    elif isinstance(node, ir.Compare):
        nodes = [node.left, *node.comparators]
    elif isinstance(node, ir.Subscript):
        nodes = [node.value, node.index]
    elif isinstance(node, ir.Call) and not any(isinstance(a, ir.Starred) for a in node.args):
        nodes = list(node.args)
        if event.name.endswith("__") and "__call__" not in event.name:
            return []  # an operator that a builtin such as `sum` applied
        if isinstance(node.func, ir.Attribute) and len(given.positional) == len(nodes) + 1:
            nodes.insert(0, node.func.value)
    if len(nodes) != len(given.positional):
        return []
    pairs = list(zip(nodes, given.positional, strict=True))
    for keyword in node.keywords if isinstance(node, ir.Call) else ():
        if keyword.name is not None and keyword.name in given.keywords:
            pairs.append((keyword.value, given.keywords[keyword.name]))
    return pairs


def operand_node(event: Applied | Failed, operand: Value) -> ir.Expr | None:
    """The expression that is the operand itself, not a list that holds it."""
    for node, value in written_operands(event):
        if value is operand or (value.cell is not None and value.cell is operand.cell):
            return node
        if [v for v in getattr(value, "options", ()) if v is operand]:
            return node
    return None


def holder_node(event: Applied | Failed, operand: Value) -> tuple[ir.Expr, Value] | None:
    """The argument that is, or holds, the operand."""
    for node, value in written_operands(event):
        if any(inner is operand or inner.origin is operand.origin for inner in values_in(value)):
            return node, value
    return None


def suffix(node: ir.Expr, text: str) -> tuple[Splice, ...]:
    """Call a method on an expression, in parentheses where it needs them."""
    if isinstance(node, _PRIMARY):
        return (Splice(node.end, node.end, text),)
    return (Splice(node.start, node.start, "("), Splice(node.end, node.end, f"){text}"))


def add_method(
    site: Site, node: ir.Expr | None, call: str, *, is_safe: bool = False
) -> Remedy | None:
    if node is None or (isinstance(site.node, ir.AugAssign) and node is site.node.target):
        return None
    return Remedy(site.source, f"add `{call}`", suffix(node, call), is_safe)


def add_keyword(source: ir.Source, call: ir.Call, keyword: str) -> Splice | None:
    given = (*call.args, *call.keywords)
    if not given:
        return Splice(call.end - 1, call.end - 1, keyword)
    last = max(given, key=lambda node: node.end)
    if last.end == call.end:
        return None  # a lone generator, whose parentheses are the call's
    tail = source.text[last.end : call.end - 1]
    if ")" in tail:  # the last argument is in parentheses
        return (
            None
            if "#" in tail or "," in tail
            else Splice(call.end - 1, call.end - 1, f", {keyword}")
        )
    return Splice(last.end, last.end, f", {keyword}")


def after_opening(source: ir.Source, call: ir.Call) -> int:
    """Where the call's arguments may begin."""
    opening = _UP_TO_OPENING.match(source.text, call.func.end)
    assert opening is not None
    return opening.end()


def rename_method(call: ir.Node, name: str) -> Splice | None:
    if isinstance(call, ir.Call) and isinstance(call.func, ir.Attribute):
        return Splice(call.func.end - len(call.func.attr), call.func.end, name)
    return None


def dotted_text(source: ir.Source, node: ir.Node | None) -> str | None:
    """The text of `a` or `a.b.c`, which can be written again without side effects."""
    inner = node
    while isinstance(inner, ir.Attribute):
        inner = inner.value
    text = source.text_of(node) if node is not None and isinstance(inner, ir.Name) else None
    return text if text and "\n" not in text else None
