"""Which code with no caller in sight is a program, and so earns a program's budget."""

from __future__ import annotations

from collections.abc import Iterable

from tensorlint import ir
from tensorlint.events import Called, Event, Gap, Skipped
from tensorlint.facts.objects import Class, Function

# What torch and Python call the things that only code which runs a model does.
_DRIVES = frozenset(
    {
        *("backward", "DataLoader", "optim", "eval", "cuda", "manual_seed", "load_state_dict"),
        *("parse_args", "ArgumentParser"),
    }
)


def mentions(unit: Function | Class) -> Iterable[str]:
    if isinstance(unit, Function):
        return unit.node.mentions
    methods = (node for node in unit.node.body if isinstance(node, ir.FunctionDef))
    return (name for method in methods for name in method.mentions)


def programs_among(units: list[Function | Class], script: list[Event]) -> set[Function | Class]:
    """`units` has callers first, and `script` is what the top level did."""
    launched = set()
    for event in script:
        if isinstance(event, Skipped) and event.gap is Gap.ARGUMENTS:  # a decorator supplies them
            launched.add(event.name)
        elif isinstance(event, Called):  # `spawn(worker)`
            given = event.arguments.values()
            launched.update(value.node.name for value in given if isinstance(value, Function))
    found, names = set(), set(_DRIVES)
    for unit in reversed(units):
        if not names.isdisjoint(mentions(unit)):
            names.add(unit.node.name)
            found.add(unit)
        elif unit.node.name in launched and isinstance(unit, Function):
            found.add(unit)
    return found
