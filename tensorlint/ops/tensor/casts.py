"""Changes of dtype, device and memory format, and plain copies."""

from __future__ import annotations

from tensorlint import conventions
from tensorlint.facts.devices import CPU, CUDA, Device, device_of
from tensorlint.facts.dtypes import BY_NAME, DType
from tensorlint.facts.evidence import usually
from tensorlint.facts.join import scalar_type
from tensorlint.facts.lineage import Cut
from tensorlint.facts.shapes import CONTIGUOUS, Strides
from tensorlint.facts.tensor import Assumed, Tensor
from tensorlint.facts.values import Const, External, Scalar, Seq, Unknown, Value
from tensorlint.ops.apply import CAST
from tensorlint.ops.call import Call
from tensorlint.ops.facets import bounds, dtypes, layouts, views
from tensorlint.ops.model import Op
from tensorlint.ops.tensor._rows import both, derived, method

_METHODS = {
    "float": "float32",
    "double": "float64",
    "half": "float16",
    "bfloat16": "bfloat16",
    "long": "int64",
    "int": "int32",
    "short": "int16",
    "char": "int8",
    "byte": "uint8",
    "bool": "bool",
}

# "torch.FloatTensor" and its like name both a dtype and a device.
TENSOR_TYPES: dict[str, tuple[DType, Device]] = {
    f"{module}.{name.title().replace('Bf', 'BF')}Tensor": (BY_NAME[dtype], device)
    for name, dtype in _METHODS.items()
    for module, device in (("torch", CPU), ("torch.cuda", CUDA))
}


def cast(tensor: Tensor, dtype: DType | None, device: Device | None, copies: bool | None) -> Tensor:
    """`copies` is None when unknown: a cast that changes nothing returns the tensor itself."""
    if copies is False:
        return views.alias(tensor, tensor.shape, tensor.strides)
    strides = layouts.preserved(tensor)
    if copies is None and not _has_strides(tensor, strides):
        strides = None
    result = views.copy(tensor, tensor.shape, strides)
    result.dtype, result.device = dtype, device
    if dtype is not tensor.dtype:
        result.bounds = bounds.stored(bounds.of(tensor), dtype)
    return result


def converted(
    tensor: Tensor, dtype: Value | None, device: Value | None, copy: bool | None = False
) -> Tensor:
    """None leaves that facet as it is."""
    new_dtype = tensor.dtype if dtype is None else dtypes.named(dtype)
    new_device = tensor.device if device is None else device_of(device)
    changes = {copy}
    if dtype is not None:
        changes.add(new_dtype is not tensor.dtype if new_dtype and tensor.dtype else None)
    if device is not None:
        changes.add(_moves(tensor.device, new_device))
    copies = True if True in changes else None if None in changes else False
    result = cast(tensor, new_dtype, new_device, copies)
    if dtype is not None and new_dtype is None:
        result.bounds = None
        if tensor.grad:
            result.assumed |= usually(Assumed.GRAD, "the cast is to a floating type")
    return result


def _moves(source: Device | None, target: Device | None) -> bool | None:
    if source is None or target is None or source.assumed or target.assumed:
        return None
    return False if source.is_cpu and target.is_cpu else source.type != target.type or None


def _has_strides(tensor: Tensor, strides: Strides) -> bool:
    if not isinstance(strides, tuple) or not isinstance(tensor.strides, tuple):
        return strides is tensor.strides
    steps = zip(tensor.shape, tensor.strides, strides, strict=True)
    return all(axis == 1 or old == new for axis, old, new in steps)


def given(call: Call, name: str) -> Value | None:
    return None if call.is_none(name) else call.args[name]


def _or_unknown(value: Value | None) -> Value:
    return value or Unknown("a facet of another tensor")


def _targets(call: Call) -> tuple[Value | None, Value | None]:
    """The dtype and the device that the arguments of `to` ask for."""
    dtype, device = given(call, "dtype"), given(call, "device")
    rest = call.args["targets"]
    if not isinstance(rest, Seq) or rest.items is None:
        return _or_unknown(dtype), _or_unknown(device)
    items = [item for item in rest.items if scalar_type(item) != "bool"]
    if len(items) > 1:
        device, dtype = (None if _is_none(item) else item for item in items[:2])
    elif items and not _is_none(items[0]):
        (item,) = items
        name = item.name if isinstance(item, Unknown) else ""
        if isinstance(item, Tensor):
            return _or_unknown(item.dtype), _or_unknown(item.device)
        if dtypes.named(item) or conventions.DTYPE.fits(name.rpartition(".")[2]):
            return item, device
        if dtype or device_of(item) or scalar_type(item) or conventions.SOME_DEVICE.fits(name):
            return dtype, item
        return item, device or item
    return dtype, device


def _is_none(value: Value) -> bool:
    return isinstance(value, Const) and value.value is None


def _formatted(result: Tensor, call: Call, *, is_sure: bool) -> Tensor:
    """Unless `is_sure` of a copy, torch leaves alone whatever resembles the format enough."""
    value = given(call, "memory_format")
    name = value.name if isinstance(value, External) else ""
    if value is None or name == "torch.preserve_format":
        return result
    rank = layouts.rank_of_format(name)
    result = views.with_rank(result, rank) if rank else result
    strides = layouts.in_format(name, result.shape)
    if is_sure or _has_strides(result, strides):
        return views.copy(result, result.shape, strides)
    is_changed = result.strides is CONTIGUOUS or (rank and result.strides is None)
    return views.copy(result, result.shape, strides if is_changed else None)


def _to(tensor: Tensor, call: Call) -> Tensor:
    result = converted(tensor, *_targets(call), call.flag("copy"))
    return _formatted(result, call, is_sure=bool(call.flag("copy")))


def _type(tensor: Tensor, call: Call) -> Value:
    value = given(call, "dtype")
    if value is None:
        return Scalar("str")
    if isinstance(value, Scalar) and value.type == "str":  # another tensor's `type()`
        return converted(tensor, _or_unknown(None), _or_unknown(None))
    name = value.name if isinstance(value, External) else call.text("dtype")
    if name in TENSOR_TYPES:
        return converted(tensor, *TENSOR_TYPES[name])
    # A variable called `dtype` often holds a class such as `torch.cuda.FloatTensor`.
    owner, _, attribute = (value.name if isinstance(value, Unknown) else "").rpartition(".")
    is_dtype = dtypes.named(value) or (attribute == "dtype" and owner not in ("", "self"))
    return converted(tensor, value, None if is_dtype else _or_unknown(None))


def _type_as(tensor: Tensor, call: Call) -> Tensor:
    other = call.tensor("other")
    return converted(
        tensor, _or_unknown(other and other.dtype), _or_unknown(other and other.device)
    )


def _fixed(name: str, dtype: DType | None, device: Device | None) -> Op:
    def result(tensor: Tensor, call: Call) -> Tensor:
        return _formatted(converted(tensor, dtype, device), call, is_sure=False)

    samples = () if device is CUDA else ("x",)
    params = "input, *settings, memory_format=None"
    return derived(method(name), params, result, *samples, key=CAST)


def _contiguous(tensor: Tensor, call: Call) -> Tensor:
    if not call.is_none("memory_format"):
        return _formatted(tensor, call, is_sure=True)
    if tensor.strides is CONTIGUOUS:
        return views.alias(tensor, tensor.shape, CONTIGUOUS)
    return views.copy(tensor, tensor.shape, CONTIGUOUS)


def _clone(tensor: Tensor, call: Call) -> Tensor:
    return _formatted(cast(tensor, tensor.dtype, tensor.device, True), call, is_sure=True)


def _same(tensor: Tensor, call: Call) -> Tensor:
    return views.alias(tensor, tensor.shape, tensor.strides)


_FORMATS = (
    "tensor(2, n, k, 3), memory_format=torch.channels_last",
    "x, memory_format=torch.contiguous_format",
)

OPS = (
    derived(
        method("to"),
        "input, *targets, dtype=None, device=None, copy=False, memory_format=None",
        _to,
        *("x, y.dtype", "x, 'cpu'", "x, y", "x, 'cpu', torch.half", "x, copy=True", "x, float"),
        *_FORMATS,
        key=CAST,
    ),
    derived(
        method("type"),
        "input, dtype=None, non_blocking=False",
        _type,
        *("x", "x, y.dtype", "x, torch.LongTensor", "x, 'torch.BFloat16Tensor'"),
        key=CAST,
    ),
    derived(method("type_as"), "input, other", _type_as, "x, y", key=CAST),
    *(_fixed(name, BY_NAME[dtype], None) for name, dtype in _METHODS.items()),
    _fixed("cfloat", BY_NAME["complex64"], None),
    _fixed("cpu", None, CPU),
    _fixed("cuda", None, CUDA),
    derived(method("contiguous"), "input, memory_format=None", _contiguous, "x", *_FORMATS),
    derived(both("clone"), "input, *, memory_format=None", _clone, "x", *_FORMATS),
    derived(method("pin_memory"), "input", lambda x, call: cast(x, x.dtype, x.device, None)),
    derived(both("detach"), "input", _same, "x", cut=Cut.DETACH),
    derived(method("data"), "input", _same, "x", key="detach", cut=Cut.DETACH, is_property=True),
    derived(
        method("detach_"),
        "input",
        lambda tensor, call: tensor.but(),
        "x.clone()",
        key="detach",
        cut=Cut.DETACH,
        mutates="input",
    ),
    derived(method("__pos__") + both("positive"), "input", _same, "f", key="positive"),
    derived(method("share_memory_"), "input", _same, "x"),
)
