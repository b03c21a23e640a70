"""The predicate that a test stands for, and what taking one of its arms adds to the path."""

from __future__ import annotations

from collections.abc import Hashable

from tensorlint import ir
from tensorlint.facts import predicates
from tensorlint.facts.alternatives import cases_of, on_path
from tensorlint.facts.lineage import now
from tensorlint.facts.options import option_evidence
from tensorlint.facts.predicates import Predicate, Question, Taken
from tensorlint.facts.tensor import Tensor
from tensorlint.facts.values import (
    NONE,
    Const,
    External,
    Rank,
    Scalar,
    Seq,
    Test,
    Unknown,
    Value,
    current,
)
from tensorlint.interpreter.state import State
from tensorlint.library import numbers
from tensorlint.library.numbers import truth

_NEGATIONS = {"!=": "==", "is not": "is", "not in": "in", ">=": "<", "<=": ">"}


def outcome_of(vm: State, test: Value) -> bool | None:
    """By the value's facts, or by an earlier test of it."""
    outcome = truth(test)
    if outcome is None and vm.path:
        outcome = predicates.holds(predicate_of(test), vm.path)
        if outcome is not None:
            _teach(test, outcome)
    return outcome


def learn(vm: State, test: Value, outcome: bool, node: ir.Node) -> None:
    if truth(test) is None:
        _teach(test, outcome)
        predicate = predicate_of(test).expecting(outcome)
        usual = numbers.usual_truth(test)
        defies = usual.assumed if usual is not None and usual.value is not outcome else None
        taken = tuple.__new__(Taken, (predicate, vm.site(node), outcome, now(), defies))
        vm.path = predicates.extended(vm.path, taken)


def note_defiance(vm: State, test: Value) -> None:
    """After a test of an option, events say whether the options as written lead to them."""
    if option_evidence(test):
        vm.context = vm.context._replace(defied=predicates.defied_by(vm.path.values()))


def _teach(test: Value, outcome: bool) -> None:
    if isinstance(test, Test):
        for teach in test.if_true if outcome else test.if_false:
            teach()


def narrowed(vm: State, value: Value) -> Value:
    """What the path shows a value to be. Tensors and sizes wait until an op needs them."""
    if isinstance(value, Tensor) or (type(value) is Scalar and value.type in ("int", "float")):
        return value
    return current(on_path(value, vm.path))


def predicate_of(value: Value) -> Predicate:
    return value.predicate or Predicate(Question(_subject(value)), cases=cases_of(value, truth))


def of_comparison(op: str, left: Value, right: Value) -> Predicate:
    if op in _NEGATIONS:
        return of_comparison(_NEGATIONS[op], left, right).expecting(False)

    def compared(alternative: Value) -> bool | None:
        outcome = numbers.compare(op, alternative, right)
        return None if outcome is None or outcome.assumed else bool(outcome.value)

    if op in ("==", "is") and _is_literal(left):
        left, right = right, left
    options = right.items if op == "in" and isinstance(right, Seq) else None
    options = (right,) if op in ("==", "is") else options
    if options and all(map(_is_literal, options)):
        subject = left.first_version if right is NONE else _identity(left)
        question = Question(subject, frozenset(map(_identity, options)))
    else:
        question = Question((_identity(left), _identity(right)), op)
    return Predicate(question, cases=cases_of(left, compared))


def _subject(value: Value) -> Value:
    """A new version of an unknown only says more of it; that of a list has other items."""
    return value.first_version if isinstance(value, Unknown) else value


def _is_literal(value: Value) -> bool:
    return isinstance(value, Const) and not value.assumed


def _identity(value: Value) -> Hashable:
    """The same for two readings of one thing."""
    if isinstance(value, Const) and not value.assumed:
        return value.value
    if isinstance(value, Rank):
        return Rank, value.of.first_version
    if isinstance(value, Scalar) and value.size is not None:
        return value.size
    return (External, value.name) if isinstance(value, External) else _subject(value)
