"""Whether the code that made a recorded value, in whichever file, is still as it was."""

from __future__ import annotations

import os
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from tensorlint import ir
from tensorlint.project.files import canonical
from tensorlint.project.resolver import Project
from tensorlint.recorded.format import Entry, Record
from tensorlint.recorded.slices import Imported, Slice, digest_of, slices_of

SITE = "@"  # a maker is `PATH:NAME` for a definition, and `PATH:@DIGEST` for one expression
_LONGEST_NAME = 8  # in parts: packages that import each other could lengthen one for ever

_Need = tuple[ir.Source, str]


class Matched(NamedTuple):
    current: dict[ir.Node, Entry]
    expired: list[Entry]


class Seals:
    def __init__(self, project: Project, root: str) -> None:
        self._project = project
        self._root = root
        self._leads: dict[_Need, tuple[list[str], list[_Need]]] = {}

    def relative(self, path: str) -> str:
        return os.path.relpath(canonical(path), self._root).replace(os.sep, "/")

    def source_at(self, relative: str) -> ir.Source | None:
        path = os.path.normpath(os.path.join(self._root, relative))
        is_inside = path.startswith(os.path.join(self._root, "")) and "\0" not in path
        return self._project.module_at(path) if is_inside and self._project.has(path) else None

    def matched(self, record: Record, source: ir.Source) -> Matched:
        entries = record.get(self.relative(source.path))
        if not entries:
            return Matched({}, [])
        slices, current, holds = slices_of(source.body), {}, {}
        for node, made in (*slices.values.items(), *slices.models.items()):
            if (entry := entries.get(made.digest)) is not None:
                if made.digest not in holds:
                    holds[made.digest] = entry.seal == self.seal(source, made, entry.makers)
                if holds[made.digest]:
                    current[node] = entry
        return Matched(current, [entry for key, entry in entries.items() if not holds.get(key)])

    def seal(self, source: ir.Source, made: Slice, makers: Iterable[str]) -> str:
        """A digest of all the definitions that can be reached, so cycles and order have no say."""
        pending = [(source, name) for name in made.needs]
        for path, _, name in (maker.rpartition(":") for maker in makers):
            if (other := self.source_at(path)) is not None:
                pending.append((other, name))
        seen, digests = set(pending), set()
        for need in pending:
            if need not in self._leads:
                self._leads[need] = self._look_up(*need)
            found, further = self._leads[need]
            digests.update(found)
            pending += [each for each in dict.fromkeys(further) if each not in seen]
            seen.update(further)
        return digest_of(*sorted(digests))

    def _look_up(self, source: ir.Source, name: str) -> tuple[list[str], list[_Need]]:
        slices = slices_of(source.body)
        head, *rest = name.split(".")
        if name.startswith(SITE):
            found = [made for made in slices.values.values() if made.digest == name[1:]][:1]
        else:
            is_member = head in slices.bases and rest
            found = slices.definitions.get(f"{head}.{rest[0]}" if is_member else head, [])
        digests = [digest_of(name, made.digest) for made in found]
        further = [(source, need) for made in found for need in made.needs]
        if len(rest) < _LONGEST_NAME:
            further += [
                (source, f"{base}.{rest[0]}") for base in slices.bases.get(head, ()) if rest
            ]
            if (imported := slices.imports.get(head)) is not None:
                digests.append(digest_of(*imported))
                further += self._inside(source, imported, rest)
            elif not found and name[0] not in (SITE, "-"):
                for star in slices.stars:
                    further += self._inside(source, star, [head, *rest])
        return digests, further

    def _inside(self, importer: ir.Source, imported: Imported, rest: list[str]) -> Iterator[_Need]:
        module = self._project.find(importer, imported.module, imported.level)
        parts = [*filter(None, [imported.member]), *rest]
        while module is not None and parts:
            yield module, ".".join(parts)
            module = self._project.submodule(module, parts.pop(0))
