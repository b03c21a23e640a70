"""Making objects of the user's classes and of the library's."""

from __future__ import annotations

from tensorlint import ir
from tensorlint.events import Called, Constructed
from tensorlint.facts.arguments import Arguments
from tensorlint.facts.evidence import Basis, Evidence
from tensorlint.facts.join import another
from tensorlint.facts.lineage import Site
from tensorlint.facts.objects import Class, Function, Instance
from tensorlint.facts.options import as_option, option_evidence, usual
from tensorlint.facts.values import Const, Seq, Unknown, Value
from tensorlint.interpreter.objects import functions, unknown_code
from tensorlint.interpreter.state import State
from tensorlint.library import classes, weights
from tensorlint.library.configuration import mappings


def blank(cls: Class | None, library: str) -> Instance:
    instance = Instance(cls, library)
    instance.is_module = classes.MODULE in classes.ancestry(library)
    return instance


def instantiate(vm: State, cls: Class, arguments: Arguments, site: Site) -> Value:
    if "typing.NamedTuple" in cls.library_bases:
        fields = _field_values(vm, cls, arguments)
        return Seq("tuple", tuple(fields.values()), fields=tuple(fields))
    if cls.library_bases and mappings.is_attribute_dict(cls):
        return mappings.attribute_dict(vm, arguments, site)
    instance = blank(cls, classes.library_class(cls))
    initialiser = cls.member("__init__")
    if isinstance(initialiser, Function) and not cls.is_record:
        functions.invoke(vm, initialiser, arguments.with_first(instance), site)
        note_constructed(vm, instance, site)
    elif any(isinstance(entry, Class) and entry.is_record for entry in cls.mro):
        for name, value in _field_values(vm, cls, arguments).items():
            vm.heap.store(instance, name, value)
        if cls.member("__post_init__"):
            vm.call_method(instance, "__post_init__", Arguments(), site)
    elif (inherited := classes.method_of(instance.library, "__init__")) is not None:
        vm.call(inherited, arguments.with_first(instance), site)
    else:
        unknown_code.call_unknown(vm, "", arguments, site)
    if vm.context.entry is None and vm.context.branch is None:
        vm.script_objects[cls] = instance
    return instance


def note_constructed(vm: State, instance: Instance, site: Site) -> None:
    strays = weights.unregistered(instance) if instance.is_module else ()
    vm.events.append(Constructed(site, vm.context, instance, instance.is_initialised, strays))


def instantiate_library(vm: State, name: str, arguments: Arguments, site: Site) -> Value:
    instance = blank(None, name)
    initialiser = classes.method_of(name, "__init__")
    if classes.LAYER in classes.ancestry(name):
        arguments = _as_written(instance, arguments)
    if initialiser is not None:
        initialiser.model(vm, arguments.with_first(instance), site)
    if classes.LAYER not in classes.ancestry(name):
        vm.events.append(Called(site, vm.context, vm.modes, name, arguments, instance, True))
    return instance


def _as_written(layer: Instance, arguments: Arguments) -> Arguments:
    """A layer's flags are taken from a configuration file, and those that it omits are unset."""

    def written(value: Value) -> Value:
        known, evidence = usual(value), option_evidence(value)
        if known is None or known is value or not evidence or evidence.basis is Basis.DEFAULT:
            return value
        constant = Const(known.value)
        constant.likely = evidence
        return constant

    more = arguments.more_keywords
    if isinstance(more, Evidence):
        layer.assumed = more
    keywords = {name: written(value) for name, value in arguments.keywords.items()}
    return Arguments([*map(written, arguments.positional)], keywords, arguments[2], more is True)


def _field_values(vm: State, cls: Class, arguments: Arguments) -> dict[str, Value]:
    names = {
        target.id: None
        for entry in reversed(cls.mro)
        if isinstance(entry, Class)
        for statement in entry.node.body
        if isinstance(statement, ir.Assign) and statement.annotation is not None
        for target in statement.targets
        if isinstance(target, ir.Name)
    }
    values = {}
    for index, name in enumerate(names):
        value = arguments.get(index, name)
        if value is None and isinstance(unset := arguments.more_keywords, Evidence):
            value = (default := cls.member(name)) and as_option(default, unset, name)
        elif value is None and not arguments.more_keywords:
            more = arguments.more_positional
            value = cls.member(name) if more is None else another(more)
        values[name] = value or Unknown("a field that is not given in sight", name=name)
    return values
