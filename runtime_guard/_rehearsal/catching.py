"""Whether the code on the stack would catch an error. Going on past one would change its course."""

from __future__ import annotations

import ast
import builtins
import dis
import itertools
import sys
import threading
from collections.abc import Iterator
from enum import Enum, auto
from types import FrameType
from typing import Any

from runtime_guard._checks import expressions, source
from runtime_guard._core.sites import OWNERS, USER, Site, is_own_file, site_at

_EXPECTING = ("raises", "assertRaises", "assertRaisesRegex")
_FORWARDER = "ExceptionWrapper"  # how torch hands a worker's error to the thread that waits for it


class Catch(Enum):
    NONE = auto()
    ON_PURPOSE = auto()  # a test, or an attempt with another way ready
    WITH_OTHERS = auto()  # a broad handler, or one around much else: still a finding


def catch_of(error: Exception) -> Catch:
    """A library that calls the user's code, as a trainer does, only cleans up after its errors."""
    is_beneath_user = True
    for frame in frames():
        is_user = OWNERS[frame.f_code.co_filename] == USER
        if not is_user and frame.f_code.co_name in _EXPECTING:
            return Catch.ON_PURPOSE
        if is_user or is_beneath_user:
            catch = _catch_in(frame, error, is_user, is_beneath_user)
            if catch is not Catch.NONE:
                return catch if is_user else Catch.ON_PURPOSE
        is_beneath_user &= not is_user
    return Catch.NONE


def frames() -> Iterator[FrameType]:
    """The stack from the inside out. That of one of torch's threads goes on in the main thread."""
    is_forwarded = False
    for frame in _stack_from(sys._getframe()):
        is_forwarded |= _FORWARDER in frame.f_code.co_names
        yield frame
    main = threading.main_thread().ident
    if is_forwarded and main is not None and main != threading.get_ident():
        yield from _stack_from(sys._current_frames().get(main))


def _stack_from(frame: FrameType | None) -> Iterator[FrameType]:
    while frame is not None:
        if not is_own_file(frame.f_code.co_filename):
            yield frame
        frame = frame.f_back


def _catch_in(frame: FrameType, error: Exception, is_user: bool, is_innermost: bool) -> Catch:
    site = site_at(frame.f_code, frame.f_lasti)
    path = expressions.enclosing(site)
    if not path:
        return Catch.ON_PURPOSE if is_user and _is_covered(site) else Catch.NONE
    if _FORWARDER in frame.f_code.co_names:
        return Catch.NONE
    for inner, node in itertools.pairwise(path):
        if isinstance(node, (ast.FunctionDef, ast.AsyncFunctionDef, ast.Lambda)):
            break
        if isinstance(node, ast.With) and inner in node.body:
            if any(_expects(item.context_expr, frame, error) for item in node.items):
                return Catch.ON_PURPOSE
        elif isinstance(node, ast.Try) and inner in node.body:
            for handler in node.handlers:
                kinds = (BaseException,) if handler.type is None else _kinds(handler.type, frame)
                if not isinstance(error, kinds):
                    continue
                if _only_raises(handler):
                    break
                is_aimed = node.body == [inner] and not isinstance(Exception(), kinds)
                is_aimed &= not isinstance(inner, (ast.For, ast.While, ast.With))
                on_purpose = is_innermost and (is_aimed or source.has_fallback(site))
                return Catch.ON_PURPOSE if on_purpose else Catch.WITH_OTHERS
    return Catch.NONE


def _only_raises(handler: ast.ExceptHandler) -> bool:
    leaves = (ast.Return, ast.Continue, ast.Break)
    has_way_out = any(isinstance(node, leaves) for node in ast.walk(handler))
    return isinstance(handler.body[-1], ast.Raise) and not has_way_out


def _expects(manager: ast.expr, frame: FrameType, error: Exception) -> bool:
    if not isinstance(manager, ast.Call):
        return False
    name = getattr(manager.func, "attr", None) or getattr(manager.func, "id", None)
    kinds = tuple(kind for argument in manager.args for kind in _kinds(argument, frame))
    return name in (*_EXPECTING, "suppress") and isinstance(error, kinds)


def _kinds(node: ast.expr, frame: FrameType) -> tuple[type, ...]:
    if isinstance(node, ast.Tuple):
        return tuple(kind for item in node.elts for kind in _kinds(item, frame))
    value = _named(node, frame)
    values = value if isinstance(value, tuple) else (value,)
    return tuple(kind for kind in values if isinstance(kind, type))


def _named(node: ast.expr, frame: FrameType) -> Any:
    if isinstance(node, ast.Attribute):
        return getattr(_named(node.value, frame), node.attr, None)
    name = getattr(node, "id", "")
    scopes = (frame.f_locals, frame.f_globals, vars(builtins))
    return next((scope[name] for scope in scopes if name in scope), None)


def _is_covered(site: Site) -> bool:
    """For code with no source: whether it has an `except`, and some handler covers the op."""
    if sys.version_info < (3, 11):
        return False
    bytecode: Any = dis.Bytecode(site.code)
    has_clause = any(step.opname == "CHECK_EXC_MATCH" for step in bytecode)
    return has_clause and any(e.start <= site.offset < e.end for e in bytecode.exception_entries)
