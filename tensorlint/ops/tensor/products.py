"""Matrix products and `einsum`."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable

from tensorlint.facts import shapes, sizes
from tensorlint.facts.devices import ANY_GPU, Device
from tensorlint.facts.evidence import UNRELATED_SIZES, usually
from tensorlint.facts.failure import Failure, Fault
from tensorlint.facts.shapes import CONTIGUOUS, Axis, Gap, Shape, Strides, show
from tensorlint.facts.sizes import Size
from tensorlint.facts.tensor import Assumed, Kind, Tensor
from tensorlint.facts.values import Seq, Unknown, Value
from tensorlint.ops.call import Call, as_tensor
from tensorlint.ops.facets import devices, dtypes, layouts, views
from tensorlint.ops.facets import shapes as shaping
from tensorlint.ops.model import Op
from tensorlint.ops.tensor._elementwise import through_numpy
from tensorlint.ops.tensor._rows import both, function, method

_ELLIPSIS = "."


def _product(call: Call, left: Tensor, right: Tensor, *more: Tensor | None) -> Tensor:
    device = devices.common("matmul", (left, right, *more))
    dtype = dtypes.require_same((left, right, *more), call.modes, autocast=True)
    if device is not None and device.type in ("cuda", ANY_GPU):
        _require_float_on_gpu(left, right, device)
    return Tensor(Kind.TORCH, dtype, device, None, shaping.matmul(left, right), CONTIGUOUS)


def _require_float_on_gpu(left: Tensor, right: Tensor, device: Device) -> None:
    if left.dtype is right.dtype and left.dtype is not None and not left.dtype.carries_grad:
        detail = f"cannot multiply {left.dtype} matrices on {device}"
        raise Failure(Fault.DTYPE, detail, left, assumed=device.assumed)


def _matmul(call: Call) -> Value:
    left, right = call.tensor("input"), call.tensor("other")
    if left is None or right is None:
        return Unknown("an operand is not a tensor")
    if Kind.NUMPY in (left.kind, right.kind):
        return through_numpy(call, shaping.matmul(left, right))
    result = _product(call, left, right)
    if left.rank == 2 and right.rank not in (1, 2) and left.grad is not False:
        result.strides = None  # torch may fold the batch into one product, and transpose it
    if right.rank is None or (left.rank is None and right.rank > 2):
        result.assumed |= usually(Assumed.SHAPE, "neither operand is a vector")
    return result


def _sparse_product(call: Call) -> Value:
    """Its layout depends on the operands' formats."""
    product = _of_ranks(2, 2)(call)
    return product.but(strides=None) if isinstance(product, Tensor) else product


def _of_ranks(first: int, second: int, *names: str) -> Callable[[Call], Value]:
    """A product that does not broadcast. With three names, the first is added to it."""

    def result(call: Call) -> Value:
        *added, left, right = map(call.tensor, names or ("input", "other"))
        if left is None or right is None:
            return Unknown("an operand is not a tensor")
        left, right = views.with_rank(left, first), views.with_rank(right, second)
        if first == 3 and sizes.differ(shapes.extent(left.shape[0]), shapes.extent(right.shape[0])):
            detail = f"needs equal batch sizes, but gets {show(left.shape)} and {show(right.shape)}"
            raise Failure(Fault.SHAPE, detail, left, right)
        product = _product(call, left, right, *added)
        if second == 1 and call.modes.autocast is not False:
            product.dtype = None
        return product

    return result


def _outer(call: Call) -> Tensor:
    left, right = call.tensor("input"), call.tensor("other")
    if left is None or right is None:
        return Tensor(Kind.TORCH)
    shape = (*views.with_rank(left, 1).shape, *views.with_rank(right, 1).shape)
    dtype = dtypes.promote(left.dtype, right.dtype)
    return Tensor(
        Kind.TORCH, dtype, devices.common("outer", (left, right)), None, shape, CONTIGUOUS
    )


def _einsum(call: Call) -> Tensor:
    value = call.args["operands"]
    items = value.items if isinstance(value, Seq) else None
    if items and len(items) == 1 and isinstance(items[0], Seq):
        items = items[0].items
    operands = [tensor for item in items or () if (tensor := as_tensor(item))]
    equation = (call.text("equation") or "").replace(" ", "").replace("...", _ELLIPSIS)
    inputs, arrow, output = equation.partition("->")
    terms = inputs.split(",")
    if not equation or len(terms) != len(operands):
        return Tensor(Kind.TORCH)
    if not arrow:
        counts = Counter(inputs.replace(",", "").replace(_ELLIPSIS, ""))
        single = sorted(letter for letter, count in counts.items() if count == 1)
        output = _ELLIPSIS * (_ELLIPSIS in inputs) + "".join(single)
    operands = [
        tensor if _ELLIPSIS in term else views.with_rank(tensor, len(term))
        for term, tensor in zip(terms, operands, strict=True)
    ]
    device = devices.common("einsum", operands)
    shape = _einsum_shape(terms, operands, output)
    result = Tensor(Kind.TORCH, device=device, shape=shape)
    # Only a sum over an axis that two operands share runs as `bmm`, which needs one dtype.
    shared = set(terms[0]) & set(terms[-1]) - set(output) - {_ELLIPSIS}
    if len(operands) == 2 and any(_is_long(terms, operands, letter) for letter in shared):
        result.dtype = dtypes.require_same(operands, call.modes, autocast=True)
        result.strides = _as_batched_product(terms, output, result.shape)
        if any(tensor.dtype is None for tensor in operands):
            # Over an axis of size 1, it promotes instead.
            result.assumed = UNRELATED_SIZES.of(Assumed.DTYPE)
    elif call.modes.autocast is False and len({tensor.dtype for tensor in operands}) == 1:
        dtype = operands[0].dtype
        result.dtype = dtype if dtype and dtype.carries_grad else None
    return result


def _as_batched_product(terms: list[str], output: str, shape: Shape) -> Strides:
    """In memory come the axes that both operands have, then one operand's, then the other's."""
    if _ELLIPSIS in "".join(terms) or shapes.rank(shape) != len(output) or 1 in shape:
        return None
    left, right = ({output.index(letter) for letter in term if letter in output} for term in terms)
    rows, columns = sorted(left - right), sorted(right - left)
    if rows and columns and columns[-1] < rows[0]:
        return None  # releases differ in which comes first
    order = [*sorted(left & right), *rows, *columns]
    if sorted(order) != list(range(len(output))):
        return None
    return layouts.simplified(shape, shapes.strides_in_order(shape, order[::-1]))


def _is_long(terms: list[str], operands: list[Tensor], letter: str) -> bool:
    for term, tensor in zip(terms, operands, strict=True):
        at = term.index(letter)
        if shapes.size_at(tensor.shape, at - len(term) if _ELLIPSIS in term[:at] else at) == 1:
            return False
    return True


def _einsum_shape(terms: list[str], operands: list[Tensor], output: str) -> Shape | None:
    lengths: dict[str, Size] = {}
    batch: Shape = ()
    for term, tensor in zip(terms, operands, strict=True):
        head, ellipsis, tail = term.partition(_ELLIPSIS)
        count = len(head) + len(tail)
        if tensor.rank is not None and tensor.rank < count:
            return None
        if ellipsis:
            middle = tensor.shape[len(head) : len(tensor.shape) - len(tail)]
            is_spelled = tensor.rank is not None or any(isinstance(axis, Gap) for axis in middle)
            batch = shaping.broadcast(batch, middle if is_spelled else shapes.unknown(), *operands)
        for at, letter in (*enumerate(head), *enumerate(tail, -len(tail))):
            size = shapes.size_at(tensor.shape, at)
            known = lengths.get(letter, 1)
            if size is None:
                return None
            if known != 1 and size != 1 and sizes.differ(known, size):
                detail = f"gets both {known} and {size} for the axis `{letter}`"
                assumed = None if isinstance(size, int) else UNRELATED_SIZES
                raise Failure(Fault.SHAPE, detail, tensor, assumed=assumed)
            if known == 1 or (isinstance(size, int) and size != 1):
                lengths[letter] = size
    if output.count(_ELLIPSIS) > 1 or set(output) - {_ELLIPSIS, *lengths}:
        return None
    axes: list[Axis] = []
    for letter in output:
        axes.extend(batch if letter == _ELLIPSIS else (lengths[letter],))
    return tuple(axes)


def _cdist_shape(call: Call) -> Shape | None:
    left, right = call.tensor("x1"), call.tensor("x2")
    if left is None or right is None or 1 in (left.rank, right.rank):
        return None
    return shaping.matmul(left, views.transpose(right, -2, -1))


_MATRICES = ("tensor(n, k), tensor(k, 2)", "tensor(n, k), tensor(n, k)", "x, y")
_BATCHES = ("tensor(2, n, k), tensor(2, k, 3)", "tensor(n, 2, 3), tensor(k, 3, 2)")
_ANY_RANK = (
    *_MATRICES,
    *_BATCHES,
    *("f, g.mT", "f, tensor(f.size(-1), n)", "tensor(k), tensor(2, k, n)", "f, tensor(k)"),
    "tensor(n, k), tensor(2, k, 3)",
)
_SCALES = "*, beta=1, alpha=1"

OPS = (
    Op(
        both("matmul") + function("matmul", "torch.linalg"),
        "input, other",
        result=_matmul,
        samples=_ANY_RANK,
    ),
    Op(
        method("__matmul__"),
        "input, other",
        key="matmul",
        result=_matmul,
        samples=(*_ANY_RANK, "tensor(n, k), array(k, 2)"),
    ),
    Op(both("mm"), "input, other", "matmul", result=_of_ranks(2, 2), samples=_MATRICES),
    Op(
        ("torch.sparse.mm", "torch.spmm"),
        "input, other",
        "matmul",
        result=_sparse_product,
        samples=("tensor(n, k), tensor(k, 2)",),
    ),
    Op(both("bmm"), "input, other", "matmul", result=_of_ranks(3, 3), samples=(*_BATCHES, "x, y")),
    Op(
        both("mv"),
        "input, other",
        "matmul",
        result=_of_ranks(2, 1),
        samples=("tensor(n, k), tensor(k)",),
    ),
    Op(
        both("dot vdot"),
        "input, other",
        "matmul",
        result=_of_ranks(1, 1),
        samples=("x.flatten(), y.flatten()", "tensor(n), tensor(k)", "x, y"),
    ),
    Op(
        both("addmm"),
        f"input, mat1, mat2, {_SCALES}",
        result=_of_ranks(2, 2, "input", "mat1", "mat2"),
        samples=("tensor(2), tensor(n, k), tensor(k, 2)",),
    ),
    Op(
        both("baddbmm"),
        f"input, batch1, batch2, {_SCALES}",
        result=_of_ranks(3, 3, "input", "batch1", "batch2"),
        samples=(f"tensor(3), {_BATCHES[0]}",),
    ),
    Op(
        both("outer ger"),
        "input, other",
        result=_outer,
        samples=("x.flatten(), y.flatten()", "x, y"),
    ),
    Op(
        function("einsum"),
        "equation, *operands",
        result=_einsum,
        reads=("operands",),
        samples=(
            "'ij,jk->ik', tensor(n, k), tensor(k, 2)",
            "'ij,jk', tensor(n, k), tensor(n, 2).double()",
            "'b...d, b...d -> b...', f, g",
            "'...i,j->...ij', [x, tensor(n)]",
            "'ij->j', x",
            "'bhls,bshd->blhd', tensor(2, n, 3, 4), tensor(2, 4, n, k)",
            "'bnc,kc->nbk', tensor(2, n, 3), tensor(k, 3)",
            "'bnc,bkc->bkn', tensor(2, n, 3), tensor(2, k, 3)",
            "'bchw,bkc->kbwh', tensor(2, 3, n, 4), tensor(2, k, 3)",
            "'bhqd,bhkd->bhqk', tensor(2, n, 3, k), tensor(2, n, 4, k)",
        ),
    ),
    Op(
        function("cdist"),
        "x1, x2, p=2.0, compute_mode=None",
        dtype=dtypes.upcast(dtypes.same_as("x1"), "x1", on_cpu=True),
        device=devices.combined("x1", "x2"),
        shape=_cdist_shape,
        samples=("tensor(n, 3), tensor(k, 3)", "tensor(2, n, k), tensor(2, 4, n)"),
    ),
    Op(
        function("tensordot") + both("inner kron"),
        "input, other, dims=2",
        device=devices.combined("input", "other"),
        samples=("tensor(n, k), tensor(n, k)",),
    ),
)
