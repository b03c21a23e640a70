"""The machinery of a training step: `backward`, optimizers, loss scaling and Lightning."""

from __future__ import annotations

from tensorlint.events import Backward
from tensorlint.facts.arguments import Arguments
from tensorlint.facts.devices import ANY_GPU, GPU_CHOSEN, Device
from tensorlint.facts.lineage import Origin, Site
from tensorlint.facts.objects import Function, Instance
from tensorlint.facts.tensor import Kind, Tensor
from tensorlint.facts.values import NONE, TRUE, Dict, Role, Scalar, Seq, Unknown, Value, current
from tensorlint.library import training_state, weights
from tensorlint.library.classes import LIGHTNING, OPTIMIZER, SCALER
from tensorlint.library.containers import any_item
from tensorlint.library.machine import Machine, first, methods, models, receiver
from tensorlint.library.module_containers import moved
from tensorlint.library.rows import contents
from tensorlint.ops.call import as_tensor

_TRAINER = "lightning.Trainer"
_STEPS = ("validation_step", "test_step", "predict_step")
_WITHOUT_GRAD = ("validation_", "test_", "predict_", "on_validation", "on_test", "on_predict")


@models("torch.Tensor.backward", "torch.autograd.backward")
def backward(vm: Machine, arguments: Arguments, site: Site) -> Value:
    loss = first(arguments, "tensors")
    for each in contents(loss) or (loss,):
        vm.events.append(Backward(site, vm.context, vm.modes, current(each)))
    training_state.note_backward(vm, loss, site)
    if isinstance(loss, Tensor) and loss.grad is None:
        vm.heap.replace(loss, loss.but(grad=True))  # or it would have raised
    return NONE


@methods(LIGHTNING, "manual_backward")
def _manual_backward(vm: Machine, arguments: Arguments, site: Site) -> Value:
    return backward(vm, arguments.without_first(), site)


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
@methods(LIGHTNING, "log", "log_dict", "save_hyperparameters", "print")
@models("torch.save", "torch.nn.utils.clip_grad_value_", "torch.onnx.export")
def _keeps_facts(vm: Machine, arguments: Arguments, site: Site) -> Value:
    return Unknown("not a tensor", Role.FOREIGN)


@models("torch.nn.utils.clip_grad_norm_", "torch.nn.utils.clip_grad_norm")
def _clip_norm(vm: Machine, arguments: Arguments, site: Site) -> Value:
    given = first(arguments, "parameters")
    clipped = as_tensor(any_item(given) if isinstance(given, Seq) else given)
    norm = Tensor(Kind.TORCH, None, clipped.device if clipped else None, False, ())
    norm.origin = Origin("norm", "torch.nn.utils.clip_grad_norm_", site, (), {})
    return norm


def is_evaluation_hook(owner: Instance, method: Function) -> bool:
    """Lightning runs these without grad, and so do the frameworks that borrow its steps."""
    name = method.node.name
    return name.startswith(_WITHOUT_GRAD) and (owner.library == LIGHTNING or name in _STEPS)


def start_training(vm: Machine, module: Instance) -> None:
    """Lightning trains each part in the mode it was left in, and a new part is in training mode."""
    for member in weights.tree(module):
        if member.get("training") is None:
            vm.heap.store(member, "training", TRUE)


def returned_loss(vm: Machine, result: Value, site: Site) -> None:
    loss = result.entries.get("loss") if isinstance(result, Dict) else result
    if loss is not None and loss.origin is not None:
        vm.events.append(Backward(site, vm.context, vm.modes, current(loss), by_framework=True))


@methods(_TRAINER, "__init__")
def _build_trainer(vm: Machine, arguments: Arguments, site: Site) -> Value:
    for name in ("precision", "accelerator"):
        vm.heap.store(receiver(arguments), name, arguments.keywords.get(name, NONE))
    return NONE


@methods(_TRAINER, "fit")
def _fit(vm: Machine, arguments: Arguments, site: Site) -> Value:
    trainer, module = receiver(arguments), arguments.get(1, "model")
    if not isinstance(module, Instance) or module.cls is None:
        return NONE
    on_cpu = getattr(trainer.get("accelerator"), "value", None) == "cpu"
    gpu = Device(ANY_GPU, GPU_CHOSEN.at(site))
    if not on_cpu:
        weights.move(vm, module, site, f"{_TRAINER}.fit", device=gpu)
    if trainer.get("precision") is not NONE:
        weights.move(vm, module, site, f"{_TRAINER}.fit", dtype=None)
    loader = arguments.get(2, "train_dataloaders") or arguments.get(None, "datamodule") or module
    if isinstance(loader, Instance) and loader.cls and loader.cls.member("train_dataloader"):
        if loader.cls.member("setup"):
            vm.call_method(loader, "setup", Arguments((Scalar("str"),)), site)
        loader = vm.call_method(loader, "train_dataloader", Arguments(), site)
    step = module.cls.member("training_step")
    batch = any_item(vm.iterate(loader, site))
    if isinstance(step, Function) and not isinstance(batch, Unknown):
        given = [module, batch if on_cpu else moved(batch, gpu), Scalar("int")]
        taken = Arguments(given[: len(step.node.parameters)])
        start_training(vm, module)
        outer = vm.context
        vm.context = outer._replace(module=module)
        vm.repeat(lambda: returned_loss(vm, vm.call(step, taken, site), site), loader, site)
        vm.context = outer
    return NONE
