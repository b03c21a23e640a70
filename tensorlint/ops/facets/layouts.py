"""Strides of new tensors. The stride of an axis of size 1 means nothing, and is never relied on."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from math import prod

from tensorlint.facts import shapes
from tensorlint.facts.evidence import UNRELATED_SIZES
from tensorlint.facts.failure import Failure, Fault
from tensorlint.facts.shapes import CONTIGUOUS, Gap, Shape, Strides
from tensorlint.facts.sizes import Size
from tensorlint.facts.tensor import Tensor
from tensorlint.facts.values import External
from tensorlint.ops.call import Call

Facet = Callable[[Call, Shape], Strides]

_TYPICAL_SIZE = 4099
_CHANNELS_LAST_RANKS = {"torch.channels_last": 4, "torch.channels_last_3d": 5}


def magnitude(size: Size) -> int:
    """The value if every unknown were large, which is enough to put strides in order."""
    if isinstance(size, int):
        return size
    return sum(factor * prod(_TYPICAL_SIZE for _ in atoms) for atoms, factor in size.terms)


def dense(shape: Shape, order: Sequence[int]) -> tuple[Size, ...] | None:
    """Strides without holes; `order` lists the axes from the outermost in memory."""
    strides: list[Size] = [1] * len(shape)
    step: Size = 1
    for at in reversed(order):
        strides[at] = step
        size = shapes.extent(shape[at]) or 1
        step = step * size
        is_long = not isinstance(size, int) and not isinstance(strides[at], int)
        if (
            is_long
            and at != order[0]
            and magnitude(step) != magnitude(strides[at]) * magnitude(size)
        ):
            return None  # the product outgrew what a symbolic size can hold
    return tuple(strides)


def spelled(shape: Shape, strides: Strides) -> tuple[Size, ...] | None:
    return dense(shape, range(len(shape))) if isinstance(strides, shapes.Layout) else strides


def simplified(shape: Shape, strides: Sequence[Size] | None) -> Strides:
    """`CONTIGUOUS` where these strides amount to it."""
    if strides is None:
        return None
    step: Size = 1
    for axis, stride in zip(reversed(shape), reversed(strides), strict=True):
        if axis != 1:
            if stride != step:
                return CONTIGUOUS if 0 in shape else tuple(strides)
            step = step * shapes.extent(axis)
    return CONTIGUOUS


def channels_last(shape: Shape) -> Strides:
    if shapes.rank(shape) not in (3, 4, 5):
        return None
    return simplified(shape, dense(shape, (0, *range(2, len(shape)), 1)))


def is_channels_last(tensor: Tensor) -> bool | None:
    """Whether ops such as conv would choose channels-last for this input."""
    shape, strides = tensor.shape, tensor.strides
    if strides is None:
        return None
    if not isinstance(strides, tuple):
        # With one channel or one pixel both layouts fit, and hidden strides decide.
        is_either = len(shape) > 3 and (shape[1] == 1 or all(axis == 1 for axis in shape[2:]))
        return None if is_either else False
    if tensor.rank not in (4, 5):
        return None if tensor.rank is None else False
    if 1 in shape[1:] or 0 in strides:
        return None
    inner = [magnitude(stride) for stride in (*strides[2:], strides[1])]
    if inner != sorted(inner, reverse=True):
        return False
    return None if shape[0] == 1 else magnitude(strides[0]) >= inner[0]


def elementwise(shape: Shape, operands: Sequence[Tensor]) -> Strides:
    """The result follows the order in memory of the first operand that has an opinion."""
    operands = [tensor for tensor in operands if tensor.shape]
    if all(tensor.strides is CONTIGUOUS for tensor in operands):
        return CONTIGUOUS
    axes = [at for at, axis in enumerate(shape) if axis != 1]
    if len(axes) < 2 and not any(isinstance(shape[at], Gap) for at in axes):
        return CONTIGUOUS
    if any(magnitude(shapes.extent(shape[at])) < 2 for at in axes):
        return None
    opinions = []
    for tensor in operands:
        steps = _steps_within(shape, tensor)
        if steps is None:
            return None
        opinions.append(steps)
        if all(steps[at] for at in axes):
            break
    if len(axes) < len(shape) and not all(opinions[0][at] for at in axes):
        return None  # torch's sort would be swayed by the strides of the axes of size 1
    order = _memory_order(axes, opinions)
    if order is None:
        return None
    return simplified(shape, dense(shape, order))


def _steps_within(shape: Shape, tensor: Tensor) -> list[int] | None:
    """The operand's strides along the axes of `shape`, with 0 where it is broadcast."""
    strides = spelled(tensor.shape, tensor.strides)
    missing = len(shape) - len(tensor.shape)
    if strides is None or missing < 0:
        return None
    steps = [0] * missing
    for axis, whole, stride in zip(tensor.shape, shape[missing:], strides, strict=True):
        if (isinstance(axis, Gap) or isinstance(whole, Gap)) and axis != whole:
            return None
        steps.append(0 if axis == 1 else abs(magnitude(stride)))
    return steps


def _memory_order(axes: list[int], opinions: list[list[int]]) -> list[int] | None:
    """An insertion sort that passes over pairs of axes on which no operand has an opinion."""
    order = axes[::-1]
    for start in range(1, len(order)):
        moving = start
        for at in range(start - 1, -1, -1):
            pairs = ((steps[order[at]], steps[order[moving]]) for steps in opinions)
            pair = next((pair for pair in pairs if all(pair)), None)
            if pair is None:
                continue
            if pair[0] == pair[1]:
                return None
            if pair[0] < pair[1]:
                break
            order[at], order[moving], moving = order[moving], order[at], at
    return order[::-1]


def preserved(tensor: Tensor) -> Strides:
    """The strides of `clone()`, a cast or `empty_like`."""
    return elementwise(tensor.shape, (tensor,))


def in_format(name: str, shape: Shape) -> Strides:
    """The strides under a memory format such as "torch.channels_last"."""
    if name == "torch.contiguous_format":
        return CONTIGUOUS
    return channels_last(shape) if _CHANNELS_LAST_RANKS.get(name) == len(shape) else None


def rank_of_format(name: str) -> int | None:
    return _CHANNELS_LAST_RANKS.get(name)


def require_no_overlap(tensor: Tensor) -> None:
    """An in-place op cannot write to a tensor whose elements share memory."""
    if isinstance(tensor.strides, tuple) and 0 not in tensor.shape:
        for axis, stride in zip(tensor.shape, tensor.strides, strict=True):
            if stride == 0 and axis != 1 and not isinstance(axis, Gap):
                detail = "writes to an expanded tensor, whose elements share memory"
                assumed = None if isinstance(axis, int) else UNRELATED_SIZES
                raise Failure(Fault.OVERLAP, detail, tensor, assumed=assumed)


def contiguous(call: Call, shape: Shape) -> Strides:
    return CONTIGUOUS


def following(*names: str) -> Facet:
    """For elementwise ops."""
    return lambda call, shape: elementwise(shape, [t for name in names if (t := call.tensor(name))])


def contiguous_if(*names: str) -> Facet:
    """Contiguous when these operands are, and otherwise unknown."""

    def facet(call: Call, shape: Shape) -> Strides:
        tensors = (tensor for name in names if (tensor := call.tensor(name)))
        return CONTIGUOUS if all(tensor.strides is CONTIGUOUS for tensor in tensors) else None

    return facet


def chosen(otherwise: Facet, override: str = "memory_format") -> Facet:
    """The `memory_format=` argument, if one is given."""

    def facet(call: Call, shape: Shape) -> Strides:
        value = call.args.get(override)
        name = value.name if isinstance(value, External) else ""
        if call.is_none(override) or name == "torch.preserve_format":
            return otherwise(call, shape)
        return in_format(name, shape)

    return facet
