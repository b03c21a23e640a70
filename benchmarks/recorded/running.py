"""Runs a project under the guard in a fork of this process, which has imported torch already."""

from __future__ import annotations

import contextlib
import gc
import importlib
import json
import math
import os
import random
import re
import shutil
import signal
import sys
import tempfile
import threading
import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from types import FrameType
from typing import Any, NoReturn

from benchmarks.recorded.projects import Project

Place = tuple[str, int]

ENVIRONMENT = {"OMP_NUM_THREADS": "1", "HF_HUB_OFFLINE": "1", "HYDRA_FULL_ERROR": "1"}
# Only what CUDA itself would refuse ends the run: no opinion of the guard proves a mistake.
AS_ON_A_GPU = ("--rehearse", "--strict", "--no-values", "--select=TNS202,TNS205,TNS208")

_FRAME = re.compile(r'File "(.+)", line (\d+)')
_SECONDS = 300


@dataclass
class Outcome:
    has_failed: bool
    output: str
    failed_at: Place | None  # the innermost frame in the project
    numbers: list[float]  # losses and norms of gradients
    printed: list[str]
    lines: set[Place]  # that ran, if asked for
    step_times: list[float]  # CPU seconds so far, at each step of an optimizer

    def differs_from(self, other: Outcome) -> bool:
        if self.printed != other.printed or len(self.numbers) != len(other.numbers):
            return True
        pairs = zip(self.numbers, other.numbers, strict=True)
        return not all(repr(a) == repr(b) or math.isclose(a, b, rel_tol=1e-3) for a, b in pairs)


@contextlib.contextmanager
def copy_of(root: Path) -> Iterator[Path]:
    """A run leaves logs and checkpoints, which the next must not find."""
    with tempfile.TemporaryDirectory() as scratch:
        ignored = shutil.ignore_patterns(".tensorlint_cache")
        yield Path(shutil.copytree(root, Path(scratch, root.name).resolve(), ignore=ignored))


def run(project: Project, root: Path, flags: Sequence[str], *, traces: bool = False) -> Outcome:
    for name in ("torch._dynamo", "runtime_guard._rehearsal.start", *project.frameworks):
        importlib.import_module(name)
    gc.freeze()  # or each fork copies every page, as it collects
    with tempfile.TemporaryFile("a+") as output, tempfile.TemporaryFile("a+") as notes:
        status = 0
        for command in project.commands:
            sys.stdout.flush()
            if not (child := os.fork()):
                _child(root, [*flags, *command.split()], output.fileno(), notes.fileno(), traces)
            if status := os.waitpid(child, 0)[1]:
                break
        output.seek(0)
        notes.seek(0)
        text, noted = output.read(), [json.loads(line) for line in notes]
    frames = [(root / name, int(line)) for name, line in _FRAME.findall(text)]
    own = [(str(p.relative_to(root)), n) for p, n in frames if root in p.parents and p.exists()]
    return Outcome(
        bool(status),
        text,
        own[-1] if own else None,
        [value for kind, value in noted if kind == "number"],
        [found[0] for found in re.finditer(f"{project.printed_result}.*", text)],
        {tuple(value) for kind, value in noted if kind == "line"},
        [value for kind, value in noted if kind == "time"],
    )


def _child(root: Path, arguments: list[str], output: int, notes: int, traces: bool) -> NoReturn:
    import numpy as np
    import torch

    from runtime_guard.cli import main

    def note(kind: str, value: object) -> None:
        os.write(notes, f"{json.dumps([kind, value])}\n".encode())

    status = 2
    try:
        os.chdir(root)
        os.dup2(output, 1)
        os.dup2(output, 2)
        signal.alarm(_SECONDS)
        sys.path.insert(1, str(root))
        vars(np)["Inf"] = np.inf  # one project is older than NumPy 2
        for seed in (random.seed, np.random.seed, torch.manual_seed):
            seed(0)
        _note_steps(note, reads_values="--rehearse" in arguments and "--strict" in arguments)
        if traces:
            _note_lines(note, root)
        status = main(arguments)
        sys.stdout.flush()
        sys.stderr.flush()
    finally:
        os._exit(status)


def _note_steps(note: Any, *, reads_values: bool) -> None:
    import torch
    from torch.optim.optimizer import register_optimizer_step_pre_hook

    def before_step(optimizer: Any, *_: object) -> None:
        note("time", time.process_time())
        if reads_values:
            weights = [weight for group in optimizer.param_groups for weight in group["params"]]
            note("number", sum(w.grad.norm().item() for w in weights if w.grad is not None))

    def backward(loss: Any, *args: Any, **kwargs: Any) -> None:
        note("number", loss.detach().sum().item())
        original(loss, *args, **kwargs)

    register_optimizer_step_pre_hook(before_step)
    if reads_values:
        original, torch.autograd.backward = torch.autograd.backward, backward


def _note_lines(note: Any, root: Path) -> None:
    prefix, seen = f"{root}{os.sep}", set()

    def trace(frame: FrameType, event: str, _: object) -> Any:
        path = frame.f_code.co_filename
        if not path.startswith(prefix):
            return None
        if event == "line" and (place := (path.removeprefix(prefix), frame.f_lineno)) not in seen:
            seen.add(place)
            note("line", place)
        return trace

    threading.settrace(trace)
    sys.settrace(trace)
