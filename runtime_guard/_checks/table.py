"""Which checks an op meets, in the order in which they see its result."""

from __future__ import annotations

from functools import cache

from runtime_guard._checks import (
    activations,
    asserts,
    backward,
    broadcast,
    casts,
    gradient,
    indices,
    lineage,
    non_finite,
    quantization,
    wraparound,
)
from runtime_guard._checks.training import (
    clearing,
    evaluation,
    events,
    idle_graphs,
    lost_updates,
    modes,
    scaling,
    starved,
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
        return lineage.note_detach, lost_updates.note_term
    if name == "set_data":
        return (lineage.note_new_data,)
    if name == "set_grad":
        return (clearing.note_assignment,)
    if name.startswith(ops.COLLECTIVES):
        return lineage.follow, lineage.note_exchange
    if name in ops.TO_PYTHON:
        return lineage.note_escape, evaluation.follow
    if name in ops.BACKWARD:
        return gradient.check_backward, events.on_backward, backward.check
    if name in ops.UPDATES:
        return (non_finite.check_update,)
    writes = name in ("copy", "__setitem__")
    is_layer = name in ops.LAYERS or name in ops.RECURRENT or name in ops.ATTENTION
    table: list[tuple[bool, Check]] = [
        (name in indices.TAKING, indices.check),
        (name in asserts.ASSERTING, asserts.secure_measures),
        (True, lineage.follow),
        (True, evaluation.follow),
        (name in modes.DEPENDENT, evaluation.check_layer),
        (is_layer, starved.note_layer),
        (is_layer, idle_graphs.note_layer),
        (name in activations.LOSSES, activations.check),
        (op.name in scaling.CLIPPING, scaling.check_clipping),
        (name in lost_updates.BY_HAND, lost_updates.check_by_hand),
        (name in lost_updates.TERMS, lost_updates.note_term),
        (name.startswith(quantization.KERNELS), quantization.note_kernel),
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
