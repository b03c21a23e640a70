"""The state that a training step turns on: a model's mode, loss scaling, an optimizer's weights.

It lives in the heap, so the arms of a condition do not see each other's changes. A call's event
carries the state that the call met, because rules run after the heap has moved on.
"""

from __future__ import annotations

from tensorlint import conventions
from tensorlint.events import NO_TRAINING_STATE, Pass, Repeated, Switched, TrainingState, encloses
from tensorlint.facts.arguments import Arguments
from tensorlint.facts.lineage import OPAQUE, Site
from tensorlint.facts.objects import Instance
from tensorlint.facts.values import Const, Dict, OneOf, Value
from tensorlint.library.classes import MODULE, SCALER
from tensorlint.library.machine import Machine
from tensorlint.library.rows import contents

PARAMETERS = "<params>"  # an optimizer's slot
_MODE = "<mode>"  # a module's slot
_SCALED = "<scaled>"  # a slot of `vm.gradients`, since a scaler is often itself out of sight
_SETS_MODE = (f"{MODULE}.train", f"{MODULE}.eval", "?.train")


class _Switch(Value):
    """A place where something was turned on or off. Paths that meet keep each of theirs."""

    has_identity = True

    def __init__(self, vm: Machine, site: Site, is_on: bool) -> None:
        self.change = Switched(site, vm.context, is_on)
        self.order = len(vm.events)


def observe(vm: Machine, name: str, arguments: Arguments, site: Site) -> TrainingState:
    """The state before a call of library code, or of code out of sight, which may change it."""
    receiver, method = arguments.get(0), name.rpartition(".")[2]
    if name == f"{MODULE}.__call__" and isinstance(receiver, Instance):
        return TrainingState(mode=_latest(vm, receiver, _MODE))
    if name in _SETS_MODE:
        _set_mode(vm, name, arguments, site)
    elif not name.startswith(("torch.", "lightning.", "builtins.")):
        for given in arguments.values():
            for value in (given, *contents(given)):
                if isinstance(value, Instance) and value.is_module:
                    _turn_off(vm, value, _MODE, site)  # that code may call `train()`
    is_by_scaler = method == "step" and len(arguments.values()) > 1
    if is_by_scaler or conventions.UNSCALES.fits(method):
        _turn_off(vm, vm.gradients, _SCALED, site)
    if method not in ("step", "zero_grad") and not method.startswith("clip_grad_"):
        return NO_TRAINING_STATE
    optimizer = arguments.get(1) if name == f"{SCALER}.step" else receiver
    return TrainingState(None, _parameters(optimizer), _scaled_at(vm))


def note_backward(vm: Machine, loss: Value, site: Site) -> None:
    origin = loss.origin
    if origin is not None and origin.op == "scale":
        is_scaled = getattr(origin.arguments["enabled"], "value", True) is not False
    else:
        is_scaled = origin is not None and origin.op == OPAQUE and origin.name == "?.scale"
    if is_scaled:
        vm.heap.store(vm.gradients, _SCALED, _Switch(vm, site, True))
    else:
        _turn_off(vm, vm.gradients, _SCALED, site)


def note_end_of_pass(vm: Machine, run: Pass) -> None:
    """The next iteration starts with each model in the mode that this one left it in."""
    for module in vm.evaluated:
        change = _latest(vm, module, _MODE)
        if change is not None and change.is_on and run in change.context.loops:
            vm.events.append(Repeated(run.site, vm.context, run, module, change))


def _set_mode(vm: Machine, name: str, arguments: Arguments, site: Site) -> None:
    module, mode = arguments.get(0), arguments.get(1, "mode")
    if name.endswith("eval") or (isinstance(mode, Const) and mode.value is False):
        if isinstance(module, Instance):
            vm.evaluated[module] = None
            vm.heap.store(module, _MODE, _Switch(vm, site, True))
        return
    for other in vm.evaluated:
        _turn_off(vm, other, _MODE, site)  # this module may hold any of them
    if isinstance(module, Instance):
        vm.heap.store(module, _MODE, _Switch(vm, site, False))


def _turn_off(vm: Machine, holder: Instance, slot: str, site: Site) -> None:
    if any(switch.change.is_on for switch in _switches(vm, holder, slot)):
        vm.heap.store(holder, slot, _Switch(vm, site, False))


def _switches(vm: Machine, holder: Instance, slot: str) -> list[_Switch]:
    """Those of this run only: the top level's say nothing of a function that it never calls."""
    held = holder.get(slot)
    options = held.options if isinstance(held, OneOf) else (held,)
    found = (option for option in options if isinstance(option, _Switch))
    return [switch for switch in found if switch.change.context.entry is vm.context.entry]


def _latest(vm: Machine, holder: Instance, slot: str) -> Switched | None:
    latest = max(_switches(vm, holder, slot), key=lambda switch: switch.order, default=None)
    return latest.change if latest else None


def _scaled_at(vm: Machine) -> Site | None:
    """The latest scaled `backward`, unless it is undone or a condition keeps the two apart."""
    change = _latest(vm, vm.gradients, _SCALED)
    if change is None or not change.is_on:
        return None
    there, here = change.context.branch, vm.context.branch
    return change.site if encloses(there, here) or encloses(here, there) else None


def _parameters(optimizer: Value | None) -> tuple[Value, ...]:
    """What the optimizer was given: tensors, each of which may stand for all of a module's."""
    given = optimizer.get(PARAMETERS) if isinstance(optimizer, Instance) else None
    pending = [] if given is None else [given]
    found = []
    for value in pending:
        if isinstance(value, Dict) and "params" in value.entries:
            pending.append(value.entries["params"])
        elif inner := contents(value):
            pending += inner
        else:
            found.append(value)
    return tuple(found)
