"""The files on disk as one run sees them, and what has been worked out from each."""

from __future__ import annotations

import copy
import json
import os
import sys
from collections.abc import Callable
from functools import lru_cache
from pathlib import Path
from typing import Any, Generic, NamedTuple, TypeVar

from tensorlint.diagnostics import UnreadableError
from tensorlint.engine.cache import Slot
from tensorlint.engine.document import Document, load, read_bytes
from tensorlint.engine.index import outlines_in
from tensorlint.engine.results import Options
from tensorlint.engine.stack import run_deep
from tensorlint.project.files import canonical, text_digest
from tensorlint.project.importers import Importers
from tensorlint.project.outline import outline_of
from tensorlint.project.resolver import Project, still_valid
from tensorlint.project.roots import Extent, extent_of
from tensorlint.project.store import IRStore

_Result = TypeVar("_Result")
_Self = TypeVar("_Self", bound="Workspace")


class Analysis(Generic[_Result]):
    """Something that is worked out from one file and what it reads, and how it is stored."""

    def __init__(
        self,
        name: str,
        compute: Callable[[Document, Project, Options], _Result],
        as_json: Callable[[_Result], Any] = lambda result: result,
        from_json: Callable[[Any], _Result] = lambda stored: stored,
    ) -> None:
        self.name = name
        self.compute = compute
        self.as_json = as_json
        self.from_json = from_json


class NotCachedError(Exception):
    pass


class _Known(NamedTuple):
    version: str  # of the file's own text
    result: Any
    files: tuple[str, ...]  # that were found


class Workspace:
    """It remembers results without looking at the disk again. Once files may have changed, call
    `resolver.forget` and make a new one, to which the `store` can be handed on.
    """

    def __init__(self, cache_folder: Path | None, store: IRStore | None = None) -> None:
        self.store = store or IRStore(cache_folder)
        self.only_cached = False  # if so, any analysis raises `NotCachedError`
        self.files_used: set[str] = set()  # by the results given out since it was cleared
        self._cache_folder = cache_folder
        self._unsaved: dict[str, Document] = {}
        self._known: dict[tuple[str, str, Options], _Known] = {}
        self._on_disk: dict[Extent, Importers] = {}
        self._importers = self._on_disk
        self._extent_of = lru_cache(maxsize=None)(extent_of)
        self._read = lru_cache(maxsize=16)(_read)
        self._texts: dict[str, str] = {}

    def editing(self: _Self, document: Document) -> _Self:
        """A view in which a text that is not on disk stands for its file, for importers too."""
        view = copy.copy(self)
        view._unsaved = {**self._unsaved, canonical(document.path): document}
        view._known, view._importers = {}, {}
        return view

    def document(self, path: str) -> Document:
        """One that cannot be read is empty: its own check says why."""
        return self._unsaved.get(path) or self._read(path)

    def text(self, path: str) -> str:
        """Kept, for searches that go over a whole project."""
        if path in self._unsaved:
            return self._unsaved[path].text
        if path not in self._texts:
            self._texts[path] = _read(path).text
        return self._texts[path]

    def project(self, record: str = "") -> Project:
        unsaved = {path: each.text for path, each in self._unsaved.items()}
        return Project(self.store, unsaved, record)

    def importers(self, path: str) -> Importers:
        """The index of the project that a file belongs to."""
        extent = self._extent_of(os.path.dirname(path))
        if extent not in self._on_disk:
            self._on_disk[extent] = Importers(outlines_in(extent, self._cache_folder))
        if extent not in self._importers:
            saved = self._on_disk[extent].outlines
            edited = {
                name: outline_of(name, document.text)
                for name, document in self._unsaved.items()
                if name in saved or (name.endswith(".py") and not os.path.exists(name))
            }
            self._importers[extent] = Importers(dict(sorted({**saved, **edited}.items())))
        return self._importers[extent]

    def result(
        self,
        analysis: Analysis[_Result],
        path: str,
        options: Options,
        given: Document | None = None,
    ) -> _Result:
        """`path` is canonical. `given` is its document, if the caller has read it already."""
        key = analysis.name, path, options
        known = self._known.get(key)
        if known is None or (given is not None and known.version != text_digest(given.text)):
            known = self._known[key] = self._work_out(analysis, path, options, given)
        self.files_used.update(known.files)
        result: _Result = known.result
        return result

    def _work_out(
        self, analysis: Analysis[Any], path: str, options: Options, given: Document | None
    ) -> _Known:
        document = given or self.document(path)
        version = text_digest(document.text)
        slot = Slot(
            None if path in self._unsaved else self._cache_folder,
            analysis.name,
            json.dumps([path, sorted(options.codes)]),
            json.dumps([version, document.cell_starts, *options[1:]]),
        )
        stored, dependencies = slot.load() or (None, {})
        if stored is not None and self._is_saved(dependencies) and still_valid(dependencies):
            result = analysis.from_json(stored)
        elif self.only_cached:
            raise NotCachedError
        else:
            project = self.project(options.record)
            plain = Document(path, document.text, document.cell_starts)
            result = run_deep(lambda: analysis.compute(plain, project, options))
            dependencies = project.dependencies
            if self._is_saved(dependencies):
                slot.save([analysis.as_json(result), dependencies])
        files = (sys.intern(name) for name, answer in dependencies.items() if answer)
        return _Known(version, result, (path, *files))

    def _is_saved(self, dependencies: dict[str, str | None]) -> bool:
        return not any(path in dependencies for path in self._unsaved)


def _read(path: str) -> Document:
    try:
        return load(path, read_bytes(path))
    except UnreadableError:
        return Document(path, "")
