"""Where weights were made, where they are used, and which of them someone has asked for."""

from __future__ import annotations

from collections import defaultdict

from tensorlint.events import Applied, Called, Failed
from tensorlint.facts.lineage import Origin
from tensorlint.facts.tensor import Tensor
from tensorlint.facts.values import Value
from tensorlint.rules._core.review import Review, origins_in, values_in

LISTING = ("torch.nn.Module.parameters", "torch.nn.Module.named_parameters")


def first_origin(parameter: Value) -> Origin | None:
    """Where it was made, before any move."""
    origin = parameter.origin
    while origin is not None and origin.op == "cast" and origin.inputs:
        origin = origin.inputs[0].origin
    return origin


def trained_in(op: Applied | Failed) -> list[Tensor]:
    """The parameters among its operands that are not frozen."""
    given = (value for origin in origins_in(op.result)[:1] for value in origin.inputs)
    return [
        value for value in given if isinstance(value, Tensor) and value.is_parameter and value.grad
    ]


def weight_uses(review: Review) -> dict[Value, list[Applied | Failed]]:
    ops: list[Applied | Failed] = [*review.of(Applied), *review.of(Failed)]
    uses: dict[Value, list[Applied | Failed]] = defaultdict(list)
    # A weight that its module does not know of is also left behind on the CPU.
    for op in ops:
        for weight in trained_in(op):
            uses[weight.first_version].append(op)
    return uses


def listed_weights(review: Review) -> set[Value]:
    """Those that `parameters()` has given, or that an optimizer was given."""
    lists = [call.result for call in review.keyed(Called, LISTING)]
    for call in review.of(Called):
        if call.name.startswith("torch.optim.") or "optim" in call.name.lower():
            lists += call.arguments.values()
    groups = [value for each in lists for value in values_in(each) if isinstance(value, Tensor)]
    return {weight.first_version for group in groups for weight in (group, *group.members)}
