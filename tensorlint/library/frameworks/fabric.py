"""Lightning Fabric: `setup` moves a model, and `setup_dataloaders` the batches of a loader."""

from __future__ import annotations

from tensorlint.facts.arguments import Arguments
from tensorlint.facts.lineage import Site
from tensorlint.facts.objects import Instance, ModeSwitch
from tensorlint.facts.values import NONE, Unknown, Value, tuple_of
from tensorlint.library import training, weights
from tensorlint.library.frameworks import _placement, lightning
from tensorlint.library.machine import MODELS, Machine, first, methods, receiver

FABRIC = "lightning.Fabric"
MODELS[f"{FABRIC}.__init__"] = lightning.build_runner


def _prepared(vm: Machine, arguments: Arguments, value: Value, site: Site) -> Value:
    moves = "move_to_device" not in arguments.keywords
    device = _placement.device_in(receiver(arguments)) if moves else None
    return _placement.prepared(vm, value, device, f"{FABRIC}.setup", site)


@methods(FABRIC, "setup", "setup_module")
def _setup(vm: Machine, arguments: Arguments, site: Site) -> Value:
    module = _prepared(vm, arguments, first(arguments.without_first(), "module"), site)
    if isinstance(module, Instance) and module.is_module:
        precision = lightning.precision_of(receiver(arguments))
        if precision.casts:
            weights.move(vm, module, site, f"{FABRIC}.setup", dtype=precision.dtype)
        if precision.casts or precision.modes:
            modes = precision.modes or _placement.ANY_PRECISION
            _placement.run_forward_under(vm, module, modes, casts_inputs=True)
    if arguments.more_positional is not None or "scheduler" in arguments.keywords:
        return Unknown("what `setup` makes of any number of things")
    optimizers = arguments.positional[2:]
    return tuple_of(module, *optimizers) if optimizers else module


@methods(FABRIC, "setup_dataloaders", "setup_optimizers")
def _setup_each(vm: Machine, arguments: Arguments, site: Site) -> Value:
    if arguments.more_positional is not None:
        return Unknown("what `setup_dataloaders` makes of any number of things")
    results = [_prepared(vm, arguments, value, site) for value in arguments.positional[1:]]
    return results[0] if len(results) == 1 else tuple_of(*results)


@methods(FABRIC, "to_device")
def _to_device(vm: Machine, arguments: Arguments, site: Site) -> Value:
    given = first(arguments.without_first(), "obj")
    if isinstance(given, Instance) and given.is_module:
        return _prepared(vm, arguments, given, site)
    device = _placement.device_in(receiver(arguments))
    return _placement.placed(given, device, f"{FABRIC}.to_device", site)


@methods(FABRIC, "backward")
def _backward(vm: Machine, arguments: Arguments, site: Site) -> Value:
    loss = first(arguments.without_first(), "tensor")
    training.backward(vm, Arguments((loss,), arguments.keywords), site)
    return NONE


@methods(FABRIC, "autocast")
def _autocast(vm: Machine, arguments: Arguments, site: Site) -> Value:
    precision = lightning.precision_of(receiver(arguments))
    return ModeSwitch(**precision.modes, **({"default_dtype": None} if precision.casts else {}))


@methods(FABRIC, "init_module", "init_tensor")
def _creating(vm: Machine, arguments: Arguments, site: Site) -> Value:
    """The strategy decides between the device, the CPU and `meta`."""
    casts = lightning.precision_of(receiver(arguments)).casts
    return ModeSwitch(default_device=None, **({"default_dtype": None} if casts else {}))


MODELS[f"{FABRIC}.all_gather"] = MODELS[f"{FABRIC}.all_reduce"] = lightning.all_gather
for _name in ("print", "log", "log_dict", "save", "clip_gradients"):
    MODELS[f"{FABRIC}.{_name}"] = training.keeps_facts
