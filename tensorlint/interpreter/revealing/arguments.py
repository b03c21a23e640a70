"""What the code shows of unknown arguments: their ranks, and which of them are numbers."""

from __future__ import annotations

from collections.abc import Iterable

from tensorlint import conventions, ir
from tensorlint.events import Applied
from tensorlint.facts import shapes, sizes
from tensorlint.facts.objects import Instance
from tensorlint.facts.shapes import Gap
from tensorlint.facts.tensor import Tensor, latent_tensor
from tensorlint.facts.values import Scalar, Unknown, Value, current
from tensorlint.interpreter.revealing.calls import Activation
from tensorlint.ops.einops.operations import input_rank

_KEEP_RANK = ("permute", "conv", "batch_norm")  # and give a result whose rank is known


class Ranks:
    """Of parameters. A function that ends without an error was given what its code demands."""

    def __init__(self) -> None:
        self._known: dict[tuple[ir.FunctionDef, str], int] = {}
        self.news: set[ir.FunctionDef] = set()

    def learn(self, entry: Activation, tensor: Tensor, rank: int) -> None:
        """`tensor` has this rank on every path through the entry point."""
        gap = next((axis for axis in tensor.shape if isinstance(axis, Gap)), None)
        if gap is None or entry.function is None or rank < shapes.least_rank(tensor.shape):
            return
        for name, value in entry.arguments.items():
            given = value.if_tensor if isinstance(value, Unknown) else value
            if isinstance(given, Tensor) and given.shape == (Gap(gap.key),):
                whole = rank - shapes.least_rank(tensor.shape) + gap.front + gap.back
                self._known.setdefault((entry.function.node, name), whole)
                self.news.add(entry.function.node)

    def learn_from_op(self, entry: Activation, event: Applied) -> None:
        operand, rank = event.args.get("input") or event.args.get("tensor"), None
        if "pattern" in event.args:
            rank = input_rank(event.args)
        elif event.key.startswith(_KEEP_RANK) and isinstance(event.result, Tensor):
            rank = event.result.rank
        tensor = operand.if_tensor if isinstance(operand, Unknown) else operand
        if isinstance(tensor, Tensor) and rank is not None:
            self.learn(entry, tensor, rank)

    def learn_from_callers(self, function: ir.FunctionDef, calls: Iterable[Activation]) -> None:
        each = [call.arguments for call in calls]
        for name in each[0] if each else ():
            values = (current(arguments[name]) for arguments in each)
            ranks = {value.rank if isinstance(value, Tensor) else None for value in values}
            if len(ranks) == 1 and (rank := ranks.pop()) is not None:
                self._known.setdefault((function, name), rank)

    def applied(self, function: ir.FunctionDef, name: str, value: Value) -> Value:
        rank = self._known.get((function, name))
        if rank is None or not isinstance(value, Tensor | Unknown):
            return value
        tensor = latent_tensor(value) if isinstance(value, Unknown) else value
        geometry = shapes.with_rank(tensor.shape, tensor.strides, rank)
        return value if geometry is None else tensor.but(shape=geometry[0], strides=geometry[1])


class Integers:
    """`torch.ones(n)` may be given a whole shape, but not if `n` is an axis elsewhere."""

    def __init__(self) -> None:
        self._axes: set[str] = set()

    def learn(self, made: Value) -> None:
        weight = made.get("weight") if isinstance(made, Instance) else made
        for axis in weight.shape if isinstance(weight, Tensor) else ():
            if not isinstance(axis, Gap):
                self._axes.update(sizes.keys_of(axis))

    def applied(self, value: Unknown) -> Value:
        is_axis = value.if_integer and self._axes.issuperset(sizes.keys_of(value.if_integer))
        is_count = conventions.COUNT.fits(value.name) and value.usually is None
        return Scalar("int", value.as_size()) if is_axis or is_count else value


def typed_by_default(parameter: ir.Parameter, value: Value) -> Value:
    """With `temperature=1.0` it is some number, and no tensor that could add axes."""
    default = type(getattr(parameter.default, "value", None))
    if type(value) is not Unknown or default not in (int, float):
        return value
    return Scalar("float") if default is float else Scalar("int", value.as_size())
