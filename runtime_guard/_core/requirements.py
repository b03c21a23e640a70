"""The PyTorch that the guard needs."""

from __future__ import annotations

import importlib.util
import re
import sys

LOWEST_TORCH = (2, 6)  # the first with `torch.compiler.set_stance`


def require_torch() -> None:
    """Raise `ImportError` if there is none. This does not import it."""
    if "torch" not in sys.modules and importlib.util.find_spec("torch") is None:
        raise ImportError(
            "the guard needs PyTorch, which this Python does not have; install it with"
            " `pip install torch` (other builds: https://pytorch.org/get-started)"
        )


def require_recent_torch() -> None:
    """Raise `ImportError` if it is too old. Call this before importing the hooks or the checks."""
    import torch

    if tuple(map(int, re.findall(r"\d+", torch.__version__)[:2])) < LOWEST_TORCH:
        lowest = ".".join(map(str, LOWEST_TORCH))
        raise ImportError(f"the guard needs torch {lowest} or later, not {torch.__version__}")
