"""The ways in, each in a process of its own."""

import json
import signal
import sys

import pytest

from tests.guard.support import FIXTURES, expected

SHOWS_ITSELF = """\
import __main__, sys
print(sys.argv, sys.path[0], __name__, __file__, __package__, __main__.__dict__ is globals())
print("torch" in sys.modules, "libcst" in sys.modules)
sys.exit(3)
"""


@pytest.mark.parametrize("program", [["tools/job.py"], ["-m", "tools.job"], ["tools"]])
def test_a_program_sees_what_it_would_under_python(python, tmp_path, program):
    (tmp_path / "tools").mkdir()
    for name in ("job.py", "__main__.py"):
        (tmp_path / "tools" / name).write_text(SHOWS_ITSELF)
    words = [*program, "--strict", "--", "-m", "--help"]
    plain = python(*words, cwd=tmp_path)
    guarded = python("-m", "runtime_guard", "--every", "2", *words, cwd=tmp_path)
    assert (guarded.returncode, guarded.stdout) == (3, plain.stdout)


def test_importing_the_guard_and_its_plugin_imports_nothing_heavy(python):
    done = python(
        "-c",
        "import sys, runtime_guard.pytest_plugin; print('tensorlint' in sys.modules);"
        "import runtime_guard.cli; print({'torch', 'libcst'} & set(sys.modules))",
    )
    assert done.stdout == "False\nset()\n"


def test_without_torch_it_says_how_to_install_it(python):
    done = python("-S", "-m", "runtime_guard", __file__)
    assert done.returncode == 2
    assert "pip install torch" in done.stderr


def test_the_report_survives_a_kill(python, tmp_path):
    (tmp_path / "job.py").write_text(
        "import os, sys, torch\ntorch.zeros(1).log()\n"
        "print('libcst' in sys.modules, flush=True)\nos.kill(os.getpid(), 9)"
    )
    done = python("-m", "runtime_guard", "--report", "out.json", "job.py", cwd=tmp_path)
    assert (done.returncode, done.stdout) == (-signal.SIGKILL, "False\n")
    assert [found["code"] for found in json.loads((tmp_path / "out.json").read_text())] == [
        "TNS603"
    ]


def findings_of(python, tmp_path, script, *launcher):
    report = tmp_path / "report.json"
    done = python(*launcher, "-m", "runtime_guard", "--report", report, script, cwd=tmp_path)
    findings = json.loads(report.read_text())
    due = expected(script.read_text().splitlines())
    assert sorted((found["line"], found["code"]) for found in findings) == due, done.stderr
    assert "internal error" not in done.stderr
    assert done.returncode == 1
    return done, [found["message"] for found in sorted(findings, key=lambda found: found["line"])]


def test_threads_workers_and_compiled_code(python, tmp_path):
    done, messages = findings_of(python, tmp_path, FIXTURES / "workers.py")
    assert done.stdout == "finished\n"
    assert messages[0].endswith("(4 times)") and messages[1].endswith("(4 times)")
    assert done.stderr.count("help:") == len(messages)
    assert "results are those of eager mode" in done.stderr


def test_two_ranks_give_one_report_and_the_same_weights_and_checkpoints(python, tmp_path):
    torchrun = ["-m", "torch.distributed.run", "--nproc-per-node", "2"]
    torchrun += ["--rdzv-backend", "c10d", "--rdzv-endpoint", "127.0.0.1:0"]
    torchrun += ["--local-addr", "127.0.0.1"]
    # Each rank's parent is then a shell of its own, as on many clusters.
    torchrun += ["--no-python", "sh", "-c", '"$0" "$@"; exit $?', sys.executable]
    done, messages = findings_of(python, tmp_path, FIXTURES / "ranks.py", *torchrun)
    assert [message.rpartition("(")[2] for message in messages] == [
        "ranks 0, 1; 2 times)",
        "rank 1)",
    ]
    assert sorted(done.stdout.split()) == ["identical", "identical", "saved"]
    assert done.stderr.count("tensorlint: 2 findings") == 1
