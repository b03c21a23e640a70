"""The few C++ helpers of torch that act on devices and bypass the function mode."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import torch
import wrapt
from torch import Tensor

from runtime_guard._rehearsal.tags import C, device_named, place_of, truthful

Call = Callable[..., Any]


def install() -> None:
    # With these three, DataParallel's own replicas and threads run.
    vars(C).update(_scatter=_scatter, _gather=_gather, _broadcast_coalesced=_broadcast)
    C._broadcast = lambda tensor, gpus: [tensor.to(gpu) for gpu in gpus]
    wrapt.wrap_function_wrapper(C, "_group_tensors_by_device_and_dtype", _group_by_device)


def _scatter(
    tensor: Tensor, gpus: Sequence[int], sizes: list[int] | None, dim: int, streams: object
) -> list[Tensor]:
    chunks = torch.split(tensor, sizes, dim) if sizes else tensor.chunk(len(gpus), dim)
    return [chunk.to(gpu) for chunk, gpu in zip(chunks, gpus, strict=False)]


def _gather(tensors: Sequence[Tensor], dim: int, gpu: int) -> Tensor:
    return torch.cat([tensor.to("cpu" if gpu == -1 else gpu) for tensor in tensors], dim)


def _broadcast(tensors: Sequence[Tensor], gpus: Sequence[int], size: int) -> list[list[Tensor]]:
    return [[tensor.detach().to(gpu) for tensor in tensors] for gpu in gpus]


def _group_by_device(group: Call, _: object, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    """For optimizers and clipping: torch groups by dtype, and we split each group by tag."""
    columns, with_indices = args
    groups: dict[tuple[torch.device, torch.dtype], tuple[list[list[Any]], list[int]]] = {}
    with truthful():
        for (device, dtype), (lists, indices) in group(columns, True).items():
            for row, index in enumerate(indices):
                tag = place_of(lists[0][row])
                key = device if tag < 0 else device_named(tag), dtype
                grouped, kept = groups.setdefault(key, ([[] for _ in lists], []))
                for target, source in zip(grouped, lists, strict=True):
                    target += source[row : row + 1]
                if with_indices:
                    kept.append(index)
    return groups
