"""Complex tensors and Fourier transforms."""

from __future__ import annotations

from collections.abc import Callable

from tensorlint.facts import shapes, sizes
from tensorlint.facts.dtypes import COMPLEX64, COMPLEX128, FLOAT32, FLOAT64, DType
from tensorlint.facts.failure import Failure, Fault
from tensorlint.facts.shapes import CONTIGUOUS, Shape, show
from tensorlint.facts.sizes import Size
from tensorlint.facts.tensor import Tensor
from tensorlint.ops.call import Call
from tensorlint.ops.facets import devices, dtypes, views
from tensorlint.ops.facets import shapes as shaping
from tensorlint.ops.model import Op
from tensorlint.ops.tensor._rows import both, derived, function, like_input, method

_COMPLEX_OF: dict[DType | None, DType] = {
    FLOAT32: COMPLEX64,
    FLOAT64: COMPLEX128,
    COMPLEX64: COMPLEX64,
    COMPLEX128: COMPLEX128,
}
_COMPLEX = "torch.complex(tensor(n, 4), tensor(n, 4))"


def _complex_type(call: Call) -> DType | None:
    return _COMPLEX_OF.get(dtypes.floating("input")(call))


def _real_type(call: Call) -> DType | None:
    return dtypes.real_part(_complex_type(call))


def _retyped(tensor: Tensor, dtype: DType | None, shape: Shape, is_plain: bool) -> Tensor:
    result = views.alias(tensor, shape, CONTIGUOUS if is_plain else None)
    result.dtype, result.bounds = dtype, None
    return result


def _as_real(tensor: Tensor, call: Call) -> Tensor:
    return _retyped(tensor, _real_type(call), (*tensor.shape, 2), tensor.strides is CONTIGUOUS)


def _as_complex(tensor: Tensor, call: Call) -> Tensor:
    last = shapes.size_at(tensor.shape, -1)
    if last is None or sizes.differ(last, 2):
        detail = f"needs a last axis of size 2, but gets {show(tensor.shape)}"
        raise Failure(Fault.SHAPE, detail, tensor)
    shape = shaping.reduce(tensor, (-1,), False)
    return _retyped(tensor, _complex_type(call), shape, tensor.strides is CONTIGUOUS)


def _part(tensor: Tensor, call: Call) -> Tensor:
    return _retyped(tensor, dtypes.real_part(tensor.dtype), tensor.shape, False)


def _transform(
    names: str, dtype: dtypes.Facet, length: Callable[[Size, Size | None], Size], sample: str
) -> Op:
    """`length` gives the result's size from the input's, and from `n` if that is given."""

    def shape(call: Call) -> Shape | None:
        tensor, dim = call.tensor("input"), call.integer("dim")
        if tensor is None:
            return None
        size = None if dim is None else shapes.size_at(tensor.shape, dim)
        asked = None if call.is_none("n") else call.size("n")
        return shaping.resized(tensor, dim, length(size or sizes.fresh(), asked))

    return like_input(
        function(names, "torch.fft"),
        "input, n=None, dim=-1, norm=None",
        *(sample, f"{sample}, 6, 0"),
        dtype=dtype,
        shape=shape,
        reads=("input",),
    )


def _multidimensional(names: str, dtype: dtypes.Facet, *, keeps_shape: bool = False) -> Op:
    def shape(call: Call) -> Shape | None:
        is_same = keeps_shape and call.is_none("s")
        return (shaping.same_as if is_same else shaping.same_rank)("input")(call)

    return like_input(
        function(names, "torch.fft"),
        "input, s=None, dim=None, norm=None",
        *("tensor(n, 3, 4)", "tensor(3, 4).double(), (2, 6)"),
        dtype=dtype,
        shape=shape,
        reads=("input",),
    )


def _stft_type(call: Call) -> DType | None:
    return _complex_type(call) if call.flag("return_complex") and call.is_none("window") else None


def _stft_shape(call: Call) -> Shape | None:
    is_complex = call.flag("return_complex")
    signal = call.tensor("input")
    if is_complex is None or signal is None or signal.rank not in (1, 2):
        return None if is_complex is None else shaping.same_rank("input", 2 - is_complex)(call)
    points = call.size("n_fft")
    is_real = signal.dtype is not None and signal.dtype.is_float
    bins = points // 2 + 1 if is_real and call.is_none("onesided") else sizes.fresh()
    frames: Size = sizes.fresh()
    if call.flag("center") and isinstance(points, int) and points % 2 == 0:
        hop = points // 4 if call.is_none("hop_length") else call.size("hop_length")
        frames = shapes.extent(signal.shape[-1]) // hop + 1 if hop != 0 else frames
    return (*signal.shape[:-1], bins, frames, *((2,) * (not is_complex)))


OPS = (
    like_input(
        function("complex polar"),
        "input, other",
        "tensor(n, k), tensor(k)",
        dtype=lambda call: _COMPLEX_OF.get(dtypes.same_as("input")(call)),
        device=devices.combined("input", "other"),
        shape=shaping.broadcasted("input", "other"),
    ),
    derived(function("view_as_real"), "input", _as_real, _COMPLEX),
    derived(function("view_as_complex"), "input", _as_complex, "tensor(n, 2)", "tensor(n, k)"),
    derived(function("real imag"), "input", _part, _COMPLEX),
    derived(method("real imag"), "input", _part, _COMPLEX, is_property=True),
    derived(
        both("conj resolve_conj"),
        "input",
        lambda tensor, call: views.alias(tensor, tensor.shape, tensor.strides),
        *("x", _COMPLEX),
    ),
    _transform("fft ifft", _complex_type, lambda size, n: n or size, "tensor(n, k)"),
    _transform("rfft", _complex_type, lambda size, n: (n or size) // 2 + 1, "tensor(n, k)"),
    _transform("irfft", _real_type, lambda size, n: n or 2 * (size - 1), _COMPLEX),
    _multidimensional("fft2 ifft2 fftn ifftn", _complex_type, keeps_shape=True),
    _multidimensional("rfft2 rfftn", _complex_type),
    _multidimensional("irfft2 irfftn", _real_type),
    like_input(
        function("fftshift ifftshift", "torch.fft"),
        "input, dim=None",
        "f",
        shape=shaping.same_as("input"),
    ),
    like_input(
        both("stft"),
        "input, n_fft, hop_length=None, win_length=None, window=None, center=True, "
        "pad_mode='reflect', normalized=False, onesided=None, return_complex=None",
        *("tensor(n, 16), 4, return_complex=True", "tensor(16), 4, return_complex=False"),
        dtype=_stft_type,
        device=devices.combined("input", "window"),
        shape=_stft_shape,
        reads=("input", "window"),
    ),
    like_input(
        both("istft"),
        "input, n_fft, hop_length=None, win_length=None, window=None, *settings",
        "torch.stft(tensor(n, 16), 4, return_complex=True), 4",
        dtype=None,
        device=devices.combined("input", "window"),
        shape=shaping.same_rank("input", -1),
        reads=("input", "window"),
    ),
)
