"""The files that are checked are those that the real git does not ignore."""

import itertools
import os
import random
import subprocess

import pytest

from tensorlint.engine.discovery import find_files
from tensorlint.settings import Settings

# Inside a git hook, these would aim git at the real repository.
ENVIRONMENT = {name: value for name, value in os.environ.items() if not name.startswith("GIT_")}
FOLDERS = ["", "a/", "a/b/", "a/b/a/", "b/", ".c/", "x.py.d/", "a b/"]
NAMES = ["x.py", "ab.py", "B.py", "é.py", "#1.py", "!.py", "[a].py"]
PARTS = [
    *("a", "b", "*", "*", "**", "**", "x.py", "*.py", "?.py", "??.py", "a*", "a b", ".*", "A"),
    *("[ab]*", "[!a]*", "[^x].py", "[A-Z].py", "[[:upper:]]*", "\\#*", "\\!.py", "\\[a].py"),
    *("é.py", "*.d", "{a,b}", "[z-a]", "\\a", "**.py", "."),
]


@pytest.fixture(scope="module")
def repository(tmp_path_factory):
    root = tmp_path_factory.mktemp("repository")
    subprocess.run(["git", "init", "-q"], cwd=root, env=ENVIRONMENT, check=True)
    for folder, name in itertools.product(FOLDERS, NAMES):
        (root / folder).mkdir(exist_ok=True)
        (root / folder / name).touch()
    return root


def compare(root, top, inner="", exclude=""):
    """How many files git keeps."""
    for name, rules in {
        ".gitignore": top,
        "a/.gitignore": inner,
        ".git/info/exclude": exclude,
    }.items():
        (root / name).parent.mkdir(exist_ok=True)
        (root / name).write_bytes(rules.encode())
    config = ["-c", f"core.excludesFile={os.devnull}", "-c", "core.ignoreCase=false"]
    command = ["git", *config, "ls-files", "-zo", "--exclude-standard", "*.py"]
    listed = subprocess.check_output(command, cwd=root, env=ENVIRONMENT).split(b"\0")[:-1]
    theirs = {str(root / os.fsdecode(name)) for name in listed}
    for start in (root, root / "a" / "b"):
        due = {path for path in theirs if path.startswith(f"{start}{os.sep}")}
        if due or start == root:  # an ignored folder is checked when it is named
            found = set(find_files([str(start)], lambda _: Settings(root=str(root))))
            assert found == due, (top, inner, exclude)
    return len(theirs)


@pytest.mark.parametrize(
    "rules",
    [
        "*\n!*/\n!*.py",
        "a/**\n!a/x.py",
        "a/**\n!a/**/\n!a/**/*.py",
        "a/**/",
        "a/\n!a/x.py",
        "/*\n!/a\n/a/*\n!/a/b",
        "\ufeffx.py\r\nb/ \r\n ab.py\r\n#1.py\r\n!\r\n/\r\n",
        "x.py\\ \nab.py\\",
    ],
)
def test_well_known_forms(repository, rules):
    assert compare(repository, rules) > 0


def test_generated_rules(repository):
    chance = random.Random(0)

    def rules(most):
        return "".join(
            chance.choice(["", "", "!"])
            + chance.choice(["", "", "/"])
            + "/".join(chance.choices(PARTS, k=chance.choice([1, 1, 2, 2, 3])))
            + chance.choice(["", "", "", "/", " "])
            + "\n"
            for _ in range(chance.randint(0, most))
        )

    counts = {compare(repository, rules(5), rules(2), rules(1)) for _ in range(200)}
    assert len(counts) > 20
