"""Names and families of the functions that reach the guard."""

from __future__ import annotations

from collections.abc import Callable
from functools import cache
from typing import Any

import torch
from torch._library.custom_ops import CustomOpDef


def _names(text: str) -> frozenset[str]:
    return frozenset(text.split())


LAYERS = _names("""
    linear bilinear conv1d conv2d conv3d conv_transpose1d conv_transpose2d conv_transpose3d
    convolution conv_tbc embedding embedding_bag batch_norm instance_norm layer_norm group_norm
    rms_norm local_response_norm
""")
RECURRENT = _names("lstm gru rnn_tanh rnn_relu lstm_cell gru_cell rnn_tanh_cell rnn_relu_cell")
MATMUL = _names("""
    matmul rmatmul linalg_matmul mm bmm mv dot addmm addmv addbmm baddbmm einsum tensordot
    linalg_multi_dot
""")
ATTENTION = _names("""
    scaled_dot_product_attention multi_head_attention_forward _native_multi_head_attention
    _transformer_encoder_layer_fwd
""")
ELEMENTWISE_LOSSES = _names("""
    mse_loss l1_loss smooth_l1_loss huber_loss kl_div poisson_nll_loss soft_margin_loss
    hinge_embedding_loss margin_ranking_loss gaussian_nll_loss
""")
LOSSES = ELEMENTWISE_LOSSES | _names("""
    cross_entropy linear_cross_entropy nll_loss binary_cross_entropy
    binary_cross_entropy_with_logits ctc_loss cosine_embedding_loss multi_margin_loss
    multilabel_margin_loss multilabel_soft_margin_loss triplet_margin_loss
    triplet_margin_with_distance_loss
""")
MODEL_WORK = LAYERS | RECURRENT | MATMUL | ATTENTION | LOSSES

CASTS = _names("to type type_as float double half bfloat16 long int short char byte")
MOVES = CASTS | _names("cpu cuda pin_memory clone contiguous")
CONSTRUCTORS = _names("tensor as_tensor asarray new_tensor from_numpy")
TO_PYTHON = _names("item tolist numpy __array__ __float__")
BACKWARD = _names("backward grad")
UPDATES = _names("sgd adam adamw adamax nadam radam adagrad adadelta rmsprop rprop asgd")
COMPARISONS = _names("eq ne lt le gt ge greater less isclose bool")
# Their integer operands choose elements, and are no part of the result's value.
INDEXING = _names("""
    __getitem__ embedding embedding_bag one_hot gather index_select take take_along_dim
    scatter scatter_add scatter_reduce index_add index_copy index_fill index_put
    repeat_interleave bincount split narrow _pack_padded_sequence
""")
# They read only the dtype, device or shape of their operand.
LIKE = _names("""
    empty_like zeros_like ones_like full_like rand_like randn_like randint_like new new_empty
    new_zeros new_ones new_full new_empty_strided new_tensor arange zeros ones full
""")
UNINITIALISED = _names("empty empty_like empty_strided empty_permuted new_empty new_empty_strided")
# Only the first operand lends its values.
FIRST_OPERAND = _names("to type_as view_as expand_as reshape_as")
# The guard passes these straight on: they compute nothing.
INERT = _names("""
    size dim ndimension numel nelement stride is_contiguous is_floating_point is_complex
    element_size data_ptr storage_offset untyped_storage get_device is_inference __len__
    __hash__ __repr__ __format__ __reduce_ex__ __setstate__ __deepcopy__ __dir__ __iter__ device
    _set_grad_enabled _has_compatible_shallow_copy_type _parse_to _is_view record_stream
""")
# Libraries of ops that exchange tensors between ranks, and may return before the data arrives.
COLLECTIVES = ("c10d", "_c10d_functional", "_dtensor::", "symm_mem::")
_WATCHED_ATTRIBUTES = _names("get_T get_mT get_data get_grad set_data set_grad set_requires_grad")
_OPERATORS = {
    f"__{operator}__": name
    for operator, name in [
        *((same, same) for same in _names("add sub mul div matmul neg pow rsub rdiv rpow rmatmul")),
        *((same, same) for same in _names("eq ne lt le gt ge")),
        *((f"i{same}", f"{same}_") for same in _names("add sub mul div pow")),
        ("radd", "add"),
        ("rmul", "mul"),
        ("truediv", "div"),
        ("rtruediv", "rdiv"),
    ]
} | {"subtract": "sub", "multiply": "mul", "divide": "div", "true_divide": "div", "negative": "neg"}
_ALSO_POINTWISE = CASTS | _names("rsub rdiv rpow log_sigmoid softplus dropout contiguous")


class Op:
    __slots__ = ("family", "in_place", "inert", "name", "pointwise")

    def __init__(self, name: str) -> None:
        self.name = name
        trailing = name.endswith("_") and not name.endswith("__")
        self.family = name[:-1] if trailing else name  # `add` for `add_`
        self.in_place = trailing or name == "__setitem__"
        attribute = name.startswith(("get_", "set_")) and name != "set_"
        self.inert = (
            name in INERT
            or name.startswith("profiler::")
            or (attribute and name not in _WATCHED_ATTRIBUTES)
        )
        self.pointwise = not self.inert and _is_pointwise(self.family)

    def __str__(self) -> str:
        shown = {"__getitem__": "indexing", "__setitem__": "assignment", "__array__": "NumPy"}
        plain = {"rsub": "sub", "rdiv": "div", "rpow": "pow", "rmatmul": "matmul"}
        name = plain.get(self.name, self.name.removeprefix("get_").removeprefix("set_"))
        return shown.get(self.name) or f"`{name}`"


@cache
def op_named(name: str) -> Op:
    return Op(name)


def name_of(function: Callable[..., Any]) -> str:
    """One name for an op's function, method and operator; `library::name` for a custom op."""
    packet = getattr(function, "overloadpacket", function)
    qualified = getattr(packet, "_qualified_op_name", None)
    if isinstance(qualified, str):
        return qualified.removeprefix("aten::")
    name: str = getattr(function, "__name__", type(function).__name__)
    if getattr(function, "__module__", None) == "torch.distributed.distributed_c10d":
        return f"c10d::{name}"  # its `gather` and `scatter` are not torch's
    if name in ("__get__", "__set__"):
        descriptor = getattr(function, "__self__", None)
        attribute = getattr(getattr(descriptor, "fget", descriptor), "__name__", "")
        return f"{name.strip('_')}_{attribute}"
    return _OPERATORS.get(name, name)


def requested_name(op: object) -> str:
    """The name behind one entry of `ops=`. Raises for an op that the guard would never see."""
    if isinstance(op, str):
        return _named_in_text(op)
    if isinstance(op, CustomOpDef):
        return op._qualname
    if isinstance(op, (torch._ops.OpOverload, torch._ops.OpOverloadPacket)):
        return name_of(op)
    if not callable(op):
        raise TypeError(f"ops must hold torch functions or their names, not {op!r}")
    owner = getattr(getattr(op, "__objclass__", op), "__module__", None) or ""
    if owner.partition(".")[0] != "torch" or isinstance(op, (type, torch.nn.Module)):
        raise ValueError(
            f"ops cannot watch {op!r}: name a torch function, a `torch.library` op or an"
            " `autograd.Function`, or call `expect` on its operands"
        )
    return name_of(op)


def _named_in_text(text: str) -> str:
    *path, last = text.removeprefix("torch.").replace("::", ".").split(".")
    if path[:1] == ["ops"] or "::" in text:
        parts = [part for part in (*path, last) if part != "ops"]
        if len(parts) >= 2 and all(part.isidentifier() for part in parts):
            return f"{parts[0]}::{parts[1]}".removeprefix("aten::")  # it may be registered later
    else:
        space: object = torch
        for part in path:
            space = torch.nn.functional if part == "F" else getattr(space, part, None)
        for owner in (space,) if path else (torch.nn.functional, torch, torch.Tensor):
            function = getattr(owner, last, None)
            if callable(function) and not isinstance(function, type):
                return name_of(function)
        for registered in torch._C._dispatch_get_all_op_names():
            library, _, name = registered.partition(".")[0].partition("::")
            if name == last and path in ([], [library]):
                return f"{library}::{name}".removeprefix("aten::")
    raise ValueError(
        f"ops names {text!r}, which is no torch op; write a custom one `library::name`"
    )


def _is_pointwise(name: str) -> bool:
    if name in _ALSO_POINTWISE:
        return True
    packet: Any = getattr(torch.ops.aten, name, None) if name[:1].isalpha() else None
    if not hasattr(packet, "overloads") or name in ("max", "min"):
        return False
    return any(torch.Tag.pointwise in getattr(packet, kind).tags for kind in packet.overloads())
