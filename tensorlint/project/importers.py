"""The graph of imports, read backwards: which files are worth running as a file's callers."""

from __future__ import annotations

import os
from collections import defaultdict
from collections.abc import Iterator, Mapping
from functools import cached_property
from itertools import takewhile
from operator import eq

from tensorlint import conventions
from tensorlint.project.outline import WHOLE, Outline

# Characters of callers that are run for one file: the nearest, then programs further away.
_NEAREST = 100_000
_PROGRAMS = 150_000
_FARTHEST = 4  # imports between a caller and the file
_MOST_VISITED = 200
_INIT = "__init__"


class Importers:
    def __init__(self, outlines: Mapping[str, Outline]) -> None:
        self.outlines = outlines  # by absolute path
        self._direct: dict[str, list[tuple[str, str]]] = {}
        self._callers: dict[str, list[str]] = {}

    def callers(self, path: str) -> list[str]:
        """Nearest first. The choice depends on nothing but the outlines."""
        if path not in self._callers:
            self._callers[path] = list(self._within_budget(path))
        return self._callers[path]

    def _within_budget(self, path: str) -> Iterator[str]:
        nearest, programs = _NEAREST, _PROGRAMS
        for caller, is_importer in self._candidates(path):
            outline = self.outlines[caller]
            if is_importer and outline.size <= nearest:
                nearest -= outline.size
                yield caller
            elif outline.is_program and outline.size <= programs:
                programs -= outline.size
                yield caller

    def _candidates(self, path: str) -> Iterator[tuple[str, bool]]:
        outline = self.outlines.get(path)
        if outline is None or not outline.has_code:
            return
        distances, parts = self.distances(path), path.split(os.sep)

        def rank(caller: str) -> tuple[bool, int, int, str]:
            shared = sum(1 for _ in takewhile(bool, map(eq, caller.split(os.sep), parts)))
            return conventions.is_test_file(caller), distances.get(caller, 0), -shared, caller

        importers = [caller for caller in distances if self.outlines[caller].has_code]
        yield from ((caller, True) for caller in sorted(importers, key=rank))
        others = [each for each in self._loading_by_name if each not in distances and each != path]
        yield from ((caller, False) for caller in sorted(others, key=rank) if outline.defines)

    def distances(self, path: str) -> dict[str, int]:
        """The files that import this one, or one that does. Passing a name on is no step."""
        found = {path: 0}
        level = [path]
        for distance in range(1, _FARTHEST + 1):
            following = []
            for module in level[:_MOST_VISITED]:
                for importer in self._users(module):
                    if importer not in found:
                        found[importer] = distance
                        following.append(importer)
            level = [each for each in following if self.outlines[each].has_code]
            if len(found) > _MOST_VISITED:
                break
        del found[path]
        return found

    def _users(self, path: str) -> Iterator[str]:
        """Those that import from the file, directly or from a package that passes its names on."""
        defined = set(self.outlines[path].defines.split())
        pending = [(path, defined, not _is_package(path))]
        seen = {path}
        for module, offered, is_any_name in pending:
            for importer, taken in self._importers(module):
                names = set()
                for name, _, alias in (each.partition("=") for each in taken.split()):
                    if name == WHOLE:
                        names |= offered | {_module_name(module)}
                    elif is_any_name or name in offered:
                        names.add(alias or name)
                if names and importer not in seen:
                    seen.add(importer)
                    yield importer
                    if _is_package(importer) or not self.outlines[importer].has_code:
                        pending.append((importer, names, False))

    def _importers(self, path: str) -> list[tuple[str, str]]:
        """Each file that imports this one itself, and the names that it takes."""
        if path not in self._direct:
            module = _without_ending(path)
            package, name = os.path.split(module)
            found = list(self._importing(module))
            for importer, taken in self._importing(package):  # `from package import module`
                if name in taken and name in taken.replace("=", " ").split():
                    found.append((importer, WHOLE))
            self._direct[path] = sorted(found) if path.endswith(".py") else []
        return self._direct[path]

    def _importing(self, module: str) -> Iterator[tuple[str, str]]:
        for importer, written in self._by_last_name.get(os.path.basename(module), ()):
            if _may_mean(importer, written, module):
                yield importer, self.outlines[importer].imports[written]

    @cached_property
    def _by_last_name(self) -> dict[str, list[tuple[str, str]]]:
        found = defaultdict(list)
        for path, outline in self.outlines.items():
            for written in outline.imports:
                last = written.rpartition(".")[2]
                found[last or os.path.basename(_above(path, len(written)))].append((path, written))
        return found

    @cached_property
    def _loading_by_name(self) -> list[str]:
        """Programs that load modules by name, or import a file that does."""
        loaders = [path for path, outline in self.outlines.items() if outline.loads_by_name]
        near = (user for path in loaders[:_FARTHEST] for user, _ in self._importers(path))
        found = {path: self.outlines[path] for path in (*loaders, *near)}
        return [path for path, outline in found.items() if outline.is_program and outline.has_code]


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


def _module_name(path: str) -> str:
    return os.path.basename(_without_ending(path))


def _is_package(path: str) -> bool:
    return path.endswith(f"{os.sep}{_INIT}.py")
