"""Calling a value: a function, a class, an object or a library's name."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial

from tensorlint.events import Called, Configured, Failed, Gap, OnPath, Skipped
from tensorlint.facts import predicates
from tensorlint.facts.arguments import Arguments
from tensorlint.facts.dtypes import DType
from tensorlint.facts.lineage import Site, now
from tensorlint.facts.meeting import meet
from tensorlint.facts.objects import Chosen, Class, Function, Instance, ModeSwitch, Partial, Super
from tensorlint.facts.predicates import Condition
from tensorlint.facts.tensor import Kind, Tensor
from tensorlint.facts.values import External, Handle, OneOf, Role, Unknown, Value, current
from tensorlint.interpreter.flow import choose
from tensorlint.interpreter.objects import attributes, functions, instances, unknown_code
from tensorlint.interpreter.state import State
from tensorlint.library import classes, pretrained, training_state
from tensorlint.library.machine import MODELS, Model, Native
from tensorlint.library.module_containers import without_sizes
from tensorlint.library.rows import run_named, run_tabled, unknown_result
from tensorlint.library.weights import ITEMS
from tensorlint.mentions import last_name

# Models of these leave a `Called` event.
_WATCHED = ("torch.", "lightning.", "accelerate.", "peft.", "transformers.")


def call(vm: State, callee: Value, arguments: Arguments, site: Site) -> Value:
    if isinstance(callee, External):
        return _call_library(vm, callee.name, arguments, site)
    if isinstance(callee, Partial):
        given = callee.arguments
        merged = Arguments(
            (*map(current, given.positional), *arguments.positional),
            {**given.keywords, **arguments.keywords} if given.keywords else arguments.keywords,
            given.more_positional or arguments.more_positional,
            given.more_keywords or arguments.more_keywords,
            given.spread or arguments.spread,
        )
        return call(vm, callee.callee, merged, site)
    if isinstance(callee, Function):
        return functions.invoke(vm, callee, arguments, site)
    if isinstance(callee, Native):
        return _call_model(vm, callee.name, callee.model, arguments, site)
    if isinstance(callee, Instance):
        return _call_object(vm, callee, arguments, site)
    if isinstance(callee, Class):
        return instances.instantiate(vm, callee, arguments, site)
    if isinstance(callee, Chosen):
        vm.events.append(Configured(site, vm.context, callee.evidence))
        made = call(vm, callee.value, arguments, site)
        if isinstance(made, Instance):
            made.assumed = made.assumed or callee.evidence
        return made
    if isinstance(callee, Handle):
        return vm.call_method(callee, "__call__", arguments, site)
    if isinstance(callee, OneOf):
        return call_each(vm, callee, lambda option: call(vm, option, arguments, site))
    if isinstance(callee, DType):
        return run_named(vm, "numpy.dtype.__call__", arguments.with_first(callee), site)
    if isinstance(callee, ModeSwitch) and isinstance(function := arguments.get(0), Function):
        switched = Function(function.node, function.scope)
        switched.owner, switched.switches = function.owner, (callee, *function.switches)
        return switched
    if vm.record is not None and (model := vm.record.model_called(vm, callee, site)):
        return call(vm, model, arguments, site)
    if _is_model(callee, site):
        return call(vm, unknown_code.reveal_model(vm, callee, site), arguments, site)  # type: ignore[arg-type]
    result = unknown_code.call_unknown(vm, "", arguments, site)
    if isinstance(callee, Unknown) and callee.role is Role.FOREIGN and isinstance(result, Unknown):
        result.role = Role.FOREIGN
    return result


def _call_object(vm: State, callee: Instance, arguments: Arguments, site: Site) -> Value:
    budget = vm.budget
    if not budget.admits_object():
        vm.events.append(Skipped(site, vm.context, "__call__", arguments, Gap.DEPTH))
        return unknown_result("calls nest too deeply", arguments.values(), site)
    budget.objects_active += 1
    result = vm.call_method(callee, "__call__", arguments, site)
    budget.objects_active -= 1
    return result


def call_each(vm: State, callee: OneOf, run: Callable[[Value], Value]) -> Value:
    """Call whichever of several things it is. Objects of one class are called as one."""
    chosen_by = {option: _only_condition(callee, option) for option in attributes.present(callee)}
    paths = {option: predicates.supposing(vm.path, when) for option, when in chosen_by.items()}
    options = [option for option, path in paths.items() if path is not None]
    if len(options) <= 1:
        return run(options[0]) if options else Unknown("a call of None")
    by_class = {_kind_of(option): option for option in options}
    is_exact = len(by_class) == len(options)

    def arm(option: Value) -> Value:
        if is_exact:
            vm.path = paths[option] or vm.path
        return run(option)

    context, earlier = vm.context, vm.events
    vm.context, vm.events = context._replace(speculative=True), []
    sides = choose(vm, [partial(arm, option) for option in by_class.values()])
    vm.context, vm.events, events = context, earlier, vm.events
    if all(isinstance(option, External) for option in options):
        # Whatever chose between `torch.ceil` and `np.ceil` also chose the argument.
        if sum(type(event) is Failed for event in events) < len(options):
            events = [event for event in events if not isinstance(event, Failed | OnPath)]
    vm.events += events
    result = meet([(condition, current(value)) for condition, value in sides])
    return result if is_exact else without_sizes(result)


def _only_condition(choice: OneOf, option: Value) -> Condition:
    conditions = [when for when, value in choice.alternatives if value is option]
    return tuple(t._replace(time=now()) for t in conditions[0]) if len(conditions) == 1 else ()


def _kind_of(option: Value) -> object:
    if not isinstance(option, Instance) or (option.cls is None and ITEMS in option.slots):
        return option  # two `Sequential`s need have nothing in common
    return option.cls or option.library


def _is_model(callee: Value, site: Site) -> bool:
    if isinstance(callee, Tensor):  # the result of `.to(device)` on an unknown
        moved = callee.origin is not None and callee.origin.op == "cast"
        return moved and callee.kind is Kind.TORCH and not callee.is_torch
    spelled = last_name(getattr(site.node, "func", None))
    return isinstance(callee, Unknown) and unknown_code.looks_like_model(callee, site, spelled)


def _call_model(vm: State, name: str, model: Model, arguments: Arguments, site: Site) -> Value:
    context, modes = vm.context, vm.modes
    if not name.startswith(_WATCHED):
        return model(vm, arguments, site)
    state = training_state.observe(vm, name, arguments, site)
    result = model(vm, arguments, site)
    vm.events.append(Called(site, context, modes, name, arguments, result, True, state))
    return result


def _call_library(vm: State, name: str, arguments: Arguments, site: Site) -> Value:
    model = MODELS.get(name)
    if model is not None:
        return _call_model(vm, name, model, arguments, site)
    if name == "builtins.super":
        return _super(vm, arguments)
    result = run_tabled(vm, name, arguments, site)
    if result is not None:
        return result
    if classes.ancestry(name):
        return instances.instantiate_library(vm, name, arguments, site)
    class_name, _, method_name = name.rpartition(".")
    if (method := classes.method_of(class_name, method_name)) is not None:
        return call(vm, method, arguments, site)  # `nn.Module.__init__(self)`
    ready_made = pretrained.ready_made(vm, name, arguments, site)
    if ready_made is not None:
        vm.events.append(Called(site, vm.context, vm.modes, name, arguments, ready_made, True))
    return ready_made or unknown_code.call_unknown(vm, name, arguments, site)


def _super(vm: State, arguments: Arguments) -> Value:
    function = vm.frame.function
    after, receiver = arguments.get(0), arguments.get(1)
    if not isinstance(after, Class) and function is not None:
        after = function.owner
    if receiver is None and function is not None and function.node.parameters:
        scope, name = vm.frame.scope, function.node.parameters[0].name
        receiver = scope.vars.get(name) or (scope.parent or scope).vars.get(name)
    if isinstance(after, Class) and receiver is not None:
        return Super(after, receiver)
    return Unknown("`super()` outside a method")
