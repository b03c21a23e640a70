"""Running one class or function of a file on inputs that the user describes."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from tensorlint import conventions, ir
from tensorlint.diagnostics import UsageError
from tensorlint.facts import sizes
from tensorlint.facts.arguments import Arguments
from tensorlint.facts.devices import CPU
from tensorlint.facts.dtypes import DType
from tensorlint.facts.lineage import PARAMETER, Origin, Site
from tensorlint.facts.objects import Class, Function, Instance
from tensorlint.facts.shapes import CONTIGUOUS
from tensorlint.facts.tensor import Kind, Tensor
from tensorlint.facts.values import Cell, Const, Dict, Seq, Unknown, Value
from tensorlint.interpreter import entries
from tensorlint.interpreter.programs import mentions
from tensorlint.interpreter.revealing.run import Revealing
from tensorlint.library import weights
from tensorlint.mentions import last_name


class Input(NamedTuple):
    parameter: str | None  # None: the next that has no input
    dtype: DType
    axes: tuple[int | str, ...]


class Request(NamedTuple):
    entry: str | None  # `Class`, `Class.method` or `function`; None: the file's outermost model
    inputs: Sequence[Input]
    values: Mapping[str, Any]  # for other parameters, and fields of a configuration; all are used
    configuration: Mapping[str, Any]  # the same, of which any may be left over


def run_given(vm: Revealing, request: Request) -> None:
    """Leaves only what that call did in `vm`. Raises `UsageError`."""
    entries.run_script(vm)
    vm.forget_calls()
    name, _, method = (request.entry or _outermost_model(vm)).partition(".")
    unit = vm.globals.vars.get(name)
    if not isinstance(unit, Class | Function) or (method and isinstance(unit, Function)):
        raise UsageError(f"the file defines no class or function `{request.entry}`")
    filler, site = _Filler(vm, request), Site(vm.source, unit.node, None)
    instance, function, device = None, unit, CPU
    if isinstance(unit, Class):
        method = method or ("forward" if unit.member("forward") else "__call__")
        if not isinstance(member := unit.member(method), Function):
            raise UsageError(f"`{name}` has no method `{method}`")
        is_as_in_script = not request.values and not request.configuration
        instance = (is_as_in_script and vm.script_objects.get(unit)) or filler.build(unit)
        function = member
        if isinstance(instance, Instance) and instance.is_module:
            device = weights.any_parameter(instance).device or CPU
    assert isinstance(function, Function)
    parameters = _named_parameters(function)
    given: dict[str, Value] = {}
    for parameter, described in _matched(function, parameters, request.inputs):
        shape = tuple(sizes.atom(a) if isinstance(a, str) else a for a in described.axes)
        tensor = given[parameter.name] = Tensor(
            Kind.TORCH, described.dtype, device, False, shape, CONTIGUOUS
        )
        tensor.origin = Origin(PARAMETER, parameter.name, site._replace(node=parameter), (), {})
    given |= filler.fill([each for each in parameters if each.name not in given])
    if unused := request.values.keys() - filler.used:
        raise UsageError(f"--arg: `{name}` has no parameter or field `{min(unused)}`")
    if instance is None:
        vm.call(function, Arguments((), given), site)
    else:
        vm.call_method(instance, method, Arguments((), given), site)


def _outermost_model(vm: Revealing) -> str:
    classes = (unit for unit in vm.defined.values() if isinstance(unit, Class))
    models = [cls for cls in classes if isinstance(cls.member("forward"), Function)]
    inner = {name for cls in models for name in mentions(cls) if name != cls.node.name}
    names = [cls.node.name for cls in models if cls.node.name not in inner]
    if len(names) != 1:
        choice = f", such as {' or '.join(names)}" if names else ""
        raise UsageError(f"say with --entry which class or function gets the input{choice}")
    return names[0]


def _named_parameters(function: Function) -> list[ir.Parameter]:
    is_bound = function.owner is not None and function.binding != "staticmethod"
    return [p for p in function.node.parameters[is_bound:] if p.kind in ("positional", "keyword")]


def _matched(
    function: Function, parameters: list[ir.Parameter], inputs: Sequence[Input]
) -> list[tuple[ir.Parameter, Input]]:
    free = {parameter.name: parameter for parameter in parameters}
    pairs = []
    for described in sorted(inputs, key=lambda each: each.parameter is None):
        name = described.parameter or next(iter(free), "")
        if name not in free:
            problem = f"no free parameter `{name}`" if name else "fewer parameters than inputs"
            listed = ", ".join(parameter.name for parameter in parameters)
            raise UsageError(f"--input: `{function.node.name}({listed})` has {problem}")
        pairs.append((free.pop(name), described))
    return pairs


class _Filler:
    """A parameter gets the value given for its name, or its default, or stays a symbol."""

    def __init__(self, vm: Revealing, request: Request) -> None:
        self._vm = vm
        self._values = {**request.configuration, **request.values}
        self._building: set[Class] = set()
        self.used: set[str] = set()

    def build(self, cls: Class) -> Value:
        initialiser = cls.member("__init__")
        parameters = _named_parameters(initialiser) if isinstance(initialiser, Function) else []
        if cls.is_record:
            fields = (s for s in cls.node.body if isinstance(s, ir.Assign) and s.annotation)
            parameters = [
                ir.Parameter(
                    s.start,
                    s.end,
                    name=last_name(s.targets[0]),
                    kind="keyword",
                    annotation=s.annotation,
                    default=s.value,
                )
                for s in fields
            ]
        self._building.add(cls)
        arguments = Arguments((), self.fill(parameters))
        self._building.discard(cls)
        return self._vm.call(cls, arguments, Site(self._vm.source, cls.node, None))

    def fill(self, parameters: list[ir.Parameter]) -> dict[str, Value]:
        filled = {}
        for parameter in parameters:
            name = parameter.name
            is_section = isinstance(self._values.get(name), dict) and conventions.SETTINGS.fits(
                name
            )
            if name in self._values and not is_section:
                self.used.add(name)
                filled[name] = _literal(self._values[name])
            elif parameter.default is None:
                record = self._record_for(parameter)
                filled[name] = self.build(record) if record else self._unknown(name)
        return filled

    def _record_for(self, parameter: ir.Parameter) -> Class | None:
        """The dataclass that its annotation names or, for a `config`, the file's only such one."""
        vm = self._vm
        if parameter.annotation is not None:
            found = [vm.importer.global_name(vm.globals, last_name(parameter.annotation))]
        elif conventions.SETTINGS.fits(parameter.name):
            units = vm.defined.values()
            found = [unit for unit in units if conventions.SETTINGS.fits(unit.node.name)]
        else:
            return None
        records = [cls for cls in found if isinstance(cls, Class) and cls.is_record]
        return records[0] if len(records) == 1 and records[0] not in self._building else None

    def _unknown(self, name: str) -> Unknown:
        unknown = Unknown("a parameter that no `--arg` gives", name=name)
        unknown.if_integer = sizes.atom(name)
        if conventions.SETTINGS.fits(name):
            self.used.update(self._values)
            fields = {key: _literal(value) for key, value in self._values.items()}
            unknown.attributes = {
                slot: Cell(value) for key, value in fields.items() for slot in (key, f"[{key}]")
            }
        return unknown


def _literal(data: Any) -> Value:
    if isinstance(data, list | tuple):
        return Seq("list" if isinstance(data, list) else "tuple", tuple(map(_literal, data)))
    if isinstance(data, dict):
        return Dict({key: _literal(value) for key, value in data.items()})
    is_plain = data is None or isinstance(data, int | float | str)
    return Const(data) if is_plain else Unknown("a value that is no literal")
