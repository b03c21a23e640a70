"""Running a row on quantized tensors, or as a layer that `convert` has swapped."""

from __future__ import annotations

from tensorlint.facts.dtypes import FLOAT32, QUINT8
from tensorlint.facts.failure import Failure, Fault
from tensorlint.facts.lineage import Site
from tensorlint.facts.op_traits import traits_of
from tensorlint.facts.tensor import Kind, Tensor
from tensorlint.facts.values import TRUE, Seq, Value
from tensorlint.ops import apply as rows
from tensorlint.ops.call import Call
from tensorlint.ops.model import Op

# A layer's attribute, which no program can spell: TRUE once it is swapped, else unknown.
CONVERTED = "is converted"


def apply(op: Op, call: Call, site: Site, *, tentative: bool = False) -> Value | Failure:
    """The row itself sees float32 in place of each quantized operand."""
    operands = [tensor for value in call.args.values() for tensor in _quantized_in(value)]
    traits, converted = traits_of(call.name), call.args.get(CONVERTED)
    if not operands and converted is None:
        return rows.apply(op, call, site, tentative=tentative)
    given = call.tensor("input")
    if converted is TRUE and traits.converted == "strict" and given and given.dtype is FLOAT32:
        return Failure(Fault.QUANTIZED, "is quantized, but gets a float tensor", given)
    if converted is None and traits.on_quantized == "fails":
        detail = f"has no kernel for a {operands[0].dtype} tensor"
        return Failure(Fault.QUANTIZED, detail, operands[0])
    args = {name: as_float(value) for name, value in call.args.items()}
    result = rows.apply(op, Call(call.name, args, call.modes), site, tentative=tentative)
    if isinstance(result, Failure):
        return result
    dtype = None
    if converted is TRUE and traits.converted == "strict":
        dtype = QUINT8
    elif operands and traits.on_quantized == "quantized" and not _names_a_dtype(op, call):
        dtype = operands[0].dtype
    for tensor in _tensors_in(result):
        if tensor.dtype is FLOAT32:
            tensor.dtype, tensor.bounds, tensor.strides = dtype, None, None
    return result


def as_float(value: Value) -> Value:
    if not _quantized_in(value):
        return value
    if isinstance(value, Seq):
        items = value.items and tuple(map(as_float, value.items))
        return Seq(value.type, items, value.element and as_float(value.element), value.length)
    return value.but(dtype=FLOAT32) if isinstance(value, Tensor) else value


def _names_a_dtype(op: Op, call: Call) -> bool:
    return op.key == rows.CAST and not call.name.endswith(".cpu")


def _tensors_in(value: Value) -> list[Tensor]:
    parts = (value.items or (value.element,)) if isinstance(value, Seq) else (value,)
    return [part for part in parts if isinstance(part, Tensor) and part.kind is Kind.TORCH]


def _quantized_in(value: Value) -> list[Tensor]:
    return [tensor for tensor in _tensors_in(value) if tensor.is_quantized]
