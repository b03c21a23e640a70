"""The standard library's ways of passing values on: records, options, copies and iterators."""

from __future__ import annotations

from tensorlint.facts.arguments import Arguments
from tensorlint.facts.devices import device_of
from tensorlint.facts.evidence import Basis, Evidence
from tensorlint.facts.join import another, element_of, scalar_type
from tensorlint.facts.lineage import Site
from tensorlint.facts.objects import Instance, Partial
from tensorlint.facts.tensor import Tensor
from tensorlint.facts.values import (
    NONE,
    Const,
    Dict,
    External,
    OneOf,
    Scalar,
    Seq,
    Unknown,
    Value,
    current,
    tuple_of,
)
from tensorlint.library.containers import any_item
from tensorlint.library.machine import (
    Machine,
    Model,
    Native,
    first,
    methods,
    models,
    new_object,
    receiver,
)
from tensorlint.library.numbers import concatenated, key_of
from tensorlint.library.rows import unknown_result

_PARSER = "argparse.ArgumentParser"
_OPTIONS = "<options>"


@models("argparse.Namespace", "types.SimpleNamespace")
def _namespace(vm: Machine, arguments: Arguments, site: Site) -> Value:
    return new_object(vm, "", arguments.keywords)


@methods(_PARSER, "__init__")
def _build_parser(vm: Machine, arguments: Arguments, site: Site) -> Value:
    vm.heap.store(receiver(arguments), _OPTIONS, Instance(None))
    return NONE


@methods(_PARSER, "add_argument_group", "add_mutually_exclusive_group")
def _group(vm: Machine, arguments: Arguments, site: Site) -> Value:
    return receiver(arguments)


@methods(_PARSER, "add_argument")
def _add_argument(vm: Machine, arguments: Arguments, site: Site) -> Value:
    flags = [flag for flag in map(key_of, arguments.positional[1:]) if isinstance(flag, str)]
    name = key_of(arguments.keywords.get("dest", NONE))
    if name is None and flags:
        name = next((flag for flag in flags if flag.startswith("--")), flags[0]).lstrip("-")
    options, default = receiver(arguments).get(_OPTIONS), arguments.keywords.get("default")
    if isinstance(options, Instance) and isinstance(name, str) and default is not None:
        value = None if "nargs" in arguments.keywords else as_default(default, site)
        if value is not None:
            vm.heap.store(options, name.replace("-", "_"), value)
    return NONE


def as_default(value: Value, site: Site) -> Value | None:
    """What a default says of an option that the command line may override; None if nothing."""
    kind = scalar_type(value)
    if not isinstance(value, Const) or kind is None:
        return None
    device = device_of(value) if kind == "str" else None
    if kind in ("int", "float") or (device is not None and not device.is_cpu):
        return Const(value.value, Evidence(Basis.DEFAULT, f"the option is {value.value!r}", site))
    return None


@methods(_PARSER, "parse_args")
def _parse_args(vm: Machine, arguments: Arguments, site: Site) -> Value:
    return receiver(arguments).get(_OPTIONS) or Unknown("parsed options")


@methods(_PARSER, "parse_known_args")
def _parse_known_args(vm: Machine, arguments: Arguments, site: Site) -> Value:
    return tuple_of(_parse_args(vm, arguments, site), Seq("list", None, Scalar("str")))


@models("tyro.cli", "simple_parsing.parse", "pyrallis.parse")
def _parse_into_record(vm: Machine, arguments: Arguments, site: Site) -> Value:
    cls = first(arguments)
    if not getattr(cls, "is_record", False):
        return Unknown("parsed options")
    options = vm.call(cls, Arguments(), site)
    if isinstance(options, Instance):
        for name in list(options.slots):
            default = as_default(options.get(name) or NONE, site)
            vm.heap.store(options, name, default or Unknown("a parsed option", name=name))
    return options


@models("collections.namedtuple")
def _namedtuple(vm: Machine, arguments: Arguments, site: Site) -> Value:
    given = first(arguments.without_first(), "field_names")
    if isinstance(given, Const):
        fields = tuple(str(given.value).replace(",", " ").split())
    else:
        fields = tuple(str(key_of(item)) for item in vm.iterate(given, site).items or ())

    def build(vm: Machine, arguments: Arguments, site: Site) -> Value:
        rest = arguments.more_positional or Unknown("a field's default")
        items = (arguments.get(index, name) or another(rest) for index, name in enumerate(fields))
        return tuple_of(*items, fields=fields)

    return Native("collections.namedtuple", build) if fields else Unknown("a named tuple class")


@models("dataclasses.field")
def _field(vm: Machine, arguments: Arguments, site: Site) -> Value:
    factory = arguments.keywords.get("default_factory")
    if factory is not None:
        return vm.call(factory, Arguments(), site)
    return arguments.keywords.get("default") or Unknown("a field with no default")


@models("dataclasses.replace")
def _replace(vm: Machine, arguments: Arguments, site: Site) -> Value:
    record = first(arguments)
    if not isinstance(record, Instance) or arguments.more_keywords:
        return Unknown("a changed copy of an unknown record")
    copy = Instance(record.cls, record.library)
    for name, value in {**_fields(record), **arguments.keywords}.items():
        vm.heap.store(copy, name, value)
    return copy


@models("dataclasses.asdict", "builtins.vars")
def _as_dict(vm: Machine, arguments: Arguments, site: Site) -> Value:
    record = first(arguments)
    if isinstance(record, Instance) and record.cls is not None and record.cls.is_record:
        return Dict({**_fields(record)})  # type: ignore[dict-item]
    return Unknown("an object's attributes")


def _fields(record: Instance) -> dict[str, Value]:
    return {name: value for name in record.slots if (value := record.get(name)) is not None}


@models("collections.deque")
def _deque(vm: Machine, arguments: Arguments, site: Site) -> Value:
    items = vm.iterate(arguments.get(0) or Seq("list", ()), site)
    return Seq("list", () if items.items == () else None, element_of(items))


@models("collections.defaultdict")
def _defaultdict(vm: Machine, arguments: Arguments, site: Site) -> Value:
    factory = first(arguments)
    if isinstance(factory, External) and factory.name in ("builtins.float", "builtins.int"):
        return Dict({}, None, Const(0))
    return Dict({}, None, vm.call(factory, Arguments(), site))


@models("functools.partial")
def _partial(vm: Machine, arguments: Arguments, site: Site) -> Value:
    return Partial(first(arguments), arguments.without_first())


@models("functools.reduce")
def _reduce(vm: Machine, arguments: Arguments, site: Site) -> Value:
    items = vm.iterate(first(arguments.without_first()), site).items
    values = [*arguments.positional[2:], *map(current, items or ())]
    if items is None or not values:
        return unknown_result("a fold over unknown items", arguments.values(), site)
    total = values[0]
    for value in values[1:]:
        total = vm.call(first(arguments), Arguments((total, value)), site)
    return total


def _operator(symbol: str) -> Model:
    return lambda vm, arguments, site: vm.binary(
        symbol, first(arguments), first(arguments.without_first()), site
    )


for _name, _symbol in (("add", "+"), ("sub", "-"), ("mul", "*"), ("matmul", "@")):
    models(f"operator.{_name}")(_operator(_symbol))


@models("typing.cast")
def _cast(vm: Machine, arguments: Arguments, site: Site) -> Value:
    return first(arguments.without_first())


@models("itertools.chain")
def _chain(vm: Machine, arguments: Arguments, site: Site) -> Value:
    total = Seq("iterator", () if arguments.more_positional is None else None)
    for part in arguments.positional:
        total = concatenated(total, vm.iterate(part, site))
    return total


@models("itertools.cycle", "itertools.islice", "random.sample", "random.choices")
def _some_items(vm: Machine, arguments: Arguments, site: Site) -> Value:
    return Seq("list", None, element_of(vm.iterate(first(arguments), site)))


@models("itertools.count")
def _count(vm: Machine, arguments: Arguments, site: Site) -> Value:
    return Seq("iterator", None, Scalar("int"))


@models("itertools.product")
def _product(vm: Machine, arguments: Arguments, site: Site) -> Value:
    if arguments.keywords or arguments.more_positional is not None:
        return Seq("iterator", None)
    row = (any_item(vm.iterate(part, site)) for part in arguments.positional)
    return Seq("iterator", None, tuple_of(*row))


@models("random.shuffle")
def _shuffle(vm: Machine, arguments: Arguments, site: Site) -> Value:
    items = first(arguments)
    if isinstance(items, Seq):
        vm.heap.replace(items, Seq(items.type, None, element_of(items), items.length))
    return NONE


@models("tqdm.tqdm", "tqdm.auto.tqdm", "tqdm.notebook.tqdm", "tqdm.autonotebook.tqdm")
@models("rich.progress.track")
def _progress(vm: Machine, arguments: Arguments, site: Site) -> Value:
    return first(arguments, "iterable")


@models("copy.deepcopy", "copy.copy")
def _deepcopy(vm: Machine, arguments: Arguments, site: Site) -> Value:
    return _copied(vm, first(arguments), {})


def _copied(vm: Machine, value: Value, copies: dict[Value, Value]) -> Value:
    value = current(value)
    if value in copies:
        return copies[value]
    copies[value] = Unknown("a copy of something that contains itself")
    copy = value
    if isinstance(value, Tensor):
        copy = value.but(base=None, flipped=False)
    elif isinstance(value, OneOf):
        copy = OneOf(tuple(_copied(vm, option, copies) for option in value.options))
    elif isinstance(value, Seq):
        items = value.items and tuple(_copied(vm, item, copies) for item in value.items)
        element = value.element and _copied(vm, value.element, copies)
        copy = Seq(value.type, items, element, value.length, value.fields)
    elif isinstance(value, Dict):
        entries = {key: _copied(vm, entry, copies) for key, entry in value.entries.items()}
        copy = Dict(entries, value.rest and _copied(vm, value.rest, copies), value.factory)
    elif isinstance(value, Instance):
        copy = copies[value] = Instance(value.cls, value.library)
        copy.__dict__.update(value.__dict__, slots={}, unknowns={}, cell=None)
        for name in value.slots:
            if (held := value.get(name)) is not None:
                vm.heap.store(copy, name, _copied(vm, held, copies))
    elif isinstance(value, Unknown):
        copy = value.alike(value.name)
    copies[value] = copy
    return copy
