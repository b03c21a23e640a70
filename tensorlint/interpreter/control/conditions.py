"""Comparisons, `and`, `or` and conditional expressions, and what their outcomes teach."""

from __future__ import annotations

from collections.abc import Callable
from typing import TypeVar

from tensorlint import conventions, ir
from tensorlint.facts.devices import GPU_CHOSEN, Device, device_of
from tensorlint.facts.dtypes import DType
from tensorlint.facts.evidence import Evidence
from tensorlint.facts.join import join, join_all, prefer_gpu
from tensorlint.facts.meeting import meet
from tensorlint.facts.options import option_evidence, usual
from tensorlint.facts.predicates import all_of
from tensorlint.facts.tensor import Tensor
from tensorlint.facts.values import (
    NONE,
    Const,
    Lessons,
    OneOf,
    Rank,
    Scalar,
    Test,
    Unknown,
    Value,
    current,
)
from tensorlint.interpreter.control.questions import (
    learn,
    note_defiance,
    of_comparison,
    outcome_of,
    predicate_of,
)
from tensorlint.interpreter.flow import choose
from tensorlint.interpreter.objects import operators
from tensorlint.interpreter.state import State
from tensorlint.library import numbers
from tensorlint.library.numbers import truth
from tensorlint.library.tensor_state import DTypeOf, learn_rank, lesson
from tensorlint.mentions import dotted_name, last_name, name_or_key, names_in

_Result = TypeVar("_Result")

_IS_SET = ((), (">", 0), ("==", 1))
# An option's name, the comparisons of it that ask for a device, and whether that is a GPU.
_CHOICES = (
    (conventions.WANTS_GPU, _IS_SET, True),
    (conventions.WANTS_CPU, _IS_SET, False),
    (conventions.LISTS_GPUS, ((), (">", 0), ("!=", 0), (">=", 1)), True),
    (conventions.NUMBERS_GPU, ((">=", 0), (">", -1), ("!=", -1)), True),
)


def gpu_assumption(test: Value) -> Evidence | None:
    """What a test's outcome rests on, if it is known only because a GPU is assumed."""
    return test.assumed if isinstance(test, Const) and type(test.value) is bool else None


def evaluate_test(vm: State, node: ir.Expr) -> Value:
    """An option such as `args.cuda` or `config["cuda"]` is one more choice of a GPU."""
    test = vm.evaluate(node)
    if type(test) in (Unknown, Scalar, Test) and not test.alternatives:
        if (wanted := _wants_gpu(node)) is not None:
            return Const(wanted, GPU_CHOSEN.at(vm.site(node)))
    return test


def _wants_gpu(node: ir.Expr) -> bool | None:
    """For `args.cuda`, `args.no_cuda == 1`, `len(args.gpus) > 0`, `args.gpu >= 0` and the like."""
    compared: tuple[object, ...] = ()
    if isinstance(node, ir.Compare):
        compared = (*node.ops, _number(node.comparators[0]))
        node = node.left
    if isinstance(node, ir.Call) and last_name(node.func) == "len" and node.args:
        node = node.args[0]
    name = name_or_key(node)
    for convention, forms, wanted in _CHOICES:
        if compared in forms and convention.fits(name):
            return wanted
    return None


def _number(node: ir.Expr) -> object:
    if isinstance(node, ir.UnaryOp) and node.op == "-" and _number(node.operand) == 1:
        return -1
    return node.value if isinstance(node, ir.Constant) else None


def under(vm: State, test: Value, run: Callable[[], _Result]) -> _Result:
    """Run the arm that a test of known outcome takes."""
    if not gpu_assumption(test):
        return run()
    context = vm.context
    vm.context = context._replace(gpu_assumed=gpu_assumption(test))
    result = run()
    vm.context = context
    return result


def negated(value: Value) -> Value:
    outcome = truth(value)
    if outcome is not None:
        return Const(not outcome, gpu_assumption(value))
    test = Test(_lessons(value, False), _lessons(value, True), predicate_of(value).expecting(False))
    if (known := numbers.usual_truth(value)) is not None:
        test.usually = Const(not known.value, known.assumed)
    return test


def conditional(vm: State, node: ir.IfExp) -> Value:
    test = evaluate_test(vm, node.test)
    outcome = outcome_of(vm, test)
    if outcome is not None:
        value = under(vm, test, lambda: vm.evaluate(node.body if outcome else node.orelse))
        return _assumed(value, evidence) if (evidence := gpu_assumption(test)) else value

    def arm(outcome: bool, expression: ir.Expr) -> Callable[[], Value]:
        def run() -> Value:
            learn(vm, test, outcome, node.test)
            note_defiance(vm, test)
            return vm.evaluate(expression)

        return run

    arms = arm(True, node.body), arm(False, node.orelse)
    sides = (_, left), (_, right) = choose(vm, arms, node.test)
    is_device = isinstance(left, Device) or isinstance(right, Device)
    return (prefer_gpu(left, right) if is_device else None) or meet(sides)


def _assumed(value: Value, evidence: Evidence) -> Value:
    device = device_of(value) if isinstance(value, Device | Const) else None
    if isinstance(value, Device) and not value.is_cpu:
        return Device(value.type, evidence)
    if isinstance(value, Const) and (
        isinstance(value.value, bool) or (device and not device.is_cpu)
    ):
        return Const(value.value, evidence)
    return value


def boolean(vm: State, node: ir.BoolOp) -> Value:
    return _short_circuit(vm, node.op == "and", node.values)


def _short_circuit(vm: State, is_and: bool, operands: tuple[ir.Expr, ...]) -> Value:
    head = evaluate_test(vm, operands[0])
    if len(operands) == 1:
        return head
    outcome = outcome_of(vm, head)
    if outcome is not None and outcome is not is_and:
        return head
    if outcome is not None:
        rest = _short_circuit(vm, is_and, operands[1:])
        is_whole = gpu_assumption(head) and is_and and _asks_for_gpu(operands[1:])
        return head if is_whole and truth(rest) is None else rest

    def go_on() -> Value:
        learn(vm, head, is_and, operands[0])
        return _short_circuit(vm, is_and, operands[1:])

    path = vm.path
    if isinstance(head, Test) and (
        _lessons(head, is_and) or not all(map(_only_reads, operands[1:]))
    ):
        rest = choose(vm, (go_on, lambda: head), operands[0])[0][1]
    else:
        rest, vm.path = go_on(), path
    if gpu_assumption(rest) and _asks_for_gpu(operands[:1]):
        return rest
    if truth(rest) is (not is_and) and (is_and or isinstance(head, Test)):
        return (
            Const(not is_and) if isinstance(rest, Const) and rest.value is (not is_and) else Test()
        )
    parts = (predicate_of(part).expecting(is_and) for part in (head, rest) if truth(part) is None)
    predicate = all_of(*parts).expecting(is_and) if truth(rest) in (None, is_and) else None
    if isinstance(head, Test) or isinstance(rest, Test):
        both = (*_lessons(head, is_and), *_lessons(rest, is_and))
        if isinstance(rest, Test | Const | Unknown):
            test = Test(both, (), predicate) if is_and else Test((), both, predicate)
            test.usually = _usual_operand(head, rest, is_and)
            return test
    joined = join(head if is_and else _present(head), rest)
    if isinstance(joined, Unknown | Scalar) and joined is not head and joined is not rest:
        joined.predicate, joined.usually = predicate, _usual_operand(head, rest, is_and)
        for operand in () if is_and else (head, rest):
            if isinstance(operand, Const) and joined.usually and option_evidence(operand):
                if operand.value == getattr(joined.usually, "value", None):
                    return operand  # `args.width or config.width`
    return joined


def _usual_operand(head: Value, rest: Value, is_and: bool) -> Const | None:
    known = numbers.usual_truth(head)
    if known is None or known.value is not is_and:
        return known and usual(head)
    last = usual(rest)
    return last and Const(last.value, option_evidence(last) or known.assumed)


def _only_reads(node: ir.Expr) -> bool:
    """Such an operand needs no arm of its own."""
    if isinstance(node, ir.Compare):
        return _only_reads(node.left) and all(type(c) is ir.Constant for c in node.comparators)
    if isinstance(node, ir.UnaryOp):
        return _only_reads(node.operand)
    return bool(dotted_name(node))


def _asks_for_gpu(operands: tuple[ir.Expr, ...]) -> bool:
    """That there is a GPU, and that the user wants it, is assumed as a whole."""
    return all(conventions.ASKS_DEVICE.fits_any(names_in(node)) for node in operands)


def _lessons(test: Value, outcome: bool) -> Lessons:
    return (test.if_true if outcome else test.if_false) if isinstance(test, Test) else ()


def _present(value: Value) -> Value:
    if not isinstance(value, OneOf):
        return value
    return join_all(option for option in value.options if not isinstance(option, Const)) or value


def comparison(vm: State, node: ir.Compare) -> Value:
    left = vm.evaluate(node.left)
    others = [vm.evaluate(comparator) for comparator in node.comparators]
    if len(others) > 1:
        return Test()
    op, right = node.ops[0], others[0]
    if op in operators.COMPARISONS and (isinstance(left, Tensor) or isinstance(right, Tensor)):
        if right is not NONE:
            return operators.binary(vm, op, current(left), right, vm.site(node))
    is_of_loader = conventions.HOLDS_SAMPLES.fits(last_name(getattr(node.left, "value", None)))
    if is_of_loader and last_name(node.left) == "device":
        return Test()  # where its samples are, which no choice of a GPU decides
    outcome = numbers.compare(op, left, right)
    if outcome is not None:
        return outcome
    test: Value = Test()
    if op in ("is", "is not", "==", "!="):
        test = _equality(vm, node.left, left, right)
        test = test if op in ("is", "==") else negated(test)
    elif op in operators.COMPARISONS and (isinstance(left, Unknown) or isinstance(right, Unknown)):
        test = Unknown("a comparison of unknown values")
        test.presumed = operators.presumed_result(vm, op, left, right)
    test.predicate = of_comparison(op, left, right)
    test.usually = numbers.usual_outcome(op, left, right)
    return test


def _equality(vm: State, node: ir.Expr, left: Value, right: Value) -> Value:
    if isinstance(left, Rank) and isinstance(right, Const) and isinstance(rank := right.value, int):
        return Test((lambda: learn_rank(vm, left.of, rank),), ())
    if isinstance(left, DTypeOf) and isinstance(right, DType):
        otherwise = lesson(vm, left.of, dtype=None) if left.of.dtype is right else ()
        return Test(lesson(vm, left.of, dtype=right), otherwise)
    if right is NONE and isinstance(node, ir.Name):
        scope = vm.frame.scope

        def rebinding(value: Value) -> Lessons:
            def rebind() -> None:
                if current(scope.vars.get(node.id) or NONE) is left:
                    scope.vars[node.id] = value

            return (rebind,)

        return Test(rebinding(NONE), rebinding(_present(left)) if isinstance(left, OneOf) else ())
    return Test()
