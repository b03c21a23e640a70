"""torch's global switches: grad mode, autocast, default dtype, and which devices there are."""

from __future__ import annotations

from tensorlint.facts.arguments import Arguments
from tensorlint.facts.devices import ANY_GPU, GPU_CHOSEN, Device, device_of
from tensorlint.facts.dtypes import BFLOAT16, FLOAT16, FLOAT32, FLOAT64, DType
from tensorlint.facts.lineage import Site
from tensorlint.facts.objects import ModeSwitch
from tensorlint.facts.values import FALSE, NONE, TRUE, Const, External, Scalar, Unknown, Value
from tensorlint.library.machine import MODELS, Machine, Model, first, models
from tensorlint.library.numbers import truth
from tensorlint.library.rows import assume_if_conditional

UNKNOWN_SWITCH = ModeSwitch(grad=None, autocast=None, autocast_dtype=None)


class GradSetting(ModeSwitch):
    """`set_grad_enabled(...)`, which takes effect even when it is only called."""


@models("torch.no_grad")
def _no_grad(vm: Machine, arguments: Arguments, site: Site) -> Value:
    return ModeSwitch(grad=False)


@models("torch.enable_grad")
def _enable_grad(vm: Machine, arguments: Arguments, site: Site) -> Value:
    return ModeSwitch(grad=True)


@models("torch.inference_mode")
def _inference_mode(vm: Machine, arguments: Arguments, site: Site) -> Value:
    on = truth(arguments.get(0, "mode") or TRUE)
    return ModeSwitch(grad=None if on is None else not on)


@models("torch.set_grad_enabled")
def _set_grad_enabled(vm: Machine, arguments: Arguments, site: Site) -> Value:
    return GradSetting(grad=truth(first(arguments, "mode")))


@models("torch.is_grad_enabled")
def _is_grad_enabled(vm: Machine, arguments: Arguments, site: Site) -> Value:
    known = vm.modes.grad is not None and vm.context.entry is None
    return Const(vm.modes.grad) if known else Scalar("bool")


def _autocast(device: str | None, enabled: Value | None, dtype: Value | None) -> ModeSwitch:
    on = truth(enabled or TRUE)
    if dtype is None or (isinstance(dtype, Const) and dtype.value is None):
        dtype = None if device is None else BFLOAT16 if device == "cpu" else FLOAT16
    chosen = dtype if isinstance(dtype, DType) else None
    if chosen is FLOAT32:
        on = False if device == "cpu" else on and None  # CUDA then casts operands to float32
    return ModeSwitch(autocast=on, autocast_dtype=chosen, autocast_device=device)


@models("torch.autocast", "torch.amp.autocast")
def _device_autocast(vm: Machine, arguments: Arguments, site: Site) -> Value:
    device = device_of(first(arguments, "device_type"))
    kind = None if device is None or device.type == ANY_GPU else device.type
    if arguments.more_keywords:
        return ModeSwitch(autocast=None, autocast_dtype=None, autocast_device=kind)
    return _autocast(kind, arguments.get(2, "enabled"), arguments.get(1, "dtype"))


def _autocast_on(device: str) -> Model:
    return lambda vm, arguments, site: _autocast(
        device, arguments.get(0, "enabled"), arguments.get(1, "dtype")
    )


MODELS.update({f"torch.{name}.amp.autocast": _autocast_on(name) for name in ("cuda", "cpu")})


@models("contextlib.nullcontext", "contextlib.suppress")
def _no_change(vm: Machine, arguments: Arguments, site: Site) -> Value:
    return ModeSwitch()


@models("torch.set_default_dtype")
def _set_default_dtype(vm: Machine, arguments: Arguments, site: Site) -> Value:
    dtype = first(arguments)
    vm.modes = vm.modes._replace(default_dtype=dtype if isinstance(dtype, DType) else None)
    return NONE


@models("torch.get_default_dtype")
def _get_default_dtype(vm: Machine, arguments: Arguments, site: Site) -> Value:
    known = vm.modes.default_dtype if vm.context.entry is None else None
    return known or Unknown("the default dtype", name="dtype")


@models("torch.set_default_device")
def _set_default_device(vm: Machine, arguments: Arguments, site: Site) -> Value:
    device = assume_if_conditional(vm, device_of(first(arguments)))
    vm.modes = vm.modes._replace(default_device=device)
    return NONE


@models("torch.set_default_tensor_type")
def _set_default_tensor_type(vm: Machine, arguments: Arguments, site: Site) -> Value:
    given = first(arguments)
    name = given.name if isinstance(given, External) else str(getattr(given, "value", ""))
    dtype = FLOAT64 if "Double" in name else FLOAT32 if "Float" in name else None
    device = vm.modes.default_device if dtype and "cuda" not in name else None
    vm.modes = vm.modes._replace(default_dtype=dtype, default_device=device)
    return NONE


@models("torch.device")
def _device(vm: Machine, arguments: Arguments, site: Site) -> Value:
    given = first(arguments, "type")
    if isinstance(given, Unknown) and given.name == "t.device":
        return given
    device = assume_if_conditional(vm, device_of(given))
    return device.at(site) if device else Device(ANY_GPU, GPU_CHOSEN.at(site))


@models(
    "torch.cuda.is_available", "torch.backends.mps.is_available", "torch.accelerator.is_available"
)
def _is_available(vm: Machine, arguments: Arguments, site: Site) -> Value:
    return Const(True, GPU_CHOSEN.at(site))


@models("torch.cuda.current_device")
def _current_device(vm: Machine, arguments: Arguments, site: Site) -> Value:
    return Device(ANY_GPU, GPU_CHOSEN.at(site))


@models("torch.cuda.device_count", "torch.distributed.get_rank", "torch.distributed.get_world_size")
def _count(vm: Machine, arguments: Arguments, site: Site) -> Value:
    return Scalar("int")


@models("torch.jit.is_tracing", "torch.onnx.is_in_onnx_export", "torchvision._is_tracing")
def _is_exporting(vm: Machine, arguments: Arguments, site: Site) -> Value:
    return FALSE  # an export runs on arguments of its own, not on the script's
