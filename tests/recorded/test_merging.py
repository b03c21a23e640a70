"""Workers, ranks and runs report in any order, and must give one file."""

import random

import numpy as np
import torch

from runtime_guard._recording.describing import Describer
from tensorlint.recorded.merging import merge, merge_all


def some_value(rng, form):
    def leaf():
        shape = [rng.choice([1, 3, 7]) for _ in range(rng.choice([2, 2, 2, 3]))]
        return np.zeros(shape, rng.choice(["f4", "f4", "f8"])).swapaxes(0, rng.choice([0, 0, 1]))

    if form == "tuple":
        return tuple(leaf() for _ in range(rng.choice([2, 2, 3])))
    return {key: leaf() for key in rng.sample("abc", 2)} if form == "dict" else leaf()


def test_neither_order_nor_a_repeat_matters():
    rng = random.Random(0)
    for form in ["leaf", "tuple", "dict"] * 100:
        seen = [Describer().describe(some_value(rng, form)) for _ in range(3)]
        whole = merge_all(seen)
        assert whole == merge_all(rng.sample(seen, 3))
        assert all(merge(whole, each) == whole for each in seen)


def test_a_layout_gives_back_the_strides_of_real_torch():
    rng = random.Random(0)
    for _ in range(200):
        rank = rng.randint(1, 4)
        tensor = torch.zeros(rng.choices([1, 2, 5], k=rank)).permute(rng.sample(range(rank), rank))
        layout = Describer().describe(tensor)["layout"]
        assert (layout == "contiguous") == tensor.is_contiguous()
        assert layout == "contiguous" or tensor.permute(layout).is_contiguous()
