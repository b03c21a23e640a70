"""`numpy.random`: its functions, and the methods of `RandomState` and `Generator`."""

from __future__ import annotations

import math

from tensorlint.facts import shapes, sizes
from tensorlint.facts.dtypes import FLOAT64, INT64, DType
from tensorlint.facts.join import scalar_type
from tensorlint.facts.shapes import Shape
from tensorlint.facts.tensor import Bounds, Tensor
from tensorlint.facts.values import Scalar, Seq, ShapeValue, Value
from tensorlint.ops.call import Call, as_size
from tensorlint.ops.facets import bounds
from tensorlint.ops.model import Op
from tensorlint.ops.numpy._arrays import (
    array,
    as_array,
    broadcast,
    chosen_dtype,
    copied,
    fresh,
    given_shape,
    operand,
)
from tensorlint.ops.numpy._rows import ANY_ARGUMENTS, Rule, gives_handle, row, under, unknown

_MODULE = "numpy.random"
_LEGACY = f"{_MODULE}.RandomState"
_GENERATOR = f"{_MODULE}.Generator"


def _drawn(call: Call, dtype: DType | None, parameters: str, limits: Bounds | None) -> Value:
    """Without `size`, the parameters give the shape, and plain numbers give a Python number."""
    if not call.is_none("size"):
        return fresh(dtype, given_shape(call.args["size"]), limits)
    shape = broadcast(
        [operand(call, name) for name in parameters.split() if not call.is_none(name)]
    )
    if shapes.least_rank(shape):
        return fresh(dtype, shape, limits)
    if shape or dtype is None:
        return unknown(call)
    return _drawn_number(limits) if dtype.is_float else Scalar("int")


def _drawn_number(limits: Bounds | None) -> Scalar:
    number = Scalar("float")
    number.limits = limits and (limits.low, limits.high)
    return number


def _distribution(dtype: DType, parameters: str, limits: Bounds | None = None) -> Rule:
    return lambda call: _drawn(call, chosen_dtype(call, dtype), parameters, limits)


def _by_axes(limits: Bounds | None) -> Rule:
    def rule(call: Call) -> Value:
        axes = call.args["size"]
        if isinstance(axes, Seq) and axes.items == ():
            return _drawn_number(limits)
        return fresh(FLOAT64, given_shape(axes), limits)

    return rule


def _uniform(call: Call) -> Value:
    limits = bounds.union(operand(call, name).bounds for name in ("low", "high"))
    return _drawn(call, FLOAT64, "low high", limits)


def _integers(call: Call) -> Value:
    low: Bounds | None = operand(call, "low").bounds
    high = operand(call, "high").bounds
    if call.is_none("high"):
        low, high = Bounds(0, 0, True), low
    if call.flag("endpoint") is False or "endpoint" not in call.args:
        high = bounds.subtract(high, Bounds(1, 1, True))
    dtype, limits = chosen_dtype(call, INT64), bounds.union((low, high))
    if not call.is_none("size"):
        return _drawn(call, dtype, "", limits)
    parameters = (call.args["low"], call.args["high"])
    if any(shapes.least_rank(as_array(value).shape) for value in parameters):
        return _drawn(call, dtype, "low high", limits)
    # An unknown limit is taken to be a number: arrays of limits are all but unheard of.
    is_python = call.is_none("dtype") and "endpoint" not in call.args
    if not is_python:
        return array(dtype, (), limits=bounds.loose(limits))
    drawn = Scalar("int")
    if limits is not None and math.isfinite(limits.low) and math.isfinite(limits.high):
        drawn.limits = int(limits.low), int(limits.high)
    return drawn


def _population(value: Value) -> Tensor:
    """An integer stands for its range."""
    source = as_array(value)
    if scalar_type(value) != "int" and source.shape:
        return source
    limits = source.bounds and Bounds(0, max(source.bounds.high - 1, 0), source.bounds.reached)
    return fresh(INT64, (as_size(value),), limits)


def _choice(call: Call) -> Value:
    value = call.args["a"]
    source = _population(value)
    rest: Shape = ()
    if call.name.startswith(_GENERATOR) and source.rank != 1:
        if not source.rank or call.integer("axis") != 0:
            return unknown(call) if call.is_none("size") else array(source.dtype)
        rest = source.shape[1:]
    limits = bounds.loose(source.bounds)
    if not call.is_none("size"):
        shape = (*given_shape(call.args["size"]), *rest)
        return array(source.dtype, shape, None if rest else shapes.CONTIGUOUS, limits)
    if not as_array(value).shape:
        return Scalar("int")
    return array(source.dtype, rest, None, limits) if source.dtype else unknown(call)


def _permutation(call: Call) -> Value:
    value = call.args["a"]
    if not isinstance(value, Tensor | Seq | ShapeValue) and scalar_type(value) != "int":
        return array(None, (sizes.fresh(), *shapes.unknown()))
    source = _population(value)
    return copied(source, "C" if source.rank == 1 else None)


def _vectors(dtype: DType, name: str) -> Rule:
    def rule(call: Call) -> Value:
        outer = () if call.is_none("size") else given_shape(call.args["size"])
        return array(dtype, (*outer, shapes.size_at(operand(call, name).shape, -1) or 1))

    return rule


def _rows(
    words: str, params: str, rule: Rule, *samples: str, converts: str = "", owners: str = "MLG"
) -> list[Op]:
    """`owners`: the Module, the Legacy class and the Generator."""
    classes = [name for mark, name in (("L", _LEGACY), ("G", _GENERATOR)) if mark in owners]
    names = [name for owner in classes for name in under(owner, words)]
    rows = [row(names, f"self, {params}", rule, converts=converts)]
    if "M" in owners:
        rows.append(row(under(_MODULE, words), params, rule, *samples, converts=converts))
    return rows


_FULL_UNIT = Bounds(0, 1, True)

# The names, the parameters before `size`, the dtype and the bounds.
_DISTRIBUTIONS = (
    ("normal laplace logistic gumbel", "loc=0.0, scale=1.0", FLOAT64, None),
    ("lognormal", "mean=0.0, sigma=1.0", FLOAT64, None),
    ("exponential rayleigh", "scale=1.0", FLOAT64, None),
    ("gamma", "shape, scale=1.0", FLOAT64, None),
    ("beta", "a, b", FLOAT64, bounds.UNIT),
    ("chisquare standard_t", "df", FLOAT64, None),
    ("triangular", "left, mode, right", FLOAT64, None),
    ("binomial", "n, p", INT64, None),
    ("poisson", "lam=1.0", INT64, None),
    ("geometric", "p", INT64, None),
)


def _distributions() -> list[Op]:
    rows = []
    for words, params, dtype, limits in _DISTRIBUTIONS:
        names = [part.partition("=")[0] for part in params.split(", ")]
        rule, given = _distribution(dtype, " ".join(names), limits), "1, " * len(names)
        samples = (given, f"{given}(2, 3)") if len(names) < 3 else ("0, 1, 2, 3",)
        rows += _rows(words, f"{params}, size=None", rule, *samples, converts=" ".join(names))
    return rows


_SIZE = "size=None, dtype=None"
_LIMITS = "low, high=None, size=None, dtype=None"

OPS = (
    *_distributions(),
    *_rows("rand", "*size", _by_axes(_FULL_UNIT), "", "2, 3", owners="ML"),
    *_rows("randn", "*size", _by_axes(None), "", "4", owners="ML"),
    *_rows("random", _SIZE, _distribution(FLOAT64, "", _FULL_UNIT), "", "(2, 3)"),
    *_rows("random_sample", _SIZE, _distribution(FLOAT64, "", _FULL_UNIT), "3", owners="ML"),
    *_rows("standard_normal standard_exponential", _SIZE, _distribution(FLOAT64, ""), "", "3"),
    *_rows(
        "uniform",
        "low=0.0, high=1.0, size=None",
        _uniform,
        "",
        "-1, 1, (2, 3)",
        "[0, 1], 2",
        converts="low high",
    ),
    *_rows(
        "randint", _LIMITS, _integers, "5", "0, 256, (2, 3), np.uint8", "3, size=4", owners="ML"
    ),
    *_rows("integers", f"{_LIMITS}, endpoint=False", _integers, owners="G"),
    *_rows(
        "choice",
        "a, size=None, replace=True, p=None, axis=0",
        _choice,
        "5",
        "5, 3",
        "v",
        "v, (2, 2)",
        converts="a p",
    ),
    *_rows("permutation", "a", _permutation, "5", "m", converts="a"),
    *_rows("dirichlet", "alpha, size=None", _vectors(FLOAT64, "alpha"), "[1, 2]", "[1, 2], 3"),
    *_rows("multivariate_normal", "mean, cov, size=None", _vectors(FLOAT64, "mean"), "[0], [[1]]"),
    *_rows("multinomial", "n, pvals, size=None", _vectors(INT64, "pvals"), "3, [0.5, 0.5], 2"),
    *_rows("shuffle", "a, axis=0", unknown),
    row(under(_MODULE, "default_rng Generator"), ANY_ARGUMENTS, gives_handle(_GENERATOR)),
    row((_LEGACY,), ANY_ARGUMENTS, gives_handle(_LEGACY)),
)
