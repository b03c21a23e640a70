"""peft: adapters go into the model that it is given, whose own weights are frozen."""

from __future__ import annotations

from tensorlint.facts.arguments import Arguments
from tensorlint.facts.lineage import Site
from tensorlint.facts.objects import Instance
from tensorlint.facts.values import FALSE, Unknown, Value
from tensorlint.library import weights
from tensorlint.library.classes import TRANSFORMER
from tensorlint.library.frameworks import transformers
from tensorlint.library.machine import Machine, first, methods, models, receiver
from tensorlint.library.numbers import truth

_ADAPTERS = "<adapters>"  # the one parameter that stands for all of theirs


def _adapted(vm: Machine, model: Value, trains: bool | None, site: Site) -> Value:
    """The wrapper shares all weights with the model and hands on its attributes, so it is that."""
    if isinstance(model, Unknown):
        model = transformers.unseen_transformer(vm, site, None)
        weights.move(vm, model, site, "peft.get_peft_model", dtype=None)
    if not isinstance(model, Instance) or not model.is_module:
        return Unknown("one of several models, with adapters")
    # In a model that is in sight, which layers got an adapter, and so train, is not followed.
    frozen = False if weights.WEIGHTS in model.slots or trains is False else None
    adapters = weights.unseen_weights(site, weights.any_parameter(model).device)
    weights.sweep(vm, model, lambda tensor: {"grad": frozen}, buffers=False)
    adapters = adapters.but(dtype=None, grad=trains, leaf=True, is_parameter=True)
    vm.heap.store(model, _ADAPTERS, adapters)
    return model


@models("peft.get_peft_model")
def _get_peft_model(vm: Machine, arguments: Arguments, site: Site) -> Value:
    return _adapted(vm, first(arguments, "model"), True, site)


@models("peft.PeftModel.from_pretrained", "peft.PeftModelForCausalLM.from_pretrained")
def _load_adapters(vm: Machine, arguments: Arguments, site: Site) -> Value:
    trains = truth(arguments.get(3, "is_trainable") or FALSE)
    model = _adapted(
        vm, first(arguments, "model"), None if arguments.more_keywords else trains, site
    )
    if isinstance(model, Instance) and "device_map" in arguments.keywords:
        weights.move(vm, model, site, "peft.PeftModel.from_pretrained", device=None)
    return model


@models("peft.prepare_model_for_kbit_training", "peft.prepare_model_for_int8_training")
def _prepare_quantized(vm: Machine, arguments: Arguments, site: Site) -> Value:
    """It freezes the weights, widens half ones, and may make the inputs need grad."""
    model = first(arguments, "model")
    if isinstance(model, Instance):
        weights.sweep(vm, model, lambda tensor: {"grad": None, "dtype": None})
    return model


@methods(TRANSFORMER, "set_adapter", "add_adapter", "load_adapter", "merge_and_unload", "unload")
@methods(TRANSFORMER, "enable_input_require_grads", "enable_adapters", "enable_adapter_layers")
def _changes_what_trains(vm: Machine, arguments: Arguments, site: Site) -> Value:
    weights.sweep(vm, receiver(arguments), lambda tensor: {"grad": None}, buffers=False)
    return receiver(arguments)
