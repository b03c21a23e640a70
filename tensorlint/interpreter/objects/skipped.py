"""Calls of the user's functions that are not followed: what they may change, and what they give."""

from __future__ import annotations

from collections.abc import Hashable

from tensorlint.events import Called, Gap, Skipped
from tensorlint.facts.arguments import Arguments
from tensorlint.facts.evidence import Basis, Evidence
from tensorlint.facts.lineage import Site
from tensorlint.facts.objects import INITIALISED, Function, Instance
from tensorlint.facts.options import absent_of
from tensorlint.facts.tensor import Assumed, Tensor
from tensorlint.facts.values import TRUE, Dict, Unknown, Value
from tensorlint.interpreter import hints, news
from tensorlint.interpreter.objects import unknown_code
from tensorlint.interpreter.state import State
from tensorlint.library import training_state, weights
from tensorlint.library.configuration import mappings
from tensorlint.library.rows import unknown_result
from tensorlint.library.summaries import summarised_result

_AS_BEFORE = Evidence(Basis.UNSEEN_CODE, "this call does what an earlier one like it did")


def remember_shape(vm: State, function: Function, arguments: Arguments, result: Value) -> None:
    if isinstance(result, Tensor) and result.rank is not None:
        if any(tensor.shape == result.shape for tensor in news.tensors_in(arguments)[:1]):
            vm.kept_shapes[_likeness(vm, function, arguments)] = result


def as_before(vm: State, function: Function, arguments: Arguments, result: Value) -> Value:
    """A block that has kept a shape keeps it again, however deep its stack."""
    earlier = vm.kept_shapes.get(_likeness(vm, function, arguments)) if vm.kept_shapes else None
    if earlier is None or result.origin is None:
        return result
    doubt = _AS_BEFORE.at(result.origin.site).of(Assumed.SHAPE | Assumed.DTYPE | Assumed.GRAD)
    facts = earlier.kind, earlier.dtype, earlier.device, earlier.grad, earlier.shape
    again = Tensor(*facts, assumed=earlier.assumed | doubt)
    again.origin = result.origin
    return again


def _likeness(vm: State, function: Function, arguments: Arguments) -> Hashable:
    given = news.facts_given(arguments, vm.modes), news.settings_given(arguments.values())
    return function.node, *given, *arguments.keywords


def skip(vm: State, function: Function, arguments: Arguments, site: Site, gap: Gap) -> Value:
    """The names that the function uses say what it may have changed."""
    node, values = function.node, arguments.values()
    touched = {*node.mentions, *node.stored_attributes}
    moves = not touched.isdisjoint(("requires_grad", "requires_grad_", "cuda", "half", "double"))
    mutates = not touched.isdisjoint(("append", "extend", "update", "pop", "insert", "setdefault"))
    builds_plain_object = node.name == "__init__" and not any(
        getattr(value, "is_module", True) for value in values[:1]
    )
    for index, value in enumerate(values):
        is_self = index == 0 and function.owner is not None
        if isinstance(value, Instance):
            for name in node.stored_attributes if is_self else ():
                vm.heap.store(
                    value, name, Unknown("set by a call that was not followed", name=name)
                )
            if is_self and node.name == "__init__":
                vm.heap.store(value, INITIALISED, TRUE)
            elif moves or (not is_self and "to" in touched):
                unknown_code.erase(vm, value)
            elif is_self and not value.is_module:
                # An object that holds a model may move it, in any method that this one calls.
                for model in weights.children(value):
                    weights.forget_host(vm, model)
            elif value.is_module and builds_plain_object:
                weights.forget_host(vm, value)
        elif isinstance(value, Dict) and absent_of(value):
            mappings.forget_keys(vm, value, node.stored_attributes)
            if not touched.isdisjoint(("update", "merge_from_file", "merge_with")):
                mappings.forget(vm, value)
        elif mutates:
            unknown_code.erase(vm, value, modules=False)
    unknown = unknown_result(f"the call of `{node.name}` was not followed", values, site)
    own = arguments.get(0) if node.name == "forward" else None
    used = [weights.any_parameter(own)] if isinstance(own, Instance) and own.is_module else []
    unknown.presumed = unknown_code.kept_by(vm, function, [*values, *used], site)
    vm.note_skipped(function, arguments)
    vm.events.append(Skipped(site, vm.context, node.name, arguments, gap))
    name = f"?.{node.name}"
    state = training_state.observe(vm, name, arguments, site)
    vm.events.append(Called(site, vm.context, vm.modes, name, arguments, unknown, False, state))
    result = as_before(vm, function, arguments, unknown)
    result = summarised_result(vm, function, arguments, site, result)
    return (
        result
        if node.returns is None or not isinstance(result, Unknown)
        else hints.refine(vm, result, node.returns, function.scope)
    )
