"""Whether CUDA would run an aten op on these operands, and where its result would lie."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from runtime_guard._rehearsal import refusals
from runtime_guard._rehearsal.tables import Traits
from runtime_guard._rehearsal.tags import HOST, UNSURE, first_gpu, tag_of, tensors_among, thread
from tensorlint.device_mixes import Mix

_NORMS = ("native_layer_norm", "native_group_norm")  # the CPU takes half inputs to float32 weights


def device_of_result(
    traits: Traits, args: tuple[Any, ...], operands: list[Tensor], written: Sequence[Tensor]
) -> int:
    """After a refusal the result goes to the GPU, so that one mistake gives one finding."""
    if traits.mix is Mix.FREE:
        return first_gpu(operands)
    if traits.mix is Mix.INDEX:
        return _indexed(traits, args)
    if traits.mix is Mix.LENGTHS:
        if tag_of(args[1]) >= 0:
            refusals.wanted_on_cpu("'lengths' argument should be a 1D CPU int64 tensor", args[1])
        return tag_of(args[0])
    return _common(traits.name, operands, written, traits.mix is Mix.SCALARS)


def device_of_row(traits: Traits, row: Sequence[Tensor]) -> int:
    if traits.name == "_foreach_copy_":
        return HOST
    return _common(traits.name, row, row[:1] if traits.writes else (), True)


def check_kernel(traits: Traits, args: tuple[Any, ...], operands: list[Tensor]) -> None:
    if traits.is_nondeterministic and torch.get_deterministic_debug_mode() == 2:
        refusals.not_deterministic(traits.name)
    if not operands or thread.context == UNSURE:
        return
    first = operands[0]
    if traits.is_cpu_only:
        refusals.no_kernel(traits.name, first)
    elif first.dtype in traits.lacks and first.layout is torch.strided:
        if all(other.dtype in traits.lacks for other in operands):
            refusals.no_dtype(traits.name, first)
    elif traits.name in _NORMS and operands[-1].dtype is not first.dtype:
        refusals.mixed_dtypes(traits.name, first, operands[-1])


def _common(name: str, operands: Sequence[Tensor], written: Sequence[Tensor], scalars: bool) -> int:
    gpu, on_gpu, stray, is_unsure = HOST, None, None, False
    for tensor in operands:
        tag = tag_of(tensor)
        if tag == HOST:
            if not scalars or tensor.dim() or any(tensor is target for target in written):
                stray = tensor if stray is None and not tensor.is_meta else stray
        elif tag == UNSURE:
            is_unsure = True
        elif on_gpu is None:
            gpu, on_gpu = tag, tensor
        elif tag != gpu:
            stray = tensor
    if on_gpu is None:
        return UNSURE if is_unsure and stray is None else HOST
    if stray is not None and thread.context != UNSURE:
        refusals.mixed(name, stray, on_gpu)
    return gpu


def _indexed(traits: Traits, args: tuple[Any, ...]) -> int:
    tensor, indices = args[0], tensors_among(args[1])
    tag = tag_of(tensor)
    if tag == UNSURE or thread.context == UNSURE:
        return first_gpu([*args[2:3], tensor, *indices])
    for index in indices:
        if tag_of(index) >= 0 and tag_of(index) != tag:
            refusals.index_elsewhere(tensor, index)
            return tag if traits.writes else tag_of(index)
    if len(args) > 2 and isinstance(args[2], Tensor) and args[2].dim():
        _common(traits.name, [tensor, args[2]], (), False)
    return tag
