"""Indexing, and the functions that give another look at an array's memory or a copy of it."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from tensorlint.facts import shapes, sizes
from tensorlint.facts.dtypes import UINT8, DType
from tensorlint.facts.evidence import usually
from tensorlint.facts.join import scalar_type
from tensorlint.facts.shapes import CONTIGUOUS
from tensorlint.facts.tensor import Assumed, Bounds, Kind, Tensor
from tensorlint.facts.values import (
    NONE,
    Const,
    Scalar,
    Seq,
    ShapeValue,
    SliceValue,
    Value,
    integer,
)
from tensorlint.ops.call import Call
from tensorlint.ops.facets import bounds, conversion, indexing, views
from tensorlint.ops.facets import shapes as shaping
from tensorlint.ops.numpy._arrays import array, copied, given_shape, operand
from tensorlint.ops.numpy._rows import (
    Rule,
    arrays_only,
    both,
    functions,
    keeps_tensors,
    methods,
    require_convertible,
    row,
    unknown,
)

_WHOLE = SliceValue(NONE, NONE, NONE)
_REVERSED = SliceValue(NONE, NONE, Const(-1))


def _picks_one_cell(index: Value) -> bool:
    """`counts[truth, guess]`: NumPy reads a tensor of one integer wherever it lives."""
    parts = index.items if isinstance(index, Seq) and index.type == "tuple" else None
    return (
        parts is not None
        and not any(
            isinstance(part, Tensor) and any(type(size) is int and size > 1 for size in part.shape)
            for part in parts
        )
        and all(isinstance(part, Tensor | Scalar) for part in parts)
    )


def select(source: Tensor, index: Value, call: Call) -> Tensor:
    """`source[index]`."""
    tensors = conversion.tensors_in(index)
    if not _picks_one_cell(index):
        require_convertible(
            (
                tensor
                for tensor in tensors
                if tensor.on_accelerator and shapes.least_rank(tensor.shape)
            ),
            call,
        )
    if scalar_type(index) == "str":
        return array()  # a field of a record, or a member of an archive
    result = indexing.index(source, index)
    if any(
        tensor.kind is Kind.TORCH and tensor.rank != 0 for tensor in conversion.tensors_in(index)
    ):
        # A tensor with one element passes for an integer, whatever its rank.
        is_long = isinstance(index, Tensor) and shapes.elements(index.shape) != 1
        result = result if is_long else views.copy(result, shapes.unknown(), None)
    if not result.shape:
        result.base, result.flipped = None, False
    return result


def _written(call: Call) -> Value:
    target = operand(call)
    limits = bounds.stored(bounds.of(operand(call, "value")), target.dtype)
    kept = Bounds(0, 0) if _picks_all_but_zeros(call) else bounds.of(target)
    return target.but(bounds=bounds.loose(bounds.union((kept, limits))))


def _picks_all_but_zeros(call: Call) -> bool:
    """`mask[mask != 0] = 1`."""
    target, index = operand(call), call.args.get("index")
    made = index.origin if isinstance(index, Tensor) else None
    if made is None or made.arguments.get("input") is not target:
        return False
    is_test = made.op == "ne" or (made.op == "gt" and target.dtype is UINT8)
    return is_test and getattr(made.arguments.get("other"), "value", None) == 0


def _setitem(call: Call) -> Value:
    target, index, value = operand(call), call.args["index"], call.args["value"]
    # A single element is set with `float(value)`, which any tensor allows, or holds an object.
    has_axes = target.dtype is not None and shapes.least_rank(operand(call, "value").shape)
    if has_axes or shapes.least_rank(select(target, index, call).shape):
        require_convertible((value,), call)
    return _written(call)


def _overwritten(call: Call) -> Value:
    return operand(call).but(bounds=None)


def _reshape(call: Call) -> Value:
    source = operand(call)
    target = call.shape("newshape" if call.is_none("shape") else "shape")
    result = views.reshape(source, target)
    # Whether a flipped array is copied can turn on sizes that are not known.
    is_sure = call.text("order") == "C" and (result.base is not None or not source.flipped)
    return result if is_sure else views.copy(result, result.shape, None)


def _flatten(call: Call) -> Value:
    source = operand(call)
    return views.copy(source, (shapes.elements(source.shape),), CONTIGUOUS)


def _ravel(call: Call) -> Value:
    source = operand(call)
    is_view = source.strides is CONTIGUOUS and call.text("order") == "C"
    return views.flatten(source) if is_view else _flatten(call)


def _transpose(call: Call) -> Value:
    axes = call.args.get("axes")
    if call.is_none("axes") or (isinstance(axes, Seq) and axes.items == ()):
        source = operand(call)
        # Unlike torch's `.T`, this is at home on any number of axes.
        if source.rank is None:
            return views.alias(source, shapes.unknown(), None)
        return views.reverse_axes(source)
    return views.permute(operand(call), shaping.integers(axes))


def _swapaxes(call: Call) -> Value:
    return views.transpose(operand(call), call.integer("axis1"), call.integer("axis2"))


def _moveaxis(call: Call) -> Value:
    sources, destinations = (shaping.integers(call.args[n]) for n in ("source", "destination"))
    return views.move_axes(operand(call), sources, destinations)


def _rollaxis(call: Call) -> Value:
    source, axis, start = operand(call), call.integer("axis"), call.integer("start")
    if axis is None or start is None or (min(axis, start) < 0 and not source.rank):
        return views.permute(source, None)
    axis, start = (at + len(source.shape) if at < 0 else at for at in (axis, start))
    return views.move_axes(source, (axis,), (start - (axis < start),))


def _expand_dims(call: Call) -> Value:
    result, axes = operand(call), shaping.integers(call.args["axis"])
    if not axes or (min(axes) < 0 <= max(axes)):
        return views.alias(result, shapes.unknown(), None)
    for axis in sorted(axes, key=abs):
        result = views.unsqueeze(result, axis)
    return result


def _squeeze(call: Call) -> Value:
    source, axes = operand(call), shaping.integers(call.args["axis"])
    if call.is_none("axis"):
        return views.squeeze(source, None)
    located = shaping.locate(source, axes) if axes else None
    if located is None:
        return views.alias(source, shapes.unknown(), None)
    # NumPy raises unless the named axes have size 1.
    shape, strides, places = located
    ones = tuple(1 if at in places else axis for at, axis in enumerate(shape))
    kept = [at for at in range(len(ones)) if at not in places]
    if isinstance(strides, tuple):
        strides = tuple(strides[at] for at in kept)
    return views.alias(source, tuple(shape[at] for at in kept), strides)


def flip(source: Tensor, axes: Sequence[int] | None) -> Tensor:
    """`axes` None means that they are not known."""
    if axes is None or max(map(abs, axes), default=0) > _MOST_AXES:
        result = views.alias(source, source.shape, None)
        result.flipped = not source.flipped and (source.rank is None or 1 not in source.shape)
        return result
    result = views.alias(source, source.shape, source.strides)
    for axis in axes:
        if axis >= 0:
            index: tuple[Value, ...] = (*[_WHOLE] * axis, _REVERSED)
        else:
            index = (Const(...), _REVERSED, *[_WHOLE] * (-axis - 1))
        before, result = result, indexing.index(result, Seq("tuple", index))
        if shapes.least_rank(result.shape) < shapes.least_rank(before.shape):
            result.shape, result.strides = before.shape, None
    if axes and result.strides is None:
        # Without strides, there is no telling whether an earlier flip is undone.
        moves = any(shapes.size_at(source.shape, axis) != 1 for axis in axes)
        result.flipped = moves and not source.flipped
    result.bounds = source.bounds
    return result


_MOST_AXES = 64


def _flip(call: Call) -> Value:
    source = operand(call)
    if not source.shape:
        return copied(source)
    if call.is_none("axis"):
        return flip(source, None if source.rank is None else range(source.rank))
    return flip(source, shaping.integers(call.args["axis"]))


def _rot90(call: Call) -> Value:
    source, turns = operand(call), call.integer("k")
    axes = (0, 1) if call.is_none("axes") else shaping.integers(call.args["axes"])
    if axes is None or len(axes) != 2:
        return views.copy(source, shaping.blurred(source.shape), None)
    if turns is None:
        # Three of the four rotations flip an axis.
        result = flip(source, None)
        for axis in axes:
            result.shape = shaping.resized(result, axis, sizes.fresh())
        result.assumed |= usually(Assumed.LAYOUT, "the array is really turned")
        return result
    result = flip(source, ((), axes[1:], axes, axes[:1])[turns % 4])
    return views.transpose(result, *axes) if turns % 2 else result


def _at_least(rank: int) -> Rule:
    def rule(call: Call) -> Value:
        return at_least(operand(call), rank)

    return rule


def at_least(source: Tensor, rank: int) -> Tensor:
    """`np.atleast_1d` and its relatives."""
    if shapes.least_rank(source.shape) >= rank:
        return views.alias(source, source.shape, source.strides)
    if source.rank is None:
        plain = CONTIGUOUS if source.strides is CONTIGUOUS else None
        return views.alias(source, (*shapes.of_rank(rank), *shapes.unknown()), plain)
    return at_least(views.unsqueeze(source, -1 if source.rank == 2 else 0), rank)


def _broadcast_to(call: Call) -> Value:
    return views.expand(operand(call), given_shape(call.args["shape"]))


def _split(axis_of: Callable[[Call], int | None]) -> Rule:
    def rule(call: Call) -> Value:
        source, axis, cuts = operand(call), axis_of(call), call.args["indices_or_sections"]
        count = call.integer("indices_or_sections")
        size = None if axis is None else shapes.size_at(source.shape, axis)
        length = None
        if size is not None and count and count > 0 and call.name != "numpy.array_split":
            length = size // count
        if isinstance(cuts, Seq) and isinstance(cuts.length, int):
            count = cuts.length + 1

        def part() -> Tensor:
            piece = views.narrow(source, axis, sizes.fresh() if length is None else length)
            piece.flipped &= length not in (None, 1)
            return piece

        if count is None or not 0 < count <= _MOST_AXES:
            return Seq("list", None, part())
        return Seq("list", tuple(part() for _ in range(count)))

    return rule


def _number(dtype: DType | None, call: Call) -> Value:
    if dtype is None or dtype.category == "complex":
        return unknown(call)
    return Scalar("float" if dtype.is_float else "int" if dtype.is_integer else "bool")


def to_list(call: Call) -> Value:
    source = operand(call)
    shape = shapes.ranked(source.shape)
    if shape is None:
        return Seq("list", None) if shapes.least_rank(source.shape) else unknown(call)
    result = _number(source.dtype, call)
    for size in reversed(shape):
        result = Seq("list", None, result, size)
    return result


def _shape_of(call: Call) -> Value:
    return ShapeValue(operand(call).shape)


def _size(call: Call) -> Value:
    return integer(shapes.elements(operand(call).shape))


def _copy(call: Call) -> Value:
    return copied(operand(call), call.text("order"))


_INDICES = ("0", "-1, None", "..., ::-1", "::-1", "1:, None", "[0, 0]", "x > 0", "::2, ...")
_SHAPES = ("x, -1", "x, (-1, 1)", "x, (1, -1)", "m, m.shape[::-1]")
_SPLITS = ("x, 1", "x, [1]")
_SPLIT = "input, indices_or_sections"

OPS = (
    row(
        methods("__getitem__"),
        "input, index",
        lambda call: select(operand(call), call.args["index"], call),
        *(f"x, np.s_[{index}]" for index in _INDICES),
        key="getitem",
        reads=("input",),
    ),
    row(
        methods("__setitem__"),
        "input, index, value",
        _setitem,
        "x, 0, 1",
        "x, ..., y",
        key="setitem",
        reads=("input", "value"),
        mutates="input",
    ),
    row(methods("fill"), "input, value", _written, "x, 1", mutates="input"),
    row(
        (*both("put"), *functions("copyto putmask place put_along_axis fill_diagonal add.at")),
        "input, *rest",
        _overwritten,
        mutates="input",
    ),
    row(methods("reshape"), "input, *shape, order='C'", _reshape, *_SHAPES, "x, 1, -1"),
    row(
        functions("reshape"),
        "input, shape=None, order='C', *, newshape=None",
        keeps_tensors(_reshape),
        *_SHAPES,
    ),
    row(methods("flatten"), "input, order='C'", _flatten, "x"),
    row(both("ravel"), "input, order='C'", _ravel, "x", key="flatten"),
    row(methods("T"), "input", _transpose, "x", key="transpose", is_property=True),
    row(methods("transpose"), "input, *axes", _transpose, "x", "m, 1, 0", key="permute"),
    row(
        functions("transpose permute_dims"),
        "input, axes=None",
        keeps_tensors(_transpose),
        "x",
        "x, (2, 0, 1)",
        key="permute",
    ),
    row(
        both("swapaxes"),
        "input, axis1, axis2",
        arrays_only(_swapaxes),
        "x, 0, -1",
        key="transpose",
        converts="",
    ),
    row(functions("moveaxis"), "input, source, destination", _moveaxis, "x, -1, 0", key="permute"),
    row(
        functions("rollaxis"),
        "input, axis, start=0",
        arrays_only(_rollaxis),
        "x, 2",
        "x, 0, 3",
        "x, -1",
        key="permute",
        converts="",
    ),
    row(
        functions("expand_dims"), "input, axis", _expand_dims, "x, 1", "x, (0, 2)", key="unsqueeze"
    ),
    row(both("squeeze"), "input, axis=None", arrays_only(_squeeze), "x", "x[None], 0", converts=""),
    row(functions("flip"), "input, axis=None", _flip, "m", "x, 1", "x, -1", "x, (0, -1)"),
    row(functions("flipud"), "input", lambda call: flip(operand(call), (0,)), "x"),
    row(functions("fliplr"), "input", lambda call: flip(operand(call), (1,)), "x"),
    row(functions("rot90"), "input, k=1, axes=None", _rot90, "x", "x, -2", "x, -1, (1, 0)", "x, 0"),
    *(row(functions(f"atleast_{rank}d"), "input", _at_least(rank), "x") for rank in (1, 2, 3)),
    row(functions("broadcast_to"), "input, shape", _broadcast_to, "v, (2, len(v))", key="expand"),
    *(
        row(functions(names), params, arrays_only(_split(axis_of)), *_SPLITS, converts="")
        for names, params, axis_of in (
            ("split array_split", f"{_SPLIT}, axis=0", lambda call: call.integer("axis")),
            ("vsplit", _SPLIT, lambda call: 0),
            ("hsplit", _SPLIT, lambda call: None),
            ("dsplit", _SPLIT, lambda call: 2),
        )
    ),
    row(methods("copy"), "input, order='C'", _copy, "x", "x, 'F'", key="clone"),
    row(functions("copy"), "input, order='K'", _copy, "x", key="clone"),
    row(methods("item"), "input, *index", lambda call: _number(operand(call).dtype, call), "x, 0"),
    row(methods("tolist"), "input", to_list, "x"),
    row(methods("size"), "input", _size, "x", is_property=True),
    row(functions("size"), "input", arrays_only(_size), "x", converts=""),
    row(functions("shape"), "input", arrays_only(_shape_of), "x", converts=""),
    row(methods("tobytes tofile setflags"), "input, *rest", unknown),
)
