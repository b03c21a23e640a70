"""Layers that depend on their module's mode, and TNS705: training left in evaluation mode."""

from __future__ import annotations

import weakref
from typing import NamedTuple

import torch
from torch import Tensor, nn

from runtime_guard._core import ops
from runtime_guard._core.call import Call
from runtime_guard._core.modules import Running
from runtime_guard._core.notes import Notes
from runtime_guard._core.session import State
from runtime_guard._core.spot import Spot
from tensorlint import conventions

DROPOUTS = frozenset(
    {
        *("dropout", "dropout1d", "dropout2d", "dropout3d"),
        *("alpha_dropout", "feature_alpha_dropout", "feature_dropout"),
    }
)
ATTENTION = "scaled_dot_product_attention"
DEPENDENT = DROPOUTS | ops.RECURRENT | {"batch_norm", "multi_head_attention_forward", ATTENTION}


class Layer(NamedTuple):
    kind: str
    is_active: bool


class ModuleNote:
    put_in_eval: Spot | None = None
    has_evaluated = False  # since then
    has_met_eval = False
    has_trained = False  # a step has followed a pass in training mode
    # The count of backward passes at which the user last called `train`, or loaded weights.
    put_in_train: int | None = None
    loaded: int | None = None
    is_calibrating = False


class Modes(State):
    def __init__(self) -> None:
        self.modules: Notes[nn.Module, ModuleNote] = Notes(ModuleNote)
        # Of the layers that built a graph in this step.
        self.active: set[ModuleNote] = set()
        self.inactive: dict[ModuleNote, tuple[weakref.ref[nn.Module], str]] = {}


def layer_of(call: Call) -> Layer | None:
    """None if the mode makes no difference to this call."""
    name, keywords = call.op.family, call.kwargs
    if name == "batch_norm":
        if call.argument(1, "running_mean") is None or "training" not in keywords:
            return None
        return Layer("batch normalisation", bool(keywords["training"]))
    if name in DROPOUTS:
        share, is_active = (
            call.argument(1, "p"),
            call.argument(2, "training") or keywords.get("train"),
        )
    elif name == ATTENTION:
        share, is_active = call.argument(4, "dropout_p"), True
    elif name in ops.RECURRENT:  # (..., layers, dropout, train, ...)
        at = next((n for n, value in enumerate(call.args) if type(value) is float), 0)
        share, is_active = call.args[at : at + 2] if at and call.args[at - 1] > 1 else (0, False)
    else:
        share, is_active = call.argument(10, "dropout_p"), keywords.get("training")
    return Layer("dropout", bool(is_active)) if isinstance(share, float) and share else None


def note_switch(call: Call, module: nn.Module, is_training: object) -> None:
    """Before `train` or `eval` runs."""
    if is_training and not call.own:
        return  # as a trainer does on every step
    notes, spot = call.session.state(Modes).modules, call.spot()
    for member in module.modules():
        note = notes[member]
        note.has_met_eval |= not is_training
        if is_training:
            note.put_in_train = call.session.cuts.epoch
        elif member.training or call.own:
            note.put_in_eval, note.has_evaluated = spot, False


def note_loading(call: Call, module: nn.Module) -> None:
    notes = call.session.state(Modes).modules
    for member in module.modules():
        notes[member].loaded = call.session.cuts.epoch


def note_layer(call: Call, layer: Layer, modules: Running) -> None:
    state = call.session.state(Modes)
    note = state.modules[modules.inner]
    if not torch.is_grad_enabled():
        note.has_evaluated |= not layer.is_active
    elif layer.is_active:
        state.active.add(note)
    elif note.put_in_eval is not None and not modules.outer.training:
        state.inactive[note] = weakref.ref(modules.outer), layer.kind


def after_step(call: Call, trained: list[Tensor]) -> None:
    state = call.session.state(Modes)
    active, inactive = state.active, state.inactive
    state.active, state.inactive = set(), {}
    for note in active:
        note.has_trained = True
    updated = set(map(id, trained)) if inactive else set()
    for note, (reference, kind) in inactive.items():
        model, spot = reference(), note.put_in_eval
        if note in active or spot is None or model is None or model.training:
            continue
        if updated.isdisjoint(map(id, model.parameters())):
            continue  # a critic or a teacher
        # With no evaluation in between, `eval()` was called in order to train that way.
        is_forgotten = note.has_trained and note.has_evaluated
        note.put_in_eval = None
        if is_forgotten or conventions.EVALUATION.fits(spot.site.code.co_name):
            spot.report(
                "TNS705",
                f"`{type(model).__name__}` goes on training in evaluation mode, with {kind} off",
                "call `train()` before training goes on",
                trail=[call.site.step("the optimizer steps here")],
            )
