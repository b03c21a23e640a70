import dataclasses
import os
import subprocess
import sys

import pytest

from tensorlint import ir
from tensorlint.diagnostics import UnreadableError
from tensorlint.project import codec, store
from tensorlint.project.store import IRStore
from tensorlint.syntax import parse as parser
from tensorlint.syntax.parse import parse
from tests.syntax.programs import program

TEXT = "def f(a):\n    return a + amount\n"


def contents(body):
    """Every field of every node, with its exact type."""

    def shown(value):
        if isinstance(value, tuple):
            return tuple(map(shown, value))
        return type(value).__name__ if isinstance(value, ir.Node) else repr(value)

    nodes = [node for statement in body for node in ir.walk(statement)]
    return [[shown(getattr(node, f.name)) for f in dataclasses.fields(node)] for node in nodes]


def entries(folder):
    return [path for path in folder.glob("*/*") if len(path.name) == 32]


@pytest.fixture
def parsed(monkeypatch):
    texts = []
    monkeypatch.setattr(parser, "parse", lambda text: texts.append(text) or parse(text))
    return texts


def test_encoding_loses_nothing():
    texts = [program(seed) for seed in range(150)]
    texts += ["a = 1e999, -0.0, 1.0, True, ..., '\\ud83d\\ude00\\n'", "a" + "+a" * 1900]
    for text in texts:
        body = parse(text)
        assert contents(codec.decode(codec.encode(body))) == contents(body)


def test_a_second_store_loads_from_disk_and_leaves_bodies_for_later(tmp_path, parsed):
    first = IRStore(tmp_path).source("a.py", TEXT)
    second = IRStore(tmp_path).source("b.py", TEXT, (1,))
    assert parsed == [TEXT]
    assert (second.path, second.text, second.cell_starts) == ("b.py", TEXT, (1,))
    assert callable(second.body[0].stored_body)
    assert contents(second.body) == contents(first.body)


def test_a_hit_does_not_import_libcst(tmp_path):
    script = (
        "import pathlib, sys\n"
        "from tensorlint.project.store import IRStore\n"
        "IRStore(pathlib.Path('cache')).source('a.py', 'a = 1')\n"
        "print('libcst' in sys.modules)"
    )
    runs = [subprocess.check_output([sys.executable, "-c", script], cwd=tmp_path) for _ in "12"]
    assert [run.strip() for run in runs] == [b"True", b"False"]


def test_memory_serves_a_file_however_it_is_named(parsed):
    memory = IRStore(None)
    body = memory.source("a.py", TEXT).body
    assert memory.source(os.path.abspath("a.py"), TEXT).body is body
    assert memory.source("b.py", TEXT).body[0] is not body[0]


def test_memory_drops_the_least_recently_used(parsed, monkeypatch):
    monkeypatch.setattr(store, "_MAX_CHARACTERS_IN_MEMORY", 2)
    memory = IRStore(None)
    for text in "abacab":
        memory.source("a.py", text)
    assert parsed == list("abcb")


def test_an_error_is_raised_each_time_but_found_once(parsed):
    memory = IRStore(None)
    for _ in range(2):
        with pytest.raises(UnreadableError) as caught:
            memory.source("a.py", "a\nb = = 1")
        assert caught.value.line == 2
    assert len(parsed) == 1


@pytest.mark.parametrize(
    "damage",
    [lambda _: b"", lambda data: data[:-5], lambda data: data.replace(b"amount", b"number")],
)
def test_damage_is_a_miss_and_is_mended(tmp_path, parsed, damage):
    expected = contents(IRStore(tmp_path).source("a.py", TEXT).body)
    (entry,) = entries(tmp_path)
    entry.write_bytes(damage(entry.read_bytes()))
    for _ in range(2):
        assert contents(IRStore(tmp_path).source("a.py", TEXT).body) == expected
    assert len(parsed) == 2


def test_another_release_does_not_read_the_entries(tmp_path, parsed, monkeypatch):
    IRStore(tmp_path).source("a.py", TEXT)
    monkeypatch.setattr(store, "code_fingerprint", lambda: "other")
    IRStore(tmp_path).source("a.py", TEXT)
    assert len(parsed) == 2


def test_a_cache_that_cannot_be_written_is_no_error(tmp_path):
    (tmp_path / "file").touch()
    assert IRStore(tmp_path / "file").source("a.py", TEXT).body[0].name == "f"


def test_idle_entries_are_swept_and_used_ones_kept(tmp_path, parsed):
    for text in ("idle", "used"):
        IRStore(tmp_path).source("a.py", text)
    for path in tmp_path.glob("*/*"):
        os.utime(path, (0, 0))
    for text in ("used", "new", "used", "new", "idle"):
        IRStore(tmp_path).source("a.py", text)
    assert parsed == ["idle", "used", "new", "idle"]
