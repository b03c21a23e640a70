"""The Transformer layers and stacks. One parameter stands for those of all their sublayers."""

from __future__ import annotations

from collections.abc import Mapping
from functools import partial

from tensorlint.facts import sizes
from tensorlint.facts.objects import Instance
from tensorlint.facts.shapes import CONTIGUOUS
from tensorlint.facts.tensor import Kind, Tensor
from tensorlint.facts.values import Value
from tensorlint.ops.call import Call
from tensorlint.ops.facets import views
from tensorlint.ops.model import Layer, Op
from tensorlint.ops.nn import _rows as rows
from tensorlint.ops.nn._rows import FACTORY, forward, layer, operand
from tensorlint.ops.nn.attention import require_masks

_WEIGHT = "norm.weight"
_OPTIONS = "dim_feedforward=2048, dropout=0.1, activation=None"
_ENDING = f"layer_norm_eps=1e-5, batch_first=False, norm_first=False, bias=True, {FACTORY}"
_DECODING = (
    "tgt_mask=None, memory_mask=None, tgt_key_padding_mask=None, memory_key_padding_mask=None,"
    " tgt_is_causal=False, memory_is_causal=False"
)


def _checked(call: Call, x: Tensor) -> Tensor:
    """One of the sequences, with its rank settled."""
    weight = operand(call, _WEIGHT)
    rows.weighted(call, x, weight)
    rows.require_size(x, -1, rows.size_at(weight, 0), "features", weight)
    return rows.batched(x, 3)


def _result(call: Call, x: Tensor) -> Tensor:
    weight = operand(call, _WEIGHT)
    result = rows.weighted(call, x, weight)
    result.shape = x.shape
    if call.modes.autocast is not False:
        result.dtype = None
    is_normed_last = "norm_first" in call.args and call.flag("norm_first") is False
    result.strides = CONTIGUOUS if is_normed_last or x.strides is CONTIGUOUS else None
    return result


def _has_own_layers(call: Call) -> bool:
    """A stack of the user's layers takes whatever those take."""
    given = call.args.get("encoder_layer") or call.args.get("decoder_layer")
    return isinstance(given, Instance) and given.cls is not None


def _encode(mask: str, call: Call) -> Value:
    if _has_own_layers(call):
        source = operand(call, "src")
        return Tensor(Kind.TORCH, source.dtype, source.device)
    source = _checked(call, operand(call, "src"))
    require_masks(call, (mask, "src_key_padding_mask"), source, source)
    return _result(call, source)


def _decode(context: str, call: Call) -> Value:
    if not (call.is_none("custom_encoder") and call.is_none("custom_decoder")):
        return Tensor(Kind.TORCH)
    if _has_own_layers(call):
        target = operand(call, "tgt")
        return Tensor(Kind.TORCH, target.dtype, target.device)
    memory = _checked(call, operand(call, context))
    target = _checked(call, operand(call, "tgt"))
    if operand(call, "tgt").rank is None:
        target = views.with_rank(operand(call, "tgt"), len(memory.shape)).but(
            assumed=target.assumed
        )
    elif operand(call, context).rank is None:
        memory = views.with_rank(operand(call, context), len(target.shape))
    if context == "src":
        require_masks(call, ("src_mask", "src_key_padding_mask"), memory, memory)
    require_masks(call, ("tgt_mask", "tgt_key_padding_mask"), target, target)
    require_masks(call, ("memory_mask", "memory_key_padding_mask"), target, memory)
    return _result(call, target)


def _state(call: Call) -> Mapping[str, Value]:
    return {_WEIGHT: rows.parameter(call, (call.size("d_model"),))}


def _stack_state(call: Call) -> Mapping[str, Value]:
    """The stack copies a layer that is out of sight here, with whatever dtype and device it has."""
    weight = rows.parameter(call, (sizes.fresh(),))
    weight.dtype = weight.device = None
    return {_WEIGHT: weight}


def _causal_mask(call: Call) -> Value:
    mask = rows.buffer(call, (call.size("sz"),) * 2)
    mask.leaf = None
    return mask


_SEQUENCES = ("src", "tgt", "memory", _WEIGHT)
_DECODER = forward(
    "transformer", partial(_decode, "memory"), _SEQUENCES, f"tgt, memory, {_DECODING}"
)
_LAYER = f"d_model, nhead, {_OPTIONS}, {_ENDING}"
_PADDING = "src_key_padding_mask=None, is_causal=False"

OPS = (
    Op(
        layer("transformer", "Transformer.generate_square_subsequent_mask"),
        f"sz, {FACTORY}",
        result=_causal_mask,
        reads=(),
        samples=("h", "h, dtype=torch.float64"),
    ),
)

LAYERS = (
    Layer(
        layer("transformer", "TransformerEncoderLayer"),
        _LAYER,
        forward(
            "transformer",
            partial(_encode, "src_mask"),
            _SEQUENCES,
            f"src, src_mask=None, {_PADDING}",
        ),
        _state,
        (
            ("4, 2, 8", "real(h, n, 4), mask(h, h), mask(n, h)"),
            ("4, 2, 8, batch_first=True, norm_first=True", "real(n, h, 4), None, mask(n, h)"),
        ),
    ),
    Layer(
        layer("transformer", "TransformerDecoderLayer"),
        _LAYER,
        _DECODER,
        _state,
        (("4, 2, 8", "real(h, n, 4), real(w, n, 4), mask(h, h), mask(h, w)"),),
    ),
    Layer(
        layer("transformer", "TransformerEncoder"),
        "encoder_layer, num_layers, norm=None, *options",
        forward("transformer", partial(_encode, "mask"), _SEQUENCES, f"src, mask=None, {_PADDING}"),
        _stack_state,
        (("torch.nn.TransformerEncoderLayer(4, 2, 8), 1", "real(h, n, 4), mask(h, h)"),),
    ),
    Layer(
        layer("transformer", "TransformerDecoder"),
        "decoder_layer, num_layers, norm=None",
        _DECODER,
        _stack_state,
        (("torch.nn.TransformerDecoderLayer(4, 2, 8), 1", "real(h, n, 4), real(w, n, 4)"),),
    ),
    Layer(
        layer("transformer", "Transformer"),
        f"d_model=512, nhead=8, num_encoder_layers=6, num_decoder_layers=6, {_OPTIONS},"
        f" custom_encoder=None, custom_decoder=None, {_ENDING}",
        forward(
            "transformer",
            partial(_decode, "src"),
            _SEQUENCES,
            "src, tgt, src_mask=None, tgt_mask=None, memory_mask=None, src_key_padding_mask=None,"
            " tgt_key_padding_mask=None, memory_key_padding_mask=None, src_is_causal=False,"
            " tgt_is_causal=False, memory_is_causal=False",
        ),
        _state,
        (("4, 2, 1, 1, 8", "real(w, n, 4), real(h, n, 4), tgt_mask=mask(h, h)"),),
    ),
)
