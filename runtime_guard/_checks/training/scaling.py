"""TNS602: gradients that are used while a `GradScaler`'s scale is still in them."""

from __future__ import annotations

import math
import sys
import traceback
from types import FrameType

from torch import Tensor

from runtime_guard._core.call import Call
from runtime_guard._core.ops import Op
from runtime_guard._core.session import Session, State
from runtime_guard._core.sites import Site

CLIPPING = frozenset({"mul_", "_foreach_mul_", "clamp_", "_foreach_clamp_min_"})


class _Scaling(State):
    scaled_at: Site | None = None
    is_scale_known = False  # `clip_grad_norm_(weights, limit * scaler.get_scale())`


def note_scaler(session: Session, op: Op, frame: FrameType) -> None:
    """Follow the ops that a `GradScaler` runs."""
    if op.name == "mul":
        session.contagion.scaling = True
    elif op.name in ("_amp_update_scale_", "_amp_foreach_non_finite_check_and_unscale_"):
        session.contagion.scaling &= op.name != "_amp_update_scale_"
        session.state(_Scaling).scaled_at = None
    elif frame.f_code.co_name == "get_scale":
        session.state(_Scaling).is_scale_known = True


def before_backward(call: Call) -> None:
    state = call.session.state(_Scaling)
    state.scaled_at = call.site if call.session.contagion.scaling else None
    state.is_scale_known = False


def check_clipping(call: Call) -> None:
    if not call.session.contagion.scaling or not call.caller.filename.endswith("clip_grad.py"):
        return
    frames = (frame for frame, _ in traceback.walk_stack(sys._getframe()))
    clipper = next(frame for frame in frames if frame.f_code is call.caller.code)
    if clipper.f_locals.get("max_norm") != math.inf:  # which only measures the norm
        hint = "call `scaler.unscale_(optimizer)` first"
        _report(
            call, "gradients are clipped while still scaled, so the update all but vanishes", hint
        )


def after_step(call: Call, trained: list[Tensor]) -> None:
    if trained:
        message = "the optimizer steps on gradients that are still scaled"
        _report(call, message, "call `scaler.step(optimizer)` instead")


def _report(call: Call, message: str, hint: str) -> None:
    state = call.session.state(_Scaling)
    if state.scaled_at is not None and not state.is_scale_known:
        trail = [state.scaled_at.step("the gradients are scaled here")]
        call.spot().report("TNS602", message, hint, trail=trail)
