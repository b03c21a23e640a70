"""Asking for summaries, and making the values that their sketches stand for."""

from __future__ import annotations

from typing import Any

from tensorlint.facts import sizes
from tensorlint.facts.arguments import Arguments
from tensorlint.facts.devices import CPU, Device
from tensorlint.facts.evidence import Evidence
from tensorlint.facts.lineage import Site
from tensorlint.facts.objects import Function, Instance
from tensorlint.facts.shapes import Axis, Gap
from tensorlint.facts.summary import Sketch, Summary
from tensorlint.facts.tensor import Assumed, Kind, Tensor, latent_tensor
from tensorlint.facts.values import Dict, Presumed, Seq, Unknown, Value, current
from tensorlint.library import weights
from tensorlint.library.machine import Machine


def entry_summary(vm: Machine, function: Function, instance: Instance | None) -> Summary:
    answers = (source.of_entry(vm, function, instance) for source in vm.summaries)
    return next((summary for summary in answers if summary is not None), Summary())


def summarised_result(
    vm: Machine, callee: Function | str, arguments: Arguments, site: Site, result: Value
) -> Value:
    """`result` is what the call gives when nothing is known of it."""
    for source in vm.summaries:
        summary = source.of_call(vm, callee, arguments, site)
        if summary is not None and summary.result is not None:
            return sketched(result, summary.result, site)
    return result


def sketched_argument(vm: Machine, value: Value, sketch: Sketch | None, site: Site) -> Value:
    if sketch is None or not sketch.is_model:
        return sketched(value, sketch, site)
    device = None if sketch.device is None else Device(sketch.device, sketch.why.at(site))
    return weights.unseen_model(vm, site, device)


def sketched(value: Value, sketch: Sketch | None, site: Site) -> Value:
    """A fresh value, which has no alias yet, with the facts of the sketch."""
    if sketch and sketch.items and isinstance(value, Seq) and value.length == len(sketch.items):
        pairs = zip(value.items or (), sketch.items, strict=False)
        items = tuple(sketched(current(item), inner, site) for item, inner in pairs)
        return Seq(value.type, items, fields=value.fields) if items else value
    if sketch and sketch.entries and isinstance(value, Dict):
        inner = sketch.entries.get
        entries = {k: sketched(current(v), inner(str(k)), site) for k, v in value.entries.items()}
        return Dict(entries, value.rest, value.factory)
    if sketch is None or not isinstance(value, Unknown | Tensor):
        return value
    why = sketch.why.at(site)
    device = None if sketch.device is None else Device(sketch.device, why)
    if isinstance(value, Tensor):
        return _tensor(value, sketch, device, why)
    if sketch.kind is not None:
        return _tensor(latent_tensor(value.alike(value.name)), sketch, device, why)
    known, whole = value.presumed, value.alike(value.name)
    grad = known.grad if sketch.grad is None else why if sketch.grad else None
    whole.presumed = Presumed(device or known.device, grad, known.layout)

    def part(inner: Sketch | None) -> Value:
        return sketched(whole.alike(), inner, site)

    if sketch.items is not None:
        return Seq("tuple", tuple(map(part, sketch.items)))
    if sketch.element is not None:
        return Seq("list", None, part(sketch.element))
    if sketch.entries is not None:
        return Dict({key: part(inner) for key, inner in sketch.entries.items()}, part(None))
    return whole


def _tensor(tensor: Tensor, sketch: Sketch, device: Device | None, why: Evidence) -> Tensor:
    facets: dict[str, Any] = {}
    doubted = 0
    if sketch.kind is not None and (sketch.kind is not tensor.kind or tensor.kind is Kind.MAYBE):
        facets["kind"], doubted = sketch.kind, Assumed.KIND
    if sketch.dtype is not None:
        facets["dtype"], doubted = sketch.dtype, doubted | Assumed.DTYPE
    if sketch.grad is not None:
        facets["grad"], doubted = sketch.grad, doubted | Assumed.GRAD
    if sketch.shape is not None:
        facets["shape"], doubted = tuple(map(_axis, sketch.shape)), doubted | Assumed.SHAPE
        if isinstance(tensor.strides, tuple):
            facets["strides"] = None
    if device is not None:
        facets["device"] = device
    if sketch.kind not in (None, Kind.TORCH, Kind.MAYBE):
        facets.update(device=CPU, grad=False)
    return tensor.but(assumed=why.of(doubted) | tensor.assumed, **facets)


def _axis(axis: sizes.Size | str | None) -> Axis:
    if axis == "...":
        return Gap(sizes.fresh_key())
    if isinstance(axis, str):
        return sizes.atom(axis)
    return sizes.fresh() if axis is None else axis
