import subprocess
import sys

import pytest

from tensorlint import ir
from tensorlint.diagnostics import UnreadableError
from tensorlint.syntax import limits
from tensorlint.syntax.parse import parse

CHAINS = {
    "sum": lambda n: "x = a" + " + a" * n,
    "sum over lines": lambda n: "x = (a" + " # ,\n + a" * n + ")",
    "attributes": lambda n: "x = a" + ".b" * n,
    "calls": lambda n: "x = a" + "(b, c)" * n,
    "signs": lambda n: "x = " + "-" * n + "a",
    "conditions": lambda n: "x = " + "a if b else " * n + "c",
    "lambdas": lambda n: "x = " + "lambda a, b=1: " * n + "c",
    "clauses": lambda n: "x = [a " + "for a, b in c " * n + "]",
    "elifs": lambda n: "if a:\n  b\n" + "elif a:\n  b\n" * n,
    "field": lambda n: "x = f'{a" + "+a" * n + "}'",
    "nested sums": lambda n: "x = " + "(" * 4 + "a" + (" + a" * (n // 4) + ")") * 4,
}


@pytest.mark.parametrize("name", CHAINS)
def test_a_chain_past_the_limit_is_refused(name):
    with pytest.raises(UnreadableError, match="a chain of more than 2,000") as caught:
        parse("import a\n" + CHAINS[name](limits.MAX_DEPTH + 4))
    assert caught.value.line >= 2


def test_code_at_the_limits_parses_in_a_thread_with_a_small_stack(tmp_path):
    texts = [chain(limits.MAX_DEPTH - 4) for chain in CHAINS.values()]
    texts += [chain(55) for chain in CHAINS.values()]  # these stay on the caller's stack
    texts += [
        "f(" * 200 + ")" * 200,
        "".join(f"{' ' * i}if a:\n" for i in range(99)) + " " * 99 + "b",
    ]
    for index, text in enumerate(texts):
        (tmp_path / f"{index}.py").write_text(text)
    script = (
        "import pathlib, threading\n"
        "from tensorlint.syntax.parse import parse\n"
        "kept = []\n"  # Python 3.13 needs a larger stack to free any deeply nested object
        "def run(): kept.extend(parse(p.read_text()) for p in pathlib.Path().glob('*.py'))\n"
        "threading.stack_size(512 << 10)\n"
        "thread = threading.Thread(target=run)\n"
        "thread.start(), thread.join(), print(len(kept))\n"
    )
    result = subprocess.run([sys.executable, "-c", script], cwd=tmp_path, capture_output=True)
    assert (result.returncode, result.stdout.strip()) == (0, b"%d" % len(texts)), result.stderr


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("x = " + "[" * 201 + "]" * 201, "brackets nested more than 200"),
        ("x = " + "f'{" * 5000, "brackets nested more than 200"),
        ("".join(f"{' ' * i}if a:\n" for i in range(102)), "blocks nested more than 99"),
        ("#" + "é" * 2_500_000, "more than 5 MB"),
        ("class A:\n" + " a\n" * 120_000, "more than 1,200,000 tokens"),
        ("f(\n" + "a + b\n" * 3000, r"'\(' was never closed"),
    ],
    ids=lambda value: value if len(value) < 40 else "",
)
def test_other_limits_name_their_cause(text, cause):
    with pytest.raises(UnreadableError, match=cause):
        parse(text)


@pytest.mark.parametrize(
    "text",
    [
        "x = {" + "1: lambda a, b: -a.b(c) + 1,\n" * 3000 + "}",
        "x = '" + "(+" * 3000 + "' # " + "(+" * 3000,
        "x = f'" + "{a.b + 1:.2f}{{(" * 3000 + "'",
        "if a: b\nelif c: d\n" * 3000,
        "x = f'{a['(']}' + b\n" * 3000,
    ],
    ids=["lambdas", "strings and comments", "fields", "separate elifs", "reused quotes"],
)
def test_breadth_is_not_depth(text):
    assert limits.measure(text).depth < 20


def test_a_large_table_and_a_long_sum_of_products_are_lowered():
    table, total = parse("t = [" + "1," * 50_000 + "]\ns = " + " + ".join(["a.b(c) * d[0]"] * 400))
    assert len(table.value.items) == 50_000
    assert sum(isinstance(node, ir.Call) for node in ir.walk(total)) == 400
