"""The path of the module that is running, read from the call stack.

Forward hooks would tell the same, but they slow every module and show in its behaviour.
"""

from __future__ import annotations

import sys
import weakref
from functools import partial
from types import FrameType

import torch

_CALL = torch.nn.Module._call_impl.__code__
_paths: dict[int, dict[int, tuple[weakref.ref[torch.nn.Module], str]]] = {}


def running_module() -> str:
    """Like `encoder.layers.3.fc`; a class name for the model itself; empty outside any module."""
    inner = outer = None
    frame: FrameType | None = sys._getframe(1)
    while frame is not None:
        if frame.f_code is _CALL:
            inner, outer = inner or frame, frame
        frame = frame.f_back
    if inner is None or outer is None:
        return ""
    return path_of(inner.f_locals["self"], outer.f_locals["self"])


def path_of(module: torch.nn.Module, root: torch.nn.Module) -> str:
    # Keyed by identity: a module that defines `__eq__` cannot be hashed.
    known = _paths.get(id(root))
    if known is None:
        # No Python code may run when the root dies: a signal's exception would be lost in it.
        known = _paths[id(root)] = {0: (weakref.ref(root, partial(_paths.pop, id(root))), "")}
    entry = known.get(id(module))
    if entry is not None and entry[0]() is module:
        return entry[1]
    for path, member in root.named_modules():
        known[id(member)] = weakref.ref(member), path or type(member).__name__
    entry = known.get(id(module))
    return entry[1] if entry is not None and entry[0]() is module else type(module).__name__
