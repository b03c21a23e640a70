"""For `--gaps`: the entries of a record that have expired, and the values that one would tell."""

from __future__ import annotations

from collections.abc import Iterator

from tensorlint import ir
from tensorlint.diagnostics import Finding, Span
from tensorlint.engine.placing import span_of
from tensorlint.events import Applied, Event, Failed
from tensorlint.facts.lineage import COLLATE, OPAQUE, PARAMETER, UNKNOWN_MODEL, Origin
from tensorlint.facts.tensor import Tensor
from tensorlint.facts.values import Unknown, Value
from tensorlint.interpreter.recorded import Recorded
from tensorlint.project.resolver import Project
from tensorlint.recorded.format import Entry
from tensorlint.recorded.seals import Matched
from tensorlint.recorded.slices import slices_of, spelled
from tensorlint.rules._queries.trails import spelling

EXPIRED = "expired"
UNRECORDED = "unrecorded"


def record_gaps(source: ir.Source, project: Project, events: list[Event]) -> Iterator[Finding]:
    def gap(code: str, span: Span, message: str) -> Finding:
        return Finding(code, code, "warning", source.path, span, message)

    current, expired = Recorded(project).of(source) if project.record else Matched({}, [])
    for entry in expired:
        inside = f" in `{entry.scope}`" * bool(entry.scope)
        message = f"what was recorded of `{entry.name}`{inside} has expired: its maker has changed"
        yield gap(EXPIRED, _likeliest_place(source, entry, current), message)
    for origin in _unknown_sources(events):
        site = origin.site
        if site.source is source and site.node not in current:
            what = "the loader" if origin.op == COLLATE else spelling(site)
            message = f"what {what} gives is not known: a recorded run would tell"
            yield gap(UNRECORDED, span_of(source, site.node), message)


def _likeliest_place(source: ir.Source, entry: Entry, current: dict[ir.Node, Entry]) -> Span:
    """An entry has no line, and the code that it was of may be gone."""
    scopes = slices_of(source.body).scopes
    nodes = [node for node, scope in scopes.items() if scope == entry.scope and node not in current]
    named = [node for node in nodes if spelled(node) == entry.name]
    nodes = [getattr(node, "iterable", node) for node in named or nodes]
    found = min(nodes, key=lambda node: (node.start, -node.end), default=None)
    return Span(1, 1, 1, 1) if found is None else source.span(found.start, found.end)


def _unknown_sources(events: list[Event]) -> Iterator[Origin]:
    """Where the operands of unknown dtype came into the code."""
    seen = {event.result.origin for event in events if isinstance(event, Failed)}
    pending = [event.args.get("input") for event in events if isinstance(event, Applied)]
    for value in pending:
        if value is None or value.origin is None or value.origin in seen or not _is_open(value):
            continue
        seen.add(origin := value.origin)
        is_border = origin.op in (OPAQUE, COLLATE, UNKNOWN_MODEL)
        if is_border or (not origin.inputs and origin.op != PARAMETER and _is_call(origin)):
            yield origin
        else:
            pending += origin.inputs


def _is_open(value: Value) -> bool:
    return isinstance(value, Unknown) or (isinstance(value, Tensor) and value.dtype is None)


def _is_call(origin: Origin) -> bool:
    """A reader such as `np.load`, and no method of a value that has no lineage."""
    is_method = origin.name.startswith(("torch.Tensor.", "numpy.ndarray.", "torch.nn."))
    return isinstance(origin.site.node, ir.Call) and not is_method
