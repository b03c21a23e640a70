"""Places in the code."""

from __future__ import annotations

from typing import NamedTuple

from tensorlint.ir import Node, Source


class Site(NamedTuple):
    """A place in the code, and the chain of calls that led there."""

    source: Source
    node: Node
    caller: Site | None

    @property
    def line(self) -> int:
        return self.source.position(self.node.start)[0]
