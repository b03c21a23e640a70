"""Findings kept between runs, with every file and failed look-up that they rest on."""

from __future__ import annotations

import json
import os
from contextlib import suppress
from dataclasses import astuple
from pathlib import Path
from typing import Any

from tensorlint.diagnostics import Edit, Finding, Fix, Span, TrailStep
from tensorlint.engine.check import Checked, Options
from tensorlint.project.files import atomic_write, code_fingerprint, digest
from tensorlint.project.resolver import still_valid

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


class CacheEntry:
    """One file's slot. A new result replaces the old, so the cache grows only with the project."""

    def __init__(self, folder: Path, path: str, data: bytes, options: Options) -> None:
        self._file = folder / f"findings-{_FORMAT}" / digest(os.fsencode(path))
        inputs = [code_fingerprint(), path, digest(data), sorted(options.codes), *options[1:]]
        self._key = json.dumps(inputs).encode()

    def load(self) -> Checked | None:
        try:
            seal, _, body = self._file.read_bytes().partition(b"\n")
            if seal != self._seal(body):
                return None
            rows, dependencies, *rest = json.loads(body)
            if not still_valid(dependencies):
                return None
            return Checked([_finding(*row) for row in rows], dependencies, *rest)
        except (OSError, ValueError, TypeError):
            return None

    def save(self, checked: Checked) -> None:
        rows = [astuple(finding) for finding in checked.findings]
        body = json.dumps([rows, *checked[1:]]).encode()
        with suppress(OSError):
            self._file.parent.mkdir(exist_ok=True)
            atomic_write(self._file, self._seal(body) + b"\n" + body, follow_symlinks=False)

    def _seal(self, body: bytes) -> bytes:
        """One digest tells both a changed input and a damaged entry."""
        return digest(self._key + body).encode()


def _finding(*row: Any) -> Finding:
    code, name, severity, filename, span, message, hint, label, trail, fix, cell, evidence = row
    steps = tuple(TrailStep(*step) for step in trail)
    if fix is not None:
        applicability, remedy, edits = fix
        fix = Fix(applicability, remedy, tuple(Edit(Span(*at), content) for at, content in edits))
    details = (hint, label, steps, fix, cell, tuple(evidence))
    return Finding(code, name, severity, filename, Span(*span), message, *details)
