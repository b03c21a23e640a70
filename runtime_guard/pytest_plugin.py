"""`pytest --tensor-guard`. pytest loads this in every run, so it imports nothing until asked."""

from __future__ import annotations

import pytest


def pytest_addoption(parser: pytest.Parser) -> None:
    group = parser.getgroup("tensorlint")
    group.addoption(
        "--tensor-guard",
        action="store_true",
        help="run each test under tensorlint's runtime guard, and fail it on a finding",
    )
    group.addoption(
        "--tensor-rehearse",
        action="store_true",
        help="as --tensor-guard, with CUDA simulated on the CPU so that GPU tests run",
    )
    group.addoption(
        "--tensor-record",
        action="store_true",
        help="store what the tests' data is in .tensorlint-facts.json, for the linter to use",
    )


@pytest.hookimpl(tryfirst=True)  # a conftest.py may ask for CUDA as it is imported
def pytest_load_initial_conftests(early_config: pytest.Config) -> None:
    if early_config.known_args_namespace.tensor_rehearse:
        from runtime_guard._pytest_guard import rehearse

        rehearse()
    if early_config.known_args_namespace.tensor_record:
        _record(early_config)


def _record(config: pytest.Config) -> None:
    if not config.pluginmanager.has_plugin("tensor-record-active"):
        from runtime_guard._recording.testing import RecordedTests

        config.pluginmanager.register(RecordedTests(config), "tensor-record-active")


def pytest_configure(config: pytest.Config) -> None:
    if config.getoption("--tensor-record"):
        _record(config)
    is_rehearsal = config.getoption("--tensor-rehearse")
    if is_rehearsal or config.getoption("--tensor-guard"):
        from runtime_guard._pytest_guard import GuardedTests, rehearse

        if is_rehearsal:
            rehearse()  # a plugin that a conftest.py loads comes too late for the hook above
        config.pluginmanager.register(GuardedTests(config, is_rehearsal), "tensor-guard-active")
