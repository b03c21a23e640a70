"""A leaf that is moved or scaled, and then treated as if the result were that leaf."""

from __future__ import annotations

import re
from collections.abc import Iterator

from tensorlint import ir
from tensorlint.events import Called
from tensorlint.facts.evidence import Evidence
from tensorlint.facts.lineage import Origin
from tensorlint.facts.tensor import Assumed, Tensor
from tensorlint.facts.values import Value
from tensorlint.mentions import file_names
from tensorlint.rules._core.report import Mistake, Report, Step
from tensorlint.rules._core.review import Review, values_in
from tensorlint.rules._queries.nesting import enclosing
from tensorlint.rules._queries.trails import spelling
from tensorlint.rules.training._unregistered import doubts_of_copy

_MOST_STEPS = 4
_IN_PLACE = re.compile(r"([^_]_|\.__i\w+|__setitem__)$")


def given_to_optimizer(event: Called, review: Review) -> Iterator[Report]:
    """`Adam([torch.randn(3, requires_grad=True).cuda()])`."""
    given = event.arguments.get(0, "params") if event.name.startswith("torch.optim.") else None
    for value in values_in(given) if given else ():
        yield from _report(value, Step(event.site, "the optimizer refuses it here"))


def gradient_read(event: Called, review: Review) -> Iterator[Report]:
    for report in _report(event.arguments.positional[0], Step(event.site, "its `.grad` is None")):
        around = enclosing(event.site.source, event.site.node)
        if any(isinstance(node, ir.Compare) for node in around[-1:]):
            return  # `assert hidden.grad is None`
        if all("retain_grad" not in file_names(each.site.source) for each in (event, report)):
            yield report


def _report(value: Value, use: Step) -> Iterator[Report]:
    if (found := _copy_of(value)) is not None:
        copied, doubts = found
        yield Report(
            copied.site,
            f"{spelling(copied.site)} gives a new tensor that is no leaf, and gets no `.grad`",
            "ask for grad last, after any move, cast or arithmetic",
            True,
            repr(value),
            [use],
            evidence=doubts,
            follows_from=[Mistake("grad", value.origin)],
        )


def _copy_of(value: Value) -> tuple[Origin, list[Evidence]] | None:
    """The first step from a leaf to the value, if no other tensor that needs grad takes part."""
    if not isinstance(value, Tensor) or value.is_parameter or value.members:
        return None
    steps: list[Value] = []
    step = value
    while (made := step.origin) is not None and step.grad and len(steps) <= _MOST_STEPS:
        if step.leaf or made.op == "leaf":
            first = steps[-1].origin if steps else None
            doubts = doubts_of_copy(step, value, steps) if first else None
            if first is None or doubts is None:
                return None
            return first, [*doubts, *value.assumed & Assumed.GRAD]
        sources = [each for each in made.inputs if isinstance(each, Tensor) and each.grad]
        if len(sources) != 1 or _IN_PLACE.search(made.name):
            return None
        steps.append(step)
        step = sources[0]
    return None
