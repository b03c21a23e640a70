"""The graph of imports, read backwards: which files are worth running as a file's callers."""

from __future__ import annotations

import os
from collections import defaultdict
from collections.abc import Iterator, Mapping
from functools import cache, cached_property
from itertools import takewhile
from operator import eq

from tensorlint import conventions
from tensorlint.project.outline import WHOLE, Outline

# Characters of callers that are run for one file: the nearest, then programs further away.
_NEAREST = 100_000
_PROGRAMS = 150_000
_LEAST_PROGRAM = 25_000  # what a program counts for: a short one may run a whole library
_LARGE_PROJECT = 7_000_000  # beyond it, callers import so much that fewer can be afforded
_WELL_USED = 8  # importers
_FARTHEST = 4  # imports between a caller and the file
_MOST_VISITED = 200
_MOST_LOADERS = 8
_SCANS = 40  # modules whose importers are searched for, before a table of all pays off
_INIT = "__init__"


class Importers:
    def __init__(self, outlines: Mapping[str, Outline]) -> None:
        self.outlines = outlines  # by absolute path
        self._taken: dict[str, dict[str, list[tuple[str, str]]]] = {}
        self._callers: dict[str, list[str]] = {}
        self._users_of = cache(lambda path: list(self._users(path)))

    def callers(self, path: str) -> list[str]:
        """Nearest first. The choice depends on nothing but the outlines."""
        if path not in self._callers:
            self._callers[path] = list(self._within_budget(path))
        return self._callers[path]

    @property
    def is_large(self) -> bool:
        return self._share < 1

    def _within_budget(self, path: str) -> Iterator[str]:
        nearest, programs = _NEAREST * self._share, _PROGRAMS * self._share
        candidates = list(self._candidates(path))
        if self.is_large and sum(is_importer for _, is_importer in candidates) > _WELL_USED:
            nearest = 0  # the one or two that fit would be an arbitrary sample
        for caller, is_importer in candidates:
            outline = self.outlines[caller]
            cost = max(outline.size, _LEAST_PROGRAM * self._share * outline.is_program)
            if is_importer and cost <= nearest:
                nearest -= cost
                yield caller
            elif outline.is_program and cost <= programs:
                programs -= cost
                yield caller

    def _candidates(self, path: str) -> Iterator[tuple[str, bool]]:
        outline = self.outlines.get(path)
        if outline is None or not outline.has_code or not path.endswith(".py"):
            return
        distances, parts = self._distances(path), path.split(os.sep)

        def rank(caller: str) -> tuple[bool, int, int, str]:
            shared = sum(takewhile(bool, map(eq, caller.split(os.sep), parts)))
            return conventions.is_test_file(caller), distances.get(caller, 0), -shared, caller

        importers = [caller for caller in distances if self.outlines[caller].has_code]
        yield from ((caller, True) for caller in sorted(importers, key=rank))
        others = [each for each in self._loading_by_name if each not in distances and each != path]
        yield from ((caller, False) for caller in sorted(others, key=rank) if outline.defines)

    def _distances(self, path: str) -> dict[str, int]:
        """The files that import this one, or one that does. Passing a name on is no step."""
        found = {path: 0}
        pending = [path]
        for module in pending:
            if found[module] == _FARTHEST or len(found) > _MOST_VISITED * self._share:
                break
            for importer in self._users_of(module):
                if importer not in found:
                    found[importer] = found[module] + 1
                    pending += [importer] * self.outlines[importer].has_code
        del found[path]
        return found

    def _users(self, path: str) -> Iterator[str]:
        """Those that import from the file, directly or from a package that passes its names on."""
        pending = [(path, self.outlines[path].defines.split())]
        seen = {path}
        for module, offered in pending:
            takers = self._takers(_without_ending(module))
            wanted = takers if module == path and not _is_package(path) else offered
            bound = defaultdict(list)
            for importer, alias in (each for name in wanted for each in takers.get(name, ())):
                bound[importer].append(alias)
            package, own_name = os.path.split(_without_ending(module))
            whole = [*takers.get(WHOLE, ()), *self._takers(package).get(own_name, ())]
            for importer, _ in whole[:_MOST_VISITED]:
                bound[importer] += (*offered, own_name)
            for importer, names in bound.items():
                if importer not in seen:
                    seen.add(importer)
                    yield importer
                    if _is_package(importer) or not self.outlines[importer].has_code:
                        pending.append((importer, names))

    def _takers(self, module: str) -> dict[str, list[tuple[str, str]]]:
        """For each name that is imported from a module: the importers, and their names for it."""
        if module not in self._taken:
            found = self._taken[module] = defaultdict(list)
            for importer, line in self._lines_naming(os.path.basename(module)):
                written, *taken = line.split()
                for each in taken if _may_mean(importer, written, module) else ():
                    name, _, alias = each.partition("=")
                    found[name].append((importer, alias or name))
        return self._taken[module]

    def _lines_naming(self, name: str) -> list[tuple[str, str]]:
        name = name if name.isidentifier() else ""
        if len(self._taken) > _SCANS:
            return self._by_last_name.get(name, [])
        ending = f"{name or '.'} "
        return [
            (path, line)
            for path, outline in self.outlines.items()
            if ending in outline.imports
            for line in outline.imports.splitlines()
            if ending in line
        ]

    @cached_property
    def _share(self) -> float:
        return _LARGE_PROJECT / max(_LARGE_PROJECT, sum(o.size for o in self.outlines.values()))

    @cached_property
    def _by_last_name(self) -> dict[str, list[tuple[str, str]]]:
        found = defaultdict(list)
        for path, outline in self.outlines.items():
            for line in outline.imports.splitlines():
                found[line.partition(" ")[0].rpartition(".")[2]].append((path, line))
        return found

    @cached_property
    def _loading_by_name(self) -> list[str]:
        """Programs that load modules by name, or use one of the project's few files that do."""
        found = [path for path, outline in self.outlines.items() if outline.loads_by_name]
        if len(found) <= _MOST_LOADERS:
            found += [user for path in found for user in self._users(path)]
        outlines = {path: self.outlines[path] for path in found}
        return [path for path, each in outlines.items() if each.is_program and each.has_code]


def _may_mean(importer: str, written: str, module: str) -> bool:
    """An absolute import starts in a folder above its file, or in the `src` of one."""
    dotted = written.lstrip(".")
    tail = os.sep + dotted.replace(".", os.sep) if dotted else ""
    if len(dotted) < len(written):
        return _above(importer, len(written) - len(dotted)) + tail == module
    root = module.removesuffix(tail)
    return root != module and importer.startswith(root.removesuffix(f"{os.sep}src") + os.sep)


def _above(path: str, levels: int) -> str:
    return path.rsplit(os.sep, levels)[0]


def _without_ending(path: str) -> str:
    return path.removesuffix(".py").removesuffix(os.sep + _INIT)


def _is_package(path: str) -> bool:
    return path.endswith(f"{os.sep}{_INIT}.py")
