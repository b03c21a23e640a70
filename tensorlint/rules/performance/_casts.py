"""Telling a cast from a move, as each is written."""

from __future__ import annotations

from typing import Literal, NamedTuple

from tensorlint import conventions, ir
from tensorlint.events import Applied
from tensorlint.facts.devices import device_of
from tensorlint.facts.dtypes import DType
from tensorlint.facts.tensor import Kind, Tensor
from tensorlint.facts.values import Unknown, Value
from tensorlint.mentions import names_in
from tensorlint.rules._core.review import Review

_DTYPE_METHODS = {
    "float": "float32",
    "double": "float64",
    "half": "float16",
    "bfloat16": "bfloat16",
    "long": "int64",
    "int": "int32",
    "short": "int16",
    "byte": "uint8",
    "bool": "bool",
}


class Conversion(NamedTuple):
    """A method call that changes one thing."""

    changes: Literal["dtype", "device"]
    target: str  # as an argument would spell it
    call: ir.Call
    receiver: ir.Expr
    input: Tensor


def conversion(event: Applied | None) -> Conversion | None:
    if event is None or event.key != "cast":
        return None
    call, tensor = event.site.node, event.args.get("input")
    if not isinstance(call, ir.Call) or not isinstance(call.func, ir.Attribute):
        return None
    if not isinstance(tensor, Tensor) or tensor.kind not in (Kind.TORCH, Kind.MAYBE):
        return None
    method, written = call.func.attr, [*call.args, *(given.value for given in call.keywords)]
    parts = (call, call.func.value, tensor)
    if not written and method in _DTYPE_METHODS:
        return Conversion("dtype", f"torch.{_DTYPE_METHODS[method]}", *parts)
    if not written and method in ("cuda", "cpu"):
        return Conversion("device", f'"{method}"', *parts)
    if method != "to" or len(written) != 1:
        return None
    value, text = event.arguments.values()[-1], event.site.source.text_of(written[0])
    named = list(names_in(*call.args, *call.keywords))
    if isinstance(value, DType) or (
        isinstance(value, Unknown) and conventions.DTYPE.fits_any(named)
    ):
        return Conversion("dtype", text, *parts)
    if device_of(value) or (isinstance(value, Unknown) and conventions.SOME_DEVICE.fits_any(named)):
        return Conversion("device", text, *parts)
    return None


def maker(value: Value, review: Review) -> Applied | None:
    return review.event_of(value.origin) if value.origin else None


def written_inline(change: Conversion, review: Review) -> Applied | None:
    """The op whose result is converted in the same expression."""
    made = maker(change.input, review)
    return made if made is not None and made.site.node is change.receiver else None


def goes_to_cpu(event: Applied) -> bool:
    device = getattr(event.result, "device", None)
    return device is not None and device.is_cpu
