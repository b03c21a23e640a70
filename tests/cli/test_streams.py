"""Closed and broken streams lose no finding, and never pass for a clean run."""

import os
import shlex
import subprocess
import sys

import pytest

from tests.cli.support import BAD, GOOD, write

COMMAND = [sys.executable, "-m", "tensorlint", "--no-cache"]
pytestmark = pytest.mark.skipif(os.name != "posix", reason="needs a POSIX shell")


def shell(rest):
    return subprocess.run(
        f"{shlex.join(COMMAND)} {rest}", shell=True, capture_output=True, text=True
    )


@pytest.mark.parametrize(
    ("rest", "status", "shown"),
    [
        ("2>&-", 1, "TNS101"),
        ("2<a.py", 1, "TNS101"),
        ("--diff 2>&-", 1, "reshape"),
        ("--fix - <a.py 2>&-", 0, GOOD),
        ("missing.py 2>&-", 2, ""),
    ],
)
def test_results_do_not_need_standard_error(rest, status, shown):
    write({"a.py": BAD})
    done = shell(rest)
    assert done.returncode == status and shown in done.stdout


@pytest.mark.parametrize(("rest", "stream"), [(">&-", "output"), ("- <&-", "input")])
def test_a_closed_stream_that_is_needed_is_an_error(rest, stream):
    write({"a.py": GOOD})
    done = shell(rest)
    assert done.returncode == 2 and f"standard {stream} is closed" in done.stderr


def test_a_warning_that_nobody_reads_does_not_silence_the_results():
    reader, writer = os.pipe()
    os.close(reader)
    command = [*COMMAND, "--output-format=json"]  # warns that the folder is empty
    done = subprocess.run(command, stdout=subprocess.PIPE, stderr=writer)
    os.close(writer)
    assert (done.returncode, done.stdout) == (0, b"[]\n")
