"""Everything that happened in one file, with the look-ups that rules share."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from functools import cached_property
from typing import Any, TypeVar

from tensorlint.events import Applied, Event, OnPath, Referenced
from tensorlint.facts.lineage import Origin
from tensorlint.facts.values import Dict, OneOf, Seq, Value
from tensorlint.ir import Source

_Event = TypeVar("_Event")
_Result = TypeVar("_Result")


class Review:
    """Rules run after the heap has moved on: they read the values in events, never `current`."""

    def __init__(
        self,
        source: Source,
        events: list[Event],
        torch_version: tuple[int, int] | None,
        references: Sequence[Referenced] = (),  # no part of any run, so not in `events`
    ) -> None:
        self.source = source
        self.events = events
        self.torch_version = torch_version  # None: the newest known
        self._by_type: dict[type, list[Any]] = defaultdict(list)
        self._by_key: dict[type, dict[str, list[Any]]] = {}
        self._memos: dict[object, Any] = {}
        for event in (*events, *references):
            self._by_type[type(event)].append(event)

    def seen_from(self, source: Source) -> Review:
        """The same run, for building a fix in a file that it called."""
        if source not in self._memos:
            self._memos[source] = Review(source, self.events, self.torch_version)
        review: Review = self._memos[source]
        return review

    def of(self, event_type: type[_Event]) -> list[_Event]:
        return self._by_type[event_type]

    def applied(self, keys: tuple[str, ...]) -> list[Applied]:
        return self.keyed(Applied, keys)

    def keyed(self, event_type: type[_Event], keys: tuple[str, ...]) -> list[_Event]:
        """The events of a type with any of these op keys or, for other events, names."""
        if event_type not in self._by_key:
            index = self._by_key[event_type] = defaultdict(list)
            for event in self._by_type[event_type]:
                index[event.key if hasattr(event_type, "key") else event.name].append(event)
        return [event for key in keys for event in self._by_key[event_type].get(key, ())]

    def memo(self, build: Callable[[Review], _Result]) -> _Result:
        """An index that a rule builds once for the file."""
        if build not in self._memos:
            self._memos[build] = build(self)
        result: _Result = self._memos[build]
        return result

    def position(self, event: Event) -> int:
        return self._positions[id(event)]

    def after(self, event: Event) -> Iterator[Event]:
        """Later events of the same run: the script's, or the same entry point's."""
        events = self.events
        for index in range(self.position(event) + 1, len(events)):
            if events[index].context.entry is not event.context.entry:
                return
            yield events[index]

    def before(self, event: Event) -> Iterator[Event]:
        """Earlier events of the same run, latest first."""
        for index in range(self.position(event) - 1, -1, -1):
            if self.events[index].context.entry is not event.context.entry:
                return
            yield self.events[index]

    def users(self, origin: Origin) -> list[Origin]:
        """The steps that read the values made by `origin`."""
        return self._users.get(origin, [])

    def event_of(self, origin: Origin) -> Applied | None:
        return self._makers.get(origin)

    @cached_property
    def _positions(self) -> dict[int, int]:
        return {
            id(event.event if type(event) is OnPath else event): index
            for index, event in enumerate(self.events)
        }

    @cached_property
    def _makers(self) -> dict[Origin, Applied]:
        return {origin: event for event in self.of(Applied) for origin in origins_in(event.result)}

    @cached_property
    def _users(self) -> dict[Origin, list[Origin]]:
        pending: list[Origin] = []
        for event in self.events:
            for field in ("result", "value", "loss"):
                if (value := getattr(event, field, None)) is not None:
                    pending += origins_in(value)
        users: dict[Origin, list[Origin]] = defaultdict(list)
        seen: set[Origin] = set()
        while pending:
            origin = pending.pop()
            if origin not in seen:
                seen.add(origin)
                for value in origin.inputs:
                    if value.origin is not None:
                        users[value.origin].append(origin)
                        pending.append(value.origin)
        return users


def values_in(value: Value, depth: int = 0) -> list[Value]:
    """The value itself, or what a container holds."""
    if value.origin is not None or depth > 3:
        return [value]
    inner: tuple[Value | None, ...] = ()
    if isinstance(value, Seq):
        inner = (value.element,) if value.items is None else value.items
    elif isinstance(value, Dict):
        inner = (*value.entries.values(), value.rest)
    elif isinstance(value, OneOf):
        inner = value.options
    else:
        return [value]
    return [found for item in inner if item is not None for found in values_in(item, depth + 1)]


def origins_in(value: Value) -> list[Origin]:
    if value.origin is not None:
        return [value.origin]
    return [item.origin for item in values_in(value) if item.origin is not None]
