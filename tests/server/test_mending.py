import ast
import random

import pytest

from tensorlint.server.mending import mend
from tests.cli.support import REPOSITORY

BEFORE = '''\
class Net:
    def other(self):
        """Its text
is not indented."""
        return [
    1,
        ]

    @property
    def forward(self,
                x):
        a = x
'''
AFTER = "        b = a\n\n    def last(self):\n        '''Text'''\n"


@pytest.mark.parametrize(
    ("typed", "mended"),
    [
        ("y = f(a,", "y = half_typed_"),
        ("y, self.z = a.", "y = self.z = half_typed_"),
        ("y +=", "y = half_typed_"),
        ("y: int = [", "y = half_typed_"),
        ("y = 'text", "y = half_typed_"),
        ('y = """text', "y = half_typed_"),
        ("y = '''text", "y = half_typed_"),
        ("return a +", "return half_typed_"),
        ("print(a))", "half_typed_"),
        ("if a:", "half_typed_"),
        ("def inner(", "inner = half_typed_"),
        ("for i, y in\n    z = y", "i = y = z = half_typed_\n"),
        ("try:\n    y = 1", "y = half_typed_\n"),
        ("if a:\n    y = 1\nelse:\n    y = (", "if a:\n    y = 1\nelse:\n    y = half_typed_"),
    ],
)
def test_only_the_broken_statement_is_replaced(typed, mended):
    def within(code):
        return BEFORE + "".join(f"{' ' * 8 * bool(s)}{s}\n" for s in code.split("\n")) + AFTER

    result = mend(within(typed))
    assert result.text == within(mended)
    assert {10, 12, 13} <= result.doubtful and result.doubtful.isdisjoint(range(1, 9))


def test_a_file_cut_short_at_any_point_of_any_line_is_mended():
    lines = (REPOSITORY / "fixtures/demo/train.py").read_text("utf-8").splitlines(keepends=True)
    assert mend("".join(lines)) == ("".join(lines), frozenset())
    chance = random.Random(0)
    for row, line in enumerate(lines):
        typed = [*lines[:row], line[: chance.randrange(len(line))] + "\n", *lines[row + 1 :]]
        mended = mend("".join(typed)).text
        ast.parse(mended)
        assert mended.count("\n") == len(lines)
        assert mended.count("def ") >= "".join(lines).count("def ") - 1 or line.startswith("class")


def test_a_half_typed_base_keeps_the_methods():
    mended = mend(BEFORE.replace("Net:", "Net(nn.") + AFTER).text
    assert mended == BEFORE.replace("Net:", "Net(half_typed_):") + AFTER
