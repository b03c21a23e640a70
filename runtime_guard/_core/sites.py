"""Places in the source, and whose code a frame runs."""

from __future__ import annotations

import ast
import linecache
import os
import sys
import sysconfig
import traceback
from functools import cache, cached_property
from types import CodeType, FrameType

from tensorlint.diagnostics import Span, TrailStep

# From MACHINERY on, a frame's calls are torch's own housekeeping, and are not judged.
USER, LIBRARY, TORCH, DISPATCH, MACHINERY, SCALER = range(6)

_DISPATCH = ("overrides.py", "_tensor.py", "_ops.py", "nn/functional.py", "functional.py")
_MACHINERY = (
    *("optim/", "distributed/", "amp/", "cuda/", "_dynamo/", "testing/", "multiprocessing/"),
    *("nn/init.py", "serialization.py", "_utils.py", "autograd/gradcheck.py"),
)
_MOST_SITES = 50_000  # generated code could add sites without end
_MOST_TABLES = 64
_OWN_FOLDER = os.path.join(os.path.dirname(os.path.dirname(os.path.abspath(__file__))), "")


class Site:
    """One instruction. Its line and columns are worked out only if something is reported."""

    def __init__(self, code: CodeType, offset: int) -> None:
        self.code = code
        self.offset = offset
        name = code.co_filename
        self.filename = name if name.startswith("<") else os.path.abspath(name)

    @cached_property
    def position(self) -> tuple[int, int | None, int, int | None]:
        """First line and column, last line and column, as `ast` counts; 3.10 has no columns."""
        line, end_line, column, end_column = _positions(self.code)[max(self.offset, 0) // 2]
        if line and end_line:
            return line, column, end_line, end_column
        return self.code.co_firstlineno, None, self.code.co_firstlineno, None

    @property
    def line(self) -> int:
        return self.position[0]

    @property
    def span(self) -> Span:
        line, column, end_line, end_column = self.position
        first, last = (linecache.getline(self.filename, n).rstrip() for n in (line, end_line))
        if column is None or end_column is None or not first:
            return Span(line, len(first) - len(first.lstrip()) + 1, end_line, len(last) + 1)
        return Span(
            line, _characters(first, column) + 1, end_line, _characters(last, end_column) + 1
        )

    def step(self, message: str) -> TrailStep:
        return TrailStep(self.filename, self.line, message)


class _Owners(dict[str, int]):
    def __missing__(self, filename: str) -> int:
        owner = self[filename] = _owner(filename)
        return owner


OWNERS = _Owners()
_sites: dict[tuple[int, int], Site] = {}
_Position = tuple[int | None, int | None, int | None, int | None]
_tables: dict[int, tuple[CodeType, list[_Position]]] = {}
_claimed: list[str] = []


def claim(path: str) -> None:
    """Count a file or folder as the user's, wherever it is installed."""
    _claimed.append(os.path.abspath(path))
    OWNERS.clear()


def site_at(code: CodeType, offset: int) -> Site:
    key = (id(code), offset)  # code objects of different files can be equal
    site = _sites.get(key)
    if site is None:
        if len(_sites) > _MOST_SITES:
            _sites.clear()
        site = _sites[key] = Site(code, offset)
    return site


def site_of(code: CodeType, node: ast.stmt | ast.expr) -> Site:
    """For a place in this code that no op ran at."""
    site = Site(code, -1)
    site.position = (
        node.lineno,
        node.col_offset,
        node.end_lineno or node.lineno,
        node.end_col_offset,
    )
    return site


def locate(start: FrameType) -> tuple[Site, Site, bool]:
    """The user's innermost site, the site that called the op, and whether no library is between."""
    frame: FrameType | None = start
    caller = library = None
    while frame is not None:
        owner = OWNERS[frame.f_code.co_filename]
        if owner == USER:
            site = site_at(frame.f_code, frame.f_lasti)
            return site, caller or site, library is None
        if caller is None and owner != DISPATCH:
            caller = site_at(frame.f_code, frame.f_lasti)
        if library is None and owner == LIBRARY:
            library = site_at(frame.f_code, frame.f_lasti)
        frame = frame.f_back
    caller = caller or site_at(start.f_code, start.f_lasti)
    return library or caller, caller, False


def user_sites(start: FrameType) -> tuple[Site, ...]:
    """Every site of the user's on the stack, the innermost first."""
    frames = (frame for frame, _ in traceback.walk_stack(start))
    return tuple(
        site_at(f.f_code, f.f_lasti) for f in frames if OWNERS[f.f_code.co_filename] == USER
    )


def is_own_file(filename: str) -> bool:
    return filename.startswith(_OWN_FOLDER)


def _owner(filename: str) -> int:
    if filename.startswith("<"):
        return LIBRARY if filename.startswith(("<frozen", "<eval_with_key")) else USER
    path = os.path.abspath(filename)
    if is_own_file(path):
        return DISPATCH
    torch_folder = os.path.join(os.path.dirname(sys.modules["torch"].__file__ or ""), "")
    if path.startswith(torch_folder):
        inside = path[len(torch_folder) :].replace(os.sep, "/")
        if inside.endswith("grad_scaler.py"):
            return SCALER
        if inside.startswith(_MACHINERY):
            return MACHINERY
        return DISPATCH if inside in _DISPATCH else TORCH
    if any(path == claimed or path.startswith(claimed + os.sep) for claimed in _claimed):
        return USER
    installed = {"site-packages", "dist-packages"}.intersection(path.split(os.sep))
    return LIBRARY if installed or path.startswith(_python_folders()) else USER


@cache
def _python_folders() -> tuple[str, ...]:
    return tuple(os.path.join(sysconfig.get_path(name), "") for name in ("stdlib", "scripts"))


def _positions(code: CodeType) -> list[_Position]:
    """One for each instruction. Python can only list them from the start, so they are kept."""
    known = _tables.get(id(code))
    if known is None:
        if len(_tables) >= _MOST_TABLES:
            _tables.clear()
        if sys.version_info >= (3, 11):
            table = list(code.co_positions())
        else:
            table = [(n, n, None, None) for a, b, n in code.co_lines() for _ in range(a, b, 2)]
        known = _tables[id(code)] = code, table
    return known[1]


def _characters(text: str, utf8_bytes: int) -> int:
    return len(text.encode()[:utf8_bytes].decode(errors="ignore"))
