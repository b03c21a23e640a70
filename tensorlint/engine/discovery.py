"""Which files a list of paths stands for, honouring `exclude` and `.gitignore`."""

from __future__ import annotations

import math
import os
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace

from tensorlint.diagnostics import UsageError
from tensorlint.engine import gitignore
from tensorlint.project.roots import Extent
from tensorlint.settings import Settings

_EXTENSIONS = (".py", ".pyw", ".ipynb")
_ENVIRONMENT_MARKERS = ("pyvenv.cfg", "conda-meta")
_MOST_ENTRIES = 100_000


def find_files(
    paths: Iterable[str], settings_for: Callable[[str], Settings], *, force_exclude: bool = False
) -> dict[str, Settings]:
    """Absolute paths in order, each with its settings. A path given by name is always taken."""
    found: dict[str, Settings] = {}
    for given in paths:
        path = os.path.abspath(given)
        if not given or not os.path.lexists(path):
            raise UsageError(f"{given}: no such file or folder")
        settings = settings_for(path)
        if force_exclude and settings.excludes(path):
            continue
        if os.path.isdir(path):
            found.update(_walk(path, settings, settings_for))
        else:
            found[path] = settings
    return dict(sorted(found.items()))


def project_files(extent: Extent, settings_for: Callable[[str], Settings]) -> Iterator[str]:
    """What a check of the whole project would take, short of searching all its data."""
    settings = settings_for(extent.root)
    if settings.source is None:  # its root may be the working directory
        settings = replace(settings, root=extent.root)
    allowance = _MOST_ENTRIES if extent.has_folders else 1
    for path, _ in _walk(extent.root, settings, settings_for, allowance):
        yield path


def _walk(
    top: str,
    top_settings: Settings,
    settings_for: Callable[[str], Settings],
    allowance: float = math.inf,
) -> Iterator[tuple[str, Settings]]:
    """Shallow folders first. No more are opened once `allowance` entries have been seen."""
    pending = deque([(top, top_settings, gitignore.inherited(top, top_settings.root))])
    while pending and allowance > 0:
        folder, settings, ignores = pending.popleft()
        try:
            entries = {entry.name: entry for entry in os.scandir(folder)}
        except OSError:
            yield folder, settings  # reading it fails too, which reports the cause
            continue
        allowance -= len(entries)
        if folder != top and any(marker in entries for marker in _ENVIRONMENT_MARKERS):
            continue
        if "pyproject.toml" in entries or ".git" in entries:
            settings = settings_for(folder)
        if ".git" in entries:
            ignores = gitignore.of_repository(folder)
        if ".gitignore" in entries:
            ignores += gitignore.of_folder(folder)
        for _, entry in sorted(entries.items()):
            is_folder = entry.is_dir(follow_symlinks=False)  # so a symlink loop is never entered
            if not is_folder and not (_is_source(entry)):
                continue
            if settings.excludes_entry(entry):
                continue
            if ignores and gitignore.is_ignored(entry.path, is_folder, ignores):
                continue
            if is_folder:
                pending.append((entry.path, settings, ignores))
            else:
                yield entry.path, settings


def _is_source(entry: os.DirEntry[str]) -> bool:
    """Not a pipe, which would block, nor the stray files of Emacs (`.#`) and macOS (`._`)."""
    if not entry.name.lower().endswith(_EXTENSIONS) or entry.name.startswith((".#", "._")):
        return False
    if entry.is_file(follow_symlinks=False):  # the listing knows, without a system call
        return True
    return os.path.isfile(entry) or not os.path.exists(entry)  # a broken link is reported
