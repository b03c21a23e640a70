"""Elementwise ops that choose or blend values, and ops that fill a tensor."""

from __future__ import annotations

import math

from tensorlint.facts import shapes, sizes
from tensorlint.facts.dtypes import BOOL, INT64, UINT8
from tensorlint.facts.join import scalar_type
from tensorlint.facts.tensor import Bounds, Kind, Tensor
from tensorlint.facts.values import NONE, Seq, Unknown, Value
from tensorlint.ops.call import Call
from tensorlint.ops.facets import bounds, devices, dtypes
from tensorlint.ops.facets import shapes as shaping
from tensorlint.ops.model import Op
from tensorlint.ops.tensor._elementwise import Compute, elementwise, in_place
from tensorlint.ops.tensor._rows import (
    beside,
    both,
    derived,
    function,
    method,
    require_storable,
    written,
)

_CLAMP = ("input", "min", "max")


def _clamp(call: Call) -> Tensor:
    low, high = (
        Bounds(absent, absent) if call.is_none(name) else bounds.of(call.args[name])
        for name, absent in (("min", -math.inf), ("max", math.inf))
    )
    limits = bounds.clamp(bounds.of(call.args["input"]), low, high)
    # Beside a number, torch reads the other bound as a number too, wherever it is.
    has_number = any(scalar_type(call.args.get(name, NONE)) for name in ("min", "max"))
    names = _CLAMP[:1] if has_number else _CLAMP
    result = elementwise(call, names, dtypes.promoted(*_CLAMP)(call), limits)
    if result.dtype is not None and result.dtype.is_float:
        for name in ("min", "max"):
            require_storable(call.args.get(name), result)
    return result


def _clamps(names: str, params: str, *samples: str) -> tuple[Op, Op]:
    return (
        Op(both(names), params, "clamp", result=_clamp, samples=samples),
        in_place(names, params, "clamp", _clamp, samples),
    )


def positions(tensor: Tensor) -> Seq:
    """One vector of indices for each axis, as `nonzero(as_tuple=True)` gives."""
    shape = (sizes.fresh(),)
    vectors = [Tensor(Kind.TORCH, INT64, tensor.device, shape=shape) for _ in tensor.shape or "1"]
    return Seq("tuple", None, vectors[0]) if tensor.rank is None else Seq("tuple", tuple(vectors))


def _where(call: Call) -> Value:
    condition = call.tensor("condition")
    if condition is None:
        return Unknown("the condition is not a tensor")
    if call.is_none("input"):
        return positions(condition)
    dtypes.require_one_of(condition, (BOOL, UINT8), "a condition")
    limits = bounds.loose(bounds.union(bounds.of(call.args[name]) for name in ("input", "other")))
    dtype = dtypes.promoted("input", "other")(call)
    return elementwise(call, ("condition", "input", "other"), dtype, limits)


def _check_mask(tensor: Tensor, call: Call) -> Tensor:
    mask = call.tensor("mask") or Tensor(Kind.MAYBE)
    dtypes.require_one_of(mask, (BOOL,), "a mask")
    require_storable(call.args.get("value"), tensor)
    if shapes.least_rank(mask.shape):
        devices.common("masked_fill", (tensor, mask))
    return mask


def _masked_fill(tensor: Tensor, call: Call) -> Tensor:
    mask = _check_mask(tensor, call)
    filler = bounds.stored(bounds.of(call.args.get("value") or call.args["source"]), tensor.dtype)
    limits = bounds.loose(bounds.union((tensor.bounds, filler)))
    # A mask of which nothing is known is as good as never larger than what it masks.
    is_vague = not shapes.least_rank(mask.shape) and shapes.least_rank(tensor.shape) > 1
    if is_vague and 1 not in tensor.shape:
        return beside(tensor, tensor.dtype, tensor.shape, limits)
    return beside(tensor, tensor.dtype, shaping.broadcast_all((tensor, mask)), limits)


def _masked_fill_in_place(tensor: Tensor, call: Call) -> Tensor:
    shaping.require_fits(_check_mask(tensor, call), tensor.shape, tensor)
    filler = bounds.of(call.args.get("value") or call.args["source"])
    return written(tensor, call, filler, may_overlap=True)


def _fill(tensor: Tensor, call: Call) -> Tensor:
    value = call.args.get("value")
    if tensor.shape and sizes.differ(shapes.elements(tensor.shape), 1):
        require_storable(value, tensor)
    return written(tensor, call, bounds.of(value) if value else Bounds(0, 0), may_overlap=True)


def _copy(tensor: Tensor, call: Call) -> Tensor:
    source = call.tensor("other")
    if source is not None:
        shaping.require_fits(source, tensor.shape, tensor)
    return written(tensor, call, bounds.of(call.args["other"]))


def _draw(tensor: Tensor, call: Call) -> Tensor:
    if not call.name.endswith(("random_", "bernoulli_", "geometric_")):
        dtypes.require_float(tensor)
    return written(tensor, call, None)


def _blend(*names: str) -> Compute:
    dtype = dtypes.promoted(*names)
    return lambda call: elementwise(call, names, dtype(call))


def _lerp(call: Call) -> Tensor:
    is_scalar = any(tensor and not tensor.shape for tensor in map(call.tensor, ("input", "end")))
    dtype = None if is_scalar else dtypes.same_as("input")(call)
    return elementwise(call, ("input", "end", "weight"), dtype)


_fused = _blend("input", "tensor1", "tensor2")
_FUSED = "input, tensor1, tensor2, *, value=1"
_MASKED = ("x, mask, 1", "x, y, 0.5", "f, f > 0, -1e9")
_SCATTERED = "f, f > 0, g.contiguous()"

OPS = (
    *_clamps("clamp clip", "input, min=None, max=None", "x, 0, 1", "x, max=0.5", "f, g", "f, -1e9"),
    *_clamps("clamp_min", "input, min", "x, 1", "x, y"),
    *_clamps("clamp_max", "input, max", "x, 1.5"),
    Op(
        function("where"),
        "condition, input=None, other=None",
        result=_where,
        reads=("input", "other"),
        samples=("mask, x, y", "mask, x, 0.5", "mask, 1, 0", "x, y, z", "mask"),
    ),
    Op(
        method("where"),
        "input, condition, other",
        result=_where,
        reads=("input", "other"),
        samples=("x, mask, y",),
    ),
    derived(
        both("masked_fill"), "input, mask, value", _masked_fill, *_MASKED, reads=("input", "value")
    ),
    derived(
        method("masked_fill_"),
        "input, mask, value",
        _masked_fill_in_place,
        *_MASKED,
        key="masked_fill",
        reads=("input", "value"),
        mutates="input",
    ),
    derived(
        both("masked_scatter"),
        "input, mask, source",
        _masked_fill,
        _SCATTERED,
        reads=("input", "source"),
    ),
    derived(
        method("masked_scatter_"),
        "input, mask, source",
        _masked_fill_in_place,
        _SCATTERED,
        key="masked_scatter",
        reads=("input", "source"),
        mutates="input",
    ),
    derived(
        method("fill_"),
        "input, value",
        _fill,
        *("x, 1", "x, 1e9", "x, 300", "x, -1"),
        key="fill",
        reads=("value",),
        mutates="input",
    ),
    derived(method("zero_"), "input", _fill, "x", key="fill", reads=(), mutates="input"),
    derived(
        method("fill_diagonal_"),
        "input, fill_value, wrap=False",
        lambda x, call: written(x, call, bounds.of(call.args["fill_value"]), may_overlap=True),
        "tensor(n, n), 2",
        mutates="input",
    ),
    derived(
        method("copy_"),
        "input, other, non_blocking=False",
        _copy,
        *("f, y", "x, y.detach()"),
        key="copy",
        reads=("other",),
        mutates="input",
    ),
    derived(
        method("normal_ uniform_ exponential_ cauchy_ log_normal_ random_ bernoulli_"),
        "input, *settings",
        _draw,
        "x",
        key="random",
        reads=(),
        mutates="input",
    ),
    Op(both("lerp"), "input, end, weight", result=_lerp, samples=("f, g, 0.5", "f, g, g")),
    in_place("lerp", "input, end, weight", "lerp", _lerp, ("f, g, 0.5",)),
    Op(both("addcmul addcdiv"), _FUSED, result=_fused, samples=("x, y, z", "f, g, g, value=2")),
    in_place("addcmul addcdiv", _FUSED, "addcmul", _fused, ("f, g, g",)),
)
