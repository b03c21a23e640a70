"""Linear algebra beyond products, and matrices built from vectors."""

from __future__ import annotations

from collections.abc import Callable

from tensorlint.facts import shapes, sizes
from tensorlint.facts.dtypes import INT32, INT64, DType
from tensorlint.facts.failure import Failure, Fault
from tensorlint.facts.shapes import Shape, show
from tensorlint.facts.sizes import Size
from tensorlint.facts.tensor import Kind, Tensor
from tensorlint.facts.values import Seq, tuple_of
from tensorlint.ops.call import Call
from tensorlint.ops.facets import devices, dtypes
from tensorlint.ops.facets import shapes as shaping
from tensorlint.ops.model import Op
from tensorlint.ops.tensor._rows import both, derived, function, like_input

# What follows the batch axes, given the numbers of rows and columns.
Tail = Callable[[Size, Size], tuple[Size, ...]]

_SQUARES = ("torch.eye(n) * 2", "tensor(2, k, k).double()", "tensor(n, k)", "indices(3, n, n)")
_POSITIVE = ("torch.eye(n).repeat(k, 1, 1)",)
_SYSTEMS = ("torch.eye(n), tensor(n, k)", "torch.eye(n).double(), tensor(n, k)")

_float_type = dtypes.upcast(dtypes.float_only("input"), on_cpu=True)


def _linalg(names: str) -> tuple[str, ...]:
    return function(names, "torch.linalg")


def _matrices(tail: Tail, *, square: bool = False) -> shaping.Facet:
    def facet(call: Call) -> Shape | None:
        tensor = call.tensor("input")
        located = tensor and shaping.locate(tensor, (-2, -1))
        if not tensor or not located:
            return None
        *batch, rows, columns = located[0]
        height, width = shapes.extent(rows), shapes.extent(columns)
        if square and sizes.differ(height, width):
            detail = f"needs square matrices, but gets {show(tensor.shape)}"
            raise Failure(Fault.SHAPE, detail, tensor)
        return (*batch, *tail(height, width))

    return facet


_square = _matrices(lambda rows, columns: (rows, columns), square=True)
_whole = _matrices(lambda rows, columns: (rows, columns))
_one_number = _matrices(lambda rows, columns: ())
_one_vector = _matrices(lambda rows, columns: (sizes.fresh(),))
_one_matrix = _matrices(lambda rows, columns: shapes.of_rank(2))
_eigenvalues = _matrices(lambda rows, columns: (rows,), square=True)


def _real_type(call: Call) -> DType | None:
    return dtypes.real_part(_float_type(call))


def _outside_autocast(call: Call) -> DType | None:
    return _float_type(call) if call.modes.autocast is False else None


def _unknown_type(call: Call) -> None:
    return None


def _of_matrices(
    names: tuple[str, ...],
    shape: shaping.Facet,
    samples: tuple[str, ...] = _SQUARES,
    dtype: dtypes.Facet = _float_type,
) -> Op:
    return like_input(
        names, "input, *settings", *samples, dtype=dtype, shape=shape, reads=("input",)
    )


def _factors(
    names: tuple[str, ...],
    samples: tuple[str, ...],
    params: str = "input, *settings",
    **parts: tuple[dtypes.Facet, shaping.Facet],
) -> Op:
    def result(tensor: Tensor, call: Call) -> Seq:
        items = (
            Tensor(Kind.TORCH, dtype(call), tensor.device, shape=shape(call))
            for dtype, shape in parts.values()
        )
        return tuple_of(*items, fields=tuple(parts))

    return derived(names, params, result, *samples, reads=("input", "other"))


def _solution(call: Call) -> Shape | None:
    matrix, side = call.tensor("input"), call.tensor("other")
    is_plain = matrix and side and side.rank is not None and side.rank == matrix.rank
    return shapes.of_rank(len(side.shape)) if side and is_plain else None


def _solution_type(call: Call) -> DType | None:
    return dtypes.matching("input", "other")(call) if call.modes.autocast is False else None


def _diag(call: Call) -> Shape | None:
    tensor = call.tensor("input")
    if tensor is None or tensor.rank not in (1, 2):
        return None
    is_main = call.integer("diagonal") == 0
    if tensor.rank == 1:
        return tensor.shape * 2 if is_main else shapes.of_rank(2)
    return tensor.shape[:1] if is_main and len(set(tensor.shape)) == 1 else shapes.of_rank(1)


def _diag_embed(call: Call) -> Shape | None:
    tensor = call.tensor("input")
    located = tensor and shaping.locate(tensor, (-1,))
    if not tensor or not located:
        return None
    is_plain = [call.integer(name) for name in ("offset", "dim1", "dim2")] == [0, -2, -1]
    return (*located[0], located[0][-1]) if is_plain else shaping.blurred(tensor.shape, 1)


_STATUS = (dtypes.fixed(INT32), _one_number)
_PAIR = {"device": devices.combined("input", "other"), "dtype": _solution_type}

OPS = (
    _of_matrices(_linalg("inv") + both("inverse"), _square),
    _of_matrices(_linalg("cholesky") + both("cholesky_inverse"), _square, _POSITIVE),
    _of_matrices(_linalg("matrix_exp"), _square, dtype=dtypes.float_only("input")),
    _of_matrices(
        _linalg("matrix_power") + both("matrix_power"), _square, ("tensor(n, n), k",), _unknown_type
    ),
    _of_matrices(
        _linalg("det") + both("det logdet"), _one_number, dtype=dtypes.float_only("input")
    ),
    _of_matrices(
        _linalg("pinv") + both("pinverse"),
        _matrices(lambda m, n: (n, m)),
        _SQUARES[:3],
        _outside_autocast,
    ),
    _of_matrices(_linalg("matrix_rank"), _one_number, _SQUARES[:3], dtypes.fixed(INT64)),
    _of_matrices(_linalg("cond"), _one_number, dtype=_real_type),
    _of_matrices(_linalg("svdvals"), _one_vector, dtype=_real_type),
    _of_matrices(_linalg("eigvalsh"), _eigenvalues, dtype=_real_type),
    _of_matrices(_linalg("eigvals"), _eigenvalues, _SQUARES[:3], _unknown_type),
    _of_matrices(_linalg("matrix_norm"), lambda call: None, _SQUARES[:3], _unknown_type),
    _of_matrices(both("cov corrcoef"), lambda call: None, ("tensor(n, 3)",), _unknown_type),
    _factors(
        _linalg("svd"),
        _SQUARES,
        U=(_float_type, _one_matrix),
        S=(_real_type, _one_vector),
        Vh=(_float_type, _one_matrix),
    ),
    _factors(
        both("svd"),
        _SQUARES,
        U=(_float_type, _one_matrix),
        S=(_real_type, _one_vector),
        V=(_float_type, _one_matrix),
    ),
    _factors(_linalg("qr"), _SQUARES, Q=(_float_type, _one_matrix), R=(_float_type, _one_matrix)),
    _factors(
        _linalg("eigh"),
        _SQUARES,
        eigenvalues=(_real_type, _eigenvalues),
        eigenvectors=(_float_type, _square),
    ),
    _factors(
        _linalg("eig"),
        _SQUARES[:3],
        eigenvalues=(_unknown_type, _eigenvalues),
        eigenvectors=(_unknown_type, _square),
    ),
    _factors(_linalg("inv_ex"), _SQUARES, inverse=(_float_type, _square), info=_STATUS),
    _factors(_linalg("cholesky_ex"), _POSITIVE, L=(_float_type, _square), info=_STATUS),
    _factors(
        _linalg("lu_factor_ex"),
        _SQUARES[:3],
        LU=(_float_type, _whole),
        pivots=(dtypes.fixed(INT32), _one_vector),
        info=_STATUS,
    ),
    _factors(
        _linalg("solve_ex"),
        _SYSTEMS,
        "input, other",
        result=(_solution_type, _solution),
        info=_STATUS,
    ),
    like_input(_linalg("solve"), "input, other", *_SYSTEMS, shape=_solution, **_PAIR),
    like_input(
        _linalg("solve_triangular"),
        "input, other",
        "torch.eye(n), tensor(n, k), upper=True",
        shape=_solution,
        device=devices.combined("input", "other"),
    ),
    like_input(
        _linalg("cross") + both("cross"),
        "input, other, dim=-1",
        *("tensor(n, 3), tensor(n, 3), dim=1", "tensor(n, 3), tensor(1, 3).double(), dim=1"),
        shape=shaping.broadcasted("input", "other"),
        **_PAIR,
    ),
    like_input(
        both("trace"),
        "input",
        *("tensor(n, k)", "indices(3, n, n).int()"),
        dtype=dtypes.upcast(
            lambda call: dtypes.widened(dtypes.same_as("input")(call)), on_cpu=True
        ),
        shape=shaping.scalar,
    ),
    like_input(both("diag"), "input, diagonal=0", "x", "tensor(n), 1", shape=_diag),
    like_input(
        both("diag_embed"), "input, offset=0, dim1=-2, dim2=-1", "x", "f, 1", shape=_diag_embed
    ),
)
