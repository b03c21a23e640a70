"""Where each variable and attribute of a file is bound and read."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field

from tensorlint import ir
from tensorlint.rules._core.review import Review

Scope = ir.FunctionDef | ir.ClassDef | ir.Comprehension | None  # None: the module


@dataclass(slots=True, eq=False)
class Uses:
    """The lists are in the order of the text."""

    bindings: list[ir.Node] = field(default_factory=list)  # targets, parameters, imports, `def`s
    reads: list[ir.Expr] = field(default_factory=list)
    scope: Scope = None
    # Those of a variable that lie in inner scopes, which may run at any time.
    bindings_elsewhere: list[ir.Node] = field(default_factory=list)
    reads_elsewhere: list[ir.Expr] = field(default_factory=list)


class Scopes:
    def __init__(self, review: Review) -> None:
        self.parent: dict[ir.Node, ir.Node | None] = {}
        self.scope: dict[ir.Node, Scope] = {}  # where the node is evaluated
        self.targets: set[ir.Node] = set()  # assigned to, or deleted
        self.attributes: dict[str, Uses] = defaultdict(Uses)  # of any object; members of classes
        self.calls: list[ir.Call] = []
        self._declared: dict[tuple[Scope, str], str] = {}  # "local", "global" or "nonlocal"
        self._variables: dict[tuple[Scope, str], Uses] = {}

        self._walk(review.source.body)
        nodes = sorted(self.parent, key=lambda node: node.start)
        bound = [(node, name) for node in nodes for name in self._names_bound(node)]
        for node, name in bound:
            self._declared.setdefault((self.scope[node], name), "local")
        for node, name in bound:
            self.variable(name, self.scope[node]).bindings.append(node)
            if isinstance(self.scope[node], ir.ClassDef):
                self.attributes[name].bindings.append(node)
        for node in nodes:
            if isinstance(node, ir.Call):
                self.calls.append(node)
            elif isinstance(node, ir.Attribute) and node in self.targets:
                self.attributes[node.attr].bindings.append(node)
            if isinstance(node, ir.Name | ir.Attribute) and self._is_read(node):
                self.uses(node).reads.append(node)
        for uses in self._variables.values():
            uses.bindings_elsewhere = [n for n in uses.bindings if self.scope[n] is not uses.scope]
            uses.reads_elsewhere = [n for n in uses.reads if self.scope[n] is not uses.scope]

    def variable(self, name: str, scope: Scope) -> Uses:
        """What `name` means in `scope`. A builtin has no bindings."""
        owner = scope
        while owner is not None:
            is_hidden = owner is not scope and isinstance(owner, ir.ClassDef)
            declared = None if is_hidden else self._declared.get((owner, name))
            if declared == "local":
                break
            owner = None if declared == "global" else self.scope[owner]
        if (owner, name) not in self._variables:
            self._variables[owner, name] = Uses(scope=owner)
        return self._variables[owner, name]

    def uses(self, node: ir.Name | ir.Attribute | ir.FunctionDef | ir.ClassDef) -> Uses:
        if isinstance(node, ir.Attribute):
            return self.attributes[node.attr]
        if isinstance(node, ir.Name):
            return self.variable(node.id, self.scope[node])
        if isinstance(self.scope[node], ir.ClassDef):
            return self.attributes[node.name]
        return self.variable(node.name, self.scope[node])

    def can_rebind(self, name: ir.Name) -> bool:
        """Whether an assignment here reaches the same variable, and does not make a new one."""
        return self.scope[name] is None or (self.scope[name], name.id) in self._declared

    def around(self, node: ir.Node) -> Iterator[ir.Node]:
        """The nodes that hold this one, innermost first."""
        outer = self.parent[node]
        while outer is not None:
            yield outer
            outer = self.parent[outer]

    def assigned(self, binding: ir.Node) -> ir.Expr | None:
        """The `value` of a plain `target = value`."""
        statement = self.parent[binding]
        return statement.value if isinstance(statement, ir.Assign | ir.NamedExpr) else None

    def suite(self, statement: ir.Node) -> tuple[int, int]:
        """Where the block that holds the statement starts and ends."""
        outer = self.parent[statement]
        for name in ("body", "orelse", "finalbody"):
            block = getattr(outer, name, ())
            if block and block[0].start <= statement.start <= block[-1].start:
                return block[0].start, block[-1].end
        return 0, 1 << 60

    def _walk(self, body: ir.Block) -> None:
        pending: list[tuple[ir.Node, ir.Node | None, Scope]] = [(node, None, None) for node in body]
        while pending:
            node, parent, scope = pending.pop()
            self.parent[node], self.scope[node] = parent, scope
            if isinstance(node, ir.OuterNames) and scope is not None:
                self._declared.update({(scope, name): node.kind for name in node.names})
            self.targets.update(self._targets_of(node))
            for child in ir.children(node):
                pending.append((child, node, self._scope_of(child, node, scope)))

    def _targets_of(self, node: ir.Node) -> tuple[ir.Node, ...]:
        if isinstance(node, ir.Assign | ir.Delete):
            return node.targets
        if isinstance(node, ir.AugAssign | ir.For | ir.Clause | ir.WithItem | ir.NamedExpr):
            return (node.target,) if node.target else ()
        is_unpacking = isinstance(node, ir.Display | ir.Starred) and node in self.targets
        return tuple(ir.children(node)) if is_unpacking else ()

    def _scope_of(self, child: ir.Node, node: ir.Node, scope: Scope) -> Scope:
        if isinstance(node, ir.FunctionDef | ir.ClassDef):
            return node if isinstance(child, ir.Stmt | ir.Parameter) else scope
        if isinstance(node, ir.Comprehension):
            return node
        if isinstance(node, ir.Parameter) and scope is not None:  # a default or an annotation
            return self.scope[scope]
        if isinstance(scope, ir.Comprehension) and child is scope.clauses[0].iterable:
            return self.scope[scope]
        if isinstance(node, ir.NamedExpr) and child is node.target:
            while isinstance(scope, ir.Comprehension):
                scope = self.scope[scope]
        return scope

    def _names_bound(self, node: ir.Node) -> tuple[str, ...]:
        if isinstance(node, ir.Name):
            return (node.id,) if node in self.targets else ()
        if isinstance(node, ir.Parameter | ir.FunctionDef | ir.ClassDef | ir.Handler):
            return (node.name,) if node.name else ()
        if isinstance(node, ir.Alias):
            return (node.asname or node.name.partition(".")[0],)
        return node.captures if isinstance(node, ir.Case) else ()

    def _is_read(self, node: ir.Node) -> bool:
        return node not in self.targets or isinstance(self.parent[node], ir.AugAssign)
