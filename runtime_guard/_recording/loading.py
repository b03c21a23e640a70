"""Having the project's modules compiled with probes, here and in the processes that are started.

No bytecode with probes is ever written, and none without them is read.
"""

from __future__ import annotations

import ast
import multiprocessing.spawn
import runpy
import sys
from contextlib import ExitStack
from importlib.machinery import SourceFileLoader
from pathlib import Path
from types import CodeType
from typing import Any

from runtime_guard import _launch
from runtime_guard._core.signals import tolerating
from runtime_guard._hooks.wrapping import after_import, wrap
from runtime_guard._recording import probes
from runtime_guard._recording.observer import Observer
from runtime_guard._recording.rewriting import add_probes
from runtime_guard._recording.spool import Spool


def install(undo: ExitStack, spool: Spool) -> None:
    observer = probes.observer = Observer(spool)
    undo.callback(setattr, probes, "observer", None)
    _Loader(spool).install(undo)

    def meet_torch() -> None:
        torch = sys.modules["torch"]
        probes.is_compiling = torch.compiler.is_dynamo_compiling
        probes.unseen = torch._C.DisableTorchFunction
        observer.makers.watch_loaders(undo)

    after_import(undo, "torch", meet_torch)


class _Loader:
    def __init__(self, spool: Spool) -> None:
        self._spool = spool

    def __reduce__(self) -> tuple[Any, ...]:
        return install, (ExitStack(), self._spool)

    def install(self, undo: ExitStack) -> None:
        wrap(undo, SourceFileLoader, "get_code", self._for_import)
        wrap(undo, _launch, "compile_script", self._for_script)
        wrap(undo, runpy, "_get_code_from_file", self._for_run_path)
        wrap(undo, multiprocessing.spawn, "get_preparation_data", self._for_child)
        after_import(undo, "_pytest.assertion.rewrite", lambda: self._meet_pytest(undo))

    def _meet_pytest(self, undo: ExitStack) -> None:
        rewrite = sys.modules["_pytest.assertion.rewrite"]
        wrap(undo, rewrite, "rewrite_asserts", self._for_test)
        wrap(undo, rewrite, "_read_pyc", lambda *call: None)
        wrap(undo, rewrite, "_write_pyc", lambda *call: False)

    def _compiled(self, filename: str, data: bytes | None = None) -> CodeType | None:
        """None for another's file, and for one with an error that Python should word itself."""
        if path := self._spool.own_path(filename):
            with tolerating(OSError, SyntaxError, ValueError, RecursionError):
                data = Path(filename).read_bytes() if data is None else data
                tree = ast.parse(data, filename)
                add_probes(tree, self._spool.keep_source(path, data))
                return compile(tree, filename, "exec", dont_inherit=True)
        return None

    def _for_import(self, get_code: Any, loader: Any, args: Any, kwargs: Any) -> Any:
        is_plain = type(loader) is SourceFileLoader  # a subclass may compile in its own way
        return (is_plain and self._compiled(loader.path)) or get_code(*args, **kwargs)

    def _for_script(self, compile_script: Any, _: None, args: Any, kwargs: Any) -> Any:
        return self._compiled(*args) or compile_script(*args)

    def _for_run_path(self, get_code: Any, _: None, args: Any, kwargs: Any) -> Any:
        found = get_code(*args, **kwargs)
        code = self._compiled(args[-1])
        return (code, *found[1:]) if code and isinstance(found, tuple) else code or found

    def _for_test(self, rewrite: Any, _: None, args: Any, kwargs: Any) -> None:
        tree, data, filename = args[:3]
        if path := self._spool.own_path(filename):
            add_probes(tree, self._spool.keep_source(path, data))
        rewrite(*args, **kwargs)

    def _for_child(self, prepare: Any, _: None, args: Any, kwargs: Any) -> Any:
        return {"tensorlint_recording": self, **prepare(*args, **kwargs)}
