import marshal

import pytest

from tensorlint.diagnostics import UnreadableError
from tensorlint.project import codec
from tensorlint.server import parsing
from tensorlint.syntax.parse import parse
from tests.cli.support import REPOSITORY

TEXT = """\
import torch
def f(x): return lambda y: x
@one
@two(
    3)
class A:
    def g(self): ...
def f(x): return lambda y: x
def f(x): return lambda y: x
"""


@pytest.fixture
def body(tmp_path):
    store, path = parsing.BufferStore(None), str(tmp_path.resolve() / "a.py")
    store.follow(path)
    return lambda text: store.source(path, text).body


def tables(block):
    """Equal trees may differ in their bytes, since `marshal` notes which objects are shared."""
    return [*map(marshal.loads, marshal.loads(codec.encode(block)))]


def test_every_edit_gives_the_tree_of_a_whole_parse(body):
    demo = (REPOSITORY / "fixtures/demo/train.py").read_text("utf-8")
    in_a_string = f'{TEXT}s = """\ndef h(): pass\n"""\n'
    for text in (
        TEXT,
        f"é = 1\n{TEXT}",
        TEXT.replace("\n", "\r\n"),
        in_a_string,
        demo,
        f"\n{demo}",
    ):
        assert tables(body(text)) == tables(parse(text))


def test_only_the_edited_definition_is_parsed(body, monkeypatch):
    body(TEXT)
    parsed = []
    monkeypatch.setattr(parsing, "parse", lambda text: parsed.append(text) or parse(text))
    body(TEXT.replace("3", "300"))
    assert [text[:4] for text in parsed] == ["@one"]


@pytest.mark.parametrize("typed", ["1 +", "f(", "[1, 2", "'a", '"""a', "\n", "1)", "\n  x"])
def test_an_error_is_that_of_a_whole_parse(body, typed):
    errors = []
    for parser in (body, parse):
        with pytest.raises(UnreadableError) as raised:
            parser(TEXT.replace("...", typed))
        errors.append(vars(raised.value))
    assert errors[0] == errors[1]
