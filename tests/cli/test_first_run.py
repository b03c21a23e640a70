"""What a first run shows and fails on: bugs before advice, opt-in advice, `--fail-on`."""

import re

import pytest

from tests.cli.support import BAD, commented, python, settings, write

ADVICE = "import torch\n" + "torch.svd(x)\n" * 3
NORM = "import torch\ny = torch.norm(x)\n"
ERROR = "import torch\ntorch.zeros(3, 4).t().view(-1)\n"


def headings(text):
    return re.findall(r"^(\w+\.py):(\d+):\d+: (TNS\d+)", text, re.MULTILINE)


def test_bugs_come_first_and_repeated_advice_is_one_entry(cli):
    write({"a.py": ADVICE, "b.py": ADVICE + "torch.log(1 + torch.rand(3))\n", "z.py": BAD})
    result = cli("check")
    assert headings(result.out) == [
        ("z.py", "5", "TNS101"),
        ("a.py", "2", "TNS802"),
        ("b.py", "5", "TNS805"),
    ]
    assert result.out.count("the first of") == 1
    assert "6 findings in 2 files; list them with --select TNS802" in result.out
    assert "8 warnings" in result.err
    assert len(headings(cli("check", "--select", "TNS802").out)) == 6
    assert len(headings(cli("check", "--select", "TNS").out)) == 3
    concise = headings(cli("check", "--output-format", "concise").out)
    assert len(concise) == 8 and concise == sorted(concise)


def test_a_name_that_does_not_exist_is_a_bug_and_never_folded(cli):
    write({"a.py": "import torch\n" + "torch.symeig(x)\n" * 2})
    assert len(headings(cli("check").out)) == 2


@pytest.mark.parametrize(
    ("table", "flags", "is_reported"),
    [
        ("", [], False),
        ("", ["--select=TNS"], False),
        ("", ["--extend-select=TNS9"], False),
        ("", ["--select=TNS802"], True),
        ("", ["--select=ALL"], True),
        ("", ["--extend-select=deprecated-api"], True),
        ('extend-select = ["TNS8"]', [], True),
        ('extend-select = ["TNS8"]', ["--ignore=TNS802"], False),
        ('extend-select = ["TNS8"]\nper-file-ignores = {"a.py" = ["TNS8"]}', [], False),
    ],
)
def test_advice_on_norm_is_for_those_who_select_it(check, table, flags, is_reported):
    write({"a.py": NORM, "pyproject.toml": settings(table)})
    assert check(*flags).places == [("a.py", 2, "TNS802")] * is_reported


def test_flake8_gives_advice_on_norm_when_it_is_selected():
    write({"a.py": NORM})
    assert python("-m", "flake8", "--select=TNS", "a.py").out == ""
    assert "TNS802" in python("-m", "flake8", "--select=TNS8", "a.py").out


def test_a_suppression_of_advice_that_is_off_is_not_unused(check):
    write({"a.py": commented(NORM, "# noqa: TNS802"), "b.py": "x = 1  # noqa: TNS802\n"})
    assert check("--extend-select=TNS002").places == [("b.py", 1, "TNS002")]


@pytest.mark.parametrize(
    ("source", "table", "flags", "status"),
    [
        (BAD, "", [], 1),
        (BAD, "", ["--fail-on", "error"], 0),
        (BAD, 'fail-on = "error"', [], 0),
        (BAD, 'fail-on = "error"', ["--fail-on", "warning"], 1),
        (ERROR, 'fail-on = "error"', [], 1),
        ("def broken(:\n", "", ["--fail-on", "error"], 1),
    ],
)
def test_fail_on_changes_the_status_and_hides_nothing(check, source, table, flags, status):
    write({"a.py": source, "pyproject.toml": settings(table)})
    result = check(*flags)
    assert (result.status, len(result.json)) == (status, 1)


def test_each_project_has_its_own_fail_on(check):
    write({"a/pyproject.toml": settings('fail-on = "error"'), "a/m.py": BAD, "b/m.py": BAD})
    assert (check("a").status, check("a", "b").status) == (0, 1)


def test_a_wrong_fail_on_is_refused(check):
    write({"a.py": BAD, "pyproject.toml": settings('fail-on = "errors"')})
    result = check()
    assert result.status == 2 and '`fail-on` must be "error" or "warning"' in result.err
