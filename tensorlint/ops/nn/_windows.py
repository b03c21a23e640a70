"""Size arithmetic of sliding windows: convolution, pooling and `unfold`."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from tensorlint.facts import shapes, sizes
from tensorlint.facts.failure import Failure, Fault
from tensorlint.facts.sizes import Size
from tensorlint.facts.tensor import Tensor
from tensorlint.facts.values import Const, Scalar, Seq, ShapeValue, Unknown, Value
from tensorlint.ops.call import Call, as_size


class Window(NamedTuple):
    """How a kernel moves along one axis."""

    kernel: Size
    stride: Size
    padding: Size
    dilation: Size

    @property
    def span(self) -> Size:
        return self.dilation * (self.kernel - 1) + 1

    def positions(self, length: Size, ceil_mode: bool | None = False) -> Size:
        """How many times the window fits."""
        growth = 2 * self.padding - self.span
        if not isinstance(growth, int):
            # Symbols count as positive, but a padding may well be 0.
            if ceil_mode is not False or self.stride == 0:
                return sizes.fresh()
            return sizes.standing_for(lambda: (length + growth + self.stride) // self.stride)
        room = length + growth
        stride = self.stride
        if stride == 1:
            return room + 1
        if ceil_mode is None or (isinstance(stride, int) and stride < 1):
            return sizes.fresh()
        if not ceil_mode:
            return _quotient(room + stride, stride)
        count = _quotient(room + 2 * stride - 1, stride)
        overhang = (count - 1) * stride - length - self.padding
        if not isinstance(overhang, int):
            return sizes.fresh()
        return count - (overhang >= 0)  # the last window may not start in the padding

    def spread(self, length: Size) -> Size:
        """The length that a transposed convolution gives, before its output padding."""
        growth = self.span - 2 * self.padding - self.stride
        if isinstance(growth, int):
            return length * self.stride + growth
        return sizes.standing_for(lambda: length * self.stride + growth)


def _quotient(dividend: Size, divisor: Size) -> Size:
    """`dividend // divisor`, keeping `(2 * n + 1) // 2` equal to `n`."""
    if isinstance(dividend, int) or not isinstance(divisor, int):
        return dividend // divisor
    constant = dict(dividend.terms).get((), 0)
    whole = sizes.exact_quotient(dividend - constant, divisor)
    return dividend // divisor if whole is None else whole + constant // divisor


def per_axis(value: Value | None, count: int) -> tuple[Size, ...]:
    """An argument that is one integer for every axis, or one for each."""
    if isinstance(value, Const) and type(value.value) is int:
        return (value.value,) * count
    if isinstance(value, Scalar) and value.size is not None:
        return (value.size,) * count
    if isinstance(value, Unknown) and count == 1:
        return (value.as_size(),)
    listed = listed_sizes(value)
    if listed is not None and len(listed) in (1, count):
        return listed * (count // len(listed))
    if isinstance(value, ShapeValue):
        fixed = shapes.with_rank(value.shape, None, count)
        return (fixed and shapes.ranked(fixed[0])) or shapes.of_rank(count)
    return shapes.of_rank(count)


def listed_sizes(value: Value | None) -> tuple[Size, ...] | None:
    """The integers of a list, tuple or `torch.Size` whose length is known."""
    if isinstance(value, ShapeValue):
        return shapes.ranked(value.shape)
    if not isinstance(value, Seq) or value.items is None:
        return None
    axes: list[shapes.Axis] = []
    for item in value.items:
        axes.extend(item.shape if isinstance(item, ShapeValue) else (as_size(item),))
    return shapes.ranked(tuple(axes))


def windows_of(call: Call, kernel: Sequence[Size]) -> list[Window]:
    """The windows that `stride`, `padding` and `dilation` describe."""
    count, args = len(kernel), call.args
    stride = kernel if call.is_none("stride") else per_axis(args["stride"], count)
    padding, dilation = (0,) * count, (1,) * count
    is_padded = "padding" in args and call.text("padding") is None
    return list(
        map(
            Window,
            kernel,
            stride,
            per_axis(args["padding"], count) if is_padded else padding,
            per_axis(args["dilation"], count) if "dilation" in args else dilation,
        )
    )


def slide(
    x: Tensor, lengths: Sequence[Size], windows: Sequence[Window], ceil_mode: bool | None = False
) -> tuple[Size, ...]:
    """The spatial sizes of the result."""
    counts = tuple(w.positions(n, ceil_mode) for w, n in zip(windows, lengths, strict=True))
    if any(isinstance(count, int) and count < 1 for count in counts):
        span = shapes.show([window.span for window in windows])
        detail = f"has a window of {span}, which does not fit into {shapes.show(lengths)}"
        raise Failure(Fault.SHAPE, detail, x)
    return counts
