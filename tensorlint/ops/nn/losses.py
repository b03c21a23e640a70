"""Losses that compare `input` and `target` element by element, and distances."""

from __future__ import annotations

from collections.abc import Callable

from tensorlint.facts import shapes
from tensorlint.facts.dtypes import DType
from tensorlint.facts.failure import Failure, Fault
from tensorlint.facts.shapes import Shape, show
from tensorlint.facts.tensor import Kind, Tensor
from tensorlint.facts.values import Value
from tensorlint.ops.call import Call
from tensorlint.ops.facets import devices, dtypes
from tensorlint.ops.facets import shapes as shaping
from tensorlint.ops.model import Layer, Op
from tensorlint.ops.nn import _rows as rows
from tensorlint.ops.nn._losses import LEGACY, criterion, loss
from tensorlint.ops.nn._rows import forward, functional, layer, operand, optional

_PAIR = "real(n, h), real(n, h)"
_VECTORS = "x1, x2"


def _operands(call: Call) -> tuple[Tensor, Tensor]:
    return operand(call), operand(call, "target")


def _broadcast(x: Tensor, target: Tensor) -> Shape:
    return shaping.broadcast(x.shape, target.shape, target, x)


def _difference(call: Call) -> Value:
    """MSE, L1 and smooth L1 promote, so one floating-point operand is enough."""
    x, target = _operands(call)
    dtype = dtypes.promote(x.dtype, target.dtype)
    if dtype is not None and not dtype.carries_grad:
        if call.text("reduction") == "mean":
            dtypes.require_float(x)
        dtype = None
    is_uneven = shapes.least_rank(x.shape) == 0 or shapes.least_rank(target.shape) == 0
    is_plain = call.is_none("weight") and (x.dtype is target.dtype or not is_uneven)
    return loss(call, dtype if is_plain else None, _broadcast(x, target), x, target)


def _huber(call: Call) -> Value:
    x, target = _operands(call)
    dtypes.require_float(x)
    is_trained = x.grad and call.modes.grad
    if (
        is_trained
        and call.modes.autocast is False
        and target.dtype not in (None, x.dtype)
        and x.dtype
    ):
        detail = f"needs a {x.dtype} target for its backward pass, but gets {target.dtype}"
        raise Failure(Fault.DTYPE, detail, target, x)
    dtype = x.dtype if x.dtype is target.dtype and call.is_none("weight") else None
    return loss(call, dtype, _broadcast(x, target), x, target)


def _equal_shape(x: Tensor, target: Tensor) -> Shape:
    shape = shaping.unify(x.shape, target.shape)
    if shape is None:
        rows.reject(target, f"a target of the input's shape {show(x.shape)}", x)
    return shape


def _binary(call: Call, dtype_of: Callable[[Tensor, Tensor], DType | None]) -> Value:
    x, target = _operands(call)
    shape = _equal_shape(x, target)
    dtypes.require_float(x)
    if target.dtype is not None and not target.dtype.is_float:
        detail = f"needs a floating-point target, but gets {target.dtype}"
        raise Failure(Fault.DTYPE, detail, target, x)
    weights = [weight for name in ("weight", "pos_weight") if (weight := optional(call, name))]
    for weight in weights:
        shaping.require_fits(weight, shape)
    return loss(call, dtype_of(x, target), shape, x, target, *weights)


def _binary_cross_entropy(call: Call) -> Value:
    def dtype_of(x: Tensor, target: Tensor) -> DType | None:
        dtypes.require_same((x, target), call.modes, autocast=True)
        return x.dtype or target.dtype

    return _binary(call, dtype_of)


def _with_logits(call: Call) -> Value:
    return _binary(call, lambda x, target: target.dtype)


def _kl_div(call: Call) -> Value:
    x, target = _operands(call)
    dtypes.require_float(x)
    dtypes.require_float(target)
    return loss(
        call, x.dtype if x.dtype is target.dtype else None, _broadcast(x, target), x, target
    )


def _other(call: Call) -> Value:
    """A rarer loss, of which only the reduced result is described."""
    tensors = [tensor for name in _OTHER_OPERANDS if (tensor := optional(call, name))]
    return loss(call, None, shapes.unknown(), *tensors)


def _ranking(call: Call) -> Value:
    """These compare operands that broadcast, but must have one rank."""
    tensors = [tensor for name in _OTHER_OPERANDS if (tensor := optional(call, name))]
    ranked = [tensor for tensor in tensors if tensor.rank is not None]
    for other in ranked[1:]:
        if other.rank != ranked[0].rank:
            rows.reject(other, f"operands with as many axes as {show(ranked[0].shape)}", ranked[0])
        shaping.broadcast(ranked[0].shape, other.shape, other, ranked[0])
    return _other(call)


def _ctc(call: Call) -> Value:
    """Targets and lengths may stay on the CPU."""
    x = operand(call)
    rows.require_rank(x, 2, 3)
    dtypes.require_float(x)
    return loss(call, x.dtype, shapes.unknown(), x)


def _distance(call: Call) -> Value:
    left, right = operand(call, "x1"), operand(call, "x2")
    device = devices.common("sub", (left, right))
    both = Tensor(Kind.TORCH, shape=shaping.broadcast(left.shape, right.shape, left, right))
    dim = call.integer("dim") if "dim" in call.args else -1
    keep = "keepdim" in call.args and call.flag("keepdim")
    shape = shapes.unknown() if dim is None else shaping.reduce(both, (dim,), keep)
    dtype = dtypes.floated(left.dtype, call.modes) if left.dtype is right.dtype else None
    return Tensor(Kind.TORCH, dtypes.autocast_float32(dtype, left, call.modes), device, shape=shape)


_OTHER_OPERANDS = ("input", "input2", "positive", "negative", "target", "var")
_TRIPLE = f"{_PAIR}, real(n, h)"
_ROWS = (
    criterion("mse_loss", "MSELoss", _difference, f"{LEGACY}, weight=None", _PAIR),
    criterion("l1_loss", "L1Loss", _difference, f"{LEGACY}, weight=None", _PAIR),
    criterion("smooth_l1_loss", "SmoothL1Loss", _difference, f"{LEGACY}, beta=1.0", _PAIR),
    criterion(
        "huber_loss",
        "HuberLoss",
        _huber,
        "reduction='mean', delta=1.0, weight=None",
        "real(n, h).detach(), real(n, h)",
    ),
    criterion(
        "binary_cross_entropy",
        "BCELoss",
        _binary_cross_entropy,
        f"weight=None, {LEGACY}",
        _PAIR,
        "weight=real(h).detach()",
    ),
    criterion(
        "binary_cross_entropy_with_logits",
        "BCEWithLogitsLoss",
        _with_logits,
        f"weight=None, {LEGACY}, pos_weight=None",
        _PAIR,
        "pos_weight=real(h).detach()",
    ),
    criterion("kl_div", "KLDivLoss", _kl_div, f"{LEGACY}, log_target=False", _PAIR),
    criterion("soft_margin_loss", "SoftMarginLoss", _other, LEGACY, _PAIR),
    criterion(
        "hinge_embedding_loss",
        "HingeEmbeddingLoss",
        _other,
        f"margin=1.0, {LEGACY}",
        _PAIR,
        only_selects=True,
    ),
    criterion(
        "multilabel_soft_margin_loss",
        "MultiLabelSoftMarginLoss",
        _other,
        f"weight=None, {LEGACY}",
        _PAIR,
    ),
    criterion(
        "multi_margin_loss",
        "MultiMarginLoss",
        _other,
        f"p=1, margin=1.0, weight=None, {LEGACY}",
        "real(n, h), index(n)",
    ),
    criterion(
        "poisson_nll_loss",
        "PoissonNLLLoss",
        _other,
        "log_input=True, full=False, size_average=None, eps=1e-8, reduce=None, reduction='mean'",
        _PAIR,
    ),
    criterion(
        "gaussian_nll_loss",
        "GaussianNLLLoss",
        _other,
        "full=False, eps=1e-6, reduction='mean'",
        _TRIPLE,
        operands="input, target, var",
    ),
    criterion(
        "margin_ranking_loss",
        "MarginRankingLoss",
        _ranking,
        f"margin=0, {LEGACY}",
        _TRIPLE,
        operands="input, input2, target",
    ),
    criterion(
        "cosine_embedding_loss",
        "CosineEmbeddingLoss",
        _other,
        f"margin=0, {LEGACY}",
        f"{_PAIR}, real(n)",
        operands="input, input2, target",
        only_selects=True,
    ),
    criterion(
        "triplet_margin_loss",
        "TripletMarginLoss",
        _ranking,
        f"margin=1.0, p=2, eps=1e-6, swap=False, {LEGACY}",
        _TRIPLE,
        operands="input, positive, negative",
    ),
    criterion(
        "ctc_loss",
        "CTCLoss",
        _ctc,
        "blank=0, reduction='mean', zero_infinity=False",
        "real(4, 2, 3), torch.ones(2, 2).long(), (4, 4), (1, 2)",
        operands="input, target, input_lengths, target_lengths",
    ),
)
_DISTANCES = (
    ("cosine_similarity", "CosineSimilarity", "dim=1, eps=1e-8"),
    ("pairwise_distance", "PairwiseDistance", "p=2.0, eps=1e-6, keepdim=False"),
)

OPS = (
    *(function for function, _ in _ROWS),
    *(
        Op(
            (*functional(key), f"torch.{key}"),
            f"{_VECTORS}, {params}",
            result=_distance,
            reads=("x1", "x2"),
            samples=(_PAIR, "real(n, 1, h), real(w, h), 2"),
        )
        for key, _, params in _DISTANCES
    ),
)

LAYERS = (
    *(row for _, row in _ROWS),
    *(
        Layer(
            layer("distance", name),
            params,
            forward(key, _distance, ("x1", "x2"), _VECTORS),
            samples=(("", _PAIR),),
        )
        for key, name, params in _DISTANCES
    ),
)
