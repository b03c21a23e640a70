"""Telling float64 that leaked in from NumPy from every other dtype failure."""

from __future__ import annotations

from tensorlint.events import Failed
from tensorlint.facts.dtypes import FLOAT64
from tensorlint.facts.failure import Fault
from tensorlint.facts.lineage import COLLATE
from tensorlint.facts.tensor import Tensor
from tensorlint.rules._queries.lineage import chain, is_outside_torch


def leaked_float64(event: Failed) -> list[Tensor]:
    """The float64 operand's history, oldest first; empty if that is not what failed."""
    operands = event.failure.operands
    if event.failure.fault is not Fault.DTYPE:
        return []
    if not any(
        o.dtype is not FLOAT64 and o.dtype is not None and o.dtype.is_float for o in operands
    ):
        return []
    for operand in operands:
        if operand.dtype is FLOAT64:
            history = chain(operand, lambda other: other.dtype is FLOAT64)
            root = history[0]
            if is_outside_torch(root) or (root.origin is not None and root.origin.op == COLLATE):
                return history
    return []
