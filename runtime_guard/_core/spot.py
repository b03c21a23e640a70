"""The place where a check reports on an op."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from runtime_guard._core.facts import Facts
from runtime_guard._core.sites import Site
from runtime_guard._report.log import Entry, Log, error_for, make_finding
from tensorlint.diagnostics import TrailStep


class Spot(NamedTuple):
    """Where an op ran. It holds no tensor, so a verdict can keep it for later."""

    log: Log
    site: Site
    module: str
    strict: bool

    def report(
        self,
        code: str,
        message: str,
        hint: str,
        culprit: Facts | None = None,
        trail: Sequence[TrailStep] = (),
    ) -> None:
        log = self.log
        if log.hides(code, self.site) or (not self.strict and log.count_again(code, self.site)):
            return
        steps = (*(culprit.trail if culprit else ()), *trail)
        finding = make_finding(code, self.site, message, hint, str(culprit or ""), steps)
        entry = Entry(finding, self.module)
        if not self.strict:
            log.add(entry)
            return
        error = error_for(entry)
        log.add_raised(entry, str(error))
        raise error
