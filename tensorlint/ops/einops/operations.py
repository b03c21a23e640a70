"""`rearrange`, `reduce`, `repeat` and `einsum`, and the layers of `einops.layers.torch`."""

from __future__ import annotations

import re
from collections.abc import Mapping
from string import ascii_letters

from tensorlint.facts import sizes
from tensorlint.facts.modes import Modes
from tensorlint.facts.tensor import Kind, Tensor
from tensorlint.facts.values import Const, Dict, Role, Seq, Unknown, Value, current, tuple_of
from tensorlint.ops.call import Call, as_size, as_tensor
from tensorlint.ops.einops._axes import lengths_of, transform
from tensorlint.ops.einops._patterns import ELLIPSIS, parse
from tensorlint.ops.facets import bounds, devices
from tensorlint.ops.model import Layer, Op
from tensorlint.ops.tables import find_op

_TENSOR = ("tensor",)


def _operand(call: Call) -> Tensor | None:
    """The tensor or array, or the stack of a list of them."""
    value = call.args["tensor"]
    if isinstance(value, Unknown) and value.role is Role.FOREIGN:
        return None
    x = call.any_of("tensor") if isinstance(value, Seq) else call.tensor("tensor")
    if x is None or x.kind in (Kind.PANDAS, Kind.IMAGE):
        return None
    if isinstance(value, Seq):
        if x.kind is Kind.TORCH:
            devices.common("stack", (as_tensor(current(item)) for item in value.items or ()))
        count = sizes.fresh() if value.length is None else value.length
        return Tensor(x.kind, x.dtype, x.device, shape=(count, *x.shape), bounds=x.bounds)
    return x


def _rearrange(call: Call) -> Value:
    x, sides = _operand(call), parse(call.text("pattern") or "")
    if x is None:
        return Unknown("einops on something other than a tensor")
    given = call.args["lengths"]
    if sides is None or not isinstance(given, Dict):
        return Tensor(x.kind, x.dtype, x.device)
    lengths = {str(name): as_size(value) for name, value in given.entries.items()}
    result = transform(x, *sides, lengths)
    if x.kind is Kind.NUMPY:
        # NumPy repeats by copying, and a merge that copies undoes a flip.
        result.strides, result.base, result.flipped = None, None, False
    return result


def named_axes(args: Mapping[str, Value]) -> dict[str, sizes.Size]:
    """What the words of a pattern stood for, in a call that succeeded."""
    call = Call("", dict(args), Modes())
    x, sides, given = call.tensor("tensor"), parse(call.text("pattern") or ""), args.get("lengths")
    if x is None or sides is None or not isinstance(given, Dict):
        return {}
    return lengths_of(x, sides[0], {str(name): as_size(v) for name, v in given.entries.items()})


def input_rank(args: Mapping[str, Value]) -> int | None:
    sides = parse(Call("", dict(args), Modes()).text("pattern") or "")
    return None if sides is None or ELLIPSIS in sides[0] else len(sides[0])


def _reduce(call: Call) -> Value:
    result, x, how = _rearrange(call), _operand(call), call.text("reduction")
    if not isinstance(result, Tensor) or x is None:
        return result
    reduced = Tensor(result.kind, None, result.device, shape=result.shape)
    if how in ("min", "max"):
        reduced.dtype, reduced.bounds = x.dtype, bounds.loose(x.bounds)
    elif how in ("mean", "sum", "prod") and x.dtype is not None and x.dtype.is_float:
        reduced.dtype = x.dtype if call.modes.autocast is False else None
    return reduced


def _einsum(call: Call) -> Value:
    """torch's `einsum`, with a letter for each name."""
    operands, row = call.args["operands"], find_op("torch.einsum")
    *tensors, pattern = (operands.items if isinstance(operands, Seq) else None) or (Const(None),)
    text = pattern.value if isinstance(pattern, Const) else None
    is_torch = any(isinstance(x, Tensor) and x.kind is Kind.TORCH for x in tensors)
    if not (isinstance(text, str) and is_torch and row and row.result):
        return Unknown("einops.einsum of unknown operands")
    letters = dict(zip(dict.fromkeys(re.findall(r"\w+", text)), ascii_letters, strict=False))
    equation = re.sub(r"\w+", lambda name: letters.get(name[0], "?"), text)
    args = {"equation": Const(equation), "operands": tuple_of(*tensors)}
    return row.result(Call(call.name, args, call.modes))


_REARRANGEMENTS = (
    ("real(n, 3, h, w)", "'b c h w -> b (h w) c'"),
    ("real(n, 3, h, w)", "'b c h w -> b h w c', c=3"),
    ("real(n, h, 6)", "'b n (heads d) -> (b heads) n d', heads=2"),
    ("real(n, 2, 4, w)", "'b c (h p) w -> b 1 h (p w c)', p=2"),
    ("real(n, h, w, 2)", "'b ... c -> b c ...'"),
    ("real(n, h, w, 1)", "'... w () -> w (...)'"),
)
_REDUCTIONS = (
    ("real(n, 3, h, w)", "'b c h w -> b c', 'mean'"),
    ("real(n, 4, w)", "'b (h 2) w -> b h 1 w', 'max'"),
    ("real(n, h, w)", "'b ... -> b', 'sum'"),
)

OPS = (
    Op(
        ("einops.rearrange", "einops.einops.rearrange"),
        "tensor, pattern, **lengths",
        result=_rearrange,
        reads=_TENSOR,
        samples=(
            *map(", ".join, _REARRANGEMENTS),
            "[real(h, w), real(h, w)], 'b h w -> h (b w)'",
            "array(n, h, 3), 'h w c -> c (h w)'",
        ),
    ),
    Op(
        ("einops.repeat", "einops.einops.repeat"),
        "tensor, pattern, **lengths",
        "rearrange",
        result=_rearrange,
        reads=_TENSOR,
        samples=(
            "real(1, h, w), '1 n d -> b n d', b=n",
            "real(h, w), 'h w -> (h 2) w c', c=3",
            "real(n, h), '... d -> ... (r d)', r=w",
            "array(h, w), 'h w -> h w 3'",
        ),
    ),
    Op(
        ("einops.reduce", "einops.einops.reduce"),
        "tensor, pattern, reduction, **lengths",
        result=_reduce,
        reads=_TENSOR,
        samples=tuple(map(", ".join, _REDUCTIONS)),
    ),
    Op(
        ("einops.einsum", "einops.einops.einsum"),
        "*operands",
        result=_einsum,
        samples=(
            "real(n, h, 3), real(n, w, 3), 'batch i dim, batch j dim -> batch i j'",
            "real(n, h, 3), real(w, 3), '... inner, outer inner -> ... outer'",
        ),
    ),
)

LAYERS = (
    Layer(
        ("einops.layers.torch.Rearrange",),
        "pattern, **lengths",
        Op(("einops.rearrange",), "tensor", result=_rearrange, reads=_TENSOR),
        samples=tuple((settings, x) for x, settings in _REARRANGEMENTS),
    ),
    Layer(
        ("einops.layers.torch.Reduce",),
        "pattern, reduction, **lengths",
        Op(("einops.reduce",), "tensor", result=_reduce, reads=_TENSOR),
        samples=tuple((settings, x) for x, settings in _REDUCTIONS),
    ),
)
