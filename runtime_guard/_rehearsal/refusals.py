"""What CUDA refuses, each with its rule, the error that torch raises there, and the remedy."""

from __future__ import annotations

from collections.abc import Sequence

import torch
from torch import Tensor

from runtime_guard._core.facts import dtype_name
from runtime_guard._rehearsal.faults import refuse
from runtime_guard._rehearsal.tags import device_named, place_of

_MISMATCH, _NUMPY, _DTYPE, _AMP, _OTHER = "TNS205", "TNS202", "TNS303", "TNS602", "TNS208"
_ONE_DEVICE = "create or move every operand on one device"


def mixed(op: str, stray: Tensor, other: Tensor) -> None:
    devices = f"{device_named(place_of(other))} and {device_named(place_of(stray))}"
    text = f"Expected all tensors to be on the same device, but found at least two, {devices}!"
    refuse(_MISMATCH, RuntimeError(text), _ONE_DEVICE, [stray, other], op)


def misplaced(text: str, tensors: Sequence[Tensor], kind: type[Exception] = RuntimeError) -> None:
    refuse(_MISMATCH, kind(text), _ONE_DEVICE, tensors)


def index_elsewhere(tensor: Tensor, index: Tensor) -> None:
    text = "indices should be either on cpu or on the same device as the indexed tensor"
    misplaced(f"{text} ({device_named(place_of(tensor))})", [tensor, index])


def wanted_on_cpu(text: str, tensor: Tensor, kind: type[Exception] = RuntimeError) -> None:
    refuse(_MISMATCH, kind(text), "call `.cpu()` on it first", [tensor])


def to_numpy(tensor: Tensor) -> None:
    text = (
        f"can't convert {device_named(place_of(tensor))} device type tensor to numpy."
        " Use Tensor.cpu() to copy the tensor to host memory first."
    )
    refuse(_NUMPY, TypeError(text), "call `.cpu()` first", [tensor])


def wrong_generator(wanted: str, found: str) -> None:
    error = RuntimeError(f"Expected a '{wanted}' device type for generator but found '{found}'")
    refuse(_MISMATCH, error, "make the generator with `torch.Generator(device)`")


def no_kernel(op: str, tensor: Tensor) -> None:
    text = f"Could not run 'aten::{op}' with arguments from the 'CUDA' backend."
    refuse(_OTHER, NotImplementedError(text), "run this op on a `.cpu()` copy", [tensor])


def no_dtype(op: str, tensor: Tensor) -> None:
    kind = tensor.type().removeprefix("torch.").removesuffix("Tensor")
    hint = f"CUDA has no {dtype_name(tensor.dtype)} kernel for it: call `.float()` first"
    refuse(
        _DTYPE, NotImplementedError(f"\"{op}_cuda\" not implemented for '{kind}'"), hint, [tensor]
    )


def mixed_dtypes(op: str, tensor: Tensor, weight: Tensor) -> None:
    text = f"expected scalar type {dtype_name(tensor.dtype)} but found {dtype_name(weight.dtype)}"
    refuse(_DTYPE, RuntimeError(text), "give the input the layer's dtype", [tensor, weight], op)


def unsafe_to_autocast(tensor: Tensor) -> None:
    text = "torch.nn.functional.binary_cross_entropy and torch.nn.BCELoss are unsafe to autocast."
    refuse(_AMP, RuntimeError(text), "give the logits to `BCEWithLogitsLoss`", [tensor])


def not_deterministic(op: str) -> None:
    text = (
        f"{op} does not have a deterministic implementation, but you set"
        " 'torch.use_deterministic_algorithms(True)'."
    )
    refuse(_OTHER, RuntimeError(text), "pass `warn_only=True`, or use another op")


def cannot_pin(tensors: Sequence[Tensor]) -> None:
    error = RuntimeError("cannot pin a CUDA tensor: only dense CPU tensors can be pinned")
    refuse(_OTHER, error, "keep the data on the CPU, or do not pin it", tensors)


def forked_worker() -> None:
    text = (
        "Cannot re-initialize CUDA in forked subprocess. To use CUDA with multiprocessing,"
        " you must use the 'spawn' start method"
    )
    refuse(_OTHER, RuntimeError(text), "keep a worker's data on the CPU, and move it in the loop")


def no_such_gpu(index: int, count: int) -> None:
    kind = getattr(torch, "AcceleratorError", RuntimeError)
    text = f"CUDA error: invalid device ordinal {index} on a machine with {count} of them"
    hint = f"if the real machine has that GPU, rehearse with `--gpus {index + 1}` or more"
    refuse(_OTHER, kind(text), hint)


def host_tensor_under_nccl(collective: str, tensor: Tensor) -> None:
    error = RuntimeError("No backend type associated with device type cpu")
    refuse(_MISMATCH, error, "nccl takes only tensors on this rank's GPU", [tensor], collective)


def other_ranks_gpu(collective: str, tensor: Tensor, rank: int) -> None:
    text = f"Duplicate GPU detected: local rank {rank} uses {device_named(place_of(tensor))}"
    hint = "call `torch.cuda.set_device(local_rank)` first, and name no fixed GPU"
    refuse(_MISMATCH, RuntimeError(text), hint, [tensor], collective)
