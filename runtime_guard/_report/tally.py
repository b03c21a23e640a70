"""How the values of a series of tensors would fare in 16 bits."""

from __future__ import annotations

import math
from typing import NamedTuple

import torch
from torch import Tensor

from runtime_guard._core.values import OVERFLOWS_HALF, VANISHES_IN_HALF, pieces


class Figures(NamedTuple):
    low: float
    high: float
    smallest: float  # the least magnitude other than zero
    overflow: float  # share of all values
    flush: float  # share of the values other than zero
    bfloat16_error: float  # root-mean-square, relative
    tf32_error: float


class Tally:
    """Running figures, which stay on the device until they are asked for."""

    def __init__(self, *, with_errors: bool = True) -> None:
        self._with_errors = with_errors
        self._running: tuple[Tensor, Tensor, Tensor] | None = None

    def add(self, values: Tensor) -> None:
        for piece in pieces(values):
            extremes, counts, norms = self._measure(piece)
            if self._running is not None:
                before = [part.to(piece.device) for part in self._running]
                extremes = torch.maximum(extremes, before[0])
                counts, norms = counts + before[1], torch.hypot(norms, before[2])
            self._running = extremes, counts, norms

    def figures(self) -> Figures | None:
        if self._running is None:
            return None
        extremes, counts, norms = (part.cpu().tolist() for part in self._running)
        (low, high, smallest), (count, nonzero, overflow, flush) = extremes, counts
        if not count:
            return None
        bfloat16, tf32 = (error / norms[0] if norms[0] else 0.0 for error in norms[1:])
        shares = overflow / count, flush / max(nonzero, 1)
        return Figures(-low, high, -smallest if nonzero else 0.0, *shares, bfloat16, tf32)

    def _measure(self, piece: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        # Only finite values count: `-inf` masks survive any format.
        low = piece.nan_to_num(math.inf, math.inf, math.inf).min().float()
        high = piece.nan_to_num(-math.inf, -math.inf, -math.inf).max().float()
        count = piece.isfinite().count_nonzero()
        size = piece.nan_to_num(0.0, 0.0, 0.0).abs_().float().nan_to_num_()
        nonzero = size.count_nonzero()
        overflow = (size >= OVERFLOWS_HALF).count_nonzero()
        flush = nonzero - (size > VANISHES_IN_HALF).count_nonzero()
        smallest = size.masked_fill(size == 0, math.inf).min()
        return (
            torch.stack([-low, high, -smallest]),
            torch.stack([count, nonzero, overflow, flush]),
            _rounding_norms(size) if self._with_errors else low.new_zeros(3),
        )


def _rounding_norms(size: Tensor) -> Tensor:
    """The norm of the values, and of what bfloat16 and TF32 lose of them."""
    size = size.clamp_(max=1e30)  # or a `finfo.min` mask would round to infinity
    scale = size.max().clamp(min=1e-30)  # keeps the squares within float32
    norm = torch.linalg.vector_norm
    whole = norm(size / scale)
    bfloat16 = norm(size.bfloat16().float().sub_(size).div_(scale))
    # TF32 has 10 bits of mantissa.
    rounded = (size.view(torch.int32) + 0x1000).bitwise_and_(~0x1FFF).view(torch.float32)
    norms: Tensor = torch.stack([whole, bfloat16, norm(rounded.sub_(size).div_(scale))]) * scale
    return norms
