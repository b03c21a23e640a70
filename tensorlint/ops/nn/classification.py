"""`cross_entropy` and `nll_loss`. Both take class indices; the first takes probabilities too."""

from __future__ import annotations

from tensorlint.facts import shapes
from tensorlint.facts.dtypes import INT64, UINT8
from tensorlint.facts.evidence import Basis, Evidence
from tensorlint.facts.failure import Failure, Fault
from tensorlint.facts.shapes import Shape, show
from tensorlint.facts.tensor import Assumed, Tensor
from tensorlint.facts.values import Value
from tensorlint.ops.call import Call
from tensorlint.ops.facets import dtypes, views
from tensorlint.ops.facets import shapes as shaping
from tensorlint.ops.nn import _rows as rows
from tensorlint.ops.nn._losses import criterion, loss
from tensorlint.ops.nn._rows import operand, optional

_OPTIONS = "weight=None, size_average=None, ignore_index=-100, reduce=None, reduction='mean'"

_INDICES = Evidence(Basis.USUAL_CASE, "the target holds class indices, not probabilities")


def _without_classes(shape: Shape) -> Shape:
    if shapes.rank(shape) is None:
        return shapes.unknown()
    return (*shape[:1], *shape[2:]) if len(shape) > 1 else ()


def _scores_for(x: Tensor, target: Tensor) -> Shape | None:
    """The input's shape if `target` holds class indices; None if it cannot."""
    if x.rank == 1 or (x.rank is None and target.shape == (1,)):
        is_single = any(shaping.unify(target.shape, shape) is not None for shape in ((), (1,)))
        return x.shape if is_single else None
    rank = x.rank or (None if target.rank is None else target.rank + 1)
    if rank is None:
        return x.shape
    fitted = shapes.with_rank(x.shape, None, rank)
    if fitted is None or shaping.unify(_without_classes(fitted[0]), target.shape) is None:
        return None
    return fitted[0]


def _require_weight(call: Call, x: Tensor, scores: Shape) -> Tensor | None:
    weight = optional(call, "weight")
    if weight is not None and shapes.rank(scores):
        classes = shapes.extent(scores[1 if len(scores) > 1 else 0])
        rows.require_shape(weight, (classes,), "class weights", x)
    if weight is not None and weight.rank is None:
        return views.with_rank(weight, 1)  # unlike a factor, it is never a single number
    return weight


def _reject_shapes(x: Tensor, target: Tensor) -> Failure:
    wanted = f" of shape {show(_without_classes(x.shape))}" if x.rank else " with one axis fewer"
    detail = f"expects class indices{wanted} for scores {show(x.shape)}"
    return Failure(Fault.SHAPE, f"{detail}, but gets {show(target.shape)}", target, x)


def _reject_dtype(target: Tensor, *, assumed: Evidence | None = None) -> Failure:
    detail = f"needs class indices of dtype int64, but gets {target.dtype}"
    return Failure(Fault.DTYPE, detail, target, assumed=assumed)


def _on_indices(call: Call, x: Tensor, target: Tensor) -> Tensor:
    scores = _scores_for(x, target)
    if scores is None:
        raise _reject_shapes(x, target)
    takes_bytes = shapes.least_rank(scores) < 3
    if target.dtype not in (None, INT64) and not (target.dtype is UINT8 and takes_bytes):
        raise _reject_dtype(target)
    weight = _require_weight(call, x, scores)
    try:
        dtypes.require_same((weight, x), call.modes, autocast=True)
    except Failure as failure:
        detail = f"gets {weight and weight.dtype} class weights for {x.dtype} scores"
        raise Failure(Fault.DTYPE, detail, *failure.operands) from None
    terms = _without_classes(scores)
    return loss(call, x.dtype, terms, x, target, *filter(None, (weight,)))


def _nll_loss(call: Call) -> Value:
    x = operand(call)
    dtypes.require_float(x)
    rows.require_rank(x, 1)
    return _on_indices(call, x, operand(call, "target"))


def _cross_entropy(call: Call) -> Value:
    x, target = operand(call), operand(call, "target")
    scores = shaping.unify(x.shape, target.shape)
    if scores is None or (target.dtype is not None and not target.dtype.is_float):
        if scores is None and target.dtype is not None and target.dtype.is_float:
            is_index_shaped = _scores_for(x, target) is not None
            if not is_index_shaped and x.rank == target.rank:
                rows.reject(target, f"probabilities of the scores' shape {show(x.shape)}", x)
        return _nll_loss(call)
    dtypes.require_float(x)
    if target.dtype is None and x.shape != target.shape and _scores_for(x, target) is not None:
        # Either form would fit, and indices are by far the usual one.
        try:
            result = _on_indices(call, x, target)
        except Failure as failure:
            failure.assumed = _INDICES
            raise
        result.assumed |= _INDICES.of(Assumed.DTYPE | (Assumed.SHAPE if result.shape else 0))
        return result
    if x.rank is None and target.rank == 1 and x.shape[-1] != target.shape[0]:
        raise _reject_dtype(target, assumed=rows.BATCHED)
    weight = _require_weight(call, x, scores)
    dtype = x.dtype if x.dtype is target.dtype and weight is None else None
    return loss(call, dtype, _without_classes(scores), x, target, *filter(None, (weight,)))


_ROWS = (
    criterion(
        "cross_entropy",
        "CrossEntropyLoss",
        _cross_entropy,
        f"{_OPTIONS}, label_smoothing=0.0",
        "real(n, h), index(n)",
        "real(h).detach()",
        "reduce=False",
    ),
    criterion(
        "nll_loss", "NLLLoss", _nll_loss, _OPTIONS, "real(n, h), index(n)", "real(h).detach()"
    ),
)

OPS = [function for function, _ in _ROWS]
LAYERS = [row for _, row in _ROWS]

OPS[0].samples += (
    "real(n, 3, h, w), index(n, h, w), reduction='none'",
    "real(n, h), real(n, h), real(h).detach()",
    "real(n, 3, h), real(n, 3, h), reduction='none'",
    "real(h), index()",
    "real(n, h), index(n, 1)",
)
