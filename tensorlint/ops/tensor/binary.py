"""Elementwise ops of two operands: as operators, functions, methods and in place."""

from __future__ import annotations

import math
from collections.abc import Callable

from tensorlint.facts import shapes
from tensorlint.facts.dtypes import BOOL, FLOAT64, INT64, DType
from tensorlint.facts.evidence import usually
from tensorlint.facts.failure import Failure, Fault
from tensorlint.facts.join import scalar_type
from tensorlint.facts.tensor import Assumed, Bounds, Kind, Tensor
from tensorlint.facts.values import Unknown, Value
from tensorlint.ops.call import Call
from tensorlint.ops.facets import bounds, dtypes
from tensorlint.ops.facets import shapes as shaping
from tensorlint.ops.model import Op
from tensorlint.ops.tensor._elementwise import (
    Compute,
    array_operand,
    elementwise,
    in_place,
    through_numpy,
)
from tensorlint.ops.tensor._rows import both, function, method

Combine = Callable[[Bounds | None, Bounds | None], Bounds | None]

_PAIR = ("input", "other")
_TENSORS = ("x, y", "f, g")
_MIXED = (*_TENSORS, "x, 2", "x, 0.5")
_OPERATORS = (*_MIXED, "3, x", "x, np.float64(2)", "f, array(*f.shape)")

_promoted = dtypes.promoted(*_PAIR)
_floating = dtypes.floating(*_PAIR)


def _binary(dtype: dtypes.Facet, combine: Combine | None = None) -> Compute:
    def compute(call: Call) -> Tensor:
        if array_operand(call):
            return through_numpy(call, shaping.broadcasted(*_PAIR)(call))
        left, right = call.args["input"], call.args["other"]
        limits = None
        if combine is not None and ("alpha" not in call.args or call.number("alpha") == 1):
            limits = combine(bounds.of(left), bounds.of(right))
        result = elementwise(call, _PAIR, dtype(call), limits)
        if result.dtype is None and (_outranks_all(left) or _outranks_all(right)):
            result.dtype = FLOAT64
            result.assumed |= usually(Assumed.DTYPE, "the other operand is real")
        return result

    return compute


def _outranks_all(value: Value) -> bool:
    """Only a complex operand could make the result anything but float64."""
    return (
        isinstance(value, Tensor) and value.dtype is FLOAT64 and shapes.least_rank(value.shape) > 0
    )


def _subtracted(call: Call) -> DType | None:
    for name in _PAIR:
        value = call.args[name]
        if isinstance(value, Tensor) and value.dtype is BOOL and value.kind is not Kind.NUMPY:
            raise Failure(Fault.BOOL_ARITHMETIC, "cannot subtract with a bool tensor", value)
    return _promoted(call)


def _bitwise(call: Call) -> DType | None:
    for name in _PAIR:
        value = call.args[name]
        if isinstance(value, Tensor) and value.dtype is not None and value.dtype.carries_grad:
            detail = f"needs integer or bool operands, but gets {value.dtype}"
            raise Failure(Fault.DTYPE, detail, value)
    return _promoted(call)


def _power_bounds(base: Bounds | None, exponent: Bounds | None) -> Bounds | None:
    if base is None or exponent is None:
        return None
    if exponent.low == exponent.high == 2:
        return bounds.square(base)
    return bounds.UNIT if 0 <= base.low <= base.high <= 1 and exponent.low >= 0 else None


def _compare(call: Call) -> Tensor:
    return elementwise(call, _PAIR, BOOL)


def _compare_operator(call: Call) -> Value:
    has_tensor = all(
        call.tensor(name) or dtypes.of_number(call.args[name], call.modes) for name in _PAIR
    )
    if array_operand(call) or not has_tensor:
        return Unknown("a comparison of a tensor with something else")
    return _compare(call)


_true_divide = _binary(_floating, bounds.divide)
_floor_divide = _binary(_promoted, bounds.floor_divide)
_truncating_divide = _binary(_promoted)


def _divide(call: Call) -> Tensor:
    if call.is_none("rounding_mode"):
        result = _true_divide(call)
        counted = getattr(call.args["input"], "dtype", None) is INT64
        if counted and isinstance(call.args["other"], Unknown):  # `index / width`
            result.dtype = call.modes.default_dtype
            result.assumed |= usually(Assumed.DTYPE, "the divisor is a number")
        if scalar_type(call.args["input"]) and call.name.endswith("__"):  # `1 / x` is a reciprocal
            result.dtype = dtypes.autocast_float32(result.dtype, call.tensor("other"), call.modes)
        return result
    mode = call.text("rounding_mode")
    if mode is None:
        return elementwise(call, _PAIR, None)
    return _floor_divide(call) if mode == "floor" else _truncating_divide(call)


_raised = _binary(dtypes.upcast(_promoted), _power_bounds)


def _power(call: Call) -> Tensor:
    result = _raised(call)
    if not isinstance(call.args["input"], Tensor) and result.strides is not shapes.CONTIGUOUS:
        result.strides = None  # `2 ** x` is contiguous, unlike other elementwise results
    return result


def _family(
    names: str, compute: Compute, operator: str = "", key: str = "", options: str = ""
) -> tuple[Op, ...]:
    key = key or names.partition(" ")[0]
    params = f"input, other{options}"
    samples: tuple[str, ...] = _TENSORS if key == "atan2" else _MIXED
    samples += ("x, y, rounding_mode='floor'",) * ("rounding" in options)
    rows = [
        Op(both(names), params, key, result=compute, samples=samples),
        in_place(names, params, key, compute, samples, operator and f"__i{operator}__"),
    ]
    if operator:
        rows.append(Op(method(f"__{operator}__"), params, key, result=compute, samples=_OPERATORS))
    return tuple(rows)


def _comparison(names: str) -> tuple[Op, ...]:
    key = names.partition(" ")[0]
    operator = method(f"__{key}__")
    return (
        Op(both(names), "input, other", key, result=_compare, samples=_MIXED),
        Op(operator, "input, other", key, result=_compare_operator, samples=("x, y", "1, x")),
        in_place(names, "input, other", key, _compare, ("f, g", "x, y.detach()", "x, 2")),
    )


def _plain(names: tuple[str, ...], compute: Compute, key: str = "") -> Op:
    return Op(names, "input, other", key, result=compute, samples=_TENSORS)


_subtract = _binary(_subtracted, bounds.subtract)
_LOGICAL = "logical_and logical_or logical_xor"

maximum = _binary(_promoted, bounds.maximum)
minimum = _binary(_promoted, bounds.minimum)

OPS = (
    *_family("add", _binary(_promoted, bounds.add), "add", options=", *, alpha=1"),
    *_family("sub subtract", _subtract, "sub", options=", *, alpha=1"),
    *_family("mul multiply", _binary(_promoted, bounds.multiply), "mul"),
    *_family("div divide true_divide", _divide, "truediv", options=", *, rounding_mode=None"),
    *_family("floor_divide", _floor_divide, "floordiv", key="floordiv"),
    *_family("remainder", _binary(_promoted, bounds.remainder), "mod"),
    *_family("fmod", _binary(_promoted)),
    *_family("pow", _power, "pow"),
    *_family("bitwise_and", _binary(_bitwise, bounds.masked), "and"),
    *_family("bitwise_or", _binary(_bitwise), "or"),
    *_family("bitwise_xor", _binary(_bitwise), "xor"),
    *_family("bitwise_left_shift", _binary(_bitwise), "lshift"),
    *_family("bitwise_right_shift", _binary(_bitwise, bounds.shifted_right), "rshift"),
    *_family("atan2 arctan2", _binary(_floating, lambda y, x: Bounds(-math.pi, math.pi))),
    *_family("copysign", _binary(_floating)),
    *_family("xlogy", _binary(_floating)),
    *_comparison("eq"),
    *_comparison("ne not_equal"),
    *_comparison("lt less"),
    *_comparison("le less_equal"),
    *_comparison("gt greater"),
    *_comparison("ge greater_equal"),
    _plain(both("maximum fmax"), maximum),
    _plain(both("minimum fmin"), minimum),
    _plain(both("hypot logaddexp logaddexp2 nextafter gcd lcm heaviside"), _binary(_promoted)),
    _plain(function("xlogy xlog1py", "torch.special"), _binary(_floating)),
    _plain(both(_LOGICAL), _compare, "logical"),
    in_place(_LOGICAL, "input, other", "logical", _compare, ("mask, y",)),
    Op(
        both("isclose"),
        "input, other, rtol=1e-5, atol=1e-8, equal_nan=False",
        dtype=dtypes.fixed(BOOL),
        device=lambda call: _compare(call).device,
        shape=shaping.broadcasted(*_PAIR),
        samples=_TENSORS,
    ),
)
