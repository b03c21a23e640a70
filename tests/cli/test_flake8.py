from pathlib import Path

from tensorlint.engine import analysis
from tensorlint.flake8_plugin import Plugin
from tests.cli.support import BAD, GOOD, commented, python, settings, write


def flake8(*arguments, **options):
    return python("-m", "flake8", "--isolated", "--jobs=1", *arguments, **options)


def reported(*arguments):
    result = flake8("--format=%(path)s %(code)s", *arguments)
    return [line.removeprefix("./") for line in result.out.splitlines()]


def test_on_by_default_with_our_settings_and_comments():
    write(
        {
            "pyproject.toml": settings('per-file-ignores = {"spared.py" = ["TNS1"]}'),
            "bad.py": BAD,
            "broken.py": "def (\n",
            "noqa.py": commented(BAD, "# noqa: TNS101"),
            "own.py": commented(BAD, "# tensorlint: ignore[TNS101]"),
            "spared.py": BAD,
        }
    )
    assert reported() == ["bad.py TNS101", "broken.py E999"]
    assert reported("--select=TNS", "--disable-noqa") == ["bad.py TNS101", "noqa.py TNS101"]


def test_an_opt_in_rule_needs_our_settings_or_its_code():
    idle = commented(GOOD, "# noqa: TNS101")
    write({"a.py": idle, "on/a.py": idle, "on/pyproject.toml": settings('select = ["TNS002"]')})
    assert reported("--select=TNS", "--ignore=E501") == ["on/a.py TNS002"]
    assert reported("--extend-select=TNS002") == ["a.py TNS002", "on/a.py TNS002"]


def test_a_wrong_setting_is_one_line_and_status_2():
    write({"a.py": GOOD, "pyproject.toml": settings("ignor = []")})
    status, _, err = flake8()
    assert (status, err.count("\n")) == (2, 1)
    assert "did you mean `ignore`" in err


def test_a_file_past_our_limits_is_reported():
    write({"a.py": "#" + "é" * 2_500_000, "b.py": BAD})
    assert reported("--select=TNS") == ["a.py TNS001", "b.py TNS101"]


def test_an_internal_error_is_reported_without_stopping_flake8(monkeypatch, capsys):
    monkeypatch.setattr(analysis, "analyse", lambda *arguments: 1 / 0)
    ((line, column, text, _),) = Plugin(None, ["x = 1\n"], "a.py").run()
    assert (line, column) == (1, 0)
    assert text.startswith("TNS001 not checked: internal error: ZeroDivisionError")
    assert str(Path("a.py").resolve()) in capsys.readouterr().err
