"""Products, linear algebra and transforms, and calls of which only the conversion matters."""

from __future__ import annotations

from tensorlint.facts import shapes, sizes
from tensorlint.facts.dtypes import BOOL, COMPLEX64, COMPLEX128, FLOAT64, INT64, DType
from tensorlint.facts.shapes import CONTIGUOUS
from tensorlint.facts.tensor import Kind, Tensor
from tensorlint.facts.values import Seq, Value
from tensorlint.ops.call import Call
from tensorlint.ops.facets import shapes as shaping
from tensorlint.ops.numpy import _types
from tensorlint.ops.numpy._arrays import array, chosen_dtype, common_dtype, is_kind, operand
from tensorlint.ops.numpy._rows import (
    ANY_ARGUMENTS,
    Rule,
    both,
    functions,
    gives,
    gives_number,
    gives_tuple,
    keeps_tensors,
    methods,
    require_convertible,
    retyped,
    row,
    same_shape,
    some_array,
    unknown,
    values_of,
)
from tensorlint.ops.numpy._types import averaged, same, spread


def _matmul(call: Call) -> Value:
    left, right = operand(call), operand(call, "other")
    if any(is_kind(call.args[name], Kind.PANDAS) for name in ("input", "other")):
        return unknown(call)
    dtype, assumed = common_dtype((left, right))
    shape = None
    # Beyond matrices, `dot` and `matmul` lay out their results differently.
    if left.rank and right.rank and (right.rank < 3 or not call.name.endswith("dot")):
        shape = shaping.matmul(left, right)
    elif shapes.least_rank(left.shape) and right.rank == 2:
        shape = (*shapes.unknown(), right.shape[1])
    strides = CONTIGUOUS if shape is not None and shapes.rank(shape) in (1, 2) else None
    assumed |= left.assumed | right.assumed
    return array(chosen_dtype(call, dtype), shape, strides, assumed=assumed)


def _outer(call: Call) -> Value:
    parts = (operand(call), operand(call, "other"))
    dtype, assumed = common_dtype(parts)
    return array(dtype, tuple(shapes.elements(part.shape) for part in parts), assumed=assumed)


def _mixed(rank: int | None = None, retype: _types.Retype = same) -> Rule:
    def rule(call: Call) -> Value:
        dtype, assumed = common_dtype((operand(call), operand(call, "other")))
        return array(retype(dtype), None if rank is None else shapes.of_rank(rank), assumed=assumed)

    return rule


def _solved(dtype: DType | None) -> DType | None:
    return dtype if dtype is FLOAT64 else None


def _einsum(call: Call) -> Value:
    operands = call.args["operands"]
    if not isinstance(operands, Seq) or not operands.items or call.text("subscripts") is None:
        return array()
    dtype, assumed = common_dtype(operands.items)
    shape = _einsum_shape(call.text("subscripts") or "", operands.items)
    return array(chosen_dtype(call, dtype), shape, assumed=assumed)


def _einsum_shape(subscripts: str, operands: tuple[Value, ...]) -> shapes.Shape | None:
    """Only of an explicit output with no ellipsis."""
    inputs, arrow, output = subscripts.replace(" ", "").partition("->")
    if not arrow or "." in subscripts:
        return None
    lengths: dict[str, sizes.Size] = {}
    for term, value in zip(inputs.split(","), operands, strict=False):
        fitted = (
            shapes.with_rank(value.shape, None, len(term)) if isinstance(value, Tensor) else None
        )
        axes = (fitted and shapes.ranked(fitted[0])) or shapes.of_rank(len(term))
        for letter, size in zip(term, axes, strict=True):
            if lengths.get(letter, 1) == 1:
                lengths[letter] = size
    return tuple(lengths[letter] for letter in output) if set(output) <= set(lengths) else None


def _spectrum(dtype: DType | None) -> DType | None:
    return _types.promote(averaged(dtype), COMPLEX64)


def _signal(dtype: DType | None) -> DType | None:
    return FLOAT64 if dtype in (FLOAT64, COMPLEX128) else None


def _save_all(call: Call) -> Value:
    require_convertible(values_of(call.args["keywords"]), call)
    return unknown(call)


def _indices(call: Call) -> Value:
    return Seq("tuple", None, array(INT64))


_PAIR = "input, other, *rest"
_BOTH = "input other"
_PRODUCTS = ("m, m.T", "v, v", "x, x.T", "m, m[0]")
_SQUARE = "m @ m.T + np.eye(len(m), dtype=m.dtype)"

OPS = (
    row(
        (*functions("matmul"), *methods("__matmul__")),
        "input, other, *, dtype=None",
        keeps_tensors(_matmul, "input", "other"),
        *_PRODUCTS,
        converts=_BOTH,
    ),
    row(both("dot"), "input, other", _matmul, *_PRODUCTS, "x, 2", key="matmul", converts=_BOTH),
    row(functions("outer"), "input, other", _outer, "v, m", converts=_BOTH),
    row(functions("inner kron cross tensordot vdot"), _PAIR, _mixed(), "m, m", converts=_BOTH),
    row(
        functions("convolve correlate union1d intersect1d"),
        _PAIR,
        _mixed(1),
        "v, v",
        converts=_BOTH,
    ),
    row(functions("setdiff1d"), _PAIR, retyped(same, 1), "x, y", converts=_BOTH),
    row(
        functions("einsum"),
        "subscripts, *operands, dtype=None",
        _einsum,
        "'ij,ij', m, m",
        "'ij,kj->ki', m, m",
        converts="operands",
    ),
    row(
        functions("linalg.inv linalg.cholesky"),
        "input",
        keeps_tensors(same_shape(averaged)),
        _SQUARE,
    ),
    row(
        functions("linalg.pinv linalg.det"),
        "input, *rest",
        keeps_tensors(retyped(averaged)),
        _SQUARE,
    ),
    row(
        functions("linalg.solve"),
        _PAIR,
        keeps_tensors(_mixed(None, _solved), "other"),
        f"{_SQUARE}, m",
        converts=_BOTH,
    ),
    row(
        functions("linalg.eigh"),
        "input, *rest",
        gives_tuple(retyped(spread), keeps_tensors(same_shape(averaged))),
        _SQUARE,
    ),
    row(
        functions("linalg.lstsq"),
        _PAIR,
        gives_tuple(keeps_tensors(_mixed(None, _solved), "other"), unknown, unknown, unknown),
        "m, m",
        converts=_BOTH,
    ),
    row(
        functions("cov corrcoef"),
        "input, other=None, *rest, dtype=None",
        lambda call: array(chosen_dtype(call, _types.at_least_double(operand(call).dtype))),
        "m",
        converts=_BOTH,
    ),
    row(functions("polyfit polyval"), _PAIR, unknown, converts=_BOTH),
    row(
        functions("fft.fft fft.ifft fft.fft2 fft.ifft2 fft.fftn fft.rfft fft.rfft2"),
        "input, *rest",
        retyped(_spectrum),
        "m",
    ),
    row(functions("fft.irfft fft.irfft2"), "input, *rest", retyped(_signal), "m"),
    row(functions("fft.fftfreq fft.rfftfreq"), "n, d=1.0", gives(FLOAT64, 1), "8"),
    row(functions("nan_to_num"), "input, *rest", same_shape(same), "x"),
    row(functions("angle sinc unwrap i0"), "input, *rest", same_shape(_solved), "x"),
    row(both("diagonal"), "input, *rest", retyped(same), "x"),
    row(both("trace"), "input, *rest", some_array),
    row(functions("unpackbits packbits"), "input, *rest", gives(_types.NAMED["uint8"]), "x > 0"),
    row(
        functions("tril_indices triu_indices diag_indices unravel_index"),
        ANY_ARGUMENTS,
        _indices,
        converts="args",
    ),
    row(functions("allclose"), _PAIR, gives_number("bool"), "x, y", converts=_BOTH),
    row(functions("array_equal array_equiv"), _PAIR, gives_number("bool"), "x, y", converts=""),
    row(functions("isposinf isneginf"), "input", keeps_tensors(gives(BOOL)), "x"),
    row(functions("save savetxt"), "file, input, *rest", unknown),
    row(functions("savez savez_compressed"), f"file, {ANY_ARGUMENTS}", _save_all, converts="args"),
    row(
        functions(
            "testing.assert_allclose testing.assert_array_equal testing.assert_array_almost_equal"
        ),
        _PAIR,
        unknown,
        converts=_BOTH,
    ),
    row(
        functions(
            "gradient trapezoid trapz ediff1d histogramdd linalg.svd linalg.eig linalg.eigvals "
            "linalg.eigvalsh linalg.qr linalg.slogdet linalg.matrix_rank linalg.cond"
        ),
        "input, *rest",
        unknown,
    ),
)
