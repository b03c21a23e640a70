"""Ops that change an image's size: `interpolate`, pixel shuffles and `grid_sample`."""

from __future__ import annotations

import math
from functools import partial

from tensorlint.facts import shapes, sizes
from tensorlint.facts.dtypes import UINT8
from tensorlint.facts.shapes import CONTIGUOUS
from tensorlint.facts.sizes import Size
from tensorlint.facts.tensor import Kind, Tensor
from tensorlint.facts.values import Const, Scalar, Seq, Value
from tensorlint.ops.call import Call
from tensorlint.ops.facets import bounds, devices, dtypes, views
from tensorlint.ops.model import Layer, Op
from tensorlint.ops.nn import _rows as rows
from tensorlint.ops.nn._formats import follow_format
from tensorlint.ops.nn._rows import INPUT, forward, functional, layer, operand
from tensorlint.ops.nn._windows import listed_sizes, per_axis

_AXES_OF_MODE = {"linear": 1, "bilinear": 2, "bicubic": 2, "trilinear": 3}
_TARGET = "size=None, scale_factor=None"
_RESIZE = f"{_TARGET}, mode='nearest', align_corners=None, recompute_scale_factor=None"
_IMAGE = "real(n, 3, h, w)"


def _scaled(length: Size, factor: Value) -> Size:
    if isinstance(factor, Scalar) and factor.size is not None:
        return length * factor.size
    if not isinstance(factor, Const) or not isinstance(factor.value, int | float):
        return sizes.fresh()
    if not 0 < factor.value < 2**31:
        return sizes.fresh()
    if isinstance(length, int):
        return math.floor(length * factor.value) if abs(length) < 2**53 else sizes.fresh()
    numerator, denominator = factor.value.as_integer_ratio()
    return length * numerator // denominator if denominator <= 64 else sizes.fresh()


def _spatial_axes(call: Call, x: Tensor) -> int | None:
    """How many axes are resized, going by the arguments and by the input, which must agree."""
    rows.require_rank(x, 3, 5)
    target = call.args["scale_factor" if call.is_none("size") else "size"]
    listed, mode = listed_sizes(target), call.text("mode")
    count = None if x.rank is None else x.rank - 2
    clues = ((listed and len(listed), "sizes"), (_AXES_OF_MODE.get(mode or ""), f"mode '{mode}'"))
    for clue, source in clues:
        if clue and x.rank is not None and clue != count:
            rows.reject(x, f"a batch with {clue + 2} axes for the given {source}")
        count = count or clue or None
    return count


def _interpolate(call: Call) -> Value:
    x, mode = operand(call), call.text("mode")
    if x.dtype is not UINT8:
        dtypes.require_float(x)
    count = _spatial_axes(call, x)
    if count is None:
        leading = (rows.size_at(x, 0), rows.size_at(x, 1))
        result = rows.like(x, (*leading, *shapes.unknown()))
    else:
        x = views.with_rank(x, count + 2)
        result = rows.like(x, (*x.shape[:2], *_resized(call, rows.split_last(x, count)[1])))
    if count != 1 or mode in (None, "area"):
        follow_format(result, x)
    if mode is not None and mode.startswith("nearest"):
        result.bounds = bounds.loose(x.bounds)
    result.dtype = dtypes.autocast_float32(x.dtype, x, call.modes)
    if result.dtype is not x.dtype:
        result.dtype = None  # on a GPU, autocast widens it only in some releases
    return result


def _resized(call: Call, lengths: tuple[Size, ...]) -> tuple[Size, ...]:
    count, factor = len(lengths), call.args["scale_factor"]
    if not call.is_none("size"):
        return per_axis(call.args["size"], count)
    factors = (factor.items or ()) if isinstance(factor, Seq) else (factor,) * count
    return tuple(map(_scaled, lengths, factors)) if len(factors) == count else shapes.of_rank(count)


def _in_mode(mode: str, call: Call) -> Value:
    return _interpolate(Call(call.name, {**call.args, "mode": Const(mode)}, call.modes))


def _shuffled(x: Tensor, shape: shapes.Shape) -> Tensor:
    result = follow_format(rows.like(x, shape), x, on_gpu=False)
    result.bounds = x.bounds
    return result


def _pixel_shuffle(call: Call) -> Value:
    x, factor = operand(call), call.size("upscale_factor")
    leading, (channels, height, width) = rows.split_last(x, 3)
    area = factor * factor
    if isinstance(channels, int) and isinstance(area, int) and area and channels % area:
        rows.reject(x, f"a number of channels that {area} divides")
    return _shuffled(x, (*leading, channels // (area or 1), height * factor, width * factor))


def _pixel_unshuffle(call: Call) -> Value:
    x, factor = operand(call), call.size("downscale_factor") or 1
    leading, (channels, height, width) = rows.split_last(x, 3)
    for length in (height, width):
        if isinstance(length, int) and isinstance(factor, int) and length % factor:
            rows.reject(x, f"a height and a width that {factor} divides")
    return _shuffled(x, (*leading, channels * factor * factor, height // factor, width // factor))


def _channel_shuffle(call: Call) -> Value:
    x = operand(call)
    return rows.like(x, x.shape, CONTIGUOUS if x.strides is CONTIGUOUS else None)


def _grid_sample(call: Call) -> Value:
    x, grid = operand(call), operand(call, "grid")
    device = devices.common("grid_sample", (grid, x))
    for tensor in (x, grid):
        dtypes.require_float(tensor)
        rows.require_rank(tensor, 4, 5)
    dtype = dtypes.require_same((x, grid), call.modes, autocast=True)
    result = Tensor(Kind.TORCH, dtype if call.modes.autocast is False else None, device)
    rank = x.rank or grid.rank
    result.shape = (rows.size_at(x, 0), rows.size_at(x, 1), *shapes.unknown())
    if rank is not None:
        lengths = shapes.of_rank(rank - 2)
        rows.require_shape(grid, (rows.size_at(x, 0), *lengths, rank - 2), "a grid", x)
        result.shape = (*result.shape[:2], *views.with_rank(grid, rank).shape[1:-1])
    result.strides = CONTIGUOUS
    return result


def _affine_grid(call: Call) -> Value:
    theta, size = operand(call, "theta"), listed_sizes(call.args["size"]) or ()
    dtypes.require_float(theta)
    result = rows.like(theta, shapes.unknown(), None)
    if len(size) in (4, 5):
        count = len(size) - 2
        rows.require_shape(theta, (sizes.fresh(), count, count + 1), "matrices")
        result.shape = (size[0], *size[2:], count)
    result.dtype = theta.dtype if call.modes.autocast is False else None
    return result


_SHUFFLES = (
    ("pixel_shuffle", "pixelshuffle", "PixelShuffle", "upscale_factor", _pixel_shuffle),
    ("pixel_unshuffle", "pixelshuffle", "PixelUnshuffle", "downscale_factor", _pixel_unshuffle),
    ("channel_shuffle", "channelshuffle", "ChannelShuffle", "groups", _channel_shuffle),
)
_EVEN = "real(n, 8, 2 * h, w)"

OPS = (
    Op(
        functional("interpolate", "upsample"),
        f"input, {_RESIZE}, antialias=False",
        result=_interpolate,
        reads=INPUT,
        samples=(
            f"{_IMAGE}, scale_factor=2",
            f"{_IMAGE}, (5, h), mode='bilinear'",
            f"{_IMAGE}, scale_factor=(0.5, 1.7), mode='bicubic'",
            f"{_IMAGE}, 3, mode='area'",
            "real(n, 3, h), 4, mode='linear'",
            "real(n, 3, h), 4, mode='area'",
            "real(n, 3, h, w, 2), scale_factor=1.5, mode='trilinear'",
        ),
    ),
    *(
        Op(
            functional(key),
            f"input, {param}",
            result=result,
            reads=INPUT,
            samples=(f"{_EVEN}, 2",),
        )
        for key, _, _, param, result in _SHUFFLES
    ),
    Op(
        functional("grid_sample"),
        "input, grid, mode='bilinear', padding_mode='zeros', align_corners=None",
        result=_grid_sample,
        reads=("input", "grid"),
        samples=(f"{_IMAGE}, real(n, w, 4, 2)", "real(n, 3, h, w, 2), real(n, 2, 4, h, 3)"),
    ),
    Op(
        functional("affine_grid"),
        "theta, size, align_corners=None",
        result=_affine_grid,
        reads=("theta",),
        samples=("real(n, 2, 3), (n, 3, h, w)",),
    ),
)

LAYERS = (
    Layer(
        layer("upsampling", "Upsample"),
        _RESIZE,
        forward("interpolate", _interpolate),
        samples=(("scale_factor=2", _IMAGE), ("(4, 5), mode='bilinear'", _IMAGE)),
    ),
    *(
        Layer(
            layer("upsampling", f"Upsampling{mode.title()}2d"),
            _TARGET,
            forward("interpolate", partial(_in_mode, mode)),
            samples=(("scale_factor=2", _IMAGE),),
        )
        for mode in ("nearest", "bilinear")
    ),
    *(
        Layer(layer(module, name), param, forward(key, result), samples=(("2", _EVEN),))
        for key, module, name, param, result in _SHUFFLES
    ),
)
