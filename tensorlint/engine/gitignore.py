"""Git's ignore rules. Each speaks of one file or folder; the walk stops at an ignored folder."""

from __future__ import annotations

import codecs
import os
import re
from collections.abc import Callable
from functools import lru_cache
from typing import NamedTuple

_TRAILING_SPACES = re.compile(rb"(\\.)| +$")


class _Rule(NamedTuple):
    folder: str  # of the file that holds it, with a closing separator
    pattern: bytes
    ignores: bool
    only_folders: bool
    by_name: bool  # it has no slash, so it holds at any depth
    ending: bytes  # all that it matches ends so, which spares most rules their compilation


Ignores = tuple[_Rule, ...]  # the last one that matches decides


def of_repository(folder: str) -> Ignores:
    return _read(folder, os.path.join(folder, ".git", "info", "exclude"))


def of_folder(folder: str) -> Ignores:
    path = os.path.join(folder, ".gitignore")
    return () if os.path.islink(path) else _read(folder, path)  # git follows no link here


def inherited(folder: str, root: str) -> Ignores:
    """The rules of the folders above, up to the repository's top or else the project's root."""
    above = [folder]
    while not os.path.exists(os.path.join(above[-1], ".git")):
        parent = os.path.dirname(above[-1])
        if parent == above[-1]:
            above = above[: above.index(root) + 1] if root in above else [folder]
            break
        above.append(parent)
    rules = of_repository(above[-1])
    for parent in reversed(above[1:]):
        rules += of_folder(parent)
    # Whoever names an ignored folder wants it checked.
    return () if any(is_ignored(each, True, rules) for each in above) else rules


def is_ignored(path: str, is_folder: bool, rules: Ignores) -> bool:
    name = os.fsencode(os.path.basename(path))
    for rule in reversed(rules):
        if name.endswith(rule.ending) and (is_folder or not rule.only_folders):
            relative = os.fsencode(path.removeprefix(rule.folder).replace(os.sep, "/"))
            if path.startswith(rule.folder):
                if _matcher(rule.pattern)(name if rule.by_name else relative):
                    return rule.ignores
    return False


def _read(folder: str, path: str) -> Ignores:
    try:
        with open(path, "rb") as file:
            lines = file.read().removeprefix(codecs.BOM_UTF8).split(b"\n")
    except OSError:
        return ()
    rules = []
    for line in lines:
        line = _TRAILING_SPACES.sub(rb"\1", line.removesuffix(b"\r"))
        pattern = line.removeprefix(b"!").removesuffix(b"/")
        escapes_nothing = (len(pattern) - len(pattern.rstrip(b"\\"))) % 2
        if pattern and not line.startswith(b"#") and not escapes_nothing:
            rules.append(
                _Rule(
                    os.path.join(folder, ""),
                    pattern.removeprefix(b"/"),
                    ignores=not line.startswith(b"!"),
                    only_folders=line.endswith(b"/"),
                    by_name=b"/" not in pattern,
                    ending=re.split(rb"[][*?\\/]", pattern)[-1],
                )
            )
    return tuple(rules)


@lru_cache(maxsize=4096)
def _matcher(pattern: bytes) -> Callable[[bytes], bool]:
    from wcmatch import glob

    # A folder's name comes without its slash, so `a/**` matches what is inside `a`, but not `a`.
    return glob.compile(pattern, flags=glob.GLOBSTAR | glob.DOTGLOB | glob.FORCEUNIX).match
