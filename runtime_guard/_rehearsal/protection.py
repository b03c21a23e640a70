"""Keeping a few steps on the CPU from replacing a real checkpoint.

A write over one goes to its shadow in a scratch folder, and whoever reads it later gets the shadow.
Checkpoints are also written through `open`, and copied or renamed into place, so those count too.
"""

from __future__ import annotations

import builtins
import functools
import hashlib
import io
import os
import re
import shutil
from collections.abc import Callable
from pathlib import Path
from types import ModuleType
from typing import Any

import torch
import wrapt

from runtime_guard._rehearsal import faults

Call = Callable[..., Any]

_NAMES = re.compile(r"\.(pt|pth|ckpt|safetensors|distcp)(\.\w+)?$|(^|[/\\])pytorch_model.*\.bin$")
_SAVED_BY_TORCH = re.compile(rb"PK\x03\x04.*/data\.pkl|\x80.{0,10}\x8a\nl\xfc\x9cF", re.DOTALL)
_open = builtins.open


class Shadows:
    def __init__(self, folder: str, started: float) -> None:
        self._folder = folder
        self._started = started
        self._spared: set[str] = set()

    def install(self) -> None:
        for module in (builtins, io):
            _replace(module, "open", self._open)
        for name in ("replace", "rename"):
            _replace(os, name, self._rename)
        for name in ("remove", "unlink"):
            _replace(os, name, self._remove)
        _replace(shutil, "rmtree", self._remove_tree)
        _replace(os, "mkdir", self._make_folder)
        for module in (torch, torch.serialization):
            _redirect(module, "save", 1, "f", self._for_writing)
            _redirect(module, "load", 0, "f", self._for_reading)
        _redirect(torch.jit, "load", 0, "f", self._for_reading)
        _redirect(torch.jit.ScriptModule, "save", 1, "f", self._for_writing)
        _redirect(torch.jit._script.RecursiveScriptModule, "save", 1, "f", self._for_writing)
        wrapt.register_post_import_hook(self._cover_safetensors, "safetensors")

    def _cover_safetensors(self, module: ModuleType) -> None:
        _redirect(module, "serialize_file", 1, "filename", self._for_writing)
        _redirect(module, "safe_open", 0, "filename", self._for_reading)

    def _shadow(self, path: Any) -> str:
        real = os.path.realpath(os.fsdecode(path))
        folder = hashlib.sha256(os.fsencode(os.path.dirname(real))).hexdigest()[:8]
        return os.path.join(self._folder, folder, os.path.basename(real))

    def _for_reading(self, path: Any) -> Any:
        if not _is_path(path) or not os.path.isdir(self._folder):
            return path
        return shadow if os.path.exists(shadow := self._shadow(path)) else path

    def _for_writing(self, path: Any) -> Any:
        if not _is_path(path) or not os.path.isfile(path):
            return path
        if os.path.realpath(os.fsdecode(path)).startswith(os.path.realpath(self._folder)):
            return path
        shadow = self._shadow(path)
        os.makedirs(self._folder, mode=0o700, exist_ok=True)
        os.makedirs(os.path.dirname(shadow), exist_ok=True)
        faults.note(f"{os.fsdecode(path)} was not overwritten: the new one is {shadow}")
        return shadow

    def _open(self, real: Call, file: Any, mode: Any = "r", *args: Any, **kwargs: Any) -> Any:
        if isinstance(mode, str) and "b" in mode:
            if "r" in mode and "+" not in mode:
                file = self._for_reading(file)
            elif _is_checkpoint(file):
                original, file = self._for_reading(file), self._for_writing(file)
                if "w" not in mode and original != file:
                    shutil.copyfile(original, file)
        return real(file, mode, *args, **kwargs)

    def _rename(self, real: Call, src: Any, dst: Any, **folders: Any) -> Any:
        is_kept = not folders and self._is_old_checkpoint(src)
        if not is_kept and (folders or not _is_checkpoint(dst)):
            src = src if folders else self._current(src)
            return real(src, dst, **folders)
        shutil.copyfile(src, dst)  # reads and writes the shadows
        return None if is_kept else os.remove(src)

    def _current(self, path: Any) -> Any:
        """A file of this run that is about to move takes its latest content along."""
        if (shadow := self._for_reading(path)) is not path:
            with _open(shadow, "rb") as latest, _open(path, "wb") as file:
                shutil.copyfileobj(latest, file)
            os.remove(shadow)
        return path

    def _remove(self, real: Call, path: Any, **folder: Any) -> Any:
        if folder.get("dir_fd") is None:
            if self._is_old_checkpoint(path):
                return faults.note(f"{os.fsdecode(path)} was not removed")
            if (shadow := self._for_reading(path)) is not path:
                real(shadow)
        return real(path, **folder)

    def _remove_tree(self, real: Call, path: Any, *args: Any, **kwargs: Any) -> Any:
        if _is_path(path) and any(map(self._is_old_checkpoint, Path(os.fsdecode(path)).rglob("*"))):
            self._spared.add(os.path.realpath(path))
            return faults.note(f"{os.fsdecode(path)} was not removed, since it holds a checkpoint")
        return real(path, *args, **kwargs)

    def _make_folder(self, real: Call, path: Any, *args: Any, **kwargs: Any) -> Any:
        is_spared = self._spared and os.path.realpath(path) in self._spared
        return None if is_spared else real(path, *args, **kwargs)

    def _is_old_checkpoint(self, path: Any) -> bool:
        return _is_checkpoint(path) and os.lstat(path).st_ctime < self._started


def _is_path(value: object) -> bool:
    return isinstance(value, (str, bytes, os.PathLike))


def _is_checkpoint(path: Any) -> bool:
    if not _is_path(path) or not os.path.isfile(path) or not os.path.getsize(path):
        return False
    if _NAMES.search(os.fsdecode(path)):
        return True
    if not os.access(path, os.R_OK):
        return False
    with _open(path, "rb") as file:
        return bool(_SAVED_BY_TORCH.match(file.read(512)))


def _replace(owner: object, name: str, replacement: Call) -> None:
    # A partial never binds as a method, and nor does the builtin that it stands for.
    real = getattr(owner, name)
    setattr(owner, name, functools.update_wrapper(functools.partial(replacement, real), real))


def _redirect(owner: object, name: str, position: int, keyword: str, choose: Call) -> None:
    real = getattr(owner, name)

    @functools.wraps(real, updated=())
    def call(*args: Any, **kwargs: Any) -> Any:
        if len(args) > position:
            args = (*args[:position], choose(args[position]), *args[position + 1 :])
        elif keyword in kwargs:
            kwargs[keyword] = choose(kwargs[keyword])
        return real(*args, **kwargs)

    setattr(owner, name, call)
