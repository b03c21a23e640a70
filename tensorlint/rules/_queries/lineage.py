"""Looking back along the lineage for the step that made a value what it is."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator

from tensorlint.facts import shapes
from tensorlint.facts.lineage import JOIN, Origin, Site
from tensorlint.facts.tensor import Kind, Tensor
from tensorlint.facts.values import Value
from tensorlint.rules._core.review import values_in

# These hand on their input's values, at most rearranged or selected.
REARRANGING = frozenset(
    {
        *("view", "reshape", "flatten", "squeeze", "unsqueeze", "transpose", "permute", "expand"),
        *("contiguous", "clone", "copy", "getitem", "detach", "data", "numpy", "from_numpy"),
        *("cat", "stack", JOIN),
    }
)
_END_OF_CHAIN = 50  # steps kept at each end


def ancestors(
    value: Value, follow: Callable[[Origin], bool] = lambda origin: True
) -> Iterator[Value]:
    """The value and what it was computed from, nearest first, through steps that `follow`."""
    found, seen = [value], {id(value)}
    for value in found:
        yield value
        if value.origin is not None and follow(value.origin):
            for source in value.origin.inputs:
                if id(source) not in seen:
                    seen.add(id(source))
                    found.append(source)


def producer(value: Value, through: frozenset[str] = REARRANGING) -> Origin | None:
    """The step that computed the values, looking through those that only pass them on."""
    origin = value.origin
    while origin is not None and origin.op in through and origin.inputs:
        origin = origin.inputs[0].origin
    return origin


def chain(tensor: Tensor, holds: Callable[[Tensor], object]) -> list[Tensor]:
    """From the first tensor of which a fact holds, down to `tensor`.

    A long chain comes without its middle, and is remembered, or a finding at each of its steps
    would walk all of it again. So `holds` is a fixed test, or one of equality with some value.
    """
    found = [tensor]
    test = holds.__code__
    while (origin := found[-1].origin) is not None:
        given = [inner for value in origin.arguments.values() for inner in values_in(value)]
        sources = (s for s in (*origin.inputs, *given) if isinstance(s, Tensor) and s.origin)
        source = next((s for s in sources if s.origin is not origin and holds(s)), None)
        if source is None:
            break
        if source.origin and (known := (source.origin.chains or {}).get((test, source))):
            found += known
            break
        found.append(source)
    for index in range(1, len(found) - 2 * _END_OF_CHAIN, _END_OF_CHAIN):
        if (origin := found[index].origin) is not None:
            ends = found[index : index + _END_OF_CHAIN] + found[-_END_OF_CHAIN:]
            origin.chains = {**(origin.chains or {}), (test, found[index]): ends}
    del found[_END_OF_CHAIN:-_END_OF_CHAIN]
    return found[::-1]


def made_at(tensors: Iterable[Tensor]) -> list[Site]:
    return [tensor.origin.site for tensor in tensors if tensor.origin is not None]


def has_unnamed_extent(tensor: Tensor) -> bool:
    """A convolution whose kernel is unknown may well leave a single pixel."""
    is_convolved = tensor.origin is not None and tensor.origin.op.startswith("conv")
    return is_convolved and "?" in shapes.show(tensor.shape[2:])


def is_outside_torch(tensor: Tensor) -> bool:
    return tensor.kind not in (Kind.TORCH, Kind.MAYBE)
