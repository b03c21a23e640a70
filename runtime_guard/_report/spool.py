"""Findings on their way between processes, through files: nothing here can hang a job."""

from __future__ import annotations

import contextlib
import hashlib
import json
import os
import shutil
import sys
import tempfile
import time
import uuid
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import asdict, dataclass, field, replace
from typing import Any

from tensorlint.diagnostics import Finding, Span, TrailStep

_VERSION = 1
_PATIENCE = 20.0  # seconds to wait for ranks that have finished to exit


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

    def findings(self) -> list[Finding]:
        return [entry.worded() for entry in self.entries]

    def remarks(self) -> list[str]:
        skips = [f"skipped {what}: {count}" for what, count in sorted(self.skipped.items())]
        return [*skips, *self.notices]


class Spool:
    """A folder where each process keeps one file up to date."""

    def __init__(self, folder: str) -> None:
        self.folder = folder
        self._name = f"{uuid.uuid4().hex}.part"

    @classmethod
    def temporary(cls) -> Spool:
        return cls(tempfile.mkdtemp(prefix="tensorlint-"))

    @classmethod
    def of_ranks(cls) -> Spool | None:
        """The folder that the ranks of this launch on this machine agree on, under `torchrun`."""
        if "TORCHELASTIC_RUN_ID" not in os.environ or "LOCAL_WORLD_SIZE" not in os.environ:
            return None
        # torchrun gives each attempt a fresh folder, with one inside it for each rank.
        attempt = os.path.dirname(os.path.dirname(os.environ.get("TORCHELASTIC_ERROR_FILE", "")))
        launch = (os.environ.get(key) for key in ("MASTER_PORT", "TORCHELASTIC_RESTART_COUNT"))
        name = f"tensorlint-{os.getppid()}-{'-'.join(filter(None, launch))}"
        folder = os.path.join(attempt if os.path.isdir(attempt) else tempfile.gettempdir(), name)
        os.makedirs(folder, mode=0o700, exist_ok=True)
        return cls(folder)

    def claim(self, key: object) -> bool:
        """Whether this process is the first to report a finding, and so the one to print it."""
        name = hashlib.sha256(repr(key).encode()).hexdigest()
        try:
            with open(os.path.join(self.folder, name), "x"):
                return True
        except OSError as error:
            return not isinstance(error, FileExistsError)

    def leave(self, part: Part) -> None:
        with contextlib.suppress(OSError):  # a worker may outlive the guard that made the folder
            text = json.dumps({"version": _VERSION, **asdict(part)})
            replace_file(os.path.join(self.folder, self._name), text)

    def others(self) -> Iterator[Part]:
        for name in self._names(".part"):
            if name != self._name:
                with (
                    contextlib.suppress(OSError, ValueError),
                    open(os.path.join(self.folder, name), encoding="utf-8") as file,
                ):
                    data = json.load(file)
                    if data.pop("version") == _VERSION:
                        yield Part([_entry(**entry) for entry in data.pop("entries")], **data)

    @contextlib.contextmanager
    def locked(self) -> Iterator[None]:
        """Keep other ranks from writing the report meanwhile. The lock dies with its holder."""
        with contextlib.ExitStack() as stack:
            if sys.platform != "win32":
                import fcntl

                with contextlib.suppress(OSError):
                    lock = stack.enter_context(open(os.path.join(self.folder, "lock"), "w"))
                    fcntl.lockf(lock, fcntl.LOCK_EX)
            yield

    def finish_rank(self) -> bool:
        """Mark this rank as finished; whether it is the last on this machine."""
        with self.locked(), contextlib.suppress(OSError):
            replace_file(os.path.join(self.folder, f"{os.getpid()}.done"), "")
            return len(self._names(".done")) >= int(os.environ["LOCAL_WORLD_SIZE"])
        return True

    def outlive_ranks(self) -> None:
        """Let finished ranks exit first: `torchrun` kills the rest once one has failed."""
        deadline = time.monotonic() + _PATIENCE
        for name in self._names(".done") if sys.platform != "win32" else ():
            pid = int(name.partition(".")[0])
            with contextlib.suppress(OSError):
                while pid != os.getpid() and time.monotonic() < deadline:
                    os.kill(pid, 0)  # sends nothing; raises once the process is gone
                    time.sleep(0.05)

    def remove(self) -> None:
        shutil.rmtree(self.folder, ignore_errors=True)

    def _names(self, suffix: str) -> list[str]:
        try:
            return sorted(name for name in os.listdir(self.folder) if name.endswith(suffix))
        except OSError:
            return []


def replace_file(path: str, text: str) -> None:
    """Write all or nothing, so that a reader or a kill never meets half a file."""
    special = os.path.islink(path) or (os.path.exists(path) and not os.path.isfile(path))
    draft = path if special else f"{path}.{os.getpid()}.tmp"
    with open(draft, "w", encoding="utf-8") as file:
        file.write(text)
    if not special:
        os.replace(draft, path)


def _entry(finding: dict[str, Any], **rest: Any) -> Entry:
    finding["span"] = Span(*finding["span"])
    finding["trail"] = tuple(TrailStep(*step) for step in finding["trail"])
    return Entry(Finding(**finding), **rest)
