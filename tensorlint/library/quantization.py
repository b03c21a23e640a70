"""The steps of `torch.ao.quantization` and torchao, and the stage that they leave a model in."""

from __future__ import annotations

from collections.abc import Iterator

from tensorlint.events import Assigned, Called, Staged
from tensorlint.facts.arguments import Arguments
from tensorlint.facts.lineage import Site
from tensorlint.facts.objects import Instance
from tensorlint.facts.op_traits import traits_of
from tensorlint.facts.values import FALSE, NONE, TRUE, External, OneOf, Scalar, Unknown, Value
from tensorlint.library import weights
from tensorlint.library.classes import MODULE, QUANTIZATION
from tensorlint.library.machine import MODELS, Machine, Model, first
from tensorlint.library.numbers import truth
from tensorlint.library.rows import contents
from tensorlint.mentions import last_name
from tensorlint.ops.quantized import CONVERTED

_PREPARED = "<prepared>"  # a model's slot
_OBSERVED = "<observed>"  # a layer's slot: TRUE if `convert` will swap it, else unknown
# Where each step takes `inplace`; the graph modes have no such argument.
_EAGER = {"prepare": 1, "prepare_qat": 2, "convert": 2, "quantize_dynamic": 4, "fuse_modules": 2}
_GRAPH = ("prepare", "prepare_qat", "convert")


class _Preparation(Value):
    """Deep copies of the model share it."""

    has_identity = True

    def __init__(self, event: Staged) -> None:
        self.event = event


def _step(step: str, mode: str) -> Model:
    def model(vm: Machine, arguments: Arguments, site: Site) -> Value:
        given = first(arguments, "module" if (step, mode) == ("convert", "eager") else "model")
        in_place = _is_in_place(step, mode, arguments)
        is_opaque = not isinstance(given, Instance) or in_place is None or mode in ("fx", "pt2e")
        if is_opaque:
            result = weights.unseen_model(vm, site)
            if in_place and isinstance(given, Unknown):
                vm.heap.replace(given, result)
        else:
            copied = (
                given if in_place else vm.call(External("copy.deepcopy"), Arguments((given,)), site)
            )
            result = copied if isinstance(copied, Instance) else weights.unseen_model(vm, site)
        held = given.get(_PREPARED) if isinstance(given, Instance) else None
        last = held.options[-1] if isinstance(held, OneOf) else held
        event = Staged(
            site,
            vm.context,
            step,
            mode,
            arguments,
            given,
            result,
            in_place,
            tuple(weights.tree(result)),
            not is_opaque and _is_in_sight(vm, result, given),
            any(has for _, has in _configured(result, False)),
            last.event if isinstance(last, _Preparation) else None,
        )
        vm.events.append(event)
        _advance(vm, event)
        return NONE if mode == "torchao" else result

    return model


def _is_in_place(step: str, mode: str, arguments: Arguments) -> bool | None:
    if mode != "eager":
        return {"torchao": True, "fx": False}.get(mode)
    default = Scalar("bool") if arguments.more_keywords else FALSE
    return truth(arguments.get(_EAGER[step], "inplace") or default)


def _advance(vm: Machine, event: Staged) -> None:
    model = event.result
    if event.step.startswith("prepare"):
        vm.heap.store(model, _PREPARED, _Preparation(event))
        for layer, has_qconfig in _configured(model, False):
            if has_qconfig or not event.is_in_sight:
                vm.heap.store(layer, _OBSERVED, TRUE if event.is_in_sight else Scalar("bool"))
    elif event.step != "fuse_modules":
        weights.sweep(vm, model, lambda tensor: {"grad": None}, buffers=False)
    if event.step == "convert":
        vm.quantizes = True
        for layer in event.layers:
            # Only the exact classes are swapped, not those that derive from them.
            is_swapped = traits_of(layer.library).converted != "same" and layer.cls is None
            if is_swapped and (observed := layer.get(_OBSERVED)):
                vm.heap.store(layer, CONVERTED, observed)


def _configured(module: Instance, inherited: bool) -> Iterator[tuple[Instance, bool]]:
    """Each module of the tree, and whether it has a `qconfig`: its own, or else its parent's."""
    pending, seen = [(module, inherited)], {module}
    for member, has_qconfig in pending:
        own = member.get("qconfig")
        has_qconfig = has_qconfig if own is None else own is not NONE
        yield member, has_qconfig
        for child in weights.children(member):
            if child not in seen:
                seen.add(child)
                pending.append((child, has_qconfig))


def _is_in_sight(vm: Machine, model: Instance, original: Value) -> bool:
    """Whether every layer of the model, and every `qconfig` in it, is known."""
    layers = weights.tree(model)
    if not all(map(weights.is_whole, layers)):
        return False
    for event in vm.events:
        if event.context.entry not in (None, vm.context.entry):
            continue
        if isinstance(event, Assigned) and last_name(event.site.node) == "qconfig":
            holder = event.holder
            if holder is not None and (not isinstance(holder, Instance) or holder.part_of):
                return False
        elif isinstance(event, Called) and (not event.modelled or event.name == f"{MODULE}.apply"):
            given = [
                inner for value in event.arguments.values() for inner in (value, *contents(value))
            ]
            if original in given and not event.name.startswith("builtins."):
                return False
    return True


for _package in QUANTIZATION:
    for _name in _EAGER:
        for _home in ("", ".fuse_modules" if _name == "fuse_modules" else ".quantize"):
            MODELS[f"{_package}{_home}.{_name}"] = _step(_name, "eager")
    for _name in _GRAPH:
        MODELS[f"{_package}.quantize_fx.{_name}_fx"] = _step(_name, "fx")
for _package in ("torch.ao.quantization", "torchao.quantization.pt2e"):
    for _name in _GRAPH:
        MODELS[f"{_package}.quantize_pt2e.{_name}_pt2e"] = _step(_name, "pt2e")
for _package in ("torchao", "torchao.quantization", "torchao.quantization.quant_api"):
    MODELS[f"{_package}.quantize_"] = _step("quantize_", "torchao")
