"""The user's functions, classes and objects."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Mapping
from typing import Any

from tensorlint.facts.arguments import Arguments
from tensorlint.facts.evidence import Evidence
from tensorlint.facts.values import Cell, External, Unknown, Value, current
from tensorlint.ir import ClassDef, FunctionDef, Source

_PLAIN_BASES = ("builtins.", "abc.", "typing.")


class Scope:
    def __init__(self, source: Source, parent: Scope | None = None) -> None:
        self.source = source
        self.parent = parent
        self.vars: dict[str, Value] = {}

    def find(self, name: str) -> Value | None:
        """The name's value in this scope alone."""
        return self.vars.get(name)


class ModeSwitch(Value):
    """A context manager or decorator that changes some fields of `Modes`."""

    has_identity = True
    gives: Value | None = None  # to the `as` of a `with`
    inside: Mapping[Cell, Value | None] | None = None  # the heap, where it differs in the block

    def __init__(self, **changes: Any) -> None:
        self.changes: Mapping[str, Any] = changes


class Function(Value):
    has_identity = True
    owner: Class | None = None
    binding = "method"  # or "staticmethod", "classmethod", "property"
    switches: tuple[ModeSwitch, ...] = ()
    entry_switches: tuple[ModeSwitch, ...] = ()  # for its wrapper, when it runs without one
    is_context_manager = False
    is_abstract = False
    is_wrapped = False  # by a decorator out of sight, which may convert its result
    supplier: Value | None = None  # called for the argument that a decorator passes it

    def __init__(self, node: FunctionDef, scope: Scope) -> None:
        self.node = node
        self.scope = scope


class Class(Value):
    has_identity = True
    is_record = False  # a dataclass or a NamedTuple: its fields are its constructor's parameters

    def __init__(
        self, node: ClassDef, members: Scope, find_bases: Callable[[], list[Value]]
    ) -> None:
        self.node = node
        self.members = members
        self.slots: dict[str, Cell] = {}  # attributes that are assigned outside its body
        self.enumerated: dict[Hashable, Value] = {}  # an enum's members, each made once
        self._find_bases = find_bases  # deferred: a base may be in a file that is never needed
        self._lineage: tuple[Value, ...] | None = None

    @property
    def mro(self) -> tuple[Value, ...]:
        """This class and its ancestors: `Class`, `External` or `Unknown`."""
        if self._lineage is None:
            self._lineage = (self,)  # ends a cycle of bases
            found: list[Value] = [self]
            for base in self._find_bases():
                found.extend(base.mro if isinstance(base, Class) else (base,))
            # Keeping the last of each repeat puts a shared ancestor after all its heirs.
            by_key = {_key(entry): entry for entry in reversed(found) if entry is not self}
            self._lineage = (self, *reversed(by_key.values()))
        return self._lineage

    def member(self, name: str) -> Value | None:
        for entry in self.mro:
            if isinstance(entry, Class):
                cell = entry.slots.get(name)
                if (found := (cell and cell.value) or entry.members.find(name)) is not None:
                    return found
        return None

    @property
    def unseen_bases(self) -> list[str]:
        """The names of the ancestors that cannot be read, and may be anything."""
        names = (getattr(entry, "name", "") for entry in self.mro if not isinstance(entry, Class))
        return [name for name in names if not name.startswith(_PLAIN_BASES)]

    @property
    def library_bases(self) -> list[str]:
        return [entry.name for entry in self.mro if isinstance(entry, External)]


def _key(entry: Value) -> object:
    return entry.name if isinstance(entry, External) else entry


INITIALISED = "<initialised>"  # the slot that is set once `nn.Module.__init__` has run


class Instance(Value):
    """An object of a user's class, of a library class with state, or of both."""

    has_identity = True
    is_module = False
    is_generic = False  # built from unknown arguments, because no caller is in sight
    assumed: Evidence | None = None  # set if a caller or an option may put another in its place
    part_of: Instance | None = None  # set if it stands for any module inside that one
    recipe: Hashable = None  # equal for objects that were built alike

    def __init__(self, cls: Class | None, library: str = "") -> None:
        self.cls = cls
        self.library = library  # the nearest library class that is modelled
        self.slots: dict[str, Cell] = {}
        self.unknowns: dict[str, Unknown] = {}  # so that `self.x` read twice is one unknown

    def get(self, name: str) -> Value | None:
        cell = self.slots.get(name)
        return None if cell is None or cell.value is None else current(cell.value)

    @property
    def is_initialised(self) -> bool:
        return self.get(INITIALISED) is not None

    @property
    def class_name(self) -> str:
        return self.cls.node.name if self.cls else self.library.rpartition(".")[2]


class Partial(Value):
    """A callable with some arguments given: a bound method, or `functools.partial`."""

    has_identity = True

    def __init__(self, callee: Value, arguments: Arguments) -> None:
        self.callee = callee
        self.arguments = arguments


def bound(callee: Value, receiver: Value) -> Partial:
    return Partial(callee, Arguments((receiver,)))


class Super(Value):
    def __init__(self, after: Class, receiver: Value) -> None:
        self.after = after
        self.receiver = receiver


class ProjectModule(Value):
    has_identity = True

    def __init__(self, source: Source) -> None:
        self.source = source


class Chosen(Value):
    """A class, function or module that an option picked among others."""

    has_identity = True

    def __init__(self, value: Value, evidence: Evidence) -> None:
        self.value = value
        self.evidence = evidence


class Registry(Value):
    """What a global usually is, if decorators in any file may put classes into it."""

    def __init__(self, source: Source, name: str) -> None:
        self.source = source
        self.name = name
