"""Carrying the guard into the threads and processes that a guarded thread starts."""

from __future__ import annotations

import functools
import threading
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import dataclass, replace
from multiprocessing.process import BaseProcess
from typing import Any

from runtime_guard._checks import gradient
from runtime_guard._core.options import Options
from runtime_guard._hooks.mode import Watch
from runtime_guard._hooks.wrapping import wrap
from runtime_guard._report.log import Reporting
from runtime_guard._report.spool import Spool

_ATTRIBUTE = "_tensorlint_handover"


Arrival = Callable[[Options, Reporting], None]  # enters a guard in a spawned process


def install(undo: ExitStack, arrive: Arrival) -> None:
    wrap(undo, threading.Thread, "start", _start_thread)
    wrap(undo, BaseProcess, "start", functools.partial(_start_process, arrive))
    wrap(undo, BaseProcess, "_bootstrap", _run_process)


def _start_thread(start: Any, thread: Any, args: Any, kwargs: Any) -> None:
    parent = Watch.current()
    if parent is not None and parent.session is not None and thread.ident is None:
        watch = Watch(parent.layers)

        # `run` is the subclass's to override, and to replace on the instance.
        def bootstrap() -> None:
            del thread._bootstrap
            with watch:
                thread._bootstrap()

        thread._bootstrap = bootstrap
    start(*args, **kwargs)


@dataclass(frozen=True)
class _Handover:
    """Rides on the `Process` object. A fork inherits it; unpickling it guards a spawned child."""

    arrive: Arrival
    options: Options
    reporting: Reporting
    folder: str

    def __reduce__(self) -> tuple[Any, ...]:
        options = replace(self.options, functions=())
        return _unpickled, (self.arrive, options, self.reporting, self.folder)


def _unpickled(arrive: Arrival, options: Options, reporting: Reporting, folder: str) -> _Handover:
    arrive(options, reporting)
    return _Handover(arrive, options, reporting, folder)


def _start_process(arrive: Arrival, start: Any, process: Any, args: Any, kwargs: Any) -> None:
    watch = Watch.current()
    if watch is not None and watch.session is not None:
        log = watch.session.log
        with watch.session.sheltered():
            handover = _Handover(arrive, watch.options, log.for_child(), log.share().folder)
            setattr(process, _ATTRIBUTE, handover)
    try:
        start(*args, **kwargs)
    finally:
        vars(process).pop(_ATTRIBUTE, None)


def _run_process(bootstrap: Any, process: Any, args: Any, kwargs: Any) -> Any:
    handover: _Handover | None = vars(process).pop(_ATTRIBUTE, None)
    watch = Watch.current()
    if handover is None or watch is None or (session := watch.session) is None:
        return bootstrap(*args, **kwargs)
    session.log.restart(handover.reporting, Spool(handover.folder))
    session.restart()
    target = getattr(getattr(process, "_target", None), "__module__", None) or ""
    if target.startswith("torch.utils.data"):
        for layer in watch.layers:  # workers prepare data on the CPU, whatever the model uses
            layer.options = replace(layer.options, device=None)
        watch.follow(watch.layers)
    try:
        return bootstrap(*args, **kwargs)
    finally:
        try:
            with session.sheltered():
                session.ledger.settle()
                gradient.conclude(session.cuts)
                session.conclude()
        finally:
            session.log.save()
