"""The defaults of a command line: argparse's, and those of records that a parser fills."""

from __future__ import annotations

from tensorlint.facts.arguments import Arguments
from tensorlint.facts.evidence import Basis, Evidence
from tensorlint.facts.lineage import Site
from tensorlint.facts.objects import Class, Function, Instance
from tensorlint.facts.options import option_or_unknown, usual
from tensorlint.facts.values import (
    FALSE,
    NONE,
    TRUE,
    Const,
    External,
    Scalar,
    Seq,
    Unknown,
    Value,
    tuple_of,
)
from tensorlint.ir import Assign, Call, Constant, Expr, Name, Parameter
from tensorlint.library.machine import Machine, first, methods, models, new_object, receiver
from tensorlint.library.numbers import key_of
from tensorlint.mentions import dotted_name

PARSER = "argparse.ArgumentParser"
_RECORD_PARSER = "transformers.HfArgumentParser"
_OPTIONS = "<options>"
_IMPLIED = {"store_true": FALSE, "store_false": TRUE}
_KEEPS_DEFAULT = ("builtins.int", "builtins.float", "builtins.str", "pathlib.Path")
_CLICK_CONVERTS = ("callback", "multiple", "nargs")
_DEEPEST = 4


@models("argparse.Namespace", "types.SimpleNamespace")
def _namespace(vm: Machine, arguments: Arguments, site: Site) -> Value:
    return new_object(vm, "", arguments.keywords)


@methods(PARSER, "__init__")
def _build_parser(vm: Machine, arguments: Arguments, site: Site) -> Value:
    options = Instance(None)
    for parent in getattr(arguments.keywords.get("parents"), "items", None) or ():
        inherited = parent.get(_OPTIONS) if isinstance(parent, Instance) else None
        for name in inherited.slots if isinstance(inherited, Instance) else ():
            vm.heap.store(options, name, vm.attribute(inherited or NONE, name, site))
    vm.heap.store(receiver(arguments), _OPTIONS, options)
    return NONE


@methods(PARSER, "add_argument_group", "add_mutually_exclusive_group")
def _group(vm: Machine, arguments: Arguments, site: Site) -> Value:
    return receiver(arguments)


@methods(PARSER, "add_argument")
def _add_argument(vm: Machine, arguments: Arguments, site: Site) -> Value:
    keywords = arguments.keywords
    flags = [flag for flag in map(key_of, arguments.positional[1:]) if isinstance(flag, str)]
    name = key_of(keywords.get("dest", NONE))
    if name is None and flags:
        name = next((flag for flag in flags if flag.startswith("--")), flags[0]).lstrip("-")
    implied = _IMPLIED.get(str(key_of(keywords.get("action", NONE))))
    implied = implied or (NONE if flags and flags[0].startswith("-") else None)
    default, convert = keywords.get("default", implied), keywords.get("type")
    is_required = getattr(keywords.get("required"), "value", False)
    is_repeat = "default" not in keywords and _has_option(receiver(arguments), name)
    if isinstance(name, str) and default is not None and not is_required and not is_repeat:
        # Only a default that is a string goes through `type`.
        if convert is not None and isinstance(getattr(usual(default), "value", None), str):
            kind = convert.name if isinstance(convert, External) else ""
            if kind not in _KEEPS_DEFAULT:
                return NONE
            default = vm.call(convert, Arguments((default,)), site)
        _set_default(vm, receiver(arguments), name.replace("-", "_"), default, site)
    return NONE


def _has_option(parser: Instance, name: object) -> bool:
    options = parser.get(_OPTIONS)
    return isinstance(options, Instance) and options.get(str(name).replace("-", "_")) is not None


@methods(PARSER, "set_defaults")
def _set_defaults(vm: Machine, arguments: Arguments, site: Site) -> Value:
    parser = receiver(arguments)
    if arguments.more_keywords is True:
        vm.heap.store(parser, _OPTIONS, Instance(None))
    for name, default in arguments.keywords.items():
        _set_default(vm, parser, name, default, site)
    return NONE


def _set_default(vm: Machine, parser: Instance, name: str, default: Value, site: Site) -> None:
    if isinstance(options := parser.get(_OPTIONS), Instance):
        vm.heap.store(options, name, _as_default(default, name, site))


def _as_default(value: Value, name: str, site: Site) -> Value:
    known = usual(value)
    shown = "left at its default" if known is None else f"{known.value!r:.80}"
    return option_or_unknown(value, Evidence(Basis.DEFAULT, f"`{name}` is {shown}", site), name)


@methods(PARSER, "parse_args", "parse_intermixed_args")
def _parse_args(vm: Machine, arguments: Arguments, site: Site) -> Value:
    given = arguments.get(1, "args")
    is_spelled = isinstance(given, Seq) and bool(given.items)
    options = None if is_spelled else receiver(arguments).get(_OPTIONS)
    return options or Unknown("parsed options")


@methods(PARSER, "parse_known_args")
def _parse_known_args(vm: Machine, arguments: Arguments, site: Site) -> Value:
    return tuple_of(_parse_args(vm, arguments, site), Seq("list", None, Scalar("str")))


def parameter_default(function: Function, parameter: Parameter) -> Value | None:
    """For a function that no call leads to: click's default, or that of a configuration's path."""
    for decorator in function.node.decorators:
        if isinstance(decorator, Call) and dotted_name(decorator.func) == "click.option":
            flags = [str(getattr(flag, "value", "")) for flag in decorator.args]
            given = {keyword.name: keyword.value for keyword in decorator.keywords}
            default = given.get("default")
            is_plain = isinstance(default, Constant) and given.keys().isdisjoint(_CLICK_CONVERTS)
            if is_plain and parameter.name in (f.lstrip("-").replace("-", "_") for f in flags):
                return _literal_default(default, parameter.name, function)
    is_path = str(getattr(parameter.default, "value", "")).endswith((".yaml", ".yml", ".json"))
    return _literal_default(parameter.default, parameter.name, function) if is_path else None


def _literal_default(node: Expr | None, name: str, function: Function) -> Value | None:
    if not isinstance(node, Constant):
        return None
    return _as_default(Const(node.value), name, Site(function.scope.source, node, None))


@models("tyro.cli", "simple_parsing.parse", "pyrallis.parse", "draccus.parse")
def _parse_into_record(vm: Machine, arguments: Arguments, site: Site) -> Value:
    cls = first(arguments, "config_class")
    if not isinstance(cls, Class) or not cls.is_record:
        return Unknown("parsed options")
    return _with_defaults(vm, vm.call(cls, Arguments(), site), site, 0)


def _with_defaults(vm: Machine, record: Value, site: Site, depth: int) -> Value:
    if isinstance(record, Instance) and record.cls is not None:
        for name in list(record.slots):
            value = record.get(name) or NONE
            if (
                isinstance(value, Instance)
                and value.cls
                and value.cls.is_record
                and depth < _DEEPEST
            ):
                _with_defaults(vm, value, site, depth + 1)
            else:
                place = _field_site(record.cls, name) or site
                vm.heap.store(record, name, _as_default(value, name, place))
    return record


def _field_site(cls: Class, name: str) -> Site | None:
    for entry in cls.mro:
        for node in entry.node.body if isinstance(entry, Class) else ():
            target = node.targets[0] if isinstance(node, Assign) else None
            if isinstance(target, Name) and target.id == name and isinstance(entry, Class):
                return Site(entry.members.source, node, None)
    return None


@methods(_RECORD_PARSER, "__init__")
def _build_record_parser(vm: Machine, arguments: Arguments, site: Site) -> Value:
    types = first(arguments.without_first(), "dataclass_types")
    listed = types if isinstance(types, Seq) else tuple_of(types)
    vm.heap.store(receiver(arguments), _OPTIONS, listed)
    return NONE


@methods(_RECORD_PARSER, "parse_args_into_dataclasses")
def _parse_into_records(vm: Machine, arguments: Arguments, site: Site) -> Value:
    types = getattr(receiver(arguments).get(_OPTIONS), "items", None)
    if types is None or len(arguments.values()) > 1:
        return Unknown("parsed options")
    return tuple_of(*(_parse_into_record(vm, Arguments((cls,)), site) for cls in types))
