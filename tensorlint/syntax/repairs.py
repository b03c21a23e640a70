"""Rewrites the few kinds of valid Python that libcst rejects. Tried only after a failed parse."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable
from typing import NamedTuple

from tensorlint.syntax.limits import STRING

_CONTINUATION = r"(?:\\\r?\n[ \t\f]*)"  # what follows one does not start a line
_OTHER_TOKEN = rf"{STRING}|#[^\n]*|{_CONTINUATION}*(?P<bracket>[()\[\]{{}}])|{_CONTINUATION}+"
_TEMPLATE_PREFIX = r"\b(?:[tT][rR]?|[rR][tT])(?=['\"])"
_FORMATTED_STRING = rf"\b(?:[fF][rR]?|[rR][fF])(?:{STRING})"
_BARE_GENERATOR = re.compile(r"(?<!\{)\{[^{}()\[\]]*(?:\([^{}()]*\)[^{}()\[\]]*)*\sfor\s[^{}]*\}")
_PARENTHESIZED_TARGET = r"^[ \t]*\( *[\w.]+ *\)(?= *:(?!=))"
_LEADING_BACKSLASH = r"^(?:[ \t\f]*\\\r?\n)+[ \t\f]*"
_FORM_FEED_IN_MARGIN = r"^[ \t\f]*\f"  # indentation counts from the last
_TAB_IN_MARGIN = r"^ *\t[ \t]*"  # libcst wants a block's margin to begin with the outer one
_STARRED_BASE_AFTER_KEYWORD = r"\bclass\s+\w+\s*\([^:=]*=[^:]*,\s*\*(?!\*)"
_COMMA_AFTER_REST = r"\*\*\s*\w+\s*,(?=\s*\})"

# libcst misjudges when a keyword needs a space, as in `assert(a if b else c)`.
_KEYWORD = (
    r"(?:and|as|assert|async|await|case|del|elif|else|except|for|from|if|in|is|lambda|match|not"
    r"|or|raise|return|while|with|yield)\b"
)
_TIGHT_BEFORE = rf"(?<=[)\]}}'\"]){_KEYWORD}"
_TIGHT_AFTER = rf"(?<![A-Za-z_]){_KEYWORD}(?=[(\[{{'\"*~.+-])"
_SPLIT_ASYNC_FOR = r"\basync(?:\s|\\|#[^\n]*\n)+for\b"


class Repaired(NamedTuple):
    for_cursor: str  # as long as the original, with every token in its place
    for_parser: str  # the same words, with other punctuation and whitespace


def repair(text: str) -> Repaired:
    text = _rewrite(text, _FORMATTED_STRING, _generators_as_text)
    text = _rewrite(text, _TEMPLATE_PREFIX, lambda prefix: prefix.lower().replace("t", "f"))
    parsed = _rewrite(text, _PARENTHESIZED_TARGET, _without_parentheses, nesting=0)
    parsed = _rewrite(parsed, _FORM_FEED_IN_MARGIN, lambda _: "", nesting=0)
    parsed = _rewrite(parsed, _LEADING_BACKSLASH, _margin_without_backslashes)
    parsed = _rewrite(parsed, _TAB_IN_MARGIN, str.expandtabs)
    parsed = _rewrite(parsed, _STARRED_BASE_AFTER_KEYWORD, _keywords_as_bases)
    parsed = _rewrite(parsed, _COMMA_AFTER_REST, lambda rest: rest[:-1])
    parsed = _rewrite(parsed, _TIGHT_BEFORE, lambda keyword: f" {keyword}")
    parsed = _rewrite(parsed, _TIGHT_AFTER, lambda keyword: f"{keyword} ")
    parsed = _rewrite(parsed, _SPLIT_ASYNC_FOR, lambda _: "async for")
    return Repaired(text, parsed)


def as_unknown_values(text: str, spans: Iterable[tuple[int, int]]) -> str:
    """Put a bytes literal, whose value is never followed, in the place of each stretch."""
    for start, end in spans:
        blank = re.sub(r"[^\n]", " ", text[start + 4 : end - 3])
        text = f"{text[:start]}b'''{blank}'''{text[end:]}"
    return text


def _rewrite(
    text: str, pattern: str, replace: Callable[[str], str], nesting: int | None = None
) -> str:
    """Replace each match outside strings and comments, or only those inside so many brackets."""
    depth = 0

    def rewritten(match: re.Match[str]) -> str:
        nonlocal depth
        if match["bracket"]:
            depth += 1 if match["bracket"] in "([{" else -1
        return replace(match[0]) if match["wanted"] and nesting in (None, depth) else match[0]

    return re.sub(f"(?P<wanted>{pattern})|{_OTHER_TOKEN}", rewritten, text, flags=re.MULTILINE)


def _without_parentheses(target: str) -> str:
    return re.sub(r"\( *|\)", "", target)


def _generators_as_text(string: str) -> str:
    """`f"{x for x in y}"`, which Python accepted until 3.12."""
    return _BARE_GENERATOR.sub(lambda field: f"({field[0][1:-1]})", string)


def _margin_without_backslashes(margin: str) -> str:
    """The first line that is indented gives the statement its indentation."""
    indents = [line.rstrip("\\\r") for line in margin.split("\n")]
    return "\n" * margin.count("\n") + next(filter(None, indents), "")


def _keywords_as_bases(header: str) -> str:
    """They become bases of unknown value, as the starred one is."""
    if not _rewrite(header, r"\*\Z", lambda _: "", nesting=1).endswith("*"):
        return _rewrite(header, r"(?<![=!<>])=(?!=)", lambda _: ",", nesting=1)
    return header  # the star is inside an argument
