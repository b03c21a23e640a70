"""Views, and ops that only repeat or rearrange a tensor's elements."""

from __future__ import annotations

from collections.abc import Callable

from tensorlint import conventions
from tensorlint.facts import shapes, sizes
from tensorlint.facts.dtypes import DType
from tensorlint.facts.failure import Failure, Fault
from tensorlint.facts.lineage import Cut
from tensorlint.facts.shapes import CONTIGUOUS, Gap, Shape, show
from tensorlint.facts.tensor import Bounds, Kind, Tensor
from tensorlint.facts.values import Const, Scalar, Seq, Unknown, Value
from tensorlint.ops.call import Call
from tensorlint.ops.facets import devices, layouts, views
from tensorlint.ops.facets import shapes as shaping
from tensorlint.ops.model import Op
from tensorlint.ops.tensor._rows import both, derived, function, method, written

Body = Callable[[Tensor, Call], Tensor]


def _dtype_argument(call: Call) -> Value | None:
    arguments = call.args["size"]
    items = arguments.items if isinstance(arguments, Seq) else None
    lone = items[0] if items and len(items) == 1 else call.args["dtype"]
    is_dtype = isinstance(lone, DType) or (
        isinstance(lone, Unknown) and conventions.SOME_TYPE.fits(lone.name)
    )
    return lone if is_dtype else None


def _view(tensor: Tensor, call: Call) -> Tensor:
    dtype = _dtype_argument(call)
    if dtype is None:
        return views.view(tensor, call.shape("size"))
    return _reinterpreted(tensor, dtype if isinstance(dtype, DType) else None)


def _reinterpreted(tensor: Tensor, dtype: DType | None) -> Tensor:
    if dtype and tensor.dtype and dtype.bits == tensor.dtype.bits:
        result = views.alias(tensor, tensor.shape, tensor.strides)
    else:
        result = views.alias(tensor, shaping.resized(tensor, -1, sizes.fresh()), None)
    result.dtype, result.bounds = dtype, None
    return result


def _as_other(change: Callable[[Tensor, Shape | None], Tensor]) -> Body:
    return lambda tensor, call: change(tensor, shaping.same_as("other")(call))


def _unflatten(tensor: Tensor, call: Call) -> Tensor:
    dim, parts = call.integer("dim"), call.shape("sizes")
    located = None if dim is None else shaping.locate(tensor, (dim,))
    if located is None or parts is None or shapes.rank(parts) is None:
        plain = CONTIGUOUS if tensor.strides is CONTIGUOUS else None
        return views.alias(tensor, shapes.unknown(), plain)
    shape, strides, (at,) = located
    parts = shaping.resolve(tensor.but(shape=(shape[at],)), parts)
    return views.view(views.alias(tensor, shape, strides), (*shape[:at], *parts, *shape[at + 1 :]))


def _squeeze(tensor: Tensor, call: Call) -> Tensor:
    dims = shaping.integers(call.args["dim"])
    if dims is None:
        return views.alias(tensor, shapes.unknown(), None)
    return views.squeeze(tensor, dims or None)


def _unsqueeze(tensor: Tensor, call: Call) -> Tensor:
    return views.unsqueeze(tensor, call.integer("dim"))


def _transpose(tensor: Tensor, call: Call) -> Tensor:
    return views.transpose(tensor, call.integer("dim0"), call.integer("dim1"))


def _matrix_transpose(tensor: Tensor, call: Call) -> Tensor:
    if shapes.least_rank(tensor.shape) > 2:
        detail = f"needs a tensor with at most 2 axes, but gets {show(tensor.shape)}"
        raise Failure(Fault.SHAPE, detail, tensor)
    return views.reverse_axes(tensor)


def _last_two(tensor: Tensor, call: Call) -> Tensor:
    return views.transpose(tensor, -2, -1) if tensor.shape else views.permute(tensor, ())


def _permute(tensor: Tensor, call: Call) -> Tensor:
    dims = call.args["dims"]
    order = shaping.integers(dims)
    count = len(dims.items or ()) if isinstance(dims, Seq) else 0
    if order is None and count > 1:
        return views.alias(tensor, shaping.blurred(tensor.shape), None)
    return views.permute(tensor, order)


def _unfold(tensor: Tensor, call: Call) -> Tensor:
    dim, window, step = call.integer("dimension"), call.size("size"), call.size("step")
    located = None if dim is None or step == 0 else shaping.locate(tensor, (dim,))
    if located is None:
        return views.alias(tensor, (*shaping.blurred(tensor.shape), window), None)
    shape, strides, (at,) = located
    count = (shapes.extent(shape[at]) - window) // step + 1
    steps = layouts.spelled(shape, strides)
    if steps is not None:
        steps = (*steps[:at], steps[at] * step, *steps[at + 1 :], steps[at])
    return views.partial(views.alias(tensor, (*shape[:at], count, *shape[at + 1 :], window), steps))


def _diagonal(tensor: Tensor, call: Call) -> Tensor:
    first, second = call.integer("dim1"), call.integer("dim2")
    located = None if first is None or second is None else shaping.locate(tensor, (first, second))
    if located is None:
        return views.partial(views.alias(tensor, shaping.blurred(tensor.shape, -1), None))
    shape, _, places = located
    is_square = shape[places[0]] == shape[places[1]] and call.integer("offset") == 0
    rest = (axis for at, axis in enumerate(shape) if at not in places)
    length = shape[places[0]] if is_square else sizes.fresh()
    return views.partial(views.alias(tensor, (*rest, length), None))


def _tiled(tensor: Tensor, counts: Shape | None, *, pads_counts: bool) -> Tensor:
    known = None if counts is None else shapes.ranked(counts)
    if known is None:
        return views.copy(tensor, shapes.unknown(), CONTIGUOUS)
    if not pads_counts and shapes.least_rank(tensor.shape) > len(known):
        detail = f"has {len(known)} counts for a tensor of shape {show(tensor.shape)}"
        raise Failure(Fault.SHAPE, detail, tensor)
    axes = list(tensor.shape)
    tail: list[sizes.Size] = []
    for count in reversed(known):
        if axes and isinstance(axes[-1], Gap):
            tail.append(sizes.fresh())
        else:
            tail.append(shapes.extent(axes.pop() if axes else 1) * count)
    head: Shape = (
        () if not pads_counts else tuple(axes) if tensor.rank is not None else shapes.unknown()
    )
    return views.copy(tensor, (*head, *reversed(tail)), CONTIGUOUS)


def _repeat_interleave(tensor: Tensor, call: Call) -> Tensor:
    repeats, dim = call.args["repeats"], call.integer("dim")
    if call.is_none("repeats"):
        return Tensor(Kind.TORCH, tensor.dtype, tensor.device, shape=shapes.of_rank(1))
    if isinstance(repeats, Tensor):
        devices.common("add", (tensor, repeats))
    size = shapes.elements(tensor.shape) if dim is None else shapes.size_at(tensor.shape, dim)
    is_number = isinstance(repeats, Const | Scalar) and size is not None
    length = call.size("repeats") * (size or 0) if is_number else sizes.fresh()
    shape = (length,) if call.is_none("dim") else shaping.resized(tensor, dim, length)
    plain = CONTIGUOUS if tensor.strides is CONTIGUOUS else None
    return views.copy(tensor, shape, plain)


def _at_least(count: int) -> Op:
    def result(tensor: Tensor, call: Call) -> Value:
        if shapes.least_rank(tensor.shape) >= count:
            return views.alias(tensor, tensor.shape, tensor.strides)
        if tensor.rank is None:
            return views.alias(tensor, shapes.unknown(), None)
        padded = (*[1] * (min(count, 2) - len(tensor.shape)), *tensor.shape, *[1] * (count - 2))
        return views.view(tensor, padded)

    return derived(function(f"atleast_{count}d"), "input", result, "x")


def _flip(tensor: Tensor, call: Call) -> Tensor:
    shaping.check_axes(tensor, shaping.integers(call.args.get("dims")) or ())
    return views.copy(tensor, tensor.shape, layouts.preserved(tensor))


def _rotated(tensor: Tensor, call: Call) -> Tensor:
    """A quarter turn is a transposed view of a flipped copy."""
    turns = call.integer("k")
    dims = (0, 1) if call.is_none("dims") else shaping.integers(call.args["dims"])
    if turns is None or turns % 2 == 0 or dims is None or len(dims) != 2:
        return views.copy(tensor, shaping.blurred(tensor.shape), None)
    turned = views.transpose(views.copy(tensor, tensor.shape, layouts.preserved(tensor)), *dims)
    return turned.but(base=None)


def _shuffled(tensor: Tensor, call: Call) -> Tensor:
    return views.copy(tensor, tensor.shape, CONTIGUOUS if tensor.strides is CONTIGUOUS else None)


def _triangle(tensor: Tensor, call: Call) -> Tensor:
    result = views.copy(tensor, tensor.shape, CONTIGUOUS)
    limits = tensor.bounds
    result.bounds = limits and Bounds(min(limits.low, 0), max(limits.high, 0))
    return result


def _resize(tensor: Tensor, call: Call) -> Tensor:
    shape = shaping.same_as("other")(call) if "other" in call.args else call.shape("size")
    return tensor.but(shape=shape or shapes.unknown(), strides=None, bounds=None)


def _and_in_place(
    names: str, params: str, body: Body, *samples: str, key: str = ""
) -> tuple[Op, Op]:
    def changed(tensor: Tensor, call: Call) -> Tensor:
        result = body(tensor, call)
        return tensor.but(shape=result.shape, strides=result.strides, assumed=result.assumed)

    key = key or names.partition(" ")[0]
    spellings = method(" ".join(f"{name}_" for name in names.split()))
    return (
        derived(both(names), params, body, *samples, key=key),
        derived(spellings, params, changed, *samples, key=key, mutates="input"),
    )


_TARGETS = ("x, -1", "x, n, -1", "x, (k, n)", "f, f.size(0), -1", "f, -1, f.size(-1)", "x, y.shape")

OPS = (
    derived(
        method("view"),
        "input, *size, dtype=None",
        _view,
        *_TARGETS,
        *("x, -1, -1", "x, y.dtype"),
        cut=Cut.DETACH,
        cut_if=lambda call: _dtype_argument(call) is not None,
    ),
    derived(method("view_as"), "input, other", _as_other(views.view), "x, y", key="view"),
    derived(
        both("reshape"),
        "input, *shape",
        lambda tensor, call: views.reshape(tensor, call.shape("shape")),
        *_TARGETS,
    ),
    derived(method("reshape_as"), "input, other", _as_other(views.reshape), "x, y", key="reshape"),
    derived(
        both("flatten"),
        "input, start_dim=0, end_dim=-1",
        lambda x, call: views.flatten(x, call.integer("start_dim"), call.integer("end_dim")),
        *("x", "x, d", "x, d, e"),
    ),
    derived(
        both("ravel"),
        "input",
        lambda x, call: views.copy(x, (shapes.elements(x.shape),), CONTIGUOUS),
        "x",
        key="flatten",
    ),
    derived(both("unflatten"), "input, dim, sizes", _unflatten, "x, d, (-1, 1)", "x, d, (2, -1)"),
    *_and_in_place("squeeze", "input, *dim", _squeeze, "x", "x, d", "x, dim=(0, -1)"),
    *_and_in_place("unsqueeze", "input, dim", _unsqueeze, "x, d", "x, -1", "x, n"),
    *_and_in_place("transpose swapaxes swapdims", "input, dim0, dim1", _transpose, "x, d, e"),
    *_and_in_place("t", "input", _matrix_transpose, "x", key="transpose"),
    derived(
        method("T H"),
        "input",
        lambda tensor, call: views.reverse_axes(tensor),
        "x",
        key="transpose",
        is_property=True,
    ),
    derived(method("mT mH"), "input", _last_two, "x", key="transpose", is_property=True),
    derived(both("adjoint"), "input", _last_two, "x", key="transpose"),
    derived(both("permute"), "input, *dims", _permute, "x, order", "x, 1, 0", "x, (0, -1, 1)"),
    derived(
        both("movedim moveaxis"),
        "input, source, destination",
        lambda x, call: views.move_axes(
            x, shaping.integers(call.args["source"]), shaping.integers(call.args["destination"])
        ),
        *("x, d, e", "x, (0, 1), (-1, 0)"),
        key="permute",
    ),
    derived(
        method("expand") + both("broadcast_to"),
        "input, *size",
        lambda tensor, call: views.expand(tensor, call.shape("size")),
        *("x, y.shape", "x, (n, *x.shape)", "x, -1, n", "tensor(n, 1), 2, -1, k"),
    ),
    derived(method("expand_as"), "input, other", _as_other(views.expand), "y, x", key="expand"),
    derived(
        both("narrow"),
        "input, dim, start, length",
        lambda x, call: views.narrow(x, call.integer("dim"), call.size("length")),
        "x, d, 0, k",
    ),
    derived(
        both("select"),
        "input, dim, index",
        lambda tensor, call: views.select(tensor, call.integer("dim")),
        "x, d, 0",
    ),
    derived(method("unfold"), "input, dimension, size, step", _unfold, "f, d, 2, k", "f, 0, 1, 1"),
    derived(both("diagonal"), "input, offset=0, dim1=0, dim2=1", _diagonal, "x", "x, 1, d, e"),
    derived(
        both("as_strided"),
        "input, size, stride, storage_offset=None",
        lambda x, call: x.but(
            shape=call.shape("size") or shapes.unknown(), strides=None, base=x.owner, bounds=None
        ),
        "tensor(4, 4), (2, 2), (1, 1)",
    ),
    derived(
        method("repeat"),
        "input, *repeats",
        lambda tensor, call: _tiled(tensor, call.shape("repeats"), pads_counts=False),
        *("x, n, 1", "x, (1, 2, 1, k)"),
    ),
    derived(
        both("tile"),
        "input, *dims",
        lambda tensor, call: _tiled(tensor, call.shape("dims"), pads_counts=True),
        *("x, (n, 1)", "x, (2,)"),
    ),
    derived(
        both("repeat_interleave"),
        "input, repeats=None, dim=None",
        _repeat_interleave,
        *("x, n", "x, n, d", "tensor(2, n), torch.tensor([1, 3]), 0"),
    ),
    *map(_at_least, (1, 2, 3)),
    derived(both("flip"), "input, *dims", _flip, "x, (d,)"),
    derived(both("fliplr flipud"), "input", _flip, "x", key="flip"),
    derived(both("roll"), "input, shifts, dims=None", _shuffled, "x, 1", "x, 1, d"),
    derived(both("rot90"), "input, k=1, dims=None", _rotated, "x", "x, -1, (-1, 0)", "x, 2"),
    derived(both("tril triu"), "input, diagonal=0", _triangle, "x", "x, 1"),
    derived(
        method("tril_ triu_"),
        "input, diagonal=0",
        lambda x, call: written(x, call, _triangle(x, call).bounds, may_overlap=True),
        "x.clone()",
        key="tril",
        mutates="input",
    ),
    derived(
        method("resize_"), "input, *size", _resize, "x.detach().clone(), n, k", mutates="input"
    ),
    derived(
        method("resize_as_"), "input, other", _resize, "f.detach().clone(), g", mutates="input"
    ),
)
