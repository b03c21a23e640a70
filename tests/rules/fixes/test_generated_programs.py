"""Generated programs, run on real torch before and after `--fix`."""

import ast
import contextlib
import io
import random
import re
import textwrap

import pytest

from tensorlint.engine.check import Options
from tensorlint.engine.task import Runner, Task
from tensorlint.rules.catalogue import all_rules
from tests.analysis.support import IMPORTS

pytestmark = pytest.mark.filterwarnings("ignore")
OPTIONS = Options(frozenset(rule.code for rule in all_rules()), (2, 5))
PRELUDE = """\
device = "cuda" if torch.cuda.is_available() else "cpu"
w = torch.arange(6.0).view(2, 3) - 2
"""
SOURCES = [
    *("w", "w.t()", "w.t()", "w[:, :2]", "w.t().to(device)", "w.to(device)", "np.ones((2, 3))"),
    *("w.clone().requires_grad_()", "[[1.0]]", "w.t().clone().requires_grad_() * 2"),
]
STEPS = ["X.view(-1)", "X.view(-1)", "np.asarray(X)", "X.numpy()", "np.mean(X)", "np.array(X)"]
PASSAGES = ["X", "X", "X[:2]", "X.data", "X.reshape(-1)", "[X][0]", "(X if w.ndim else w)", "X * 2"]
USES = [
    *("print(X)", "print(X)", "print(X.sum())", "print(f'{X = }')", "w.add_(1)\nprint(X)"),
    *("X[0] = 9", "X += 1", "X.zero_()", "nn.init.ones_(X)", "F.relu(X, inplace=True)"),
    *("torch.neg(X, out=X)", "for e in X:\n    e *= 2", "def g(e):\n    e[0] = 5\ng(X)"),
    "def g():\n    X[0] = 7\ng()",
]
SETTINGS = [
    "x = A\nBODY",
    "x = A\nBODY",
    "x = A if w.sum() > 0 else B\nBODY",
    "def f(x):\n    BODY\nf(A)\nf(B)",
    "def f(x: torch.Tensor):\n    BODY\nf(A)\nf(x=B)",
    "def f(x):\n    BODY\ntry:\n    f(A)\nexcept (RuntimeError, TypeError):\n    print('no')\nf(B)",
    "def f():\n    BODY\ndef run(job):\n    try:\n        job()\n    except Exception:\n"
    "        print('no')\nx = A\nrun(f)",
    "for x in (A, B):\n    BODY",
    "x = A\nfor _ in range(2):\n    BODY\n    x = B",
]


def program(chance):
    passed = chance.choice(PASSAGES).replace("X", chance.choice(STEPS).replace("X", "x"))
    body = f"v = {passed}\n{chance.choice(USES).replace('X', 'v')}"
    text = re.sub(r"\b[AB]\b", lambda _: chance.choice(SOURCES), chance.choice(SETTINGS))
    text = re.sub(r"( *)BODY", lambda margin: textwrap.indent(body, margin[1]), text)
    return f"{IMPORTS}{PRELUDE}{text}\nprint(w)\n"


def printed(text):
    """None if the program raises."""
    with contextlib.redirect_stdout(io.StringIO()) as output:
        try:
            exec(text, {})
        except Exception:
            return None
    return re.sub(r"0x\w+", "", output.getvalue())


def fixed(text, fix):
    report = Runner().run(Task("-", OPTIONS, data=text.encode(), fix=fix))
    assert not report.errors, text
    return report.change.new.decode() if report.change else text


def test_programs_that_ran_print_the_same_after_the_safe_fixes():
    chance = random.Random(0)
    changed = harmed_by_unsafe_fixes = 0
    for _ in range(1500):
        text = program(chance)
        before = printed(text)
        if before is not None:
            after = fixed(text, "safe")
            assert printed(after) == before, after
            changed += after != text
            if harmed_by_unsafe_fixes < 5:  # so the programs do hold traps
                harmed_by_unsafe_fixes += printed(fixed(text, "unsafe")) != before
    assert changed >= 10 and harmed_by_unsafe_fixes == 5


def test_a_safe_reshape_loses_no_write():
    """A tensor that can be viewed shows what the program is meant to do."""
    chance = random.Random(1)
    mended = 0
    for _ in range(150):
        passed = chance.choice(PASSAGES).replace("X", "x.view(-1)")
        body = f"v = {passed}\n{chance.choice(USES).replace('X', 'v')}"
        text = f"{IMPORTS}w = x = MADE\n{body}\nprint(x)\n".replace("w.add_", "x.add_")
        after = fixed(text.replace("MADE", "torch.arange(-2.0, 4).view(2, 3).t()"), "safe")
        if (result := printed(after)) is not None:
            meant = text.replace("MADE", "torch.arange(-2.0, 4).view(2, 3).t().contiguous()")
            assert result == printed(meant), after
            mended += 1
    assert mended >= 20


def relaid(text, chance):
    """The same program, with parentheses, line breaks and comments around some expressions."""
    tree, lines = ast.parse(text), text.splitlines(keepends=True)
    fields = {n for s in ast.walk(tree) if isinstance(s, ast.JoinedStr) for n in ast.walk(s)}
    kinds = (ast.Call, ast.Name, ast.Attribute, ast.BinOp, ast.Constant, ast.Subscript)
    inserted = []
    for node in ast.walk(tree):
        is_read = isinstance(getattr(node, "ctx", ast.Load()), ast.Load)
        if isinstance(node, kinds) and is_read and node not in fields and chance.random() < 0.25:
            gap = chance.choice(["", "", " ", "\n", "  # (a, b.c\n"])
            inserted.append((node.lineno, node.col_offset, f"({gap}"))
            inserted.append((node.end_lineno, node.end_col_offset, f"{gap})"))
    for line, column, piece in sorted(inserted, reverse=True):
        lines[line - 1] = lines[line - 1][:column] + piece + lines[line - 1][column:]
    return "".join(lines)


def test_every_fix_means_the_same_however_the_code_is_laid_out():
    chance = random.Random(0)
    changed = 0
    for rule in all_rules():
        examples = re.findall(r"```python\n(.*?)```", rule.page, re.DOTALL) if rule.fixable else ()
        for text in (IMPORTS + example for example in examples if "# expect" in example):
            due = ast.unparse(ast.parse(fixed(text, "unsafe")))
            for _ in range(6):
                odd = relaid(text, chance)
                after = fixed(odd, "unsafe")
                compile(after, "fixed.py", "exec")
                # A fix may be declined for its layout, and then comes in the plain one.
                plain = fixed(ast.unparse(ast.parse(after)), "unsafe")
                assert ast.unparse(ast.parse(plain)) == due, after
                changed += after != odd
    assert changed > 60
