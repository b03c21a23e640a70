"""Loading YAML and JSON files as dicts of options."""

from __future__ import annotations

import os
from collections.abc import Iterator

from tensorlint.events import Unread
from tensorlint.facts.arguments import Arguments
from tensorlint.facts.evidence import Basis, Evidence
from tensorlint.facts.lineage import Site
from tensorlint.facts.options import Absent, option_or_unknown, usual_text
from tensorlint.facts.values import Const, Dict, Seq, Unknown, Value
from tensorlint.ir import Node, Source
from tensorlint.library.configuration.documents import Entry, parse
from tensorlint.library.configuration.texts import Contents
from tensorlint.library.machine import Machine, first, models
from tensorlint.library.numbers import MOST_ITEMS
from tensorlint.library.rows import unknown_result

_MOST_KEYS = 500  # a larger mapping is data, such as a vocabulary
_LARGEST_NUMBER = 2**64
NOT_READ = "a configuration that was not read"


@models(
    "yaml.safe_load", "yaml.load", "yaml.full_load", "yaml.unsafe_load", "ruamel.yaml.safe_load"
)
def _load_yaml(vm: Machine, arguments: Arguments, site: Site) -> Value:
    contents = first(arguments, "stream").usually
    loaded = load(vm, contents, site) if isinstance(contents, Contents) else None
    return loaded or unknown_result(NOT_READ, [], site)


@models("json.load", "json.loads")
def _load_json(vm: Machine, arguments: Arguments, site: Site) -> Value:
    contents = first(arguments, "fp").usually
    # JSON with a path that is not known is mostly data, and no gap.
    is_named = isinstance(contents, Contents) and usual_text(contents.path) is not None
    loaded = load(vm, contents, site, is_json=True) if contents and is_named else None
    return loaded or unknown_result(NOT_READ, [], site)


def load(vm: Machine, file: Value, site: Site, *, is_json: bool = False) -> Value | None:
    """`file` is a path, or is open. A relative path starts at the script's folder, or above it."""
    contents = file.usually if isinstance(file.usually, Contents) else file
    path = usual_text(contents.path if isinstance(contents, Contents) else file)
    if not path:
        vm.events.append(Unread(site, vm.context, "a configuration", "its path is not known"))
        return None
    places = (os.path.join(folder, path) for folder in _working_folders(vm, site))
    source = find(vm, path, places, site)
    return None if source is None else read(vm, source, site, is_json=is_json)


def _working_folders(vm: Machine, site: Site) -> Iterator[str]:
    script = site
    while script.caller is not None:
        script = script.caller
    yield from vm.files.folders_of(script.source)
    yield from vm.files.folders_of(site.source)


def find(
    vm: Machine, name: str, places: Iterator[str], site: Site, *, is_optional: bool = False
) -> Source | None:
    """The first of the places that exists. Only files of the project are opened."""
    inside = tuple(os.path.join(folder, "") for folder in _working_folders(vm, site))
    reason = "it is not in the project"
    for place in dict.fromkeys(map(os.path.normpath, places)):
        if place.startswith(inside) and "\0" not in place and vm.files.has(place):
            if (text := vm.files.read(place)) is not None:
                return Source(place, text, ())
            reason, is_optional = "it is not UTF-8 text of at most 5 MB, or cannot be opened", False
            break
    if not is_optional:
        vm.events.append(Unread(site, vm.context, f"`{name}`", reason))
    return None


def read(vm: Machine, source: Source, site: Site, *, is_json: bool = False) -> Value | None:
    tree = parse(source.text, is_json=is_json)
    if isinstance(tree, str):
        vm.events.append(Unread(site, vm.context, f"`{os.path.basename(source.path)}`", tree))
        return None
    return _options(tree, source, "")


def _options(entry: Entry, source: Source, path: str) -> Value:
    start, data, is_known = entry
    site, name = Site(source, Node(start, start), None), path.rpartition(".")[2]
    if isinstance(data, dict) and len(data) <= _MOST_KEYS:
        prefix = f"{path}." if path else ""
        entries = {key: _options(inner, source, f"{prefix}{key}") for key, inner in data.items()}
        claim = f"`{path}` is as it is here" if path else "the configuration is as it is here"
        return Dict(entries, Absent(Evidence(Basis.CONFIGURATION, claim, site)))
    if isinstance(data, list) and 0 < len(data) <= MOST_ITEMS:
        items = (_options(item, source, f"{path}[{at}]") for at, item in enumerate(data))
        return Seq("list", tuple(items))
    is_huge = isinstance(data, int) and abs(data) > _LARGEST_NUMBER
    if isinstance(data, dict | list) or is_huge or not is_known:
        return Unknown("an option", name=name)
    evidence = Evidence(Basis.CONFIGURATION, f"`{path}` is {data!r:.80}", site)
    return option_or_unknown(Const(data), evidence, name)
