"""Tensors made from data, and data taken out of tensors."""

from __future__ import annotations

from tensorlint.facts import shapes, sizes
from tensorlint.facts.devices import CPU, Device
from tensorlint.facts.dtypes import DType
from tensorlint.facts.evidence import usually
from tensorlint.facts.failure import Failure, Fault
from tensorlint.facts.join import scalar_type
from tensorlint.facts.lineage import Cut
from tensorlint.facts.shapes import CONTIGUOUS, show
from tensorlint.facts.tensor import Assumed, Kind, Tensor
from tensorlint.facts.values import (
    Const,
    Role,
    Scalar,
    ScalarType,
    Seq,
    ShapeValue,
    Unknown,
    Value,
    integer,
    tuple_of,
)
from tensorlint.ops.call import Call
from tensorlint.ops.facets import conversion, devices, dtypes, layouts, views
from tensorlint.ops.model import Op
from tensorlint.ops.tensor._rows import both, derived, function, method
from tensorlint.ops.tensor.casts import TENSOR_TYPES, converted, given

_TORCH_KINDS = (Kind.TORCH, Kind.MAYBE)
_PLAIN_DATA = usually(Assumed.LAYOUT, "the data is contiguous")
_SCALAR_TYPES: dict[str, ScalarType] = {"bool": "bool", "integer": "int", "float": "float"}


def _wrapped(array: Tensor) -> Tensor:
    conversion.require_unflipped(array)
    if array.kind is not Kind.NUMPY:
        return array.but(kind=Kind.TORCH, device=CPU, strides=None, base=None)
    return array.but(kind=Kind.TORCH, device=CPU, base=array.owner)


def _from_numpy(call: Call) -> Tensor:
    array = call.args["input"]
    if isinstance(array, Tensor) and array.kind is Kind.NUMPY:
        return _wrapped(array)
    return Tensor(Kind.TORCH, device=CPU, strides=CONTIGUOUS, assumed=_PLAIN_DATA)


def _may_be_tensor(data: Unknown) -> bool:
    sources = data.origin.inputs if data.origin is not None else ()
    from_torch = any(isinstance(v, Tensor) and v.kind in _TORCH_KINDS for v in sources)
    return from_torch or data.presumed.device is not None


def _from_data(
    call: Call, data: Value, dtype: Value | None, device: Value | None, copy: bool | None
) -> Tensor:
    if isinstance(data, Tensor) and data.kind is not Kind.MAYBE:
        source = data if data.kind is Kind.TORCH else _wrapped(data)
        if device is None and call.modes.default_device is not CPU:
            device = call.modes.default_device or Unknown("the default device")
        return converted(source, dtype, device, copy)
    made = conversion.describe(data, call.modes)
    made.kind = Kind.TORCH
    if not isinstance(data, Unknown | Tensor):
        made.strides, made.device = CONTIGUOUS, call.modes.default_device
    elif copy and isinstance(data, Unknown) and not _may_be_tensor(data):
        made.device = call.modes.default_device  # copying a tensor this way draws a warning
    if isinstance(data, Unknown) and not _may_be_tensor(data):
        made.strides, made.assumed = CONTIGUOUS, made.assumed | _PLAIN_DATA
    if isinstance(data, Seq) and any(
        item.kind in _TORCH_KINDS and item.shape for item in conversion.tensors_in(data)
    ):
        made.shape = (made.shape[0], *shapes.unknown())  # each tensor counts as one number
    result = converted(made, dtype, device, True)
    if dtype is not None and made.dtype is None:
        result.bounds = None
    return result


def _tensor(call: Call) -> Tensor:
    return _from_data(call, call.args["input"], given(call, "dtype"), given(call, "device"), True)


def _as_tensor(call: Call) -> Tensor:
    copy = False if call.is_none("copy") else call.flag("copy")
    return _from_data(call, call.args["input"], given(call, "dtype"), given(call, "device"), copy)


def _is_data(value: Value) -> bool:
    """Whether this is surely not a tensor, which some constructors pass on with its gradient."""
    if isinstance(value, Tensor):
        return value.kind not in _TORCH_KINDS
    return not isinstance(value, Unknown)


def _new_tensor(tensor: Tensor, call: Call) -> Tensor:
    dtype = given(call, "dtype") or tensor.dtype or Unknown("the template's dtype")
    device = given(call, "device") or tensor.device or Unknown("the template's device")
    return _from_data(call, call.args["data"], dtype, device, True)


def _legacy(call: Call, dtype: DType | None, device: Device | None) -> Tensor:
    """`torch.Tensor(2, 3)` takes sizes, and `torch.Tensor([2, 3])` data."""
    if not call.is_none("size"):
        return Tensor(Kind.TORCH, dtype, device, shape=call.shape("size"), strides=CONTIGUOUS)
    arguments = call.args["data"]
    items = arguments.items if isinstance(arguments, Seq) else None
    if items and isinstance(items[0], ShapeValue) and items[0].is_tuple and len(items) == 1:
        count = shapes.rank(items[0].shape)
        length = sizes.fresh() if count is None else count
        return Tensor(Kind.TORCH, dtype, device, shape=(length,), strides=CONTIGUOUS)
    if items is None or len(items) != 1 or isinstance(items[0], ShapeValue | Const | Scalar):
        shape = (0,) if items == () else call.shape("data")
        return Tensor(Kind.TORCH, dtype, device, shape=shape, strides=CONTIGUOUS)
    (data,) = items
    if isinstance(data, Tensor) and data.kind is Kind.TORCH:
        return views.alias(data, data.shape, data.strides)
    if isinstance(data, Tensor) and not shapes.least_rank(data.shape):
        conversion.require_unflipped(data)
        return Tensor(Kind.TORCH, dtype, device)  # a NumPy integer is a size
    unknown = Unknown("the template")
    result = _from_data(call, data, dtype or unknown, device or unknown, False)
    if not _is_data(data) and call.name == "torch.Tensor":
        # A tensor would be passed on as it is.
        result.assumed |= usually(Assumed.DTYPE | Assumed.GRAD, "the data is not a tensor already")
    return result


def _rebuilds(call: Call) -> bool:
    arguments = call.args["data"]
    items = arguments.items if isinstance(arguments, Seq) else None
    return not (items and isinstance(items[0], Tensor) and items[0].kind is Kind.TORCH)


_LEGACY_SAMPLES = (
    "n, k",
    "size=(n, k)",
    "[1, 2]",
    "[[1, 0], [3, 4]]",
    "array(n, k)",
    "x.shape",
    "",
)


def _legacy_type(name: str, dtype: DType, device: Device) -> Op:
    return Op(
        (name,),
        "*data, size=None, device=None",
        key="tensor",
        result=lambda call: _legacy(call, dtype, device),
        cut=Cut.REBUILT,
        cut_if=_rebuilds,
        samples=_LEGACY_SAMPLES if device is CPU else (),
    )


def _numpy(tensor: Tensor, call: Call) -> Tensor:
    if call.flag("force") is False:
        return conversion.to_numpy(tensor, call.modes, is_tensor=True)
    array = conversion.to_numpy(tensor.but(grad=False, device=CPU), call.modes)
    if tensor.device is CPU:
        return array.but(base=tensor.owner)
    return array.but(base=None, strides=CONTIGUOUS if tensor.strides is CONTIGUOUS else None)


def _number(tensor: Tensor) -> Value:
    kind = _SCALAR_TYPES.get(tensor.dtype.category) if tensor.dtype else None
    if kind is None and tensor.grad and tensor.dtype is None:
        kind = "float"
    return Scalar(kind) if kind else Unknown("a number of unknown type", Role.FOREIGN)


def _item(tensor: Tensor, call: Call) -> Value:
    if sizes.differ(shapes.elements(tensor.shape), 1):
        detail = f"needs a tensor of one element, but gets {show(tensor.shape)}"
        raise Failure(Fault.SHAPE, detail, tensor)
    return _number(tensor)


def _tolist(tensor: Tensor, call: Call) -> Value:
    at = shapes.gap_index(tensor.shape)
    result = _number(tensor) if at is None else Unknown("numbers in lists", Role.FOREIGN)
    for axis in reversed(tensor.shape[:at]):
        result = Seq("list", None, result, shapes.extent(axis))
    return result


def _stride(tensor: Tensor, call: Call) -> Value:
    if scalar_type(call.args["dim"]) == "int":
        return Scalar("int")
    if not call.is_none("dim") or tensor.rank is None:
        return Unknown("strides", Role.FOREIGN)
    return tuple_of(*(Scalar("int") for _ in tensor.shape))


def _compared(call: Call) -> Value:
    devices.combined("input", "other")(call)
    return Scalar("bool")


def _is_of(category: str) -> Op:
    def result(tensor: Tensor, call: Call) -> Value:
        return Const(tensor.dtype.category == category) if tensor.dtype else Scalar("bool")

    name = "is_complex" if category == "complex" else "is_floating_point"
    return derived(both(name), "input", result, "x", reads=())


_DATA = (
    *("[1, 2.5]", "[[1, 2], [3, n]]", "3", "[True, False]", "[]", "x", "array(n, k)", "x.shape"),
    *("array(n, 2)[:, ::-1]", "[np.float64(1), 2.0]", "[array(n), array(n)]", "[x.sum(), 1]"),
    *("[300, 2], dtype=f.dtype", "array(n, k), dtype=x.dtype", "[tensor(1), tensor(1)]"),
)

OPS = (
    Op(
        function("tensor"),
        "input, *, dtype=None, device=None, requires_grad=False",
        result=_tensor,
        cut=Cut.REBUILT,
        samples=(*_DATA, "[1.0], requires_grad=True"),
    ),
    Op(
        function("as_tensor"),
        "input, dtype=None, device=None",
        key="tensor",
        result=_as_tensor,
        cut=Cut.REBUILT,
        cut_if=lambda call: _is_data(call.args["input"]),
        samples=_DATA,
    ),
    Op(
        function("from_numpy"),
        "input",
        result=_from_numpy,
        cut=Cut.REBUILT,
        samples=("a", "a[::-1]"),
    ),
    derived(
        method("new_tensor"),
        "input, data, *, dtype=None, device=None, requires_grad=False",
        _new_tensor,
        *("x, [1, 0]", "x, y"),
        key="tensor",
        reads=("data",),
        cut=Cut.REBUILT,
    ),
    Op(
        ("torch.Tensor",),
        "*data, size=None, device=None",
        key="tensor",
        result=lambda call: _legacy(
            call, call.modes.default_dtype, devices.chosen(devices.of_legacy_type)(call)
        ),
        cut=Cut.REBUILT,
        cut_if=_rebuilds,
        samples=(*_LEGACY_SAMPLES, "x", "array(2, 2)[::-1]"),
    ),
    *(_legacy_type(name, dtype, device) for name, (dtype, device) in TENSOR_TYPES.items()),
    derived(
        method("new"),
        "input, *data, size=None, device=None",
        lambda tensor, call: _legacy(call, tensor.dtype, tensor.device),
        *("x, n, k", "x, [1, 0]", "x, y.shape"),
        key="tensor",
        reads=("data",),
        cut=Cut.REBUILT,
        cut_if=_rebuilds,
    ),
    Op(
        function("frombuffer"),
        "buffer, *, dtype, requires_grad=False",
        dtype=lambda call: dtypes.named(call.args["dtype"]),
        device=devices.on_cpu,
        shape=lambda call: shapes.of_rank(1),
        strides=layouts.contiguous,
        reads=(),
        samples=("bytearray(8), dtype=x.dtype",),
    ),
    derived(
        method("numpy"),
        "input, *, force=False",
        _numpy,
        *("x", "x, force=True"),
        cut=Cut.LEFT_TORCH,
    ),
    derived(method("item"), "input", _item, "x", "x.sum()", cut=Cut.LEFT_TORCH),
    derived(method("tolist"), "input", _tolist, "x", cut=Cut.LEFT_TORCH),
    derived(
        both("numel") + method("nelement"),
        "input",
        lambda tensor, call: integer(shapes.elements(tensor.shape)),
        "x",
        reads=(),
    ),
    derived(
        method("element_size data_ptr storage_offset get_device"),
        "input",
        lambda tensor, call: Scalar("int"),
        "x",
        reads=(),
    ),
    derived(method("stride"), "input, dim=None", _stride, "x", "f, 0", reads=()),
    _is_of("float"),
    _is_of("complex"),
    Op(
        both("equal allclose"),
        "input, other, *tolerances",
        result=_compared,
        reads=(),
        samples=("f, g",),
    ),
)
