"""Test runners under `tensorlint run`: within a test, an error counts only if the test fails."""

from __future__ import annotations

import contextlib
import sys
from collections.abc import Generator, Iterator
from contextlib import ExitStack
from dataclasses import replace
from typing import Any

from runtime_guard._hooks.wrapping import after_import, wrap
from runtime_guard._report.log import Log


def install(undo: ExitStack, log: Log) -> None:
    after_import(undo, "pytest", lambda: _follow_pytest(undo, log))
    after_import(undo, "unittest", lambda: _follow_unittest(undo, log))


@contextlib.contextmanager
def _testing(log: Log) -> Iterator[None]:
    before, log.reporting = log.reporting, replace(log.reporting, count_caught=False)
    try:
        yield
    finally:
        log.reporting = before


def count_failure(log: Log, error: BaseException) -> None:
    if "runtime_guard._hooks.scopes" in sys.modules:  # otherwise there is no torch yet
        from runtime_guard._checks.failures import explain_escaped

        explain_escaped(log, error)


def _follow_pytest(undo: ExitStack, log: Log) -> None:
    import pytest

    class Plugin:
        @pytest.hookimpl(hookwrapper=True)
        def pytest_runtest_protocol(self) -> Iterator[None]:
            with _testing(log):
                yield

        @pytest.hookimpl(hookwrapper=True, tryfirst=True)  # outermost, so after `xfail` has ruled
        def pytest_runtest_makereport(self, call: Any) -> Generator[None, Any, None]:
            if (yield).get_result().failed and call.excinfo:
                count_failure(log, call.excinfo.value)

    # Our entry point would not do: a project may turn the loading of plugins off.
    def make(construct: Any, manager: Any, args: Any, kwargs: Any) -> None:
        construct(*args, **kwargs)
        manager.register(Plugin())

    wrap(undo, pytest.PytestPluginManager, "__init__", make)


def _follow_unittest(undo: ExitStack, log: Log) -> None:
    import unittest

    def run(run_test: Any, test: object, args: Any, kwargs: Any) -> Any:
        with _testing(log):
            return run_test(*args, **kwargs)

    def record(add: Any, result: object, args: Any, kwargs: Any) -> Any:
        if args and isinstance(args[-1], tuple):  # as `sys.exc_info` gives it
            count_failure(log, args[-1][1])
        return add(*args, **kwargs)

    wrap(undo, unittest.TestCase, "run", run)
    for name in ("addError", "addFailure", "addSubTest"):
        wrap(undo, unittest.TestResult, name, record)
