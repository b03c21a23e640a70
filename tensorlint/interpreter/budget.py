"""Limits on work, counted in IR nodes and never by the clock, so that results are repeatable.

Every function of the checked file runs at least once. The limits only decide how often a call
is followed. A call that brings *news*, facts that the callee has not met, may draw on a reserve.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Hashable
from typing import NamedTuple

from tensorlint import ir
from tensorlint.events import Gap, Pass

DEEPEST_CALL = 16
DEEPEST_SETTLED_LOOP = 3  # loops nested deeper get one pass


class Allowance(NamedTuple):
    nodes: int
    reserve: int  # further nodes, for news alone
    repeats: int  # calls of one function that bring no news ...
    repeated_nodes: int  # ... or more, while they have cost less than this together
    idle_nodes: int  # that imported code may run without making a tensor or a layer
    file_nodes: int  # once the file has cost this much, an entry point gets a library's allowance


# A script has real arguments, so following its calls pays. Library code mostly passes unknowns.
# Between them is code that runs a model which it may build or be given, such as a trainer's.
SCRIPT = Allowance(150_000, 30_000, 40, 8_000, 0, 300_000)
DRIVER = Allowance(12_000, 4_000, 4, 1_000, 250, 40_000)
LIBRARY = Allowance(1_200, 1_500, 1, 300, 100, 0)
_MOST_NEWS = 24  # for one function
_LARGE_FILE = 3_000  # nodes, after which its library code ...
_IMPORTED_NODES = 100  # ... spends no more than this on one imported function ...
_IMPORTED_NEWS = 2  # ... apart from its first calls with news
_TABLE_COST = 15  # in calls
_LONG_RUN = 10_000  # nodes, after which a program no longer retraces its steps ...
_RETRACED_NODES = 500  # ... in a function whose calls have cost this much
_VERY_LONG_RUN = 25_000  # after which tasks differ only by their models
_STACKING = frozenset({"__init__", "forward"})  # repeats in these build and run layer after layer


class Task(NamedTuple):
    """What a program calls a function for."""

    models: Hashable
    details: Hashable


class _Account:
    """What has been spent on one function."""

    def __init__(self) -> None:
        self.met: set[Hashable] = set()
        self.repeats = 0
        self.repeated_nodes = 0
        self.is_fruitless = False
        self.nodes = 0
        self.runs: dict[Hashable, list[tuple[Hashable, tuple[Pass, ...]]]] = {}  # by models


class Budget:
    def __init__(self) -> None:
        self.steps = 0  # IR nodes run so far
        self.worked_at = 0  # the step at which a tensor or layer was last made
        self.objects_active = 0
        self.active: list[ir.FunctionDef] = []
        self.allowance = SCRIPT
        self._start, self._limit = 0, SCRIPT.nodes
        self._accounts: dict[ir.FunctionDef, _Account] = defaultdict(_Account)

    def start_entry(self, allowance: Allowance) -> None:
        self.allow(allowance if self.steps < allowance.file_nodes else LIBRARY)

    def allow(self, allowance: Allowance) -> None:
        self.allowance = allowance
        self._start, self._limit = self.steps, self.steps + allowance.nodes

    @property
    def is_spent(self) -> bool:
        return self.steps > self._limit

    @property
    def is_reserve_spent(self) -> bool:
        return self.steps > self._limit + self.allowance.reserve

    def is_news(self, function: ir.FunctionDef, facts: Hashable) -> bool:
        met = self._accounts[function].met
        return facts not in met and len(met) < _MOST_NEWS

    def refusal(self, function: ir.FunctionDef, *, is_news: bool) -> Gap | None:
        # Twice, because a container module may hold another of its own class.
        if len(self.active) >= DEEPEST_CALL or self.active.count(function) >= 2:
            return Gap.DEPTH
        if self.is_reserve_spent if is_news else self.is_spent:
            return Gap.BUDGET
        account, allowed = self._accounts[function], self.allowance
        if is_news or account.repeats < allowed.repeats:
            return None
        return None if account.repeated_nodes < allowed.repeated_nodes else Gap.REPEAT

    def is_worn(self, imported: ir.FunctionDef, *, is_news: bool) -> bool:
        """Imported code answers for itself, so a large library file stops passing it unknowns."""
        account = self._accounts[imported]
        if self.allowance is not LIBRARY or self.steps < _LARGE_FILE:
            return False
        is_new = is_news and len(account.met) < _IMPORTED_NEWS
        return account.nodes > _IMPORTED_NODES and not is_new

    def charge(self, function: ir.FunctionDef, facts: Hashable, started: int) -> None:
        account = self._accounts[function]
        account.nodes += self.steps - started
        if self.is_news(function, facts):
            account.met.add(facts)
        else:
            account.repeats += 1
            account.repeated_nodes += self.steps - started

    def note_run(self, function: ir.FunctionDef, task: Task, loops: tuple[Pass, ...]) -> None:
        self._accounts[function].runs.setdefault(task.models, []).append((task.details, loops))

    def is_retraced(self, function: ir.FunctionDef, task: Task) -> bool:
        """Whether a long program has already run the function for this task, to lasting effect.

        A run in a loop's first pass does not count once a second pass has superseded it.
        """
        account, spent = self._accounts[function], self.steps - self._start
        if spent < _LONG_RUN or account.nodes < _RETRACED_NODES:
            return False
        if any(each.name in _STACKING for each in self.active):
            return False
        return any(
            not any(run.superseded for run in loops)
            for details, loops in account.runs.get(task.models, ())
            if spent >= _VERY_LONG_RUN or details == task.details
        )

    def is_promising(self, function: ir.FunctionDef) -> bool:
        is_idle = self.steps - self.worked_at >= self.allowance.idle_nodes
        return not is_idle and not self._accounts[function].is_fruitless

    def judge(self, function: ir.FunctionDef, started: int) -> None:
        if self.worked_at <= started < self.steps - self.allowance.idle_nodes // 2:
            self._accounts[function].is_fruitless = True

    def note_table(self, function: ir.FunctionDef, started: int) -> None:
        """A function that only fills in a dict of settings is soon no longer followed."""
        if self.worked_at <= started:
            account = self._accounts[function]
            account.repeats += _TABLE_COST
            account.repeated_nodes += _TABLE_COST * (self.steps - started)

    def admits_object(self) -> bool:
        """Modules can call each other in a circle with none of the user's functions between."""
        self.steps += 1
        return self.objects_active < 2 * DEEPEST_CALL and self.steps < self._limit + SCRIPT.nodes
