"""Setting a rehearsal up in a process, and in the threads and processes that it starts.

Nothing here is undone: tensors that say cuda may live as long as the process does.
"""

from __future__ import annotations

import multiprocessing.spawn
import threading
from collections.abc import Callable
from typing import Any

import torch
import wrapt

from runtime_guard._core import placement
from runtime_guard._hooks import stack
from runtime_guard._rehearsal import (
    autocast,
    distributed,
    driver,
    faults,
    gradients,
    internals,
    legacy,
    machine,
    randomness,
    scripted,
    steps,
    storages,
    surface,
    unsimulated,
)
from runtime_guard._rehearsal.operators import Operators
from runtime_guard._rehearsal.plan import UNSEEN, Plan
from runtime_guard._rehearsal.protection import Shadows
from runtime_guard._rehearsal.tags import HOST, C, device_named, place_of, truthful

Call = Callable[..., Any]


def install(plan: Plan, *, is_main: bool = True) -> None:
    if placement.simulated is not None:
        return
    prepare = multiprocessing.spawn.get_preparation_data
    # First, so that it is unpickled before the child imports the script.
    vars(multiprocessing.spawn)["get_preparation_data"] = lambda name: {
        "tensorlint_rehearsal": _Handover(plan),
        **prepare(name),
    }
    if plan.simulates:
        _simulate(plan)
    steps.install(plan, is_main=is_main)
    Shadows(plan.scratch, plan.started).install()


def _simulate(plan: Plan) -> None:
    if torch.cuda.is_initialized():  # type: ignore[no-untyped-call]
        raise RuntimeError("a real GPU is already in use in this process")
    machine.install(plan.gpus)
    for part in (driver, randomness, legacy, storages, internals, gradients, distributed):
        part.install()
    for part in (scripted, unsimulated, autocast, surface):
        part.install()
    placement.simulated = _simulated_device
    wrapt.wrap_function_wrapper(threading.Thread, "_bootstrap_inner", _run_thread)
    _enter_thread()


def conclude(ending: BaseException | None) -> str | None:
    """Leave the summary's remarks. Gives the reason if the script ended for want of a real card."""
    simulates = steps.progress.plan.simulates
    if simulates and not machine.machine.was_used:
        faults.note("the main process put nothing on a GPU, so none of CUDA's rules applied to it")
    if ending is not None and not isinstance(ending, SystemExit):
        faults.note("the script ended early, and what follows was not reached")
    for remark in (*steps.conclude(), *(UNSEEN if simulates else ())):
        faults.note(remark)
    return unsimulated.diagnose(ending) if simulates and ending is not None else None


def _simulated_device(tensor: torch.Tensor) -> torch.device:
    with truthful():
        tag = place_of(tensor)
        return tensor.device if tag == HOST else device_named(tag)


def _enter_thread() -> surface.Surface:
    autocast.enter_thread()
    C._push_on_torch_dispatch_stack(Operators())  # type: ignore[no-untyped-call]
    stack.insert_low(mode := surface.Surface())
    return mode


def _run_thread(bootstrap: Call, thread: object, args: Any, kwargs: Any) -> None:
    mode = _enter_thread()
    try:
        bootstrap(*args, **kwargs)
    finally:  # or C++ frees the modes when Python has left the thread
        stack.remove(mode)
        C._pop_torch_dispatch_stack(None)


class _Handover:
    def __init__(self, plan: Plan) -> None:
        self._plan = plan

    def __reduce__(self) -> tuple[Any, ...]:
        return _arrive, (self._plan,)


def _arrive(plan: Plan) -> None:
    install(plan, is_main=False)
