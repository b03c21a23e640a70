"""NumPy's constants, and the functions that make arrays from sizes, data and files."""

from __future__ import annotations

import math

from tensorlint.facts import shapes, sizes
from tensorlint.facts.dtypes import FLOAT64, INT64, UINT8, DType
from tensorlint.facts.evidence import usually
from tensorlint.facts.shapes import CONTIGUOUS, Shape
from tensorlint.facts.tensor import Assumed, Bounds, Kind, Tensor
from tensorlint.facts.values import NONE, Const, Handle, Unknown, Value
from tensorlint.ops.apply import CAST
from tensorlint.ops.call import Call, as_size
from tensorlint.ops.facets import bounds, views
from tensorlint.ops.numpy import _types
from tensorlint.ops.numpy._arrays import (
    array,
    as_array,
    chosen_dtype,
    common_dtype,
    converted,
    copied,
    fresh,
    given_shape,
    is_kind,
    operand,
    usually_of,
)
from tensorlint.ops.numpy._rows import (
    Rule,
    functions,
    gives,
    methods,
    require_convertible,
    row,
    unknown,
)

CONSTANTS: dict[str, Value] = {
    **{f"numpy.{name}": dtype for name, dtype in _types.NAMED.items()},
    "numpy.pi": Const(math.pi),
    "numpy.e": Const(math.e),
    "numpy.inf": Const(math.inf),
    "numpy.nan": Const(math.nan),
    "numpy.newaxis": NONE,
}

_ZERO, _ONE = Bounds(0, 0, True), Bounds(1, 1, True)


def _filled(limits: Bounds | None) -> Rule:
    def rule(call: Call) -> Value:
        made = fresh(chosen_dtype(call, FLOAT64), given_shape(call.args["shape"]), limits)
        return copied(made, call.text("order"))

    return rule


def _full(call: Call) -> Value:
    filler = operand(call, "fill_value")
    made = fresh(chosen_dtype(call, filler.dtype), given_shape(call.args["shape"]), filler.bounds)
    return copied(made, call.text("order"))


def _like(limits: Bounds | None) -> Rule:
    def rule(call: Call) -> Value:
        template = copied(operand(call), call.text("order"))
        dtype = chosen_dtype(call, template.dtype)
        filled = operand(call, "fill_value").bounds if "fill_value" in call.args else limits
        if not call.is_none("shape"):
            return array(dtype, given_shape(call.args["shape"]), None, filled)
        return array(dtype, template.shape, template.strides, filled, template.assumed)

    return rule


def _eye(call: Call) -> Value:
    rows = call.size("N")
    columns = rows if call.is_none("M") else call.size("M")
    return fresh(chosen_dtype(call, FLOAT64), (rows, columns), bounds.UNIT)


def _arange(call: Call) -> Value:
    first, second, step = (call.args[name] for name in ("start", "stop", "step"))
    if call.is_none("stop"):
        first, second = Const(0), first
    elif call.is_none("start"):
        first = Const(0)
    step = Const(1) if call.is_none("step") else step
    types = [INT64, *(as_array(value).dtype for value in (first, second, step))]
    natural = _types.common(types, (), _types.absorb)
    dtype = chosen_dtype(call, natural)
    start, stop, by = map(_finite, (first, second, step))
    if start is not None and stop is not None and by:
        steps = (stop - start) / by
        count = max(math.ceil(steps), 0) if math.isfinite(steps) else 0
        ends = bounds.spanning((start, start + (count - 1) * by), True) if count else None
        # With an integer `dtype`, a fractional step is truncated before it is applied.
        return fresh(dtype, (count,), ends if natural in (INT64, dtype) else None)
    is_counted = by == 1 and natural is not FLOAT64
    shape = (as_size(second) - as_size(first) if is_counted else sizes.fresh(),)
    if dtype is None and call.is_none("dtype") and call.is_none("stop") and is_counted:
        return usually_of(INT64, shape, CONTIGUOUS)  # a lone argument is a count
    return fresh(dtype, shape)


def _finite(value: Value) -> float | None:
    limits = bounds.of(value) if isinstance(value, Const) else None
    return limits.low if limits and math.isfinite(limits.low) else None


def _spaced(call: Call) -> Value:
    ends = (call.args["start"], call.args["stop"])
    if call.flag("retstep") or any(is_kind(end, Kind.TORCH) for end in ends):
        return unknown(call)
    natural, assumed = common_dtype(ends)
    natural = _types.averaged(natural) if call.name != "numpy.geomspace" else FLOAT64
    parts = [as_array(end) for end in ends]
    shape: Shape = (call.size("num"),)
    if natural is None:
        natural, assumed = FLOAT64, usually(Assumed.DTYPE, "the ends are Python numbers")
    if any(shapes.least_rank(part.shape) for part in parts):
        shape = shapes.unknown()
    elif any(part.shape for part in parts):
        assumed |= usually(Assumed.SHAPE, "the ends are single numbers")
    limits = None
    if call.name == "numpy.linspace" and call.is_none("dtype"):
        limits = bounds.union(part.bounds for part in parts)
        limits = limits if call.flag("endpoint") and shape != (1,) else bounds.loose(limits)
    if not call.is_none("dtype"):
        assumed &= ~Assumed.DTYPE
    strides = CONTIGUOUS if shapes.rank(shape) else None
    return array(chosen_dtype(call, natural), shape, strides, limits, assumed)


def _as_dtype(call: Call, source: Tensor, copy: bool | None, order: str | None) -> Tensor:
    if not call.is_none("dtype"):
        result = converted(source, _types.named(call.args["dtype"]), copy=copy, order=order)
        result.assumed &= ~Assumed.DTYPE
        return result
    if copy is False and order == "K":
        return views.alias(source, source.shape, source.strides)
    return converted(source, source.dtype, copy=copy, order=order)


def _from_data(call: Call, copy: bool | None, order: str | None, least_rank: int | None) -> Value:
    value = call.args["input"]
    result = _as_dtype(call, as_array(value), copy, order)
    if not is_kind(value, Kind.NUMPY) and not is_kind(value, Kind.TORCH):
        result.base = None
    if least_rank is None or shapes.least_rank(result.shape) < least_rank:
        if least_rank is None or result.rank is None:
            plain = result.strides if result.strides is CONTIGUOUS else None
            shape = result.shape if least_rank == 1 else shapes.unknown()
            return result.but(shape=shape, strides=plain)
        for _ in range(min(least_rank, _MOST_AXES) - len(result.shape)):
            result = views.unsqueeze(result, 0).but(base=result.base)
    return result


_MOST_AXES = 64


def _order(call: Call) -> str | None:
    return "K" if call.is_none("order") else call.text("order")


def _array(call: Call) -> Value:
    return _from_data(call, call.flag("copy"), _order(call), call.integer("ndmin"))


def _asarray(call: Call) -> Value:
    return _from_data(call, call.flag("copy"), _order(call), 0)


def _astype(call: Call) -> Value:
    if call.is_none("dtype"):
        return array()
    return _as_dtype(call, operand(call), call.flag("copy"), _order(call))


def _construct(call: Call) -> Value:
    """`np.float32(x)`."""
    dtype, value = _types.named(call.args["dtype"]), call.args["input"]
    source = as_array(value)
    # float64 is a Python float, which takes a single number without asking for an array.
    if dtype is not FLOAT64 or shapes.least_rank(source.shape):
        require_convertible((value,), call)
    return _as_dtype(call, source, None, "K")


def _view(call: Call) -> Value:
    source = operand(call)
    if call.is_none("dtype"):
        return views.alias(source, source.shape, source.strides)
    dtype = _types.named(call.args["dtype"])
    if dtype and source.dtype and dtype.bits == source.dtype.bits:
        result = views.alias(source, source.shape, source.strides)
    else:
        result = views.alias(source, (*source.shape[:-1], sizes.fresh()), None)
        if source.rank is None or not source.shape:
            result.shape = shapes.unknown()
    return result.but(dtype=dtype, bounds=None, assumed=result.assumed & ~Assumed.DTYPE)


def _flat_data(call: Call) -> Value:
    count = call.integer("count")
    length = count if count is not None and count >= 0 else sizes.fresh()
    return fresh(chosen_dtype(call, FLOAT64), (length,))


def _text_table(call: Call) -> Value:
    # `genfromtxt` guesses the types under `dtype=None`, and makes records of named columns.
    is_plain = call.is_none("names") and not call.is_none("dtype")
    dtype = FLOAT64 if call.text("dtype") == "float" else _types.named(call.args["dtype"])
    shape = shapes.of_rank(2) if call.integer("ndmin") == 2 else None
    strides = CONTIGUOUS if call.flag("unpack") is False else None
    return array(dtype if is_plain else None, shape, strides)


def _load(call: Call) -> Value:
    path = call.text("file") or ""
    if path.endswith(".npz"):
        return Handle("numpy.lib.npyio.NpzFile")
    if path.endswith(".npy") or call.flag("allow_pickle") is False:
        return array()  # an archive, indexed by name, behaves like one here
    return Unknown("read from a file")


def _dtype(call: Call) -> DType | Unknown:
    return _types.named(call.args["dtype"]) or Unknown("an unknown dtype", name="dtype")


_SIZED = "shape, dtype=None, order='C'"
_LIKE = "dtype=None, order='K', subok=True, shape=None"
_SIZED_SAMPLES = ("3", "(2, 3), np.uint8", "(2, 3), dtype='f4', order='F'", "[4], dtype=int")
_LIKE_SAMPLES = ("x", "x, dtype=np.float32", "x, shape=(2, 3)")
_DATA_SAMPLES = ("x", "x, np.float32", "x, dtype=np.uint8", "[x, y]", "[1, 2.5]", "3", "[]")
_DTYPE, _NOTHING = Assumed.DTYPE, ()

OPS = (
    *(
        row(functions(name), _SIZED, _filled(limits), *_SIZED_SAMPLES, reads=_NOTHING)
        for name, limits in (("zeros", _ZERO), ("ones", _ONE), ("empty", None))
    ),
    *(
        row(functions(name), f"input, {_LIKE}", _like(limits), *_LIKE_SAMPLES, reads=_NOTHING)
        for name, limits in (("zeros_like", _ZERO), ("ones_like", _ONE), ("empty_like", None))
    ),
    row(
        functions("full"),
        "shape, fill_value, dtype=None, order='C'",
        _full,
        "(2, 3), 7",
        "2, 0.5, np.float32",
        converts="fill_value",
    ),
    row(
        functions("full_like"),
        f"input, fill_value, {_LIKE}",
        _like(None),
        "x, 1",
        converts="input fill_value",
        reads=("fill_value",),
    ),
    row(functions("eye tri"), "N, M=None, k=0, dtype=None", _eye, "3", "2, 4, dtype=np.uint8"),
    row(functions("identity"), "N, dtype=None", _eye, "3"),
    row(
        functions("arange"),
        "start=None, stop=None, step=None, dtype=None",
        _arange,
        "5",
        "1, 2, 0.25",
        "9, 2, -3",
        "4, dtype=np.float32",
        "3.0",
        converts="start stop",
    ),
    row(
        functions("linspace"),
        "start, stop, num=50, endpoint=True, retstep=False, dtype=None",
        _spaced,
        "0, 1",
        "-2, 2.5, 7, dtype=np.float32",
        "v, 3, 4",
        converts="start stop",
    ),
    row(
        functions("logspace"),
        "start, stop, num=50, endpoint=True, base=10.0, dtype=None",
        _spaced,
        "0, 2, 5",
        converts="start stop",
    ),
    row(functions("geomspace"), "start, stop, num=50, endpoint=True, dtype=None", _spaced, "1, 8"),
    row(
        functions("hanning hamming blackman bartlett kaiser"),
        "M, beta=None",
        lambda call: fresh(FLOAT64, (call.size("M"),)),
    ),
    row(
        functions("array"),
        "input, dtype=None, *, copy=True, order=None, ndmin=0",
        _array,
        *_DATA_SAMPLES,
        "x, ndmin=3",
        "x, order='C'",
        settles=_DTYPE,
    ),
    row(
        functions("asarray asanyarray asarray_chkfinite"),
        "input, dtype=None, order=None, *, copy=False",
        _asarray,
        *_DATA_SAMPLES,
        settles=_DTYPE,
    ),
    row(
        functions("ascontiguousarray"),
        "input, dtype=None",
        lambda call: _from_data(call, False, "C", 1),
        *_DATA_SAMPLES,
        key="contiguous",
        settles=_DTYPE,
    ),
    row(
        functions("asfortranarray"),
        "input, dtype=None",
        lambda call: _from_data(call, False, "F", 1),
        "x",
        settles=_DTYPE,
    ),
    row(
        functions("require"),
        "input, dtype=None, requirements=None",
        lambda call: _from_data(call, None, None, 0),
        "x, np.float32, 'C'",
    ),
    row(
        (*methods("astype"), *functions("astype")),
        "input, dtype, order=None, casting=None, subok=True, copy=True",
        _astype,
        "x, np.uint8",
        "x, float",
        "x, np.dtype('int32')",
        "x, np.float32, copy=False",
        "x, bool",
        key=CAST,
        settles=_DTYPE,
    ),
    row(
        ("numpy.dtype.__call__",),
        "dtype, input",
        _construct,
        key=CAST,
        converts="",
        settles=_DTYPE,
    ),
    row(functions("dtype"), "dtype", _dtype),
    row(
        methods("view"),
        "input, dtype=None",
        _view,
        "x",
        "x, np.uint8",
        key="reinterpret",
        settles=_DTYPE,
    ),
    row(functions("frombuffer"), "buffer, dtype=None, count=-1, offset=0", _flat_data, "bytes(16)"),
    row(functions("fromfile fromstring"), "file, dtype=None, count=-1, sep=None", _flat_data),
    row(functions("fromiter"), "iter, dtype, count=-1", _flat_data, "[1, 2], np.float32"),
    row(
        functions("memmap"),
        "filename, dtype='uint8', mode=None, offset=0, shape=None",
        lambda call: array(
            chosen_dtype(call, UINT8),
            shapes.of_rank(1) if call.is_none("shape") else given_shape(call.args["shape"]),
        ),
    ),
    row(
        functions("loadtxt genfromtxt"),
        "fname, dtype='float', *rest, unpack=False, ndmin=0, names=None",
        _text_table,
        "['1 2', '3 4']",
        "['1 2'], dtype=np.float32, ndmin=2",
    ),
    row(functions("load"), "file, mmap_mode=None, allow_pickle=False", _load),
    row(("numpy.lib.npyio.NpzFile.__getitem__",), "input, index", gives(None)),
)
