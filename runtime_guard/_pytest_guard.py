"""The hooks behind `pytest --tensor-guard`: a guard around each phase of each test."""

from __future__ import annotations

import io
from collections.abc import Generator
from typing import Any

import pytest

from runtime_guard._core.errors import UNCHECKED
from runtime_guard._core.options import Options
from runtime_guard._core.requirements import require_recent_torch, require_torch
from runtime_guard._core.signals import pass_on
from runtime_guard._hooks.runners import count_failure
from runtime_guard._rehearsal import environment
from runtime_guard._rehearsal.plan import UNSEEN, Plan
from runtime_guard._report.log import Log, Reporting, say
from runtime_guard._report.spool import FAILURE
from tensorlint.diagnostics import UsageError
from tensorlint.output import render

_PROPERTY = "tensor-guard"


def rehearse() -> None:
    try:
        require_torch()
        require_recent_torch()
    except ImportError as error:
        say(f"error: --tensor-rehearse: {error}")
        raise SystemExit(UNCHECKED) from None
    from runtime_guard._rehearsal import start

    plan = Plan()
    environment.prepare(plan.scratch)
    start.install(plan)


class GuardedTests:
    def __init__(self, config: pytest.Config, is_rehearsal: bool) -> None:
        self._is_rehearsal = is_rehearsal
        try:
            require_torch()
        except ImportError as error:
            pytest.exit(f"--tensor-guard: {error}", UNCHECKED)
        # An error that a test expects, as with `pytest.raises`, is no finding.
        self._reporting = Reporting(silent=True, count_caught=False)
        try:
            self._reporting.codes_for(str(config.rootpath))
        except UsageError as error:
            raise pytest.UsageError(str(error)) from None
        self._log = Log(self._reporting)
        self._is_running = False
        self._summary: dict[str, None] = {}

    def _guarded(self) -> Generator[None, Any, None]:
        try:
            require_recent_torch()
            from runtime_guard._hooks.scopes import Scope

            # Apart from any guard that is on already, or the findings would go only to that one.
            scope = Scope(Options(), self._log, apart=True)
        except Exception as error:
            pass_on(error)
            pytest.exit(f"--tensor-guard: the guard could not start: {error}", UNCHECKED)
        self._is_running = True
        outcome = yield
        self._is_running = False
        raised = outcome.excinfo[1] if outcome.excinfo else None
        if self._is_rehearsal and raised is not None:
            from runtime_guard._rehearsal.unsimulated import diagnose

            if reason := diagnose(raised):
                self._log.fail(reason)
        scope.close(raised)

    @pytest.hookimpl(hookwrapper=True)
    def pytest_runtest_setup(self) -> Generator[None, Any, None]:
        self._log = Log(self._reporting)
        yield from self._guarded()

    @pytest.hookimpl(hookwrapper=True)
    def pytest_runtest_call(self) -> Generator[None, Any, None]:
        yield from self._guarded()

    @pytest.hookimpl(hookwrapper=True)
    def pytest_runtest_teardown(self) -> Generator[None, Any, None]:
        yield from self._guarded()

    @pytest.hookimpl(hookwrapper=True, tryfirst=True)  # outermost, so after `xfail` has ruled
    def pytest_runtest_makereport(self, call: pytest.CallInfo[None]) -> Generator[None, Any, None]:
        report = (yield).get_result()
        if report.failed and call.excinfo:
            count_failure(self._log, call.excinfo.value)
        if self._is_running or (call.when == "setup" and report.passed):
            return  # what subtests and fixtures did is charged to the test
        whole, self._log = self._log.gather(), Log(self._reporting)
        full, concise = io.StringIO(), io.StringIO()
        render(whole.findings(), "full", full, colour=False)
        render(whole.findings(), "concise", concise, colour=False)
        # Properties travel from xdist's workers with the report.
        skips = (f"skipped {what}" for what in whole.skipped)
        lines = [*concise.getvalue().splitlines(), *skips, *whole.notices]
        report.user_properties += [(_PROPERTY, line) for line in lines]
        is_due = whole.entries or whole.has_failed
        if is_due and not report.failed and not hasattr(report, "wasxfail"):
            report.outcome = "failed"
            report.longrepr = full.getvalue().rstrip() or "\n".join(whole.notices)

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        for name, line in report.user_properties:
            if name == _PROPERTY:
                self._summary[str(line)] = None

    def pytest_sessionfinish(self, session: pytest.Session) -> None:
        if any(line.startswith(FAILURE) for line in self._summary):
            session.exitstatus = UNCHECKED

    def pytest_terminal_summary(self, terminalreporter: Any) -> None:
        terminalreporter.section("tensor guard")
        for line in [*(self._summary or ["no findings"]), *(UNSEEN if self._is_rehearsal else ())]:
            terminalreporter.line(line)
