"""`tensorlint run` and `python -m runtime_guard`."""

from __future__ import annotations

import argparse
import os
from dataclasses import replace
from typing import TYPE_CHECKING, Any, NoReturn

from runtime_guard._core.errors import UNCHECKED
from runtime_guard._core.options import Options
from runtime_guard._core.requirements import require_recent_torch, require_torch
from runtime_guard._launch import Program
from runtime_guard._rehearsal.plan import Plan
from runtime_guard._report.log import Log, Reporting, say
from runtime_guard._report.ranks import Ranks
from tensorlint.diagnostics import UsageError
from tensorlint.output import FORMATS

if TYPE_CHECKING:
    from runtime_guard._recording.recorder import Recorder

__all__ = ["main"]

_USAGE = "tensorlint run [OPTIONS] SCRIPT|-m MODULE [ARGS ...]"
_LIST: dict[str, Any] = {"action": "extend", "type": lambda text: text.replace(",", " ").split()}


def main(argv: list[str]) -> int:
    """Run a program under the guard. If it succeeds: 1 for findings, 2 if it went unchecked."""
    try:
        arguments = _parser().parse_args(argv)
        program = _program(arguments)
        require_torch()
        plan = _plan(arguments)
    except (UsageError, ImportError) as error:
        say(f"error: {error}")
        return UNCHECKED
    except SystemExit:  # after --help
        return 0
    if plan is None or not plan.simulates:
        return _run(arguments, program, plan)
    from runtime_guard._rehearsal import environment, supervisor

    environment.prepare(plan.scratch)
    return supervisor.supervise(lambda: _run(arguments, program, plan))


def _run(arguments: argparse.Namespace, program: Program, plan: Plan | None) -> int:
    try:
        options = _options(arguments)
        ranks = Ranks.join()
        recorder = _recorder(program) if arguments.record else None
        log = _log(arguments, os.getcwd() if arguments.module else program.target, ranks)
    except (UsageError, ImportError) as error:
        say(f"error: {error}")
        return UNCHECKED
    from runtime_guard._run import Run  # wrapt takes 50 ms, most of it for what torch imports too

    return Run(options, log, ranks, arguments.precision_report, plan, recorder).execute(program)


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise UsageError(f"{message}; usage: {_USAGE}")


def _parser() -> _Parser:
    parser = _Parser(
        usage=_USAGE,
        description="Run a Python program under the runtime guard.",
        epilog="Exit status: the program's. If that is 0: 1 for findings, 2 if it went unchecked.",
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
    add("--no-index-wait", action="store_true", help="do not wait for a GPU to check indices")
    add("--precision-report", action="store_true", help="show which modules fit 16 and 8 bits")
    add("--record", action="store_true", help="store what the data is, for the linter to use")
    add("--rehearse", action="store_true", help="simulate CUDA, and list what it would refuse")
    add("--gpus", type=int, metavar="N", help="how many GPUs to simulate; default: one a rank")
    add("--steps", type=int, metavar="N", help="end the run after N training steps")
    add(
        "--time-limit",
        type=float,
        metavar="SECONDS",
        help="end a rehearsal by then (600 with --steps)",
    )
    add("--output-format", choices=FORMATS, default="full", help="how findings go to stderr")
    add("--select", **_LIST, metavar="RULES", help="report only these codes, prefixes or names")
    add("--extend-select", **_LIST, metavar="RULES", help="report these too")
    add("--ignore", **_LIST, metavar="RULES", help="do not report these")
    add("-m", dest="module", nargs=argparse.REMAINDER, help="run a module, as `python -m` does")
    add("program", nargs=argparse.REMAINDER, metavar="SCRIPT", help="the script and its arguments")
    return parser


def _program(arguments: argparse.Namespace) -> Program:
    words = [*(arguments.module or ()), *arguments.program]
    if words[:1] == ["--"]:
        del words[0]
    if not words:
        raise UsageError(f"name a script, or a module after -m; usage: {_USAGE}")
    return Program.named(words[0], words[1:], is_module=bool(arguments.module))


def _plan(arguments: argparse.Namespace) -> Plan | None:
    limits = {name: getattr(arguments, name) for name in ("gpus", "steps", "time_limit")}
    if not arguments.rehearse:
        if given := [name for name in ("gpus", "time_limit") if limits[name] is not None]:
            raise UsageError(f"--{given[0].replace('_', '-')} goes with --rehearse")
        if arguments.steps is None:
            return None
    elif not hasattr(os, "fork"):
        raise UsageError("--rehearse needs Linux or macOS; on Windows, run it in WSL")
    try:
        plan = Plan.checked(**limits)
    except ValueError as error:
        raise UsageError(f"--{error}") from None
    return plan if arguments.rehearse else replace(plan, simulates=False, time_limit=None)


def _recorder(program: Program) -> Recorder:
    from runtime_guard._recording.recorder import Recorder

    is_file = not program.is_module and os.path.isfile(program.target)
    return Recorder(os.path.dirname(os.path.abspath(program.target)) if is_file else os.getcwd())


def _options(arguments: argparse.Namespace) -> Options:
    if arguments.precision_report and arguments.no_values:
        raise UsageError("--precision-report reads values, so it cannot go with --no-values")
    if arguments.ops:
        require_recent_torch()
    try:
        return Options.checked(
            arguments.dtype,
            arguments.device,
            arguments.contiguous,
            arguments.ops,
            arguments.strict,
            not arguments.no_values,
            arguments.every,
            not arguments.no_index_wait,
        )
    except (TypeError, ValueError) as error:
        raise UsageError(f"--{error}") from None


def _log(arguments: argparse.Namespace, path: str, ranks: Ranks | None) -> Log:
    report = arguments.report and os.path.abspath(arguments.report)
    if report and report.endswith(".py"):
        raise UsageError(f"--report takes the name of a JSON file to write, not {arguments.report}")
    # Processes that cannot merge their findings must not overwrite each other's.
    kind, variable = ("node", "GROUP_RANK") if ranks else ("rank", "RANK")
    if report and "WORLD_SIZE" in os.environ and (number := os.environ.get(variable, "0")) != "0":
        stem, extension = os.path.splitext(report)
        report = f"{stem}.{kind}{number}{extension}"
    reporting = Reporting(
        arguments.output_format,
        arguments.select and tuple(arguments.select),
        tuple(arguments.extend_select or ()),
        tuple(arguments.ignore or ()),
        report,
    )
    reporting.codes_for(path)  # a wrong setting is refused now, and not an hour into the run
    log = Log(reporting, ranks.spool if ranks else None)
    if arguments.no_values:
        log.notices.add("skipped the checks that read values, as --no-values asks")
    if report:
        try:
            log.write_report(report)
        except OSError as error:
            raise UsageError(f"--report: cannot write {report}: {error.strerror}") from None
    return log
