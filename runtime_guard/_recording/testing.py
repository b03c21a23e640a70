"""The hooks behind `pytest --tensor-record`."""

from __future__ import annotations

from typing import Any

import pytest

from runtime_guard._core.errors import UNCHECKED
from runtime_guard._recording.recorder import Recorder
from tensorlint.diagnostics import UsageError

_OUTPUT = "tensor-record"


class RecordedTests:
    def __init__(self, config: pytest.Config) -> None:
        try:
            self._recorder = Recorder(str(config.rootpath))
        except UsageError as error:
            raise pytest.UsageError(str(error)) from None
        self._recorder.start([])
        self._summary: list[str] = []
        self._of_workers: list[str] = []

    def pytest_sessionfinish(self, session: pytest.Session) -> None:
        try:
            self._summary = self._recorder.finish()
        except UsageError as error:
            self._summary = [f"error: nothing was recorded: {error}"]
        getattr(session.config, "workeroutput", {})[_OUTPUT] = self._summary
        if any(line.startswith("error") for line in (*self._summary, *self._of_workers)):
            session.exitstatus = UNCHECKED

    @pytest.hookimpl(optionalhook=True)
    def pytest_testnodedown(self, node: Any) -> None:
        """Each of xdist's workers has merged its own notes."""
        self._of_workers += getattr(node, "workeroutput", {}).get(_OUTPUT, [])

    def pytest_terminal_summary(self, terminalreporter: Any) -> None:
        terminalreporter.section("tensor record")
        # A worker that ran only other tests has recorded nothing.
        news = [line for line in self._of_workers if not line.startswith("recorded nothing")]
        for line in dict.fromkeys(news or self._summary):
            terminalreporter.line(line)
