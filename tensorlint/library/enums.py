"""The members of an `enum.Enum`, as far as tests can tell them apart."""

from __future__ import annotations

from tensorlint.facts.objects import Class
from tensorlint.facts.values import Const, Handle, Value

_MEMBER = "enum.Enum"
_PLAIN_BASES = frozenset({_MEMBER, "builtins.object"})


def is_enum(cls: Class) -> bool:
    return any(base.startswith("enum.") for base in cls.library_bases)


def member(cls: Class, name: str, written: Value) -> Value | None:
    if not _PLAIN_BASES.issuperset(cls.library_bases):
        return written if isinstance(written, Const) else None  # it is also an `int` or a `str`
    if isinstance(written, Const):  # two names for one value are one member
        return cls.enumerated.setdefault((written.value,), Handle(_MEMBER, {"value": written}))
    return cls.enumerated.setdefault(name, Handle(_MEMBER, {"name": Const(name)}))


def is_member(value: Value) -> bool:
    return isinstance(value, Handle) and value.type == _MEMBER
