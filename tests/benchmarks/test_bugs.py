"""The scores of `make bench-bugs`, on a repository made here."""

import json
import subprocess
from types import SimpleNamespace

import pytest

from benchmarks.bugs import noise, safeguards
from benchmarks.bugs.__main__ import main
from benchmarks.bugs.common import TABLES, read_table
from benchmarks.clones import Clones
from tensorlint.rules.catalogue import all_rules

REPOSITORY = "example/net"
FAULTY = "import torch\nx = torch.ones(2, 3).t()\ny = x.view(\n    6\n)\n"
MENDED = FAULTY.replace("x.view", "x.contiguous().view")
FILES = {
    "flatten.py": FAULTY,
    "never_mended.py": FAULTY,
    "json.py": "raise SystemExit('checked code must not run')\n",
    "with space/settings.yaml": "rate: 0.1\n",
    "weights.bin": "0",
}


@pytest.fixture(scope="module")
def origin(tmp_path_factory):
    folder = tmp_path_factory.mktemp("host")
    clone = folder / REPOSITORY
    (clone / "with space").mkdir(parents=True)
    (folder / "example+net").symlink_to(clone)

    def git(*arguments):
        identity = ["-c", "user.name=test", "-c", "user.email=test@example.invalid"]
        return subprocess.check_output(["git", *identity, *arguments], cwd=clone, text=True).strip()

    def commit(files):
        for name, text in files.items():
            (clone / name).write_text(text)
        git("add", ".")
        git("commit", "--message=change")
        return git("rev-parse", "HEAD")

    git("init", "--quiet")
    return SimpleNamespace(
        folder=folder, faulty=commit(FILES), fixed=commit({"flatten.py": MENDED})
    )


@pytest.fixture
def score(origin, tmp_path, capsys):
    def run(*arguments, **tables):
        for name, rows in tables.items():
            columns = list(read_table(TABLES / f"{name}.tsv")[0])
            lines = [columns, *([row.get(column, "-") for column in columns] for row in rows)]
            (tmp_path / f"{name}.tsv").write_text("".join("\t".join(c) + "\n" for c in lines))
        main([*arguments, f"--clones={origin.folder}", f"--tables={tmp_path}"])
        return capsys.readouterr().out

    return run


def test_a_bug_counts_if_its_rule_fits_and_its_fix_ends_the_finding(origin, score):
    bug = {
        "repo": REPOSITORY,
        "commit": origin.faulty,
        "path": "flatten.py",
        "lines": "4",
        "fix_commit": origin.fixed,
        "fixed_lines": "4",
        "rule": "view-noncontiguous",
        "scope": "file",
        "half": "work",
    }
    unrelated = {**bug, "rule": "uint8-wraparound", "half": "check", "scope": "project"}
    output = score("bugs", bugs=[bug, {**bug, "path": "never_mended.py"}, unrelated])
    assert "| work | 1 of 2 | 1 of 2 | 0 of 0 | 0 |" in output
    assert "missed: example/net never_mended.py:4" in output
    assert "| check | 0 of 1 | 0 of 0 | 0 of 1 | 0 |" in output
    assert "uint8-wraparound" not in output


def test_only_a_new_finding_counts_for_a_lost_safeguard(origin, score):
    start = MENDED.index(".contiguous()")
    lost = {"repo": REPOSITORY, "path": "flatten.py", "kind": "contiguous", "label": "bug"}
    lost["edits"] = json.dumps([[start, start + len(".contiguous()"), ""]])
    output = score(
        "safeguards",
        "noise",
        projects=[{"repo": REPOSITORY, "commit": origin.fixed}],
        safeguards=[lost, {**lost, "edits": "[]", "label": "harmless"}],
        verdicts=[],
    )
    assert "| bug | 1 of 1 |\n| harmless | 0 of 1 |" in output
    assert "unread: example/net never_mended.py:3 TNS101" in output


def test_a_safeguard_over_several_lines_leaves_the_others_in_place():
    text = "y = (x.to(\n    device))\nz = y\n"
    edits = json.dumps([[6, text.index("))") + 1, ""]])
    assert safeguards.without({"edits": edits}, text) == "y = (x \\\n)\nz = y\n"


def test_verdicts_are_counted_by_severity_and_evidence():
    warning = {"code": "TNS205", "severity": "warning", "filename": "a.py", "message": ""}
    findings = [
        {**warning, "line": 1, "evidence": ["name", "caller"], "trail": []},
        {**warning, "line": 9, "evidence": ["name"], "trail": [{"filename": "a.py", "line": 2}]},
        {**warning, "line": 3, "evidence": ["name"], "trail": [], "code": "TNS203"},
    ]
    verdicts = [
        {"repo": "net", "path": "a.py", "code": "TNS205", "line": line, "verdict": verdict}
        for line, verdict in (("1", "real"), ("2", "false"))
    ]
    output = noise.report({"net": findings}, verdicts)
    assert "| TNS203 | 0 | 0 | 0 | 1 |\n| warning | 1 | 0 | 1 | 0 |" in output
    assert "| caller | 1 | 0 | 0 | 0 |\n| name | 1 | 0 | 1 | 0 |" in output


def test_a_missing_commit_is_fetched_once(origin, tmp_path):
    for host in (origin.folder.as_uri(), None):
        with Clones(tmp_path, host).checkout(REPOSITORY, origin.faulty) as project:
            files = [path for path in project.rglob("*") if path.is_file()]
            found = {path.relative_to(project).as_posix(): path.read_text() for path in files}
        assert found == {name: text for name, text in FILES.items() if name != "weights.bin"}


def test_a_given_folder_of_clones_is_only_read(origin, tmp_path):
    with pytest.raises(SystemExit, match="is not a clone of example/net"):
        Clones(tmp_path).unpack(REPOSITORY, origin.faulty, tmp_path / "net")
    assert list(tmp_path.iterdir()) == []


def test_the_verdicts_name_rules_that_exist():
    codes = {row["code"] for row in read_table(TABLES / "verdicts.tsv")}
    assert codes <= {rule.code for rule in all_rules()}
