"""Notes on modules and optimizers. Never on tensors: `swap_tensors` refuses one with a weakref."""

from __future__ import annotations

import weakref
from collections.abc import Callable, Iterator
from functools import partial
from typing import Generic, TypeVar

_Owner = TypeVar("_Owner")
_Note = TypeVar("_Note")


class Notes(Generic[_Owner, _Note]):
    """Keeps no owner alive, and goes by identity: one that defines `__eq__` cannot be hashed."""

    def __init__(self, make: Callable[[], _Note]) -> None:
        self._make = make
        self._known: dict[int, tuple[weakref.ref[_Owner], _Note]] = {}

    def __getitem__(self, owner: _Owner) -> _Note:
        entry = self._known.get(id(owner))
        if entry is None:
            # No Python code may run when the owner dies: a signal's exception would be lost in it.
            reference = weakref.ref(owner, partial(self._known.pop, id(owner)))
            entry = self._known[id(owner)] = reference, self._make()
        return entry[1]

    def items(self) -> Iterator[tuple[_Owner, _Note]]:
        for reference, note in list(self._known.values()):
            if (owner := reference()) is not None:
                yield owner, note
