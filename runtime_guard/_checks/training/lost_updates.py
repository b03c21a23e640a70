"""TNS604: updates of half-precision weights that round away, measured on a sample of each."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import torch
from torch import Tensor
from torch.optim import Optimizer

from runtime_guard._checks import source
from runtime_guard._checks.training.census import Homes
from runtime_guard._checks.training.loop import Loop
from runtime_guard._core.call import After, Call, tensors_in
from runtime_guard._core.facts import dtype_name
from runtime_guard._core.modules import running
from runtime_guard._core.notes import Notes
from runtime_guard._core.records import ensure_record, record_of
from runtime_guard._core.session import State
from runtime_guard._core.sites import Site
from runtime_guard._core.spot import Spot
from runtime_guard._core.values import measure
from tensorlint import conventions

BY_HAND = frozenset({"add", "sub", "lerp", "_foreach_add", "_foreach_sub", "_foreach_lerp"})
TERMS = frozenset({"mul", "sub", "to", "half", "bfloat16"})

_HALVES = (torch.half, torch.bfloat16)
_HINT = "keep the weights, or master copies of them, in float32, and compute under autocast"
_SAMPLE = 512  # elements of each weight
_STEPS = 16  # an element that stays as it was for so long has lost every update
_FEWEST_STEPS = 2
_UPDATES = 64  # that are measured at one line
_FEWEST_ELEMENTS = 4


@dataclass
class _Sample:
    first: Tensor
    moved: Tensor
    pushed: Tensor  # it has had a gradient


@dataclass(eq=False)
class _Window:
    """Steps of one optimizer over which its learning rate has not risen, as in a warm-up."""

    rates: list[float] = field(default_factory=list)
    samples: dict[int, _Sample] = field(default_factory=dict)
    steps: int = 0


@dataclass
class _Tally:
    spot: Spot
    dtype: torch.dtype
    calls: int = 0
    lost: float = 0
    due: float = 0

    def add(self, numbers: list[float]) -> None:
        self.lost, self.due = self.lost + numbers[0], self.due + numbers[1]


class _Updates(State):
    def __init__(self) -> None:
        self.windows: Notes[Optimizer, _Window] = Notes(_Window)
        self.verdicts: dict[object, tuple[Spot, str]] = {}  # as things stand
        self.names: dict[int, str] = {}
        self.by_hand: dict[Site, _Tally] = {}

    def conclude(self) -> None:
        for key in list(self.verdicts):
            self.report(key)

    def report(self, key: object) -> None:
        if key in self.verdicts:
            spot, message = self.verdicts.pop(key)
            spot.report("TNS604", message, _HINT)


def after_step(call: Call, optimizer: Optimizer, trained: list[Tensor]) -> None:
    state = call.session.state(_Updates)
    window = state.windows[optimizer]
    # Other optimizers may round at random, or carry the remainder over.
    if window.steps >= _STEPS or not type(optimizer).__module__.startswith("torch.optim"):
        return
    if call.options.values is False:
        return
    halves = [w for w in trained if w.dtype in _HALVES and _can_sample(call, w, w.grad)]
    if not halves:
        return
    rates = [rate for group in optimizer.param_groups if type(rate := group.get("lr")) is float]
    if (rates and not any(rates)) or any(map(float.__gt__, rates, window.rates)):
        window.samples, window.steps = {}, 0
        state.verdicts.pop(window, None)
    window.rates, window.steps = rates, window.steps + bool(window.samples)
    counts = [count for weight in halves for count in _measure(window, weight)]
    if window.steps >= _FEWEST_STEPS:
        built = call.session.state(Loop).optimizers[optimizer].built
        spot = built or call.spot()
        verdict = partial(_judge_window, state, window, window.steps, spot, halves)
        call.session.ledger.judge([measure(count) for count in counts], verdict)
    if window.steps >= _STEPS:
        window.samples = {}


def _can_sample(call: Call, *tensors: Any) -> bool:
    values = [call.readable(tensor) for tensor in tensors]
    return all(v is not None and v.numel() and v.shape == tensors[0].shape for v in values)


def _sample(tensor: Tensor) -> Tensor:
    """Evenly spread elements, taken without copying the whole."""
    values = tensor.detach()
    if values.is_contiguous():
        values = values.view(-1)
    rows = max(_SAMPLE * len(values) // values.numel(), 1)
    return values[:: len(values) // rows | 1].flatten()[: 2 * _SAMPLE]


def _measure(window: _Window, weight: Tensor) -> tuple[Tensor, Tensor]:
    """How many elements have had a gradient and not moved, and how many have had one."""
    now, sample = _sample(weight), window.samples.get(id(weight))
    if sample is None or (sample.first.shape, sample.first.device) != (now.shape, now.device):
        never = torch.zeros_like(now, dtype=torch.bool)
        sample = window.samples[id(weight)] = _Sample(now.clone(), never, never)
    elif weight.grad is not None and (gradient := _sample(weight.grad)).shape == now.shape:
        sample.moved = sample.moved | (now != sample.first)
        sample.pushed = sample.pushed | (gradient != 0)
    return (sample.pushed & ~sample.moved).sum(), sample.pushed.sum()


def _judge_window(
    state: _Updates,
    window: _Window,
    steps: int,
    spot: Spot,
    weights: list[Tensor],
    numbers: list[float],
) -> None:
    counts = zip(weights, numbers[::2], numbers[1::2], strict=True)
    stuck = [(lost / due, w) for w, lost, due in counts if _FEWEST_ELEMENTS <= due < 2 * lost]
    state.verdicts.pop(window, None)
    if stuck:
        share, weight = max(stuck, key=lambda pair: pair[0])
        if id(weight) not in state.names:
            homes = Homes()
            state.names.update((id(each), str(homes.of(each))) for each in weights)
        others = f"; so did most of {len(stuck) - 1} more of its {len(weights)} weights"
        message = (
            f"{dtype_name(weight.dtype)} rounds this optimizer's updates away: {share:.0%} of"
            f" {state.names[id(weight)]} had gradients but stayed as it was for {steps} steps"
        )
        state.verdicts[window] = spot, message + others * (len(stuck) > 1)
    if steps >= _STEPS:
        state.report(window)


def check_by_hand(call: Call) -> After | None:
    """A moving average, or a step of gradient descent, that the user's code writes out."""
    tensors = call.tensors
    if len(tensors) < 2 or tensors[0].dtype not in _HALVES or not call.own or not call.values:
        return None
    state = call.session.state(_Updates)
    tally = state.by_hand.get(call.site)
    if tally is not None and tally.calls >= _UPDATES:
        return None
    first, second = (*call.args, None)[:2]
    if isinstance(first, (list, tuple)) and isinstance(second, (list, tuple)):
        first, second = first[0], second[0]
    if not isinstance(first, Tensor) or not isinstance(second, Tensor) or not first.dim():
        return None
    if _builds_graph((first, second)):
        return None
    if not _is_update(call, first, second) or not _can_sample(call, first, second):
        return None
    before, change = _sample(first).clone(), _sample(second)
    if before.shape != change.shape:
        return None
    due = change != (before if "lerp" in call.op.name else 0)
    tally = state.by_hand.setdefault(call.site, _Tally(call.spot(), first.dtype))
    tally.calls += 1

    def compare(call: Call, result: Any) -> None:
        written = first if call.op.in_place else tensors_in([result])[0]
        if written.dtype is first.dtype and (after := _sample(written)).shape == before.shape:
            counts = measure((due & (after == before)).sum()), measure(due.sum())
            call.session.ledger.judge(counts, partial(_judge_tally, state, tally, tally.calls))

    return compare


def _is_update(call: Call, first: Tensor, second: Tensor) -> bool:
    if not _is_of_weight(first) and not _is_of_weight(second):
        return False
    # Kahan summation keeps what was lost, for the next time.
    return running() is None and not conventions.COMPENSATES.fits_any(
        source.words_around(call.site)
    )


def _is_of_weight(tensor: Tensor) -> bool:
    record = record_of(tensor)
    return isinstance(tensor, torch.nn.Parameter) or (record is not None and record.is_weight)


def note_term(call: Call) -> After | None:
    """`weight.data`, `decay * weight` and `average - weight` stand for the weight in an update."""
    tensors = call.tensors
    if not call.own or (call.op.family not in ("detach", "get_data") and _builds_graph(tensors)):
        return None
    if any(map(_is_of_weight, tensors)) and (len(tensors) == 1 or _are_alike(*tensors[:2])):
        return _mark_term
    return None


def _are_alike(first: Tensor, second: Tensor) -> bool:
    return not (first.is_nested or second.is_nested) and first.shape == second.shape


def _mark_term(call: Call, result: object) -> None:
    if isinstance(result, Tensor):
        ensure_record(result).is_weight = True


def _builds_graph(tensors: Iterable[Tensor]) -> bool:
    return torch.is_grad_enabled() and any(tensor.requires_grad for tensor in tensors)


def _judge_tally(state: _Updates, tally: _Tally, calls: int, numbers: list[float]) -> None:
    tally.add(numbers)
    site = tally.spot.site
    state.verdicts.pop(site, None)
    if calls >= _FEWEST_STEPS and _FEWEST_ELEMENTS <= tally.due < 2 * tally.lost:
        share = tally.lost / tally.due
        message = f"{dtype_name(tally.dtype)} rounds {share:.0%} of these updates away"
        state.verdicts[site] = tally.spot, message
    if calls >= _UPDATES:
        state.report(site)
