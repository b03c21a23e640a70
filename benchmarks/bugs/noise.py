"""Sets the findings on unchanged projects against the verdicts that were given on them."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence

from benchmarks.bugs.common import Finding, Row, markdown, places_of

_VERDICTS = ("real", "latent", "false", "unread")
_UNGUARDED_NUMPY = "TNS203"  # it claims a risk and not a fault, so it is counted apart


def report(findings: Mapping[str, Sequence[Finding]], verdicts: Iterable[Row]) -> str:
    """`findings` are by project. Those that are false, or have no verdict yet, are listed."""
    known = {(v["repo"], v["code"], v["path"], int(v["line"])): v["verdict"] for v in verdicts}
    by_severity: dict[str, Counter[str]] = defaultdict(Counter)
    by_evidence: dict[str, Counter[str]] = defaultdict(Counter)
    lines = []
    unjudged: Counter[str] = Counter()
    for project, found in findings.items():
        for finding in found:
            code = finding["code"]
            if not "TNS1" <= code < "TNS8":
                unjudged[code[:4]] += 1
                continue
            # A verdict holds when its finding moves between a faulty line and a call to it.
            keys = [(project, code, *place) for place in places_of(finding)]
            verdict = next((known[key] for key in keys if key in known), "unread")
            by_severity[code if code == _UNGUARDED_NUMPY else finding["severity"]][verdict] += 1
            if code != _UNGUARDED_NUMPY:
                for kind in finding["evidence"]:
                    by_evidence[kind][verdict] += 1
            if verdict in ("false", "unread"):
                place = f"{finding['filename']}:{finding['line']}"
                lines.append(f"{verdict}: {project} {place} {code} {finding['message']}")
    lines += ["", _table("Findings", by_severity), "", _table("Evidence", by_evidence), ""]
    lines += [f"{family}xx, not judged: {count}" for family, count in sorted(unjudged.items())]
    return "\n".join(lines)


def _table(title: str, counts: Mapping[str, Counter[str]]) -> str:
    rows = [(name, *(counts[name][verdict] for verdict in _VERDICTS)) for name in sorted(counts)]
    return markdown((title, *map(str.capitalize, _VERDICTS)), rows)
