"""The memory format in which image ops return their result."""

from __future__ import annotations

from tensorlint.facts.dtypes import FLOAT64
from tensorlint.facts.evidence import usually
from tensorlint.facts.shapes import CONTIGUOUS
from tensorlint.facts.tensor import Assumed, Tensor
from tensorlint.ops.facets import layouts


def follow_format(result: Tensor, x: Tensor, *, on_gpu: bool = True) -> Tensor:
    """Lay out a new result as channels-last if `x` is, and otherwise as contiguous.

    Pass `on_gpu=False` for an op that keeps channels-last only on the CPU.
    """
    is_channels_last = layouts.is_channels_last(x)
    result.strides = None
    if x.strides is CONTIGUOUS:
        result.strides = CONTIGUOUS
        if is_channels_last is None and layouts.channels_last(result.shape) is not CONTIGUOUS:
            # With one channel or one pixel, both layouts fit the strides.
            result.assumed |= usually(Assumed.LAYOUT, "the input was not permuted from NHWC")
    elif x.rank == 4 and is_channels_last:
        if on_gpu or (x.device is not None and x.device.is_cpu):
            result.strides = layouts.channels_last(result.shape)
    elif x.rank in (4, 5) and is_channels_last is False:
        result.strides = CONTIGUOUS
    return result


def follow_convolution(result: Tensor, x: Tensor, weight: Tensor) -> Tensor:
    """A 2-D convolution is channels-last if either operand is; a 3-D one depends on the backend."""
    choices = (layouts.is_channels_last(x), layouts.is_channels_last(weight))
    result.strides = None
    if True in choices:
        is_kept = result.dtype is not FLOAT64 or (x.device is not None and x.device.is_cpu)
        if x.rank == weight.rank == 4 and is_kept:
            result.strides = layouts.channels_last(result.shape)
    elif weight.strides is CONTIGUOUS or choices[1] is False:
        if x.rank == weight.rank:
            return follow_format(result, x)
        result.strides = CONTIGUOUS if x.strides is CONTIGUOUS else None
    return result
