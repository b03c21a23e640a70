"""Words a failed parse for the user."""

from __future__ import annotations

import ast
import re
import warnings

import libcst as cst

from tensorlint.diagnostics import UnreadableError

_NOISE = re.compile(r"^(?:parser|tokenizer) error: | at byte range \d+\.\.\d+$")
_OLD_POSITION = re.compile(r"error at (\d+):(\d+): ")  # libcst's older parser
_UNSUPPORTED = re.compile(r"unsupported syntax on line (\d+): ")


def syntax_error(text: str, failure: BaseException, lines_before: int) -> UnreadableError:
    """Prefer Python's familiar wording, unless it stopped earlier, at syntax newer than itself."""
    message, line, column = _from_libcst(failure)
    native = python_error(text)
    if native is not None and native.lineno:
        at_the_fault = line is None or native.lineno >= line or "never closed" in native.msg
        if at_the_fault:
            message, line, column = native.msg, native.lineno, native.offset or 1
            message = re.sub(
                r"(?<=line )\d+", lambda number: str(int(number[0]) + lines_before), message
            )
    lines = text.split("\n")
    line = min(line or 1, max(len(lines) - (not lines[-1]), 1))
    column = max(min(column, len(lines[line - 1].rstrip("\r")) + 1), 1)
    return UnreadableError(f"syntax error: {message}", lines_before + line, column)


def is_tab_error(text: str) -> bool:
    """Whether the meaning of the indentation depends on the width of a tab."""
    return "\t" in text and isinstance(python_error(text), TabError)


def _from_libcst(failure: BaseException) -> tuple[str, int | None, int]:
    if not isinstance(failure, cst.ParserSyntaxError):
        return str(failure), None, 1
    message = _NOISE.sub("", failure.message)
    if position := _OLD_POSITION.match(message):
        return "invalid syntax", int(position[1]), int(position[2])
    if position := _UNSUPPORTED.match(message):
        return message[position.end() :], int(position[1]), 1
    if failure.message.startswith("parser error"):
        return message, failure.raw_line, failure.raw_column + 1
    return message, None, 1


def python_error(text: str) -> SyntaxError | None:
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        try:
            ast.parse(text)
        except SyntaxError as error:
            return error
        except (ValueError, RecursionError, MemoryError):
            pass
    return None
