"""Ending a run after so many steps or seconds, and showing how far it has come."""

from __future__ import annotations

import os
import signal
import sys
import threading
import time
import weakref
from collections.abc import Callable
from types import FrameType
from typing import Any, NoReturn

import torch
import wrapt
from torch.optim.optimizer import (
    register_optimizer_step_post_hook,
    register_optimizer_step_pre_hook,
)

from runtime_guard._core.facts import place
from runtime_guard._core.sites import locate
from runtime_guard._rehearsal import faults
from runtime_guard._rehearsal.plan import Plan
from runtime_guard._report.log import say

_MOST_ACCUMULATED = 256  # backward passes to a step, past which the optimizer is taken to be idle
_GRACE = 2.0  # seconds for a script that is out of time to reach a torch call
_BETWEEN_REPORTS = 5.0


class Finished(SystemExit):
    """Passes the handlers of `Exception`, and ends a worker process with status 0."""


class _Progress:
    def __init__(self) -> None:
        self.plan = Plan()
        self.passes = 0  # backward passes
        self.steps: weakref.WeakKeyDictionary[Any, int] = weakref.WeakKeyDictionary()
        self.most_steps = 0
        self.hook: object = None
        self.is_overdue = False
        self.has_stopped = False
        self.has_ended = threading.Event()


progress = _Progress()


def install(plan: Plan, *, is_main: bool) -> None:
    progress.plan = plan
    wrapt.wrap_function_wrapper(torch.optim.Optimizer, "__init__", _note_optimizer)
    register_optimizer_step_pre_hook(_before_step)
    if not plan.simulates:  # a rehearsal has its own hook on the engine
        wrapt.wrap_function_wrapper(torch.autograd, "_engine_run_backward", _count_pass)
    if plan.time_limit and threading.current_thread() is threading.main_thread():
        signal.signal(signal.SIGALRM, _time_is_up)
        left = max(plan.time_limit - _elapsed(), 0.01)
        signal.setitimer(signal.ITIMER_REAL, left, _GRACE)
    is_watched = plan.simulates and sys.stderr is not None and sys.stderr.isatty()
    if is_main and is_watched and os.environ.get("LOCAL_RANK", "0") == "0":
        threading.Thread(target=_show_progress, name="tensorlint progress", daemon=True).start()


def before_backward() -> None:
    """Without an optimizer the update follows the pass, so the run ends at the next one."""
    wanted = progress.plan.steps
    if wanted and not progress.most_steps:
        if progress.passes >= wanted * (_MOST_ACCUMULATED if progress.steps else 1):
            _stop(f"after {_counted(progress.passes, 'backward pass', 'es')}")
    progress.passes += 1


def _count_pass(run: Callable[..., Any], _: None, args: Any, kwargs: Any) -> Any:
    if kwargs.get("accumulate_grad") and torch._C._current_graph_task_id() == -1:
        before_backward()
    return run(*args, **kwargs)


def stop_for_time() -> None:
    if threading.current_thread() is not threading.main_thread():
        return
    progress.is_overdue = False  # the script's clean-up may use torch; the alarm comes again
    limit = f"the time limit of {progress.plan.time_limit:g} s"
    if not (progress.passes or progress.has_stopped):
        faults.give_up(f"{limit} came at {_here()}, before any training; raise `--time-limit`")
    _stop(f"at {limit}, after {_counted(progress.passes, 'backward pass', 'es')}")


def conclude() -> list[str]:
    """Stop the clock, and say what the run did not reach."""
    progress.is_overdue = False
    progress.has_ended.set()
    if progress.plan.time_limit:
        signal.setitimer(signal.ITIMER_REAL, 0)
    if not progress.passes:
        return ["this process reached no backward pass"] if progress.plan.steps else []
    idle = sorted({type(optimizer).__name__ for optimizer, n in progress.steps.items() if not n})
    return [f"no step of {name} was reached" for name in idle]


def _note_optimizer(construct: Callable[..., None], optimizer: Any, args: Any, kwargs: Any) -> None:
    construct(*args, **kwargs)
    progress.steps.setdefault(optimizer, 0)


def _before_step(optimizer: Any, *arguments: object) -> None:
    if progress.plan.steps and progress.steps.get(optimizer, 0) >= progress.plan.steps:
        _stop_after_steps()
    if progress.hook is None:  # only now, so that it follows the guard's own, which it may cut off
        progress.hook = register_optimizer_step_post_hook(_after_step)


def _after_step(optimizer: Any, *arguments: object) -> None:
    """With several optimizers, as in a GAN, each gets its turn."""
    count = progress.steps[optimizer] = progress.steps.get(optimizer, 0) + 1
    progress.most_steps = max(progress.most_steps, count)
    if progress.plan.steps and min(progress.steps.values()) >= progress.plan.steps:
        _stop_after_steps()


def _stop_after_steps() -> NoReturn:
    _stop(f"after {_counted(progress.most_steps, 'optimizer step', 's')}")


def _stop(when: str) -> NoReturn:
    if not progress.has_stopped:
        progress.has_stopped = True
        run = "rehearsal" if progress.plan.simulates else "run"
        faults.note(f"the {run} stopped {when}, at {_here()}; what follows was not reached")
    raise Finished(0)


def _time_is_up(number: int, frame: FrameType | None) -> None:
    """An exception inside an op can abort the process, so the next torch call raises it."""
    if progress.is_overdue:
        stop_for_time()
    progress.is_overdue = True


def _show_progress() -> None:
    goal = f" of {progress.plan.steps}" if progress.plan.steps else ""
    while not progress.has_ended.wait(_BETWEEN_REPORTS):
        if frame := sys._current_frames().get(threading.main_thread().ident or 0):
            done = progress.most_steps if progress.steps else progress.passes
            say(f"rehearsing at {_here(frame)}: {done}{goal} steps in {_elapsed():.0f} s")


def _elapsed() -> float:
    return time.time() - progress.plan.started


def _here(frame: FrameType | None = None) -> str:
    site = locate(frame or sys._getframe())[0]
    return place(site.filename, site.line)


def _counted(count: int, noun: str, plural: str) -> str:
    return f"{count} {noun}{plural if count != 1 else ''}"
