"""The facts of frames and series, which are those of their `.values`.

A frame whose columns may differ in type has an assumed dtype, so its dtype says nothing of any
single column.
"""

from __future__ import annotations

from collections.abc import Mapping
from functools import reduce

from tensorlint.facts import shapes, sizes
from tensorlint.facts.devices import CPU
from tensorlint.facts.dtypes import BOOL, DType
from tensorlint.facts.evidence import PROVED, Assumptions, usually
from tensorlint.facts.sizes import Size
from tensorlint.facts.tensor import Assumed, Kind, Tensor
from tensorlint.facts.values import Const, Seq, Value
from tensorlint.ops.numpy import _types
from tensorlint.ops.numpy._rows import under

FRAME = Kind.PANDAS.value

MIXED = usually(Assumed.DTYPE, "the frame holds numbers, and its widest column is among these")


def members(words: str) -> tuple[str, ...]:
    return under(FRAME, words)


def labelled(
    dtype: DType | None, rank: int | None, assumed: Assumptions = PROVED, width: Size | None = None
) -> Tensor:
    """Rows are dropped in place too often for their number to be followed."""
    shape = None if rank is None else shapes.of_rank(rank)
    if width is not None:
        shape = (sizes.fresh(), width)
    return Tensor(Kind.PANDAS, dtype, CPU, False, shape, assumed=assumed & Assumed.DTYPE)


def some_rows(source: Tensor) -> Tensor:
    result = labelled(source.dtype, source.rank, source.assumed)
    result.columns = source.columns if source.kind is Kind.PANDAS else None
    return result


def is_uniform(source: Tensor) -> bool:
    return not (source.assumed & Assumed.DTYPE).is_guess


def column(source: Tensor, name: str | None) -> Tensor:
    known = (source.columns or {}).get(name or "")
    if known is not None:
        return labelled(known.dtype, 1, known.assumed)
    return labelled(source.dtype, 1, source.assumed) if is_uniform(source) else labelled(None, 1)


def of_columns(columns: Mapping[str, Tensor], width: Size | None = None) -> Tensor:
    types = {part.dtype for part in columns.values()}
    # Beside numbers, a bool column makes an array of objects.
    is_numeric = bool(types) and (BOOL not in types or len(types) == 1)
    dtype = reduce(_types.absorb, types) if is_numeric else None
    is_sure = len(types) == 1 and all(map(is_uniform, columns.values()))
    result = labelled(dtype, 2, PROVED if is_sure or dtype is None else MIXED, width)
    result.columns = dict(columns)
    return result


def label(value: Value) -> str | None:
    return value.value if isinstance(value, Const) and isinstance(value.value, str) else None


def labels(value: Value) -> list[str] | None:
    """One label, or a list of them, if all are known."""
    items = value.items if isinstance(value, Seq) else (value,)
    names = [label(item) for item in items or ()]
    return None if items is None or None in names else [name or "" for name in names]


def some_columns(source: Tensor, names: list[str] | None, width: Size | None = None) -> Tensor:
    known = source.columns or {}
    if names and all(name in known for name in names):
        return of_columns({name: known[name] for name in names}, width)
    # One column of a file is often a label; of known columns, any may be the only float.
    is_typical = is_uniform(source) or (width != 1 and not known)
    if not is_typical:
        return labelled(None, 2, PROVED, width)
    return labelled(source.dtype, 2, source.assumed, width)
