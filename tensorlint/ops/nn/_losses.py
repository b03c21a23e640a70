"""What all losses share: the reduction, and a class that mirrors the function."""

from __future__ import annotations

from collections.abc import Callable, Mapping

from tensorlint.facts import shapes
from tensorlint.facts.dtypes import DType
from tensorlint.facts.shapes import CONTIGUOUS, Shape
from tensorlint.facts.tensor import Kind, Tensor
from tensorlint.facts.values import Value
from tensorlint.ops.call import Call
from tensorlint.ops.facets import devices, dtypes
from tensorlint.ops.model import Layer, Op
from tensorlint.ops.nn._rows import forward, functional, layer

LEGACY = "size_average=None, reduce=None, reduction='mean'"
_WEIGHTS = ("weight", "pos_weight")


def loss(call: Call, dtype: DType | None, unreduced: Shape, *operands: Tensor) -> Tensor:
    """The result of a loss whose terms have the shape `unreduced`."""
    device = devices.common("mse_loss", operands)
    dtype = dtypes.autocast_float32(dtype, next(iter(operands), None), call.modes, on_cpu=True)
    if call.is_none("size_average") and call.is_none("reduce"):
        reduction = call.text("reduction")
        is_reduced = None if reduction is None else reduction != "none"
    else:
        is_reduced = call.is_none("reduce") or call.flag("reduce")
    if is_reduced:
        return Tensor(Kind.TORCH, dtype, device, shape=(), strides=CONTIGUOUS)
    if is_reduced is None:
        return Tensor(Kind.TORCH, dtype, device, shape=shapes.unknown())
    is_dense = all(tensor.strides is CONTIGUOUS for tensor in operands)
    strides = CONTIGUOUS if is_dense else None
    return Tensor(Kind.TORCH, dtype, device, shape=unreduced, strides=strides)


def _buffers(call: Call) -> Mapping[str, Value]:
    return {name: call.args[name] for name in _WEIGHTS if name in call.args}


def criterion(
    key: str,
    name: str,
    result: Callable[[Call], Value],
    options: str,
    sample: str,
    *settings: str,
    operands: str = "input, target",
    only_selects: bool = False,
) -> tuple[Op, Layer]:
    """A loss function and its class. `settings` are sample values of the `options`.

    With `only_selects`, the target picks between terms, and gets no gradient.
    """
    reads = (*operands.split(", ")[: -1 if only_selects else None], *_WEIGHTS)
    settings = ("", "reduction='none'", *settings)
    uses = tuple(f"{sample}, {setting}" for setting in settings)
    return (
        Op(functional(key), f"{operands}, {options}", result=result, reads=reads, samples=uses),
        Layer(
            layer("loss", name),
            options,
            forward(key, result, reads, operands),
            _buffers,
            tuple((setting, sample) for setting in settings),
        ),
    )
