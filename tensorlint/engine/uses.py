"""What one file's run shows of the code that it calls in other files."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator

from tensorlint.diagnostics import UnreadableError
from tensorlint.engine.cells import parsed
from tensorlint.engine.document import Document
from tensorlint.engine.placing import calls_below
from tensorlint.engine.results import Use, Uses
from tensorlint.events import Applied, Called, Event, Failed, OnPath
from tensorlint.facts.dtypes import FLOAT16
from tensorlint.facts.lineage import Site
from tensorlint.facts.objects import Function, Instance, Partial
from tensorlint.facts.tensor import Tensor
from tensorlint.facts.values import Seq, Unknown, Value
from tensorlint.interpreter.entries import interpret
from tensorlint.library.classes import UNSEEN_MODEL
from tensorlint.mentions import file_names, last_name
from tensorlint.project.resolver import Project
from tensorlint.rules._core.review import values_in
from tensorlint.rules._core.rule import Shown
from tensorlint.rules._queries.training import MODULE_CALL

_SET_DEFAULT_DEVICE = frozenset({"set_default_device", "set_default_tensor_type"})


def uses_in(document: Document, project: Project) -> Uses:
    try:
        source = parsed(document, project.store)[0]
    except UnreadableError:
        return Uses({}, {})
    ops, unfollowed = (defaultdict[str, set[Use]](set) for _ in range(2))
    half_line, defaults_to_gpu = 0, False
    sets_default = not _SET_DEFAULT_DEVICE.isdisjoint(file_names(source))
    for event in interpret(source, project):
        entry = name_in_use(event.context.entry) if event.context.entry else ""
        if isinstance(event, Applied | Failed | OnPath | Called):
            if event.site.source is not source:
                ops[place_of(event.site)].add((entry, _shown(event)))
        if sets_default and isinstance(event, Applied | Called):
            default = event.modes.default_device  # unknown after `set_default_tensor_type`
            defaults_to_gpu |= default is None or not default.is_cpu
        if isinstance(event, Called) and not half_line and _runs_unknown_in_half(event):
            half_line = calls_below(event.site, source)[-1].line
        if isinstance(event, Called) and not event.modelled:
            shown = Shown.NO_GRAD if event.modes.grad is False else 0
            for name in (event.name.rpartition(".")[2], _spelled(event.site)):
                unfollowed[name].add((entry, shown))
            for name in _handed_on(event):
                unfollowed[name].add(("", 0))
    return Uses(_listed(ops), _listed(unfollowed), half_line, defaults_to_gpu)


def _listed(table: dict[str, set[Use]]) -> dict[str, list[Use]]:
    return {key: sorted(uses) for key, uses in table.items()}


def _runs_unknown_in_half(event: Called) -> bool:
    if event.modes.autocast is False or event.modes.autocast_dtype is not FLOAT16:
        return False
    callee = event.arguments.get(0)
    is_unseen = isinstance(callee, Instance) and callee.library == UNSEEN_MODEL
    return event.name == "?" or (event.name == MODULE_CALL and is_unseen)


def place_of(site: Site) -> str:
    return f"{site.source.path}:{site.node.start}:{site.node.end}"


def name_in_use(function: Function) -> str:
    """The name by which other code reaches it: for `forward` or `__getitem__`, its class's."""
    name = function.node.name
    is_implicit = name == "forward" or name.startswith("__")
    return function.owner.node.name if function.owner and is_implicit else name


def _spelled(site: Site) -> str:
    return last_name(getattr(site.node, "func", None))


def _handed_on(event: Called) -> Iterator[str]:
    for value in (each for given in event.arguments.values() for each in values_in(given)):
        while isinstance(value, Partial):
            value = value.callee
        if isinstance(value, Function):
            yield value.node.name


def _shown(event: Event) -> int:
    event = event.event if isinstance(event, OnPath) else event
    if isinstance(event, Failed):  # for its device, say, which leaves what it shows of grad
        return Shown.NO_GRAD * all(map(_has_no_grad, event.failure.operands))
    if not isinstance(event, Applied | Called):
        return 0
    given = event.args if isinstance(event, Applied) else event.arguments
    operands = [each for value in given.values() for each in values_in(value)]
    if any(isinstance(v, Seq) and v.items is None and v.element is None for v in given.values()):
        operands.append(Unknown("an item"))
    has_no_grad = event.modes.grad is False or all(map(_has_no_grad, operands))
    return Shown.NO_GRAD * has_no_grad | Shown.HOST * all(map(_is_on_host, operands))


def _has_no_grad(value: Value) -> bool:
    return value.grad is False if isinstance(value, Tensor) else _is_plain(value)


def _is_on_host(value: Value) -> bool:
    if not isinstance(value, Tensor):
        return _is_plain(value)
    return value.device is not None and value.device.is_cpu and not value.device.is_hearsay


def _is_plain(value: Value) -> bool:
    return not isinstance(value, Unknown | Instance)
