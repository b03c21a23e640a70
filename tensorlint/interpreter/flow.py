"""Running the arms of a condition apart, and merging what they leave."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from tensorlint import ir
from tensorlint.events import Branch
from tensorlint.facts.heap import Changes
from tensorlint.facts.lineage import Origin
from tensorlint.facts.meeting import meet
from tensorlint.facts.modes import Modes
from tensorlint.facts.predicates import Condition, Path, parted, parting_time
from tensorlint.facts.tensor import Tensor
from tensorlint.facts.values import Dict, Seq, Unknown, Value, current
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
) -> tuple[list[Condition], list[Value]]:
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
    return parted(paths)[1], results


def merge(vm: State, ends: Sequence[Snapshot]) -> None:
    """Continue from any of `ends`. The heap must be back at the mark they were captured from."""
    merged = ends[0].vars
    vm.path, conditions = parted([end.path for end in ends])
    if len(ends) > 1:
        merged = merged.copy()
        differing: dict[str, None] = {}
        for other in ends[1:]:
            for name, theirs in other.vars.items():
                ours = merged.setdefault(name, theirs)
                # The heap merges the versions of one thing.
                if ours is not theirs and (ours.cell is None or ours.cell is not theirs.cell):
                    differing[name] = None
        for name in differing:
            having = [at for at, end in enumerate(ends) if name in end.vars]
            values = [as_left(ends[at].vars[name], ends[at].changes) for at in having]
            merged[name] = meet([conditions[at] for at in having], values)
    vm.frame.scope.vars = merged
    merge_heaps(vm, [end.changes for end in ends], conditions)
    vm.modes = _join_modes([end.modes for end in ends])


def as_left(value: Value, changes: Changes) -> Value:
    """The version of `value` at the end of the path that made `changes`."""
    return value if value.cell is None else changes.get(value.cell) or current(value)


def merge_heaps(vm: State, paths: Sequence[Changes], conditions: Sequence[Condition]) -> None:
    write = vm.heap.write
    if len(paths) == 1:
        for cell, value in paths[0].items():
            write(cell, value)
        return
    if not any(paths):
        return
    merged: Changes = {}
    for cell in {cell: None for path in paths for cell in path}:
        before = cell.value
        is_version = before is not None and before.cell is cell
        if is_version and isinstance(before, Unknown) and not all(cell in path for path in paths):
            continue  # what one arm found an unknown to be says nothing of the others
        having = [at for at, path in enumerate(paths) if path.get(cell, before) is not None]
        if is_version and before is not None and before.origin is not None:
            having = _where_it_exists(before.origin, [cell in path for path in paths], conditions)
        values = [value for at in having if (value := paths[at].get(cell, before)) is not None]
        joined = values[0] if values else None
        if any(value is not joined for value in values):
            if not is_version and any(value.cell is not values[0].cell for value in values):
                values = [as_left(v, paths[at]) for at, v in zip(having, values, strict=True)]
            joined = meet([conditions[at] for at in having], values)
        if is_version and joined is not None:
            if joined.cell not in (None, cell) or joined is before:
                continue
            if not isinstance(joined, Tensor | Seq | Dict | Unknown):
                joined = Unknown("paths disagree")
            joined.cell = cell
        merged[cell] = joined
    for cell, value in merged.items():
        write(cell, value)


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
