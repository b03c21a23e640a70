"""The result of an elementwise op, and the rows for its in-place form."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from tensorlint.facts import shapes
from tensorlint.facts.devices import CPU
from tensorlint.facts.dtypes import FLOAT64, DType
from tensorlint.facts.evidence import usually
from tensorlint.facts.failure import Failure, Fault
from tensorlint.facts.shapes import Gap, Shape
from tensorlint.facts.tensor import Assumed, Bounds, Kind, Tensor
from tensorlint.facts.values import Value
from tensorlint.ops.call import Call
from tensorlint.ops.facets import bounds, conversion, devices, dtypes, layouts
from tensorlint.ops.facets import shapes as shaping
from tensorlint.ops.facets.ranks import is_made_with_axes
from tensorlint.ops.model import Op
from tensorlint.ops.tensor._rows import INPUT, method, written

Compute = Callable[[Call], Tensor]

_TORCH_KINDS = (Kind.TORCH, Kind.MAYBE)


def elementwise(
    call: Call, names: Sequence[str], dtype: DType | None, limits: Bounds | None = None
) -> Tensor:
    operands = [tensor for name in names if (tensor := call.tensor(name))]
    device = devices.common(call.name, operands)
    result = Tensor(Kind.TORCH, dtype, device, shape=(), bounds=bounds.stored(limits, dtype))
    shaped = [tensor for tensor in operands if not _is_shapeless(tensor.shape)]
    if shaped and len(shaped) < len(operands) and _is_whole_batch(shaped[0].shape):
        result.assumed = usually(Assumed.SHAPE, "the operand of unknown shape adds no axis")
        operands = shaped if shaped[0] is operands[0] else operands
        result.shape = shaping.broadcast_all(shaped)
    else:
        result.shape = shaping.broadcast_all(operands)
    result.strides = layouts.elementwise(result.shape, operands)
    if dtype is None and any(map(_is_double_with_axes, operands)):
        result.dtype = FLOAT64
        result.assumed |= usually(Assumed.DTYPE, "the operand of unknown dtype is not complex")
    return result


def _is_double_with_axes(tensor: Tensor) -> bool:
    """It wins over any real type, as a 0-dim one does not."""
    if tensor.dtype is not FLOAT64 or tensor.kind is not Kind.TORCH:
        return False
    return shapes.least_rank(tensor.shape) > 0 or is_made_with_axes(tensor)


def _is_shapeless(shape: Shape) -> bool:
    return len(shape) == 1 and isinstance(shape[0], Gap)


def _is_whole_batch(shape: Shape) -> bool:
    """Whether this is so plainly an activation that an unknown operand will not add axes to it."""
    rank = shapes.rank(shape) or 0
    return 1 not in shape and (rank > 3 or (rank == 3 and not isinstance(shape[0], int)))


def array_operand(call: Call) -> Tensor | None:
    """The operand that is surely an array, not a NumPy scalar: NumPy then does the work."""
    for name in ("input", "other"):
        value = call.args.get(name)
        is_foreign = isinstance(value, Tensor) and value.kind not in _TORCH_KINDS
        if is_foreign and isinstance(value, Tensor) and shapes.least_rank(value.shape):
            return value
    return None


def through_numpy(call: Call, shape: Shape | None) -> Tensor:
    """`tensor * array` converts the tensor, and wraps NumPy's answer."""
    types = set()
    for name in ("input", "other"):
        conversion.require_convertible(call.args[name], call.modes)
        types.add(dtypes.same_as(name)(call))
    floats = [dtype for dtype in types if dtype and dtype.is_float]
    is_real = all(dtype and dtype.category != "complex" for dtype in types)
    dtype = FLOAT64 if FLOAT64 in floats and is_real else None
    return Tensor(Kind.TORCH, floats[0] if floats and len(types) == 1 else dtype, CPU, shape=shape)


def in_place(
    names: str,
    params: str,
    key: str,
    compute: Compute,
    samples: tuple[str, ...],
    operator: str = "",
) -> Op:
    is_logical = key.startswith("logical")  # autograd takes no notice of these

    def result(call: Call) -> Value:
        value = compute(call)
        target = call.args["input"]
        if not call.name.endswith("__"):
            target = call.tensor("input") or target
        if not isinstance(target, Tensor) or array_operand(call):
            return value  # `total += x`, where `total` may be a number, only rebinds the name
        if target.kind is not Kind.TORCH and call.name.endswith("__"):
            return value
        for other in call.args.values():
            if isinstance(other, Tensor) and other is not target:
                shaping.require_fits(other, target.shape, target)
                if other.on_accelerator and other.kind is Kind.TORCH:
                    devices.common(call.name, (target, other), written=target)
        have, need = target.dtype, value.dtype
        if have and need and dtypes.level(need) > dtypes.level(have):
            raise Failure(Fault.DTYPE, f"cannot store its {need} result in {have}", target)
        if is_logical:
            return target.but(bounds=None)
        return written(target, call, value.bounds)

    spellings = " ".join(f"{name}_" for name in names.split())
    return Op(
        method(f"{spellings} {operator}"),
        params,
        key=key,
        result=result,
        reads=INPUT if is_logical else None,
        mutates="input",
        samples=samples,
    )
