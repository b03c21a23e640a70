import codecs
import json
import os
from pathlib import Path

import pytest

from tensorlint import __version__
from tensorlint.engine import analysis
from tensorlint.rules.catalogue import all_rules
from tests.cli.support import BAD, GOOD, HELPER, USER, commented, python, settings, write


def test_exit_status_and_default_path(cli):
    write({"good.py": GOOD})
    assert cli() == (0, b"", "Checked 1 file: no findings.\n")
    write({"pkg/bad.py": BAD})
    result = cli("--output-format", "concise")
    assert result.status == 1
    assert result.out.startswith("pkg/bad.py:5:") and result.out.count("\n") == 1
    assert "1 can be fixed with --fix" in result.err
    assert cli("--exit-zero", "--quiet")[::2] == (0, "")


def test_json_has_the_public_keys(check):
    write({"bad.py": BAD})
    (finding,) = check("bad.py").json
    assert set(finding) == {
        *("code", "name", "severity", "filename", "line", "column", "end_line", "end_column"),
        *("message", "hint", "evidence", "trail", "fix", "cell"),
    }
    assert (finding["name"], finding["cell"]) == ("view-noncontiguous", None)
    assert finding["fix"]["applicability"] == "safe"


def test_statistics(cli, check):
    write({"a.py": BAD, "b.py": BAD, "c.py": "def (\n"})
    expected = "2  TNS101  view-noncontiguous (2 fixable)\n1  TNS001  unreadable-file\n"
    assert cli("--statistics").out == expected
    assert [row["count"] for row in check("--statistics").json] == [2, 1]


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["missing.py"], "missing.py: no such file"),
        (["--select", "TNS999"], "unknown rule `TNS999`"),
        (["--ignore", "view-noncontigous"], "did you mean `view-noncontiguous`"),
        (["--output-format", "xml"], "invalid choice"),
        (["--jobs", "0"], "positive number"),
        (["--torch-version", "new"], "not a version"),
        (["--nonsense"], "unrecognized arguments"),
        (["-", "."], "standard input"),
        (["--statistics", "--output-format", "sarif"], "no sarif format"),
        (["--fix", "--write-baseline", "b.json"], "cannot be combined"),
        (["--write-baseline", "."], "not a regular file"),
        (["rule", "TNS999"], "unknown rule"),
        (["reveal", "missing.py"], "no such file"),
    ],
)
def test_wrong_usage_is_one_line_and_status_2(cli, arguments, cause):
    status, out, err = cli(*arguments)
    assert (status, out, err.count("\n")) == (2, b"", 1)
    assert cause in err


def test_a_wrong_setting_is_one_line_and_status_2(cli):
    write({"pyproject.toml": settings('selct = ["TNS1"]'), "a.py": GOOD})
    status, _, err = cli()
    assert (status, err.count("\n")) == (2, 1)
    assert "did you mean `select`" in err


def test_an_internal_error_names_the_file_and_spares_the_others(check, monkeypatch):
    real = analysis.analyse

    def faulty(source, *arguments):
        return 1 / 0 if source.path.endswith("a.py") else real(source, *arguments)

    monkeypatch.setattr(analysis, "analyse", faulty)
    write({"a.py": BAD, "b.py": BAD})
    for _ in ("cold", "warm"):
        result = check("--exit-zero")
        assert (result.status, result.places) == (2, [("b.py", 5, "TNS101")])
        assert "a.py: internal error: ZeroDivisionError" in result.err
    assert check("--write-baseline", "base.json").status == 2
    assert not Path("base.json").exists()


def test_standard_input(check):
    assert check("-", stdin=BAD.encode()).places == [("-", 5, "TNS101")]
    write({"pkg/helper.py": HELPER, "pkg/user.py": "saved = 'earlier'\n"})
    result = check("--stdin-filename", "pkg/user.py", stdin=USER.encode())
    assert result.places == [("pkg/user.py", 4, "TNS101")]
    assert "pkg/helper.py" in [step["filename"] for step in result.json[0]["trail"]]


def test_each_file_takes_the_nearest_settings(check):
    write(
        {
            "pyproject.toml": settings('per-file-ignores = {"tests/*" = ["TNS1"]}'),
            "a.py": BAD,
            "tests/a.py": BAD,
            "quiet/pyproject.toml": settings('ignore = ["view-noncontiguous"]'),
            "quiet/a.py": BAD,
            "other/pyproject.toml": "[project]\nname = 'other'\n",
            "other/a.py": BAD,
        }
    )
    assert [place[0] for place in check().places] == ["a.py", "other/a.py"]
    assert "quiet/a.py" in [place[0] for place in check("--select", "TNS101").places]


def test_torch_version_is_the_flags_the_settings_or_the_installed(check, monkeypatch):
    from importlib.metadata import version

    seen = []
    monkeypatch.setattr(analysis, "analyse", lambda *arguments: seen.append(arguments[3]) or [])
    write({"a.py": GOOD})
    check()
    write({"pyproject.toml": settings('torch-version = "1.13"')})
    check()
    check("--torch-version", "2.4.1")
    assert seen == [tuple(map(int, version("torch").split(".")[:2])), (1, 13), (2, 4)]


@pytest.mark.parametrize(
    ("comment", "hidden"),
    [
        ("# noqa", True),
        ("# noqa: E501,TNS101", True),
        ("# tensorlint: ignore[view-noncontiguous]", True),
        ("# noqa: TNS201", False),
    ],
)
def test_suppression(check, comment, hidden):
    write({"a.py": commented(BAD, comment)})
    assert (check().json == []) == hidden


SAVED_AS = {
    "bom": lambda text: codecs.BOM_UTF8 + text.encode(),
    "crlf": lambda text: text.replace("\n", "\r\n").encode(),
    "cr": lambda text: text.replace("\n", "\r").encode(),
    "form feed": lambda text: text.replace("\n\n\n", "\n\f\n\n").encode(),
    "no final newline": lambda text: text.rstrip().encode(),
    "gbk": lambda text: text.encode("gbk").replace(b"utf-8", b"gbk"),
}


@pytest.mark.parametrize("save", SAVED_AS.values(), ids=SAVED_AS)
def test_files_as_people_save_them_are_checked_and_fixed_in_place(cli, check, save):
    def program(text):
        return "# coding: utf-8\n" + text.replace("x:", "张量:").replace("x.", "张量.")

    name = "模型 目录/训练.py"
    write({"plain.py": program(BAD), name: save(program(BAD))})
    plain, saved = check().json
    assert json.dumps(saved) == json.dumps(plain).replace("plain.py", json.dumps(name)[1:-1])
    assert "张量.transpose(0, 1).view(-1)" in cli(name).out
    assert check("--fix")[:2] == (0, b"[]\n")
    assert Path(name).read_bytes() == save(program(GOOD))


UNREADABLE = {
    "syntax.py": ("def f(:\n", "syntax"),
    "wide.py": (BAD.encode("utf-16"), "UTF-16"),
    "undeclared.py": ("# caf\xe9\n".encode("latin-1"), "encoding"),
    "nul.py": ("x = 1\0\n", "NUL"),
    "broken.ipynb": ('{"cells": [', "JSON"),
    "large.py": ("#" * 5_000_001, "5 MB"),
    "sum.py": ("x = " + "+".join(["a"] * 10_000), "chain"),
    "nested.py": ("x = " + "(" * 5_000 + ")" * 5_000, "nested"),
}


def test_each_unreadable_file_gets_one_finding_that_names_the_cause(cli, check):
    write({"bad.py": BAD} | {name: content for name, (content, _) in UNREADABLE.items()})
    os.symlink("loop.py", "loop.py")
    result = check("--select", "TNS101")
    messages = {row["filename"]: row["message"] for row in result.json if row["code"] == "TNS001"}
    assert (result.status, len(result.json)) == (1, len(UNREADABLE) + 2)
    assert "cannot be read" in messages["loop.py"]
    for name, (_, cause) in UNREADABLE.items():
        assert cause in messages[name]
    assert len(cli().out) < 5_000  # long lines are not quoted whole


def test_a_long_sum_is_analysed(check):
    write({"a.py": BAD + "total = " + " + ".join(["flatten"] * 400) + "\n"})
    assert check().places == [("a.py", 5, "TNS101")]


def test_rule_list_and_pages(cli):
    assert [line.split()[0] for line in cli("rule").out.splitlines()] == [
        rule.code for rule in all_rules()
    ]
    page = cli("rule", "tns101").out
    assert page.startswith("# TNS101 view-noncontiguous\n")
    assert cli("rule", "view-noncontiguous").out == page


def test_the_reference_has_every_page():
    text = python("-m", "tensorlint.rules.reference").out
    for rule in all_rules():
        assert f"\n## {rule.code} {rule.name}\n" in text
        assert f"(#{rule.code.lower()}-{rule.name})" in text


def test_reveal(cli):
    write({"a.py": "import torch\nx = torch.zeros(2, 3)\n", "broken.py": "def (\n"})
    first, second = cli("reveal", "a.py").out.splitlines()
    assert first == "1 | import torch"
    assert second.startswith("2 | x = torch.zeros(2, 3)  # ") and "float32" in second
    result = cli("reveal", "broken.py")
    assert result.status == 1 and "TNS001" in result.out


def test_run_hands_its_arguments_to_the_guard_untouched(cli, monkeypatch):
    seen = []
    monkeypatch.setattr("runtime_guard.cli.main", lambda argv: seen.append(argv) or 7)
    assert cli("run", "--strict", "train.py", "--help", "--", "-x").status == 7
    assert seen == [["--strict", "train.py", "--help", "--", "-x"]]


def test_python_dash_m():
    assert python("-m", "tensorlint", "--version").out == f"tensorlint {__version__}\n"
