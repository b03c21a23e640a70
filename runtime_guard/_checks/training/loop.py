"""What all the checks of training know: the optimizers, and the last backward pass."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from itertools import islice
from typing import Any

import torch
from torch import Tensor
from torch.optim import Optimizer

from runtime_guard._checks import source
from runtime_guard._checks.lineage import spot_of
from runtime_guard._core.call import Call
from runtime_guard._core.notes import Notes
from runtime_guard._core.records import Record, ensure_record
from runtime_guard._core.session import Session, State
from runtime_guard._core.sites import Site
from runtime_guard._core.spot import Spot

# Walking a whole graph is dear and its shape seldom changes, so that is done in bursts of steps:
# now and then, and whenever the loop changes.
BURST, _PERIOD = 32, 256
_MOST_WRAPPING = 8  # ops that a framework applies to a loss, such as scaling it


Identities = frozenset[tuple[int, Record]]


def identities(weights: Iterable[Tensor]) -> Identities:
    """Without keeping them alive. An id alone may pass to a weight of the next model."""
    return frozenset((id(weight), ensure_record(weight)) for weight in weights)


class Pass:
    """One backward pass. Its leaves are known only within a burst."""

    def __init__(self, spot: Spot, leaves: Sequence[Tensor]) -> None:
        self.spot = spot
        self.leaves = identities(leaves)


class OptimizerNote:
    built: Spot | None = None
    era: int | None = None  # the session's, when it last took parameters
    stepped: Site | None = None
    is_idle = False  # its last step found no gradient
    fewest: int | None = None  # of its weights that a step has found gradients for


class Loop(State):
    def __init__(self) -> None:
        self.optimizers: Notes[Optimizer, OptimizerNote] = Notes(OptimizerNote)
        self.finished: Site | None = None  # the last pass that ran to its end
        self.first_new_node = 0  # the sequence number that autograd had reached by then
        self.steps = 0  # of all optimizers together
        self.era_at_step = -1  # the session's, at the last of them
        self._passes: set[Site] = set()

    def is_sampled(self, session: Session) -> bool:
        return (session.log.steps - session.changed_at) % _PERIOD < BURST

    def note_start(self, call: Call) -> None:
        if call.site not in self._passes:
            self._passes.add(call.site)
            call.session.note_change()

    def note_pass(self, call: Call, result: object) -> None:
        self.finished = call.site
        self.first_new_node = torch._C._autograd._get_sequence_nr()

    def note_step(self, call: Call, optimizer: Optimizer, trained: int) -> None:
        note = self.optimizers[optimizer]
        note.stepped = call.site
        note.is_idle = not trained
        self.steps, self.era_at_step = self.steps + 1, call.session.era
        if note.fewest is None or trained < note.fewest:
            note.fewest = trained
            call.session.note_change()


def note_parameters(call: Call, optimizer: Optimizer) -> None:
    note = call.session.state(Loop).optimizers[optimizer]
    call.session.note_change()
    call.session.era += 1
    note.era = call.session.era
    note.built = note.built or call.spot()


def is_written_out(call: Call, word: str) -> bool:
    """As `accelerator.backward(loss)` is, and the backward pass inside `trainer.fit()` is not."""
    return call.own or word in source.callee(call.site)


def blamed_for(call: Call, loss: Tensor) -> Spot:
    """The backward pass, or the line that made its loss if a framework runs the loop."""
    spot = call.spot()
    if not is_written_out(call, "backward"):
        for node in islice(spine(loss), _MOST_WRAPPING):
            if (made := spot_of(node)) is not None and made.site.code is not call.site.code:
                return spot._replace(site=made.site)
    return spot


def spine(tensor: Tensor) -> Iterator[Any]:
    """The nodes from a tensor down towards its leaves, by way of each op's first operand."""
    node: Any = tensor.grad_fn
    while node is not None:
        yield node
        children = (child for child, _ in node.next_functions if child is not None)
        node = next((child for child in children if child.next_functions), None)


class Mark:
    """Left on a node of a graph, so that a weak reference tells when the graph has died."""
