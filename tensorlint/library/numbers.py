"""Python's arithmetic, comparison and truth on values that are not tensors."""

from __future__ import annotations

import math
import operator
from collections.abc import Callable, Hashable
from typing import Any

from tensorlint.facts import shapes, sizes
from tensorlint.facts.arguments import Arguments
from tensorlint.facts.devices import Device, device_of
from tensorlint.facts.dtypes import DType
from tensorlint.facts.join import element_of, join_all, scalar_type
from tensorlint.facts.lineage import PYTHON, Cut, Origin, Site
from tensorlint.facts.objects import Class, Function, Instance
from tensorlint.facts.options import absent_of, option_evidence, usual
from tensorlint.facts.sizes import Size, Symbolic, differ
from tensorlint.facts.tensor import Kind, Tensor
from tensorlint.facts.values import (
    Const,
    Dict,
    External,
    Handle,
    OneOf,
    Role,
    Scalar,
    Seq,
    ShapeValue,
    Unknown,
    Value,
    current,
    evidence_among,
    integer,
)
from tensorlint.library import enums
from tensorlint.library.machine import MODELS, Machine, Model
from tensorlint.library.rows import traced_values
from tensorlint.ops.apply import CAST
from tensorlint.ops.call import as_shape

MOST_ITEMS = 64  # a longer sequence keeps one element that stands for all

_ARITHMETIC: dict[str, Callable[[Any, Any], Any]] = {
    "+": operator.add,
    "-": operator.sub,
    "*": operator.mul,
    "/": operator.truediv,
    "//": operator.floordiv,
    "%": operator.mod,
    "**": operator.pow,
    "&": operator.and_,
    "|": operator.or_,
    "^": operator.xor,
    "<<": operator.lshift,
    ">>": operator.rshift,
}
_ORDER: dict[str, Callable[[Any, Any], bool]] = {
    "<": operator.lt,
    "<=": operator.le,
    ">": operator.gt,
    ">=": operator.ge,
}
_SYMBOLIC = frozenset({"+", "-", "*", "//"})
_LARGEST = 2**128
# What `type(x)` is known to give.
_TYPES = ("builtins.", "torch.nn.", Kind.TORCH.value, Kind.NUMPY.value)


def arithmetic(op: str, left: Value, right: Value, site: Site) -> Value:
    if isinstance(left, Const) and isinstance(right, Const):
        folded = _fold(op, left.value, right.value)
        if folded is not None:
            constant = Const(folded, left.assumed or right.assumed)
            constant.likely = left.likely or right.likely
            return constant
    if isinstance(left, (Seq, ShapeValue)) or isinstance(right, (Seq, ShapeValue)):
        return _sequence_arithmetic(op, left, right)
    if isinstance(left, Dict) and isinstance(right, Dict):
        return Dict({**left.entries, **right.entries}, left.rest or right.rest)
    result = _inexact_arithmetic(op, left, right)
    if (left.origin or right.origin) and not isinstance(result, Const):
        result.origin = Origin(PYTHON, op, site, traced_values([left, right]), {})
    return result


def _fold(op: str, left: Any, right: Any) -> int | float | str | None:
    if op == "%" and isinstance(left, str) and type(right) is int and left.count("%") == 1:
        return left.replace("%d", str(right)) if "%d" in left else None  # the name of a layer
    if isinstance(left, str) or isinstance(right, str):
        return left + right if op == "+" and type(left) is type(right) and len(left) < 200 else None
    try:
        if op in ("**", "<<") and abs(right) > 1024:
            return None
        result = _ARITHMETIC[op](left, right)
    except (ArithmeticError, TypeError, ValueError, KeyError):
        return None
    is_plain = isinstance(result, float) or (isinstance(result, int) and abs(result) < _LARGEST)
    return result if is_plain else None


def _inexact_arithmetic(op: str, left: Value, right: Value) -> Value:
    types = (scalar_type(left), scalar_type(right))
    if "str" in types:
        return Scalar("str")
    a, b = size_of(left), size_of(right)
    size = None
    if op in _SYMBOLIC and a is not None and b is not None and b != 0:
        size = _ARITHMETIC[op](a, b)
    if None not in types:
        if "float" in types or op == "/":
            return _float_within(op, left, right)
        return Scalar("int") if size is None else integer(size)
    roles = {value.role for value in (left, right) if isinstance(value, Unknown)}
    role = Role.FOREIGN if Role.FOREIGN in roles else roles.pop() if len(roles) == 1 else Role.NONE
    result = Unknown("arithmetic on an unknown value", role)
    result.if_integer = size
    return result


def _float_within(op: str, left: Value, right: Value) -> Scalar:
    """`0.25 + random()` keeps the limits of the number that is drawn."""
    result = Scalar("float")
    for drawn, fixed in ((left, right), (right, left)) if op in ("+", "*") else ():
        if isinstance(drawn, Scalar) and drawn.limits and isinstance(fixed, Const):
            ends = [_ARITHMETIC[op](end, fixed.value) for end in drawn.limits]
            result.limits = None if fixed.assumed else (min(ends), max(ends))
    return result


def size_of(value: Value) -> Size | None:
    """The value as an integer, if it can be one. A default is no more than one possible value."""
    if isinstance(value, Const):
        return value.value if type(value.value) is int and not value.assumed else None
    if isinstance(value, Scalar):
        return value.size
    return value.as_size() if isinstance(value, Unknown) else None


def _sequence_arithmetic(op: str, left: Value, right: Value) -> Value:
    if op == "+" and (isinstance(left, ShapeValue) or isinstance(right, ShapeValue)):
        parts = [
            side.items
            if isinstance(side, Seq)
            else (side,)
            if isinstance(side, ShapeValue)
            else None
            for side in (left, right)
        ]
        shape = None
        if parts[0] is not None and parts[1] is not None:
            shape = as_shape(Seq("tuple", (*parts[0], *parts[1], ShapeValue(()))))
        return ShapeValue(shapes.unknown() if shape is None else shape)
    if op == "+" and isinstance(left, Seq) and isinstance(right, Seq):
        return concatenated(left, right)
    sequence, count = (left, right) if isinstance(left, Seq) else (right, left)
    if op == "*" and isinstance(sequence, Seq) and (times := size_of(count)) is not None:
        items = sequence.items
        if items is not None and isinstance(times, int) and times * len(items) <= MOST_ITEMS:
            return Seq(sequence.type, items * times)
        length = None if sequence.length is None else sequence.length * times
        return Seq(sequence.type, None, element_of(sequence), length)
    if op == "+" and isinstance(sequence, Seq) and isinstance(count, Unknown):
        return Seq(sequence.type, None)
    return Scalar("str") if scalar_type(left) == "str" else Unknown("arithmetic on a sequence")


def concatenated(left: Seq, right: Seq) -> Seq:
    if left.items is not None and right.items is not None:
        return sequence_of(left.type, (*left.items, *right.items))
    elements = [element for side in (left, right) if (element := element_of(side)) is not None]
    length = None if left.length is None or right.length is None else left.length + right.length
    return Seq(left.type, None, join_all(elements), length)


def sequence_of(type: Any, items: tuple[Value, ...]) -> Seq:
    if len(items) <= MOST_ITEMS:
        return Seq(type, items)
    return Seq(type, None, join_all(items), len(items))


def truth(value: Value) -> bool | None:
    if isinstance(value, Const):
        # An assumed bool says "there is a GPU"; any other default may be overridden.
        return None if value.assumed and type(value.value) is not bool else bool(value.value)
    if isinstance(value, Seq):
        return bool(value.items) if value.items is not None and value.type != "iterator" else None
    if isinstance(value, Dict):
        return bool(value.entries) if value.rest is None else None
    if isinstance(value, (Function, Class, DType, Device, Handle)):
        return True
    if isinstance(value, Instance) and value.is_module:
        items = value.get("<items>")
        return True if items is None else truth(items)
    return None


def is_none(value: Value) -> bool | None:
    if isinstance(value, Const):
        return value.value is None
    if isinstance(value, Tensor):
        is_in_doubt = value.kind is Kind.MAYBE or value.is_in_doubt
        # Whatever has a `float` or a `to`, it does not give None.
        is_computed = value.origin is not None and value.origin.op == CAST
        return False if is_computed or not is_in_doubt else None
    if isinstance(value, OneOf):
        return None if any(isinstance(option, Const) for option in value.options) else False
    return None if isinstance(value, (Unknown, External)) else False


def compare(op: str, left: Value, right: Value) -> Const | None:
    """The outcome of `==`, `<`, `in` and their kin, if it is known."""
    if op in ("!=", "is not", "not in"):
        outcome = compare({"!=": "==", "is not": "is", "not in": "in"}[op], left, right)
        return outcome and Const(not outcome.value, outcome.assumed)
    if op == "in":
        return _contains(right, left)
    if op in _ORDER:
        if isinstance(left, Const) and isinstance(right, Const):
            numbers = isinstance(left.value, int | float) and isinstance(right.value, int | float)
            if numbers and not (left.assumed or right.assumed):
                return Const(_ORDER[op](left.value, right.value))
        return None
    return _equal(left, right)


def usual_outcome(op: str, left: Value, right: Value) -> Const | None:
    """What `compare` gives while the options are as written."""
    absent = absent_of(right)
    evidence = option_evidence(left) or (absent.evidence if absent else option_evidence(right))
    if evidence is None:
        return None
    sides = [Const(known.value) if (known := usual(side)) else side for side in (left, right)]
    outcome = compare(op, sides[0], Dict(right.entries) if absent else sides[1])  # type: ignore[attr-defined]
    return outcome and Const(outcome.value, evidence)


def usual_truth(value: Value) -> Const | None:
    known, evidence = usual(value), option_evidence(value)
    return Const(bool(known.value), evidence) if known and evidence else None


def _equal(left: Value, right: Value) -> Const | None:
    for value, other in ((left, right), (right, left)):
        if isinstance(value, Const) and value.value is None:
            outcome = is_none(other)
            return None if outcome is None else Const(outcome)
    names_device = isinstance(left, Unknown) and scalar_type(right) == "str"
    if isinstance(left, Device) or isinstance(right, Device) or names_device:
        return _same_device(device_of(left), device_of(right))
    if isinstance(left, Const) and isinstance(right, Const):
        if (assumed := left.assumed or right.assumed) is None:
            return Const(left.value == right.value)
        if isinstance(left.value, str) and isinstance(right.value, str):
            return _same_device(device_of(left), device_of(right))
        return Const(left.value == right.value, assumed) if type(left.value) is bool else None
    if isinstance(left, External) and isinstance(right, External):
        if left.name.startswith(_TYPES) and right.name.startswith(_TYPES):
            return Const(left.name == right.name)  # `type(option) == dict`
    if isinstance(left, DType) and isinstance(right, DType):
        return Const(left is right)
    if isinstance(left, Seq) and isinstance(right, Seq):
        return _same_items(left, right)
    if isinstance(left, ShapeValue) or isinstance(right, ShapeValue):
        return _same_shape(left, right)
    if isinstance(left, Scalar) and isinstance(right, Scalar) and left.size is not None:
        if left.size == right.size:
            return Const(True)
        are_symbols = isinstance(left.size, Symbolic) and isinstance(right.size, Symbolic)
        return Const(False) if are_symbols and differ(left.size, right.size or 0) else None
    if isinstance(left, Seq) and left.items and scalar_type(right) == "int":
        return Const(False)  # `stride != 1` of a pair
    if isinstance(left, Function) and isinstance(right, Function) and left.node is not right.node:
        return Const(False)
    if enums.is_member(left) and enums.is_member(right):
        return Const(left is right)
    return Const(True) if left is right and left.has_identity else None


def _same_items(left: Seq, right: Seq) -> Const | None:
    """For lists or tuples of literals, as in `stride != [1, 1]`."""
    if left.items is None or right.items is None or left.type != right.type:
        return None
    sides = [[current(item) for item in items] for items in (left.items, right.items)]
    literals = [[v.value for v in side if isinstance(v, Const) and not v.assumed] for side in sides]
    is_known = left.type in ("list", "tuple") and [*map(len, literals)] == [*map(len, sides)]
    return Const(literals[0] == literals[1]) if is_known else None


def _same_device(left: Device | None, right: Device | None) -> Const | None:
    if left is None or right is None:
        return None
    assumed = left.assumed or right.assumed
    if left.is_cpu or right.is_cpu:
        return Const(left.is_cpu and right.is_cpu, assumed)
    # Two known devices may still differ in their index.
    return Const(left.usual_type == right.usual_type, assumed) if assumed else None


def _same_shape(left: Value, right: Value) -> Const | None:
    for side in (left, right):
        if not isinstance(side, (ShapeValue, Seq)):
            return None
    a, b = as_shape(left), as_shape(right)
    if a is None or b is None:
        return None
    if a == b:
        return Const(True)
    x, y = shapes.ranked(a), shapes.ranked(b)
    if x is not None and y is not None and (len(x) != len(y) or any(map(sizes.differ, x, y))):
        return Const(False)
    return None


def _contains(container: Value, item: Value) -> Const | None:
    if isinstance(container, Dict):
        key = key_of(item)
        known = key is not None and container.rest is None
        return Const(key in container.entries) if known else None
    if isinstance(container, Seq) and container.items is not None:
        outcomes = [_equal(item, current(option)) for option in container.items]
        found = next((outcome for outcome in outcomes if outcome and outcome.value), None)
        if found is None and None not in outcomes:
            return Const(False, evidence_among(outcomes))
        return found
    if isinstance(container, Const) and isinstance(item, Const):
        if isinstance(container.value, str) and isinstance(item.value, str):
            return Const(item.value in container.value, container.assumed or item.assumed)
    return None


def key_of(value: Value) -> Hashable | None:
    is_literal = isinstance(value, Const) and not value.assumed
    return value.value if is_literal else None  # type: ignore[attr-defined]


def _math_model(name: str, returns: Any) -> Model:
    def model(vm: Machine, arguments: Arguments, site: Site) -> Value:
        given = arguments.positional
        constants = [value for value in given if isinstance(value, Const)]
        if given and len(constants) == len(given):
            try:
                outcome = getattr(math, name)(*(constant.value for constant in constants))
                return Const(outcome, evidence_among(constants))
            except (ArithmeticError, TypeError, ValueError):
                pass
        result, tensor = Scalar(returns), arguments.get(0)
        if isinstance(tensor, Tensor) and tensor.is_torch:  # as `float(tensor)` does
            read = (tensor,), {"input": tensor}
            result.origin = Origin("item", f"math.{name}", site, *read, Cut.LEFT_TORCH)
        return result

    return model


for _name in ("sqrt", "log", "log2", "log10", "exp", "sin", "cos", "tan", "pow", "tanh", "fabs"):
    MODELS[f"math.{_name}"] = _math_model(_name, "float")
for _name in ("ceil", "floor", "gcd", "isqrt"):
    MODELS[f"math.{_name}"] = _math_model(_name, "int")

CONSTANTS = {
    f"math.{name}": Const(getattr(math, name)) for name in ("pi", "e", "tau", "inf", "nan")
}
