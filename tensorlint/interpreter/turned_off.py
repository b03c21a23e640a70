"""Code that a constant turns off, such as the arm of `if DEBUG:`, checked for faults of its own.

It runs once, after all else, and only if nothing else ran it. The facts around it are hidden: the
constant may have decided them too.
"""

from __future__ import annotations

from tensorlint import conventions, ir
from tensorlint.events import Branch, Context
from tensorlint.facts.objects import Instance, Scope
from tensorlint.facts.predicates import START
from tensorlint.facts.shapes import CONTIGUOUS
from tensorlint.facts.tensor import Tensor
from tensorlint.facts.values import Presumed, Unknown, Value, current
from tensorlint.interpreter.budget import LIBRARY
from tensorlint.interpreter.frames import Frame, TurnedOff
from tensorlint.interpreter.state import State
from tensorlint.library.unseen import PLAIN
from tensorlint.mentions import calls_in, last_name, names_in


def note(vm: State, block: ir.Block, test: ir.Expr | None, *, by_gpu: bool = False) -> None:
    scope = vm.frame.scope
    if not block or scope.source is not vm.source or isinstance(test, ir.Constant):
        return  # `if False:` is a way to comment code out
    if block[0] in vm.executed or block[0] in vm.turned_off:
        return
    apart = Scope(scope.source, scope.parent or scope)
    apart.vars = {name: _hidden(name, current(value)) for name, value in scope.vars.items()}
    context = Context(
        Branch(None, None if test is None else vm.site(test)),
        vm.context.function,
        vm.context.function,
        expects_errors=vm.context.expects_errors,
        on_host=by_gpu or (test is not None and conventions.ASKS_DEVICE.fits_any(names_in(test))),
    )
    vm.turned_off[block[0]] = TurnedOff(block, apart, context, vm.modes)
    if by_gpu:
        vm.called_on_host.update(last_name(call.func) for call in calls_in(*block))


def _hidden(name: str, value: Value) -> Value:
    if value.has_identity and not isinstance(value, Instance):
        return value
    hidden = Unknown("set outside code that is turned off", name=name)
    if isinstance(value, Unknown):
        hidden.role, hidden.presumed = value.role, Presumed(layout=value.presumed.layout)
    elif isinstance(value, Tensor) and value.strides is CONTIGUOUS:
        hidden.presumed = PLAIN
    return hidden


def run_all(vm: State) -> None:
    frame, modes = vm.frame, vm.modes
    while pending := [off for first, off in vm.turned_off.items() if first not in vm.executed]:
        for off in pending:
            if off.block[0] not in vm.executed:
                mark = vm.heap.mark()
                vm.context, vm.modes = off.context, off.modes
                vm.frame = Frame(off.scope, off.context.function, None, mark, None)
                vm.budget.start_entry(LIBRARY)
                vm.execute(off.block)
                vm.heap.undo(mark)
                vm.path = START
    vm.frame, vm.context, vm.modes = frame, Context(), modes
