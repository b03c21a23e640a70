"""A run that was not checked says so, and exits with 2."""

import json
import os
import py_compile
import sys

import pytest
import torch

import runtime_guard
from runtime_guard._hooks import training
from runtime_guard._report import ranks
from tests.guard.support import codes

WRAPS = "import torch; torch.zeros(1, dtype=torch.uint8) - 1"
NOTEBOOK = json.dumps({"cells": [{"cell_type": "code", "source": WRAPS}], "nbformat": 4})


@pytest.mark.parametrize(
    ("name", "text", "cause"),
    [
        ("train.ipynb", NOTEBOOK, "is a notebook"),
        ("saved_as.py", NOTEBOOK, "is a notebook"),
        ("config.json", '{"epochs": 3}', "not a Python program"),
        ("config.yaml", "epochs: 3", "not a Python program"),
        ("train.sh", "#!/bin/sh\npython train.py", "not a Python program"),
    ],
)
def test_a_file_that_is_no_program_is_refused(run, name, text, cause):
    done = run(text, name=name)
    assert (done.status, done.findings) == (2, None)
    assert cause in done.err


def test_a_program_runs_without_its_suffix_or_its_source(run, tmp_path):
    assert codes(run(WRAPS, name="train").err) == ["TNS301"]
    py_compile.compile(tmp_path / "train", tmp_path / "train.pyc")
    assert codes(run("", "train.pyc").err) == ["TNS301"]


@pytest.mark.parametrize("program", [["-m", "no_such_module"], ["."]])
def test_a_module_that_is_not_there(run, program):
    done = run("", *program)
    assert done.status == 2
    assert "not checked in full" in done.err


def test_an_old_torch_is_refused(run, monkeypatch):
    monkeypatch.setattr(torch, "__version__", "2.5.1+cu124")
    done = run("print('ran')")
    assert (done.status, done.out) == (2, "")
    assert "needs torch 2.6 or later, not 2.5.1" in done.err
    with pytest.raises(ImportError, match=r"2\.6"):
        runtime_guard.guard()
    monkeypatch.setattr(torch, "__version__", "2.10.0a0+git1234")
    assert run("print('ran')").status == 0


def test_a_guard_that_cannot_start(run, monkeypatch):
    monkeypatch.setattr(training, "register_optimizer_step_post_hook", None)
    done = run("print('ran')")
    assert (done.status, done.out) == (2, "")
    assert "could not start" in done.err


@pytest.mark.parametrize(
    ("program", "script"),
    [
        (["-m", "runtime_guard"], "try: import torch\nexcept BaseException: pass"),
        (["-m", "pytest", "-p", "no:hypothesispytest", "--tensor-guard"], "def test_it(): pass"),
    ],
)
def test_it_cannot_start_when_torch_is_imported_later(python, tmp_path, program, script):
    (tmp_path / "torch.py").write_text("__version__ = '2.3.0'")
    (tmp_path / "job.py").write_text(script)
    done = python(*program, "job.py", cwd=tmp_path)
    assert done.returncode == 2
    assert "could not start: the guard needs torch 2.6" in done.stdout + done.stderr


def test_a_program_that_ran_no_op_is_told_so(run):
    assert "nothing was watched" in run("import torch").err
    assert "nothing was watched" not in run("import torch; torch.ones(1)").err


def test_work_that_ran_only_in_other_processes(run):
    launch = "import subprocess, sys, torch; subprocess.run([sys.executable, '-S', '-c', ''])"
    done = run(launch)
    assert done.status == 2
    assert "nothing was watched" in done.err
    done = run(f"{launch}; torch.ones(1)")
    assert done.status == 0
    assert "skipped Python programs started with `subprocess`: 1" in done.err


def test_a_report_that_cannot_be_written_at_the_end(run, tmp_path):
    (tmp_path / "out").mkdir()
    done = run("import shutil, torch; shutil.rmtree('out')", "--report", "out/report.json")
    assert done.status == 2
    assert "cannot write" in done.err


def test_leaving_through_os_exit_keeps_the_status(python, tmp_path):
    (tmp_path / "job.py").write_text(f"{WRAPS}\nimport os; os._exit(0)")
    done = python("-m", "runtime_guard", "job.py", cwd=tmp_path)
    assert (done.returncode, codes(done.stderr)) == (1, ["TNS301"])


class TestRanks:
    """Rank 0 runs here. Rank 1 is a process that ends before it, and never imports torch."""

    @pytest.fixture(autouse=True)
    def launch(self, tmp_path, monkeypatch):
        monkeypatch.setattr(ranks, "_PATIENCE", 0.1)
        variables = {"RANK": "0", "LOCAL_RANK": "0", "WORLD_SIZE": "2", "LOCAL_WORLD_SIZE": "2"}
        variables["TORCHELASTIC_ERROR_FILE"] = str(tmp_path / "0" / "error.json")
        for name, value in variables.items():
            monkeypatch.setenv(name, value)

    @staticmethod
    def starting_rank_one(script):
        command = [sys.executable, "-m", "runtime_guard", "other.py"]
        return f"""
            import os, pathlib, subprocess, torch
            pathlib.Path("other.py").write_text({script!r})
            subprocess.run({command}, env=os.environ | {{"RANK": "1", "LOCAL_RANK": "1"}})
            torch.ones(1)
        """

    @pytest.mark.parametrize("script", ["pass", "import os; os._exit(0)"])
    def test_one_that_finishes(self, run, script):
        for _ in range(2):  # a wrapper may run several programs in turn
            assert run(self.starting_rank_one(script)).status == 0

    @pytest.mark.parametrize(
        "script",
        [
            "import os; os.kill(os.getpid(), 9)",
            "import atexit, os; atexit.register(os.remove, 'tensorlint-0/rank1.part')",
        ],
    )
    def test_one_whose_report_is_lost(self, run, script):
        done = run(self.starting_rank_one(script))
        assert done.status == 2
        assert "no full report came from rank 1" in done.err

    def test_one_whose_report_is_damaged(self, run):
        done = run(self.starting_rank_one("") + "    open('tensorlint-0/rank1.part', 'w').close()")
        assert done.status == 2
        assert "could not be read" in done.err

    def test_one_that_runs_with_no_guard(self, run):
        done = run(WRAPS)
        assert (done.status, codes(done.err)) == (2, ["TNS301"])

    def test_with_no_folder_to_meet_in_each_answers_for_itself(self, run, monkeypatch):
        monkeypatch.setenv("TORCHELASTIC_ERROR_FILE", "")
        monkeypatch.setenv("RANK", "1")
        assert run(WRAPS).status == 1
        assert os.path.exists("report.rank1.json") and not os.path.exists("report.json")
