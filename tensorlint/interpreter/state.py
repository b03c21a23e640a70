"""What the parts of the interpreter share while one file is checked.

The parts call each other in a circle, as Python's constructs nest in each other. They do so through
the doors declared here, which `Interpreter` fills in, so that their imports form none.
"""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Hashable
from typing import Protocol

from tensorlint import ir
from tensorlint.events import Assigned, Context, Event
from tensorlint.facts.arguments import Arguments
from tensorlint.facts.heap import Heap
from tensorlint.facts.lineage import Site
from tensorlint.facts.modes import Modes
from tensorlint.facts.objects import Class, Function, Instance, ProjectModule, Scope
from tensorlint.facts.predicates import START
from tensorlint.facts.tensor import Tensor
from tensorlint.facts.values import Value
from tensorlint.interpreter.budget import Allowance, Budget
from tensorlint.interpreter.frames import Frame, TurnedOff
from tensorlint.interpreter.handling import Claims
from tensorlint.library import weights
from tensorlint.library.machine import Machine, Record, Summaries


class Imports(Protocol):
    stars: list[ir.ImportFrom]  # of the checked file
    depth: int

    def module(self, importer: ir.Source, name: str, level: int = 0) -> Value: ...

    def member(self, importer: ir.Source, node: ir.ImportFrom, name: str) -> Value: ...

    def attribute(self, module: ProjectModule, name: str) -> Value | None: ...

    def scope_of(self, source: ir.Source) -> Scope: ...

    def global_name(self, scope: Scope, name: str) -> Value: ...


class State(Machine):
    importer: Imports
    stubs: Summaries
    is_for_hints = False

    def __init__(self, source: ir.Source, all_assignments: bool) -> None:
        self.all_assignments = all_assignments
        self.record: Record | None = None
        self.source = source
        self.heap = Heap()
        self.modes = Modes()
        self.context = Context()
        self.path = START
        self.events: list[Event] = []
        self.gradients = Instance(None)
        self.process = Instance(None)
        self.evaluated = {}
        self.quantizes = False
        self.budget = Budget()
        self.globals = Scope(source)
        self.frame = Frame(self.globals, None, None, 0, None)
        self.defined: dict[ir.Node, Function | Class] = {}  # in the checked file
        self.reached: set[ir.FunctionDef] = set()
        self.executed: set[ir.Stmt] = set()
        self.turned_off: dict[ir.Stmt, TurnedOff] = {}  # by its first statement
        self.decided_by_gpu: set[ir.If] = set()
        self.called_on_host: set[str] = set()  # by code that the assumed GPU turns off
        self.kept_shapes: dict[Hashable, Tensor] = {}  # results of calls that keep their input's
        self.allowances: dict[Function | Class, Allowance] = {}
        self.read: set[ir.FunctionDef] = set()  # those whose claims are in `claims`
        self.claims: dict[ir.Node, Claims] = {}
        self.wrappers: set[ir.Node] = set()
        self.script_objects: dict[Class, Instance] = {}

    def note_work(self) -> None:
        self.budget.worked_at = self.budget.steps

    def note_assignment(self, target: ir.Expr, value: Value, holder: Value | None) -> None:
        if holder or value.origin or type(value) is Instance or self.all_assignments:
            is_late = holder and "__init__" not in [each.name for each in self.budget.active]
            added = weights.trainable(value) if is_late else ()
            self.events.append(Assigned(self.site(target), self.context, value, holder, added))

    def note_unpacked(self, pattern: ir.Display) -> None:
        """For a run that records variables: all of these have now changed."""

    def note_rank(self, tensor: Tensor, rank: int) -> None:
        """For a run that goes back with what it has learnt."""

    def note_skipped(self, function: Function, arguments: Arguments) -> None:
        """For a run that speaks of all the calls of a function."""

    def admits_work(self) -> bool:
        return self.budget.admits_object()

    def runs_on_host(self) -> bool:
        function = self.frame.function
        own = function.node.parameters[:1] if function and function.owner else ()
        models = (self.context.module, *(self.variable(each.name) for each in own))
        return any(map(weights.is_left_on_host, models))

    def variable(self, name: str) -> Value | None:
        return self.frame.scope.vars.get(name)

    def site(self, node: ir.Node) -> Site:
        frame = self.frame
        # Twice as fast as the generated constructor, and this is the hottest allocation.
        return tuple.__new__(Site, (frame.scope.source, node, frame.caller))

    @abstractmethod
    def evaluate(self, node: ir.Expr) -> Value: ...

    @abstractmethod
    def execute(self, block: ir.Block) -> bool:
        """Whether control reaches the end of the block."""
