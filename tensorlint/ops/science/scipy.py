"""SciPy, which converts its data, and mostly computes in float64."""

from __future__ import annotations

from tensorlint.facts import shapes
from tensorlint.facts.dtypes import BOOL, FLOAT32, FLOAT64, INT64, DType
from tensorlint.facts.tensor import Assumed
from tensorlint.facts.values import Handle, Scalar, Value, tuple_of
from tensorlint.ops.call import Call
from tensorlint.ops.facets import shapes as shaping
from tensorlint.ops.numpy import _types
from tensorlint.ops.numpy._arrays import array, common_dtype, operand, usually_of
from tensorlint.ops.numpy._rows import (
    ANY_ARGUMENTS,
    Rule,
    gives,
    gives_handle,
    gives_tuple,
    keeps_tensors,
    retyped,
    row,
    same_shape,
    under,
    unknown,
)
from tensorlint.ops.numpy._types import Retype, always, same

_INTERPOLANT = "scipy.interpolate.interp1d"
_ROTATION = "scipy.spatial.transform.Rotation"
_DISTRIBUTIONS = ("norm", "truncnorm", "uniform", "beta", "gamma", "expon", "t", "chi2")


def _floating(dtype: DType | None) -> DType | None:
    """What narrower types give differs from one function to the next."""
    return FLOAT64 if dtype is INT64 else dtype if dtype in (FLOAT32, FLOAT64) else None


def _same_rank(retype: Retype) -> Rule:
    def rule(call: Call) -> Value:
        source = operand(call)
        dtype = retype(source.dtype) if call.is_none("output") else None
        return array(dtype, shaping.blurred(source.shape))

    return rule


def _image_filter(call: Call) -> Value:
    return same_shape(same if call.is_none("output") else always(None))(call)


def _filtered(*coefficients: str, backwards: bool = False) -> Rule:
    """A filter that also runs `backwards` returns a reversed view of its second pass."""

    def rule(call: Call) -> Value:
        if not call.is_none("zi") or not call.is_none("method"):
            return unknown(call)
        source = operand(call)
        dtype, assumed = common_dtype((source, *(operand(call, name) for name in coefficients)))
        result = array(dtype if dtype is FLOAT64 else None, source.shape, assumed=assumed)
        result.flipped = backwards
        return result

    return rule


def _design(call: Call) -> Value:
    if call.text("output") == "sos":
        return array(FLOAT64, shapes.of_rank(2))
    if call.text("output") == "ba":
        return gives_tuple(gives(FLOAT64, 1), gives(FLOAT64, 1))(call)
    return unknown(call)


def _resample(call: Call) -> Value:
    return _same_rank(_floating)(call) if call.is_none("t") else unknown(call)


def _convolve(call: Call) -> Value:
    dtype, assumed = common_dtype((operand(call), operand(call, "other")))
    shape = shaping.blurred(operand(call).shape)
    return array(dtype if dtype in (FLOAT32, FLOAT64) else None, shape, assumed=assumed)


def _distances(call: Call) -> Value:
    counts = (shapes.size_at(operand(call, name).shape, 0) for name in ("input", "other"))
    return array(FLOAT64, tuple(filter(None, counts)) or None)


def _distance_map(call: Call) -> Value:
    is_alone = call.flag("return_indices") is False
    return array(FLOAT64, operand(call).shape) if is_alone else unknown(call)


def _dense(call: Call) -> Value:
    matrix = call.args["self"]
    dtype = _types.named(matrix.fields.get("dtype")) if isinstance(matrix, Handle) else None
    return array(dtype, shapes.of_rank(2))


def _scipy(**modules: str) -> tuple[str, ...]:
    return tuple(n for module, words in modules.items() for n in under(f"scipy.{module}", words))


def _of_distributions(words: str) -> list[str]:
    return [name for each in _DISTRIBUTIONS for name in under(f"scipy.stats.{each}", words)]


_DTYPE = Assumed.DTYPE
_LOOSE = "input, *rest"
_PAIR = "input, other, *rest"
_BOTH = "input other"
_WRITING = "input, *rest, output=None"

OPS = (
    row(_scipy(signal="butter cheby1 cheby2 ellip bessel"), "*args, output='ba'", _design),
    row(
        _scipy(signal="firwin get_window windows.hann windows.hamming windows.gaussian"),
        ANY_ARGUMENTS,
        gives(FLOAT64, 1),
    ),
    row(_scipy(signal="lfilter"), "b, a, input, axis=-1, zi=None", _filtered("b", "a")),
    row(_scipy(signal="sosfilt"), "sos, input, axis=-1, zi=None", _filtered("sos")),
    row(
        _scipy(signal="filtfilt"),
        "b, a, input, axis=-1, *, method=None",
        _filtered("b", "a", backwards=True),
    ),
    row(_scipy(signal="sosfiltfilt"), "sos, input, axis=-1", _filtered("sos", backwards=True)),
    row(_scipy(signal="resample"), "input, num, t=None, *rest", _resample),
    row(_scipy(signal="resample_poly decimate", fft="dct idct"), _LOOSE, _same_rank(_floating)),
    row(
        _scipy(signal="savgol_filter detrend", special="softmax log_softmax", stats="zscore"),
        _LOOSE,
        same_shape(_floating),
    ),
    row(
        _scipy(signal="convolve correlate fftconvolve convolve2d correlate2d"),
        _PAIR,
        _convolve,
        converts=_BOTH,
    ),
    row(
        _scipy(special="expit logit erf erfinv gammaln digamma"),
        "input",
        keeps_tensors(same_shape(_floating)),
    ),
    row(
        _scipy(
            ndimage="gaussian_filter gaussian_filter1d median_filter uniform_filter shift "
            "maximum_filter minimum_filter convolve sobel laplace",
            signal="medfilt",
        ),
        _WRITING,
        _image_filter,
    ),
    row(_scipy(ndimage="zoom rotate affine_transform"), _WRITING, _same_rank(same)),
    row(
        _scipy(ndimage="binary_dilation binary_erosion binary_opening binary_fill_holes"),
        _LOOSE,
        same_shape(always(BOOL)),
        settles=_DTYPE,
    ),
    row(
        _scipy(ndimage="distance_transform_edt"),
        "input, sampling=None, *, return_indices=False",
        _distance_map,
        settles=_DTYPE,
    ),
    row(_scipy(linalg="inv pinv expm cholesky"), _LOOSE, _same_rank(_floating)),
    row(_scipy(linalg="toeplitz"), "input", retyped(same)),
    row(("scipy.spatial.distance.cdist",), _PAIR, _distances, converts=_BOTH, settles=_DTYPE),
    row(("scipy.spatial.distance.pdist",), _LOOSE, gives(FLOAT64, 1), settles=_DTYPE),
    row(
        _scipy(optimize="linear_sum_assignment"),
        _LOOSE,
        gives_tuple(gives(INT64, 1), gives(INT64, 1)),
        settles=_DTYPE,
    ),
    row(
        _scipy(
            stats="pearsonr spearmanr kendalltau entropy ttest_ind ttest_rel ks_2samp "
            "wasserstein_distance",
            spatial="distance.cosine distance.euclidean distance.jensenshannon",
        ),
        "input, other=None, *rest",
        unknown,
        converts=_BOTH,
    ),
    row(
        _scipy(
            stats="rankdata skew kurtosis mode sem gaussian_kde",
            special="logsumexp",
            linalg="sqrtm svd eigh eig norm det solve",
            signal="stft spectrogram welch find_peaks hilbert",
            fft="fft ifft rfft irfft fft2",
            ndimage="label",
            spatial="KDTree cKDTree ConvexHull Delaunay",
            cluster="hierarchy.linkage",
        ),
        _LOOSE,
        unknown,
    ),
    row(_of_distributions("pdf logpdf cdf ppf sf"), _LOOSE, lambda call: usually_of(FLOAT64)),
    row(
        _of_distributions("rvs"),
        "*rest, size=None",
        lambda call: unknown(call) if call.is_none("size") else array(FLOAT64),
    ),
    row(
        _scipy(interpolate="interp1d CubicSpline"),
        _PAIR,
        gives_handle(_INTERPOLANT),
        converts=_BOTH,
    ),
    row(under(_INTERPOLANT, "__call__"), "self, input, *rest", lambda call: usually_of(FLOAT64)),
    row(under(_ROTATION, "from_quat from_matrix from_rotvec"), _LOOSE, gives_handle(_ROTATION)),
    row(under(_ROTATION, "from_euler random"), ANY_ARGUMENTS, gives_handle(_ROTATION)),
    row(
        under(_ROTATION, "as_matrix as_quat as_rotvec as_euler apply"),
        "self, *rest",
        gives(FLOAT64),
    ),
    row(under("scipy.sparse.csr_matrix", "toarray"), "self", _dense),
    row(
        ("scipy.io.wavfile.read",),
        ANY_ARGUMENTS,
        lambda call: tuple_of(Scalar("int"), array()),
    ),
    row(("scipy.io.wavfile.write",), "filename, rate, input", unknown),
)
