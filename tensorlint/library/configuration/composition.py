"""Hydra's defaults lists: which files make up a configuration, and where in it each one goes."""

from __future__ import annotations

import os
import posixpath
import re
from typing import NamedTuple

from tensorlint.events import Unread
from tensorlint.facts.lineage import Site
from tensorlint.facts.options import Absent, absent_of, usual, usual_text
from tensorlint.facts.values import NONE, Dict, Seq, Unknown, Value
from tensorlint.library.configuration import files, mappings
from tensorlint.library.machine import Machine

Package = tuple[str, ...]

_HEADER = re.compile(r"\s*#\s*@package[ \t]+(\S+)")
_CHOICE = re.compile(r"((?:(?:override|optional) +)*)([^@ ]*)(?:@(\S*))?")
_MOST_FILES = 100


class Stored(NamedTuple):
    """What a `ConfigStore` holds in place of a file."""

    options: Value
    package: str | None


class Composer:
    def __init__(
        self, vm: Machine, folder: str, stored: dict[str, Stored], site: Site, *, is_flat: bool
    ) -> None:
        self._vm = vm
        self._folder = folder
        self._stored = stored
        self._site = site
        self._is_flat = is_flat  # before Hydra 1.0, every file went to the top
        self._overrides: dict[tuple[str, Package], Value] = {}
        self._count = 0
        self._parts: list[tuple[Package, Value]] = []  # the last to be merged comes first

    def compose(self, name: str) -> Value | None:
        self._add(name, (), is_placed=False, is_primary=True)
        total: Value | None = None
        for package, part in reversed(self._parts):
            for key in reversed(package):
                part = Dict({key: part}, Absent(mappings.written_at(self._site)))
            total = mappings.merged(total, part)
        if isinstance(total, Dict):
            return Dict({k: v for k, v in total.entries.items() if k != "hydra"}, total.rest)
        return None

    def _add(
        self,
        path: str,
        package: Package,
        *,
        is_placed: bool,
        is_optional: bool = False,
        is_primary: bool = False,
    ) -> None:
        path = re.sub(r"\.ya?ml$", "", path)
        content, header = self._content(path, is_optional)
        group = "" if is_primary else posixpath.dirname(path)
        if header is not None and not is_placed:
            package = _placed(header, (), posixpath.dirname(path))
        if content is None:
            return
        if not isinstance(content, Dict) or "defaults" not in content.entries:
            return self._parts.append((package, content))
        own = Dict({k: v for k, v in content.entries.items() if k != "defaults"}, content.rest)
        defaults = list(getattr(content.entries["defaults"], "items", None) or ())
        if "_self_" not in map(usual_text, defaults):
            defaults.insert(0 if self._is_flat else len(defaults), NONE)
        # An override counts for all that comes before it, and the outermost wins.
        for default in reversed(defaults):
            if default is NONE or usual_text(default) == "_self_":
                self._parts.append((package, own))
            elif isinstance(default, Dict) and len(default.entries) == 1:
                ((choice, option),) = default.entries.items()
                self._add_choice(str(choice), option, group, package)
            elif (text := usual_text(default)) is not None:
                name, _, at = text.partition("@")
                inner = self._package(at, package, posixpath.dirname(name))
                self._add(_joined(group, name), inner, is_placed=bool(at))

    def _add_choice(self, choice: str, option: Value, parent: str, outer: Package) -> None:
        match = _CHOICE.fullmatch(choice)
        if match is None or match[2].lstrip("/").partition("/")[0] == "hydra":
            return
        keywords, name, at = match.groups()
        group, package = _joined(parent, name), self._package(at, outer, name)
        if "override" in keywords:
            self._overrides.setdefault((group, package), option)
            return
        option = self._overrides.get((group, package), option)
        for each in reversed(option.items or ()) if isinstance(option, Seq) else (option,):
            known = usual(each)
            if known is None or known.value == "???" or "${" in str(known.value):
                self._give_up(f"the group `{group}`", "its choice is not known")
                self._parts.append((package, Unknown(files.NOT_READ)))
            elif known.value is not None:
                path, is_optional = f"{group}/{known.value}", "optional" in keywords
                self._add(path, package, is_placed=bool(at), is_optional=is_optional)

    def _package(self, at: str | None, outer: Package, group: str) -> Package:
        return () if self._is_flat else _placed(at or "_group_", outer, group)

    def _content(self, path: str, is_optional: bool) -> tuple[Value | None, str | None]:
        """What a file holds, if anything, and the package that it asks for."""
        vm, unknown = self._vm, Unknown(files.NOT_READ)
        self._count += 1
        if self._count > _MOST_FILES:
            self._give_up("the configuration", f"it includes more than {_MOST_FILES} files")
            return unknown, "_global_"
        names = [f"{path}.yaml", f"{path}.yml"]
        places = (os.path.join(self._folder, name) for name in names)
        may_lack = is_optional or path in self._stored
        source = files.find(vm, names[0], places, self._site, is_optional=may_lack)
        if source is None:
            return self._stored.get(path) or (None if is_optional else unknown, None)
        header = _HEADER.match(source.text)
        content = files.read(vm, source, self._site) or unknown
        is_empty = usual(content) is not None
        is_usable = absent_of(content) or isinstance(content, Seq)
        return None if is_empty else content if is_usable else unknown, header and header[1]

    def _give_up(self, name: str, reason: str) -> None:
        self._vm.events.append(Unread(self._site, self._vm.context, name, reason))


def _joined(group: str, name: str) -> str:
    return posixpath.join(group, name).lstrip("/")


def _placed(text: str, outer: Package, group: str) -> Package:
    package = outer
    for word in text.split("."):
        if word == "_global_":
            package = ()
        elif word == "_group_":
            package += tuple(filter(None, group.split("/")))
        elif word not in ("_here_", ""):
            package += (word,)
    return package
