"""What a run for hints records: each value, with the variables around it that name its axes."""

from __future__ import annotations

from collections.abc import Mapping
from typing import NamedTuple

from tensorlint.facts.objects import Instance
from tensorlint.facts.sizes import Size
from tensorlint.facts.values import Value
from tensorlint.interpreter.frames import Frame

Variables = Mapping[str, Value]


class Activation:
    """One call of a function of the file, or the run of its top level."""

    def __init__(self, frame: Frame, caller: Surroundings | None, loops: int) -> None:
        self.frame = frame
        self.scope = frame.scope  # the frame's is another inside a comprehension
        self.function = frame.function
        self.caller = caller
        self.loops = loops  # that were running when it began
        self.arguments = dict(frame.scope.vars) if frame.function else {}
        self.attributes: Variables = {}  # of its `self`
        self.built_with: Variables = {}  # the variables of its `self`'s constructor
        self.patterns: Mapping[str, Size] = {}  # the axes that einops patterns have named
        self.varying: set[str] = set()  # the variables that its loops assign
        self.entry: Activation | None = None  # the entry point that it runs under
        self.is_alone = False  # it assumes nothing of any caller
        self.is_void = False  # a better run of this entry point follows
        self._latest: Surroundings | None = None

    @property
    def receiver(self) -> Instance | None:
        first = next(iter(self.arguments.values()), None)
        is_method = self.function is not None and self.function.owner is not None
        return first if is_method and isinstance(first, Instance) else None

    @property
    def counts(self) -> bool:
        return self.entry is None or not self.entry.is_void

    def surroundings(self) -> Surroundings:
        scope = self.frame.scope
        variables = scope.vars
        while scope.parent is not None and scope.parent.parent is not None:
            scope = scope.parent
            variables = scope.vars | variables
        known = self._latest
        if known is None or known.patterns is not self.patterns or known.variables != variables:
            known = self._latest = Surroundings(self, dict(variables))
        return known


class Surroundings:
    """The values that have names at one point of one call."""

    def __init__(self, call: Activation, variables: Variables) -> None:
        self.call = call
        self.variables = variables
        self.patterns = call.patterns


class Sighting(NamedTuple):
    value: Value
    around: Surroundings
