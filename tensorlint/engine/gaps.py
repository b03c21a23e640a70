"""The calls that were given a tensor and not followed, for `--gaps`."""

from __future__ import annotations

import os
import sys
from collections.abc import Iterator

from tensorlint import conventions
from tensorlint.diagnostics import Finding, Span
from tensorlint.engine.cells import parsed
from tensorlint.engine.document import Document
from tensorlint.engine.placing import calls_below, span_of
from tensorlint.engine.record_gaps import EXPIRED, record_gaps
from tensorlint.engine.stack import deep_recursion
from tensorlint.events import Applied, Called, Event, Gap, Skipped, Unread
from tensorlint.facts.tensor import Kind, Tensor
from tensorlint.interpreter.entries import interpret
from tensorlint.library.classes import UNSEEN_MODEL
from tensorlint.project.resolver import Project
from tensorlint.project.store import IRStore
from tensorlint.rules._core.review import values_in
from tensorlint.rules._queries.trails import spelling

_REASONS = {
    Gap.BUDGET: "the work allowed for this function is spent",
    Gap.REPEAT: "it has often been followed with facts like these",
    Gap.DEPTH: "calls nest too deeply",
    Gap.ARGUMENTS: "the arguments do not fit its parameters",
    Gap.NO_TENSORS: "it does not seem to handle tensors",
    Gap.NOT_MODELLED: "nothing is known of what it does",
    Gap.UNKNOWN_CALLEE: "its code is not in sight",
}


def gaps_in(document: Document, store: IRStore, record: str = "") -> list[Finding]:
    """Each has its reason for a code. One in imported code stands at the call that leads there."""
    with deep_recursion():
        source = parsed(document, store)[0]
        project = Project(store, record=record)
        events = interpret(source, project)
        of_record = list(record_gaps(source, project, events))
    found: dict[tuple[Span, str], Finding] = {}
    for event, gap in _not_followed(events):
        site, call = event.site, calls_below(event.site, source)[-1]
        if call.source is source and _is_given_tensor(event):
            there = f" in {os.path.basename(site.source.path)}:{site.line}" * (site is not call)
            message = f"{spelling(site)}{there} is not followed: {_REASONS[gap]}"
            span = span_of(source, call.node)
            finding = Finding(gap.value, gap.value, "warning", source.path, span, message)
            found.setdefault((span, gap.value), finding)
    for unread in (event for event in events if isinstance(event, Unread)):
        if (call := calls_below(unread.site, source)[-1]).source is source:
            span, code = span_of(source, call.node), Gap.CONFIGURATION.value
            message = f"{unread.name} is not read: {unread.reason}"
            found.setdefault(
                (span, message), Finding(code, code, "warning", source.path, span, message)
            )
    listed = {span for span, _ in found}
    for each in of_record:
        if each.code == EXPIRED or each.span not in listed:
            found.setdefault((each.span, each.message), each)
            listed.add(each.span)
    return [document.place(found[key]) for key in sorted(found)]


def _not_followed(events: list[Event]) -> Iterator[tuple[Skipped | Called | Applied, Gap]]:
    skipped = {event.site for event in events if isinstance(event, Skipped)}
    for event in events:
        if isinstance(event, Skipped):
            yield event, event.gap
        elif isinstance(event, Applied) and event.name == UNSEEN_MODEL:
            yield event, Gap.UNKNOWN_CALLEE
        elif isinstance(event, Called) and not event.modelled and event.site not in skipped:
            package, name = event.name.partition(".")[0], event.name.rpartition(".")[2]
            if package not in sys.stdlib_module_names and not conventions.ONLY_LOOKS.fits(name):
                is_method = package == "?" and name != "?"
                is_known = package != "?" or (is_method and _is_tensor(event.arguments.get(0)))
                yield event, Gap.NOT_MODELLED if is_known else Gap.UNKNOWN_CALLEE


def _is_given_tensor(event: Skipped | Called | Applied) -> bool:
    given = (value for argument in event.arguments.values() for value in values_in(argument))
    return any(map(_is_tensor, given))


def _is_tensor(value: object) -> bool:
    return isinstance(value, Tensor) and value.kind is not Kind.MAYBE
