"""All mutable state, with a log, so that a branch costs only what it changes."""

from __future__ import annotations

from tensorlint.facts.objects import Class, Instance
from tensorlint.facts.values import Cell, Value

Changes = dict[Cell, "Value | None"]


class Heap:
    def __init__(self) -> None:
        self._log: list[tuple[Cell, Value | None]] = []

    def write(self, cell: Cell, value: Value | None) -> None:
        self._log.append((cell, cell.value))
        cell.value = value

    def store(self, instance: Instance | Class, name: str, value: Value) -> None:
        cell = instance.slots.get(name)
        if cell is None:
            cell = instance.slots[name] = Cell()
        self.write(cell, value)

    def replace(self, old: Value, new: Value) -> Value:
        """Make `new`, which must be fresh, what every alias of `old` now refers to."""
        if old.cell is None:
            old.cell = Cell(old)
        new.cell = old.cell
        self.write(old.cell, new)
        return new

    def mark(self) -> int:
        return len(self._log)

    def changes(self, mark: int) -> Changes:
        log = self._log
        return {cell: cell.value for cell, _ in log[mark:]} if len(log) > mark else {}

    def undo(self, mark: int) -> None:
        log = self._log
        while len(log) > mark:
            cell, value = log.pop()
            cell.value = value

    def commit(self, mark: int) -> None:
        """Put the writes since `mark` beyond undoing."""
        del self._log[mark:]
