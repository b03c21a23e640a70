"""Pooling with a fixed window, and adaptive pooling to a fixed size."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial

from tensorlint.facts import shapes
from tensorlint.facts.dtypes import BOOL, INT64
from tensorlint.facts.shapes import CONTIGUOUS, Shape
from tensorlint.facts.tensor import Tensor
from tensorlint.facts.values import Const, Seq, Unknown, Value, tuple_of
from tensorlint.ops.call import Call
from tensorlint.ops.facets import bounds, dtypes
from tensorlint.ops.model import Layer, Op
from tensorlint.ops.nn import _rows as rows
from tensorlint.ops.nn._formats import follow_format
from tensorlint.ops.nn._rows import INPUT, forward, functional, layer, operand
from tensorlint.ops.nn._windows import per_axis, slide, windows_of

_WINDOW = "kernel_size, stride=None, padding=0"
_INDICES_FIRST = "return_indices=False, ceil_mode=False"


def _pooled(call: Call, x: Tensor, shape: Shape, count: int) -> Tensor:
    result = rows.like(x, shape, CONTIGUOUS if x.strides is CONTIGUOUS else None)
    if count == 2 and x.rank == 4:
        follow_format(result, x)
    if count == 3 and call.modes.autocast is not False:
        result.dtype = None  # autocast widens these on the CPU alone
    return result


def _with_indices(call: Call, result: Tensor) -> Value:
    wanted = "return_indices" in call.args and call.flag("return_indices")
    if wanted is None:
        return Unknown("depends on `return_indices`")
    if not wanted:
        return result
    return tuple_of(result, result.but(dtype=INT64, bounds=None, strides=None))


def _slid(count: int, call: Call) -> Tensor:
    x = operand(call)
    rows.require_rank(x, count + 1, count + 2)
    leading, lengths = rows.split_last(x, count)
    windows = windows_of(call, per_axis(call.args["kernel_size"], count))
    return _pooled(call, x, (*leading, *slide(x, lengths, windows, call.flag("ceil_mode"))), count)


def _max_pool(count: int, call: Call) -> Value:
    if (x := operand(call)).dtype is BOOL:
        dtypes.require_float(x)
    result = _slid(count, call)
    result.bounds = bounds.loose(x.bounds)
    return _with_indices(call, result)


def _average_pool(count: int, call: Call) -> Value:
    x = operand(call)
    if x.dtype is not INT64:
        dtypes.require_float(x)
    return _slid(count, call)


def _power_pool(count: int, call: Call) -> Value:
    result = _slid(count, call)
    result.dtype, result.strides = dtypes.floated(result.dtype, call.modes), None
    return result


def _adaptive_pool(count: int, call: Call) -> Value:
    x, size = operand(call), call.args["output_size"]
    leading, lengths = rows.split_last(x, count)
    target = per_axis(size, count)
    if isinstance(size, Seq) and size.items is not None and len(size.items) == count:
        is_kept = [isinstance(item, Const) and item.value is None for item in size.items]
        target = tuple(lengths[at] if is_kept[at] else target[at] for at in range(count))
    # Averaging to one pixel is a plain mean, which takes any number of leading axes.
    is_mean = "return_indices" not in call.args and count > 1
    if not is_mean or any(isinstance(size, int) and size > 1 for size in target):
        rows.require_rank(x, count + 1, count + 2)
    dtypes.require_float(x)
    result = _pooled(call, x, (*leading, *target), count)
    if is_mean and shapes.elements(target) == 1:
        result.strides = CONTIGUOUS
    return _with_indices(call, result)


def _rows(
    name: str, count: int, pool: Callable[[int, Call], Value], params: str, *samples: str
) -> tuple[Op, Layer]:
    """`name` is the class's, in words: "Adaptive Avg"."""
    key = f"{name.lower().replace(' ', '_')}_pool{count}d"
    x = f"real(n, 3, {', '.join('hwh'[:count])})"
    result = partial(pool, count)
    function = Op(
        functional(key),
        # The function takes these two in the opposite order to the class.
        "input, " + params.replace(_INDICES_FIRST, "ceil_mode=False, return_indices=False"),
        result=result,
        reads=INPUT,
        samples=tuple(f"{x}, {sample}" for sample in samples),
    )
    names = layer("pooling", f"{name.replace(' ', '')}Pool{count}d")
    uses = tuple((sample, x) for sample in samples)
    return function, Layer(names, params, forward(key, result), samples=uses)


_MAX = f"{_WINDOW}, dilation=1, {_INDICES_FIRST}"
_MAX_SAMPLES = ("2", "3, 2, 1, ceil_mode=True", "2, 1, 0, 2, return_indices=True")
_AVERAGE = f"{_WINDOW}, ceil_mode=False, count_include_pad=True, divisor_override=None"
_POWER = "norm_type, kernel_size, stride=None, ceil_mode=False"
_ROWS = [
    pair
    for count in (1, 2, 3)
    for pair in (
        _rows("Max", count, _max_pool, _MAX, *_MAX_SAMPLES),
        _rows("Avg", count, _average_pool, _AVERAGE, "2", "2, 3, 1, True"),
        _rows("LP", count, _power_pool, _POWER, "2, 2"),
        _rows("Adaptive Avg", count, _adaptive_pool, "output_size", "1", "3"),
        _rows(
            "Adaptive Max", count, _adaptive_pool, "output_size, return_indices=False", "2, True"
        ),
    )
]

OPS = [function for function, _ in _ROWS]
LAYERS = [row for _, row in _ROWS]
