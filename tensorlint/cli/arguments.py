"""The command line's flags."""

from __future__ import annotations

import argparse
import re
from typing import NoReturn

from tensorlint import __version__
from tensorlint.diagnostics import UsageError
from tensorlint.output import FORMATS
from tensorlint.settings import FAIL_ON, parse_torch_version

_OTHER_COMMANDS = """\
other commands:
  tensorlint rule [CODE|NAME]   one rule's page, or the list of rules
  tensorlint reveal FILE        the source, with the inferred facts beside it
  tensorlint server             a language server, for editors
  tensorlint run SCRIPT ...     run a script under the runtime guard

exit status: 0 clean, 1 findings, 2 wrong usage or an internal error"""
_NO_RECORDED = "ignore the facts that `tensorlint run --record` has stored"


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise UsageError(f"{message} (see `{self.prog} --help`)")


def parse_rule(argv: list[str]) -> argparse.Namespace:
    parser = _Parser("tensorlint rule", description="Show one rule's page, or list the rules.")
    parser.add_argument("rule", nargs="?", metavar="CODE|NAME")
    return parser.parse_args(argv)


def parse_reveal(argv: list[str]) -> argparse.Namespace:
    description = "Show the source with the inferred facts beside each assignment."
    parser = _Parser("tensorlint reveal", description=description)
    parser.add_argument("file", metavar="FILE", help="a script or a notebook")
    parser.add_argument("--no-recorded", action="store_true", help=_NO_RECORDED)
    add = parser.add_argument_group("one model or function at a given input").add_argument
    add(
        "--input",
        action="append",
        default=[],
        metavar="TENSOR",
        help="such as 'int64[B, 128]' or 'mask=bool[B, T]'; once for each",
    )
    add("--entry", metavar="NAME", help="Class, Class.method or function (default: the model)")
    add(
        "--arg",
        action="append",
        default=[],
        metavar="NAME=VALUE",
        help="another argument, or a field of a configuration",
    )
    add("--config", metavar="FILE", help="YAML or JSON with such values")
    return parser.parse_args(argv)


def parse_server(argv: list[str]) -> argparse.Namespace:
    description = "Run a language server on standard input and output."
    parser = _Parser("tensorlint server", description=description)
    parser.add_argument("--stdio", action="store_true", help="the default, which some editors pass")
    return parser.parse_args(argv)


def parse_check(argv: list[str]) -> argparse.Namespace:
    parser = _check_parser()
    end = argv.index("--") if "--" in argv else len(argv)  # intermixed parsing mishandles `--`
    options = parser.parse_intermixed_args(argv[:end])
    options.paths += argv[end + 1 :]
    if options.stdin_filename is not None and not options.paths:
        options.paths = ["-"]
    options.paths = options.paths or ["."]
    options.stdin = "-" in options.paths
    if (options.stdin or options.stdin_filename is not None) and options.paths != ["-"]:
        parser.error("standard input cannot be checked together with other paths")
    if options.write_baseline is not None and (options.fix or options.diff):
        parser.error("--write-baseline cannot be combined with --fix or --diff")
    if options.gaps and (options.fix or options.diff or options.write_baseline is not None):
        parser.error("--gaps cannot be combined with --fix, --diff or --write-baseline")
    if options.statistics and options.output_format in ("sarif", "github"):
        parser.error(f"--statistics has no {options.output_format} format")
    return options


def _check_parser() -> _Parser:
    parser = _Parser(
        "tensorlint",
        usage="tensorlint [check] [OPTIONS] [PATH ...]",
        description="Find PyTorch tensor bugs without running the code.",
        epilog=_OTHER_COMMANDS,
        formatter_class=argparse.RawDescriptionHelpFormatter,
        allow_abbrev=False,
    )
    add = parser.add_argument
    add("paths", nargs="*", metavar="PATH", help="files and folders (default: .), or - for stdin")
    add("--version", action="version", version=f"tensorlint {__version__}")

    add = parser.add_argument_group("rules (by code, prefix or name, or ALL)").add_argument
    for flags, purpose in (
        (["--select"], "check only these, whatever the settings select or ignore"),
        (["--extend-select"], "check these too"),
        (["--ignore", "--extend-ignore"], "do not check these"),
    ):
        add(*flags, type=_selectors, action="extend", metavar="RULES", help=purpose)
    add("--torch-version", type=_version, metavar="X.Y", help="default: the installed one")

    add = parser.add_argument_group("files").add_argument
    for flag, purpose in (
        ("--exclude", "skip these, in place of the setting"),
        ("--extend-exclude", "skip these too"),
    ):
        add(flag, type=_patterns, action="extend", metavar="GLOBS", help=purpose)
    add("--force-exclude", action="store_true", help="apply exclusions to paths given by name")
    add("--no-recorded", action="store_true", help=_NO_RECORDED)
    add("--stdin-filename", metavar="NAME", help="the path that standard input stands for")

    add = parser.add_argument_group("fixes").add_argument
    add("--fix", action="store_true", help="apply the safe fixes")
    add("--unsafe-fixes", action="store_true", help="include fixes that can change results")
    add("--diff", action="store_true", help="print the fixes as a patch, and write nothing")

    add = parser.add_argument_group("baseline").add_argument
    add("--baseline", metavar="FILE", help="report only findings that FILE does not hold")
    add("--write-baseline", metavar="FILE", help="record the present findings in FILE")

    add = parser.add_argument_group("output").add_argument
    add("--output-format", choices=FORMATS, default="full", help="default: full")
    add("--statistics", action="store_true", help="count the findings of each rule")
    add("--gaps", action="store_true", help="list the calls with tensors that are not followed")
    add("-q", "--quiet", action="store_true", help="print no summary and no progress bar")
    add("--fail-on", choices=FAIL_ON, help="the mildest finding that fails (default: warning)")
    add("--exit-zero", action="store_true", help="exit with 0 in spite of findings")

    add = parser.add_argument_group("speed").add_argument
    add("-j", "--jobs", type=_jobs, metavar="N", help="worker processes (default: auto)")
    add("--no-cache", action="store_true", help="neither read nor write the cache")
    return parser


def _selectors(text: str) -> list[str]:
    return re.findall(r"[^,\s]+", text)


def _patterns(text: str) -> list[str]:
    return [pattern.strip() for pattern in re.findall(r"(?:\{[^}]*\}|[^,])+", text)]


def _version(text: str) -> tuple[int, int]:
    version = parse_torch_version(text)
    if version is None:
        raise argparse.ArgumentTypeError(f"`{text}` is not a version like 2.4")
    return version


def _jobs(text: str) -> int | None:
    if text == "auto":
        return None
    if not text.isdecimal() or int(text) < 1:
        raise argparse.ArgumentTypeError(f"`{text}` is neither a positive number nor `auto`")
    return int(text)
