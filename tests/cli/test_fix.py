import os
import signal
import stat
import subprocess
from dataclasses import replace
from pathlib import Path

import pytest

from tensorlint.diagnostics import Edit, Fix, Span
from tensorlint.engine import analysis
from tests.cli.support import BAD, GOOD, HELPER, USER, WRAPS, commented, python, write


def read(name):
    return Path(name).read_bytes().decode()


def test_unsafe_fixes_wait_for_their_flag(cli):
    write({"safe.py": BAD, "unsafe.py": WRAPS})
    result = cli("--fix")
    assert (result.status, read("safe.py"), read("unsafe.py")) == (1, GOOD, WRAPS)
    assert "Fixed 1 finding in 1 file" in result.err and "--unsafe-fixes" in result.err
    assert cli("--fix", "--unsafe-fixes").status == 0
    fixed = read("unsafe.py")
    assert fixed != WRAPS
    assert "Fixed" not in cli("--fix", "--unsafe-fixes").err
    assert read("unsafe.py") == fixed


def test_a_finding_that_a_fix_uncovers_is_fixed_too(cli):
    source = "import torch\nx = torch.zeros(2, 3).t().view(6).view(2, 3).t().view(6)\n"
    write({"a.py": source})
    assert cli("--fix").status == 0
    assert read("a.py") == source.replace("view(6)", "reshape(6)")


def test_there_is_no_end_to_the_fixes_that_one_file_gets(cli):
    source = "import torch\nx = torch.zeros(4, 4)\n" + "x = x.t().view(-1).view(4, 4)\n" * 55
    source += "x = x" + ".t().view(-1).view(4, 4)" * 12
    write({"a.py": source})
    assert (cli("--fix").status, read("a.py")) == (0, source.replace("view(-1)", "reshape(-1)"))


def test_a_comment_in_the_wrong_encoding_keeps_its_bytes(cli):
    head = "# coding: utf-8\n# 训练\n".encode("gbk")
    write({"a.py": head + BAD.encode()})
    assert (cli("--fix").status, Path("a.py").read_bytes()) == (0, head + GOOD.encode())


def test_a_suppressed_finding_is_not_fixed(cli):
    source = commented(BAD, "# noqa: TNS101")
    write({"a.py": source})
    assert (cli("--fix").status, read("a.py")) == (0, source)


def test_permissions_and_symlinks_are_kept(cli):
    write({"real/a.py": BAD})
    os.chmod("real/a.py", 0o750)
    os.symlink("real/a.py", "link.py")
    result = cli("--fix")
    assert (result.status, read("real/a.py")) == (0, GOOD)
    assert "warning" not in result.err
    assert os.path.islink("link.py")
    assert stat.S_IMODE(os.stat("real/a.py").st_mode) == 0o750
    assert os.listdir("real") == ["a.py"]


def test_a_file_that_changed_meanwhile_is_left_alone(check, monkeypatch):
    real = analysis.analyse
    edited = BAD + "# saved by an editor\n"

    def edit_meanwhile(*arguments):
        write({"a.py": edited})
        return real(*arguments)

    monkeypatch.setattr(analysis, "analyse", edit_meanwhile)
    write({"a.py": BAD})
    result = check("--fix")
    assert (result.status, result.places, read("a.py")) == (1, [("a.py", 5, "TNS101")], edited)
    assert "a.py: not fixed: it changed" in result.err


@pytest.mark.parametrize(("content", "cause"), [("(", "unreadable"), (" ", "does not remove")])
def test_a_faulty_fix_is_left_out_and_the_others_are_applied(check, monkeypatch, content, cause):
    real = analysis.analyse

    def spoil(finding):
        if finding.code != "TNS301":
            return finding
        return replace(finding, fix=Fix("safe", "spoil", (Edit(Span(2, 1, 2, 1), content),)))

    def spoiled(*arguments):
        return [found._replace(finding=spoil(found.finding)) for found in real(*arguments)]

    monkeypatch.setattr(analysis, "analyse", spoiled)
    write({"a.py": WRAPS + BAD})
    result = check("--fix")
    assert (result.status, read("a.py")) == (2, WRAPS + GOOD)
    assert "the fix of TNS301" in result.err and cause in result.err


def test_findings_after_a_fix_are_those_of_a_fresh_run(check):
    helper = HELPER.replace("transpose(0, 1)", "t().view(12).view(3, 4).t()")
    write({"helper.py": helper, "a.py": USER})
    assert check("--fix", "--no-cache")[:2] == (0, b"[]\n")
    assert check("--no-cache").json == []


@pytest.mark.parametrize("newline", ["\n", "\r\n"])
def test_diff_is_a_patch_and_writes_nothing(cli, newline):
    def saved(text):
        return f"# coding: latin-1\n{text}# caf\xe9".replace("\n", newline).encode("latin-1")

    write({"my code/a.py": saved(BAD)})
    result = cli("--diff")
    assert (result.status, Path("my code/a.py").read_bytes()) == (1, saved(BAD))
    subprocess.run(["git", "apply", "-p0", "--whitespace=nowarn"], input=result.raw, check=True)
    assert Path("my code/a.py").read_bytes() == saved(GOOD)
    assert cli("--diff")[:2] == (0, b"")


def test_standard_input_is_fixed_to_standard_output(cli):
    assert cli("--fix", "-", stdin=BAD.encode())[:2] == (0, GOOD.encode())
    for unfixable in (WRAPS, "def (\n"):
        result = cli("--fix", "-", stdin=unfixable.encode())
        assert (result.status, result.out) == (1, unfixable)
        assert "TNS" in result.err


def test_a_kill_in_the_middle_leaves_each_file_whole():
    # The kill lands where it hurts most: the second file's new content is half written.
    script = """
import builtins, os, signal, sys
from tensorlint.cli import main

real_open, opened = builtins.open, []

def fatal_open(path, mode="r", *arguments, **options):
    file = real_open(path, mode, *arguments, **options)
    if set(mode) & set("wxa+") and opened.append(path) is None and len(opened) == 2:
        os.write(file.fileno(), b"import tor")
        os.kill(os.getpid(), signal.SIGKILL)
    return file

builtins.open = fatal_open
main(["--fix", "--no-cache", "--jobs=1"])
"""
    write(dict.fromkeys(["a.py", "b.py", "c.py"], BAD))
    assert python("-c", script).status == -signal.SIGKILL
    assert [path.read_text() for path in sorted(Path().glob("*.py"))] == [GOOD, BAD, BAD]
