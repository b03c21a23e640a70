"""What a value is on single paths, beside the facts that hold on all of them.

    x = torch.zeros(3)
    if precise:
        x = x.double()

Afterwards `x` has no known dtype, and two alternatives: float64 if `precise`, float32 if not. Each
is true whenever its condition is. They need not cover every path, so any can be dropped.
"""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterable, Sequence

from tensorlint.facts import predicates, shapes
from tensorlint.facts.dtypes import FLOAT32
from tensorlint.facts.predicates import Condition, Path
from tensorlint.facts.tensor import Assumed, Kind, Tensor, latent_tensor
from tensorlint.facts.values import Const, Role, Scalar, Unknown, Value

MOST_ALTERNATIVES = 4
_LONGEST_CONDITION = 6

Alternative = tuple[Condition, Value]


def on_path(value: Value, path: Path) -> Value:
    """The alternative that the path is sure to meet, if there is one."""
    for condition, alternative in reversed(value.alternatives):
        if predicates.implies(path, condition):
            return alternative
    return value


def conditions_of(values: Iterable[Value]) -> list[Condition]:
    distinct: dict[Hashable, Condition] = {}
    for value in values:
        for condition, _ in value.alternatives:
            distinct.setdefault(predicates.key_of(condition), condition)
    return list(distinct.values())


def cases_of(
    value: Value, ask: Callable[[Value], bool | None]
) -> tuple[tuple[Condition, bool], ...]:
    """The answer to a question on each path whose alternative gives one."""
    if not value.alternatives:
        return ()
    answers = ((condition, ask(alternative)) for condition, alternative in value.alternatives)
    return tuple((condition, answer) for condition, answer in answers if answer is not None)


def keep(general: Value, candidates: Sequence[Alternative]) -> None:
    """Give `general`, which must be fresh, those that say more than it does, simplest first."""
    kept: list[Alternative] = []
    for condition, value in sorted(candidates, key=lambda candidate: len(candidate[0])):
        if len(kept) == MOST_ALTERNATIVES or len(condition) > _LONGEST_CONDITION:
            break
        if isinstance(general, Tensor):
            if isinstance(value, Unknown) and value.role is not Role.FOREIGN:
                value = latent_tensor(value)
            if isinstance(value, Tensor) and _says_more(value, general):
                kept.append((condition, _in_sizes_of(general, value)))
        elif isinstance(value, Tensor):
            kept.append((condition, value.but(alternatives=()) if value.alternatives else value))
        elif isinstance(value, Const) or not isinstance(value, (Unknown, Scalar)):
            kept.append((condition, value))
    general.alternatives = tuple(kept)


def _says_more(one: Tensor, general: Tensor) -> bool:
    """Whether it has a fact that could make an op fail, and that the join lost."""
    if one.is_parameter and not general.is_parameter:
        return False  # it would miss the moves of its module
    if one.device is not None and general.device is None:
        return True
    if one.dtype is not None and general.dtype is None:
        if one.dtype is not FLOAT32 or not one.assumed & Assumed.DTYPE:
            return True
    if one.grad and not general.grad:
        return True
    if type(one.strides) is tuple and general.strides is None and one.kind is not Kind.NUMPY:
        return one.strides != shapes.contiguous_strides(one.shape)
    if one.shape is general.shape or one.has_assumed_shape:
        return False
    is_ranked = one.rank is not None and general.rank is None
    return is_ranked or _known_sizes(one) > _known_sizes(general)


def _known_sizes(tensor: Tensor) -> int:
    return sum(type(size) is int for size in tensor.shape)


def _in_sizes_of(general: Tensor, one: Tensor) -> Tensor:
    """Later code reads sizes from `general`, and they must not seem unrelated to this one's."""
    shape, strides = one.shape, one.strides
    if shape != general.shape and one.rank is not None and one.rank == general.rank:
        shape = tuple(a if type(a) is int else b for a, b in zip(shape, general.shape, strict=True))
        if type(strides) is tuple:
            order = shapes.memory_order(one.shape, strides)
            if order is None:
                shape = one.shape
            else:
                strides = shapes.strides_in_order(shape, order)
    return one.but(shape=shape, strides=strides)
