"""What the rest of a project says of a finding that rests on how its function is called."""

from __future__ import annotations

import os
import re
from itertools import islice

from tensorlint import conventions
from tensorlint.diagnostics import TrailStep
from tensorlint.engine.document import Document
from tensorlint.engine.results import Found, Options, Premise, Use, Uses
from tensorlint.engine.workspace import Analysis, Workspace
from tensorlint.project.resolver import Project

_DEVICE_MISMATCH = "TNS205"
_MOST_USERS = 8  # a name that more files use has uses of every kind
_DEEPEST = 2  # functions between a caller that shows the facts and the one in question


def _uses(document: Document, project: Project, options: Options) -> Uses:
    from tensorlint.engine.uses import uses_in

    return uses_in(document, project)


_USES = Analysis("uses", _uses, from_json=lambda stored: Uses(*stored))


def is_refuted(path: str, found: Found, options: Options, workspace: Workspace) -> bool:
    """`path` is the file whose run found it."""
    premise = found.premise
    if premise is None:
        return False
    if found.finding.code == _DEVICE_MISMATCH and _is_run_on_gpu(path, options, workspace):
        return True
    return _Inquiry(premise, options, workspace).clears(path, premise.functions)


def _is_run_on_gpu(path: str, options: Options, workspace: Workspace) -> bool:
    """Whether a caller, a module that it loads, or a program above changes the default device."""
    importers = workspace.importers(path)
    callers = importers.callers(path)
    setters = (
        other
        for other in (callers if importers.is_large else importers.outlines)
        if "set_default_" in workspace.text(other) and not conventions.is_among_tests(other, path)
        if other in callers
        or _is_above(other, path)
        or not {path, *callers}.isdisjoint(importers.callers(other))
    )
    plain = options._replace(codes=frozenset())
    return any(workspace.result(_USES, other, plain).defaults_to_gpu for other in setters)


def _is_above(program: str, path: str) -> bool:
    """Such a file may reach the code through a table of classes, which no import shows."""
    return os.path.dirname(path).startswith(os.path.dirname(program) + os.sep)


def half_precision_call(
    path: str, is_registered: bool, options: Options, workspace: Workspace
) -> TrailStep | None:
    """Where the project runs, under float16 autocast, a model that may be this file's."""
    importers = workspace.importers(path)
    candidates = (
        other
        for other, outline in importers.outlines.items()
        if outline.autocasts and (outline.loads_by_name or is_registered)
        if not conventions.is_among_tests(other, path)
    )
    for other in islice(candidates, _MOST_USERS):
        if line := workspace.result(_USES, other, options._replace(codes=frozenset())).half_line:
            step = TrailStep(other, line, "assumes that this call, under float16 autocast, runs it")
            return workspace.document(other).placed_steps([step])[0]
    return None


class _Inquiry:
    def __init__(self, premise: Premise, options: Options, workspace: Workspace) -> None:
        self._premise = premise
        self._options = options._replace(codes=frozenset())
        self._workspace = workspace

    def clears(self, path: str, functions: tuple[str, ...]) -> bool:
        """Whether `functions[0]` is used, and only ever in ways that show the opposite."""
        users = self._users(path, functions[0])
        if not users or len(functions) > len(self._premise.functions) + _DEEPEST:
            return False
        is_used = False
        for user in (*users, path):
            for entry, shown in self._uses_by(user, path, functions):
                is_used = True
                if shown & self._premise.unless != self._premise.unless:
                    # Its own callers may be where `no_grad` is entered, or the data is made.
                    if not entry or not self.clears(user, (entry, *functions)):
                        return False
        return is_used

    def _uses_by(self, user: str, path: str, functions: tuple[str, ...]) -> list[Use]:
        uses = self._workspace.result(_USES, user, self._options)
        unfollowed = [use for name in functions for use in uses.unfollowed.get(name, ())]
        if user == path:
            return [use for use in unfollowed if use[0] != functions[0]]
        followed = uses.ops.get(self._premise.op, [])
        is_class = re.search(rf"\bclass {functions[0]}\b", self._workspace.document(path).text)
        if is_class and not followed and self._workspace.importers(path).outlines[user].has_code:
            return [("", 0)]  # it may hand a module to code that calls it under any name
        return unfollowed + followed

    def _users(self, path: str, name: str) -> list[str]:
        """The files that use the name. What a test passes says nothing of real use."""
        importers = self._workspace.importers(path)
        if path not in importers.outlines or importers.is_large:  # all its text would be read
            return []
        spelled = re.escape(name)
        word = re.compile(rf"{spelled}\b(?<!\w{spelled})(?<!def {spelled})")
        users = []
        for other in importers.outlines:
            if other != path and word.search(self._workspace.text(other)):
                if not conventions.is_among_tests(other, path):
                    users.append(other)
                    if len(users) > _MOST_USERS:
                        return []
        return users
