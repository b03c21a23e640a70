"""The device that the user's program sees. The guard's checks see a rehearsed tensor on the CPU."""

from __future__ import annotations

from collections.abc import Callable

import torch

simulated: Callable[[torch.Tensor], torch.device] | None = None  # set by a rehearsal


def device_of(tensor: torch.Tensor) -> torch.device:
    return tensor.device if simulated is None else simulated(tensor)
