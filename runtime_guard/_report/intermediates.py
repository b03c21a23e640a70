"""For the precision report: the constants and the values between a module's input and output."""

from __future__ import annotations

import math
from collections.abc import Iterator
from functools import partial
from typing import Any, NamedTuple

from torch import Tensor

from runtime_guard._core import ops
from runtime_guard._core.call import After, Call, tensors_in
from runtime_guard._core.facts import place
from runtime_guard._core.modules import running_module
from runtime_guard._core.records import ensure_record, is_blank
from runtime_guard._core.sites import Site
from runtime_guard._core.values import (
    FLOATS,
    OVERFLOWS_HALF,
    VANISHES_IN_HALF,
    fills_storage,
    plain,
)
from runtime_guard._report.tally import Tally

NOTABLE_FLUSH = 0.01  # a few values near zero always flush, and do no harm

# The position of the operand in which a single zero makes the result, or its gradient, infinite.
_POLES = {"div": 1} | dict.fromkeys(
    ("rdiv", "reciprocal", "rsqrt", "sqrt", "log", "log2", "log10"), 0
)
_NO_ARITHMETIC = ops.BACKWARD | ops.UPDATES | {"get_grad", "set_grad", "set_data"}
_DEFAULT_EPSILONS = {"cosine_similarity": (3, 1e-8)}  # by position; a builtin passes no defaults


class _Place(NamedTuple):
    site: Site
    op: ops.Op
    module: str

    def __str__(self) -> str:
        module = f" in {self.module}" if self.module else ""
        return f"{self.op} at {place(self.site.filename, self.site.line)}{module}"


class Intermediates:
    def __init__(self) -> None:
        self._places: dict[tuple[Site, ops.Op], _Place] = {}  # with the first module seen there
        self._constants: dict[_Place, float] = {}
        self._tallies: dict[tuple[_Place, str], Tally] = {}

    def observe(self, call: Call) -> After | None:
        """The ops of modules, and of whatever carries their gradient on to a loss."""
        name = call.op.family
        if not call.values or name in _NO_ARITHMETIC or name.startswith(ops.COLLECTIVES):
            return None
        module = running_module()
        if not module and not any(tensor.requires_grad for tensor in call.tensors):
            return None
        where = self._places.setdefault((call.site, call.op), _Place(call.site, call.op, module))
        if name in ops.LIKE or name in ("copy", "fill", "zero"):
            return partial(self._add_results, where)
        if any(tensor.dtype in FLOATS for tensor in call.tensors):
            for constant in _constants_of(call):
                if 0 < abs(constant) <= VANISHES_IN_HALF or abs(constant) >= OVERFLOWS_HALF:
                    self._constants.setdefault(where, constant)
        for number, tensor in enumerate(call.tensors, 1):  # weights, buffers and inputs
            if not ensure_record(tensor).is_tallied:
                self._add(where, f"operand {number}", tensor)
        if name in _POLES:
            for tensor in tensors_in(call.args[_POLES[name] :][:1]):
                self._add(where, "the divisor" if "div" in name else "the argument", tensor)
        return partial(self._add_results, where)

    def review(self) -> tuple[list[str], float, bool]:
        """What float16 cannot hold, the largest magnitude, and whether any value flushes."""
        problems = [
            f"the constant {constant:g} of {where} "
            + ("is 0 in float16" if abs(constant) < 1 else "overflows float16")
            for where, constant in self._constants.items()
        ]
        largest, flushes = 0.0, False
        for (where, role), tally in self._tallies.items():
            if (figures := tally.figures()) is None:
                continue
            peak = max(-figures.low, figures.high)
            largest, flushes = max(largest, peak), flushes or figures.flush > 0
            is_pole = role in ("the divisor", "the argument")
            if figures.overflow:
                problems.append(f"{role} of {where} overflows float16, at up to {peak:.3g}")
            elif figures.flush > (0 if is_pole else NOTABLE_FLUSH):
                problems.append(f"{100 * figures.flush:.3g}% of {role} of {where} is 0 in float16")
        return problems, largest, flushes

    def _add_results(self, where: _Place, call: Call, result: Any) -> None:
        if call.op.name == "__setitem__":  # the value was an operand or a constant
            return
        for tensor in tensors_in([result]):
            if call.op.in_place or not ensure_record(tensor).is_tallied:
                self._add(where, "the result", tensor)

    def _add(self, where: _Place, role: str, tensor: Tensor) -> None:
        if tensor.dtype not in FLOATS or is_blank(tensor):
            return
        values = plain(tensor)
        if not isinstance(values, str) and values.numel():
            self._tallies.setdefault((where, role), Tally(with_errors=False)).add(values)
            ensure_record(tensor).is_tallied |= fills_storage(values)


def _constants_of(call: Call) -> Iterator[float]:
    given = [*call.args, *call.kwargs.values()]
    position, default = _DEFAULT_EPSILONS.get(call.op.name, (-1, 0.0))
    if len(call.args) <= position and "eps" not in call.kwargs:
        given.append(default)
    return (value for value in given if isinstance(value, float) and math.isfinite(value))
