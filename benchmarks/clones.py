"""Public repositories at pinned commits, as folders to check. Their code is read, never run."""

from __future__ import annotations

import io
import subprocess
import sys
import tempfile
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

_CODE_AND_SETTINGS = tuple(b".py .ipynb .toml .cfg .ini .yaml .yml .json .sh .txt".split())
_MAX_BYTES = 2_000_000  # anything larger is data


class Clones:
    """A folder with a clone of each repository, as `OWNER+NAME` or `OWNER+NAME/repo`.

    Missing commits are fetched from `host`. Without one, the folder is only read.
    """

    def __init__(self, folder: Path, host: str | None = None) -> None:
        self._folder = folder
        self._host = host
        self._fetching = threading.Lock()

    @contextmanager
    def checkout(self, repository: str, commit: str) -> Iterator[Path]:
        """A project of its own, under the repository's name, since its imports may use that."""
        with tempfile.TemporaryDirectory() as scratch:
            project = Path(scratch, repository.partition("/")[2])
            self.unpack(repository, commit, project)
            yield project

    def unpack(self, repository: str, commit: str, project: Path) -> None:
        """Not by `git checkout`, which would also write the data sets and run the LFS filter."""
        clone = self._clone_with(repository, commit)
        blobs = {}
        for entry in _git(clone, "ls-tree", "-r", "-l", "-z", commit).split(b"\0")[:-1]:
            mode, _, blob, size, path = entry.split(maxsplit=4)
            is_small_file = mode.startswith(b"100") and size.isdigit() and int(size) <= _MAX_BYTES
            if is_small_file and path.endswith(_CODE_AND_SETTINGS):
                blobs[project / path.decode(errors="surrogateescape")] = blob
        contents = io.BytesIO(_git(clone, "cat-file", "--batch", stdin=b"\n".join(blobs.values())))
        (project / ".git").mkdir(parents=True)  # the linter takes this for a project's root
        for file in blobs:
            length = int(contents.readline().split()[-1])
            file.parent.mkdir(parents=True, exist_ok=True)
            file.write_bytes(contents.read(length))
            contents.readline()

    def _clone_with(self, repository: str, commit: str) -> Path:
        folder = self._folder / repository.replace("/", "+")
        clone = folder / "repo" if (folder / "repo").is_dir() else folder
        with self._fetching:
            if not _holds(clone, commit):
                if self._host is None:
                    raise SystemExit(f"{folder} is not a clone of {repository} with {commit}")
                print(f"fetching {repository}", file=sys.stderr)
                clone.mkdir(parents=True, exist_ok=True)
                _git(clone, "init", "--bare")
                _git(clone, "fetch", "--depth=1", f"{self._host}/{repository}", commit)
        return clone


def _holds(clone: Path, commit: str) -> bool:
    command = ["git", "-C", str(clone), "cat-file", "-e", f"{commit}^{{tree}}"]
    return subprocess.run(command, capture_output=True).returncode == 0


def _git(clone: Path, *arguments: str, stdin: bytes = b"") -> bytes:
    done = subprocess.run(["git", "-C", clone, *arguments], input=stdin, capture_output=True)
    if done.returncode:
        complaint = done.stderr.decode(errors="replace")
        raise SystemExit(f"`git {' '.join(arguments)}` failed in {clone}:\n{complaint}")
    return done.stdout
