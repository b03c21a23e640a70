"""What the checks know about a whole run, as against a single tensor."""

from __future__ import annotations

from collections import Counter
from typing import NamedTuple

from runtime_guard._core.records import Cut
from runtime_guard._core.sites import Site
from tensorlint.diagnostics import TrailStep


class Cuts:
    def __init__(self) -> None:
        self.epoch = 0  # counts backward passes; a cut says nothing about later ones
        self.escapes: dict[Site, Cut] = {}  # values that left torch in this epoch
        self.reached: set[int] = set()  # trainable tensors that this step's losses reach
        self.wants_reached = False
        self.visits: Counter[Site] = Counter()
        self.guilty: set[Site] = set()
        self.suspicions: dict[Site, Suspicion] = {}

    def end_epoch(self) -> None:
        self.epoch += 1
        self.escapes = {}

    def end_step(self) -> None:
        self.reached = set()
        self.wants_reached = False


class Suspicion(NamedTuple):
    """A rebuilt value in a loss, waiting for what the optimizer finds."""

    cut: Cut
    lost: frozenset[int]
    trains_nothing: bool

    @property
    def is_void(self) -> bool:
        """Someone reads the new leaf's gradient, as attacks and hand-chained graphs do."""
        return self.cut.leaf is not None and self.cut.leaf.grad_read


class Contagion:
    """What is known about non-finite values already in the run."""

    def __init__(self) -> None:
        self.explained = False  # a finding has named their source
        self.scaling = False  # between a GradScaler's `scale` and its `update`
        self.first_seen: tuple[TrailStep, ...] = ()
