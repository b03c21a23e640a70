"""The path of the module that is running, read from the call stack.

Forward hooks would tell the same, but they slow every module and show in its behaviour.
"""

from __future__ import annotations

import sys
import weakref
from types import FrameType
from typing import NamedTuple

import torch

from runtime_guard._core.notes import Notes

_CALL = torch.nn.Module._call_impl.__code__
_paths: Notes[torch.nn.Module, dict[int, tuple[weakref.ref[torch.nn.Module], str]]] = Notes(dict)


class Running(NamedTuple):
    inner: torch.nn.Module
    outer: torch.nn.Module
    frame: FrameType  # of the call of the outer one


def running() -> Running | None:
    inner = outer = None
    frame: FrameType | None = sys._getframe(1)
    while frame is not None:
        if frame.f_code is _CALL:
            inner, outer = inner or frame, frame
        frame = frame.f_back
    if inner is None or outer is None:
        return None
    return Running(inner.f_locals["self"], outer.f_locals["self"], outer)


def running_module() -> str:
    """Like `encoder.layers.3.fc`; a class name for the model itself; empty outside any module."""
    modules = running()
    return "" if modules is None else path_of(modules.inner, modules.outer)


def path_of(module: torch.nn.Module, root: torch.nn.Module) -> str:
    known = _paths[root]
    entry = known.get(id(module))
    if entry is not None and entry[0]() is module:
        return entry[1]
    for path, member in root.named_modules():
        known[id(member)] = weakref.ref(member), path or type(member).__name__
    entry = known.get(id(module))
    return entry[1] if entry is not None and entry[0]() is module else type(module).__name__
