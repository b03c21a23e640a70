"""Stand-ins for the C functions under `torch.cuda` and `torch.accelerator`.

torch's own Python then runs on top of them, with its real signatures and checks. Whatever has no
stand-in fails as it does without a GPU, and `unsimulated` says so.
"""

from __future__ import annotations

import collections
import types
import uuid
from typing import Any

import torch

from runtime_guard._rehearsal import machine, streams
from runtime_guard._rehearsal.tags import C, thread

_MEMORY = 80 << 30
_POOLS = ("all", "small_pool", "large_pool")
_COUNTERS = (
    *("allocation", "segment", "active", "inactive_split", "allocated_bytes", "reserved_bytes"),
    *("active_bytes", "inactive_split_bytes", "requested_bytes"),
)
# These change nothing that a rehearsal can see.
_IDLE = (
    *("_cuda_synchronize", "_cuda_emptyCache", "_cuda_ipc_collect", "_cuda_sleep"),
    *("_cuda_resetPeakMemoryStats", "_cuda_resetAccumulatedMemoryStats", "_host_emptyCache"),
    *("_cuda_resetPeakHostMemoryStats", "_cuda_resetAccumulatedHostMemoryStats"),
    *("_cuda_clearCublasWorkspaces", "_cuda_attach_out_of_memory_observer"),
    *("_cuda_record_memory_history", "_cuda_record_memory_history_legacy"),
    *("_cuda_cudaCachingAllocator_set_allocator_settings", "_accelerator_setAllocatorSettings"),
    *("_accelerator_synchronizeDevice", "_accelerator_emptyCache", "_accelerator_emptyHostCache"),
    *("_accelerator_resetPeakStats", "_accelerator_resetAccumulatedStats"),
)


def install() -> None:
    settings: dict[str, Any] = {"fraction": 1.0, "sync": 0, "limit": 10}
    vars(C).update(
        dict.fromkeys(_IDLE, _nothing),
        _cuda_init=machine.use,
        _cuda_getDeviceCount=machine.count,
        _cuda_getDevice=lambda: thread.gpu,
        _cuda_setDevice=machine.select,
        _cuda_getCurrentStream=lambda index: _identity(streams.current(index)),
        _cuda_getDefaultStream=lambda index: _identity(streams.default(index)),
        _cuda_getCurrentRawStream=lambda index: streams.current(index).stream_id,
        _cuda_setStream=lambda **identity: streams.make_current(streams.Stream(**identity)),
        _cuda_isCurrentStreamCapturing=lambda: False,
        _cuda_hasPrimaryContext=lambda index: machine.machine.was_used,
        _cuda_canDeviceAccessPeer=lambda index, peer: index != peer,
        _cuda_getArchFlags=lambda: "sm_80",
        _cuda_getAllocatorBackend=lambda: "native",
        _cuda_memoryStats=_memory_stats,
        _cuda_hostMemoryStats=dict,
        _cuda_memorySnapshot=lambda *pool: {"segments": [], "device_traces": []},
        _cuda_getMemoryFraction=lambda index: settings["fraction"],
        _cuda_setMemoryFraction=lambda fraction, index: settings.update(fraction=fraction),
        _cuda_get_sync_debug_mode=lambda: settings["sync"],
        _cuda_set_sync_debug_mode=lambda mode: settings.update(sync=mode),
        _cuda_get_cudnn_benchmark_limit=lambda: settings["limit"],
        _cuda_set_cudnn_benchmark_limit=lambda limit: settings.update(limit=limit),
        _nccl_version=lambda: 2 << 32 | 27 << 16 | 5,
        _nccl_version_suffix=lambda: b"",
        _get_accelerator=lambda *check: torch.device("cuda"),
        _accelerator_getAccelerator=lambda: torch.device("cuda"),
        _accelerator_getDeviceIndex=lambda: thread.gpu,
        _accelerator_setDeviceIndex=machine.select,
        _accelerator_exchangeDevice=machine.select,
        _accelerator_maybeExchangeDevice=machine.select,
        _accelerator_getStream=streams.current,
        _accelerator_setStream=streams.make_current,
        _accelerator_isAllocatorInitialized=lambda: True,
        _accelerator_getDeviceStats=_memory_stats,
        _accelerator_getMemoryInfo=_free_and_total,
    )
    _install_cuda_package()
    _install_backends()
    for module in (torch, torch.cuda, torch.cuda.streams):
        vars(module).update(Stream=streams.Stream, Event=streams.Event)
    # torch parses the argument, and refuses our stream, before any mode sees the call.
    torch.Tensor.record_stream = _nothing  # type: ignore[method-assign]


def _install_cuda_package() -> None:
    runtime = types.SimpleNamespace(
        cudaMemGetInfo=_free_and_total,
        cudaError=types.SimpleNamespace(success=0),
        **dict.fromkeys(("cudaProfilerStart", "cudaProfilerStop"), lambda: 0),
    )
    seeds = vars(torch.cuda)["_lazy_seed_tracker"]
    vars(torch.cuda).update(
        _cudart=runtime,
        _queued_calls=[],  # checks of the real card
        _lazy_seed_tracker=type(seeds)(),
        _exchange_device=machine.select,
        _maybe_exchange_device=machine.select,
        _get_device_properties=_properties,
        _device_count_nvml=machine.count,
        _cached_device_count=None,
        # These ask the card through NVML.
        **dict.fromkeys(("utilization", "memory_usage", "device_memory_used"), _zero),
        **dict.fromkeys(("temperature", "power_draw", "clock_rate"), _zero),
    )
    # Seeds are set at once, where torch would wait until CUDA is first used.
    vars(torch.cuda.random)["_lazy_call"] = lambda call, **kind: call()
    vars(torch.cuda.graphs)["_cuda_isCurrentStreamCapturing"] = lambda: False
    marks = ("rangePushA", "rangePop", "markA", "rangeStartA", "rangeEnd")
    vars(torch.cuda.nvtx)["_nvtx"] = types.SimpleNamespace(**dict.fromkeys(marks, _zero))
    vars(torch.cuda.nccl)["is_available"] = lambda tensors: False  # DataParallel then adds copies


def _install_backends() -> None:
    torch.version.cuda = torch.version.cuda or "12.8"
    vars(torch.backends.cuda)["is_built"] = lambda: True
    cudnn: Any = torch.backends.cudnn
    vars(cudnn.m).update(
        version=lambda: 91002,
        is_available=lambda: True,
        is_acceptable=lambda tensor: False,  # or recurrent layers would repack their weights for it
    )


def _properties(index: int) -> types.SimpleNamespace:
    """Those of an A100, the oldest card with bfloat16 and TF32."""
    return types.SimpleNamespace(
        name="Rehearsal GPU",
        gcnArchName="Rehearsal GPU",
        uuid=uuid.UUID(int=index),
        major=8,
        minor=0,
        total_memory=_MEMORY,
        multi_processor_count=108,
        max_threads_per_multi_processor=2048,
        max_threads_per_block=1024,
        regs_per_multiprocessor=65536,
        shared_memory_per_block=49152,
        shared_memory_per_block_optin=166912,
        shared_memory_per_multiprocessor=167936,
        L2_cache_size=40 << 20,
        warp_size=32,
        clock_rate=1410000,
        memory_clock_rate=1593000,
        memory_bus_width=5120,
        is_integrated=0,
        is_multi_gpu_board=0,
        pci_bus_id=index,
        pci_device_id=0,
        pci_domain_id=0,
    )


def _memory_stats(index: int) -> dict[str, Any]:
    zeros = dict.fromkeys(("current", "peak", "allocated", "freed"), 0)
    stats: dict[str, Any] = collections.OrderedDict()
    stats.update({counter: dict.fromkeys(_POOLS, zeros) for counter in _COUNTERS})
    stats.update(oversize_allocations=zeros, oversize_segments=zeros, max_split_size=-1)
    stats.update(dict.fromkeys(("num_alloc_retries", "num_ooms", "num_sync_all_streams"), 0))
    return stats


def _identity(stream: streams.Stream) -> tuple[int, int, int]:
    return stream.stream_id, stream.device_index, stream.device_type


def _free_and_total(index: int) -> tuple[int, int]:
    return _MEMORY, _MEMORY


def _nothing(*args: object, **kwargs: object) -> None: ...


def _zero(*args: object, **kwargs: object) -> int:
    return 0
