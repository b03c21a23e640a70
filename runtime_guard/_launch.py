"""Running a script or module the way `python` would."""

from __future__ import annotations

import ast
import builtins
import importlib.machinery
import importlib.util
import io
import os
import pkgutil
import runpy
import sys
import threading
from dataclasses import dataclass
from pathlib import Path
from types import CodeType, ModuleType, TracebackType
from typing import Any

from runtime_guard._core import sites
from tensorlint.diagnostics import UsageError

_INTERRUPTED = 130


@dataclass(frozen=True)
class Program:
    target: str
    arguments: list[str]
    is_module: bool
    content: bytes | None  # of a script; read once, as it may come through a pipe

    @classmethod
    def named(cls, target: str, arguments: list[str], *, is_module: bool) -> Program:
        """Raises `UsageError` for a file that is no Python program."""
        if is_module or pkgutil.get_importer(os.path.abspath(target)) is not None:
            return cls(target, arguments, is_module, None)
        try:
            content = Path(target).read_bytes()
        except FileNotFoundError:
            raise UsageError(f"{target}: no such file") from None
        except OSError as error:
            raise UsageError(f"{target}: {error.strerror}") from None
        # JSON and much YAML are valid Python that does nothing.
        if content.lstrip(b"\xef\xbb\xbf \t\r\n").startswith(b"{") and b'"nbformat"' in content:
            raise UsageError(
                f"{target} is a notebook, which the guard cannot run; call"
                " `runtime_guard.enable()` in its first cell, or export it as a script"
            )
        if not target.endswith((".py", ".pyw")) and not _is_program(content):
            raise UsageError(f"{target} is not a Python program that imports anything")
        return cls(target, arguments, is_module, content)

    def run(self) -> BaseException | None:
        """Run it as `__main__`, and return the exception that ended it, if any."""
        main = ModuleType("__main__")
        vars(main).update(__builtins__=builtins, __annotations__={})
        sys.modules["__main__"] = main
        run_as_main: Any = vars(runpy)["_run_module_as_main"]  # what `python -m` itself calls
        try:
            if self.is_module:
                sys.argv = ["-m", *self.arguments]
                _put_first_on_path(os.getcwd())
                _claim_package(self.target)
                run_as_main(self.target)
            else:
                sys.argv = [self.target, *self.arguments]
                path = os.path.abspath(self.target)
                sites.claim(path)
                if self.content is not None:
                    _put_first_on_path(os.path.dirname(os.path.realpath(path)))
                    _run_file(path, self.content, main)
                else:  # a folder or a zip file
                    _put_first_on_path(path, always=True)
                    run_as_main("__main__", False)
        except BaseException as error:
            return error
        return None


def why_not_run(ending: BaseException | None) -> str | None:
    """The reason, if there was no such module, or no `__main__` in it."""
    cause = ending.__context__ if isinstance(ending, SystemExit) else None
    return str(cause) if isinstance(cause, vars(runpy)["_Error"]) else None


def exit_status(error: BaseException | None) -> int:
    """Print what `python` would print for this ending, and give the status it would exit with."""
    if error is None:
        return 0
    if isinstance(error, SystemExit):
        if error.code is None or isinstance(error.code, int):
            return error.code or 0
        print(error.code, file=sys.stderr)
        return 1
    error.__traceback__ = _without_own_frames(error.__traceback__)
    sys.excepthook(type(error), error, error.__traceback__)
    return _INTERRUPTED if isinstance(error, KeyboardInterrupt) else 1


def wait_for_threads() -> None:
    """Do now what Python does next, so that the findings of lingering threads count."""
    main = threading.main_thread()
    lingering = any(not thread.daemon and thread is not main for thread in threading.enumerate())
    if lingering and threading.current_thread() is main:
        vars(threading)["_shutdown"]()


def _is_program(content: bytes) -> bool:
    if content.startswith(importlib.util.MAGIC_NUMBER):
        return True
    try:
        nodes = ast.walk(ast.parse(content))
    except (SyntaxError, ValueError, RecursionError):
        return False
    return any(isinstance(node, (ast.Import, ast.ImportFrom)) for node in nodes)


def _run_file(path: str, content: bytes, main: ModuleType) -> None:
    compiled = pkgutil.read_code(io.BytesIO(content))
    machinery = importlib.machinery
    loader = machinery.SourcelessFileLoader if compiled else machinery.SourceFileLoader
    vars(main).update(__file__=path, __cached__=None, __loader__=loader("__main__", path))
    exec(compiled or compile_script(path, content), vars(main))


def compile_script(path: str, content: bytes) -> CodeType:
    return compile(content, path, "exec", dont_inherit=True)


def _put_first_on_path(folder: str, *, always: bool = False) -> None:
    if not getattr(sys.flags, "safe_path", sys.flags.isolated):
        sys.path[:1] = [folder]  # in place of the launcher's own entry
    elif always:
        sys.path.insert(0, folder)


def _claim_package(module: str) -> None:
    """The package being run is the user's even if it is installed, unless it only runs theirs."""
    top = module.partition(".")[0]
    if top and top not in {"pytest", "torch", "accelerate", "lightning", *sys.stdlib_module_names}:
        spec = importlib.util.find_spec(top)
        for path in (spec.submodule_search_locations or [str(spec.origin)]) if spec else ():
            sites.claim(path)


def _without_own_frames(link: TracebackType | None) -> TracebackType | None:
    kept = []
    while link is not None:
        if not sites.is_own_file(link.tb_frame.f_code.co_filename):
            kept.append(link)
        link = link.tb_next
    trimmed = None
    for link in reversed(kept):
        trimmed = TracebackType(trimmed, link.tb_frame, link.tb_lasti, link.tb_lineno)
    return trimmed
