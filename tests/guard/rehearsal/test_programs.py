"""The labelled programs that need CUDA."""

import re

import pytest

from tests.programs import programs

LABEL = re.compile(r"# bug: ([a-z0-9-]+)")
NEEDING_CUDA = [program for program in programs() if "# needs: cuda" in program.text]


@pytest.mark.parametrize("program", NEEDING_CUDA, ids=lambda program: program.name)
def test_a_bug_is_reported_at_its_line_and_a_correct_program_runs_clean(rehearse, program):
    done = rehearse(program.text, prelude="")
    lines = enumerate(program.text.splitlines(), 1)
    labels = {(number, label[1]) for number, line in lines if (label := LABEL.search(line))}
    if labels:
        assert labels & {(finding["line"], finding["name"]) for finding in done.findings}, done.err
    else:
        assert (done.status, done.found) == (0, []), done.err
