"""The values passed in one call."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from tensorlint.facts.evidence import Evidence
from tensorlint.facts.values import Value


class Arguments(NamedTuple):
    positional: Sequence[Value] = ()
    keywords: Mapping[str, Value] = {}
    more_positional: Value | None = None  # stands for each item of a `*` of unknown length
    more_keywords: bool | Evidence = False  # a `**` of a dict of options, or of unknown keys
    spread: Value | None = None  # ... and what stands for each of its values

    def with_first(self, receiver: Value) -> Arguments:
        return tuple.__new__(Arguments, ((receiver, *self.positional), *self[1:]))

    def get(self, index: int | None, name: str = "") -> Value | None:
        if index is not None and index < len(self.positional):
            return self.positional[index]
        return self.keywords.get(name)

    def values(self) -> list[Value]:
        more = () if self.more_positional is None else (self.more_positional,)
        return [*self.positional, *more, *self.keywords.values()]

    def without_first(self) -> Arguments:
        return tuple.__new__(Arguments, (self.positional[1:], *self[1:]))
