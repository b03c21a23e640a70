"""Findings on their way between processes, through files: nothing here can hang a job."""

from __future__ import annotations

import contextlib
import hashlib
import json
import os
import shutil
import sys
import tempfile
import uuid
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import asdict, dataclass, field, replace
from typing import Any

from runtime_guard._core.signals import pass_on, tolerating
from tensorlint.diagnostics import Finding, Span, TrailStep

_VERSION = 1
FAILURE = "error: "  # begins the notice of something that left the run unchecked


def _own_rank() -> list[int]:
    rank = os.environ.get("RANK", "")
    return [int(rank)] if rank.isdigit() and "WORLD_SIZE" in os.environ else []


@dataclass
class Entry:
    finding: Finding
    module: str
    count: int = 0
    ranks: list[int] = field(default_factory=_own_rank)

    @property
    def key(self) -> tuple[str, str, int]:
        return self.finding.code, self.finding.filename, self.finding.span.line

    def worded(self) -> Finding:
        """The finding, with its module, ranks and count in the message."""
        context = [f"in `{self.module}`"] if self.module else []
        if self.ranks:
            context.append(f"rank{'s' * (len(self.ranks) > 1)} {', '.join(map(str, self.ranks))}")
        if self.count > 1:
            context.append(f"{self.count} times")
        suffix = f" ({'; '.join(context)})" if context else ""
        return replace(self.finding, message=self.finding.message + suffix)


@dataclass
class Part:
    """What one process has to say, or several together."""

    entries: list[Entry]
    skipped: dict[str, int]
    notices: list[str]
    steps: int

    @classmethod
    def merged(cls, parts: Iterable[Part]) -> Part:
        entries: dict[tuple[str, str, int], Entry] = {}
        skipped: Counter[str] = Counter()
        notices: set[str] = set()
        steps = 0
        for part in parts:
            for entry in part.entries:
                total = entries.setdefault(entry.key, replace(entry, count=0))
                total.count += entry.count
                total.ranks = sorted({*total.ranks, *entry.ranks})
            skipped.update(part.skipped)
            notices.update(part.notices)
            steps = max(steps, part.steps)
        return cls(list(entries.values()), dict(skipped), sorted(notices), steps)

    @property
    def has_failed(self) -> bool:
        return any(notice.startswith(FAILURE) for notice in self.notices)

    def findings(self) -> list[Finding]:
        return [entry.worded() for entry in self.entries]

    def remarks(self) -> list[str]:
        skips = [f"skipped {what}: {count}" for what, count in sorted(self.skipped.items())]
        return [*skips, *self.notices]


class Spool:
    """A folder where each process keeps one file up to date."""

    def __init__(self, folder: str, name: str | None = None) -> None:
        self.folder = folder
        self._name = f"{name or uuid.uuid4().hex}.part"

    @classmethod
    def temporary(cls) -> Spool:
        return cls(tempfile.mkdtemp(prefix="tensorlint-"))

    def claim(self, key: object) -> bool:
        """Whether this process is the first to report a finding, and so the one to print it."""
        name = hashlib.sha256(repr(key).encode()).hexdigest()
        try:
            with open(os.path.join(self.folder, name), "x"):
                return True
        except OSError as error:
            pass_on(error)
            return not isinstance(error, FileExistsError)

    def leave(self, part: Part) -> None:
        text = json.dumps({"version": _VERSION, **asdict(part)})
        replace_file(os.path.join(self.folder, self._name), text)

    def others(self) -> Iterator[Part]:
        for name in self._names(".part"):
            if name != self._name:
                yield _read_part(os.path.join(self.folder, name))

    @contextlib.contextmanager
    def locked(self) -> Iterator[None]:
        """Keep other ranks from writing the report meanwhile. The lock dies with its holder."""
        with contextlib.ExitStack() as stack:
            if sys.platform != "win32":
                import fcntl

                with tolerating(OSError):
                    lock = stack.enter_context(open(os.path.join(self.folder, "lock"), "w"))
                    fcntl.lockf(lock, fcntl.LOCK_EX)
            yield

    def remove(self) -> None:
        shutil.rmtree(self.folder, ignore_errors=True)

    def _names(self, suffix: str) -> list[str]:
        with tolerating(OSError):
            return sorted(name for name in os.listdir(self.folder) if name.endswith(suffix))
        return []


def replace_file(path: str, text: str) -> None:
    """Write all or nothing, so that a reader or a kill never meets half a file."""
    special = os.path.islink(path) or (os.path.exists(path) and not os.path.isfile(path))
    draft = path if special else f"{path}.{os.getpid()}.tmp"
    with open(draft, "w", encoding="utf-8") as file:
        file.write(text)
    if not special:
        os.replace(draft, path)


def _read_part(path: str) -> Part:
    with tolerating(OSError, ValueError, KeyError, TypeError), open(path, encoding="utf-8") as file:
        data = json.load(file)
        if data.pop("version") == _VERSION:
            return Part([_entry(**entry) for entry in data.pop("entries")], **data)
    return Part([], {}, [f"{FAILURE}the report of a rank or worker could not be read"], 0)


def _entry(finding: dict[str, Any], **rest: Any) -> Entry:
    finding["span"] = Span(*finding["span"])
    finding["trail"] = tuple(TrailStep(*step) for step in finding["trail"])
    finding["evidence"] = tuple(finding["evidence"])
    return Entry(Finding(**finding), **rest)
