"""Whether the code around a name shows that its author allowed for other releases of torch."""

from __future__ import annotations

import re

from tensorlint import ir
from tensorlint.rules._queries.nesting import enclosing

_ASKS_RELEASE = re.compile(
    r"(?i:version|\bver\b|_ver\b|(torch|pt|vision)\w*?(_[gl][et]_|greater|less|least|older|newer|\d))"
    r"|(?i:legacy|TYPE_CHECKING)|\b(has|get)attr\(\s*(torch|nn\b|F\b)|\bdir\(|\bsignature\("
)
_ASKS_FEATURE = re.compile(r"(?i:(?<![a-z])(has|have|supports?|supported|available)(?![a-z]))")
_CATCHES = re.compile(r"Exception|(Attribute|Import|ModuleNotFound|Type|Runtime)Error")
_CATCHES_ABSENCE = re.compile(r"(Attribute|Import|ModuleNotFound|Type)Error")
_LONGEST_PROBE = 3  # statements; a longer `try` that catches everything only logs a crash


def is_guarded(source: ir.Source, node: ir.Node, name: str, *, loosely: bool = False) -> bool:
    """`loosely`: any `try`, or any question about what is available, counts too."""
    quoted = re.compile(rf"""["']{re.escape(name)}["']""")

    def asks(test: ir.Node) -> bool:
        text = source.text_of(test)
        if loosely and _ASKS_FEATURE.search(text.replace("cuda.is_available", "")):
            return True
        return bool(_ASKS_RELEASE.search(text) or quoted.search(text))

    path = enclosing(source, node)
    for around in path:
        if isinstance(around, ir.If | ir.IfExp | ir.While) and asks(around.test):
            return True
        if isinstance(around, ir.BoolOp) and any(map(asks, around.values)):
            return True
        if isinstance(around, ir.Try) and _probes(source, around, node, loosely=loosely):
            return True
        if isinstance(around, ir.FunctionDef):
            earlier = (s for s in around.body if s.end <= node.start and isinstance(s, ir.If))
            if any(_returns(check) and asks(check.test) for check in earlier):
                return True
    # A default that the next statement replaces where the release allows.
    if path and isinstance(path[-1], ir.Assign) and path[-1].value is node:
        siblings = ir.children(path[-2]) if len(path) > 1 else source.body
        following = next((each for each in siblings if each.start >= path[-1].end), None)
        return isinstance(following, ir.If) and asks(following.test)
    return False


def _returns(check: ir.If) -> bool:
    return bool(check.body) and isinstance(check.body[-1], ir.Return)


def _probes(source: ir.Source, attempt: ir.Try, node: ir.Node, *, loosely: bool) -> bool:
    is_short = len(attempt.body) <= _LONGEST_PROBE
    for handler in attempt.handlers:
        caught = "Exception" if handler.exception is None else source.text_of(handler.exception)
        if _CATCHES_ABSENCE.search(caught) or (is_short and loosely and _CATCHES.search(caught)):
            return node.start < attempt.handlers[-1].end
        # A fallback, as opposed to a handler that only reports the error.
        if is_short and _CATCHES.search(caught) and any(map(_is_fallback, handler.body)):
            return "torch" in source.text_of(handler) or node.start > handler.start
    return False


def _is_fallback(statement: ir.Stmt) -> bool:
    return isinstance(statement, ir.Assign | ir.Import | ir.ImportFrom | ir.Return)
