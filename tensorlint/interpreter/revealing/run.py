"""The interpreter for hints.

It follows repeats and second passes that a check spares, and then runs each function once more on
its own, where the sizes that its callers make equal stay apart.
"""

from __future__ import annotations

from collections import defaultdict

from tensorlint import ir
from tensorlint.events import Applied, Returned
from tensorlint.facts import sizes
from tensorlint.facts.arguments import Arguments
from tensorlint.facts.objects import Class, Function, Instance
from tensorlint.facts.shapes import CONTIGUOUS, Gap
from tensorlint.facts.tensor import Tensor
from tensorlint.facts.values import NONE, Const, Scalar, SliceValue, Unknown, Value
from tensorlint.interpreter import entries, news
from tensorlint.interpreter.budget import SCRIPT, Allowance, Budget
from tensorlint.interpreter.interpreter import Interpreter
from tensorlint.interpreter.revealing.arguments import Integers, Ranks, typed_by_default
from tensorlint.interpreter.revealing.calls import Activation, Sighting, Surroundings, Variables
from tensorlint.library.rows import contents
from tensorlint.mentions import last_name
from tensorlint.ops.einops.operations import named_axes
from tensorlint.project.resolver import Project

_EXPLAINED = frozenset({ir.Name, ir.Attribute, ir.Call, ir.Subscript, ir.BinOp})
_THOROUGH = Allowance(20_000, 2_000, 40, 8_000, 100, 150_000)
_SPARING = Allowance(2_500, 500, 1, 300, 100, 0)  # for the rest of a very large file


class _ThoroughBudget(Budget):
    def start_entry(self, allowance: Allowance) -> None:
        if allowance is not SCRIPT or self.steps >= SCRIPT.file_nodes:
            allowance = _THOROUGH if self.steps < _THOROUGH.file_nodes else _SPARING
        self.allow(allowance)


def _as_any_chunk(value: Value) -> Value:
    """In a loop, the last `rows[start : start + 16]` may be shorter."""
    if not isinstance(value, Tensor) or value.origin is None or not value.origin.inputs:
        return value
    whole, given = value.origin.inputs[0], value.origin.arguments.values()
    parts = (part for each in given for part in contents(each) or [each])
    moves = any(isinstance(p, SliceValue) and not isinstance(p.lower, Const) for p in parts)
    if not moves or not isinstance(whole, Tensor) or len(whole.shape) != len(value.shape):
        return value
    shape = tuple(
        own if own in (before, 1) or isinstance(own, Gap) else sizes.fresh()
        for own, before in zip(value.shape, whole.shape, strict=True)
    )
    return value.but(shape=shape, strides=value.strides if value.strides is CONTIGUOUS else None)


class Revealing(Interpreter):
    is_for_hints = True

    def __init__(self, source: ir.Source, project: Project) -> None:
        sizes.restart()
        super().__init__(source, project, all_assignments=False)
        self.budget = _ThoroughBudget()
        self.targets: set[ir.Node] = set()
        self.in_comprehensions: set[ir.Node] = set()  # of the targets
        self.sightings: dict[ir.Node, list[Sighting]] = defaultdict(list)
        self.partly_followed: set[ir.FunctionDef] = set()  # some call may bring other sizes
        self._stack = [Activation(self.frame, None, 0)]
        self._calls: dict[ir.FunctionDef, list[Activation]] = defaultdict(list)
        self._entries: list[Activation] = []  # of the present round
        self._built_with: dict[tuple[Instance, Class | None], Variables] = {}
        self._ranks = Ranks()
        self._integers = Integers()
        self._given_to_libraries: set[ir.Expr] = set()
        self._events_read = 0
        self._ignores_callees = False

    def run_file(self) -> None:
        entries.run_file(self)
        self._repeat_with_ranks()
        self._note_exports()
        for node, calls in self._calls.items():
            if node not in self.partly_followed:
                self._ranks.learn_from_callers(node, (call for call in calls if call.counts))
        self._ignores_callees = True
        self.script_objects.clear()
        done = {node for node, calls in self._calls.items() if any(c.is_alone for c in calls)}
        for unit in self._units():
            entries.run_apart(self, unit, done)
        self._repeat_with_ranks()

    def forget_calls(self) -> None:
        self.sightings.clear()
        self.partly_followed.clear()
        self._calls.clear()
        self.events.clear()
        self._events_read = 0
        self.budget = _ThoroughBudget()

    def _units(self) -> list[Function | Class]:
        units = self.defined.values()
        return [unit for unit in units if self.globals.vars.get(unit.node.name) is unit]

    def _repeat_with_ranks(self) -> None:
        """`b, t, c = x.shape` in some callee tells the rank of all that came before."""
        ran = {call.function.node: call for call in self._entries if call.function}
        for unit in self._units():
            members = unit.node.body if isinstance(unit, Class) else (unit.node,)
            if not self._ranks.news.isdisjoint(members):
                for call in self._entries:
                    call.is_void |= call.function is not None and call.function.node in members
                functions = (node for node in members if isinstance(node, ir.FunctionDef))
                entries.run_apart(self, unit, {node for node in functions if node not in ran})
        self._ranks.news.clear()
        self._entries.clear()

    def _note_exports(self) -> None:
        """What a factory such as `resnet50()` returns is called out of sight."""
        returned = (event.value for event in self.events if type(event) is Returned)
        for cls in {value.cls for value in returned if isinstance(value, Instance) and value.cls}:
            for node, calls in self._calls.items():
                is_method = node in cls.node.body and node.name != "__init__"
                if is_method and not any(c.receiver and c.receiver.is_generic for c in calls):
                    self.partly_followed.add(node)

    def evaluate(self, node: ir.Expr) -> Value:
        if type(node) is ir.Call and isinstance(node.func, ir.Attribute):
            if last_name(node.func.value) != "self" and node.func.attr != "__init__":
                self._given_to_libraries.update(node.args, (each.value for each in node.keywords))
        value = super().evaluate(node)
        if type(value) is Unknown and node in self._given_to_libraries:
            value = self._integers.applied(value)
        if type(node) is ir.Subscript and len(self.context.loops) > self._stack[-1].loops:
            value = _as_any_chunk(value)
        if type(node) is ir.Call:
            self._integers.learn(value)
            self._read_events()
        if type(node) in _EXPLAINED:
            self._sight(node, value)
        return value

    def _read_events(self) -> None:
        call = self._stack[-1]
        for event in self.events[self._events_read :]:
            if type(event) is Applied:
                if "pattern" in event.args and self.frame is call.frame:
                    call.patterns = {**call.patterns, **named_axes(event.args)}
                if call.entry and event.context.branch is None and self._is_on_every_path():
                    self._ranks.learn_from_op(call.entry, event)
        self._events_read = len(self.events)

    def note_rank(self, tensor: Tensor, rank: int) -> None:
        if (entry := self._stack[-1].entry) is not None and self._is_on_every_path():
            self._ranks.learn(entry, tensor, rank)

    def _is_on_every_path(self) -> bool:
        if self.context.branch is not None or self.context.expects_errors or self.frame.returns:
            return False
        return not any(call.frame.returns for call in self._stack)

    def note_assignment(self, target: ir.Expr, value: Value, holder: Value | None) -> None:
        super().note_assignment(target, value, holder)
        call = self._stack[-1]
        if self.frame is not call.frame or isinstance(target, ir.Subscript):
            return
        self.targets.add(target)
        self._sight(target, value)
        if self.frame.scope is not call.scope:
            self.in_comprehensions.add(target)
        elif isinstance(target, ir.Name) and len(self.context.loops) > call.loops:
            call.varying.add(target.id)

    def note_unpacked(self, pattern: ir.Display) -> None:
        """A reader sees the statement as done. Its tensors must not name each other's axes."""
        call = self._stack[-1]
        if not self._is_recording(call):
            return
        parts = [node for node in ir.walk(pattern) if node in self.targets]
        variables = dict(call.surroundings().variables)
        for name in (node.id for node in parts if isinstance(node, ir.Name)):
            if not isinstance(variables.get(name), Scalar):
                variables[name] = NONE
        around = Surroundings(call, variables)
        for node in parts:
            self.sightings[node][-1] = self.sightings[node][-1]._replace(around=around)

    def note_skipped(self, function: Function, arguments: Arguments) -> None:
        if self._ignores_callees or function.node in self.partly_followed:
            return
        given = set(news.settings_given(arguments.values()))
        earlier = (news.settings_given([*c.arguments.values()]) for c in self._calls[function.node])
        if not any(map(given.issubset, earlier)):
            self.partly_followed.add(function.node)

    def _sight(self, node: ir.Node, value: Value) -> None:
        call = self._stack[-1]
        if self._is_recording(call):
            self.sightings[node].append(Sighting(value, call.surroundings()))

    def _is_recording(self, call: Activation) -> bool:
        return self.frame is call.frame and (call.is_alone or not self._ignores_callees)

    def execute(self, block: ir.Block) -> bool:
        function = self.frame.function
        if function is None or block is not function.node.body:
            return super().execute(block)
        if function.scope.source is not self.source:
            return super().execute(block)
        call = self._enter(function)
        self._stack.append(call)
        alive = super().execute(block)
        self._stack.pop()
        caller = self._stack[-1]
        if function.scope is caller.scope and caller.function and call.patterns:
            caller.patterns = {**caller.patterns, **call.patterns}  # a lambda's are its author's
        if function.node.name == "__init__" and call.receiver is not None:
            variables = call.scope.vars.items()
            kept = {name: value for name, value in variables if name not in call.varying}
            self._built_with[call.receiver, function.owner] = kept
        return alive

    def _enter(self, function: Function) -> Activation:
        node, variables, caller = function.node, self.frame.scope.vars, self._stack[-1]
        is_entry = caller.function is None and self.context.entry is function
        for parameter in node.parameters if is_entry else ():
            value = typed_by_default(parameter, variables[parameter.name])
            variables[parameter.name] = self._ranks.applied(node, parameter.name, value)
        call = Activation(self.frame, caller.surroundings(), len(self.context.loops))
        instance = call.receiver
        call.entry = call if is_entry else caller.entry
        call.is_alone = is_entry and (instance is None or instance.is_generic)
        if instance is not None and node.name != "__init__":
            if call.is_alone:
                self._forget_placeholders(instance)
            held = {name: own for name in instance.slots if (own := instance.get(name))}
            for name in node.stored_attributes:
                held.pop(name, None)
            call.attributes = {**instance.unknowns, **held}
            call.built_with = self._built_with.get((instance, function.owner), {})
        self._entries += [call] * is_entry
        self._calls[node].append(call)
        return call

    def _forget_placeholders(self, instance: Instance) -> None:
        """After `self.cache = None`, code outside the class may put something there."""
        for name in [name for name in instance.slots if instance.get(name) is NONE]:
            for other in self.defined.values():
                if isinstance(other, Function) and other.node.name != "__init__":
                    if name in other.node.stored_attributes:
                        self.heap.store(instance, name, Unknown("set elsewhere", name=name))
