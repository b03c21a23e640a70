"""`torch.nn.utils.rnn`: padding and packing. A `PackedSequence` is a named tuple."""

from __future__ import annotations

from typing import NamedTuple

from tensorlint.facts import shapes, sizes
from tensorlint.facts.devices import CPU
from tensorlint.facts.dtypes import INT64
from tensorlint.facts.evidence import Basis
from tensorlint.facts.failure import NeedsHost
from tensorlint.facts.shapes import CONTIGUOUS, Shape
from tensorlint.facts.sizes import Size
from tensorlint.facts.tensor import Kind, Tensor
from tensorlint.facts.values import NONE, Seq, Unknown, Value, tuple_of
from tensorlint.ops.call import Call, as_tensor
from tensorlint.ops.facets import conversion, layouts
from tensorlint.ops.model import Op
from tensorlint.ops.nn import _rows as rows

_FIELDS = ("data", "batch_sizes", "sorted_indices", "unsorted_indices")

_PLACES = (Basis.GPU_CHOICE, Basis.NAME, Basis.FRAMEWORK)  # code in sight put it on the GPU


class Packed(NamedTuple):
    data: Tensor
    batch: Size
    is_sorted: bool | None


def packed_parts(value: Value) -> Packed | None:
    if not isinstance(value, Seq) or value.items is None or len(value.items) != len(_FIELDS):
        return None
    data, order = as_tensor(value.items[0]), value.items[2]
    if data is None:
        return None
    if isinstance(order, Tensor):
        return Packed(data, rows.size_at(order, 0), False)
    return Packed(data, sizes.fresh(), None if isinstance(order, Unknown) else True)


def repacked(packed: Packed, data: Tensor) -> Seq:
    def order() -> Value:
        if packed.is_sorted is None:
            return Unknown("depends on `enforce_sorted`")
        return NONE if packed.is_sorted else _counts(packed.batch).but(device=data.device)

    return tuple_of(data, _counts(sizes.fresh()), order(), order(), fields=_FIELDS)


def _counts(length: Size) -> Tensor:
    return Tensor(Kind.TORCH, INT64, CPU, shape=(length,), strides=CONTIGUOUS)


def _after(x: Tensor, count: int) -> Shape:
    """The axes that follow the first `count`."""
    rows.require_rank(x, count)
    exposed = shapes.expose(x.shape, None, (count - 1,))
    return exposed[0][count:] if exposed else shapes.unknown()


def _pack(call: Call, x: Tensor, features: Shape, batch: Size) -> Value:
    data = rows.like(x, (sizes.fresh(), *features))
    return repacked(Packed(data, batch, call.flag("enforce_sorted")), data)


def _is_placed(lengths: Tensor) -> bool:
    """Callers keep lengths on the CPU for this call, unless they are counted from a mask."""
    if all(why.basis in _PLACES for why in lengths.device_evidence):
        return True
    step = lengths.origin
    while step is not None and step.op != "sum" and len(step.inputs) in (1, 2):
        step = step.inputs[0].origin
    return step is not None and step.op == "sum"


def _pack_padded(call: Call) -> Value:
    x, lengths = rows.operand(call), rows.optional(call, "lengths")
    if isinstance(array := call.args["lengths"], Tensor) and array.kind is Kind.NUMPY:
        conversion.require_unflipped(array)
    if lengths and lengths.on_accelerator and _is_placed(lengths):
        detail = f"needs its lengths on cpu, but gets them on {lengths.device}"
        raise NeedsHost(detail, lengths)
    batch_first = call.flag("batch_first")
    batch = sizes.fresh() if batch_first is None else rows.size_at(x, int(not batch_first))
    listed = call.args["lengths"]
    if isinstance(listed, Seq) and listed.length is not None:
        batch = listed.length
    return _pack(call, x, _after(x, 2), batch)


def _members(call: Call) -> tuple[Tensor, Size]:
    """What holds for every sequence of the list, and how many there are."""
    sequences, member = call.args["sequences"], call.any_of("sequences")
    count = sequences.length if isinstance(sequences, Seq) else None
    if member is None or member.kind is Kind.NUMPY:
        member = Tensor(Kind.MAYBE)
    if listed := call.tensors("sequences"):
        member = member.but(dtype=listed[0].dtype)  # the rest are cast to the first one's
    return member, sizes.fresh() if count is None else count


def _pack_sequence(call: Call) -> Value:
    member, count = _members(call)
    return _pack(call, member, _after(member, 1), count)


def _pad_sequence(call: Call) -> Value:
    member, count = _members(call)
    batch_first = call.flag("batch_first")
    both = (count, sizes.fresh())
    leading = shapes.of_rank(2) if batch_first is None else both if batch_first else both[::-1]
    return rows.like(member, (*leading, *_after(member, 1)))


def _pad_packed(call: Call) -> Value:
    packed = packed_parts(call.args["sequence"])
    if packed is None:
        packed = Packed(Tensor(Kind.MAYBE), sizes.fresh(), None)
    steps = sizes.fresh() if call.is_none("total_length") else call.size("total_length")
    batch_first, features = call.flag("batch_first"), _after(packed.data, 1)
    result = rows.like(packed.data, (steps, packed.batch, *features))
    if batch_first is None:
        result.shape, result.strides = (*shapes.of_rank(2), *features), None
    elif batch_first:
        # Restoring the order of an unsorted batch copies it; otherwise it is a transposed view.
        result.shape = (packed.batch, steps, *features)
        if packed.is_sorted is not False:
            order = (1, 0, *range(2, len(result.shape)))
            strides = layouts.simplified(result.shape, layouts.dense(result.shape, order))
            result.strides = strides if packed.is_sorted else None
    return tuple_of(result, _counts(packed.batch))


_PACK = "torch.nn.utils.rnn.pack_padded_sequence(real(2, 3, w), [3, 2], True"

OPS = (
    Op(
        ("torch.nn.utils.rnn.pad_sequence",),
        "sequences, batch_first=False, padding_value=0.0, padding_side='right'",
        result=_pad_sequence,
        reads=("sequences",),
        samples=("[real(h, 3), real(w, 3)]", "[index(h), index(w), index(n)], True"),
    ),
    Op(
        ("torch.nn.utils.rnn.pack_sequence",),
        "sequences, enforce_sorted=True",
        result=_pack_sequence,
        reads=("sequences",),
        samples=("[real(h, 3), real(w, 3)], False",),
    ),
    Op(
        ("torch.nn.utils.rnn.pack_padded_sequence",),
        "input, lengths, batch_first=False, enforce_sorted=True",
        result=_pack_padded,
        reads=rows.INPUT,
        samples=("real(3, 2, w), [3, 2]", "real(2, 3, w), [2, 3], True, False"),
    ),
    Op(
        ("torch.nn.utils.rnn.pad_packed_sequence",),
        "sequence, batch_first=False, padding_value=0.0, total_length=None",
        result=_pad_packed,
        reads=("sequence",),
        samples=(f"{_PACK})", f"{_PACK}), True", f"{_PACK}, False), True, total_length=5"),
    ),
)
