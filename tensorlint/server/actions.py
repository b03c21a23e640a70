"""Code actions: a finding's fix, its `noqa`, and all the safe fixes of a file."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence

from lsprotocol import types

from tensorlint.diagnostics import Edit, Finding, Span
from tensorlint.engine.fixes import compatible
from tensorlint.server.jobs import BOM
from tensorlint.server.texts import Text
from tensorlint.settings import UNREADABLE_FILE
from tensorlint.suppression import Suppressions
from tensorlint.syntax.comments import lines_of, runs

QUICK_FIX = types.CodeActionKind.QuickFix.value
FIX_ALL = "source.fixAll.tensorlint"

Shown = tuple[Finding, types.Diagnostic]


def actions(
    shown: Sequence[Shown], text: Text, params: types.CodeActionParams
) -> Iterator[types.CodeAction]:
    only = params.context.only
    if not only or _is_among(QUICK_FIX, only):
        rows = range(params.range.start.line, params.range.end.line + 1)
        here = [
            (finding, diagnostic)
            for finding, diagnostic in shown
            if diagnostic.range.start.line < rows.stop and diagnostic.range.end.line >= rows.start
        ]
        yield from _fixes(here, text)
        yield from _suppressions(here, text)
    if not only or _is_among(FIX_ALL, only):
        safe = (f for f, _ in shown if f.fix is not None and f.fix.applicability == "safe")
        if edits := compatible(safe)[1]:
            title = "Apply tensorlint's safe fixes"
            yield types.CodeAction(title, FIX_ALL, edit=_workspace_edit(edits, text))


def _is_among(kind: str, wanted: Iterable[str]) -> bool:
    return any(f"{kind}.".startswith(each + ".") for each in wanted)


def _fixes(shown: Iterable[Shown], text: Text) -> Iterator[types.CodeAction]:
    for finding, diagnostic in shown:
        if finding.fix is not None and finding.fix.edits:
            is_safe = finding.fix.applicability == "safe"
            title = f"{finding.code}: {finding.fix.message}{'' if is_safe else ' (unsafe)'}"
            edit = _workspace_edit(finding.fix.edits, text)
            yield types.CodeAction(title, QUICK_FIX, [diagnostic], is_preferred=is_safe, edit=edit)


def _suppressions(shown: Iterable[Shown], text: Text) -> Iterator[types.CodeAction]:
    distinct = {(finding.code, finding.span.line): diagnostic for finding, diagnostic in shown}
    for (code, line), diagnostic in distinct.items():
        if code != UNREADABLE_FILE:
            edit = _workspace_edit([noqa(code, line, text.item.text.removeprefix(BOM))], text)
            title = f"{code}: ignore on this line with `# noqa`"
            yield types.CodeAction(title, QUICK_FIX, [diagnostic], is_preferred=False, edit=edit)


def noqa(code: str, line: int, text: str) -> Edit:
    """flake8 reads only a line's first `noqa`, so one that is there gets another code."""
    for directive in Suppressions(text).covering(line):
        if directive.shared and directive.lines and directive.selectors:
            end = directive.span[2:]
            return Edit(Span(*end, *end), f", {code}")
    lines = lines_of(text)
    # A line that ends inside a string or in a backslash can hold no comment.
    last = next((run.lines[-1] for run in runs(lines) if line in run.lines), len(lines))
    written = lines[last - 1]
    return Edit(Span(last, len(written.rstrip()) + 1, last, len(written) + 1), f"  # noqa: {code}")


def _workspace_edit(edits: Iterable[Edit], text: Text) -> types.WorkspaceEdit:
    ordered = sorted(edits, key=lambda edit: edit.span)
    return types.WorkspaceEdit(changes={text.uri: [*map(text.text_edit, ordered)]})
