"""The package as users get it. These tests install from the package index."""

import json
import os
import shutil
import subprocess
import venv
from pathlib import Path

import pytest

from tests.cli.support import BAD, GOOD, REPOSITORY, notebook, python, settings, write

MOVED = REPOSITORY / "fixtures/callers/moved"
QUICK_PIP = {"PIP_COMPILE": "0", "PIP_DISABLE_PIP_VERSION_CHECK": "1"}


@pytest.fixture(autouse=True)
def own_environment(monkeypatch):
    for name in list(os.environ):
        if name.startswith("GIT_"):  # set inside a git hook, and aimed at the real repository
            monkeypatch.delenv(name)
    for name, value in QUICK_PIP.items():
        monkeypatch.setenv(name, value)


@pytest.fixture
def source(tmp_path):
    """The working tree's package files, committed or not."""
    copy = tmp_path / "source"
    for name in ("tensorlint", "runtime_guard"):
        shutil.copytree(REPOSITORY / name, copy / name, ignore=shutil.ignore_patterns("*.pyc"))
    for name in ("pyproject.toml", "README.md", ".pre-commit-hooks.yaml"):
        shutil.copy(REPOSITORY / name, copy)
    return copy


def commit_all(folder):
    identity = ["-c", "user.name=test", "-c", "user.email=test@example.invalid"]
    for command in (["init"], ["add", "."], [*identity, "commit", "--no-gpg-sign", "-m", "test"]):
        subprocess.run(["git", *command], cwd=folder, check=True, capture_output=True)
    return subprocess.check_output(["git", "rev-parse", "HEAD"], cwd=folder, text=True).strip()


def test_both_pre_commit_hooks(source, tmp_path, monkeypatch):
    hooks = [{"id": "tensorlint"}, {"id": "tensorlint-flake8"}]
    config = {"repos": [{"repo": str(source), "rev": commit_all(source), "hooks": hooks}]}
    write(
        {
            "user/.pre-commit-config.yaml": json.dumps(config),
            "user/pyproject.toml": settings('extend-exclude = ["vendored"]'),
            "user/bad.py": BAD,
            "user/good.py": GOOD,
            "user/study.ipynb": notebook(BAD),
            "user/vendored/old.py": BAD,
            **{f"user/{path.name}": path.read_text() for path in MOVED.glob("*.py")},
        }
    )
    commit_all("user")
    monkeypatch.setenv("PRE_COMMIT_HOME", str(tmp_path / "hooks"))

    result = python("-m", "pre_commit", "run", "--all-files", "--color=never", cwd="user")
    assert result.status == 1, result.out + result.err
    own, through_flake8 = result.out.split("- hook id: tensorlint-flake8")
    assert "bad.py:5:" in own and "study.ipynb:cell 2:5:" in own and "old.py" not in own
    assert "bad.py:5:" in through_flake8 and "TNS101" in through_flake8

    assert result.out.count("pooling.py:5:12: TNS101") == 2

    result = python("-m", "pre_commit", "run", "--files", "pooling.py", cwd="user")
    assert (result.status, result.out.count("pooling.py:5:12: TNS101")) == (1, 2)

    result = python("-m", "pre_commit", "run", "--files", "good.py", "train.py", cwd="user")
    assert (result.status, result.out.count("Passed")) == (0, 2)


def test_the_wheel_finds_the_demos_bugs_without_torch(source, check):
    built = python("-m", "pip", "wheel", "--no-deps", "--wheel-dir=dist", source)
    assert built.status == 0, built.err
    venv.create("env")
    (wheel,) = Path("dist").iterdir()
    installed = python("-m", "pip", "--python=env/bin/python", "install", wheel)
    assert installed.status == 0, installed.err
    (packages,) = Path("env").glob("lib/*/site-packages")
    assert (packages / "tensorlint/py.typed").exists() and not (packages / "torch").exists()

    shutil.copy(REPOSITORY / "fixtures/demo/train.py", ".")
    command = ["env/bin/tensorlint", "--output-format=json", "--no-cache", "train.py"]
    done = subprocess.run(command, capture_output=True)
    assert (done.returncode, json.loads(done.stdout)) == (1, check("train.py").json)
