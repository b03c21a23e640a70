"""Outlines, and the callers that they give."""

import os

import pytest

from tensorlint.project import importers
from tensorlint.project.importers import Importers
from tensorlint.project.outline import outline_of

DEFINES = "def f(x): ...\n"


def callers(files, name):
    paths = {os.path.join(os.sep, "p", *name.split("/")): name for name in files}
    found = Importers({path: outline_of(path, files[name]) for path, name in paths.items()})
    return [paths[path] for path in found.callers(os.path.join(os.sep, "p", *name.split("/")))]


@pytest.fixture(autouse=True, params=[1000, -1], ids=["searched", "tabled"])
def both_look_ups(request, monkeypatch):
    monkeypatch.setattr(importers, "_SCANS", request.param)


@pytest.mark.parametrize(
    "statement",
    [
        "import os, a.b as c",
        "from a import (x,  # (one\r\n  b)",
        "from a.b import \\\n f",
        "try: from .a import b",
        "if x:\n\tfrom a.b import *",
    ],
)
def test_spellings_of_an_import(statement):
    files = {"a/b.py": DEFINES, "b.py": DEFINES, "user.py": f"{statement}\ngo()"}
    assert (callers(files, "a/b.py"), callers(files, "b.py")) == (["user.py"], [])


def test_a_package_passes_on_only_the_names_that_it_takes():
    files = {
        "a/__init__.py": "from .b import f as g\nfrom .c import h",
        "a/b.py": DEFINES,
        "one.py": "from a import g\ng()",
        "other.py": "from a import h\nh()",
    }
    assert callers(files, "a/b.py") == ["one.py"]


def test_nearest_first_then_programs_and_tests_last():
    filler = "#" * 60_000
    files = {
        "m.py": DEFINES,
        "a_test.py": "import m\nf()",
        "b.py": f"import m\n{DEFINES}{filler}",
        "c.py": f"import m\n{DEFINES}{filler}",
        "a.py": f"import c\nf(){filler}",
    }
    assert callers(files, "m.py") == ["b.py", "a.py", "a_test.py"]


def test_a_circle_of_imports_ends():
    files = {"a.py": f"import b\n{DEFINES}", "b.py": f"import a\n{DEFINES}"}
    assert callers(files, "a.py") == ["b.py"]


def test_only_ten_of_many_short_programs_are_run():
    script = "from a import f\nif __name__ == '__main__':\n    f(1)\n"
    files = {"a.py": DEFINES, **{f"example{n}.py": script for n in range(40)}}
    assert len(callers(files, "a.py")) == 10
