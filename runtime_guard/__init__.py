"""Asserts dtype, device and contiguity in a PyTorch run, and names silent faults at their line.

The names in `__all__`, `python -m runtime_guard` and `pytest --tensor-guard` are the public
surface. Importing this package does not import torch; calling into it does.

PYTEST_DONT_REWRITE: under `tensorlint run -m pytest` it is imported before pytest could.
"""

from runtime_guard._api import describe, disable, enable, expect, guard
from runtime_guard._core.errors import GuardError

__all__ = ["GuardError", "describe", "disable", "enable", "expect", "guard"]
