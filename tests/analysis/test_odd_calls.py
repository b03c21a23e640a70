"""Library code called in ways that make no sense gives unknowns, never an internal error."""

import pytest

from tensorlint.library.machine import MODELS
from tensorlint.rules.catalogue import all_rules
from tests.analysis.support import IMPORTS, findings_of

CALLS = ("", "thing", "None, None", "*things", "**things", "net", "x, net", "key=x", "[], {}, 1")
SCRIPT = """
import argparse, collections, copy, dataclasses, functools, itertools, lightning, math, random
import torchvision
{uses}
torch.zeros(2).view(3)
"""
USE = """
net, x = nn.Linear(2, 2), torch.randn(2, 2)
for thing in things:
    net(x).sum().backward()
    result = {name}({arguments})
    net(result).sum().backward()
"""


@pytest.mark.parametrize("name", sorted(name for name in MODELS if "<" not in name))
def test_the_rest_of_the_file_is_still_checked(name):
    codes = frozenset(rule.code for rule in all_rules())
    uses = (USE.format(name=name.removeprefix("builtins."), arguments=each) for each in CALLS)
    text = IMPORTS + SCRIPT.format(uses="".join(uses))
    last = findings_of(text, codes=codes)[-1]
    assert (last.code, last.span.line) == ("TNS501", text.count("\n"))
