"""Pillow. An image has the facts of `np.asarray(image)`, and no bounds: it may be drawn on."""

from __future__ import annotations

from tensorlint.facts import shapes
from tensorlint.facts.devices import CPU
from tensorlint.facts.dtypes import BOOL, FLOAT32, FLOAT64, INT32, UINT8, UINT16, DType
from tensorlint.facts.evidence import PROVED, Assumptions, usually
from tensorlint.facts.shapes import CONTIGUOUS, Shape
from tensorlint.facts.tensor import Assumed, Kind, Tensor
from tensorlint.facts.values import Handle, Seq, Value, integer, tuple_of
from tensorlint.ops.call import Call, as_size
from tensorlint.ops.imaging._pictures import channels, extent, given_extent
from tensorlint.ops.numpy._arrays import operand
from tensorlint.ops.numpy._rows import ANY_ARGUMENTS, Rule, row, under, unknown

_MODULE = "PIL.Image"
_IMAGE = Kind.IMAGE.value
_ENHANCER = "PIL.ImageEnhance.Enhancer"

_MODES: dict[str | None, tuple[DType, Shape]] = {
    **dict.fromkeys(("L", "P"), (UINT8, ())),
    **dict.fromkeys(("RGB", "YCbCr", "HSV", "LAB"), (UINT8, (3,))),
    **dict.fromkeys(("RGBA", "CMYK"), (UINT8, (4,))),
    "LA": (UINT8, (2,)),
    "1": (BOOL, ()),
    "I": (INT32, ()),
    "I;16": (UINT16, ()),
    "F": (FLOAT32, ()),
}
_EIGHT_BITS = usually(Assumed.DTYPE, "the image has 8 bits a channel")


def _image(dtype: DType | None, shape: Shape, assumed: Assumptions = PROVED) -> Tensor:
    return Tensor(Kind.IMAGE, dtype, CPU, False, shape, CONTIGUOUS, assumed=assumed)


def _in_mode(mode: str | None, plane: Shape) -> Tensor:
    if mode not in _MODES:
        return _image(UINT8, (*plane, *shapes.unknown()), _EIGHT_BITS)
    dtype, bands = _MODES[mode]
    return _image(dtype, (*plane, *bands))


def _resized(source: Tensor, plane: Shape) -> Tensor:
    return _image(source.dtype, (*plane, *channels(source)), source.assumed)


def _new(call: Call) -> Value:
    return _in_mode(call.text("mode"), given_extent(call.args["size"]))


def _fromarray(call: Call) -> Value:
    source = operand(call)
    if not call.is_none("mode"):
        return _in_mode(call.text("mode"), extent(source))
    shape = (*extent(source), *channels(source))
    if source.dtype is None:
        return _image(UINT8, shape, _EIGHT_BITS)
    kept = source.dtype if source.dtype in (UINT8, BOOL, FLOAT32, INT32) else None
    return _image(FLOAT32 if source.dtype is FLOAT64 else kept, shape, source.assumed)


def _same(call: Call) -> Value:
    return _resized(operand(call), extent(operand(call)))


def _any_size(call: Call) -> Value:
    return _resized(operand(call), shapes.of_rank(2))


def _resize(call: Call) -> Value:
    return _resized(operand(call), given_extent(call.args["size"]))


def _crop(call: Call) -> Value:
    box = call.args["box"]
    if not isinstance(box, Seq) or box.items is None or len(box.items) != 4:
        return _any_size(call)
    left, top, right, bottom = map(as_size, box.items)
    return _resized(operand(call), (bottom - top, right - left))


def _rotate(call: Call) -> Value:
    return _same(call) if call.flag("expand") is False else _any_size(call)


def _to_mode(mode: str) -> Rule:
    return lambda call: _in_mode(mode, extent(operand(call)))


def _split(call: Call) -> Value:
    source = operand(call)
    band = _image(source.dtype, extent(source), source.assumed)
    return Seq("tuple", None, band)


def _size(call: Call) -> Value:
    return tuple_of(*map(integer, reversed(extent(operand(call)))))


def _side(axis: int) -> Rule:
    return lambda call: integer(extent(operand(call))[axis])


def _enhance(call: Call) -> Value:
    enhancer = call.args["self"]
    image = enhancer.fields.get("image") if isinstance(enhancer, Handle) else None
    return _resized(image, extent(image)) if isinstance(image, Tensor) else unknown(call)


_DTYPE = Assumed.DTYPE
_LOOSE = "input, *rest"

OPS = (
    row(under(_MODULE, "open"), ANY_ARGUMENTS, lambda call: _in_mode(None, shapes.of_rank(2))),
    row(("PIL.ImageGrab.grab",), ANY_ARGUMENTS, lambda call: _in_mode(None, shapes.of_rank(2))),
    row(under(_MODULE, "new frombytes frombuffer"), "mode, size, *rest", _new),
    row(
        under(_MODULE, "merge linear_gradient radial_gradient"),
        "mode, bands=None",
        lambda call: _in_mode(call.text("mode"), shapes.of_rank(2)),
    ),
    row(under(_MODULE, "fromarray"), "input, mode=None", _fromarray),
    row(
        under(_IMAGE, "convert"),
        "input, mode=None, *rest",
        lambda call: _in_mode(call.text("mode"), extent(operand(call))),
        settles=_DTYPE,
    ),
    row(under("PIL.ImageOps", "grayscale"), "input", _to_mode("L"), settles=_DTYPE),
    row(under(_IMAGE, "quantize"), _LOOSE, _to_mode("P"), settles=_DTYPE),
    row(
        (
            *under(_IMAGE, "copy filter __enter__"),
            *under(_MODULE, "blend composite alpha_composite"),
            *under("PIL.ImageOps", "autocontrast equalize flip invert mirror posterize solarize"),
            *under("PIL.ImageChops", "add subtract difference multiply invert offset"),
        ),
        _LOOSE,
        _same,
        key="image",
    ),
    row(
        (
            *under(_IMAGE, "transpose reduce"),
            *under("PIL.ImageOps", "exif_transpose expand crop contain scale"),
        ),
        _LOOSE,
        _any_size,
        key="image",
    ),
    row(
        (*under(_IMAGE, "resize transform"), *under("PIL.ImageOps", "fit pad")),
        "input, size, *rest",
        _resize,
    ),
    row(under(_IMAGE, "thumbnail"), _LOOSE, _any_size, mutates="input"),
    row(
        under(_IMAGE, "putalpha"),
        _LOOSE,
        lambda call: _in_mode(None, extent(operand(call))),
        mutates="input",
    ),
    row(under(_IMAGE, "crop"), "input, box=None", _crop),
    row(under(_IMAGE, "rotate"), "input, angle, resample=None, expand=False, *rest", _rotate),
    row(under(_IMAGE, "split"), "input", _split, key="image"),
    row(under(_IMAGE, "getchannel"), _LOOSE, _to_mode("L")),
    row(under(_IMAGE, "size"), "input", _size, is_property=True),
    row(under(_IMAGE, "height"), "input", _side(0), is_property=True),
    row(under(_IMAGE, "width"), "input", _side(1), is_property=True),
    row(
        (*under(_IMAGE, "save show paste load close putpixel putpalette"), "PIL.ImageDraw.Draw"),
        _LOOSE,
        unknown,
    ),
    row(
        under("PIL.ImageEnhance", "Brightness Color Contrast Sharpness"),
        "input",
        lambda call: Handle(_ENHANCER, {"image": call.args["input"]}),
    ),
    row(under(_ENHANCER, "enhance"), "self, factor", _enhance),
)
