"""Lowers libcst's expressions. Every method visits its parts in source order: see `cursor`."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, Literal

import libcst as cst

from tensorlint import ir
from tensorlint.syntax import literals
from tensorlint.syntax.cursor import Cursor, identifier
from tensorlint.syntax.operators import OPERATORS
from tensorlint.syntax.summary import Summary

_SINGLETONS = {"True": True, "False": False, "None": None}
_COMPREHENSIONS: dict[str, tuple[Literal["list", "set", "dict", "generator"], str]] = {
    "ListComp": ("list", "[]"),
    "SetComp": ("set", "{}"),
    "DictComp": ("dict", "{}"),
    "StarredDictComp": ("dict", "{}"),
    "GeneratorExp": ("generator", ""),
}


def _suffixes(parts: Sequence[Any]) -> tuple[str, ...]:
    suffixes: list[str] = []
    for part in parts:
        if hasattr(part, "expression"):
            if part.conversion or part.format_spec is not None or part.equal is not None:
                return ()
            suffixes.append("")
        elif suffixes:
            if not set(part.value).isdisjoint("\\{}\r\n"):
                return ()
            suffixes[-1] += part.value
    return tuple(suffixes)


class ExpressionLowering(Cursor):
    def __init__(self, text: str, position: int) -> None:
        super().__init__(text, position)
        self.summary = Summary()
        self.outer_start = 0  # of the expression lowered last, with its parentheses

    def expression(self, node: cst.BaseExpression) -> ir.Expr:
        if node.lpar:
            return self._parenthesized(node)
        lowered = _LOWERINGS[type(node)](self, node)
        self.outer_start = lowered.start
        return lowered

    def optional(self, node: cst.BaseExpression | None) -> ir.Expr | None:
        return None if node is None else self.expression(node)

    def annotation(self, node: cst.Annotation | None) -> ir.Expr | None:
        return None if node is None else self.expression(node.annotation)

    def target(self, node: cst.BaseExpression) -> ir.Expr:
        """Lower what is assigned to: its outermost names are written, not read."""
        before = len(self.summary.mentions)
        lowered = self.expression(node)
        self.summary.note_target(lowered, before)
        return lowered

    def _parenthesized(self, node: cst.BaseExpression) -> ir.Expr:
        starts = [self.take("(") for _ in node.lpar]
        lowered = _LOWERINGS[type(node)](self, node)
        ends = [self.take(")") + 1 for _ in node.lpar]
        if type(node) is cst.Tuple or type(node) is cst.GeneratorExp:
            lowered.start, lowered.end = starts[-1], ends[0]
        self.outer_start = starts[0]
        return lowered

    def _name(self, node: cst.Name) -> ir.Expr:
        written = node.value
        start = self.take(written)
        if written in _SINGLETONS:
            return ir.Constant(start, self.position, _SINGLETONS[written])
        name = identifier(written)
        self.summary.mentions.append(name)
        return ir.Name(start, self.position, name)

    def _attribute(self, node: cst.Attribute) -> ir.Expr:
        value = self.expression(node.value)
        name = self.take_identifier(node.attr.value)
        self.summary.mentions.append(name)
        return ir.Attribute(self.outer_start, self.position, value, name)

    def _integer(self, node: cst.Integer) -> ir.Expr:
        start = self.take(node.value)
        value = literals.integer_value(node.value)
        if value is None:
            return ir.Unmodelled(start, self.position, ())
        return ir.Constant(start, self.position, value)

    def _float(self, node: cst.Float) -> ir.Expr:
        return ir.Constant(self.take(node.value), self.position, float(node.value))

    def _imaginary(self, node: cst.Imaginary) -> ir.Expr:
        return ir.Unmodelled(self.take(node.value), self.position, ())

    def _ellipsis(self, node: cst.Ellipsis) -> ir.Expr:
        return ir.Constant(self.take("..."), self.position, ...)

    def _simple_string(self, node: cst.SimpleString) -> ir.Expr:
        start = self.take(node.value)
        value = literals.string_value(node.value)
        if value is None:
            return ir.Unmodelled(start, self.position, ())
        return ir.Constant(start, self.position, value)

    def _formatted_string(self, node: cst.FormattedString) -> ir.Expr:
        start = self.take(node.start)
        fields: list[ir.Expr] = []
        self._string_parts(node.parts, fields)
        self.take(node.end)
        if type(node) is not cst.FormattedString:  # a t-string is no `str`
            return ir.Unmodelled(start, self.position, tuple(fields))
        prefix = ""
        for part in node.parts:
            if not isinstance(part, cst.FormattedStringText):
                break
            prefix += part.value
        prefix = prefix.replace("{{", "{").replace("}}", "}")
        prefix = literals.unescape(prefix, raw="r" in node.start.lower())
        suffixes = _suffixes(node.parts)
        return ir.FormattedString(start, self.position, prefix, tuple(fields), suffixes)

    def _string_parts(self, parts: Sequence[Any], fields: list[ir.Expr]) -> None:
        for part in parts:
            if not hasattr(part, "expression"):
                self.position += len(part.value)
                continue
            self.take("{")
            fields.append(self.expression(part.expression))
            if part.conversion:
                self.take(part.conversion)
            if part.format_spec is not None:
                self.take(":")
                self._string_parts(part.format_spec, fields)
            self.take("}")

    def _concatenated_string(self, node: cst.BaseExpression) -> ir.Expr:
        pieces = []
        while isinstance(node, cst.ConcatenatedString):
            pieces.append(self.expression(node.left))
            node = node.right
        pieces.append(self.expression(node))
        prefix = ""
        fields: list[ir.Expr] = []
        for piece in pieces:
            if isinstance(piece, ir.Unmodelled):
                fields += piece.parts
            elif isinstance(piece, ir.FormattedString):
                prefix += "" if fields else piece.prefix
                fields += piece.fields
            elif isinstance(piece, ir.Constant) and not fields:
                prefix += str(piece.value)
        start, kinds = pieces[0].start, set(map(type, pieces))
        if ir.Unmodelled in kinds:
            return ir.Unmodelled(start, self.position, tuple(fields))
        if ir.FormattedString in kinds:
            return ir.FormattedString(start, self.position, prefix, tuple(fields), ())
        return ir.Constant(start, self.position, prefix)

    def _call(self, node: cst.Call) -> ir.Expr:
        func = self.expression(node.func)
        start = self.outer_start
        opening = self.take("(")
        args, keywords = self.arguments(node.args)
        self.take(")")
        if len(args) == 1:
            only = node.args[0].value
            if type(only) is cst.GeneratorExp and not only.lpar:  # it shares the call's
                args[0].start, args[0].end = opening, self.position
        return ir.Call(start, self.position, func, args, keywords)

    def arguments(
        self, nodes: Sequence[cst.Arg]
    ) -> tuple[tuple[ir.Expr, ...], tuple[ir.Keyword, ...]]:
        args: list[ir.Expr] = []
        keywords: list[ir.Keyword] = []
        for node in nodes:
            if node.keyword is not None:
                start = self.take(node.keyword.value)
                value = self.expression(node.value)
                name = identifier(node.keyword.value)
                keywords.append(ir.Keyword(start, self.position, name, value))
            elif not node.star:
                args.append(self.expression(node.value))
            elif node.star == "*":
                args.append(self._starred(node))
            else:
                start = self.take("**")
                value = self.expression(node.value)
                keywords.append(ir.Keyword(start, self.position, None, value))
        return tuple(args), tuple(keywords)

    def _starred(self, node: cst.StarredElement | cst.Arg | cst.Index) -> ir.Expr:
        start = self.take("*")
        value = self.expression(node.value)
        self.outer_start = start
        return ir.Starred(start, self.position, value)

    def _subscript(self, node: cst.Subscript) -> ir.Expr:
        value = self.expression(node.value)
        start = self.outer_start
        self.take("[")
        first, *others = node.slice
        index = self._index(first.slice)
        has_comma = isinstance(node.slice[-1].comma, cst.Comma)
        if others or has_comma or type(index) is ir.Starred:
            first_start = self.outer_start
            items = (index, *[self._index(element.slice) for element in others])
            if has_comma:
                self.take(",")
            index = ir.Display(first_start, self.position, "tuple", items)
        return ir.Subscript(start, self.take("]") + 1, value, index)

    def _index(self, node: cst.BaseSlice) -> ir.Expr:
        if isinstance(node, cst.Index):
            return self._starred(node) if node.star else self.expression(node.value)
        assert isinstance(node, cst.Slice)
        lower = self.optional(node.lower)
        colon = self.take(":")
        start = colon if lower is None else self.outer_start
        upper = self.optional(node.upper)
        if isinstance(node.second_colon, cst.Colon):
            self.take(":")
        step = self.optional(node.step)
        self.outer_start = start
        return ir.Slice(start, self.position, lower, upper, step)

    def operator(self, node: cst.CSTNode) -> str:
        symbol = OPERATORS[type(node)]
        for word in symbol.split():
            self.take(word)
        return symbol

    def _binary(self, node: cst.BinaryOperation) -> ir.Expr:
        left = self.expression(node.left)
        start = self.outer_start
        symbol = self.operator(node.operator)
        right = self.expression(node.right)
        return ir.BinOp(start, self.position, symbol, left, right)

    def _unary(self, node: cst.UnaryOperation) -> ir.Expr:
        symbol = OPERATORS[type(node.operator)]
        start = self.take(symbol)
        operand = self.expression(node.expression)
        if symbol == "-" and isinstance(operand, ir.Constant):
            value = operand.value
            if isinstance(node.expression, cst.BaseNumber) and isinstance(value, int | float):
                return ir.Constant(start, self.position, -value)
        return ir.UnaryOp(start, self.position, symbol, operand)

    def _boolean(self, node: cst.BooleanOperation) -> ir.Expr:
        kind = type(node.operator)
        left, rights = node.left, [node.right]
        while type(left) is cst.BooleanOperation and type(left.operator) is kind and not left.lpar:
            rights.append(left.right)
            left = left.left
        values = [self.expression(left)]
        start = self.outer_start
        for right in reversed(rights):
            self.take(OPERATORS[kind])
            values.append(self.expression(right))
        return ir.BoolOp(start, self.position, OPERATORS[kind], tuple(values))

    def _comparison(self, node: cst.Comparison) -> ir.Expr:
        left = self.expression(node.left)
        start = self.outer_start
        symbols, comparators = [], []
        for comparison in node.comparisons:
            symbols.append(self.operator(comparison.operator))
            comparators.append(self.expression(comparison.comparator))
        return ir.Compare(start, self.position, left, tuple(symbols), tuple(comparators))

    def _conditional(self, node: cst.IfExp) -> ir.Expr:
        body = self.expression(node.body)
        start = self.outer_start
        self.take("if")
        test = self.expression(node.test)
        self.take("else")
        orelse = self.expression(node.orelse)
        return ir.IfExp(start, self.position, test, body, orelse)

    def _element(self, node: cst.BaseElement) -> ir.Expr:
        return self.expression(node if type(node) is cst.StarredElement else node.value)

    def _tuple(self, node: cst.Tuple) -> ir.Expr:
        if not node.elements:  # its parentheses give it its place
            return ir.Display(0, 0, "tuple", ())
        first = self._element(node.elements[0])
        start = self.outer_start
        items = (first, *[self._element(element) for element in node.elements[1:]])
        if isinstance(node.elements[-1].comma, cst.Comma):
            self.take(",")
        return ir.Display(start, self.position, "tuple", items)

    def _list(self, node: cst.List) -> ir.Expr:
        start = self.take("[")
        items = tuple([self._element(element) for element in node.elements])
        return ir.Display(start, self.take("]") + 1, "list", items)

    def _set(self, node: cst.Set) -> ir.Expr:
        start = self.take("{")
        items = tuple([self._element(element) for element in node.elements])
        return ir.Display(start, self.take("}") + 1, "set", items)

    def _dict(self, node: cst.Dict) -> ir.Expr:
        start = self.take("{")
        keys, values = [], []
        for element in node.elements:
            keys.append(self.expression(element.key) if type(element) is cst.DictElement else None)
            values.append(self.expression(element.value))
        return ir.DictDisplay(start, self.take("}") + 1, tuple(keys), tuple(values))

    def _comprehension(self, node: Any) -> ir.Expr:
        kind, brackets = _COMPREHENSIONS[type(node).__name__]
        start = self.take(brackets[0]) if brackets else self.position
        key = self.optional(getattr(node, "key", None))
        element = self.expression(node.value if kind == "dict" else node.elt)
        clauses = []
        clause = node.for_in
        while clause is not None:
            clauses.append(self._clause(clause))
            clause = clause.inner_for_in
        if brackets:
            self.take(brackets[1])
        # Unpacking, as in `[*row for row in rows]`, gives items that the IR cannot describe.
        if isinstance(element, ir.Starred):
            element = ir.Unmodelled(element.start, element.end, (element.value,))
        elif kind == "dict" and key is None:
            key = ir.Unmodelled(element.start, element.end, ())
            element = ir.Unmodelled(element.start, element.end, (element,))
        return ir.Comprehension(start, self.position, kind, key, element, tuple(clauses))

    def _clause(self, node: cst.CompFor) -> ir.Clause:
        start = self.keyword("for", node.asynchronous)
        target = self.target(node.target)
        self.take("in")
        iterable = self.expression(node.iter)
        conditions = []
        for condition in node.ifs:
            self.take("if")
            conditions.append(self.expression(condition.test))
        return ir.Clause(start, self.position, target, iterable, tuple(conditions))

    def keyword(self, word: str, asynchronous: cst.Asynchronous | None) -> int:
        if asynchronous is None:
            return self.take(word)
        start = self.take("async")
        self.take(word)
        return start

    def _named(self, node: cst.NamedExpr) -> ir.Expr:
        target = self.target(node.target)
        start = self.outer_start
        assert isinstance(target, ir.Name)
        value = self.expression(node.value)
        return ir.NamedExpr(start, self.position, target, value)

    def _yield(self, node: cst.Yield) -> ir.Expr:
        start = self.take("yield")
        self.summary.is_generator = True
        if isinstance(node.value, cst.From):
            self.take("from")
            value: ir.Expr | None = self.expression(node.value.item)
        else:
            value = self.optional(node.value)
        return ir.Yield(start, self.position, value, isinstance(node.value, cst.From))

    def _await(self, node: cst.Await) -> ir.Expr:
        start = self.take("await")
        value = self.expression(node.expression)
        return ir.Unmodelled(start, self.position, (value,))

    def _lambda(self, node: cst.Lambda) -> ir.Expr:
        start = self.take("lambda")
        parameters = self.parameters(node.params)
        self.take(":")
        outer, self.summary = self.summary, Summary()
        value = self.expression(node.body)
        inner, self.summary = self.summary, outer
        body = (ir.Return(value.start, value.end, value),)
        function = ir.FunctionDef(
            start, self.position, "<lambda>", parameters, (), None, *inner.close(outer), body
        )
        return ir.Lambda(start, self.position, function)

    def parameters(self, node: cst.Parameters) -> tuple[ir.Parameter, ...]:
        lowered = [self._parameter(p, "positional") for p in (*node.posonly_params, *node.params)]
        if isinstance(node.star_arg, cst.Param):
            lowered.append(self._parameter(node.star_arg, "star"))
        lowered += [self._parameter(p, "keyword") for p in node.kwonly_params]
        if node.star_kwarg is not None:
            lowered.append(self._parameter(node.star_kwarg, "double_star"))
        return tuple(lowered)

    def _parameter(self, node: cst.Param, kind: ir.ParameterKind) -> ir.Parameter:
        start = self.take(node.name.value)
        annotation = self.annotation(node.annotation)
        end = self.position
        default = self.optional(node.default)
        return ir.Parameter(start, end, identifier(node.name.value), kind, annotation, default)


_BY_NAME: dict[str, Callable[[ExpressionLowering, Any], ir.Expr]] = {
    "Name": ExpressionLowering._name,
    "Attribute": ExpressionLowering._attribute,
    "Integer": ExpressionLowering._integer,
    "Float": ExpressionLowering._float,
    "Imaginary": ExpressionLowering._imaginary,
    "Ellipsis": ExpressionLowering._ellipsis,
    "SimpleString": ExpressionLowering._simple_string,
    "FormattedString": ExpressionLowering._formatted_string,
    "TemplatedString": ExpressionLowering._formatted_string,
    "ConcatenatedString": ExpressionLowering._concatenated_string,
    "Call": ExpressionLowering._call,
    "StarredElement": ExpressionLowering._starred,
    "Subscript": ExpressionLowering._subscript,
    "BinaryOperation": ExpressionLowering._binary,
    "UnaryOperation": ExpressionLowering._unary,
    "BooleanOperation": ExpressionLowering._boolean,
    "Comparison": ExpressionLowering._comparison,
    "IfExp": ExpressionLowering._conditional,
    "Tuple": ExpressionLowering._tuple,
    "List": ExpressionLowering._list,
    "Set": ExpressionLowering._set,
    "Dict": ExpressionLowering._dict,
    "NamedExpr": ExpressionLowering._named,
    "Yield": ExpressionLowering._yield,
    "Await": ExpressionLowering._await,
    "Lambda": ExpressionLowering._lambda,
    **dict.fromkeys(_COMPREHENSIONS, ExpressionLowering._comprehension),
}
# By name, because older releases of libcst lack the newer nodes.
_LOWERINGS = {getattr(cst, name): lower for name, lower in _BY_NAME.items() if hasattr(cst, name)}
