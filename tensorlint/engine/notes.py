"""The facts beside each assignment, for `tensorlint reveal`."""

from __future__ import annotations

from collections.abc import Iterable

from tensorlint import ir
from tensorlint.events import Assigned, Evaluated
from tensorlint.facts import shapes
from tensorlint.facts.devices import Device
from tensorlint.facts.dtypes import DType
from tensorlint.facts.join import join
from tensorlint.facts.objects import Instance
from tensorlint.facts.tensor import Assumed, Kind, Tensor
from tensorlint.facts.values import Const, Dict, OneOf, Scalar, Seq, ShapeValue, Unknown, Value
from tensorlint.rules._core.review import Review

_ASSUMPTIONS = {
    Assumed.KIND: "a tensor",
    Assumed.DTYPE: "dtype",
    Assumed.GRAD: "grad",
    Assumed.SHAPE: "shape",
    Assumed.LAYOUT: "strides",
}
_MOST_ITEMS_SHOWN = 4


def assigned_values(review: Review) -> dict[ir.Node, Value]:
    """For each target in the file, what holds on every path and call that was followed."""
    events = (e for e in review.of(Assigned) if not isinstance(e.site.node, ir.Subscript))
    return _by_node(events, review.source)


def read_values(review: Review) -> dict[ir.Node, Value]:
    return _by_node(review.of(Evaluated), review.source)


def _by_node(events: Iterable[Assigned | Evaluated], source: ir.Source) -> dict[ir.Node, Value]:
    values: dict[ir.Node, Value] = {}
    for event in events:
        node = event.site.node
        if event.site.source is source:
            values[node] = join(values[node], event.value) if node in values else event.value
    return values


def brief(value: Value) -> str:
    if not isinstance(value, Tensor) or value.kind is Kind.MAYBE:
        return ""
    text = (value.dtype.name if value.dtype else "?") + shapes.show(value.shape)
    return "" if text == "?[...]" else text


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
        return " or ".join(describe(option, depth + 1) or "other" for option in value.options)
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
