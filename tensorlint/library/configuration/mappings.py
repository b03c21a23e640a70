"""Dicts of options: changing and merging them, and the classes that read them by attribute."""

from __future__ import annotations

from collections.abc import Hashable, Mapping

from tensorlint.facts.arguments import Arguments
from tensorlint.facts.evidence import Basis, Evidence
from tensorlint.facts.lineage import Site
from tensorlint.facts.objects import Class, Function, Instance
from tensorlint.facts.options import Absent, absent_of, as_option, is_data
from tensorlint.facts.values import NONE, Const, Dict, Seq, Unknown, Value, current
from tensorlint.library.configuration import files, interpolation
from tensorlint.library.machine import Machine, first, methods, models

ATTRIBUTE_DICTS = (
    *("easydict.EasyDict", "munch.Munch", "munch.munchify", "munch.Munch.fromDict", "box.Box"),
    *("addict.Dict", "attrdict.AttrDict", "dotmap.DotMap", "yacs.config.CfgNode"),
    *("ml_collections.ConfigDict", "ml_collections.config_dict.ConfigDict"),
    *("fvcore.common.config.CfgNode", "detectron2.config.CfgNode"),
)
_DICTS = frozenset({*ATTRIBUTE_DICTS, "builtins.dict", "collections.OrderedDict"})
_DEEPEST = 12
_UNKNOWN = "an option that may have been overridden"


def written_at(site: Site, name: object = "") -> Evidence:
    claim = f"`{name}` is as it is set here" if name else "the options are as they are set here"
    return Evidence(Basis.DEFAULT, claim, site)


def held(value: Value, site: Site, name: object = "") -> Value:
    """What a dict of options holds when the code gives it this value."""
    option = as_option(value, written_at(site, name), str(name)) if is_data(value) else None
    return option or value


def store(vm: Machine, mapping: Dict, entries: Mapping[Hashable, Value], site: Site) -> None:
    absent = absent_of(mapping)
    options = {key: held(value, site, key) for key, value in entries.items()}
    vm.heap.replace(mapping, Dict({**mapping.entries, **options}, mapping.rest))
    if absent and absent.owner is not None:
        for key, value in entries.items():
            vm.heap.store(absent.owner, str(key), value)
    if absent and absent.root is not None:
        interpolation.refresh(vm.heap, absent.root)


def forget(vm: Machine, mapping: Dict) -> None:
    absent = absent_of(mapping)
    if absent and absent.owner is not None:
        for name in map(str, mapping.entries):
            vm.heap.store(absent.owner, name, Unknown(_UNKNOWN, name=name))
    vm.heap.replace(mapping, Dict({}, Unknown(_UNKNOWN)))


def forget_keys(vm: Machine, value: Value, names: tuple[str, ...], depth: int = 0) -> None:
    """After code that was not followed, and that assigns attributes of these names."""
    if isinstance(value, Dict) and absent_of(value) and depth < _DEEPEST:
        for inner in value.entries.values():
            forget_keys(vm, current(inner), names, depth + 1)
        if lost := {name: Unknown(_UNKNOWN, name=name) for name in names if name in value.entries}:
            vm.heap.replace(value, Dict({**value.entries, **lost}, value.rest))  # type: ignore[dict-item]


def merged(base: Value | None, other: Value, depth: int = 0) -> Value:
    """A deep copy of `base`, with what `other` says."""
    base, other = base and current(base), current(other)
    if base is not None and interpolation.is_missing(other):
        return merged(None, base, depth)
    absent = absent_of(other)
    if other.template or absent is None or not isinstance(other, Dict):
        return other
    if depth > _DEEPEST:
        return Unknown("an option that lies too deep")
    known = base.entries if isinstance(base, Dict) else {}
    entries = {key: merged(None, value, depth + 1) for key, value in known.items()}
    entries |= {key: merged(known.get(key), v, depth + 1) for key, v in other.entries.items()}
    is_open = isinstance(base, Unknown) and base.usually is None and base.template != "???"
    if is_open or (isinstance(base, Dict) and not absent_of(base)):
        return Dict(entries, Unknown(_UNKNOWN))
    return Dict(entries, Absent(absent.evidence))


def options_of(value: Value, site: Site, depth: int = 0) -> Value:
    """A dict or a record as a dict of options."""
    value = current(value)
    if absent_of(value) or depth > _DEEPEST:
        return value
    if isinstance(value, Instance) and value.cls is not None and value.cls.is_record:
        value = Dict({name: value.get(name) or NONE for name in value.slots})
    if not isinstance(value, Dict) or value.rest is not None:
        return held(value, site)
    entries = {
        key: held(v, site, key) if isinstance(v, Const | Seq) else options_of(v, site, depth + 1)
        for key, v in value.entries.items()
    }
    return Dict(entries, Absent(written_at(site)))


@models(*ATTRIBUTE_DICTS)
def attribute_dict(vm: Machine, arguments: Arguments, site: Site) -> Value:
    given = options_of(arguments.get(0, "init_dict") or Dict({}), site)
    if not absent_of(given) or not isinstance(given, Dict) or arguments.more_keywords is True:
        return vm.call(Unknown("a dict of unknown items"), arguments, site)
    keywords = {name: held(value, site, name) for name, value in arguments.keywords.items()}
    rest = Absent(arguments.more_keywords) if arguments.more_keywords else given.rest
    return Dict({**given.entries, **keywords}, rest)  # type: ignore[dict-item]


def is_attribute_dict(cls: Class) -> bool:
    """A dict of the user's own, which adds nothing but access by attribute."""
    if _DICTS.isdisjoint(cls.library_bases):
        return False
    names = [getattr(node, "name", "__") for node in cls.node.body]
    initialiser = cls.member("__init__")
    shares = isinstance(initialiser, Function) and "__dict__" in initialiser.node.stored_attributes
    is_by_attribute = shares or cls.member("__getattr__") is not None
    return is_by_attribute and all(name.startswith("__") for name in names)


def variables_of(vm: Machine, holder: Instance, site: Site) -> Value:
    """`vars(holder)`: what is stored in it reaches the object."""
    rest = Absent(written_at(site))
    rest.owner = holder
    names = (name for name in holder.slots if not name.startswith("<"))
    return Dict({name: value for name in names if (value := holder.get(name))}, rest)


# No plain dict has the methods below, so a dict that is asked for them is one of these libraries'.


@methods("builtins.dict", "clone", "to_dict", "toDict")
def _clone(vm: Machine, arguments: Arguments, site: Site) -> Value:
    return merged(None, first(arguments))


@methods("builtins.dict", "freeze", "defrost", "lock", "unlock", "merge_from_list")
def _keep(vm: Machine, arguments: Arguments, site: Site) -> Value:
    return first(arguments)


@methods("builtins.dict", "merge_from_file")
def _merge_from_file(vm: Machine, arguments: Arguments, site: Site) -> Value:
    loaded = files.load(vm, first(arguments.without_first(), "cfg_filename"), site)
    # A file that names a base is only part of the story.
    is_whole = isinstance(loaded, Dict) and "_BASE_" not in loaded.entries
    merge_into(vm, first(arguments), loaded if is_whole and loaded else Unknown(_UNKNOWN))
    return NONE


@methods("builtins.dict", "merge_from_other_cfg", "merge_with")
def _merge_with(vm: Machine, arguments: Arguments, site: Site) -> Value:
    for other in arguments.positional[1:]:
        merge_into(vm, current(first(arguments)), options_of(other, site))
    return NONE


def merge_into(vm: Machine, mapping: Value, other: Value) -> None:
    if isinstance(mapping, Dict):
        both, absent = merged(mapping, other), absent_of(mapping)
        if not isinstance(both, Dict) or not absent_of(both):
            return forget(vm, mapping)
        vm.heap.replace(mapping, both)
        if absent and absent.root is not None:
            interpolation.refresh(vm.heap, absent.root)
