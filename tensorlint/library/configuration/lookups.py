"""Finding a class or a function by a name that an option gives."""

from __future__ import annotations

from tensorlint.facts.arguments import Arguments
from tensorlint.facts.lineage import Site
from tensorlint.facts.objects import ProjectModule
from tensorlint.facts.options import absent_of, as_option, option_evidence, usual_text
from tensorlint.facts.values import NONE, Dict, Unknown, Value
from tensorlint.library.machine import Machine, first, models

_AT_RUN_TIME = "an attribute chosen at run time"


class Member(Unknown):
    """What `getattr` gave under a name that is not known."""

    def __init__(self, holder: Value, key: Value) -> None:
        super().__init__(_AT_RUN_TIME)
        self.holder = holder
        self.key = key


def chosen(found: Value | None, name: Value | None, reason: str = _AT_RUN_TIME) -> Value:
    """What was found under a name, which may be only an option's usual value."""
    evidence = option_evidence(name)
    if found is not None and evidence is not None:
        found = as_option(found, evidence)
    return found or Unknown(reason)


def member(vm: Machine, holder: Value, name: Value, site: Site) -> Value:
    text = usual_text(name)
    return chosen(vm.attribute(holder, text, site) if text else None, name)


@models("builtins.getattr")
def _getattr(vm: Machine, arguments: Arguments, site: Site) -> Value:
    holder, name, default = first(arguments), arguments.get(1) or NONE, arguments.get(2)
    absent, text = absent_of(holder), usual_text(name)
    if absent and default and text and isinstance(holder, Dict) and text not in holder.entries:
        return as_option(default, absent.evidence, text) or Unknown("an option", name=text)
    found = member(vm, holder, name, site)
    is_lost = isinstance(found, Unknown) and found.reason is _AT_RUN_TIME
    return Member(holder, name) if is_lost and getattr(holder, "is_module", False) else found


@models("builtins.globals")
def _globals(vm: Machine, arguments: Arguments, site: Site) -> Value:
    return ProjectModule(site.source)


@models("builtins.eval")
def _eval(vm: Machine, arguments: Arguments, site: Site) -> Value:
    """Of a dotted name alone."""
    parts = (usual_text(arguments.get(0)) or "").split(".")
    if len(arguments.values()) != 1 or not all(map(str.isidentifier, parts)):
        return Unknown("the result of `eval`")
    found: Value = ProjectModule(site.source)
    for part in parts:
        found = vm.attribute(found, part, site)
    return chosen(found if option_evidence(arguments.get(0)) else None, arguments.get(0))


@models("importlib.import_module", "pydoc.locate")
@models("hydra.utils.get_class", "hydra.utils.get_method", "hydra.utils.get_object")
def _import(vm: Machine, arguments: Arguments, site: Site) -> Value:
    return located(vm, arguments.get(0), site)


def located(vm: Machine, name: Value | None, site: Site) -> Value:
    text = usual_text(name)
    found = vm.files.locate(site.source, text) if text else None
    return chosen(found, name, "a name that is not in sight")
