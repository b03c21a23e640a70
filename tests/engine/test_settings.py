from typing import NamedTuple

import pytest

from tensorlint.diagnostics import UsageError
from tensorlint.settings import Settings, settings_for


class Rule(NamedTuple):
    code: str
    name: str
    opt_in: bool = False
    extras: str | None = None


RULES = (
    Rule("TNS001", "unreadable-file"),
    Rule("TNS101", "one"),
    Rule("TNS201", "two"),
    Rule("TNS207", "picky", opt_in=True),
    Rule("TNS901", "slow", opt_in=True),
)


def numbers(settings, filename="a.py"):
    return " ".join(sorted(code[3:] for code in settings.enabled_codes(RULES, filename)))


@pytest.mark.parametrize(
    ("in_file", "flags", "expected"),
    [
        ({}, {}, "001 101 201"),
        ({"select": ("ALL",)}, {}, "001 101 201 207 901"),
        ({"select": ("TNS2",)}, {}, "001 201"),
        ({"select": ("tns9", "picky")}, {}, "001 207 901"),
        ({"select": ("TNS201",), "ignore": ("TNS2",)}, {}, "001 201"),
        ({"select": ("TNS2",), "ignore": ("two",)}, {}, "001"),
        ({"select": ("TNS2",), "ignore": ("TNS2",)}, {}, "001"),
        ({"select": ("ALL",), "ignore": ("TNS2", "TNS001")}, {}, "101 901"),
        ({"ignore": ("TNS201",)}, {"select": ["TNS2"]}, "001 201"),
        ({"ignore": ("TNS201",)}, {"extend_select": ["TNS9"]}, "001 101 901"),
        ({"extend_select": ("TNS207",)}, {"ignore": ["TNS2"]}, "001 101"),
    ],
)
def test_selection(in_file, flags, expected):
    assert numbers(Settings(**in_file).with_overrides(**flags)) == expected


@pytest.mark.parametrize(
    ("pattern", "matches"),
    [
        ("test_*.py", True),
        ("tests", True),
        ("pkg/tests/", True),
        ("./pkg/*", True),
        ("pkg\\tests\\*.py", True),
        ("**/{docs,tests}/*", True),
        ("**/pkg/**/*.py", True),
        ("!src/*", True),
        ("!pkg/*", False),
        ("tests/*", False),
        ("root*", False),
        ("*.ipynb", False),
    ],
)
def test_per_file_patterns(pattern, matches):
    settings = Settings(root="/root[1]", per_file_ignores=((pattern, ("TNS1",)),))
    expected = "001 201" if matches else "001 101 201"
    assert numbers(settings, "/root[1]/pkg/tests/unit/test_a.py") == expected


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "gbk"])
def test_a_file_saved_on_windows(tmp_path, encoding):
    text = '# 设置\r\n[tool.tensorlint]\r\nignore = ["one"]\r\ntorch-version = "2.10"\r\n'
    (tmp_path / "pyproject.toml").write_bytes(text.encode(encoding))
    settings = settings_for(str(tmp_path / "deep" / "a.py"))
    assert (settings.root, settings.torch_version) == (str(tmp_path), (2, 10))
    assert numbers(settings) == "001 201"


@pytest.mark.parametrize(
    ("table", "cause"),
    [
        ("per_file_ignores = {}", "did you mean `per-file-ignores`"),
        ("zzz = 1", "the settings are select, "),
        ('select = "TNS1"', "`select` must be a list of strings"),
        ('select = ["E501"]', "unknown rule `E501`"),
        ('per-file-ignores = {"elsewhere/*" = ["pickey"]}', "did you mean `picky`"),
        ('per-file-ignores = ["a.py"]', "must be a table"),
        ("torch-version = 2.10", "in quotes"),
        ("select = [", "not valid TOML"),
        ('exclude = ["caf\xe9"]', "not valid UTF-8"),
    ],
)
def test_a_wrong_setting_names_the_file_and_the_cause(tmp_path, table, cause):
    (tmp_path / "pyproject.toml").write_text(f"[tool.tensorlint]\n{table}\n", "latin-1")
    with pytest.raises(UsageError) as error:
        numbers(settings_for(str(tmp_path)))
    assert "pyproject.toml: " in str(error.value) and cause in str(error.value)


def test_a_template_that_is_not_toml_yet_is_passed_over(tmp_path):
    (tmp_path / "pyproject.toml").write_text("{% if tests %}")
    assert numbers(settings_for(str(tmp_path))) == "001 101 201"
