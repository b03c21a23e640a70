"""Where tensors become quantized and float again: functions, stubs and `FloatFunctional`."""

from __future__ import annotations

from tensorlint.facts.arguments import Arguments
from tensorlint.facts.dtypes import FLOAT32, INT8, INT32, QINT8, QINT32, QUINT8, UINT8, DType
from tensorlint.facts.lineage import Cut, Origin, Site
from tensorlint.facts.objects import INITIALISED, Instance
from tensorlint.facts.tensor import Assumed, Kind, Tensor
from tensorlint.facts.values import NONE, TRUE, Value
from tensorlint.library.classes import DEQUANT_STUB, FLOAT_FUNCTIONAL, QUANT_STUB, QUANT_WRAPPER
from tensorlint.library.machine import MODELS, Machine, Model, first, methods, models, receiver
from tensorlint.library.rows import newest, run_named, traced_values
from tensorlint.ops.call import as_tensor
from tensorlint.ops.quantized import CONVERTED, as_float

_BY_NAME = {f"torch.{dtype}": dtype for dtype in (QUINT8, QINT8, QINT32)}
_STORED_AS: dict[DType | None, DType] = {QUINT8: UINT8, QINT8: INT8, QINT32: INT32}
_FUNCTIONAL = {
    **dict.fromkeys(("add", "add_scalar", "add_relu"), "torch.add"),
    **dict.fromkeys(("mul", "mul_scalar"), "torch.mul"),
    "cat": "torch.cat",
    "matmul": "torch.matmul",
}


def _retyped(value: Value, dtype: DType | None, op: str, site: Site) -> Tensor:
    given = as_tensor(newest(value)) or Tensor(Kind.TORCH)
    result = Tensor(Kind.TORCH, dtype, given.device, False, given.shape)
    result.assumed = given.assumed & Assumed.SHAPE
    result.origin = Origin(op, f"torch.{op}", site, traced_values([value]), {}, Cut.INTEGER_CAST)
    return result


@models("torch.quantize_per_tensor", "torch.quantize_per_channel")
@models("torch.quantize_per_tensor_dynamic")
def _quantize(vm: Machine, arguments: Arguments, site: Site) -> Value:
    vm.quantizes = True
    named = (_BY_NAME.get(getattr(value, "name", "")) for value in arguments.values())
    return _retyped(first(arguments, "input"), next(filter(None, named), None), "quantize", site)


@models("torch.dequantize", "torch.Tensor.dequantize")
def _dequantize(vm: Machine, arguments: Arguments, site: Site) -> Value:
    given = newest(first(arguments))
    if isinstance(given, Tensor) and given.is_quantized:
        return _retyped(given, FLOAT32, "dequantize", site)
    return given


@models("torch.int_repr", "torch.Tensor.int_repr")
def _int_repr(vm: Machine, arguments: Arguments, site: Site) -> Value:
    given = newest(first(arguments))
    return _retyped(given, _STORED_AS.get(getattr(given, "dtype", None)), "int_repr", site)


@methods(QUANT_STUB, "__init__")
@methods(DEQUANT_STUB, "__init__")
def _build_stub(vm: Machine, arguments: Arguments, site: Site) -> Value:
    vm.heap.store(receiver(arguments), INITIALISED, TRUE)
    if (qconfig := arguments.get(1, "qconfig") or NONE) is not NONE:
        vm.heap.store(receiver(arguments), "qconfig", qconfig)
    return NONE


@methods(QUANT_STUB, "forward")
def _run_stub(vm: Machine, arguments: Arguments, site: Site) -> Value:
    given, converted = first(arguments.without_first(), "x"), receiver(arguments).get(CONVERTED)
    if converted is None:
        return given
    return _retyped(given, QUINT8 if converted is TRUE else None, "quantize", site)


@methods(DEQUANT_STUB, "forward")
def _run_dequant_stub(vm: Machine, arguments: Arguments, site: Site) -> Value:
    return _dequantize(vm, arguments.without_first(), site)


@methods(QUANT_WRAPPER, "__init__")
def _wrap(vm: Machine, arguments: Arguments, site: Site) -> Value:
    wrapper, wrapped = receiver(arguments), first(arguments.without_first(), "module")
    vm.heap.store(wrapper, INITIALISED, TRUE)
    vm.heap.store(wrapper, "module", wrapped)
    qconfig = wrapped.get("qconfig") if isinstance(wrapped, Instance) else None
    for name, library in (("quant", QUANT_STUB), ("dequant", DEQUANT_STUB)):
        stub = Instance(None, library)
        stub.is_module = True
        _build_stub(vm, Arguments((stub, qconfig or NONE)), site)
        vm.heap.store(wrapper, name, stub)
    return NONE


@methods(QUANT_WRAPPER, "forward")
def _run_wrapper(vm: Machine, arguments: Arguments, site: Site) -> Value:
    value = first(arguments.without_first(), "X")
    for name in ("quant", "module", "dequant"):
        value = vm.call_method(receiver(arguments), name, Arguments((value,)), site)
    return value


def _functional(name: str) -> Model:
    def model(vm: Machine, arguments: Arguments, site: Site) -> Value:
        given = [newest(value) for value in arguments.positional[1:]]
        floats = [as_float(value) for value in given]
        result = run_named(vm, name, Arguments(floats, arguments.keywords), site)
        return result if floats == given else _retyped(result, QUINT8, "quantize", site)

    return model


MODELS.update({f"{FLOAT_FUNCTIONAL}.{key}": _functional(name) for key, name in _FUNCTIONAL.items()})
