"""`torchvision.ops`: boxes and regions of interest."""

from __future__ import annotations

from tensorlint.facts import shapes, sizes
from tensorlint.facts.dtypes import FLOAT32, FLOAT64, INT64
from tensorlint.facts.tensor import Kind, Tensor
from tensorlint.facts.values import Value
from tensorlint.ops.call import Call
from tensorlint.ops.facets import devices, dtypes
from tensorlint.ops.facets import shapes as shaping
from tensorlint.ops.model import Op
from tensorlint.ops.nn import _rows as rows
from tensorlint.ops.nn._losses import loss
from tensorlint.ops.nn._rows import operand
from tensorlint.ops.nn._windows import per_axis


def _names(*names: str, home: str = "boxes") -> tuple[str, ...]:
    return tuple(f"torchvision.ops.{prefix}{name}" for name in names for prefix in ("", f"{home}."))


def _nms(call: Call) -> Value:
    boxes, scores = operand(call, "boxes"), operand(call, "scores")
    rows.require_shape(boxes, (sizes.fresh(), 4), "boxes")
    rows.require_shape(scores, (rows.size_at(boxes, 0),), "scores", boxes)
    dtypes.require_float(boxes)
    return Tensor(
        Kind.TORCH, INT64, devices.common("nms", (boxes, scores)), shape=shapes.of_rank(1)
    )


def _overlaps(call: Call) -> Value:
    first, second = operand(call, "boxes1"), operand(call, "boxes2")
    result = Tensor(Kind.TORCH, None, devices.common("box_iou", (first, second)))
    if first.rank == second.rank == 2:
        result.shape = (first.shape[0], second.shape[0])
    if first.dtype is second.dtype and first.dtype in (FLOAT32, FLOAT64):
        result.dtype = first.dtype
    return result


def _reworked(call: Call) -> Tensor:
    """Integer and half-precision boxes may be widened."""
    boxes = operand(call, "boxes")
    dtype = boxes.dtype if boxes.dtype in (FLOAT32, FLOAT64) else None
    return Tensor(Kind.TORCH, dtype, boxes.device, shape=boxes.shape)


def _area(call: Call) -> Value:
    result = _reworked(call)
    result.shape = rows.split_last(result, 1)[0]
    return result


def _regions(call: Call) -> Value:
    x, boxes = operand(call), rows.optional(call, "boxes")
    is_table = boxes is not None and boxes.kind is Kind.TORCH
    count = rows.size_at(boxes, 0) if boxes and is_table else sizes.fresh()
    shape = (count, rows.size_at(x, 1), *per_axis(call.args["output_size"], 2))
    result = rows.like(x, shape)
    result.device = devices.common("roi_align", (boxes or call.any_of("boxes"), x))
    return result


def _focal_loss(call: Call) -> Value:
    x, target = operand(call), operand(call, "target")
    if shaping.unify(x.shape, target.shape) is None:
        rows.reject(target, f"a target of the input's shape {shapes.show(x.shape)}", x)
    dtypes.require_float(target)
    is_plain = x.dtype is target.dtype and call.modes.autocast is False
    return loss(call, x.dtype if is_plain else None, x.shape, x, target)


_BOXES = "real(n, 4)"

OPS = (
    Op(
        _names("nms"),
        "boxes, scores, iou_threshold",
        result=_nms,
        samples=(f"{_BOXES}, real(n), 0.5",),
    ),
    Op(
        _names("batched_nms"),
        "boxes, scores, idxs, iou_threshold",
        result=_nms,
        samples=(f"{_BOXES}, real(n), index(n), 0.5",),
    ),
    Op(
        _names("box_iou", "generalized_box_iou"),
        "boxes1, boxes2, *options",
        result=_overlaps,
        reads=("boxes1", "boxes2"),
        samples=(f"{_BOXES}, real(h, 4)",),
    ),
    Op(_names("box_area"), "boxes, *options", result=_area, reads=("boxes",), samples=(_BOXES,)),
    Op(
        _names("box_convert"),
        "boxes, in_fmt, out_fmt",
        result=_reworked,
        reads=("boxes",),
        samples=(f"{_BOXES}, 'xyxy', 'cxcywh'",),
    ),
    Op(
        _names("clip_boxes_to_image"),
        "boxes, size",
        result=_reworked,
        reads=("boxes",),
        samples=(f"{_BOXES}, (h, w)",),
    ),
    Op(
        ("torchvision.ops.roi_align", "torchvision.ops.roi_pool"),
        "input, boxes, output_size, *options",
        result=_regions,
        reads=("input", "boxes"),
        samples=("real(2, 3, h, w), real(n, 5), 2", f"real(1, 3, h, w), [{_BOXES}], (2, 3)"),
    ),
    Op(
        _names("sigmoid_focal_loss", home="focal_loss"),
        "input, target, alpha=0.25, gamma=2, reduction='none'",
        result=_focal_loss,
        reads=("input", "target"),
        samples=("real(n, h), real(n, h)", "real(n), real(n), reduction='sum'"),
    ),
)
