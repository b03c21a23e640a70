"""What GitHub's page "SARIF support for code scanning" requires of an upload."""

import gzip
import io
import json
import os
import random

from tensorlint.diagnostics import Finding, Span, TrailStep
from tensorlint.output import render, sarif
from tensorlint.output.fingerprints import line_hashes
from tensorlint.rules.catalogue import all_rules
from tests.cli.support import BAD, HELPER, USER, notebook, write


def test_every_result_has_the_required_fields(cli):
    files = {"real/a.py": BAD, "helper.py": HELPER, "user.py": USER, "broken.py": b"\0"}
    write(files | {"b.ipynb": notebook(BAD, BAD.replace("flatten", "other"))})
    os.symlink("real/a.py", "link.py")
    (run,) = cli("--output-format=sarif").json["runs"]
    identities = set()
    for result in run["results"]:
        assert result["message"]["text"]
        for location in (*result["locations"], *result.get("relatedLocations", ())):
            region = location["physicalLocation"]["region"]
            assert set(region) == {"startLine", "startColumn", "endLine", "endColumn"}
        uri = result["locations"][0]["physicalLocation"]["artifactLocation"]["uri"]
        identities.add((uri, result["partialFingerprints"]["primaryLocationLineHash"]))
    uris = ["b.ipynb", "b.ipynb", "broken.py", "real/a.py", "user.py"]
    assert sorted(uri for uri, _ in identities) == uris
    assert ("real/a.py", line_hashes(BAD, [5])[5]) in identities


def test_line_hashes_are_those_of_the_upload_action():
    # The values are from the tests of github/codeql-action.
    assert line_hashes("", [1]) == {1: "c129715d7a2bc9a3:1"}
    assert line_hashes(" a\r\nb\r  \t\tc\n d", [1, 4]) == {
        1: "271789c17abda88f:1",
        4: "a23a3dc5e078b07b:1",
    }
    assert line_hashes("Lorem ipsum dolor sit amet.\n" * 10, [6]) == {6: "a7f2ff13bc495cf2:6"}


def test_the_largest_run_can_be_uploaded():
    chance, rules = random.Random(0), all_rules()

    def finding(number):
        rule, name = chance.choice(rules), f"src/{number // 20}/{chance.getrandbits(40):x}.py"
        severity = "error" if number >= sarif.MAX_RESULTS else "warning"
        trail = (TrailStep(name, chance.randrange(1, 999), "gives it"),)
        span = Span(number + 2, 1, number + 2, 9)
        return Finding(rule.code, rule.name, severity, name, span, rule.summary, trail=trail)

    stream = io.StringIO()
    findings = [*map(finding, range(sarif.MAX_RESULTS + 1))]
    render(findings, "sarif", stream, read_line=lambda name, *_: name)
    assert len(gzip.compress(stream.getvalue().encode(), 1)) < 10_000_000
    (run,) = json.loads(stream.getvalue())["runs"]
    assert (len(run["results"]), run["results"][0]["level"]) == (25_000, "error")
    assert "25,000 of 25,001" in json.dumps(run["invocations"])
    assert len(run["tool"]["driver"]["rules"]) == len(rules)
    for rule in run["tool"]["driver"]["rules"]:
        assert len(rule["name"]) <= 255 and rule["help"]["text"]
        assert all(0 < len(rule[key]["text"]) <= 1024 for key in rule if "Description" in key)


def test_leaving_findings_out_is_said_aloud(cli, monkeypatch):
    monkeypatch.setattr(sarif, "MAX_RESULTS", 1)
    write({"a.py": BAD, "b.py": BAD})
    assert "warning: the SARIF holds 1 of 2 findings" in cli("--output-format=sarif").err
