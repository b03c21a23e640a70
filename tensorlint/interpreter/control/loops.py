"""Loops: unrolled when their items are few and known, otherwise run until the facts settle."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from itertools import islice

from tensorlint import ir
from tensorlint.events import Context, Failed, Pass
from tensorlint.facts.join import covers
from tensorlint.facts.lineage import Origin, Site, now
from tensorlint.facts.objects import Instance
from tensorlint.facts.values import Cell, Const, Seq, Value, current
from tensorlint.interpreter.budget import DEEPEST_SETTLED_LOOP, LIBRARY
from tensorlint.interpreter.flow import as_left, capture, merge
from tensorlint.interpreter.frames import LoopExits, Snapshot
from tensorlint.interpreter.state import State
from tensorlint.library import training_state
from tensorlint.mentions import last_name

_MOST_UNROLLED = 24
_UNROLLED_NODES = 400  # of the loop, times its iterations
_OPTIONS_LOOP_NODES = 100  # of a loop that copies options one by one


def should_unroll(vm: State, items: Seq, site: Site) -> bool:
    if items.lists_options and not vm.budget.is_spent:
        return not any(islice(ir.walk(site.node), _OPTIONS_LOOP_NODES, None))
    if items.items is None or len(items.items) > _MOST_UNROLLED:
        return False
    if len(items.items) <= 1:
        return True
    if vm.budget.is_spent or sum(run.unrolled for run in vm.context.loops) >= 2:
        return False
    if any(isinstance(item, Instance) for item in items.items):
        return True
    counts = all(isinstance(item, Const) and type(item.value) is int for item in items.items)
    is_few = isinstance(site.node, ir.Comprehension) and len(items.items) <= 3
    if counts and items.type == "iterator" and not is_few and not _is_building(vm):
        # A count of epochs or steps: its iterations are alike, unless it picks or singles out one.
        target = getattr(site.node, "target", None) or site.node.clauses[0].target  # type: ignore[attr-defined]
        if not _picks_by(last_name(target), site.node):
            return False
    return not any(islice(ir.walk(site.node), _UNROLLED_NODES // len(items.items), None))


def _picks_by(counter: str, loop: ir.Node) -> bool:
    """`layers[i]`, `layers[i + 1]`, `if i == 0` or `getattr(self, f"layer{i}")`."""
    for node in ir.walk(loop):
        used: ir.Node | None = None
        if isinstance(node, ir.Subscript):
            used = node.index
            while isinstance(used, ir.BinOp | ir.Display | ir.Slice) and ir.children(used):
                used = ir.children(used)[0]
        elif isinstance(node, ir.Compare) and node.ops in (("==",), ("!=",)):
            used = node.left
        elif isinstance(node, ir.Call) and last_name(node.func) == "getattr" and node.args:
            if last_name(node.args[0]) == "self":
                return True
        if isinstance(used, ir.Name) and used.id == counter:
            return True
    return False


def _is_building(vm: State) -> bool:
    return any(function.name == "__init__" for function in vm.budget.active)


def unroll(
    vm: State,
    items: Sequence[Value],
    body: Callable[[Value], bool],
    iterable: Value,
    site: Site,
    orelse: Callable[[], bool] | None = None,
) -> bool:
    frame, context, mark = vm.frame, vm.context, vm.heap.mark()
    outer, exits = frame.loop, LoopExits(mark, mark, vm.modes)
    frame.loop = exits
    alive = True
    for item in items:
        vm.context = context._replace(loops=(*context.loops, Pass(site, iterable, None, True)))
        alive = _run_pass(vm, exits, lambda item=item: body(current(item)))  # type: ignore[misc]
        if not alive:
            break
    frame.loop, vm.context = outer, context
    return _leave(vm, exits, alive and (orelse is None or orelse()))


def settle(
    vm: State,
    body: Callable[[], bool],
    iterable: Value | None,
    site: Site,
    orelse: Callable[[], bool] | None = None,
) -> bool:
    """One pass with the facts on entry, and if that changes any, one with what stays true.

    The loop is taken to run at least once. `orelse` runs when it ends without a `break`.
    """
    frame, context, mark = vm.frame, vm.context, vm.heap.mark()
    outer, exits = frame.loop, LoopExits(mark, mark, vm.modes)
    entry = Snapshot(frame.scope.vars, {}, vm.modes, vm.path)
    frame.loop, frame.scope.vars = exits, entry.vars.copy()
    first, first_event = Pass(site, iterable, context.branch), len(vm.events)
    vm.context = context._replace(loops=(*context.loops, first))
    started = now()
    alive = _run_pass(vm, exits, body)
    if alive:
        training_state.note_end_of_pass(vm, first)
        end = capture(vm, mark)._replace(path=entry.path)  # its tests were of one iteration
        vm.heap.undo(mark)
        # What the pass made and then changed was not there on entry, in any state.
        for cell in [cell for cell in end.changes if _is_made_since(cell, started)]:
            vm.heap.write(cell, end.changes.pop(cell))
        is_changed = _is_changed(entry, end)
        merge(vm, [entry, end] if is_changed else [end])
        depth = sum(not run.unrolled for run in context.loops)
        can_repeat = depth < DEEPEST_SETTLED_LOOP and not vm.budget.is_spent
        if is_changed and can_repeat and not _is_plain_stack(vm, context, first_event):
            first.superseded = True
            vm.context = context._replace(loops=(*context.loops, Pass(site, iterable, None)))
            exits.breaks.clear()
            alive = _run_pass(vm, exits, body)
    frame.loop, vm.context, vm.path = outer, context, entry.path
    return _leave(vm, exits, alive and (orelse is None or orelse()))


def _is_made_since(cell: Cell, time: int) -> bool:
    made = cell.first and cell.first.cell is cell and cell.first.origin
    return isinstance(made, Origin) and made.time > time


def _is_plain_stack(vm: State, context: Context, first_event: int) -> bool:
    """Layers applied in turn to unknown input: if nothing fails, a second pass shows no more."""
    if context.module is None or vm.budget.allowance is not LIBRARY:
        return False
    return not any(type(event) is Failed for event in vm.events[first_event:])


def jump(vm: State, kind: str) -> None:
    exits = vm.frame.loop
    if exits is not None:
        ends, mark = (
            (exits.breaks, exits.loop_mark) if kind == "break" else (exits.continues, exits.mark)
        )
        # Leaving a `with` on the way puts the modes back.
        ends.append(
            Snapshot(vm.frame.scope.vars.copy(), vm.heap.changes(mark), exits.modes, vm.path)
        )


def _run_pass(vm: State, exits: LoopExits, body: Callable[[], bool]) -> bool:
    exits.mark, exits.continues = vm.heap.mark(), []
    alive = body()
    if not exits.continues:
        return alive
    ends = [*exits.continues, *([capture(vm, exits.mark)] if alive else [])]
    vm.heap.undo(exits.mark)
    merge(vm, ends)
    return True


def _leave(vm: State, exits: LoopExits, alive: bool) -> bool:
    if not exits.breaks:
        return alive
    ends = [*([capture(vm, exits.loop_mark)] if alive else []), *exits.breaks]
    vm.heap.undo(exits.loop_mark)
    merge(vm, ends)
    return True


def _is_changed(entry: Snapshot, end: Snapshot) -> bool:
    """Whether the body altered anything that it could have read. The heap is as on entry."""
    for name, before in entry.vars.items():
        after = end.vars.get(name, before)
        if after is not before and not covers(current(before), as_left(after, end.changes)):
            return True
    for cell, value in end.changes.items():
        if cell.value is not None and value is not None and not covers(cell.value, value):
            return True
    return entry.modes != end.modes
