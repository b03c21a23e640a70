"""Where a run on given inputs fails, for `reveal --input`."""

from __future__ import annotations

from tensorlint import ir
from tensorlint.engine.placing import calls_below, line_of
from tensorlint.events import Event, Failed
from tensorlint.rules._core.claims import claims_of
from tensorlint.rules._core.review import Review
from tensorlint.rules.catalogue import all_rules


def mismatches(source: ir.Source, events: list[Event]) -> list[tuple[int, str]]:
    """The first, at which a real run would stop: its line, the calls that lead there, and the line
    that made the layer, since a `Sequential` calls many.
    """
    rules = [rule for rule in all_rules() if not rule.opt_in]
    claims = {id(claim.event): claim for claim in claims_of(rules, Review(source, events, None))}
    event = next((each for each in events if isinstance(each, Failed) and id(each) in claims), None)
    if event is None:
        return []
    rule, report, _ = claims[id(event)]
    path, line = line_of(report.site)
    place = "" if report.site.source is source else f" (at {path}:{line})"
    calls = (call for call in calls_below(report.site, None) if call.source is source)
    first, *outer = dict.fromkeys(line_of(call)[1] for call in calls)
    notes = [(first, f"{rule.code} {report.message}{place}")]
    notes += ((call, f"leads to the mismatch at line {first}") for call in outer[:-1])
    weight = event.layer.get("weight") if event.layer else None
    if weight is not None and weight.origin and weight.origin.site.source is source:
        notes.append(
            (line_of(weight.origin.site)[1], f"{rule.code} this layer fails at line {first}")
        )
    return notes
