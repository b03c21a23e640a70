"""The flake8 plugin: `check_file` on the lines that flake8 has read."""

from __future__ import annotations

import gc
import os
import sys
from collections.abc import Iterator
from functools import lru_cache
from typing import TYPE_CHECKING, ClassVar

from tensorlint.diagnostics import Finding, UsageError
from tensorlint.settings import PREFIX, UNREADABLE_FILE, settings_for

if TYPE_CHECKING:
    from argparse import Namespace

    from tensorlint.engine.check import Checked, Options
    from tensorlint.engine.workspace import Workspace

_COLLECTIONS_BETWEEN_FULL_ONES = 150


class Plugin:
    _named: ClassVar[tuple[str, ...]] = ()  # our rules and families in flake8's own selection
    _honour_noqa: ClassVar[bool] = True

    def __init__(self, tree: object, lines: list[str], filename: str) -> None:
        # Asking for `tree` makes flake8 call once a file, and keep syntax errors to its own E999.
        self._text = "".join(lines)
        self._path = os.path.abspath(filename)

    @classmethod
    def parse_options(cls, options: Namespace) -> None:
        from tensorlint.project.resolver import forget
        from tensorlint.rules.catalogue import all_rules

        forget()
        # Each full collection walks all the parsed files that are kept for later ones.
        gc.set_threshold(*gc.get_threshold()[:2], _COLLECTIONS_BETWEEN_FULL_ONES)
        _workspace.cache_clear()
        cls._honour_noqa = not options.disable_noqa
        cls._named = tuple(
            selector
            for selector in (*(options.select or ()), *(options.extend_select or ()))
            if len(selector) > len(PREFIX)
            and any(rule.code.startswith(selector) for rule in all_rules())
        )
        try:
            for path in options.filenames or ["."]:
                cls._options(os.path.abspath(path))
        except UsageError as error:
            _complain(str(error))
            raise SystemExit(2) from None

    def run(self) -> Iterator[tuple[int, int, str, type[Plugin]]]:
        from tensorlint.engine.task import collector_paused, describe_failure, describe_fault
        from tensorlint.output import printable

        try:
            with collector_paused():
                checked = self._checked()
        except Exception as error:  # raising would stop flake8 for every other file too
            known = isinstance(error, UsageError)
            cause = str(error) if known else f"internal error: {describe_fault(error)}"
            _complain(f"{self._path}: {cause}")  # flake8's selection may hide the finding
            yield 1, 0, f"{UNREADABLE_FILE} not checked: {printable(cause)}", Plugin
            return
        for failure in checked.failures:
            yield 1, 0, f"{UNREADABLE_FILE} {printable(describe_failure(*failure))}", Plugin
        for finding in checked.findings:
            yield finding.span.line, finding.span.column - 1, printable(_text(finding)), Plugin

    def _checked(self) -> Checked:
        from tensorlint.engine.check import check_file
        from tensorlint.engine.document import Document
        from tensorlint.project.files import canonical

        workspace = _workspace(settings_for(self._path).root)
        saved = workspace.document(canonical(self._path)).text
        if saved.replace("\r\n", "\n") == self._text:  # flake8 translates line ends
            document = Document(self._path, saved)
        else:
            document = Document(self._path, self._text)
            workspace = workspace.editing(document)
        return check_file(document, self._options(self._path), workspace)

    @classmethod
    def _options(cls, path: str) -> Options:
        from tensorlint.engine.check import options_for

        settings = settings_for(path).with_overrides(extend_select=cls._named)
        return options_for(settings, path)._replace(honour_noqa=cls._honour_noqa)


@lru_cache(maxsize=1)
def _workspace(root: str) -> Workspace:
    """flake8's processes share their callers' runs through the cache."""
    from pathlib import Path

    from tensorlint.engine import cache
    from tensorlint.engine.workspace import Workspace

    folder = Path(root, cache.FOLDER)
    cache.prepare(folder)
    return Workspace(folder)


def _text(finding: Finding) -> str:
    from tensorlint.output.text import given_by

    advice = f" (help: {finding.hint})" if finding.hint else ""
    return f"{finding.code} {finding.message}{given_by(finding)}{advice}"


def _complain(message: str) -> None:
    from tensorlint.output import printable

    print(printable(f"tensorlint: error: {message}"), file=sys.stderr)
