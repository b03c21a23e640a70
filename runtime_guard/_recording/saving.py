"""Turning a run's notes into entries, and merging them into the project's record."""

from __future__ import annotations

import os
import re
import sys
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from runtime_guard._core.signals import tolerating
from runtime_guard._recording.observer import MOST_SETTINGS
from runtime_guard._recording.spool import Spool
from tensorlint import conventions, ir
from tensorlint.diagnostics import UnreadableError
from tensorlint.engine.stack import deep_recursion
from tensorlint.project.files import atomic_write
from tensorlint.project.resolver import Project
from tensorlint.project.store import IRStore
from tensorlint.recorded import format as stored
from tensorlint.recorded.format import Entry, Record, Seen
from tensorlint.recorded.merging import changed, merge, merge_parts, with_keys
from tensorlint.recorded.seals import SITE, Seals
from tensorlint.recorded.slices import Slice, slices_of, spelled, unwrapped
from tensorlint.syntax.decoding import decode

Note = dict[str, Any]


def save(spool: Spool, path: str, *, used_gpu: bool) -> list[str]:
    """Gives the lines for the run's summary. Raises `OSError` and `UsageError`."""
    with deep_recursion(), _locked(spool.root):
        run = _Run(spool, used_gpu)
        before = stored.read(path) if os.path.lexists(path) else {}
        kept = run.unexpired(before)
        record = run.added_to(kept)
        if record != before:
            atomic_write(path, stored.text_of(record).encode())
    had, left, has = (sum(map(len, each.values())) for each in (before, kept, record))
    summary = f"recorded {has} value{'s' * (has != 1)} in {os.path.relpath(path)}"
    if not has:
        summary = f"recorded nothing: no tensor or array came into the code under {spool.root}"
    elif before:
        summary += (
            ", unchanged" if record == before else f" ({has - left} new, {had - left} expired)"
        )
    return [summary, *(f"a value was not recorded: {fault}" for fault in run.faults[:1])]


@contextmanager
def _locked(folder: str) -> Iterator[None]:
    """Ranks and pytest's workers each merge their own notes."""
    if sys.platform == "win32":
        yield
        return
    import fcntl

    handle = os.open(folder, os.O_RDONLY)
    try:
        with tolerating(OSError):  # some network file systems have no locks
            fcntl.flock(handle, fcntl.LOCK_EX)
        yield
    finally:
        os.close(handle)


class _Run:
    def __init__(self, spool: Spool, used_gpu: bool) -> None:
        notes = list(spool.notes())
        self.faults = sorted({note["fault"] for note in notes if "fault" in note})
        self._values = [note for note in notes if "key" in note]
        self._examples = _example_sizes(notes)
        self._used_gpu = used_gpu or any(map(_is_on_gpu, self._values))
        self._paths: dict[str, str] = {}
        texts = {}
        for name, path in sorted({(n["file"], n["path"]) for n in notes if "file" in n}):
            absolute = os.path.normpath(os.path.join(spool.root, path))
            with tolerating(UnreadableError):
                if absolute not in texts:  # of a file that was loaded in two versions, one counts
                    texts[absolute], self._paths[name] = decode(spool.source(name)).text, path
        self._words = {word for text in texts.values() for word in re.findall(r"\w+", text)}
        self._seals = Seals(Project(IRStore(None), texts), spool.root)
        self._nodes: dict[ir.Source, dict[tuple[object, ...], ir.Node]] = {}

    def unexpired(self, record: Record) -> Record:
        kept = {}
        for path, entries in record.items():
            if (source := self._seals.source_at(path)) is not None:
                expired = self._seals.matched(record, source).expired
                kept[path] = {key: entry for key, entry in entries.items() if entry not in expired}
        return kept

    def added_to(self, record: Record) -> Record:
        merged = defaultdict(dict, {path: dict(entries) for path, entries in record.items()})
        places: dict[tuple[str, str], tuple[ir.Source, Slice]] = {}
        with_tensors = {note["key"].split()[0] for note in self._values if note["gives"]}
        for note in self._values:
            file = note["key"].split()[0]
            path = self._paths.get(file, "")
            if (file in with_tensors or path in record) and (found := self._node(note["key"])):
                source, node = found
                slices = slices_of(source.body)
                made = (slices.models if note["role"] == "model" else slices.values)[node]
                entry = self._entry(note, node, slices.scopes[node])
                merged[path][made.digest] = _joined(merged[path].get(made.digest, entry), entry)
                places[path, made.digest] = source, made
        for (path, key), place in places.items():
            entry = merged[path].pop(key)
            # One that has varied stays, or the runs that disagree would take turns.
            if _has_facts(entry.gives) or key in record.get(path, ()):
                merged[path][key] = entry._replace(seal=self._seals.seal(*place, entry.makers))
        return {path: entries for path, entries in merged.items() if entries}

    def _entry(self, note: Note, node: ir.Node, scope: str) -> Entry:
        makers = sorted({*filter(None, map(self._maker, note["makers"]))})
        given = {slot: changed(seen, self._general) for slot, seen in note["given"].items()}
        gives = note["gives"]
        for _ in range(unwrapped(node.iterable)[1] if isinstance(node, ir.For | ir.Clause) else 0):
            gives = gives and (gives.get("items") or [None])[-1]
        return Entry(spelled(node), scope, "", makers, given, changed(gives, self._general))

    def _maker(self, noted: str) -> str:
        """A definition's name stands as it is; a probe's key becomes a digest."""
        if ":" in noted:
            return noted
        found = self._node(noted)
        digest = found and slices_of(found[0].body).values[found[1]].digest
        return f"{self._paths[noted.split()[0]]}:{SITE}{digest}" if digest else ""

    def _general(self, seen: Seen) -> Seen:
        """Without what holds of this run alone, and without keys that are themselves data."""
        if seen["kind"] in ("dict", "object"):
            return with_keys(
                seen, lambda key: key in self._words or conventions.MODEL_INPUT.fits(key)
            )
        if seen.get("shape"):
            seen["shape"] = [None if size in self._examples else size for size in seen["shape"]]
        if not self._used_gpu or seen.get("device") == "meta":
            seen.pop("device", None)
        return seen

    def _node(self, key: str) -> tuple[ir.Source, ir.Node] | None:
        file, role, *numbers = key.split()
        source = self._seals.source_at(self._paths[file]) if file in self._paths else None
        if source is None:
            return None
        if source not in self._nodes:
            self._nodes[source] = {_place(source, n): n for n in slices_of(source.body).values}
        place = (role, *map(int, numbers[: 2 if role == "parameter" else 4]))
        node = self._nodes[source].get(place)
        return None if node is None else (source, node)


def _place(source: ir.Source, node: ir.Node) -> tuple[object, ...]:
    """As the probes' keys have it: with columns in bytes of UTF-8."""

    def position(offset: int) -> tuple[int, int]:
        line, column = source.position(offset)
        return line, len(source.text[offset - column + 1 : offset].encode(errors="replace"))

    if isinstance(node, ir.Parameter):
        return "parameter", *position(node.start)
    if isinstance(node, ir.For | ir.Clause):
        return "item", *position(node.iterable.start), *position(node.iterable.end)
    return "value", *position(node.start), *position(node.end)


def _joined(left: Entry, right: Entry) -> Entry:
    name, scope = min(left[:2], right[:2])
    makers = sorted({*left.makers, *right.makers})
    given, gives = merge_parts(left.given, right.given), merge(left.gives, right.gives)
    return Entry(name, scope, "", makers, given, gives)


def _example_sizes(notes: list[Note]) -> set[int]:
    """The numbers that this run was set up with, and the next may not be."""
    settings = defaultdict(set)
    for note in notes:
        if "setting" in note:
            settings[note["setting"]].add(note["size"])
    sizes = {size for note in notes for size in note.get("examples", ())}
    sizes.update(size for each in settings.values() if len(each) <= MOST_SETTINGS for size in each)
    # A sequence is often shifted by one token.
    return (sizes | {size + shift for size in sizes if size > 8 for shift in (-1, 1)}) - {0}


def _leaves(seen: Seen | None) -> list[Seen]:
    found: list[Seen] = []

    def visit(part: Seen) -> Seen:
        found.append(part)
        return part

    changed(seen, visit)
    return [part for part in found if part["kind"] in (*stored.ARRAYS, "module")]


def _has_facts(seen: Seen | None) -> bool:
    return bool(_leaves(seen))


def _is_on_gpu(note: Note) -> bool:
    return any(leaf.get("device") not in (None, "cpu", "meta") for leaf in _leaves(note["gives"]))
