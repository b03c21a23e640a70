"""TorchScript. Its interpreter and its files are C++, and so see only the CPU."""

from __future__ import annotations

import zipfile
from collections.abc import Callable
from typing import Any

import torch
import wrapt

from runtime_guard._rehearsal.tags import HOST, C, first_gpu, truthful, within

Call = Callable[..., Any]
_MARK = "saved_from_gpu"


def install() -> None:
    for kind in (C.ScriptFunction, C.ScriptMethod):
        kind.__call__ = _in_context_of_operands(kind.__call__)
    for name in ("save", "save_to_buffer"):
        setattr(C.ScriptModule, name, _marking(getattr(C.ScriptModule, name)))
    wrapt.wrap_function_wrapper(torch.jit, "load", _load)


def _in_context_of_operands(run: Call) -> Call:
    def call(script: Any, /, *args: Any, **kwargs: Any) -> Any:
        return within((*args, *kwargs.values()), run, script, *args, **kwargs)

    return call


def _marking(save: Call) -> Call:
    def call(module: Any, *path: Any, _extra_files: dict[str, Any] | None = None) -> Any:
        weights = torch.jit._recursive.wrap_cpp_module(module).state_dict().values()  # type: ignore[no-untyped-call]
        with truthful():
            mark = {} if first_gpu(weights) == HOST else {_MARK: ""}
        return save(module, *path, _extra_files={**(_extra_files or {}), **mark})

    return call


def _load(load: Call, _: object, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    def through_cpu(f: Any, map_location: Any = None, *rest: Any, **named: Any) -> Any:
        module = load(f, "cpu", *rest, **named)
        if map_location is None:
            return module.cuda() if _was_on_gpu(f) else module
        return module.to(map_location)

    return through_cpu(*args, **kwargs)


def _was_on_gpu(file: Any) -> bool:
    with zipfile.ZipFile(file) as archive:
        return any(
            name.endswith(_MARK) or (name.endswith("/data.pkl") and b"cuda:" in archive.read(name))
            for name in archive.namelist()
        )
