"""`tensorlint run` and `python -m runtime_guard`."""

from __future__ import annotations

import argparse
import contextlib
import importlib.util
import os
import sys
from typing import TYPE_CHECKING, Any, NoReturn

from runtime_guard import _launch
from runtime_guard._core.errors import GuardError
from runtime_guard._core.options import Options
from runtime_guard._hooks.imports import after_import
from runtime_guard._report.log import Log, Reporting, say
from runtime_guard._report.spool import Spool
from tensorlint.diagnostics import UsageError
from tensorlint.output import FORMATS

if TYPE_CHECKING:
    from runtime_guard._hooks.scopes import Scope
    from runtime_guard._report.precision import PrecisionReport

__all__ = ["main"]

_USAGE = "tensorlint run [OPTIONS] SCRIPT|-m MODULE [ARGS ...]"
_LIST: dict[str, Any] = {"action": "extend", "type": lambda text: text.replace(",", " ").split()}
_NO_TORCH = (
    "the guard needs PyTorch, which this Python does not have;"
    " install it with `pip install torch` (other builds: https://pytorch.org/get-started)"
)


def main(argv: list[str]) -> int:
    """Run a program under the guard. Returns its status, or 1 if that is 0 and it had findings."""
    try:
        arguments = _parser().parse_args(argv)
        target, rest = _program(arguments)
        if "torch" not in sys.modules and importlib.util.find_spec("torch") is None:
            raise UsageError(_NO_TORCH)
        options = _options(arguments)
        log = _log(arguments, os.getcwd() if arguments.module else target)
    except UsageError as error:
        say(f"error: {error}")
        return 2
    except SystemExit:  # after --help
        return 0
    run = _Run(options, log, arguments.precision_report)
    # The script may set OMP_NUM_THREADS and the like before it imports torch.
    cancel = after_import("torch", run.start)
    ending = _launch.run(target, rest, is_module=bool(arguments.module))
    cancel()
    return run.finish(ending)


class _Run:
    def __init__(self, options: Options, log: Log, wants_precision: bool) -> None:
        self._options = options
        self._log = log
        self._wants_precision = wants_precision
        self._ranks = log.spool
        self._pid = os.getpid()
        self._scope: Scope | None = None
        self._precision: PrecisionReport | None = None

    def start(self) -> None:
        try:
            from runtime_guard._hooks.scopes import Scope
            from runtime_guard._report.precision import PrecisionReport

            self._scope = Scope(self._options, self._log)
            if self._wants_precision:
                self._precision = PrecisionReport(self._scope.session, self._options.every or 1)
        except Exception as error:
            self._log.notify(f"the guard could not start, and the run goes on without: {error!r}")

    def finish(self, ending: BaseException | None) -> int:
        if self._scope is not None and ending is not None:
            self._scope.explain(ending)
        status = _launch.exit_status(ending)
        if os.getpid() != self._pid:
            return status  # the child of a bare `os.fork`
        _launch.wait_for_threads()
        if self._scope is None:
            self._log.notices.add("nothing was watched: the guard starts when torch is imported")
        else:
            with contextlib.suppress(GuardError):  # the run is over, and the summary lists it
                self._scope.close()
        self._log.save()
        if self._precision is not None and os.environ.get("RANK", "0") == "0":
            self._precision.show()
        # Only the last rank speaks and fails, or `torchrun` would kill the rest at their work.
        is_last = self._ranks is None or self._ranks.finish_rank()
        if is_last or status:
            self._log.summarise()
        failed = is_last and bool(self._log.gather().entries)
        if is_last and self._ranks is not None:
            if failed:
                self._ranks.outlive_ranks()
            self._ranks.remove()
        return status or int(failed)


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise UsageError(f"{message}; usage: {_USAGE}")


def _parser() -> _Parser:
    parser = _Parser(
        usage=_USAGE,
        description="Run a Python program under the runtime guard.",
        epilog="Exit status: the program's, or 1 if that is 0 and there were findings.",
        allow_abbrev=False,
    )
    add = parser.add_argument
    add("--report", metavar="FILE", help="write the findings there as JSON, however the run ends")
    add("--strict", action="store_true", help="raise at the first finding")
    add("--dtype", help="assert this dtype on the floating-point operands of layers and losses")
    add("--device", help="assert this device on their operands")
    add("--contiguous", action="store_true", help="assert that their inputs are contiguous")
    add("--ops", **_LIST, metavar="NAMES", help="assert on these ops too, like `mylib::kernel`")
    add("--no-values", action="store_true", help="keep only the checks that read no values")
    add("--every", type=int, metavar="N", help="read values on one optimizer step in N")
    add("--precision-report", action="store_true", help="show which modules fit half precision")
    add("--output-format", choices=FORMATS, default="full", help="how findings go to stderr")
    add("--select", **_LIST, metavar="RULES", help="report only these codes, prefixes or names")
    add("--extend-select", **_LIST, metavar="RULES", help="report these too")
    add("--ignore", **_LIST, metavar="RULES", help="do not report these")
    add("-m", dest="module", nargs=argparse.REMAINDER, help="run a module, as `python -m` does")
    add("program", nargs=argparse.REMAINDER, metavar="SCRIPT", help="the script and its arguments")
    return parser


def _program(arguments: argparse.Namespace) -> tuple[str, list[str]]:
    words = [*(arguments.module or ()), *arguments.program]
    if words[:1] == ["--"]:
        del words[0]
    if not words:
        raise UsageError(f"name a script, or a module after -m; usage: {_USAGE}")
    if not arguments.module and not os.path.exists(words[0]):
        raise UsageError(f"{words[0]}: no such file")
    return words[0], words[1:]


def _options(arguments: argparse.Namespace) -> Options:
    if arguments.precision_report and arguments.no_values:
        raise UsageError("--precision-report reads values, so it cannot go with --no-values")
    try:
        return Options.checked(
            arguments.dtype,
            arguments.device,
            arguments.contiguous,
            arguments.ops,
            arguments.strict,
            not arguments.no_values,
            arguments.every,
        )
    except (TypeError, ValueError) as error:
        raise UsageError(f"--{error}") from None


def _log(arguments: argparse.Namespace, path: str) -> Log:
    report = arguments.report and os.path.abspath(arguments.report)
    if report and report.endswith(".py"):
        raise UsageError(f"--report takes the name of a JSON file to write, not {arguments.report}")
    if report and (node := os.environ.get("GROUP_RANK", "0")) != "0":
        stem, extension = os.path.splitext(report)
        report = f"{stem}.node{node}{extension}"  # the folder may be shared between machines
    reporting = Reporting(
        arguments.output_format,
        arguments.select and tuple(arguments.select),
        tuple(arguments.extend_select or ()),
        tuple(arguments.ignore or ()),
        report,
    )
    reporting.codes_for(path)  # a wrong setting is refused now, and not an hour into the run
    log = Log(reporting, Spool.of_ranks())
    if arguments.no_values:
        log.notices.add("skipped the checks that read values, as --no-values asks")
    if report:
        try:
            log.write_report(report)
        except OSError as error:
            raise UsageError(f"--report: cannot write {report}: {error.strerror}") from None
    return log
