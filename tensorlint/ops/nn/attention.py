"""`scaled_dot_product_attention` and `MultiheadAttention`."""

from __future__ import annotations

from collections.abc import Mapping

from tensorlint.facts import shapes, sizes
from tensorlint.facts.failure import Failure, Fault
from tensorlint.facts.shapes import show
from tensorlint.facts.sizes import Size
from tensorlint.facts.tensor import Assumed, Kind, Tensor
from tensorlint.facts.values import NONE, Unknown, Value, integer, tuple_of
from tensorlint.ops.call import Call, as_size
from tensorlint.ops.facets import devices, dtypes, layouts, views
from tensorlint.ops.facets import shapes as shaping
from tensorlint.ops.model import Layer, Op
from tensorlint.ops.nn import _rows as rows
from tensorlint.ops.nn._rows import FACTORY, forward, functional, layer, operand, optional

_QKV = ("query", "key", "value")


def mask_of(call: Call, name: str) -> Tensor | None:
    mask = optional(call, name)
    if mask is not None and mask.dtype is not None and mask.dtype.is_integer:
        detail = f"needs a bool or floating-point `{name}`, but gets {mask.dtype}"
        raise Failure(Fault.DTYPE, detail, mask)
    return mask


def batch_and_length(call: Call, x: Tensor) -> tuple[tuple[Size, ...], Size]:
    """Of a sequence whose rank is known. The batch size is in a tuple, empty if it has none."""
    batch_first = call.flag("batch_first")
    if x.rank != 3:
        return (), rows.size_at(x, 0)
    if batch_first is None:
        return (sizes.fresh(),), sizes.fresh()
    return (rows.size_at(x, int(not batch_first)),), rows.size_at(x, int(batch_first))


def require_masks(call: Call, names: tuple[str, str], query: Tensor, key: Tensor) -> None:
    """`names` are those of the attention mask and of the key padding mask."""
    (batch, length), (_, span) = batch_and_length(call, query), batch_and_length(call, key)
    attention, padding = (mask_of(call, name) for name in names)
    if padding is not None:
        rows.require_shape(padding, (*batch, span), f"a `{names[1]}`", key)
        devices.common("multi_head_attention_forward", (padding, query))
    # With the hint `is_causal`, the mask itself may go unread.
    is_read = not any(call.flag(name) is not False for name in call.args if "is_causal" in name)
    if attention is not None and is_read:
        devices.common("multi_head_attention_forward", (attention, query))
        rows.require_rank(attention, 2, 3)
        if attention.rank is not None:
            heads = call.size("num_heads") if "num_heads" in call.args else sizes.fresh()
            stacked = (sizes.product((*batch, heads)),) * (attention.rank - 2)
            rows.require_shape(attention, (*stacked, length, span), f"an `{names[0]}`", query)


def _dot_product(call: Call) -> Value:
    query, key, value = (operand(call, name) for name in _QKV)
    mask = mask_of(call, "attn_mask")
    device = devices.common("scaled_dot_product_attention", (mask, query, key, value))
    dtypes.require_float(query)
    dtype = dtypes.require_same((query, key, value), call.modes, autocast=True)
    (batch, (length, width)), (key_batch, (span, _)) = (rows.split_last(t, 2) for t in (query, key))
    rows.require_size(key, -1, width, "features in the keys, as in the queries", query)
    value_batch, (_, depth) = rows.split_last(value, 2)
    if call.flag("enable_gqa") is False:
        for other in (key_batch, value_batch):
            batch = shaping.broadcast(batch, other, query, key, value)
    if mask is not None:
        shaping.require_fits(mask, (*batch, length, span), query)
    return Tensor(Kind.TORCH, dtype, device, shape=(*batch, length, depth))


def _projection(call: Call) -> Tensor:
    return optional(call, "in_proj_weight") or operand(call, "q_proj_weight")


def _multi_head(call: Call) -> Value:
    query, key, value = (operand(call, name) for name in _QKV)
    weight = _projection(call)
    for x, attribute in ((value, "vdim"), (key, "kdim"), (query, "embed_dim")):
        result = rows.weighted(call, x, weight)
        rows.require_size(x, -1, call.size(attribute), "features", weight)
    query = views.with_rank(query, 2) if key.rank == 2 else rows.batched(query, 3)
    key = views.with_rank(key, len(query.shape))
    (batch, length), (key_batch, span) = batch_and_length(call, query), batch_and_length(call, key)
    if any(map(sizes.differ, batch, key_batch)) and call.flag("need_weights"):
        rows.reject(key, f"keys with the batch size of the queries {show(query.shape)}", query)
    require_masks(call, ("attn_mask", "key_padding_mask"), query, key)
    result.shape = (*query.shape[:-1], call.size("embed_dim"))
    result.assumed |= query.assumed & Assumed.SHAPE
    if batch and call.flag("batch_first") is not False:
        result.strides = _batch_first_strides(call, result, weight)
    return tuple_of(result, _weights(call, result, batch, length, span))


def _batch_first_strides(call: Call, result: Tensor, weight: Tensor) -> shapes.Strides:
    """A transposed view, except on the fused path that inference may take."""
    is_unfused = call.flag("training") or (weight.grad and call.modes.grad)
    if not (call.flag("batch_first") and is_unfused):
        return None
    return layouts.simplified(result.shape, layouts.dense(result.shape, (1, 0, 2)))


def _weights(
    call: Call, result: Tensor, batch: tuple[Size, ...], length: Size, span: Size
) -> Value:
    wanted, averaged = call.flag("need_weights"), call.flag("average_attn_weights")
    if wanted is False:
        return NONE
    if wanted is None or averaged is None:
        return Unknown("depends on `need_weights` and `average_attn_weights`")
    bias, zeros = call.flag("add_bias_kv"), call.flag("add_zero_attn")
    span = sizes.fresh() if bias is None or zeros is None else span + int(bias) + int(zeros)
    heads = () if averaged else (call.size("num_heads"),)
    dtype = result.dtype if call.modes.autocast is False else None
    return result.but(dtype=dtype, shape=(*batch, *heads, length, span), strides=None)


def _multi_head_state(call: Call) -> Mapping[str, Value]:
    args, width = call.args, call.size("embed_dim")
    weight = rows.parameter(call, (3 * width, width))
    state: dict[str, Value] = {
        "in_proj_weight": weight,
        "in_proj_bias": rows.bias(call, weight, (3 * width,)),
        "head_dim": integer(width // (call.size("num_heads") or 1)),
    }
    for name in ("kdim", "vdim"):
        state[name] = args["embed_dim" if call.is_none(name) else name]
    widths = [as_size(state[name]) for name in ("kdim", "vdim")]
    if any(sizes.differ(other, width) for other in widths):
        state["in_proj_weight"] = NONE
        for letter, inputs in zip("qkv", (width, *widths), strict=True):
            state[f"{letter}_proj_weight"] = weight.but(shape=(width, inputs))
    elif widths != [width, width]:
        state["in_proj_weight"] = weight.but(shape=shapes.of_rank(2))
    return state


_HEADS = "real(n, 2, h, 4), real(n, 2, w, 4), real(n, 2, w, 3)"
_CROSS = "real(n, h, 4), real(n, w, 4), real(n, w, 4)"

OPS = (
    Op(
        functional("scaled_dot_product_attention"),
        "query, key, value, attn_mask=None, dropout_p=0.0, is_causal=False, scale=None,"
        " enable_gqa=False",
        result=_dot_product,
        reads=(*_QKV, "attn_mask"),
        samples=(_HEADS, f"{_HEADS}, mask(n, 1, h, w)", "real(h, 4), real(n, w, 4), real(w, 3)"),
    ),
)

LAYERS = (
    Layer(
        layer("activation", "MultiheadAttention"),
        "embed_dim, num_heads, dropout=0.0, bias=True, add_bias_kv=False, add_zero_attn=False,"
        f" kdim=None, vdim=None, batch_first=False, {FACTORY}",
        forward(
            "multi_head_attention",
            _multi_head,
            (*_QKV, "attn_mask", "in_proj_weight", "q_proj_weight"),
            "query, key, value, key_padding_mask=None, need_weights=True, attn_mask=None,"
            " average_attn_weights=True, is_causal=False",
        ),
        _multi_head_state,
        (
            ("4, 2, batch_first=True", f"{_CROSS}, mask(n, w), attn_mask=mask(h, w)"),
            ("4, 2, batch_first=True", f"{_CROSS}, None, False, mask(2 * n, h, w)"),
            ("4, 2, add_bias_kv=True", "real(h, 4), real(w, 4), real(w, 4)"),
            (
                "4, 2, kdim=3, vdim=5",
                "real(h, n, 4), real(w, n, 3), real(w, n, 5), average_attn_weights=False",
            ),
        ),
    ),
)
