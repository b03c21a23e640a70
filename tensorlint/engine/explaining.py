"""Each facet of a value, with where it came from or why it is unknown."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from typing import NamedTuple

from tensorlint.diagnostics import TrailStep
from tensorlint.engine.placing import steps_of
from tensorlint.facts import shapes
from tensorlint.facts.evidence import Evidence
from tensorlint.facts.lineage import JOIN, OPAQUE, PARAMETER, UNKNOWN_MODEL
from tensorlint.facts.tensor import Assumed, Tensor
from tensorlint.facts.values import OneOf, Unknown, Value
from tensorlint.rules._core.report import Step
from tensorlint.rules._queries import trails
from tensorlint.rules._queries.lineage import chain, is_outside_torch

UNKNOWN = "unknown"


class Fact(NamedTuple):
    facet: str  # "dtype", "shape", "device", "layout" or "grad"; "value" for what is no tensor
    text: str
    is_assumed: bool
    trail: tuple[TrailStep, ...]


def facts_of(value: Value) -> tuple[Fact, ...]:
    if isinstance(value, OneOf):
        return next(filter(None, map(facts_of, value.options)), ())
    if isinstance(value, Unknown):
        steps = [Step(value.origin.site, value.reason)] if value.origin else []
        return (Fact("value", f"{UNKNOWN} ({value.reason})", False, steps_of(steps)),)
    if not isinstance(value, Tensor):
        return ()
    facts = _dtype(value), _shape(value), _layout(value)
    return facts if is_outside_torch(value) else (*facts, _device(value), _grad(value))


def _dtype(tensor: Tensor) -> Fact:
    if tensor.dtype is None:
        return _unknown("dtype", tensor, lambda other: other.dtype is None)
    evidence = tensor.assumed & Assumed.DTYPE
    return _known("dtype", tensor.dtype.name, trails.dtype_trail(tensor), evidence)


def _shape(tensor: Tensor) -> Fact:
    text = shapes.show(tensor.shape)
    if text == "[...]":
        return _unknown("shape", tensor, lambda other: shapes.show(other.shape) == "[...]")
    return _known("shape", text, trails.shape_trail(tensor), tensor.assumed & Assumed.SHAPE)


def _layout(tensor: Tensor) -> Fact:
    strides = shapes.explicit(tensor.shape, tensor.strides)
    if strides is None:
        return _unknown("layout", tensor, lambda other: other.strides is None)
    is_plain = strides == shapes.contiguous_strides(tensor.shape)
    text = "contiguous" if is_plain else f"strides {shapes.show(strides)}"
    steps = trails.trail(tensor, lambda other: other.strides == tensor.strides, "lays it out so")
    return _known("layout", text, steps, tensor.assumed & Assumed.LAYOUT)


def _device(tensor: Tensor) -> Fact:
    if tensor.device is None:
        return _unknown("device", tensor, lambda other: other.device is None)
    steps = trails.device_trail(tensor)
    return _known("device", repr(tensor.device), steps, tensor.device_evidence)


def _grad(tensor: Tensor) -> Fact:
    if tensor.grad is None:
        return _unknown("grad", tensor, lambda other: other.grad is None)
    steps = trails.grad_trail(tensor) if tensor.grad else []
    text = "required" if tensor.grad else "not required"
    return _known("grad", text, steps, tensor.assumed & Assumed.GRAD)


def _known(facet: str, text: str, steps: list[Step], evidence: Iterable[Evidence]) -> Fact:
    grounds = list(evidence)
    steps += (Step(why.site, f"assumes that {why.claim}") for why in grounds if why.site)
    return Fact(facet, text, bool(grounds), steps_of(steps))


def _unknown(facet: str, tensor: Tensor, lacks: Callable[[Tensor], object]) -> Fact:
    origin = chain(tensor, lacks)[0].origin
    if origin is None:
        return Fact(facet, UNKNOWN, False, ())
    if origin.op == JOIN:
        why = "paths disagree"
    elif origin.op == PARAMETER:
        why = f"{trails.name_of(origin)} has no caller in sight"
    elif origin.op in (OPAQUE, UNKNOWN_MODEL):
        why = f"{trails.name_of(origin)} is not followed"
    else:
        why = f"{trails.name_of(origin)} leaves it open"
    return Fact(facet, UNKNOWN, False, steps_of([Step(origin.site, why)]))
