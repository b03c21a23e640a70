import codecs
import random
import subprocess
import sys

import pytest

from tensorlint.diagnostics import UnreadableError
from tensorlint.syntax.decoding import decode


@pytest.mark.parametrize(
    ("text", "encoding", "bom"),
    [
        ("", "utf-8", b""),
        ("模型 = 1\r\nb\rc", "utf-8", codecs.BOM_UTF8),
        ("# coding: utf-8-sig\né = 1", "utf-8", b""),
        ("# -*- coding: UTF-8-unix -*-\né = 1", "utf-8", codecs.BOM_UTF8),
        ("# -*- coding: gbk -*- 训练\n模型 = 1\n", "gbk", b""),
        ("#!/usr/bin/python\r# vim: fileencoding=latin-1\ré = 1", "iso8859-1", b""),
        ("a = 1\n# coding: gbk\né = 1", "utf-8", b""),
        ("\n\n# coding: gbk\né = 1", "utf-8", b""),
    ],
)
def test_text_comes_back_as_saved(text, encoding, bom):
    assert decode(bom + text.encode(encoding)) == (text, encoding, bom)


@pytest.mark.parametrize(
    ("data", "cause", "line", "column"),
    [
        ("a = 1".encode("utf-16"), "UTF-16", 1, 2),
        ("a = 1".encode("utf-16-be"), "UTF-16", 1, 1),
        ("a = 1".encode("utf-32"), "UTF-32", 1, 1),
        ("a\r\nb = 'é'".encode("latin-1"), "0xe9 is not valid UTF-8, and no encoding", 2, 6),
        ("# coding: ascii\né".encode(), "not valid ASCII", 2, 1),
        (b"a = 1\nb\0 = 2\n", "NUL bytes", 2, 2),
        (bytes(100), "NUL bytes", 1, 1),
        (b"\n# coding: klingon\n", "encoding of `# coding: klingon` cannot be used", 2, 1),
        (b"# coding: hex\n", "hex` cannot be used", 1, 1),
        (b"# coding: utf-16\n", "utf-16` cannot be used", 1, 1),
        (
            codecs.BOM_UTF8 + b"# coding: gbk\n",
            "gbk` cannot be used after a UTF-8 byte order",
            1,
            1,
        ),
        pytest.param(b"#" * 5_000_001, "more than 5 MB", 1, 1, id="large"),
    ],
)
def test_bad_bytes_get_their_cause_and_place(data, cause, line, column):
    with pytest.raises(UnreadableError, match=cause) as caught:
        decode(data)
    assert (caught.value.line, caught.value.column) == (line, column)


@pytest.mark.parametrize("declaration", [codecs.BOM_UTF8, b"# coding: utf-8\n"])
def test_comments_need_not_be_in_the_declared_utf8(declaration):
    comment = "# 训练".encode("gbk")
    assert "x = 1  # " in decode(declaration + b"x = 1  " + comment).text
    with pytest.raises(UnreadableError, match="is not valid UTF-8"):
        decode(declaration + b"x = '" + comment + b"'")


def test_random_bytes_are_read_faithfully_or_refused():
    chance = random.Random(0)
    pieces = [
        b"# coding: ",
        b"gbk",
        b"latin-1",
        b"\n",
        b"\r",
        b"\xc3\xa9",
        b"\xe9",
        codecs.BOM_UTF8,
    ]
    read = 0
    for _ in range(2000):
        data = b"".join(chance.choices(pieces, k=chance.randrange(6)))
        try:
            text, encoding, bom = decode(data)
        except UnreadableError:
            continue
        read += 1
        assert bom + text.encode(encoding, "surrogateescape") == data
    assert read > 500


def test_reading_does_not_import_libcst():
    script = (
        "import sys, tensorlint.syntax.notebook, tensorlint.project.resolver\n"
        "sys.exit('libcst' in sys.modules)"
    )
    assert subprocess.run([sys.executable, "-c", script]).returncode == 0
