"""The machinery of a training step: `backward`, optimizers and loss scaling."""

from __future__ import annotations

from tensorlint.events import Backward
from tensorlint.facts.arguments import Arguments
from tensorlint.facts.lineage import Origin, Site
from tensorlint.facts.tensor import Kind, Tensor
from tensorlint.facts.values import (
    FALSE,
    NONE,
    TRUE,
    Dict,
    Role,
    Scalar,
    Seq,
    Unknown,
    Value,
    current,
)
from tensorlint.library import training_state
from tensorlint.library.classes import OPTIMIZER, SCALER
from tensorlint.library.containers import any_item
from tensorlint.library.machine import Machine, first, methods, models, receiver
from tensorlint.library.numbers import truth
from tensorlint.library.rows import contents
from tensorlint.ops.call import as_tensor


@models("torch.Tensor.backward", "torch.autograd.backward")
def backward(vm: Machine, arguments: Arguments, site: Site) -> Value:
    loss = arguments.keywords.get("loss") or first(arguments, "tensors")
    asked = (arguments.get(2, "retain_graph"), arguments.get(3, "create_graph"))
    retains = arguments.more_keywords or any(truth(flag or FALSE) is not False for flag in asked)
    options = False, bool(retains), bool(arguments.more_keywords) or "inputs" in arguments.keywords
    for each in contents(loss) or (loss,):
        vm.events.append(Backward(site, vm.context, vm.modes, current(each), *options))
    training_state.note_backward(vm, loss, site)
    if isinstance(loss, Tensor) and loss.grad is None:
        vm.heap.replace(loss, loss.but(grad=True))  # or it would have raised
    return NONE


@methods(OPTIMIZER, "__init__")
def _build_optimizer(vm: Machine, arguments: Arguments, site: Site) -> Value:
    vm.heap.store(
        receiver(arguments), training_state.PARAMETERS, first(arguments.without_first(), "params")
    )
    return NONE


@methods(OPTIMIZER, "step")
def _step(vm: Machine, arguments: Arguments, site: Site) -> Value:
    closure = arguments.get(1, "closure")
    return NONE if closure is None else vm.call(closure, Arguments(), site)


@methods(SCALER, "__init__")
def _build_scaler(vm: Machine, arguments: Arguments, site: Site) -> Value:
    default = Scalar("bool") if arguments.more_keywords else TRUE
    vm.heap.store(receiver(arguments), "<enabled>", arguments.keywords.get("enabled", default))
    return NONE


@methods(SCALER, "scale")
def _scale(vm: Machine, arguments: Arguments, site: Site) -> Value:
    loss = first(arguments.without_first(), "outputs")
    scaled = (as_tensor(loss) or Tensor(Kind.MAYBE)).but(bounds=None, base=None, leaf=None)
    args = {"input": loss, "enabled": receiver(arguments).get("<enabled>") or TRUE}
    scaled.origin = Origin("scale", f"{SCALER}.scale", site, (loss,), args)
    return scaled


@methods(OPTIMIZER, "zero_grad", "state_dict", "load_state_dict", "add_param_group")
@methods(SCALER, "unscale_", "step", "update", "state_dict", "load_state_dict", "get_scale")
@models("torch.save", "torch.nn.utils.clip_grad_value_", "torch.onnx.export")
def keeps_facts(vm: Machine, arguments: Arguments, site: Site) -> Value:
    return Unknown("not a tensor", Role.FOREIGN)


@models("torch.nn.utils.clip_grad_norm_", "torch.nn.utils.clip_grad_norm")
def _clip_norm(vm: Machine, arguments: Arguments, site: Site) -> Value:
    given = first(arguments, "parameters")
    clipped = as_tensor(any_item(given) if isinstance(given, Seq) else given)
    norm = Tensor(Kind.TORCH, None, clipped.device if clipped else None, False, ())
    norm.origin = Origin("norm", "torch.nn.utils.clip_grad_norm_", site, (), {})
    return norm


def returned_loss(vm: Machine, result: Value, site: Site) -> None:
    """A framework runs `backward` on what a step returns: on its "loss", or the first of a pair."""
    loss = result.entries.get("loss") if isinstance(result, Dict) else result
    if isinstance(result, Seq) and result.items:
        loss = result.items[0]
    if loss is not None and loss.origin is not None:
        vm.events.append(Backward(site, vm.context, vm.modes, current(loss), by_framework=True))
