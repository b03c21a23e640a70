"""Lightning: the trainer owns the device, the precision and the grad mode of each hook."""

from __future__ import annotations

from collections.abc import Mapping
from functools import partial
from typing import Any, NamedTuple

from tensorlint.events import Called, Returned
from tensorlint.facts.arguments import Arguments
from tensorlint.facts.devices import ANY_GPU, CPU, Device
from tensorlint.facts.dtypes import BFLOAT16, FLOAT16, FLOAT64, DType
from tensorlint.facts.evidence import Basis, Evidence
from tensorlint.facts.join import join_all
from tensorlint.facts.lineage import Site
from tensorlint.facts.objects import INITIALISED, Function, Instance
from tensorlint.facts.summary import Sketch, Summary
from tensorlint.facts.tensor import Kind, Tensor
from tensorlint.facts.values import (
    FALSE,
    NONE,
    TRUE,
    Const,
    Dict,
    Scalar,
    Seq,
    Unknown,
    Value,
    current,
)
from tensorlint.library import training, weights
from tensorlint.library.classes import HYPERPARAMETERS, LIGHTNING
from tensorlint.library.containers import any_item
from tensorlint.library.data import LOADER
from tensorlint.library.frameworks import _placement
from tensorlint.library.machine import (
    CONTRACTS,
    MODELS,
    Machine,
    Summaries,
    first,
    methods,
    new_object,
    properties,
    receiver,
)
from tensorlint.library.summaries import sketched
from tensorlint.ops.call import as_tensor

TRAINER = "lightning.Trainer"
_PRECISION = "<precision>"  # a slot of a trainer, and of the module that it has run
_PLACE = "<place>"  # a buffer that stands for `self.device`
_RUNS_ON = "<runs on>"  # the device of the trainer that a module was given to
_TRUE_PRECISIONS = {"16-true": FLOAT16, "bf16-true": BFLOAT16, "64": FLOAT64, "64-true": FLOAT64}

EVALUATION_STEPS = ("validation_step", "test_step", "predict_step")
STEPS = ("training_step", *EVALUATION_STEPS)
_EVALUATES = ("validation_", "test_", "predict_", "on_validation_", "on_test_", "on_predict_")
# For each hook that gets the batch on the device, its position after `self`.
_MODULE_BATCH = dict.fromkeys((*STEPS, "on_after_batch_transfer"), 0)
_CALLBACK_BATCH: dict[str, int] = {}
for _stage in ("train", "validation", "test", "predict"):
    _MODULE_BATCH |= {f"on_{_stage}_batch_start": 0, f"on_{_stage}_batch_end": 1}
    _CALLBACK_BATCH |= {f"on_{_stage}_batch_start": 2, f"on_{_stage}_batch_end": 3}
_BEFORE_TRANSFER = ("on_before_batch_transfer", "transfer_batch_to_device")
_BEFORE_PLACING = ("prepare_data", "setup", "configure_model")
_CHANGE_BATCH = (*_BEFORE_TRANSFER, "on_after_batch_transfer")
_EPOCH_ENDS = {
    "on_train_epoch_end": "training_step",
    "on_validation_epoch_end": "validation_step",
    "on_test_epoch_end": "test_step",
    # Before version 2 these got the steps' results.
    **{step.replace("_step", "_epoch_end"): step for step in STEPS[:3]},
}
_OFF_DEVICE = ("on_fit_end", "on_load_checkpoint", "on_exception")

_BATCH = Sketch(Evidence(Basis.FRAMEWORK, "Lightning has moved the batch to a GPU"), device=ANY_GPU)
_MODULE = Sketch(
    Evidence(Basis.FRAMEWORK, "Lightning has moved the module to a GPU"),
    device=ANY_GPU,
    is_model=True,
)
_LOADED = Sketch(Evidence(Basis.FRAMEWORK, "the batch is still on the CPU"), device="cpu")


class Precision(NamedTuple):
    modes: Mapping[str, Any]  # that steps run under
    casts: bool  # the weights, and the floats of each batch
    dtype: DType | None = None  # ... to this


def precision_of(holder: Instance) -> Precision:
    setting = holder.get(_PRECISION) or NONE
    text = str(setting.value) if isinstance(setting, Const) and not setting.assumed else ""
    if text in ("None", "32", "32-true"):
        return Precision({}, False)
    if text in _TRUE_PRECISIONS:
        return Precision({"default_dtype": None}, True, _TRUE_PRECISIONS[text])
    modes = _placement.mixed_precision(setting)
    return Precision(modes, modes is _placement.ANY_PRECISION)


@methods(TRAINER, "__init__")
def build_runner(vm: Machine, arguments: Arguments, site: Site) -> Value:
    """A `Trainer` or a `Fabric`."""
    runner, given = receiver(arguments), arguments.keywords
    accelerator = given.get("accelerator")
    on_cpu = isinstance(accelerator, Const) and accelerator.value == "cpu"
    on_cpu = on_cpu and not getattr(accelerator, "assumed", None)
    vm.heap.store(runner, "device", _placement.chosen_device("Lightning", site, on_cpu=on_cpu))
    is_open = arguments.more_keywords or "plugins" in given
    default = Unknown("a precision that is set elsewhere") if is_open else NONE
    vm.heap.store(runner, _PRECISION, given.get("precision", default))
    return NONE


@methods(LIGHTNING, "__init__")
def _build_module(vm: Machine, arguments: Arguments, site: Site) -> Value:
    module = receiver(arguments)
    vm.heap.store(module, INITIALISED, TRUE)
    weights.add_buffer(vm, module, _PLACE)
    vm.heap.store(module, _PLACE, Tensor(Kind.TORCH, None, CPU, False))
    return NONE


@properties(LIGHTNING, "device")
def _device(vm: Machine, arguments: Arguments, site: Site) -> Value:
    """It is the CPU until the trainer moves the module, so all through `__init__`."""
    return _device_of(receiver(arguments)) or Unknown("`device` is not known", name="device")


def _device_of(module: Instance) -> Device | None:
    place = module.get(_PLACE)
    return place.device if isinstance(place, Tensor) else weights.any_parameter(module).device


def device_of_part(module: Instance | None, part: Unknown) -> Device | None:
    """An unknown `self.net` moves with the module. Under Lightning no `DataParallel` wraps it."""
    if module is None or module.library != LIGHTNING:
        return None
    held = (*(cell.value for cell in module.slots.values()), *module.unknowns.values())
    is_part = any(value is not None and current(value) is part for value in held)
    return _device_of(module) if is_part else None


@methods(LIGHTNING, "manual_backward")
def _manual_backward(vm: Machine, arguments: Arguments, site: Site) -> Value:
    return training.backward(vm, arguments.without_first(), site)


@methods(LIGHTNING, "all_gather")
def all_gather(vm: Machine, arguments: Arguments, site: Site) -> Value:
    given = first(arguments.without_first(), "data")
    if not isinstance(given, Tensor) or given.kind is not Kind.TORCH:
        return Unknown("what the processes gather")  # numbers become tensors too
    result = _placement.gathered(given, f"{LIGHTNING}.all_gather", site, keeps_rank=False)
    is_kept = given.on_accelerator or not isinstance(result, Tensor)
    return result if is_kept else _placement.placed(result, None, f"{LIGHTNING}.all_gather", site)


@methods(LIGHTNING, "save_hyperparameters")
def _save_hyperparameters(vm: Machine, arguments: Arguments, site: Site) -> Value:
    module, caller = receiver(arguments), vm.context.function
    # Arguments choose what is saved, and those of a subclass's `__init__` take precedence.
    if caller is not None and caller.owner is module.cls and len(arguments.positional) == 1:
        names = [each.name for each in caller.node.parameters[1:] if "star" not in each.kind]
        saved = new_object(vm, HYPERPARAMETERS, {name: vm.variable(name) for name in names})
        vm.heap.store(module, "hparams", saved)
    return NONE


@methods(HYPERPARAMETERS, "update", "__setitem__")
def _change_hyperparameters(vm: Machine, arguments: Arguments, site: Site) -> Value:
    for cell in receiver(arguments).slots.values():
        vm.heap.write(cell, None)
    return NONE


for _name in ("log", "log_dict", "print"):
    MODELS[f"{LIGHTNING}.{_name}"] = training.keeps_facts


def _start_training(vm: Machine, module: Instance) -> None:
    """Lightning trains each part in the mode it was left in, and a new part is in training mode."""
    for member in weights.tree(module):
        if member.get("training") is None:
            vm.heap.store(member, "training", TRUE)


class _Stage(NamedTuple):
    name: str  # as in `on_train_start`
    step: str
    loader_hook: str
    position: int  # of the loader among the arguments
    keyword: str


_STAGES = {
    "fit": (
        _Stage("train", "training_step", "train_dataloader", 2, "train_dataloaders"),
        _Stage("validation", "validation_step", "val_dataloader", 3, "val_dataloaders"),
    ),
    "validate": (_Stage("validation", "validation_step", "val_dataloader", 2, "dataloaders"),),
    "test": (_Stage("test", "test_step", "test_dataloader", 2, "dataloaders"),),
    "predict": (_Stage("predict", "predict_step", "predict_dataloader", 2, "dataloaders"),),
}


def _run(vm: Machine, arguments: Arguments, site: Site, name: str) -> Value:
    trainer, module = receiver(arguments), arguments.get(1, "model")
    result, caller = Unknown(f"the result of `Trainer.{name}`"), f"{TRAINER}.{name}"
    if not isinstance(module, Instance) or not module.is_module:
        return result
    device, precision = _placement.device_in(trainer), precision_of(trainer)
    data = arguments.get(None, "datamodule") or arguments.get(2)
    owners = [holder for holder in dict.fromkeys((data, module)) if isinstance(holder, Instance)]
    for owner in owners:
        _call_hook(vm, owner, "setup", site, Scalar("str"))
    _call_hook(vm, module, "configure_model", site)
    vm.heap.store(module, _PRECISION, trainer.get(_PRECISION) or NONE)
    vm.heap.store(module, _RUNS_ON, device or NONE)
    weights.move(vm, module, site, caller, device=device)
    if precision.casts:
        weights.move(vm, module, site, caller, dtype=precision.dtype)
    if name == "fit":
        _call_hook(vm, module, "configure_optimizers", site)
        _call_hook(vm, module, "on_fit_start", site)
    for stage in _STAGES[name]:
        loader = arguments.get(stage.position, stage.keyword)
        maker = next((owner for owner in owners if _defines(owner, stage.loader_hook)), None)
        if maker is not None and loader in (None, maker):
            loader = vm.call_method(maker, stage.loader_hook, Arguments(), site)
        # Where hooks change the batch, the step is left to run by itself.
        if not any(_defines(owner, hook) for owner in owners for hook in _CHANGE_BATCH):
            _run_stage(vm, module, stage, loader or Unknown("a loader"), caller, site)
    weights.move(vm, module, site, caller, device=CPU)
    return result


def _defines(instance: Instance, name: str) -> bool:
    return instance.cls is not None and isinstance(instance.cls.member(name), Function)


def _call_hook(vm: Machine, owner: Instance, name: str, site: Site, *given: Value) -> None:
    hook = owner.cls and owner.cls.member(name)
    if isinstance(hook, Function) and len(hook.node.parameters) == len(given) + 1:
        vm.call(hook, Arguments((owner, *given)), site)


def _run_stage(
    vm: Machine, module: Instance, stage: _Stage, loader: Value, caller: str, site: Site
) -> None:
    step, precision = module.cls and module.cls.member(stage.step), precision_of(module)
    if not isinstance(step, Function):
        return
    is_loader = isinstance(loader, Instance) and loader.library == LOADER
    batch = any_item(vm.iterate(loader, site)) if is_loader else Unknown("an unseen loader's batch")
    if isinstance(batch, Unknown) and step.scope.source is site.source:
        return  # as an entry point of this file, it gets the facts of an ordinary argument
    batch = _placement.placed(batch, _device_of(module), caller, site)
    if precision.casts:
        batch = _placement.cast(batch, precision.dtype)
    given = [module, batch, Scalar("int"), Scalar("int")]
    taken = Arguments(given[: len(step.node.parameters)])
    trains, context, modes, mark = stage.name == "train", vm.context, vm.modes, vm.heap.mark()

    def run() -> None:
        outer, vm.modes = vm.modes, vm.modes._replace(**precision.modes)
        result = vm.call(step, taken, site)
        vm.modes = outer
        if trains:
            training.returned_loss(vm, result, site)

    vm.context = context._replace(module=module)
    if trains:
        _start_training(vm, module)
    else:
        vm.modes = modes._replace(grad=False)
        for member in weights.tree(module):
            vm.heap.store(member, "training", FALSE)
    _call_hook(vm, module, f"on_{stage.name}_start", site)
    _call_hook(vm, module, f"on_{stage.name}_epoch_start", site)
    vm.repeat(run, loader, site)
    _call_hook(vm, module, f"on_{stage.name}_epoch_end", site)
    if not trains:
        vm.heap.undo(mark)  # which restores each part's mode
    vm.context, vm.modes = context, modes


for _name in _STAGES:
    MODELS[f"{TRAINER}.{_name}"] = partial(_run, name=_name)


class _Hooks(Summaries):
    def of_entry(
        self, vm: Machine, function: Function, instance: Instance | None
    ) -> Summary | None:
        if instance is None or instance.cls is None:
            return None
        name = function.node.name
        evaluates = name.startswith(_EVALUATES) and not name.endswith(("loader", "zero_grad"))
        modes = {"grad": False} if evaluates else {}
        if instance.library == LIGHTNING:
            return _module_hook(vm, instance, function, modes)
        if name in EVALUATION_STEPS:  # its base is out of sight, or only borrows Lightning's names
            return Summary(modes=modes)
        if not name.startswith("on_") or name in _OFF_DEVICE or not _is_callback(instance):
            return None
        arguments: dict[str | int, Sketch] = {1: _MODULE}
        if name in _CALLBACK_BATCH:
            arguments[_CALLBACK_BATCH[name]] = _BATCH
        return Summary(arguments, modes=modes)


def _is_callback(instance: Instance) -> bool:
    bases = instance.cls.library_bases if instance.cls else ()
    return any(base.startswith(("lightning.Callback", "lightning.callbacks.")) for base in bases)


def _module_hook(
    vm: Machine, module: Instance, hook: Function, modes: dict[str, Any]
) -> Summary | None:
    name, site = hook.node.name, Site(hook.scope.source, hook.node, None)
    if name in _BEFORE_TRANSFER:
        return Summary({0: _LOADED})
    if name in _BEFORE_PLACING:
        weights.move(vm, module, site, f"{TRAINER}.fit", device=None)
        return None
    device = module.get(_RUNS_ON)
    is_hook = name in STEPS or (name.startswith("on_") and name not in _OFF_DEVICE)
    if is_hook and isinstance(device, Device):
        weights.move(vm, module, site, f"{TRAINER}.fit", device=device)
    if name in STEPS:
        modes = {**precision_of(module).modes, **modes}
    if name == "training_step":
        _start_training(vm, module)
    # A module that moves its own batches may leave any part behind.
    is_moved = device is not CPU and not _defines(module, "transfer_batch_to_device")
    arguments: dict[str | int, Sketch] = {}
    if (step := _EPOCH_ENDS.get(name)) is not None:
        returned = _recall_step(vm, module, step, site)
        arguments = {0: returned} if returned and not name.startswith("on_") else {}
    if name in _MODULE_BATCH and is_moved:
        arguments[_MODULE_BATCH[name]] = _BATCH
    if not arguments and not modes and name != "training_step":
        return None
    return Summary(arguments, modes=modes, returns_loss=name == "training_step")


def _recall_step(vm: Machine, module: Instance, name: str, site: Site) -> Sketch | None:
    """Fill the lists that a step has appended to, and give the list of its results."""
    step = module.cls and module.cls.member(name)
    why = Evidence(Basis.FRAMEWORK, f"this holds what `{name}` has put there")
    appended: dict[str, list[Value]] = {}
    results = []
    for event in vm.events:
        if event.context.entry is step and step is not None:
            if isinstance(event, Returned):
                results.append(event.value)
            elif isinstance(event, Called) and event.name == "?.append":
                target, *items = event.arguments.values()
                appended.setdefault(getattr(target, "name", ""), []).extend(items)
    for attribute, items in appended.items():
        held = module.get(attribute)
        if isinstance(held, Unknown) and (element := _sketch(join_all(items), why)):
            vm.heap.store(module, attribute, sketched(held, Sketch(why, element=element), site))
    # With several loaders the results are nested, and before version 2 `*_step_end` changed them.
    is_plain = isinstance(step, Function) and len(step.node.parameters) <= 3
    element = _sketch(join_all(results), why) if is_plain else None
    return Sketch(why, element=element) if element and not _defines(module, f"{name}_end") else None


def _sketch(value: Value | None, why: Evidence, depth: int = 0) -> Sketch | None:
    """Only where it is: Lightning detaches some of what it keeps."""
    if isinstance(value, Dict) and depth < 2:
        found = {str(key): _sketch(entry, why, depth + 1) for key, entry in value.entries.items()}
        return Sketch(why, entries={key: sketch for key, sketch in found.items() if sketch})
    if isinstance(value, Seq) and value.items is not None and depth < 2:
        return Sketch(why, items=tuple(_sketch(item, why, depth + 1) for item in value.items))
    tensor = as_tensor(value)
    if tensor is None or tensor.device is None or tensor.kind not in (Kind.TORCH, Kind.MAYBE):
        return None
    return Sketch(why, device=tensor.device.type)


CONTRACTS.append(_Hooks())
