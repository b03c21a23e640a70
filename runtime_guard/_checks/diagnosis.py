"""What a check makes of an error that torch has raised."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from runtime_guard._core.facts import Facts
from runtime_guard._core.sites import Site
from tensorlint.diagnostics import TrailStep


class Diagnosis(NamedTuple):
    code: str
    site: Site
    message: str
    hint: str
    trail: Sequence[TrailStep] = ()
    culprit: Facts | None = None
