"""Every way into the linter gives the same findings on the fixtures."""

import ast
import io
import shutil
import sys
from pathlib import Path

import pytest
from flake8.main.cli import main as flake8_main
from flake8.utils import stdin_get_value

from tests.cli.support import REPOSITORY, notebook, python, write
from tests.programs import programs

FLAKE8 = ["--isolated", "--select=TNS", "--format=%(path)s %(row)d %(col)d %(code)s"]


@pytest.fixture(scope="module")
def checked(tmp_path_factory):
    """A copy of the fixtures, away from this project's settings, and the command's findings."""
    folder = tmp_path_factory.mktemp("fixtures")
    for name in ("demo", "projects"):
        shutil.copytree(REPOSITORY / "fixtures" / name, folder / name)
    for program in programs("reported_bugs"):
        program.write(folder)
    result = python("-m", "tensorlint", "--no-cache", "--output-format=json", cwd=folder)
    assert (result.status, result.err) == (1, "")
    rows = [row for row in result.json if row["filename"].endswith(".py")]
    return folder, sorted((r["filename"], r["line"], r["column"], r["code"]) for r in rows)


@pytest.fixture
def expected(checked, empty_folder, monkeypatch):
    monkeypatch.chdir(checked[0])
    return checked[1]


def parsed(output):
    rows = map(str.split, output.splitlines())
    return sorted((str(Path(path)), int(line), int(col), code) for path, line, col, code in rows)


@pytest.mark.parametrize("jobs", [1, 2])
def test_flake8(expected, jobs):
    assert parsed(python("-m", "flake8", *FLAKE8, f"--jobs={jobs}").out) == expected


def test_flake8_on_standard_input(expected, monkeypatch, capsys):
    # A process for each file would take minutes, so only the demo gets one.
    demo = Path("demo/train.py")
    arguments = [*FLAKE8, f"--stdin-display-name={demo}", "-"]
    output = python("-m", "flake8", *arguments, stdin=demo.read_bytes()).out
    for path in set(Path().rglob("*.py")) - {demo}:
        monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(path.read_bytes())))
        stdin_get_value.cache_clear()
        flake8_main([*FLAKE8, f"--stdin-display-name={path}", "-"])
    assert parsed(output + capsys.readouterr().out) == expected


def cut_into_cells(text):
    """The cells, and the script's line at which each starts."""
    starts = [1]
    for statement in ast.parse(text).body[:-1]:
        # An expression that ends a cell is displayed, so it means something else there.
        if not isinstance(statement, ast.Expr):
            starts.append(statement.end_lineno + 1)
    lines = [*text.splitlines(), "pass"]
    ends = [*starts[1:], len(lines) + 1]
    cells = ["\n".join(lines[a - 1 : b - 1]) for a, b in zip(starts, ends, strict=True)]
    return cells, starts


def test_scripts_cut_into_cells(checked, check):
    folder, expected = checked
    starts = {}
    for path in [*folder.glob("reported_bugs/*.py"), folder / "demo/train.py"]:
        name = str(path.relative_to(folder))
        cells, starts[name] = cut_into_cells(path.read_text("utf-8"))
        write({f"{name}.ipynb": notebook("%load_ext autoreload", *cells)})
    found = []
    for row in check("--no-cache").json:
        name = row["filename"].removesuffix(".ipynb")
        line = starts[name][row["cell"] - 3] + row["line"] - 1
        found.append((name, line, row["column"], row["code"]))
    assert sorted(found) == [row for row in expected if row[0] in starts]
