"""A running function, and the states at which control leaves a stretch of it."""

from __future__ import annotations

from typing import NamedTuple

from tensorlint import ir
from tensorlint.events import Branch, Context
from tensorlint.facts.heap import Changes
from tensorlint.facts.lineage import Site
from tensorlint.facts.modes import Modes
from tensorlint.facts.objects import Function, Scope
from tensorlint.facts.predicates import Path
from tensorlint.facts.values import Value


class Snapshot(NamedTuple):
    """The variables, and the heap as changed since some mark."""

    vars: dict[str, Value]
    changes: Changes
    modes: Modes
    path: Path


class TurnedOff(NamedTuple):
    """Code that a constant keeps from running, and what it would run in."""

    block: ir.Block
    scope: Scope
    context: Context
    modes: Modes


class LoopExits:
    def __init__(self, mark: int, loop_mark: int, modes: Modes) -> None:
        self.mark = mark  # where the current pass began
        self.loop_mark = loop_mark
        self.modes = modes
        self.continues: list[Snapshot] = []
        self.breaks: list[Snapshot] = []


class Frame:
    __slots__ = (
        "branch",
        "caller",
        "function",
        "is_given_host",
        "loop",
        "mark",
        "modes_at_yield",
        "outer_names",
        "returns",
        "scope",
        "suspensions",
        "yields",
    )

    def __init__(
        self,
        scope: Scope,
        function: Function | None,
        caller: Site | None,
        mark: int,
        branch: Branch | None,
    ) -> None:
        self.scope = scope
        self.function = function
        self.caller = caller
        self.mark = mark
        self.branch = branch  # the caller's, so that the function's own conditions can be told
        self.outer_names: tuple[str, ...] = ()  # declared `global` or `nonlocal` so far
        self.is_given_host = False  # its caller shows that it runs on the CPU, whatever else it can
        self.loop: LoopExits | None = None
        self.returns: list[tuple[Value, Changes | None, Path]] = []
        self.yields: list[Value] = []
        self.suspensions: list[tuple[Changes, Path]] = []  # at a context manager's `yield`
        self.modes_at_yield: Modes | None = None
