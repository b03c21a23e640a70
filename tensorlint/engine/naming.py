"""One description of a value that is true of all the calls in which it was seen."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from functools import reduce

from tensorlint import ir
from tensorlint.engine.vocabulary import Vocabulary
from tensorlint.facts import notation, shapes, sizes
from tensorlint.facts.join import element_of, join_facts
from tensorlint.facts.shapes import CONTIGUOUS, Gap, Shape
from tensorlint.facts.tensor import Tensor
from tensorlint.facts.values import OneOf, Seq, ShapeValue, Unknown, Value
from tensorlint.interpreter.revealing.calls import Sighting, Surroundings
from tensorlint.interpreter.revealing.run import Revealing

_ANY = "..."
_DEEPEST = 2

Spelled = list[str]  # a text for each axis


class Naming:
    """Gives values whose sizes print as the author would write them. They serve no other end."""

    def __init__(self, run: Revealing) -> None:
        self._sightings = run.sightings
        self._source = run.source
        self._partly_followed = run.partly_followed
        self._formulas = sizes.formulas()
        self._vocabularies: dict[Surroundings, Vocabulary] = {}

    def seen(self, node: ir.Node) -> tuple[list[Sighting], list[Sighting]]:
        """In the calls that the file makes, and with the function on its own."""
        sightings = [each for each in self._sightings[node] if each.around.call.counts]
        alone = [each for each in sightings if each.around.call.is_alone]
        called = [each for each in sightings if not each.around.call.is_alone]
        if any(self._is_partial(each.around) for each in called):
            return [], alone
        return called, alone

    def named(self, node: ir.Node) -> Value:
        called, alone = self.seen(node)
        if not called and not alone:
            return Unknown("some calls of this function are not followed")
        return self._named(called, alone, self._source.text_of(node), 0)

    def _is_partial(self, around: Surroundings | None) -> bool:
        while around is not None and (function := around.call.function) is not None:
            if function.node in self._partly_followed and not around.call.is_alone:
                return True
            around = around.call.caller
        return False

    def _named(
        self, called: list[Sighting], alone: list[Sighting], subject: str, depth: int
    ) -> Value:
        joined = reduce(join_facts, (each.value for each in called or alone))
        if isinstance(joined, Unknown) and called and alone:
            general = self._named([], alone, subject, depth)
            return joined if isinstance(general, Unknown) else general
        if isinstance(joined, Tensor | ShapeValue):
            shape = _as_shape(self._axes(called, alone, subject))
            if isinstance(joined, ShapeValue):
                return ShapeValue(shape)
            return joined.but(shape=shape, strides=self._strides(joined, called, alone, shape))
        if not isinstance(joined, Seq | OneOf):
            return joined

        def part(index: int | None) -> Value:
            inner = [[_part(each, index) for each in group] for group in (called, alone)]
            sides = [[each for each in group if each is not None] for group in inner]
            if depth >= _DEEPEST or not any(sides):
                return Unknown("a part")
            return self._named(sides[0], sides[1], subject, depth + 1)

        if isinstance(joined, OneOf):
            holds_data = isinstance(joined.options[-1], Tensor | Seq | ShapeValue)
            return OneOf((*joined.options[:-1], part(None))) if holds_data else joined
        if joined.items is None:
            return Seq(joined.type, None, joined.element and part(None))
        return Seq(joined.type, tuple(map(part, range(len(joined.items)))))

    def _axes(self, called: list[Sighting], alone: list[Sighting], subject: str) -> Spelled:
        """On its own a function tells `C` from `n_embd`, which its callers may make equal."""
        general = self._common(alone, subject)
        if not called:
            return general
        particular = self._common(called, subject)
        if _ANY in particular and _ANY not in general:
            return general
        if _ANY in general and (_ANY in particular or len(general) - 1 > len(particular)):
            return max(particular, general, key=len) if _ANY in particular else particular
        if _ANY in general:
            at = general.index(_ANY)
            general[at : at + 1] = [notation.UNKNOWN] * (len(particular) - len(general) + 1)
        if len(general) != len(particular):
            return particular
        pairs = zip(general, particular, strict=True)
        is_script = all(each.around.call.entry is None for each in called)
        return [min(pair, key=lambda text: _vagueness(text, is_script)) for pair in pairs]

    def _common(self, sightings: list[Sighting], subject: str) -> Spelled:
        each = [(_shape(seen.value), self._vocabulary(seen.around)) for seen in sightings]
        each = list(dict.fromkeys(each))
        if not each:
            return [_ANY]

        def axis(index: int) -> str:
            def ways(shape: Shape, names: Vocabulary) -> Iterator[str]:
                return names.spellings(shapes.extent(shape[index]), subject)

            shared = (t for t in ways(*each[0]) if all(t in ways(*other) for other in each[1:]))
            return next(shared, notation.UNKNOWN)

        ranks = {shapes.rank(shape) for shape, _ in each}
        if len(ranks) == 1 and None not in ranks:
            return [*map(axis, range(len(each[0][0])))]
        back = min(_known_run(shape[::-1]) for shape, _ in each)
        front = min(min(_known_run(shape), shapes.least_rank(shape) - back) for shape, _ in each)
        return [*map(axis, range(front)), _ANY, *map(axis, range(-back, 0))]

    def _strides(
        self, joined: Tensor, called: list[Sighting], alone: list[Sighting], shape: Shape
    ) -> shapes.Strides:
        if not isinstance(joined.strides, tuple):
            return joined.strides
        if joined.strides == shapes.contiguous_strides(joined.shape):
            return CONTIGUOUS
        each = []
        for value, around in called or alone:
            steps = (
                shapes.explicit(value.shape, value.strides) if isinstance(value, Tensor) else None
            )
            each.append(Sighting(ShapeValue(steps or shapes.unknown()), around))
        spelled = self._common(each, "")
        if _ANY in spelled or len(spelled) != len(shape):
            return None
        order = shapes.memory_order(joined.shape, joined.strides)
        if order is not None and shapes.rank(shape) is not None and not shapes.is_concrete(shape):
            return shapes.strides_in_order(shape, order)
        return shapes.ranked(_as_shape(spelled))

    def _vocabulary(self, around: Surroundings) -> Vocabulary:
        if around not in self._vocabularies:
            caller = self._vocabulary(around.call.caller) if around.call.caller else None
            self._vocabularies[around] = Vocabulary(around, caller, self._formulas)
        return self._vocabularies[around]


def _vagueness(text: str, is_script: bool) -> int:
    """A script's numbers are the real ones. Those of another function are one case of many."""
    if text.isdecimal():
        return 0 if is_script else 3
    return 4 if text == notation.UNKNOWN else 2 if "." in text else 1


def _shape(value: Value) -> Shape:
    return value.shape if isinstance(value, Tensor | ShapeValue) else (Gap(""),)


def _known_run(shape: Sequence[shapes.Axis]) -> int:
    at = shapes.gap_index(tuple(shape))
    return len(shape) if at is None else at


def _part(sighting: Sighting, index: int | None) -> Sighting | None:
    """An item, or with no index what stands for any item, or an optional value when present."""
    value = sighting.value
    part: Value | None = value
    if isinstance(value, OneOf):
        part = value.options[-1]
    elif isinstance(value, Seq):
        items = value.items or ()
        part = items[index] if index is not None and index < len(items) else element_of(value)
    elif getattr(value, "value", 0) is None:
        part = None
    return Sighting(part, sighting.around) if part else None


def _as_shape(spelled: Spelled) -> Shape:
    return tuple(
        Gap("") if text == _ANY else int(text) if text.isdecimal() else sizes.written(text)
        for text in spelled
    )
