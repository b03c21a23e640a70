"""Filling in what is not known of a value from one entry of a record.

The code has the last word: an entry that contradicts what follows from it is not used.
"""

from __future__ import annotations

from collections.abc import Hashable, Iterable
from itertools import combinations
from typing import Any

from tensorlint import ir
from tensorlint.facts import dtypes, shapes, sizes
from tensorlint.facts.arguments import Arguments
from tensorlint.facts.devices import CPU, Device
from tensorlint.facts.evidence import Basis, Evidence
from tensorlint.facts.lineage import OPAQUE, Origin, Site
from tensorlint.facts.shapes import CONTIGUOUS
from tensorlint.facts.sizes import Size
from tensorlint.facts.tensor import Assumed, Kind, Tensor, latent_tensor, presumed_of
from tensorlint.facts.values import Cell, Dict, Presumed, Role, Seq, Unknown, Value, current
from tensorlint.library import weights
from tensorlint.library.frameworks import transformers
from tensorlint.library.machine import Machine
from tensorlint.recorded.format import CALLEE, RECORDS, SEQUENCES, Entry, Seen

_KINDS = {"torch": Kind.TORCH, "numpy": Kind.NUMPY, "pandas": Kind.PANDAS, "image": Kind.IMAGE}
_GUESSES = (Basis.UNSEEN_CODE, Basis.USUAL_CASE, Basis.ARGUMENT, Basis.NAME)
_VERBS = {ir.Call: "returned", ir.For: "gave", ir.Clause: "gave"}


class Filling:
    def __init__(self, vm: Machine, entry: Entry, site: Site) -> None:
        self._vm = vm
        self._entry = entry
        self._site = site
        self._sizes: dict[str, Size] = {}
        self._unsure: set[str] = set()  # the facets that may follow those of an argument

    def accepts(self, arguments: Arguments | None) -> bool:
        """Whether this call is given what the recorded ones were."""
        for slot, seen in self._entry.given.items():
            if slot == CALLEE:
                continue
            value = None if arguments is None else argument_at(arguments, self._site, slot)
            tensor = latent_tensor(value) if isinstance(value, Unknown) else value
            if seen is None or not isinstance(tensor, Tensor):
                self._unsure.add("device")
                continue
            if contradicts(tensor, seen):
                return False
            if tensor.device is None or tensor.device.is_cpu != (seen.get("device") == "cpu"):
                self._unsure.add("device")
            if tensor.grad is not None and tensor.grad != seen.get("grad"):
                self._unsure.add("grad")
            if tensor.strides is not None and "layout" in seen:
                recorded = _strides(tensor.shape, seen["layout"])
                steps = (shapes.explicit(tensor.shape, each) for each in (tensor.strides, recorded))
                if len(set(steps)) > 1:
                    self._unsure.add("layout")
            for size, name in zip(
                shapes.ranked(tensor.shape) or (), seen.get("shape") or (), strict=False
            ):
                if isinstance(name, str):
                    self._sizes.setdefault(name, size)
        return True

    def value(self, value: Value, seen: Seen | None) -> Value:
        value = current(value)
        if seen is None or (isinstance(value, Unknown) and value.role is Role.FOREIGN):
            return value
        kind = seen["kind"]
        if kind in _KINDS and isinstance(value, Unknown | Tensor):
            tensor = self._unknown(value) if isinstance(value, Unknown) else value
            tensor = latent_tensor(tensor) if isinstance(tensor, Unknown) else tensor
            is_stale = tensor.is_parameter or contradicts(tensor, seen)
            return value if is_stale else self._tensor(tensor, seen)
        if (
            isinstance(value, Tensor)
            and value.kind in (Kind.TORCH, Kind.MAYBE)
            and not value.is_torch
        ):
            if kind in RECORDS and transformers.is_output(value):
                return self._output(value, seen)
            if kind != "module":
                value = self._unknown(value)
        if kind in SEQUENCES:
            return self._sequence(value, seen)
        if kind in RECORDS:
            return self._record(value, seen)
        return self.module(seen) if kind == "module" and isinstance(value, Unknown) else value

    def _unknown(self, whole: Unknown | Tensor, name: str = "") -> Unknown:
        """A fresh unknown with the presumptions and the lineage of `whole`."""
        if isinstance(whole, Unknown):
            part = whole.alike(name or whole.name)
        else:
            part = Unknown("a part of a recorded value", name=name)
            part.presumed, part.origin = presumed_of(whole), whole.origin
        part.origin = part.origin or Origin(OPAQUE, self._entry.name, self._site, (), {})
        return part

    def _sequence(self, value: Value, seen: Seen) -> Value:
        items, each = seen.get("items"), seen.get("each")
        if isinstance(value, Unknown):
            if items:
                parts = tuple(self.value(self._unknown(value), item) for item in items)
                fields = tuple(seen.get("fields") or ())
                return Seq(seen["kind"], parts, fields=fields if len(fields) == len(parts) else ())
            return (
                Seq(seen["kind"], None, self.value(self._unknown(value), each)) if each else value
            )
        if not isinstance(value, Seq) or value.cell is not None:
            return value
        if value.items is None:
            element = value.element and each and self.value(value.element, each)
            return Seq(value.type, None, element, value.length) if element else value
        wanted = items or [each] * len(value.items)
        if len(wanted) != len(value.items):
            return value
        parts = tuple(map(self.value, value.items, wanted))
        return value if parts == value.items else Seq(value.type, parts, fields=value.fields)

    def _record(self, value: Value, seen: Seen) -> Value:
        entries: dict[str, Seen | None] = seen.get("entries") or {}
        if isinstance(value, Dict) and value.cell is None:
            known = {
                key: self.value(part, entries.get(str(key))) for key, part in value.entries.items()
            }
            if value.rest is not None and not isinstance(value.rest, Seq | Dict):
                known = self._parts(value.rest, entries) | known
            return value if known == value.entries else Dict(known, value.rest, value.factory)
        if not isinstance(value, Unknown):
            return value
        whole = self._unknown(value)
        parts = self._parts(whole, entries)
        if seen["kind"] == "dict":
            rest = self.value(self._unknown(whole), seen["rest"]) if "rest" in seen else None
            return Dict(parts, rest)
        # It stays unknown, since it may have any methods. One of them may move its tensors.
        whole.attributes = {
            slot: Cell(part) for key, part in parts.items() for slot in (str(key), f"[{key}]")
        }
        placed = (
            part.device for part in parts.values() if isinstance(part, Tensor) and part.device
        )
        if host := next((device for device in placed if device.is_cpu), None):
            whole.presumed = Presumed(
                Device("cpu", host.assumed or self._evidence(seen)), *whole.presumed[1:]
            )
        return whole

    def _parts(self, whole: Value, entries: dict[str, Seen | None]) -> dict[Hashable, Value]:
        def part(key: str) -> Value:
            return self._unknown(whole, key) if isinstance(whole, Unknown) else whole

        return {key: self.value(part(key), seen) for key, seen in entries.items()}

    def _output(self, output: Tensor, seen: Seen) -> Value:
        fields = {
            name: self.value(transformers.output_field(output, name) or self._unknown(output), part)
            for name, part in (seen.get("entries") or {}).items()
        }
        transformers.note_fields(output, fields)
        return output

    def module(self, seen: Seen) -> Value:
        why = self._evidence(seen)
        own = weights.unseen_weights(self._site, self._device(seen, why))
        dtype = dtypes.BY_NAME.get(seen.get("dtype") or "")
        doubt = why.of(Assumed.DTYPE | Assumed.GRAD)
        own = own.but(
            dtype=dtype, grad=seen.get("grad"), assumed=doubt, leaf=True, is_parameter=True
        )
        return weights.unseen_model(self._vm, self._site, weights=own)

    def _tensor(self, tensor: Tensor, seen: Seen) -> Tensor:
        why, kind, modes = self._evidence(seen), _KINDS[seen["kind"]], self._vm.modes
        facets: dict[str, Any] = {}
        learnt = 0
        if tensor.kind is not kind or tensor.is_in_doubt:
            facets["kind"], learnt = kind, Assumed.KIND
        dtype = dtypes.BY_NAME.get(seen.get("dtype") or "")
        may_be_cast = modes.autocast is not False and kind is Kind.TORCH and self._entry.given
        if dtype is not None and dtype is not tensor.dtype and not (may_be_cast and dtype.is_float):
            facets.update(dtype=dtype, bounds=None)
            learnt |= Assumed.DTYPE
        if (shape := self._shape(tensor, seen)) != tensor.shape:
            facets["shape"], learnt = shape, learnt | Assumed.SHAPE
            if isinstance(tensor.strides, tuple):
                facets["strides"] = None
        strides = facets.get("strides", tensor.strides)
        is_open = strides is None or _are_guesses(tensor.assumed & Assumed.LAYOUT)
        if is_open and "layout" in seen and "layout" not in self._unsure:
            facets.update(
                strides=_strides(shape, seen["layout"]), flipped=seen["layout"] == "flipped"
            )
            learnt |= Assumed.LAYOUT
        if kind is not Kind.TORCH:
            facets.update(device=CPU, grad=False)
        else:
            facets["device"] = tensor.device or self._device(seen, why)
            grad = None if "grad" in self._unsure or modes.grad is False else seen.get("grad")
            if dtype is not None and not dtype.carries_grad:
                facets["grad"] = False
            elif tensor.grad is None and grad is not None:
                facets["grad"], learnt = grad, learnt | Assumed.GRAD
        if not learnt and (kind is not Kind.TORCH or facets["device"] is tensor.device):
            return tensor
        earlier = tensor.assumed & (~learnt | Assumed.SHAPE)  # some axes may still rest on it
        return tensor.but(assumed=why.of(learnt) | earlier, **facets)

    def _shape(self, tensor: Tensor, seen: Seen) -> shapes.Shape:
        recorded = seen.get("shape")
        filled = recorded is not None and shapes.with_rank(tensor.shape, None, len(recorded))
        if not filled or recorded is None:
            return tensor.shape
        is_new = len(tensor.shape) == 1 and tensor.rank is None

        def axis(known: Any, size: int | str | None) -> Any:
            if isinstance(size, str):
                shared = self._sizes.setdefault(size, sizes.fresh() if is_new else known)
                return shared if is_new else known
            is_open = is_new or any(key[0] == "?" for key in sizes.unknowns_of(known)[:1])
            return size if size is not None and is_open else sizes.fresh() if is_new else known

        shape = tuple(map(axis, filled[0], recorded))
        for one, other in combinations(self._sizes.values(), 2):
            sizes.set_apart(one, other, self._evidence(seen))
        return shape

    def _device(self, seen: Seen, why: Evidence) -> Device | None:
        device = None if "device" in self._unsure else seen.get("device")
        return device and Device(device, why)

    def _evidence(self, seen: Seen) -> Evidence:
        is_callee = seen is self._entry.given.get(CALLEE)
        verb = "was" if is_callee else _VERBS.get(type(self._site.node), "was")
        claim = f"`{self._entry.name}` {verb} {described(seen)}"
        return Evidence(Basis.RECORDED, claim, self._site)


def argument_at(arguments: Arguments, call: Site, slot: str) -> Value | None:
    written = getattr(call.node, "args", ())
    is_spread = any(isinstance(each, ir.Starred) for each in written)
    if slot.isdecimal():
        found = None if is_spread else arguments.get(int(slot))
    else:
        found = arguments.keywords.get(slot)
    return found and current(found)


def described(seen: Seen) -> str:
    if seen["kind"] not in _KINDS:
        return f"a {seen.get('dtype') or ''} {seen['kind']}".replace("  ", " ")
    text = seen.get("dtype") or "an array"
    if seen.get("shape") is not None:
        text += f"[{', '.join(str(size) if type(size) is int else '?' for size in seen['shape'])}]"
    if seen.get("layout") not in (None, "contiguous"):
        text += ", not contiguous"
    if seen.get("device") is not None:
        text += f" on {seen['device']}"
    return text + ", needing grad" * bool(seen.get("grad"))


def contradicts(tensor: Tensor, seen: Seen) -> bool:
    is_certain = tensor.kind is not Kind.MAYBE and not tensor.is_in_doubt
    if is_certain and tensor.kind is not _KINDS.get(seen["kind"]):
        return True
    if tensor.dtype is not None and seen.get("dtype") not in (None, tensor.dtype.name):
        if not _are_guesses(tensor.assumed & Assumed.DTYPE):
            return True
    if seen.get("shape") is None:
        return False
    filled = shapes.with_rank(tensor.shape, None, len(seen["shape"]))
    pairs = zip(filled[0], seen["shape"], strict=True) if filled else ()
    return filled is None or any(type(a) is type(b) is int and a != b for a, b in pairs)


def _are_guesses(grounds: Iterable[Evidence]) -> bool:
    return any(evidence.basis in _GUESSES for evidence in grounds)


def _strides(shape: shapes.Shape, layout: Any) -> shapes.Strides:
    if isinstance(layout, list) and len(layout) == shapes.rank(shape):
        return shapes.strides_in_order(shape, layout[::-1])
    return CONTIGUOUS if layout == "contiguous" else None
