"""Making frames and series, from data and from files."""

from __future__ import annotations

from tensorlint.facts import shapes
from tensorlint.facts.dtypes import FLOAT64
from tensorlint.facts.join import element_of
from tensorlint.facts.tensor import Assumed, Kind, Tensor
from tensorlint.facts.values import Dict, Seq, Value
from tensorlint.ops.call import Call
from tensorlint.ops.facets import conversion
from tensorlint.ops.numpy import _types
from tensorlint.ops.numpy._arrays import as_array, is_kind
from tensorlint.ops.numpy._rows import (
    ANY_ARGUMENTS,
    require_convertible,
    row,
    under,
    unknown,
    values_of,
)
from tensorlint.ops.pandas._frames import MIXED, labelled, labels, of_columns, some_rows


def series_of(value: Value, call: Call) -> Tensor:
    """pandas converts a tensor that has axes. Any other it stores as an object, in a list too."""
    if isinstance(value, Tensor) and shapes.least_rank(value.shape):
        require_convertible((value,), call)
    elif any(tensor.kind is not Kind.NUMPY for tensor in conversion.tensors_in(value)):
        return labelled(None, 1)
    data = as_array(value)
    is_nested = isinstance(value, Seq) and data.rank != 1
    return labelled(None if is_nested else data.dtype, 1, data.assumed)


def _typed(call: Call, result: Tensor) -> Tensor:
    if call.is_none("dtype"):
        return result
    return labelled(_types.named(call.args["dtype"]), result.rank)


def _series(call: Call) -> Value:
    result = series_of(call.args["data"], call)
    # Labels that the index adds are filled with NaN.
    is_aligned = is_kind(call.args["data"], Kind.PANDAS) and not call.is_none("index")
    return _typed(call, labelled(None, 1) if is_aligned else result)


def _frame(call: Call) -> Value:
    data = call.args["data"]
    if isinstance(data, Dict):
        parts = [series_of(value, call) for value in values_of(data)]
        if data.rest is not None or not call.is_none("columns"):
            return _typed(call, labelled(None, 2))
        return _typed(call, of_columns(dict(zip(map(str, data.entries), parts, strict=True))))
    if isinstance(data, Tensor) and data.kind is Kind.PANDAS and data.rank == 2:
        return _typed(call, some_rows(data) if call.is_none("columns") else labelled(None, 2))
    whole = series_of(data, call)
    if isinstance(data, Seq) and as_array(data).dtype is FLOAT64:
        is_plain = all(tensor.kind is Kind.NUMPY for tensor in conversion.tensors_in(data))
        whole = labelled(FLOAT64 if is_plain else None, 1, MIXED)
    elif isinstance(data, Seq):
        whole = labelled(None, 1)
    result = labelled(whole.dtype, 2, whole.assumed)
    names = labels(call.args["columns"])
    if names and isinstance(data, Tensor):
        result.columns = dict.fromkeys(names, whole)
    return _typed(call, result)


def _read(call: Call) -> Value:
    if not call.is_none("chunksize") or call.flag("iterator") is not False:
        return unknown(call)
    if not call.is_none("sheet_name") and call.integer("sheet_name") is None:
        return unknown(call)
    wanted = call.args["usecols"]
    is_single = isinstance(wanted, Seq) and wanted.length == 1
    return _typed(call, labelled(None, 2) if is_single else labelled(FLOAT64, 2, MIXED))


def _concat(call: Call) -> Value:
    parts = call.args["objs"]
    each = element_of(parts) if isinstance(parts, Seq) else None
    if not isinstance(each, Tensor) or each.kind is not Kind.PANDAS:
        return labelled(None, None)
    rank = each.rank if call.integer("axis") == 0 else 2 if call.integer("axis") == 1 else None
    # Where labels do not match, NaN turns integers into floats.
    is_kept = each.dtype is not None and (each.dtype.is_float or rank == 1)
    return labelled(each.dtype if is_kept else None, rank, each.assumed)


OPS = (
    row(
        ("pandas.DataFrame",),
        "data=None, index=None, columns=None, dtype=None",
        _frame,
        settles=Assumed.DTYPE,
    ),
    row(("pandas.Series",), "data=None, index=None, dtype=None", _series),
    row(
        under("pandas", "read_csv read_table read_fwf read_excel"),
        "source, *rest, dtype=None, usecols=None, chunksize=None, iterator=False, sheet_name=0",
        _read,
    ),
    row(
        under(
            "pandas",
            "read_parquet read_feather merge get_dummies "
            "DataFrame.from_dict DataFrame.from_records",
        ),
        ANY_ARGUMENTS,
        lambda call: labelled(None, 2),
    ),
    row(("pandas.concat",), "objs, axis=0", _concat),
)
