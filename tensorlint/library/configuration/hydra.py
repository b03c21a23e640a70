"""Hydra: the configuration that `main` and `compose` give, and `instantiate`."""

from __future__ import annotations

import os

from tensorlint.facts.arguments import Arguments
from tensorlint.facts.lineage import Site
from tensorlint.facts.objects import Partial
from tensorlint.facts.options import absent_of, usual, usual_text
from tensorlint.facts.values import NONE, Const, Dict, Seq, Unknown, Value, current
from tensorlint.library.configuration import files, mappings, omegaconf
from tensorlint.library.configuration.composition import Composer, Stored
from tensorlint.library.configuration.lookups import located
from tensorlint.library.machine import Machine, Native, first, methods, models, new_object

_STORE = "hydra.core.config_store.ConfigStore"
_STORED = "<hydra stores> "  # slots of `Machine.process`: this, and a configuration's path
_FOLDER = "<hydra folder>"
_STEERING = frozenset({"_target_", "_partial_", "_recursive_", "_convert_", "_args_"})
_DEEPEST = 8


@models("hydra.main")
def _main(vm: Machine, arguments: Arguments, site: Site) -> Value:
    """Gives what makes the function's argument, which happens when that is called."""

    def configuration(vm: Machine, _: Arguments, __: Site) -> Value:
        path, name = arguments.get(0, "config_path"), usual_text(arguments.get(1, "config_name"))
        folder = _folder(vm, path, site)
        if folder is not None and folder.endswith((".yaml", ".yml")):
            return _composed(vm, *os.path.split(folder), site, is_flat=True)
        return _composed(vm, folder, name, site)

    return Native("hydra.main", configuration)


@models("hydra.initialize", "hydra.experimental.initialize", "hydra.initialize_config_dir")
def _initialize(vm: Machine, arguments: Arguments, site: Site) -> Value:
    path = arguments.get(0, "config_path") or arguments.keywords.get("config_dir")
    folder = _folder(vm, path, site)
    vm.heap.store(vm.process, _FOLDER, NONE if folder is None else Const(folder))
    return Unknown("Hydra's context")


@models("hydra.compose", "hydra.experimental.compose")
def _compose(vm: Machine, arguments: Arguments, site: Site) -> Value:
    overrides = arguments.get(1, "overrides")
    if isinstance(overrides, Seq) and overrides.items != ():
        return Unknown(files.NOT_READ)
    name = usual_text(arguments.get(0, "config_name"))
    return _composed(vm, usual_text(vm.process.get(_FOLDER)), name, site)


def _folder(vm: Machine, path: Value | None, site: Site) -> str | None:
    text = "." if path is None or path is NONE else usual_text(path)
    beside = vm.files.folders_of(site.source)[:1]
    return os.path.join(beside[0], text) if beside and text is not None else None


def _composed(
    vm: Machine, folder: str | None, name: str | None, site: Site, *, is_flat: bool = False
) -> Value:
    if folder is None or name is None:
        return Unknown(files.NOT_READ)
    stored = {
        slot.removeprefix(_STORED): Stored(held.items[0], usual_text(held.items[1]))
        for slot in vm.process.slots
        if slot.startswith(_STORED) and isinstance(held := vm.process.get(slot), Seq) and held.items
    }
    return omegaconf.resolved(vm, Composer(vm, folder, stored, site, is_flat=is_flat).compose(name))


@methods(_STORE, "instance")
def _config_store(vm: Machine, arguments: Arguments, site: Site) -> Value:
    return new_object(vm, "", {"store": Native(f"{_STORE}.store", _store)})


def _store(vm: Machine, arguments: Arguments, site: Site) -> Value:
    name, node = usual_text(arguments.get(0, "name")), arguments.get(1, "node")
    if name is not None and node is not None:
        path = "/".join(filter(None, (usual_text(arguments.get(2, "group")), name)))
        held = (omegaconf.structured(vm, node, site), arguments.get(3, "package") or NONE)
        vm.heap.store(vm.process, _STORED + path, Seq("tuple", held))
    return NONE


@models("hydra.utils.instantiate", "hydra.utils.call")
def _instantiate(vm: Machine, arguments: Arguments, site: Site) -> Value:
    node = mappings.options_of(first(arguments, "config"), site)
    given = arguments.without_first()
    keywords = {name: value for name, value in given.keywords.items() if name != "config"}
    if not isinstance(node, Dict) or not absent_of(node):
        return vm.call(Unknown("a target that is not in sight"), arguments, site)
    entries = dict(node.entries)
    for name, value in keywords.items():
        is_merged = isinstance(value, Dict) and absent_of(entries.get(name))
        options = mappings.options_of(value, site) if is_merged else None
        entries[name] = mappings.merged(entries[name], options) if options else value
    return _built(vm, Dict(entries, node.rest), given._replace(keywords={}), site, 0)


def _built(vm: Machine, node: Value, given: Arguments, site: Site, depth: int) -> Value:
    node = current(node)
    absent = absent_of(node)

    def inner(value: Value) -> Value:
        return _built(vm, value, Arguments(), site, depth + 1)

    if depth > _DEEPEST or not vm.admits_work():
        return Unknown("a target that lies too deep")
    if isinstance(node, Seq) and node.items and any(map(absent_of, node.items)):
        return Seq(node.type, tuple(map(inner, node.items)))
    if not isinstance(node, Dict) or absent is None:
        return node
    entries = node.entries
    recursive = usual(entries.get("_recursive_"))
    build = current if recursive is not None and recursive.value is False else inner
    keywords = {str(k): build(value) for k, value in entries.items() if k not in _STEERING}
    if "_target_" not in entries:
        return Dict(keywords, absent)  # type: ignore[arg-type]
    listed = getattr(entries.get("_args_"), "items", None) or ()
    positional = given.positional or [*map(build, listed)]
    more = given.more_keywords or absent.evidence
    arguments = Arguments(positional, keywords, given.more_positional, more)
    target, partial = located(vm, entries["_target_"], site), usual(entries.get("_partial_"))
    if partial is not None and partial.value:
        return Partial(target, arguments)
    return vm.call(target, arguments, site)
