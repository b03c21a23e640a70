"""Findings that a project has accepted, recognised by their code and source line."""

from __future__ import annotations

import json
import os
import re
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

from tensorlint.diagnostics import Finding, UsageError
from tensorlint.engine.document import Document
from tensorlint.engine.rewrite import replace_file
from tensorlint.settings import UNREADABLE_FILE

FORMAT_VERSION = 1
_FORMAT_NAME = "tensorlint-baseline"
_LONGEST_SOURCE = 300
_DEFINITION = re.compile(r"\s*(?:async\s+)?(?:def|class)\s+(\w+)")
# Not `tokenize`: what this leaves of a line is stored, so it must not vary with Python.
_STRING_OR_COMMENT = re.compile(r"""("[^"]*"|'[^']*')|#.*""")


class Entry(NamedTuple):
    code: str
    scope: str  # the enclosing classes and functions, dotted
    source: str  # the finding's first line, without its comment


def entries_of(findings: Sequence[Finding], document: Document | None) -> list[Entry]:
    """An entry for each finding, in order."""
    scopes = _scopes(document.lines) if document is not None and findings else []
    entries = []
    for finding in findings:
        line = finding.span.line
        if document is None or finding.code == UNREADABLE_FILE or not 0 < line <= len(scopes):
            entries.append(Entry(finding.code, "", ""))
        else:
            source = _STRING_OR_COMMENT.sub(lambda match: match[1] or "", document.line(line))
            source = " ".join(source.split())[:_LONGEST_SOURCE]
            entries.append(Entry(finding.code, scopes[line - 1], source))
    return entries


def partition(
    findings: Sequence[Finding], document: Document | None, accepted: Sequence[Entry]
) -> tuple[list[Finding], list[Finding]]:
    """The new findings and the accepted ones. Each entry accepts one finding.

    The scope only tells apart findings on equal lines, so that renaming a function is harmless.
    """
    if not accepted:
        return list(findings), []
    new = dict(enumerate(map(_normalised, entries_of(findings, document))))
    in_scope = Counter(map(_normalised, accepted))
    anywhere = Counter((entry.code, entry.source) for entry in in_scope.elements())
    for same_scope in (True, False):
        for index, entry in list(new.items()):
            if anywhere[entry.code, entry.source] and (in_scope[entry] > 0 or not same_scope):
                in_scope[entry] -= 1
                anywhere[entry.code, entry.source] -= 1
                del new[index]
    old = [finding for index, finding in enumerate(findings) if index not in new]
    return [findings[index] for index in new], old


def accepts_at_call(
    finding: Finding, line: int, caller: Document, accepted: Sequence[Entry]
) -> bool:
    """Whether it was accepted while it stood at a call in another file."""
    at_call = replace(finding, span=finding.span._replace(line=line))
    return bool(partition([at_call], caller, accepted)[1])


def read(path: str) -> dict[str, list[Entry]]:
    """The entries by the real path of their file."""
    try:
        with open(path, "rb") as file:
            stored = json.load(file)
    except OSError as error:
        raise UsageError(f"{path}: cannot read the baseline: {error.strerror}") from None
    except (ValueError, RecursionError) as error:
        raise UsageError(f"{path}: not a baseline, since it is not JSON: {error}") from None
    if not isinstance(stored, dict) or stored.get("format") != _FORMAT_NAME:
        raise UsageError(f"{path}: not a baseline; `--write-baseline` makes one")
    if stored.get("version") != FORMAT_VERSION:
        raise UsageError(
            f"{path}: baseline version {stored.get('version')} is not supported; "
            f"this tensorlint reads version {FORMAT_VERSION}"
        )
    try:
        return {
            os.path.realpath(os.path.join(os.path.dirname(path), name)): [
                Entry(*(str(row[key]) for key in Entry._fields)) for row in rows
            ]
            for name, rows in stored["files"].items()
        }
    except (AttributeError, KeyError, TypeError, ValueError):
        raise UsageError(f"{path}: the baseline is damaged; write it again") from None


def check_writable(path: str) -> None:
    """Refuse to replace some other file, as `--write-baseline train.py` would."""
    if not path or (os.path.exists(path) and not os.path.isfile(path)):
        raise UsageError(f"{path}: cannot write the baseline: it is not a regular file")
    try:
        with open(path, "rb") as file:
            opening = file.read(4096).replace(b"\0", b"")
    except FileNotFoundError:
        return
    except OSError as error:
        raise UsageError(f"{path}: cannot write the baseline: {error.strerror}") from None
    if opening.strip() and not re.search(rf'"format":\s*"{_FORMAT_NAME}"'.encode(), opening):
        raise UsageError(f"{path}: exists and is not a baseline, so it is not overwritten")


def write(path: str, entries: Mapping[str, Sequence[Entry]]) -> None:
    """File names are stored relative to the baseline, which holds in every checkout."""
    folder = os.path.realpath(os.path.dirname(path))
    files = {}
    for filename, rows in entries.items():
        if rows:
            name = os.path.relpath(os.path.realpath(filename), folder).replace(os.sep, "/")
            files[name] = [entry._asdict() for entry in sorted(rows)]
    files = dict(sorted(files.items()))
    stored = {"format": _FORMAT_NAME, "version": FORMAT_VERSION, "files": files}
    try:
        os.makedirs(folder, exist_ok=True)
        replace_file(path, (json.dumps(stored, indent=2) + "\n").encode())
    except OSError as error:
        raise UsageError(f"{path}: cannot write the baseline: {error.strerror}") from None


def _normalised(entry: Entry) -> Entry:
    """Without what a formatter changes inside a line."""
    return entry._replace(source=entry.source.replace(" ", "").replace("'", '"').rstrip(","))


def _scopes(lines: Sequence[str]) -> list[str]:
    """The scope of each line, judged by indentation alone."""
    enclosing: list[tuple[int, str]] = []
    scopes = []
    for line in lines:
        code = line.lstrip()
        if code and code[0] not in "#)":
            indent = len(line) - len(code)
            while enclosing and enclosing[-1][0] >= indent:
                enclosing.pop()
            if match := _DEFINITION.match(line):
                enclosing.append((indent, match[1]))
        scopes.append(".".join(name for _, name in enclosing))
    return scopes
