"""Running a script or module the way `python` would."""

from __future__ import annotations

import builtins
import importlib.machinery
import importlib.util
import os
import pkgutil
import runpy
import sys
import threading
from types import ModuleType, TracebackType
from typing import Any

from runtime_guard._core import sites

_INTERRUPTED = 130


def run(target: str, arguments: list[str], *, is_module: bool) -> BaseException | None:
    """Run it as `__main__`, and return the exception that ended it, if any."""
    main = ModuleType("__main__")
    vars(main).update(__builtins__=builtins, __annotations__={})
    sys.modules["__main__"] = main
    run_as_main: Any = vars(runpy)["_run_module_as_main"]  # what `python -m` itself calls
    try:
        if is_module:
            sys.argv = ["-m", *arguments]
            _put_first_on_path(os.getcwd())
            _claim_package(target)
            run_as_main(target)
        else:
            sys.argv = [target, *arguments]
            path = os.path.abspath(target)
            sites.claim(path)
            if pkgutil.get_importer(path) is None:
                _put_first_on_path(os.path.dirname(os.path.realpath(path)))
                _run_file(path, main)
            else:  # a folder or a zip file
                _put_first_on_path(path, always=True)
                run_as_main("__main__", False)
    except BaseException as error:
        return error
    return None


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


def _run_file(path: str, main: ModuleType) -> None:
    loader = importlib.machinery.SourceFileLoader("__main__", path)
    vars(main).update(__file__=path, __cached__=None, __loader__=loader)
    exec(compile(loader.get_data(path), path, "exec", dont_inherit=True), vars(main))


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
