"""TNS605 and TNS606: quantized tensors where they do not fit, and quantization that did nothing."""

from __future__ import annotations

import re
import sys
import traceback
from typing import NamedTuple

from torch import Tensor, nn

from runtime_guard._checks import source
from runtime_guard._checks.diagnosis import Diagnosis
from runtime_guard._checks.training.modes import Modes
from runtime_guard._core.call import Call
from runtime_guard._core.facts import dtype_name
from runtime_guard._core.records import facts_of
from runtime_guard._core.session import State
from runtime_guard._core.sites import OWNERS, USER
from runtime_guard._core.spot import Spot

KERNELS = "quantized::"

_PACKAGE = "torch.ao.quantization."
_QUANTIZED = ("torch.ao.nn.quantized", "torch.ao.nn.intrinsic.quantized", "torch.ao.nn.quantizable")
_CONVERTING = ("convert", "quantize", "quantize_qat", "quantize_dynamic")
_WANTS_QUANTIZED = r"Could not run|(?i:quantiz)"
_JOINING = ("add", "mul", "cat")
_TO_HOST = ("numpy", "__array__", "tolist")


class _Entry(NamedTuple):
    """The function of `torch.ao.quantization` that was called from outside it."""

    name: str
    is_in_place: bool


class _Conversions(State):
    def __init__(self) -> None:
        # Weights and ranges may yet be loaded into them.
        self.uncalibrated: dict[Spot, int] = {}

    def conclude(self) -> None:
        waiting, self.uncalibrated = self.uncalibrated, {}
        for spot, count in waiting.items():
            spot.report(
                "TNS606",
                f"none of this model's {count} observers has seen data, so every scale is 1",
                "run typical inputs through the model that `prepare` returned, then convert it",
            )


def diagnose(call: Call, error: Exception) -> Diagnosis | None:
    """The error's type and words vary with the op, so the operands decide."""
    if call.op.name.startswith(KERNELS):
        culprit = next((tensor for tensor in call.tensors if not tensor.is_quantized), None)
        if culprit is None or not re.search(_WANTS_QUANTIZED, str(error)):
            return None
        message = f"{call.op} takes a quantized tensor, but gets {dtype_name(culprit.dtype)}"
        hint = "pass the input through a `QuantStub` before `prepare`"
    else:
        culprit = next((tensor for tensor in call.tensors if tensor.is_quantized), None)
        if culprit is None or isinstance(error, IndexError):
            return None
        message = f"{call.op} cannot take a quantized {dtype_name(culprit.dtype)} tensor"
        hint = "call `.dequantize()` first, or put a `DeQuantStub` there"
        if call.op.family in _JOINING:
            hint = "use a `FloatFunctional` in the float model, or dequantize first"
        elif call.op.name in _TO_HOST:
            hint = "call `.int_repr()` for the codes, or `.dequantize()` for the values"
    facts = facts_of(culprit)
    return Diagnosis("TNS605", call.site, message, hint, facts.trail, facts)


def note_kernel(call: Call) -> None:
    if "pack" not in call.op.name:  # loading a state packs weights
        call.session.state(_Conversions).conclude()


def note_loading(call: Call) -> None:
    call.session.state(_Conversions).uncalibrated = {}


def after_preparing(call: Call, model: nn.Module) -> None:
    if (entry := _entry()) is not None and not _is_dropped(call, entry) and entry.name == "prepare":
        _set_calibrating(call, model, True)


def after_fusing(call: Call, model: nn.Module) -> None:
    if (entry := _entry()) is not None:
        _is_dropped(call, entry)


def before_converting(call: Call, model: nn.Module) -> None:
    entry = _entry()
    _set_calibrating(call, model, False)
    if entry is None or entry.name == "prepare_qat" or call.options.values is False:
        return
    lows = [
        low
        for name, member in model.named_modules()
        if "weight_fake_quant" not in name
        and isinstance(low := getattr(member, "min_val", None), Tensor)
    ]
    if lows and not any(low.isfinite().any() for low in lows):
        call.session.state(_Conversions).uncalibrated[call.spot()] = len(lows)


def after_converting(call: Call, model: nn.Module) -> None:
    if (entry := _entry()) is None or _is_dropped(call, entry) or entry.name not in _CONVERTING:
        return
    kinds = {kind for member in model.modules() for kind in type(member).__mro__}
    if not any(kind.__module__.startswith(_QUANTIZED) for kind in kinds):
        hint = "set `qconfig` and call `prepare` first"
        if entry.name == "quantize_dynamic":
            hint = "it replaces only the linear, recurrent and embedding layers inside a module"
        call.spot().report("TNS606", f"`{entry.name}` quantized no layer of this model", hint)


def _set_calibrating(call: Call, model: nn.Module, is_calibrating: bool) -> None:
    notes = call.session.state(Modes).modules
    for member in model.modules():
        notes[member].is_calibrating = is_calibrating


def _is_dropped(call: Call, entry: _Entry) -> bool:
    if entry.is_in_place or not source.is_discarded(call.site):
        return False
    message = f"`{entry.name}` works on a copy, and this drops it, so the model stays as it was"
    call.spot().report("TNS606", message, "assign the result, or pass `inplace=True`")
    return True


def _entry() -> _Entry | None:
    """None if a library made the call, which may try a conversion on any model."""
    entry = None
    for frame, _ in traceback.walk_stack(sys._getframe()):
        module = frame.f_globals.get("__name__", "")
        if module.startswith(_PACKAGE):
            entry = _Entry(frame.f_code.co_name, bool(frame.f_locals.get("inplace", True)))
        elif OWNERS[frame.f_code.co_filename] == USER:
            return entry
        elif not module.startswith(
            ("runtime_guard.", "torch.", "typing_extensions", "warnings", "_py")
        ):
            return None
    return None
