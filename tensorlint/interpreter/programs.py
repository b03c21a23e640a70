"""How much work code with no caller in sight deserves, by what it does and how it is started."""

from __future__ import annotations

from collections.abc import Iterable

from tensorlint import ir
from tensorlint.events import Applied, Called, Event, Gap, Skipped
from tensorlint.facts.objects import Class, Function
from tensorlint.facts.tensor import Tensor
from tensorlint.interpreter.budget import DRIVER, SCRIPT, Allowance
from tensorlint.mentions import file_names, names_in

# What torch and Python call the things that only a program does, and that code does to a model.
_SETS_UP = frozenset({"DataLoader", "manual_seed", "parse_args"})
_TRAINS = frozenset({"DataLoader", "parse_args", "optim", "backward"})
_DRIVES = _SETS_UP | {"backward", "optim", "eval", "cuda", "load_state_dict"}


def mentions(unit: Function | Class) -> Iterable[str]:
    if isinstance(unit, Function):
        return unit.node.mentions
    methods = (node for node in unit.node.body if isinstance(node, ir.FunctionDef))
    return (name for method in methods for name in method.mentions)


def is_package_module(source: ir.Source) -> bool:
    """Its top level only defines things, and fills in tables that are costly and show nothing."""
    is_inside = any(isinstance(node, ir.ImportFrom) and node.level for node in source.body)
    tests = (node.test for node in source.body if isinstance(node, ir.If))
    is_started = "__name__" in names_in(*tests) or source.path.endswith("__main__.py")
    return is_inside and not is_started and _SETS_UP.isdisjoint(file_names(source))


def is_only_trial(source: ir.Source, script: list[Event]) -> bool:
    """Under `if __name__ == "__main__":`, a file of modules tries one on made-up input."""
    tests = (node.test for node in source.body if isinstance(node, ir.If))
    if "__name__" not in names_in(*tests) or not _TRAINS.isdisjoint(file_names(source)):
        return False
    results = (event.result for event in script if isinstance(event, Applied))
    return not any(isinstance(result, Tensor) and result.on_accelerator for result in results)


def allowances_of(
    units: list[Function | Class], script: list[Event]
) -> dict[Function | Class, Allowance]:
    """`units` has callers first, and `script` is what the top level did."""
    launched = set()
    for event in script:
        if isinstance(event, Skipped) and event.gap is Gap.ARGUMENTS:  # a decorator supplies them
            launched.add(event.name)
        elif isinstance(event, Called):  # `spawn(worker)`
            given = event.arguments.values()
            launched.update(value.node.name for value in given if isinstance(value, Function))
    found: dict[Function | Class, Allowance] = {}
    driving = set(_DRIVES)
    for unit in reversed(units):
        name = unit.node.name
        if not driving.isdisjoint(mentions(unit)):
            driving.add(name)
            found[unit] = DRIVER
        if isinstance(unit, Function):
            if name in launched or not _SETS_UP.isdisjoint(mentions(unit)):
                found[unit] = SCRIPT
    return found
