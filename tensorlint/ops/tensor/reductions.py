"""Ops along axes: reductions, running totals, sorting and softmax."""

from __future__ import annotations

from collections.abc import Callable

from tensorlint.facts import shapes, sizes
from tensorlint.facts.dtypes import BOOL, INT64, UINT8, DType
from tensorlint.facts.evidence import PROVED, usually
from tensorlint.facts.failure import Failure, Fault
from tensorlint.facts.join import scalar_type
from tensorlint.facts.shapes import Shape, show
from tensorlint.facts.tensor import Assumed, Bounds, Kind, Tensor
from tensorlint.facts.values import Seq, Unknown, Value, tuple_of
from tensorlint.ops.call import Call
from tensorlint.ops.facets import bounds, devices, dtypes, layouts
from tensorlint.ops.facets import shapes as shaping
from tensorlint.ops.model import Op
from tensorlint.ops.tensor import binary
from tensorlint.ops.tensor._elementwise import Compute
from tensorlint.ops.tensor._rows import (
    INPUT,
    beside,
    both,
    derived,
    function,
    like_input,
    method,
    written,
)

_ALONG = ("x", "x, d", "x, d, True", "x, (0, -1)")
_FLOATS = ("f", "f, dim=0", "f, dim=-1, keepdim=True", "x")
_PLAIN = "input, dim=None, keepdim=False"
_TYPED = f"{_PLAIN}, *, dtype=None"

_reduced = shaping.reduced("input")
_same = dtypes.same_as("input")
_float_only = dtypes.float_only("input")
_within = bounds.within("input")


def _reduction(
    names: tuple[str, ...],
    params: str,
    dtype: dtypes.Facet,
    samples: tuple[str, ...] = _ALONG,
    limits: bounds.Facet | None = None,
    shape: shaping.Facet = _reduced,
) -> Op:
    return like_input(
        names,
        params,
        *samples,
        dtype=dtype,
        shape=shape,
        strides=layouts.contiguous,
        bounds=limits and (lambda call: bounds.stored(limits(call), dtype(call))),
        reads=INPUT,
    )


def _total(call: Call) -> Bounds | None:
    tensor, dims = call.tensor("input"), shaping.integers(call.args["dim"])
    limits = _within(call)
    if tensor is None or limits is None or not call.is_none("dtype"):
        return None
    if call.is_none("dim"):
        count = shapes.elements(tensor.shape)
    else:
        count = sizes.product(shapes.size_at(tensor.shape, dim) or 1 for dim in dims or ())
    if not isinstance(count, int) or not (dims or call.is_none("dim")):
        return None
    return bounds.multiply(limits, bounds.spanning((count,)))


def _real(call: Call) -> DType | None:
    return dtypes.real_part(_float_only(call))


def _spread_shape(call: Call) -> Shape | None:
    """`x.std(False)` gives `unbiased`, not an axis."""
    return () if scalar_type(call.args["dim"]) == "bool" else _reduced(call)


def _truth(tensor: Tensor, call: Call) -> Tensor:
    result = beside(tensor, UINT8 if tensor.dtype is UINT8 else BOOL, _reduced(call), bounds.UNIT)
    result.assumed = PROVED if tensor.dtype else usually(Assumed.DTYPE, "the input is not uint8")
    return result


def _with_indices(tensor: Tensor, shape: Shape | None) -> Seq:
    values = beside(tensor, tensor.dtype, shape, bounds.loose(tensor.bounds))
    indices = beside(tensor, INT64, values.shape)
    return tuple_of(values, indices, fields=("values", "indices"))


def _along(tensor: Tensor, call: Call, name: str = "dim") -> Shape | None:
    """The shape after reducing one axis, whose number may be unknown."""
    if call.integer(name) is None and call.flag("keepdim") is False:
        return shaping.blurred(tensor.shape, -1)
    return shaping.reduced("input", name)(call)


def _extreme(name: str, pairwise: Compute) -> Op:
    def result(tensor: Tensor, call: Call) -> Value:
        other = call.args["other"]
        if not call.is_none("dim"):
            return _with_indices(tensor, _along(tensor, call))
        if call.is_none("other"):
            return beside(tensor, tensor.dtype, (), bounds.loose(tensor.bounds))
        if scalar_type(other) == "int" or call.flag("keepdim"):
            return _with_indices(tensor, _along(tensor, call, "other"))
        return pairwise(call) if isinstance(other, Tensor) else Unknown("an axis or a tensor")

    samples = ("x", "x, d", "x, dim=d, keepdim=True", "x, y")
    params = "input, other=None, keepdim=False, *, dim=None"
    return derived(both(name), params, result, *samples, reads=("input", "other"))


def _ranked_value(tensor: Tensor, call: Call) -> Value:
    if call.is_none("dim"):
        return beside(tensor, tensor.dtype, (), bounds.loose(tensor.bounds))
    return _with_indices(tensor, _along(tensor, call))


def _topk(tensor: Tensor, call: Call) -> Seq:
    dim, count = call.integer("dim"), call.size("k")
    size = None if dim is None else shapes.size_at(tensor.shape, dim)
    if isinstance(size, int) and isinstance(count, int) and count > size:
        detail = f"asks for {count} values along axis {dim} of {show(tensor.shape)}"
        raise Failure(Fault.SHAPE, detail, tensor)
    return _with_indices(tensor, shaping.resized(tensor, dim, count))


def _sort(tensor: Tensor, call: Call) -> Seq:
    result = _with_indices(tensor, _unchanged(call))
    for item in result.items or ():
        if isinstance(item, Tensor) and tensor.strides is not shapes.CONTIGUOUS:
            item.strides = None
    return result


def _unchanged(call: Call) -> Shape | None:
    tensor = call.tensor("input")
    if tensor is None:
        return None
    shaping.check_axes(tensor, shaping.integers(call.args.get("dim")) or ())
    return tensor.shape


def _pair(dtype: dtypes.Facet, shape: shaping.Facet, *fields: str) -> Callable[[Tensor, Call], Seq]:
    return lambda tensor, call: tuple_of(
        *(beside(tensor, dtype(call), shape(call)) for _ in range(2)), fields=fields
    )


def _quantile(tensor: Tensor, call: Call) -> Tensor:
    shape, levels = _reduced(call), call.tensor("q")
    if shape is not None and levels is not None and levels.shape:
        shape = (*levels.shape, *shape) if levels.rank == 1 else None
    devices.common("add", (tensor, levels))
    return Tensor(Kind.TORCH, tensor.dtype, tensor.device, shape=shape)


def _diff(tensor: Tensor, call: Call) -> Tensor:
    dim, order = call.integer("dim"), call.integer("n")
    size = None if dim is None else shapes.size_at(tensor.shape, dim)
    is_plain = call.is_none("prepend") and call.is_none("append")
    length = size - 1 if is_plain and size and order == 1 else sizes.fresh()
    dtype = tensor.dtype if is_plain else None
    return Tensor(Kind.TORCH, dtype, tensor.device, shape=shaping.resized(tensor, dim, length))


def _softmax(name: str, limits: bounds.Facet | None) -> Op:
    return like_input(
        both(name) + function(name, "torch.special"),
        "input, dim, dtype=None",
        *("x, d", "f, -1, dtype=torch.float64"),
        dtype=dtypes.chosen(dtypes.upcast(_float_only)),
        shape=_unchanged,
        strides=layouts.contiguous,
        bounds=limits,
        reads=INPUT,
    )


_accumulated = dtypes.accumulated("input")
_multiplied = dtypes.chosen(dtypes.upcast(lambda call: dtypes.widened(_same(call)), on_cpu=True))
_norm_type = dtypes.chosen(dtypes.upcast(_real))
_SPREAD = "input, dim=None, unbiased=True, keepdim=False"
_RUNNING = "input, dim, *, dtype=None"

OPS = (
    _reduction(both("sum"), _TYPED, _accumulated, (*_ALONG, "x, dtype=torch.half"), _total),
    _reduction(both("nansum"), _TYPED, dtypes.chosen(lambda call: dtypes.widened(_same(call)))),
    _reduction(both("prod"), _TYPED, _multiplied, _ALONG[:3]),
    _reduction(both("mean nanmean"), _TYPED, dtypes.chosen(_float_only), _ALONG, _within),
    _reduction(both("std var"), _SPREAD, _real, (*_FLOATS, "f, False"), shape=_spread_shape),
    _reduction(both("amax amin"), _PLAIN, _same, _ALONG, _within),
    _reduction(both("argmax"), _PLAIN, dtypes.fixed(INT64), _ALONG[:3]),
    _reduction(both("argmin"), _PLAIN, dtypes.fixed(INT64), _ALONG[:3]),
    derived(both("all any"), _PLAIN, _truth, *_ALONG),
    _reduction(both("count_nonzero"), "input, dim=None", dtypes.fixed(INT64), _ALONG[:2]),
    _reduction(
        both("logsumexp") + function("logsumexp", "torch.special"),
        _PLAIN,
        dtypes.upcast(dtypes.floating("input")),
        _ALONG[1:],
    ),
    _reduction(
        both("norm"), "input, p=2, dim=None, keepdim=False, dtype=None", _norm_type, _FLOATS
    ),
    _reduction(
        function("norm vector_norm", "torch.linalg"),
        "input, ord=None, dim=None, keepdim=False, *, dtype=None",
        _norm_type,
        _FLOATS,
    ),
    _reduction(both("cumsum cumprod"), _RUNNING, _accumulated, ("x, d",), shape=_unchanged),
    _reduction(both("logcumsumexp"), "input, dim", _same, ("f, 0",), shape=_unchanged),
    derived(
        method("cumsum_ cumprod_"),
        _RUNNING,
        lambda tensor, call: written(tensor, call, None, may_overlap=True),
        "f, 0",
        key="cumsum",
        mutates="input",
    ),
    _extreme("max", binary.maximum),
    _extreme("min", binary.minimum),
    derived(both("median nanmedian"), _PLAIN, _ranked_value, *_ALONG[:3]),
    derived(both("mode"), "input, dim=-1, keepdim=False", _ranked_value, "x", "x, d, True"),
    derived(both("kthvalue"), "input, k, dim=-1, keepdim=False", _ranked_value, "x, 1, d"),
    derived(
        both("topk"),
        "input, k, dim=-1, largest=True, sorted=True",
        _topk,
        *("x, k", "x, 1, d, True, True"),
    ),
    derived(both("sort"), "input, dim=-1, descending=False, stable=False", _sort, "x", "x, d"),
    derived(
        both("cummax cummin"),
        "input, dim",
        lambda tensor, call: _with_indices(tensor, _unchanged(call)),
        "x, d",
    ),
    like_input(
        both("argsort"),
        "input, dim=-1, descending=False, stable=False",
        "x, d",
        dtype=dtypes.fixed(INT64),
        shape=_unchanged,
        strides=layouts.contiguous_if("input"),
    ),
    derived(function("std_mean var_mean"), _SPREAD, _pair(_same, _spread_shape), *_FLOATS),
    derived(both("aminmax"), _PLAIN, _pair(_same, _reduced, "min", "max"), "x", "x, dim=d"),
    derived(
        both("quantile nanquantile"),
        "input, q, dim=None, keepdim=False",
        _quantile,
        *("tensor(n, k), 0.5", "tensor(n, k), torch.tensor([0.1, 0.9]), 1"),
    ),
    derived(
        both("diff"),
        "input, n=1, dim=-1, prepend=None, append=None",
        _diff,
        *("x", "x, dim=d", "f, prepend=g"),
        reads=("input", "prepend", "append"),
    ),
    _softmax("softmax", bounds.fixed(0, 1)),
    _softmax("log_softmax", None),
)
