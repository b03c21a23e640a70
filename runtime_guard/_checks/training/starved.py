"""TNS708: optimized weights that feed the trained layers, but only ever under `no_grad`."""

from __future__ import annotations

import sys
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import Parameter

from runtime_guard._checks import source
from runtime_guard._checks.lineage import cut_of
from runtime_guard._checks.training.census import Homes
from runtime_guard._checks.training.loop import Loop
from runtime_guard._core.call import Call
from runtime_guard._core.records import Kind, Record, ensure_record
from runtime_guard._core.session import State
from runtime_guard._core.sites import Site, user_sites
from runtime_guard._core.spot import Spot

_PATIENCE = 1000  # steps: a backbone may be frozen while its head warms up
_MOST_NOTED = 10_000


class _Suspect(NamedTuple):
    spot: Spot
    name: str
    weight: int
    state: tuple[Record, int]  # its memory, and the count of writes to that
    step: Site
    since: int

    def report(self) -> None:
        self.spot.report(
            "TNS708",
            f"{self.name} is in the optimizer, but runs with gradients off and never gets one",
            "run it outside `no_grad`; or, to freeze it, call `requires_grad_(False)`",
            trail=[self.step.step("the step finds no gradient for it")],
        )


class _Starved(State):
    def __init__(self) -> None:
        self.ran_without: dict[int, tuple[Site, ...]] = {}  # in this step, by weight
        self.feeding: set[Site] = set()  # of those, where a trained layer took the result
        self.suspects: dict[Site, _Suspect | None] = {}  # None once it is settled
        self.confirmed: set[Site] = set()  # seen on a second step

    def conclude(self) -> None:
        for site in self.confirmed:
            if (suspect := self.suspects[site]) is not None:
                suspect.report()


def note_layer(call: Call) -> None:
    tensors = call.tensors
    if not tensors or (tensors[0].requires_grad and torch.is_grad_enabled()):
        return
    session = call.session
    weight = next((t for t in tensors if type(t) is Parameter and t.requires_grad), None)
    if weight is None or not session.state(Loop).is_sampled(session):
        return
    state = session.state(_Starved)
    if torch.is_grad_enabled():
        cut = cut_of(tensors[0])
        if cut is not None and cut.kind is Kind.NO_GRAD and cut.epoch == session.cuts.epoch:
            state.feeding.add(cut.spot.site)
    elif id(weight) not in state.ran_without and len(state.ran_without) < _MOST_NOTED:
        state.ran_without[id(weight)] = user_sites(sys._getframe())


def after_step(call: Call, weights: list[Tensor]) -> None:
    state = call.session.state(_Starved)
    ran_without, feeding = state.ran_without, state.feeding
    state.ran_without, state.feeding = {}, set()
    for site, suspect in state.suspects.items():
        if suspect is None:
            continue
        if any(id(weight) == suspect.weight and weight.grad is not None for weight in weights):
            state.suspects[site] = None
        elif site in state.confirmed and call.session.log.steps - suspect.since >= _PATIENCE:
            state.suspects[site] = None
            suspect.report()
    seen = set()
    for weight in weights if feeding else ():
        sites = ran_without.get(id(weight), ())
        if sites and sites[0] in feeding:
            blamed = next(filter(source.turns_gradients_off, sites), None)
            if blamed is not None and blamed not in seen:
                seen.add(blamed)
                _suspect(call, state, blamed, weight)


def _suspect(call: Call, state: _Starved, site: Site, weight: Tensor) -> None:
    record = ensure_record(weight)
    if weight.grad is not None:
        state.suspects[site] = None
    elif site in state.suspects:
        state.confirmed.add(site)
        suspect = state.suspects[site]
        if suspect is not None and suspect.state != (record, record.writes):
            state.suspects[site] = None  # it follows other weights, as a moving average does
    else:
        spot, name = call.spot()._replace(site=site), str(Homes().of(weight))
        facts = (record, record.writes), call.site, call.session.log.steps
        state.suspects[site] = _Suspect(spot, name, id(weight), *facts)
