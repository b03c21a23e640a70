"""Under a test runner or a launcher, every finding counts, and no expected error does."""

import re

import pytest

from tests.guard.support import FIXTURES, codes, expected, summarised

SUITE = (FIXTURES / "pytest_suite.py").read_text()
DUE = expected(SUITE.splitlines())
DOUBLE_INTO_GRU = "torch.nn.GRU(2, 2)(torch.ones(1, 1, 2).double())"  # checked in Python


@pytest.fixture
def suite(tmp_path):
    (tmp_path / "test_model.py").write_text(SUITE)
    return tmp_path


def test_the_plugin_fails_each_test_that_has_a_finding(python, suite):
    done = python("-m", "pytest", "-q", "--tensor-guard", "-p", "no:hypothesispytest", cwd=suite)
    summary, _, ending = done.stdout.partition("tensor guard")[2].partition("short test summary")
    found = re.findall(r":(\d+):\d+: (TNS\d+)", summary)
    assert sorted((int(line), code) for line, code in found) == DUE, done.stdout
    failed = set(re.findall(r"^FAILED .*::(\w+)", ending, flags=re.M))
    assert failed == set(re.findall(r"def (test_(?:silent|fault|error|unexpected)\w*)", SUITE))


def test_running_pytest_finds_what_the_plugin_finds(python, suite):
    done = python("-m", "runtime_guard", "-m", "pytest", "-p", "no:hypothesispytest", cwd=suite)
    assert (done.returncode, summarised(done.stderr)) == (1, DUE), done.stderr
    assert "PytestAssertRewriteWarning" not in done.stdout


@pytest.mark.parametrize(("kind", "found"), [("RuntimeError", []), ("KeyError", ["TNS501"])])
def test_under_unittest_an_error_counts_if_the_test_fails(run, kind, found):
    done = run(f"""
        import unittest, torch
        class Case(unittest.TestCase):
            def test_sizes(self):
                with self.subTest(), self.assertRaises({kind}):
                    torch.ones(2) + torch.ones(3)
        unittest.main()
    """)
    assert (done.status, codes(done.err)) == (len(found), found)


def test_an_error_that_hydra_catches(run):
    done = run(f"""
        import logging, hydra, torch
        logging.root.handlers, kept = [], logging.root.handlers
        @hydra.main(version_base="1.3", config_path=None)
        def main(config):
            logging.root.handlers = kept  # the test runner's own
            {DOUBLE_INTO_GRU}
        main()
    """)
    assert (done.status, summarised(done.err)) == (1, [(6, "TNS302")])


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(
    ("launch", "found"),
    [
        ("try: main()\nexcept Exception: sys.exit('failed')", ["TNS302"]),
        ("try: main()\nexcept Exception: traceback.print_exc()", ["TNS302"]),
        ("thread = threading.Thread(target=main); thread.start(); thread.join()", ["TNS302"]),
        ("try: main()\nexcept Exception: traceback.print_exc(); result = torch.ones(1)", []),
    ],
)
def test_an_error_that_a_launcher_catches(run, launch, found):
    done = run(f"import sys, threading, traceback, torch\ndef main(): {DOUBLE_INTO_GRU}\n{launch}")
    assert (done.status, codes(done.err)) == (len(found), found)
