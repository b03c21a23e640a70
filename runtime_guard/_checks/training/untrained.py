"""TNS708: a weight that gets gradients, is in no optimizer, and never changes.

That alone is how many programs freeze a backbone or a critic, so something must show that this
weight was meant to train.
"""

from __future__ import annotations

from collections import Counter
from dataclasses import dataclass, field
from functools import partial
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import Parameter
from torch.optim import Optimizer

from runtime_guard._checks import source
from runtime_guard._checks.training.census import Home, Homes, alive
from runtime_guard._checks.training.loop import BURST, Loop
from runtime_guard._core.call import Call
from runtime_guard._core.records import Record, ensure_record
from runtime_guard._core.session import State
from runtime_guard._core.sites import Site
from runtime_guard._core.spot import Spot
from runtime_guard._core.values import FLOATS, measure, plain
from tensorlint import conventions
from tensorlint.diagnostics import TrailStep

_MOST_CENSUSES = 2  # for the weights of one line, which may make new ones for every step


class _Cause(NamedTuple):
    site: Site
    text: str
    hint: str
    trail: tuple[TrailStep, ...] = ()


@dataclass
class _Suspect:
    spot: Spot
    name: str
    cause: _Cause
    norms: set[float] = field(default_factory=set)
    steps: set[int] = field(default_factory=set)

    def note(self, step: int, numbers: list[float]) -> None:
        self.norms.update(numbers)
        self.steps.add(step)

    def report(self) -> None:
        if len(self.steps) > 1 and len(self.norms) == 1:
            message = f"{self.name} gets gradients but never changes: {self.cause.text}"
            self.spot.report("TNS708", message, self.cause.hint, trail=self.cause.trail)


class _Strays(State):
    def __init__(self) -> None:
        self.suspects: dict[Record, _Suspect] = {}
        self.censuses: Counter[Site | None] = Counter()
        self.rebuilt: dict[Site, int] = {}  # the last step on which `forward` made a weight there

    def conclude(self) -> None:
        waiting, self.suspects = self.suspects, {}
        for suspect in waiting.values():
            suspect.report()


def before_backward(call: Call, leaves: list[Tensor]) -> None:
    loop, state = call.session.state(Loop), call.session.state(_Strays)
    # Only after a step, which shows whether the optimizer's own weights get gradients.
    if not leaves or loop.era_at_step != call.session.era or not call.values:
        return
    optimized = {id(w) for optimizer, _ in loop.optimizers.items() for w in _weights(optimizer)}
    strays = {ensure_record(w): w for w in leaves if id(w) not in optimized and _is_readable(w)}
    if new := [weight for record, weight in strays.items() if not record.is_examined]:
        _examine(call, state, new)
    for weight in leaves if state.suspects else ():
        record = ensure_record(weight)
        if record not in strays:
            state.suspects.pop(record, None)
        elif (suspect := state.suspects.get(record)) is not None:
            if len(suspect.steps) >= BURST // 2:
                state.suspects.pop(record).report()
            else:  # by value, since an update through `.data` leaves no other trace
                wide = torch.promote_types(weight.dtype, torch.float32)
                norm = measure(torch.linalg.vector_norm(weight.detach(), dtype=wide))
                call.session.ledger.judge([norm], partial(suspect.note, loop.steps))


def _weights(optimizer: Optimizer) -> list[Tensor]:
    return [w for group in vars(optimizer).get("param_groups", ()) for w in group["params"]]


def _is_readable(leaf: Tensor) -> bool:
    return type(leaf) is Parameter and leaf.dtype in FLOATS and not isinstance(plain(leaf), str)


def _examine(call: Call, state: _Strays, strays: list[Tensor]) -> None:
    for weight in reversed(strays):
        ensure_record(weight).is_examined = True
        _check_rebuilding(call, state, ensure_record(weight))
    origins = (record.thawed or record.born or record.made for record in map(ensure_record, strays))
    lines = {origin.site if origin else None for origin in origins}
    state.censuses.update(lines)
    if all(state.censuses[line] > _MOST_CENSUSES for line in lines):
        return
    # Also those that were built before the guard began, and have yet to take their turn.
    optimized = {id(weight) for optimizer in alive(Optimizer) for weight in _weights(optimizer)}
    strays = [weight for weight in strays if id(weight) not in optimized]
    homes, sites = Homes(), set()
    copied = _other_copy(call, strays)
    for weight in sorted(strays, key=Tensor.dim, reverse=True):
        home, record = homes.of(weight), ensure_record(weight)
        cause = _cause_for(call, record, home, optimized) or copied
        if cause is not None and cause.site not in sites:  # one weight stands for its line
            sites.add(cause.site)
            spot = call.spot()._replace(site=cause.site)
            state.suspects[record] = _Suspect(spot, str(home), cause)


def _check_rebuilding(call: Call, state: _Strays, record: Record) -> None:
    born, step = record.born or record.made, call.session.state(Loop).steps
    # A fixed filter gets its values from the user, and not from the layer's initialisation.
    is_random = record.written is None or record.written.op.family.endswith(("uniform", "normal"))
    if born is None or born.op.name != "empty" or not is_random:
        return
    function = born.site.code.co_name
    if function == "forward" or conventions.TRAINING_STEP.fits(function):
        if state.rebuilt.setdefault(born.site, step) != step:
            message = "this layer is built anew, with random weights, on every step"
            hint = "build it in `__init__`, before the optimizer"
            call.spot()._replace(site=born.site).report("TNS708", message, hint)


def _cause_for(call: Call, record: Record, home: Home, optimized: set[int]) -> _Cause | None:
    born = record.born or record.made
    is_declared = born is not None and "Parameter" in source.words_of_statement(born.site)
    if home.root is None:
        if born is None or not is_declared:
            return None
        return _Cause(
            born.site,
            "no module or optimizer holds it",
            "keep the `Parameter` itself, with any `.to()` or arithmetic inside its brackets,"
            " and give it to the optimizer",
        )
    relatives = set(map(id, home.root.parameters())) & optimized
    if home.plain is not None and relatives:
        return _Cause(
            born.site if born else call.site,
            f"`{home.plain}` is a plain container, which hides it from `parameters()`",
            "use `nn.ModuleList`, `nn.ModuleDict` or `nn.ParameterList`",
        )
    # A loss with weights of its own. One with layers may be a fixed critic, as may a loaded one.
    is_bare = not relatives and not home.root._modules and record.written is None
    if born is not None and is_declared and is_bare:
        return _Cause(born.site, "no optimizer holds it", "give the optimizer its parameters too")
    notes = [
        note
        for optimizer, note in call.session.state(Loop).optimizers.items()
        if not relatives.isdisjoint(map(id, _weights(optimizer)))
    ]
    if not notes or any(note.era is None or note.era > record.era for note in notes):
        return None
    built, origin = notes[0].built, record.thawed or born
    if built is None or origin is None:
        return None
    return _Cause(
        origin.site,
        f"it was {'unfrozen' if record.thawed else 'made'} after the optimizer, which lacks it",
        "build the optimizer after this, or call `optimizer.add_param_group`",
        (built.site.step("the optimizer takes its weights here"),),
    )


def _other_copy(call: Call, strays: list[Tensor]) -> _Cause | None:
    shapes = Counter(weight.shape for weight in strays)
    for optimizer, note in call.session.state(Loop).optimizers.items():
        held = Counter(weight.shape for weight in _weights(optimizer))
        if note.is_idle and note.stepped and 2 * (shapes & held).total() >= held.total():
            born = (record.born or record.made for record in map(ensure_record, strays))
            return _Cause(
                note.built.site if note.built else note.stepped,
                "this optimizer holds another copy of the model, which gets none",
                "build the optimizer from the model that computes the loss",
                tuple(b.site.step("the copy that runs is made here") for b in born if b)[:1],
            )
    return None
