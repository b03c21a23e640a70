"""What a rule says about one event, in terms of sites; the engine turns it into a finding."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Sequence
from typing import Literal, NamedTuple

from tensorlint.facts.evidence import Basis, Evidence
from tensorlint.facts.lineage import Origin, Site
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


class Mistake(NamedTuple):
    """A root cause: the step that left one facet of a value wrong."""

    facet: Literal["device", "dtype", "shape", "grad"]
    origin: Origin | Site | None  # a site is where a whole model was built


class Report(NamedTuple):
    site: Site
    message: str
    hint: str
    certain: bool = False  # given its evidence, the code is wrong and not merely suspect
    label: str = ""
    trail: Sequence[Step] = ()  # origin first
    remedy: Remedy | None = None
    node: Node | None = None  # the part of the site to point at
    evidence: Iterable[Evidence] = ()  # for the facts that it needs and that are not proved
    mistake: Mistake | None = None  # the root cause that this report accounts for
    follows_from: Collection[Mistake] = ()  # it is only a symptom, if one of these is reported
    needs_half: bool = False  # only for a project that runs code it picks by name in float16
    operands_from: Collection[Site] = ()  # it stands in the innermost file that made one of them
    written_at: Site | None = None  # the mistake itself, which it stands at if in another file
    is_extra: bool = False  # only for those who select its rule by code, name or family

    @property
    def grounds(self) -> list[Evidence]:
        """What makes it a warning. An error has none."""
        stated = [evidence.at(self.site) for evidence in dict.fromkeys(self.evidence)]
        return stated if self.certain else [*stated, Evidence(Basis.PATTERN, "")]
