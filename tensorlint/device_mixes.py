"""Which mixes of CPU and CUDA operands torch accepts: one table for the linter and the guard.

`device_mixes.txt` is generated from torch's list of native functions. The names here are the ops
that it cannot speak for, because they are built from others or check their operands themselves.
"""

from __future__ import annotations

from enum import Enum, auto
from functools import cache
from pathlib import Path


class Mix(Enum):
    STRICT = auto()  # every operand on one device
    SCALARS = auto()  # so too, but an input without axes may be on the CPU
    INDEX = auto()  # indices may be on the CPU, and so may a value without axes
    LENGTHS = auto()  # integer operands are lengths, and may be on the CPU
    ROWS = auto()  # lists of tensors, each row of which goes by SCALARS
    FREE = auto()  # copies, and ops that read only an operand's shape


_NAMED = {
    Mix.STRICT: """
        linear bilinear matmul rmatmul mv inner tensordot multi_dot cdist stack hstack vstack
        convolution _convolution conv1d conv2d conv3d conv_transpose1d conv_transpose2d
        conv_transpose3d embedding embedding_bag batch_norm layer_norm group_norm instance_norm
        grid_sample grid_sampler stft istft cross solve lstsq
        scaled_dot_product_attention _scaled_dot_product_flash_attention_for_cpu
        multi_head_attention_forward mkldnn_rnn_layer lstm_cell gru_cell rnn_tanh_cell rnn_relu_cell
        cross_entropy nll_loss meshgrid nms box_iou roi_align
    """,
    Mix.INDEX: """
        __getitem__ index _unsafe_index index_put index_put_ _index_put_impl_ _unsafe_index_put
    """,
    Mix.LENGTHS: "lstm gru rnn_tanh rnn_relu ctc_loss _pack_padded_sequence",
    Mix.FREE: """
        __setitem__ copy copy_ set_ fill fill_ is_same_size is_set_to resize_as_
        _has_compatible_shallow_copy_type
    """,
}
_ROWS = ("_foreach_", "_amp_foreach_", "_fused_adam", "_fused_adagrad", "_fused_sgd")
_MAIN_OVERLOADS = ("Tensor", "Tensor_Tensor", "src", "two")


@cache
def mix_of(op: str) -> Mix:
    """For an aten op, with or without its overload, or for the last name of a torch function."""
    name = op.partition(".")[0]
    if name.startswith(_ROWS):
        return Mix.ROWS
    table = _table()
    return table.get(op) or (name != op and _named().get(name)) or Mix.SCALARS


@cache
def _named() -> dict[str, Mix]:
    return {name: mix for mix, names in _NAMED.items() for name in names.split()}


@cache
def _table() -> dict[str, Mix]:
    checked = Path(__file__).with_suffix(".txt").read_text(encoding="utf-8").splitlines()[1:]
    bare = [op.partition(".")[0] for op in checked if op.partition(".")[2] in _MAIN_OVERLOADS]
    return {**dict.fromkeys([*checked, *bare], Mix.STRICT), **_named()}
