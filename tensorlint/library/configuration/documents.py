"""The text of a YAML or JSON file as a tree of plain data that knows its places."""

from __future__ import annotations

import json
import re
from collections.abc import Hashable, Iterator
from functools import lru_cache
from typing import Any, NamedTuple

MOST_CHARACTERS = 100_000
_MOST_ENTRIES = 20_000  # with each alias spelled out
_DEEPEST = 40
_TOO_DEEP = f"it nests more than {_DEEPEST} deep, or contains itself"
_JSON_TOKEN = re.compile(r'"(?:[^"\\]|\\.)*"|[^\s,:\[\]{}"]+|[\[{]')
_YAML_TAG = "tag:yaml.org,2002:"
_SCALAR_TAGS = {_YAML_TAG + name for name in ("null", "bool", "int", "float", "str")}
_LIST_TAGS = (f"{_YAML_TAG}seq", f"{_YAML_TAG}python/tuple")


class Entry(NamedTuple):
    start: int  # an offset into the text
    data: bool | int | float | str | list[Entry] | dict[Hashable, Entry] | None
    is_known: bool = True  # false under a tag that only the program understands


class _TooMuch(Exception):
    pass


class _Pairs(list[tuple[str, Any]]):
    """A JSON object, with its repeated keys."""


@lru_cache(maxsize=64)
def parse(text: str, *, is_json: bool) -> Entry | str:
    """The tree, or why there is none."""
    if len(text) > MOST_CHARACTERS:
        return f"it is longer than {MOST_CHARACTERS:,} characters"
    try:
        return _from_json(text) if is_json else _from_yaml(text)
    except _TooMuch as error:
        return str(error)


def _from_json(text: str) -> Entry | str:
    starts = (token.start() for token in _JSON_TOKEN.finditer(text))

    def placed(data: Any, depth: int) -> Entry:
        start = next(starts)
        if depth > _DEEPEST:
            raise _TooMuch(_TOO_DEEP)
        if isinstance(data, _Pairs):
            entries: dict[Hashable, Entry] = {}
            for key, value in data:
                next(starts)
                entries[key] = placed(value, depth + 1)
            return Entry(start, entries)
        if isinstance(data, list):
            return Entry(start, [placed(item, depth + 1) for item in data])
        return Entry(start, data)

    try:
        return placed(json.loads(text, object_pairs_hook=_Pairs), 0)
    except RecursionError:
        return _TOO_DEEP
    except ValueError as error:
        return f"it is not valid JSON: {error}"


def _from_yaml(text: str) -> Entry | str:
    import yaml  # slow to import

    class Loader(yaml.SafeLoader):
        depth = 0

        def compose_node(self, parent: Any, index: Any) -> Any:
            self.depth += 1
            if self.depth > _DEEPEST:
                raise _TooMuch(_TOO_DEEP)
            node = super().compose_node(parent, index)
            self.depth -= 1
            return node

    try:
        loader = Loader(text)
        root = loader.get_single_node()
        allowance = iter(range(_MOST_ENTRIES))
        return Entry(0, None) if root is None else _entry(loader, root, allowance, 0)
    except yaml.MarkedYAMLError as error:
        line = f" at line {error.problem_mark.line + 1}" if error.problem_mark else ""
        return f"it is not valid YAML{line}: {error.problem}"
    except (yaml.YAMLError, ValueError, KeyError, IndexError, OverflowError) as error:
        return f"it is not valid YAML: {str(error).partition(chr(10))[0]:.100}"


def _entry(loader: Any, node: Any, allowance: Iterator[int], depth: int) -> Entry:
    if next(allowance, None) is None:
        raise _TooMuch(f"it expands to more than {_MOST_ENTRIES:,} values")
    if depth > _DEEPEST:
        raise _TooMuch(_TOO_DEEP)
    start = node.start_mark.index
    if node.id == "scalar" and node.tag in _SCALAR_TAGS:
        return Entry(start, loader.construct_object(node))
    if node.id == "sequence" and node.tag in _LIST_TAGS:
        return Entry(start, [_entry(loader, item, allowance, depth + 1) for item in node.value])
    if node.id != "mapping" or node.tag != f"{_YAML_TAG}map":
        return Entry(start, None, is_known=False)
    # The loader's own merging of `<<` has no limit.
    inherited: dict[Hashable, Entry] = {}
    own: dict[Hashable, Entry] = {}
    for key_node, value_node in node.value:
        key, value = (_entry(loader, part, allowance, depth + 1) for part in (key_node, value_node))
        if key_node.tag == f"{_YAML_TAG}merge":
            for base in reversed(value.data) if isinstance(value.data, list) else [value]:
                inherited.update(base.data if isinstance(base.data, dict) else {})
        elif key.is_known and not isinstance(key.data, list | dict):
            own[key.data] = value
    return Entry(start, inherited | own)
