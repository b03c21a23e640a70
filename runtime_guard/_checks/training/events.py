"""The moments of a training loop, and the checks that each one concerns."""

from __future__ import annotations

import torch

from runtime_guard._checks.gradient import roots_of
from runtime_guard._checks.lineage import leaves_of
from runtime_guard._checks.training import (
    clearing,
    evaluation,
    idle_graphs,
    kept_graphs,
    lost_updates,
    modes,
    scaling,
    starved,
    untrained,
)
from runtime_guard._checks.training.loop import Loop, Pass, blamed_for
from runtime_guard._core.call import After, Call


def on_backward(call: Call) -> After | None:
    roots = roots_of(call)
    if not roots or not all(root.requires_grad for root in roots):
        return None  # torch is about to raise
    loop = call.session.state(Loop)
    idle_graphs.before_backward(call)
    evaluation.before_backward(call, roots)
    if call.op.name == "grad":
        return loop.note_pass
    loop.note_start(call)
    leaves = leaves_of(roots) if loop.is_sampled(call.session) else []
    this_pass = Pass(blamed_for(call, roots[0]), leaves)
    scaling.before_backward(call)
    clearing.before_backward(call, this_pass)
    untrained.before_backward(call, leaves)
    kept_graphs.before_backward(call, roots[0], this_pass.spot)

    def after_backward(call: Call, result: object) -> None:
        loop.note_pass(call, result)
        clearing.after_backward(call, this_pass.spot)

    return after_backward


def after_step(call: Call, optimizer: torch.optim.Optimizer) -> None:
    weights = [weight for group in optimizer.param_groups for weight in group["params"]]
    trained = [weight for weight in weights if weight.grad is not None]
    call.session.state(Loop).note_step(call, optimizer, len(trained))
    scaling.after_step(call, trained)
    clearing.after_step(call, optimizer, weights)
    modes.after_step(call, trained)
    starved.after_step(call, weights)
    lost_updates.after_step(call, optimizer, trained)
