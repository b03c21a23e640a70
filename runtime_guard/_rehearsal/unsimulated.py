"""What needs a real card. It ends the run with status 2, and is never a finding."""

from __future__ import annotations

import re
import sys
import traceback
from collections.abc import Callable
from types import ModuleType
from typing import Any, NoReturn

import torch
import wrapt

from runtime_guard._core.facts import place
from runtime_guard._core.sites import OWNERS, USER, locate
from runtime_guard._rehearsal import faults
from runtime_guard._rehearsal.tags import HOST, first_gpu, truthful

_EXTENSION = "a compiled extension"
_GRAPHS = "CUDA graphs"
_GPU_PACKAGES = frozenset(
    ("triton", "flash_attn", "xformers", "apex", "bitsandbytes", "cupy", "pynvml", "deepspeed")
)
# How the things that we did not see coming fail.
_SIGNS = (
    (_EXTENSION, r"(?i)must be (a |on )?(CUDA|GPU)|is_cuda\(\)|not (compiled with|on) (GPU|CUDA)"),
    (
        _EXTENSION,
        r"(?i)not implemented on (the )?CPU|libcuda\w*\.so|CUDA_HOME|expected .* CUDA tensor",
    ),
    ("a collective that gloo lacks", r"(?i)gloo\b.*(not support|unsupported)|Cannot use .* Gloo"),
    (
        "this part of CUDA",
        r"not compiled with CUDA|not linked with support for cuda|ATen_cuda|NVIDIA driver"
        r"|No CUDA GPUs|'torch\._C' has no attribute|dummy base class|from the 'CUDA' backend",
    ),
)


def install() -> None:
    _refuse(torch.cuda.CUDAGraph, "__new__", _GRAPHS)
    for name in ("graph_pool_handle", "make_graphed_callables"):
        _refuse(torch.cuda, name, _GRAPHS)
    _refuse(torch.cuda.graph, "__init__", _GRAPHS)
    # A fake tensor would take the simulated device into C++, which aborts.
    _refuse(torch.export, "export", "`torch.export` on a GPU", _has_gpu_example)
    wrapt.register_post_import_hook(_refuse_triton, "triton.runtime.jit")
    wrapt.register_post_import_hook(_refuse_builds, "torch.utils.cpp_extension")


def stop(what: str) -> NoReturn:
    site = locate(sys._getframe())[0]
    faults.give_up(_sentence(what, site.filename, site.line))


def diagnose(error: BaseException) -> str | None:
    """Why a rehearsal cannot go on, if that is what ended the script."""
    if faults.is_refusal(error):
        return None
    what = next((what for what, sign in _SIGNS if re.search(sign, str(error))), None)
    if isinstance(error, ImportError):
        name = error.name or ""
        if name.partition(".")[0] in _GPU_PACKAGES or name.lower().endswith("_cuda"):
            what = "Triton" if name.startswith("triton") else f"{_EXTENSION} (`{name}`)"
    frames = traceback.extract_tb(error.__traceback__)
    if what is None or not frames:
        return None
    frame = next((f for f in reversed(frames) if OWNERS[f.filename] == USER), frames[-1])
    return _sentence(what, frame.filename, frame.lineno or 0)


def _sentence(what: str, filename: str, line: int) -> str:
    return f"{place(filename, line)}: {what} cannot be simulated; the rehearsal ended there"


def _refuse(owner: object, name: str, what: str, when: Callable[..., bool] | None = None) -> None:
    def call(real: Callable[..., Any], _: object, args: Any, kwargs: dict[str, Any]) -> Any:
        if when is None or when(*args, **kwargs):
            stop(what)
        return real(*args, **kwargs)

    wrapt.wrap_function_wrapper(owner, name, call)


def _has_gpu_example(mod: Any = None, args: Any = (), *rest: Any, **named: Any) -> bool:
    with truthful():
        return first_gpu([*args, *getattr(mod, "parameters", tuple)()]) != HOST


def _refuse_triton(module: ModuleType) -> None:
    _refuse(module.KernelInterface, "__getitem__", "a Triton kernel")


def _refuse_builds(module: ModuleType) -> None:
    def has_cuda_source(name: str, sources: Any, *args: Any, **kwargs: Any) -> bool:
        return bool(re.search(r"\.cu\b", str(sources)))

    _refuse(module, "_jit_compile", _EXTENSION, has_cuda_source)
