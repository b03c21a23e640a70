"""What the lineage shows about the sizes of values, beyond their bounds."""

from __future__ import annotations

from tensorlint.facts.lineage import JOIN, Origin
from tensorlint.facts.values import Value
from tensorlint.rules._queries.lineage import ancestors, producer

_UPPER = frozenset({"max", "amax", "maximum", "dilate"})
_LOWER = frozenset({"min", "amin", "minimum", "erode"})
_SHRINKING = frozenset(
    {"item", "floordiv", "remainder", "mod", "bitwise_and", "and", "bitwise_right_shift", "rshift"}
)
_MASKING = frozenset({"mul", "bitwise_and", "and", "where"})
_DEEPEST = 2


def is_at_least(left: Value, right: Value, depth: int = 0) -> bool:
    """Whether no element of `left` is below `right`'s, for values that are not negative."""
    if left is right or (left.cell is not None and left.cell is right.cell):
        return depth > 0  # as the operands themselves, they are two items of one list
    if depth > _DEEPEST:
        return False
    a, b = left.origin, right.origin
    pairs: list[tuple[Value, Value]] = []
    if a is not None and _is_one_of(a, _UPPER):
        pairs += ((source, right) for source in a.inputs)
    if b is not None and _is_one_of(b, _LOWER):
        pairs += ((left, source) for source in b.inputs)
    if b is not None and _is_one_of(b, _SHRINKING):
        pairs += ((left, source) for source in b.inputs[:1])
    return any(is_at_least(*pair, depth + 1) for pair in pairs)


def is_masked(value: Value | None) -> bool:
    """A part of a blend, such as `image * mask`, which is zero wherever the other parts are not."""
    maker = producer(value, frozenset({"cast"})) if value is not None else None
    return maker is not None and _is_one_of(maker, _MASKING)


def starts_as_zeros(value: Value) -> bool:
    """A zeroed buffer, or a part of one, whatever has been added to it since."""
    earlier = ancestors(value, lambda origin: origin.op in ("getitem", "setitem", "add", JOIN))
    return any(each.origin and each.origin.op.startswith("zeros") for each in earlier)


def _is_one_of(origin: Origin, ops: frozenset[str]) -> bool:
    return origin.op in ops or origin.name.rpartition(".")[2] in ops
