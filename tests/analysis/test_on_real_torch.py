"""Real torch judges the fixtures' labels, and every fact that the analyser claims about them."""

import json
import os
import subprocess
import sys
from collections import Counter
from pathlib import Path

import pytest

from tensorlint.events import Assigned
from tensorlint.facts import shapes
from tensorlint.facts.join import join
from tensorlint.facts.tensor import Assumed, Tensor
from tests.analysis.support import review_of
from tests.programs import FIXTURES, programs

RUNNABLE = [p for p in programs() if p.kind != "lines" and "# needs: cuda" not in p.text]
SCRIPTS = [*sorted(FIXTURES.glob("projects/**/train.py")), FIXTURES / "demo" / "train.py"]
GROUPS = 2


@pytest.mark.skipif(not hasattr(os, "fork"), reason="each program runs in a fork")
@pytest.mark.parametrize("group", range(GROUPS))
def test_labels_and_facts_agree_with_torch(group, tmp_path):
    paths = [p.write(tmp_path) for p in RUNNABLE[group::GROUPS]] + SCRIPTS[group::GROUPS]
    recorder = Path(__file__).with_name("recorder.py")
    subprocess.run([sys.executable, recorder, tmp_path, *paths], check=True, capture_output=True)
    wrong, known = [], Counter()
    for index, program in enumerate(paths):
        run = json.loads((tmp_path / f"{index}.json").read_text())
        if ("# bug:" in program.read_text()) != (run["error"] is not None):
            wrong.append(f"{program.name} ended with {run['error']}")
        claims = claims_about(program)
        for place, observations in run["seen"].items():
            for facet, holds in verdicts(claims.get(place), observations).items():
                known[facet, holds is not None] += 1
                if holds is False:
                    wrong.append(
                        f"{program.name}:{place} {facet}: {claims[place]} {observations[:2]}"
                    )
    for facet in ("dtype", "rank", "shape", "strides", "grad"):
        print(f"{facet}: {known[facet, True]} of {known[facet, True] + known[facet, False]} known")
    assert wrong == [], "\n".join(wrong)
    assert sum(count for (_, is_known), count in known.items() if is_known) > 0.6 * known.total()


def claims_about(program):
    review = review_of(program.read_text(), program)
    claims = {}
    for event in review.of(Assigned):
        if event.context.entry is None and event.site.source is review.source:
            place = "{}:{}".format(*review.source.position(event.site.node.start))
            claims[place] = join(claims.get(place, event.value), event.value)
    return claims


def verdicts(claim, observations):
    """For each facet, whether it held every time; None where it was unknown or only assumed."""
    found = dict.fromkeys(("dtype", "rank", "shape", "strides", "grad"))
    if not isinstance(claim, Tensor) or claim.on_accelerator:  # this run had no GPU
        return found
    dtypes, sizes, strides, grads = zip(*observations, strict=True)
    if claim.dtype is not None and not claim.assumed & Assumed.DTYPE:
        found["dtype"] = set(dtypes) == {claim.dtype.name}
    if claim.grad is not None and not claim.assumed & Assumed.GRAD:
        found["grad"] = set(grads) == {claim.grad}
    if claim.rank is None or claim.assumed & Assumed.SHAPE:
        return found
    found["rank"] = all(len(size) == claim.rank for size in sizes)
    if not found["rank"]:
        return found
    if not all(agree(claim.shape, size) for size in sizes):
        found["shape"] = False
    elif shapes.is_concrete(claim.shape):
        found["shape"] = True
    if claim.strides is not None and not claim.assumed & Assumed.LAYOUT:
        found["strides"] = all(
            agree(shapes.explicit(tuple(size), claim.strides), stride, size)
            for size, stride in zip(sizes, strides, strict=True)
        )
    return found


def agree(claimed, actual, sizes=None):
    """Symbols are not compared, nor the stride of an axis that has no second element."""
    return all(
        not isinstance(number, int)
        or number == actual[at]
        or (sizes and (sizes[at] < 2 or 0 in sizes))
        for at, number in enumerate(claimed)
    )
