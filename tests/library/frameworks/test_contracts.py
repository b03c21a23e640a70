"""The real packages judge each contract, on a simulated GPU, in one process for all of them."""

import json
import os
import subprocess
import sys

import pytest

from tests.analysis.support import ROOT, TENSOR_CODES, findings_of, labels_of, unlabelled
from tests.guard.support import expected

FOLDER = ROOT / "fixtures" / "frameworks"
PROGRAMS = sorted(FOLDER.glob("with_*.py"))
each_program = pytest.mark.parametrize("program", PROGRAMS, ids=lambda path: path.stem)
HOOK = """\
import lightning as L, torch
class Mine(L.{owner}):
    def {name}(self, {parameters}):
        (torch.ones(2, requires_grad=True) * 2).numpy()
{uses}"""


@each_program
def test_the_linter_finds_the_marked_lines(program):
    text = program.read_text()
    found = findings_of(text, codes=TENSOR_CODES - {"TNS206"})  # the correct twins drop results
    assert sorted((f.span.line, f.code) for f in found) == expected(text.splitlines())


@pytest.mark.parametrize("case", sorted(FOLDER.glob("cases/*.py")), ids=lambda path: path.stem)
def test_small_programs(case):
    text = case.read_text()
    due = [(rule, lines) for rule, lines in labels_of(text).values()]
    found = findings_of(unlabelled(text))
    assert len(found) == len(due) == (".bad" in case.suffixes)
    assert all(f.name == rule and f.span.line in lines for f in found for rule, lines in due)


@pytest.fixture(scope="module")
def real_run(tmp_path_factory):
    folder = tmp_path_factory.mktemp("frameworks")
    scripts = [FOLDER / "run_cases.py", *PROGRAMS, FOLDER / "lightning_hooks.py"]
    env = {**os.environ, "OMP_NUM_THREADS": "1", "PYTHONPATH": str(ROOT), "HF_HUB_OFFLINE": "1"}
    command = [sys.executable, "-m", "runtime_guard", "--rehearse", *scripts]
    done = subprocess.run(command, cwd=folder, env=env, capture_output=True, text=True, check=False)
    assert (folder / "raised.json").exists(), done.stderr
    return folder


@pytest.mark.frameworks
def test_exactly_the_marked_lines_raise(real_run):
    raised = json.loads((real_run / "raised.json").read_text())
    for program in PROGRAMS:
        marked = [line for line, _ in expected(program.read_text().splitlines())]
        errors = raised[str(program)]
        assert sorted(line for line, _ in errors) == marked, errors


@pytest.mark.frameworks
def test_the_hooks_of_lightning_run_as_the_linter_takes_them_to(real_run):
    hooks = json.loads((real_run / "hooks.json").read_text())
    assert len(hooks) > 60
    for hook, calls in hooks.items():
        owner, name = hook.split(".")
        places = calls[0]["places"]
        # The module is called, and the batch is indexed.
        reads = {"1": "(x)"} if owner == "Callback" else {}
        uses = [f"        a{at}{reads.get(at, '[0]')} + torch.ones(2)\n" for at in places]
        parameters = ", ".join(f"a{at}" for at in range(calls[0]["count"]))
        text = HOOK.format(owner=owner, name=name, parameters=parameters, uses="".join(uses))
        found = {f.span.line for f in findings_of(text, codes={"TNS201", "TNS205"})}
        on_gpu = {line for line, place in enumerate(places.values(), 5) if place == "cuda"}
        assert found == on_gpu | ({4} if any(call["grad"] for call in calls) else set()), hook
