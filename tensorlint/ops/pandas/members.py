"""Indexing frames and series, and their methods."""

from __future__ import annotations

from tensorlint.facts import shapes
from tensorlint.facts.dtypes import BOOL, FLOAT64, INT64, DType
from tensorlint.facts.evidence import PROVED
from tensorlint.facts.join import scalar_type
from tensorlint.facts.tensor import Assumed, Kind, Tensor
from tensorlint.facts.values import NONE, Const, Seq, SliceValue, Value
from tensorlint.ops.apply import CAST
from tensorlint.ops.call import Call
from tensorlint.ops.numpy import _types
from tensorlint.ops.numpy._arrays import array, chosen_dtype, operand
from tensorlint.ops.numpy._rows import Rule, row, unknown
from tensorlint.ops.numpy.views import to_list
from tensorlint.ops.pandas._frames import (
    MIXED,
    column,
    is_uniform,
    label,
    labelled,
    labels,
    members,
    of_columns,
    some_columns,
    some_rows,
)
from tensorlint.ops.pandas.constructors import series_of

_INDEXERS = ("iloc", "loc")


def _source(call: Call) -> Tensor:
    value = call.args["input"]
    is_labelled = isinstance(value, Tensor) and value.kind is Kind.PANDAS
    return value if is_labelled and isinstance(value, Tensor) else labelled(None, None)


def _picks_one(index: Value) -> bool | None:
    if isinstance(index, SliceValue | Seq):
        return False
    if isinstance(index, Tensor):
        return True if not index.shape else False if shapes.least_rank(index.shape) else None
    return True if scalar_type(index) else None


def _width(index: Value) -> int | None:
    if isinstance(index, Seq):
        is_mask = any(scalar_type(item) == "bool" for item in index.items or ())
        return index.length if isinstance(index.length, int) and not is_mask else None
    if not isinstance(index, SliceValue):
        return None
    lower, upper = (
        end.value if isinstance(end, Const) else "" for end in (index.lower, index.upper)
    )
    is_next = isinstance(upper, int) and isinstance(lower, int | None) and upper == (lower or 0) + 1
    return 1 if is_next or (lower, upper) == (-1, None) else None


def _from_rows(source: Tensor, index: Value, call: Call) -> Value:
    picks_one = _picks_one(index)
    if picks_one is False:
        return some_rows(source)
    if source.rank == 2:
        return labelled(source.dtype, 1 if picks_one else None, source.assumed)
    # A row of a mixed frame may hold anything under one label.
    is_typed = source.dtype is not None and (is_uniform(source) or scalar_type(index) == "int")
    if picks_one and source.rank == 1 and is_typed:
        return array(source.dtype, (), assumed=source.assumed)
    return unknown(call)


def _from_columns(source: Tensor, index: Value) -> Tensor:
    picks_one = _picks_one(index)
    if picks_one:
        return column(source, label(index))
    if picks_one is None:
        return labelled(source.dtype if is_uniform(source) else None, None)
    width = _width(index)
    result = some_columns(source, labels(index), width)
    if isinstance(index, SliceValue):
        result.shape = shapes.of_rank(2)  # `loc` includes the end of a slice
    return result


def _is_indexer(source: Tensor) -> bool:
    return source.origin is not None and source.origin.name.rpartition(".")[2] in _INDEXERS


def _getitem(call: Call) -> Value:
    source, index = _source(call), call.args["index"]
    if isinstance(index, Seq) and index.type == "tuple":
        if source.rank != 2 or not _is_indexer(source) or not index.items or index.length != 2:
            return unknown(call)
        rows, columns = index.items
        return _from_rows(_from_columns(source, columns), rows, call)
    is_mask = isinstance(index, Tensor) and index.dtype is BOOL
    if is_mask and isinstance(index, Tensor) and index.rank == 2:
        return labelled(None, 2)
    if source.rank != 2 or is_mask or isinstance(index, SliceValue) or _is_indexer(source):
        return _from_rows(source, index, call)
    return _from_columns(source, index)


def _setitem(call: Call) -> Value:
    source, name = _source(call), label(call.args["index"])
    if source.rank != 2 or _is_indexer(source):
        return some_rows(source)
    added = series_of(call.args["value"], call)
    if name is not None and source.columns:
        result = of_columns({**source.columns, name: added})
        result.assumed |= source.assumed & Assumed.DTYPE
        return result
    # Anything but float64 may have replaced the only column that had it.
    is_double = added.dtype is FLOAT64 or (source.dtype is FLOAT64 and name is not None)
    return labelled(FLOAT64, 2, MIXED) if is_double else labelled(None, 2)


def _attribute(call: Call) -> Value:
    source, name = _source(call), call.name.rpartition(".")[2]
    return column(source, name) if name in (source.columns or ()) else unknown(call)


def _values(call: Call) -> Value:
    source = _source(call)
    assumed = source.assumed if call.is_none("dtype") else PROVED
    return array(chosen_dtype(call, source.dtype), source.shape, assumed=assumed)


def _astype(call: Call) -> Value:
    result = labelled(_types.named(call.args["dtype"]), None)
    result.shape = _source(call).shape
    return result


def _same_columns(call: Call) -> Value:
    return NONE if call.flag("inplace") else some_rows(_source(call))


def _drop(call: Call) -> Value:
    source = _source(call)
    if call.flag("inplace"):
        return NONE
    if source.rank != 2 or (call.is_none("columns") and call.integer("axis") == 0):
        return some_rows(source)
    dropped = labels(call.args["labels" if call.is_none("columns") else "columns"])
    kept = [name for name in source.columns or () if name not in (dropped or ())]
    return some_columns(source, None if dropped is None else kept)


def _reset_index(call: Call) -> Value:
    if call.flag("drop") or call.flag("inplace"):
        return _same_columns(call)
    is_double = _source(call).dtype is FLOAT64
    return labelled(FLOAT64, 2, MIXED) if is_double else labelled(None, 2)


def _double(dtype: DType | None) -> DType | None:
    """Integers and float64 give float64. What narrower floats give depends on the version."""
    return FLOAT64 if _types.averaged(dtype) is FLOAT64 and dtype is not BOOL else None


def _only_double(dtype: DType | None) -> DType | None:
    return dtype if dtype is FLOAT64 else None


def _reduction(retype: _types.Retype) -> Rule:
    def rule(call: Call) -> Value:
        source = _source(call)
        dtype = retype(source.dtype)
        if source.rank == 2 and not call.is_none("axis"):
            return labelled(dtype, 1, source.assumed)
        return (
            array(dtype, (), assumed=source.assumed)
            if source.rank == 1 and dtype
            else unknown(call)
        )

    return rule


def _mapped(retype: _types.Retype) -> Rule:
    def rule(call: Call) -> Value:
        source = _source(call)
        return labelled(retype(source.dtype), source.rank, source.assumed)

    return rule


def _counts(call: Call) -> Value:
    shares = call.flag("normalize")
    return labelled(None if shares is None else FLOAT64 if shares else INT64, 1)


def _only_wide(dtype: DType | None) -> DType | None:
    return dtype if dtype in (FLOAT64, INT64) else None


def _tolist(call: Call) -> Value:
    return to_list(call) if _source(call).rank == 1 else unknown(call)


def _unique(call: Call) -> Value:
    source = operand(call)
    return array(source.dtype, shapes.of_rank(1), assumed=source.assumed)


_DTYPE = Assumed.DTYPE
_LOOSE = "input, *rest, inplace=False"

OPS = (
    row(
        members("__getitem__"),
        "input, index",
        _getitem,
        key="getitem",
        reads=("input",),
        settles=_DTYPE,
    ),
    row(
        members("__setitem__"),
        "input, index, value",
        _setitem,
        key="setitem",
        reads=("input", "value"),
        mutates="input",
        settles=_DTYPE,
    ),
    row(members(" ".join(_INDEXERS)), "input", lambda c: some_rows(_source(c)), is_property=True),
    row(members("*"), "input", _attribute, key="getitem", is_property=True, settles=_DTYPE),
    row(members("pop"), "input, index", _getitem, key="getitem", settles=_DTYPE),
    row(members("values"), "input", _values, is_property=True),
    row(members("to_numpy"), "input, dtype=None, copy=False", _values, settles=_DTYPE),
    row(members("astype"), "input, dtype", _astype, key=CAST, settles=_DTYPE),
    row(
        members(
            "copy dropna fillna ffill bfill head tail sample query sort_values sort_index "
            "drop_duplicates abs round"
        ),
        _LOOSE,
        _same_columns,
    ),
    row(
        members("drop"),
        "input, labels=None, axis=0, *, columns=None, inplace=False",
        _drop,
        settles=_DTYPE,
    ),
    row(members("reset_index"), "input, level=None, drop=False, inplace=False", _reset_index),
    row(members("mean median std var"), "input, axis=0", _reduction(_double)),
    row(members("min max sum"), "input, axis=0", _reduction(_only_wide)),
    row(members("pct_change div truediv divide"), _LOOSE, _mapped(_double)),
    row(
        members(
            "shift diff cumsum clip interpolate rename set_index add sub mul subtract multiply"
        ),
        _LOOSE,
        _mapped(_only_double),
    ),
    row(members("T"), "input", _mapped(_only_double), key="transpose", is_property=True),
    row(members("isna notna isnull notnull isin between"), _LOOSE, _mapped(_types.always(BOOL))),
    row(members("map replace"), _LOOSE, _mapped(_types.always(None))),
    row(members("tolist to_list"), "input", _tolist),
    row(members("value_counts"), "input, normalize=False", _counts, settles=_DTYPE),
    row(members("unique"), "input", _unique),
)
