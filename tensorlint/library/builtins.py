"""Python's built-in functions."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from tensorlint import ir
from tensorlint.events import Configured
from tensorlint.facts import shapes, sizes
from tensorlint.facts.arguments import Arguments
from tensorlint.facts.join import element_of, join, join_all, scalar_type
from tensorlint.facts.lineage import Cut, Origin, Site
from tensorlint.facts.objects import Instance
from tensorlint.facts.options import absent_of, is_single_option, option_evidence, usual
from tensorlint.facts.sizes import Size
from tensorlint.facts.tensor import Kind, Tensor, latent_tensor
from tensorlint.facts.values import (
    NONE,
    Const,
    Dict,
    External,
    Rank,
    Scalar,
    Seq,
    ShapeValue,
    SliceValue,
    Unknown,
    Value,
    current,
    evidence_among,
    integer,
    tuple_of,
)
from tensorlint.library.classes import LAYER, ancestry
from tensorlint.library.configuration import texts
from tensorlint.library.configuration.lookups import Member
from tensorlint.library.containers import any_item, make_dict
from tensorlint.library.machine import MODELS, Machine, Model, first, models
from tensorlint.library.numbers import key_of, size_of, truth
from tensorlint.ops.call import as_size

_LONGEST_EXACT_RANGE = 8
_DEEPEST_CONFIGURED_STACK = 16


@models("builtins.len")
def length(vm: Machine, arguments: Arguments, site: Site) -> Value:
    value = first(arguments)
    if isinstance(value, Unknown):
        value = latent_tensor(value)
    if isinstance(value, Tensor):
        size = shapes.size_at(value.shape, 0)
        return Scalar("int") if size is None else integer(size, value)
    if isinstance(value, ShapeValue):
        rank = shapes.rank(value.shape)
        if rank is not None:
            return Const(rank)
        return Scalar("int") if value.of is None else Rank(value.of)
    if isinstance(value, Seq) and value.length is not None and value.type != "set":
        return integer(value.length)
    if isinstance(value, Dict) and value.rest is None:
        return Const(len(value.entries))
    if isinstance(value, Const) and isinstance(value.value, str):
        return Const(len(value.value))
    if isinstance(value, Instance):
        counted = vm.call_method(value, "__len__", Arguments(), site)
        if scalar_type(counted) == "int":
            return counted
    return Scalar("int")


@models("builtins.range", "tqdm.trange", "tqdm.auto.trange")
def _range(vm: Machine, arguments: Arguments, site: Site) -> Value:
    limits = [_limit(vm, value, site) for value in arguments.positional]
    numbers = [limit for limit in limits if isinstance(limit, int) and abs(limit) < 2**60]
    if 1 <= len(numbers) == len(limits) <= 3 and numbers[2:] != [0]:
        steps = range(*numbers)
        is_stack = _is_in_model(vm) and any(map(option_evidence, arguments.positional))
        if len(steps) <= (_DEEPEST_CONFIGURED_STACK if is_stack else _LONGEST_EXACT_RANGE):
            return Seq("iterator", tuple(map(Const, steps)))
        return Seq("iterator", None, _counter(steps.start), len(steps))
    start = limits[0] if len(limits) > 1 else 0
    return Seq("iterator", None, _counter(start), limits[0] if len(limits) == 1 else None)


def _counter(start: Size | None) -> Scalar:
    """Unlike a size, it may be 0."""
    return Scalar("int", sizes.perhaps_zero() if start == 0 else None)


def _limit(vm: Machine, value: Value, site: Site) -> Size | None:
    """An option's count of layers is taken as written. A count of epochs is not."""
    if (evidence := option_evidence(value)) and site.caller and _is_in_model(vm):
        if isinstance(value, Const) and type(value.value) is int:
            vm.events.append(Configured(site.caller, vm.context, evidence))
            return value.value
    return size_of(value)


def _is_in_model(vm: Machine) -> bool:
    function = vm.context.function
    return bool(function and (vm.context.module is not None or function.node.name == "__init__"))


@models("builtins.enumerate")
def _enumerate(vm: Machine, arguments: Arguments, site: Site) -> Value:
    items = vm.iterate(first(arguments), site)
    start = size_of(arguments.get(1, "start") or Const(0))
    if items.items is not None and isinstance(start, int):
        pairs = (tuple_of(Const(at), item) for at, item in enumerate(items.items, start))
        return Seq("iterator", tuple(pairs))
    return Seq("iterator", None, tuple_of(_counter(start), any_item(items)), items.length)


def _count_of_rows(vm: Machine, call: Site) -> Size | None:
    match getattr(call.node, "args", ()):
        case (ir.Starred() as spread,) if isinstance(spread.value, ir.Name):
            rows = current(vm.variable(spread.value.id) or NONE)
            return rows.length if isinstance(rows, Seq) else None
    return None


@models("builtins.zip")
def zip_(vm: Machine, arguments: Arguments, site: Site) -> Value:
    if arguments.more_positional is not None:
        # `zip(*rows)` turns rows of fields into fields of rows.
        fields = vm.iterate(arguments.more_positional, site).items
        if fields is None or arguments.positional:
            return Seq("iterator", None, Seq("tuple", None))
        count = _count_of_rows(vm, site) or sizes.fresh()
        return Seq("iterator", tuple(Seq("tuple", None, field, count) for field in fields))
    columns = [vm.iterate(value, site) for value in arguments.positional]
    exact = [column.items for column in columns if column.items is not None]
    if len(exact) == len(columns):
        return Seq("iterator", tuple(tuple_of(*row) for row in zip(*exact, strict=False)))
    lengths = {column.length for column in columns}
    row = tuple_of(*map(any_item, columns))
    return Seq("iterator", None, row, lengths.pop() if len(lengths) == 1 else None)


@models("builtins.map")
def _map(vm: Machine, arguments: Arguments, site: Site) -> Value:
    rows = vm.iterate(zip_(vm, arguments.without_first(), site), site)

    def mapped(row: Value) -> Value:
        items = row.items if isinstance(row, Seq) else None
        return vm.call(first(arguments), Arguments([current(item) for item in items or ()]), site)

    if rows.items is not None and len(rows.items) <= _LONGEST_EXACT_RANGE:
        return Seq("iterator", tuple(map(mapped, rows.items)))
    return Seq("iterator", None, mapped(any_item(rows)), rows.length)


@models("builtins.filter", "itertools.takewhile", "itertools.dropwhile")
def _filter(vm: Machine, arguments: Arguments, site: Site) -> Value:
    return Seq("iterator", None, element_of(vm.iterate(first(arguments.without_first()), site)))


def _collector(type: Any) -> Model:
    def collect(vm: Machine, arguments: Arguments, site: Site) -> Value:
        if not arguments.positional:
            return Seq(type, ())
        given = first(arguments)
        if isinstance(given, ShapeValue) and shapes.rank(given.shape) is None:
            return ShapeValue(given.shape)
        items = vm.iterate(given, site)
        if type == "set":
            return Seq(type, None, element_of(items))
        return Seq(type, items.items, items.element, items.length)

    return collect


MODELS.update({f"builtins.{name}": _collector(name) for name in ("list", "tuple", "set")})
MODELS["builtins.frozenset"] = MODELS["builtins.set"]
models("builtins.dict", "collections.OrderedDict")(make_dict)


@models("builtins.iter")
def _iter(vm: Machine, arguments: Arguments, site: Site) -> Value:
    items = vm.iterate(first(arguments), site)
    return Seq("iterator", None, element_of(items))


@models("builtins.next", "random.choice")
def _next(vm: Machine, arguments: Arguments, site: Site) -> Value:
    item, default = any_item(vm.iterate(first(arguments), site)), arguments.get(1)
    return item if default is None else join(item, default)


@models("builtins.reversed")
def _reversed(vm: Machine, arguments: Arguments, site: Site) -> Value:
    items = vm.iterate(first(arguments), site)
    return Seq("iterator", items.items and items.items[::-1], items.element, items.length)


@models("builtins.sorted")
def _sorted(vm: Machine, arguments: Arguments, site: Site) -> Value:
    items = vm.iterate(first(arguments), site)
    return Seq("list", None, element_of(items), items.length)


@models("builtins.sum")
def _sum(vm: Machine, arguments: Arguments, site: Site) -> Value:
    items = vm.iterate(first(arguments), site)
    total = arguments.get(1, "start") or Const(0)
    terms = items.items
    if terms is None or len(terms) > 2 * _LONGEST_EXACT_RANGE:
        total = join(total, Scalar("int")) if isinstance(total, Const) else total
        terms = (any_item(items),)
    for term in terms:
        total = vm.binary("+", total, current(term), site)
    return total


def _extreme(choose: Callable[..., Any]) -> Model:
    def model(vm: Machine, arguments: Arguments, site: Site) -> Value:
        given = Seq("tuple", tuple(arguments.positional))
        if len(arguments.positional) == 1:
            given = vm.iterate(first(arguments), site)
        items = [current(item) for item in given.items or ()]
        numbers = [
            item
            for item in items
            if isinstance(item, Const) and isinstance(item.value, int | float)
        ]
        if items and len(numbers) == len(items) and not arguments.keywords:
            return Const(choose(n.value for n in numbers), evidence_among(numbers))
        chosen = join_all(items) if items else any_item(given)

        def formula() -> sizes.Formula:
            return choose.__name__, as_size(items[0]), as_size(items[1])

        is_pair = len(items) == 2 and not arguments.keywords
        if scalar_type(chosen or NONE) == "int":
            return Scalar("int", sizes.standing_for(formula) if is_pair else None)
        if is_pair and type(chosen) is Unknown and chosen not in items:
            chosen.formula = formula
        return chosen or Unknown("the extreme of nothing")

    return model


MODELS.update({"builtins.max": _extreme(max), "builtins.min": _extreme(min)})


def _conversion(name: Any, convert: Callable[[Any], Any]) -> Model:
    def model(vm: Machine, arguments: Arguments, site: Site) -> Value:
        value = first(arguments)
        if isinstance(value, Const) and len(arguments.positional) == 1:
            try:
                return Const(convert(value.value), value.assumed)
            except (TypeError, ValueError, OverflowError):
                return Scalar(name)
        result = Scalar(name, size_of(value) if name == "int" else None)
        if value.origin is not None:
            is_torch = isinstance(value, Tensor) and value.kind is Kind.TORCH
            cut = Cut.LEFT_TORCH if is_torch else None
            result.origin = Origin(
                "item", f"builtins.{name}", site, (value,), {"input": value}, cut
            )
        return result

    return model


MODELS.update(
    {"builtins.int": _conversion("int", int), "builtins.float": _conversion("float", float)}
)


@models("builtins.str")
def _str(vm: Machine, arguments: Arguments, site: Site) -> Value:
    key = key_of(first(arguments))
    return (
        texts.computed(Scalar("str"), str, [first(arguments)]) if key is None else Const(str(key))
    )


@models("builtins.bool")
def _bool(vm: Machine, arguments: Arguments, site: Site) -> Value:
    value = first(arguments)
    outcome = truth(value)
    return Scalar("bool") if outcome is None else Const(outcome, evidence_among([value]))


@models("builtins.abs")
def _abs(vm: Machine, arguments: Arguments, site: Site) -> Value:
    value = first(arguments)
    if isinstance(value, Tensor):
        if value.kind is Kind.NUMPY:
            return vm.call(External("numpy.abs"), arguments, site)
        return vm.call_method(value, "abs", Arguments(), site)
    if isinstance(value, Const) and isinstance(value.value, int | float):
        return Const(abs(value.value), value.assumed)
    return Scalar(value.type) if isinstance(value, Scalar) else Unknown("`abs` of an unknown")


@models("builtins.round")
def _round(vm: Machine, arguments: Arguments, site: Site) -> Value:
    if len(arguments.positional) > 1 or arguments.keywords:
        return Scalar("float") if scalar_type(first(arguments)) else Unknown("a rounded value")
    if isinstance(first(arguments), Const):
        return _conversion("int", round)(vm, arguments, site)
    return Scalar("int")


@models("builtins.pow")
def _pow(vm: Machine, arguments: Arguments, site: Site) -> Value:
    return vm.binary("**", first(arguments), first(arguments.without_first()), site)


@models("builtins.slice")
def _slice(vm: Machine, arguments: Arguments, site: Site) -> Value:
    parts = list(arguments.positional)
    if not 1 <= len(parts) <= 3:
        return Unknown("a slice")
    return SliceValue(*([NONE, *parts, NONE] if len(parts) == 1 else [*parts, NONE])[:3])


@models("builtins.setattr")
def _setattr(vm: Machine, arguments: Arguments, site: Site) -> Value:
    if len(arguments.positional) == 3:
        holder, name, value = arguments.positional
        key = key_of(name)
        if isinstance(value, Member) and value.holder is holder and value.key is name:
            return NONE  # `setattr(net, part, torch.compile(getattr(net, part)))`
        if isinstance(key, str):
            vm.set_attribute(holder, key, value, site)
        elif isinstance(holder, Instance):
            if getattr(vm.context.function, "owner", None) is None:
                for known in list(holder.slots):  # outside its class, this replaces something
                    vm.heap.store(holder, known, Unknown("perhaps replaced by `setattr`"))
            vm.heap.store(holder, f"<unnamed {len(holder.slots)}>", value)
    return NONE


@models("builtins.type")
def _type(vm: Machine, arguments: Arguments, site: Site) -> Value:
    value = first(arguments)
    if absent_of(value):
        return External("builtins.dict")
    if is_single_option(value) and (kind := scalar_type(usual(value) or NONE)):
        return External(f"builtins.{kind}")
    if isinstance(value, Tensor) and not value.is_parameter and not value.is_in_doubt:
        if value.kind is Kind.TORCH or (
            value.kind is Kind.NUMPY and shapes.least_rank(value.shape)
        ):
            return External(value.kind.value)
    if isinstance(value, Instance) and value.cls is None and LAYER in ancestry(value.library):
        return External(value.library)
    return value.cls if isinstance(value, Instance) and value.cls else Unknown("a type")


def _returning(type: Any) -> Model:
    return lambda vm, arguments, site: Scalar(type)


for _type_name, _names in (
    ("bool", "builtins.callable builtins.any builtins.all"),
    ("int", "builtins.ord builtins.id builtins.hash random.randrange"),
    ("str", "builtins.repr builtins.chr builtins.format builtins.input"),
    ("float", "random.random random.uniform random.gauss time.time time.perf_counter"),
):
    models(*_names.split())(_returning(_type_name))


@models("os.path.join")
def _join_paths(vm: Machine, arguments: Arguments, site: Site) -> Value:
    return texts.of_call(Scalar("str"), "os.path.join", arguments)


@models("random.randint")
def _random_integer(vm: Machine, arguments: Arguments, site: Site) -> Value:
    drawn, ends = Scalar("int"), [key_of(end) for end in arguments.positional]
    if len(ends) == 2 and isinstance(ends[0], int) and isinstance(ends[1], int):
        drawn.limits = ends[0], ends[1]
    return drawn


@models("builtins.print", "builtins.object.__init__", "random.seed", "torch.manual_seed")
def harmless(vm: Machine, arguments: Arguments, site: Site) -> Value:
    return NONE
