"""Tensors made from sizes, ranges or a template."""

from __future__ import annotations

import math

from tensorlint.facts import shapes, sizes
from tensorlint.facts.dtypes import INT64, DType
from tensorlint.facts.evidence import usually
from tensorlint.facts.join import scalar_type
from tensorlint.facts.shapes import Shape
from tensorlint.facts.tensor import Assumed, Bounds, Kind, Tensor
from tensorlint.facts.values import Const, Unknown, Value
from tensorlint.ops.call import Call, as_size, listed_shape
from tensorlint.ops.facets import bounds, devices, dtypes, layouts
from tensorlint.ops.facets import shapes as shaping
from tensorlint.ops.model import Op
from tensorlint.ops.tensor._rows import both, function, like_input, method, require_storable

_OPTIONS = "dtype=None, device=None, requires_grad=False, memory_format=None"
_SIZES = ("n, k", "(2, n)", "x.shape, dtype=x.dtype", "n, requires_grad=True")
_LONGEST_RANGE = 2**62

_ZERO = bounds.fixed(0, 0, reached=True)
_ONE = bounds.fixed(1, 1, reached=True)
_UNIFORM = bounds.fixed(0, 1, reached=True)
_SIZED = shaping.given("size")
_INTEGER = dtypes.fixed(INT64)


def _factory(
    names: tuple[str, ...],
    params: str,
    *samples: str,
    shape: shaping.Facet = _SIZED,
    dtype: dtypes.Facet = dtypes.default,
    device: devices.Facet = devices.default,
    strides: layouts.Facet = layouts.contiguous,
    values: bounds.Facet | None = None,
    key: str = "",
) -> Op:
    def result(call: Call) -> Tensor:
        tensor = Tensor(
            Kind.TORCH, dtypes.chosen(dtype)(call), devices.chosen(device)(call), shape=shape(call)
        )
        tensor.strides = layouts.chosen(strides)(call, tensor.shape)
        if values is not None:
            tensor.bounds = bounds.stored(values(call), tensor.dtype)
        if "fill_value" in call.args and sizes.differ(shapes.elements(tensor.shape), 1):
            require_storable(call.args["fill_value"], tensor)
        return tensor

    params += ", " if "*" in params else ", *, "
    return Op(names, params + _OPTIONS, key, result=result, reads=(), samples=samples)


def _listed(call: Call) -> shapes.Shape | None:
    return listed_shape(call.args["size"])


def _from_template(
    names: tuple[str, ...],
    params: str,
    *samples: str,
    values: bounds.Facet | None = None,
    key: str = "",
) -> Op:
    """`zeros_like` takes everything from its template, and `new_zeros` all but the shape."""
    is_sized = "size" in params
    sized = _SIZED if "*size" in params else _listed
    return _factory(
        names,
        params,
        *samples,
        shape=sized if is_sized else shaping.same_as("input"),
        dtype=dtypes.same_as("input"),
        device=devices.same_as("input"),
        strides=layouts.contiguous if is_sized else layouts.following("input"),
        values=values,
        key=key,
    )


def _filled(name: str, values: bounds.Facet | None, *, has_new: bool = True) -> list[Op]:
    like = ("x", "x, dtype=torch.float16", "tensor(2, 3, 4, 5), memory_format=torch.channels_last")
    rows = [
        _factory(function(name), "*size", *_SIZES, values=values),
        _from_template(function(f"{name}_like"), "input", *like, values=values),
    ]
    if has_new:
        new = method(f"new_{name}")
        rows.append(_from_template(new, "input, *size", "x, n, 2", "x, (n,)", values=values))
    return rows


def _vector(name: str) -> shaping.Facet:
    return lambda call: (call.size(name),)


def _fill_type(call: Call) -> DType | None:
    return dtypes.of_number(call.args["fill_value"], call.modes)


def _ends(call: Call) -> tuple[Value, Value]:
    """`arange(5)` and `randint(5, size)` give only the upper end."""
    if call.is_none("end"):
        return Const(0), call.args["start"]
    return Const(0) if call.is_none("start") else call.args["start"], call.args["end"]


def _range_count(call: Call) -> int | None:
    start, end = (bounds.of(value) if isinstance(value, Const) else None for value in _ends(call))
    step = call.number("step")
    if start is None or end is None or not step or not abs(step) < _LONGEST_RANGE:
        return None
    span = (end.low - start.low) / step
    return max(math.ceil(span), 0) if abs(span) < _LONGEST_RANGE else None


def _range_shape(call: Call) -> Shape:
    count, step = _range_count(call), call.integer("step")
    if count is not None:
        return (count,)
    start, end = _ends(call)
    if step is None or step < 1 or "float" in (scalar_type(start), scalar_type(end)):
        return shapes.of_rank(1)
    return ((as_size(end) - as_size(start) + step - 1) // step,)


def _range_type(call: Call) -> DType | None:
    """Arguments of unknown type are taken to be integers; `_arange` marks that as assumed."""
    values = (*_ends(call), call.args["step"])
    types = [
        value.dtype if isinstance(value, Tensor) else dtypes.of_number(value, call.modes)
        for value in values
    ]
    if any(dtype and dtype.is_float for dtype in types):
        return call.modes.default_dtype
    return INT64 if all(types) or (call.integer("step") == 1 and types[0] is INT64) else None


def _range_values(call: Call) -> Bounds | None:
    count, start, step = _range_count(call), bounds.of(_ends(call)[0]), call.number("step")
    if not count or start is None or step is None:
        return None
    return bounds.spanning((start.low, start.low + (count - 1) * step), reached=True)


_ARANGE = _factory(
    function("arange"),
    "start=None, end=None, step=1",
    *("n", "1, 9, n", "0, 1, 0.3", "5, 0, -2", "n, dtype=x.dtype", "2.5", "end=n"),
    shape=_range_shape,
    dtype=_range_type,
    values=_range_values,
)


def _arange(call: Call) -> Value:
    assert _ARANGE.result is not None
    result = _ARANGE.result(call)
    is_guess = call.is_none("dtype") and scalar_type(_ends(call)[1]) is None
    if isinstance(result, Tensor) and is_guess:
        result.assumed |= usually(Assumed.DTYPE, "the end of the range is an integer")
    return result


def _randint_parts(call: Call) -> tuple[Value, Value, Value]:
    """`low` is optional although it comes first, and `randint_like` has no size."""
    names = ("low", "high", "size") if "size" in call.args else ("low", "high")
    given = [call.args[name] for name in names if not call.is_none(name)]
    padded: list[Value] = [*[Const(0)] * (len(names) - len(given)), *given]
    low, high, *size = padded
    return low, high, size[0] if size else Unknown("no size")


def _randint_values(call: Call) -> Bounds | None:
    low, high = map(bounds.of, _randint_parts(call)[:2])
    if low is None or high is None or high.high <= low.low:
        return None
    return Bounds(low.low, high.high - 1, low.reached and high.reached)


def _randint_shape(call: Call) -> Shape | None:
    return listed_shape(_randint_parts(call)[2])


def _normal(call: Call) -> Tensor:
    operands = [value for value in map(call.tensor, ("mean", "std")) if value]
    if not call.is_none("size"):
        dtype = dtypes.chosen(dtypes.default)(call)
        device = devices.chosen(devices.of_legacy_type)(call)
        return Tensor(Kind.TORCH, dtype, device, None, _listed(call), shapes.CONTIGUOUS)
    dtype = operands[0].dtype if operands else None
    device = devices.common("normal", operands)
    return Tensor(Kind.TORCH, dtype, device, shape=shaping.broadcast_all(operands))


def _between_ends(call: Call) -> Bounds | None:
    ends = bounds.union(bounds.of(call.args[name]) for name in ("start", "end"))
    return bounds.loose(ends) if call.integer("steps") == 1 else ends


_FILL = bounds.same_as("fill_value")

OPS = (
    *_filled("zeros", _ZERO),
    *_filled("ones", _ONE),
    *_filled("empty", None),
    *_filled("rand", _UNIFORM, has_new=False),
    *_filled("randn", None, has_new=False),
    _factory(
        function("full"),
        "size, fill_value",
        *("(n, 2), 3", "(n,), 0.5", "(n,), True", "(n,), 1e9, dtype=x.dtype"),
        shape=_listed,
        dtype=_fill_type,
        values=_FILL,
    ),
    _from_template(
        function("full_like"), "input, fill_value", "x, 2.5", "x, -1e9", values=_FILL, key="full"
    ),
    _from_template(
        method("new_full"), "input, size, fill_value", "x, (n, k), 300", values=_FILL, key="full"
    ),
    _factory(function("scalar_tensor"), "s", "2", shape=shaping.scalar, values=bounds.same_as("s")),
    Op(_ARANGE.names, _ARANGE.params, result=_arange, reads=(), samples=_ARANGE.samples),
    _factory(
        function("linspace"),
        "start, end, steps",
        "0, -3, n",
        shape=_vector("steps"),
        values=_between_ends,
    ),
    _factory(function("logspace"), "start, end, steps, base=10", "0, 1, n", shape=_vector("steps")),
    _factory(
        function("eye"),
        "n, m=None",
        *("n", "n, k"),
        shape=lambda call: (call.size("n"), call.size("n" if call.is_none("m") else "m")),
        values=bounds.fixed(0, 1),
    ),
    _factory(
        function("randint"),
        "low=None, high=None, size=None",
        *("5, (n,)", "-2, 3, (n, k)", "5, size=(n,)", "0, 256, (n,), dtype=torch.uint8"),
        shape=_randint_shape,
        dtype=_INTEGER,
        values=_randint_values,
    ),
    _from_template(
        function("randint_like"),
        "input, low=None, high=None",
        *("x, 2", "x, 1, 5"),
        values=_randint_values,
    ),
    _factory(
        function("randperm"),
        "n",
        "n",
        shape=_vector("n"),
        dtype=_INTEGER,
        values=lambda call: bounds.spanning((0, n - 1), True) if (n := call.integer("n")) else None,
    ),
    _factory(
        function("hann_window hamming_window blackman_window bartlett_window kaiser_window"),
        "window_length, *settings",
        "n",
        shape=_vector("window_length"),
    ),
    _factory(
        function("tril_indices triu_indices"),
        "row, col, offset=0",
        "n, k",
        shape=lambda call: (2, sizes.fresh()),
        dtype=_INTEGER,
    ),
    _factory(function("fftfreq", "torch.fft"), "n, d=1.0", "n", shape=_vector("n")),
    _factory(
        function("rfftfreq", "torch.fft"),
        "n, d=1.0",
        "n",
        shape=lambda call: (call.size("n") // 2 + 1,),
    ),
    Op(
        function("normal"),
        f"mean=0.0, std=1.0, size=None, *, {_OPTIONS}",
        result=_normal,
        samples=("0, 1, (n, k)", "f, 1.0", "f, g.abs()"),
    ),
    like_input(
        both("bernoulli"),
        "input, p=None",
        "f.detach().sigmoid()",
        shape=shaping.same_as("input"),
        bounds=bounds.fixed(0, 1),
    ),
    like_input(function("poisson"), "input", "f.abs()", shape=shaping.same_as("input")),
)
