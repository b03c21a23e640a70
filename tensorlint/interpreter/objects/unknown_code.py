"""Calls of code that is not modelled: what they erase, and when one is taken for a model."""

from __future__ import annotations

import sys

from tensorlint import conventions
from tensorlint.events import Called
from tensorlint.facts import shapes
from tensorlint.facts.arguments import Arguments
from tensorlint.facts.evidence import Basis, Evidence
from tensorlint.facts.lineage import UNKNOWN_MODEL, Cut, Origin, Site
from tensorlint.facts.losses import is_loss_class_call
from tensorlint.facts.objects import Function, Instance
from tensorlint.facts.options import absent_of
from tensorlint.facts.tensor import Assumed, Kind, Tensor, latent_tensor
from tensorlint.facts.values import (
    FORGOTTEN,
    Dict,
    OneOf,
    Presumed,
    Role,
    Seq,
    Unknown,
    Value,
    current,
)
from tensorlint.interpreter.state import State
from tensorlint.library import training, training_state, weights
from tensorlint.library.configuration import texts
from tensorlint.library.frameworks import lightning
from tensorlint.library.frameworks.tokenizers import encoded
from tensorlint.library.rows import contents, traced_values, unknown_result
from tensorlint.library.summaries import summarised_result
from tensorlint.library.unseen import PLAIN, check_loss_devices, kept_facts
from tensorlint.mentions import imported_packages, last_name, mentions_torch
from tensorlint.ops import tables

_OTHER_FRAMEWORKS = (
    "tensorflow",
    "keras",
    "jax",
    "flax",
    "paddle",
    "mxnet",
    "mindspore",
    "mlx",
    "oneflow",
    "tinygrad",
    "cupy",
    "chainer",
    "warp",
)
_READS_ITEMS = frozenset({"get", "pop", "values", "items", "copy"})
_OF_DISTRIBUTIONS = frozenset({"sample", "rsample", "log_prob", "entropy"})
_CHANGES_ITEMS = frozenset({"update", "setdefault"})
_NAMES_TARGET = frozenset({"device", "output_type", "return_tensors", "convert_to_numpy"})
_MUTATING_STDLIB = ("heapq.", "bisect.", "operator.")


def uses_torch(site: Site) -> bool:
    has_other = not imported_packages(site.source).isdisjoint(_OTHER_FRAMEWORKS)
    return mentions_torch(site.source) and not has_other


def looks_like_model(value: Unknown, site: Site, spelled: str) -> bool:
    """A conventional name is the last resort, and what rests on it is only assumed."""
    if value.role is Role.FOREIGN or conventions.ACTION.fits(spelled) or _is_class(spelled):
        return False
    return conventions.MODEL.fits_any((spelled, value.name)) and uses_torch(site)


def _is_class(name: str) -> bool:
    return name[:1].isupper() and not name.isupper()


def reveal_model(vm: State, value: Unknown | Tensor, site: Site) -> Instance:
    device = value.presumed.device if isinstance(value, Unknown) else None
    if isinstance(value, Unknown) and device is None:
        device = lightning.device_of_part(vm.context.module, value)
    model = weights.unseen_model(vm, site, device if device and not device.is_cpu else None)
    model.is_generic = isinstance(value, Unknown) and value.role is Role.ARGUMENT
    if isinstance(value, Tensor):  # it was moved or cast before it showed itself to be a module
        target = {"device": value.device} | ({"dtype": value.dtype} if value.dtype else {})
        weights.move(
            vm, model, value.origin.site if value.origin else site, "torch.nn.Module.to", **target
        )
        if value.grad is False:
            weights.sweep(vm, model, lambda tensor: {"grad": False})
    if vm.context.module is not None and (changed := weights.changed_facets(vm.context.module)):
        weights.sweep(vm, model, lambda tensor: changed)
    vm.heap.replace(value, model)
    return model


def call_unknown_method(
    vm: State, receiver: Value, name: str, arguments: Arguments, site: Site
) -> Value:
    is_foreign = isinstance(receiver, Unknown) and receiver.role is Role.FOREIGN
    if name == "backward" and len(arguments.positional) == 1 and not is_foreign:
        training.backward(vm, arguments, site)  # `accelerator.backward(loss)`
    if not conventions.ONLY_LOOKS.fits(name) and not isinstance(receiver, Tensor):
        _erase_all(vm, arguments)
    result = _record(vm, f"?.{name}", arguments.with_first(receiver), site)
    if texts.of_method(result, receiver, name, arguments).usually is not None:
        return result
    if is_foreign:
        result.role = Role.FOREIGN
        return result
    # What has a `device` and methods of its own is an object, and they may give anything.
    is_object = isinstance(receiver, Unknown) and name not in _READS_ITEMS
    if name in _CHANGES_ITEMS:
        forget_host(vm, receiver)
    is_object = is_object and name not in _OF_DISTRIBUTIONS
    kept = _keeping(vm, result, arguments if is_object else arguments.with_first(receiver), site)
    if name == "sample" and not arguments.values():
        result.presumed = result.presumed._replace(grad=None)
    return summarised_result(vm, f"?.{name}", arguments.with_first(receiver), site, kept)


def call_unknown(vm: State, name: str, arguments: Arguments, site: Site) -> Value:
    """`name` is dotted for a library's function, and empty for an unknown callable."""
    root = name.partition(".")[0]
    is_library = root in sys.stdlib_module_names or (tables.is_tabled(root) and root != "torch")
    only_looks = is_library or conventions.ONLY_LOOKS.fits(name.rpartition(".")[2])
    if not only_looks or name.startswith(_MUTATING_STDLIB):
        _erase_all(vm, arguments)
    result = _record(vm, name or "?", arguments, site)
    texts.of_call(result, name, arguments)
    if root in _OTHER_FRAMEWORKS:
        result.role = Role.FOREIGN
        return result
    kept = result if is_library else _keeping(vm, result, arguments, site)
    return summarised_result(vm, name, arguments, site, kept) if name else kept


def _keeping(vm: State, result: Unknown, arguments: Arguments, site: Site) -> Value:
    if "return_tensors" in arguments.keywords and (batch := encoded(vm, arguments, site)):
        return batch
    name = last_name(getattr(site.node, "func", None))
    is_torch = result.origin is not None and result.origin.name.startswith("torch.")
    converts = conventions.CONVERTS.fits(name) and not is_torch
    if converts or not _NAMES_TARGET.isdisjoint(arguments.keywords):
        result.presumed = PLAIN
        return result
    result.presumed = kept_facts(vm, arguments.values(), site)
    if vm.modes.grad is False and (cut_off := _without_grad(vm, result)) is not None:
        return cut_off
    if result.presumed is PLAIN or not conventions.LOSS_FUNCTION.fits(name):
        return result
    check_loss_devices(vm, arguments, result, site)
    loss = latent_tensor(result)
    is_tensor = Evidence(Basis.NAME, f"`{name}` gives a tensor", site).of(Assumed.KIND)
    return loss.but(kind=Kind.TORCH, assumed=loss.assumed | is_tensor)


def _without_grad(vm: State, result: Unknown) -> Tensor | None:
    """In a loss or a training step, `self.features(output)` under `no_grad` ends the graph."""
    entry, made = vm.context.entry, result.origin
    if made is None or entry is None:
        return None
    if not is_loss_class_call(entry) and not conventions.TRAINING_STEP.fits(entry.node.name):
        return None
    if not any(isinstance(value, Tensor) for value in made.inputs):
        return None
    origin = Origin(UNKNOWN_MODEL, made.name, made.site, made.inputs, {}, Cut.NO_GRAD)
    return latent_tensor(result).but(grad=False, origin=origin)


def kept_by(vm: State, function: Function, arguments: list[Value], site: Site) -> Presumed:
    """For a call that is not followed: what the function's own words leave standing."""
    device, grad, layout = kept = kept_facts(vm, arguments, site)
    if kept is PLAIN:
        return kept
    words = {*function.node.mentions, function.node.name}
    if conventions.CONVERTS.fits_any(words):
        return PLAIN
    return Presumed(device, grad if not function.switches else None, layout)


def _record(vm: State, name: str, arguments: Arguments, site: Site) -> Unknown:
    shown = name.lstrip("?.") or last_name(getattr(site.node, "func", None))
    reason = (
        f"the result of `{shown}`, which is not modelled" if shown else "the result of unknown code"
    )
    result = unknown_result(reason, arguments.values(), site, name)
    state = training_state.observe(vm, name, arguments, site)
    vm.events.append(Called(site, vm.context, vm.modes, name, arguments, result, False, state))
    return result


def _erase_all(vm: State, arguments: Arguments) -> None:
    for value in arguments.values():
        erase(vm, value)


def forget_host(vm: State, batch: Value) -> None:
    """A batch that was presumed on the CPU may be a dict or a record, and be moved in place."""
    if isinstance(batch, Unknown) and batch.presumed.device and batch.presumed.device.is_cpu:
        vm.heap.replace(batch, batch.presuming(FORGOTTEN))
    elif isinstance(batch, Tensor) and batch.kind is Kind.MAYBE and batch.device_evidence:
        if not batch.on_accelerator:
            vm.heap.replace(batch, batch.but(device=None))


def erase(vm: State, value: Value, *, modules: bool = True) -> None:
    """Forget what unknown code could have changed in something that it was given."""
    if isinstance(value, Tensor) and value.shape == (0,):  # for an extension to resize and fill
        vm.heap.replace(value, value.but(shape=shapes.unknown(), strides=None))
    elif isinstance(value, Unknown | Tensor):
        forget_host(vm, value)
    elif isinstance(value, Function) and "append" in value.node.mentions:  # a callback
        for filled in filter(None, map(value.scope.vars.get, value.node.mentions)):
            if isinstance(filled, Seq):
                erase(vm, filled, modules=False)
    elif isinstance(value, Instance):
        if value.is_module and modules:
            weights.forget(vm, value)
    elif isinstance(value, Seq | Dict | OneOf):
        value = current(value)
        for inner in contents(value):
            if isinstance(inner, Instance):
                erase(vm, inner, modules=modules)
        if absent_of(value) and not traced_values([value]):
            return  # loggers and trainers are given the options, and only read them
        if isinstance(value, Dict):
            vm.heap.replace(value, Dict({}, Unknown("a dict that unknown code was given")))
        elif isinstance(value, Seq) and value.type in ("list", "set"):
            vm.heap.replace(value, Seq(value.type, None))
