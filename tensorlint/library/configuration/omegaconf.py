"""OmegaConf: its containers are dicts of options, with their `${...}` resolved."""

from __future__ import annotations

from tensorlint.facts.arguments import Arguments
from tensorlint.facts.lineage import Site
from tensorlint.facts.objects import Class
from tensorlint.facts.options import absent_of, usual_text
from tensorlint.facts.values import NONE, Dict, Seq, Unknown, Value, current
from tensorlint.library.configuration import files, interpolation, mappings
from tensorlint.library.machine import Machine, first, methods, models

_OMEGACONF = "omegaconf.OmegaConf"


def resolved(vm: Machine, value: Value | None) -> Value:
    copy = value and mappings.merged(None, value)
    if isinstance(copy, Dict) and absent_of(copy):
        return interpolation.refresh(vm.heap, copy)
    return copy if isinstance(copy, Seq) else Unknown(files.NOT_READ)


def structured(vm: Machine, value: Value, site: Site) -> Value:
    is_schema = isinstance(value, Class) and value.is_record
    return mappings.options_of(vm.call(value, Arguments(), site) if is_schema else value, site)


@methods(_OMEGACONF, "load")
def _load(vm: Machine, arguments: Arguments, site: Site) -> Value:
    return resolved(vm, files.load(vm, first(arguments, "file_"), site))


@methods(_OMEGACONF, "create", "structured")
@models("omegaconf.DictConfig")
def _create(vm: Machine, arguments: Arguments, site: Site) -> Value:
    return resolved(vm, structured(vm, arguments.get(0, "obj") or Dict({}), site))


@methods(_OMEGACONF, "from_cli", "from_dotlist")
def _from_command_line(vm: Machine, arguments: Arguments, site: Site) -> Value:
    """Any option may be overridden there anyway. A list that the code spells is not read."""
    given = arguments.get(0)
    is_spelled = isinstance(given, Seq) and bool(given.items)
    return Unknown(files.NOT_READ) if is_spelled else mappings.options_of(Dict({}), site)


@methods(_OMEGACONF, "merge", "unsafe_merge")
def _merge(vm: Machine, arguments: Arguments, site: Site) -> Value:
    total = None
    for part in arguments.positional:
        total = mappings.merged(total, structured(vm, part, site))
    return resolved(vm, None if arguments.more_positional else total)


@methods(_OMEGACONF, "to_container", "to_object")
def _to_container(vm: Machine, arguments: Arguments, site: Site) -> Value:
    given = first(arguments, "cfg")
    return mappings.merged(None, given) if isinstance(given, Dict | Seq) else Unknown("options")


@methods(_OMEGACONF, "select")
def _select(vm: Machine, arguments: Arguments, site: Site) -> Value:
    path = usual_text(arguments.get(1, "key"))
    found = _below(first(arguments, "cfg"), path.split(".")) if path else None
    return found or Unknown("an option")


@methods(_OMEGACONF, "update")
def _update(vm: Machine, arguments: Arguments, site: Site) -> Value:
    root, path = first(arguments, "cfg"), usual_text(arguments.get(1, "key"))
    *parents, last = (path or "").split(".")
    holder, value = _below(root, parents), arguments.get(2, "value")
    if path and isinstance(holder, Dict) and absent_of(holder) and value is not None:
        both = mappings.merged(holder.entries.get(last), mappings.options_of(value, site))
        mappings.store(vm, holder, {last: both}, site)
    elif isinstance(root, Dict):
        mappings.forget(vm, root)
    return NONE


def _below(value: Value, keys: list[str]) -> Value | None:
    for key in keys:
        if not isinstance(value, Dict) or key not in value.entries:
            return None
        value = current(value.entries[key])
    return value
