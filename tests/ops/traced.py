"""Lets a test write ordinary torch code, and run it on facts through the tables."""

from tensorlint.facts import sizes
from tensorlint.facts.devices import CPU
from tensorlint.facts.dtypes import FLOAT32
from tensorlint.facts.failure import Failure
from tensorlint.facts.modes import Modes
from tensorlint.facts.shapes import CONTIGUOUS, size_at
from tensorlint.facts.tensor import Kind, Tensor
from tensorlint.facts.values import Seq, SliceValue, Value, integer
from tensorlint.ops.tables import find_op
from tests.ops.conformance import facts_of, ordinary_argument, predict

OPERATORS = ("add", "sub", "mul", "truediv", "matmul", "eq", "gt", "iadd", "getitem", "setitem")


class Traced:
    def __init__(self, facts, modes=Modes()):  # noqa: B008
        self.facts = facts
        self.modes = modes

    def __getattr__(self, attribute):
        name = f"torch.Tensor.{attribute}"
        if find_op(name).is_property:
            return call(name, self)
        return lambda *positional, **keywords: call(name, self, *positional, **keywords)

    def size(self, dim):
        return size_at(self.facts.shape, dim)


for _name in OPERATORS:
    setattr(
        Traced, f"__{_name}__", lambda x, *rest, _name=_name: x.__getattr__(f"__{_name}__")(*rest)
    )


def lifted(value):
    if isinstance(value, Traced):
        return value.facts
    if isinstance(value, sizes.Symbolic):
        return integer(value)
    if isinstance(value, slice):
        return SliceValue(lifted(value.start), lifted(value.stop), lifted(value.step))
    if isinstance(value, list | tuple):
        return Seq(type(value).__name__, tuple(map(lifted, value)))
    return value if isinstance(value, Value) else facts_of(value)


def call(name, *positional, **keywords):
    """Raises the row's `Failure`, as torch would raise its error."""
    modes = next((value.modes for value in positional if isinstance(value, Traced)), Modes())
    named = {key: lifted(value) for key, value in keywords.items()}
    result = predict(find_op(name), name, [lifted(value) for value in positional], named, modes)
    if isinstance(result, Failure):
        raise result
    if isinstance(result, Seq) and result.items is not None:
        return [Traced(item, modes) for item in result.items]
    return Traced(result, modes)


def tensor(*shape, dtype=FLOAT32, device=CPU, modes=Modes(), **facets):  # noqa: B008
    return Traced(Tensor(Kind.TORCH, dtype, device, False, shape, CONTIGUOUS).but(**facets), modes)


def argument(name="x"):
    return Traced(ordinary_argument(name))
