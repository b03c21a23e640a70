"""Running on the CPU what CUDA has a kernel for and the CPU lacks, or has only a slow one for."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor
from torch.utils._pytree import tree_map_only

from runtime_guard._rehearsal import unsimulated
from runtime_guard._rehearsal.tables import Traits
from runtime_guard._rehearsal.tags import tensors_among

_HALVES = (torch.float16, torch.bfloat16)
_WIDER = {
    **dict.fromkeys(_HALVES, torch.float32),
    torch.complex32: torch.complex64,
    **dict.fromkeys((torch.uint8, torch.int8, torch.int16, torch.int32), torch.float64),
    torch.int64: torch.float64,
}
# Up to 16 times slower in half precision on a CPU. CUDA, too, sums in float32 and rounds once.
_PRODUCTS = frozenset(
    ("mm", "bmm", "addmm", "baddbmm", "convolution", "convolution_backward", "mv", "addmv")
)


def run(op: Any, traits: Traits, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    if traits.name in _PRODUCTS and not traits.writes:
        dtypes = {operand.dtype for operand in tensors_among(args)}
        if len(dtypes) == 1 and (dtype := dtypes.pop()) in _HALVES:
            return _widened(op, dtype, args, kwargs)
    if traits.name in _WRITTEN_OUT:
        return _WRITTEN_OUT[traits.name](*args, **kwargs)
    try:
        return op._op(*args, **kwargs)
    except RuntimeError as error:
        operands = tensors_among(args)
        if "from the 'CPU' backend" in str(error) and traits.has_cuda_kernel:
            unsimulated.stop(f"`{op.name()}`, which has only a CUDA kernel,")
        if traits.writes or not operands or operands[0].dtype not in traits.gains:
            raise
        return _widened(op, operands[0].dtype, args, kwargs)


def _widened(op: Any, dtype: torch.dtype, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    wide = _WIDER[dtype]
    narrow = {wide: dtype}
    if dtype in (torch.float16, torch.complex32):
        narrow = {torch.float32: torch.float16, torch.complex64: torch.complex32}
    args = tuple(a.to(wide) if isinstance(a, Tensor) and a.dtype is dtype else a for a in args)
    result = op(*args, **kwargs)
    return tree_map_only(Tensor, lambda t: t.to(narrow.get(t.dtype, t.dtype)), result)


# The five ops of `SyncBatchNorm`. Statistics are kept for each channel, the second axis.
def _precise(x: Tensor) -> Tensor:
    return x.float() if x.dtype in _HALVES else x


def _other_axes(x: Tensor) -> list[int]:
    return [0, *range(2, x.dim())]


def _along(x: Tensor, statistic: Tensor | None, default: float = 1.0) -> Tensor | float:
    return default if statistic is None else statistic.view(-1, *[1] * (x.dim() - 2))


def _stats(x: Tensor, eps: float) -> tuple[Tensor, Tensor]:
    variance, mean = torch.var_mean(_precise(x), _other_axes(x), correction=0)
    return mean, (variance + eps).rsqrt()


def _gather_stats(
    x: Tensor,
    means: Tensor,
    scales: Tensor,
    running_mean: Tensor | None,
    running_variance: Tensor | None,
    momentum: float,
    eps: float,
    counts: Tensor,
) -> tuple[Tensor, Tensor]:
    total = counts.sum()
    shares = (counts / total)[:, None]
    mean = (means * shares).sum(0)
    variance = ((scales**-2 - eps + (means - mean) ** 2) * shares).sum(0).clamp(min=0)
    if running_mean is not None and running_variance is not None:
        running_mean.lerp_(mean.to(running_mean), momentum)
        running_variance.lerp_((variance * total / (total - 1)).to(running_variance), momentum)
    return mean, (variance + eps).rsqrt()


def _normalise(
    x: Tensor, weight: Tensor | None, bias: Tensor | None, mean: Tensor, scale: Tensor, eps: float
) -> Tensor:
    normal = (x - _along(x, mean)) * _along(x, scale)
    return (normal * _along(x, weight) + _along(x, bias, 0.0)).to(x.dtype)


def _reduce_gradient(
    gradient: Tensor, x: Tensor, mean: Tensor, scale: Tensor, weight: Tensor | None, *wanted: bool
) -> tuple[Tensor, ...]:
    total = _precise(gradient).sum(_other_axes(x))
    moment = (gradient * (x - _along(x, mean))).sum(_other_axes(x))
    dtype = total.dtype if weight is None else weight.dtype
    return total, moment, (moment * scale).to(dtype), total.to(dtype, copy=True)


def _input_gradient(
    gradient: Tensor,
    x: Tensor,
    mean: Tensor,
    scale: Tensor,
    weight: Tensor | None,
    total: Tensor,
    moment: Tensor,
    counts: Tensor,
) -> Tensor:
    size = counts.sum()
    slope = (x - _along(x, mean)) * _along(x, scale**2 * moment / size)
    centred = gradient - _along(x, total / size) - slope
    return (centred * _along(x, scale) * _along(x, weight)).to(x.dtype)


_WRITTEN_OUT: dict[str, Callable[..., Any]] = {
    "batch_norm_stats": _stats,
    "batch_norm_gather_stats_with_counts": _gather_stats,
    "batch_norm_elemt": _normalise,
    "batch_norm_backward_reduce": _reduce_gradient,
    "batch_norm_backward_elemt": _input_gradient,
}
