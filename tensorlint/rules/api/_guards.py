"""Whether the code around a name shows that its author allowed for other releases of torch."""

from __future__ import annotations

from tensorlint import conventions, ir
from tensorlint.mentions import calls_in, dotted_name, last_name, names_in
from tensorlint.rules._queries.nesting import enclosing

_ABSENCES = frozenset({"AttributeError", "ImportError", "ModuleNotFoundError", "TypeError"})
_FAILURES = frozenset({"Exception", "BaseException", "RuntimeError"})
_LONGEST_PROBE = 3  # statements; a longer `try` that catches everything only logs a crash


def is_guarded(source: ir.Source, node: ir.Node, name: str, *, loosely: bool = False) -> bool:
    """`loosely`: any `try`, or any question about what is available, counts too."""

    def asks(test: ir.Node) -> bool:
        names = list(names_in(test))
        if loosely and _asks_for_a_feature(test):
            return True
        is_quoted = any(getattr(part, "value", None) == name for part in ir.walk(test))
        return is_quoted or any(map(conventions.asks_release, names)) or _inspects_torch(test)

    path = enclosing(source, node)
    for around in path:
        if isinstance(around, ir.If | ir.IfExp | ir.While) and asks(around.test):
            return True
        if isinstance(around, ir.BoolOp) and any(map(asks, around.values)):
            return True
        if isinstance(around, ir.Try) and _probes(around, node, loosely=loosely):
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


def _asks_for_a_feature(test: ir.Node) -> bool:
    about_gpu = sum(dotted_name(call.func).endswith("cuda.is_available") for call in calls_in(test))
    return sum(map(conventions.ASKS_FEATURE.fits, names_in(test))) > about_gpu


def _inspects_torch(test: ir.Node) -> bool:
    for call in calls_in(test):
        function, first = last_name(call.func), dotted_name(call.args[0]) if call.args else ""
        is_of_torch = first.partition(".")[0] in ("torch", "torchvision", "nn", "F")
        if function in ("dir", "signature") or (function in ("hasattr", "getattr") and is_of_torch):
            return True
    return False


def _returns(check: ir.If) -> bool:
    return bool(check.body) and isinstance(check.body[-1], ir.Return)


def _probes(attempt: ir.Try, node: ir.Node, *, loosely: bool) -> bool:
    is_short = len(attempt.body) <= _LONGEST_PROBE
    for handler in attempt.handlers:
        caught = {"Exception"} if handler.exception is None else set(names_in(handler.exception))
        if caught & _ABSENCES or (is_short and loosely and caught & _FAILURES):
            return node.start < attempt.handlers[-1].end
        # A fallback, as opposed to a handler that only reports the error.
        if is_short and caught & _FAILURES and any(map(_is_fallback, handler.body)):
            return _names_torch(handler) or node.start > handler.start
    return False


def _is_fallback(statement: ir.Stmt) -> bool:
    return isinstance(statement, ir.Assign | ir.Import | ir.ImportFrom | ir.Return)


def _names_torch(handler: ir.Handler) -> bool:
    imports = (node for node in ir.walk(handler) if isinstance(node, ir.Alias | ir.ImportFrom))
    modules = (node.name if isinstance(node, ir.Alias) else node.module for node in imports)
    return any(name.startswith("torch") for name in (*modules, *names_in(handler)))
