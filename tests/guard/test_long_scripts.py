"""What a line costs the guard does not depend on the length of its script."""

import cProfile
import pstats
import sys

import pytest

from tests.guard.support import summarised

HEAD = "import torch\nmodel = torch.nn.Linear(2, 2)\nvalue = 1.0\n"
BLOCKS = {
    "values that leave torch": "x = torch.tensor([value, 1.0])\nvalue = model(x).mean().item()\n",
    "a chain": "total = model(torch.ones(2)).sum() + value\nvalue = value + total.item() * 0\n",
    "tended infinities": "x = torch.zeros(2).log()\nx = x.nan_to_num()\n",
}


@pytest.mark.skipif(sys.version_info < (3, 11), reason="each lookup compiles the file again")
@pytest.mark.parametrize("name", BLOCKS)
def test_twice_the_lines_take_twice_the_calls(run, name):
    def calls(blocks):
        with cProfile.Profile() as profile:
            done = run(HEAD + BLOCKS[name] * blocks, name=f"{name} {blocks}.py")
        assert done.err == "tensorlint: no findings\n"
        return pstats.Stats(profile).total_calls

    _, short, middle, long = map(calls, (1, 40, 80, 160))
    assert long - middle < 2.2 * (middle - short)


def test_a_cut_is_still_found_at_the_end_of_a_long_script(run):
    ending = "loss = torch.tensor(value, requires_grad=True)\nloss.backward()\n"
    source = HEAD + BLOCKS["values that leave torch"] * 50 + ending
    assert summarised(run(source).err) == [(104, "TNS402")]
