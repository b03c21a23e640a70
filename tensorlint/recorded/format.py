"""Finding, reading and writing the file. docs/recording.md describes the format."""

from __future__ import annotations

import json
import os
from collections.abc import Callable, Mapping
from functools import lru_cache
from typing import Any, NamedTuple

from tensorlint.diagnostics import UsageError

FILE_NAME = ".tensorlint-facts.json"
VERSION = 1
ARRAYS = ("torch", "numpy", "pandas", "image")
SEQUENCES = ("tuple", "list")
RECORDS = ("dict", "dataclass", "object")
CALLEE = "()"  # among what a model's call is given: the model itself

# What a value was. A facet that is absent was never observable; one that is null has varied.
Seen = dict[str, Any]


class Entry(NamedTuple):
    name: str  # as the code spells it, for messages
    scope: str  # the function that it stood in, for messages
    seal: str  # a digest of the definitions that it rests on
    makers: list[str]  # those of them that only the run could tell
    given: dict[str, Seen | None]  # a call's tensor arguments, by position or keyword
    gives: Seen | None


Record = Mapping[str, Mapping[str, Entry]]  # by relative path, then by the digest of an expression


def record_near(folder: str) -> str:
    """The nearest file in this folder or above it; empty if there is none."""
    while not os.path.lexists(path := os.path.join(folder, FILE_NAME)):
        folder, name = os.path.split(folder)
        if not name:
            return ""
    return path


def read(path: str) -> Record:
    """Raises `UsageError`, which names the file."""
    try:
        status = os.stat(path)
        return _read(path, status.st_ino, status.st_size, status.st_mtime_ns)
    except OSError as error:
        raise UsageError(f"{path}: cannot be read: {error.strerror}") from None


@lru_cache(maxsize=4)
def _read(path: str, *version: int) -> Record:
    if not os.path.isfile(path):
        raise UsageError(f"{path}: is not a file")
    with open(path, "rb") as file:
        data = file.read()
    try:
        return _parsed(json.loads(data))
    except (ValueError, RecursionError) as error:
        cause = "it has an unresolved merge conflict" if b"\n<<<<<<< " in data else str(error)
        raise UsageError(f"{path}: cannot be used: {cause}") from None


def _parsed(stored: Any) -> Record:
    version = stored.get("version") if isinstance(stored, dict) else None
    if type(version) is int and version > VERSION:
        raise ValueError(f"its format version is {version}, which needs a newer tensorlint")
    files = stored.get("files") if version == VERSION else None
    if not isinstance(files, dict) or not all(isinstance(each, dict) for each in files.values()):
        raise ValueError("it is not a record of `tensorlint run --record`")
    return {
        path: {key: _entry(entry, f"{key} of {path}") for key, entry in entries.items()}
        for path, entries in files.items()
    }


def _entry(stored: Any, place: str) -> Entry:
    if isinstance(stored, dict):
        entry = Entry._make(stored.get(field, _EMPTY.get(field)) for field in Entry._fields)
        is_named = _are(_is_text)([*entry[:3]]) and _are(_is_text)(entry.makers)
        if is_named and _are_parts(entry.given) and _is_seen(entry.gives):
            return entry
    raise ValueError(f"the entry {place} is malformed")


def _is_seen(seen: Any) -> bool:
    if not isinstance(seen, dict):
        return seen is None
    return seen.get("kind") in (*ARRAYS, *SEQUENCES, *RECORDS, "module") and all(
        facet in _FACETS and (value is None or _FACETS[facet](value))
        for facet, value in seen.items()
    )


def _is_text(value: Any) -> bool:
    return isinstance(value, str)


def _is_size(value: Any) -> bool:
    return value is None or _is_text(value) or (type(value) is int and value >= 0)


def _is_layout(value: Any) -> bool:
    is_order = _are(lambda axis: type(axis) is int)(value)
    return sorted(value) == [*range(len(value))] if is_order else value in ("contiguous", "flipped")


def _are(holds: Callable[[Any], bool]) -> Callable[[Any], bool]:
    return lambda values: isinstance(values, list) and all(map(holds, values))


def _are_parts(parts: Any) -> bool:
    return isinstance(parts, dict) and all(map(_is_seen, parts.values()))


_EMPTY: dict[str, Any] = {"scope": "", "makers": [], "given": {}}
_FACETS: dict[str, Callable[[Any], bool]] = {
    **dict.fromkeys(("kind", "dtype", "device"), _is_text),
    **dict.fromkeys(("each", "rest"), _is_seen),
    "grad": lambda value: isinstance(value, bool),
    "shape": _are(_is_size),
    "layout": _is_layout,
    "items": _are(_is_seen),
    "fields": _are(_is_text),
    "entries": _are_parts,
}


def text_of(record: Record) -> str:
    """One entry a line, in a fixed order, so that it diffs and merges by entry."""

    def line(entry: Entry) -> str:
        fields = entry._asdict().items()
        kept = {field: value for field, value in fields if value or field not in _EMPTY}
        return json.dumps(kept, sort_keys=True)

    files = (
        f"    {json.dumps(path)}: {{\n"
        + ",\n".join(f'      "{key}": {line(entries[key])}' for key in sorted(entries))
        + "\n    }"
        for path, entries in sorted(record.items())
        if entries
    )
    return f'{{\n  "version": {VERSION},\n  "files": {{\n' + ",\n".join(files) + "\n  }\n}\n"
