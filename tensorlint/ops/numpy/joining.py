"""New arrays made of the elements of others: joining, repeating, padding and picking."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from tensorlint.facts import shapes, sizes
from tensorlint.facts.evidence import PROVED
from tensorlint.facts.join import element_of
from tensorlint.facts.shapes import CONTIGUOUS, Shape
from tensorlint.facts.sizes import Size
from tensorlint.facts.tensor import Bounds, Tensor
from tensorlint.facts.values import Const, Scalar, Seq, Value
from tensorlint.ops.call import Call, as_size
from tensorlint.ops.facets import bounds, views
from tensorlint.ops.facets import shapes as shaping
from tensorlint.ops.numpy._arrays import (
    array,
    as_array,
    chosen_dtype,
    common_dtype,
    copied,
    given_shape,
    operand,
)
from tensorlint.ops.numpy._rows import Rule, both, functions, keeps_tensors, row
from tensorlint.ops.numpy.views import at_least


def _members(value: Value) -> tuple[list[Tensor], Size | None]:
    """The arrays to join; or one that stands for all, and how many there are."""
    if isinstance(value, Seq):
        if value.items:
            return [as_array(item) for item in value.items], None
        element = element_of(value)
        count = sizes.fresh() if value.length is None else value.length
        return [array() if element is None else as_array(element)], count
    whole = as_array(value)
    return [views.select(whole, 0)], shapes.size_at(whole.shape, 0) or sizes.fresh()


def _joined(call: Call, parts: Sequence[Tensor], shape: Shape) -> Tensor:
    dtype, assumed = common_dtype(parts)
    assumed = assumed if call.is_none("dtype") else PROVED
    for part in parts:
        assumed |= part.assumed
    # The result takes the order in memory of its parts, which axes of size 1 can sway.
    is_plain = shapes.rank(shape) == 1 or all(part.strides is CONTIGUOUS for part in parts)
    limits = bounds.union(map(bounds.of, parts))
    return array(
        chosen_dtype(call, dtype), shape, CONTIGUOUS if is_plain else None, limits, assumed
    )


def _concatenated(
    call: Call, parts: Sequence[Tensor], count: Size | None, axis: int | None
) -> Tensor:
    if count is None:
        return _joined(call, parts, shaping.concatenate(parts, axis))
    # The parts of a list built in a loop often differ along this axis.
    return _joined(call, parts, shaping.resized(parts[0], axis, sizes.fresh()))


def _concatenate(call: Call) -> Value:
    parts, count = _members(call.args["tensors"])
    if call.is_none("axis"):
        return _joined(call, parts, shapes.of_rank(1))
    return _concatenated(call, parts, count, call.integer("axis"))


def _append(call: Call) -> Value:
    parts = [operand(call), operand(call, "values")]
    if call.is_none("axis"):
        total = shapes.elements(parts[0].shape) + shapes.elements(parts[1].shape)
        return _joined(call, parts, (total,))
    return _concatenated(call, parts, None, call.integer("axis"))


def _stack(call: Call) -> Value:
    parts, count = _members(call.args["tensors"])
    shape = shaping.stack(parts, call.integer("axis"), len(parts) if count is None else count)
    return _joined(call, parts, shape)


def _stacking(prepare: Callable[[Tensor], Tensor], axis: int) -> Rule:
    def rule(call: Call) -> Value:
        members, count = _members(call.args["tensors"])
        parts = [prepare(member) for member in members]
        if call.name == "numpy.hstack" and any(shapes.least_rank(p.shape) < 2 for p in parts):
            is_flat = any(part.rank == 1 and part.shape != (0,) for part in parts)
            return _concatenated(call, parts, count, 0 if is_flat else None)
        return _concatenated(call, parts, count, axis)

    return rule


def _as_column(part: Tensor) -> Tensor:
    return views.unsqueeze(part, 1) if part.rank == 1 else at_least(part, 2)


def _of_elements(source: Tensor, shape: Shape | None, *, is_plain: bool = False) -> Tensor:
    strides = CONTIGUOUS if is_plain else None
    return array(source.dtype, shape, strides, bounds.loose(source.bounds), source.assumed)


def _repeat(call: Call) -> Value:
    source, axis, times = operand(call), call.integer("axis"), call.args["repeats"]
    if call.is_none("axis") or not source.shape:
        source, axis = views.flatten(source), 0
    size = None if axis is None else shapes.size_at(source.shape, axis)
    is_uniform = size is not None and isinstance(times, Const | Scalar)
    length = size * as_size(times) if is_uniform and size is not None else sizes.fresh()
    return _of_elements(source, shaping.resized(source, axis, length), is_plain=True)


def _tile(call: Call) -> Value:
    source = operand(call)
    shape, times = shapes.ranked(source.shape), shapes.ranked(given_shape(call.args["reps"]))
    if shape is None or times is None:
        return _of_elements(source, None)
    extra = len(times) - len(shape)
    pairs = zip((*[1] * extra, *shape), (*[1] * -extra, *times), strict=True)
    is_plain = source.strides is CONTIGUOUS
    return _of_elements(source, tuple(size * by for size, by in pairs), is_plain=is_plain)


def _margin(value: Value) -> Size | None:
    """What `n` or `(before, after)` adds to an axis."""
    if isinstance(value, Const | Scalar):
        return 2 * as_size(value)
    if not isinstance(value, Seq) or value.items is None or len(value.items) not in (1, 2):
        return None
    if not all(isinstance(item, Const | Scalar) for item in value.items):
        return None
    return as_size(value.items[0]) + as_size(value.items[-1])


def _pad(call: Call) -> Value:
    source, widths = operand(call), call.args["pad_width"]
    known = shapes.ranked(source.shape)
    shape = shaping.blurred(source.shape)
    if known is not None:
        margins = [_margin(widths)] * len(known)
        items = widths.items if isinstance(widths, Seq) else None
        if items and len(items) == len(known) and all(isinstance(item, Seq) for item in items):
            margins = [_margin(item) for item in items]
        pairs = zip(known, margins, strict=True)
        shape = tuple(sizes.fresh() if by is None else size + by for size, by in pairs)
    result = _of_elements(source, shape, is_plain=source.strides is CONTIGUOUS)
    if call.text("mode") == "constant":
        limits = (result.bounds, operand(call, "constant_values").bounds)
        result.bounds = bounds.stored(bounds.loose(bounds.union(limits)), result.dtype)
    elif call.text("mode") not in ("edge", "reflect", "symmetric", "wrap"):
        result.bounds = None
    return result


def _take(call: Call) -> Value:
    source, indices, axis = operand(call), operand(call, "indices"), call.integer("axis")
    shape = indices.shape if call.is_none("axis") else None
    located = None if axis is None or indices.rank is None else shaping.locate(source, (axis,))
    if located is not None:
        whole, _, (at,) = located
        shape = (*whole[:at], *indices.shape, *whole[at + 1 :])
    return _of_elements(source, shape, is_plain=True)


def _resized_axis(call: Call) -> Value:
    """`delete` and `insert`."""
    source = operand(call)
    if call.is_none("axis"):
        return array(source.dtype, shapes.of_rank(1))
    return array(source.dtype, shaping.resized(source, call.integer("axis"), sizes.fresh()))


def _rearranged(call: Call) -> Value:
    source = operand(call)
    return copied(source, "C" if source.strides is CONTIGUOUS else None)


def _triangle(call: Call) -> Value:
    source = operand(call)
    result = _of_elements(source, source.shape if shapes.least_rank(source.shape) > 1 else None)
    result.bounds = bounds.union((result.bounds, Bounds(0, 0)))
    return result


def _diag(call: Call) -> Value:
    source = operand(call)
    shape: Shape | None = None
    if source.rank == 1:
        shape = source.shape * 2 if call.integer("k") == 0 else shapes.of_rank(2)
    return array(source.dtype, shapes.of_rank(1) if source.rank == 2 else shape)


def _meshgrid(call: Call) -> Value:
    given = call.args["tensors"]
    if not isinstance(given, Seq) or not given.items:
        return Seq("tuple", None, array())
    parts = [as_array(item) for item in given.items]
    lengths = [shapes.elements(part.shape) for part in parts]
    if call.text("indexing") == "xy":
        lengths[:2] = lengths[:2][::-1]
    is_full = call.text("indexing") is not None and call.flag("sparse") is False
    shape = tuple(lengths) if is_full else shapes.of_rank(len(parts))
    return Seq("tuple", tuple(_of_elements(part, shape) for part in parts))


def _of_index(rule: Rule) -> Rule:
    """`np.c_[a, b]` and `np.r_[a, b]`, where all the parts are arrays."""

    def indexed(call: Call) -> Value:
        parts = call.args["tensors"]
        items = parts.items if isinstance(parts, Seq) else None
        is_plain = items and all(isinstance(item, Tensor) and item.rank in (1, 2) for item in items)
        return rule(call) if is_plain else array()

    return indexed


_LISTS = ("[x, y]", "(x, x, y)", "[x]", "m")

OPS = (
    row(functions("c_.__getitem__"), "self, tensors", _of_index(_stacking(_as_column, 1))),
    row(functions("r_.__getitem__"), "self, tensors", _of_index(_stacking(lambda part: part, 0))),
    row(
        functions("concatenate concat"),
        "tensors, axis=0, *, dtype=None",
        _concatenate,
        *_LISTS,
        "[x, y], -1",
        "[x, v], None",
        key="cat",
        converts="tensors",
    ),
    row(
        functions("stack"),
        "tensors, axis=0, *, dtype=None",
        _stack,
        *_LISTS,
        "[x, y], axis=-1",
        converts="tensors",
    ),
    *(
        row(
            functions(names), "tensors, *, dtype=None", rule, *_LISTS, key="cat", converts="tensors"
        )
        for names, rule in (
            ("vstack", _stacking(lambda part: at_least(part, 2), 0)),
            ("hstack", _stacking(lambda part: at_least(part, 1), 1)),
            ("dstack", _stacking(lambda part: at_least(part, 3), 2)),
            ("column_stack", _stacking(_as_column, 1)),
        )
    ),
    row(
        functions("append"),
        "input, values, axis=None",
        _append,
        "x, 1",
        "x, y, 0",
        "[], x",
        converts="input values",
    ),
    row(both("repeat"), "input, repeats, axis=None", keeps_tensors(_repeat), "x, 2", "x, 3, -1"),
    row(functions("tile"), "input, reps", _tile, "x, 2", "x, (2, 1, 3)"),
    row(
        functions("pad"),
        "input, pad_width, mode='constant', *, constant_values=0",
        _pad,
        "x, 1",
        "x, (1, 2), 'edge'",
        "m, ((0, 1), (2, 2)), constant_values=9",
    ),
    row(both("take"), "input, indices, axis=None", keeps_tensors(_take), "x, [0, 0]", "x, 0, -1"),
    row(
        functions("take_along_axis"),
        "input, indices, axis=-1",
        lambda call: _of_elements(operand(call), shaping.blurred(operand(call, "indices").shape)),
        "x, np.argsort(x), -1",
        converts="",
    ),
    row(functions("delete"), "input, obj, axis=None", keeps_tensors(_resized_axis), "x, 0, -1"),
    row(
        functions("insert"),
        "input, obj, values, axis=None",
        keeps_tensors(_resized_axis),
        "x, 0, 1",
    ),
    row(functions("roll fft.fftshift fft.ifftshift"), "input, *rest", _rearranged, "x, 0"),
    row(
        functions("resize"),
        "input, new_shape",
        lambda call: array(operand(call).dtype, given_shape(call.args["new_shape"])),
        "x, (2, 3)",
    ),
    row(functions("tril triu"), "input, k=0", _triangle, "x", "m, 1"),
    row(functions("diag"), "input, k=0", _diag, "v", "m"),
    row(
        functions("meshgrid"),
        "*tensors, indexing='xy', sparse=False",
        _meshgrid,
        "v, m",
        "v, m, v, indexing='ij'",
        converts="tensors",
    ),
)
