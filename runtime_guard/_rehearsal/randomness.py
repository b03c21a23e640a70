"""Generators that say cuda, and a stream of random numbers for each GPU."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator
from typing import Any

import torch
from torch import Tensor

from runtime_guard._rehearsal import refusals
from runtime_guard._rehearsal.machine import machine
from runtime_guard._rehearsal.tags import HOST, C, device_named, tag_of, thread, truthful

_Real: Any = torch.Generator
_OTHER_STREAM = 0x9E3779B9  # one seed must not give the CPU and a GPU the same numbers
_DROPOUT = ("bernoulli_", "native_dropout")


class GpuGenerator(_Real):  # type: ignore[misc]
    index = 0

    @staticmethod
    def on(index: int) -> GpuGenerator:
        generator = GpuGenerator()
        generator.index = index
        return generator.manual_seed(_Real().initial_seed())

    @property
    def device(self) -> torch.device:
        return device_named(self.index)

    def manual_seed(self, seed: int) -> GpuGenerator:
        super().manual_seed(seed % 2**64 ^ _OTHER_STREAM)
        return self

    def initial_seed(self) -> int:
        return int(super().initial_seed()) ^ _OTHER_STREAM

    def seed(self) -> int:
        return int(super().seed()) ^ _OTHER_STREAM

    def set_state(self, state: Tensor) -> Any:
        return super().set_state(_on_host(state))

    def clone_state(self) -> Any:
        return GpuGenerator.on(self.index).set_state(self.get_state())

    def __reduce__(self) -> tuple[Any, ...]:
        return GpuGenerator.on, (self.index,), self.get_state()

    __setstate__ = set_state


class _AnyGenerator(type):
    def __instancecheck__(cls, value: object) -> bool:
        return isinstance(value, _Real)

    def __call__(cls, device: Any = "cpu") -> Any:
        device = torch.device("cpu" if device is None else device)
        if device.type != "cuda":
            return _Real(device)
        return GpuGenerator.on(thread.gpu if device.index is None else device.index)


def install() -> None:
    cuda: Any = torch.cuda
    cuda.default_generators = tuple(GpuGenerator.on(index) for index in range(machine.gpus))
    vars(torch)["Generator"] = _AnyGenerator("Generator", (), {"__module__": "torch"})
    set_state = torch.set_rng_state

    def set_rng_state(new_state: Tensor) -> None:
        set_state(_on_host(new_state))

    torch.set_rng_state = torch.random.set_rng_state = set_rng_state


def check_generator(generator: object, tag: int) -> None:
    if isinstance(generator, GpuGenerator) != (tag != HOST):
        refusals.wrong_generator(*(("cpu", "cuda") if tag == HOST else ("cuda", "cpu")))


@contextlib.contextmanager
def drawing(index: int, op: str) -> Iterator[None]:
    """Lend a GPU's state to the CPU's generator, since not every op takes a generator."""
    generators: Any = torch.cuda.default_generators
    gpu, cpu = generators[min(index, len(generators) - 1)], C.default_generator
    held, state = cpu.get_state(), gpu.get_state()
    is_unused = not state[16:24].any()  # the place of the twister's next word
    # Dropout starts where the CPU's stream stands, so its masks are those of a plain CPU run.
    if not (is_unused and op in _DROPOUT and gpu.initial_seed() == cpu.initial_seed()):
        cpu.set_state(state)
    seed = _Real.initial_seed(gpu)
    try:
        yield
    finally:
        state = cpu.get_state()
        state[:8].view(torch.uint64).fill_(seed)  # a state begins with its seed
        gpu.set_state(state)
        cpu.set_state(held)


def _on_host(state: Tensor) -> Tensor:
    with truthful():
        if isinstance(state, Tensor) and tag_of(state) >= 0:
            refusals.wanted_on_cpu("RNG state must be a torch.ByteTensor", state, TypeError)
    return state
