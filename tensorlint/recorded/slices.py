"""A digest for each expression of a file, from the code that makes its value and from no other.

A variable stands for what was assigned to it, so names, lines, layout and later uses have no say.
Stored records hold these digests: a change to how they are made needs a new format version.
"""

from __future__ import annotations

import hashlib
from collections import defaultdict
from functools import lru_cache
from typing import NamedTuple

from tensorlint import conventions, ir
from tensorlint.mentions import bound_name, dotted_name, last_name

_MUTATORS = frozenset(
    {"to", "cuda", "cpu", "half", "float", "double", "bfloat16", "append", "extend", "update"}
    | {"insert", "fit", "set_format", "set_transform", "load_state_dict", "seek"}
)
# They change how many samples come, and when, but not what they are.
_LOADING = frozenset({"batch_size", "shuffle", "num_workers", "drop_last", "pin_memory", "desc"})


class Slice(NamedTuple):
    digest: str
    needs: frozenset[str] = frozenset()  # names at the top level, `Class.member`s and `--option`s


class Imported(NamedTuple):
    module: str
    level: int
    member: str = ""


def digest_of(*parts: object) -> str:
    return hashlib.blake2b(ascii(parts).encode(), digest_size=6).hexdigest()


def _made(label: object, *parts: Slice) -> Slice:
    needs = frozenset[str]().union(*(part.needs for part in parts))
    return Slice(digest_of(label, *(part.digest for part in parts)), needs)


class Slices:
    def __init__(self) -> None:
        self.values: dict[ir.Node, Slice] = {}  # a loop stands for its items
        self.models: dict[ir.Node, Slice] = {}  # of calls, without the data that they are given
        self.scopes: dict[ir.Node, str] = {}
        self.definitions: dict[str, list[Slice]] = defaultdict(list)  # by the names in `needs`
        self.bases: dict[str, list[str]] = {}
        self.imports: dict[str, Imported] = {}
        self.stars: list[Imported] = []


@lru_cache(maxsize=128)
def slices_of(body: ir.Block) -> Slices:
    slices = Slices()
    _Scope(slices, "", {}).run(body)
    return slices


class _Scope:
    def __init__(
        self, file: Slices, name: str, variables: dict[str, Slice], owner: str = ""
    ) -> None:
        self._file = file
        self._name = name
        self._variables = variables  # `self.x` too
        self._owner = owner  # the class of `self`

    def run(self, block: ir.Block) -> Slice:
        return _made("block", *map(self._statement, block))

    def _statement(self, node: ir.Node) -> Slice:
        if isinstance(node, ir.Assign):
            return self._assignment(node)
        if isinstance(node, ir.AugAssign):
            made = _made(node.op, self._value(node.target), self._value(node.value))
            return self._bind(node.target, made)
        if isinstance(node, ir.ExprStmt):
            return self._effect(node.value)
        if isinstance(node, ir.FunctionDef | ir.ClassDef):
            made = self._function(node) if isinstance(node, ir.FunctionDef) else self._class(node)
            if self._name:
                self._variables[node.name] = made
            else:
                self._file.definitions[node.name].append(made)
            return made
        if isinstance(node, ir.Import | ir.ImportFrom):
            self._import(node)
            return _made("import")
        if isinstance(node, ir.With):
            managers = (self._bind(item.target, self._value(item.context)) for item in node.items)
            return _made("with", *managers, self.run(node.body))
        if isinstance(node, ir.For):
            return _made("for", self._loop(node), self._either(node.body, node.orelse))
        if isinstance(node, ir.If | ir.While):
            return _made("if", self._value(node.test), self._either(node.body, node.orelse))
        if isinstance(node, ir.Try):
            arms = self._either((*node.body, *node.orelse), *(each.body for each in node.handlers))
            return _made("try", arms, self.run(node.finalbody))
        if isinstance(node, ir.Match):
            subject = self._value(node.subject)
            return _made("match", subject, self._either((), *(case.body for case in node.cases)))
        return self._parts(node)

    def _either(self, *arms: ir.Block) -> Slice:
        before, ends, made = self._variables, [], []
        for arm in arms:
            self._variables = before.copy()
            made.append(self.run(arm))
            ends.append(self._variables)
        self._variables = {}
        for name in {name for end in ends for name in end}:
            options = sorted({end[name] for end in ends if name in end})
            self._variables[name] = _made("either", *options) if options[1:] else options[0]
        return _made("arms", *made)

    def _assignment(self, node: ir.Assign) -> Slice:
        if node.value is None:
            return _made("declared")
        made, first = self._value(node.value), node.targets[0]
        is_prepared = isinstance(node.value, ir.Call) and last_name(node.value.func) == "prepare"
        sources = getattr(node.value, "args" if is_prepared else "items", ())
        if isinstance(first, ir.Display) and len(first.items) == len(sources):
            for target, value in zip(first.items, [*map(self._value, sources)], strict=True):
                self._bind(target, _made("prepared", value) if is_prepared else value)
            return made
        return _made("=", *(self._bind(target, made) for target in node.targets))

    def _bind(self, target: ir.Expr | None, made: Slice, *, is_assigned: bool = True) -> Slice:
        name = dotted_name(target)
        root, _, member = name.partition(".")
        if root in self._file.imports and root not in self._variables and not is_assigned:
            return made  # a library's setting or function: `lib.fit(...)` does not change `lib`
        if isinstance(target, ir.Display):
            for index, item in enumerate(target.items):
                self._bind(item, _made(index, made))
        elif isinstance(target, ir.Starred):
            self._bind(target.value, _made("*", made))
        elif name and (not member or (root == "self" and "." not in member)):
            self._variables[name] = made
            if member or not self._name:
                self._file.definitions[f"{self._owner}.{member}" if member else name].append(made)
        elif isinstance(target, ir.Attribute | ir.Subscript):  # a part of something is replaced
            return self._bind(
                target.value, _made("set", self._value(target), made), is_assigned=False
            )
        return made

    def _effect(self, node: ir.Expr) -> Slice:
        made = self._value(node)
        if isinstance(node, ir.Call) and isinstance(method := node.func, ir.Attribute):
            if method.attr == "add_argument":
                for flag in (getattr(each, "value", None) for each in node.args):
                    option = str(flag).lstrip("-").replace("-", "_")
                    self._file.definitions[f"--{option}"].append(made)
            is_in_place = method.attr.endswith("_") and not method.attr.endswith("__")
            if (
                is_in_place
                or method.attr in _MUTATORS
                or "inplace" in (k.name for k in node.keywords)
            ):
                self._bind(method.value, made, is_assigned=False)
        return made

    def _loop(self, node: ir.For | ir.Clause) -> Slice:
        iterable, counters = unwrapped(node.iterable)
        item, target = self._noted(node, _made("each", self._value(iterable))), node.target
        for _ in range(counters):
            if not isinstance(target, ir.Display) or len(target.items) != 2:
                return self._bind(target, _made("counted", item))
            self._bind(target.items[0], _made("count"))
            target = target.items[1]
        return self._bind(target, item)

    def _function(self, node: ir.FunctionDef, owner: str = "") -> Slice:
        name = ".".join(filter(None, (owner or self._name, node.name)))
        # A closure sees the variables around it; the top level's may be assigned at any time.
        around = self._variables.copy() if self._name else {}
        inner = _Scope(self._file, name, around, owner or self._owner)
        for index, parameter in enumerate(node.parameters):
            around[parameter.name] = inner._noted(parameter, _made((name, index)))
        defaults = (each.default for each in node.parameters if each.default is not None)
        return _made("def", *map(self._value, (*node.decorators, *defaults)), inner.run(node.body))

    def _class(self, node: ir.ClassDef) -> Slice:
        self._file.bases[node.name] = [*filter(None, map(dotted_name, node.bases))]
        inner, members = _Scope(self._file, node.name, {}), []
        for statement in node.body:
            if isinstance(statement, ir.FunctionDef):
                names, made = [statement.name], self._function(statement, node.name)
            else:
                names = [*map(last_name, getattr(statement, "targets", ()))]
                made = inner._statement(statement)
            members.append(made)
            for name in names:
                self._file.definitions[f"{node.name}.{name}"].append(made)
        return _made("class", *map(self._value, node.bases), *members)

    def _import(self, node: ir.Import | ir.ImportFrom) -> None:
        for alias in node.names:
            name = bound_name(alias)
            if isinstance(node, ir.Import):
                self._file.imports[name] = Imported(alias.name if alias.asname else name, 0)
            elif name == "*":
                self._file.stars.append(Imported(node.module, node.level))
            else:
                self._file.imports[name] = Imported(node.module, node.level, alias.name)

    def _value(self, node: ir.Node) -> Slice:
        if isinstance(node, ir.Name):
            if conventions.OPTIONS.fits(node.id) and node.id not in self._file.imports:
                return _made("settings")  # or a new learning rate would expire everything
            return self._variables.get(node.id) or _named(node.id)
        if isinstance(node, ir.Attribute):
            return self._noted(node, self._attribute(node))
        if isinstance(node, ir.Call):
            made = self._noted(node, self._call(node))
            is_bar = last_name(node.func) == "tqdm" and node.args
            return self._value(node.args[0]) if is_bar else made
        if isinstance(node, ir.Subscript):
            return self._noted(node, self._parts(node))
        if isinstance(node, ir.Lambda):
            return self._function(node.function)
        if isinstance(node, ir.NamedExpr):
            return self._bind(node.target, self._value(node.value))
        if isinstance(node, ir.Comprehension):
            inner = _Scope(
                self._file, self._name or "<module>", self._variables.copy(), self._owner
            )
            loops = [
                _made("for", inner._loop(c), *map(inner._value, c.conditions)) for c in node.clauses
            ]
            return _made(
                node.kind, *loops, *map(inner._value, filter(None, (node.key, node.element)))
            )
        return self._parts(node)

    def _attribute(self, node: ir.Attribute) -> Slice:
        name = dotted_name(node)
        root, _, member = name.partition(".")
        if root == "self" and member == node.attr and self._owner:
            return self._variables.get(name) or _named(f"{self._owner}.{member}")
        holder = self._value(node.value)
        if holder == _made("settings"):
            return _named(f"--{node.attr}")
        if name and root not in self._variables and root != "self":
            return _named(name)
        return _made(node.attr, holder)

    def _call(self, node: ir.Call) -> Slice:
        callee = self._value(node.func)
        given = {str(index): argument for index, argument in enumerate(node.args)}
        given.update((each.name or f"**{at}", each.value) for at, each in enumerate(node.keywords))
        values = {key: self._value(value) for key, value in sorted(given.items())}
        kept = [key for key in values if key not in _LOADING]
        literals = (values[key] for key in kept if isinstance(given[key], ir.Constant))
        self._file.models[node] = _made(("model", kept), callee, *literals)
        return _made(kept, callee, *(values[key] for key in kept))

    def _parts(self, node: ir.Node) -> Slice:
        words = [getattr(node, word, None) for word in ("op", "ops", "kind", "prefix", "suffixes")]
        if isinstance(node, ir.Constant):
            words = [node.value]
        elif isinstance(node, ir.Slice):
            words = [part is None for part in (node.lower, node.upper, node.step)]
        return _made((type(node).__name__, *words), *map(self._value, ir.children(node)))

    def _noted(self, node: ir.Node, made: Slice) -> Slice:
        self._file.values[node], self._file.scopes[node] = made, self._name
        return made


def _named(name: str) -> Slice:
    return Slice(digest_of(name), frozenset({name}))


def unwrapped(iterable: ir.Expr) -> tuple[ir.Expr, int]:
    """What a loop's items come from, and how many `enumerate`s lie between: they make nothing."""
    counters = 0
    while isinstance(iterable, ir.Call) and iterable.args:
        name = last_name(iterable.func)
        if name not in ("enumerate", "tqdm"):
            break
        iterable, counters = iterable.args[0], counters + (name == "enumerate")
    return iterable, counters


def spelled(node: ir.Node) -> str:
    """An entry's name, from names alone: a string in the code may be a path."""
    if isinstance(node, ir.Parameter):
        return node.name
    if isinstance(node, ir.For | ir.Clause):
        return spelled(unwrapped(node.iterable)[0])
    if isinstance(node, ir.Subscript):
        return f"{spelled(node.value)}[...]"
    named = node.func if isinstance(node, ir.Call) else node
    return dotted_name(named) or last_name(named) or "..."
