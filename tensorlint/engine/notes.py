"""The facts of a value in words, short and long."""

from __future__ import annotations

from tensorlint.facts import shapes
from tensorlint.facts.devices import Device
from tensorlint.facts.dtypes import DType
from tensorlint.facts.lineage import JOIN
from tensorlint.facts.objects import Instance
from tensorlint.facts.tensor import Assumed, Kind, Tensor
from tensorlint.facts.values import Const, Dict, OneOf, Scalar, Seq, ShapeValue, Unknown, Value

_ASSUMPTIONS = {
    Assumed.KIND: "a tensor",
    Assumed.DTYPE: "dtype",
    Assumed.GRAD: "grad",
    Assumed.SHAPE: "shape",
    Assumed.LAYOUT: "strides",
}
_MOST_ITEMS_SHOWN = 4


def brief(value: Value) -> str:
    """Nothing for what may be no tensor, unless a tensor's method made it."""
    if isinstance(value, OneOf):
        return " | ".join((text, "None")) if (text := brief(value.options[-1])) else ""
    if not isinstance(value, Tensor):
        return ""
    if value.kind is Kind.MAYBE and (value.origin is None or value.origin.op == JOIN):
        return ""
    return "" if value.outline == "?[...]" else value.outline


def describe(value: Value, depth: int = 0) -> str:
    if isinstance(value, Tensor):
        return _describe_tensor(value)
    if isinstance(value, Unknown):
        return "unknown" if depth else f"unknown ({value.reason})"
    if isinstance(value, Const):
        return repr(value.value)
    if isinstance(value, Scalar):
        return value.type
    if isinstance(value, ShapeValue):
        return shapes.show(value.shape)
    if isinstance(value, DType | Device):
        return repr(value)
    if isinstance(value, Instance):
        return value.class_name.strip("<>")
    if isinstance(value, OneOf):
        options = (describe(option, depth + 1) or "other" for option in value.options)
        return " or ".join(dict.fromkeys(options))
    if isinstance(value, Seq) and depth < 2:
        if value.items is None or len(value.items) > _MOST_ITEMS_SHOWN:
            return (
                f"{value.type} of {describe(value.element, depth + 1)}"
                if value.element
                else value.type
            )
        return "(" + "; ".join(describe(item, depth + 1) for item in value.items) + ")"
    return "dict" if isinstance(value, Dict) else ""


def _describe_tensor(tensor: Tensor) -> str:
    text = repr(tensor)
    if isinstance(tensor.strides, tuple) and tensor.strides != shapes.contiguous_strides(
        tensor.shape
    ):
        text += f", strides {shapes.show(tensor.strides)}"
    if tensor.kind is Kind.MAYBE:
        return f"if a tensor, {text}"
    known = {
        Assumed.DTYPE: tensor.dtype,
        Assumed.GRAD: tensor.grad,
        Assumed.LAYOUT: "strides" in text,
    }
    assumed = [
        name for bit, name in _ASSUMPTIONS.items() if tensor.assumed & bit and known.get(bit, True)
    ]
    return f"{text} (assumed: {', '.join(assumed)})" if assumed else text
