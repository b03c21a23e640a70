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


ESTIMATOR = """\
import torch
class Estimator:
    def __init__(self, widths=(8, 4)):
        self.widths = widths
    def fit(self):
        first, second = self.widths
        return torch.nn.Linear(second, 1)(torch.nn.Linear(3, first)(torch.ones(2, 3)))
"""


@pytest.mark.parametrize(
    ("body", "lines"),
    [
        ("Estimator().fit()", [7]),
        ("Estimator((8, 8)).fit()", []),
        ("with pytest.raises(RuntimeError): Estimator().fit()", []),
    ],
)
def test_a_test_shows_a_fault_that_lies_wholly_in_the_library(tmp_path, body, lines):
    (tmp_path / "pyproject.toml").touch()
    (library := tmp_path / "estimator.py").write_text(ESTIMATOR)
    test = f"import pytest\nfrom estimator import Estimator\ndef test_fit():\n    {body}\n"
    (tmp_path / "test_estimator.py").write_text(test)
    assert [f.span.line for f in findings_of(ESTIMATOR, library)] == lines
