"""Every use of a name from torch or torchvision, whether or not its code ever runs."""

from __future__ import annotations

from collections.abc import Iterator

from tensorlint import ir
from tensorlint.events import Context, Referenced
from tensorlint.facts.lineage import Site
from tensorlint.mentions import bound_name

_LIBRARIES = ("torch", "torchvision")
_CONTEXT = Context()
_BLOCKS = ("body", "orelse", "finalbody", "handlers", "cases")
_BLOCK_FIELDS = {
    kind: blocks
    for kind, fields in ir.CHILD_FIELDS.items()
    if not issubclass(kind, ir.Expr | ir.FunctionDef | ir.ClassDef)
    and (blocks := tuple(field for field in fields if field in _BLOCKS))
}

Aliases = dict[str, str]  # from a name in scope to the dotted name that it stands for


def references(source: ir.Source) -> list[Referenced]:
    finder = _Finder(source)
    if "torch" in source.text:
        finder.scope(source.body, {}, ())
    return finder.found


class _Finder:
    def __init__(self, source: ir.Source) -> None:
        self.source = source
        self.found: list[Referenced] = []

    def scope(self, body: ir.Block, outer: Aliases, parameters: tuple[ir.Parameter, ...]) -> None:
        aliases = self._aliases(body, outer, parameters)
        pending: list[ir.Node] = list(body)
        while pending:
            node = pending.pop()
            kind = type(node)
            if kind is ir.Constant:
                continue
            if isinstance(node, ir.Call):
                pending += node.args
                pending += node.keywords
                self._chain(node.func, node, aliases, pending)
            elif kind is ir.Name or kind is ir.Attribute:
                self._chain(node, None, aliases, pending)
            elif isinstance(node, ir.FunctionDef):
                pending += node.decorators
                pending += [p.default for p in node.parameters if p.default is not None]
                imports = self.source.text.find("import ", node.start, node.end) >= 0
                if imports or not aliases.keys().isdisjoint(node.mentions):
                    self.scope(node.body, aliases, node.parameters)
            elif isinstance(node, ir.Comprehension) and _shadows(node, aliases):
                continue
            elif isinstance(node, ir.Assign):  # annotations often never run
                pending += node.targets
                pending += (node.value,) if node.value is not None else ()
            else:
                pending += ir.children(node)

    def _chain(
        self, node: ir.Node, call: ir.Call | None, aliases: Aliases, pending: list[ir.Node]
    ) -> None:
        root, attributes = node, ""
        while isinstance(root, ir.Attribute):
            attributes = f".{root.attr}{attributes}"
            root = root.value
        if not isinstance(root, ir.Name):
            pending.append(root)
        elif root.id in aliases:
            self._note(node, aliases[root.id], attributes, call)

    def _note(self, node: ir.Node, imported: str, rest: str, call: ir.Call | None) -> None:
        site = Site(self.source, node, None)
        self.found.append(Referenced(site, _CONTEXT, imported + rest, imported, call))

    def _aliases(
        self, body: ir.Block, outer: Aliases, parameters: tuple[ir.Parameter, ...]
    ) -> Aliases:
        """A name that the scope also binds to anything else is left out."""
        own: Aliases = {}
        rebound = {parameter.name for parameter in parameters}
        for statement in _statements(body):
            if isinstance(statement, ir.Import | ir.ImportFrom):
                for alias in statement.names:
                    name, full = bound_name(alias), _imported(statement, alias)
                    meaning = (
                        name if isinstance(statement, ir.Import) and not alias.asname else full
                    )
                    if full.partition(".")[0] not in _LIBRARIES:
                        rebound.add(name)
                        continue
                    self._note(alias, "", full.removesuffix(".*"), None)
                    if own.setdefault(name, meaning) != meaning:
                        rebound.add(name)
            elif isinstance(statement, ir.FunctionDef | ir.ClassDef):
                rebound.add(statement.name)
            elif isinstance(statement, ir.For):
                rebound.update(_names(statement.target))
            elif isinstance(statement, ir.With):
                rebound.update(name for item in statement.items for name in _names(item.target))
            elif isinstance(statement, ir.Assign):
                if not isinstance(statement.value, ir.Constant):  # `except ImportError: x = None`
                    for target in statement.targets:
                        rebound.update(_names(target))
        return {name: full for name, full in {**outer, **own}.items() if name not in rebound}


def _imported(statement: ir.Import | ir.ImportFrom, alias: ir.Alias) -> str:
    if isinstance(statement, ir.Import):
        return alias.name
    return f"{'.' * statement.level}{statement.module}.{alias.name}"


def _statements(body: ir.Block) -> list[ir.Node]:
    """All that run in the scope itself, however deeply nested."""
    found: list[ir.Node] = list(body)
    for node in found:
        for field in _BLOCK_FIELDS.get(type(node), ()):
            found += getattr(node, field)
    return found


def _shadows(node: ir.Comprehension, aliases: Aliases) -> bool:
    return any(name in aliases for clause in node.clauses for name in _names(clause.target))


def _names(target: ir.Expr | None) -> Iterator[str]:
    if isinstance(target, ir.Name):
        yield target.id
    elif isinstance(target, ir.Display):
        for item in target.items:
            yield from _names(item)
