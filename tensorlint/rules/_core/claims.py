"""Running the rules, and leaving one report for each mistake."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable
from typing import Any, NamedTuple

from tensorlint.events import Event, encloses
from tensorlint.rules._core.report import Mistake, Report
from tensorlint.rules._core.review import Review
from tensorlint.rules._core.rule import Rule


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
                    if not event.context.expects_errors and not event.context.is_provisional:
                        claims.append(Claim(rule, report, event))
    return claims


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


def _explains(cause: Claim, symptom: Claim) -> bool:
    """Of two failures that one rule reports, the first must be sure to come before the second."""
    first, second = cause.event.context, symptom.event.context
    is_sure = first.entry is second.entry and encloses(first.branch, second.branch)
    is_again = cause.report.site.node is symptom.report.site.node  # which may be the more certain
    return cause.rule is not symptom.rule or (is_sure and not is_again)
