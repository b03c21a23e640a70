"""Running the rules, and leaving one report for each mistake."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

from tensorlint import conventions, ir
from tensorlint.events import Applied, Event, Failed, OnPath, Supposed, encloses
from tensorlint.facts.evidence import Basis
from tensorlint.facts.failure import Fault
from tensorlint.facts.predicates import defied_by, key_of
from tensorlint.mentions import last_name, targets_in
from tensorlint.rules._core.options import is_consistent, with_options
from tensorlint.rules._core.report import Mistake, Report
from tensorlint.rules._core.review import Review
from tensorlint.rules._core.rule import Check, Rule
from tensorlint.rules._queries.failures import tests_around
from tensorlint.rules._queries.paths import is_feasible, is_for_old_torch, path_evidence

_NO_CHOICE = frozenset({Basis.AUTHOR, Basis.MODULE, Basis.ARGUMENT, Basis.LOSS, Basis.UNSEEN_CODE})


class Claim(NamedTuple):
    rule: Rule
    report: Report
    event: Event


def claims_of(rules: Iterable[Rule], review: Review) -> list[Claim]:
    claims = []
    for rule in rules:
        for event_type, keys, check in rule.checks:
            events: list[Any] = review.keyed(event_type, keys) if keys else review.of(event_type)
            for event in events:
                for report in check(event, review):
                    report = with_options(rule, _with_layer_evidence(report, event), event, review)
                    if is_consistent(rule, report, event.context.defied):
                        claims.append(Claim(rule, report, event))
            if event_type is Failed or rule.on_paths:
                claims += _claims_on_paths(rule, event_type, keys, check, review)
    return [claim for claim in claims if _is_reportable(claim.event)]


def _with_layer_evidence(report: Report, event: Event) -> Report:
    layer = event.layer if isinstance(event, Applied | Failed) else None
    if layer is None or layer.assumed is None:
        return report
    return report._replace(evidence=[*report.evidence, layer.assumed])


def _is_reportable(event: Event) -> bool:
    event = event.event if isinstance(event, Supposed) else event
    if isinstance(event, Failed) and _guesses_gpu_wrongly(event):
        return False
    if isinstance(event, Failed) and is_for_old_torch(tests_around(event)):
        return False
    is_doubtful = event.context.is_provisional
    is_doubtful = is_doubtful and not _is_first_change(event) and not _is_callees_own(event)
    return not event.context.expects_errors and not is_doubtful


def _guesses_gpu_wrongly(event: Failed) -> bool:
    """Some code is for the CPU alone, and a test that wants a GPU chooses one."""
    guesses = {why.basis for operand in event.failure.operands for why in operand.device_evidence}
    if not guesses or event.context.on_host:
        return bool(guesses)
    entry = event.context.entry
    if entry is None or event.failure.fault not in (Fault.DEVICE, Fault.NUMPY):
        return False
    name, path = entry.node.name, entry.scope.source.path
    is_test = conventions.is_test_name(name) and conventions.is_test_file(path)
    return is_test and guesses <= _NO_CHOICE


def _is_first_change(event: Event) -> bool:
    """If nothing else in the loop assigns `total`, `total += x` meets it as it was on entry."""
    node = event.site.node
    if not isinstance(event, Failed) or event.failure.fault is not Fault.DEVICE:
        return False
    if not isinstance(node, ir.AugAssign) or not isinstance(node.target, ir.Name):
        return False
    loops = (run.site.node for run in event.context.loops if run.superseded)
    assigned = [target for target in targets_in(*loops) if last_name(target) == node.target.id]
    is_at_fault = event.failure.operands[0] is event.args.get("input")
    return is_at_fault and set(assigned) == {node.target}


def _is_callees_own(event: Event) -> bool:
    """A callee that transposes and views does so in any pass, and the second may not follow it."""
    if not isinstance(event, Failed) or event.failure.fault is not Fault.VIEW:
        return False
    made, call = event.failure.operands[0].origin, event.site.caller
    if made is None or made.op not in ("transpose", "permute") or made.site.caller is not call:
        return False
    return all(run.site.caller is not call for run in event.context.loops)


def _claims_on_paths(
    rule: Rule, event_type: type, keys: tuple[str, ...], check: Check, review: Review
) -> Iterator[Claim]:
    left_behind = set()
    for found in review.memo(_paths_by_type).get(event_type, ()):
        if not keys or found.event.key in keys:
            for report in check(found.event, review):
                report = with_options(rule, report, found.event, review)
                defied = (*found.context.defied, *defied_by(found.condition))
                if is_feasible(found, review.source) and is_consistent(rule, report, defied):
                    if _meets_weights_on_host(found.event):
                        # The run goes on with the joined facts, so every later layer fails too.
                        if (key := key_of(found.condition)) in left_behind:
                            continue
                        left_behind.add(key)
                    evidence = [*report.evidence, *path_evidence(found)]
                    yield Claim(rule, report._replace(evidence=evidence), found.event)


def _meets_weights_on_host(event: Event) -> bool:
    if not isinstance(event, Failed) or event.failure.fault is not Fault.DEVICE:
        return False
    return any(each.is_parameter and not each.on_accelerator for each in event.failure.operands)


def _paths_by_type(review: Review) -> dict[type, list[OnPath]]:
    by_type: dict[type, list[OnPath]] = defaultdict(list)
    for found in review.of(OnPath):
        # A path through a first pass may be one that only later iterations take.
        if not any(run.superseded for run in found.context.loops):
            by_type[type(found.event)].append(found)
    return by_type


def without_symptoms(claims: list[Claim]) -> list[Claim]:
    """Only a report that is made can hide another, so a rule that is turned off hides nothing."""
    kept = []
    accounted: dict[Mistake, list[Claim]] = defaultdict(list)
    for claim in sorted(claims, key=lambda claim: bool(claim.report.follows_from)):
        causes = (cause for each in claim.report.follows_from for cause in accounted.get(each, ()))
        if not any(_explains(cause, claim) for cause in causes):
            kept.append(claim)
            if claim.report.mistake is not None and claim.report.mistake.origin is not None:
                accounted[claim.report.mistake].append(claim)
    return kept


def _is_refused_alike(first: Event, second: Event) -> bool:
    """One op refuses one dtype again: on any path, that is mended where the dtype was chosen."""
    if not isinstance(first, Failed) or not isinstance(second, Failed):
        return False
    is_same = (first.key, first.failure.detail) == (second.key, second.failure.detail)
    return is_same and first.failure.fault is Fault.DTYPE


def _is_called_alike(first: Claim, second: Claim) -> bool:
    calls = (claim.report.site.caller for claim in (first, second))
    return len({call and call.node for call in calls}) == 1


def _explains(cause: Claim, symptom: Claim) -> bool:
    """Of two failures that one rule reports, the first must be sure to come before the second."""
    first, second = cause.event.context, symptom.event.context
    is_sure = encloses(first.branch, second.branch) or _is_refused_alike(cause.event, symptom.event)
    is_sure = is_sure and first.entry is second.entry
    # The same op again may be the more certain, unless another line called it.
    is_again = cause.report.site.node is symptom.report.site.node
    is_again = is_again and (_is_called_alike(cause, symptom) or not symptom.report.grounds)
    return cause.rule is not symptom.rule or (is_sure and not is_again)
