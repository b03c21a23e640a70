"""The labelled programs of fixtures/reported_bugs that run on a CPU, under the guard."""

import json
import re

from tensorlint.rules.catalogue import all_rules
from tests.guard.support import FIXTURES
from tests.programs import programs

GUARDED = {rule.name for rule in all_rules() if rule.guard}
LABEL = re.compile(r"# bug: ([a-z0-9-]+)")
SLOW_OR_ABSENT = re.compile(r"needs: cuda|sklearn|pandas|matplotlib")


def test_each_bug_is_found_on_a_labelled_line_and_correct_programs_stay_quiet(python, tmp_path):
    chosen = {}
    for program in programs("reported_bugs"):
        source = program.text
        labels = {
            (number, label[1])
            for number, line in enumerate(source.splitlines(), 1)
            if (label := LABEL.search(line))
        }
        runs = "import torch" in source and not SLOW_OR_ABSENT.search(source)
        if runs and program.kind != "lines" and {name for _, name in labels} <= GUARDED:
            chosen[program.write(tmp_path)] = labels
    assert len(chosen) > 90

    assert python(FIXTURES / "run_programs.py", *chosen, cwd=tmp_path).returncode == 0

    wrong = {}
    for path, labels in chosen.items():
        findings = json.loads((tmp_path / f"{path.name}.json").read_text())
        found = {(finding["line"], finding["name"]) for finding in findings}
        log = (tmp_path / f"{path.name}.log").read_text()
        as_labelled = found & labels if labels else "no findings" in log and "Traceback" not in log
        if not as_labelled or "internal error" in log:
            wrong[path.name] = log
    assert not wrong
