"""Lists, tuples, dicts and strings: indexing and methods."""

from __future__ import annotations

from collections.abc import Iterable

from tensorlint.events import Accumulated
from tensorlint.facts import shapes
from tensorlint.facts.arguments import Arguments
from tensorlint.facts.join import another, element_of, join, join_all
from tensorlint.facts.lineage import Site
from tensorlint.facts.options import (
    Absent,
    absent_of,
    as_option,
    is_data,
    option_evidence,
    option_or_unknown,
    usual,
)
from tensorlint.facts.shapes import Gap
from tensorlint.facts.tensor import Tensor
from tensorlint.facts.values import (
    NONE,
    Const,
    Dict,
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
from tensorlint.library.configuration import mappings, texts
from tensorlint.library.machine import Machine, last, methods
from tensorlint.library.numbers import MOST_ITEMS, concatenated, key_of
from tensorlint.library.rows import traced_values

_ABSENT = "an item that may not be there"


def any_item(sequence: Seq) -> Value:
    return element_of(sequence) or Unknown(_ABSENT)


def any_value(mapping: Dict) -> Value:
    rest = () if mapping.rest is None else (mapping.rest,)
    return join_all((*mapping.entries.values(), *rest)) or Unknown(_ABSENT)


def literal_slice(index: SliceValue) -> slice | None:
    parts = [current(part) for part in (index.lower, index.upper, index.step)]
    values = [
        part.value
        for part in parts
        if isinstance(part, Const) and isinstance(part.value, int | None) and not part.assumed
    ]
    return slice(*values) if len(values) == 3 and values[2] != 0 else None


def _position(sequence: Seq, index: Value) -> int | None:
    at = key_of(index)
    if sequence.items is not None and isinstance(at, int):
        return at if -len(sequence.items) <= at < len(sequence.items) else None
    return None


def sequence_item(sequence: Seq, index: Value) -> Value:
    if isinstance(index, SliceValue):
        part = literal_slice(index)
        if part is not None and sequence.items is not None:
            return Seq(sequence.type, sequence.items[part])
        return Seq(sequence.type, None, element_of(sequence))
    at = _position(sequence, index)
    if at is not None and sequence.items is not None:
        return current(sequence.items[at])
    if sequence.written is not None and sequence.written[0] is index:
        return current(sequence.written[1])
    item = _one_of(any_item(sequence), sequence.items or ())
    # A tensor keeps its identity, so that a write through the item reaches the list; but with an
    # unknown rank, its sizes would then be taken for those of every other item.
    # Nor is `levels[i - 1]` the size of `levels[i]`.
    is_offset = isinstance(index, Scalar) and len(getattr(index.size, "terms", ())) > 1
    is_offset = is_offset or (isinstance(index, Const) and index.value not in (0, -1))
    is_kept = isinstance(item, Tensor) and item.rank is not None and not is_offset
    return item if is_kept else another(item)


def _one_of(joined: Value, options: Iterable[Value]) -> Value:
    if isinstance(joined, Seq) and joined.cell is None:
        lists = tuple(each for each in map(current, options) if isinstance(each, Seq))
        if len(lists) > 1 and joined not in lists:
            joined.stands_for = lists
    return joined


def with_item(sequence: Seq, index: Value, value: Value) -> Seq:
    at = _position(sequence, index)
    if at is not None and sequence.items is not None:
        items = list(sequence.items)
        items[at] = value
        return Seq(sequence.type, tuple(items))
    if isinstance(index, SliceValue):
        return Seq(sequence.type, None)
    changed = Seq(sequence.type, None, join(any_item(sequence), value), sequence.length)
    changed.written = index, value
    return changed


def shape_item(shape: ShapeValue, index: Value) -> Value:
    if not isinstance(index, SliceValue):
        at = key_of(index)
        size = shapes.size_at(shape.shape, at) if isinstance(at, int) else None
        return Scalar("int") if size is None else integer(size, shape.of)
    sliced = _shape_slice(shape, literal_slice(index))
    sliced.is_tuple = shape.is_tuple
    return sliced


def _shape_slice(shape: ShapeValue, part: slice | None) -> ShapeValue:
    if part is None:
        return ShapeValue(shapes.unknown())
    if shapes.rank(shape.shape) is not None:
        return ShapeValue(shape.shape[part])
    start, stop = part.start or 0, part.stop
    if part.step is not None:
        return ShapeValue(shapes.unknown())
    if (start < 0 and (stop is None or stop < 0)) or (
        start >= 0 and stop is not None and stop >= 0
    ):
        found = [shapes.size_at(shape.shape, at) for at in range(start, stop or 0)[:MOST_ITEMS]]
        return ShapeValue(tuple(size for size in found if size is not None))
    if start and stop:
        return ShapeValue(shapes.unknown())
    exposed = shapes.expose(shape.shape, None, [start - 1] if start else [stop] if stop else [])
    return ShapeValue(shapes.unknown() if exposed is None else exposed[0][part])


def forget_sizes(vm: Machine, sizes_list: ShapeValue) -> None:
    """`list(x.shape)` of unknown length stays a shape only until it is changed."""
    vm.heap.replace(sizes_list, ShapeValue(shapes.unknown()))


def shape_items(shape: ShapeValue) -> Seq:
    if any(isinstance(axis, Gap) for axis in shape.shape):
        return Seq("tuple", None, Scalar("int"))
    return Seq("tuple", tuple(integer(shapes.extent(axis), shape.of) for axis in shape.shape))


def dict_item(mapping: Dict, index: Value) -> Value:
    key = key_of(index)
    if key in mapping.entries:
        return current(mapping.entries[key])
    if (
        mapping.factory is not None
        and mapping.rest is None
        and (key is not None or not mapping.entries)
    ):
        return mapping.factory
    if key is None:
        return _chosen_item(mapping, index) or _one_of(any_value(mapping), mapping.entries.values())
    if isinstance(mapping.rest, Unknown):
        return mapping.rest.alike(str(key))
    return Unknown(_ABSENT, name=str(key)) if mapping.rest is None else current(mapping.rest)


def _chosen_item(mapping: Dict, index: Value) -> Value | None:
    key, evidence = usual(index), option_evidence(index)
    if key is None or evidence is None or key.value not in mapping.entries:
        return None
    entry = mapping.entries[key.value]
    return as_option(entry, evidence) if is_data(entry) or absent_of(mapping) else None


def with_entry(mapping: Dict, index: Value, value: Value) -> Dict:
    key = key_of(index)
    if len(mapping.entries) >= MOST_ITEMS and not absent_of(mapping):
        return Dict({}, Unknown("an entry of a large table"), mapping.factory)
    if key is not None:
        return Dict({**mapping.entries, key: value}, mapping.rest, mapping.factory)
    entries = {
        name: _perhaps_replaced(current(old), value) for name, old in mapping.entries.items()
    }
    rest = value if mapping.rest is None else join(current(mapping.rest), value)
    return Dict(entries, rest, mapping.factory)


def _perhaps_replaced(old: Value, value: Value) -> Value:
    """An unknown key is most often a new one, so the entry loses facts but keeps its history."""
    joined = join(old, value)
    if old.origin is not None and joined is not old and joined is not value:
        joined.origin = old.origin
    return joined


def dict_keys(mapping: Dict) -> Seq:
    if mapping.rest is not None and not absent_of(mapping):
        return Seq("iterator", None, Unknown("a key"))
    return _listing(mapping, (Const(key) for key in mapping.entries))  # type: ignore[arg-type]


def _listing(mapping: Dict, items: Iterable[Value]) -> Seq:
    listing = Seq("iterator", tuple(items))
    listing.lists_options = absent_of(mapping) is not None
    return listing


def merged(mapping: Dict, other: Value) -> Dict:
    if not isinstance(other, Dict):
        return Dict({}, Unknown("merged with an unknown mapping"), mapping.factory)
    if absent := absent_of(other):
        rest = mapping.rest or Absent(absent.evidence)
        return Dict({**mapping.entries, **other.entries}, rest, mapping.factory)
    if other.rest is not None:
        mapping = with_entry(mapping, Unknown("a key"), current(other.rest))
    return Dict({**mapping.entries, **other.entries}, mapping.rest, mapping.factory)


def _sequence(arguments: Arguments) -> Seq:
    receiver = arguments.get(0)
    return receiver if isinstance(receiver, Seq) else Seq("list", None)


def _mapping(arguments: Arguments) -> Dict:
    receiver = arguments.get(0)
    return receiver if isinstance(receiver, Dict) else Dict({}, Unknown(_ABSENT))


def _argument(arguments: Arguments, index: int) -> Value:
    return arguments.get(index) or Unknown("an argument that is not given")


def extend(vm: Machine, before: Seq, more: Seq, site: Site) -> Value:
    after = vm.heap.replace(before, concatenated(before, more))
    for member in map(current, before.stands_for):
        if isinstance(member, Seq):
            vm.heap.replace(member, Seq(member.type, None, element_of(concatenated(member, more))))
    added = element_of(more)
    if added is not None and (added.origin is not None or traced_values([added])):
        vm.events.append(Accumulated(site, vm.context, added, before, after))
    return after


@methods("builtins.list", "append")
def _append(vm: Machine, arguments: Arguments, site: Site) -> Value:
    extend(vm, _sequence(arguments), Seq("list", (_argument(arguments, 1),)), site)
    return NONE


@methods("builtins.list", "extend")
def _extend(vm: Machine, arguments: Arguments, site: Site) -> Value:
    extend(vm, _sequence(arguments), vm.iterate(_argument(arguments, 1), site), site)
    return NONE


@methods("builtins.list", "insert", "appendleft", "add")
def _insert(vm: Machine, arguments: Arguments, site: Site) -> Value:
    before, value = _sequence(arguments), last(arguments)
    at = key_of(_argument(arguments, 1)) if len(arguments.positional) == 3 else None
    if isinstance(at, int) and before.items is not None:
        after = Seq(before.type, (*before.items[:at], value, *before.items[at:]))
    else:
        after = Seq(before.type, None, element_of(concatenated(before, tuple_of(value))))
    vm.heap.replace(before, after)
    return NONE


@methods("builtins.list", "pop")
def _pop(vm: Machine, arguments: Arguments, site: Site) -> Value:
    before = _sequence(arguments)
    at = _position(before, arguments.get(1) or Const(-1))
    if at is None or before.items is None or before.type == "set":
        return _disorder(vm, arguments, site)
    items = list(before.items)
    taken = items.pop(at)
    vm.heap.replace(before, Seq(before.type, tuple(items)))
    return current(taken)


@methods("builtins.list", "popleft", "remove", "sort", "reverse", "discard", "rotate")
def _disorder(vm: Machine, arguments: Arguments, site: Site) -> Value:
    before = _sequence(arguments)
    vm.heap.replace(before, Seq(before.type, None, element_of(before)))
    return another(any_item(before))


@methods("builtins.list", "clear")
def _clear(vm: Machine, arguments: Arguments, site: Site) -> Value:
    before = _sequence(arguments)
    vm.heap.replace(before, Seq(before.type, ()))
    return NONE


@methods("builtins.list", "copy")
def _copy_list(vm: Machine, arguments: Arguments, site: Site) -> Value:
    before = _sequence(arguments)
    return Seq(before.type, before.items, before.element, before.length)


@methods("builtins.list", "index", "count")
def _count(vm: Machine, arguments: Arguments, site: Site) -> Value:
    return Scalar("int")


@methods("builtins.dict", "keys")
def _keys(vm: Machine, arguments: Arguments, site: Site) -> Value:
    return dict_keys(_mapping(arguments))


@methods("builtins.dict", "values")
def _values(vm: Machine, arguments: Arguments, site: Site) -> Value:
    mapping = _mapping(arguments)
    if mapping.rest is not None:
        return Seq("iterator", None, any_value(mapping))
    return Seq("iterator", tuple(mapping.entries.values()))


@methods("builtins.dict", "items")
def _items(vm: Machine, arguments: Arguments, site: Site) -> Value:
    mapping = _mapping(arguments)
    keys = dict_keys(mapping).items
    if keys is None:
        return Seq("iterator", None, tuple_of(Unknown("a key"), any_value(mapping)))
    return _listing(mapping, map(tuple_of, keys, mapping.entries.values()))


@methods("builtins.dict", "get")
def _get(vm: Machine, arguments: Arguments, site: Site) -> Value:
    mapping, index = _mapping(arguments), _argument(arguments, 1)
    default = arguments.get(2, "default") or NONE
    key = key_of(index)
    if mapping.rest is None and (key is not None or not mapping.entries):
        return current(mapping.entries.get(key, default))
    if (absent := absent_of(mapping)) and key is not None:
        if key in mapping.entries:
            return current(mapping.entries[key])
        return option_or_unknown(default, absent.evidence, str(key))
    return _chosen_item(mapping, index) or join(dict_item(mapping, index), default)


@methods("builtins.dict", "pop")
def _pop_entry(vm: Machine, arguments: Arguments, site: Site) -> Value:
    mapping, key = _mapping(arguments), key_of(_argument(arguments, 1))
    taken = _get(vm, arguments, site)
    without_entry(vm, mapping, key)
    return taken


def without_entry(vm: Machine, mapping: Dict, key: object) -> None:
    if key is None:
        vm.heap.replace(mapping, Dict({}, any_value(mapping), mapping.factory))
    elif key in mapping.entries:
        entries = {name: value for name, value in mapping.entries.items() if name != key}
        vm.heap.replace(mapping, Dict(entries, mapping.rest, mapping.factory))


@methods("builtins.dict", "setdefault")
def _setdefault(vm: Machine, arguments: Arguments, site: Site) -> Value:
    mapping, value = _mapping(arguments), _get(vm, arguments, site)
    if (key := key_of(_argument(arguments, 1))) in mapping.entries:
        return current(mapping.entries[key])
    vm.heap.replace(mapping, with_entry(mapping, _argument(arguments, 1), value))
    return value


@methods("builtins.dict", "update")
def _update(vm: Machine, arguments: Arguments, site: Site) -> Value:
    mapping = _mapping(arguments)
    other = make_dict(vm, arguments.without_first(), site)
    if not absent_of(mapping):
        vm.heap.replace(mapping, merged(mapping, other))
    elif other.rest is None or absent_of(other):
        mappings.store(vm, mapping, other.entries, site)
    else:
        mappings.forget(vm, mapping)
    return NONE


@methods("builtins.dict", "copy")
def _copy_dict(vm: Machine, arguments: Arguments, site: Site) -> Value:
    mapping = _mapping(arguments)
    return Dict(mapping.entries, mapping.rest, mapping.factory)


def other_keywords(arguments: Arguments) -> Value | None:
    more = arguments.more_keywords
    return Unknown("passed by `**`") if more is True else Absent(more) if more else None


def make_dict(vm: Machine, arguments: Arguments, site: Site) -> Dict:
    mapping = Dict({}, other_keywords(arguments))
    first = arguments.get(0)
    if isinstance(first, Seq):
        for pair in first.items if first.items is not None else (any_item(first),):
            parts = pair.items if isinstance(pair, Seq) and pair.items else ()
            if len(parts) != 2:
                parts = (Unknown("a key"), Unknown(_ABSENT))
            key = parts[0] if first.items is not None else Unknown("a key")
            mapping = with_entry(mapping, key, current(parts[1]))
    elif first is not None:
        mapping = merged(mapping, first)
    return Dict({**mapping.entries, **arguments.keywords}, mapping.rest)  # type: ignore[dict-item]


def string_method(receiver: Value, name: str, arguments: Arguments) -> Value:
    given = [receiver, *arguments.positional]
    literals = [v.value for v in given if isinstance(v, Const) and isinstance(v.value, str)]
    if name in ("lower", "upper", "strip", "startswith", "endswith") and len(literals) == len(
        given
    ):
        if len(literals) == 1 + name.endswith("with"):
            return Const(getattr(str, name)(*literals), evidence_among(given))
    if name == "format" and isinstance(receiver, Const) and str(receiver.value).startswith("cuda:"):
        return Const("cuda", receiver.assumed)
    if name == "format" and len(given) == 2 and literals and literals[0].count("{") == 1:
        if isinstance(receiver, Const) and (key := key_of(given[1])) is not None:
            if "{}" in literals[0] and not receiver.assumed:  # `"layer{}".format(index)`
                return Const(literals[0].replace("{}", str(key)))
    if name in ("split", "rsplit", "splitlines", "partition", "rpartition"):
        return texts.of_method(Seq("list", None, Scalar("str")), receiver, name, arguments)
    if name in ("find", "rfind", "index", "count"):
        return Scalar("int")
    result = Scalar("bool" if name.startswith("is") or name.endswith("with") else "str")
    return texts.of_method(result, receiver, name, arguments)
