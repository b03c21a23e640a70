"""Joining the values that paths bring to one point, and remembering which path brought which."""

from __future__ import annotations

from collections.abc import Sequence
from copy import copy
from functools import reduce
from itertools import permutations

from tensorlint.facts import predicates
from tensorlint.facts.alternatives import Alternative, conditions_of, keep, on_path
from tensorlint.facts.evidence import Basis, Evidence
from tensorlint.facts.join import join, join_facts
from tensorlint.facts.options import as_configured
from tensorlint.facts.predicates import Condition, Question
from tensorlint.facts.tensor import Assumed, Kind, Tensor
from tensorlint.facts.values import NONE, Const, Dict, OneOf, Scalar, Seq, Unknown, Value, current

_DEEPEST = 2
_EVERY_FACET = Assumed.KIND | Assumed.DTYPE | Assumed.SHAPE | Assumed.LAYOUT
_NONE = frozenset({None})


def meet(sides: Sequence[Alternative]) -> Value:
    """A plain join, unless every path has a condition of its own."""
    conditions, values = zip(*sides, strict=True)
    joined: Value = reduce(join, values)
    if defied := [why for condition in conditions for why in predicates.defied_by(condition)]:
        kept = [value for condition, value in sides if not predicates.defied_by(condition)]
        if len(kept) == 1 and not any(joined is value for value in values):
            if (usual := as_configured(joined, kept[0], values, defied[0])) is not None:
                return usual
    if not all(conditions) or all(map(_is_vague, values)):
        return joined
    if type(joined) is Unknown and (array := _converted(sides)) is not None:
        return array
    if type(joined) is Unknown and joined in values and _is_made_optional(joined, sides):
        joined = copy(joined)
        joined.cell = joined.predicate = None
    _remember(joined, sides, 0)
    return joined


def _is_vague(value: Value) -> bool:
    """Knowing which of such values a path brings would decide no test and fail no op."""
    if isinstance(value, Const):
        return type(value.value) in (int, float)
    return isinstance(value, (Unknown, Scalar)) and not value.alternatives


def _converted(sides: Sequence[Alternative]) -> Tensor | None:
    """After `if isinstance(image, str): image = read(image)`, the rest is written for that."""
    for (condition, made), (_, given) in permutations(sides) if len(sides) == 2 else ():
        if isinstance(made, Tensor) and made.kind is Kind.NUMPY and isinstance(given, Unknown):
            for predicate, site, *_ in condition:
                if predicate.question.subject is given.first_version:
                    taken = Evidence(Basis.ONE_PATH, "it is as this test's arm leaves it", site)
                    return made.but(base=None, assumed=made.assumed | taken.of(_EVERY_FACET))
    return None


def _is_made_optional(unknown: Unknown, sides: Sequence[Alternative]) -> bool:
    """`x if flag else None` is another value than `x`; `x if x is not None else None` is not."""
    question = Question(unknown.first_version, _NONE)
    return any(
        value is NONE and question not in predicates.as_path(condition)
        for condition, value in sides
    )


def _remember(joined: Value, sides: Sequence[Alternative], depth: int) -> None:
    for _, value in sides:
        if value is joined:
            return
    if isinstance(joined, (Tensor, Unknown, Scalar, OneOf)):
        earlier = conditions_of(value for _, value in sides) if isinstance(joined, Tensor) else []
        found = [each for condition in earlier for each in _given(condition, sides)]
        for condition, value in sides:
            found += _on_side(condition, value)
        keep(joined, list({predicates.key_of(each[0]): each for each in found}.values()))
    if depth < _DEEPEST and isinstance(joined, (Seq, Dict, OneOf)):
        inside = [(condition, _parts(value)) for condition, value in sides]
        for key, part in _parts(joined).items():
            if sum(key in parts for _, parts in inside) > 1:
                _remember(part, [(c, parts[key]) for c, parts in inside if key in parts], depth + 1)


def _given(condition: Condition, sides: Sequence[Alternative]) -> list[Alternative]:
    """The join of the sides that an earlier condition leaves open."""
    paths = ((predicates.supposing(predicates.as_path(own), condition), v) for own, v in sides)
    values = [on_path(value, path) for path, value in paths if path is not None]
    return [(condition, reduce(join_facts, values))] if values else []


def _on_side(condition: Condition, value: Value) -> list[Alternative]:
    """Tests within the side add to its condition. Earlier ones may depend on it, so they do not."""
    if not value.alternatives:
        return [(condition, value)]
    path, start = predicates.as_path(condition), min(taken.time for taken in condition)
    chosen = on_path(value, path)
    nested = [
        ((*condition, *inner), alternative)
        for inner, alternative in value.alternatives
        if all(taken.time > start for taken in inner)
    ]
    return [(condition, chosen), *nested]


def _parts(value: Value) -> dict[object, Value]:
    if isinstance(value, Seq):
        if value.items is None:
            return {}
        return {(at, value.length): current(item) for at, item in enumerate(value.items)}
    if isinstance(value, Dict):
        return {(key,): current(entry) for key, entry in value.entries.items()}
    held = current(value.options[-1]) if isinstance(value, OneOf) else value  # None comes first
    return {None: held} if isinstance(held, Tensor) else {}
