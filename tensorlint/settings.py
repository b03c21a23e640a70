"""`[tool.tensorlint]` in `pyproject.toml`, and which rules it turns on for a file."""

from __future__ import annotations

import fnmatch
import json
import os
import re
import sys
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache
from typing import Any, NamedTuple, Protocol

from tensorlint.diagnostics import Severity, UsageError

PREFIX = "TNS"
UNREADABLE_FILE = "TNS001"
DEFAULT_EXCLUDE = (
    ".eggs",
    ".git",
    ".hg",
    ".ipynb_checkpoints",
    ".mypy_cache",
    ".nox",
    ".pixi",
    ".pytest_cache",
    ".ruff_cache",
    ".svn",
    ".tensorlint_cache",
    ".tox",
    ".venv",
    "__pycache__",
    "__pypackages__",
    "_build",
    "dist",
    "node_modules",
    "site-packages",
    "venv",
)
_LIST_KEYS = ("select", "extend-select", "ignore", "extend-ignore", "exclude", "extend-exclude")
_KEYS = (*_LIST_KEYS, "per-file-ignores", "torch-version", "fail-on", "check-every-numpy")
FAIL_ON: tuple[Severity, ...] = ("error", "warning")
_EVERY_NUMPY = "TNS203+"  # that rule's extras, which only their own setting turns on
_EXACT = 100  # the specificity of a whole code or a name: above every prefix


class SelectableRule(Protocol):
    @property
    def code(self) -> str: ...
    @property
    def name(self) -> str: ...
    @property
    def opt_in(self) -> bool: ...
    @property
    def extras(self) -> str | None: ...
    def __hash__(self) -> int: ...


class Selection(NamedTuple):
    """One layer of selectors: the file's, or the command line's on top of it."""

    select: tuple[str, ...] | None
    extend_select: tuple[str, ...]
    ignore: tuple[str, ...]
    origin: str


@dataclass(frozen=True)
class Settings:
    root: str = "."  # patterns are relative to it, and the cache lives in it
    source: str | None = None  # the pyproject.toml that was read
    select: tuple[str, ...] = (PREFIX,)
    extend_select: tuple[str, ...] = ()
    ignore: tuple[str, ...] = ()
    per_file_ignores: tuple[tuple[str, tuple[str, ...]], ...] = ()
    exclude: tuple[str, ...] = DEFAULT_EXCLUDE
    extend_exclude: tuple[str, ...] = ()
    torch_version: tuple[int, int] | None = None
    fail_on: Severity = "warning"  # the mildest finding that fails the run
    check_every_numpy: bool = False
    overrides: tuple[Selection, ...] = ()

    def with_overrides(
        self,
        select: Iterable[str] | None = None,
        extend_select: Iterable[str] | None = None,
        ignore: Iterable[str] | None = None,
        exclude: Iterable[str] | None = None,
        extend_exclude: Iterable[str] | None = None,
        torch_version: tuple[int, int] | None = None,
    ) -> Settings:
        """Lay a caller's choices over these. As in ruff, `select` starts the selection afresh."""
        layer = Selection(
            None if select is None else tuple(select),
            tuple(extend_select or ()),
            tuple(ignore or ()),
            origin="",
        )
        return replace(
            self,
            overrides=(*self.overrides, layer),
            exclude=self.exclude if exclude is None else tuple(exclude),
            extend_exclude=(*self.extend_exclude, *(extend_exclude or ())),
            torch_version=torch_version or self.torch_version,
        )

    def enabled_codes(self, rules: Sequence[SelectableRule], filename: str) -> frozenset[str]:
        """The rules that are on for a file. Raises `UsageError` for a selector of no rule."""
        known = tuple(rules)
        origin = f"{self.source}: " if self.source else ""
        own = Selection(self.select, self.extend_select, self.ignore, origin)
        codes = _selected((own, *self.overrides), known) - {_EVERY_NUMPY}
        if self.check_every_numpy and _EVERY_NUMPY.rstrip("+") in codes:
            codes |= {_EVERY_NUMPY}
        return codes - self.ignored_in(known, filename)

    def ignored_in(self, rules: Sequence[SelectableRule], filename: str) -> set[str]:
        """The rules that `per-file-ignores` turns off for a file."""
        known = tuple(rules)
        origin = f"{self.source}: " if self.source else ""
        codes: set[str] = set()
        for pattern, selectors in self.per_file_ignores:
            ignored = {
                code
                for selector in selectors
                for code in _codes(_match(selector, known, origin)[1])
            }
            if self._matches((pattern.removeprefix("!"),), filename) != pattern.startswith("!"):
                codes |= ignored
        return codes

    def excludes(self, path: str) -> bool:
        return self._matches((*self.exclude, *self.extend_exclude), path)

    def excludes_entry(self, entry: os.DirEntry[str]) -> bool:
        """For a walk, which has absolute paths and has asked about the folders above."""
        by_name, by_path = self._exclusions
        return bool(by_name.match(entry.name) or by_path.match(entry.path.replace(os.sep, "/")))

    @cached_property
    def _exclusions(self) -> tuple[re.Pattern[str], ...]:
        root = os.path.join(os.path.abspath(self.root), "")
        return _compile_globs((*self.exclude, *self.extend_exclude), root)

    def _matches(self, patterns: tuple[str, ...], path: str) -> bool:
        """Whether a pattern fits the file or a folder above it, by name or by path from root."""
        absolute = os.path.abspath(path)
        root = os.path.join(os.path.abspath(self.root), "")
        if os.path.join(absolute, "") == root:
            return False
        inside = absolute.startswith(root)
        relative = absolute[len(root) :] if inside else os.path.basename(absolute)
        by_name, by_path = _compile_globs(patterns, root)
        for part in reversed(relative.split(os.sep)):
            if by_name.match(part) or by_path.match(absolute.replace(os.sep, "/")):
                return True
            absolute = os.path.dirname(absolute)
        return False


def settings_for(path: str) -> Settings:
    """The settings of the nearest `pyproject.toml` that has a `[tool.tensorlint]` table."""
    folder = os.path.abspath(path)
    if not os.path.isdir(folder):
        folder = os.path.dirname(folder)
    project_root = None
    while True:
        candidate = os.path.join(folder, "pyproject.toml")
        if os.path.isfile(candidate):
            try:
                with open(candidate, "rb") as file:
                    settings = _parse(candidate, file.read())
            except OSError as error:
                raise UsageError(f"{candidate}: {error.strerror}") from None
            if settings is not None:
                return settings
            project_root = project_root or folder
        elif project_root is None and os.path.exists(os.path.join(folder, ".git")):
            project_root = folder
        folder, child = os.path.split(folder)
        if not child:
            return Settings(root=project_root or os.getcwd())


def parse_torch_version(text: str) -> tuple[int, int] | None:
    """Major and minor of `2.4`, `2.4.1` or `2.4.1+cpu`; None for anything else."""
    match = re.fullmatch(r"(\d{1,4})\.(\d{1,4})(?:\.\d[\w.+]*)?", text.strip())
    return (int(match[1]), int(match[2])) if match else None


def did_you_mean(word: str, choices: Iterable[str]) -> str:
    """A suggestion to append to an error message, or nothing."""
    import difflib

    spellings = {choice.lower(): choice for choice in choices}
    close = difflib.get_close_matches(word.lower(), spellings, n=1)
    return f"; did you mean `{spellings[close[0]]}`?" if close else ""


@lru_cache(maxsize=256)
def _selected(layers: tuple[Selection, ...], rules: tuple[SelectableRule, ...]) -> frozenset[str]:
    """Later layers win; within a layer the more specific selector, and at a tie `ignore`."""
    codes: set[str] = set()
    for layer in layers:
        if layer.select is not None:
            # A file that was never read must not pass as clean, whatever is selected.
            codes = {UNREADABLE_FILE}
        steps = []
        for selector in (*(layer.select or ()), *layer.extend_select):
            specificity, matched = _match(selector, rules, layer.origin)
            if specificity and not all(rule.opt_in for rule in matched):
                matched = [rule for rule in matched if not rule.opt_in]
            is_general = specificity == len(PREFIX)
            added = {rule.code for rule in matched} if is_general else _codes(matched)
            steps.append((specificity, False, added))
        for selector in layer.ignore:
            specificity, matched = _match(selector, rules, layer.origin)
            steps.append((specificity, True, _codes(matched)))
        for _, ignored, step in sorted(steps, key=lambda step: step[:2]):
            codes = codes - step if ignored else codes | step
    return frozenset(codes)


def _codes(rules: Iterable[SelectableRule]) -> set[str]:
    return {code for rule in rules for code in (rule.code, rule.extras) if code}


def named_codes(selectors: Iterable[str], rules: Sequence[SelectableRule]) -> set[str]:
    """The rules that these selectors ask for by code, name or family."""
    matches = (_match(selector, tuple(rules), "") for selector in selectors)
    return {
        rule.code for specificity, found in matches if specificity > len(PREFIX) for rule in found
    }


@lru_cache(maxsize=1024)
def _match(
    selector: str, rules: tuple[SelectableRule, ...], origin: str
) -> tuple[int, list[SelectableRule]]:
    """A selector's specificity (0 for `ALL`), and the rules it covers."""
    code = selector.upper()
    if code == "ALL":
        return 0, list(rules)
    exact = [rule for rule in rules if rule.code == code or rule.name == selector.lower()]
    if exact:
        return _EXACT, exact
    family = [rule for rule in rules if rule.code.startswith(code)]
    if family and code.startswith(PREFIX):
        return len(code), family
    advice = did_you_mean(selector, (rule.name for rule in rules))
    raise UsageError(
        f"{origin}unknown rule `{selector}`{advice or '; `tensorlint rule` lists the rules'}"
    )


@lru_cache(maxsize=256)
def _compile_globs(patterns: tuple[str, ...], root: str) -> tuple[re.Pattern[str], ...]:
    """Two expressions: one for a bare name, one for an absolute path with forward slashes."""
    by_name, by_path = [], []
    escaped_root = re.sub(r"([*?[])", r"[\1]", root)
    for pattern in patterns:
        for glob in _expand(pattern.replace("\\", "/").rstrip("/")):
            if "/" not in glob:
                by_name.append(fnmatch.translate(glob))
            anchored = os.path.normpath(os.path.join(escaped_root, glob))
            by_path.append(fnmatch.translate(anchored.replace(os.sep, "/")))
    return tuple(re.compile("|".join(parts) or "(?!)") for parts in (by_name, by_path))


def _expand(glob: str) -> list[str]:
    """Spell out what `fnmatch` lacks: `{a,b}`, and that `**/` may stand for no folder.

    Glob libraries read `*`, `{a}` or `[^a]` otherwise, and would slow every start.
    """
    match = re.search(r"\{([^{}]*)\}|\*\*/", glob)
    if match is None:
        return [glob]
    choices = ("", "*/") if match[1] is None else match[1].split(",")
    return [
        glob[: match.start()] + choice + rest
        for choice in choices
        for rest in _expand(glob[match.end() :])
    ]


@lru_cache(maxsize=256)
def _parse(path: str, data: bytes) -> Settings | None:
    table = _read_table(path, data)
    if table is None:
        return None
    for key in table:
        if key not in _KEYS:
            advice = did_you_mean(key, _KEYS) or f"; the settings are {', '.join(_KEYS)}"
            raise UsageError(f"{path}: unknown setting `{key}` in [tool.tensorlint]{advice}")
    lists = {key: _strings(path, key, table[key]) for key in _LIST_KEYS if key in table}
    per_file = table.get("per-file-ignores", {})
    if not isinstance(per_file, dict):
        raise UsageError(f'{path}: `per-file-ignores` must be a table, like {{"a/*" = ["TNS1"]}}')
    version = table.get("torch-version")
    torch_version = parse_torch_version(version) if isinstance(version, str) else None
    if version is not None and torch_version is None:
        raise UsageError(f'{path}: `torch-version` must be a version in quotes, like "2.4"')
    fail_on = table.get("fail-on", "warning")
    if fail_on not in FAIL_ON:
        raise UsageError(f'{path}: `fail-on` must be "error" or "warning"')
    check_every_numpy = table.get("check-every-numpy", False)
    if not isinstance(check_every_numpy, bool):
        raise UsageError(f"{path}: `check-every-numpy` must be true or false")
    return Settings(
        root=os.path.dirname(path),
        source=path,
        select=lists.get("select", (PREFIX,)),
        extend_select=lists.get("extend-select", ()),
        ignore=lists.get("ignore", ()) + lists.get("extend-ignore", ()),
        per_file_ignores=tuple(
            (pattern, _strings(path, f'per-file-ignores."{pattern}"', selectors))
            for pattern, selectors in per_file.items()
        ),
        exclude=lists.get("exclude", DEFAULT_EXCLUDE),
        extend_exclude=lists.get("extend-exclude", ()),
        torch_version=torch_version,
        fail_on=fail_on,
        check_every_numpy=check_every_numpy,
    )


def _read_table(path: str, data: bytes) -> dict[str, Any] | None:
    # Windows tools write a BOM, UTF-16, or comments in the local code page.
    text = data.decode(json.detect_encoding(data), "replace")
    if "tensorlint" not in text:
        return None  # not ours to judge: it may be a template, and not TOML yet
    if sys.version_info >= (3, 11):
        import tomllib
    else:
        import tomli as tomllib
    try:
        tools = tomllib.loads(re.sub(r"\r\n?", "\n", text)).get("tool")
    except (tomllib.TOMLDecodeError, RecursionError) as error:
        raise UsageError(f"{path}: not valid TOML: {error}") from None
    table = tools.get("tensorlint") if isinstance(tools, dict) else None
    if table is not None and not isinstance(table, dict):
        raise UsageError(f"{path}: `tool.tensorlint` must be a table")
    if "\N{REPLACEMENT CHARACTER}" in repr(table):
        raise UsageError(f"{path}: [tool.tensorlint] is not valid UTF-8; save the file as UTF-8")
    return table


def _strings(path: str, key: str, value: object) -> tuple[str, ...]:
    if not isinstance(value, list) or not all(isinstance(item, str) for item in value):
        raise UsageError(f"{path}: `{key}` must be a list of strings")
    return tuple(item.strip() for item in value)
