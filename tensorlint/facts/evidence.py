"""Why a fact that is not proved is believed, and the line that shows it.

A finding that rests on any evidence is a warning, and states it. Where the code shows nothing
more telling, the line is that of the step which first relied on the evidence.
"""

from __future__ import annotations

import enum
from collections.abc import Iterator
from typing import NamedTuple

from tensorlint.facts.sites import Site


class Basis(enum.Enum):
    """The kinds of evidence. The values are public: findings list them in JSON."""

    AUTHOR = "author"  # other code treats the value so: follows its device, or detaches it
    ARGUMENT = "ordinary-argument"  # what callers out of sight usually pass
    MODULE = "ordinary-module"  # a module is float32, trains and runs on a GPU
    GPU_CHOICE = "gpu-choice"  # a choice between a GPU and the CPU takes the GPU
    LOSS = "loss-function"  # it is given a model's output, and its result is backpropagated
    UNSEEN_CODE = "unseen-code"  # it does what almost any model or tensor function does
    FRAMEWORK = "framework"  # a framework does what its contract says
    DEFAULT = "default"  # an option is left at its default
    CONFIGURATION = "configuration"  # an option has the value that a configuration file gives
    STUB = "stub"  # a function returns what the user's `.pyi` file says
    RECORDED = "recorded"  # a value is what it was in a recorded run
    NAME = "name"  # a conventional name
    USUAL_CASE = "usual-case"  # a library call does what it does for nearly all arguments
    SIZES = "unrelated-sizes"  # sizes that are not known differ from each other, and from 1
    ONE_PATH = "one-path"  # one of the paths that meet here is taken
    PATTERN = "pattern"  # no fact is in doubt, but the code may be meant as it is written


class Evidence(NamedTuple):
    basis: Basis
    claim: str  # completes "assumes that ..."
    site: Site | None = None

    @property
    def statement(self) -> str:
        return f"{'recorded:' if self.basis is Basis.RECORDED else 'assumes that'} {self.claim}"

    def at(self, site: Site) -> Evidence:
        return self if self.site is not None else Evidence(self.basis, self.claim, site)

    def of(self, facets: int) -> Assumptions:
        return Assumptions(((facets, self),))


class Assumptions:
    """The evidence for each facet of a tensor that is not proved.

    It combines like a set of facets: `a | b` keeps the first guess and the first record for each,
    and `a & Assumed.GRAD` is false if that facet is proved. Iterating gives the evidence.
    """

    __slots__ = ("_covered", "_entries", "facets")

    def __init__(self, entries: tuple[tuple[int, Evidence], ...] = ()) -> None:
        self._entries = entries
        self.facets = self._covered = 0
        for facets, why in entries:
            self.facets |= facets
            self._covered |= facets << _shift(why)

    def __bool__(self) -> bool:
        return self.facets != 0

    def __iter__(self) -> Iterator[Evidence]:
        return (evidence for _, evidence in self._entries)

    def __and__(self, wanted: int) -> Assumptions:
        kept = self.facets & wanted
        if kept == self.facets or not kept:
            return self if kept else PROVED
        return Assumptions(tuple([(own & kept, why) for own, why in self._entries if own & kept]))

    def __or__(self, other: Assumptions) -> Assumptions:
        news = other._covered & ~self._covered
        if not news or not self.facets:
            return other if news else self
        more = [(kept, why) for own, why in other._entries if (kept := own & news >> _shift(why))]
        return Assumptions((*self._entries, *more))

    def at(self, site: Site) -> Assumptions:
        """With a line for the evidence that has none yet."""
        for _, evidence in self._entries:
            if evidence.site is None:
                return Assumptions(tuple((facets, why.at(site)) for facets, why in self._entries))
        return self

    @property
    def is_guess(self) -> bool:
        """Whether any of it was never seen to hold."""
        return any(evidence.basis is not Basis.RECORDED for evidence in self)

    @property
    def first(self) -> Evidence | None:
        return self._entries[0][1] if self._entries else None


def _shift(why: Evidence) -> int:
    return 8 if why.basis is Basis.RECORDED else 0


PROVED = Assumptions()
COPIED_TO_HOST = "it is copied to the CPU"  # the weakest of an author's signs of a GPU
UNRELATED_SIZES = Evidence(Basis.SIZES, "the sizes that are not known are unrelated and above 1")


def usually(facets: int, claim: str) -> Assumptions:
    """For a row of the op tables that leaves a rare case out."""
    return Evidence(Basis.USUAL_CASE, claim).of(facets)
