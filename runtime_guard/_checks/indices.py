"""TNS504: an index outside its table.

The CPU raises, so there the indices are read only then. On a GPU the kernel's assert ends the
context and names nothing, so they are read before it runs.
"""

from __future__ import annotations

from collections.abc import Iterator
from functools import partial
from typing import NamedTuple

import torch
from torch import Tensor

from runtime_guard._core import ops
from runtime_guard._core.call import Call
from runtime_guard._core.facts import Facts
from runtime_guard._core.records import ensure_record, facts_of
from runtime_guard._core.spot import Spot
from runtime_guard._core.values import extent, fills_storage, is_wrapper

HINT = "check where the indices start and how large the table is"

# `op(table, dim, index, ...)`
_ALONG = frozenset(
    {
        *("gather", "index_select", "scatter", "scatter_add", "scatter_reduce"),
        *("index_add", "index_copy", "index_fill", "index_reduce"),
    }
)
_LABELLED = frozenset({"cross_entropy", "nll_loss", "multi_margin_loss"})
TAKING = _ALONG | _LABELLED | {"embedding", "embedding_bag", "one_hot", "take"}
TAKING |= {"__getitem__", "__setitem__"}


class _Lookup(NamedTuple):
    indices: Tensor
    size: int
    noun: str
    table: str
    from_end: bool = False  # whether negative indices are allowed
    ignored: int | None = None

    def values(self, call: Call) -> Tensor | None:
        indices = self.indices
        if indices.dtype not in (torch.int32, torch.int64) or not indices.numel():
            return None
        values = None if is_wrapper(indices) else call.readable(indices)
        if values is None or self.ignored is None:
            return values
        return values.masked_fill(values == self.ignored, 0)

    def wording(self, op: ops.Op) -> tuple[int, int, str]:
        """The least and greatest index allowed, and a message that lacks only the values."""
        valid = f"{self.size} {self.table}, numbered 0 to {self.size - 1}"
        text = f"{op} gets {self.noun} {{}}, but there are {valid}"
        return -self.size if self.from_end else 0, self.size - 1, text


def check(call: Call) -> None:
    if not call.values or all(tensor.is_cpu for tensor in call.tensors):
        return
    for lookup in _lookups(call):
        record, indices = ensure_record(lookup.indices), lookup.indices
        limits = lookup.wording(call.op)
        # Position ids and edge lists are the same tensor for layer after layer.
        stamp = None if indices.is_inference() else (indices._version, record.writes, limits[:2])
        if (stamp and record.checked == stamp) or (values := lookup.values(call)) is None:
            continue
        if fills_storage(indices) and lookup.ignored is None:
            record.checked = stamp
        verdict = partial(_verdict, call.spot(), limits, facts_of(indices))
        if call.options.index_wait is False:
            call.session.ledger.judge(extent(values), verdict)
        else:
            verdict(torch.stack(torch.aminmax(values)).tolist())


def offence(call: Call) -> tuple[str, Tensor] | None:
    """For an op that has raised: what was out of range, if anything."""
    for lookup in _lookups(call) if call.op.family in TAKING else ():
        if lookup.indices.is_cpu and (values := lookup.values(call)) is not None:
            ends = torch.stack(torch.aminmax(values)).tolist()
            if message := _message(lookup.wording(call.op), ends):
                return message, lookup.indices
    return None


def _verdict(spot: Spot, limits: tuple[int, int, str], facts: Facts, ends: list[float]) -> None:
    if message := _message(limits, ends):
        spot.report("TNS504", message, HINT, facts)


def _message(limits: tuple[int, int, str], ends: list[float]) -> str | None:
    (least, most, text), (low, high) = limits, map(int, ends)
    if least <= low and high <= most:
        return None
    span = f"; the values range from {low} to {high}" if low < high else ""
    return text.format(high if high > most else low) + span


def _lookups(call: Call) -> Iterator[_Lookup]:
    name, first = call.op.family, call.argument(0, "input")
    if not isinstance(first, Tensor) or first.is_nested:
        return
    if name in ("__getitem__", "__setitem__"):
        yield from _subscripts(first, call.args[1])
    elif name == "one_hot":
        if (classes := call.argument(1, "num_classes")) not in (None, -1):
            yield _Lookup(first, classes, "the class", "classes")
    elif name in _ALONG:
        dim, index = call.argument(1, "dim"), call.argument(2, "index")
        if type(dim) is int and isinstance(index, Tensor) and -first.dim() <= dim < first.dim():
            from_end = name == "index_fill"
            yield _Lookup(index, first.shape[dim], "the index", f"entries on axis {dim}", from_end)
    elif len(call.tensors) > 1 and first.dim() + call.tensors[1].dim():
        second = call.tensors[1]
        if name == "take":
            yield _Lookup(second, first.numel(), "the index", "elements", from_end=True)
        elif name not in _LABELLED:  # `torch.embedding` has the table first
            indices, table = (second, first) if first.is_floating_point() else (first, second)
            yield _Lookup(indices, len(table), "the index", "rows in its table")
        elif first.dim():
            classes, ignored = first.shape[first.dim() > 1], call.kwargs.get("ignore_index")
            yield _Lookup(second, classes, "the label", "classes", ignored=ignored)


def _subscripts(table: Tensor, key: object) -> Iterator[_Lookup]:
    parts = key if isinstance(key, tuple) else (key,)
    if not any(isinstance(part, Tensor) for part in parts):
        return
    if not all(
        p is None or p is ... or type(p) in (int, slice) or isinstance(p, Tensor) for p in parts
    ):
        return
    widths, axis = [_axes_taken(part) for part in parts], 0
    if sum(widths) > table.dim() or not table.numel():
        return
    for part, width in zip(parts, widths, strict=True):
        if isinstance(part, Tensor) and width:
            yield _Lookup(part, table.shape[axis], "the index", f"entries on axis {axis}", True)
        axis += table.dim() - sum(widths) if part is ... else width


def _axes_taken(part: object) -> int:
    if isinstance(part, Tensor) and part.dtype in (torch.bool, torch.uint8):
        return part.dim()
    return int(part is not None and part is not ...)
