"""What holds of two observations alike. The order of merging never matters, nor a repeat."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping
from functools import reduce
from typing import Any

from tensorlint.recorded.format import RECORDS, SEQUENCES, Seen


def merge(left: Seen | None, right: Seen | None) -> Seen | None:
    if left is None or right is None or left["kind"] != right["kind"]:
        return None
    if left["kind"] in SEQUENCES and _length(left) != _length(right):
        left, right = _of_any_length(left), _of_any_length(right)
    elif left["kind"] in RECORDS:
        shared = set(left.get("entries") or ()) & set(right.get("entries") or ())
        left, right = with_keys(left, shared.__contains__), with_keys(right, shared.__contains__)
    both = {facet: _facet(facet, left[facet], right[facet]) for facet in left if facet in right}
    return {**left, **right, **both}


def merge_all(each: Iterable[Seen | None]) -> Seen | None:
    return reduce(merge, each)


def merge_parts(
    left: Mapping[str, Seen | None], right: Mapping[str, Seen | None]
) -> dict[str, Seen | None]:
    return {key: merge(left.get(key), right.get(key)) for key in {**left, **right}}


def with_keys(record: Seen, is_kept: Callable[[str], bool]) -> Seen:
    """The other entries lose their keys, and count among the `rest`."""
    entries = record.get("entries") or {}
    others = [seen for key, seen in entries.items() if not is_kept(key)]
    if not others:
        return record
    rest = merge_all([*others, *([record["rest"]] if "rest" in record else [])])
    return {**record, "entries": {k: v for k, v in entries.items() if is_kept(k)}, "rest": rest}


def changed(seen: Seen | None, change: Callable[[Seen], Seen]) -> Seen | None:
    """Applies `change` to every part, the innermost first."""
    if seen is None:
        return None
    whole = dict(seen)
    for facet in {"each", "rest"} & seen.keys():
        whole[facet] = changed(seen[facet], change)
    if seen.get("items"):
        whole["items"] = [changed(item, change) for item in seen["items"]]
    if seen.get("entries"):
        whole["entries"] = {key: changed(part, change) for key, part in seen["entries"].items()}
    return change(whole)


def _length(sequence: Seen) -> int | None:
    return len(sequence["items"]) if sequence.get("items") else None


def _of_any_length(sequence: Seen) -> Seen:
    if not sequence.get("items"):
        return sequence
    return {"kind": sequence["kind"], "each": merge_all(sequence["items"])}


def _facet(facet: str, left: Any, right: Any) -> Any:
    if left == right or left is None or right is None:
        return left if left == right else None
    if facet in ("each", "rest"):
        return merge(left, right)
    if facet == "items":
        return [*map(merge, left, right)]
    if facet == "entries":
        return merge_parts(left, right)
    if facet == "shape" and len(left) == len(right):
        return [a if a == b else None for a, b in zip(left, right, strict=True)]
    return None
