"""Unedited framework programs run clean, and show a planted device bug."""

import pytest

from tests.guard.support import FIXTURES, ROOT, expected, summarised

PROGRAMS = FIXTURES / "rehearsal"
REHEARSE = ("-m", "runtime_guard", "--rehearse")
TWO_RANKS = (
    "-m",
    "torch.distributed.run",
    "--standalone",
    "--local-addr=127.0.0.1",
    "--nproc-per-node=2",
)


@pytest.mark.frameworks
@pytest.mark.parametrize("variant", ["correct", "planted"])
@pytest.mark.parametrize(
    "command",
    [
        "with_trainer.py fp16",
        "with_trainer.py bf16",
        "with_accelerate.py",
        "with_lightning.py",
        "on_ranks.py",
    ],
)
def test_program(python, tmp_path, command, variant):
    name, *arguments = command.split()
    launcher = TWO_RANKS if name == "on_ranks.py" else ()
    done = python(*launcher, *REHEARSE, PROGRAMS / name, *arguments, variant, cwd=tmp_path)
    planted = expected((PROGRAMS / name).read_text().splitlines()) if variant == "planted" else []
    assert "finished" in done.stdout and "internal error" not in done.stderr, done.stderr
    assert (summarised(done.stderr), done.returncode) == (planted, int(bool(planted)))


@pytest.mark.frameworks
def test_spawned_ranks_and_their_workers_rehearse_too(python, tmp_path):
    program = PROGRAMS / "spawned.py"
    done = python(*REHEARSE, "--gpus", "2", "--steps", "2", program, cwd=tmp_path)
    assert summarised(done.stderr) == expected(program.read_text().splitlines()), done.stderr
    assert done.returncode == 1 and "stopped after 2 optimizer steps" in done.stderr


def test_pytest_runs_the_tests_that_need_a_gpu(python):
    done = python("-m", "pytest", "-q", "--tensor-rehearse", PROGRAMS / "gpu_suite.py", cwd=ROOT)
    assert "2 failed, 2 passed" in done.stdout, done.stdout
    assert "TNS205" in done.stdout and "CUDA graphs cannot be simulated" in done.stdout
    assert done.returncode == 2


def test_our_own_cuda_tests_pass_in_a_rehearsal(python):
    simulated = ("-p", "fixtures.guard.rehearsal.simulated", "-m", "cuda and not card")
    done = python("-m", "pytest", "-q", *simulated, "tests/guard")
    assert done.returncode == 0 and " skipped" not in done.stdout, done.stdout


def test_the_shipped_tables_match_the_installed_torch(python):
    done = python(ROOT / "tools" / "cuda_tables.py", "--check")
    assert done.returncode == 0, done.stderr
