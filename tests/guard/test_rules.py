"""Every function of fixtures/guard/rules gets just the findings that its comments expect."""

import inspect

import pytest
import torch

import runtime_guard
from tensorlint.rules.catalogue import all_rules
from tests.guard.support import FIXTURES, codes, expected, load, summarised

pytestmark = pytest.mark.filterwarnings("ignore")

CASES = {
    f"{path.stem}.{name}": function
    for path in sorted((FIXTURES / "rules").glob("*.py"))
    for name, function in vars(load(path)).items()
    if inspect.isfunction(function) and function.__module__ == path.stem and name[0] != "_"
}


def outcome(function):
    torch.manual_seed(0)
    try:
        function()
    except Exception as error:
        return type(error), str(error)
    return None


@pytest.mark.parametrize("name", CASES)
def test_findings(name, capsys):
    function = CASES[name]
    due = expected(*inspect.getsourcelines(function))
    unguarded = outcome(function)
    assert due or unguarded is None

    assert outcome(runtime_guard.guard()(function)) == unguarded

    stderr = capsys.readouterr().err
    assert summarised(stderr) == due, stderr
    assert "internal error" not in stderr


def test_the_cases_cover_every_built_in_rule():
    covered = {code for f in CASES.values() for _, code in expected(inspect.getsourcelines(f)[0])}
    elsewhere = {"TNS010", "TNS208"}  # only a contract or a rehearsal gives these
    assert covered == {rule.code for rule in all_rules() if rule.guard} - elsewhere


@pytest.mark.parametrize(
    ("name", "left"),
    [
        ("values.bytes_that_wrap", []),
        ("values.integers_lost", []),
        ("values.made_in_backward", []),
        ("gradients.cast_starves_the_encoder", ["TNS401"]),
        ("broadcasts.written_by_hand", ["TNS502"]),
    ],
)
def test_without_values_only_metadata_checks_remain(name, left, capsys):
    with runtime_guard.guard(values=False):
        CASES[name]()
    assert codes(capsys.readouterr().err) == left


@pytest.mark.parametrize(
    "name",
    [
        "values.bytes_that_wrap",
        "values.made_in_backward",
        "gradients.cast_starves_the_encoder",
        "gradients.numpy_in_the_middle",
        "broadcasts.in_a_loss",
    ],
)
def test_strict_raises_the_first_finding(name):
    line, code = expected(*inspect.getsourcelines(CASES[name]))[0]
    with pytest.raises(runtime_guard.GuardError, match=code) as caught:
        runtime_guard.guard(strict=True)(CASES[name])()
    assert caught.value.finding.span.line == line
