"""OmegaConf's `${...}`. A value keeps its template, and is worked out again after each change."""

from __future__ import annotations

import re
from collections.abc import Hashable
from copy import copy

from tensorlint.facts.heap import Heap
from tensorlint.facts.options import Absent, absent_of, option_or_unknown, usual, usual_text
from tensorlint.facts.values import Const, Dict, Seq, Unknown, Value, current, evidence_among
from tensorlint.library.rows import contents

MISSING = "???"
_REFERENCE = re.compile(r"\$\{\s*(\.*)([\w\-\[\].]+)\s*\}")
_MOST_STEPS = 20_000  # for one configuration: references can refer to references
_DEEPEST = 40
_LONGEST = 1000

Keys = tuple[Hashable, ...]


def is_missing(value: Value) -> bool:
    return value.template == MISSING or usual_text(value) == MISSING


def refresh(heap: Heap, root: Dict) -> Value:
    _Resolver(heap, root).visit(root, ())
    return current(root)


class _Resolver:
    def __init__(self, heap: Heap, root: Dict) -> None:
        self._heap = heap
        self._root = root
        self._steps = 0
        self._chain = 0  # references being followed
        self._done: dict[Keys, Value] = {}

    def visit(self, value: Value, keys: Keys) -> Value:
        """The value at `keys`, with all references in it resolved. Containers change in place."""
        if isinstance(value, Const) and type(value.value) is not str and value.template is None:
            return value
        if keys not in self._done:
            self._done[keys] = Unknown("an option that refers to itself")
            self._steps += 1
            if self._steps < _MOST_STEPS and len(keys) < _DEEPEST:
                self._done[keys] = self._resolved(current(value), keys)
        return self._done[keys]

    def _resolved(self, value: Value, keys: Keys) -> Value:
        if (template := _template_of(value)) is not None:
            found = copy(self._expanded(template, keys) or Unknown("an option", name=str(keys[-1])))
            found.cell, found.template = None, template
            return found
        if isinstance(value, Dict) and (absent := absent_of(value)):
            entries = {key: self.visit(inner, (*keys, key)) for key, inner in value.entries.items()}
            if entries != value.entries or absent.root is None:
                rest = Absent(absent.evidence)
                rest.root = self._root
                return self._heap.replace(value, Dict(entries, rest))
        if isinstance(value, Seq) and value.items:
            items = tuple(self.visit(item, (*keys, at)) for at, item in enumerate(value.items))
            return value if items == value.items else Seq(value.type, items)
        return value

    def _expanded(self, template: str, keys: Keys) -> Value | None:
        if whole := _REFERENCE.fullmatch(template):
            target = self._target(whole, keys)
            return target if target is not None and self._affords(target) else None
        parts = [usual(self._target(each, keys)) for each in _REFERENCE.finditer(template)]
        evidence = evidence_among(parts)
        if None in parts or evidence is None:
            return None
        texts = (str(part.value) for part in parts if part)
        text = _REFERENCE.sub(lambda _: next(texts), template)
        is_plain = "${" not in text and "\\$" not in template and len(text) <= _LONGEST
        return option_or_unknown(Const(text), evidence) if is_plain else None

    def _affords(self, value: Value) -> bool:
        """A reference costs what a copy would, since whatever reads it walks all of it."""
        self._steps += 1
        return self._steps < _MOST_STEPS and all(map(self._affords, contents(value)))

    def _target(self, reference: re.Match[str], keys: Keys) -> Value | None:
        dots = len(reference[1])
        if dots > len(keys) or len(self._done) > _MOST_STEPS:
            return None
        path = (*(keys[:-dots] if dots else ()), *re.findall(r"[^.\[\]]+", reference[2]))
        value: Value | None = self._root
        walked: Keys = ()
        for key in path:
            value = value and current(value)
            if value is not None and _template_of(value) is not None:
                value = self._followed(value, walked)
            if isinstance(value, Seq) and value.items and re.fullmatch(r"\d{1,4}", str(key)):
                key = int(str(key))
                value = value.items[key] if key < len(value.items) else None
            else:
                value = value.entries.get(key) if isinstance(value, Dict) else None
            walked = (*walked, key)
        return value and self._followed(value, walked)

    def _followed(self, value: Value, keys: Keys) -> Value | None:
        self._chain += 1
        found = self.visit(value, keys) if self._chain < _DEEPEST else None
        self._chain -= 1
        return found


def _template_of(value: Value) -> str | None:
    text = value.template or usual_text(value)
    return text if text is not None and ("${" in text or text == MISSING) else None
