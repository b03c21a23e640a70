"""The outlines of all files in a project, kept between runs."""

from __future__ import annotations

import os
import time
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

from tensorlint.diagnostics import UnreadableError, UsageError
from tensorlint.engine.cache import Slot
from tensorlint.engine.discovery import project_files
from tensorlint.engine.document import load, read_bytes
from tensorlint.project.lookups import TIMESTAMP_RESOLUTION
from tensorlint.project.outline import Outline, outline_of
from tensorlint.project.roots import Extent
from tensorlint.settings import Settings, settings_for


def outlines_in(extent: Extent, cache_folder: Path | None) -> dict[str, Outline]:
    """A file is read again unless its status is the same, and was old when it was last read."""
    slot = Slot(cache_folder, "index", extent.root)
    stored: dict[str, Any] = slot.load() or {}
    rows = {}
    for path, status in _statuses(extent):
        version = f"{status.st_ino} {status.st_size} {status.st_mtime_ns} {status.st_ctime_ns}"
        row = stored.get(path)
        if row is None or row[0] != version:
            is_fresh = time.time() - max(status.st_mtime, status.st_ctime) < TIMESTAMP_RESOLUTION
            row = ["" if is_fresh else version, *outline_of(path, _text_of(path))]
        rows[path] = row
    if _is_worth_saving(rows, stored):
        slot.save(rows)
    return {path: Outline(*row[1:]) for path, row in sorted(rows.items())}


def _text_of(path: str) -> str:
    try:
        return load(path, read_bytes(path)).text
    except UnreadableError:
        return ""


def _is_worth_saving(rows: dict[str, Any], stored: dict[str, Any]) -> bool:
    """Reading a few edited files again is quicker than writing a large index."""
    changed = sum(row != stored.get(path) for path, row in rows.items())
    return changed > len(rows) // 200


def _statuses(extent: Extent) -> Iterator[tuple[str, os.stat_result]]:
    for path in project_files(extent, own_settings):
        with suppress(OSError):
            yield path, os.stat(path)


def own_settings(path: str) -> Settings:
    """Never the command line's, so that every front end finds the same callers."""
    try:
        return settings_for(path)
    except UsageError:  # reported when a file there is checked
        return Settings(root=path)
