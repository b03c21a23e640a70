"""TNS401 and TNS402: cuts that cost a loss its gradient, judged when it is backpropagated."""

from __future__ import annotations

from dataclasses import replace

import torch
from torch import Tensor

from runtime_guard._checks import source
from runtime_guard._checks.lineage import carried_by, cut_of, escaped_into, leaves_of
from runtime_guard._core.call import After, Call, tensors_in
from runtime_guard._core.records import Cut, Kind, ensure_record, record_of
from runtime_guard._core.state import Cuts, Suspicion

INTEGER_HINT = "stay in floating point, or call `.detach()` first if no gradient is wanted"
CUT_HINT = "compute it with torch ops from the model's output, with gradients on"


def after_step(cuts: Cuts, optimizer: torch.optim.Optimizer) -> None:
    """Convict the suspects whose weights this optimizer found without a gradient."""
    if not cuts.suspicions:
        return
    weights = [weight for group in optimizer.param_groups for weight in group["params"]]
    starved = {id(weight) for weight in weights if weight.grad is None}
    for site, suspicion in list(cuts.suspicions.items()):
        cut = suspicion.cut
        idle = cut.leaf is not None and (cut.is_scalar or len(starved) == len(weights))
        if suspicion.is_void or idle or suspicion.lost & starved:
            del cuts.suspicions[site]
            if not suspicion.is_void:
                _report(cuts, cut)


def conclude(cuts: Cuts) -> None:
    waiting, cuts.suspicions = cuts.suspicions, {}
    for suspicion in waiting.values():
        cut, lost, trains_nothing = suspicion
        if not suspicion.is_void and (cut.is_scalar or (lost and trains_nothing)):
            _report(cuts, cut)


def roots_of(call: Call) -> list[Tensor]:
    return tensors_in(call.args[:1])


def check_backward(call: Call) -> None:
    cuts, roots = call.session.cuts, roots_of(call)
    if not roots or not all(root.requires_grad for root in roots):
        return  # torch is about to raise
    carried = [cut for root in roots for cut in carried_by(root, ensure_record(root))]
    if call.op.name == "grad":  # its inputs are wanted for their gradient
        for tensor in tensors_in(call.args[1:2]):
            ensure_record(tensor).grad_read = True
        return
    is_bare = all(root.grad_fn is None for root in roots)
    if is_bare and not carried and call.own and (escape := escaped_into(call)):
        carried = [escape]
    for root in roots:
        ensure_record(root).spent = True
    cuts.end_epoch()
    if not carried and not cuts.wants_reached:
        return
    leaves = leaves_of(roots)
    if len(cuts.reached) > 100_000:  # no optimizer ever ends the step
        cuts.end_step()
    cuts.reached.update(map(id, leaves))
    trains_nothing = not any(isinstance(leaf, torch.nn.Parameter) for leaf in leaves)
    for cut in carried:
        lost = cut.upstream - cuts.reached
        is_cast = cut.kind is Kind.INTEGER and cut.leaf is None
        if cut.kind is Kind.TERM or is_bare or (is_cast and lost):
            _report(cuts, cut)
        elif cut.leaf is not None or lost:
            cuts.suspicions[cut.spot.site] = Suspicion(cut, lost, trains_nothing)


def check_terms(call: Call) -> After | None:
    """Mark a scalar sum of which one term has lost its gradient."""
    tensors = call.tensors
    if not call.own or not tensors or any(tensor.numel() != 1 for tensor in tensors):
        return None
    live = next((tensor for tensor in tensors if tensor.requires_grad), None)
    if live is None or not torch.is_grad_enabled():
        return None
    cut = _dead_term(call, live)
    if cut is None:
        return None
    term = replace(cut, kind=Kind.TERM, earlier=call.site.step("it is added to the loss"))

    def mark(call: Call, result: Tensor) -> None:
        record = ensure_record(result)
        record.carried = (term, *record.carried[:4])

    return mark


def note_grad_read(call: Call) -> None:
    record = record_of(call.tensors[0])
    if record is not None:
        record.grad_read = True


def _dead_term(call: Call, live: Tensor) -> Cut | None:
    cuts, live_record = call.session.cuts, record_of(live)
    subtracts = call.op.family in ("sub", "rsub")
    unseen = any(isinstance(value, float) and value for value in call.args[:2])
    for tensor in call.tensors:
        record = record_of(tensor)
        if tensor.requires_grad or (record and record is live_record):
            continue
        cut = cut_of(tensor)
        if cut is None or record is None:
            unseen = unseen or record is None
            continue
        made_by = record.made.op.family if record.made else ""
        # `soft + (hard - soft).detach()` is a straight-through estimator, and `x - reference`
        # a difference; `loss - weight * bonus` is a term.
        is_difference = subtracts and made_by != "mul"
        if cut.epoch == cuts.epoch and made_by != "sub" and not is_difference:
            return None if cut.kind is Kind.INTEGER else cut
    if unseen and cuts.escapes and (not subtracts or source.has_weighted_operand(call.site)):
        return escaped_into(call, but_not=live_record.made if live_record else None)
    return None


def _report(cuts: Cuts, cut: Cut) -> None:
    cuts.guilty.add(cut.spot.site)
    code, hint, outcome = "TNS402", CUT_HINT, "the loss trains nothing before it"
    if cut.kind is Kind.INTEGER:
        code, hint = "TNS401", INTEGER_HINT
    elif cut.kind is Kind.TERM:
        outcome = "this term of the loss trains nothing"
    cut.spot.report(code, f"{cut.cause}, so {outcome}", hint, trail=cut.trail[:-1])
