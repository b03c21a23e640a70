"""The syntax tree that the interpreter runs: plain nodes that can be stored and loaded.

`start` and `end` are character offsets into `Source.text` and cover what the standard `ast`
module's positions cover: a node's own parentheses are outside it, except a tuple's and a
generator's.
"""

from __future__ import annotations

import re
from bisect import bisect_right
from collections.abc import Callable, Iterator
from dataclasses import dataclass, fields
from types import EllipsisType
from typing import Literal

from tensorlint.diagnostics import Span

LiteralValue = None | bool | int | float | str | EllipsisType
ParameterKind = Literal["positional", "keyword", "star", "double_star"]

_LINE_END = re.compile(r"\r\n|\r|\n")


@dataclass(slots=True, eq=False, repr=False)
class Node:
    start: int
    end: int


class Expr(Node):
    __slots__ = ()


class Stmt(Node):
    __slots__ = ()


Block = tuple[Stmt, ...]


@dataclass(slots=True, eq=False, repr=False)
class Name(Expr):
    id: str


@dataclass(slots=True, eq=False, repr=False)
class Constant(Expr):
    """A literal. A minus sign directly before a number is folded into it."""

    value: LiteralValue


@dataclass(slots=True, eq=False, repr=False)
class Attribute(Expr):
    value: Expr
    attr: str


@dataclass(slots=True, eq=False, repr=False)
class Starred(Expr):
    value: Expr


@dataclass(slots=True, eq=False, repr=False)
class Keyword(Node):
    name: str | None  # None for `**value`
    value: Expr


@dataclass(slots=True, eq=False, repr=False)
class Call(Expr):
    func: Expr
    args: tuple[Expr, ...]
    keywords: tuple[Keyword, ...]


@dataclass(slots=True, eq=False, repr=False)
class Subscript(Expr):
    value: Expr
    index: Expr  # a tuple `Display` when there are commas


@dataclass(slots=True, eq=False, repr=False)
class Slice(Expr):
    lower: Expr | None
    upper: Expr | None
    step: Expr | None


@dataclass(slots=True, eq=False, repr=False)
class BinOp(Expr):
    op: str  # as written: "+", "//", "@"
    left: Expr
    right: Expr


@dataclass(slots=True, eq=False, repr=False)
class UnaryOp(Expr):
    op: str  # "-", "+", "~" or "not"
    operand: Expr


@dataclass(slots=True, eq=False, repr=False)
class BoolOp(Expr):
    op: str  # "and" or "or"
    values: tuple[Expr, ...]


@dataclass(slots=True, eq=False, repr=False)
class Compare(Expr):
    left: Expr
    ops: tuple[str, ...]  # as written: "==", "is not", "not in"
    comparators: tuple[Expr, ...]


@dataclass(slots=True, eq=False, repr=False)
class IfExp(Expr):
    test: Expr
    body: Expr
    orelse: Expr


@dataclass(slots=True, eq=False, repr=False)
class Display(Expr):
    kind: Literal["tuple", "list", "set"]
    items: tuple[Expr, ...]


@dataclass(slots=True, eq=False, repr=False)
class DictDisplay(Expr):
    keys: tuple[Expr | None, ...]  # None for `**value`
    values: tuple[Expr, ...]


@dataclass(slots=True, eq=False, repr=False)
class Clause(Node):
    target: Expr
    iterable: Expr
    conditions: tuple[Expr, ...]


@dataclass(slots=True, eq=False, repr=False)
class Comprehension(Expr):
    kind: Literal["list", "set", "dict", "generator"]
    key: Expr | None
    element: Expr
    clauses: tuple[Clause, ...]


@dataclass(slots=True, eq=False, repr=False)
class NamedExpr(Expr):
    target: Name
    value: Expr


@dataclass(slots=True, eq=False, repr=False)
class FormattedString(Expr):
    """An f-string, alone or joined to other literals."""

    prefix: str  # the literal text before the first field
    fields: tuple[Expr, ...]
    suffixes: tuple[str, ...]  # the text after each field; none, unless all of it is plain


@dataclass(slots=True, eq=False, repr=False)
class Yield(Expr):
    value: Expr | None
    delegates: bool


@dataclass(slots=True, eq=False, repr=False)
class Unmodelled(Expr):
    """Syntax whose value is unknown (`await`, bytes, complex numbers); its parts still run."""

    parts: tuple[Expr, ...]


@dataclass(slots=True, eq=False, repr=False)
class Parameter(Node):
    name: str
    kind: ParameterKind
    annotation: Expr | None
    default: Expr | None


@dataclass(slots=True, eq=False, repr=False)
class FunctionDef(Stmt):
    """A `def`, or a lambda's function. The summaries below cover nested functions too."""

    name: str
    parameters: tuple[Parameter, ...]
    decorators: tuple[Expr, ...]
    returns: Expr | None
    is_generator: bool
    mentions: tuple[str, ...]  # sorted: every name and attribute that the body reads
    stored_attributes: tuple[str, ...]  # sorted: each `a` of `x.a = ...` and `x.a += ...`
    outer_names: tuple[str, ...]  # sorted: names declared `global` or `nonlocal`
    stored_body: Block | Callable[[], Block]  # a loader, while the body is still in the cache

    @property
    def body(self) -> Block:
        if callable(self.stored_body):
            self.stored_body = self.stored_body()
        return self.stored_body


@dataclass(slots=True, eq=False, repr=False)
class Lambda(Expr):
    function: FunctionDef  # named "<lambda>", with one `Return`


@dataclass(slots=True, eq=False, repr=False)
class ClassDef(Stmt):
    name: str
    bases: tuple[Expr, ...]
    keywords: tuple[Keyword, ...]
    decorators: tuple[Expr, ...]
    body: Block


@dataclass(slots=True, eq=False, repr=False)
class ExprStmt(Stmt):
    """An expression as a statement. Docstrings and `pass` are not lowered at all."""

    value: Expr


@dataclass(slots=True, eq=False, repr=False)
class Assign(Stmt):
    targets: tuple[Expr, ...]
    annotation: Expr | None
    value: Expr | None  # None for a bare annotation


@dataclass(slots=True, eq=False, repr=False)
class AugAssign(Stmt):
    target: Expr
    op: str  # without the "="
    value: Expr


@dataclass(slots=True, eq=False, repr=False)
class Delete(Stmt):
    targets: tuple[Expr, ...]


@dataclass(slots=True, eq=False, repr=False)
class Return(Stmt):
    value: Expr | None


@dataclass(slots=True, eq=False, repr=False)
class Raise(Stmt):
    value: Expr | None


@dataclass(slots=True, eq=False, repr=False)
class Assert(Stmt):
    test: Expr


@dataclass(slots=True, eq=False, repr=False)
class Jump(Stmt):
    kind: Literal["break", "continue"]


@dataclass(slots=True, eq=False, repr=False)
class OuterNames(Stmt):
    kind: Literal["global", "nonlocal"]
    names: tuple[str, ...]


@dataclass(slots=True, eq=False, repr=False)
class If(Stmt):
    test: Expr
    body: Block
    orelse: Block


@dataclass(slots=True, eq=False, repr=False)
class While(Stmt):
    test: Expr
    body: Block
    orelse: Block


@dataclass(slots=True, eq=False, repr=False)
class For(Stmt):
    target: Expr
    iterable: Expr
    body: Block
    orelse: Block


@dataclass(slots=True, eq=False, repr=False)
class WithItem(Node):
    context: Expr
    target: Expr | None


@dataclass(slots=True, eq=False, repr=False)
class With(Stmt):
    items: tuple[WithItem, ...]
    body: Block


@dataclass(slots=True, eq=False, repr=False)
class Handler(Node):
    exception: Expr | None
    name: str | None
    body: Block


@dataclass(slots=True, eq=False, repr=False)
class Try(Stmt):
    body: Block
    handlers: tuple[Handler, ...]
    orelse: Block
    finalbody: Block


@dataclass(slots=True, eq=False, repr=False)
class Case(Node):
    captures: tuple[str, ...]
    irrefutable: bool
    guard: Expr | None
    body: Block


@dataclass(slots=True, eq=False, repr=False)
class Match(Stmt):
    subject: Expr
    cases: tuple[Case, ...]


@dataclass(slots=True, eq=False, repr=False)
class Alias(Node):
    name: str  # dotted, or "*"
    asname: str | None


@dataclass(slots=True, eq=False, repr=False)
class Import(Stmt):
    names: tuple[Alias, ...]


@dataclass(slots=True, eq=False, repr=False)
class ImportFrom(Stmt):
    module: str  # empty in `from . import x`
    level: int
    names: tuple[Alias, ...]


class Source:
    """One module: its text and its lowered statements."""

    __slots__ = ("_line_starts", "body", "cell_starts", "path", "text")

    def __init__(
        self, path: str, text: str, body: Block, cell_starts: tuple[int, ...] = ()
    ) -> None:
        self.path = path
        self.text = text
        self.body = body
        self.cell_starts = cell_starts  # a notebook's: the first line of each code cell
        self._line_starts: list[int] = []

    def position(self, offset: int) -> tuple[int, int]:
        """The line and column of a character offset, both from 1."""
        if not self._line_starts:
            self._line_starts = [0, *(match.end() for match in _LINE_END.finditer(self.text))]
        line = bisect_right(self._line_starts, offset)
        return line, offset - self._line_starts[line - 1] + 1

    def span(self, start: int, end: int) -> Span:
        return Span(*self.position(start), *self.position(end))

    def text_of(self, node: Node) -> str:
        return self.text[node.start : node.end]


def _child_fields(kind: type[Node]) -> tuple[str, ...]:
    """The fields that can hold nodes, read from the annotations once for each class."""
    return tuple(
        "body" if field.name == "stored_body" else field.name
        for field in fields(kind)
        if not _NODE_TYPE_NAMES.isdisjoint(re.findall(r"\w+", str(field.type)))
    )


NODE_TYPES: tuple[type[Node], ...] = tuple(
    kind for kind in list(globals().values()) if isinstance(kind, type) and issubclass(kind, Node)
)
_NODE_TYPE_NAMES = {"Block", *(kind.__name__ for kind in NODE_TYPES)}
CHILD_FIELDS = {kind: _child_fields(kind) for kind in NODE_TYPES}


def children(node: Node) -> list[Node]:
    """The nodes directly inside `node`, in the order of its fields."""
    found: list[Node] = []
    for name in CHILD_FIELDS[type(node)]:
        value = getattr(node, name)
        if type(value) is tuple:
            found += filter(None, value)
        elif value is not None:
            found.append(value)
    return found


def walk(node: Node) -> Iterator[Node]:
    """`node` and all inside it, parents first. Enters nested functions; never recurses."""
    pending = [node]
    while pending:
        node = pending.pop()
        yield node
        pending += reversed(children(node))
