"""Savings that change the whole interpreter, and so are only for the command's own process."""

from __future__ import annotations

import atexit
import dataclasses
import gc
from functools import partial
from typing import Any

_dataclass = dataclasses.dataclass
# The commonest of libcst's nodes whose validation nothing that it parses can fail.
_ALWAYS_VALID = frozenset(
    {"Attribute", "Arg", "Call", "BinaryOperation", "Subscript", "SubscriptElement", "Index"}
    | {"Assign", "AssignTarget", "SimpleStatementLine", "Expr", "Element", "DictElement"}
)


def take_over_process() -> None:
    # Collect between files only, and not at all on the way out.
    gc.disable()
    atexit.register(gc.freeze)
    dataclasses.dataclass = _lean_dataclass


def _lean_dataclass(cls: type | None = None, /, **options: bool) -> Any:
    """Gives libcst's nodes nothing but `__init__`, which shortens `import libcst`.

    Python compiles five methods for each of 170 frozen classes. libcst discards two of them, and
    two only refuse assignments, which nothing here makes. The nodes are also quicker to build.
    """
    if cls is None:
        return partial(_lean_dataclass, **options)
    if any(base.__module__ == "libcst._nodes.base" for base in cls.__mro__):
        options |= {"frozen": False, "eq": False, "repr": False}
        type.__setattr__(cls, "__hash__", object.__hash__)  # as libcst's own, but not in Python
        if cls.__name__ in _ALWAYS_VALID:
            type.__setattr__(cls, "__post_init__", tuple)  # the cheapest call that does nothing
    cls.__doc__ = cls.__doc__ or cls.__name__  # or one is worked out with `inspect.signature`
    return _dataclass(cls, **options)
