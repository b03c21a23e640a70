"""accelerate: `prepare` moves the models and the loaders' batches that it is given, no others."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from tensorlint.facts.arguments import Arguments
from tensorlint.facts.lineage import Site
from tensorlint.facts.objects import Instance, ModeSwitch
from tensorlint.facts.values import FALSE, NONE, TRUE, Seq, Unknown, Value, tuple_of
from tensorlint.library import training
from tensorlint.library.frameworks import _placement
from tensorlint.library.machine import MODELS, Machine, first, methods, receiver
from tensorlint.library.numbers import truth

ACCELERATOR = "accelerate.Accelerator"
_PLACES, _PRECISION = "<places>", "<precision>"


@methods(ACCELERATOR, "__init__")
def _build(vm: Machine, arguments: Arguments, site: Site) -> Value:
    accelerator = receiver(arguments)
    on_cpu = truth(arguments.get(5, "cpu") or FALSE) is True
    device = _placement.chosen_device("accelerate", site, on_cpu=on_cpu)
    vm.heap.store(accelerator, "device", device)
    vm.heap.store(accelerator, _PLACES, arguments.get(1, "device_placement") or TRUE)
    vm.heap.store(accelerator, _PRECISION, arguments.get(3, "mixed_precision") or NONE)
    return NONE


def _modes(accelerator: Instance) -> Mapping[str, Any]:
    """Where the code names no precision, `accelerate launch` may."""
    setting = accelerator.get(_PRECISION)
    is_off = getattr(setting, "value", None) == "no" and not getattr(setting, "assumed", None)
    return {} if is_off else _placement.mixed_precision(setting)


def _prepared(vm: Machine, arguments: Arguments, value: Value, site: Site) -> Value:
    accelerator = receiver(arguments)
    places = truth(accelerator.get(_PLACES) or TRUE)
    if "device_placement" in arguments.keywords or places is None:
        value = _placement.prepared(vm, value, None, f"{ACCELERATOR}.prepare", site)
    elif places:
        device = _placement.device_in(accelerator)
        value = _placement.prepared(vm, value, device, f"{ACCELERATOR}.prepare", site)
    if isinstance(value, Instance) and value.is_module and (modes := _modes(accelerator)):
        _placement.run_forward_under(vm, value, modes)
    return value


@methods(ACCELERATOR, "prepare")
def _prepare(vm: Machine, arguments: Arguments, site: Site) -> Value:
    results = [_prepared(vm, arguments, value, site) for value in arguments.positional[1:]]
    if arguments.more_positional is not None:
        _prepared(vm, arguments, arguments.more_positional, site)
        return Unknown("what `prepare` makes of any number of things")
    return results[0] if len(results) == 1 else tuple_of(*results)


@methods(ACCELERATOR, "prepare_model", "prepare_data_loader", "prepare_optimizer")
def _prepare_one(vm: Machine, arguments: Arguments, site: Site) -> Value:
    return _prepared(vm, arguments, first(Arguments(arguments.values()[1:])), site)


@methods(ACCELERATOR, "unwrap_model")
def _unwrap(vm: Machine, arguments: Arguments, site: Site) -> Value:
    return first(arguments.without_first(), "model")


@methods(ACCELERATOR, "backward")
def _backward(vm: Machine, arguments: Arguments, site: Site) -> Value:
    return training.backward(vm, arguments.without_first(), site)


@methods(ACCELERATOR, "gather", "gather_for_metrics")
def _gather(vm: Machine, arguments: Arguments, site: Site) -> Value:
    given = first(Arguments(arguments.values()[1:]))
    if "use_gather_object" in arguments.keywords:
        return Seq("list", None)
    return _placement.gathered(given, f"{ACCELERATOR}.gather", site, keeps_rank=True)


@methods(ACCELERATOR, "pad_across_processes", "reduce")
def _exchange(vm: Machine, arguments: Arguments, site: Site) -> Value:
    given = first(arguments.without_first(), "tensor")
    return _placement.gathered(given, f"{ACCELERATOR}.reduce", site, keeps_rank=False)


@methods(ACCELERATOR, "autocast")
def _autocast(vm: Machine, arguments: Arguments, site: Site) -> Value:
    has_handler = len(arguments.values()) > 1  # which may switch it off
    return ModeSwitch(**(_placement.ANY_PRECISION if has_handler else _modes(receiver(arguments))))


@methods(ACCELERATOR, "accumulate", "no_sync")
def _accumulate(vm: Machine, arguments: Arguments, site: Site) -> Value:
    return ModeSwitch()


for _name in ("print", "log", "save", "save_model", "get_state_dict", "register_for_checkpointing"):
    MODELS[f"{ACCELERATOR}.{_name}"] = training.keeps_facts
