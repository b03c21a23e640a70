"""Reading tensor values without making an accelerator wait."""

from __future__ import annotations

import math
from collections import deque
from collections.abc import Callable, Sequence
from functools import cache
from typing import Any

import torch

from runtime_guard._core.errors import GuardError
from runtime_guard._core.signals import pass_on

# A number at once on the CPU; elsewhere a 0-dim tensor that stays there until the queue is read.
Measure = float | torch.Tensor
Verdict = Callable[[list[float]], None]

FLOATS = frozenset({torch.float16, torch.bfloat16, torch.float32, torch.float64})
INTEGERS = frozenset({torch.uint8, torch.int8, torch.int16, torch.int32, torch.int64})
_PLAIN = (torch.Tensor, torch.nn.Parameter)
_READABLE = FLOATS | INTEGERS | {torch.bool}
_MOST_QUEUED = 16_384  # bounds memory where no optimizer ever steps


def plain(tensor: torch.Tensor) -> torch.Tensor | str:
    """The tensor's values, detached, or the kind of tensor whose values cannot be read."""
    if is_wrapper(tensor):
        shard = getattr(tensor, "_local_tensor", None)
        return type(tensor).__name__ if shard is None else plain(shard)
    if tensor.layout is not torch.strided or tensor.is_nested:
        return "nested" if tensor.is_nested else "sparse"
    if tensor.dtype not in _READABLE:
        return "quantized" if tensor.is_quantized else str(tensor.dtype).removeprefix("torch.")
    if not tensor.is_cpu:
        if tensor.is_meta:
            return "meta"
        if tensor.device.type in ("xla", "lazy"):
            return tensor.device.type  # a probe would change the graph that gets compiled
        if is_capturing(tensor.device.type):
            return "graph-captured"
    try:
        if tensor.untyped_storage().nbytes() == 0 and tensor.numel():
            return "freed"
    except RuntimeError as error:
        pass_on(error)
        return "vmap-wrapped"
    return tensor.detach()


def is_capturing(device_type: str) -> bool:
    ask = getattr(_device_module(device_type), "is_current_stream_capturing", None)
    return ask is not None and bool(ask())


def measure(scalar: torch.Tensor) -> Measure:
    return scalar.item() if scalar.is_cpu else scalar


def extent(values: torch.Tensor) -> tuple[Measure, Measure]:
    low, high = torch.aminmax(values)
    return measure(low), measure(high)


def peak(values: torch.Tensor) -> Measure:
    """The largest magnitude; NaN if any element is NaN."""
    if not values.numel():
        return 0.0
    if not values.is_cpu:
        largest: torch.Tensor = torch.linalg.vector_norm(values, math.inf)
        return largest
    low, high = torch.aminmax(values)
    return max(abs(low.item()), abs(high.item()))


def rough_peak(values: torch.Tensor) -> Measure:
    """As `peak`, but may give 0 for ordinary values: a sum is three times cheaper on the CPU."""
    if values.is_cpu and values.dtype is not torch.float16 and abs(values.sum().item()) < 1e30:
        return 0.0
    return peak(values)


class Ledger:
    """Verdicts that wait for measures still on a device."""

    def __init__(self, on_fault: Callable[[Exception], None]) -> None:
        self.window = 0  # counts the reads
        self._queue: deque[tuple[Sequence[Measure], Verdict]] = deque()
        self._on_fault = on_fault

    def judge(self, measures: Sequence[Measure], verdict: Verdict) -> None:
        known = [value for value in measures if not isinstance(value, torch.Tensor)]
        if len(known) == len(measures):
            verdict(known)
            return
        self._queue.append((measures, verdict))
        if len(self._queue) >= _MOST_QUEUED:
            self.settle()

    def settle(self) -> None:
        """Give every waiting verdict its numbers, in order, with one read for each device."""
        if not self._queue:
            return
        waiting = [v for v in self._queue[-1][0] if isinstance(v, torch.Tensor)]
        if is_capturing(waiting[0].device.type):
            return
        self.window += 1
        entries = []
        while self._queue:  # autograd's threads may be adding to it
            entries.append(self._queue.popleft())
        numbers = _read([v for row, _ in entries for v in row if isinstance(v, torch.Tensor)])
        first_error = None
        for row, verdict in entries:
            try:
                verdict([numbers[id(v)] if isinstance(v, torch.Tensor) else v for v in row])
            except GuardError as error:
                first_error = first_error or error
            except Exception as error:
                self._on_fault(error)
        if first_error is not None:
            raise first_error


def _read(scalars: list[torch.Tensor]) -> dict[int, float]:
    groups: dict[torch.device, dict[torch.dtype, dict[int, torch.Tensor]]] = {}
    for scalar in scalars:
        groups.setdefault(scalar.device, {}).setdefault(scalar.dtype, {})[id(scalar)] = scalar
    numbers: dict[int, float] = {}
    for device, by_dtype in groups.items():
        if device.type == "cuda":
            torch.cuda.synchronize(device)  # some measures may be running on other streams
        wide = torch.float32 if device.type == "mps" else torch.float64
        rows = [torch.stack(list(group.values())).to(wide) for group in by_dtype.values()]
        values = torch.cat(rows).cpu().tolist()
        keys = [key for group in by_dtype.values() for key in group]
        numbers.update(zip(keys, values, strict=True))
    return numbers


@cache
def _device_module(device_type: str) -> Any:
    return getattr(torch, device_type, None)


def is_wrapper(tensor: torch.Tensor) -> bool:
    """Whether a subclass gives ops its own meaning, as DTensor and fake tensors do."""
    kind = type(tensor)
    return kind not in _PLAIN and kind.__torch_dispatch__ is not torch.Tensor.__torch_dispatch__
