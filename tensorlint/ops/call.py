"""One call as a table row sees it: arguments by parameter name, read as facts."""

from __future__ import annotations

from tensorlint.facts import sizes
from tensorlint.facts.join import element_of
from tensorlint.facts.modes import Modes
from tensorlint.facts.shapes import Axis, Gap, Shape
from tensorlint.facts.sizes import Size
from tensorlint.facts.tensor import Tensor, latent_tensor
from tensorlint.facts.values import Const, Scalar, Seq, ShapeValue, Unknown, Value


class Call:
    """Readers give None for an argument that is unknown or of another type.

    Arguments are the newest versions, inside lists too; `*args` is a tuple.
    """

    __slots__ = ("args", "modes", "name")

    def __init__(self, name: str, args: dict[str, Value], modes: Modes) -> None:
        self.name = name
        self.args = args
        self.modes = modes

    def is_none(self, name: str) -> bool:
        """Whether the argument is known to be None, or the row has no such parameter."""
        value = self.args.get(name)
        return value is None or (isinstance(value, Const) and value.value is None)

    def tensor(self, name: str) -> Tensor | None:
        """An argument that can only be a tensor. An unknown one has `Kind.MAYBE`."""
        return as_tensor(self.args.get(name))

    def tensors(self, name: str) -> tuple[Tensor, ...] | None:
        """A sequence of tensors whose length is known."""
        value = self.args.get(name)
        if not isinstance(value, Seq) or value.items is None:
            return None
        found = tuple(tensor for item in value.items if (tensor := as_tensor(item)) is not None)
        return found if len(found) == len(value.items) else None

    def any_of(self, name: str) -> Tensor | None:
        """What holds for each tensor of a sequence, whatever its length."""
        value = self.args.get(name)
        return as_tensor(element_of(value)) if isinstance(value, Seq) else None

    def integer(self, name: str) -> int | None:
        value = self.args.get(name)
        return value.value if isinstance(value, Const) and type(value.value) is int else None

    def number(self, name: str) -> float | None:
        value = self.args.get(name)
        is_number = isinstance(value, Const) and isinstance(value.value, int | float)
        return value.value if is_number else None  # type: ignore[union-attr]

    def text(self, name: str) -> str | None:
        value = self.args.get(name)
        return value.value if isinstance(value, Const) and isinstance(value.value, str) else None

    def flag(self, name: str) -> bool | None:
        value = self.args.get(name)
        return bool(value.value) if isinstance(value, Const) else None

    def size(self, name: str) -> Size:
        """An integer argument; a symbol when its value is unknown."""
        return as_size(self.args[name])

    def shape(self, name: str) -> Shape | None:
        """Sizes given as `f(2, 3)`, `f((2, 3))`, `f(x.shape)` or `f(*x.shape[:-1], 3)`."""
        return as_shape(self.args[name])


def as_tensor(value: Value | None) -> Tensor | None:
    if isinstance(value, Tensor):
        return value
    return latent_tensor(value) if isinstance(value, Unknown) else None


def as_size(value: Value) -> Size:
    if isinstance(value, Const) and isinstance(value.value, int):
        return int(value.value)
    if isinstance(value, Scalar) and value.size is not None:
        return value.size
    return value.as_size() if isinstance(value, Unknown | Tensor) else sizes.fresh()


def as_shape(value: Value) -> Shape | None:
    """Inside a sequence, a `ShapeValue` stands for its axes, spliced in by `*`."""
    if isinstance(value, ShapeValue):
        return value.shape
    if isinstance(value, Const | Scalar):
        return (as_size(value),)
    if not isinstance(value, Seq) or value.items is None:
        return None
    if len(value.items) == 1:  # a lone unknown may be a size or a whole shape
        return listed_shape(value.items[0])
    return listed_shape(value)


def listed_shape(value: Value) -> Shape | None:
    """Sizes that are one argument, not `*args`: `(n,)` has one axis, whatever `n` is."""
    if not isinstance(value, Seq) or value.items is None:
        return as_shape(value)
    if len(value.items) == 1 and not isinstance(value.items[0], Unknown):
        return as_shape(value.items[0])
    axes: list[Axis] = []
    for item in value.items:
        axes.extend(item.shape if isinstance(item, ShapeValue) else (as_size(item),))
    return tuple(axes) if sum(isinstance(axis, Gap) for axis in axes) < 2 else None
