"""Which checks an op meets, in the order in which they see its result."""

from __future__ import annotations

from functools import cache

from runtime_guard._checks import (
    asserts,
    backward,
    broadcast,
    casts,
    gradient,
    lineage,
    non_finite,
    wraparound,
)
from runtime_guard._core import ops
from runtime_guard._core.call import Check


@cache
def checks_for(op: ops.Op) -> tuple[Check, ...]:
    name = op.family
    if name in ("get_grad", "register_hook"):
        return (gradient.note_grad_read,)
    if name in ("requires_grad", "set_requires_grad"):
        return (lineage.note_revival,)
    if name in ("detach", "get_data"):
        return (lineage.note_detach,)
    if name in ("set_data", "set_grad"):
        return ()
    if name.startswith(ops.COLLECTIVES):
        return lineage.follow, lineage.note_exchange
    if name in ops.TO_PYTHON:
        return (lineage.note_escape,)
    if name in ops.BACKWARD:
        return gradient.check_backward, backward.check
    if name in ops.UPDATES:
        return (non_finite.check_update,)
    writes = name in ("copy", "__setitem__")
    table: list[tuple[bool, Check]] = [
        (name in asserts.ASSERTING, asserts.secure_measures),
        (True, lineage.follow),
        (name in ops.CONSTRUCTORS, lineage.note_rebuilding),
        (name in ("add", "sub", "rsub", "stack"), gradient.check_terms),
        (name in ops.ELEMENTWISE_LOSSES, broadcast.check_loss),
        (name in broadcast.CROSSING and not op.in_place, broadcast.check_operands),
        (name in broadcast.POSING, broadcast.note_pose),
        (name in ops.CASTS or name in ops.CONSTRUCTORS or writes, casts.check),
        (name == "arange", casts.check_range),
        (name in wraparound.ARITHMETIC, wraparound.check),
        (name in non_finite.TAKE_EPSILON, non_finite.check_epsilon),
        (name not in non_finite.HARMLESS and name not in ops.LIKE, non_finite.check),
    ]
    return tuple(check for applies, check in table if applies)
