"""The folders in which a file's absolute imports are looked for.

They follow from where the file lies, never from the working directory or `sys.path`, so that its
findings are the same however it is checked.
"""

from __future__ import annotations

import os
import sys
from collections.abc import Iterator
from functools import cached_property
from typing import NamedTuple

from tensorlint import ir
from tensorlint.project.lookups import Lookups

# A project's `utils/torch.py` is not what `import torch` means.
_LIBRARIES = frozenset(
    {"PIL", "cv2", "einops", "jaxtyping", "lightning", "matplotlib", "numpy", "pandas"}
    | {"pytorch_lightning", "scipy", "sklearn", "torch", "torchaudio", "torchvision"}
)
_INSTALLED = ("site-packages", "dist-packages")
_ANCESTORS_WITHOUT_PROJECT = 2


class Extent(NamedTuple):
    """Where the callers of a folder's files are looked for."""

    root: str
    has_folders: bool = True


def extent_of(folder: str) -> Extent:
    """The project or, where nothing marks one, as much as plainly belongs together."""
    roots = Roots(os.path.join(folder, "__init__.py"), (), Lookups())
    *inner, outermost = roots.ancestors() or [folder]
    if roots.is_project(outermost):
        return Extent(outermost)
    root = folder
    for parent in (*inner, outermost)[1:]:
        name = os.path.basename(root)
        is_part = roots.is_package(root) or name == "src" or _has_modules(parent)
        if not is_part or not name.isidentifier() or _is_shared(parent):
            break
        root = parent
    return Extent(root, not _is_shared(root) and os.path.dirname(root) != root)


def _has_modules(folder: str) -> bool:
    try:
        return any(name.endswith((".py", ".ipynb")) for name in os.listdir(folder))
    except OSError:
        return False


class Roots:
    def __init__(self, path: str, body: ir.Block, lookups: Lookups) -> None:
        self._path = path
        self._body = body
        self._lookups = lookups
        self._folder = os.path.dirname(path)
        self._package_root = self._folder
        self._top_package: str | None = None
        for folder in _upwards(self._folder):
            if not self.is_package(folder):
                break
            self._package_root, self._top_package = os.path.split(folder)

    def for_name(self, top_name: str) -> list[str]:
        """Where a module whose dotted name starts with `top_name` may be, likeliest first."""
        is_stdlib = top_name in sys.stdlib_module_names
        if top_name == self._top_package:
            return list(dict.fromkeys([self._package_root, *self._guesses]))
        if top_name in _LIBRARIES or top_name in sys.builtin_module_names:
            return []
        if is_stdlib:
            return [self._folder] if self._top_package is None and self._is_script else []
        if self._top_package and os.path.basename(self._path) == f"{top_name}.py":
            # A package's `wandb.py` that imports `wandb` wraps the library.
            return [root for root in self._guesses if root != self._folder]
        return self._guesses

    @cached_property
    def _guesses(self) -> list[str]:
        roots = [self._package_root] if self._top_package else []
        if self._is_script:
            roots.append(self._folder)
        for folder in self.ancestors():
            if not self.is_package(folder) or self.is_project(folder):
                roots.append(folder)
                if self._lookups.is_folder(layout := os.path.join(folder, "src")):
                    roots.append(layout)
        return [root for root in dict.fromkeys(roots) if not root.endswith(_INSTALLED)]

    @cached_property
    def _is_script(self) -> bool:
        """Whether it may be run directly, which puts its own folder on Python's path."""
        if os.path.basename(self._path) == "__init__.py":
            return False
        for statement in self._body:
            if isinstance(statement, ir.ImportFrom):
                if statement.level or statement.module.partition(".")[0] == self._top_package:
                    return False
            elif isinstance(statement, ir.Import) and any(
                alias.name.partition(".")[0] == self._top_package for alias in statement.names
            ):
                return False
        return True

    def ancestors(self) -> list[str]:
        """From the file's folder up to the project's root."""
        return self._ancestors.copy()

    @cached_property
    def _ancestors(self) -> list[str]:
        folders: list[str] = []
        for folder in _upwards(self._folder):
            if folder.endswith(_INSTALLED):
                return folders
            folders.append(folder)
            if self.is_project(folder):
                return folders
        # An unpacked archive has no mark. Its root is near, and is no folder that everyone uses.
        own = len([folder for folder in folders if len(folder) >= len(self._package_root)])
        above = folders[own : own + _ANCESTORS_WITHOUT_PROJECT]
        return folders[:own] + [folder for folder in above if not _is_shared(folder)]

    def is_package(self, folder: str) -> bool:
        return self._lookups.is_file(os.path.join(folder, "__init__.py"))

    def is_project(self, folder: str) -> bool:
        marks = [".git" + os.sep, ".git", ".hg" + os.sep, "pyproject.toml"]
        if not self.is_package(folder):  # inside one, these build an extension
            marks += ["setup.py", "setup.cfg"]
        return any(self._lookups.is_file(os.path.join(folder, mark)) for mark in marks)


def _upwards(folder: str) -> Iterator[str]:
    """A folder and its ancestors, short of the file system's root."""
    while (parent := os.path.dirname(folder)) != folder:
        yield folder
        folder = parent


def _is_shared(folder: str) -> bool:
    parent, name = os.path.split(folder)
    return name.lower() in ("tmp", "temp") or os.path.basename(parent) in ("home", "Users")
