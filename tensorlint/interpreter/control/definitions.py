"""`def` and `class` statements, and the decorators that change how a function runs."""

from __future__ import annotations

from tensorlint import conventions, ir
from tensorlint.facts.arguments import Arguments
from tensorlint.facts.objects import Class, Function, ModeSwitch, Scope
from tensorlint.facts.values import External, Unknown, Value
from tensorlint.interpreter.control.targets import bind_name
from tensorlint.interpreter.frames import Frame
from tensorlint.interpreter.imports import LazyScope
from tensorlint.interpreter.objects.functions import evaluate_in
from tensorlint.interpreter.state import State
from tensorlint.library.switches import UNKNOWN_SWITCH
from tensorlint.mentions import imported_packages, last_name, names_in
from tensorlint.project.bindings import is_accessor

_BINDINGS = {
    "staticmethod": "staticmethod",
    "classmethod": "classmethod",
    "property": "property",
    "cached_property": "property",
}
_SWITCHES = frozenset({"no_grad", "inference_mode", "enable_grad", "set_grad_enabled", "autocast"})
_PYDANTIC_BASES = frozenset({"BaseModel", "BaseSettings"})


_PERHAPS = ModeSwitch(**UNKNOWN_SWITCH.changes)  # until the decorator has been followed


class ClassScope(Scope):
    """A class body's names, which its methods do not see."""


def define_function(vm: State, node: ir.FunctionDef) -> bool:
    scope = vm.frame.scope
    in_class = isinstance(scope, ClassScope | LazyScope) and scope.parent is not None
    function = Function(node, scope.parent if in_class and scope.parent else scope)
    for decorator in node.decorators:
        _decorate(vm, function, decorator)
    if scope.source is vm.source:
        vm.defined.setdefault(node, function)
    if not is_accessor(node):
        bind_name(vm, node.name, _wrapped(vm, function) if node.decorators else function)
    return True


def _wrapped(vm: State, function: Function) -> Value:
    """What the name comes to mean, once the decorators that this file defines have run."""
    value = function
    for decorator in reversed(function.node.decorators):
        named = decorator.func if isinstance(decorator, ir.Call) else decorator
        if last_name(named).startswith("singledispatch"):
            return Unknown("a function that dispatches on type")
        is_own = isinstance(named, ir.Name) and isinstance(vm.globals.find(named.id), Function)
        if is_own and function.scope.source is vm.source and function.binding == "method":
            known = set(vm.defined)
            wrapper = vm.call(vm.evaluate(decorator), Arguments((value,)), vm.site(decorator))
            if isinstance(wrapper, Function) and wrapper is not value:
                # The wrapper runs when the name is called; it is no entry point of its own.
                vm.wrappers.update(node for node in vm.defined if node not in known)
                function.switches = tuple(s for s in function.switches if s is not _PERHAPS)
                function.entry_switches = (UNKNOWN_SWITCH,) * _wraps_a_switch(
                    vm.globals, last_name(named)
                )
                value = wrapper
    return value


def _decorate(vm: State, function: Function, decorator: ir.Expr) -> None:
    """Any other decorator is taken to call the function as it is."""
    named = decorator.func if isinstance(decorator, ir.Call) else decorator
    name = last_name(named)
    if name in _BINDINGS:
        function.binding = _BINDINGS[name]
    elif name == "abstractmethod":
        function.is_abstract = True
    elif name == "contextmanager":
        function.is_context_manager = True
    elif name == "main" and isinstance(decorator, ir.Call):
        if getattr(vm.evaluate(named), "name", "") == "hydra.main":
            function.supplier = vm.evaluate(decorator)
    elif name in _SWITCHES:
        switch = vm.evaluate(decorator)
        if isinstance(switch, External):  # `@torch.no_grad` without parentheses
            switch = vm.call(switch, Arguments(), vm.site(decorator))
        function.switches += (switch if isinstance(switch, ModeSwitch) else UNKNOWN_SWITCH,)
    elif conventions.SWITCHES_MODES.fits(name) or _wraps_a_switch(function.scope, name):
        function.switches += (_PERHAPS,)
    elif not conventions.KEEPS_RESULT.fits_any(names_in(named)):
        function.is_wrapped = not isinstance(
            function.scope.source is vm.source and vm.globals.vars.get(name), Function
        )


def _wraps_a_switch(scope: Scope, name: str) -> bool:
    decorator = scope.find(name)
    return isinstance(decorator, Function) and not _SWITCHES.isdisjoint(decorator.node.mentions)


def define_class(vm: State, node: ir.ClassDef) -> bool:
    frame = vm.frame
    outer, source = frame.scope, frame.scope.source
    is_checked = source is vm.source
    members = ClassScope(source, outer) if is_checked else LazyScope(vm, source, node.body, outer)

    def find_bases() -> list[Value]:
        bases = [evaluate_in(vm, base, outer) for base in node.bases]
        return [b if isinstance(b, Class | External) else Unknown("a base class") for b in bases]

    def adopt(member: Value) -> None:
        if isinstance(member, Function) and member.owner is None:
            member.owner = cls

    cls = Class(node, members, find_bases)
    names = [last_name(d.func if isinstance(d, ir.Call) else d) for d in node.decorators]
    is_pydantic = not _PYDANTIC_BASES.isdisjoint(map(last_name, node.bases))
    is_pydantic = is_pydantic and any(n.startswith("pydantic") for n in imported_packages(source))
    cls.is_record = ("dataclass" in names or is_pydantic) and not any(
        isinstance(member, ir.FunctionDef) and member.name == "__init__" for member in node.body
    )
    if isinstance(members, LazyScope):
        members.on_define = adopt
    else:
        if any(last_name(base) == node.name for base in node.bases):
            _ = cls.mro  # now, before the name means the new class
        vm.defined.setdefault(node, cls)
        vm.frame = Frame(members, None, frame.caller, vm.heap.mark(), vm.context.branch)
        vm.execute(node.body)
        vm.frame = frame
        for statement in node.body:
            adopt(vm.defined.get(statement) or cls)
        for member in members.vars.values():
            adopt(member)
    for decorator in node.decorators if is_checked else ():
        named = decorator.func if isinstance(decorator, ir.Call) else decorator
        if isinstance(named, ir.Name) and isinstance(vm.globals.find(named.id), Function):
            # For what it does, such as filling a registry. The name still means the class.
            vm.call(vm.evaluate(decorator), Arguments((cls,)), vm.site(decorator))
    bind_name(vm, node.name, cls)
    return True
