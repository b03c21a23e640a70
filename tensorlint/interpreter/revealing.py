"""A run for hints. It records each value with the variables around it, which name its axes.

A hint must hold on every call, where a finding needs only one. So this run follows repeats and
second passes that a check spares, and then runs each function once more on its own.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Hashable, Mapping
from typing import NamedTuple

from tensorlint import conventions, ir
from tensorlint.events import Applied
from tensorlint.facts import shapes, sizes
from tensorlint.facts.arguments import Arguments
from tensorlint.facts.objects import Class, Function, Instance, Scope
from tensorlint.facts.sizes import Size
from tensorlint.facts.tensor import Tensor
from tensorlint.facts.values import Scalar, Unknown, Value, current
from tensorlint.interpreter import entries, news
from tensorlint.interpreter.budget import SCRIPT, Allowance, Budget
from tensorlint.interpreter.frames import Frame
from tensorlint.interpreter.interpreter import Interpreter
from tensorlint.mentions import imported_packages, last_name
from tensorlint.ops.einops.operations import named_axes
from tensorlint.project.resolver import Project

Variables = Mapping[str, Value]

_EXPLAINED = frozenset({ir.Name, ir.Attribute, ir.Call, ir.Subscript, ir.BinOp})
_THOROUGH = Allowance(20_000, 2_000, 40, 8_000, 100, 150_000)
_SPARING = Allowance(2_500, 500, 1, 300, 100, 0)  # for the rest of a very large file


class Surroundings:
    """The values that have names at one point of one call."""

    def __init__(self, call: _Call, variables: Variables) -> None:
        self.call = call
        self.variables = variables
        self.patterns = call.patterns


class _Call:
    """One run of a function of the file, or of its top level."""

    def __init__(self, frame: Frame, caller: Surroundings | None, loops: int) -> None:
        self.frame = frame
        self.scope = frame.scope
        self.function = frame.function
        self.caller = caller
        self.loops = loops  # that were running when it began
        self.arguments = dict(frame.scope.vars) if frame.function else {}
        self.attributes: Variables = {}  # of its `self`
        self.built_with: Variables = {}  # the variables of its `self`'s constructor
        self.patterns: Mapping[str, Size] = {}  # the axes that einops patterns have named
        self.varying: set[str] = set()  # the variables that its loops assign
        self.is_in_script = True
        self.is_alone = False  # it assumes nothing of any caller
        self.latest: Surroundings | None = None


class Sighting(NamedTuple):
    value: Value
    around: Surroundings


class _ThoroughBudget(Budget):
    def start_entry(self, allowance: Allowance) -> None:
        if allowance is not SCRIPT or self.steps >= SCRIPT.file_nodes:
            allowance = _THOROUGH if self.steps < _THOROUGH.file_nodes else _SPARING
        self.allow(allowance)


class Revealing(Interpreter):
    def __init__(self, source: ir.Source, project: Project) -> None:
        sizes.restart()
        super().__init__(source, project, all_assignments=False)
        self.budget = _ThoroughBudget()
        self.targets: set[ir.Node] = set()
        self.in_comprehensions: set[ir.Node] = set()  # of the targets
        self.sightings: dict[ir.Node, list[Sighting]] = defaultdict(list)
        self.partly_followed: set[ir.FunctionDef] = set()  # some call may bring other sizes
        self._calls = [_Call(self.frame, None, 0)]
        self._followed: dict[ir.FunctionDef, list[set[Hashable]]] = defaultdict(list)
        self._built_with: dict[tuple[Instance, Class | None], Variables] = {}
        self._axes: set[str] = set()  # the unknowns that are part of some size
        self._given_to_libraries: set[ir.Expr] = set()
        self._run_alone: set[ir.FunctionDef] = set()
        self._ignores_callees = False
        self._uses_einops = "einops" in imported_packages(source)

    def run_file(self) -> None:
        entries.run_file(self)
        self._ignores_callees = True
        self.script_objects.clear()
        for unit in list(self.defined.values()):
            if self.globals.vars.get(unit.node.name) is unit:
                entries.run_apart(self, unit, self._run_alone)

    def evaluate(self, node: ir.Expr) -> Value:
        first_event = len(self.events)
        if type(node) is ir.Call and isinstance(node.func, ir.Attribute):
            if last_name(node.func.value) != "self" and node.func.attr != "__init__":
                self._given_to_libraries.update(node.args, (each.value for each in node.keywords))
        value = super().evaluate(node)
        if type(value) is Unknown and node in self._given_to_libraries:
            value = self._as_integer(value)
        if type(node) is ir.Call:
            self._note_axes(value)
            if self._uses_einops:
                self._note_patterns(node, first_event)
        if type(node) in _EXPLAINED:
            self._sight(node, value)
        return value

    def note_assignment(self, target: ir.Expr, value: Value, holder: Value | None) -> None:
        super().note_assignment(target, value, holder)
        if not isinstance(target, ir.Subscript):
            self.targets.add(target)
            self._sight(target, value)
        if self.frame is self._calls[-1].frame and self.frame.scope is not self._calls[-1].scope:
            self.in_comprehensions.add(target)
        if isinstance(target, ir.Name) and len(self.context.loops) > self._calls[-1].loops:
            self._calls[-1].varying.add(target.id)

    def note_skipped(self, function: Function, arguments: Arguments) -> None:
        given = set(news.settings_given(arguments.values()))
        is_repeat = any(given <= known for known in self._followed[function.node])
        if not is_repeat and not self._ignores_callees:
            self.partly_followed.add(function.node)

    def execute(self, block: ir.Block) -> bool:
        frame, function = self.frame, self.frame.function
        is_body = function is not None and block is function.node.body
        if not is_body or function is None or frame.scope.source is not self.source:
            return super().execute(block)
        call = self._enter(frame, function)
        alive = super().execute(block)
        if function.node.name == "__init__" and (instance := _receiver(call)) is not None:
            kept = {name: v for name, v in frame.scope.vars.items() if name not in call.varying}
            self._built_with[instance, function.owner] = kept
        self._calls.pop()
        return alive

    def _enter(self, frame: Frame, function: Function) -> _Call:
        node = function.node
        is_entry = len(self._calls) == 1 and self.context.entry is function
        if is_entry:
            _take_defaults_for_types(node, frame.scope)
        call = _Call(frame, self._surroundings(), len(self.context.loops))
        instance = _receiver(call)
        if instance is not None and node.name != "__init__":
            held = {name: value for name in instance.slots if (value := instance.get(name))}
            for name in node.stored_attributes:
                held.pop(name, None)
            call.attributes = {**instance.unknowns, **held}
            call.built_with = self._built_with.get((instance, function.owner), {})
        call.is_in_script = self.context.entry is None
        call.is_alone = is_entry and (instance is None or instance.is_generic)
        if call.is_alone:
            self._run_alone.add(node)
        self._followed[node].append(set(news.settings_given([*call.arguments.values()])))
        self._calls.append(call)
        return call

    def _sight(self, node: ir.Node, value: Value) -> None:
        call = self._calls[-1]
        if self.frame is call.frame and (call.is_alone or not self._ignores_callees):
            self.sightings[node].append(Sighting(value, self._surroundings()))

    def _surroundings(self) -> Surroundings:
        call = self._calls[-1]
        scope = call.frame.scope
        variables = scope.vars
        while scope.parent is not None and scope.parent is not self.globals:
            scope = scope.parent
            variables = scope.vars | variables
        known = call.latest
        if known is None or known.patterns is not call.patterns or known.variables != variables:
            known = call.latest = Surroundings(call, dict(variables))
        return known

    def _note_patterns(self, node: ir.Call, first_event: int) -> None:
        call = self._calls[-1]
        for event in self.events[first_event:] if self.frame is call.frame else ():
            if type(event) is Applied and event.site.node is node and "pattern" in event.args:
                call.patterns = {**call.patterns, **named_axes(event.args)}

    def _note_axes(self, value: Value) -> None:
        is_layer = isinstance(value, Instance) and value.cls is None
        made = value.get("weight") if isinstance(value, Instance) and is_layer else value
        for axis in made.shape if isinstance(made, Tensor) else ():
            if not isinstance(axis, shapes.Gap):
                self._axes.update(sizes.keys_of(axis))

    def _as_integer(self, value: Unknown) -> Value:
        """`torch.ones(n)` may be given a whole shape, but not if `n` is an axis elsewhere."""
        is_axis = value.if_integer and self._axes.issuperset(sizes.keys_of(value.if_integer))
        is_count = conventions.COUNT.fits(value.name) and value.usually is None
        return Scalar("int", value.as_size()) if is_axis or is_count else value


def _receiver(call: _Call) -> Instance | None:
    first = next(iter(call.arguments.values()), None)
    is_method = call.function is not None and call.function.owner is not None
    return first if is_method and isinstance(first, Instance) else None


def _take_defaults_for_types(node: ir.FunctionDef, scope: Scope) -> None:
    """With `temperature=1.0` it is some number, and no tensor that could add axes."""
    for parameter in node.parameters:
        value, default = current(scope.vars[parameter.name]), parameter.default
        if type(value) is Unknown and isinstance(default, ir.Constant):
            if type(default.value) is float:
                scope.vars[parameter.name] = Scalar("float")
            elif type(default.value) is int:
                scope.vars[parameter.name] = Scalar("int", value.as_size())
