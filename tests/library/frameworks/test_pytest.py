"""Fixtures and `parametrize` are callers. Real pytest fails exactly the tests with a finding."""

import re
import subprocess
import sys

import pytest

from tests.analysis.support import ROOT, findings_of
from tests.guard.support import expected

SUITE = ROOT / "fixtures" / "frameworks" / "suite"
TESTS = SUITE / "checks_test.py"


def test_the_linter_finds_the_marked_lines():
    text = TESTS.read_text()
    found = sorted((f.span.line, f.code) for f in findings_of(text, TESTS))
    assert found == expected(text.splitlines())


@pytest.mark.frameworks
def test_exactly_the_marked_lines_fail():
    options = ["-q", "--tb=line", "-p", "no:cacheprovider", "-c", "pytest.ini", TESTS.name]
    command = [sys.executable, "-B", "-m", "pytest", "--disable-plugin-autoload", *options]
    done = subprocess.run(command, cwd=SUITE, capture_output=True, text=True, check=False)
    failed = {int(line) for line in re.findall(r"checks_test\.py:(\d+): Runtime", done.stdout)}
    assert failed == {line for line, _ in expected(TESTS.read_text().splitlines())}, done.stdout
