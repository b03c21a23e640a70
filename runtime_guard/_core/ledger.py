"""Verdicts that wait for measures still on a device, and the reading of those measures."""

from __future__ import annotations

import ctypes
import os
import threading
from collections import deque
from collections.abc import Callable, Iterable, Sequence
from functools import cache
from typing import Any, NamedTuple

import torch
from torch import Tensor

from runtime_guard._core.errors import GuardError
from runtime_guard._core.signals import pass_on
from runtime_guard._core.values import Measure, current_stream, is_capturing, is_recorded

Verdict = Callable[[list[float]], None]

_MOST_QUEUED = 16_384  # bounds memory where no optimizer ever steps
_BACKUP_BYTES = 2**20


class _Packet(NamedTuple):
    """Scalars of several dtypes as one row of bytes: some devices have no float64 to hold them."""

    data: Tensor
    layout: list[tuple[torch.dtype, list[int]]]  # with the ids of the scalars

    @classmethod
    def of(cls, scalars: Iterable[Tensor]) -> _Packet:
        groups: dict[torch.dtype, dict[int, Tensor]] = {}
        for scalar in scalars:
            groups.setdefault(scalar.dtype, {})[id(scalar)] = scalar
        rows = [torch.stack(list(group.values())).view(torch.uint8) for group in groups.values()]
        return cls(torch.cat(rows), [(dtype, list(group)) for dtype, group in groups.items()])

    def read(self) -> dict[int, float]:
        sizes = [dtype.itemsize * len(ids) for dtype, ids in self.layout]
        numbers: dict[int, float] = {}
        for (dtype, ids), row in zip(self.layout, torch.split(self.data.cpu(), sizes), strict=True):
            numbers.update(zip(ids, row.clone().view(dtype).tolist(), strict=True))
        return numbers


class Ledger:
    def __init__(self, on_fault: Callable[[Exception], None]) -> None:
        self.window = object()  # a new one after each read
        self.has_integer_cast = False  # in this window: a NaN may have become an index
        self._on_fault = on_fault
        self._pid = os.getpid()
        self._lock = threading.RLock()  # autograd and `DataParallel` have threads
        self._queue: list[tuple[Sequence[Measure], Verdict]] = []
        self._due: deque[tuple[list[float], Verdict]] = deque()
        self._unsaved: dict[tuple[torch.device, Any], list[Tensor]] = {}  # by device and stream
        self._backups: list[_Packet] = []
        self._backed_up = 0  # bytes

    def judge(self, measures: Sequence[Measure], verdict: Verdict) -> None:
        scalars = [value for value in measures if isinstance(value, Tensor)]
        if not scalars:
            verdict([value for value in measures if not isinstance(value, Tensor)])
            return
        with self._lock:
            self._queue.append((measures, verdict))
            for device, group in _by_device(scalars).items():
                self._unsaved.setdefault((device, current_stream(device)), []).extend(group)
        if len(self._queue) >= _MOST_QUEUED:
            self.settle()

    def back_up(self, device: torch.device) -> bool:
        """Send the measures to the host ahead of the next kernel, without waiting, if that can be.

        They are read from there only if the device fails.
        """
        if not self._queue or is_capturing(device.type):
            return True
        if (stream := current_stream(device)) is None:
            return False
        with self._lock:
            if scalars := self._unsaved.get((device, stream)):
                packet = _Packet.of(scalars)
                end = self._backed_up + packet.data.numel()
                if end > _BACKUP_BYTES:
                    return False
                room = _backup_memory(device.type)[self._backed_up : end]
                room.zero_()  # if the copy never arrives, these make no finding
                room.copy_(packet.data, non_blocking=True)
                self._backups.append(packet._replace(data=room))
                self._backed_up = end
                scalars.clear()
        return True

    def settle(self) -> None:
        """Give every waiting verdict its numbers, in order, with one read for each device."""
        if os.getpid() != self._pid:
            return  # the child of a bare `os.fork`, which may not touch the device
        with self._lock:
            failure = self._collect() if self._queue and not is_recorded() else None
        first_error = None
        while self._due:  # an interrupt leaves the rest for the next time
            try:
                numbers, verdict = self._due.popleft()
                verdict(numbers)
            except GuardError as error:
                first_error = first_error or error
            except Exception as error:
                self._on_fault(error)
        if failure is not None:
            self._on_fault(failure)
        if first_error is not None:
            raise first_error

    def _collect(self) -> Exception | None:
        """Move the queue on to `_due`; gives the error if some of it could not be read."""
        numbers: dict[int, float] = {}
        failure = None
        try:
            if any(is_capturing(device.type) for device, _ in self._unsaved):
                return None
            # Not the whole device: NCCL's stream may be waiting for what this rank has yet to send.
            for device, stream in self._unsaved:
                if stream is not None and stream != current_stream(device):
                    stream.synchronize()
            scalars = [v for row, _ in self._queue for v in row if isinstance(v, Tensor)]
            for group in _by_device(scalars).values():
                numbers.update(_Packet.of(group).read())
        except Exception as error:
            pass_on(error)
            failure = error
            for backup in self._backups:
                numbers = backup.read() | numbers
        self._due += [
            ([numbers[id(v)] if isinstance(v, Tensor) else v for v in row], verdict)
            for row, verdict in self._queue
            if all(id(v) in numbers for v in row if isinstance(v, Tensor))
        ]
        self._queue, self._unsaved, self._backups, self._backed_up = [], {}, [], 0
        self.has_integer_cast = False
        self.window = object()
        return failure


def _by_device(scalars: list[Tensor]) -> dict[torch.device, list[Tensor]]:
    groups: dict[torch.device, list[Tensor]] = {}
    for scalar in scalars:
        groups.setdefault(scalar.device, []).append(scalar)
    return groups


@cache
def _backup_memory(device_type: str) -> Tensor:
    with torch.inference_mode(False):
        pinned = device_type in ("cuda", "xpu")
        memory = torch.empty(_BACKUP_BYTES, dtype=torch.uint8, device="cpu", pin_memory=pinned)
    # Kept even at exit: freeing pinned memory calls the device, and aborts if that has failed.
    ctypes.pythonapi.Py_IncRef(ctypes.py_object(memory))
    return memory
