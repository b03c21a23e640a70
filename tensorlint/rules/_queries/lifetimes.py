"""What an object keeps from one call of a method to the next."""

from __future__ import annotations

from tensorlint import ir
from tensorlint.events import Backward, Context, Returned
from tensorlint.facts.losses import is_loss_op
from tensorlint.facts.objects import Function
from tensorlint.mentions import calls_in, file_names, last_name, targets_in
from tensorlint.rules._core.review import Review, origins_in
from tensorlint.rules._queries.gradients import named_losses

_EMPTYING = frozenset({"clear", "pop", "popleft", "detach_", "zero_"})


def own_attribute(node: ir.Node, context: Context) -> ir.Attribute | None:
    """The `self.history` of `self.history["loss"]`, in a method."""
    method = context.function
    if method is None or method.owner is None or not method.node.parameters:
        return None
    while isinstance(node, ir.Subscript):
        node = node.value
    if isinstance(node, ir.Attribute) and isinstance(node.value, ir.Name):
        return node if node.value.id == method.node.parameters[0].name else None
    return None


def is_reset(attribute: ir.Attribute, *code: ir.Node) -> bool:
    """Whether the code, outside `__init__` and this very place, rebinds or empties it."""
    methods = (node for root in code for node in ir.walk(root) if isinstance(node, ir.FunctionDef))
    setups = [method for method in methods if method.name == "__init__"]
    calls = (call.func for call in calls_in(*code) if last_name(call.func) in _EMPTYING)
    for place in (*targets_in(*code), *(getattr(func, "value", func) for func in calls)):
        while isinstance(place, ir.Subscript):
            place = place.value
        if isinstance(place, ir.Attribute) and place.attr == attribute.attr:
            is_setup = any(setup.start <= place.start < setup.end for setup in setups)
            if place is not attribute and not is_setup:
                return True
    return False


def buffer_names(review: Review) -> set[object]:
    """Those that the file registers."""
    if "register_buffer" not in file_names(review.source):
        return set()
    calls = (c for c in calls_in(*review.source.body) if last_name(c.func) == "register_buffer")
    return {getattr(name, "value", None) for call in calls for name in call.args[:1]}


def is_set_up_only(attribute: ir.Attribute, review: Review) -> bool:
    """Whether the file makes it and never resets it. A base class may reset what that one made."""
    stored = (target for target in targets_in(*review.source.body) if target is not attribute)
    is_made = attribute.attr in (*review.memo(buffer_names), *map(last_name, stored))
    return is_made and not is_reset(attribute, *review.source.body)


def training_steps(review: Review) -> set[Function]:
    """The methods with no caller in sight that backpropagate a loss, or return one."""
    losses = review.memo(named_losses)
    returning = (
        event
        for event in review.of(Returned)
        if any(each in losses or is_loss_op(each.op) for each in origins_in(event.value))
    )
    entries = {event.context.entry for event in review.of(Backward)}
    entries.update(event.context.entry for event in returning)
    return {entry for entry in entries if entry is not None and entry.owner is not None}
