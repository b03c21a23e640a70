"""Each facet of a value, with where it came from or why it is unknown."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple

from tensorlint.diagnostics import TrailStep
from tensorlint.engine.placing import steps_of
from tensorlint.facts import shapes
from tensorlint.facts.evidence import Evidence
from tensorlint.facts.lineage import JOIN, OPAQUE, PARAMETER, UNKNOWN_MODEL, Origin
from tensorlint.facts.tensor import Assumed, Tensor
from tensorlint.facts.values import OneOf, Unknown, Value
from tensorlint.rules._core.report import Step
from tensorlint.rules._queries import trails
from tensorlint.rules._queries.lineage import is_outside_torch

UNKNOWN = "unknown"


class Fact(NamedTuple):
    facet: str  # "dtype", "shape", "device", "layout" or "grad"; "value" for what is no tensor
    text: str
    is_assumed: bool
    trail: tuple[TrailStep, ...]


def facts_of(shown: Value, seen: Sequence[Value]) -> tuple[Fact, ...]:
    """`shown` holds on every call. `seen` are the values of single calls, with their lineage."""
    shown, *seen = (
        each.options[-1] if isinstance(each, OneOf) else each for each in (shown, *seen)
    )
    if isinstance(shown, Unknown):
        steps = [Step(shown.origin.site, shown.reason)] if shown.origin else []
        return (Fact("value", f"{UNKNOWN} ({shown.reason})", False, steps_of(steps)),)
    if not isinstance(shown, Tensor):
        return ()
    tensors = [each for each in seen if isinstance(each, Tensor)] or [shown]
    facets = _FACETS[:3] if is_outside_torch(shown) else _FACETS
    return tuple(_fact(facet, shown, tensors) for facet in facets)


class _Facet(NamedTuple):
    name: str
    text: Callable[[Tensor], str | None]  # None where it is unknown
    trail: Callable[[Tensor], list[Step]]
    evidence: Callable[[Tensor], Iterable[Evidence]]


def _shape(tensor: Tensor) -> str | None:
    return None if (text := shapes.show(tensor.shape)) == "[...]" else text


def _layout(tensor: Tensor) -> str | None:
    strides = shapes.explicit(tensor.shape, tensor.strides)
    if strides is None:
        return None
    is_plain = strides == shapes.contiguous_strides(tensor.shape)
    return "contiguous" if is_plain else f"strides {shapes.show(strides)}"


_FACETS = (
    _Facet(
        "dtype",
        lambda t: t.dtype.name if t.dtype else None,
        trails.dtype_trail,
        lambda t: t.assumed & Assumed.DTYPE,
    ),
    _Facet(
        "shape",
        _shape,
        lambda t: trails.trail(t, lambda other: other.shape == t.shape, "gives this shape"),
        lambda t: t.assumed & Assumed.SHAPE,
    ),
    _Facet(
        "layout",
        _layout,
        lambda t: trails.trail(t, lambda other: other.strides == t.strides, "gives this layout"),
        lambda t: t.assumed & Assumed.LAYOUT,
    ),
    _Facet(
        "device",
        lambda t: repr(t.device) if t.device else None,
        trails.device_trail,
        lambda t: t.device_evidence,
    ),
    _Facet(
        "grad",
        lambda t: {True: "required", False: "not required", None: None}[t.grad],
        lambda t: trails.grad_trail(t) if t.grad else [],
        lambda t: t.assumed & Assumed.GRAD,
    ),
)


def _fact(facet: _Facet, shown: Tensor, seen: list[Tensor]) -> Fact:
    text = facet.text(shown)
    if text is None:
        lacking = next((each for each in seen if facet.text(each) is None), None)
        if lacking is None:
            return Fact(facet.name, f"{UNKNOWN} (it differs from call to call)", False, ())
        return Fact(facet.name, UNKNOWN, False, steps_of(_why_unknown(facet, lacking)))
    sample = next((each for each in seen if facet.text(each) is not None), shown)
    grounds = list(facet.evidence(shown))
    steps = facet.trail(sample)
    steps += (Step(why.site, why.statement) for why in grounds if why.site)
    return Fact(facet.name, text, bool(grounds), steps_of(steps))


def _why_unknown(facet: _Facet, tensor: Tensor) -> list[Step]:
    while (origin := tensor.origin) is not None:
        inputs = (each for each in origin.inputs if isinstance(each, Tensor) and each.origin)
        earlier = (each for each in inputs if each.origin is not origin)
        source = next((each for each in earlier if facet.text(each) is None), None)
        if source is None:
            return [Step(origin.site, _reason(origin))]
        tensor = source
    return []


def _reason(origin: Origin) -> str:
    if origin.op == JOIN:
        return "paths disagree"
    if origin.op == PARAMETER:
        return f"{trails.name_of(origin)} has no caller in sight"
    is_unseen = origin.op in (OPAQUE, UNKNOWN_MODEL)
    return f"{trails.name_of(origin)} {'is not followed' if is_unseen else 'leaves it open'}"
