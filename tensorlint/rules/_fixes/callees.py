"""What a call may call, as far as the file's imports and assignments tell."""

from __future__ import annotations

import builtins
from functools import cached_property
from typing import NamedTuple

from tensorlint import ir
from tensorlint.rules._core.review import Review
from tensorlint.rules._fixes.flow import bindings_before
from tensorlint.rules._fixes.scopes import Scopes

_GIVE_THE_MODULE = frozenset({"to", "cuda", "cpu", "float", "double", "half", "eval", "train"})
_PLAIN_DECORATORS = frozenset({"torch.no_grad", "torch.inference_mode", "torch.enable_grad"})
CALL_METHODS = ("forward", "__call__")
_DEEPEST = 30


class Layer(NamedTuple):
    name: str  # in `torch.nn`
    made: ir.Call


class Instance(NamedTuple):
    cls: ir.ClassDef


Callee = str | Layer | ir.FunctionDef | None  # a string is a library's dotted name; None: unknown
_Meaning = Callee | Instance | ir.ClassDef


class Callees:
    def __init__(self, review: Review) -> None:
        self._scopes = review.memo(Scopes)
        self._meanings: dict[ir.Node, frozenset[_Meaning]] = {}
        self._depth = 0

    def of(self, function: ir.Expr) -> set[Callee]:
        """Never empty. A `Sequential` stands for all of its layers."""
        found: set[Callee] = set()
        pending = list(self._meaning(function))
        seen = set(pending)
        for meaning in pending:
            if isinstance(meaning, Layer) and meaning.name == "Sequential" and meaning.made.args:
                layers = {inner for layer in meaning.made.args for inner in self._meaning(layer)}
                pending += layers - seen
                seen |= layers
            elif isinstance(meaning, Instance):
                methods = [m for m in meaning.cls.body if isinstance(m, ir.FunctionDef)]
                called = [self._if_plain(m) for m in methods if m.name in CALL_METHODS]
                found.update(called or [None])
            else:
                found.add(None if isinstance(meaning, ir.ClassDef) else meaning)
        return found or {None}

    def library_name(self, node: ir.Expr) -> str | None:
        first, *others = self.of(node)
        return first if isinstance(first, str) and not others else None

    def calls_of(self, function: ir.FunctionDef) -> list[ir.Call] | None:
        """Those in this file. None if the function is also handed around, or called by Python."""
        scopes = self._scopes
        cls = scopes.scope[function]
        is_forward = isinstance(cls, ir.ClassDef) and function.name in CALL_METHODS
        if not self._if_plain(function) or function.name == "<lambda>":
            return None
        if function.name.endswith("__") and not is_forward:
            return None
        calls = []
        for read in scopes.uses(function).reads:
            call = scopes.parent[read]
            if not isinstance(call, ir.Call) or call.func is not read:
                return None
            calls.append(call)
        if is_forward and isinstance(cls, ir.ClassDef):
            calls += self._calls_by_callee.get(function, ())
            if any(not cls.start <= read.start < cls.end for read in scopes.uses(cls).reads):
                calls += filter(self.may_call_an_object, self._calls_by_callee.get(None, ()))
        return calls

    def may_call_an_object(self, call: ir.Call) -> bool:
        """`model(x)` and `self.head(x)` may; `optimizer.step()` is taken for a method."""
        return not isinstance(call.func, ir.Attribute) or bool(self._class_of(call.func.value))

    def parameter_for(
        self, function: ir.FunctionDef, call: ir.Call, argument: ir.Node
    ) -> ir.Parameter | None:
        if isinstance(argument, ir.Keyword):
            return next((p for p in function.parameters if p.name == argument.name), None)
        places = [p for p in function.parameters if p.kind == "positional"]
        if isinstance(self._scopes.scope[function], ir.ClassDef):
            if isinstance(call.func, ir.Attribute) and any(
                isinstance(owner, ir.ClassDef) for owner in self._meaning(call.func.value)
            ):
                return None  # `Base.method(self, x)`
            places = places[1:]
        if any(isinstance(given, ir.Starred) for given in call.args):
            return None
        return next(
            (p for p, given in zip(places, call.args, strict=False) if given is argument), None
        )

    @cached_property
    def _calls_by_callee(self) -> dict[Callee, list[ir.Call]]:
        index: dict[Callee, list[ir.Call]] = {}
        for call in self._scopes.calls:
            for callee in self.of(call.func):
                index.setdefault(callee, []).append(call)
        return index

    def _meaning(self, node: ir.Node | None) -> frozenset[_Meaning]:
        if node is None or self._depth > _DEEPEST:
            return frozenset({None})
        if node not in self._meanings:
            self._meanings[node] = frozenset({None})  # for a definition in terms of itself
            self._depth += 1
            self._meanings[node] = frozenset(self._resolve(node))
            self._depth -= 1
        return self._meanings[node]

    def _resolve(self, node: ir.Node) -> set[_Meaning]:
        scopes = self._scopes
        if node in scopes.targets:
            return set(self._meaning(scopes.assigned(node)))
        if isinstance(node, ir.Name):
            if not scopes.uses(node).bindings:
                return {f"builtins.{node.id}" if hasattr(builtins, node.id) else None}
            return self._any_of(bindings_before(node, scopes)) or {None}
        if isinstance(node, ir.Attribute):
            return self._member(node)
        if isinstance(node, ir.Call):
            if isinstance(node.func, ir.Attribute) and node.func.attr in _GIVE_THE_MODULE:
                modules = self._meaning(node.func.value)
                return {each if isinstance(each, Layer | Instance) else None for each in modules}
            return {_made(callee, node) for callee in self._meaning(node.func)}
        if isinstance(node, ir.Alias):
            statement = scopes.parent[node]
            if isinstance(statement, ir.ImportFrom):
                return {f"{'.' * statement.level}{statement.module}.{node.name}"}
            return {node.name if node.asname else node.name.partition(".")[0]}
        if isinstance(node, ir.IfExp):
            return self._any_of([node.body, node.orelse])
        if isinstance(node, ir.FunctionDef):
            return {self._if_plain(node)}
        return {node if isinstance(node, ir.ClassDef) else None}

    def _any_of(self, nodes: list[ir.Node]) -> set[_Meaning]:
        if len(nodes) > _DEEPEST:
            return {None}
        return {meaning for node in nodes for meaning in self._meaning(node)}

    def _member(self, node: ir.Attribute) -> set[_Meaning]:
        cls = self._class_of(node.value)
        found: set[_Meaning] = set()
        for owner in {Instance(cls)} if cls else self._meaning(node.value):
            bindings = self._scopes.uses(node).bindings
            if isinstance(owner, str):
                found.add(f"{owner}.{node.attr}")
            elif isinstance(owner, Instance) and any(
                owner.cls.start <= binding.start < owner.cls.end for binding in bindings
            ):
                found |= self._any_of(bindings)  # those of other classes too: they may be heirs
            else:
                found.add(None)
        return found

    def _class_of(self, node: ir.Expr) -> ir.ClassDef | None:
        """The class whose `self` this is."""
        scopes = self._scopes
        if isinstance(node, ir.Name) and isinstance(
            method := scopes.uses(node).scope, ir.FunctionDef
        ):
            cls = scopes.scope[method]
            is_first = scopes.uses(node).bindings == list(method.parameters[:1])
            if isinstance(cls, ir.ClassDef) and is_first and self._if_plain(method):
                return cls
        return None

    def _if_plain(self, function: ir.FunctionDef) -> ir.FunctionDef | None:
        """Unless a decorator may change what it takes or gives."""
        names = (self.library_name(getattr(each, "func", each)) for each in function.decorators)
        return function if _PLAIN_DECORATORS.issuperset(names) else None


def _made(callee: _Meaning, call: ir.Call) -> _Meaning:
    if isinstance(callee, ir.ClassDef):
        return Instance(callee)
    if isinstance(callee, str) and callee.rpartition(".")[0] == "torch.nn":
        return Layer(callee.rpartition(".")[2], call)
    return None


def plain_name(callee: Callee) -> str | None:
    """How the vocabulary spells a layer, or a function of `torch.nn.functional`."""
    if isinstance(callee, Layer):
        return callee.name.lower()
    if isinstance(callee, str) and callee.startswith("torch.nn.functional."):
        name = callee.rpartition(".")[2]
        return None if name.endswith("_") else name.replace("_", "")
    return None
