"""One run's recording, from the choice of its file to the lines of its summary."""

from __future__ import annotations

import os
import re
import shutil
import sys
import tempfile
from contextlib import ExitStack

from runtime_guard._recording import loading
from runtime_guard._recording.spool import Spool
from tensorlint.diagnostics import UsageError
from tensorlint.project.lookups import Lookups
from tensorlint.project.roots import Roots, extent_of
from tensorlint.recorded.format import FILE_NAME, read, record_near


class Recorder:
    def __init__(self, folder: str) -> None:
        """Raises `UsageError` now, and not after the run, if the file cannot take more."""
        folder = os.path.realpath(folder)
        self._path = record_near(folder) or os.path.join(_root_of(folder), FILE_NAME)
        root = os.path.dirname(self._path)
        if os.path.lexists(self._path):
            try:
                read(self._path)
            except UsageError as error:
                raise UsageError(f"{error}; mend it, or delete it and record again") from None
        if not os.access(root, os.W_OK):
            raise UsageError(f"--record: cannot write {self._path}")
        self._root = root
        self._undo = ExitStack()
        self._spool: Spool | None = None

    def start(self, arguments: list[str]) -> None:
        self._spool = Spool(self._root, tempfile.mkdtemp(prefix="tensorlint-"))
        numbers = (
            int(found) for text in arguments for found in re.findall(r"(?<![\w.])\d{1,9}\b", text)
        )
        self._spool.add(examples=[number for number in numbers if number > 4])
        loading.install(self._undo, self._spool)

    def finish(self) -> list[str]:
        """Raises `UsageError` if nothing could be written."""
        self._undo.close()
        spool, self._spool = self._spool, None
        if spool is None:
            return []
        from runtime_guard._recording.saving import save

        try:
            return save(spool, self._path, used_gpu=_has_used_gpu())
        except OSError as error:
            raise UsageError(f"cannot write {self._path}: {error.strerror}") from None
        finally:
            shutil.rmtree(spool.folder, ignore_errors=True)


def _root_of(folder: str) -> str:
    """Where nothing marks a project, a script that is run from above it belongs to that folder."""
    root, here = extent_of(folder).root, os.path.realpath(os.getcwd())
    roots = Roots(os.path.join(folder, "__init__.py"), (), Lookups())
    is_above = here in roots.ancestors() and len(here) < len(root)
    return here if is_above and not roots.is_project(root) else root


def _has_used_gpu() -> bool:
    machine = sys.modules.get("runtime_guard._rehearsal.machine")
    if machine is not None:
        return bool(machine.machine.was_used)
    return "torch" in sys.modules and bool(sys.modules["torch"].cuda.is_initialized())
