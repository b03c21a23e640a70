"""Readers of sound and of medical images, which give float64 unless they are told otherwise."""

from __future__ import annotations

from tensorlint.facts import shapes
from tensorlint.facts.dtypes import FLOAT64
from tensorlint.facts.values import Scalar, Value, tuple_of
from tensorlint.ops.call import Call
from tensorlint.ops.numpy._arrays import array, chosen_dtype
from tensorlint.ops.numpy._rows import ANY_ARGUMENTS, gives_handle, row, under, unknown

_SCAN = "nibabel.Image"


def _samples(call: Call) -> Value:
    return array(chosen_dtype(call, FLOAT64), (*shapes.of_rank(1), *shapes.unknown()))


OPS = (
    row(
        ("soundfile.read",),
        "file, frames=-1, start=0, stop=None, dtype=None, *rest",
        lambda call: tuple_of(_samples(call), Scalar("int")),
    ),
    row(("soundfile.write",), "file, input=None, *rest, data=None", unknown, converts="input data"),
    row(("nibabel.load",), ANY_ARGUMENTS, gives_handle(_SCAN)),
    row(under(_SCAN, "get_fdata"), "self, caching=None, dtype=None", _samples),
)
