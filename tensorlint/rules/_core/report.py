"""What a rule says about one event, in terms of sites; the engine turns it into a finding."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from tensorlint.facts.lineage import Site
from tensorlint.ir import Node, Source


class Step(NamedTuple):
    site: Site
    message: str


class Splice(NamedTuple):
    start: int
    end: int
    content: str


class Remedy(NamedTuple):
    """Edits to `source`. They are offered only if that is the file being checked."""

    source: Source
    message: str
    splices: tuple[Splice, ...]
    is_safe: bool = False


class Report(NamedTuple):
    site: Site
    message: str
    hint: str
    certain: bool = False  # an error, not a warning
    label: str = ""
    trail: Sequence[Step] = ()  # origin first
    remedy: Remedy | None = None
    node: Node | None = None  # the part of the site to point at
