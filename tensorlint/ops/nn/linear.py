"""Linear maps, embeddings, and layers that only rearrange their input."""

from __future__ import annotations

from collections.abc import Mapping

from tensorlint.facts import shapes, sizes
from tensorlint.facts.dtypes import INT32, INT64
from tensorlint.facts.evidence import usually
from tensorlint.facts.shapes import CONTIGUOUS, Shape
from tensorlint.facts.tensor import Assumed, Bounds, Kind, Tensor
from tensorlint.facts.values import Seq, Unknown, Value, integer
from tensorlint.ops.call import Call
from tensorlint.ops.facets import devices, dtypes, views
from tensorlint.ops.facets import shapes as shaping
from tensorlint.ops.model import Layer, Op
from tensorlint.ops.nn import _rows as rows
from tensorlint.ops.nn._rows import FACTORY, WEIGHTED, forward, functional, layer, operand, optional
from tensorlint.ops.nn._windows import listed_sizes

_LOOKUP = ("input", "weight")
_BAG = (*_LOOKUP, "per_sample_weights")
_EMBEDDING_OPTIONS = "max_norm=None, norm_type=2.0, scale_grad_by_freq=False"


def _linear(call: Call) -> Value:
    x, weight = operand(call), operand(call, "weight")
    result = rows.weighted(call, x, weight, optional(call, "bias"))
    leading, _ = rows.split_last(x, 1)
    rows.require_size(x, -1, rows.size_at(weight, -1), "input features", weight)
    if weight.rank == 1:
        result.shape = leading
    elif weight.rank == 2:
        result.shape = (*leading, weight.shape[0])
    else:
        result.shape = (*leading, rows.size_at(weight, 0))
        result.assumed |= usually(Assumed.SHAPE, "the weight is a matrix")
    return result


def _linear_state(call: Call) -> Mapping[str, Value]:
    outputs = call.size("out_features")
    inputs = call.size("in_features") if "in_features" in call.args else sizes.fresh()
    weight = rows.parameter(call, (outputs, inputs))
    return {"weight": weight, "bias": rows.bias(call, weight, (outputs,))}


def _bilinear(call: Call) -> Value:
    left, right, weight = (operand(call, name) for name in ("input1", "input2", "weight"))
    leading, _ = rows.split_last(left, 1)
    rows.require_size(left, -1, rows.size_at(weight, 1), "features in its first input", weight)
    rows.require_size(right, -1, rows.size_at(weight, 2), "features in its second input", weight)
    device = devices.common("bilinear", (left, right, weight))
    is_plain = call.modes.autocast is False
    dtype = dtypes.require_same((left, right, weight), call.modes) if is_plain else None
    return Tensor(Kind.TORCH, dtype, device, shape=(*leading, rows.size_at(weight, 0)))


def _bilinear_state(call: Call) -> Mapping[str, Value]:
    shape = tuple(call.size(f"{name}_features") for name in ("out", "in1", "in2"))
    weight = rows.parameter(call, shape)
    return {"weight": weight, "bias": rows.bias(call, weight, shape[:1])}


def _looked_up(indices: Tensor, weight: Tensor, leading: Shape) -> Tensor:
    result = rows.like(weight, (*leading, rows.size_at(weight, -1)))
    result.device = devices.common("embedding", (indices, weight))
    return result


def _embedding(call: Call) -> Value:
    indices = operand(call)
    dtypes.require_one_of(indices, (INT64, INT32), "indices")
    return _looked_up(indices, operand(call, "weight"), indices.shape)


def _embedding_bag(call: Call) -> Value:
    indices, offsets = operand(call), optional(call, "offsets")
    if operand(call, "weight").dtype is INT64:
        return Unknown("`embedding_bag` with its operands in the old order")
    if call.is_none("offsets"):
        rows.require_rank(indices, 2, 2)
        dtypes.require_one_of(indices, (INT64, INT32), "indices")
        return _looked_up(indices, operand(call, "weight"), (rows.size_at(indices, 0),))
    for tensor in (indices, offsets):
        if tensor is not None and tensor.dtype is not None and tensor.dtype.is_float:
            dtypes.require_one_of(tensor, (INT64, INT32), "indices and offsets")
    devices.common("embedding_bag", (indices, offsets))
    extra = call.flag("include_last_offset")
    is_counted = offsets is not None and offsets.rank == 1 and extra is not None
    bags = rows.size_at(offsets, 0) - int(bool(extra)) if offsets and is_counted else sizes.fresh()
    return _looked_up(indices, operand(call, "weight"), (bags,))


def _adopted(call: Call, table: Tensor, freeze: str) -> Mapping[str, Value]:
    frozen = call.flag(freeze) if freeze in call.args else False
    weight = table.but(kind=Kind.TORCH, leaf=True, is_parameter=True, bounds=None, base=None)
    weight.grad = None if frozen is None else not frozen
    return {
        "weight": weight,
        "num_embeddings": integer(rows.size_at(table, 0)),
        "embedding_dim": integer(rows.size_at(table, -1)),
    }


def _embedding_state(call: Call) -> Mapping[str, Value]:
    given = call.args["_weight"]
    if isinstance(given, Tensor):
        return _adopted(call, given, "_freeze")
    weight = rows.parameter(call, (call.size("num_embeddings"), call.size("embedding_dim")))
    if not call.is_none("_weight"):
        weight.dtype = weight.device = None
    if call.flag("_freeze"):
        weight.grad = False
    return {"weight": weight}


def _pretrained_state(call: Call) -> Mapping[str, Value]:
    return _adopted(call, operand(call, "embeddings"), "freeze")


def _one_hot(call: Call) -> Value:
    labels = operand(call, "tensor")
    dtypes.require_one_of(labels, (INT64,), "class indices")
    classes = sizes.fresh() if call.integer("num_classes") == -1 else call.size("num_classes")
    shape = (*labels.shape, classes)
    return Tensor(Kind.TORCH, INT64, labels.device, None, shape, CONTIGUOUS, Bounds(0, 1, True))


def _identity(call: Call) -> Value:
    value = call.args["input"]
    return Unknown("a sequence that went through `Identity`") if isinstance(value, Seq) else value


def _flatten(call: Call) -> Value:
    return views.flatten(operand(call), call.integer("start_dim"), call.integer("end_dim"))


def _unflatten(call: Call) -> Value:
    x, dim = operand(call), call.integer("dim")
    parts = listed_sizes(call.args["unflattened_size"])
    located = None if dim is None else shaping.locate(x, (dim,))
    if located is None or parts is None:
        return views.alias(x, shapes.unknown(), CONTIGUOUS if x.strides is CONTIGUOUS else None)
    shape, strides, (at,) = located
    split = shaping.resolve(x.but(shape=(shape[at],)), parts)
    result = views.reshape(views.alias(x, shape, strides), (*shape[:at], *split, *shape[at + 1 :]))
    result.base = x.owner  # splitting an axis never copies
    return result


_LINEAR = Op(
    functional("linear"),
    "input, weight, bias=None",
    result=_linear,
    reads=WEIGHTED,
    settles=rows.AFRESH,
    samples=("real(n, h, 3), real(w, 3)", "real(n, 3), real(4, 3), real(4)", "real(h, w), real(w)"),
)
_BILINEAR_READS = ("input1", "input2", "weight", "bias")
_BAG_FORWARD = forward(
    "embedding_bag", _embedding_bag, _BAG, "input, offsets=None, per_sample_weights=None"
)

OPS = (
    _LINEAR,
    Op(
        functional("bilinear"),
        "input1, input2, weight, bias=None",
        result=_bilinear,
        samples=("real(n, 2), real(n, 3), real(4, 2, 3)",),
    ),
    Op(
        functional("embedding"),
        "input, weight, *options",
        result=_embedding,
        reads=_LOOKUP,
        settles=Assumed.LAYOUT,
        samples=("index(n, h), real(5, w)",),
    ),
    Op(
        functional("embedding_bag"),
        f"input, weight, offsets=None, {_EMBEDDING_OPTIONS}, mode='mean', sparse=False,"
        " per_sample_weights=None, include_last_offset=False, padding_idx=None",
        result=_embedding_bag,
        reads=_BAG,
        samples=("index(n, h), real(5, w)", "index(h), real(5, w), index(2)"),
    ),
    Op(
        functional("one_hot"),
        "tensor, num_classes=-1",
        result=_one_hot,
        reads=("tensor",),
        samples=("index(n, h)", "index(n), 4"),
    ),
)

LAYERS = (
    Layer(
        layer("linear", "Linear"),
        f"in_features, out_features, bias=True, {FACTORY}",
        forward("linear", _linear, WEIGHTED, settles=rows.AFRESH),
        _linear_state,
        (("3, 4", "real(n, h, 3)"), ("w, 1, False, dtype=torch.float64", "real(n, w)")),
    ),
    Layer(
        layer("linear", "LazyLinear"),
        f"out_features, bias=True, {FACTORY}",
        forward("linear", _linear, WEIGHTED, settles=rows.AFRESH),
        _linear_state,
        (("4", "real(n, w)"),),
    ),
    Layer(
        layer("linear", "Bilinear"),
        f"in1_features, in2_features, out_features, bias=True, {FACTORY}",
        forward("bilinear", _bilinear, _BILINEAR_READS, "input1, input2"),
        _bilinear_state,
        (("2, 3, 4", "real(n, 2), real(n, 3)"),),
    ),
    Layer(
        layer("sparse", "Embedding"),
        f"num_embeddings, embedding_dim, padding_idx=None, {_EMBEDDING_OPTIONS}, sparse=False,"
        f" _weight=None, _freeze=False, {FACTORY}",
        forward("embedding", _embedding, _LOOKUP, settles=rows.AFRESH),
        _embedding_state,
        (("5, w", "index(n, h)"), ("5, 3, _weight=torch.ones(5, 3), _freeze=True", "index(n)")),
    ),
    Layer(
        layer("sparse", "Embedding.from_pretrained"),
        "embeddings, freeze=True, padding_idx=None, *options",
        forward("embedding", _embedding, _LOOKUP, settles=rows.AFRESH),
        _pretrained_state,
        (("real(5, w)", "index(n, h)"), ("real(5, w), freeze=False", "index(n)")),
    ),
    Layer(
        layer("sparse", "EmbeddingBag"),
        f"num_embeddings, embedding_dim, {_EMBEDDING_OPTIONS}, mode='mean', sparse=False,"
        f" _weight=None, include_last_offset=False, padding_idx=None, {FACTORY}",
        _BAG_FORWARD,
        _embedding_state,
        (("5, w", "index(n, h)"), ("5, w, include_last_offset=True", "index(h), index(3)")),
    ),
    Layer(
        layer("linear", "Identity"),
        "*ignored",
        forward("identity", _identity),
        samples=(("", "real(n, h)"),),
    ),
    Layer(
        layer("flatten", "Flatten"),
        "start_dim=1, end_dim=-1",
        forward("flatten", _flatten),
        samples=(("", "real(n, 3, h, w)"), ("0, 1", "real(n, h, w)")),
    ),
    Layer(
        layer("flatten", "Unflatten"),
        "dim, unflattened_size",
        forward("unflatten", _unflatten),
        samples=(("1, (2, 3)", "real(n, 6, h)"), ("-1, (-1, 2)", "real(n, w)")),
    ),
)
