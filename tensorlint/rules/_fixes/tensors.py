"""Whether an expression gives a torch tensor on every path, and for every caller."""

from __future__ import annotations

import sys
from collections.abc import Iterable
from functools import cached_property

from tensorlint import ir
from tensorlint.rules._core.review import Review
from tensorlint.rules._fixes import vocabulary as words
from tensorlint.rules._fixes.callees import Callee, Callees, plain_name
from tensorlint.rules._fixes.flow import bindings_before
from tensorlint.rules._fixes.scopes import Scopes
from tensorlint.rules._fixes.search import Search

_GIVES_TENSOR = words.COMPUTING | words.SHARING
_MAKES_TENSOR = _GIVES_TENSOR | words.FACTORIES
_LAYERS = words.COMPUTING_LAYERS | words.SHARING_LAYERS
_Premises = Iterable[ir.Node] | None


class Tensors:
    def __init__(self, review: Review) -> None:
        self._scopes = review.memo(Scopes)
        self._callees = review.memo(Callees)
        self._search = Search(self._premises)

    def prove(self, node: ir.Node) -> bool:
        user = self._scopes.parent[node]
        is_asked_for_numpy = isinstance(user, ir.Attribute) and user.attr == "numpy"
        return (is_asked_for_numpy and self._has_only_torch) or self._search.proves(node)

    @cached_property
    def _has_only_torch(self) -> bool:
        """Whether the file can make nothing else that has a `.numpy()`, as TensorFlow would."""
        packages = set()
        for node in self._scopes.parent:
            if isinstance(node, ir.Import):
                packages |= {alias.name.partition(".")[0] for alias in node.names}
            elif isinstance(node, ir.ImportFrom):
                packages.add("." if node.level else node.module.partition(".")[0])
        others = packages - words.WITHOUT_OTHER_TENSORS - sys.stdlib_module_names
        return not others and not self._scopes.attributes["numpy"].bindings

    def _premises(self, node: ir.Node) -> _Premises:
        """The expressions and bindings that must be tensors for this one to be."""
        scopes = self._scopes
        if node in scopes.targets:
            statement = scopes.parent[node]
            if isinstance(statement, ir.AugAssign) and isinstance(node, ir.Name):
                return bindings_before(node, scopes)
            value = scopes.assigned(node)
            return None if value is None else [value]
        if isinstance(node, ir.Name):
            return bindings_before(node, scopes) or None
        if isinstance(node, ir.Parameter):
            return self._arguments(node)
        if isinstance(node, ir.Call):
            return self._result(node)
        if isinstance(node, ir.Subscript):
            return [node.value]
        if isinstance(node, ir.Attribute) and node.attr in words.VIEW_ATTRIBUTES:
            return [node.value]
        if isinstance(node, ir.BinOp):  # on the left, a pandas column would keep its own type
            is_number = isinstance(getattr(node.left, "value", None), int | float)
            return [node.right if is_number else node.left]
        if isinstance(node, ir.UnaryOp) and node.op != "not":
            return [node.operand]
        if isinstance(node, ir.Compare) and node.ops in (("<",), (">",), ("<=",), (">=",)):
            return [node.left]
        return [node.body, node.orelse] if isinstance(node, ir.IfExp) else None

    def _arguments(self, parameter: ir.Parameter) -> _Premises:
        """Callers out of sight are held to the annotation; those in the file are checked."""
        function = self._scopes.scope[parameter]
        assert isinstance(function, ir.FunctionDef)
        annotation = parameter.annotation and self._callees.library_name(parameter.annotation)
        is_nested = isinstance(self._scopes.scope[function], ir.FunctionDef)
        calls = self._callees.calls_of(function)
        if calls is None or "star" in parameter.kind:
            return None
        if annotation != "torch.Tensor" and not (is_nested and calls):
            return None
        found: list[ir.Node] = [parameter.default] if parameter.default else []
        for call in calls:
            for argument in (*call.args, *call.keywords):
                receiver = self._callees.parameter_for(function, call, argument)
                if receiver is None:
                    return None
                if receiver is parameter:
                    found.append(argument.value if isinstance(argument, ir.Keyword) else argument)
        return found

    def _result(self, call: ir.Call) -> _Premises:
        callees = self._callees.of(call.func)
        if callees == {None} and isinstance(call.func, ir.Attribute):
            name = call.func.attr
            if name == "detach":  # no array has it
                return []
            is_known = name in _GIVES_TENSOR or name == "requires_grad_"
            return [call.func.value] if is_known else None
        found: list[ir.Node] = []
        for callee in callees:
            results = _results(callee)
            if results is None:
                return None
            found += results
        return found


def _results(callee: Callee) -> _Premises:
    if isinstance(callee, ir.FunctionDef):
        if callee.is_generator or not callee.body or not isinstance(callee.body[-1], ir.Return):
            return None
        return [n.value or n for n in ir.walk(callee) if isinstance(n, ir.Return)]
    if (name := plain_name(callee)) is not None:
        return [] if name in _LAYERS and name != "identity" else None
    package, _, name = callee.rpartition(".") if isinstance(callee, str) else ("", "", "")
    return [] if package == "torch" and name in _MAKES_TENSOR else None
