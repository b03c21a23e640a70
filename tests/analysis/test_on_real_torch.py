"""Real torch judges the fixtures' labels, and every fact that the analyser claims about them."""

import ast
import json
import re
import sys
from collections import Counter
from types import SimpleNamespace

import pytest

from tensorlint.engine.document import Document
from tensorlint.engine.hints import reveal
from tensorlint.events import Assigned
from tensorlint.facts import shapes
from tensorlint.facts.join import join
from tensorlint.facts.tensor import Assumed, Tensor
from tensorlint.project.resolver import Project
from tensorlint.project.store import IRStore
from tests.analysis.readings import Reader
from tests.analysis.support import review_of
from tests.programs import FIXTURES, programs

RUNNABLE = [p for p in programs() if p.kind != "lines" and "# needs: cuda" not in p.text]
SCRIPTS = [*sorted(FIXTURES.glob("projects/**/train.py")), FIXTURES / "demo" / "train.py"]
SCRIPTS.append(FIXTURES / "hints" / "models.py")
GROUPS = 4


@pytest.mark.parametrize("group", range(GROUPS))
def test_labels_and_facts_agree_with_torch(group, tmp_path, record):
    paths = [p.write(tmp_path) for p in RUNNABLE[group::GROUPS]] + SCRIPTS[group::GROUPS]
    store = IRStore(None)  # hints and facts share each parse
    for index, path in enumerate(paths):
        (tmp_path / f"{index}.hints").write_text(json.dumps(hints_of(path, store)))
    runs = record(tmp_path, paths)
    wrong, known = [], Counter()
    for program, run in zip(paths, runs, strict=True):
        wrong += (f"{program.name}:{hint}" for hint in run["wrong hints"])
        if ("# bug:" in program.read_text()) != (run["error"] is not None):
            wrong.append(f"{program.name} ended with {run['error']}")
        claims = claims_about(program, store)
        for place, observations in run["seen"].items():
            for facet, holds in verdicts(claims.get(place), observations).items():
                known[facet, holds is not None] += 1
                if holds is False:
                    wrong.append(
                        f"{program.name}:{place} {facet}: {claims[place]} {observations[:2]}"
                    )
    for facet in ("dtype", "rank", "shape", "strides", "grad"):
        print(f"{facet}: {known[facet, True]} of {known[facet, True] + known[facet, False]} known")
    formulas = sum(run["formulas"] for run in runs)
    print(f"{formulas} named sizes of hints evaluated")
    assert formulas > 50
    assert wrong == [], "\n".join(wrong)
    assert sum(count for (_, is_known), count in known.items() if is_known) > 0.6 * known.total()


def hints_of(program, store):
    """Those of the program, and those of its classes with no script in sight, which are formulas.

    A hint speaks of runs that end well, so a faulty program has none to compare.
    """
    text, hints = program.read_text(), {}
    lines = text.splitlines()
    for node in ast.parse(text).body:
        is_definition = isinstance(node, ast.FunctionDef | ast.ClassDef)
        if not is_definition and any(isinstance(part, ast.Call) for part in ast.walk(node)):
            lines[node.lineno - 1 : node.end_lineno] = [""] * (node.end_lineno - node.lineno + 1)
    is_compared = "def forward" in text and "# bug:" not in text
    for version in (text, "\n".join(lines)) if is_compared else ():
        for hint in reveal(Document(str(program), version), Project(store)).hints:
            if shape := re.search(r"\[.*\]", hint.text):
                hints.setdefault(f"{hint.span.line}:{hint.span.column}", []).append(shape[0])
    return hints


def test_a_wrong_formula_is_noticed():
    def layer(x, width):
        reader.enter(sys._getframe())
        reader.check("place", SimpleNamespace(shape=(5, 12)), sys._getframe())

    right, wrong = ["[x.0, 3 * width]", "[..., ?]"], ["[x.1, ?]", "[5, width // 2]", "[?]"]
    reader = Reader(__file__, {"place": right + wrong})
    layer(SimpleNamespace(shape=(5, 4)), 4)
    assert reader.wrong == {f"place {text} is [5, 12]" for text in wrong}


def claims_about(program, store):
    review = review_of(program.read_text(), program, store)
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
