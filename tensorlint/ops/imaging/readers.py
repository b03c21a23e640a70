"""Other readers of pictures and videos. Nearly all files hold 8 bits, so they give uint8."""

from __future__ import annotations

from tensorlint.facts import shapes
from tensorlint.facts.dtypes import UINT8
from tensorlint.facts.values import Dict, Seq, Value
from tensorlint.ops.call import Call
from tensorlint.ops.imaging._pictures import any_picture
from tensorlint.ops.model import Op
from tensorlint.ops.numpy._arrays import array, usually_of
from tensorlint.ops.numpy._rows import ANY_ARGUMENTS, Rule, gives_handle, row, under

_FRAMES = "imageio.Reader"  # any sequence of frames as arrays
_DECORD, _DECORD_FRAMES = under("decord", "VideoReader NDArray")
_CLIP = "moviepy.VideoFileClip"
_RETYPING = ("dtype", "flatten", "mode", "output_format", "outputdict")


def _picture(call: Call) -> Value:
    return usually_of(UINT8, any_picture())


def _video(call: Call) -> Value:
    return usually_of(UINT8, (*shapes.of_rank(3), *shapes.unknown()))


def _pictures(call: Call) -> Value:
    return Seq("list", None, _picture(call))


def _by_default(rule: Rule) -> Rule:
    """Each of these readers has an option that asks for another type."""

    def read(call: Call) -> Value:
        rest, keywords = call.args["args"], call.args["keywords"]
        if not isinstance(rest, Seq) or not isinstance(keywords, Dict) or rest.length != 1:
            return array()
        return rule(call) if keywords.entries.keys().isdisjoint(_RETYPING) else array()

    return read


def _reader(names: tuple[str, ...], rule: Rule) -> Op:
    return row(names, ANY_ARGUMENTS, rule, key="imread")


OPS = (
    _reader(("mediapy.read_image",), _by_default(_picture)),
    _reader(("scipy.misc.imread", "scipy.ndimage.imread"), _by_default(_picture)),  # until 1.2
    _reader(("scipy.misc.imresize",), _picture),
    _reader(("mediapy.read_video", "skvideo.io.vread"), _by_default(_video)),
    _reader(under("imageio", "mimread v2.mimread v3.imiter"), _pictures),
    _reader(
        (
            *under("imageio", "get_reader v2.get_reader"),
            *("mediapy.VideoReader", "skvideo.io.vreader"),
        ),
        gives_handle(_FRAMES),
    ),
    _reader(under(_FRAMES, "__getitem__ get_data get_next_data get_frame"), _picture),
    _reader((_DECORD,), gives_handle(_DECORD)),
    _reader(under(_DECORD, "__getitem__ next get_batch"), gives_handle(_DECORD_FRAMES)),
    _reader(under(_DECORD_FRAMES, "asnumpy"), _video),
    _reader((_CLIP, "moviepy.editor.VideoFileClip"), gives_handle(_CLIP)),
    _reader(under(_CLIP, "get_frame"), _picture),
    _reader(under(_CLIP, "iter_frames"), _by_default(_pictures)),
)
