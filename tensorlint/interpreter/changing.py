"""What a method with no caller in sight finds in the attributes that other methods change."""

from __future__ import annotations

from collections import defaultdict
from functools import lru_cache

from tensorlint import ir
from tensorlint.events import Assigned, Called
from tensorlint.facts import shapes
from tensorlint.facts.devices import Device
from tensorlint.facts.evidence import Basis, Evidence
from tensorlint.facts.join import join_facts
from tensorlint.facts.lineage import Site
from tensorlint.facts.objects import Class, Instance
from tensorlint.facts.tensor import Assumed, Kind, Tensor
from tensorlint.facts.values import Const, Dict, Seq, Unknown, Value
from tensorlint.interpreter.state import State
from tensorlint.library import weights
from tensorlint.library.numbers import truth
from tensorlint.mentions import last_name, targets_in

_CHANGED = "an attribute that methods change"


def is_empty(value: Value | None) -> bool:
    return isinstance(value, Seq | Dict) and truth(value) is False


class ChangingAttributes:
    """Any of the other methods may have run before. What all of them agree on is kept."""

    def __init__(self, vm: State, instance: Instance, cls: Class, first_event: int) -> None:
        self._vm, self._instance, self._read = vm, instance, first_event
        self._writers = _writers(cls)
        self._stored: dict[str, list[Assigned]] = defaultdict(list)
        self._appended: dict[str, list[Called]] = defaultdict(list)

    def prepare_for(self, method: ir.FunctionDef) -> None:
        self._read_events()
        for name in list(self._instance.slots):
            value, writers = self._instance.get(name), self._writers.get(name, [])
            # A tensor that only this method replaces is still the first one on its first call.
            is_own = (
                isinstance(value, Tensor)
                and 0 not in value.shape
                and all(other is method or other.name == "__init__" for other in writers)
            )
            is_kept = len(writers) < 2 or is_own or getattr(value, "is_module", False)
            is_stale = getattr(value, "reason", None) is _CHANGED
            if not is_kept or is_stale or (is_empty(value) and name != weights.ITEMS):
                agreed = None if method in writers else self._agreed(name, writers)
                self._vm.heap.store(self._instance, name, agreed or Unknown(_CHANGED, name=name))

    def _read_events(self) -> None:
        for event in self._vm.events[self._read :]:
            if type(event) is Assigned and event.holder is self._instance:
                if isinstance(target := event.site.node, ir.Attribute):
                    self._stored[target.attr].append(event)
            elif type(event) is Called and event.name == "?.append":
                held = event.arguments.get(0)
                if isinstance(held, Unknown) and held.reason is _CHANGED:
                    self._appended[held.name].append(event)
        self._read = len(self._vm.events)

    def _agreed(self, name: str, writers: list[ir.FunctionDef]) -> Value | None:
        stores, appends = self._stored[name], self._appended[name]
        agreed: Value | None = None
        if filled := [each for each in stores if not _is_blank(each.value)]:
            agreed = _common([each.value for each in filled], name, filled[0].site)
        elif appends:
            item = _common([each.arguments.values()[-1] for each in appends], name, appends[0].site)
            agreed = item and Seq("list", None, item)
        if agreed is None:
            return None
        seen = {each.context.function.node.name for each in stores if each.context.function}
        is_whole = all(each.name in seen or _only_clears(each, name) for each in writers)
        return agreed if is_whole else None


def _is_blank(value: Value) -> bool:
    return is_empty(value) or (isinstance(value, Const) and not value.value)


@lru_cache(maxsize=256)
def _only_clears(method: ir.FunctionDef, name: str) -> bool:
    """`self.name = None` is all that it stores there."""
    stores = [each for each in targets_in(method) if last_name(each) == name]
    clearing = (
        target
        for node in ir.walk(method)
        if isinstance(node, ir.Assign) and getattr(node.value, "value", True) is None
        for target in node.targets
    )
    return set(clearing).issuperset(stores)


def _common(values: list[Value], name: str, site: Site) -> Tensor | None:
    """Sizes and strides are of one call, so they are not kept."""
    joined = values[0]
    for value in values[1:]:
        joined = join_facts(joined, value)
    if not isinstance(joined, Tensor) or joined.kind is Kind.MAYBE or joined.is_parameter:
        return None
    is_unplaced = joined.kind is Kind.TORCH and not joined.on_accelerator
    if is_unplaced and not joined.grad:
        return None  # it may have been moved since, and nothing else of it can fail
    why = Evidence(Basis.ONE_PATH, f"`{name}` holds what this puts there", site)
    device = joined.device
    if device is not None and not device.assumed and not device.is_cpu:
        device = Device(device.type, why)
    return joined.but(
        device=None if is_unplaced else device,
        shape=() if joined.rank == 0 else shapes.unknown(),
        strides=None,
        base=None,
        assumed=joined.assumed | why.of(Assumed.DTYPE | Assumed.GRAD | Assumed.SHAPE),
    )


def _writers(cls: Class) -> dict[str, list[ir.FunctionDef]]:
    """For each attribute, the methods of the class and its ancestors that assign it."""
    writers: dict[str, list[ir.FunctionDef]] = {}
    statements = (node for base in cls.mro if isinstance(base, Class) for node in base.node.body)
    for node in statements:
        for name in node.stored_attributes if isinstance(node, ir.FunctionDef) else ():
            known = writers.setdefault(name, [])
            if isinstance(node, ir.FunctionDef) and all(node.name != each.name for each in known):
                known.append(node)
    return writers
