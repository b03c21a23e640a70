"""TNS701 and TNS710: gradients that are never cleared, or cleared before any step has used them."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass
from types import FrameType
from typing import NamedTuple

from torch import Tensor
from torch.optim import LBFGS, Optimizer

from runtime_guard._checks.training.loop import Identities, Pass, identities
from runtime_guard._core.call import Call
from runtime_guard._core.notes import Notes
from runtime_guard._core.records import Record, ensure_record
from runtime_guard._core.session import Session, State
from runtime_guard._core.sites import Site
from runtime_guard._core.spot import Spot

_MOST_WAITING = 1024  # passes, where no optimizer ever steps


@dataclass
class _Unused:
    """A pass whose gradients no step has applied yet."""

    of: Pass
    left: Identities  # the leaves that still hold them
    cleared: Spot | None = None
    is_read: bool = False  # as attacks, Fisher estimates and tests for NaN do


@dataclass
class _Applied:
    """A gradient that a step has used, and that nothing but backward passes has written since."""

    position: tuple[int, int]  # among the optimizer's groups
    record: Record
    version: int
    writes: int
    step: Site
    added_to: Spot | None = None


class _Waste(NamedTuple):
    cleared: Spot
    passes: int
    backward: Site
    step: Site


class _Clearing(State):
    def __init__(self) -> None:
        self.unused: list[_Unused] = []
        self.applied: Notes[Optimizer, list[_Applied]] = Notes(list)
        self.wastes: dict[Site, _Waste] = {}  # by the step that followed, seen once so far
        self.steps: Counter[Site] = Counter()

    def conclude(self) -> None:
        for site, waste in self.wastes.items():
            if self.steps[site] == 1:
                _report_waste(waste)


def before_backward(call: Call, this_pass: Pass) -> None:
    state = call.session.state(_Clearing)
    if this_pass.leaves:
        state.unused = [*state.unused[-_MOST_WAITING:], _Unused(this_pass, this_pass.leaves)]
    for optimizer, applied in state.applied.items():
        applied[:] = [old for old in applied if _is_untouched(optimizer, old)]


def after_backward(call: Call, spot: Spot) -> None:
    for optimizer, applied in call.session.state(_Clearing).applied.items():
        for old in applied:
            gradient = _gradient_of(optimizer, old)
            if gradient is not None and gradient._version != old.version:
                old.version, old.added_to = gradient._version, old.added_to or spot


def note_read(session: Session, frame: FrameType) -> None:
    if frame.f_code.co_name != "zero_grad":
        for unused in session.state(_Clearing).unused[-1:]:
            unused.is_read |= bool(unused.left)


def note_clearing(call: Call, weights: Iterable[Tensor]) -> None:
    state = call.session.state(_Clearing)
    holding = [unused for unused in state.unused if unused.left]
    if holding:  # seldom so: a step has just used them
        cleared = identities(weights)
        for unused in holding:
            if not cleared.isdisjoint(unused.left):
                unused.left, unused.cleared = unused.left - cleared, call.spot()


def note_assignment(call: Call) -> None:
    """`weight.grad = None` clears too. Whoever assigns a tensor has computed it."""
    if call.args[1] is not None:
        call.session.state(_Clearing).unused = []
    elif call.caller is call.site:
        note_clearing(call, call.args[:1])


def after_step(call: Call, optimizer: Optimizer, weights: list[Tensor]) -> None:
    state = call.session.state(_Clearing)
    applied = state.applied[optimizer]
    state.steps[call.site] += 1
    stale = next((old for old in applied if _has_grown(optimizer, old)), None)
    applied[:] = _applied_by(call, optimizer)
    if isinstance(optimizer, LBFGS):  # it has read every pass of its closure
        state.unused = []
    elif state.unused:
        _judge_passes(call, state, identities(weights))
    if stale is not None and stale.added_to is not None:
        stale.added_to.report(
            "TNS701",
            "this adds to gradients that an earlier step has applied, and the next applies both",
            "call `optimizer.zero_grad()` once for each step",
            trail=[stale.step.step("the optimizer steps here, and nothing clears its gradients")],
        )


def _judge_passes(call: Call, state: _Clearing, weights: Identities) -> None:
    mine = [unused for unused in state.unused if not weights.isdisjoint(unused.of.leaves)]
    used = [unused for unused in mine if not weights.isdisjoint(unused.left)]
    # In a GAN the generator's pass also reaches the critic, which rightly drops that part.
    lost = [unused for unused in mine if not unused.left or not used]
    settled = set(map(id, used or mine))
    state.unused = [u for u in state.unused if u.left and id(u) not in settled]
    earlier = state.wastes.pop(call.site, None)
    if not lost or (last := lost[-1]).cleared is None:
        return
    if not used:
        last.cleared.report(
            "TNS710",
            "the gradients are cleared between `backward` and `step`, so the step has none",
            "clear them after the step, or before the backward pass",
            trail=[last.of.spot.site.step("computed here"), call.site.step("the step")],
        )
    # Micro-batches left over at the end of an epoch are followed by a full round of them.
    elif len(used) == 1 and used[0].of.spot.site is last.of.spot.site and not last.is_read:
        waste = _Waste(last.cleared, len(lost), last.of.spot.site, call.site)
        state.wastes[call.site] = waste
        if earlier is not None:  # once may be a batch that was skipped
            _report_waste(waste)


def _report_waste(waste: _Waste) -> None:
    waste.cleared.report(
        "TNS710",
        f"this clears the gradients of {waste.passes} of the {waste.passes + 1} backward passes"
        " before a step, which so learns from the last one alone",
        "clear them only after `optimizer.step()`",
        trail=[waste.backward.step("computed here"), waste.step.step("the step")],
    )


def _applied_by(call: Call, optimizer: Optimizer) -> list[_Applied]:
    """One gradient of each group stands for the rest."""
    applied = []
    for number, group in enumerate(optimizer.param_groups):
        for place, weight in enumerate(group["params"]):
            if (gradient := weight.grad) is not None and not gradient.is_inference():
                record = ensure_record(gradient)
                # A step that clears its own gradients has left them with a note of that.
                if record.written is None or record.written.op.family not in ("zero", "fill"):
                    facts = record, gradient._version, record.writes, call.site
                    applied.append(_Applied((number, place), *facts))
                break
    return applied[:4]


def _gradient_of(optimizer: Optimizer, old: _Applied) -> Tensor | None:
    group, place = old.position
    weights = [each["params"] for each in optimizer.param_groups[group : group + 1]]
    gradient: Tensor | None = weights[0][place].grad if weights and weights[0][place:] else None
    return gradient if gradient is not None and ensure_record(gradient) is old.record else None


def _is_untouched(optimizer: Optimizer, old: _Applied) -> bool:
    gradient = _gradient_of(optimizer, old)
    # A write through `.data` changes no version.
    return gradient is not None and (gradient._version, old.record.writes) == (
        old.version,
        old.writes,
    )


def _has_grown(optimizer: Optimizer, old: _Applied) -> bool:
    return old.added_to is not None and _gradient_of(optimizer, old) is not None
