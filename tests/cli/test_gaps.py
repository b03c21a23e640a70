"""`--gaps` tells "no bug" from "did not look"."""

import json
from pathlib import Path

import pytest

from tensorlint.events import Gap
from tests.cli.support import BAD, REPOSITORY

START = "import torch\nx = torch.zeros(2, 3)\n"
PROGRAMS = {
    "not-modelled": "import faiss\nfaiss.search(x)\n",
    "unknown-callee": "def run(step):\n    step(x)\n",
    "arguments": "def one(a): ...\none(x, x)\n",
    "depth": "def again(a):\n    return again(a)\nagain(x)\n",
    "repeat": "def long(a):\n" + "    a = a + 1\n" * 60 + "def many():\n" + "    long(x)\n" * 6,
    "budget": "def one(a): ...\ndef long(a):\n" + "    a = a + 1\n" * 1200 + "    one(x)\n",
}


def gaps(cli, text, *flags):
    Path("a.py").write_text(text)
    return cli("check", "--gaps", "--jobs=1", *flags, "a.py")


@pytest.mark.parametrize("reason", PROGRAMS)
def test_each_gap_has_its_reason_and_is_no_finding(cli, reason):
    result = gaps(cli, START + PROGRAMS[reason])
    assert {line.split()[1] for line in result.out.splitlines()} == {reason}
    assert result.status == 0
    assert cli("check", "a.py").out == ""


def test_calls_that_are_followed_or_get_no_tensor_are_no_gaps(cli):
    text = START + "import faiss\ndef same(a): return a\nprint(same(x))\nfaiss.search(3)\n"
    result = gaps(cli, text)
    assert result.out == ""
    assert "0 calls" in result.err


def test_a_gap_in_imported_code_stands_at_the_call(cli):
    Path("helper.py").write_text("import faiss\ndef find(a):\n    return faiss.search(a)\n")
    result = gaps(cli, START + "from helper import find\nfind(x)\n")
    assert result.out.startswith("a.py:4:1: not-modelled `faiss.search` in helper.py:3 ")


def test_a_warm_cache_loses_no_gap(cli):
    text = START + PROGRAMS["not-modelled"]
    assert gaps(cli, text).out == gaps(cli, text).out != ""


def test_json_stays_a_list_of_findings(cli):
    result = gaps(cli, BAD + START + PROGRAMS["not-modelled"], "--output-format=json")
    assert [finding["code"] for finding in json.loads(result.out)] == ["TNS101"]
    assert "not-modelled `faiss.search`" in result.err
    assert result.status == 1


def test_an_unreadable_file_is_a_finding_as_ever(cli):
    assert "TNS001" in gaps(cli, "def (:\n").out


def test_the_manual_lists_every_reason():
    manual = (REPOSITORY / "docs" / "usage.md").read_text(encoding="utf-8")
    assert all(f"| `{gap.value}` |" in manual for gap in Gap)
