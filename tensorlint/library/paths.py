"""Running a library call once more for each path on which its operands have facts of their own."""

from __future__ import annotations

from collections.abc import Callable, Iterator

from tensorlint.events import Applied, Failed, OnPath
from tensorlint.facts import predicates
from tensorlint.facts.alternatives import (
    MOST_ALTERNATIVES,
    Alternative,
    conditions_of,
    keep,
    on_path,
)
from tensorlint.facts.predicates import Path
from tensorlint.facts.tensor import Tensor
from tensorlint.facts.values import Scalar, Seq, Value
from tensorlint.library.machine import Machine

Operands = dict[str, Value]


def follow_paths(
    vm: Machine,
    operands: Operands,
    result: Value,
    run: Callable[[Operands], Applied | Failed],
    counts: Callable[[Applied | Failed], bool] = lambda event: True,
) -> None:
    """`result`, which must be fresh, gets the alternatives that `run` gives.

    One operand's alternative meets what holds of the others on that path. Alternatives of two
    unrelated tests are never combined, since the tests may well depend on each other.
    """
    varied = [value for value in operands.values() if value.alternatives or type(value) is Seq]
    varied = [value for value in _flattened(varied) if value.alternatives] if varied else varied
    if not varied:
        return
    found: list[Alternative] = []
    for condition in conditions_of(v for v in varied if type(v) is not Scalar)[:MOST_ALTERNATIVES]:
        path = predicates.supposing(vm.path, condition)
        if path is None:
            continue
        event = run({name: _chosen(value, path) for name, value in operands.items()})
        is_sure = predicates.implies(vm.path, condition)
        later = () if is_sure else predicates.undecided_since(condition, vm.path)
        if counts(event):
            vm.events.append(OnPath(event.site, event.context, event, condition, is_sure, later))
        if isinstance(event, Applied):
            found.append((condition, event.result))
    _attach(result, found)


def _flattened(values: list[Value]) -> Iterator[Value]:
    for value in values:
        if type(value) is not Seq:
            yield value
        elif value.items is not None:
            yield from value.items
        elif value.element is not None:
            yield value.element


def _chosen(value: Value, path: Path) -> Value:
    if type(value) is Seq:
        items = value.items and tuple(_chosen(item, path) for item in value.items)
        element = value.element and _chosen(value.element, path)
        return Seq(value.type, items, element, value.length, value.fields)
    return value if type(value) is Scalar else on_path(value, path)


def _attach(result: Value, found: list[Alternative]) -> None:
    if isinstance(result, Tensor):
        keep(result, found)
    elif isinstance(result, Seq):
        alike = [(c, v) for c, v in found if isinstance(v, Seq) and v.length == result.length]
        for at, item in enumerate(result.items or ()):
            _attach(item, [(c, v.items[at]) for c, v in alike if v.items])
        if result.element is not None:
            _attach(result.element, [(c, v.element) for c, v in alike if v.element])
