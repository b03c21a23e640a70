"""What the user asked of a rehearsal, or of a real run of a few steps. It needs no torch."""

from __future__ import annotations

import hashlib
import os
import tempfile
import time
import uuid
from dataclasses import dataclass, field

DEFAULT_TIME_LIMIT = 600.0  # with `--steps`, which promises a short run
UNSEEN = (
    "a rehearsal cannot see memory use, speed, stream races, NCCL's hangs, CUDA's rounding and"
    " random numbers, the limits of its attention kernels, or code that this run did not reach",
    "a rehearsal spares existing checkpoints, but the script's other side effects are real",
)


@dataclass(frozen=True)
class Plan:
    gpus: int = 1
    steps: int | None = None
    time_limit: float | None = None
    simulates: bool = True
    scratch: str = field(default_factory=lambda: _scratch_folder())
    started: float = field(default_factory=time.time)

    @staticmethod
    def checked(gpus: int | None, steps: int | None, time_limit: float | None) -> Plan:
        """Raises ValueError, with a message that begins with the option's name."""
        if gpus is not None and not 1 <= gpus <= 64:
            raise ValueError(f"gpus must be from 1 to 64, not {gpus}")
        if steps is not None and steps < 1:
            raise ValueError(f"steps must be at least 1, not {steps}")
        if time_limit is not None and not 0 <= time_limit < 1e8:
            raise ValueError(f"time-limit takes seconds, or 0 for none, not {time_limit:g}")
        if time_limit is None and steps is not None:
            time_limit = DEFAULT_TIME_LIMIT
        return Plan(gpus or int(os.environ.get("LOCAL_WORLD_SIZE", 1)), steps, time_limit or None)


def _scratch_folder() -> str:
    """The same for all ranks of a launch. It is made only when something is written there."""
    attempt = os.path.dirname(os.path.dirname(os.environ.get("TORCHELASTIC_ERROR_FILE", "")))
    launch = attempt or uuid.uuid4().hex
    name = hashlib.sha256(os.fsencode(launch)).hexdigest()[:12]
    return os.path.join(tempfile.gettempdir(), f"tensorlint-rehearsal-{name}")
