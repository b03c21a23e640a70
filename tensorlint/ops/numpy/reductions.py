"""Reductions, scans, sorting and searching."""

from __future__ import annotations

from tensorlint.facts import shapes, sizes
from tensorlint.facts.dtypes import BOOL, FLOAT64, INT64
from tensorlint.facts.evidence import PROVED, usually
from tensorlint.facts.shapes import CONTIGUOUS, Shape
from tensorlint.facts.tensor import Assumed, Kind, Tensor
from tensorlint.facts.values import Seq, Value
from tensorlint.ops.call import Call
from tensorlint.ops.facets import bounds
from tensorlint.ops.facets import shapes as shaping
from tensorlint.ops.numpy import _types
from tensorlint.ops.numpy._arrays import array, chosen_dtype, fresh, is_kind, operand
from tensorlint.ops.numpy._rows import (
    Rule,
    arrays_only,
    both,
    functions,
    gives,
    gives_tuple,
    keeps_tensors,
    methods,
    row,
    unknown,
)
from tensorlint.ops.numpy._types import Retype, always, averaged, same, spread, summed
from tensorlint.ops.numpy.elementwise import nonzero

_reduced_shape = shaping.reduced("input", over="axis", keep="keepdims")


def _plain(source: Tensor, shape: Shape) -> shapes.Strides:
    return CONTIGUOUS if source.strides is CONTIGUOUS or shapes.rank(shape) == 1 else None


def reduced(call: Call, source: Tensor) -> Shape:
    shape = _reduced_shape(Call(call.name, {**call.args, "input": source}, call.modes))
    return shapes.unknown() if shape is None else shape


def reduction(retype: Retype, *, stays_within: bool = False) -> Rule:
    def rule(call: Call) -> Value:
        source = operand(call)
        shape = reduced(call, source)
        dtype = chosen_dtype(call, retype(source.dtype))
        is_within = stays_within and call.is_none("initial") and call.is_none("dtype")
        limits = bounds.loose(bounds.of(source)) if is_within else None
        result = array(dtype, shape, _plain(source, shape), limits, source.assumed)
        value = call.args["input"]
        if shape and is_kind(value, Kind.PANDAS):
            result.kind = Kind.PANDAS
        return unknown(call) if is_kind(value, Kind.MAYBE) else result

    return rule


def _average(call: Call) -> Value:
    source = operand(call)
    if call.flag("returned") is not False:
        return unknown(call)
    dtype = averaged(source.dtype)
    if not call.is_none("weights"):
        dtype = _types.promote(dtype, operand(call, "weights").dtype)
    return array(dtype, reduced(call, source), assumed=source.assumed)


def _quantile(call: Call) -> Value:
    source, levels = operand(call), operand(call, "q")
    is_double = averaged(source.dtype) is FLOAT64 and call.is_none("method")
    # An integer quantile picks an element as it is.
    is_double &= "percentile" in call.name or levels.dtype is FLOAT64
    shape = None if levels.rank is None else (*levels.shape, *reduced(call, source))
    return array(FLOAT64 if is_double else None, shape, assumed=source.assumed)


def _along_axis(retype: Retype, *, stays_within: bool = False) -> Rule:
    """The shape stays, except that `axis=None` flattens."""

    def rule(call: Call) -> Value:
        source = operand(call)
        shape = source.shape or (1,)
        if call.is_none("axis"):
            shape = (shapes.elements(shape),)
        elif call.integer("axis") is None and source.rank != 1:
            shape = shapes.unknown()
        limits = source.bounds if stays_within else None
        dtype = chosen_dtype(call, retype(source.dtype))
        return array(dtype, shape, _plain(source, shape), limits, source.assumed)

    return rule


def _diff(call: Call) -> Value:
    source, axis, count = operand(call), call.integer("axis"), call.integer("n")
    if not call.is_none("prepend") or not call.is_none("append"):
        return array(None, shaping.blurred(source.shape))
    size = None if axis is None else shapes.size_at(source.shape, axis)
    length = sizes.fresh() if size is None or count is None else size - count
    shape = shaping.resized(source, axis, max(length, 0) if isinstance(length, int) else length)
    limits = bounds.loose(bounds.subtract(bounds.of(source), bounds.of(source)))
    return array(source.dtype, shape, None, limits if count == 1 else None, source.assumed)


def _unique(call: Call) -> Value:
    source = operand(call)
    shape = shapes.of_rank(1) if call.is_none("axis") else shaping.blurred(source.shape)
    values = array(source.dtype, shape, None, source.bounds, source.assumed)
    wanted = [call.flag(name) for name in ("return_index", "return_inverse", "return_counts")]
    if None in wanted:
        return unknown(call)
    ranks = (1, None, 1)
    extras = [gives(INT64, rank)(call) for rank, flag in zip(ranks, wanted, strict=True) if flag]
    return Seq("tuple", (values, *extras)) if extras else values


def _bincount(call: Call) -> Value:
    if call.is_none("weights"):
        return fresh(INT64, shapes.of_rank(1))
    is_array = isinstance(call.args["weights"], Tensor | Seq)
    return fresh(FLOAT64 if is_array else None, shapes.of_rank(1))


def _histogram(call: Call) -> Value:
    density = call.flag("density")
    dtype = None if density is None or not call.is_none("weights") else (INT64, FLOAT64)[density]
    return Seq("tuple", (array(dtype, shapes.of_rank(1)), array(None, shapes.of_rank(1))))


def _shaped_like(name: str, retype: Retype) -> Rule:
    return lambda call: array(retype(None), operand(call, name).shape)


def _interp(call: Call) -> Value:
    is_known = operand(call, "fp").dtype in _REAL
    assumed = PROVED if is_known else usually(Assumed.DTYPE, "the points are real")
    return array(FLOAT64, operand(call).shape, assumed=assumed)


_REAL = frozenset(dtype for dtype in _types.NAMED.values() if dtype.category != "complex")
_TYPED = "input, axis=None, dtype=None, out=None, keepdims=False"
_UNTYPED = "input, axis=None, out=None, keepdims=False, initial=None"
_SPREAD = "input, axis=None, dtype=None, out=None, ddof=0, keepdims=False"
_AXES = ("x", "x, -1", "m, axis=0, keepdims=True", "[x, y], 0")
_INDEX = always(INT64)

OPS = (
    *(
        row(names, params, reduction(retype, stays_within=within), *_AXES)
        for names, params, retype, within in (
            ((*both("sum"), *functions("nansum")), _TYPED, summed, False),
            ((*both("prod"), *functions("nanprod")), _TYPED, summed, False),
            ((*both("mean"), *functions("nanmean")), _TYPED, averaged, True),
            ((*both("min"), *functions("amin nanmin")), _UNTYPED, same, True),
            ((*both("max"), *functions("amax nanmax")), _UNTYPED, same, True),
            ((*both("std var"), *functions("nanstd nanvar")), _SPREAD, spread, False),
            (both("any all"), _UNTYPED, always(BOOL), False),
            (functions("median nanmedian"), "input, axis=None, *, keepdims=False", averaged, True),
            (functions("nanargmax nanargmin"), _UNTYPED, _INDEX, False),
            (functions("count_nonzero"), _UNTYPED, _INDEX, False),
        )
    ),
    row(functions("ptp"), _UNTYPED, keeps_tensors(reduction(same)), *_AXES),
    row(both("argmax argmin"), _UNTYPED, keeps_tensors(reduction(_INDEX)), *_AXES),
    row(
        functions("linalg.norm"),
        "input, ord=None, axis=None, keepdims=False",
        reduction(spread),
        "x",
        "x, axis=-1, keepdims=True",
    ),
    row(
        functions("average"),
        "input, axis=None, weights=None, returned=False, *, keepdims=False",
        _average,
        "x",
        "x, 0",
        "x, weights=y",
        converts="input weights",
    ),
    row(
        functions("percentile quantile nanpercentile nanquantile"),
        "input, q, axis=None, *, method=None, keepdims=False",
        _quantile,
        "x, 1",
        "x, [0, 0.5], 0",
        converts="input q",
    ),
    row(
        both("cumsum cumprod"),
        "input, axis=None, dtype=None",
        keeps_tensors(_along_axis(summed)),
        "x",
        "x, 0",
    ),
    row(
        functions("nancumsum nancumprod"), "input, axis=None, dtype=None", _along_axis(summed), "x"
    ),
    row(
        functions("maximum.accumulate minimum.accumulate"),
        "input, axis=0, dtype=None",
        keeps_tensors(_along_axis(same)),
        "x",
    ),
    row(functions("sort"), "input, axis=-1, kind=None", _along_axis(same, stays_within=True), "x"),
    row(functions("partition"), "input, kth, axis=-1", _along_axis(same), "x, 0"),
    row(both("argsort"), "input, axis=-1, kind=None", keeps_tensors(_along_axis(_INDEX)), "x"),
    row(both("argpartition"), "input, kth, axis=-1", keeps_tensors(_along_axis(_INDEX)), "x, 0"),
    row(methods("sort partition"), "input, *rest", unknown),
    row(
        functions("diff"),
        "input, n=1, axis=-1, prepend=None, append=None",
        _diff,
        "x",
        "x, 2, 0",
        "x, prepend=0",
    ),
    row(
        functions("unique"),
        "input, return_index=False, return_inverse=False, return_counts=False, axis=None",
        _unique,
        "x",
        "x, True, True, True",
        "m, axis=0",
    ),
    row(both("nonzero"), "input", arrays_only(lambda c: nonzero(operand(c))), "x", converts=""),
    row(functions("argwhere"), "input", arrays_only(gives(INT64, 2)), "x", converts=""),
    row(functions("flatnonzero"), "input", gives(INT64, 1), "x"),
    row(functions("bincount"), "input, weights=None, minlength=0", _bincount, "[0, 2], [1, 1]"),
    row(
        functions("histogram"),
        "input, bins=10, range=None, density=None, weights=None",
        _histogram,
        "x",
        "x, 3, density=True",
    ),
    row(
        functions("histogram2d"),
        "input, other, *rest",
        gives_tuple(gives(FLOAT64, 2), gives(None, 1), gives(None, 1)),
        "v, v",
        converts="input other",
    ),
    row(
        both("searchsorted"),
        "input, v, side=None",
        keeps_tensors(_shaped_like("v", _INDEX)),
        "v, x",
        converts="input v",
    ),
    row(functions("digitize"), "input, bins, right=False", _shaped_like("input", _INDEX), "x, [0]"),
    row(functions("isin"), "input, test_elements", _shaped_like("input", always(BOOL)), "x, y"),
    row(
        functions("interp"),
        "input, xp, fp, *rest",
        _interp,
        "x, [0, 1], [2, 3]",
        converts="input xp fp",
    ),
)
