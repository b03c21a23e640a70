"""The values of `reveal`'s `--input`, `--arg` and `--config`."""

from __future__ import annotations

import argparse
import ast
import re
from collections import deque
from pathlib import Path
from typing import Any

from tensorlint.diagnostics import UsageError
from tensorlint.facts import dtypes
from tensorlint.interpreter.revealing.given import Input, Request
from tensorlint.library.configuration.documents import Entry, parse

_INPUT = re.compile(r"\s*(?:(?P<parameter>\w+)\s*=)?\s*(?P<dtype>[\w.]*)\[(?P<axes>[^\]]*)\]\s*")
_EXAMPLE = "as in 'float32[B, 3, 224, 224]' or 'mask=bool[B, T]'"


def request_of(options: argparse.Namespace) -> Request | None:
    if not options.input:
        if options.entry or options.arg or options.config:
            raise UsageError("--entry, --arg and --config need an --input")
        return None
    configuration = _configuration(options.config) if options.config else {}
    values = dict(map(_argument, options.arg))
    return Request(options.entry, [*map(_input, options.input)], values, configuration)


def _input(text: str) -> Input:
    match = _INPUT.fullmatch(text) or _INPUT.fullmatch(f"[{text}]")
    if match is None:
        raise UsageError(f"--input: `{text}` is not a dtype with sizes, {_EXAMPLE}")
    dtype = dtypes.BY_NAME.get(match["dtype"].removeprefix("torch.") or "float32")
    if dtype is None:
        raise UsageError(f"--input: `{match['dtype']}` is not a dtype, {_EXAMPLE}")
    axes = [word.strip() for word in match["axes"].split(",")] if match["axes"].strip() else []
    for word in axes:
        if not word.isidentifier() and not re.fullmatch(r"[0-9]{1,18}", word):
            raise UsageError(f"--input: `{word}` is neither a size nor a name, {_EXAMPLE}")
    return Input(match["parameter"], dtype, tuple(int(w) if w.isdecimal() else w for w in axes))


def _argument(text: str) -> tuple[str, Any]:
    name, is_pair, value = (part.strip() for part in text.partition("="))
    if not is_pair or not name.isidentifier():
        raise UsageError(f"--arg: `{text}` is not NAME=VALUE")
    try:
        return name, ast.literal_eval(value)
    except (SyntaxError, ValueError, TypeError):
        return name, value


def _configuration(path: str) -> dict[str, Any]:
    """Each key at any depth. Of two with one name, the outer stands."""
    try:
        text = Path(path).read_text(encoding="utf-8-sig")
    except OSError as error:
        raise UsageError(f"{path}: {error.strerror}") from None
    except UnicodeDecodeError:
        raise UsageError(f"{path}: not UTF-8 text") from None
    tree = parse(text, is_json=path.lower().endswith(".json"))
    if isinstance(tree, str) or not isinstance(tree.data, dict):
        raise UsageError(f"{path}: {tree if isinstance(tree, str) else 'not a mapping'}")
    found: dict[str, Any] = {}
    sections = deque([_plain(tree)])
    while sections:
        for key, value in sections.popleft().items():
            found.setdefault(str(key), value)
            sections += [value] * isinstance(value, dict)
    return found


def _plain(entry: Entry) -> Any:
    _, data, is_known = entry
    if isinstance(data, dict):
        return {key: _plain(inner) for key, inner in data.items()}
    if isinstance(data, list):
        return [*map(_plain, data)]
    return data if is_known and "${" not in str(data) else object()
