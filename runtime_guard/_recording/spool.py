"""Where each process leaves its notes as soon as it has them: a loader's workers get killed."""

from __future__ import annotations

import hashlib
import json
import os
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

from runtime_guard._core.signals import tolerating
from runtime_guard._core.sites import is_own_file

_INSTALLED = frozenset({"site-packages", "dist-packages"})


@dataclass(frozen=True)
class Spool:
    root: str  # of the project, with no link in it
    folder: str

    def own_path(self, filename: object) -> str:
        """The file's path within the project; empty for any other code."""
        return _own_path(self.root, filename) if isinstance(filename, str) else ""

    def keep_source(self, path: str, data: bytes) -> str:
        """The file may be edited while the run lasts. Gives a name for this version of it."""
        name = hashlib.sha256(os.fsencode(path) + data).hexdigest()[:12]
        with tolerating(OSError), open(os.path.join(self.folder, name), "xb") as file:
            file.write(data)
        self.add(file=name, path=path)
        return name

    def source(self, name: str) -> bytes:
        return Path(self.folder, name).read_bytes()

    def add(self, **note: Any) -> None:
        path = os.path.join(self.folder, f"{os.getpid()}.notes")
        with tolerating(FileNotFoundError), open(path, "a", encoding="utf-8") as file:
            file.write(json.dumps(note) + "\n")

    def notes(self) -> Iterator[dict[str, Any]]:
        for path in Path(self.folder).glob("*.notes"):
            # The last piece is empty, or is a line that its writer never finished.
            yield from map(json.loads, path.read_text(encoding="utf-8").split("\n")[:-1])


@cache
def _own_path(root: str, filename: str) -> str:
    folder, name = os.path.split(os.path.abspath(filename))
    path = os.path.join(os.path.realpath(folder), name)
    inside = path.removeprefix(os.path.join(root, ""))
    parts = inside.split(os.sep)
    is_own = inside != path and name.endswith(".py") and _INSTALLED.isdisjoint(parts)
    return "/".join(parts) if is_own and not is_own_file(path) else ""
