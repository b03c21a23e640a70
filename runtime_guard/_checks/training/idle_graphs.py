"""TNS704: a model in evaluation mode builds graph after graph, and none is backpropagated."""

from __future__ import annotations

import weakref
from dataclasses import dataclass, field
from typing import Any

import torch
from torch.nn import Parameter

from runtime_guard._checks.training.loop import Mark
from runtime_guard._core.call import After, Call, tensors_in
from runtime_guard._core.modules import running
from runtime_guard._core.session import State
from runtime_guard._core.sites import Site, locate
from runtime_guard._core.spot import Spot
from tensorlint import conventions

_KEY = "tensorlint evaluation"
_ENOUGH = 3  # passes: a single look at a model's output wastes little


@dataclass
class _Evaluation:
    spot: Spot
    weight: int  # of its first layer, by which passes are counted
    marks: list[weakref.ref[Mark]] = field(default_factory=list)

    @property
    def is_dropped(self) -> bool:
        return sum(mark() is None for mark in self.marks) >= _ENOUGH

    def report(self) -> None:
        message = "this evaluation builds a graph for each batch, and nothing uses them"
        self.spot.report(
            "TNS704", message, "run it under `torch.no_grad()` or `torch.inference_mode()`"
        )


class _Evaluations(State):
    def __init__(self) -> None:
        self.open: dict[Site, _Evaluation] = {}  # since the last backward pass
        self.used: set[Site] = set()  # a backward pass came while their graph was alive

    def conclude(self) -> None:
        for evaluation in self.open.values():
            if len(evaluation.marks) >= _ENOUGH:
                evaluation.report()


def note_layer(call: Call) -> After | None:
    tensors = call.tensors
    if not tensors or tensors[0].requires_grad or not torch.is_grad_enabled():
        return None
    weight = next((t for t in tensors if type(t) is Parameter and t.requires_grad), None)
    if weight is None or (modules := running()) is None or modules.outer.training:
        return None
    state = call.session.state(_Evaluations)
    site, _, own = locate(modules.frame)
    if not own or site in state.used or conventions.is_test_file(site.filename):
        return None
    if site not in state.open:
        state.open[site] = _Evaluation(call.spot()._replace(site=site, module=""), id(weight))
    evaluation = state.open[site]
    if evaluation.weight != id(weight) or len(evaluation.marks) > _ENOUGH:
        return None

    def mark(call: Call, result: Any) -> None:
        for output in tensors_in([result])[:1]:
            if output.grad_fn is not None:
                mark = output.grad_fn.metadata[_KEY] = Mark()  # type: ignore[index]
                evaluation.marks.append(weakref.ref(mark))

    return mark


def before_backward(call: Call) -> None:
    state = call.session.state(_Evaluations)
    evaluations, state.open = state.open, {}
    for site, evaluation in evaluations.items():
        if evaluation.is_dropped:
            evaluation.report()
        elif evaluation.marks and all(mark() is not None for mark in evaluation.marks):
            state.used.add(site)
