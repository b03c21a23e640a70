"""`--precision-report`: how each module's activations and gradients would fare in 16 bits."""

from __future__ import annotations

import math
import sys
from functools import partial
from typing import NamedTuple

import torch
from torch import Tensor

from runtime_guard._core.call import tensors_in
from runtime_guard._core.modules import running_module
from runtime_guard._core.session import Session
from runtime_guard._core.values import FLOATS, plain
from runtime_guard._report.log import say

_HALF_MAX = torch.finfo(torch.half).max
_NOTABLE_FLUSH = 0.01  # a few values near zero always flush, and do no harm
_HEADINGS = (
    *("module", "values", "min", "max", "smallest"),
    *("fp16 overflow", "fp16 flush", "bf16 error", "tf32 error"),
)


class Row(NamedTuple):
    module: str
    kind: str
    low: float
    high: float
    smallest: float  # the least magnitude other than zero
    overflow: float  # share of all values
    flush: float  # share of the values other than zero
    bfloat16_error: float  # root-mean-square, relative
    tf32_error: float

    def cells(self) -> tuple[str, ...]:
        ranges = (f"{value:.3g}" for value in (self.low, self.high, self.smallest))
        shares = (f"{100 * share:.3g}%" for share in (self.overflow, self.flush))
        errors = (f"{error:.1e}" for error in (self.bfloat16_error, self.tf32_error))
        return self.module, self.kind, *ranges, *shares, *errors


class _Tally:
    """Running figures, which stay on the device until the report is printed."""

    def __init__(self) -> None:
        self._extremes: Tensor | None = None
        self._sums: Tensor | None = None

    def add(self, values: Tensor) -> None:
        wide = torch.float32 if values.device.type == "mps" else torch.float64
        counted = values.isfinite()  # `-inf` masks survive any format
        values = torch.where(counted, values, 0).float()
        size, half = values.abs(), values.half()
        is_set = values != 0
        extremes = torch.stack(
            [
                -torch.where(counted, values, math.inf).min(),
                torch.where(counted, values, -math.inf).max(),
                -torch.where(is_set, size, math.inf).min(),
            ]
        )
        shares = (counted, is_set, half.isinf(), (half == 0) & is_set)
        errors = (values, values.bfloat16().float() - values, _as_tf32(values) - values)
        sums = torch.stack(
            [flags.sum().to(wide) for flags in shares]
            + [error.to(wide).square().sum() for error in errors]
        )
        if self._extremes is not None and self._sums is not None:
            extremes = torch.maximum(extremes, self._extremes.to(extremes.device))
            sums = sums + self._sums.to(sums.device, wide)
        self._extremes, self._sums = extremes, sums

    def row(self, module: str, kind: str) -> Row | None:
        if self._extremes is None or self._sums is None:
            return None
        low, high, smallest = self._extremes.cpu().tolist()
        count, nonzero, overflow, flush, energy, *errors = self._sums.cpu().tolist()
        if not count:
            return None
        bfloat16, tf32 = (math.sqrt(error / energy) if energy else 0.0 for error in errors)
        shares = overflow / count, flush / max(nonzero, 1)
        return Row(module, kind, -low, high, -smallest if nonzero else 0.0, *shares, bfloat16, tf32)


class PrecisionReport:
    def __init__(self, session: Session, every: int) -> None:
        self._session = session
        self._every = every
        self._tallies: dict[str, tuple[_Tally, _Tally]] = {}
        self._scaled = False
        self._handle = torch.nn.modules.module.register_module_forward_hook(self._observe)

    def close(self) -> list[Row]:
        self._handle.remove()
        rows = (
            tally.row(module, kind)
            for module, pair in self._tallies.items()
            for tally, kind in zip(pair, ("output", "gradient"), strict=True)
        )
        return [row for row in rows if row is not None]

    def show(self) -> None:
        with self._session.sheltered():
            rows = self.close()
            if not rows:
                say("precision report: no module produced floating-point values")
                return
            say("precision report")
            sys.stderr.write(table(rows))
            for line in verdicts(rows):
                say(line)
            if self._scaled:
                say("the gradients above include the GradScaler's scale")

    def _observe(self, module: torch.nn.Module, inputs: object, output: object) -> None:
        if self._session.log.steps % self._every or torch._C._is_tracing():
            return
        with self._session.sheltered():
            outputs = tensors_in(list(output.values()) if isinstance(output, dict) else [output])
            for tensor in outputs:
                if tensor.dtype in FLOATS:
                    pair = self._tallies.setdefault(running_module(), (_Tally(), _Tally()))
                    self._add(pair[0], tensor)
                    if tensor.grad_fn is not None:
                        hook = partial(self._add_gradient, pair[1])
                        tensor.register_hook(hook)  # type: ignore[no-untyped-call]

    def _add_gradient(self, tally: _Tally, gradient: Tensor | None) -> None:
        self._scaled |= self._session.contagion.scaling
        if gradient is not None:
            with self._session.sheltered():
                self._add(tally, gradient)

    def _add(self, tally: _Tally, tensor: Tensor) -> None:
        values = plain(tensor)
        if (
            not isinstance(values, str)
            and values.numel()
            and not torch._C._len_torch_dispatch_stack()
        ):
            tally.add(values)


def table(rows: list[Row]) -> str:
    lines = [_HEADINGS, *(row.cells() for row in rows)]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    return "".join(
        "  ".join(
            cell.ljust(width) if column < 2 else cell.rjust(width)
            for column, (cell, width) in enumerate(zip(line, widths, strict=True))
        )
        + "\n"
        for line in lines
    )


def verdicts(rows: list[Row]) -> list[str]:
    def modules(kind: str | None, failed: list[Row]) -> str:
        return ", ".join(dict.fromkeys(row.module for row in failed if kind in (None, row.kind)))

    flushing = [row for row in rows if row.flush > _NOTABLE_FLUSH]
    advice = (
        (modules(None, [row for row in rows if row.overflow]), "overflows", "keep float32 there"),
        (modules("output", flushing), "flushes over 1% of outputs", "keep float32 there"),
        (modules("gradient", flushing), "flushes over 1% of gradients", "use a GradScaler"),
    )
    lines = [
        f"float16 {problem} in {names}: {remedy}, or use bfloat16"
        for names, problem, remedy in advice
        if names
    ]
    largest = max(max(-row.low, row.high) for row in rows)
    room = f", with a factor of {_HALF_MAX / largest:.3g} to spare" if largest else ""
    return lines or [f"float16 holds every module's values{room}"]


def _as_tf32(values: Tensor) -> Tensor:
    """Round float32 to TF32's 10 mantissa bits."""
    return ((values.view(torch.int32) + 0x1000) & ~0x1FFF).view(torch.float32)
