"""The state that every thread of a guarded process shares."""

from __future__ import annotations

import contextlib
import traceback
import weakref
from collections.abc import Callable, Iterator
from typing import Any, TypeVar

import torch

from runtime_guard._core.errors import GuardError
from runtime_guard._core.ledger import Ledger
from runtime_guard._core.signals import pass_on
from runtime_guard._core.state import Contagion, Cuts
from runtime_guard._core.values import is_device_failure
from runtime_guard._report.log import Log


class State:
    """What one check remembers of a run. The session makes it at its first use."""

    def conclude(self) -> None:
        """The run is over: give the verdicts that were waiting to see what it would do."""


_State = TypeVar("_State", bound=State)


class Session:
    def __init__(self, log: Log) -> None:
        self._faults: set[tuple[str, int | None]] = set()
        self.log = log
        self.has_watched = False
        self.observer: Callable[[Any], Any] | None = None  # one more check, for every op
        # Takes the precision report's hook off all modules for a while.
        self.unhooked: Callable[[], contextlib.AbstractContextManager[None]] = (
            contextlib.nullcontext
        )
        self._inherited: list[object] = []
        self._begin()

    def restart(self) -> None:
        """Begin afresh, as a forked child must: it may not touch its parent's device."""
        self._inherited += (
            self.ledger,
            self.observer,
            self._states,
        )  # even freeing their tensors would
        self.observer = None
        self._begin()

    def _begin(self) -> None:
        self.ledger = Ledger(self.fault)
        self.cuts = Cuts()
        self.contagion = Contagion()
        self._states: dict[type, Any] = {}
        self.era = 0  # counts the times that an optimizer has taken parameters
        self.changed_at = 0  # the step at which the training loop last took a new shape
        self.is_resting = False  # `every` has kept an op of this step from reading values
        self._leader: Callable[[], object] = lambda: None
        self._followers: set[int] = set()

    def state(self, kind: type[_State]) -> _State:
        known: _State = self._states.get(kind) or self._states.setdefault(kind, kind())
        return known

    def note_change(self) -> None:
        self.changed_at = self.log.steps

    def conclude(self) -> None:
        states, self._states = self._states, {}
        for state in states.values():
            state.conclude()

    def count_step(self, optimizer: torch.optim.Optimizer) -> None:
        """With several optimizers, as in a GAN, a step is one round of them all."""
        key = id(optimizer)
        if self._leader() not in (None, optimizer) and key not in self._followers:
            self._followers.add(key)
            return
        self._leader = weakref.ref(optimizer)
        self._followers.clear()
        if self.is_resting:
            self.log.skipped["values on steps between samples"] += 1
        self.is_resting = False
        self.log.steps += 1
        self.cuts.end_step()
        self.ledger.settle()
        self.contagion.first_seen = ()

    @contextlib.contextmanager
    def sheltered(self) -> Iterator[None]:
        """Hide the guard's own tensor ops from modes, and its own faults from the run."""
        try:
            with torch._C.DisableTorchFunction():
                yield
        except GuardError:
            raise
        except Exception as error:
            self.fault(error)

    def fault(self, error: Exception) -> None:
        pass_on(error)
        if is_device_failure(error):
            with torch._C.DisableTorchFunction():
                self.ledger.settle()  # now, as torch may abort the process before the guard ends
            self.log.fail("a kernel ended the device's context; later values were not checked")
            return
        self.log.skipped["checks that failed inside the guard"] += 1
        where = traceback.extract_tb(error.__traceback__)[-1]
        if (where.filename, where.lineno) not in self._faults:
            self._faults.add((where.filename, where.lineno))
            cause = f"{type(error).__name__}: {error}".splitlines()[0]
            self.log.notify(
                f"internal error in {where.name}, line {where.lineno}; the run goes on: {cause}"
            )
