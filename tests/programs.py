"""The labelled programs of `fixtures/`, where a `.good.py` is stored as a diff from its `.bad.py`.

python -m tests.programs write FOLDER   # every program as a file, to run or edit
python -m tests.programs store FILE...  # replaces each `.good.py` with its diff
"""

import argparse
import difflib
import re
from pathlib import Path
from typing import NamedTuple

FIXTURES = Path(__file__).parents[1] / "fixtures"
_LABELLED = re.compile(r"\w+\.(bad|good|clean|lines)\.(py|diff)")
_HUNK = re.compile(r"^@@ -(\d+).*\n", re.MULTILINE)


class Program(NamedTuple):
    folder: str
    name: str
    text: str

    @property
    def kind(self):
        return self.name.split(".")[1]

    def write(self, root):
        path = root / self.folder / self.name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(self.text, "utf-8")
        return path


def programs(*folders):
    """The programs of one file each in these folders of `fixtures/`, or in all of them."""
    return [
        Program(path.parent.name, path.with_suffix(".py").name, _text(path))
        for folder in folders or ["*"]
        for path in sorted(FIXTURES.glob(f"{folder}/*"))
        if _LABELLED.fullmatch(path.name) and path.is_file()
    ]


def diff_between(bad, good):
    lines = difflib.unified_diff(bad.splitlines(True), good.splitlines(True), n=0)
    return "".join(list(lines)[2:])  # without the names of the files


def patched(bad, diff):
    lines = bad.splitlines(True)
    _, *parts = _HUNK.split(diff)
    for number, hunk in reversed(list(zip(parts[::2], parts[1::2], strict=True))):
        old, new = ([s[1:] for s in hunk.splitlines(True) if s[0] == sign] for sign in "-+")
        start = int(number) - 1 if old else int(number)  # an insertion names the line above it
        if lines[start : start + len(old)] != old:
            raise ValueError(f"line {number} of the `.bad.py` is no longer {old[0]!r}")
        lines[start : start + len(old)] = new
    return "".join(lines)


def _text(path):
    text = path.read_text("utf-8")
    return patched(_bad_twin(path), text) if path.suffix == ".diff" else text


def _bad_twin(path):
    return path.with_name(f"{path.name.split('.')[0]}.bad.py").read_text("utf-8")


def _store(path):
    bad, good = _bad_twin(path), path.read_text("utf-8")
    diff = diff_between(bad, good)
    if not path.name.endswith(".good.py") or patched(bad, diff) != good:
        raise SystemExit(f"{path}: expected a `.good.py` that ends with a line break")
    path.with_suffix(".diff").write_text(diff, "utf-8")
    path.unlink()


if __name__ == "__main__":
    parser = argparse.ArgumentParser(usage=__doc__)
    parser.add_argument("action", choices=("write", "store"))
    parser.add_argument("paths", nargs="+", type=Path)
    options = parser.parse_args()
    for target in options.paths:
        if options.action == "store":
            _store(target)
        else:
            for program in programs():
                program.write(target)
