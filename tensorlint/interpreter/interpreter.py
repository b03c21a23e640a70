"""The parts of the interpreter, put together behind the doors that `State` declares."""

from __future__ import annotations

from collections.abc import Callable

from tensorlint import ir
from tensorlint.facts.arguments import Arguments
from tensorlint.facts.lineage import Site
from tensorlint.facts.values import Seq, Value
from tensorlint.interpreter.beliefs import believed
from tensorlint.interpreter.control import loops
from tensorlint.interpreter.control.expressions import EVALUATORS
from tensorlint.interpreter.control.statements import EXECUTORS, note_rest
from tensorlint.interpreter.imports import Importer
from tensorlint.interpreter.objects import attributes, calls, items, methods, operators
from tensorlint.interpreter.state import State
from tensorlint.interpreter.stubs import Stubs
from tensorlint.library.machine import CONTRACTS
from tensorlint.project.resolver import Project


class Interpreter(State):
    def __init__(self, source: ir.Source, project: Project, all_assignments: bool) -> None:
        super().__init__(source, all_assignments)
        self.importer = self.files = Importer(self, project)
        self.stubs = Stubs(project)
        self.summaries = [self.stubs, *CONTRACTS]
        if project.record:
            from tensorlint.interpreter.recorded import Recorded

            self.record = Recorded(project)

    def evaluate(self, node: ir.Expr) -> Value:
        self.budget.steps += 1
        value = EVALUATORS[type(node)](self, node)
        return believed(self, value, node) if node in self.claims else value

    def execute(self, block: ir.Block) -> bool:
        for statement in block:
            self.budget.steps += 1
            self.executed.add(statement)
            if not EXECUTORS[type(statement)](self, statement):
                if type(statement) is ir.If and statement is not block[-1]:
                    note_rest(self, statement, block[block.index(statement) + 1 :])
                return False
        return True

    def call(self, callee: Value, arguments: Arguments, site: Site) -> Value:
        return calls.call(self, callee, arguments, site)

    def call_method(self, receiver: Value, name: str, arguments: Arguments, site: Site) -> Value:
        return methods.call_method(self, receiver, name, arguments, site)

    def attribute(self, value: Value, name: str, site: Site) -> Value:
        return attributes.read(self, value, name, site)

    def set_attribute(self, holder: Value, name: str, value: Value, site: Site) -> None:
        attributes.write(self, holder, name, value, site)

    def item(self, value: Value, index: Value, site: Site) -> Value:
        return items.read(self, value, index, site)

    def iterate(self, value: Value, site: Site) -> Seq:
        return items.iterate(self, value, site)

    def binary(self, op: str, left: Value, right: Value, site: Site) -> Value:
        return operators.binary(self, op, left, right, site)

    def repeat(self, body: Callable[[], object], iterable: Value, site: Site) -> None:
        def run() -> bool:
            body()
            return True

        loops.settle(self, run, iterable, site)
