"""The order of the `full` format: bugs first, then advice, folded where it repeats."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from dataclasses import replace

from tensorlint.diagnostics import Finding

_FIRST_ADVICE = "TNS802"  # from here on, rules speak of code that works


def bugs_first(findings: Sequence[Finding], unfolded: Collection[str] = ()) -> list[Finding]:
    """One finding stands for each rule's advice, unless its code is among `unfolded`."""
    shown: list[Finding] = []
    advice: dict[str, list[Finding]] = {}
    for finding in findings:
        is_advice = finding.code >= _FIRST_ADVICE and finding.severity == "warning"
        (advice.setdefault(finding.code, []) if is_advice else shown).append(finding)
    for code, alike in sorted(advice.items()):
        shown += alike if code in unfolded or len(alike) == 1 else [_folded(alike)]
    return shown


def _folded(alike: Sequence[Finding]) -> Finding:
    first, files = alike[0], len({finding.filename for finding in alike})
    count = f"{len(alike):,} findings in {files:,} file{'s' * (files != 1)}"
    how = f"list them with --select {first.code}, or --output-format concise"
    return replace(first, message=f"{first.message} (the first of {count}; {how})")
