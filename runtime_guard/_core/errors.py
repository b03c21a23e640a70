"""The one exception that the guard raises into a run, and its own exit status."""

from __future__ import annotations

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from tensorlint.diagnostics import Finding

UNCHECKED = 2  # the exit status of a run that the guard could not check


# Operators swallow a TypeError, and training loops catch RuntimeError to survive a full GPU.
class GuardError(AssertionError):
    """A contract was breached, or a check found a fault under `strict=True`."""

    __module__ = "runtime_guard"

    def __init__(self, message: str, finding: Finding | None = None) -> None:
        super().__init__(message)
        self.finding = finding  # None where a DataLoader rebuilt the error from its text
