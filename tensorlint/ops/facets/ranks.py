"""Whether a tensor of unknown rank may be a single number, going by what made it."""

from __future__ import annotations

from itertools import islice

from tensorlint import conventions
from tensorlint.facts.lineage import PARAMETER
from tensorlint.facts.tensor import Tensor
from tensorlint.facts.values import ShapeValue, Unknown, Value

# Hardly anybody asks these for a single number.
_MAKE_AXES = frozenset(
    {"zeros", "ones", "empty", "full", "rand", "randn", "randint", "normal", "uniform", "random"}
    | {"from_numpy", "expand", "repeat", "view", "reshape", "cat", "stack", "transpose"}
)
_KEEP_AXES = frozenset(
    {"cast", "clone", "contiguous", "detach", "add", "sub", "mul", "div", "neg", "pow", "tensor"}
    | {"exp", "log", "sqrt", "abs", "clamp", "lt", "le", "gt", "ge", "eq", "ne", "leaf", "floor"}
    | {"normal_", "uniform_", "bernoulli_", "bernoulli", "fill", "zero", "setitem"}
)
_FURTHEST_MAKER = 12


def is_made_with_axes(tensor: Tensor) -> bool:
    """`torch.ones(size)` and `from_numpy(data)` are; `torch.tensor(rate)` may be 0-dim."""
    pending = [tensor]
    for value in islice(pending, _FURTHEST_MAKER):
        origin = value.origin
        if origin is None or not value.shape:
            continue
        if origin.op == "from_numpy" and any(map(_is_wrapped, origin.inputs)):
            continue
        is_legacy = origin.op == "tensor" and origin.name.endswith("Tensor")  # it takes no number
        is_drawn = isinstance(origin.arguments.get("sample_shape"), ShapeValue)
        if is_legacy or is_drawn or origin.op in _MAKE_AXES:
            return True
        if origin.op == "tensor" and any(map(_is_named_as_several, origin.inputs)):
            return True
        if origin.op == PARAMETER and isinstance(value, Tensor) and value.on_accelerator:
            # `mask.type(torch.FloatTensor)` is meant as a cast; `rate.cpu()` is meant to move.
            return any(v.origin and v.origin.name == "torch.Tensor.type" for v in pending)
        if origin.op in _KEEP_AXES:
            pending += (each for each in origin.inputs if isinstance(each, Tensor))
    return False


def _is_named_as_several(data: Value) -> bool:
    return isinstance(data, Unknown) and conventions.SEVERAL.fits(data.name)


def _is_wrapped(array: Value) -> bool:
    """`from_numpy(np.array(rate))` is how a number gets there."""
    return array.origin is not None and array.origin.name in ("numpy.array", "numpy.asarray")
