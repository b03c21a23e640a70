"""Finds the suppressions that hide nothing (TNS002)."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence

from tensorlint.diagnostics import Edit, Finding, Fix
from tensorlint.engine.document import Document
from tensorlint.rules.catalogue import all_rules
from tensorlint.rules.meta.unused_suppression import RULE
from tensorlint.settings import PREFIX, did_you_mean
from tensorlint.suppression import Directive, Suppressions, selects


def mentioned_codes(suppressions: Suppressions) -> frozenset[str]:
    return frozenset(
        code
        for directive in suppressions.directives
        for rule in all_rules()
        if directive.names(rule.code, rule.name) or not (directive.shared or directive.selectors)
        for code in filter(None, (rule.code, rule.extras))
    )


def unused_suppressions(
    document: Document, suppressions: Suppressions, found: Sequence[Finding]
) -> Iterator[Finding]:
    """`found` holds the suppressed findings too."""
    covered: dict[Directive, list[Finding]] = {}
    for finding in found:
        for directive in suppressions.covering(finding.span.line):
            covered.setdefault(directive, []).append(finding)
    for directive in suppressions.directives:
        if any(
            other.names(RULE.code, RULE.name) or (other != directive and other.selectors is None)
            for other in suppressions.covering(directive.span.line)
        ):
            continue
        findings = covered.get(directive, [])
        if directive.shared and any(
            suppressions.flake8_hides(f.code, f.span.line) and not directive.hides(f.code, f.name)
            for f in findings
        ):
            continue  # to flake8, a name in place of the codes makes the comment a bare one
        if directive.selectors:
            idle = [entry for entry in directive.selectors if _is_idle(entry, directive, findings)]
            if idle:
                yield _finding(document, directive, idle)
        elif not directive.shared and not (findings and directive.selectors is None):
            yield _finding(document, directive, [])


def _is_idle(selector: str, directive: Directive, findings: list[Finding]) -> bool:
    rules = [rule for rule in all_rules() if selects(selector, rule.code, rule.name)]
    if not rules:  # mistyped, unless it is another linter's
        return not directive.shared or selector.upper().startswith(PREFIX)
    if not any(rule.linter for rule in rules):
        return False
    return not any(selects(selector, finding.code, finding.name) for finding in findings)


def _finding(document: Document, directive: Directive, idle: list[str]) -> Finding:
    listed = f" of `{', '.join(idle)}`" if idle else ""
    message = f"suppression{listed} hides nothing"
    fix: Fix | None = Fix("safe", "remove it", (_removal(document, directive, idle),))
    for selector in idle:
        if not any(selects(selector, rule.code, rule.name) for rule in all_rules()):
            advice = did_you_mean(selector, (rule.name for rule in all_rules()))
            message, fix = f"suppression names the unknown rule `{selector}`{advice}", None
    return Finding(RULE.code, RULE.name, "warning", document.path, directive.span, message, fix=fix)


def _removal(document: Document, directive: Directive, idle: list[str]) -> Edit:
    span = directive.span
    line = document.line(span.line)
    before, after = line[: span.column - 1], line[span.end_column - 1 :]
    kept = [selector for selector in directive.selectors or () if selector not in idle]
    if kept:
        written = line[span.column - 1 : span.end_column - 1]
        entries = r"[,\s]+".join(map(re.escape, directive.selectors or ()))
        return Edit(span, re.sub(entries, lambda _: ", ".join(kept), written, count=1))
    if not after.strip():
        return Edit(span._replace(column=len(before.rstrip()) + 1, end_column=len(line) + 1), "")
    # What follows is a reason or another directive, and must stay a comment.
    gap = len(after) - len(after.lstrip())
    opening = "" if after[gap] == "#" else "# "
    return Edit(span._replace(end_column=span.end_column + gap), opening)
