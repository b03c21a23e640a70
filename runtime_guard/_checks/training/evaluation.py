"""TNS709: evaluation with dropout or batch normalisation still as in training.

Teachers, critics and refreshed statistics run that way on purpose. So such a pass opens a trial,
and its values are followed: a metric convicts it, unless they also reach a loss that trains.
"""

from __future__ import annotations

from dataclasses import dataclass
from functools import partial
from typing import Any

import torch
from torch import Tensor

from runtime_guard._checks import source
from runtime_guard._checks.training import modes
from runtime_guard._checks.training.modes import Layer, Modes
from runtime_guard._core import ops
from runtime_guard._core.call import After, Call, tensors_in
from runtime_guard._core.modules import Running, path_of, running
from runtime_guard._core.records import ensure_record, record_of
from runtime_guard._core.session import State
from runtime_guard._core.sites import Site, locate
from runtime_guard._core.spot import Spot
from tensorlint import conventions
from tensorlint.diagnostics import TrailStep

_PATIENCE = 3  # backward passes within which a teacher's output reaches its loss
_MOST_USES = 64  # after which a run that does not train gets its verdict
_ANSWERS = ops.TO_PYTHON | {"argmax", "topk"}
_SPREADS = frozenset({"std", "var", "std_mean", "var_mean"})


@dataclass(eq=False)
class _Trial:
    spot: Spot
    layer: TrailStep
    kind: str
    epoch: int
    is_inference: bool  # by its function's name, or as the weights were just loaded
    use: TrailStep | None = None
    uses: int = 0

    def report(self) -> None:
        if self.use is not None:
            self.spot.report(
                "TNS709",
                f"the model is evaluated in training mode, so its {self.kind} changes the result",
                "call `eval()` first, and `train()` afterwards",
                trail=[self.layer, self.use],
            )


class _Trials(State):
    def __init__(self) -> None:
        self.open: dict[Site, _Trial] = {}
        self.settled: set[Site] = set()

    def settle(self, trial: _Trial) -> None:
        self.open.pop(trial.spot.site, None)
        self.settled.add(trial.spot.site)

    def conclude(self) -> None:
        for trial in list(self.open.values()):
            trial.report()


def check_layer(call: Call) -> After | None:
    if (layer := modes.layer_of(call)) is None or (modules := running()) is None:
        return None
    modes.note_layer(call, layer, modules)
    if not layer.is_active:
        return None
    if not modules.inner.training or not modules.outer.training:
        _check_deaf(call, layer, modules)
        return None
    trial = _trial_for(call, layer, modules)
    return None if trial is None else partial(_mark, (trial,))


def _check_deaf(call: Call, layer: Layer, modules: Running) -> None:
    """A layer that `eval()` did not reach. Asking for it by name is Monte Carlo dropout."""
    if not call.own or (layer.kind != "dropout" and not modules.inner.training):
        return
    if modules.inner.training and all(m is not modules.inner for m in modules.outer.modules()):
        cause = "its layer is no registered part of the model"
        hint = "build the layer in `__init__`, as an attribute or in an `nn.ModuleList`"
    elif modules.inner.training:
        notes = call.session.state(Modes).modules
        inner, outer = notes[modules.inner], notes[modules.outer]
        if inner.has_met_eval or inner.put_in_train == call.session.cuts.epoch:
            return
        if torch.is_grad_enabled() or not (outer.has_met_eval or inner.has_trained):
            return
        cause = "the switch did not reach its layer"
        hint = "call `eval()` on the whole model, once all its layers are in place"
    elif call.op.name == modes.ATTENTION:
        cause, hint = "`dropout_p` ignores the mode", "pass `dropout_p=p if self.training else 0.0`"
    elif call.op.family in modes.DROPOUTS and source.omits(call.site, 2, "training"):
        cause, hint = f"{call.op} ignores the mode by default", "pass `training=self.training`"
    else:
        return
    call.spot().report("TNS709", f"{layer.kind} is active after `eval()`: {cause}", hint)


def _trial_for(call: Call, layer: Layer, modules: Running) -> _Trial | None:
    site, _, own = locate(modules.frame)
    function = site.code.co_name
    if torch.is_grad_enabled() and not conventions.EVALUATION.fits(function):
        return None
    if not torch._C._is_fwd_grad_enabled() and not torch.is_inference_mode_enabled():
        return None  # inside an `autograd.Function`, as under reentrant checkpointing
    state, epoch = call.session.state(_Trials), call.session.cuts.epoch
    if site in state.open or site in state.settled:
        return state.open.get(site)
    note = call.session.state(Modes).modules[modules.inner]
    spot = call.spot()._replace(site=site, module="")
    active = call.site.step(f"`{path_of(modules.inner, modules.outer)}` is in training mode")
    if note.is_calibrating:
        message = f"the model is calibrated in training mode, so {layer.kind} skews its ranges"
        spot.report("TNS606", message, "call `eval()` before `prepare`", trail=[active])
        return None
    is_meant = note.put_in_train == epoch or conventions.SAMPLES_DROPOUT.fits(function)
    if is_meant or conventions.is_test_file(site.filename):
        return None
    is_inference = own and (note.loaded == epoch or conventions.INFERENCE.fits(function))
    state.open[site] = _Trial(spot, active, layer.kind, epoch, is_inference)
    return state.open[site]


def follow(call: Call) -> After | None:
    """For every op."""
    state = call.session.state(_Trials)
    if not state.open or call.op.family in ops.LIKE:
        return None
    carried = [_trials_of(state, tensor) for tensor in call.tensors]
    trials = tuple({trial: None for some in carried for trial in some})
    if not trials:
        return None
    name = call.op.family
    if name in ops.LOSSES or running() is None:
        is_metric = (name in ops.LOSSES or name in ("eq", "ne", "sub")) and any(
            tensor.dim() and not some for tensor, some in zip(call.tensors, carried, strict=True)
        )
        for trial in trials:
            draws = sum(trial in some for some in carried) if call.tensors[0].dim() else 0
            if name in _SPREADS or (name in ("stack", "add") and draws > 1):
                state.settle(trial)  # several draws are combined
            elif is_metric or (trial.is_inference and name in _ANSWERS):
                trial.use, trial.uses = call.site.step("its output is used here"), trial.uses + 1
                if trial.uses >= _MOST_USES and trial.epoch == call.session.cuts.epoch:
                    state.settle(trial)
                    trial.report()
    return partial(_mark, trials)


def before_backward(call: Call, roots: list[Tensor]) -> None:
    state = call.session.state(_Trials)
    for root in roots if state.open else ():
        for trial in _trials_of(state, root):
            state.settle(trial)
    for site, trial in list(state.open.items()):
        if call.session.cuts.epoch - trial.epoch > _PATIENCE:
            state.open.pop(site).report()


def _trials_of(state: _Trials, tensor: Tensor) -> list[_Trial]:
    record = record_of(tensor)
    marks: tuple[_Trial, ...] = record.trials if record else ()
    return [trial for trial in marks if state.open.get(trial.spot.site) is trial]


def _mark(trials: tuple[_Trial, ...], call: Call, result: Any) -> None:
    for output in tensors_in([call.args[0] if call.op.name == "__setitem__" else result]):
        ensure_record(output).trials = trials
