"""`--precision-report`: how each module's values would fare in 16 bits, and 8."""

from __future__ import annotations

import contextlib
import sys
from collections.abc import Iterator
from functools import partial
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn.modules.module import register_module_forward_hook

from runtime_guard._core.call import tensors_in
from runtime_guard._core.modules import running_module
from runtime_guard._core.session import Session
from runtime_guard._core.values import FLOATS, is_recorded, plain
from runtime_guard._report import int8
from runtime_guard._report.intermediates import NOTABLE_FLUSH, Intermediates
from runtime_guard._report.log import say
from runtime_guard._report.tally import Figures, Tally

_HALF_MAX = torch.finfo(torch.half).max
_MOST_PROBLEMS = 12
_HEADINGS = (
    *("module", "values", "min", "max", "smallest"),
    *("fp16 overflow", "fp16 flush", "bf16 error", "tf32 error"),
)


class Row(NamedTuple):
    module: str
    kind: str
    figures: Figures

    def cells(self) -> tuple[str, ...]:
        low, high, smallest, overflow, flush, *errors = self.figures
        ranges = (f"{value:.3g}" for value in (low, high, smallest))
        shares = (f"{100 * share:.3g}%" for share in (overflow, flush))
        return self.module, self.kind, *ranges, *shares, *(f"{error:.1e}" for error in errors)


class PrecisionReport:
    def __init__(self, session: Session, every: int) -> None:
        self._session = session
        self._every = every
        self._tallies: dict[str, tuple[Tally, Tally]] = {}
        self._scaled = False
        self._intermediates = Intermediates()
        self._int8 = int8.Int8Report()
        session.observer = self._intermediates.observe
        session.unhooked = self._unhooked
        self._handle = register_module_forward_hook(self._observe)

    @contextlib.contextmanager
    def _unhooked(self) -> Iterator[None]:
        self._handle.remove()
        try:
            yield
        finally:
            self._handle.remove()  # an export inside this one has put it back
            self._handle = register_module_forward_hook(self._observe)

    def close(self) -> list[Row]:
        self._handle.remove()
        self._session.observer = None
        return [
            Row(module, kind, figures)
            for module, pair in self._tallies.items()
            for tally, kind in zip(pair, ("output", "gradient"), strict=True)
            if (figures := tally.figures()) is not None
        ]

    def show(self) -> None:
        with self._session.sheltered():
            rows = self.close()
            if not rows:
                say("precision report: no module produced floating-point values")
                return
            say("precision report")
            sys.stderr.write(table([_HEADINGS, *(row.cells() for row in rows)]))
            for line in verdicts(rows, self._intermediates):
                say(line)
            if self._scaled:
                say("the gradients above include the GradScaler's scale")
            if layers := self._int8.rows():
                sys.stderr.write(table([int8.HEADINGS, *(layer.cells() for layer in layers)]))
                for line in int8.verdicts(layers):
                    say(line)

    def _observe(self, module: torch.nn.Module, inputs: tuple[object, ...], output: object) -> None:
        # A forked worker has no observer, and may not touch the device that the tallies are on.
        if self._session.observer is None or self._session.log.steps % self._every:
            return
        if torch._C._is_tracing() or is_recorded():
            return
        with self._session.sheltered():
            self._int8.observe(running_module(), module, inputs)
            outputs = tensors_in(list(output.values()) if isinstance(output, dict) else [output])
            for tensor in outputs:
                if tensor.dtype in FLOATS:
                    pair = self._tallies.setdefault(running_module(), (Tally(), Tally()))
                    self._add(pair[0], tensor)
                    if tensor.grad_fn is not None:
                        hook = partial(self._add_gradient, pair[1])
                        tensor.register_hook(hook)  # type: ignore[no-untyped-call]

    def _add_gradient(self, tally: Tally, gradient: Tensor | None) -> None:
        self._scaled |= self._session.contagion.scaling
        if gradient is not None and not is_recorded():
            with self._session.sheltered():
                self._add(tally, gradient)

    def _add(self, tally: Tally, tensor: Tensor) -> None:
        values = plain(tensor)
        if not isinstance(values, str) and values.numel():
            tally.add(values)


def table(lines: list[tuple[str, ...]]) -> str:
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    return "".join(
        "  ".join(
            cell.ljust(width) if column < 2 else cell.rjust(width)
            for column, (cell, width) in enumerate(zip(line, widths, strict=True))
        )
        + "\n"
        for line in lines
    )


def verdicts(rows: list[Row], intermediates: Intermediates) -> list[str]:
    overflowing = [row for row in rows if row.figures.overflow]

    def modules(kind: str | None, failed: list[Row]) -> str:
        return ", ".join(dict.fromkeys(row.module for row in failed if kind in (None, row.kind)))

    flushing = [row for row in rows if row.figures.flush > NOTABLE_FLUSH]
    advice = (
        (modules(None, overflowing), "overflows", "keep float32 there"),
        (modules("output", flushing), "flushes over 1% of outputs", "keep float32 there"),
        (modules("gradient", flushing), "flushes over 1% of gradients", "use a GradScaler"),
    )
    lines = [
        f"float16 {problem} in {names}: {remedy}, or use bfloat16"
        for names, problem, remedy in advice
        if names
    ]
    problems, largest, flushes = intermediates.review()
    lines += [f"{problem}: keep float32 there" for problem in problems[:_MOST_PROBLEMS]]
    if len(problems) > _MOST_PROBLEMS:
        lines.append(f"float16 falls short at {len(problems) - _MOST_PROBLEMS} more ops")
    largest = max(largest, *(max(-row.figures.low, row.figures.high) for row in rows))
    room = f", with a factor of {_HALF_MAX / largest:.3g} to spare" if largest else ""
    if flushes or any(row.figures.flush for row in rows):
        room += "; under 1% of some become 0"
    return lines or [f"float16 holds every module's values{room}"]
