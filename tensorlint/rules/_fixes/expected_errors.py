"""Whether the program counts on some code to raise, so that mending it would change the run."""

from __future__ import annotations

import builtins
from collections.abc import Iterable

from tensorlint import conventions, ir
from tensorlint.rules._core.review import Review
from tensorlint.rules._fixes.callees import CALL_METHODS, Callees
from tensorlint.rules._fixes.scopes import Scopes, Uses

_RAISED_BY_TORCH = (RuntimeError, TypeError)
_LET_ERRORS_THROUGH = ("torch", "builtins", "functools", "dataclasses", "abc", "typing")


class ExpectedErrors:
    def __init__(self, review: Review) -> None:
        self._scopes = scopes = review.memo(Scopes)
        self._callees = review.memo(Callees)
        self._functions = {scopes.uses(n) for n in scopes.parent if isinstance(n, ir.FunctionDef)}
        asserting: list[ir.Node] = []
        catching: list[ir.Node] = []
        for node in scopes.parent:
            if isinstance(node, ir.Call) and _expects(node):
                asserting += (*node.args, *node.keywords)
            elif isinstance(node, ir.FunctionDef | ir.ClassDef):
                asserting += [node] * any(map(_expects, node.decorators))
                catching += [node] * (not all(map(self._catches_nothing, node.decorators)))
            elif isinstance(node, ir.With):
                contexts = [item.context for item in node.items]
                asserting += node.body * any(map(_expects, contexts))
                catching += node.body * ("suppress" in map(_last_name, contexts))
            elif isinstance(node, ir.Try) and any(map(_catches, node.handlers)):
                catching += node.body
            if isinstance(node, ir.Call) and not self._catches_nothing(node):
                catching += filter(self._is_callback, (*node.args, *node.keywords))
        self._asserted = self._reached_from(asserting)
        self._caught = self._reached_from(catching)

    def is_asserted(self, node: ir.Node) -> bool:
        """Whether a test that demands an error can reach this node."""
        return node in self._asserted

    def may_be_caught(self, node: ir.Node) -> bool:
        return node in self._caught

    def _catches_nothing(self, use: ir.Expr) -> bool:
        name = self._callees.library_name(use.func if isinstance(use, ir.Call) else use)
        return name is not None and name.partition(".")[0] in _LET_ERRORS_THROUGH

    def _is_callback(self, argument: ir.Node) -> bool:
        """What is given a function may run it inside a `try`."""
        value = argument.value if isinstance(argument, ir.Keyword) else argument
        if isinstance(value, ir.Name | ir.Attribute):
            return self._scopes.uses(value) in self._functions
        return isinstance(value, ir.Lambda)

    def _reached_from(self, regions: Iterable[ir.Node]) -> set[ir.Node]:
        """The regions, and every function and class that they name, directly or not."""
        scopes = self._scopes
        reached: set[ir.Node] = set()
        followed: set[Uses] = set()
        pending = list(regions)
        while pending:
            node = pending.pop()
            if node in reached:
                continue
            reached.add(node)
            pending += ir.children(node)
            named = [scopes.uses(node)] if isinstance(node, ir.Name | ir.Attribute) else []
            if isinstance(node, ir.Call) and self._callees.of(node.func) != {None}:
                pending += (c for c in self._callees.of(node.func) if isinstance(c, ir.Node))
            elif isinstance(node, ir.Call) and self._callees.may_call_an_object(node):
                named += (scopes.attributes[name] for name in CALL_METHODS)
            for uses in named:
                if uses not in followed:
                    followed.add(uses)
                    pending += filter(None, map(self._code_of, uses.bindings))
        return reached

    def _code_of(self, binding: ir.Node) -> ir.Node | None:
        if isinstance(binding, ir.FunctionDef | ir.ClassDef):
            return binding
        value = self._scopes.assigned(binding)
        is_partial = isinstance(value, ir.Call) and _last_name(value) == "partial"
        return value if is_partial or isinstance(value, ir.Lambda | ir.Name) else None


def _last_name(node: ir.Node) -> str:
    node = node.func if isinstance(node, ir.Call) else node
    return node.attr if isinstance(node, ir.Attribute) else getattr(node, "id", "")


def _expects(node: ir.Node) -> bool:
    return conventions.DEMANDS_ERROR.fits(_last_name(node))


def _catches(handler: ir.Handler) -> bool:
    if handler.body and isinstance(last := handler.body[-1], ir.Raise) and last.value is None:
        if not any(isinstance(node, ir.Return | ir.Jump) for node in ir.walk(handler)):
            return False  # it only logs, or cleans up
    caught = handler.exception
    if caught is None:
        return True
    classes = caught.items if isinstance(caught, ir.Display) else (caught,)
    known = (getattr(builtins, _last_name(each), None) for each in classes)
    return any(
        not isinstance(cls, type) or any(issubclass(error, cls) for error in _RAISED_BY_TORCH)
        for cls in known
    )
