"""Following values from op to op: who made each, and where its gradient was cut.

Nothing is reported here. A cut is harmless until `gradient` finds it inside a loss.
"""

from __future__ import annotations

import sys
from collections.abc import Iterable
from dataclasses import replace
from types import FrameType
from typing import Any

import torch
from torch import Tensor

from runtime_guard._checks import broadcast, source
from runtime_guard._core import ops
from runtime_guard._core.call import After, Call, tensors_in
from runtime_guard._core.facts import Origin, dtype_name
from runtime_guard._core.records import (
    Cut,
    Kind,
    Record,
    ensure_record,
    is_blank,
    node_of,
    record_of,
    shares_memory,
)
from runtime_guard._core.spot import Spot

NODE_KEY = "tensorlint"  # in `grad_fn.metadata`: where the forward op ran

_LEAF: Any = torch._C._functions.AccumulateGrad  # type: ignore[attr-defined]
_MOST_CARRIED = 8
_MOST_ESCAPES = 32
_ALWAYS_WALKED = 16
_COPYING = ops.MOVES | {"reshape", "flatten", "__getitem__"}
_KEEP_TERMS = ops.CASTS | {"add", "sub", "rsub", "neg", "mul", "div", "sum", "mean", "stack"}


def _upstream(call: Call, tensors: Iterable[Tensor]) -> frozenset[int]:
    """Walking the graph is dear, so a site that keeps proving harmless is walked ever less."""
    cuts, site = call.session.cuts, call.site
    visits = cuts.visits[site] = cuts.visits[site] + 1
    if visits > _ALWAYS_WALKED and visits.bit_count() > 1 and site not in cuts.guilty:
        return frozenset()
    cuts.wants_reached = True
    return frozenset(map(id, leaves_of(tensors)))


def escaped_into(call: Call, but_not: Origin | None = None) -> Cut | None:
    """The cut of a value that left torch, and from which an operand of this call is computed."""
    for site, cut in list(call.session.cuts.escapes.items()):
        if source.takes_from(call.site, site, but_not):
            return cut
    return None


def leaves_of(tensors: Iterable[Tensor]) -> list[Tensor]:
    pending: list[Any] = []
    leaves, seen = [], set()
    for tensor in tensors:
        if tensor.grad_fn is not None:
            pending.append(tensor.grad_fn)
        elif tensor.requires_grad:
            leaves.append(tensor)
    while pending:
        for child, _ in pending.pop().next_functions:
            if child is not None and child not in seen:
                seen.add(child)
                if type(child) is _LEAF:
                    leaves.append(child.variable)
                else:
                    pending.append(child)
    return leaves


def cut_of(tensor: Tensor) -> Cut | None:
    """Why a tensor that came from trainable ones has no graph."""
    record = record_of(tensor)
    if record is None or node_of(tensor) is not None or isinstance(tensor, torch.nn.Parameter):
        return None
    return record.cut


def carried_by(tensor: Tensor, record: Record) -> tuple[Cut, ...]:
    cut = record.cut
    if cut is None or node_of(tensor) is not None:
        return record.carried
    if isinstance(tensor, torch.nn.Parameter):
        return ()
    if tensor.requires_grad:
        return (replace(cut, leaf=record, is_scalar=tensor.numel() == 1),)
    return () if cut.kind is Kind.DETACHED else record.carried


def follow(call: Call) -> After:
    return _pass_on


def _pass_on(call: Call, result: Any) -> None:
    if call.op.name == "__setitem__":
        result = call.args[0]
    if isinstance(result, Tensor):
        _record(call, result)
    elif isinstance(result, (tuple, list)):
        for output in result[:4]:
            if isinstance(output, Tensor):
                _record(call, output)


def _record(call: Call, output: Tensor) -> None:
    op = call.op
    node = node_of(output)
    if node is not None and call.values:
        metadata = node.metadata
        if NODE_KEY not in metadata:
            metadata[NODE_KEY] = op, call.spot()
    record = ensure_record(output)
    sources = [(tensor, record_of(tensor)) for tensor in _lenders(call)]
    if op.in_place or (call.kwargs and (call.kwargs.get("inplace") or "out" in call.kwargs)):
        _note_write(call, output, record)
    if not op.in_place:
        if record.made is not None or any(known is record for _, known in sources):
            return  # a view, or the operand itself
        record.made = record.source = Origin(op, call.site)
        record.era = call.session.era
        if op.name in _COPYING and sources:
            record.computed = computed_by(sources[0][0])
        if op.name in ops.UNINITIALISED or (op.name in ops.MOVES and is_blank(call.tensors[0])):
            record.is_blank = True
        for tensor, known in sources:
            if known and known.source and tensor.dtype is output.dtype:
                if tensor.is_cpu == output.is_cpu:
                    record.source = known.source
                break
    else:
        record.is_blank = False
        if output.requires_grad and node is None:
            return  # a weight being updated
        record.peak = None
    marked = [
        (tensor, known)
        for tensor, known in sources
        if known and (known.cut or known.carried or known.posed or known.spread)
    ]
    if marked:
        _inherit(call, output, record, marked)
        broadcast.inherit(call, output, record, marked)
    # The op that finishes a scalar under `no_grad` says more than the first layer that ran.
    finishes = record.cut and record.cut.kind is Kind.NO_GRAD and not torch.is_grad_enabled()
    if finishes and call.own and output.dim() == 0:
        record.cut = new_cut(call, Kind.NO_GRAD, f"{op} ran with gradients turned off")
    elif node is None and record.cut is None and any(t.requires_grad for t, _ in sources):
        if torch.is_grad_enabled():
            record.cut = new_cut(call, Kind.DISCRETE, f"{op} has no gradient")
        else:
            record.cut = new_cut(call, Kind.NO_GRAD, f"{op} ran with gradients turned off")


def _note_write(call: Call, output: Tensor, record: Record) -> None:
    record.written, record.writes = Origin(call.op, call.site), record.writes + 1
    record.written_version = -1 if output.is_inference() else output._version


def computed_by(tensor: Tensor) -> Origin | None:
    """The op that computed these values, however they have been moved or reshaped since."""
    record = record_of(tensor)
    if record is None or record.writes:
        return None
    return record.computed or record.made


def spot_of(node: Any) -> Spot | None:
    """Where the op behind a node of a graph ran."""
    known = None if node is None else node.metadata.get(NODE_KEY)
    return known[1] if known else None


def note_new_data(call: Call) -> None:
    """`Module.to` gives a weight new memory, and it is the same weight."""
    weight, data = call.args
    if isinstance(data, Tensor) and not shares_memory(weight, data):
        old, new = record_of(weight) or Record(), ensure_record(data)
        new.born, new.thawed, new.era = old.born or old.made, old.thawed, old.era
        if call.caller is call.site:  # `weight.data = values`
            _note_write(call, weight, new)


def _lenders(call: Call) -> list[Tensor]:
    """The operands whose values are part of the result."""
    name, tensors = call.op.family, call.tensors
    if name in ops.LIKE:
        return []
    if name in ops.FIRST_OPERAND or name == "__getitem__":
        return tensors[:1]
    if name == "__setitem__":
        return [value for value in call.args[::2] if isinstance(value, Tensor)]
    if name in ops.INDEXING:
        return [tensor for tensor in tensors if tensor.is_floating_point()]
    if name in ops.LOSSES and tensors and tensors[0].requires_grad:
        return [tensor for tensor in tensors if tensor.requires_grad]  # the rest are targets
    return tensors


def _inherit(
    call: Call, output: Tensor, record: Record, marked: list[tuple[Tensor, Record]]
) -> None:
    name = call.op.family
    if not output.requires_grad:
        cuts = filter(None, (cut_of(tensor) for tensor, _ in marked))
        record.cut = max(cuts, key=lambda cut: cut.epoch, default=None)
    if output.dtype is torch.bool or name in ("argmax", "argmin", "argsort"):
        return
    linear = name in _KEEP_TERMS and not (
        name in ("mul", "div") and sum(tensor.requires_grad for tensor in call.tensors) > 1
    )
    carried = {
        (cut.spot.site, cut.kind): cut
        for tensor, known in marked
        for cut in carried_by(tensor, known)
        if linear or cut.kind is not Kind.TERM
    }
    record.carried = tuple(carried.values())[:_MOST_CARRIED]


def new_cut(call: Call, kind: Kind, cause: str, **details: Any) -> Cut:
    return Cut(kind, call.spot(), cause, call.session.cuts.epoch, **details)


def sever(output: Tensor, cut: Cut) -> None:
    record = ensure_record(output)
    record.cut = cut
    record.carried = (cut, *record.carried)[:_MOST_CARRIED]


def note_integer_cast(call: Call, operand: Tensor, output: Tensor) -> bool:
    """Mark a cast from floating point if it drops a gradient; whether it does."""
    before = [operand] if torch.is_grad_enabled() else _inputs_of_custom_function()
    before = [tensor for tensor in before if tensor.requires_grad]
    if before and call.own:
        cause = f"the cast to {dtype_name(output.dtype)} drops the gradient"
        upstream = _upstream(call, before)
        sever(output, new_cut(call, Kind.INTEGER, cause, upstream=upstream))
    return bool(before)


def _inputs_of_custom_function() -> list[Tensor]:
    """Inside `autograd.Function.forward` grad is off, yet an integer result still loses it."""
    # Unlike `no_grad`, it turns forward-mode gradients off too.
    if torch._C._is_fwd_grad_enabled() or torch.is_inference_mode_enabled():
        return []
    frame: FrameType | None = sys._getframe()
    while frame is not None and frame.f_code.co_name != "forward":
        frame = frame.f_back
    return tensors_in(list(frame.f_locals.values())) if frame else []


def _is_meant(record: Record) -> bool:
    """A loss already backpropagated, or a maximum: the shift of a stable log-sum-exp."""
    return record.spent or (record.made is not None and record.made.op.name in ("max", "amax"))


def note_exchange(call: Call) -> None:
    """A collective writes to its operands without changing their version."""
    for record in filter(None, map(record_of, call.tensors)):
        record.peak, record.is_blank = None, False


def note_detach(call: Call) -> None:
    tensor = call.tensors[0]
    if tensor.requires_grad:
        record = ensure_record(tensor)
        if _is_meant(record) or not call.own:
            record.cut = None
        else:
            upstream = _upstream(call, [tensor] * (tensor.dim() > 0))
            cause = f"{call.op} drops the gradient"
            record.cut = new_cut(call, Kind.DETACHED, cause, upstream=upstream)


def note_escape(call: Call) -> None:
    tensor, cuts = call.tensors[0], call.session.cuts
    record = record_of(tensor)
    if not call.own or (record and _is_meant(record)):
        return
    cut = cut_of(tensor)
    if tensor.requires_grad or (cut and cut.epoch == cuts.epoch):
        upstream = cut.upstream if cut else frozenset()
        cause = f"{call.op} takes the value out of torch"
        cuts.escapes[call.site] = new_cut(call, Kind.REBUILT, cause, upstream=upstream)
        if len(cuts.escapes) > _MOST_ESCAPES:
            cuts.escapes.pop(next(iter(cuts.escapes)), None)


def note_rebuilding(call: Call) -> After | None:
    if not call.own:
        return None
    data = call.tensors[1:] if call.op.name == "new_tensor" else call.tensors
    live = [tensor for tensor in data if tensor.requires_grad]
    cause = f"{call.op} rebuilds the value without its graph"
    if live and torch.is_grad_enabled():
        cut = new_cut(call, Kind.REBUILT, cause, upstream=_upstream(call, live))
    elif not data and (escape := escaped_into(call)):
        cut = new_cut(call, Kind.REBUILT, cause, upstream=escape.upstream, earlier=escape.trail[-1])
    else:
        return None
    return lambda call, result: sever(result, cut) if result.grad_fn is None else None


def note_revival(call: Call) -> None:
    """`requires_grad_()` on a cut value silences torch's error, and mends nothing."""
    tensor = call.tensors[0]
    wanted = call.argument(1, "requires_grad") is not False
    if tensor.requires_grad or not wanted:
        return
    record = ensure_record(tensor)
    if isinstance(tensor, torch.nn.Parameter):
        if call.own:
            if record.thawed is None:
                call.session.note_change()
            record.thawed, record.era = Origin(call.op, call.site), call.session.era
        return
    cut = record.cut
    if cut is None and record.made is None and call.own:
        cut = escaped_into(call)  # `torch.Tensor(...)` passes unseen
    if cut is None or not call.own:
        record.cut = None
    elif cut.kind not in (Kind.INTEGER, Kind.REBUILT) or record.made is None:
        cause = "`requires_grad` starts a new graph here"
        record.cut = new_cut(call, cut.kind, cause, upstream=cut.upstream, earlier=cut.trail[-1])
