"""Reading and writing by index."""

from __future__ import annotations

from tensorlint.facts import shapes, sizes
from tensorlint.facts.dtypes import BOOL, FLOAT32, INT32, INT64
from tensorlint.facts.evidence import UNRELATED_SIZES
from tensorlint.facts.failure import Failure, Fault
from tensorlint.facts.shapes import CONTIGUOUS, Shape, show
from tensorlint.facts.tensor import Kind, Tensor
from tensorlint.facts.values import Unknown, Value, tuple_of
from tensorlint.ops.call import Call
from tensorlint.ops.facets import bounds, conversion, devices, dtypes, indexing, views
from tensorlint.ops.facets import shapes as shaping
from tensorlint.ops.model import Op
from tensorlint.ops.tensor._rows import (
    beside,
    both,
    derived,
    function,
    like_input,
    method,
    written,
)
from tensorlint.ops.tensor.selection import positions

_INDICES = (
    *(
        "0",
        "-1, None",
        "slice(1, None)",
        "(slice(None), slice(0, 2))",
        "(..., slice(None, None, 2))",
    ),
    *("(None, ..., k)", "mask", "[0, 0]", "(slice(None), indices(1, n, k))", "y"),
    *(
        "(indices(1, n), slice(None), indices(1, n))",
        "(0, slice(None), [0])",
        "slice(None, None, -1)",
    ),
)


def _setitem(tensor: Tensor, call: Call) -> Tensor:
    region = indexing.index(tensor, call.args["index"], is_written=True)
    value = call.args["value"]
    if isinstance(value, Tensor) and value.kind is Kind.TORCH:
        shape = value.shape
        while shape and not sizes.differ(shapes.extent(shape[0]), 1):
            shape = shape[1:]  # leading axes of size 1 are dropped
        shaping.require_fits(value.but(shape=shape), region.shape, tensor)
        index = call.args["index"]
        may_select = isinstance(index, Tensor) and index.rank is None and index.dtype is INT64
        is_put = _picks(index) or (shapes.least_rank(region.shape) and not may_select)
        if region.base is None and is_put:
            _require_puttable(tensor, value)
    return written(tensor, call, bounds.of(value), may_overlap=True)


def _picks(index: Value) -> bool:
    """Whether any part of the index is a mask or has an axis, whatever the other parts are."""
    parts = (part for part in conversion.tensors_in(index) if part.kind is Kind.TORCH)
    return any(part.dtype is BOOL or shapes.least_rank(part.shape) for part in parts)


def _require_puttable(tensor: Tensor, values: Tensor) -> None:
    """A write through a mask or indices converts a single value, and no more than one."""
    extents = [axis for axis in values.shape if not isinstance(axis, shapes.Gap)]
    try:
        if any(size != 1 for size in extents):
            _require_like(tensor, values)
    except Failure as failure:
        if not any(sizes.differ(size, 1) for size in extents):
            failure.assumed = failure.assumed or UNRELATED_SIZES
        raise


def _put(tensor: Tensor, call: Call) -> Tensor:
    values = call.args["values"]
    if isinstance(values, Tensor) and values.kind is Kind.TORCH and call.modes.autocast is False:
        _require_puttable(tensor, values)
    return tensor


def _require_like(tensor: Tensor, source: Tensor | None) -> None:
    if source and source.dtype and tensor.dtype and source.dtype is not tensor.dtype:
        detail = f"cannot put {source.dtype} values into {tensor.dtype}"
        raise Failure(Fault.DTYPE, detail, source, tensor)
    devices.common("scatter", (tensor, source))


def _index(tensor: Tensor, call: Call) -> Tensor:
    index = call.tensor("index") or Tensor(Kind.MAYBE)
    if 0 not in index.shape:
        dtypes.require_one_of(index, (INT64, INT32), "indices")
        devices.common("gather", (tensor, index))
    dim = call.integer("dim")
    shaping.check_axes(tensor, () if dim is None else (dim,))
    return index


def _index_like(tensor: Tensor, call: Call) -> Shape:
    """The shape of an index that needs as many axes as the tensor."""
    index = _index(tensor, call)
    if not tensor.rank or not index.shape or 0 in index.shape:
        return index.shape
    fitted = shapes.with_rank(index.shape, None, tensor.rank)
    if fitted is None:
        detail = f"needs an index with as many axes as {show(tensor.shape)}"
        raise Failure(Fault.SHAPE, f"{detail}, but gets {show(index.shape)}", index, tensor)
    return fitted[0]


def _gather(tensor: Tensor, call: Call) -> Tensor:
    return beside(tensor, tensor.dtype, _index_like(tensor, call), bounds.loose(tensor.bounds))


def _index_select(tensor: Tensor, call: Call) -> Tensor:
    count = shapes.elements(_index(tensor, call).shape)
    shape = shaping.resized(tensor, call.integer("dim"), count)
    return beside(tensor, tensor.dtype, shape, bounds.loose(tensor.bounds))


def _check_source(tensor: Tensor, call: Call) -> None:
    if "scatter" in call.name:
        _index_like(tensor, call)
    else:
        _index(tensor, call)
    source = call.args["src"] if not call.is_none("src") else call.args["source"]
    if call.modes.autocast is not False:
        return  # autocast promotes the operands of some of these ops
    if isinstance(source, Tensor) and source.kind is Kind.TORCH and shapes.least_rank(source.shape):
        _require_like(tensor, source)


def _updated(tensor: Tensor, call: Call) -> Tensor:
    plain = CONTIGUOUS if tensor.strides is CONTIGUOUS else None
    return views.copy(tensor, tensor.shape, plain).but(bounds=None)


def _scatters(names: str, *samples: str) -> tuple[Op, Op]:
    def out_of_place(tensor: Tensor, call: Call) -> Tensor:
        _check_source(tensor, call)
        is_promotable = call.modes.autocast is not False and tensor.dtype is not FLOAT32
        return _updated(tensor, call).but(dtype=None if is_promotable else tensor.dtype)

    def in_place(tensor: Tensor, call: Call) -> Tensor:
        _check_source(tensor, call)
        is_plain = call.name.endswith(("scatter_", "fill_")) and call.is_none("reduce")
        new = bounds.of(call.args["value" if call.is_none("src") else "src"]) if is_plain else None
        return written(tensor, call, new, may_overlap=True)

    params = "input, dim, index, src=None, reduce=None, *, value=None, source=None"
    key, reads = names.partition(" ")[0], ("input", "src", "value", "source")
    spellings = method(" ".join(f"{name}_" for name in names.split()))
    return (
        derived(both(names), params, out_of_place, *samples, reads=reads),
        derived(spellings, params, in_place, *samples, key=key, reads=reads, mutates="input"),
    )


def _nonzero(tensor: Tensor, call: Call) -> Value:
    as_tuple = call.flag("as_tuple") if "as_tuple" in call.args else False
    if as_tuple is None:
        return Unknown("indices in an unknown form")
    rank = sizes.fresh() if tensor.rank is None else tensor.rank
    found = Tensor(Kind.TORCH, INT64, tensor.device, shape=(sizes.fresh(), rank))
    return positions(tensor) if as_tuple else found


def _unique(tensor: Tensor, call: Call) -> Value:
    inverse, counts = call.flag("return_inverse"), call.flag("return_counts")
    if inverse is None or counts is None:
        return Unknown("one tensor or several")
    count, is_flat = sizes.fresh(), call.is_none("dim")
    shape = (count,) if is_flat else shaping.resized(tensor, call.integer("dim"), count)
    results = [Tensor(Kind.TORCH, tensor.dtype, tensor.device, shape=shape, bounds=tensor.bounds)]
    if inverse:
        shape = tensor.shape if is_flat else shapes.of_rank(1)
        results.append(Tensor(Kind.TORCH, INT64, tensor.device, shape=shape))
    if counts:
        results.append(beside(tensor, INT64, (count,)))
    return tuple_of(*results) if inverse or counts else results[0]


def _masked_select(tensor: Tensor, call: Call) -> Tensor:
    dtypes.require_one_of(call.tensor("mask"), (BOOL,), "a mask")
    devices.common("masked_select", (tensor, call.tensor("mask")))
    return beside(tensor, tensor.dtype, shapes.of_rank(1), bounds.loose(tensor.bounds))


def _multinomial(tensor: Tensor, call: Call) -> Tensor:
    dtypes.require_float(tensor)
    return beside(tensor, INT64, shaping.resized(tensor, -1, call.size("num_samples")))


def _bincount(tensor: Tensor, call: Call) -> Tensor:
    devices.common("bincount", (tensor, call.tensor("weights")))
    return beside(tensor, INT64 if call.is_none("weights") else None, shapes.of_rank(1))


def _search(name: str, params: str, sample: str) -> Op:
    return Op(
        function(name),
        f"{params}, *, out_int32=False",
        dtype=lambda call: {True: INT32, False: INT64, None: None}[call.flag("out_int32")],
        device=devices.combined("boundaries", "sorted_sequence", "input"),
        shape=lambda call: tensor.shape if (tensor := call.tensor("input")) else (),
        samples=(sample,),
    )


_LIKE_F = "f, d, indices(1, *f.shape)"
_ROWS = "tensor(3, n), 0, indices(3, k)"

OPS = (
    derived(
        method("__getitem__"),
        "input, index",
        lambda tensor, call: indexing.index(tensor, call.args["index"]),
        *(f"x, ({index})" for index in _INDICES),
        key="getitem",
    ),
    derived(
        method("__setitem__"),
        "input, index, value",
        _setitem,
        *("x, 0, 1", "x, ..., y.detach()", "x, mask, 0", "f, [0], y", "f, (slice(None), 0), y"),
        key="setitem",
        reads=("input", "value"),
        mutates="input",
    ),
    derived(
        both("gather"), "input, dim, index", _gather, _LIKE_F, "x, d, y", "f, 0, indices(1, n)"
    ),
    derived(both("index_select"), "input, dim, index", _index_select, "x, d, indices(1, n)"),
    derived(
        both("take_along_dim"),
        "input, indices, dim=None",
        lambda x, call: Tensor(
            Kind.TORCH,
            x.dtype,
            devices.common("gather", (x, call.tensor("indices"))),
            shape=shapes.of_rank(1) if call.is_none("dim") else shaping.blurred(x.shape),
        ),
        "f, indices(1, *f.shape), d",
    ),
    like_input(
        both("take"),
        "input, index",
        "x, indices(1, n, k)",
        shape=shaping.same_as("index"),
        device=devices.combined("input", "index"),
        reads=("input",),
    ),
    derived(both("masked_select"), "input, mask", _masked_select, "x, mask", "x, y"),
    *_scatters("scatter", f"{_LIKE_F}, g", f"{_LIKE_F}, 1", f"{_LIKE_F}, x", "x, d, y, 1"),
    *_scatters("scatter_add", f"{_LIKE_F}, g"),
    *_scatters("scatter_reduce", f"{_LIKE_F}, g, 'amax'"),
    *_scatters("index_add index_copy", f"{_ROWS}, tensor(k, n)", f"{_ROWS}, tensor(k, n).half()"),
    *_scatters("index_fill", f"{_ROWS}, 2"),
    derived(
        both("index_put"),
        "input, indices, values, accumulate=False",
        lambda tensor, call: _updated(_put(tensor, call), call),
        "tensor(3, n), (indices(3, k),), tensor(n)",
        reads=("input", "values"),
    ),
    derived(
        method("index_put_"),
        "input, indices, values, accumulate=False",
        lambda tensor, call: written(_put(tensor, call), call, None, may_overlap=True),
        "tensor(3, n), (indices(3, k),), tensor(n)",
        key="index_put",
        reads=("input", "values"),
        mutates="input",
    ),
    derived(both("nonzero"), "input, *, as_tuple=False", _nonzero, "x", "x, as_tuple=True"),
    derived(both("argwhere"), "input", _nonzero, "x"),
    derived(
        both("unique"),
        "input, sorted=True, return_inverse=False, return_counts=False, dim=None",
        _unique,
        *("x", "x, return_inverse=True, return_counts=True", "f, dim=0"),
    ),
    derived(
        both("unique_consecutive"),
        "input, return_inverse=False, return_counts=False, dim=None",
        _unique,
        *("x", "x, True, True"),
    ),
    derived(
        both("multinomial"),
        "input, num_samples, replacement=False",
        _multinomial,
        *("tensor(n, 4).exp(), k, True", "indices(3, 4) + 1, 1"),
    ),
    derived(
        both("bincount"),
        "input, weights=None, minlength=0",
        _bincount,
        "indices(3, n)",
        reads=("input", "weights"),
    ),
    derived(
        both("histc"),
        "input, bins=100, min=0, max=0",
        lambda tensor, call: beside(tensor, tensor.dtype, (call.size("bins"),)),
        "f.detach(), n",
    ),
    _search("bucketize", "input, boundaries", "f, torch.arange(3)"),
    _search("searchsorted", "sorted_sequence, input", "torch.arange(3), f"),
    Op(
        function("isin"),
        "elements, test_elements",
        dtype=dtypes.fixed(BOOL),
        device=devices.combined("elements", "test_elements"),
        shape=lambda call: tensor.shape if (tensor := call.tensor("elements")) else (),
        samples=("x, y",),
    ),
)
