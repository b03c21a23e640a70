"""The entries of a record that hold for the code as it now is."""

from __future__ import annotations

import os

from tensorlint import ir
from tensorlint.facts import dtypes
from tensorlint.facts.arguments import Arguments
from tensorlint.facts.evidence import Basis, Evidence
from tensorlint.facts.lineage import Site
from tensorlint.facts.objects import Function
from tensorlint.facts.summary import Sketch
from tensorlint.facts.values import Unknown, Value
from tensorlint.interpreter.filling import Filling, argument_at, described
from tensorlint.library.machine import Machine
from tensorlint.mentions import last_name
from tensorlint.project.resolver import Project
from tensorlint.recorded.format import CALLEE, Entry, read
from tensorlint.recorded.seals import Matched, Seals
from tensorlint.recorded.slices import unwrapped


class Recorded:
    def __init__(self, project: Project) -> None:
        project.read(project.record)  # so that cached findings depend on it
        self._record = read(project.record)
        self._seals = Seals(project, os.path.dirname(project.record))
        self._files: dict[ir.Source, Matched] = {}

    def of(self, source: ir.Source) -> Matched:
        if source not in self._files:
            self._files[source] = self._seals.matched(self._record, source)
        return self._files[source]

    def entry_at(self, site: Site) -> Entry | None:
        return self.of(site.source).current.get(site.node)

    def fill(self, vm: Machine, value: Value, site: Site, given: Arguments | None = None) -> Value:
        entry = self.entry_at(site)
        if entry is None or entry.gives is None:
            return value
        filling, seen, node = Filling(vm, entry, site), entry.gives, site.node
        for _ in range(unwrapped(node.iterable)[1] if isinstance(node, ir.For | ir.Clause) else 0):
            seen = {"kind": "tuple", "items": [None, seen]}
        return filling.value(value, seen) if filling.accepts(given) else value

    def fill_arguments(
        self, vm: Machine, function: Function, variables: dict[str, Value], call: Site | None
    ) -> None:
        """For a function that a framework calls, whether or not a model of it has done so."""
        name = function.node.name
        if call is None or (
            name != "forward" and name != last_name(getattr(call.node, "func", None))
        ):
            for parameter in function.node.parameters:
                site = Site(function.scope.source, parameter, call)
                variables[parameter.name] = self.fill(vm, variables[parameter.name], site)

    def model_called(self, vm: Machine, callee: Value, site: Site) -> Value | None:
        entry = self.entry_at(site) if isinstance(callee, Unknown) else None
        seen = entry.given.get(CALLEE) if entry else None
        if entry is None or seen is None:
            return None
        return vm.heap.replace(callee, Filling(vm, entry, site).module(seen))

    def accepted(self, site: Site, arguments: Arguments, argument: Value) -> Sketch | None:
        entry = self.entry_at(site)
        for slot, seen in entry.given.items() if entry else ():
            if entry and seen and argument_at(arguments, site, slot) is argument:
                model = entry.given.get(CALLEE) or {}
                device = None if model.get("device") == "cpu" else seen.get("device")
                why = Evidence(Basis.RECORDED, f"`{entry.name}` was given {described(seen)}", site)
                dtype, shape = dtypes.BY_NAME.get(seen.get("dtype") or ""), seen.get("shape")
                return Sketch(why, None, dtype, device, None, shape and tuple(shape))
        return None
