"""Running an op once more, with what is usual in place of what is not known of an operand.

The facts of the run stay as they are, so a wrong guess reaches no further than that one op.
"""

from __future__ import annotations

from collections.abc import Callable

from tensorlint import conventions
from tensorlint.events import Applied, Failed, Supposed
from tensorlint.facts.devices import CPU, Device, some_gpu
from tensorlint.facts.dtypes import BOOL, FLOAT32, FLOAT64, INT64
from tensorlint.facts.evidence import Basis, Evidence
from tensorlint.facts.tensor import Assumed, Kind, Tensor, latent_tensor
from tensorlint.facts.values import Role, Seq, Unknown, Value
from tensorlint.library.machine import Machine
from tensorlint.library.paths import Operands
from tensorlint.mentions import file_names, names_only_cpu

_GPU_WORDS = ("cuda", "device", "_device")
_ODD = (FLOAT64, INT64, BOOL)
_PRODUCTS = frozenset({"matmul", "bmm", "mm", "einsum"})
_FILTERS = frozenset({"conv1d", "conv2d", "conv3d", "linear", "grid_sample"})
# For each loss, the argument that must have the dtype of the prediction.
_LOSSES = {"cross_entropy": "weight", "nll_loss": "weight", "binary_cross_entropy": "target"}
_TAKE_NO_NUMBERS = _PRODUCTS | _FILTERS | {"cat", "stack"}


def suppose(vm: Machine, event: Applied, run: Callable[[Operands], Applied | Failed]) -> None:
    made, context = event.result.origin, event.context
    if made is None or context.function is None or context.sample_call is not None:
        return
    if len(made.inputs) < 2 and event.key != "numpy":
        return
    usual = _on_gpu(event, made.inputs) or _in_float32(event, made.inputs)

    def filled(value: Value) -> Value:
        if isinstance(value, Seq) and value.items is not None:
            return Seq(value.type, tuple(map(filled, value.items)))
        return usual.get(value, value)

    if any(each.on_accelerator for each in usual.values()) and vm.runs_on_host():
        return
    if usual and isinstance(outcome := run({k: filled(v) for k, v in event.args.items()}), Failed):
        vm.events.append(Supposed(event.site, context, outcome, event))


def _on_gpu(event: Applied, inputs: tuple[Value, ...]) -> dict[Value, Tensor]:
    """Beside a tensor on the CPU, or on the way to NumPy."""
    if event.key != "numpy" and not any(getattr(value, "device", None) is CPU for value in inputs):
        return {}
    unplaced = {v: tensor for v, tensor in _tensors(event, inputs) if tensor.device is None}
    if not unplaced or (gpu := _gpu_in_use(event)) is None:
        return {}
    return {value: tensor.but(device=gpu, alternatives=()) for value, tensor in unplaced.items()}


def _in_float32(event: Applied, inputs: tuple[Value, ...]) -> dict[Value, Tensor]:
    """Beside float64, integers or a mask, in an op that does not promote."""
    beside: tuple[Value | None, ...] = inputs
    if event.key in _LOSSES:
        inputs, beside = (event.args["input"],), (event.args.get(_LOSSES[event.key]),)
    elif event.key not in _FILTERS and event.key not in _PRODUCTS:
        return {}
    odd = [each for each in beside if isinstance(each, Tensor) and each.dtype in _ODD]
    if event.key in _PRODUCTS and not event.context.module:  # others multiply such types too
        odd = [each for each in odd if each.dtype is BOOL or _is_integer_on_gpu(each)]
    if not odd:
        return {}
    why = Evidence(Basis.ARGUMENT, "the other operand is float32", event.site).of(Assumed.DTYPE)
    return {
        value: tensor.but(dtype=FLOAT32, assumed=why | tensor.assumed, alternatives=())
        for value, tensor in _tensors(event, inputs)
        if tensor.dtype is None and event.modes.default_dtype is FLOAT32
    }


def _is_integer_on_gpu(tensor: Tensor) -> bool:
    """CUDA has no product of integers."""
    return tensor.dtype is INT64 and tensor.on_accelerator


def _tensors(event: Applied, inputs: tuple[Value, ...]) -> list[tuple[Value, Tensor]]:
    """The operands that are more than a number, each with its facts as a tensor."""
    found: list[tuple[Value, Tensor]] = []
    for value in inputs:
        if isinstance(value, Tensor):
            if value.kind in (Kind.TORCH, Kind.MAYBE) and value.rank != 0:
                found.append((value, value))
        elif isinstance(value, Unknown) and value.role is not Role.FOREIGN:
            if event.key in _TAKE_NO_NUMBERS or event.key == "numpy":
                found.append((value, latent_tensor(value)))
    return found


def _gpu_in_use(event: Applied) -> Device | None:
    function, module, site = event.context.function, event.context.module, event.site
    if function is None or function.node.name == "__init__":
        return None
    if module is not None and conventions.is_in_data_folder(site.source.path):
        return None
    entry = event.context.entry
    if module is not None and "forward" in (function.node.name, entry and entry.node.name):
        return some_gpu(Basis.MODULE, "the module runs on a GPU", site)
    if file_names(site.source).isdisjoint(_GPU_WORDS) or conventions.is_test_file(site.source.path):
        return None
    if names_only_cpu(site.source):
        return None
    if function.owner and conventions.DATA_SET_CLASS.fits_any(function.owner.library_bases):
        return None
    if function.owner and conventions.PROCESSOR.fits(function.owner.node.name):
        return None
    is_own = any(word in function.node.mentions for word in _GPU_WORDS)
    if not is_own and module is None and conventions.is_about_data(site.source.path):
        return None
    return some_gpu(Basis.AUTHOR, "this tensor is on the GPU that its file uses", site)
