"""`nn.Module`'s own methods, the layers of the tables, and models whose code is not in sight."""

from __future__ import annotations

from typing import Any

from tensorlint import conventions
from tensorlint.events import Applied, Failed, Gap, Skipped
from tensorlint.facts import dtypes, shapes
from tensorlint.facts.arguments import Arguments
from tensorlint.facts.devices import CPU, CUDA, device_of, some_gpu
from tensorlint.facts.dtypes import DType
from tensorlint.facts.evidence import Assumptions, Basis, Evidence, usually
from tensorlint.facts.failure import Failure
from tensorlint.facts.lineage import UNKNOWN_MODEL, Cut, Origin, Site
from tensorlint.facts.objects import INITIALISED, Function, Instance
from tensorlint.facts.shapes import CONTIGUOUS
from tensorlint.facts.tensor import Assumed, Kind, Tensor, latent_tensor
from tensorlint.facts.values import (
    FALSE,
    NONE,
    TRUE,
    Const,
    Dict,
    External,
    Role,
    Scalar,
    Seq,
    Unknown,
    Value,
    tuple_of,
)
from tensorlint.library import weights
from tensorlint.library.classes import LAYER, MODULE, UNSEEN_MODEL
from tensorlint.library.machine import MODELS, Machine, Model, first, last, methods, receiver
from tensorlint.library.numbers import key_of, truth
from tensorlint.library.paths import Operands, follow_paths
from tensorlint.library.rows import (
    assume_if_conditional,
    newest,
    run_row,
    traced_values,
    unknown_result,
)
from tensorlint.library.unseen import input_failure, kept_facts
from tensorlint.mentions import file_names
from tensorlint.ops import tables
from tensorlint.ops.apply import size_evidence
from tensorlint.ops.call import Call, as_tensor
from tensorlint.ops.model import Layer
from tensorlint.ops.signature import bind

_HOOK, _PRE_HOOK = "<hook>", "<pre-hook>"  # the slots of a module's latest forward hooks
_PART_HOOK = "<hook of a part>"  # ... and of one that was put on some module inside it


@methods(MODULE, "__init__")
def initialise(vm: Machine, arguments: Arguments, site: Site) -> Value:
    vm.heap.store(receiver(arguments), INITIALISED, TRUE)
    return NONE


@methods(MODULE, "__call__")
def _call(vm: Machine, arguments: Arguments, site: Site) -> Value:
    module, given = receiver(arguments), arguments.without_first()
    if (before := module.get(_PRE_HOOK)) is not None:
        changed = vm.call(before, Arguments((module, tuple_of(*given.positional))), site)
        if changed is not NONE:
            items = changed.items if isinstance(changed, Seq) else None
            given = given._replace(positional=items or (changed,))
    outer = vm.context
    if module.cls is not None:
        vm.context = outer._replace(module=module)
    result = vm.call_method(module, "forward", given, site)
    vm.context = outer
    if (hook := module.get(_PART_HOOK)) is not None:
        _run_part_hook(vm, module, hook, site)
    hook = module.get(_HOOK)
    if hook is not None:
        replaced = vm.call(hook, Arguments((module, tuple_of(*given.positional), result)), site)
        if replaced is not NONE:
            return unknown_result("a hook may replace the output", [result], site)
    return result


def is_called_plainly(module: Instance) -> bool:
    """Whether calling it does no more than its `forward`."""
    has_own_call = module.cls is not None and module.cls.member("__call__") is not None
    has_hooks = any(module.get(slot) for slot in (_HOOK, _PRE_HOOK, _PART_HOOK))
    return module.is_module and not has_own_call and not has_hooks


def _output_evidence(site: Site) -> Assumptions:
    claim = "the model gives a contiguous tensor that trains its weights"
    return Evidence(Basis.UNSEEN_CODE, claim, site).of(Assumed.KIND | Assumed.GRAD | Assumed.LAYOUT)


def _run_part_hook(vm: Machine, module: Instance, hook: Value, site: Site) -> None:
    """Whichever layer it is on, that one's output is where the weights are, and trains them."""
    own = weights.any_parameter(module)
    grad = vm.modes.grad and (own.grad or None)
    output = Tensor(Kind.TORCH, None, own.device, grad, None, CONTIGUOUS)
    output.assumed = _output_evidence(site)
    output.origin = Origin(UNKNOWN_MODEL, UNSEEN_MODEL, site, (own,), {})
    inputs = Seq("tuple", None, output.but(grad=None, shape=shapes.unknown()))
    vm.call(hook, Arguments((_any_part(vm, module, site), inputs, output)), site)


def _hook_registrar(slot: str) -> Model:
    def register(vm: Machine, arguments: Arguments, site: Site) -> Value:
        module, hook = receiver(arguments), first(arguments.without_first(), "hook")
        vm.heap.store(module, slot, hook)
        if slot == _HOOK and module.part_of is not None:
            vm.heap.store(module.part_of, _PART_HOOK, hook)
        return Unknown("a hook's handle", Role.FOREIGN)

    return register


MODELS[f"{MODULE}.register_forward_hook"] = _hook_registrar(_HOOK)
MODELS[f"{MODULE}.register_forward_pre_hook"] = _hook_registrar(_PRE_HOOK)


@methods(MODULE, "to")
def _to(vm: Machine, arguments: Arguments, site: Site) -> Value:
    target: dict[str, Any] = {"device": None, "dtype": None} if arguments.more_keywords else {}
    given = [("", value) for value in arguments.positional[1:3]]
    for name, value in (*given, *arguments.keywords.items()):
        if name == "non_blocking" or (
            isinstance(value, Const) and isinstance(value.value, bool | None)
        ):
            continue
        name = name or (value.name if isinstance(value, Unknown) else "")
        if name == "memory_format":
            target["channels_last"] = getattr(value, "name", "") == "torch.channels_last"
        elif isinstance(value, DType) or conventions.DTYPE.fits(name):
            target["dtype"] = value if isinstance(value, DType) else None
        elif isinstance(value, Tensor):
            target.update(device=value.device, dtype=value.dtype)
        elif (
            conventions.SOME_DEVICE.fits(name) or not isinstance(value, Unknown) or device_of(value)
        ):
            target["device"] = assume_if_conditional(vm, device_of(value))
        else:
            target.update(device=None, dtype=None)
    weights.move(vm, receiver(arguments), site, f"{MODULE}.to", **target)
    return receiver(arguments)


def _mover(name: str, **target: Any) -> Model:
    def model(vm: Machine, arguments: Arguments, site: Site) -> Value:
        changes = dict(target)
        if "device" in changes:
            changes["device"] = assume_if_conditional(vm, changes["device"])
        weights.move(vm, receiver(arguments), site, f"{MODULE}.{name}", **changes)
        return receiver(arguments)

    return model


_MOVES: dict[str, dict[str, Any]] = {
    "cuda": {"device": CUDA},
    "cpu": {"device": CPU},
    "to_empty": {"device": None},
    "xpu": {"device": None},
    "type": {"device": None, "dtype": None},
    "half": {"dtype": dtypes.FLOAT16},
    "bfloat16": {"dtype": dtypes.BFLOAT16},
    "float": {"dtype": dtypes.FLOAT32},
    "double": {"dtype": dtypes.FLOAT64},
}
MODELS.update({f"{MODULE}.{name}": _mover(name, **target) for name, target in _MOVES.items()})


def _set_training(vm: Machine, module: Instance, mode: Value) -> Value:
    for member in weights.tree(module):
        vm.heap.store(member, "training", mode)
    return module


@methods(MODULE, "train")
def _train(vm: Machine, arguments: Arguments, site: Site) -> Value:
    return _set_training(vm, receiver(arguments), arguments.get(1, "mode") or TRUE)


@methods(MODULE, "eval")
def _eval(vm: Machine, arguments: Arguments, site: Site) -> Value:
    return _set_training(vm, receiver(arguments), FALSE)


@methods(MODULE, "requires_grad_")
def _requires_grad(vm: Machine, arguments: Arguments, site: Site) -> Value:
    grad = truth(arguments.get(1, "requires_grad") or TRUE)
    weights.sweep(vm, receiver(arguments), lambda tensor: {"grad": grad}, buffers=False)
    if not grad:
        weights.note_change(vm, receiver(arguments), "grad")
    return receiver(arguments)


def _each_parameter(arguments: Arguments, site: Site) -> Tensor:
    module = receiver(arguments)
    parameter = weights.any_parameter(module)
    if parameter.device is None and module.is_generic and module.cls is None:
        parameter.device = some_gpu(Basis.MODULE, "the model is on a GPU", site)
    return parameter


@methods(MODULE, "parameters")
def _parameters(vm: Machine, arguments: Arguments, site: Site) -> Value:
    return Seq("iterator", None, _each_parameter(arguments, site))


@methods(MODULE, "named_parameters")
def _named_parameters(vm: Machine, arguments: Arguments, site: Site) -> Value:
    return Seq("iterator", None, tuple_of(Scalar("str"), _each_parameter(arguments, site)))


def _any_part(vm: Machine, module: Instance, site: Site) -> Value:
    """Stands for some module inside, through which parameters may be frozen or moved."""
    part = Instance(None, MODULE)
    part.is_module = True
    part.part_of = module
    vm.heap.store(part, weights.WEIGHTS, weights.any_parameter(module, some=True))
    return part


@methods(MODULE, "modules", "children")
def _parts(vm: Machine, arguments: Arguments, site: Site) -> Value:
    return Seq("iterator", None, _any_part(vm, receiver(arguments), site))


@methods(MODULE, "named_modules", "named_children")
def _named_parts(vm: Machine, arguments: Arguments, site: Site) -> Value:
    return Seq("iterator", None, tuple_of(Scalar("str"), _any_part(vm, receiver(arguments), site)))


@methods(MODULE, "apply")
def _apply(vm: Machine, arguments: Arguments, site: Site) -> Value:
    visitor = arguments.get(1, "fn")
    while visitor is not None and not isinstance(visitor, Function) and hasattr(visitor, "callee"):
        visitor = visitor.callee
    changes = ("requires_grad", "requires_grad_", "half", "double", "float", "to", "eval")
    if isinstance(visitor, Function):
        names = {*visitor.node.mentions, *visitor.node.stored_attributes}
        if names.intersection(changes):
            weights.forget(vm, receiver(arguments))
    return receiver(arguments)


@methods(MODULE, "register_buffer")
def _register_buffer(vm: Machine, arguments: Arguments, site: Site) -> Value:
    module, name = receiver(arguments), key_of(arguments.get(1, "name") or NONE)
    if isinstance(name, str):
        weights.add_buffer(vm, module, name)
        value = arguments.get(2, "tensor") or NONE
        if isinstance(value, Unknown):
            given = usually(Assumed.KIND, "the buffer is not None").at(site)
            value = latent_tensor(value).but(kind=Kind.TORCH, assumed=given)
        vm.heap.store(module, name, value)
    return NONE


@methods(MODULE, "register_parameter", "add_module", "register_module")
def _register(vm: Machine, arguments: Arguments, site: Site) -> Value:
    module, name = receiver(arguments), key_of(arguments.get(1, "name") or NONE)
    value = last(arguments)
    vm.heap.store(
        module, name if isinstance(name, str) else f"<unnamed {len(module.slots)}>", value
    )
    return NONE


@methods(MODULE, "state_dict")
def _state_dict(vm: Machine, arguments: Arguments, site: Site) -> Value:
    own = weights.any_parameter(receiver(arguments))
    entry = Tensor(Kind.TORCH, None, own.device, False)
    if truth(arguments.keywords.get("keep_vars", FALSE)) is False:
        entry.origin = Origin("detach", f"{MODULE}.state_dict", site, (own,), {}, Cut.DETACH)
    else:
        entry.grad = None
    return Dict({}, entry)


@methods(MODULE, "load_state_dict")
def _load_state_dict(vm: Machine, arguments: Arguments, site: Site) -> Value:
    if truth(arguments.keywords.get("assign", FALSE)) is not False:  # it keeps the given tensors
        weights.move(
            vm, receiver(arguments), site, f"{MODULE}.load_state_dict", device=None, dtype=None
        )
    return _keeps_facts(vm, arguments, site)


@methods(MODULE, "zero_grad", "share_memory", "reset_parameters", "compile")
def _keeps_facts(vm: Machine, arguments: Arguments, site: Site) -> Value:
    return Unknown("the result of a module's method", Role.FOREIGN)


@methods(LAYER, "__init__")
def _build_layer(vm: Machine, arguments: Arguments, site: Site) -> Value:
    module = receiver(arguments)
    vm.heap.store(module, INITIALISED, TRUE)
    vm.note_work()
    layer = tables.find(module.library)
    args = bind(layer.params, arguments.without_first()) if isinstance(layer, Layer) else None
    if args is None or not isinstance(layer, Layer):
        return NONE
    args = {name: newest(value) for name, value in args.items()}
    try:
        state = layer.state(Call(module.library, args, vm.modes)) if layer.state else {}
    except Failure:
        return NONE
    sized = size_evidence(*args.values())
    for name, value in {**args, **state}.items():
        if isinstance(value, Tensor):
            if value.origin is None:
                value.origin = Origin("layer", module.library, site, (), args)
            if sized is not None:
                value.assumed |= sized.of(Assumed.SHAPE)
            if not value.is_parameter:
                weights.add_buffer(vm, module, name)
        vm.heap.store(module, name, value)
    vm.heap.store(module, LAYER, External(module.library))
    return NONE


@methods(LAYER, "forward", "_conv_forward")
def _run_layer(vm: Machine, arguments: Arguments, site: Site) -> Value:
    module, given = receiver(arguments), arguments.without_first()
    layer = tables.find(module.library)
    result = None
    if isinstance(layer, Layer) and module.get(LAYER) is not None:
        state = {name: cell.value or NONE for name, cell in module.slots.items() if name[0] != "<"}
        if module.get("training") is None:
            state["training"] = Scalar("bool")
        result = run_row(vm, layer.forward, module.library, given, site, layer=module, state=state)
    if result is None:
        vm.events.append(Skipped(site, vm.context, "forward", given, Gap.NOT_MODELLED))
    return result or unknown_result("a layer given unusual arguments", given.values(), site)


@methods(UNSEEN_MODEL, "forward")
def _run_unseen(vm: Machine, arguments: Arguments, site: Site) -> Value:
    given = arguments.without_first()
    head = newest(next(iter(given.values()), given.spread or NONE))
    return run_unseen(vm, receiver(arguments), head, given, site)


def run_unseen(vm: Machine, module: Instance, head: Value, given: Arguments, site: Site) -> Value:
    """`head` is the argument that meets the weights first."""
    own = module.get(weights.WEIGHTS)
    values = [newest(value) for value in given.values()]
    if not isinstance(own, Tensor):
        return unknown_result("the output of an unknown model", values, site)
    if isinstance(head, Tensor) and head.kind not in (Kind.TORCH, Kind.MAYBE):
        return unknown_result("the output of something that takes arrays", values, site)
    args = {"input": head, "weight": own}
    accepted = None if vm.record is None else vm.record.accepted(site, given, head)

    def run(chosen: Operands) -> Applied | Failed:
        event = site, vm.context, vm.modes, "model", UNSEEN_MODEL, chosen, given
        head, weight = chosen["input"], as_tensor(chosen["weight"]) or own
        tensor = as_tensor(head)
        failure = None if tensor is None else input_failure(vm, tensor, weight, accepted)
        if failure is not None:
            return Failed(*event, failure, unknown_result("the model fails", values, site), module)
        used = [weight if tensor is own else tensor for tensor in weights.parameters(module)]
        sources = [*used, *traced_values([head, *(v for v in values if v is not args["input"])])]
        return Applied(*event, _unseen_output(vm, chosen, weight, sources, site), None, module)

    vm.events.append(event := run(args))
    if isinstance(event, Applied):
        follow_paths(vm, args, event.result, run)
        _follow_input(vm, own, head, site)
    return event.result


def _follow_input(vm: Machine, own: Tensor, head: Value, site: Site) -> None:
    """A model that is given an input which the code has put on a GPU is there too."""
    device = head.device if isinstance(head, Tensor) and own.device is None else None
    if device is not None and not device.is_cpu and device.assumed:
        if device.assumed.basis in (Basis.GPU_CHOICE, Basis.NAME):
            gpu = some_gpu(Basis.AUTHOR, "the model is on a GPU, like its input here", site)
            vm.heap.replace(own, own.but(device=gpu))


def _unseen_output(
    vm: Machine, args: Operands, own: Tensor, sources: list[Value], site: Site
) -> Tensor:
    head = args["input"]
    result = Tensor(
        Kind.TORCH, None, own.device, strides=CONTIGUOUS, assumed=_output_evidence(site)
    )
    if own.device is None:
        # A wrapper such as `DataParallel` takes its input from the CPU too.
        result.device = kept_facts(vm, [head], site).device
        if (
            isinstance(head, Tensor)
            and head.device
            and (head.on_accelerator or not head.device.assumed)
        ):
            result.device = head.device
        is_given = isinstance(head, Unknown) and head.role is Role.ARGUMENT
        is_unplaced = result.device is None and not ((data := as_tensor(head)) and data.device)
        is_unplaced = is_unplaced and not vm.runs_on_host()
        if is_unplaced and (is_given or _uses_gpus(site)):
            result.device = some_gpu(Basis.MODULE, "this model runs on a GPU", site)
    needs = {source.grad if isinstance(source, Tensor) else None for source in sources}
    result.grad = True if True in needs else None if None in needs else False
    if vm.modes.grad is not True and result.grad is not False:
        result.grad = vm.modes.grad
    cut = Cut.NO_GRAD if vm.modes.grad is False else None
    result.origin = Origin(UNKNOWN_MODEL, UNSEEN_MODEL, site, tuple(sources), args, cut)
    return result


def _uses_gpus(site: Site) -> bool:
    return not file_names(site.source).isdisjoint(("cuda", "device"))
