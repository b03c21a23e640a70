"""Picks the linter's subcommand, and turns its failures into one line and status 2."""

from __future__ import annotations

from tensorlint.cli import arguments, console
from tensorlint.diagnostics import UsageError


def dispatch(argv: list[str]) -> int:
    try:
        console.prepare()
        return _run(argv)
    except UsageError as error:
        console.error(str(error))
    except Exception as error:
        from tensorlint.engine.task import describe_fault

        console.error(f"internal error: {describe_fault(error)}")
    return 2


def _run(argv: list[str]) -> int:
    command, rest = (argv[0], argv[1:]) if argv else ("", [])
    if command == "rule":
        from tensorlint.cli.rule import show_rule

        return show_rule(arguments.parse_rule(rest).rule)
    if command == "reveal":
        from tensorlint.cli.reveal import reveal_file

        return reveal_file(arguments.parse_reveal(rest))
    if command == "server":
        arguments.parse_server(rest)
        from tensorlint.cli.server import run_server

        return run_server()
    options = arguments.parse_check(rest if command == "check" else argv)
    from tensorlint.cli.check import check

    return check(options)
