"""TNS603 and TNS601 in the backward pass: the node whose NaN or infinity reaches a gradient.

Hooks only measure. They may run on a device's own thread, so the verdict comes afterwards.
"""

from __future__ import annotations

import math
from functools import partial
from typing import Any

import torch
from torch import Tensor

from runtime_guard._checks.gradient import roots_of
from runtime_guard._checks.lineage import NODE_KEY
from runtime_guard._checks.non_finite import HALF_HINT
from runtime_guard._core.call import After, Call
from runtime_guard._core.ops import Op
from runtime_guard._core.spot import Spot
from runtime_guard._core.values import FLOATS, Measure, peak, plain, rough_peak

# They hand their gradient on unchanged, so they need no hook.
_TRANSPARENT = frozenset(
    f"{name}Backward{variant}"
    for name in (
        *("View", "UnsafeView", "ReshapeAlias", "T", "Transpose", "Permute", "Clone", "Alias"),
        *("Squeeze", "Unsqueeze", "Select", "Slice", "Add"),
    )
    for variant in range(3)
)
# Infinite at a point of their domain, whatever a GradScaler multiplies the loss by.
_SINGULAR = ("Sqrt", "Rsqrt", "Log", "Pow", "Acos", "Asin", "Atan2", "Div", "Reciprocal")


class _Pass:
    """The graph of one backward pass, by number; it holds no node, and so no tensor."""

    def __init__(self, call: Call) -> None:
        self.session = call.session
        self.spot = call.spot()
        self.scaling = call.session.contagion.scaling
        self.names: list[str] = []
        self.places: list[tuple[Op, Spot] | None] = []
        self.parents: list[list[int]] = []
        self.measured: list[tuple[int, bool, Measure]] = []  # node, whether float16, peak
        self.ran: set[int] = set()

    def hook_graph(self, roots: list[Tensor], handles: list[Any]) -> None:
        numbers: dict[Any, int] = {}
        pending: list[tuple[Any, int | None]] = [(root.grad_fn, None) for root in roots]
        while pending:
            node, parent = pending.pop()
            if node is None:
                continue
            index = numbers.get(node)
            if index is None:
                index = numbers[node] = len(numbers)
                name, children = type(node).__name__, node.next_functions
                # The nodes inside a composite op take the place of its last one.
                inherited = None if parent is None else self.places[parent]
                self.places.append(node.metadata.get(NODE_KEY, inherited) if children else None)
                self.names.append(name)
                self.parents.append([])
                if children and name not in _TRANSPARENT:
                    handles.append(node.register_hook(partial(self._measure, index)))
                pending += [(child, index) for child, _ in children]
            if parent is not None:
                self.parents[index].append(parent)

    def _measure(self, index: int, outgoing: tuple[Tensor | None, ...], incoming: object) -> None:
        try:
            self.ran.add(index)
            with torch._C.DisableTorchFunction():
                for gradient in outgoing:
                    if gradient is None or gradient.dtype not in FLOATS:
                        continue
                    values = plain(gradient)
                    if isinstance(values, str):
                        self.session.log.skipped[f"values of {values} tensors"] += 1
                    elif isinstance(found := rough_peak(values), Tensor) or not math.isfinite(
                        found
                    ):
                        self.measured.append((index, gradient.dtype is torch.half, found))
        except Exception as error:
            self.session.fault(error)

    def verdict(self, root_count: int, numbers: list[float]) -> None:
        contagion = self.session.contagion
        losses, peaks = numbers[:root_count], numbers[root_count:]
        if not all(map(math.isfinite, losses)):
            if not contagion.explained and (not self.scaling or any(map(math.isnan, losses))):
                contagion.explained = True
                self.spot.report(
                    "TNS603",
                    "the loss is not finite, and no watched op made it so from finite values",
                    "look for NaN or infinity in the data and the weights",
                    trail=contagion.first_seen,
                )
            return
        bad = {
            index: (is_half, value)
            for (index, is_half, _), value in zip(self.measured, peaks, strict=True)
            if not math.isfinite(value)
        }
        for index in self._culprits(set(bad)) if bad else ():
            self._report(index, *bad[index])

    def _culprits(self, bad: set[int]) -> list[int]:
        """Climb from the delivered gradients: what `where` or `relu` drops is harmless."""
        ends = [
            index
            for index, name in enumerate(self.names)
            if index not in self.ran and name not in _TRANSPARENT
        ]
        pending = [giver for end in ends for giver in self._givers(end) if giver in bad]
        culprits, seen = [], set()
        while pending:
            index = pending.pop()
            if index not in seen:
                seen.add(index)
                above = [giver for giver in self._givers(index) if giver in bad]
                pending += above
                culprits += [] if above else [index]
        return sorted(culprits)

    def _givers(self, index: int) -> set[int]:
        givers, pending = set(), list(self.parents[index])
        while pending:
            parent = pending.pop()
            if self.names[parent] in _TRANSPARENT:
                pending += self.parents[parent]
            else:
                givers.add(parent)
        return givers

    def _report(self, index: int, is_half: bool, value: float) -> None:
        name = self.names[index]
        singular = name.partition("Backward")[0] in _SINGULAR
        if self.scaling and (is_half or not singular):
            return  # a trial overflow: the scaler skips this step and lowers its scale
        self.session.contagion.explained = True
        op, spot = self.places[index] or (None, self.spot)
        subject = f"the gradient of {op} ({name})" if op else f"the gradient of {name}"
        trail = [self.spot.site.step("in this backward pass")]
        if is_half and math.isinf(value) and not singular:
            spot.report("TNS601", f"{subject} overflowed float16", HALF_HINT, trail=trail)
        else:
            message = (
                f"{subject} is {'NaN' if math.isnan(value) else 'infinite'}, for a finite loss"
            )
            hint = "keep its operand off the point where the slope is infinite, even under `where`"
            spot.report("TNS603", message, hint, trail=trail)


def check(call: Call) -> After | None:
    roots = roots_of(call)
    if not call.values or not roots:
        return None
    losses = [call.readable(root) for root in roots if root.is_floating_point()]
    measures = [peak(values) for values in losses if values is not None]
    if len(measures) < len(roots):
        return None
    handles: list[Any] = []

    def unhook() -> None:
        for handle in handles:
            handle.remove()

    call.cleanup = unhook
    this_pass = _Pass(call)
    this_pass.hook_graph(roots, handles)

    def conclude(call: Call, result: object) -> None:
        peaks = [found for _, _, found in this_pass.measured]
        call.session.ledger.judge([*measures, *peaks], partial(this_pass.verdict, len(roots)))

    return conclude
