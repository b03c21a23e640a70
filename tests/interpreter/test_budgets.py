"""Limits on work decide how often a call is followed, and never hide news."""

import pytest

from tensorlint.events import Gap, Skipped
from tests.analysis.support import IMPORTS, assert_expected, review_of

LONG = "    x = x + 1\n" * 70


def gaps(text):
    return [event.gap for event in review_of(IMPORTS + text).of(Skipped)]


def test_news_is_followed_after_any_number_of_repeats():
    callers = "".join(f"def use{n}():\n    flat(torch.zeros(2, {n + 2}, 4))\n" for n in range(30))
    text = (
        f"def flat(x):\n{LONG}    return x.view(2, -1)  # expect: TNS101\n{callers}"
        "def last():\n    flat(torch.zeros(2, 3, 4).transpose(1, 2))\n"
    )
    assert Gap.REPEAT in gaps(text)
    assert_expected(text)


def test_neither_names_nor_their_length_decide_what_is_followed():
    def program(entry, variable):
        calls = "    step(torch.zeros(2))\n" * 9
        return f"def step(x):\n{LONG}def {entry}():\n{calls}".replace("x", variable)

    assert gaps(program("main", "x")) == gaps(program("other", "x" * 60)) == [Gap.REPEAT] * 6


@pytest.mark.parametrize("sign", ["    torch.manual_seed(0)\n", "spawn(work)\n"])
def test_a_program_is_known_by_what_it_does_or_how_it_is_started(sign):
    calls = "    step(torch.zeros(2))\n" * 9
    assert gaps(f"def step(x):\n{LONG}def work():\n{calls}{sign}") == []


def test_a_first_pass_stands_when_there_is_no_second():
    spend = "        total = total + 1\n" * 1200
    assert_expected(
        "def f(steps, probe):\n    total = 0\n    for step in range(steps):\n"
        "        if probe(step):\n            torch.ones(2, 3).t().view(6)  # expect: TNS101\n"
        + spend
    )


@pytest.mark.parametrize("features", [32, 64])
def test_a_stack_of_unknown_depth_keeps_the_shape_that_its_block_keeps(features):
    assert_expected(f"""
        def f(depth):
            body = nn.Sequential(*[nn.Linear(64, 64) for _ in range(depth)])
            head = nn.Linear({features}, 10)
            return head(body(torch.ones(2, 64)))  {"# expect: TNS501" * (features == 32)}
    """)


@pytest.mark.parametrize(("last", "mark"), [(8, "# expect: TNS501"), (4, "")])
def test_a_block_that_is_not_followed_keeps_the_shape_only_if_it_is_built_alike(last, mark):
    text = (
        "class Block(nn.Module):\n"
        "    def __init__(self, width):\n"
        "        super().__init__()\n"
        "        self.layer = nn.Linear(8, width)\n"
        f"    def forward(self, x):\n{LONG.replace('    ', '        ')}"
        "        return self.layer(x)\n"
        "def f():\n    x = torch.ones(2, 8)\n"
        + "    x = Block(8)(x)\n" * 12
        + f"    x = Block({last})(x)\n    return nn.Linear(4, 1)(x)  {mark}\n"
    )
    assert Gap.REPEAT in gaps(text)
    assert_expected(text)
