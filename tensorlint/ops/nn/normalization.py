"""Batch, instance, layer, group and RMS normalisation, and `normalize`."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from functools import partial

from tensorlint.facts import shapes, sizes
from tensorlint.facts.dtypes import BFLOAT16, FLOAT16, FLOAT32, FLOAT64, INT64
from tensorlint.facts.evidence import usually
from tensorlint.facts.shapes import CONTIGUOUS, Shape
from tensorlint.facts.tensor import Assumed, Tensor
from tensorlint.facts.values import Const, Scalar, Value, tuple_of
from tensorlint.ops.call import Call
from tensorlint.ops.facets import bounds, devices, dtypes, layouts, views
from tensorlint.ops.facets import shapes as shaping
from tensorlint.ops.model import Layer, Op
from tensorlint.ops.nn import _rows as rows
from tensorlint.ops.nn._formats import follow_format
from tensorlint.ops.nn._rows import FACTORY, INPUT, WEIGHTED, forward, functional, layer, operand
from tensorlint.ops.nn._windows import listed_sizes

_RUNNING = "running_mean=None, running_var=None, weight=None, bias=None"


def _scale(call: Call) -> Tensor | None:
    """The weight, or else a tensor that stands for the layer's dtype, device and channels."""
    for name in ("weight", "running_mean"):
        if isinstance(call.args.get(name), Tensor):
            return rows.optional(call, name)
    return None


def _normalized(call: Call, x: Tensor, *, widens: bool = False) -> Tensor:
    """A half-precision input may have float32 weights. `widens`: autocast runs it in float32."""
    scale, modes = _scale(call), call.modes
    result = rows.like(x, x.shape)
    result.device = devices.common("batch_norm", (x, scale))
    dtypes.require_float(x)
    if scale is not None and x.dtype is None:
        if scale.dtype is FLOAT64 or modes.autocast is False:
            result.dtype = scale.dtype
            if scale.dtype is FLOAT32:
                result.assumed |= usually(Assumed.DTYPE, "the input is float32, like the weight")
    elif scale is not None and not (scale.dtype is FLOAT32 and x.dtype in (FLOAT16, BFLOAT16)):
        dtypes.require_same((x, scale), modes, autocast=True)
    if widens:
        result.dtype = dtypes.autocast_float32(result.dtype, x, modes)
    return result


def _require_channels(call: Call, x: Tensor, axis: int = 1) -> None:
    scale = _scale(call)
    if scale is not None:
        rows.require_size(x, axis, shapes.elements(scale.shape), "channels", scale)


def _batch_norm(least: int, most: int | None, call: Call) -> Value:
    x = operand(call)
    rows.require_rank(x, least, most)
    if least == most:
        x = views.with_rank(x, least)
    _require_channels(call, x)
    result = _normalized(call, x)
    result.shape = _with_channels(call, x)
    if x.strides is not CONTIGUOUS:
        is_kept = x.rank == 4 and layouts.is_channels_last(x)
        result.strides = layouts.channels_last(result.shape) if is_kept else None
    return result


def _with_channels(call: Call, x: Tensor) -> Shape:
    """The layer tells a number of channels that nothing else does, as of data from a file."""
    scale, axes = _scale(call), shapes.ranked(x.shape)
    if scale is None or axes is None or not shapes.is_concrete(scale.shape):
        return x.shape
    is_open = [key[0] for key in sizes.unknowns_of(axes[1])] == ["?"] and axes.count(axes[1]) == 1
    return (axes[0], shapes.elements(scale.shape), *axes[2:]) if is_open else x.shape


def _instance_norm(count: int | None, call: Call) -> Value:
    x = operand(call)
    if count is None:
        _require_channels(call, x)
    else:
        rows.require_rank(x, count + 1, count + 2)
        if isinstance(call.args.get("weight"), Tensor):
            _require_channels(call, x, -count - 1)
    result = _normalized(call, x)
    result.strides = CONTIGUOUS if x.strides is CONTIGUOUS else None
    return result


def _group_norm(call: Call) -> Value:
    x = operand(call)
    rows.require_rank(x, 2)
    _require_channels(call, x)
    channels, groups = rows.size_at(x, 1), call.integer("num_groups")
    if groups and isinstance(channels, int) and channels % groups:
        rows.reject(x, f"a number of channels that {groups} groups divide")
    result = _normalized(call, x, widens=True)
    return result if x.rank in (2, 3) else follow_format(result, x, on_gpu=False)


def _normalized_shape(call: Call) -> Shape | None:
    value = call.args["normalized_shape"]
    return (
        call.shape("normalized_shape") if isinstance(value, Const | Scalar) else listed_sizes(value)
    )


def _require_trailing(call: Call, x: Tensor) -> None:
    wanted = shapes.ranked(_normalized_shape(call) or shapes.unknown())
    if wanted and any(map(sizes.differ, rows.split_last(x, len(wanted))[1], wanted)):
        rows.reject(x, f"a shape that ends in {shapes.show(wanted)}")


def _layer_norm(call: Call) -> Value:
    x = operand(call)
    _require_trailing(call, x)
    if x.device is not None and x.device.type == "cuda" and not x.device.assumed:
        dtypes.require_same((x, _scale(call)), call.modes, autocast=True)  # only the CPU mixes
    return _normalized(call, x, widens=True)


def _rms_norm(call: Call) -> Value:
    x = operand(call)
    _require_trailing(call, x)
    dtypes.require_float(x)
    result = rows.like(x, x.shape, CONTIGUOUS if x.strides is CONTIGUOUS else None)
    result.device = devices.common("layer_norm", (x, _scale(call)))
    result.dtype = dtypes.autocast_float32(x.dtype, x, call.modes)
    return result


def _local_response_norm(call: Call) -> Value:
    x = operand(call)
    rows.require_rank(x, 3)
    result = rows.like(x, x.shape, CONTIGUOUS if x.strides is CONTIGUOUS else None)
    result.dtype = dtypes.floated(x.dtype, call.modes) if call.modes.autocast is False else None
    return result


def _normalize(call: Call) -> Value:
    x = operand(call)
    dtypes.require_float(x)
    shaping.check_axes(x, shaping.integers(call.args["dim"]) or ())
    result = rows.like(x, x.shape, layouts.preserved(x))
    result.dtype = dtypes.autocast_float32(x.dtype, x, call.modes)
    result.bounds = bounds.SIGNED_UNIT if (call.number("p") or 0) >= 1 else None
    return result


def _affine(call: Call, flag: str, shape: Shape) -> dict[str, Value]:
    weight = rows.switched(call, flag, rows.parameter, shape)
    return {"weight": weight, "bias": rows.bias(call, weight, shape)}


def _running_state(call: Call) -> Mapping[str, Value]:
    shape = (call.size("num_features") if "num_features" in call.args else sizes.fresh(),)
    state = _affine(call, "affine", shape)
    mean = rows.switched(call, "track_running_stats", rows.buffer, shape)
    state["running_mean"] = state["running_var"] = state["num_batches_tracked"] = mean
    if isinstance(mean, Tensor):
        state["running_var"] = mean.but()
        state["num_batches_tracked"] = mean.but(dtype=INT64, shape=())
    return state


def _trailing_state(call: Call) -> Mapping[str, Value]:
    state = _affine(call, "elementwise_affine", _normalized_shape(call) or shapes.unknown())
    if "bias" not in call.args:
        del state["bias"]
    if isinstance(call.args["normalized_shape"], Const | Scalar):
        state["normalized_shape"] = tuple_of(call.args["normalized_shape"])
    return state


def _running_layers(count: int) -> Iterator[Layer]:
    x = f"real(n, 3, {', '.join('hwh'[:count])})"
    least = count + 2 if count > 1 else 2
    batch = forward("batch_norm", partial(_batch_norm, least, count + 2), WEIGHTED)
    instance = forward("instance_norm", partial(_instance_norm, count), WEIGHTED)
    for kind, op, default in (("Batch", batch, True), ("Instance", instance, False)):
        module, name = f"{kind.lower()}norm", f"{kind}Norm{count}d"
        samples = (("3", x), (f"3, affine={not default}", x))
        params = f"num_features, {_running_params(default)}"
        yield Layer(layer(module, name), params, op, _running_state, samples)
        lazy = layer(module, f"Lazy{name}")
        yield Layer(lazy, _running_params(True), op, _running_state, (("", x),))


def _running_params(default: bool) -> str:
    switches = f"affine={default}, track_running_stats={default}"
    return f"eps=1e-5, momentum=0.1, {switches}, {FACTORY}, bias=True"


OPS = (
    Op(
        functional("batch_norm"),
        f"input, {_RUNNING}, training=False, momentum=0.1, eps=1e-5",
        result=partial(_batch_norm, 2, None),
        reads=WEIGHTED,
        samples=("real(n, 3, h, w), None, None, real(3), None, True",),
    ),
    Op(
        functional("instance_norm"),
        f"input, {_RUNNING}, use_input_stats=True, momentum=0.1, eps=1e-5",
        result=partial(_instance_norm, None),
        reads=WEIGHTED,
        samples=("real(n, 3, h, w)", "real(n, 3, h), weight=real(3)"),
    ),
    Op(
        functional("group_norm"),
        "input, num_groups, weight=None, bias=None, eps=1e-5",
        result=_group_norm,
        reads=WEIGHTED,
        samples=("real(n, h, w), 2", "real(n, 4, h, w), 2, real(4)"),
    ),
    Op(
        functional("layer_norm"),
        "input, normalized_shape, weight=None, bias=None, eps=1e-5",
        result=_layer_norm,
        reads=WEIGHTED,
        samples=("real(n, h, w), (h, w)", "real(n, h, w), [w], real(w)"),
    ),
    Op(
        functional("rms_norm"),
        "input, normalized_shape, weight=None, eps=None",
        result=_rms_norm,
        reads=WEIGHTED,
        samples=("real(n, h, w), [w], real(w)",),
    ),
    Op(
        functional("local_response_norm"),
        "input, size, *options",
        result=_local_response_norm,
        reads=INPUT,
        samples=("real(n, 3, h, w), 2",),
    ),
    Op(
        functional("normalize"),
        "input, p=2.0, dim=1, eps=1e-12",
        result=_normalize,
        reads=INPUT,
        samples=("real(n, h)", "real(n, h, w), dim=-1"),
    ),
)

LAYERS = (
    *(row for count in (1, 2, 3) for row in _running_layers(count)),
    Layer(
        layer("batchnorm", "SyncBatchNorm"),
        "num_features, eps=1e-5, momentum=0.1, affine=True, track_running_stats=True,"
        f" process_group=None, {FACTORY}, bias=True",
        forward("batch_norm", partial(_batch_norm, 2, None), WEIGHTED),
        _running_state,
        (("3", "real(n, 3, h)"),),
    ),
    Layer(
        layer("normalization", "GroupNorm"),
        f"num_groups, num_channels, eps=1e-5, affine=True, {FACTORY}, bias=True",
        forward("group_norm", _group_norm, WEIGHTED),
        lambda call: _affine(call, "affine", (call.size("num_channels"),)),
        (("2, 4", "real(n, 4, h, w)"), ("2, 4, affine=False", "real(n, h, w)")),
    ),
    Layer(
        layer("normalization", "LayerNorm"),
        f"normalized_shape, eps=1e-5, elementwise_affine=True, bias=True, {FACTORY}",
        forward("layer_norm", _layer_norm, WEIGHTED, settles=Assumed.LAYOUT),
        _trailing_state,
        (("w", "real(n, h, w)"), ("(h, w), elementwise_affine=False", "real(n, h, w)")),
    ),
    Layer(
        layer("normalization", "RMSNorm"),
        f"normalized_shape, eps=None, elementwise_affine=True, {FACTORY}",
        forward("rms_norm", _rms_norm, WEIGHTED),
        _trailing_state,
        (("w", "real(n, h, w)"),),
    ),
    Layer(
        layer("normalization", "LocalResponseNorm"),
        "size, *options",
        forward("local_response_norm", _local_response_norm),
        samples=(("2", "real(n, 3, h)"),),
    ),
)
