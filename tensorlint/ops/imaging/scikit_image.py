"""scikit-image and imageio: files are usually uint8, and scikit-image computes in float64."""

from __future__ import annotations

from tensorlint.facts import shapes
from tensorlint.facts.dtypes import FLOAT16, FLOAT32, FLOAT64, UINT8, DType
from tensorlint.facts.shapes import Shape
from tensorlint.facts.tensor import Assumed, Tensor
from tensorlint.facts.values import Value
from tensorlint.ops.call import Call, as_shape
from tensorlint.ops.facets import shapes as shaping
from tensorlint.ops.imaging._pictures import any_picture, channels, extent
from tensorlint.ops.numpy._arrays import array, operand, usually_of
from tensorlint.ops.numpy._rows import Rule, row, under, unknown

_DEEP_FORMATS = (".tif", ".tiff", ".exr", ".hdr", ".pfm", ".dcm", ".nii", ".npz")


def _read(call: Call) -> Value:
    if (call.text("source") or "").lower().endswith(_DEEP_FORMATS):
        return array(None, any_picture())
    if call.flag("as_gray") is not False or not call.is_none("mode"):
        return array(None, any_picture())
    return usually_of(UINT8, any_picture())


def _computed(source: Tensor, shape: Shape | None) -> Tensor:
    if source.dtype is None:
        return usually_of(FLOAT64, shape)
    is_narrow = source.dtype in (FLOAT16, FLOAT32)
    dtype = FLOAT64 if not source.dtype.carries_grad else source.dtype
    return array(FLOAT32 if is_narrow else dtype, shape, assumed=source.assumed)


def _interpolated(call: Call, shape: Shape | None) -> Value:
    source = operand(call)
    # Nearest-neighbour interpolation, the default for masks, keeps the type.
    is_smooth = call.is_none("order") or (call.integer("order") or 0) > 0
    is_mask = source.dtype is not None and source.dtype.category == "bool"
    return _computed(source, shape) if is_smooth and not is_mask else array(None, shape)


def _resize(call: Call) -> Value:
    target = shapes.ranked(as_shape(call.args["output_shape"]) or ())
    shape: Shape | None = target if target and len(target) > 3 else None
    if target and len(target) == 2:
        shape = (*target, *channels(operand(call)))
    elif target and len(target) == 3 and operand(call).rank in (2, 3):
        shape = target
    return _interpolated(call, shape)


def _warp(call: Call) -> Value:
    return _interpolated(call, shaping.blurred(operand(call).shape))


def _filter(call: Call) -> Value:
    return _computed(operand(call), operand(call).shape)


def _grey(call: Call) -> Value:
    source = operand(call)
    return _computed(source, extent(source) if source.rank == 3 else None)


def _as(dtype: DType) -> Rule:
    return lambda call: array(dtype, operand(call).shape)


def _as_float(call: Call) -> Value:
    source = operand(call)
    return array(FLOAT16, source.shape) if source.dtype is FLOAT16 else _filter(call)


def _util(word: str) -> tuple[str, ...]:
    return (f"skimage.{word}", f"skimage.util.{word}")


_DTYPE = Assumed.DTYPE
_LOOSE = "input, *rest"

OPS = (
    row(
        (*under("imageio", "imread v2.imread v3.imread"), "skimage.io.imread"),
        "source, *, as_gray=False, mode=None",
        _read,
    ),
    row(
        under("imageio", "imwrite imsave mimsave mimwrite v2.imwrite v2.mimsave v3.imwrite"),
        "uri, input, *rest",
        unknown,
    ),
    row(("skimage.io.imsave",), "uri, input", unknown),
    row(("skimage.transform.resize",), "input, output_shape, order=None, *rest", _resize),
    row(("skimage.transform.rescale",), "input, scale, order=None, *rest", _warp),
    row(under("skimage.transform", "rotate warp"), "input, by, *, order=None", _warp),
    row(
        (
            *under("skimage.filters", "gaussian sobel"),
            *under("skimage.color", "rgb2lab lab2rgb rgb2hsv hsv2rgb rgb2ycbcr rgb2yuv"),
        ),
        _LOOSE,
        _filter,
    ),
    row(("skimage.color.rgb2gray",), "input", _grey),
    row(_util("img_as_float"), _LOOSE, _as_float),
    row(_util("img_as_ubyte"), _LOOSE, _as(UINT8), settles=_DTYPE),
    row(_util("img_as_float32"), _LOOSE, _as(FLOAT32), settles=_DTYPE),
    row(_util("img_as_float64"), _LOOSE, _as(FLOAT64), settles=_DTYPE),
)
