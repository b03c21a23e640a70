"""Times the linter beside libcst's bare parse, flake8 and its peers, and prints Markdown tables.

make bench ARGS="--rows cold,warm --library kornia"
"""

from __future__ import annotations

import argparse
import os
import platform
import shutil
import sys
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from importlib.metadata import version
from importlib.util import find_spec
from pathlib import Path
from typing import NamedTuple

from benchmarks import corpus
from benchmarks.process import Usage, measure

ROWS = (
    *("cold", "no-cache", "two-jobs", "warm", "flake8", "plugin"),
    *("torchfix", "torch-preflight", "edited", "large"),
)
PEERS = {
    "torchfix": ("0.7.0", ["--jobs", "1", "."]),
    "torch-preflight": ("0.5.0", ["check", "--jobs", "1", "."]),
}
FLAKE8_VERSION = "7.5.0"
LARGE_LIBRARY = "transformers"
EDITED_FILE = "transformers/models/llama/modeling_llama.py"

TENSORLINT = [sys.executable, "-m", "tensorlint", "check", "--output-format", "json"]
BARE_PARSE = [
    sys.executable,
    "-c",
    "import libcst, pathlib\n"
    "for path in sorted(pathlib.Path().rglob('*.py')): libcst.parse_module(path.read_bytes())",
]


class Row(NamedTuple):
    title: str
    code: str
    lines: int
    usage: Usage
    parse_cpu: float | None  # of the bare parse of the same code

    @property
    def times_parse(self) -> float:
        assert self.parse_cpu is not None
        return self.usage.cpu / self.parse_cpu

    @property
    def speed(self) -> float:
        return self.lines / self.usage.cpu


class Benchmark:
    def __init__(self, options: argparse.Namespace, scratch: Path) -> None:
        self.options = options
        self.scratch = scratch
        self.rows: dict[str, Row] = {}

    def run(self) -> None:
        wanted, library = set(self.options.rows), self.options.library
        if wanted - {"edited", "large"}:
            folder = self._copy(library)
            self._library_rows(wanted, library, folder)
            if wanted & set(PEERS):
                self._peer_rows(wanted, library, folder)
        if "edited" in wanted:
            self._edited_rows(self._copy(LARGE_LIBRARY))
        if "large" in wanted:
            folder = self._copy(LARGE_LIBRARY)
            _clear_cache(folder)
            usage = measure([*TENSORLINT, "--jobs", "1"], folder)
            row = Row("tensorlint, cold, one process", LARGE_LIBRARY, _lines(folder), usage, None)
            self._add("large", row)

    def _copy(self, library: str) -> Path:
        folder = self.scratch / library
        if folder.is_dir():
            return folder
        return corpus.working_copy(library, self.options, self.scratch)

    def _library_rows(self, wanted: set[str], library: str, folder: Path) -> None:
        one, two = [*TENSORLINT, "--jobs", "1"], [*TENSORLINT, "--jobs", "2"]
        commands = {
            "parse": ("`libcst.parse_module` alone", BARE_PARSE),
            "cold": ("tensorlint, cold, one process", one),
            "no-cache": ("tensorlint, `--no-cache`, one process", [*one, "--no-cache"]),
            "two-jobs": ("tensorlint, cold, two jobs", two),
            "warm": ("tensorlint, warm", one),
            "flake8": ("flake8 without plugins", plain_flake8() if "flake8" in wanted else []),
            "plugin": ("`flake8 --select=TNS`, cold", _flake8_with_plugin(wanted)),
        }
        commands = {key: value for key, value in commands.items() if key in {"parse", *wanted}}
        runs: dict[str, list[Usage]] = {key: [] for key in commands}
        for _ in range(self.options.repeat):  # in turns, so that a busy spell slows all alike
            for key, (_, command) in commands.items():
                if key in ("cold", "two-jobs", "plugin"):
                    _clear_cache(folder)
                elif key == "warm" and not (folder / ".tensorlint_cache").exists():
                    measure(command, folder)
                runs[key].append(measure(command, folder))
        parse_cpu, lines = _best(runs["parse"]).cpu, _lines(folder)
        for key, (title, _) in commands.items():
            self._add(key, Row(title, library, lines, _best(runs[key]), parse_cpu))
        ours = runs.keys() - {"parse", "flake8", "plugin"}
        outputs = {run.output for key in ours for run in runs[key]}
        if len(outputs) > 1:
            raise SystemExit("tensorlint's findings differ between runs")

    def _peer_rows(self, wanted: set[str], library: str, folder: Path) -> None:
        step = self.options.peer_step
        part = self.scratch / "part"
        for path in sorted(folder.rglob("*.py"))[::step]:
            target = part / path.relative_to(folder)
            target.parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(path, target)
        code = library if step == 1 else f"{library}, one file in {step} by sorted path"
        parse_cpu = self._repeated(BARE_PARSE, part).cpu
        for name, (pin, arguments) in PEERS.items():
            if name in wanted:
                usage = measure([install(name, pin), *arguments], part)
                self._add(name, Row(f"{name} {pin}", code, _lines(part), usage, parse_cpu))

    def _edited_rows(self, folder: Path) -> None:
        name = self.options.edited_file
        path = folder / name
        original = path.read_bytes()
        check, flake8 = [*TENSORLINT, name], [*plain_flake8(), name]

        def edit() -> None:
            path.write_bytes(path.read_bytes() + b"EDITED = True\n")

        time.sleep(2)  # the index trusts no file that is newer
        measure(check, folder)  # as after an earlier commit, the index and its imports are cached
        usages = {
            "edited": ("tensorlint, after an edit", self._repeated(check, folder, edit)),
            "edited-flake8": ("flake8 without plugins", self._repeated(flake8, folder)),
        }
        path.write_bytes(original)
        for key, (title, usage) in usages.items():
            self._add(key, Row(title, path.name, original.count(b"\n"), usage, None))
        for key, code in (("import", "import libcst"), ("start", "pass")):
            usage = self._repeated([sys.executable, "-c", code], folder)
            self._add(key, Row(f"`python -c '{code}'`", "", 0, usage, None))

    def _repeated(
        self, command: Sequence[str], folder: Path, prepare: Callable[[], None] = lambda: None
    ) -> Usage:
        runs = []
        for _ in range(self.options.repeat):
            prepare()
            runs.append(measure(command, folder))
        return _best(runs)

    def _add(self, key: str, row: Row) -> None:
        print(f"{row.title} {row.code}: {row.usage.cpu:.2f} s", file=sys.stderr)
        self.rows[key] = row


def plain_flake8() -> list[str]:
    return [install("flake8", FLAKE8_VERSION), "--isolated", "--jobs", "1"]


def _flake8_with_plugin(wanted: set[str]) -> list[str]:
    """flake8 runs its own checks too, whatever is selected."""
    if "plugin" in wanted and find_spec("flake8") is None:
        pin = f"flake8=={FLAKE8_VERSION}"
        corpus.must_run([sys.executable, "-m", "pip", "install", "--quiet", pin])
    return [sys.executable, "-m", "flake8", "--isolated", "--jobs", "1", "--select=TNS"]


def install(name: str, pin: str) -> str:
    """Each tool has its own environment: TorchFix pins libcst, and flake8 would load our plugin."""
    environment = corpus.DOWNLOADS / "peers" / f"{name}-{pin}"
    program = environment / "bin" / name
    if not program.exists():
        corpus.must_run([sys.executable, "-m", "venv", environment])
        pip: list[str | Path] = [environment / "bin" / "python", "-m", "pip", "install", "--quiet"]
        corpus.must_run([*pip, f"{name}=={pin}"])
    return str(program)


def _best(runs: list[Usage]) -> Usage:
    """The least time, which noise only adds to, and the most memory."""
    cpu, wall, megabytes, outputs = zip(*runs, strict=True)
    return Usage(min(cpu), min(wall), max(megabytes), outputs[0])


def _clear_cache(folder: Path) -> None:
    shutil.rmtree(folder / ".tensorlint_cache", ignore_errors=True)


def _lines(folder: Path) -> int:
    return sum(path.read_bytes().count(b"\n") for path in folder.rglob("*.py"))


def _ratios(rows: dict[str, Row]) -> Iterator[tuple[str, float, float | None]]:
    """Each with the limit that it should stay within."""
    if cold := rows.get("cold"):
        yield "Cold / bare parse, CPU", cold.times_parse, 2.5
        if plugin := rows.get("plugin"):
            yield "`flake8 --select=TNS` / cold, CPU", plugin.usage.cpu / cold.usage.cpu, 2
        if two := rows.get("two-jobs"):
            yield "One job / two jobs, wall", cold.usage.wall / two.usage.wall, None
        if warm := rows.get("warm"):
            yield "Cold / warm, CPU", cold.usage.cpu / warm.usage.cpu, None
        for name in ("flake8", *PEERS):
            if name in rows:
                ratio = rows[name].times_parse / cold.times_parse
                yield f"{name} / cold, each as a multiple of its bare parse", ratio, None
        if large := rows.get("large"):
            yield f"Lines a second, {large.code} / {cold.code}", large.speed / cold.speed, None
    if edited := rows.get("edited"):
        yield (
            "Edited file / flake8 on it, CPU",
            edited.usage.cpu / rows["edited-flake8"].usage.cpu,
            3,
        )
    if large := rows.get("large"):
        yield f"Peak MB of a cold {large.code}", large.usage.megabytes, 700


def _verdict(value: float, limit: float | None) -> str:
    return "" if limit is None else f"{limit:g}: {'met' if value <= limit else 'MISSED'}"


def report(rows: dict[str, Row], repeat: int) -> str:
    lines = [
        f"{platform.system()} {platform.machine()}, {os.cpu_count()} cores, "
        f"Python {platform.python_version()}, libcst {version('libcst')}, "
        f"flake8 {FLAKE8_VERSION}. Best of {repeat}; the peers and the large library run once.",
        "",
        "| Run | Code | Lines | CPU s | Wall s | Peak MB | CPU / bare parse |",
        "|---|---|--:|--:|--:|--:|--:|",
    ]
    for row in rows.values():
        cpu, wall, megabytes, _ = row.usage
        ratio = f"{row.times_parse:.2f}" if row.parse_cpu else ""
        size = f"{row.lines:,}" if row.lines else ""
        lines.append(
            f"| {row.title} | {row.code} | {size} | {cpu:.2f} | {wall:.2f} "
            f"| {megabytes:.0f} | {ratio} |"
        )
    ratios = [
        f"| {title} | {value:.2f} | {_verdict(value, limit)} |"
        for title, value, limit in _ratios(rows)
    ]
    if ratios:
        lines += ["", "| Figure | | Limit |", "|---|--:|---|", *ratios]
    return "\n".join(lines)


def _row_names(text: str) -> list[str]:
    names = text.split(",")
    if unknown := [name for name in names if name not in ROWS]:
        raise argparse.ArgumentTypeError(f"no row `{unknown[0]}`; there are {', '.join(ROWS)}")
    return names


def _positive(text: str) -> int:
    if int(text) < 1:
        raise argparse.ArgumentTypeError("must be at least 1")
    return int(text)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    corpus.add_options(parser)
    parser.add_argument("--rows", type=_row_names, default=ROWS, help=f"some of {','.join(ROWS)}")
    parser.add_argument("--library", choices=corpus.PROJECTS, default="timm")
    parser.add_argument("--repeat", type=_positive, default=3, help="runs of each row")
    parser.add_argument(
        "--peer-step", type=_positive, default=4, metavar="N", help="peers take one file in N"
    )
    parser.add_argument("--edited-file", default=EDITED_FILE, help=f"within {LARGE_LIBRARY}")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        benchmark = Benchmark(options, Path(scratch))
        try:
            benchmark.run()
        finally:  # a late failure should not cost the rows already measured
            print(report(benchmark.rows, options.repeat))


if __name__ == "__main__":
    main()
