"""Streams and events. All work is done when its call returns, so there is nothing to wait for."""

from __future__ import annotations

import functools
import itertools
import threading
import time
from typing import Any

import torch

from runtime_guard._rehearsal import machine
from runtime_guard._rehearsal.tags import HOST, device_named, thread

_numbers = itertools.count(1)


class _Current(threading.local):
    def __init__(self) -> None:
        self.streams: dict[int, Stream] = {}


_current = _Current()


class Stream:
    device_type = 1  # c10::DeviceType::CUDA

    def __init__(self, device: Any = None, priority: int = 0, **identity: Any) -> None:
        device = identity.get("device_index", device)
        tag = machine.resolve("cuda" if device is None else device)
        self.device_index = HOST if tag is None else tag
        self.device = device_named(self.device_index)
        self.priority = priority
        self.stream_id = identity["stream_id"] if "stream_id" in identity else next(_numbers)
        self.cuda_stream = self.native_handle = self.stream_id
        self._outer: list[tuple[Stream, int]] = []

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Stream) and hash(self) == hash(other)

    def __hash__(self) -> int:
        return hash((self.device_index, self.stream_id))

    def __repr__(self) -> str:
        return f"<torch.cuda.Stream device={self.device} cuda_stream={self.cuda_stream:#x}>"

    def __enter__(self) -> Stream:
        self._outer.append((current(self.device_index), thread.gpu))
        make_current(self)
        return self

    def __exit__(self, *exception: object) -> None:
        stream, gpu = self._outer.pop()
        make_current(stream)
        thread.gpu = gpu

    @staticmethod
    def priority_range() -> tuple[int, int]:
        return 0, -3

    def record_event(self, event: Event | None = None) -> Event:
        event = event or Event()
        event.record(self)
        return event

    def wait_event(self, event: Event) -> None: ...

    def wait_stream(self, stream: Stream) -> None: ...

    def synchronize(self) -> None: ...

    def query(self) -> bool:
        return True

    def is_capturing(self) -> bool:
        return False


class Event:
    cuda_event = event_id = 0

    def __init__(self, enable_timing: Any = False, *flags: bool, **named: Any) -> None:
        self.device: torch.device | None = None
        self._is_timed = enable_timing is True  # `torch.Event` takes a device first
        self._time: float | None = None

    def record(self, stream: Stream | None = None) -> None:
        self.device = (stream or current(thread.gpu)).device
        self._time = time.perf_counter()

    def elapsed_time(self, end_event: Event) -> float:
        if not (self._is_timed and end_event._is_timed):
            raise ValueError("Both events must be created with argument 'enable_timing=True'.")
        if self._time is None or end_event._time is None:
            raise ValueError("Both events must be recorded before calculating elapsed time.")
        return (end_event._time - self._time) * 1000

    def wait(self, stream: Stream | None = None) -> None: ...

    def synchronize(self) -> None: ...

    def query(self) -> bool:
        return True


@functools.cache
def default(index: int) -> Stream:
    return Stream(index, stream_id=0)


def current(index: int) -> Stream:
    return _current.streams.get(index) or default(index)


def make_current(stream: Stream) -> None:
    _current.streams[stream.device_index] = stream
    machine.select(stream.device_index)
