"""From text to IR: libcst parses, and one pass lowers."""

from __future__ import annotations

import gc
import re
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from itertools import pairwise

import libcst as cst

from tensorlint import ir
from tensorlint.diagnostics import UnreadableError
from tensorlint.syntax import limits, sharing
from tensorlint.syntax.errors import is_tab_error, syntax_error
from tensorlint.syntax.repairs import as_unknown_values, repair
from tensorlint.syntax.statements import StatementLowering

_SURROGATE = re.compile("[\ud800-\udfff]")

# Code within these bounds parses on a 512 KB stack. The rest gets a thread with a large one, so
# that the limits hold whatever thread and platform the caller is on.
_SHALLOW_DEPTH = 60
_SHALLOW_BRACKETS = 8
_LARGE_STACK = 128 << 20
_FRAMES_PER_LEVEL = 8


def parse(text: str) -> ir.Block:
    """Lower a module. Raises `UnreadableError` for a syntax error or code past the limits."""
    text = _normalised(text)
    with _recursion_allowance(2 * limits.MAX_BRACKETS):
        layout = limits.measure(text)
    text = as_unknown_values(text, layout.long_strings)
    with _recursion_allowance(layout.depth * _FRAMES_PER_LEVEL), _collection_paused():
        if layout.depth <= _SHALLOW_DEPTH and layout.brackets <= _SHALLOW_BRACKETS:
            return _lower(text, layout.cuts)
        return _on_large_stack(lambda: _lower(text, layout.cuts))


def _normalised(text: str) -> str:
    """The text as libcst can take it, with every character in its place."""
    limits.check_size(len(text) if text.isascii() else len(text.encode(errors="replace")))
    text = limits.without_lone_cr(text)
    if "\0" in text:
        line = text.count("\n", 0, text.index("\0")) + 1
        raise UnreadableError("the code contains NUL bytes", line)
    return text if text.isascii() else _SURROGATE.sub("\ufffd", text)


def _lower(text: str, cuts: tuple[int, ...]) -> ir.Block:
    """A piece at a time, because libcst's tree takes a hundred times the memory of its text."""
    body: list[ir.Stmt] = []
    for start, end in pairwise(cuts):
        piece = text[start:end]
        module = _try_parse(piece)
        if isinstance(module, cst.Module):
            body += StatementLowering(text, start).block(module.body)
        elif (
            not is_tab_error(piece) and (repaired := _lower_repaired(text, start, end)) is not None
        ):
            body += repaired
        else:
            raise syntax_error(piece, module, text.count("\n", 0, start))
    return tuple(body)


def _lower_repaired(text: str, start: int, end: int) -> ir.Block | None:
    for_cursor, for_parser = repair(text[start:end])
    module = None if for_parser == text[start:end] else _try_parse(for_parser)
    if not isinstance(module, cst.Module):
        return None
    lowering = StatementLowering(text[:start] + for_cursor, start)
    try:
        return lowering.block(module.body)
    except ValueError:  # the repair changed a token, in an f-string that reuses its own quotes
        return None


def _try_parse(text: str) -> cst.Module | BaseException:
    try:
        return sharing.parse_module(text)
    except (KeyboardInterrupt, SystemExit, MemoryError):
        raise
    except BaseException as failure:  # of many types, and a panic in Rust is no `Exception`
        return failure


def _on_large_stack(work: Callable[[], ir.Block]) -> ir.Block:
    outcomes: list[ir.Block | BaseException] = []

    def run() -> None:
        try:
            outcomes.append(work())
        except BaseException as failure:
            outcomes.append(failure)

    thread = threading.Thread(target=run, daemon=True)
    previous = threading.stack_size(_LARGE_STACK)
    try:
        thread.start()
    finally:
        threading.stack_size(previous)
    thread.join()
    outcome = outcomes.pop()
    if isinstance(outcome, BaseException):
        raise outcome
    return outcome


@contextmanager
def _recursion_allowance(frames: int) -> Iterator[None]:
    """The caller may itself be deep in recursion; the result must not depend on that."""
    previous = sys.getrecursionlimit()
    sys.setrecursionlimit(previous + frames + 200)
    try:
        yield
    finally:
        sys.setrecursionlimit(previous)


@contextmanager
def _collection_paused() -> Iterator[None]:
    """Neither tree has cycles, and the collector would go over them again and again."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()
