"""Conditions as data, with three outcomes: true, false and not known.

A *question* is what a test asks about a value, so `if fast` and `if not fast` ask the same one. A
*predicate* says that a question has some answer. A *path* holds the answers that the tests on the
way to one point have given, and a *condition* is the part of a path that sets it apart from others.
"""

from __future__ import annotations

from collections.abc import Hashable, Iterable, Mapping, Sequence
from typing import NamedTuple

from tensorlint.facts.evidence import Evidence
from tensorlint.facts.sites import Site

_ALL = "all"


class Question(NamedTuple):
    """Whether `subject` is true, or is among a frozenset of literals, or is as `asks` says."""

    subject: Hashable
    asks: Hashable = None


class Predicate(NamedTuple):
    question: Question
    answer: bool = True
    parts: tuple[Predicate, ...] = ()  # the question is whether all of these hold
    cases: tuple[tuple[Condition, bool], ...] = ()  # its answer on paths that made the subject

    def expecting(self, outcome: bool) -> Predicate:
        return self if outcome else tuple.__new__(Predicate, (self[0], not self[1], *self[2:]))


class Taken(NamedTuple):
    """A predicate that holds because the test at `site` had this outcome."""

    predicate: Predicate
    site: Site
    outcome: bool
    time: int
    defies: Evidence | None = None  # the option that, as it is written, takes the other arm


Condition = tuple[Taken, ...]
Path = Mapping[Question, Taken]

START: Path = {}


def opaque() -> Predicate:
    """One that no other test shares."""
    return Predicate(Question(object()))


def all_of(*parts: Predicate) -> Predicate:
    flat = tuple(p for part in parts for p in (part.answer and part.parts) or (part,))
    return Predicate(Question(frozenset(part[:2] for part in flat), _ALL), True, flat)


def holds(predicate: Predicate, path: Path, *, by_cases: bool = True) -> bool | None:
    known = path.get(predicate.question)
    answer = known.predicate.answer if known else _deduced(predicate, path, by_cases)
    return None if answer is None else answer is predicate.answer


def implies(path: Path, condition: Condition, *, by_cases: bool = True) -> bool:
    for taken in condition:  # noqa: SIM110  # twice as fast as `all`, at every join and op
        if not holds(taken.predicate, path, by_cases=by_cases):
            return False
    return True


def _deduced(predicate: Predicate, path: Path, by_cases: bool) -> bool | None:
    """The answer to a question, from the answers to others."""
    if predicate.parts:
        outcomes = {holds(part, path, by_cases=by_cases) for part in predicate.parts}
        return False if False in outcomes else None if None in outcomes else True
    for condition, answer in predicate.cases if by_cases else ():
        if implies(path, condition, by_cases=False):
            return answer
    subject, asks = predicate.question
    if asks is None or isinstance(asks, frozenset):
        for other in path:
            if other[0] == subject and other.asks != asks:
                found = _from_sibling(asks, other.asks, path[other].predicate.answer)
                if found is not None:
                    return found
    return None


def _from_sibling(wanted: frozenset[object] | None, known: Hashable, answer: bool) -> bool | None:
    """`mode == "a"` answers `mode == "b"`, and `if x` answers `x is None`."""
    if known is None:
        return False if wanted and all(bool(each) is not answer for each in wanted) else None
    if not isinstance(known, frozenset):
        return None
    if not answer:
        return False if wanted is not None and wanted <= known else None
    outcomes = {bool(each) if wanted is None else each in wanted for each in known}
    return outcomes.pop() if len(outcomes) == 1 else None


def extended(path: Path, taken: Taken) -> Path:
    predicate = taken.predicate
    if predicate.parts and predicate.answer:
        for part in predicate.parts:
            path = extended(path, taken._replace(predicate=part))
        return path
    longer = {**path, predicate.question: taken}
    for condition, answer in predicate.cases:
        if answer is not predicate.answer and len(condition) == 1:
            # `mask` is None where `masked` was false, so where it is not None, `masked` was true.
            cause, site, outcome, *_ = condition[0]
            longer.setdefault(
                cause.question, Taken(cause.expecting(False), site, not outcome, taken.time)
            )
    return longer


def supposing(path: Path, condition: Condition) -> Path | None:
    """None if the two contradict each other."""
    for taken in condition:
        if holds(taken.predicate, path) is False:
            return None
    both = {**as_path(condition), **path}
    for taken in both.values():
        predicate = taken.predicate
        if predicate.parts or predicate.cases:
            if _deduced(predicate, both, True) is (not predicate.answer):
                return None
    return both


def as_path(condition: Iterable[Taken]) -> Path:
    return {taken.predicate.question: taken for taken in condition}


def defied_by(condition: Iterable[Taken]) -> tuple[Evidence, ...]:
    return tuple([taken.defies for taken in condition if taken.defies])


def key_of(condition: Condition) -> Hashable:
    return frozenset([taken.predicate[:2] for taken in condition])


def parted(paths: Sequence[Path]) -> tuple[Path, list[Condition]]:
    """What all the paths share, and the rest of each."""
    shared = paths[0]
    for path in paths[1:]:
        if path is not shared:
            shared = {
                question: taken
                for question, taken in shared.items()
                if (other := path.get(question)) is taken
                or (other is not None and other.predicate.answer is taken.predicate.answer)
            }
    rests = [tuple([taken for q, taken in path.items() if q not in shared]) for path in paths]
    return shared, rests


def parting_time(one: Condition, other: Condition) -> int | None:
    """When the path with the first condition left that with the second."""
    shared = set(map(id, other))
    return min([taken.time for taken in one if id(taken) not in shared], default=None)


def undecided_since(condition: Condition, path: Path) -> Condition:
    """The tests that came after `condition`, and that it may or may not let pass."""
    time = max(taken.time for taken in condition)
    known = as_path((*(taken for taken in path.values() if taken.time <= time), *condition))
    return tuple(t for t in path.values() if t.time > time and not holds(t.predicate, known))
