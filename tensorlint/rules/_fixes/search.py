"""Proving a claim that rests on further claims, each tried once for the whole file."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterable
from typing import Generic, TypeVar

_Claim = TypeVar("_Claim", bound=Hashable)


class Search(Generic[_Claim]):
    def __init__(self, premises: Callable[[_Claim], Iterable[_Claim] | None]) -> None:
        """`premises` gives what a claim rests on, or None where it cannot be shown."""
        self._premises = premises
        self._known: dict[_Claim, bool] = {}

    def proves(self, goal: _Claim) -> bool:
        needed_by: dict[_Claim, _Claim | None] = {goal: None}
        pending = [goal]
        for claim in pending:
            known = self._known.get(claim)
            premises = self._premises(claim) if known is None else () if known else None
            if premises is None:
                failed: _Claim | None = claim
                while failed is not None:
                    self._known[failed] = False
                    failed = needed_by[failed]
                return False
            for premise in premises:
                if premise not in needed_by:
                    needed_by[premise] = claim
                    pending.append(premise)
        self._known.update(dict.fromkeys(pending, True))
        return True
