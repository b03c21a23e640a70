"""Comments, docstrings and names outside the table of conventions change no finding."""

import ast
import random

import pytest

from tensorlint import conventions
from tensorlint.conventions import Convention
from tensorlint.rules.catalogue import all_rules
from tests.analysis.support import findings_of
from tests.programs import FIXTURES, programs

CODES = frozenset(rule.code for rule in all_rules())
TABLE = [value for value in vars(conventions).values() if isinstance(value, Convention)]
PHRASES = sorted({phrase for convention in TABLE for phrase in convention.phrases})
CODE_IN_PROSE = (
    "optimizer.zero_grad()",
    "model.train()",
    "super().__init__()",
    "import tensorflow",
    "scaler.scale(loss).backward()",
    "x.grad = None",
    "if a > b: label == 255",
    "dataset.shard(rank)",
    "weights_only",
)
TEXTS = {path.name: path.read_text() for path in sorted(FIXTURES.glob("rules/*.py"))} | {
    program.name: program.text
    for program in random.Random(0).sample([p for p in programs() if p.kind != "good"], 60)
}


def is_conventional(name):
    return conventions.is_setting(name) or any(convention.fits(name) for convention in TABLE)


def renamed(tree, chance):
    """New names hold a convention's word, but only as part of a longer word."""
    nodes = list(ast.walk(tree))
    functions = [node for node in nodes if isinstance(node, ast.FunctionDef)]
    names = [name for node in functions for name in ast.walk(node) if isinstance(name, ast.Name)]
    local = {name.id for name in names if isinstance(name.ctx, ast.Store)}
    outside = {node.id for node in set(nodes) - set(names) if isinstance(node, ast.Name)}
    for node in nodes:
        outside.update(getattr(node, field, None) for field in ("arg", "name", "asname"))
        outside.update(node.names if isinstance(node, ast.Global | ast.Nonlocal) else ())
    new = {
        name: f"q{chance.choice(PHRASES).replace('_', '')}{'q' * chance.randrange(1, 30)}{index}"
        for index, name in enumerate(sorted(local - outside))
        if not is_conventional(name)
    }
    for name in names:
        name.id = new.get(name.id, name.id)
    return tree


def with_prose(text, chance):
    """The text with comments and docstrings, and where each of its lines came from."""
    lines, origins = [], []
    for number, line in enumerate(text.splitlines(), 1):
        prose = " ".join([*chance.sample(PHRASES, 12), *chance.sample(CODE_IN_PROSE, 3)])
        added = [f"{line}  # {prose}"]
        if line.lstrip().startswith(("def ", "class ")):
            added.append(f'{line.removesuffix(line.lstrip())}    """{prose * 5}"""')
        lines += added
        origins += [number] * len(added)
    return "\n".join(lines), origins


def without_docstrings(text):
    tree = ast.parse(text)
    for node in ast.walk(tree):
        if isinstance(node, ast.Module | ast.ClassDef | ast.FunctionDef):
            if ast.get_docstring(node) is not None:
                node.body = node.body[1:] or [ast.Pass()]
    return tree


@pytest.mark.parametrize("name", TEXTS)
def test_rewording_changes_no_finding(name):
    chance, tree = random.Random(name), without_docstrings(TEXTS[name])
    before = findings_of(ast.unparse(tree), codes=CODES)
    text, origins = with_prose(ast.unparse(renamed(tree, chance)), chance)
    after = findings_of(text, codes=CODES)
    assert sorted((origins[f.span.line - 1], f.code, f.severity) for f in after) == sorted(
        (f.span.line, f.code, f.severity) for f in before
    )


@pytest.mark.parametrize(
    ("convention", "fitting", "other"),
    [
        (conventions.SETTINGS, "train_args hParams", "target margin"),
        (conventions.MODEL, "model2 netG teacher_net", "build_model planet model_name"),
        (conventions.OPTIMIZER, "optimizerD d_opt", "option lr_opt adopt"),
        (conventions.DEVICE, "device _dev", "device_count devil"),
        (conventions.CLEARS_GRADIENTS, "zero_grad doZeroGrad", "zero grad_zero"),
    ],
)
def test_only_whole_words_fit(convention, fitting, other):
    assert all(map(convention.fits, fitting.split()))
    assert not convention.fits_any(other.split())
