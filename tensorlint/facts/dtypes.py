"""Element types, shared by torch and NumPy."""

from __future__ import annotations

from typing import Literal

from tensorlint.facts.values import Value

Category = Literal["bool", "integer", "float", "complex", "quantized"]

BY_NAME: dict[str, DType] = {}


class DType(Value):
    """There is one instance of each type: compare with `is`."""

    def __init__(self, name: str, category: Category, bits: int, low: float, high: float) -> None:
        self.name = name
        self.category = category
        self.bits = bits
        self.low = low
        self.high = high
        self.is_float = category == "float"
        self.is_integer = category == "integer"
        self.carries_grad = category in ("float", "complex")
        if category != "quantized":
            BY_NAME[name] = self

    def __repr__(self) -> str:
        return self.name


def _signed(bits: int) -> DType:
    return DType(f"int{bits}", "integer", bits, -(2 ** (bits - 1)), 2 ** (bits - 1) - 1)


def _unsigned(bits: int) -> DType:
    return DType(f"uint{bits}", "integer", bits, 0, 2**bits - 1)


def _floating(name: str, bits: int, largest: float, category: Category = "float") -> DType:
    return DType(name, category, bits, -largest, largest)


BOOL = DType("bool", "bool", 8, 0, 1)
UINT8, UINT16, UINT32, UINT64 = map(_unsigned, (8, 16, 32, 64))
INT8, INT16, INT32, INT64 = map(_signed, (8, 16, 32, 64))
FLOAT8_E4M3FN = _floating("float8_e4m3fn", 8, 448.0)
FLOAT8_E5M2 = _floating("float8_e5m2", 8, 57344.0)
FLOAT16 = _floating("float16", 16, 65504.0)
BFLOAT16 = _floating("bfloat16", 16, 3.3895313892515355e38)
FLOAT32 = _floating("float32", 32, 3.4028234663852886e38)
FLOAT64 = _floating("float64", 64, 1.7976931348623157e308)
COMPLEX64 = _floating("complex64", 64, FLOAT32.high, "complex")
COMPLEX128 = _floating("complex128", 128, FLOAT64.high, "complex")

# Only tensors have these. No row meets them, as operands or as arguments: see `ops/quantized.py`.
QUINT8 = DType("quint8", "quantized", 8, UINT8.low, UINT8.high)
QINT8 = DType("qint8", "quantized", 8, INT8.low, INT8.high)
QINT32 = DType("qint32", "quantized", 32, INT32.low, INT32.high)

# Every integer up to this magnitude is exact in the type.
EXACT_INTEGERS = {FLOAT16: 2**11, BFLOAT16: 2**8, FLOAT32: 2**24, FLOAT64: 2**53}
