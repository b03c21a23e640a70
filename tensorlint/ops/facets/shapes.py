"""Shapes of results: axes, broadcasting, reduction, reshaping and joining."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence

from tensorlint.facts import shapes, sizes
from tensorlint.facts.evidence import UNRELATED_SIZES
from tensorlint.facts.failure import Failure, Fault, WrongRank
from tensorlint.facts.shapes import Axis, Gap, Shape, show
from tensorlint.facts.sizes import Size
from tensorlint.facts.tensor import Tensor
from tensorlint.facts.values import Const, Seq, Value
from tensorlint.ops.call import Call

Facet = Callable[[Call], Shape | None]


def integers(value: Value | None) -> tuple[int, ...] | None:
    """Axis numbers given as `1`, `(0, 1)` or through `*dims`; None unless all are known."""
    if isinstance(value, Const):
        return (value.value,) if type(value.value) is int else None
    if not isinstance(value, Seq) or value.items is None:
        return None
    found: list[int] = []
    for item in value.items:
        inner = integers(item)
        if inner is None:
            return None
        found += inner
    return tuple(found)


def check_axes(tensor: Tensor, dims: Iterable[int], extra: int = 0) -> None:
    """`extra` counts the axes that the op adds. torch lets a 0-dim tensor pass for 1-dim."""
    rank = tensor.rank
    if rank is not None:
        count = max(rank + extra, 1)
        for dim in dims:
            if not -count <= dim < count:
                detail = f"names axis {dim}, but the tensor has shape {show(tensor.shape)}"
                raise WrongRank(detail, tensor)


def locate(tensor: Tensor, dims: Sequence[int]) -> tuple[Shape, shapes.Strides, list[int]] | None:
    """The shape and strides with these axes spelled out, and their places in that shape."""
    check_axes(tensor, dims)
    exposed = shapes.expose(tensor.shape, tensor.strides, dims) if tensor.shape else None
    if exposed is None:
        return None
    shape, strides = exposed
    return shape, strides, [dim % len(shape) for dim in dims]


def blurred(shape: Shape, change: int = 0) -> Shape:
    """Unknown sizes, with `change` more axes than `shape`."""
    rank = shapes.rank(shape)
    return shapes.unknown() if rank is None else shapes.of_rank(max(rank + change, 0))


def resized(tensor: Tensor, dim: int | None, size: Size) -> Shape:
    """The shape with another size along one axis."""
    located = None if dim is None else locate(tensor, (dim,))
    if located is None:
        return blurred(tensor.shape)
    shape, _, (at,) = located
    return (*shape[:at], size, *shape[at + 1 :])


def reduce(tensor: Tensor, dims: Sequence[int] | None, keep: bool | None) -> Shape:
    """`dims` None means all axes."""
    rank = tensor.rank
    if keep is None:
        return shapes.unknown()
    if dims is None:
        return () if not keep else shapes.unknown() if rank is None else (1,) * rank
    located = locate(tensor, dims)
    if located is None:
        return blurred(tensor.shape)
    shape, _, places = located
    if keep:
        return tuple(1 if at in places else axis for at, axis in enumerate(shape))
    return tuple(axis for at, axis in enumerate(shape) if at not in places)


def broadcast(left: Shape, right: Shape, *operands: Tensor) -> Shape:
    """`operands` go into the failure. A symbolic size is taken not to be a stretched 1."""
    if left == right or not right:
        return left
    if not left:
        return right
    if shapes.least_rank(right) > shapes.least_rank(left):
        longer, shorter = list(right), list(left)
    else:
        longer, shorter = list(left), list(right)
    tail: list[Axis] = []
    while longer and shorter:
        if longer == shorter:
            break
        a, b = longer[-1], shorter[-1]
        if isinstance(a, Gap) and isinstance(b, Gap):
            return (*shapes.unknown(), *reversed(tail))
        if isinstance(a, Gap) or isinstance(b, Gap):
            return (*_against_gap(shorter if isinstance(a, Gap) else longer), *reversed(tail))
        if a != b and a != 1 and b != 1:
            if (why := sizes.usually_differ(a, b)) or sizes.differ(a, b):
                detail = f"cannot broadcast {show(left)} with {show(right)}"
                certain = sizes.differ(a, 1) and sizes.differ(b, 1)
                why = None if certain else why or UNRELATED_SIZES
                raise Failure(Fault.SHAPE, detail, *operands, assumed=why)
        tail.append(b if a == 1 or (isinstance(b, int) and b != 1) else a)
        del longer[-1], shorter[-1]
    return (*(longer or shorter), *reversed(tail))


def _against_gap(axes: Sequence[Axis]) -> Shape:
    at = shapes.gap_index(tuple(axes))
    known = axes if at is None else axes[at + 1 :]
    return (*shapes.unknown(), *(sizes.fresh() if axis == 1 else axis for axis in known))


def broadcast_all(tensors: Sequence[Tensor]) -> Shape:
    shape: Shape = ()
    for tensor in tensors:
        shape = broadcast(shape, tensor.shape, *tensors)
    return shape


def require_fits(source: Tensor, target: Shape, *operands: Tensor) -> None:
    """`source` must broadcast to `target` without enlarging it, as in an in-place op."""
    detail = None
    certain = True
    rank = shapes.rank(target)
    if rank is not None and shapes.least_rank(source.shape) > rank:
        detail = "has more axes"
    for have, want in zip(reversed(source.shape), reversed(target), strict=False):
        if detail or isinstance(have, Gap) or isinstance(want, Gap):
            break
        if have != 1 and sizes.differ(have, want):
            detail, certain = "differs", sizes.differ(have, 1)
    if detail:
        detail = f"cannot broadcast {show(source.shape)} into {show(target)}"
        raise Failure(
            Fault.SHAPE, detail, source, *operands, assumed=None if certain else UNRELATED_SIZES
        )


def resolve(tensor: Tensor, target: Shape) -> Shape:
    """The shape that `reshape(target)` gives: the count of elements is checked, and -1 filled."""
    inferred = target.count(-1)
    if inferred > 1:
        raise Failure(Fault.SHAPE, f"can infer only one size of {show(target)}", tensor)
    total = shapes.elements(tensor.shape)
    given = shapes.elements([axis for axis in target if axis != -1])
    if not inferred:
        may_be_empty = 0 in (total, given) and not shapes.is_concrete((total, given))
        if may_be_empty or not sizes.differ(total, given):
            return target
    elif given == 0:
        return tuple(sizes.fresh() if axis == -1 else axis for axis in target)
    elif not _leaves_remainder(total, given):
        missing = total // given
        return tuple(missing if axis == -1 else axis for axis in target)
    count = f" ({total} elements)" if isinstance(total, int) else ""
    detail = f"cannot make {show(target)} out of {show(tensor.shape)}{count}"
    raise Failure(Fault.SHAPE, detail, tensor)


def _leaves_remainder(total: Size, divisor: Size) -> bool:
    if isinstance(total, int) and isinstance(divisor, int):
        return total % divisor != 0
    if isinstance(total, int) or isinstance(divisor, int):
        return False
    if len(total.terms) != 1 or len(divisor.terms) != 1:
        return False
    (atoms, count), (same_atoms, by) = total.terms[0], divisor.terms[0]
    return atoms == same_atoms and count % by != 0


def unify(left: Shape, right: Shape) -> Shape | None:
    """What is known of two shapes that must be equal; None if they cannot be."""
    if left == right:
        return left
    rank = shapes.rank(left)
    rank = shapes.rank(right) if rank is None else rank
    if rank is None:
        ends = ((left[0], right[0]), (left[-1], right[-1]))
        for a, b in ends:
            if not isinstance(a, Gap) and not isinstance(b, Gap) and sizes.differ(a, b):
                return None
        return max(left, right, key=len)
    first, second = (shapes.with_rank(shape, None, rank) for shape in (left, right))
    if first is None or second is None:
        return None
    if shapes.rank(left) is None:
        first, second = second, first
    merged: list[Axis] = []
    for a, b in zip(first[0], second[0], strict=True):
        if sizes.differ(shapes.extent(a), shapes.extent(b)):
            return None
        merged.append(b if isinstance(b, int) else a)
    return tuple(merged)


def inserted(shape: Shape, dim: int | None, size: Size) -> Shape:
    """The shape with a new axis that ends up at `dim`, which must be in range."""
    if dim is None:
        return blurred(shape, 1)
    neighbours = () if dim in (0, -1) else (dim - 1 if dim > 0 else dim + 1,)
    exposed = shapes.expose(shape, None, neighbours)
    if exposed is None:
        return shapes.unknown()
    shape = exposed[0]
    at = dim if dim >= 0 else len(shape) + 1 + dim
    return (*shape[:at], size, *shape[at:])


def stack(tensors: Sequence[Tensor], dim: int | None, count: Size) -> Shape:
    shape = tensors[0].shape
    for tensor in tensors[1:]:
        merged = unify(shape, tensor.shape)
        if merged is None:
            detail = f"needs equal shapes, but gets {show(shape)} and {show(tensor.shape)}"
            raise Failure(Fault.SHAPE, detail, tensor, tensors[0])
        shape = merged
    if dim is not None:
        check_axes(tensors[0].but(shape=shape), (dim,), extra=1)
    return inserted(shape, dim, count)


def concatenate(tensors: Sequence[Tensor], dim: int | None) -> Shape:
    ranked = next((tensor for tensor in tensors if tensor.rank is not None), None)
    if dim is None:
        return blurred((ranked or tensors[0]).shape)
    total: Size = 0
    rest: Shape | None = None
    for tensor in tensors:
        fitted = ranked and shapes.with_rank(tensor.shape, None, len(ranked.shape))
        known = tensor.but(shape=fitted[0]) if fitted and tensor.rank is None else tensor
        others = resized(known, dim, 1)
        rest = others if rest is None else unify(rest, others)
        if not tensor.shape:
            raise Failure(Fault.SHAPE, "cannot join 0-dim tensors", tensor)
        if rest is None:
            pair = f"{show(tensors[0].shape)} and {show(tensor.shape)}"
            raise Failure(Fault.SHAPE, f"cannot join {pair} along axis {dim}", tensor, tensors[0])
        size = shapes.size_at(known.shape, dim)
        total = total + (sizes.fresh() if size is None else size)
    return resized(tensors[0].but(shape=rest), dim, total)


def matmul(left: Tensor, right: Tensor) -> Shape:
    """An operand of unknown rank is taken to be a matrix, or a stack of them."""
    if not left.shape or not right.shape:
        raise Failure(Fault.SHAPE, "needs operands with at least one axis", left, right)
    a, b = _as_matrices(left), _as_matrices(right)
    inner = b[0] if len(b) == 1 else b[-2]
    is_sure = len(b) == 1 or right.rank is not None or shapes.least_rank(right.shape) > 1
    if is_sure and sizes.differ(shapes.extent(a[-1]), shapes.extent(inner)):
        detail = f"cannot multiply {show(left.shape)} by {show(right.shape)}"
        raise Failure(Fault.SHAPE, detail, left, right)
    if len(b) == 1:
        return a[:-1]
    if len(b) == 2 and left.rank is None:
        exposed = shapes.expose(left.shape, None, (-1,))
        return (*(exposed[0] if exposed else a)[:-1], b[-1])
    if len(a) == 1:
        return (*b[:-2], b[-1])
    return (*broadcast(a[:-2], b[:-2], left, right), a[-2], b[-1])


def _as_matrices(tensor: Tensor) -> Shape:
    exposed = shapes.expose(tensor.shape, None, (-1, -2))
    return exposed[0] if exposed else (*shapes.unknown(), *shapes.of_rank(2))


def scalar(call: Call) -> Shape:
    return ()


def of_rank(count: int) -> Facet:
    return lambda call: shapes.of_rank(count)


def same_as(name: str) -> Facet:
    def facet(call: Call) -> Shape | None:
        tensor = call.tensor(name)
        return tensor.shape if tensor else None

    return facet


def same_rank(name: str, change: int = 0) -> Facet:
    def facet(call: Call) -> Shape | None:
        tensor = call.tensor(name)
        return blurred(tensor.shape, change) if tensor else None

    return facet


def given(name: str) -> Facet:
    """The sizes that a factory is given."""
    return lambda call: call.shape(name)


def broadcasted(*names: str) -> Facet:
    return lambda call: broadcast_all([t for name in names if (t := call.tensor(name))])


def reduced(name: str, over: str = "dim", keep: str = "keepdim") -> Facet:
    def facet(call: Call) -> Shape | None:
        tensor = call.tensor(name)
        if tensor is None:
            return None
        kept = call.flag(keep) if keep in call.args else False
        if call.is_none(over):
            return reduce(tensor, None, kept)
        dims = integers(call.args[over])
        if not dims:
            return blurred(tensor.shape) if kept else None
        return reduce(tensor, dims, kept)

    return facet
