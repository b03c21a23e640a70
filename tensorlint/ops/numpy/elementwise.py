"""Operators and ufuncs, which pandas and Pillow objects take part in too."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence

from tensorlint.facts import shapes
from tensorlint.facts.dtypes import BOOL, FLOAT64, INT64, UINT8
from tensorlint.facts.evidence import PROVED, usually
from tensorlint.facts.tensor import Assumed, Bounds, Kind, Tensor
from tensorlint.facts.values import Const, Seq, ShapeValue, Value
from tensorlint.ops.call import Call
from tensorlint.ops.facets import bounds, dtypes
from tensorlint.ops.facets.ranks import is_made_with_axes
from tensorlint.ops.model import Op
from tensorlint.ops.numpy import _types
from tensorlint.ops.numpy._arrays import (
    array,
    as_array,
    broadcast,
    chosen_dtype,
    common_dtype,
    is_kind,
    is_number,
    kept_order,
    operand,
)
from tensorlint.ops.numpy._rows import (
    Rule,
    arrays_only,
    both,
    functions,
    gives,
    keeps_tensors,
    methods,
    row,
    unknown,
)
from tensorlint.ops.numpy._types import Retype, averaged, floated, numeric, same

Limits = Callable[..., Bounds | None]

_TRUTH = _types.always(BOOL)
_BELOW_ALL, _ABOVE_ALL = Bounds(-math.inf, -math.inf), Bounds(math.inf, math.inf)


def _no_limits(*operands: Bounds | None) -> None:
    return None


def _between(low: float, high: float) -> Limits:
    return lambda *operands: Bounds(low, high)


def _rounding(how: Callable[[float], float]) -> Limits:
    return lambda limits: bounds.rounded(limits, how)


def _power(left: Bounds | None, right: Bounds | None) -> Bounds | None:
    if right is not None and right[:2] == (2, 2):
        return bounds.square(left)
    is_shrinking = left and right and left.low >= 0 and left.high <= 1 and right.low >= 0
    return bounds.UNIT if is_shrinking else None


def _root(limits: Bounds | None) -> Bounds | None:
    return bounds.UNIT if limits and limits.low >= 0 and limits.high <= 1 else None


def _apply(call: Call, values: Sequence[Value], retype: Retype, limits: Bounds | None) -> Tensor:
    arrays = [as_array(value) for value in values]
    dtype, assumed = common_dtype(values)
    if dtype is None and retype is averaged and is_number(values[-1]):
        dtype, assumed = FLOAT64, usually(Assumed.DTYPE, "the array holds integers or float64")
    elif dtype is None and retype is averaged and any(each.dtype is INT64 for each in arrays):
        if not is_number(values[0]):  # an array of int64 makes even float32 wider
            dtype, assumed = FLOAT64, usually(Assumed.DTYPE, "the other operand is real")
    if retype is _TRUTH or not call.is_none("dtype"):
        assumed = PROVED
    for each in arrays:
        assumed |= each.assumed
    shape = broadcast(arrays)
    strides = kept_order(shape, arrays)
    return array(chosen_dtype(call, retype(dtype)), shape, strides, limits, assumed)


def _wrapped(result: Tensor, values: Sequence[Value]) -> Tensor:
    """A ufunc gives back a tensor for a tensor, and a frame or series for one of those."""
    kinds = {value.kind for value in values if isinstance(value, Tensor)}
    if Kind.PANDAS in kinds:
        # Labels are aligned, so the sizes of two frames need not agree.
        result.kind, result.strides = Kind.PANDAS, None
        if sum(is_kind(value, Kind.PANDAS) for value in values) > 1 and result.rank is not None:
            result.shape = shapes.of_rank(result.rank)
    elif Kind.TORCH in kinds:
        result.kind = Kind.TORCH
        result.dtype = UINT8 if result.dtype is BOOL else result.dtype
    return result


def ufunc(retype: Retype, limits: Limits = _no_limits) -> Rule:
    def rule(call: Call) -> Value:
        values = [call.args[name] for name in ("input", "other") if name in call.args]
        if any(is_kind(value, Kind.MAYBE) for value in values):
            return unknown(call)
        operands = [as_array(value) for value in values]
        result = _apply(call, values, retype, limits(*map(bounds.of, operands)))
        if retype is floated and len(values) > 1 and result.dtype is not FLOAT64:
            result.dtype = result.dtype if operands[0].dtype is operands[1].dtype else None
        if retype is numeric and operands[0].dtype is BOOL:
            result.dtype = None
        if retype is _TRUTH:
            result.bounds = bounds.UNIT
        return _wrapped(result, values)

    return rule


def _into_out(inner: Rule) -> Rule:
    def rule(call: Call) -> Value:
        if call.is_none("out"):
            return inner(call)
        target = call.args["out"]
        return target.but(bounds=None) if isinstance(target, Tensor) else unknown(call)

    return rule


def _writing(names: Sequence[str], params: str, rule: Rule, *samples: str, key: str) -> Op:
    """A row for a function that stores its result in `out`, if that is given."""
    operands = "input other min max a_min a_max"
    op = row(names, params, _into_out(rule), *samples, key=key, converts=operands)
    op.mutates = "out"
    return op


def _operator(inner: Rule) -> Rule:
    def rule(call: Call) -> Value:
        left, right = call.args["input"], call.args["other"]
        for own, other in ((left, right), (right, left)):
            # A NumPy scalar lets the other operand decide: a tensor, a list to repeat, anything.
            is_scalar = isinstance(own, Tensor) and not shapes.least_rank(own.shape)
            if is_scalar and not isinstance(other, Tensor) and not is_number(other):
                if not (isinstance(own, Tensor) and is_made_with_axes(own)):
                    return unknown(call)
            if not isinstance(other, Tensor | Seq | ShapeValue) and _is_text(other):
                return unknown(call)
        return inner(call)

    return rule


def _is_text(value: Value) -> bool:
    return isinstance(value, Const) and isinstance(value.value, str | bytes)


def _in_place(inner: Rule) -> Rule:
    def rule(call: Call) -> Value:
        target, result = call.args["input"], inner(call)
        if not isinstance(target, Tensor):
            return result
        if not isinstance(result, Tensor):
            return target.but(bounds=None, dtype=target.dtype if target.rank else None)
        if target.kind is Kind.PANDAS:
            return result  # a column widens as needed
        dtype = target.dtype
        # A NumPy scalar is replaced by one of the wider type, but a 0-dim array keeps its own.
        if not shapes.least_rank(target.shape) and result.dtype is not dtype:
            dtype = None
        limits = bounds.union((bounds.of(target), bounds.stored(result.bounds, dtype)))
        return target.but(dtype=dtype, bounds=bounds.loose(limits))

    return rule


def _clip(call: Call) -> Value:
    low, high = (
        next((call.args[name] for name in names if not call.is_none(name)), None)
        for names in (("min", "a_min"), ("max", "a_max"))
    )
    values = [call.args["input"], *filter(None, (low, high))]
    source = operand(call)
    limits = bounds.clamp(
        bounds.of(source),
        _BELOW_ALL if low is None else bounds.of(low),
        _ABOVE_ALL if high is None else bounds.of(high),
    )
    return _apply(call, (source, *values[1:]), same, limits)


def _where(call: Call) -> Value:
    condition = operand(call, "condition")
    if call.is_none("input"):
        return nonzero(condition)
    values = (call.args["input"], call.args["other"])
    arrays = [as_array(value) for value in values]
    dtype, assumed = common_dtype(values)
    shape = broadcast((condition, *arrays))
    limits = bounds.loose(bounds.union(map(bounds.of, arrays)))
    return array(dtype, shape, kept_order(shape, (condition, *arrays)), limits, assumed)


def nonzero(source: Tensor) -> Seq:
    indices = array(INT64, shapes.of_rank(1))
    if source.rank:
        return Seq("tuple", tuple(indices.but() for _ in source.shape))
    return Seq("tuple", None, indices)


def _round(call: Call) -> Value:
    source = operand(call)
    limits = bounds.rounded(bounds.of(source), round) if call.integer("decimals") == 0 else None
    return array(numeric(source.dtype), source.shape, None, limits, source.assumed)


def _part(call: Call) -> Value:
    source = operand(call)
    return array(dtypes.real_part(source.dtype), source.shape)


# The key, the operator's name, the functions' names, the type and the bounds.
_BINARY: tuple[tuple[str, str, str, Retype, Limits], ...] = (
    ("add", "add", "add", same, bounds.add),
    ("sub", "sub", "subtract", same, bounds.subtract),
    ("mul", "mul", "multiply", same, bounds.multiply),
    ("div", "truediv", "divide true_divide", averaged, bounds.divide),
    ("floordiv", "floordiv", "floor_divide", numeric, bounds.floor_divide),
    ("remainder", "mod", "remainder mod", numeric, bounds.remainder),
    ("pow", "pow", "power pow", numeric, _power),
    ("and", "and", "bitwise_and", same, bounds.masked),
    ("or", "or", "bitwise_or", same, _no_limits),
    ("xor", "xor", "bitwise_xor", same, _no_limits),
    ("lshift", "lshift", "left_shift", numeric, _no_limits),
    ("rshift", "rshift", "right_shift", numeric, bounds.shifted_right),
    ("eq", "eq", "equal", _TRUTH, _no_limits),
    ("ne", "ne", "not_equal", _TRUTH, _no_limits),
    ("lt", "lt", "less", _TRUTH, _no_limits),
    ("le", "le", "less_equal", _TRUTH, _no_limits),
    ("gt", "gt", "greater", _TRUTH, _no_limits),
    ("ge", "ge", "greater_equal", _TRUTH, _no_limits),
    ("maximum", "", "maximum fmax", same, bounds.maximum),
    ("minimum", "", "minimum fmin", same, bounds.minimum),
    ("fmod", "", "fmod gcd lcm", numeric, _no_limits),
    ("logical", "", "logical_and logical_or logical_xor", _TRUTH, _no_limits),
    ("atan2", "", "arctan2 atan2 hypot logaddexp copysign heaviside", floated, _no_limits),
    ("float_power", "", "float_power", _types.at_least_double, _no_limits),
)
_UNARY: tuple[tuple[str, str, str, Retype, Limits], ...] = (
    ("neg", "neg", "negative", same, bounds.negate),
    ("pos", "pos", "positive", same, lambda limits: limits),
    ("abs", "abs", "abs absolute", dtypes.real_part, bounds.absolute),
    ("invert", "invert", "invert bitwise_not", same, _no_limits),
    ("abs", "", "fabs", floated, bounds.absolute),
    ("square", "", "square", numeric, bounds.square),
    ("sqrt", "", "sqrt", floated, _root),
    ("exp", "", "exp", floated, _no_limits),
    ("log", "", "log", floated, _no_limits),
    ("floor", "", "floor", same, _rounding(math.floor)),
    ("ceil", "", "ceil", same, _rounding(math.ceil)),
    ("trunc", "", "trunc", same, _rounding(math.trunc)),
    ("round", "", "rint", floated, _rounding(round)),
    ("sign", "", "sign", same, _between(-1, 1)),
    ("sin", "", "sin cos tanh", floated, _between(-1, 1)),
    ("reciprocal", "", "reciprocal conj conjugate", numeric, _no_limits),
    ("isnan", "", "isnan isinf isfinite signbit logical_not", _TRUTH, _no_limits),
    ("log2", "", "log2 log10 log1p exp2 expm1 cbrt", floated, _no_limits),
    ("tan", "", "tan sinh cosh deg2rad rad2deg radians degrees", floated, _no_limits),
    ("asin", "", "arcsin arccos arctan arcsinh arccosh arctanh", floated, _no_limits),
    ("asin", "", "asin acos atan asinh acosh atanh", floated, _no_limits),
)
_BITWISE = ("and", "or", "xor", "lshift", "rshift")
_PAIRS = ("x, y", "x, 2", "3, x", "m, m[0]", "x, np.int16(2)")


def _table() -> list[Op]:
    rows = []
    for key, operator, names, retype, limits in _BINARY:
        rule = ufunc(retype, limits)
        params = "input, other, out=None, *, dtype=None"
        pairs = _PAIRS if key in _BITWISE else (*_PAIRS, "x, 0.5")
        rows.append(_writing(functions(names), params, rule, *pairs, "v, 1, out=v * 1", key=key))
        if operator:
            spellings = methods(f"__{operator}__")
            rule = _operator(rule)
            rows.append(row(spellings, params, rule, *pairs, key=key, converts="input other"))
        if operator and retype is not _TRUTH:
            spellings = methods(f"__i{operator}__")
            rule = _in_place(rule)
            rows.append(
                row(spellings, params, rule, "x, y", "x, 2", key=key, converts="", mutates="input")
            )
    for key, operator, names, retype, limits in _UNARY:
        spellings = functions(names)
        if operator:
            spellings += methods(f"__{operator}__")
        params = "input, out=None, *, dtype=None"
        rows.append(_writing(spellings, params, ufunc(retype, limits), "x", key=key))
    return rows


OPS = (
    *_table(),
    _writing(
        both("clip"),
        "input, min=None, max=None, out=None, *, a_min=None, a_max=None, dtype=None",
        keeps_tensors(_clip, "input", "min", "max"),
        "x, 0, 1",
        "x, 0.5, None",
        "x, y, 100",
        key="clamp",
    ),
    row(
        functions("where"),
        "condition, input=None, other=None",
        _where,
        "x > 0, x, y",
        "x > 0, 1, 0.5",
        "x > 0, x, 0",
        "m > 0",
        converts="condition input other",
    ),
    row(
        (*both("round"), *functions("around")),
        "input, decimals=0",
        keeps_tensors(_round),
        "x",
        "x, 1",
    ),
    row(
        functions("isclose"),
        "input, other, *tolerances",
        lambda call: array(BOOL, broadcast((operand(call), operand(call, "other")))),
        "x, y",
        converts="input other",
    ),
    row(functions("real imag"), "input", arrays_only(_part), "x", converts=""),
    row(methods("real imag"), "input", _part, "x", is_property=True),
    row(methods("conj conjugate"), "input", gives(None)),
)
