import ast
import gc
import random
import sys

import libcst
import pytest

from tensorlint import ir
from tensorlint.diagnostics import UnreadableError
from tensorlint.syntax.parse import parse
from tests.syntax.oracle import expected_nodes, lowered_nodes, misplaced_fields
from tests.syntax.programs import program


def assert_agrees_with_ast(text):
    body = parse(text)
    assert lowered_nodes(body) == expected_nodes(text), text
    assert not misplaced_fields(text, body), text


def expression(text):
    return parse(f"_ = {text}")[0].value


def needs(node_name):
    return pytest.mark.skipif(not hasattr(libcst, node_name), reason="libcst is too old")


@pytest.mark.parametrize("first_seed", [0, 200, 400])
def test_random_programs_agree_with_ast(first_seed):
    for seed in range(first_seed, first_seed + 200):
        assert_agrees_with_ast(program(seed))


def test_a_long_file_is_parsed_in_pieces_without_parting_statements():
    unit = "@d\n\ndef f(): pass\nif a: b\n# c\nelse: '''\nx'''\ntry: (\nc)\nfinally: d + \\\ne\n"
    assert_agrees_with_ast(unit * 1500)


@pytest.mark.parametrize(
    "text",
    [
        "",
        "# only a comment",
        "x = 1\r",
        "if a:\n\f  b\n  c\n",
        "x = 1if a else 2",
        "b'bytes'",
        "x = '\\N{EM DASH}\\u00e9\\101\\q'",
        "del (a, b)",
        "match a:\n case {1: ()}: ()\n case []: [b]",
        # libcst rejects the rest as they stand
        "(x): int = 1",
        "class A:\n    (a.b): int",
        "if a:\n  \\\n  b\n",
        "assert(a if b else c), 'if(x)'",
        "while(lambda: a): b[c\n(d):]\nclass A(e=[f, *g]): pass",
        "with(a if b else c)as d: pass",
        "a and.1",
        "if a:\n    if b:\n\t    c = '''\n\t'''\n    d\n",
        "[a async # why\n for a in b]",
        "match a:\n case {**rest,}: pass",
    ],
)
def test_awkward_forms_agree_with_ast(text):
    assert_agrees_with_ast(text)


def test_tabs_and_spaces_are_accepted_exactly_where_python_accepts_them():
    chance = random.Random(0)
    accepted = 0
    for _ in range(400):
        margins = ["".join(chance.choices(["\t", " ", "    "], k=k)) for k in (1, 2, 4)]
        margins = [chance.choice([margin, margin.expandtabs()]) for margin in margins]
        text = "if a:\n{0}if b:\n{1}if c:\n{2}d\n{1}e\n{0}f\n".format(*margins)
        try:
            ast.parse(text)
        except SyntaxError:
            with pytest.raises(UnreadableError):
                parse(text)
        else:
            assert_agrees_with_ast(text)
            accepted += "\t" in text
    assert accepted > 50


@pytest.mark.parametrize("count", [3000, 3001, 20_000])
@pytest.mark.parametrize("string", ["'a'", "rb'a'", "f'{a}'"])
def test_any_number_of_adjacent_strings(string, count):
    text = "f(" + f"{string} # why\n" * count + ", 'b' if c else 'd')"
    strings, choice = parse(text)[0].value.args
    assert (strings.start, strings.end) == (2, text.rindex(" # why"))
    assert (choice.body.value, choice.orelse.value) == ("b", "d")


def test_a_starred_base_may_follow_a_keyword():
    (definition,) = parse("class A(f(x=1), key=1, *bases): pass")
    assert definition.bases[0].keywords[0].name == "x"
    assert isinstance(definition.bases[-1], ir.Starred)


def test_a_bare_generator_in_an_f_string_is_read():
    assert isinstance(expression("f'{a for a in b} {c}'"), ir.FormattedString)


def test_operators_are_kept_as_written():
    compare = expression("a is  not b not\tin c <= d")
    assert compare.ops == ("is not", "not in", "<=")
    assert [expression(f"a {op} b").op for op in ("//", "**", "@", "or")] == ["//", "**", "@", "or"]
    assert parse("a >>= 1")[0].op == ">>"
    assert expression("-2 ** 2").op == "-"
    assert expression("- -2").operand.value == -2


def test_an_f_string_keeps_its_prefix_and_fields():
    string = expression("'cu' f'da{{\\t:{rank:>{width}}' ' and' f'{other}'")
    assert string.prefix == "cuda{\t:"
    assert [field.id for field in string.fields] == ["rank", "width", "other"]


def test_a_huge_integer_is_unknown():
    assert isinstance(expression("9" * 4000), ir.Unmodelled)


def test_names_are_folded_as_python_folds_them():
    assert expression("\ufb01t").id == "fit"


def test_parameters():
    (function,) = parse("def f(a, /, b: int = 1, *c, d, **e): pass")
    assert [(p.name, p.kind) for p in function.parameters] == [
        ("a", "positional"),
        ("b", "positional"),
        ("c", "star"),
        ("d", "keyword"),
        ("e", "double_star"),
    ]
    assert (function.parameters[1].annotation.id, function.parameters[1].default.value) == (
        "int",
        1,
    )


def test_a_function_sums_up_its_body_and_nested_functions():
    (function,) = parse(
        "@decorator\n"
        "def f(p=default):\n"
        "    global g\n"
        "    written, self.a = read.attribute\n"
        "    self.b += 1\n"
        "    table[key] = lambda: (yield inner)\n"
        "    def nested():\n"
        "        nonlocal n\n"
        "        self.c = 1\n"
    )
    assert function.mentions == ("attribute", "b", "inner", "key", "read", "self", "table")
    assert function.stored_attributes == ("a", "b", "c")
    assert function.outer_names == ("g", "n")
    assert not function.is_generator
    assert function.body[3].value.function.is_generator


def test_cases_know_their_captures():
    (match,) = parse(
        "match v:\n"
        " case [a, *b] | {1: a, **b}: pass\n"
        " case P(c, k=_ as d): pass\n"
        " case e if e: pass\n"
        " case _: pass\n"
    )
    assert [(case.captures, case.irrefutable) for case in match.cases] == [
        (("a", "b"), False),
        (("c", "d"), False),
        (("e",), False),
        ((), True),
    ]


def test_relative_imports():
    (statement,) = parse("from ....a.b import c as d")
    assert (statement.module, statement.level, statement.names[0].asname) == ("a.b", 4, "d")


@pytest.mark.parametrize(
    "newer",
    [
        "type A[T: int = str, *U, **V] = list[T]",
        "def f[T: (int, str)](a: T, *b: *U) -> T: pass",
        "class A[T](B[T]): pass",
        "try: pass\nexcept* E as e: pass",
        "a[*b]",
        "f'{a['(']:{'#'}}' f'{b # last\n}'",
        pytest.param("t'{a}' t'last'", marks=needs("TemplatedString")),
        pytest.param("try: pass\nexcept A, B: pass", marks=needs("TemplatedString")),
        pytest.param("lazy import a\nlazy from a import b", marks=needs("LazyImport")),
        pytest.param("[*a for a in b], {**a for a in b}", marks=needs("StarredDictComp")),
    ],
)
def test_syntax_newer_than_the_oldest_python(newer):
    text = f"{newer}\nlast"
    *lowered, last = parse(text)
    assert lowered
    assert (last.start, last.end) == (len(text) - 4, len(text))


@pytest.mark.parametrize(
    ("text", "cause", "line", "column"),
    [
        ("a\n\n模型 = = 1\n", "invalid syntax", 3, 6),
        ("a\rx = (1,\r 2\ry = 3\r", "'(' was never closed", 2, 5),
        ("a\r\nx = 'abc\r\n", "unterminated string", 2, 5),
        ("a\nprint 'x'\n", "Missing parentheses", 2, 1),
        ("a\n" * 6000 + "if a:\nb\n", "after 'if' statement on line 6001", 6002, 1),
        ("a\nb\0", "NUL", 2, 1),
    ],
    ids=range(6),
)
def test_errors_give_cause_and_place(text, cause, line, column):
    with pytest.raises(UnreadableError) as caught:
        parse(text)
    assert cause in caught.value.message
    assert (caught.value.line, caught.value.column) == (line, column)


def test_newer_syntax_is_not_blamed_for_a_later_error():
    with pytest.raises(UnreadableError) as caught:
        parse("def f[T](): pass\n\nx = = 1\n")
    assert caught.value.line == 3


def test_a_lone_surrogate_keeps_its_place():
    assert parse("a = '\ud800'; b")[1].start == 9


def test_the_interpreter_is_left_as_it_was():
    limit = sys.getrecursionlimit()
    with pytest.raises(UnreadableError):
        parse("x = = " + "-" * 500)
    assert (sys.getrecursionlimit(), gc.isenabled()) == (limit, True)


def test_walk_gives_parents_first_and_enters_functions():
    (statement,) = parse("def f(a=b):\n return {**c, d: lambda: e}")
    nodes = list(ir.walk(statement))
    assert nodes[0] is statement
    assert sorted(node.id for node in nodes if isinstance(node, ir.Name)) == ["b", "c", "d", "e"]


def test_a_parse_leaves_libcst_as_other_plugins_expect_it():
    before = dict(vars(libcst))
    parse("f(a, b)\n")
    with pytest.raises(UnreadableError):
        parse("f(a, b\n")
    assert all(getattr(libcst, name) is value for name, value in before.items())
