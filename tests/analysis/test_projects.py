"""Facts that cross files."""

from pathlib import Path

import pytest

from tests.analysis.support import findings_of, labels_of
from tests.programs import FIXTURES

FLOAT64 = "import numpy as np, torch\ndef load():\n    return torch.from_numpy(np.zeros((2, 3)))\n"
USE = "import torch\n{}\ntorch.nn.Linear(3, 1)({}())\n"


def check(root, files, checked="main.py"):
    for name, text in {"pyproject.toml": "", **files}.items():
        path = root / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(text if isinstance(text, bytes) else text.encode())
    return findings_of(files[checked], root / checked)


@pytest.mark.parametrize("path", sorted(FIXTURES.glob("projects/**/*.py")), ids=lambda p: p.name)
def test_the_finding_is_in_the_file_that_joins_the_parts(path):
    text = path.read_text()
    findings = findings_of(text, path)
    expected = [(line, rule) for line, (rule, _) in labels_of(text).items()]
    assert [(f.span.line, f.name) for f in findings] == expected
    for finding in findings:
        assert len({Path(step.filename) for step in finding.trail} - {path}) == 2


@pytest.mark.parametrize(
    ("files", "statement", "name"),
    [
        ({"data.py": FLOAT64}, "from data import load", "load"),
        ({"data.py": FLOAT64}, "import data as d", "d.load"),
        ({"data.py": FLOAT64}, "from data import *", "load"),
        ({"src/pkg/io.py": FLOAT64, "src/pkg/__init__.py": ""}, "import pkg.io", "pkg.io.load"),
        ({"pkg/io.py": FLOAT64}, "from pkg import io", "io.load"),
        (
            {"pkg/io.py": FLOAT64, "pkg/__init__.py": "from .io import load as get"},
            "import pkg",
            "pkg.get",
        ),
        (
            {"pkg/io.py": FLOAT64, "pkg/__init__.py": "from .io import *"},
            "from pkg import load",
            "load",
        ),
        (
            {"a.py": "from b import other\n" + FLOAT64, "b.py": "from a import load\nother = 1"},
            "from b import load",
            "load",
        ),
        (
            {"data.py": FLOAT64},
            "try:\n    from data import load\nexcept ImportError:\n    load = None",
            "load",
        ),
    ],
)
def test_names_are_resolved(tmp_path, files, statement, name):
    findings = check(tmp_path, {**files, "main.py": USE.format(statement, name)})
    assert [f.code for f in findings] == ["TNS302"]


@pytest.mark.parametrize(
    "files",
    [
        {},
        {"data.py": "def load(:\n"},
        {"data.py": FLOAT64.encode("utf-16")},
        {"data.py": "from other import load", "other.py": "from data import load"},
        {"data.py": "from other import *", "other.py": "from data import *"},
        {"data.py": FLOAT64 + "if flag:\n    load = other\n"},
    ],
)
def test_a_name_that_cannot_be_resolved_is_unknown(tmp_path, files):
    assert check(tmp_path, {**files, "main.py": USE.format("from data import load", "load")}) == []


def test_a_helpers_own_fault_is_not_repeated_in_its_importers(tmp_path):
    files = {
        "helper.py": "def flat(x):\n    return x.transpose(0, 1).view(-1)\n",
        "main.py": "from helper import flat\ndef use(x):\n    return flat(x)\n",
    }
    assert check(tmp_path, files) == []
    assert [f.code for f in check(tmp_path, files, "helper.py")] == ["TNS101"]


def test_imported_code_is_never_run(tmp_path):
    trap = f"open({str(tmp_path / 'ran')!r}, 'w')\n" + FLOAT64
    assert check(tmp_path, {"data.py": trap, "main.py": USE.format("import data", "data.load")})
    assert not (tmp_path / "ran").exists()


def test_a_script_shows_a_helpers_fault_that_needs_real_arguments(tmp_path):
    helper = {"helper.py": "def flat(x):\n    return x[:, 0].view(-1)\n"}
    assert check(tmp_path, helper, "helper.py") == []
    script = "import torch\nfrom helper import flat\nflat(torch.ones(2, 3, 4))\n"
    assert check(tmp_path, {**helper, "main.py": script}) == []
    assert [f.code for f in check(tmp_path, helper, "helper.py")] == ["TNS101"]


def test_an_undecided_condition_in_imported_code_may_keep_the_arguments_from_an_op(tmp_path):
    script = "import torch\nfrom helper import last\nlast(torch.ones(2), options())\n"
    body = "def last(x, options):\n    if {}:\n        return x[:, -1]\n"
    assert check(tmp_path, {"helper.py": body.format("options.batched"), "main.py": script}) == []
    always = check(tmp_path, {"helper.py": body.format("True"), "main.py": script})
    assert [f.code for f in always] == ["TNS501"]


def test_a_script_does_not_repeat_the_doubts_of_the_code_it_runs(tmp_path):
    files = {
        "helper.py": "import torch\ndef main():\n    return x.detach().to(device).numpy()\n",
        "main.py": "import torch\nfrom helper import main\nmain()\n",
    }
    assert check(tmp_path, files) == []
    assert [f.code for f in check(tmp_path, files, "helper.py")] == ["TNS202"]


def test_imported_code_may_have_an_arm_for_each_device(tmp_path):
    files = {
        "helper.py": "def top(x, on_cpu):\n    return x.numpy() if on_cpu else x\n",
        "main.py": "import torch\nfrom helper import top\ntop(torch.ones(2).cuda(), option())\n",
    }
    assert check(tmp_path, files) == []


@pytest.mark.parametrize(("otherwise", "codes"), [("run(x)", ["TNS501"]), ("x", [])])
def test_a_condition_guards_no_call_that_both_arms_make(tmp_path, otherwise, codes):
    wrapper = f"""
import os
def seeded(run, x):
    if os.environ.get("SEED"):
        return run(x)
    else:
        return {otherwise}
"""
    main = """
import torch, lib
def project(x):
    return torch.nn.Linear(3, 1)(x)
lib.seeded(project, torch.ones(2, 4))
"""
    assert [f.code for f in check(tmp_path, {"lib.py": wrapper, "main.py": main})] == codes
