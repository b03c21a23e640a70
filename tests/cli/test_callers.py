"""Findings that a caller in another file shows, and warnings that callers refute."""

import shutil
from pathlib import Path

import pytest

from tensorlint.engine import analysis
from tests.cli.support import REPOSITORY, commented, notebook, settings, write

MOVED = REPOSITORY / "fixtures/callers/moved"
POOLING, TRAIN = ((MOVED / name).read_text() for name in ("pooling.py", "train.py"))
CONTIGUOUS = TRAIN.replace(".permute(0, 3, 1, 2)", "")
IN_POOLING, AT_CALL = [("pooling.py", 5, "TNS101")], [("train.py", 5, "TNS101")]


@pytest.fixture(autouse=True)
def project(empty_folder):
    write({"pyproject.toml": "", "pooling.py": POOLING})


def test_it_stands_in_the_callee_and_its_trail_begins_with_the_calls(check):
    middle = "import pooling\ndef flatten(x):\n    return pooling.flatten(x)\n"
    write({"train.py": TRAIN.replace("pooling", "middle"), "middle.py": middle})
    (finding,) = check("pooling.py").json
    steps = [(step["filename"], step["line"]) for step in finding["trail"]]
    assert steps == [("train.py", 5), ("middle.py", 3), ("train.py", 4)]
    assert check().json == [finding]
    write({"z.py": TRAIN.replace("pooling", "middle")})
    (finding,) = check().json
    assert [step["filename"] for step in finding["trail"][3:]] == ["z.py"]


@pytest.mark.parametrize(
    ("place", "caller", "statement", "package"),
    [
        ("pkg/pooling.py", "train.py", "from pkg import flatten", "from .pooling import *"),
        (
            "pkg/pooling.py",
            "train.py",
            "import pkg; flatten = pkg.f",
            "from .pooling import flatten as f",
        ),
        ("pkg/pooling.py", "pkg/train.py", "from . import pooling; flatten = pooling.flatten", ""),
        ("src/pkg/pooling.py", "bin/train.py", "from pkg.pooling import (  # all\n flatten)", ""),
    ],
)
def test_callers_are_found_however_they_import(check, place, caller, statement, package):
    text = TRAIN.replace("from pooling import flatten", statement)
    write({place: POOLING, caller: text, Path(place).with_name("__init__.py"): package})
    assert check(place).places == check().places == [(place, 5, "TNS101")]


@pytest.mark.parametrize("move", ["", ".cuda()"])
def test_an_operand_that_no_step_of_the_trail_made_is_still_the_callers(check, move):
    scale = "import torch\ndef scaled(x):\n    return torch.ones(3, 3).cuda() @ x\n"
    train = (
        "import torch\nfrom scale import scaled\ndef train(loader, extra):\n"
        "    for x, y in loader:\n        y = y.cuda()\n"
        f"        scaled((x if extra else x[0]){move})\n"
    )
    write({"scale.py": scale, "train.py": train})
    assert [code for *_, code in check().places] == ["TNS205"] * (not move)


def test_a_project_needs_no_mark(check):
    Path("pyproject.toml").unlink()
    write({"ops/flat.py": POOLING, "train.py": TRAIN.replace("pooling", "ops.flat")})
    assert check("ops/flat.py").places == [("ops/flat.py", 5, "TNS101")]


def test_a_notebook_is_a_caller(check):
    write({"study.ipynb": notebook("x = 1", TRAIN)})
    (finding,) = check("pooling.py").json
    assert (finding["trail"][0]["cell"], finding["trail"][0]["line"]) == (3, 5)


def test_a_caller_that_appears_changes_or_goes_refreshes_the_callee(check, analysed):
    assert check("pooling.py").places == []
    write({"train.py": TRAIN})
    assert check("pooling.py").places == IN_POOLING
    write({"train.py": CONTIGUOUS})
    assert check("pooling.py").places == []
    write({"train.py": TRAIN})
    assert check().places == IN_POOLING
    Path("train.py").unlink()
    assert check().places == []
    assert (analysed.count("pooling.py"), analysed.count("train.py")) == (1, 3)


def test_callers_see_an_unsaved_text_and_the_cache_does_not(check):
    write({"train.py": TRAIN})
    piped = ["--stdin-filename=pooling.py", "-"]
    assert check().places == IN_POOLING
    assert check(*piped, stdin=POOLING.replace(".view", ".reshape").encode()).places == []
    assert check(*piped, stdin=f"\n{POOLING}".encode()).places == [("pooling.py", 6, "TNS101")]
    assert check().places == IN_POOLING


@pytest.mark.parametrize(
    "files",
    [
        {"pyproject.toml": settings('extend-exclude = ["pooling.py"]')},
        {"train.py": TRAIN + "#" * 300_000},
    ],
    ids=["excluded callee", "caller past the budget"],
)
def test_what_the_callee_cannot_report_stays_at_the_call(check, files):
    write({"train.py": TRAIN, **files})
    assert check().places == check("train.py").places == AT_CALL


NET = """\
import torch
class Net(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.fc = torch.nn.Linear(3, 3)
    def forward(self, x):
        return self.fc(self.fc(x[:]))
"""
READER = "import numpy as np, torch\ndef read():\n    return torch.from_numpy(np.ones((2, 3){})\n"


@pytest.mark.parametrize(
    ("call", "reader", "expected"),
    [
        ("Net().cuda()(torch.ones(2, 3))", "", ("train.py", 4, "TNS205")),
        ("Net()(torch.ones(2, 3).cuda())", "", ("train.py", 4, "TNS205")),
        ("Net()(torch.ones(2, 3).long())", "", ("train.py", 4, "TNS303")),
        ("Net()(torch.ones(2, 4))", "", ("net.py", 7, "TNS501")),
        ("Net()(read())", ")", ("train.py", 4, "TNS302")),
        ("Net()(read())", ", 'f4').astype(float)", ("reader.py", 3, "TNS302")),
    ],
)
def test_the_line_to_change(check, call, reader, expected):
    script = f"import torch\nfrom net import Net\nfrom reader import read\n{call}\n"
    write({"net.py": NET, "reader.py": READER.format(reader or ")"), "train.py": script})
    assert check().places == check(expected[0]).places == [expected]


def test_a_comment_at_the_call_still_silences_it_and_is_not_unused(check):
    write({"train.py": commented(TRAIN, "# noqa: TNS101")})
    assert check("--extend-select=TNS002").places == []
    write({"other.py": TRAIN})
    assert check().places == IN_POOLING
    write({"pooling.py": commented(POOLING, "# noqa: TNS101")})
    assert check("--extend-select=TNS002").places == []


def test_per_file_ignores_of_the_caller_still_silence_it(check):
    write(
        {
            "train.py": TRAIN,
            "pyproject.toml": settings('per-file-ignores = {"train.py" = ["TNS1"]}'),
        }
    )
    assert check().places == []


def test_a_baseline_that_accepted_it_at_the_call_still_does(check):
    shutil.copytree(MOVED, ".", dirs_exist_ok=True)
    accepting = "--baseline=baseline-at-the-call.json"
    assert check(accepting).places == check(accepting, "pooling.py").places == []
    write({"train.py": TRAIN.replace("features", "other")})
    assert check(accepting).places == IN_POOLING


def test_its_fix_is_unsafe_since_another_caller_may_write_through_the_view(check):
    write({"train.py": TRAIN})
    assert check("--fix").places == IN_POOLING
    assert check("--fix", "--unsafe-fixes").places == []
    assert Path("pooling.py").read_text() == POOLING.replace(".view", ".reshape")


def test_a_caller_that_we_fail_to_run_is_no_pass(check, monkeypatch):
    real = analysis.analyse
    write({"train.py": TRAIN})

    def faulty(source, *arguments):
        return 1 / 0 if source.path.endswith("train.py") else real(source, *arguments)

    monkeypatch.setattr(analysis, "analyse", faulty)
    result = check("pooling.py")
    assert result.status == 2 and "its caller train.py was not run" in result.err


HELPERS = """\
import torch
class Noisy(torch.nn.Module):
    def forward(self, x):
        return x + torch.randn(x.shape[0], 1)
class Judge:
    def score(self, model, x):
        model.eval()
        return model(x).argmax(1).sum().item()
def show(image: torch.Tensor):
    return image.numpy()
"""
QUIETLY = "def run(judge, *a):\n    with torch.no_grad():\n        judge.score(*a)"


@pytest.mark.parametrize(
    ("code", "refuting", "doubting"),
    [
        ("TNS205", "Noisy()(torch.ones(2, 3))", "Noisy()(unknown())"),
        ("TNS205", "Noisy()(torch.ones(2, 3))", "train(Noisy())"),
        ("TNS704", QUIETLY, "def run(judge, *a):\n    judge.score(*a)"),
        ("TNS704", "with torch.no_grad():\n    Judge().score(m, x)", "later(Judge().score)"),
        ("TNS203", "show(torch.ones(3))", "def f(x):\n    show(x)"),
        ("TNS203", "def f(x):\n    show(x.detach().cpu())", "def f(x):\n    show(x.detach())"),
    ],
)
def test_callers_refute_unless_one_passes_an_unknown(check, code, refuting, doubting):
    def is_reported():
        return code in [row["code"] for row in check("helpers.py").json]

    opening = "import torch\nfrom helpers import *\n"
    write({"helpers.py": HELPERS, "tests/test_it.py": opening + refuting})
    assert is_reported()
    write({"use.py": opening + refuting})
    assert not is_reported()
    write({"other.py": opening + doubting})
    assert is_reported()


def test_a_call_that_fails_for_its_device_still_shows_that_there_is_no_grad(check):
    helper = "import numpy, torch\ndef turn(net, x):\n    return numpy.rot90(net(x))\n"
    use = "import torch, helpers\nnet = torch.nn.Linear(2, 2).cuda()\nwith torch.{}_grad():\n"
    use += "    helpers.turn(net, torch.ones(2, 2).cuda())\n"
    for mode, codes in (("no", ["TNS202"]), ("enable", ["TNS201", "TNS202"])):
        write({"helpers.py": helper, "use.py": use.format(mode)})
        assert sorted(row["code"] for row in check("helpers.py").json) == codes


@pytest.mark.parametrize(
    ("line", "is_reported"),
    [
        ("torch.set_default_tensor_type('torch.cuda.FloatTensor')", False),
        ("torch.set_default_device('cuda')", False),
        ("torch.set_default_device('cpu')", True),
        ("# torch.set_default_device('cuda')", True),
        ("with torch.device(where()):  # no set_default_device\n    torch.ones(2)", True),
    ],
)
def test_a_program_that_makes_its_tensors_on_the_gpu_refutes(check, line, is_reported):
    program = f"import torch, helpers\n{line}\ntrain(helpers.Noisy(), torch.ones(2))\n"
    write({"helpers.py": HELPERS, "use.py": program})
    assert (("helpers.py", 4, "TNS205") in check("helpers.py").places) == is_reported


@pytest.mark.parametrize(("imports", "is_reported"), [("helpers, start", False), ("helpers", True)])
def test_a_module_that_a_caller_loads_may_set_the_default_device(check, imports, is_reported):
    setup = "import torch\ntorch.set_default_device('cuda')\nZERO = torch.zeros(1)\n"
    program = f"import torch, {imports}\ntrain(helpers.Noisy(), torch.ones(2))\n"
    write({"helpers.py": HELPERS, "use.py": program, "start.py": setup})
    assert (("helpers.py", 4, "TNS205") in check("helpers.py").places) == is_reported


def test_the_caller_of_a_caller_may_be_the_one_that_refutes(check):
    use = "import torch\nfrom middle import plot\nplot(torch.ones(3){})\n"
    write({"helpers.py": HELPERS, "middle.py": "import helpers\ndef plot(x):\n    helpers.show(x)"})
    for ending, codes in (("", []), (" * unknown()", ["TNS203"]), (".cuda()", ["TNS202"])):
        write({"use.py": use.format(ending)})
        assert [row["code"] for row in check().json if row["line"] == 10] == codes
    write({"use.py": use.format(""), "pyproject.toml": settings("check-every-numpy = true")})
    assert ("helpers.py", 10, "TNS203") in check().places


def test_a_script_that_never_speaks_of_devices_chooses_no_gpu(check):
    clock = """\
import torch
class Clock:
    def __init__(self, device="cpu"):
        self.delay = torch.ones(3, device=device)
    def phase(self, times):
        return times - self.delay
"""
    script = "import clock, settings, torch\nclock.Clock(**settings.read()).phase(torch.ones(3))\n"
    write({"clock.py": clock, "demo.py": script})
    assert check("demo.py").places == []
    write({"demo.py": f"{script}print(torch.cuda.max_memory_allocated())\n"})
    assert check("demo.py").places == [("demo.py", 2, "TNS205")]


@pytest.mark.parametrize(("program", "is_reported"), [("start.py", False), ("demo/start.py", True)])
def test_a_program_in_a_folder_above_may_set_the_default_device(check, program, is_reported):
    setup = "import torch\ntorch.set_default_device('cuda')\nZERO = torch.zeros(1)\n"
    write({"models/helpers.py": HELPERS, program: setup})
    found = check("models/helpers.py").places
    assert (("models/helpers.py", 4, "TNS205") in found) == is_reported
