"""What a file imports and defines, found without parsing it.

An outline only chooses the files that are worth running, so a line that is misread, such as an
import inside a string, costs time and never makes a finding.
"""

from __future__ import annotations

import re
import sys
from typing import NamedTuple

_IMPORT = re.compile(
    r"import[ \t](?:[ \t]*\((?P<enclosed>[^)]{0,200000})|(?P<listed>(?:\\\r?\n|[^\n;#])*))"
)
_BEFORE_IMPORT = re.compile(r"(?:^|[:;])[ \t]*(?:from[ \t]*([\w.]+)[ \t]+)?$")
_LONGEST_OPENING = 300
_COMMENT = re.compile("#.*")
_NAME = re.compile(r"([\w.]+|\*)(?:\s+as\s+(\w+))?")
_DEFINITION = re.compile(r"\n(?:async +)?(?:def|class) +(\w+)")
_STARTS = ("__main__", "parse_args(", ".backward(", ".fit(", "hydra.main")
_LOADS_BY_NAME = ("import_module(", "instantiate(", "__import__(")
_NEVER_OWN = sys.stdlib_module_names - {"test", "code", "parser", "types"} | {"torch", "numpy"}
WHOLE = "*"


class Outline(NamedTuple):
    """Names are joined by spaces, which keeps a large index quick to load."""

    size: int
    imports: dict[str, str]  # by module as written: `name` or `name=alias`, or WHOLE
    defines: str  # functions and classes at the top level
    has_code: bool  # and is not just a list of imports
    is_program: bool
    loads_by_name: bool  # so it may reach modules that it does not import


def outline_of(text: str) -> Outline:
    imports: dict[str, list[str]] = {}
    for match in _IMPORT.finditer(text):
        opening = text[max(match.start() - _LONGEST_OPENING, 0) : match.start()]
        before = _BEFORE_IMPORT.search(opening.rpartition("\n")[2])
        listed = _COMMENT.sub("", match["enclosed"] or match["listed"] or "")
        for name, alias in _NAME.findall(listed) if before else ():
            module = (before and before[1]) or name
            if module.partition(".")[0] not in _NEVER_OWN:
                taken = f"{name}={alias}" if alias else name
                imports.setdefault(module, []).append(taken if before and before[1] else WHOLE)
    defines = _DEFINITION.findall(f"\n{text}")
    return Outline(
        len(text),
        {module: " ".join(names) for module, names in imports.items()},
        " ".join(defines),
        bool(defines) or "def " in text or re.search(r"\w\(", text) is not None,
        not defines or any(mark in text for mark in _STARTS),
        any(mark in text for mark in _LOADS_BY_NAME),
    )
