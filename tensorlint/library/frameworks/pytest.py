"""pytest: fixtures and `parametrize` call a test, and code under `raises` is meant to fail."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import NamedTuple

from tensorlint import conventions, ir
from tensorlint.facts.arguments import Arguments
from tensorlint.facts.lineage import Site
from tensorlint.facts.objects import Function, Instance, ModeSwitch
from tensorlint.facts.values import Const, Seq, Unknown, Value, current, tuple_of
from tensorlint.library.containers import any_item
from tensorlint.library.machine import Machine, models, new_object
from tensorlint.library.switches import UNKNOWN_SWITCH
from tensorlint.mentions import dotted_name, imported_packages, last_name

EXITS = ("pytest.skip", "pytest.xfail", "pytest.fail")
_MOST_CASES = 3
_DEEPEST = 8
_CASE = "pytest.param"
_SWITCHES = ("no_grad", "inference_mode", "autocast", "set_grad_enabled")


class Raises(ModeSwitch):
    """The block is meant to fail."""


@models("pytest.raises")
def _raises(vm: Machine, arguments: Arguments, site: Site) -> Value:
    return Raises()


@models(_CASE)
def _case(vm: Machine, arguments: Arguments, site: Site) -> Value:
    values = None if "marks" in arguments.keywords else tuple_of(*arguments.positional)
    return new_object(vm, _CASE, {"values": values})


class Scene(NamedTuple):
    """What the interpreter lends for starting a test."""

    evaluate: Callable[[ir.Expr, Function], Value]  # beside the function's definition
    find: Callable[[str], Value | None]  # in the file, or else in a `conftest.py`


def _decorators(function: Function, name: str) -> list[ir.Expr]:
    nodes = (*function.node.decorators, *(function.owner.node.decorators if function.owner else ()))
    return [node for node in nodes if last_name(getattr(node, "func", node)) == name]


def _keyword(call: ir.Expr, name: str) -> ir.Expr | None:
    keywords = call.keywords if isinstance(call, ir.Call) else ()
    return next((keyword.value for keyword in keywords if keyword.name == name), None)


def is_test(function: Function, instance: Instance | None) -> bool:
    if not conventions.is_test_name(function.node.name) or (instance and instance.is_module):
        return False
    source = function.scope.source
    return "pytest" in imported_packages(source) or conventions.is_test_file(source.path)


def is_expected_to_fail(function: Function) -> bool:
    return bool(_decorators(function, "xfail") or _decorators(function, "expectedFailure"))


def calls(
    vm: Machine, test: Function, instance: Instance | None, scene: Scene
) -> Iterator[dict[str, Value]]:
    """The arguments that are known, for the first, middle and last of a test's calls."""
    tables = [_table(vm, node, test, scene) for node in _decorators(test, "parametrize")]
    count = min(max((len(rows) for rows in tables), default=1), _MOST_CASES)
    # Any other decorator may supply arguments by position, as `mock.patch` does.
    is_plain = all(
        "mark" in dotted_name(getattr(node, "func", node)).split(".") or "grad" in last_name(node)
        for node in test.node.decorators
    )
    mark, modes = vm.heap.mark(), vm.modes
    for turn in range(count):
        vm.heap.undo(mark)
        vm.modes = modes
        given: dict[str, Value] = {}
        for rows in tables:
            given |= rows[turn * (len(rows) - 1) // max(count - 1, 1)]
        fixtures = _Fixtures(vm, instance, scene, given)
        yield fixtures.arguments(test, 0) if is_plain or tables else {}


def _table(vm: Machine, node: ir.Expr, test: Function, scene: Scene) -> list[dict[str, Value]]:
    """At least one row, which hides the fixtures of the same names even if it is not known."""
    if not isinstance(node, ir.Call) or not node.args:
        return [{}]
    spelled = scene.evaluate(node.args[0], test)
    listed = (spelled.items or ()) if isinstance(spelled, Seq) else (spelled,)
    texts = [str(item.value) for item in listed if isinstance(item, Const)]
    names = [name.strip() for text in texts for name in text.split(",") if name.strip()]
    rows = []
    if len(node.args) > 1 and _keyword(node, "indirect") is None:
        site = Site(test.scope.source, node, None)
        for case in vm.iterate(scene.evaluate(node.args[1], test), site).items or ():
            values = _values(current(case), len(names) == 1 and not isinstance(spelled, Seq))
            if values is not None and len(values) == len(names):
                rows.append(dict(zip(names, values, strict=True)))
    return rows or [{name: Unknown("a parameter of a test", name=name) for name in names}]


def _values(case: Value, is_single: bool) -> tuple[Value, ...] | None:
    """None for a case with marks, which may skip it or expect it to fail."""
    if isinstance(case, Instance) and case.library == _CASE:
        values = case.get("values")
        return values.items if isinstance(values, Seq) else None
    return (case,) if is_single else case.items if isinstance(case, Seq) else None


class _Fixtures:
    """Each runs once for a call of a test."""

    def __init__(
        self, vm: Machine, instance: Instance | None, scene: Scene, given: dict[str, Value]
    ) -> None:
        self._vm, self._instance, self._scene, self._made = vm, instance, scene, dict(given)

    def arguments(self, function: Function, depth: int) -> dict[str, Value]:
        parameters = function.node.parameters[function.owner is not None :]
        names = [each.name for each in parameters if each.default is None]
        found = {name: self._value(name, depth) for name in names}
        return {name: value for name, value in found.items() if value is not None}

    def _value(self, name: str, depth: int) -> Value | None:
        if name not in self._made and depth < _DEEPEST:
            own = self._instance and self._instance.cls and self._instance.cls.member(name)
            fixture = own or self._scene.find(name)
            if isinstance(fixture, Function) and _decorators(fixture, "fixture"):
                self._made[name] = Unknown("a fixture that needs itself", name=name)
                self._made[name] = self._run(fixture, depth + 1)
        return self._made.get(name)

    def _run(self, fixture: Function, depth: int) -> Value:
        vm, node = self._vm, fixture.node
        site = Site(fixture.scope.source, node, None)
        given = self.arguments(fixture, depth)
        for parameter in node.parameters[fixture.owner is not None :]:
            if parameter.default is None and parameter.name not in given:
                given[parameter.name] = Unknown("a fixture out of sight", name=parameter.name)
        if "request" in given and (choices := _keyword(node.decorators[0], "params")) is not None:
            cases = vm.iterate(self._scene.evaluate(choices, fixture), site).items or ()
            values = _values(current(cases[0]), True) if cases else None
            given["request"] = new_object(vm, "", {"param": values[0] if values else None})
        receiver = (self._instance,) if fixture.owner and self._instance else ()
        result = vm.call(fixture, Arguments(receiver, given), site)
        if not node.is_generator:
            return result
        # It has run to its end, so what it switches around its `yield` is lost.
        if any(name in node.mentions for name in _SWITCHES):
            vm.modes = vm.modes._replace(**UNKNOWN_SWITCH.changes)
        if any(name.startswith("set_default_") for name in node.mentions):
            vm.modes = vm.modes._replace(default_dtype=None, default_device=None)
        return any_item(vm.iterate(result, site))
