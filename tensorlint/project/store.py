"""Gives the IR of a text, from memory, from disk or by parsing it."""

from __future__ import annotations

import os
import re
import time
from collections import OrderedDict
from contextlib import suppress
from pathlib import Path

from tensorlint import ir
from tensorlint.diagnostics import UnreadableError
from tensorlint.project import codec
from tensorlint.project.files import (
    TEMPORARY_PREFIX,
    atomic_write,
    canonical,
    code_fingerprint,
    digest,
)

_FOLDER = "ir-1"  # the layout's version; an entry's name covers the code that encoded it
_MAX_CHARACTERS_IN_MEMORY = 16_000_000  # their IR takes about 14 bytes each
_MAX_BYTES_ON_DISK = 500_000_000
_DAY = 24 * 60 * 60
_MAX_IDLE_SECONDS = 14 * _DAY
_ENTRY_NAME = re.compile(rf"[0-9a-f]{{32}}|{re.escape(TEMPORARY_PREFIX)}[0-9a-f]+")


class IRStore:
    """One for each process. The IR that it hands out is shared, so nobody may change it."""

    def __init__(self, cache_dir: Path | None) -> None:
        self._disk = None if cache_dir is None else _Disk(cache_dir / _FOLDER)
        # By path too: two files with the same text must not share nodes, which have identity.
        self._recent: OrderedDict[tuple[str, str], ir.Block | UnreadableError] = OrderedDict()
        self._characters = 0

    def source(self, path: str, text: str, cell_starts: tuple[int, ...] = ()) -> ir.Source:
        """Raises `UnreadableError`."""
        key = (path if (path, text) in self._recent else canonical(path), text)
        body = self._recent.get(key)
        if body is None:
            body = self._recent[key] = self._load(text)
            self._characters += len(text)
            while self._characters > _MAX_CHARACTERS_IN_MEMORY:
                (_, evicted), _ = self._recent.popitem(last=False)
                self._characters -= len(evicted)
        else:
            self._recent.move_to_end(key)
        if isinstance(body, UnreadableError):
            raise UnreadableError(body.message, body.line, body.column)
        return ir.Source(path, text, body, cell_starts)

    def _load(self, text: str) -> ir.Block | UnreadableError:
        if self._disk is None:
            return _parse(text)
        name = digest((code_fingerprint() + text).encode(errors="surrogatepass"))
        stored = self._disk.read(name)
        if stored is not None:
            return stored
        body = _parse(text)
        if not isinstance(body, UnreadableError):
            self._disk.write(name, body)
        return body


def _parse(text: str) -> ir.Block | UnreadableError:
    if not text:  # most `__init__.py` files
        return ()
    from tensorlint.syntax.parse import parse  # libcst is slow to import

    try:
        return parse(text)
    except UnreadableError as error:  # a copy, without the frames that the traceback holds
        return UnreadableError(error.message, error.line, error.column)


class _Disk:
    """Files named by content, each a checksum line and then the encoded IR. Failures are misses."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._writable: bool | None = None

    def read(self, name: str) -> ir.Block | None:
        path = self._folder / name
        try:
            checksum, _, data = path.read_bytes().partition(b"\n")
            if checksum != _checksum(name, data):
                return None
            body = codec.decode(data)
        except (OSError, EOFError, ValueError, LookupError, TypeError, AttributeError):
            return None
        with suppress(OSError):
            os.utime(path)  # still in use
        return body

    def write(self, name: str, body: ir.Block) -> None:
        if self._writable is None:
            self._writable = self._prepare()
        if self._writable:
            data = codec.encode(body)
            entry = b"%s\n%s" % (_checksum(name, data), data)
            with suppress(OSError):
                atomic_write(self._folder / name, entry, follow_symlinks=False)

    def _prepare(self) -> bool:
        try:
            self._folder.mkdir(parents=True, exist_ok=True)
            if self._folder.is_symlink() or not os.access(self._folder, os.W_OK):
                return False
            stamp = self._folder / "swept"
            if not stamp.exists() or abs(time.time() - stamp.stat().st_mtime) > _DAY:
                atomic_write(stamp, b"", follow_symlinks=False)
                self._sweep()
        except OSError:
            return False
        return True

    def _sweep(self) -> None:
        """Delete what has long been unused, and the least recently used beyond the size limit."""
        entries = []
        for path in self._folder.iterdir():
            if _ENTRY_NAME.fullmatch(path.name):
                with suppress(OSError):  # another run may be sweeping too
                    status = path.lstat()
                    entries.append((status.st_mtime, status.st_size, path))
        oldest_kept = time.time() - _MAX_IDLE_SECONDS
        total = 0
        for used, size, path in sorted(entries, reverse=True):
            total += size
            if used < oldest_kept or total > _MAX_BYTES_ON_DISK:
                with suppress(OSError):
                    path.unlink()


def _checksum(name: str, data: bytes) -> bytes:
    return digest(name.encode() + data).encode()
