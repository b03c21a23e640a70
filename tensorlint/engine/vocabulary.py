"""The names that sizes have at one point of one call."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from functools import cached_property
from typing import Any

from tensorlint.engine.spelling import Names, Speller
from tensorlint.facts import shapes, sizes
from tensorlint.facts.objects import Instance
from tensorlint.facts.sizes import Formulas, Size
from tensorlint.facts.tensor import Tensor
from tensorlint.facts.values import Const, Dict, OneOf, Scalar, Unknown, Value
from tensorlint.interpreter.revealing.calls import Surroundings, Variables

_GAP_AXES = (*range(6), *range(-1, -5, -1))  # those that get a name where the rank is unknown


class Vocabulary:
    """A name means the first of: a variable, an attribute of `self`, a variable of its
    constructor, a field of one of those, an axis of an einops pattern, the same in the caller.
    """

    def __init__(self, around: Surroundings, caller: Vocabulary | None, formulas: Formulas) -> None:
        self._around = around
        self._caller = caller
        self._formulas = formulas
        self._by_any: dict[str, Speller] = {}

    @cached_property
    def own(self) -> Names:
        call = self._around.call
        holders = (self._around.variables, call.attributes, call.built_with)
        names: dict[str, Size | None] = {}
        for variables in holders:
            for name, value in variables.items():
                names.setdefault(name, _size(value))
        for name, value in call.attributes.items():
            if name in self._around.variables and names[name] != _size(value):
                names[f"self.{name}"] = _size(value)
        fields: dict[str, Size | None] = {}
        for name, size in (f for each in holders for v in each.values() for f in _fields(v)):
            fields[name] = size if fields.get(name, size) == size else None
        for name, known in (*fields.items(), *self._around.patterns.items()):
            names.setdefault(name, known)
        return {name: size for name, size in names.items() if name.strip("_") and name[0] != "<"}

    @cached_property
    def inherited(self) -> Names:
        """With the callers' names, where the function has no other use for them."""
        if self._caller is None:
            return self.own
        function = self._around.call.function
        used = function.node.mentions if function else ()
        names = dict(self.own)
        for name, size in self._caller.inherited.items():
            names.setdefault(name, None if name in used or "." in name else size)
        return names

    def spellings(self, size: Size, subject: str) -> Iterator[str]:
        """Best first. `subject` is what has the size, so its own axes would say nothing."""
        if isinstance(size, int):
            yield str(size)
        elif len(keys := sizes.keys_of(size)) == 1 and keys[0].isidentifier():
            yield from Speller({}, {}).spellings(size)
        yield from self._by_own.spellings(size)
        yield from self._by_inherited.spellings(size)
        yield from self._by_arguments.spellings(size)
        if subject not in self._by_any:
            call = self._around.call
            variables = self._around.variables.items()
            tensors = {name: value for name, value in variables if name not in call.arguments}
            tensors |= {f"self.{name}": value for name, value in call.attributes.items()}
            tensors.pop(subject, None)
            names = {**self.inherited, **dict(_axes(call.arguments)), **dict(_axes(tensors))}
            self._by_any[subject] = Speller(names, self._formulas)
        yield from self._by_any[subject].spellings(size)

    @cached_property
    def _by_own(self) -> Speller:
        return Speller(self.own, self._formulas)

    @cached_property
    def _by_inherited(self) -> Speller:
        return Speller(self.inherited, self._formulas)

    @cached_property
    def _by_arguments(self) -> Speller:
        return Speller({**self.own, **dict(_axes(self._around.call.arguments))}, self._formulas)


def _size(value: Value) -> Size | None:
    if isinstance(value, Const):
        return value.value if type(value.value) is int else None
    if isinstance(value, Scalar):
        return value.size if value.type == "int" else None
    return value.if_integer if isinstance(value, Unknown) else None


def _fields(value: Value) -> Iterator[tuple[str, Size]]:
    """The sizes in a configuration."""
    fields: Mapping[Any, Value | None] = {}
    if isinstance(value, Unknown):
        fields = {key.strip("[]"): cell.first for key, cell in (value.attributes or {}).items()}
    elif isinstance(value, Instance) and not value.is_module:
        fields = {**value.unknowns, **{name: value.get(name) for name in value.slots}}
    elif isinstance(value, Dict):
        fields = value.entries
    for name, field in fields.items():
        if isinstance(name, str) and name.isidentifier() and name != "None" and field is not None:
            if (size := _size(field)) is not None:
                yield name, size


def _axes(variables: Variables) -> Iterator[tuple[str, Size]]:
    for name, value in variables.items():
        value = value.options[-1] if isinstance(value, OneOf) else value
        tensor = value.if_tensor if isinstance(value, Unknown) else value
        if isinstance(tensor, Tensor) and name.strip("_") and "<" not in name:
            for index in _GAP_AXES if tensor.rank is None else range(tensor.rank):
                if (size := shapes.size_at(tensor.shape, index)) is not None:
                    yield f"{name}.{index}", size
