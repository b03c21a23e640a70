"""Running the arms of a condition apart, and merging what they leave."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from tensorlint import ir
from tensorlint.events import Branch
from tensorlint.facts.alternatives import Alternative
from tensorlint.facts.heap import Changes
from tensorlint.facts.lineage import Origin
from tensorlint.facts.meeting import meet
from tensorlint.facts.modes import Modes
from tensorlint.facts.predicates import Condition, Path, parted, parting_time
from tensorlint.facts.tensor import Tensor
from tensorlint.facts.values import FORGOTTEN, Cell, Dict, Seq, Unknown, Value, current
from tensorlint.interpreter.frames import Snapshot
from tensorlint.interpreter.state import State


def capture(vm: State, mark: int) -> Snapshot:
    return Snapshot(vm.frame.scope.vars, vm.heap.changes(mark), vm.modes, vm.path)


def fork(vm: State, arms: Sequence[Callable[[], bool]], test: ir.Expr | None = None) -> bool:
    """Each arm says whether control reaches its end; so does the result, of any arm."""
    scope, context, modes, path = vm.frame.scope, vm.context, vm.modes, vm.path
    entry, mark = scope.vars, vm.heap.mark()
    ends, site = [], None if test is None else vm.site(test)
    for arm in arms:
        scope.vars, vm.modes, vm.path = entry.copy(), modes, path
        vm.context = context.within(Branch(context.branch, site))
        if arm():
            ends.append(capture(vm, mark))
        vm.heap.undo(mark)
    scope.vars, vm.context, vm.modes, vm.path = entry, context, modes, path
    if ends:
        merge(vm, ends)
    return bool(ends)


def choose(
    vm: State, arms: Sequence[Callable[[], Value]], test: ir.Expr | None = None
) -> list[Alternative]:
    """Fork over arms that each give a value."""
    paths: list[Path] = []
    results: list[Value] = []

    def collecting(arm: Callable[[], Value]) -> Callable[[], bool]:
        def run() -> bool:
            results.append(arm())
            paths.append(vm.path)
            return True

        return run

    fork(vm, [collecting(arm) for arm in arms], test)
    return list(zip(parted(paths)[1], results, strict=True))


def merge(vm: State, ends: Sequence[Snapshot]) -> None:
    """Continue from any of `ends`. The heap must be back at the mark they were captured from."""
    vm.frame.scope.vars, _, vm.modes, vm.path = ends[0]
    conditions: list[Condition] = []
    if len(ends) > 1:
        vm.path, conditions = parted([end.path for end in ends])
        vm.frame.scope.vars = _merged_variables(ends, conditions)
        vm.modes = _join_modes([end.modes for end in ends])
    merge_heaps(vm, [end.changes for end in ends], conditions)


def _merged_variables(ends: Sequence[Snapshot], conditions: list[Condition]) -> dict[str, Value]:
    merged = ends[0].vars
    differing: dict[str, None] = {}
    for other in ends[1:]:
        if other.vars != merged:  # values are equal only to themselves
            merged = other.vars | merged
            for name, theirs in other.vars.items():
                ours = merged[name]
                # The heap merges the versions of one thing.
                if ours is not theirs and (ours.cell is None or ours.cell is not theirs.cell):
                    differing[name] = None
    for name in differing:
        sides = [
            (condition, as_left(end.vars[name], end.changes))
            for condition, end in zip(conditions, ends, strict=True)
            if name in end.vars
        ]
        merged[name] = meet(sides)
    return merged


def as_left(value: Value, changes: Changes) -> Value:
    """The version of `value` at the end of the path that made `changes`."""
    return value if value.cell is None else changes.get(value.cell) or current(value)


def merge_heaps(vm: State, paths: Sequence[Changes], conditions: Sequence[Condition]) -> None:
    write = vm.heap.write
    if len(paths) == 1:
        for cell, value in paths[0].items():
            write(cell, value)
        return
    merged: Changes = {}
    contested: set[Cell] = set()
    for path in filter(None, paths):
        contested |= merged.keys() & path.keys()
        merged |= path
    for cell in merged:
        if cell.value is not None or cell in contested:  # most are of objects that one path made
            merged[cell] = _merged_cell(cell, paths, conditions)
    for cell, value in merged.items():
        if value is not cell.value:
            write(cell, value)


def _merged_cell(
    cell: Cell, paths: Sequence[Changes], conditions: Sequence[Condition]
) -> Value | None:
    before = cell.value
    if before is None or before.cell is not cell:  # an attribute's slot
        held = [
            (at, v) for at, path in enumerate(paths) if (v := path.get(cell, before)) is not None
        ]
        first = held[0][1] if held else None
        if len(held) < 2 or first is None or all(value is first for _, value in held):
            return first
        if first.cell is not None and all(value.cell is first.cell for _, value in held):
            return first
        return meet([(conditions[at], as_left(value, paths[at])) for at, value in held])
    changed = [cell in path for path in paths]
    having: Sequence[int] = range(len(paths))
    if not all(changed):
        if isinstance(before, Unknown):
            # What one arm finds an unknown to be says nothing of the others. What it forgets does.
            versions = (path.get(cell) for path in paths)
            return next((v for v in versions if getattr(v, "presumed", None) is FORGOTTEN), before)
        if before.origin is not None:
            having = _where_it_exists(before.origin, changed, conditions)
    joined = meet([(conditions[at], paths[at].get(cell) or before) for at in having])
    if joined.cell not in (None, cell):
        return before
    if joined.cell is None and not isinstance(joined, (Tensor, Seq, Dict, Unknown)):
        joined = Unknown("paths disagree")
    joined.cell = cell
    return joined


def _where_it_exists(
    made: Origin, changed: list[bool], conditions: Sequence[Condition]
) -> list[int]:
    """What one arm both builds and moves to a GPU is not on the CPU in the others."""
    maker = conditions[changed.index(True)]
    times = (parting_time(maker, condition) for condition in conditions)
    return [at for at, time in enumerate(times) if changed[at] or time is None or made.time < time]


def _join_modes(paths: Sequence[Modes]) -> Modes:
    modes = paths[0]
    for other in paths[1:]:
        if other != modes:
            modes = Modes(*(a if a == b else None for a, b in zip(modes, other, strict=True)))  # type: ignore[arg-type]
    return modes
