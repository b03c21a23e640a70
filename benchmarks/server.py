"""Times the language server from an edit to fresh diagnostics, beside flake8, and weighs it.

make bench-server ARGS="--edits 100 --file timm/models/coat.py"
"""

from __future__ import annotations

import argparse
import json
import re
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from itertools import count
from pathlib import Path
from statistics import median
from typing import Any, NamedTuple

import psutil

from benchmarks import corpus
from benchmarks.linter import plain_flake8
from benchmarks.process import measure

# Model files of about 1,000 lines. The last is the one that is weighed.
FILES = (
    "transformers/models/layoutlm/modeling_layoutlm.py",
    "transformers/models/clip/modeling_clip.py",
    "diffusers/models/transformers/transformer_qwenimage.py",
    "timm/models/coat.py",
)
_FORWARD = re.compile(r"^    def forward\(.*?:\n", re.MULTILINE | re.DOTALL)


class Cost(NamedTuple):
    cpu: float  # of the server and its worker together
    wall: float


class Editor:
    """Just enough of a client to add nothing to the time."""

    def __init__(self, path: Path) -> None:
        command = [sys.executable, "-m", "tensorlint", "server"]
        self._server = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE)
        self._document = {"uri": path.as_uri(), "version": 0}
        self._ids = count()
        self._request("initialize", capabilities={})
        self._send("initialized")
        opened = {**self._document, "languageId": "python", "text": path.read_text("utf-8")}
        self._send("textDocument/didOpen", textDocument=opened)
        self._diagnostics()

    def edit(self, text: str) -> Cost:
        """Until the first diagnostics for this text."""
        self._document["version"] += 1
        before = self.clock()
        changes = [{"text": text}]
        self._send("textDocument/didChange", textDocument=self._document, contentChanges=changes)
        self._diagnostics()
        return self.since(before)

    def hints(self) -> Any:
        return self._about_all("textDocument/inlayHint")

    def finish(self) -> None:
        """Code actions wait for the check with all callers."""
        self._about_all("textDocument/codeAction", context={"diagnostics": []})

    def save(self, path: Path, text: str) -> None:
        path.write_text(text, "utf-8")
        self._send("textDocument/didSave", textDocument=self._document)

    def clock(self) -> Cost:
        return Cost(sum(sum(each.cpu_times()[:2]) for each in self._processes()), time.monotonic())

    def since(self, before: Cost) -> Cost:
        now = self.clock()
        return Cost(now.cpu - before.cpu, now.wall - before.wall)

    def megabytes(self) -> float:
        return sum(each.memory_info().rss for each in self._processes()) / (1 << 20)

    def close(self) -> None:
        self._server.communicate()

    def _processes(self) -> list[psutil.Process]:
        server = psutil.Process(self._server.pid)
        return [server, *server.children()]

    def _about_all(self, method: str, **params: object) -> Any:
        ends = {"start": {"line": 0, "character": 0}, "end": {"line": 1 << 20, "character": 0}}
        return self._request(method, textDocument=self._document, range=ends, **params)

    def _diagnostics(self) -> None:
        for message in self._messages():
            params = message.get("params") or {}
            if params.get("version") == self._document["version"]:
                if failures := [each for each in params["diagnostics"] if "code" not in each]:
                    raise SystemExit(failures[0]["message"])
                return

    def _request(self, method: str, **params: object) -> Any:
        number = next(self._ids)
        self._send(method, {"id": number}, **params)
        return next(each for each in self._messages() if each.get("id") == number)["result"]

    def _send(self, method: str, head: dict[str, int] | None = None, **params: object) -> None:
        body = json.dumps({"jsonrpc": "2.0", "method": method, "params": params, **(head or {})})
        self._server.stdin.write(f"Content-Length: {len(body)}\r\n\r\n{body}".encode())
        self._server.stdin.flush()

    def _messages(self) -> Iterator[Any]:
        output = self._server.stdout
        while first := output.readline():
            while output.readline().strip():
                pass
            yield json.loads(output.read(int(first.split()[1])))
        raise SystemExit("the server has stopped")


def edited(text: str, number: int, *, half_typed: bool = False) -> str:
    """With a new line in one `forward`, each in turn. No two edits give the same text."""
    ends = [match.end() for match in _FORWARD.finditer(text)]
    end = ends[number % len(ends)]
    line = f"edited = torch.zeros({number}" + ("" if half_typed else ")")
    return f"{text[:end]}        {line}\n{text[end:]}"


def timings(path: Path, editor: Editor, repeat: int) -> str:
    text = path.read_text("utf-8")
    rows: list[list[Cost]] = []
    editor.edit(edited(text, 0))  # the first edit parses the whole buffer
    editor.finish()
    for number in range(1, repeat + 1):  # in turns, so that a busy spell slows all alike
        flake8 = measure([*plain_flake8(), path], path.parent)
        half_typed = editor.edit(edited(text, number, half_typed=True))
        editor.finish()
        before = editor.clock()
        first = editor.edit(edited(text, number))
        editor.hints()
        with_hints = editor.since(before)
        editor.finish()
        rows.append([Cost(*flake8[:2]), first, half_typed, with_hints, editor.since(before)])
    flake8, *ours = (Cost(*map(median, zip(*row, strict=True))) for row in zip(*rows, strict=True))
    cells = (f"{cost.cpu / flake8.cpu:.2f} ({cost.wall / flake8.wall:.2f})" for cost in ours)
    return f"| {path.name} | {len(text.splitlines()):,} | {flake8.cpu:.2f} | {' | '.join(cells)} |"


def weights(path: Path, editor: Editor, edits: int) -> Iterator[str]:
    """Every fourth edit is half typed; every tenth is saved, and has hints and callers run."""
    text = path.read_text("utf-8")
    peak = 0.0
    for number in range(1, edits + 1):
        version = edited(text, 1000 + number, half_typed=number % 4 == 1)
        editor.edit(version)
        if number % 10 == 0:
            editor.save(path, version)
            editor.hints()
            editor.finish()
        peak = max(peak, editor.megabytes())
        if number % max(edits // 10, 1) == 0:
            yield f"| {number:,} | {peak:.0f} |"
            peak = 0


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    corpus.add_options(parser)
    parser.add_argument("--file", action="append", help="a library's file; may be repeated")
    parser.add_argument("--repeat", type=int, default=9, help="timed edits of each file")
    parser.add_argument("--edits", type=int, default=1000, help="of the last file, to weigh")
    options = parser.parse_args()
    files = options.file or FILES
    print("Medians. Beside flake8's CPU seconds are multiples of its CPU time (and wall time).\n")
    print("| File | Lines | flake8 | Diagnostics | Half typed | With hints | With callers too |")
    print("|---|--:|--:|--:|--:|--:|--:|")
    with tempfile.TemporaryDirectory() as scratch:
        for name in files:
            library = name.partition("/")[0]
            if not Path(scratch, library).exists():
                corpus.working_copy(library, options, Path(scratch))
            path = Path(scratch, library, name)
            editor = Editor(path)
            print(timings(path, editor, options.repeat), flush=True)
            if name == files[-1] and options.edits:
                print(f"\n| Edits of {path.name} | Most MB since the last row |\n|--:|--:|")
                for row in weights(path, editor, options.edits):
                    print(row, flush=True)
            editor.close()


if __name__ == "__main__":
    main()
