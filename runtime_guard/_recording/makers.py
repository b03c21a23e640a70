"""Which of the project's code made a value, where only the running program can tell."""

from __future__ import annotations

import functools
import inspect
import sys
import types
import weakref
from collections.abc import Iterable, Iterator
from contextlib import ExitStack
from itertools import islice
from typing import Any

from runtime_guard._core.signals import tolerating
from runtime_guard._hooks.wrapping import wrap
from runtime_guard._recording.describing import once_for_each_class
from runtime_guard._recording.spool import Spool

_MOST_PARTS = 200  # of a data set: its transforms and the data sets that it wraps
_MOST_ITEMS = 16


class Makers:
    def __init__(self, spool: Spool) -> None:
        self._spool = spool
        self._of_class = once_for_each_class(self._definitions)
        self._made_at: dict[int, str] = {}  # for each living data set, the key of its probe
        self.deliveries = 0
        self.of_batch: frozenset[str] = frozenset()  # the latest that a loader gave
        self.waiting: set[tuple[int, int]] = set()  # the frames that asked for it, and where

    def watch_loaders(self, undo: ExitStack) -> None:
        loaders = sys.modules["torch.utils.data.dataloader"]
        wrap(undo, loaders._BaseDataLoaderIter, "__init__", self._start_loading)
        wrap(undo, loaders._BaseDataLoaderIter, "__next__", self._deliver)

    def of(self, maker: Any) -> set[str]:
        """The definition of a function, or those of an object's classes."""
        while type(maker) is functools.partial:
            maker = maker.func
        if type(maker) is types.MethodType:
            maker = maker.__func__
        if type(maker) is types.FunctionType:
            maker = inspect.unwrap(maker, stop=_wraps_no_function)
            return self._own([(maker.__code__.co_filename, maker.__qualname__)])
        return set(self._of_class(maker if isinstance(maker, type) else type(maker)))

    def _definitions(self, cls: type) -> set[str]:
        modules = ((sys.modules.get(each.__module__), each.__qualname__) for each in cls.__mro__)
        return self._own((vars(module).get("__file__"), name) for module, name in modules if module)

    def _own(self, places: Iterable[tuple[object, str]]) -> set[str]:
        own = ((self._spool.own_path(file), name.partition(".<")[0]) for file, name in places)
        return {f"{path}:{name}" for path, name in own if path}

    def note_made(self, value: object, key: str) -> None:
        base = getattr(sys.modules.get("torch.utils.data"), "Dataset", None)
        is_dataset = base and (issubclass(type(value), base) or _is_own_collection(self, value))
        if is_dataset and id(value) not in self._made_at:
            with tolerating(TypeError):
                weakref.finalize(value, self._made_at.pop, id(value), None)
                self._made_at[id(value)] = key

    def _start_loading(self, construct: Any, iterator: Any, args: Any, kwargs: Any) -> None:
        """Before the workers are forked, which need it for `collate_fn`."""
        with tolerating(Exception):
            loader = [*args, *kwargs.values()][0]
            found: set[str] = set()
            sizes = [loader.batch_size] if loader.batch_size else []
            for part in _parts_of(loader.dataset, loader.collate_fn):
                if type(part) is int:
                    sizes += [part] * (part > 4)
                else:
                    found |= self.of(part) | {*filter(None, [self._made_at.get(id(part))])}
            self.of_batch = iterator._tensorlint_makers = frozenset(found)
            self._spool.add(examples=sizes)
        construct(*args, **kwargs)

    def _deliver(self, fetch: Any, iterator: Any, args: Any, kwargs: Any) -> Any:
        batch = fetch(*args, **kwargs)
        self.deliveries += 1
        self.of_batch = getattr(iterator, "_tensorlint_makers", self.of_batch)
        waiting = set()
        frame: types.FrameType | None = sys._getframe()
        while frame is not None:
            waiting.add((id(frame), frame.f_lasti))
            frame = frame.f_back
        self.waiting = waiting
        return batch


def _wraps_no_function(wrapper: Any) -> bool:
    return type(wrapper.__wrapped__) is not types.FunctionType


def _is_own_collection(makers: Makers, value: object) -> bool:
    return hasattr(type(value), "__getitem__") and bool(makers.of(value))


def _parts_of(*roots: object) -> Iterator[object]:
    """Their attributes, and so on. Numbers in a list or a dict are data, not settings."""
    pending, seen = list(roots), set(map(id, roots))
    for part in islice(pending, _MOST_PARTS):
        yield part
        inner: list[Any] = []
        if type(part) is functools.partial:
            inner = [*part.args, *part.keywords.values()]
        elif type(part) in (list, tuple):
            inner = [item for item in islice(part, _MOST_ITEMS) if type(item) not in (int, str)]  # type: ignore[call-overload]
        elif not isinstance(part, type | types.ModuleType | types.FunctionType):
            with tolerating(AttributeError):
                inner = [*object.__getattribute__(part, "__dict__").values()][: 4 * _MOST_ITEMS]
        pending += [item for item in inner if id(item) not in seen]
        seen.update(map(id, inner))
