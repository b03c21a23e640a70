"""The fixes that need a proof, and the checks that every fix passes before it is offered."""

from __future__ import annotations

import re

from tensorlint import ir
from tensorlint.events import Applied, Failed
from tensorlint.facts.lineage import Site
from tensorlint.facts.tensor import Kind, Tensor
from tensorlint.facts.values import Seq
from tensorlint.rules._core.edits import (
    add_method,
    dotted_text,
    holder_node,
    operand_node,
    rename_method,
)
from tensorlint.rules._core.report import Remedy, Splice
from tensorlint.rules._core.review import Review
from tensorlint.rules._fixes.expected_errors import ExpectedErrors
from tensorlint.rules._fixes.scopes import Scopes
from tensorlint.rules._fixes.tensors import Tensors
from tensorlint.rules._fixes.writes import Writes

_SAME_VALUES = (".detach()", ".cpu()", ".detach().cpu()")
_NEEDS_NEW_F_STRINGS = re.compile(r"""['"\\#\r\n]""")  # a syntax error in a field before 3.12
_PRINTS_ITS_TEXT = re.compile(r"[\s)]*=")  # f"{x.numpy()=}"


def vetted(remedy: Remedy | None, site: Site, review: Review) -> Remedy | None:
    """The fix as it may be offered: as it is, as an unsafe one, or not at all."""
    if remedy is None or remedy.source is not review.source or _takes_too_much(remedy):
        return None
    scopes, errors = review.memo(Scopes), review.memo(ExpectedErrors)
    if site.node not in scopes.parent:  # the fault shows in another file than the fix goes to
        return remedy._replace(is_safe=False)
    if errors.is_asserted(site.node):
        return None
    is_safe = remedy.is_safe and not errors.may_be_caught(site.node)
    for node in (site.node, *scopes.around(site.node)):
        if isinstance(scopes.parent[node], ir.FormattedString):
            if any(_NEEDS_NEW_F_STRINGS.search(splice.content) for splice in remedy.splices):
                return None
            is_safe = is_safe and not _PRINTS_ITS_TEXT.match(remedy.source.text, node.end)
    return remedy._replace(is_safe=is_safe)


def view_as_reshape(site: Site, method: str, review: Review) -> Remedy | None:
    """Where `view` works, `reshape` gives the same view. Elsewhere it gives a copy."""
    call = site.node
    if site.source is not review.source or not isinstance(call, ir.Call) or call.keywords:
        return None
    splice = rename_method(call, method)
    if splice is None or not isinstance(call.func, ir.Attribute):
        return None
    if not call.func.attr.startswith("view") or _is_written_at_once(call, review.memo(Scopes)):
        return None
    is_safe = review.memo(Writes).allow_copy(call, call.func.value)
    return Remedy(site.source, f"use `{method}`", (splice,), is_safe)


def before_numpy(
    event: Applied | Failed, tensor: Tensor, call: str, review: Review
) -> Remedy | None:
    """Call a method on the tensor that goes to NumPy, or on each tensor of a flat list."""
    site = event.site
    if site.source is not review.source:
        return None
    node = operand_node(event, tensor)
    if node is not None:
        is_safe = call in _SAME_VALUES and review.memo(Tensors).prove(node)
        if is_safe and ".cpu()" in call:  # from a GPU it is a copy
            is_safe = review.memo(Writes).allow_copy(node, node)
        return add_method(site, node, call, is_safe=is_safe)
    node, holder = holder_node(event, tensor) or (None, None)
    if not isinstance(holder, Seq):
        return None
    items = holder.items if holder.items is not None else (holder.element,)
    if not all(isinstance(item, Tensor) and item.kind is Kind.TORCH for item in items):
        return None
    if isinstance(node, ir.Comprehension) and node.kind == "list":
        return add_method(site, node.element, call)
    if not isinstance(node, ir.Name | ir.Attribute | ir.Subscript | ir.Call | ir.Display):
        return None
    splices = (
        Splice(node.start, node.start, f"[t{call} for t in "),
        Splice(node.end, node.end, "]"),
    )
    return Remedy(site.source, f"add `{call}` to each tensor", splices)


def assign_result(site: Site, operand: ir.Expr, review: Review) -> Remedy | None:
    """`x = x.float()` for `x.float()`, where `x` can be assigned to."""
    name = dotted_text(site.source, operand)
    if name is None or site.source is not review.source:
        return None
    scopes = review.memo(Scopes)
    statement = scopes.parent[site.node]
    if isinstance(operand, ir.Attribute):
        # Only what the file assigns, and no class defines, is surely no property.
        bindings = scopes.uses(operand).bindings
        is_assignable = bool(bindings) and all(isinstance(b, ir.Attribute) for b in bindings)
    else:
        is_assignable = isinstance(operand, ir.Name) and scopes.can_rebind(operand)
    if not is_assignable or not isinstance(statement, ir.ExprStmt):
        return None
    splice = Splice(statement.start, statement.start, f"{name} = ")
    return Remedy(site.source, "assign the result", (splice,))


def _takes_too_much(remedy: Remedy) -> bool:
    """Whether it drops a comment, or half of a pair of parentheses, as in `(x.long)()`."""
    removed = "".join(remedy.source.text[start:end] for start, end, _ in remedy.splices)
    added = "".join(splice.content for splice in remedy.splices)
    if removed.count("#") > added.count("#"):
        return True
    return removed.count("(") - removed.count(")") != added.count("(") - added.count(")")


def _is_written_at_once(view: ir.Node, scopes: Scopes) -> bool:
    """As in `x.view(-1)[0] = 1` and `x.view(-1).zero_()`, which a copy would make pointless."""
    for user in scopes.around(view):
        if not isinstance(user, ir.Attribute | ir.Subscript) or user.value is not view:
            break
        if user in scopes.targets or getattr(user, "attr", "").endswith("_"):
            return getattr(user, "attr", "") != "requires_grad_"
        view = user
    return False
