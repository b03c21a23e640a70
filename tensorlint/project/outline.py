"""What a file imports and defines, found without parsing it.

An outline only chooses the files that are worth running, so a line that is misread, such as an
import inside a string, costs time and never makes a finding.
"""

from __future__ import annotations

import os
import re
import sys
from typing import NamedTuple

_IMPORT = re.compile(
    r"import[ \t](?:[ \t]*\((?P<enclosed>[^)]{0,200000})|(?P<listed>(?:\\\r?\n|[^\n;#])*))"
)
_BEFORE_IMPORT = re.compile(r"(?:.*[:;])?[ \t]*(?:from[ \t]*([\w.]+)[ \t]+)?")
_LONGEST_OPENING = 300
_COMMENT = re.compile("#.*")
_NAME = re.compile(r"([\w.]+|\*)(?:\s+as\s+(\w+))?")
_DEFINITION = re.compile(r"\n(?:async +)?(?:def|class) +(\w+)")
_STARTS = ("__main__", "parse_args(", ".backward(", ".fit(", "hydra.main")
_LOADS_BY_NAME = ("import_module(", "instantiate(", "__import__(")
_NEVER_OWN = sys.stdlib_module_names - {"test", "code", "parser", "types"} | {"torch", "numpy"}
WHOLE = "*"


class Outline(NamedTuple):
    """Lists are joined into strings, which keeps a large index quick to load."""

    size: int
    imports: str  # a line for each module: its name, then `name`, `name=alias` or WHOLE
    defines: str  # functions and classes at the top level
    has_code: bool  # and is not just a list of imports
    is_program: bool
    loads_by_name: bool  # so it may reach modules that it does not import
    autocasts: bool


def outline_of(path: str, text: str) -> Outline:
    imports: dict[str, list[str]] = {}
    for match in _IMPORT.finditer(text):
        opening = text[max(match.start() - _LONGEST_OPENING, 0) : match.start()]
        before = _BEFORE_IMPORT.fullmatch(opening.rpartition("\n")[2])
        if before is None or (before[1] or "").partition(".")[0] in _NEVER_OWN:
            continue
        names = _NAME.findall(_COMMENT.sub("", match["enclosed"] or match["listed"] or ""))
        if before[1]:
            taken = (f"{name}={alias}" if alias else name for name, alias in names)
            imports.setdefault(before[1], []).extend(taken)
        else:
            for name, _ in names:
                if name.partition(".")[0] not in _NEVER_OWN:
                    imports.setdefault(name, []).append(WHOLE)
    defines = _DEFINITION.findall(f"\n{text}")
    return Outline(
        len(text),
        "\n".join(f"{_named(module, path)} {' '.join(names)}" for module, names in imports.items()),
        " ".join(defines),
        "def " in text
        or (not path.endswith("__init__.py") and bool(defines or re.search(r"\w\(", text))),
        not defines or any(mark in text for mark in _STARTS),
        any(mark in text for mark in _LOADS_BY_NAME),
        "autocast(" in text,
    )


def _named(module: str, path: str) -> str:
    """`..models` for the `.` of a file in `models`, so that every import ends with a name."""
    if module.strip("."):
        return module
    folder = os.path.basename(path.rsplit(os.sep, len(module))[0])
    return f"{module}.{folder}" if folder.isidentifier() else module
