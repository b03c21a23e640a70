"""The shipped table of op traits, against the installed torch."""

import os
import random
from pathlib import Path

from tensorlint.facts import op_traits
from tools.op_traits import table

SHIPPED = Path(op_traits.__file__).with_suffix(".txt").read_text().splitlines()[1:]
COMMON = {"relu", "ReLU", "softmax", "Linear", "Conv2d", "BatchNorm2d", "__mul", "__add", "cat"}


def stem(line):
    return line.split()[0].rstrip("_")


def test_the_table_is_what_the_tool_writes():
    """All of it takes 20 seconds, so CI takes the common ops and a seeded sample of the rest."""
    names = sorted(set(map(stem, SHIPPED)))
    if "TENSORLINT_EXAMPLES" not in os.environ:
        names = [*COMMON, *random.Random(0).sample(names, 40)]
    written = table(set(names).__contains__).splitlines()[1:]
    assert written == [line for line in SHIPPED if stem(line) in names]


def test_in_place_forms_have_traits_of_their_own():
    name = "torch.nn.functional.leaky_relu"
    assert op_traits.traits_of(name).kept == (("input", "input"),)
    assert op_traits.traits_of(name, in_place=True).kept == ((op_traits.RESULT, "input"),)
    assert op_traits.traits_of("numpy.exp") == op_traits.Traits()
