"""For the precision report: how each layer's weights and inputs would fare in 8 bits."""

from __future__ import annotations

import math
from collections.abc import Iterator
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn.modules.conv import _ConvNd

from runtime_guard._core.values import FLOATS, pieces, plain

HEADINGS = ("layer", "values", "min", "max", "outliers", "int8 per tensor", "int8 per channel")

_NOTABLE_ERROR = 0.05  # a normal distribution gives about 1%
_OUTLYING = 8  # times the mean magnitude; over 6 standard deviations of a normal distribution
_WHOLE = 2**16  # elements that are read at once
_PARTS = 16


class Row(NamedTuple):
    layer: str
    kind: str
    low: float
    high: float
    outliers: float  # share of all values
    per_tensor: float  # each channel's relative root-mean-square error, averaged
    per_channel: float

    def cells(self) -> tuple[str, ...]:
        shares = (f"{100 * share:.3g}%" for share in self[4:])
        return self.layer, self.kind, f"{self.low:.3g}", f"{self.high:.3g}", *shares


class _Rounding:
    """Running figures for each channel, which stay on the device until they are asked for."""

    def __init__(self, *, is_symmetric: bool) -> None:
        self._is_symmetric = is_symmetric
        self._running: tuple[Tensor, Tensor, Tensor] | None = None
        self._count = 0

    def add(self, values: Tensor) -> None:
        """The channels lie along the first axis. The range is that of all values so far."""
        rest = tuple(range(1, values.dim()))
        low, high = values.amin(rest).float(), values.amax(rest).float()
        sums = low.new_zeros(4, len(values))
        if self._running is not None:
            before = [part.to(values.device) for part in self._running]
            low, high, sums = low.minimum(before[0]), high.maximum(before[1]), before[2]
        sizes = [(p.abs().sum(dtype=torch.float32), p.count_nonzero()) for p in pieces(values)]
        usual = sum(size for size, _ in sizes) / sum(count for _, count in sizes)
        scales = self._scale(low.min(), high.max()), self._scale(low, high)
        for channels, part in _parts(values):
            part = part.float().flatten(1)
            sums[0, channels] += (part.abs() > _OUTLYING * usual).sum(1)
            sums[1, channels] += part.square().sum(1)
            for row, scale in ((2, scales[0]), (3, scales[1][channels, None])):
                sums[row, channels] += (
                    (part / scale).round_().mul_(scale).sub_(part).square_().sum(1)
                )
        self._running, self._count = (low, high, sums), self._count + values.numel()

    def figures(self) -> list[float]:
        assert self._running is not None
        low, high, (outliers, whole, *lost) = (part.cpu() for part in self._running)
        errors = ((each / whole)[whole > 0].sqrt().mean().nan_to_num() for each in lost)
        return [*map(float, (low.min(), high.max(), outliers.sum() / self._count, *errors))]

    def _scale(self, low: Tensor, high: Tensor) -> Tensor:
        if self._is_symmetric:
            return (torch.maximum(-low, high) / 127).clamp(min=1e-30)
        return ((high.clamp(min=0) - low.clamp(max=0)) / 255).clamp(min=1e-30)


def _parts(values: Tensor) -> Iterator[tuple[slice, Tensor]]:
    step = len(values) if values.numel() <= _WHOLE else max(len(values) // _PARTS, 1)
    for start in range(0, len(values), step):
        channels = slice(start, start + step)
        for part in pieces(values[channels]) if step == 1 else [values[channels]]:
            yield channels, part


class Int8Report:
    def __init__(self) -> None:
        # Weights are measured at the end, as training has left them.
        self._layers: dict[tuple[str, str, int], Tensor | _Rounding] = {}

    def observe(self, path: str, module: nn.Module, inputs: tuple[object, ...]) -> None:
        for name, weight in module.named_parameters(recurse=False):
            if "weight" in name and (values := _readable(weight)) is not None:
                values = values.transpose(0, 1) if getattr(module, "transposed", False) else values
                self._layers[path, name, len(values)] = values
        if isinstance(module, (nn.Linear, _ConvNd)) and inputs:
            if (values := _readable(inputs[0])) is not None:
                axis = -1 - len(module.kernel_size) if isinstance(module, _ConvNd) else -1
                values = values.movedim(axis, 0)
                key = path, "input", len(values)
                rounding = self._layers.setdefault(key, _Rounding(is_symmetric=False))
                assert isinstance(rounding, _Rounding)
                rounding.add(values)

    def rows(self) -> list[Row]:
        rows = []
        for (path, kind, _), seen in self._layers.items():
            rounding = seen if isinstance(seen, _Rounding) else _Rounding(is_symmetric=True)
            if isinstance(seen, Tensor):
                if _readable(seen) is None:  # a sharded model has freed it
                    continue
                rounding.add(seen)
            rows.append(Row(path, kind, *rounding.figures()))
        return rows


def _readable(value: object) -> Tensor | None:
    if not isinstance(value, Tensor) or value.dtype not in FLOATS or value.dim() < 2:
        return None
    values = plain(value)
    return None if isinstance(values, str) or not values.numel() else values


def verdicts(rows: list[Row]) -> list[str]:
    """Kernels can scale a weight by channel, but an input only as a whole."""
    by_channel: dict[str, None] = {}
    in_float: dict[str, None] = {}
    for row in rows:
        least = row.per_tensor if row.kind == "input" else row.per_channel
        if least > _NOTABLE_ERROR or not math.isfinite(row.high - row.low):
            in_float[row.layer] = None
        elif row.per_tensor > _NOTABLE_ERROR:
            by_channel[row.layer] = None
    advice = (
        (in_float, "leave that in float"),
        ([layer for layer in by_channel if layer not in in_float], "scale its weights per channel"),
    )
    lines = [
        f"int8 errs by over {_NOTABLE_ERROR:.0%} in {', '.join(layers)}: {remedy}"
        for layers, remedy in advice
        if layers
    ]
    return lines or [f"int8 holds every layer's weights and inputs to within {_NOTABLE_ERROR:.0%}"]
