"""The objects that are alive, and which module holds each weight.

A census visits the whole heap, so it is taken only when there is something to report.
"""

from __future__ import annotations

import gc
from collections.abc import Iterator
from functools import partial
from itertools import chain, compress, tee
from operator import methodcaller
from typing import NamedTuple, TypeVar

from torch import Tensor, nn

_Kind = TypeVar("_Kind")
_REGISTERS = ("_parameters", "_modules")


def alive(kind: type[_Kind]) -> list[_Kind]:
    # Within one call of `list`: another thread must not run while its half-built tuples are held.
    objects, same = tee(chain.from_iterable(map(methodcaller("__call__"), [gc.get_objects])))
    return list(compress(objects, map(partial(type.__subclasscheck__, kind), map(type, same))))


class Home(NamedTuple):
    root: nn.Module | None
    path: str
    plain: str | None  # the container on the way that hides it from `parameters()`

    def __str__(self) -> str:
        return "a weight" if self.root is None else f"`{self.path}`"


class Homes:
    def __init__(self) -> None:
        self._holders: dict[int, tuple[nn.Module, str, str | None]] = {}
        modules = alive(nn.Module)
        for module in modules:
            for name, value in list(vars(module).items()):
                if name not in _REGISTERS and not _hides_a_model(value):
                    for key, member in _members(value):
                        self._holders[id(member)] = module, name + key, name
        for module in modules:
            for register in _REGISTERS:
                members = vars(module).get(register)
                for name, member in members.items() if isinstance(members, dict) else ():
                    self._holders[id(member)] = module, name, None

    def of(self, weight: Tensor) -> Home:
        root, plain, key = None, None, id(weight)
        names: dict[int, str] = {}
        while key in self._holders and key not in names:
            root, names[key], container = self._holders[key]
            plain, key = plain or container, id(root)
        return Home(root, ".".join([type(root).__name__, *reversed(names.values())]), plain)


def _hides_a_model(value: object) -> bool:
    """`self.critic = [critic]` is the usual way to keep a model out of `parameters()`."""
    members = value if type(value) is list or type(value) is tuple else ()
    return len(members) == 1 and any(m._modules for m in members if issubclass(type(m), nn.Module))


def _members(value: object, depth: int = 2) -> Iterator[tuple[str, object]]:
    if depth and type(value) in (list, tuple, dict) and isinstance(value, (list, tuple, dict)):
        for key, item in list(value.items() if isinstance(value, dict) else enumerate(value)):
            if issubclass(type(item), (nn.Module, nn.Parameter)):
                yield f"[{key!r}]", item
            else:
                yield from (
                    (f"[{key!r}]{rest}", inner) for rest, inner in _members(item, depth - 1)
                )
