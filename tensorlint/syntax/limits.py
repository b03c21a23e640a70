"""Refuses code that would crash libcst or exhaust memory, in one quick scan before the parse.

libcst recurses in native code once for each level of the tree, so a long chain of operators
overflows the stack and kills the process. The scan bounds that depth from above. It reads every
file and must see into f-strings, which `tokenize` does only from Python 3.12, and slowly before.
"""

from __future__ import annotations

import re
from functools import cache
from typing import NamedTuple

from tensorlint.diagnostics import UnreadableError

MAX_BYTES = 5_000_000
MAX_BRACKETS = 200  # Python's own limit
MAX_INDENTS = 99  # Python's own limit
MAX_DEPTH = 2_000  # operators, attributes, calls and `elif`s, one inside another
MAX_STRINGS = 3_000  # side by side, as libcst allows; more are read as one unknown value
MAX_TOKENS = 1_200_000  # in one top-level statement
_TOKENS_PER_STATEMENT = 10  # what a statement costs libcst in memory, counted in tokens
_TOKENS_PER_PIECE = 50_000
_STRING_DEPTH = 0.25  # adjacent strings nest in libcst's tree, but each level takes little stack

STRING = "|".join(
    pattern.replace("Q", quote)
    for quote in "'\""
    for pattern in (
        r"QQQ[^Q\\]*(?:(?:\\[\s\S]|Q(?!QQ))[^Q\\]*)*(?:QQQ)?",
        r"Q[^Q\\\n]*(?:\\(?:\r\n|[\s\S])[^Q\\\n]*)*Q?",
    )
)
_TOKEN = re.compile(
    # Names and numbers are passed over. Something always matches after them: no backtracking.
    r"[ \d]*(?:(?!(?:and|or|not|i[fns]|await|lambda|for|yield)\b|(?:[fFtT][rR]?|[rR][fFtT])['\"])"
    r"\w+[ \d]*)*"
    r"(?:(\.)|([(\[{])|([)\]}])|([,;:]|=(?!=))"
    r"|(\n[ \t\f]*)"
    r"|(\*\*|//|<<|>>|[-+*/%@&|^~]|[<>=!]=|[<>]|(?:and|or|not|i[fns]|await)\b)"
    r"|(lambda|for|yield)"
    r"|([fFtTrR]+(?:'''|\"\"\"|'|\"))"
    rf"|({STRING})"
    r"|#[^\n]*|\\\r?\n|.|\Z)"
)
_DOT, _OPEN, _CLOSE, _SEPARATOR, _NEWLINE, _OPERATOR, _CLAUSE, _TEMPLATE, _STRING = range(1, 10)
_CONTINUES_STATEMENT = re.compile(r"(?:elif|else|except|finally)\b")
_BETWEEN_STRINGS = re.compile(r"(?:[\s\\]|#[^\n]*\n)*")
_PREFIX = re.compile(r"(?<!\w)[bBrRuU]{1,2}\Z|\Z")
_NO_CODE = ("\n", "\r", "#", "\\", "")


class Layout(NamedTuple):
    depth: int  # no branch of the syntax tree is much deeper
    brackets: int  # the deepest nesting of brackets
    cuts: tuple[int, ...]  # offsets that part the text into runs of whole top-level statements
    long_strings: tuple[tuple[int, int], ...]  # where more than `MAX_STRINGS` stand side by side


class _Strings(NamedTuple):
    start: int
    end: int
    length: int


_NO_STRINGS = _Strings(0, 0, 0)


def check_size(size: int) -> None:
    if size > MAX_BYTES:
        raise UnreadableError(f"more than {MAX_BYTES // 1_000_000} MB of code ({size:,} bytes)")


def without_lone_cr(text: str) -> str:
    """The same lines at the same offsets, each ending in a line feed."""
    return re.sub(r"\r(?!\n)", "\n", text) if "\r" in text else text


def measure(text: str) -> Layout:
    """Check `text`, which has no lone CR, against the limits."""
    return _Scan(text).run()


@cache
def _template_text(quote: str, raw: bool) -> re.Pattern[str]:
    """Matches an f-string's literal text, up to a brace or the string's end."""
    mark = quote[0]
    named_character = "" if raw else r"\\N\{[-\w ]*\}|"
    single = rf"[^{mark}\\{{}}\n]+"
    triple = rf"[^{mark}\\{{}}]+|{mark}(?!{mark}{mark})"
    plain = single if len(quote) == 1 else triple
    return re.compile(rf"(?:{plain}|{named_character}\\(?:\r\n|[^{{}}])?)*")


class _Scan:
    def __init__(self, text: str) -> None:
        self.text = text
        self.depth = 0.0
        self.brackets = 0
        self.tokens = 0
        self.cuts = [0]
        self.tokens_at_cut = 0
        self.tokens_at_statement = 0
        self.statement_start = 0
        self.indents = [0]
        self.elifs = [0]  # the length of the running `elif` chain, for each level of indentation
        self.unclosed: int | None = None
        self.long_strings: dict[int, int] = {}

    def run(self) -> Layout:
        self._code(0, 0, in_field=False)
        self._end_statement(len(self.text))
        cuts = (*self.cuts, len(self.text))
        return Layout(int(self.depth), self.brackets, cuts, tuple(self.long_strings.items()))

    def _code(self, position: int, nesting: int, *, in_field: bool) -> tuple[int, float]:
        """Scan the module, or an f-string's field up to its `:` or `}`: the end and the depth."""
        text = self.text
        outer: list[tuple[float, float, float, float, float, float, int, int]] = []
        # Of the innermost bracket: its `for`s and `yield`s, which reach across commas, and its
        # deepest item. Of the current item: its operators and its deepest operand. Of the current
        # operand: its attributes, calls and strings, and the deepest of its brackets.
        clauses = item = operators = operand = trailers = inner = 0.0
        lambdas = 0  # still short of their colon: until then no comma ends the item
        strings = _NO_STRINGS
        line_start = position
        tokens = 0
        size = len(text)
        next_token = _TOKEN.match
        while position < size and (match := next_token(text, position)):
            position = match.end()
            kind = match.lastindex or 0
            tokens += 1
            if kind == _SEPARATOR and lambdas:
                lambdas -= match[kind] == ":"
                operand = max(operand, trailers + inner)
                trailers = inner = 0
            elif kind == _SEPARATOR or (kind == _CLOSE and not outer):
                if in_field and not outer and text[position - 1] in ":}":
                    position -= 1
                    break
                depth = operators + (operand if operand > trailers + inner else trailers + inner)
                if depth > item:
                    item = depth
                operators = operand = trailers = inner = 0
            elif kind == _DOT:
                trailers += 1
            elif kind == _STRING:
                strings = self._joined(strings, match.start(kind), position)
                trailers += _STRING_DEPTH * (strings.length <= MAX_STRINGS)
            elif kind == _OPEN:
                trailers += 1
                outer.append(
                    (clauses, item, operators, operand, trailers, inner, lambdas, position)
                )
                clauses = item = operators = operand = trailers = inner = lambdas = 0
                if nesting + len(outer) > self.brackets:
                    self._nest(nesting + len(outer), position - 1)
            elif kind == _CLOSE:
                depth = clauses + max(item, operators + operand, operators + trailers + inner)
                clauses, item, operators, operand, trailers, inner, lambdas, _ = outer.pop()
                if depth > inner:
                    inner = depth
            elif kind == _OPERATOR:
                operators += 1
                if trailers + inner > operand:
                    operand = trailers + inner
                trailers = inner = 0
            elif kind == _NEWLINE:
                if outer or in_field or text[position : position + 1] in _NO_CODE:
                    continue
                depth = clauses + max(item, operators + operand, operators + trailers + inner)
                clauses = item = operators = operand = trailers = inner = lambdas = 0
                self._end_line(line_start, depth)
                self.tokens += tokens + _TOKENS_PER_STATEMENT
                tokens = 0
                self._start_line(match[kind], position, after_decorator=text[line_start] == "@")
                line_start, strings = position, _NO_STRINGS
            elif kind == _CLAUSE and match[kind] == "lambda":
                operators += 1
                lambdas += 1
            elif kind == _CLAUSE:
                clauses += 1
            elif kind == _TEMPLATE:
                position, depth = self._template(match[kind], position, nesting + len(outer))
                strings = self._joined(strings, match.start(kind), position)
                trailers += _STRING_DEPTH * (strings.length <= MAX_STRINGS)
                inner = max(inner, depth)
        self.tokens += tokens
        depth = clauses + max(item, operators + operand, operators + trailers + inner)
        for clauses, item, operators, operand, trailers, inner, _, opening in reversed(outer):
            depth = clauses + max(item, operators + max(operand, trailers + max(inner, depth)))
            self.unclosed = opening - 1
        if not in_field:
            self._end_line(line_start, depth)
        return position, depth

    def _joined(self, run: _Strings, start: int, end: int) -> _Strings:
        """The run of adjacent strings that ends with this one."""
        if prefix := _PREFIX.search(self.text, max(start - 2, 0), start):
            start = prefix.start()
        if not run.length or not _BETWEEN_STRINGS.fullmatch(self.text, run.end, start):
            return _Strings(start, end, 1)
        if run.length >= MAX_STRINGS:
            self.long_strings[run.start] = end
        return _Strings(run.start, end, run.length + 1)

    def _template(self, opening: str, position: int, nesting: int) -> tuple[int, float]:
        """Scan the rest of an f-string or t-string: its end and its depth."""
        text = self.text
        quote = opening.lstrip("fFtTrR")
        literal = _template_text(quote, "r" in opening.lower())
        depth = 0.0
        open_fields = 0
        while match := literal.match(text, position):
            position = match.end()
            if not open_fields and text.startswith(("{{", "}}"), position):
                position += 2
            elif text.startswith("{", position):
                open_fields += 1
                self._nest(nesting + open_fields, position)
                position, field = self._code(position + 1, nesting + open_fields, in_field=True)
                depth = max(depth, field + open_fields)
                self.tokens += _TOKENS_PER_STATEMENT // 2
            elif text.startswith("}", position):
                open_fields = max(open_fields - 1, 0)
                position += 1
            elif open_fields and text.startswith("\n", position):
                position += 1
            else:
                break
        return position + len(quote) * text.startswith(quote, position), depth

    def _nest(self, nesting: int, position: int) -> None:
        self.brackets = max(self.brackets, nesting)
        if nesting > MAX_BRACKETS:
            raise self._refusal(f"brackets nested more than {MAX_BRACKETS} deep", position)

    def _end_line(self, start: int, depth: float) -> None:
        depth += sum(self.elifs) + len(self.indents)
        if depth > self.depth:
            self.depth = depth
            if depth - len(self.indents) > MAX_DEPTH:
                raise self._refusal(
                    f"a chain of more than {MAX_DEPTH:,} operators, attributes, calls or `elif`s",
                    start,
                )

    def _start_line(self, margin: str, position: int, *, after_decorator: bool) -> None:
        indents, elifs = self.indents, self.elifs
        indent = len(margin) - 1
        if "\f" in margin or "\t" in margin:
            indent = len(margin[1:].rpartition("\f")[2].expandtabs())
        while indent < indents[-1]:
            del indents[-1], elifs[-1]
        if indent > indents[-1]:
            indents.append(indent)
            elifs.append(0)
            if len(indents) - 1 > MAX_INDENTS:
                raise self._refusal(f"blocks nested more than {MAX_INDENTS} deep", position)
        if _CONTINUES_STATEMENT.match(self.text, position):
            elifs[-1] += self.text.startswith("elif", position)
            return
        elifs[-1] = 0
        if margin == "\n" and not after_decorator:
            self._end_statement(position)

    def _end_statement(self, end: int) -> None:
        if self.tokens - self.tokens_at_statement > MAX_TOKENS:
            message = f"one top-level statement has more than {MAX_TOKENS:,} tokens"
            raise self._refusal(message, self.statement_start)
        if self.tokens - self.tokens_at_cut > _TOKENS_PER_PIECE and end < len(self.text):
            self.cuts.append(end)
            self.tokens_at_cut = self.tokens
        self.tokens_at_statement = self.tokens
        self.statement_start = end

    def _refusal(self, message: str, position: int) -> UnreadableError:
        text = self.text
        if self.unclosed is not None:  # it joined the rest of the file into one expression
            position = self.unclosed
            message = f"syntax error: '{text[position]}' was never closed"
        line = text.count("\n", 0, position) + 1
        return UnreadableError(message, line, position - text.rfind("\n", 0, position))
