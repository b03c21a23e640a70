"""Tensors put into words."""

from __future__ import annotations

import os
from typing import NamedTuple

import torch

from runtime_guard._core.ops import Op
from runtime_guard._core.sites import Site
from runtime_guard._core.values import FLOATS, plain
from tensorlint.diagnostics import TrailStep


class Origin(NamedTuple):
    op: Op
    site: Site


class Facts(NamedTuple):
    """A tensor's metadata, which can be kept when the tensor must not be."""

    dtype: torch.dtype
    shape: tuple[int, ...] | None
    strides: tuple[int, ...] | None  # None when contiguous
    device: torch.device
    requires_grad: bool
    made: Origin | None
    source: Origin | None

    def __str__(self) -> str:
        sizes = "?" if self.shape is None else ", ".join(map(str, self.shape))
        text = f"{dtype_name(self.dtype)}[{sizes}] on {self.device}"
        if self.strides is not None:
            text += f", strides {self.strides}"
        return text + (", requires grad" if self.requires_grad else "")

    @property
    def trail(self) -> tuple[TrailStep, ...]:
        if self.made is None:
            return ()
        last = self.made.site.step(f"{self.made.op} made {self._replace(strides=None)}")
        if self.source is None or self.source.site is self.made.site:
            return (last,)
        return self.source.site.step(f"{self.source.op} gave {dtype_name(self.dtype)}"), last

    @property
    def origin(self) -> str:
        if self.made is None:
            return "origin unknown"
        text = f"made by {self.made.op} at {place(self.made.site.filename, self.made.site.line)}"
        if self.source is None or self.source.site is self.made.site:
            return text
        first = place(self.source.site.filename, self.source.site.line)
        return f"{text}, from {self.source.op} at {first}"


def dtype_name(dtype: torch.dtype) -> str:
    return str(dtype).removeprefix("torch.")


def number(value: float) -> str:
    whole = abs(value) < 1e19 and value == int(value)
    return str(int(value)) if whole else f"{value:.6g}"


def place(filename: str, line: int) -> str:
    return f"{filename.removeprefix(os.path.join(os.getcwd(), ''))}:{line}"


def value_summary(tensor: torch.Tensor) -> str:
    """The range of the finite values, and how many are not. Waits for the device."""
    values = "uninitialised" if torch.nn.parameter.is_lazy(tensor) else plain(tensor)
    if isinstance(values, str):
        return f"values not read ({values})"
    nans = infinities = 0
    if values.dtype in FLOATS:
        nans, infinities = int(values.isnan().sum()), int(values.isinf().sum())
        values = values[values.isfinite()] if nans or infinities else values
    span = "no finite values"
    if values.numel():
        low, high = (number(end.item()) for end in torch.aminmax(values))
        span = f"range [{low}, {high}]"
    return f"{span}, {nans} NaN, {infinities} infinite"
