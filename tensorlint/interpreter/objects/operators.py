"""Operators: to the op tables for tensors and arrays, to Python's own rules otherwise."""

from __future__ import annotations

from tensorlint.facts.arguments import Arguments
from tensorlint.facts.join import scalar_type
from tensorlint.facts.lineage import Site
from tensorlint.facts.objects import Instance
from tensorlint.facts.tensor import Kind, Tensor
from tensorlint.facts.values import NOTHING, Const, OneOf, Presumed, Scalar, Seq, Unknown, Value
from tensorlint.interpreter.state import State
from tensorlint.library import containers, numbers
from tensorlint.library.configuration import texts
from tensorlint.library.rows import newest, run_tabled, unknown_result

COMPARISONS = {"<": "lt", "<=": "le", ">": "gt", ">=": "ge", "==": "eq", "!=": "ne"}
_BINARY = {
    **COMPARISONS,
    "+": "add",
    "-": "sub",
    "*": "mul",
    "/": "truediv",
    "//": "floordiv",
    "%": "mod",
    "**": "pow",
    "@": "matmul",
    "&": "and",
    "|": "or",
    "^": "xor",
    "<<": "lshift",
    ">>": "rshift",
}
_UNARY = {"-": "neg", "+": "pos", "~": "invert"}
_PRIORITY = (Kind.TORCH, Kind.PANDAS, Kind.NUMPY, Kind.MAYBE)


def binary(vm: State, op: str, left: Value, right: Value, site: Site) -> Value:
    if type(left) is OneOf or type(right) is OneOf:
        left, right = newest(left), newest(right)
    if op == "*" and isinstance(left, Seq) and isinstance(right, Tensor) and not right.shape:
        right = Scalar("int")  # a count of repeats
    if (isinstance(left, Tensor) or isinstance(right, Tensor)) and scalar_type(left) != "str":
        return _on_tensors(vm, _BINARY[op], (left, right), site)
    if isinstance(left, Instance):
        return vm.call_method(left, f"__{_BINARY[op]}__", Arguments((right,)), site)
    result = numbers.arithmetic(op, left, right, site)
    if isinstance(result, Unknown):
        result.presumed = presumed_result(vm, op, left, right)
    return texts.of_operator(result, op, left, right)


def presumed_result(vm: State, op: str, *operands: Value) -> Presumed:
    presumed = NOTHING
    unknowns = [operand for operand in operands if isinstance(operand, Unknown)]
    for operand in unknowns:
        presumed = presumed.besides(operand.presumed)
    if presumed is NOTHING:
        return presumed
    has_grad = vm.modes.grad and op in ("+", "-", "*", "/", "**", "@")
    is_plain = all(operand.presumed.layout for operand in unknowns)
    return Presumed(
        presumed.device, presumed.grad if has_grad else None, presumed.layout if is_plain else None
    )


def in_place(vm: State, op: str, left: Value, right: Value, site: Site) -> Value:
    left = newest(left) if type(left) is OneOf else left
    if isinstance(left, Tensor) and _changes_in_place(left):
        name = f"{left.kind.value}.__i{_BINARY[op]}__"
        result = run_tabled(vm, name, Arguments((left, right)), site)
        if result is not None:
            return result
    if op == "+" and isinstance(left, Seq) and left.type == "list":
        return containers.extend(vm, left, vm.iterate(right, site), site)
    if op == "+" and isinstance(left, Instance) and left.is_module:
        return vm.call_method(left, "__iadd__", Arguments((right,)), site)
    return binary(vm, op, left, right, site)


def unary(vm: State, op: str, operand: Value, site: Site) -> Value:
    if isinstance(operand, Tensor):
        return _on_tensors(vm, _UNARY[op], (operand,), site)
    if op == "~":
        return unknown_result("an inverted value", [operand], site)
    if isinstance(operand, Unknown):
        return binary(vm, op, Const(0), operand, site)
    return numbers.arithmetic(op, Const(0), operand, site)


def _changes_in_place(tensor: Tensor) -> bool:
    # A NumPy scalar is immutable.
    return tensor.kind is Kind.TORCH or (tensor.kind is Kind.NUMPY and tensor.rank != 0)


def _on_tensors(vm: State, method: str, operands: tuple[Value, ...], site: Site) -> Value:
    kinds = [operand.kind for operand in operands if isinstance(operand, Tensor)]
    kind = next((kind for kind in _PRIORITY if kind in kinds), None)
    result = None
    if kind is not None and not any(isinstance(operand, Instance) for operand in operands):
        if kind is Kind.NUMPY and Kind.MAYBE in kinds:
            operands = tuple(_as_unknown(operand) for operand in operands)
        name = f"{(Kind.TORCH if kind is Kind.MAYBE else kind).value}.__{method}__"
        tentative = kind is Kind.MAYBE
        result = run_tabled(vm, name, Arguments(operands), site, tentative=tentative)
    return result or unknown_result("an operator that is not modelled", list(operands), site)


def _as_unknown(operand: Value) -> Value:
    is_maybe = isinstance(operand, Tensor) and operand.kind is Kind.MAYBE
    return Unknown("perhaps a tensor") if is_maybe else operand
