"""The hooks behind `pytest --tensor-guard`: a guard around each phase of each test."""

from __future__ import annotations

import importlib.util
import io
from collections.abc import Generator
from typing import Any

import pytest

from runtime_guard._core.options import Options
from runtime_guard._report.log import Log, Reporting
from tensorlint.diagnostics import UsageError
from tensorlint.output import render

_PROPERTY = "tensor-guard"


class GuardedTests:
    def __init__(self, config: pytest.Config) -> None:
        if importlib.util.find_spec("torch") is None:
            raise pytest.UsageError("--tensor-guard needs PyTorch: `pip install torch`")
        # An error that a test expects, as with `pytest.raises`, is no finding.
        self._reporting = Reporting(silent=True, count_caught=False)
        try:
            self._reporting.codes_for(str(config.rootpath))
        except UsageError as error:
            raise pytest.UsageError(str(error)) from None
        self._log = Log(self._reporting)
        self._summary: dict[str, None] = {}

    def _guarded(self) -> Generator[None, Any, None]:
        from runtime_guard._hooks.scopes import Scope

        scope = Scope(Options(), self._log)
        outcome = yield
        scope.close(outcome.excinfo[1] if outcome.excinfo else None)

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

    @pytest.hookimpl(hookwrapper=True, trylast=True)
    def pytest_runtest_makereport(self, call: pytest.CallInfo[None]) -> Generator[None, Any, None]:
        report = (yield).get_result()
        if call.when == "setup" and report.passed:
            return  # what the fixtures did is charged to the test
        whole, self._log = self._log.gather(), Log(self._reporting)
        full, concise = io.StringIO(), io.StringIO()
        render(whole.findings(), "full", full, colour=False)
        render(whole.findings(), "concise", concise, colour=False)
        # Properties travel from xdist's workers with the report.
        skips = (f"skipped {what}" for what in whole.skipped)
        lines = [*concise.getvalue().splitlines(), *skips, *whole.notices]
        report.user_properties += [(_PROPERTY, line) for line in lines]
        if whole.entries and report.passed:
            report.outcome, report.longrepr = "failed", full.getvalue().rstrip()

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        for name, line in report.user_properties:
            if name == _PROPERTY:
                self._summary[str(line)] = None

    def pytest_terminal_summary(self, terminalreporter: Any) -> None:
        terminalreporter.section("tensor guard")
        for line in self._summary or ["no findings"]:
            terminalreporter.line(line)
