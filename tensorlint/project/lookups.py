"""Looks at the file system, and records each answer so that cached findings can be checked."""

from __future__ import annotations

import os
import time
from collections.abc import Mapping
from functools import cache, lru_cache

from tensorlint.diagnostics import UnreadableError
from tensorlint.project.files import digest
from tensorlint.syntax.decoding import decode
from tensorlint.syntax.limits import MAX_BYTES

_PRESENT = "present"
_DENIED = "denied"
TIMESTAMP_RESOLUTION = 2  # seconds, on the coarsest file systems


class Lookups:
    def __init__(self, unsaved: Mapping[str, str] | None = None) -> None:
        self._unsaved = unsaved or {}  # texts that stand for their files
        # A digest for a file that was read, None for a path that was not there, and a word for
        # one that was only seen or could not be opened. A folder's path ends with a separator.
        self.answers: dict[str, str | None] = {}

    def is_file(self, path: str) -> bool:
        if path not in self.answers:
            self.answers[path] = _PRESENT if path in self._unsaved or _exists(path) else None
        return self.answers[path] is not None

    def is_folder(self, path: str) -> bool:
        return self.is_file(os.path.join(path, ""))

    def read(self, path: str) -> str | None:
        """The text of a file that `is_file` has found, if it can be read."""
        if path in self._unsaved:
            self.answers[path] = _PRESENT
            return self._unsaved[path]
        try:
            status = os.stat(path)
            if time.time() - status.st_mtime < TIMESTAMP_RESOLUTION:
                answer, text = _read(path)  # it could change again without a new timestamp
            else:
                version = (status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns)
                answer, text = _read_version(path, version)
        except OSError:
            answer, text = _DENIED, None
        self.answers[path] = answer
        return text


def still_valid(dependencies: Mapping[str, str | None]) -> bool:
    """Whether every look-up would give the same answer. Each is made once until `forget`."""
    for path, answer in dependencies.items():
        if _existed(path) != (answer is not None):
            return False
        if answer not in (None, _PRESENT) and _digest_of(path) != answer:
            return False
    return True


def forget() -> None:
    """Call before each run in one process, and after changing files."""
    _existed.cache_clear()
    _digest_of.cache_clear()
    _read_version.cache_clear()


def _exists(path: str) -> bool:
    return os.path.isdir(path) if path.endswith(os.sep) else os.path.isfile(path)


_existed = cache(_exists)


@cache
def _digest_of(path: str) -> str:
    try:
        return digest(_contents(path))
    except OSError:
        return _DENIED


def _contents(path: str) -> bytes:
    with open(path, "rb") as file:
        too_large = os.fstat(file.fileno()).st_size > MAX_BYTES
        return file.read(MAX_BYTES + 1 if too_large else -1)


def _read(path: str) -> tuple[str, str | None]:
    data = _contents(path)
    try:
        return digest(data), decode(data).text
    except UnreadableError:
        return digest(data), None


@lru_cache(maxsize=512)
def _read_version(path: str, version: tuple[int, ...]) -> tuple[str, str | None]:
    return _read(path)
