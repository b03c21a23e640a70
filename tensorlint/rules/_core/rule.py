"""What a rule is: a code, a name, a page, and checks that read events."""

from __future__ import annotations

import enum
from collections.abc import Callable, Iterable
from typing import Any, TypeVar

from tensorlint.rules._core.report import Report
from tensorlint.rules._core.review import Review

Check = Callable[[Any, Review], Iterable[Report]]
_Event = TypeVar("_Event")


class Shown(enum.IntFlag):
    """What a caller's run can show of an op's operands."""

    NOTHING = 0
    NO_GRAD = 1
    HOST = 2


class Rule:
    def __init__(
        self,
        code: str,
        name: str,
        *,
        opt_in: bool = False,
        has_extras: bool = False,
        linter: bool = True,
        guard: bool = False,
        fixable: bool = False,
        on_paths: bool = False,
        unless: Shown = Shown.NOTHING,
        is_risk: bool = False,
    ) -> None:
        self.code = code
        self.name = name
        self.opt_in = opt_in
        # Stands among the enabled codes for those of the rule's reports that are opt-in.
        self.extras = f"{code}+" if has_extras else None
        self.linter = linter
        self.guard = guard
        self.fixable = fixable
        self.on_paths = on_paths  # it also reads ops that succeed, as they run on single paths
        self.unless = unless  # a warning is dropped if every caller shows all of this
        self.is_risk = is_risk  # it gives way to a fault that a caller shows at the same place
        self.page = ""  # Markdown: the docstring of the rule's module
        self.checks: list[tuple[type, tuple[str, ...], Check]] = []

    @property
    def summary(self) -> str:
        return " ".join(self.page.split("\n\n")[0].split())

    def on(
        self, event: type[_Event], *keys: str
    ) -> Callable[[Callable[[_Event, Review], Iterable[Report]]], Check]:
        """Have the decorated function read every event of this type, or with these op keys."""

        def register(check: Callable[[_Event, Review], Iterable[Report]]) -> Check:
            self.checks.append((event, keys, check))
            return check

        return register
