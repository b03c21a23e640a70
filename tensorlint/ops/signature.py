"""Binding a call's arguments to a row's `params`."""

from __future__ import annotations

from collections.abc import Mapping
from functools import cache
from typing import NamedTuple

from tensorlint.facts.arguments import Arguments as Arguments
from tensorlint.facts.values import Const, Dict, Seq, Unknown, Value
from tensorlint.ir import LiteralValue

# torch accepts NumPy's spelling of these keywords.
_SYNONYMS = {"axis": "dim", "keepdims": "keepdim"}
_WORDS: dict[str, LiteralValue] = {"None": None, "True": True, "False": False}


class Signature(NamedTuple):
    positional: tuple[str, ...]
    defaults: Mapping[str, Value | None]  # every named parameter; None where it is required
    star: str | None
    double_star: str | None


@cache
def signature(params: str) -> Signature:
    """Read `"input, dim=None, *, dtype=None"`. Defaults are numbers, strings or keywords."""
    positional: list[str] = []
    defaults: dict[str, Value | None] = {}
    star = double_star = None
    keyword_only = False
    for part in filter(None, map(str.strip, params.split(","))):
        name, _, default = part.partition("=")
        if name.startswith("**"):
            double_star = name[2:]
        elif name.startswith("*"):
            star, keyword_only = name[1:] or None, True
        else:
            defaults[name] = Const(_literal(default)) if default else None
            if not keyword_only:
                positional.append(name)
    return Signature(tuple(positional), defaults, star, double_star)


def bind(params: str, arguments: Arguments) -> dict[str, Value] | None:
    """None when the call does not fit. Keywords that the row does not list are dropped."""
    names, defaults, star, double_star = signature(params)
    given, keywords, more, more_keywords, _ = arguments
    bound = dict(zip(names, given))  # noqa: B905  # the keyword doubles the cost
    if star is not None:
        items = tuple(given[len(names) :]) if more is None else None
        bound[star] = Seq("tuple", items)
    elif len(given) > len(names):
        return None
    extra: dict[object, Value] = {}
    for name, value in keywords.items():
        if name not in defaults:
            name = _SYNONYMS.get(name, name)
        if name in defaults:
            bound[name] = value
        elif name == star:
            bound[name] = Seq("tuple", (value,))
        elif name == "out":
            return None
        else:
            extra[name] = value
    if double_star is not None:
        bound[double_star] = Dict(extra, Unknown("passed by `**`") if more_keywords else None)
    for name, default in defaults.items():
        if name not in bound:
            if more_keywords or (more is not None and name in names):
                bound[name] = Unknown("perhaps passed by `*` or `**`")
            elif default is None:
                return None
            else:
                bound[name] = default
    return bound


def _literal(text: str) -> LiteralValue:
    if text in _WORDS:
        return _WORDS[text]
    if text[0] in "'\"":
        return text[1:-1]
    return int(text) if text.lstrip("-").isdigit() else float(text)
