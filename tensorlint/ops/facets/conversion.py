"""Crossing between Python data, NumPy and torch."""

from __future__ import annotations

from collections.abc import Callable, Iterator

from tensorlint import conventions
from tensorlint.facts import shapes, sizes
from tensorlint.facts.devices import CPU
from tensorlint.facts.dtypes import BFLOAT16, FLOAT8_E4M3FN, FLOAT8_E5M2, FLOAT64, DType
from tensorlint.facts.evidence import Basis, Evidence
from tensorlint.facts.failure import Failure, Fault
from tensorlint.facts.join import scalar_type
from tensorlint.facts.modes import Modes
from tensorlint.facts.shapes import CONTIGUOUS, Shape
from tensorlint.facts.tensor import Assumed, Kind, Tensor
from tensorlint.facts.values import Seq, ShapeValue, Unknown, Value, current, integer
from tensorlint.ops.facets import bounds, dtypes
from tensorlint.ops.facets import shapes as shaping

Promotion = Callable[[DType | None, DType | None], DType | None]

_NOT_IN_NUMPY = (BFLOAT16, FLOAT8_E4M3FN, FLOAT8_E5M2)
_DEEPEST = 8
_NUMPY_MODES = Modes(default_dtype=FLOAT64)


def describe(
    value: Value, modes: Modes, promote: Promotion = dtypes.promote, depth: int = 0
) -> Tensor:
    """The dtype, shape and bounds of a number, a tensor or nested sequences of them.

    A Python float counts as `modes.default_dtype`. The result is new, and of kind `MAYBE`.
    """
    value = current(value)
    if isinstance(value, Tensor):
        return Tensor(
            Kind.MAYBE, value.dtype, shape=value.shape, bounds=value.bounds, assumed=value.assumed
        )
    if scalar_type(value) in ("bool", "int", "float"):
        return Tensor(Kind.MAYBE, dtypes.of_number(value, modes), shape=(), bounds=bounds.of(value))
    if depth and isinstance(value, Unknown) and conventions.ONE_NUMBER.fits(value.name):
        why = Evidence(Basis.NAME, f"`{value.name}` is one number")
        return Tensor(Kind.MAYBE, shape=(), assumed=why.of(Assumed.SHAPE))
    if isinstance(value, ShapeValue):
        known = shapes.ranked(value.shape)
        items = None if known is None else tuple(map(integer, known))
        value = Seq("tuple", items, integer(sizes.fresh()))
    if not isinstance(value, Seq) or depth > _DEEPEST:
        return Tensor(Kind.MAYBE)
    length = sizes.fresh() if value.length is None else value.length
    if value.items == ():
        return Tensor(Kind.MAYBE, modes.default_dtype, shape=(0,))
    members = value.items or ((value.element,) if value.element else ())
    if not members:
        return Tensor(Kind.MAYBE, shape=(length, *shapes.unknown()))
    parts = [describe(member, modes, promote, depth + 1) for member in members]
    result = parts[0]
    inner: Shape | None = result.shape
    for part in parts[1:]:
        result.dtype = promote(result.dtype, part.dtype)
        result.assumed |= part.assumed
        inner = None if inner is None else shaping.unify(inner, part.shape)
    result.shape = (length, *(shapes.unknown() if inner is None else inner))
    result.bounds = bounds.union(part.bounds for part in parts)
    return result


def tensors_in(value: Value, depth: int = 0) -> Iterator[Tensor]:
    """The tensors and arrays in a value, at any depth of sequences."""
    value = current(value)
    if isinstance(value, Tensor):
        yield value
    elif isinstance(value, Seq) and depth <= _DEEPEST:
        for member in value.items or ((value.element,) if value.element else ()):
            yield from tensors_in(member, depth + 1)


def require_convertible(value: Value, modes: Modes, *, is_tensor: bool = False) -> None:
    """Raise `Fault.NUMPY` for a tensor, or a list of them, that cannot become an array."""
    for tensor in tensors_in(value):
        if tensor.kind not in (Kind.TORCH, Kind.MAYBE):
            continue
        if tensor.kind is Kind.MAYBE and not is_tensor and _is_presumed(tensor):
            continue  # `plt.imshow(explain(image)[0, :])` says that `explain` gives an array
        if tensor.grad and modes.grad:
            raise Failure(Fault.NUMPY, "gets a tensor that requires grad", tensor)
        if tensor.on_accelerator:
            raise Failure(Fault.NUMPY, f"gets a tensor on {tensor.device}", tensor)
        if tensor.dtype in _NOT_IN_NUMPY:
            raise Failure(Fault.NUMPY, f"gets {tensor.dtype}, which NumPy does not have", tensor)


def _is_presumed(tensor: Tensor) -> bool:
    evidence = (*tensor.device_evidence, *tensor.assumed & Assumed.GRAD)
    return any(each.basis in (Basis.UNSEEN_CODE, Basis.AUTHOR, Basis.LOSS) for each in evidence)


def to_numpy(
    value: Value,
    modes: Modes = _NUMPY_MODES,
    promote: Promotion = dtypes.promote,
    *,
    is_tensor: bool = False,
) -> Tensor:
    """The facts of `np.asarray(value)`. Pass NumPy's `promote` for lists of mixed types."""
    require_convertible(value, modes, is_tensor=is_tensor)
    value = current(value)
    if isinstance(value, Tensor):
        shares = value.kind in (Kind.TORCH, Kind.NUMPY)
        return value.but(
            kind=Kind.NUMPY,
            device=CPU,
            grad=False,
            leaf=None,
            is_parameter=False,
            base=value.owner if shares else None,
        )
    result = describe(value, _NUMPY_MODES, promote)
    result.kind, result.device, result.grad = Kind.NUMPY, CPU, False
    if isinstance(value, Seq) or not result.shape:
        result.strides = CONTIGUOUS
    return result


def require_unflipped(array: Tensor) -> None:
    if array.flipped:
        raise Failure(Fault.NEGATIVE_STRIDE, "gets an array with a negative stride", array)
