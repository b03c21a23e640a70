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


@pytest.mark.parametrize("freeze", ["", ".requires_grad_(False)"])
def test_a_forward_that_is_not_followed_keeps_the_gradient_of_its_weights(freeze):
    body = LONG.replace("    ", "        ")
    text = (
        "class Net(nn.Module):\n    def __init__(self):\n        super().__init__()\n"
        "        self.fc = nn.Linear(4, 2)\n"
        f"    def forward(self, x):\n{body}        return self.fc(x)\n"
        f"def run(batch):\n    net = Net().cuda(){freeze}\n"
        + "    net(batch)\n" * 9
        + f"    return net(batch).cpu().numpy(){'' if freeze else '  # expect: TNS201'}\n"
    )
    assert Gap.REPEAT in gaps(text) or Gap.BUDGET in gaps(text)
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


@pytest.mark.parametrize(
    ("last", "is_followed"),
    [
        ("step(torch.zeros(2, 3), True)", False),
        ("step(torch.zeros(2, 5), True)", True),
        ("step(torch.zeros(2, 3), False)", True),
    ],
)
def test_a_long_program_repeats_a_call_only_for_another_task(last, is_followed):
    spend = f"table = [{'0, ' * 1000}]\n" * 15
    text = (
        f"def step(x, trains):\n{LONG * 2}    return x\n{spend}"
        f"step(torch.zeros(2, 3), True)\n{last}\n"
    )
    assert gaps(text) == ([] if is_followed else [Gap.REPEAT])


def test_a_long_program_repeats_a_call_in_the_second_pass_of_a_loop():
    spend = f"table = [{'0, ' * 1000}]\n" * 15
    assert_expected(
        f"def step(x, probe):\n{LONG * 2}"
        "    if probe():\n        torch.ones(2, 3).t().view(6)  # expect: TNS101\n"
        f"{spend}total = 0\nfor probe in probes:\n"
        "    step(torch.zeros(2), probe)\n    total = total + 1\n"
    )


@pytest.mark.parametrize("guard", ["", "if __name__ == '__main__':\n    print()\n"])
def test_the_top_level_of_a_packages_module_is_no_program_unless_it_is_started(guard):
    calls = "step(torch.zeros(2))\n" * 9
    assert bool(gaps(f"from . import other\ndef step(x):\n{LONG}{calls}{guard}")) == (not guard)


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
    body = "        x = x + 1\n" * 20
    text = (
        "class Block(nn.Module):\n"
        "    def __init__(self, width):\n"
        "        super().__init__()\n"
        "        self.layer = nn.Linear(8, width)\n"
        f"    def forward(self, x):\n{body}        return self.layer(x)\n"
        "def f():\n    x = torch.ones(2, 8)\n"
        + "    x = Block(8)(x)\n" * 12
        + f"    x = Block({last})(x)\n    return nn.Linear(4, 1)(x)  {mark}\n"
    )
    assert Gap.REPEAT in gaps(text)
    assert_expected(text)
