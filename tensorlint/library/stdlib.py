"""The standard library's ways of passing values on: records, options, copies and iterators."""

from __future__ import annotations

from tensorlint.facts.arguments import Arguments
from tensorlint.facts.join import another, element_of
from tensorlint.facts.lineage import Site
from tensorlint.facts.objects import Instance, Partial
from tensorlint.facts.options import Absent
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
from tensorlint.library.configuration.mappings import variables_of
from tensorlint.library.containers import any_item
from tensorlint.library.machine import (
    Machine,
    Model,
    Native,
    first,
    models,
)
from tensorlint.library.numbers import concatenated, key_of
from tensorlint.library.rows import unknown_result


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


@models("dataclasses.field", "pydantic.Field")
def _field(vm: Machine, arguments: Arguments, site: Site) -> Value:
    factory = arguments.keywords.get("default_factory")
    if factory is not None:
        return vm.call(factory, Arguments(), site)
    default = arguments.get(0, "default")
    is_given = default is not None and key_of(default) is not ...
    return default if default and is_given else Unknown("a field with no default")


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
    if isinstance(record, Instance) and record.cls is None and not record.library:
        return variables_of(vm, record, site)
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
    elif isinstance(value, Unknown) and value.usually is None and type(value) is not Absent:
        copy = value.alike(value.name)
    copies[value] = copy
    return copy
