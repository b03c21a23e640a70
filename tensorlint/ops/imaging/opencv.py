"""OpenCV. Its results are new, contiguous arrays, and its arithmetic saturates."""

from __future__ import annotations

from tensorlint.facts import shapes, sizes
from tensorlint.facts.dtypes import BY_NAME, FLOAT32, FLOAT64, INT64, UINT8, DType
from tensorlint.facts.shapes import CONTIGUOUS, Shape
from tensorlint.facts.tensor import Assumed, Tensor
from tensorlint.facts.values import Const, External, Scalar, Seq, Unknown, Value, tuple_of
from tensorlint.ops.call import Call
from tensorlint.ops.facets import bounds
from tensorlint.ops.imaging._pictures import any_picture, channels, extent, given_extent
from tensorlint.ops.numpy._arrays import array, as_array, fresh, operand, usually_of
from tensorlint.ops.numpy._rows import ANY_ARGUMENTS, Rule, gives_handle, row, under, unknown

_DEPTHS = {
    "8U": "uint8",
    "8S": "int8",
    "16U": "uint16",
    "16S": "int16",
    "32S": "int32",
    "32F": "float32",
    "64F": "float64",
}
_DEPTH_TYPES: dict[int | None, DType] = dict(enumerate(BY_NAME[name] for name in _DEPTHS.values()))
_READ_FLAGS = {"UNCHANGED": -1, "GRAYSCALE": 0, "COLOR": 1, "ANYDEPTH": 2, "COLOR_RGB": 256}
_COLOUR_SPACES: dict[str, Shape] = {
    "GRAY": (),
    **dict.fromkeys(("RGB", "BGR", "HSV", "HLS", "LAB", "LUV", "YUV", "YCRCB", "XYZ"), (3,)),
    **dict.fromkeys(("RGBA", "BGRA"), (4,)),
}
_CAPTURE, _CLAHE = "cv2.VideoCapture", "cv2.CLAHE"

CONSTANTS: dict[str, Value] = {
    **{f"cv2.CV_{depth}": Const(code) for code, depth in enumerate(_DEPTHS)},
    **{f"cv2.IMREAD_{name}": Const(flag) for name, flag in _READ_FLAGS.items()},
}


def _bands(source: Tensor) -> Shape:
    """OpenCV drops a channel axis of size 1."""
    bands = channels(source)
    if bands == (1,):
        return ()
    return bands if shapes.is_concrete(bands) else shapes.unknown()


def _like(source: Tensor, plane: Shape | None = None, bands: Shape | None = None) -> Tensor:
    shape = (*(plane or extent(source)), *(_bands(source) if bands is None else bands))
    if source.rank is not None and source.rank not in (2, 3):
        shape = shapes.unknown()
    dtype = source.dtype if source.dtype is not INT64 else None
    return array(dtype, shape, CONTIGUOUS, assumed=source.assumed)


def _colour(call: Call) -> Tensor:
    return fresh(UINT8, (*shapes.of_rank(2), 3))


def _read(call: Call) -> Value:
    flag = call.integer("flags")
    if flag in (_READ_FLAGS["COLOR"], _READ_FLAGS["COLOR_RGB"]):
        return _colour(call)
    if flag == _READ_FLAGS["GRAYSCALE"]:
        return fresh(UINT8, shapes.of_rank(2))
    if isinstance(call.args["flags"], Unknown | Scalar):
        return usually_of(UINT8, any_picture(), CONTIGUOUS)
    return fresh(None, any_picture())  # the other flags are for files of more than 8 bits


def _convert_colour(call: Call) -> Value:
    code = call.args["code"]
    space = code.name.upper().rpartition("2")[2] if isinstance(code, External) else ""
    if space in _COLOUR_SPACES:
        return _like(operand(call), bands=_COLOUR_SPACES[space])
    return _like(operand(call), shapes.of_rank(2), shapes.unknown())


def _same(call: Call) -> Tensor:
    return _like(operand(call))


def _within_range(call: Call) -> Tensor:
    return _same(call).but(bounds=bounds.loose(operand(call).bounds))


def _resize(call: Call) -> Value:
    return _like(operand(call), given_extent(call.args["dsize"]))


def _any_size(call: Call) -> Value:
    return _like(operand(call), shapes.of_rank(2))


def _of_depth(call: Call) -> Value:
    result, depth = _same(call), call.integer("ddepth" if "ddepth" in call.args else "dtype")
    if depth != -1:
        result.dtype = _DEPTH_TYPES.get(depth)
        result.assumed &= ~Assumed.DTYPE
    return result


def _fixed(dtype: DType, bands: Shape | None = None) -> Rule:
    return lambda call: fresh(dtype, _like(operand(call), bands=bands).shape)


def _drawn_on(call: Call) -> Value:
    canvas = call.args["img"]
    return canvas.but(bounds=None) if isinstance(canvas, Tensor) else unknown(call)


def _split(call: Call) -> Value:
    source = operand(call)
    bands = _bands(source)
    if bands in ((3,), (4,)):
        return tuple_of(*(_like(source, bands=()) for _ in range(3 if bands == (3,) else 4)))
    return Seq("tuple", None, _like(source, bands=()))


def _merge(call: Call) -> Value:
    planes = call.args["input"]
    if not isinstance(planes, Seq) or not planes.items or len(planes.items) < 2:
        return fresh(None, any_picture())
    parts = [as_array(item) for item in planes.items]
    count = len(parts) if all(part.rank == 2 for part in parts) else sizes.fresh()
    return _like(parts[0], bands=(count,))


def _cv2(words: str) -> tuple[str, ...]:
    return under("cv2", words)


_DTYPE = Assumed.DTYPE
_LOOSE = "input, *rest"
_SATURATING = "saturating"  # not "add" or "sub", which rules take to wrap around

OPS = (
    row(_cv2("imread imdecode"), "source, flags=1", _read),
    row(_cv2("cvtColor"), "input, code, *rest", _convert_colour),
    row(_cv2("resize"), "input, dsize=None, *rest", _resize),
    row(_cv2("warpAffine warpPerspective"), "input, M, dsize, *rest", _resize),
    row(_cv2("copyMakeBorder rotate pyrDown pyrUp remap"), _LOOSE, _any_size),
    row(
        _cv2(
            "GaussianBlur blur medianBlur bilateralFilter morphologyEx flip absdiff "
            "bitwise_and bitwise_or bitwise_xor bitwise_not inpaint"
        ),
        _LOOSE,
        _same,
        key="filter",
    ),
    row(_cv2("erode dilate"), _LOOSE, _within_range, key="filter"),
    row(_cv2("add subtract multiply"), "input, *rest, dtype=-1", _of_depth, key=_SATURATING),
    row(_cv2("addWeighted"), "input, *rest, dtype=-1", _of_depth, key=_SATURATING),
    row(
        _cv2("normalize"),
        "input, dst=None, alpha=None, beta=None, norm_type=None, dtype=-1",
        _of_depth,
        settles=_DTYPE,
    ),
    row(
        _cv2("Sobel Scharr Laplacian filter2D boxFilter"),
        "input, ddepth, *rest",
        _of_depth,
        settles=_DTYPE,
    ),
    row(_cv2("threshold"), _LOOSE, lambda call: tuple_of(Scalar("float"), _same(call))),
    row(
        _cv2("Canny inRange equalizeHist adaptiveThreshold"),
        _LOOSE,
        _fixed(UINT8, ()),
        settles=_DTYPE,
    ),
    row(_cv2("convertScaleAbs"), _LOOSE, _fixed(UINT8), settles=_DTYPE),
    row(_cv2("applyColorMap"), _LOOSE, _fixed(UINT8, (3,)), settles=_DTYPE),
    row(_cv2("calcOpticalFlowFarneback"), _LOOSE, _fixed(FLOAT32, (2,)), settles=_DTYPE),
    row(
        _cv2("LUT"),
        "input, lut",
        lambda call: fresh(operand(call, "lut").dtype, _same(call).shape),
        reads=("lut",),
    ),
    row(_cv2("split"), "input", _split, key="filter"),
    row(_cv2("merge"), "input", _merge),
    row(
        _cv2("getRotationMatrix2D getAffineTransform"),
        ANY_ARGUMENTS,
        lambda c: fresh(FLOAT64, (2, 3)),
    ),
    row(_cv2("getPerspectiveTransform"), ANY_ARGUMENTS, lambda call: fresh(FLOAT64, (3, 3))),
    row(
        _cv2("getGaussianKernel"),
        "ksize, sigma, ktype=6",
        lambda call: fresh(_DEPTH_TYPES.get(call.integer("ktype")), (call.size("ksize"), 1)),
    ),
    row(
        _cv2(
            "rectangle circle ellipse line arrowedLine putText polylines fillPoly fillConvexPoly "
            "drawContours"
        ),
        "img, *rest",
        _drawn_on,
        key="draw",
        converts="img",
        mutates="img",
    ),
    row(_cv2("imwrite imshow imencode"), "name, input, *rest", unknown),
    row((_CAPTURE,), ANY_ARGUMENTS, gives_handle(_CAPTURE)),
    row(
        under(_CAPTURE, "read retrieve"),
        "self",
        lambda call: tuple_of(Scalar("bool"), _colour(call)),
    ),
    row(_cv2("createCLAHE"), ANY_ARGUMENTS, gives_handle(_CLAHE)),
    row(under(_CLAHE, "apply"), "self, input", _same),
)
