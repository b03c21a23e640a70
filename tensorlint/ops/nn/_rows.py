"""Building blocks of `torch.nn` rows: names, operands and a layer's parameters."""

from __future__ import annotations

from collections.abc import Callable
from typing import NoReturn

from tensorlint.facts import shapes, sizes
from tensorlint.facts.devices import device_of
from tensorlint.facts.evidence import Basis, Evidence
from tensorlint.facts.failure import Failure, Fault
from tensorlint.facts.shapes import CONTIGUOUS, Shape, show
from tensorlint.facts.sizes import Size
from tensorlint.facts.tensor import Assumed, Kind, Tensor
from tensorlint.facts.values import NONE, Const, Unknown, Value
from tensorlint.ops.call import Call
from tensorlint.ops.facets import devices, dtypes, views
from tensorlint.ops.model import Op

FACTORY = "device=None, dtype=None"
INPUT = ("input",)
WEIGHTED = ("input", "weight", "bias")
BATCHED = Evidence(Basis.USUAL_CASE, "the input has a batch axis")
AFRESH = Assumed.DTYPE | Assumed.LAYOUT  # for a result with its weight's dtype and its own layout


def functional(*names: str) -> tuple[str, ...]:
    return tuple(f"torch.nn.functional.{name}" for name in names)


def layer(module: str, *names: str) -> tuple[str, ...]:
    """Every spelling of classes that are defined in `torch.nn.modules.<module>`."""
    homes = ("torch.nn", "torch.nn.modules", f"torch.nn.modules.{module}")
    return tuple(f"{home}.{name}" for name in names for home in homes)


def forward(
    key: str,
    result: Callable[[Call], Value],
    reads: tuple[str, ...] = INPUT,
    params: str = "input",
    settles: int = 0,
) -> Op:
    return Op(functional(key), params, result=result, reads=reads, settles=settles)


def optional(call: Call, name: str) -> Tensor | None:
    """An argument that is a torch tensor, or may be one."""
    tensor = call.tensor(name)
    return tensor if tensor and (tensor.kind is Kind.TORCH or tensor.kind is Kind.MAYBE) else None


def operand(call: Call, name: str = "input") -> Tensor:
    """A required tensor. Nothing is claimed about a call that passes anything else."""
    return optional(call, name) or Tensor(Kind.MAYBE)


def like(x: Tensor, shape: Shape, strides: shapes.Strides = CONTIGUOUS) -> Tensor:
    """New values with the dtype and device of `x`."""
    return Tensor(
        Kind.TORCH, x.dtype, x.device, None, shape, strides, None, x.assumed & Assumed.SHAPE
    )


def weighted(call: Call, x: Tensor, weight: Tensor, *others: Tensor | None) -> Tensor:
    """The result, still without a shape, of a product of `x` and `weight` that autocast lowers."""
    device = devices.common("linear", (x, weight, *others))
    dtype = dtypes.require_same((x, weight), call.modes, autocast=True)
    if weight.grad:
        dtypes.require_float(x)
    decider = x if weight.dtype is None else weight
    assumed = x.assumed & Assumed.SHAPE | decider.assumed & Assumed.DTYPE
    return Tensor(Kind.TORCH, dtype, device, None, (), CONTIGUOUS, None, assumed)


def size_at(x: Tensor, axis: int) -> Size:
    size = shapes.size_at(x.shape, axis)
    return sizes.fresh() if size is None else size


def reject(x: Tensor, expectation: str, *others: Tensor) -> NoReturn:
    detail = f"expects {expectation}, but gets {show(x.shape)}"
    raise Failure(Fault.SHAPE, detail, x, *others)


def require_rank(x: Tensor, least: int, most: int | None = None) -> None:
    rank = x.rank
    is_short = rank is not None and rank < least
    if is_short or (most is not None and shapes.least_rank(x.shape) > most):
        allowed = " or ".join(map(str, range(least, most + 1))) if most else f"at least {least}"
        reject(x, f"a tensor with {allowed} {'axis' if (most or least) == 1 else 'axes'}")


def _mismatch(found: Size, wanted: Size) -> bool:
    """Symbols count as positive, but code that builds an empty operand expects an empty batch."""
    is_empty_case = 0 in (found, wanted) and type(found) is not type(wanted)
    return not is_empty_case and sizes.differ(found, wanted)


def require_size(x: Tensor, axis: int, size: Size, noun: str, *others: Tensor) -> None:
    found = size_at(x, axis)
    if _mismatch(found, size):
        detail = f"expects {size} {noun}, but gets {found} in {show(x.shape)}"
        if str(size) == str(found):  # as `2 * n` and `n` are, where `n` has no name
            detail = f"expects another number of {noun} than it gets in {show(x.shape)}"
        raise Failure(Fault.SHAPE, detail, x, *others, assumed=x.shape_evidence)


def require_shape(x: Tensor, shape: tuple[Size, ...], role: str, *others: Tensor) -> None:
    fitted = shapes.with_rank(x.shape, None, len(shape))
    if fitted is None or any(map(_mismatch, map(shapes.extent, fitted[0]), shape)):
        reject(x, f"{role} of shape {show(shape)}", *others)


def batched(x: Tensor, rank: int) -> Tensor:
    """An input that has `rank` axes, or one fewer if it is known to lack the batch axis."""
    require_rank(x, rank - 1, rank)
    if x.rank is not None:
        return x
    fitted = views.with_rank(x, rank)
    if shapes.least_rank(x.shape) < rank:
        fitted.assumed |= BATCHED.of(Assumed.SHAPE)
    return fitted


def split_last(x: Tensor, count: int) -> tuple[Shape, tuple[Size, ...]]:
    """The leading axes, and the sizes of the last `count`."""
    require_rank(x, count)
    if not count:
        return x.shape, ()
    shape = (shapes.expose(x.shape, None, (-count,)) or (x.shape,))[0]
    return shape[:-count], tuple(map(shapes.extent, shape[-count:]))


def buffer(call: Call, shape: Shape) -> Tensor:
    """A tensor that a layer's constructor makes, following its `device` and `dtype`."""
    args, modes = call.args, call.modes
    dtype = modes.default_dtype if call.is_none("dtype") else dtypes.named(args["dtype"])
    device = modes.default_device if call.is_none("device") else device_of(args["device"])
    tensor = Tensor(Kind.TORCH, dtype, device, False, shape, CONTIGUOUS)
    tensor.leaf = True
    for value in args.values():
        if type(value) is Const and value.assumed:
            tensor.assumed = value.assumed.of(Assumed.SHAPE)
    return tensor


def parameter(call: Call, shape: Shape) -> Tensor:
    tensor = buffer(call, shape)
    tensor.grad = tensor.is_parameter = True
    return tensor


def bias(call: Call, weight: Value, shape: Shape) -> Value:
    """The bias that goes with `weight`, unless the `bias` argument switches it off."""
    if not isinstance(weight, Tensor):
        return weight
    return NONE if call.flag("bias") is False else weight.but(shape=shape)


def switched(call: Call, flag: str, make: Callable[[Call, Shape], Tensor], shape: Shape) -> Value:
    """State that exists only if an argument such as `affine` is true."""
    wanted = call.flag(flag)
    if wanted is None:
        return Unknown(f"depends on `{flag}`")
    return make(call, shape) if wanted else NONE
