"""TNS404: the graphs of past steps stay alive. Each gets a mark, which should die with it."""

from __future__ import annotations

import gc
import weakref
from itertools import islice
from typing import Any

from torch import Tensor

from runtime_guard._checks import source
from runtime_guard._checks.lineage import spot_of
from runtime_guard._checks.training.census import alive
from runtime_guard._checks.training.loop import Mark, spine
from runtime_guard._core.call import Call
from runtime_guard._core.records import node_of, record_of
from runtime_guard._core.session import State
from runtime_guard._core.sites import Site
from runtime_guard._core.spot import Spot

_KEY = "tensorlint step"
_DEPTH = 6  # below the loss, so that whatever keeps the model's output keeps the mark too
_TOO_MANY = 4  # steps whose graphs are alive at once
_MOST_SEARCHED = 256  # nodes behind one tensor


class _Graphs(State):
    def __init__(self) -> None:
        self.marks: dict[Site, dict[int, weakref.ref[Mark]]] = {}  # by backward pass and step
        self.settled: set[Site] = set()


def before_backward(call: Call, loss: Tensor, spot: Spot) -> None:
    state = call.session.state(_Graphs)
    if call.site in state.settled or not (nodes := list(islice(spine(loss), _DEPTH))):
        return
    marks = state.marks[call.site] = _living(state.marks.get(call.site, {}))
    marks.pop(call.session.log.steps, None)
    if len(marks) >= _TOO_MANY:
        gc.collect()  # garbage may have been keeping them
        state.settled.add(call.site)
        if len(_living(marks)) >= _TOO_MANY:
            _report(call, loss, spot, len(marks))
        return
    mark = nodes[-1].metadata[_KEY] = Mark()
    marks[call.session.log.steps] = weakref.ref(mark)


def _living(marks: dict[int, weakref.ref[Mark]]) -> dict[int, weakref.ref[Mark]]:
    return {step: mark for step, mark in marks.items() if mark() is not None}


def _report(call: Call, loss: Tensor, spot: Spot, steps: int) -> None:
    if _marks_behind(loss.grad_fn) > 1:
        return  # this pass uses them, as backpropagation through time does
    keepers = [(_marks_behind(node_of(t)), t) for t in alive(Tensor) if t is not loss]
    count, keeper = max(keepers, key=lambda pair: pair[0], default=(0, loss))
    made = _site_of(keeper) if count else None
    site = made or spot.site
    if count <= 1:  # one tensor for each step, so a container has them
        site = source.storing(site) or source.storing(call.site) or site
    spot._replace(site=site).report(
        "TNS404",
        f"a tensor from here is kept with its graph: those of {steps} past steps are alive",
        "keep `.item()` or `.detach()` instead",
        trail=[spot.site.step("each step's graph ends here")] if site is not spot.site else [],
    )


def _site_of(tensor: Tensor) -> Site | None:
    record = record_of(tensor)
    origin = record and (record.written or record.made)
    made = spot_of(tensor.grad_fn) or origin
    return made.site if made else None


def _marks_behind(top: Any) -> int:
    nodes = [] if top is None else [top]
    seen = set(nodes)
    for node in islice(nodes, _MOST_SEARCHED):
        children = {child for child, _ in node.next_functions if child is not None} - seen
        seen |= children
        nodes += children
    return sum(_KEY in node.metadata for node in nodes)
