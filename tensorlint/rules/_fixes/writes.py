"""Whether a copy can stand in for a view: nothing in the file writes to the memory they part."""

from __future__ import annotations

from collections.abc import Iterable
from typing import NamedTuple

from tensorlint import ir
from tensorlint.rules._core.review import Review
from tensorlint.rules._fixes import vocabulary as words
from tensorlint.rules._fixes.callees import Callee, Callees, Layer, plain_name
from tensorlint.rules._fixes.flow import reads_after
from tensorlint.rules._fixes.scopes import Scopes
from tensorlint.rules._fixes.search import Search
from tensorlint.rules._fixes.tensors import Tensors

_WRITING_KEYWORDS = frozenset({None, "out", "inplace", "copy", "overwrite_input"})
_LOOKING = (
    *(ir.ExprStmt, ir.Compare, ir.FormattedString, ir.Slice),
    *(ir.If, ir.While, ir.Assert),
)
_CONTAINERS = (ir.Display, ir.DictDisplay, ir.Comprehension)
_PURE = words.COMPUTING | words.MEASURING
_PASSING = words.SHARING | words.CONVERTING
_NUMPY_PAIRS = frozenset({"allclose", "array_equal", "isclose", "corrcoef", "save", "savetxt"})


class _Alias(NamedTuple):
    """The claim that the value of this expression is only read."""

    node: ir.Node
    is_boxed: bool = False  # it may be a container, which `+` and `*` do not empty
    is_state: bool = False  # it belongs to an object, so handing it out invites a write


_Premises = Iterable[_Alias] | None


class Writes:
    def __init__(self, review: Review) -> None:
        self._scopes = review.memo(Scopes)
        self._callees = review.memo(Callees)
        self._tensors = review.memo(Tensors)
        self._search = Search(self._premises)

    def allow_copy(self, result: ir.Expr, original: ir.Expr) -> bool:
        """Whether `result` may be a copy of `original`. Callers in other files are not seen."""
        holder = self._holder(original)
        if not self._search.proves(_Alias(result, is_state=isinstance(holder, ir.Attribute))):
            return False
        # A copy also misses what is written to the original while the copy is kept.
        if holder is None or not self._outlives_its_statement(result):
            return True
        uses = self._scopes.uses(holder)
        if isinstance(holder, ir.Name):
            later = reads_after(holder, uses, self._scopes)
        else:
            scope = self._scopes.scope
            later = [read for read in uses.reads if scope[read] is scope[holder]]
        return all(self._search.proves(_Alias(read)) for read in later)

    def _holder(self, node: ir.Expr) -> ir.Name | ir.Attribute | None:
        """The variable or attribute that the expression is a view of."""
        while True:
            if isinstance(node, ir.Call) and getattr(node.func, "attr", "") in _PASSING:
                assert isinstance(node.func, ir.Attribute)
                is_function = node.args and self._callees.library_name(node.func)
                node = node.args[0] if is_function else node.func.value
            elif isinstance(node, ir.Subscript) or (
                isinstance(node, ir.Attribute) and node.attr in words.VIEW_ATTRIBUTES
            ):
                node = node.value
            else:
                return node if isinstance(node, ir.Name | ir.Attribute) else None

    def _outlives_its_statement(self, node: ir.Node) -> bool:
        is_boxed = False
        for outer in self._scopes.around(node):
            if isinstance(outer, ir.Stmt):
                break
            if self._premises(_Alias(node, is_boxed=is_boxed)) == []:
                return False
            is_boxed = is_boxed or isinstance(outer, _CONTAINERS)
            node = outer
        return not isinstance(outer, ir.ExprStmt)

    def _premises(self, alias: _Alias) -> _Premises:
        """The expressions that get this value next."""
        scopes, node = self._scopes, alias.node
        user = scopes.parent[node]
        if user is None or node in scopes.targets:
            return None
        passed = [alias._replace(node=user)]
        if isinstance(user, ir.Subscript):
            return passed if node is user.value else []
        if isinstance(user, ir.Attribute):
            return self._member(user, alias)
        if isinstance(user, ir.Call | ir.Keyword):
            return self._argument(user, alias)
        if isinstance(user, ir.BinOp):
            return passed if alias.is_boxed else []
        if isinstance(user, ir.AugAssign):
            return None if alias.is_boxed else []
        if isinstance(user, ir.UnaryOp):
            return passed if user.op == "+" else []
        if isinstance(user, ir.IfExp | ir.BoolOp):
            return [] if node is getattr(user, "test", None) else passed
        if isinstance(user, _CONTAINERS):
            return [alias._replace(node=user, is_boxed=True)]
        if isinstance(user, ir.Assign):
            return self._bound(user.targets, alias)
        if isinstance(user, ir.For | ir.Clause):
            return self._bound([user.target], alias) if node is user.iterable else []
        if isinstance(user, ir.Return):
            function = scopes.scope[user]
            if not isinstance(function, ir.FunctionDef) or alias.is_state:
                return None
            calls = self._callees.calls_of(function)
            return None if calls is None else [alias._replace(node=call) for call in calls]
        return [] if isinstance(user, _LOOKING) else None

    def _bound(self, targets: Iterable[ir.Node], alias: _Alias) -> _Premises:
        scopes = self._scopes
        found: list[_Alias] = []
        pending = list(targets)
        for target in pending:
            if isinstance(target, ir.Display):
                pending += target.items
                continue
            if not isinstance(target, ir.Name | ir.Parameter):
                return None  # stored in an object, where anything may reach it
            name = target.id if isinstance(target, ir.Name) else target.name
            uses = scopes.variable(name, scopes.scope[target])
            if isinstance(uses.scope, ir.ClassDef):
                return None
            found += (alias._replace(node=read) for read in reads_after(target, uses, scopes))
        return found

    def _member(self, member: ir.Attribute, alias: _Alias) -> _Premises:
        call = self._scopes.parent[member]
        if member in self._scopes.targets:
            return None
        if not isinstance(call, ir.Call) or call.func is not member:
            if member.attr in words.VIEW_ATTRIBUTES:
                return [alias._replace(node=member)]
            return [] if member.attr in words.METADATA else None
        if alias.is_boxed and member.attr == "append":
            return []
        return _through(member.attr, call, alias)

    def _argument(self, user: ir.Call | ir.Keyword, alias: _Alias) -> _Premises:
        call, argument = (
            (user, alias.node) if isinstance(user, ir.Call) else (self._scopes.parent[user], user)
        )
        if not isinstance(call, ir.Call) or argument is call.func:
            return None
        found: list[_Alias] = []
        for callee in self._callees.of(call.func):
            premises = self._given_to(callee, call, argument, alias)
            if premises is None:
                return None
            found += premises
        return found

    def _given_to(
        self, callee: Callee, call: ir.Call, argument: ir.Node, alias: _Alias
    ) -> _Premises:
        passed = [alias._replace(node=call)]
        if isinstance(callee, ir.FunctionDef):
            parameter = self._callees.parameter_for(callee, call, argument)
            inside = self._bound([parameter], alias) if parameter else None
            return None if inside is None else [*inside, *passed]
        if (name := plain_name(callee)) is not None:
            if _may_work_in_place(name, callee, call):
                return None
            if name in words.SHARING_LAYERS:
                return passed
            return [] if name in words.COMPUTING_LAYERS else None
        if not isinstance(callee, str):
            return self._given_to_method(call, alias)
        package, _, name = callee.rpartition(".")
        if package == "builtins" and name in words.PASSING_BUILTINS:
            return [alias._replace(node=call, is_boxed=True)]
        if package == "builtins":
            return [] if name in words.READING_BUILTINS else None
        if callee.startswith(words.READING_PACKAGES):
            return []
        # NumPy takes `out` by position too.
        is_input = argument in call.args[:1] or name in _NUMPY_PAIRS
        is_known = package == "torch" or (package == "numpy" and is_input)
        return _through(name, call, alias) if is_known else None

    def _given_to_method(self, call: ir.Call, alias: _Alias) -> _Premises:
        """`weights.matmul(x)` or `parts.append(x)`, where it is sure what the receiver is."""
        method, scopes = call.func, self._scopes
        if not isinstance(method, ir.Attribute):
            return None
        if method.attr == "append" and isinstance(method.value, ir.Name):
            uses = scopes.uses(method.value)
            made = (scopes.assigned(binding) for binding in uses.bindings)
            if uses.bindings and all(self._is_own_list(value) for value in made):
                return [alias._replace(node=read, is_boxed=True) for read in uses.reads]
        return _through(method.attr, call, alias) if self._tensors.prove(method.value) else None

    def _is_own_list(self, value: ir.Expr | None) -> bool:
        statement = self._scopes.parent[value] if isinstance(value, ir.Display) else None
        return isinstance(statement, ir.Assign) and len(statement.targets) == 1


def _through(name: str, call: ir.Call, alias: _Alias) -> _Premises:
    if any(keyword.name in _WRITING_KEYWORDS for keyword in call.keywords):
        return None
    return [] if name in _PURE else [alias._replace(node=call)] if name in _PASSING else None


def _may_work_in_place(name: str, callee: Callee, call: ir.Call) -> bool:
    position = words.INPLACE_POSITION.get(name)
    if isinstance(callee, Layer):
        call = callee.made
    elif position is not None:
        position += 2 if "dropout" in name else 1  # after the input, and after `training`
    flags = [keyword.value for keyword in call.keywords if keyword.name in (None, "inplace", "out")]
    if position is not None:
        flags += (a for i, a in enumerate(call.args) if i >= position or isinstance(a, ir.Starred))
    return not all(isinstance(flag, ir.Constant) and not flag.value for flag in flags)
