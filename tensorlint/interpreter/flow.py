"""Running the arms of a condition apart, and merging what they leave."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from tensorlint import ir
from tensorlint.events import Branch
from tensorlint.facts.heap import Changes
from tensorlint.facts.join import join
from tensorlint.facts.modes import Modes
from tensorlint.facts.tensor import Kind, Tensor
from tensorlint.facts.values import Dict, Seq, Unknown, Value, current
from tensorlint.interpreter.frames import Snapshot
from tensorlint.interpreter.state import State


def capture(vm: State, mark: int) -> Snapshot:
    return Snapshot(vm.frame.scope.vars, vm.heap.changes(mark), vm.modes)


def fork(vm: State, arms: Sequence[Callable[[], bool]], test: ir.Expr | None = None) -> bool:
    """Each arm says whether control reaches its end; so does the result, of any arm."""
    scope, context, modes = vm.frame.scope, vm.context, vm.modes
    entry, mark = scope.vars, vm.heap.mark()
    ends, site = [], None if test is None else vm.site(test)
    for arm in arms:
        scope.vars, vm.modes = entry.copy(), modes
        vm.context = context.within(Branch(context.branch, site))
        if arm():
            ends.append(capture(vm, mark))
        vm.heap.undo(mark)
    scope.vars, vm.context, vm.modes = entry, context, modes
    if ends:
        merge(vm, ends)
    return bool(ends)


def choose(
    vm: State, arms: Sequence[Callable[[], Value]], test: ir.Expr | None = None
) -> list[Value]:
    """Fork over arms that each give a value."""
    results: list[Value] = []

    def collecting(arm: Callable[[], Value]) -> Callable[[], bool]:
        def run() -> bool:
            results.append(arm())
            return True

        return run

    fork(vm, [collecting(arm) for arm in arms], test)
    return results


def merge(vm: State, ends: Sequence[Snapshot]) -> None:
    """Continue from any of `ends`. The heap must be back at the mark they were captured from."""
    merged = ends[0].vars
    if len(ends) > 1:
        merged = merged.copy()
        for index, other in enumerate(ends[1:]):
            for name, theirs in other.vars.items():
                ours = merged.get(name)
                if ours is None:
                    merged[name] = theirs
                elif ours is not theirs:
                    ours = as_left(ours, ends[0].changes) if index == 0 else ours
                    merged[name] = _join_variable(vm, ours, as_left(theirs, other.changes))
    vm.frame.scope.vars = merged
    merge_heaps(vm, [end.changes for end in ends])
    vm.modes = _join_modes([end.modes for end in ends])


def as_left(value: Value, changes: Changes) -> Value:
    """The version of `value` at the end of the path that made `changes`."""
    return value if value.cell is None else changes.get(value.cell) or current(value)


def merge_heaps(vm: State, paths: Sequence[Changes]) -> None:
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
        joined = None
        for path in paths:
            value = path.get(cell, before)
            if value is not None and value is not joined:
                if joined is not None and not is_version and value.cell is not joined.cell:
                    value = as_left(value, path)
                joined = value if joined is None else join(joined, value)
        if is_version and joined is not None:
            if joined.cell not in (None, cell) or joined is before:
                continue
            if not isinstance(joined, Tensor | Seq | Dict | Unknown):
                joined = Unknown("paths disagree")
            joined.cell = cell
        merged[cell] = joined
    for cell, value in merged.items():
        write(cell, value)


def _join_variable(vm: State, ours: Value, theirs: Value) -> Value:
    if ours.cell is not None and ours.cell is theirs.cell:
        return ours  # versions of one thing, which the heap merges
    joined = join(ours, theirs)
    if isinstance(joined, Tensor) and joined.strides is None and joined.kind is Kind.TORCH:
        disordered = [
            side
            for side in (ours, theirs)
            if isinstance(side, Tensor) and type(side.strides) is tuple
        ]
        if len(disordered) == 1 and joined is not ours:
            joined.variant = (disordered[0], vm.context.branch)
    return joined


def _join_modes(paths: Sequence[Modes]) -> Modes:
    modes = paths[0]
    for other in paths[1:]:
        if other != modes:
            modes = Modes(*(a if a == b else None for a, b in zip(modes, other, strict=True)))  # type: ignore[arg-type]
    return modes
