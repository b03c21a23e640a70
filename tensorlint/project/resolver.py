"""Finds the module that an import names, one name at a time."""

from __future__ import annotations

import os
from collections.abc import Mapping

from tensorlint.diagnostics import UnreadableError
from tensorlint.ir import Source
from tensorlint.project.files import canonical
from tensorlint.project.lookups import Lookups, forget, still_valid
from tensorlint.project.roots import Roots
from tensorlint.project.store import IRStore

__all__ = ["Project", "forget", "still_valid"]

_INIT = "__init__.py"
_STANDARD_INPUT = ("", "-", "stdin", "<stdin>")


class Project:
    """The modules that one checked file reaches. Those it finds have absolute paths."""

    def __init__(
        self, store: IRStore, unsaved: Mapping[str, str] | None = None, record: str = ""
    ) -> None:
        self.store = store
        self.record = record  # the path of the recorded facts that apply, if any
        self._lookups = Lookups(unsaved)
        self.dependencies = self._lookups.answers
        self._sources: dict[str, Source | None] = {}
        self._paths: dict[Source, str] = {}
        self._roots: dict[str, Roots] = {}

    def find(self, importer: Source, name: str, level: int) -> Source | None:
        """The module of `from <level dots><name> import ...`; None if missing or unreadable."""
        parts = name.split(".") if name else []
        if importer.path in _STANDARD_INPUT or not all(map(str.isidentifier, parts)):
            return None
        path = self._path_of(importer)
        if level:
            for _ in range(level):
                path, child = os.path.split(path)
                if not child:
                    return None
            return self._first([path], parts)
        if not parts:
            return None
        return self._first(self._roots_of(importer).for_name(parts[0]), parts)

    def folders_of(self, source: Source) -> list[str]:
        """From the file's own up to the project's root."""
        return [] if source.path in _STANDARD_INPUT else self._roots_of(source).ancestors()

    def folder_of(self, source: Source) -> str | None:
        return None if source.path in _STANDARD_INPUT else os.path.dirname(self._path_of(source))

    def has(self, path: str) -> bool:
        return self._lookups.is_file(path)

    def module_at(self, path: str) -> Source | None:
        """Of a file that `has` found; None if it cannot be parsed."""
        return self._load(path)

    def _roots_of(self, source: Source) -> Roots:
        path = self._path_of(source)
        if path not in self._roots:
            self._roots[path] = Roots(path, source.body, self._lookups)
        return self._roots[path]

    def submodule(self, package: Source, name: str) -> Source | None:
        is_package = os.path.basename(package.path) == _INIT
        return self.find(package, name, 1) if is_package and name else None

    def read(self, path: str) -> str | None:
        """The text of any file, such as a configuration. Cached findings then depend on it."""
        return self._lookups.read(path) if self._lookups.is_file(path) else None

    def _path_of(self, source: Source) -> str:
        if source not in self._paths:
            # The checked file's text may be newer than what is on disk.
            path = self._paths[source] = canonical(source.path)
            self._sources.setdefault(path, source)
        return self._paths[source]

    def _first(self, roots: list[str], parts: list[str]) -> Source | None:
        """As in Python, a folder without `__init__.py` counts only when no root has a module."""
        namespace = None
        for root in roots:
            path = self._locate(root, parts)
            if path is not None and self._is_module(path):
                return self._load(path)
            namespace = namespace or path
        if namespace is None:
            return None
        if namespace not in self._sources:
            self._remember(namespace, Source(namespace, "", ()))
        return self._sources[namespace]

    def _locate(self, folder: str, parts: list[str]) -> str | None:
        """The module's file, or the `__init__.py` that a namespace package would have."""
        for index, part in enumerate(parts, 1):
            folder = os.path.join(folder, part)
            is_folder = self._lookups.is_folder(folder)
            if is_folder and self._is_module(os.path.join(folder, _INIT)):
                continue
            if self._is_module(f"{folder}.py"):
                return f"{folder}.py" if index == len(parts) else None
            if not is_folder:
                return None
        return os.path.join(folder, _INIT)

    def _is_module(self, path: str) -> bool:
        source = self._sources.get(path)
        return self._lookups.is_file(path) or (source is not None and bool(source.text))

    def _load(self, path: str) -> Source | None:
        if path not in self._sources:
            real = canonical(path)
            if real != path:  # reached through a linked folder
                self._lookups.read(path)
                self._sources[path] = self._load(real)
            else:
                self._remember(path, self._read(path))
        return self._sources[path]

    def _read(self, path: str) -> Source | None:
        text = self._lookups.read(path)
        try:
            return None if text is None else self.store.source(path, text)
        except UnreadableError:
            return None

    def _remember(self, path: str, source: Source | None) -> None:
        self._sources[path] = source
        if source is not None:
            self._paths[source] = path
