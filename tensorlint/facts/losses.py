"""Which functions compute a loss."""

from __future__ import annotations

from tensorlint import conventions, ir
from tensorlint.facts.objects import Function
from tensorlint.mentions import calls_in, last_name, mentions_torch

LOSS_KEYS = (
    *("mse_loss", "l1_loss", "smooth_l1_loss", "huber_loss", "nll_loss", "kl_div"),
    *("cross_entropy", "binary_cross_entropy", "binary_cross_entropy_with_logits"),
)


def is_loss_op(key: str) -> bool:
    return key.endswith("_loss") or key in LOSS_KEYS


def is_loss_class_call(function: Function) -> bool:
    is_call = function.node.name in ("forward", "__call__")
    return (
        is_call and function.owner is not None and conventions.LOSS.fits(function.owner.node.name)
    )


def is_loss_function(function: Function) -> bool:
    """By its name, its class's name, or because it ends by returning one of torch's losses."""
    node = function.node
    if "backward" in node.mentions or not mentions_torch(function.scope.source):
        return False
    if is_loss_class_call(function) or conventions.COMPUTES_LOSS.fits(node.name):
        return True
    if set(node.mentions).isdisjoint(LOSS_KEYS) or node.name == "forward":
        return False
    last = node.body[-1]
    return isinstance(last, ir.Return) and any(
        last_name(call.func) in LOSS_KEYS for call in calls_in(last)
    )


def returns_a_loss(function: Function) -> bool:
    return is_loss_function(function) or conventions.TRAINING_STEP.fits(function.node.name)
