"""The cache's folder, and slots in it that hold JSON."""

from __future__ import annotations

import json
import os
from contextlib import suppress
from pathlib import Path
from typing import Any

from tensorlint.project.files import atomic_write, code_fingerprint, digest

FOLDER = ".tensorlint_cache"
_FORMAT = 1
_MARKERS = {
    ".gitignore": b"*\n",
    "CACHEDIR.TAG": b"Signature: 8a477f597d28d172789f06886806bc55\n",  # backup tools skip it
}


def prepare(folder: Path) -> None:
    """Make the cache's folder. Where that fails, every later write fails as quietly."""
    with suppress(OSError):
        folder.mkdir(parents=True, exist_ok=True)
        for name, content in _MARKERS.items():
            if not folder.is_symlink() and not (folder / name).exists():
                atomic_write(folder / name, content, follow_symlinks=False)


class Slot:
    """Holds a value for one `version` of its inputs. A new one replaces it, so nothing piles up."""

    def __init__(self, folder: Path | None, kind: str, name: str, version: str = "") -> None:
        self._file = folder and folder / f"{kind}-{_FORMAT}" / digest(os.fsencode(name))
        self._inputs = name, version

    def load(self) -> Any:
        """None for a miss."""
        if self._file is None:
            return None
        try:
            seal, _, body = self._file.read_bytes().partition(b"\n")
            return json.loads(body) if seal == self._seal(body) else None
        except (OSError, ValueError):
            return None

    def save(self, value: Any) -> None:
        if self._file is not None:
            body = json.dumps(value).encode()
            with suppress(OSError):
                self._file.parent.mkdir(exist_ok=True)
                atomic_write(self._file, self._seal(body) + b"\n" + body, follow_symlinks=False)

    def _seal(self, body: bytes) -> bytes:
        """One digest tells both a changed input and a damaged entry."""
        return digest(json.dumps([code_fingerprint(), *self._inputs]).encode() + body).encode()
