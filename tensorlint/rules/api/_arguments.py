"""The arguments of a call, as they are written."""

from __future__ import annotations

from tensorlint import ir
from tensorlint.events import Applied, Called
from tensorlint.mentions import names_in
from tensorlint.rules._core.review import Review


def keyword(call: ir.Call, name: str) -> ir.Keyword | None:
    return next((given for given in call.keywords if given.name == name), None)


def may_pass(call: ir.Call, name: str, review: Review) -> bool:
    """A `**` may hold the keyword, but hardly in a file that never spells it."""
    unpacks = any(given.name is None for given in call.keywords)
    return keyword(call, name) is not None or (unpacks and name in names_in(*review.source.body))


def method_of_first(event: Applied | Called) -> ir.Attribute | None:
    """The `x.method` of a call whose first argument is that `x`."""
    call = event.site.node
    if not isinstance(call, ir.Call) or not isinstance(call.func, ir.Attribute):
        return None
    written = sum(not isinstance(argument, ir.Starred) for argument in call.args)
    is_bound = written == len(call.args) and len(event.arguments.positional) == written + 1
    return call.func if is_bound and event.name.endswith(f".{call.func.attr}") else None
