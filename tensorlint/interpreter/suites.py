"""Starting a test as pytest does, with what the file and its `conftest.py` define."""

from __future__ import annotations

from collections.abc import Iterator

from tensorlint.facts.objects import Function, Instance, ProjectModule
from tensorlint.facts.values import Value
from tensorlint.interpreter.imports import forced
from tensorlint.interpreter.objects.functions import evaluate_in
from tensorlint.interpreter.state import State
from tensorlint.library.frameworks import pytest

_FOLDERS_UP = 3


def known_arguments(
    vm: State, function: Function, instance: Instance | None
) -> Iterator[dict[str, Value]]:
    """One set for each run of an entry point. Anything but a test runs once, with none."""
    if not pytest.is_test(function, instance):
        yield {}
        return
    if pytest.is_expected_to_fail(function):
        vm.context = vm.context._replace(expects_errors=True)

    def find(name: str) -> Value | None:
        if (own := vm.globals.find(name)) is not None:
            return forced(own)
        for level in range(1, _FOLDERS_UP + 1):
            conftest = forced(vm.importer.module(vm.source, "conftest", level))
            if isinstance(conftest, ProjectModule):
                if (found := vm.importer.attribute(conftest, name)) is not None:
                    return found
        return None

    scene = pytest.Scene(lambda node, owner: evaluate_in(vm, node, owner.scope), find)
    yield from pytest.calls(vm, function, instance, scene)
