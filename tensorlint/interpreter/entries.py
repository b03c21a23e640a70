"""Running a file: its top level, then each function that nothing in it called."""

from __future__ import annotations

from tensorlint import conventions, ir
from tensorlint.events import Constructed, Context, Event, Returned
from tensorlint.facts import sizes
from tensorlint.facts.devices import some_gpu
from tensorlint.facts.evidence import Basis
from tensorlint.facts.lineage import Site
from tensorlint.facts.objects import Class, Function, Instance
from tensorlint.facts.predicates import START
from tensorlint.facts.tensor import Tensor
from tensorlint.facts.values import OneOf, Unknown, Value, current
from tensorlint.interpreter import suites, turned_off
from tensorlint.interpreter.assumptions import unknown_arguments
from tensorlint.interpreter.beliefs import read_script
from tensorlint.interpreter.budget import DRIVER, LIBRARY
from tensorlint.interpreter.changing import ChangingAttributes, is_empty
from tensorlint.interpreter.interpreter import Interpreter
from tensorlint.interpreter.objects import functions, instances
from tensorlint.interpreter.programs import (
    allowances_of,
    is_only_trial,
    is_package_module,
    mentions,
)
from tensorlint.interpreter.state import State
from tensorlint.library import classes, training, weights
from tensorlint.library.summaries import entry_summary, sketched_argument
from tensorlint.project.resolver import Project

_OWN_MOVES = ("to", "_apply", "cuda")


def interpret(source: ir.Source, project: Project, *, all_assignments: bool = False) -> list[Event]:
    """Rules need only the assignments of tensors and objects; tests of facts need them all."""
    sizes.restart()
    vm = Interpreter(source, project, all_assignments)
    run_file(vm)
    # The interpreter is part of reference cycles; its bulk should not wait for the collector.
    events, vm.events = vm.events, []
    vm.heap.commit(0)
    return events


def run_script(vm: State) -> None:
    read_script(vm)
    if is_package_module(vm.source):
        vm.budget.start_entry(DRIVER)
    for statement in vm.source.body:
        # Even after `sys.exit()`, the definitions further down deserve checking.
        vm.execute((statement,))
    vm.path = START


def run_file(vm: State) -> None:
    run_script(vm)
    _forget_rebound_globals(vm)
    if is_only_trial(vm.source, vm.events):
        _forget_trial(vm)
    done, script = set(vm.wrappers), vm.events.copy()
    while pending := [value for node, value in vm.defined.items() if node not in done]:
        done.update(value.node for value in pending)
        units = [value for value in pending if isinstance(value, Class) or value.owner is None]
        units = _callers_first(units)
        vm.allowances |= allowances_of(units, script)
        for unit in units:
            run_apart(vm, unit, vm.reached)
        if done.issuperset(vm.defined):
            turned_off.run_all(vm)
    turned_off.run_all(vm)


def _forget_trial(vm: State) -> None:
    """Like a test, it says nothing of real use, so the modules also run as if it were not there."""
    for cls, built in list(vm.script_objects.items()):
        if built.is_module and cls.members.source is vm.source:
            vm.reached.difference_update(cls.node.body)
            del vm.script_objects[cls]


def _forget_rebound_globals(vm: State) -> None:
    """Any function may have run before the one being checked."""
    variables = vm.globals.vars
    for value in vm.defined.values():
        if isinstance(value, Function):
            for name in value.node.outer_names:
                variables[name] = Unknown("a global that functions assign", name=name)
            for cls in _classes_named(vm, value) if value.node.stored_attributes else ():
                for name in value.node.stored_attributes:
                    if cls.members.find(name) is not None:
                        vm.heap.store(cls, name, Unknown("set by a function", name=name))
    for name, held in variables.items():
        if is_empty(current(held)):
            variables[name] = Unknown("a container that functions fill", name=name)


def _classes_named(vm: State, function: Function) -> list[Class]:
    named = [vm.globals.vars.get(name) for name in function.node.mentions]
    named.append(function.owner if function.binding == "classmethod" else None)
    return [value for value in named if isinstance(value, Class)]


def _callers_first(units: list[Function | Class]) -> list[Function | Class]:
    """So that a function with callers in sight is judged by what they pass."""
    by_name = {unit.node.name: unit for unit in units}
    finished: list[Function | Class] = []
    seen: set[Function | Class] = set()

    def visit(unit: Function | Class) -> None:
        seen.add(unit)
        for name in mentions(unit):
            callee = by_name.get(name)
            if callee is not None and callee not in seen:
                visit(callee)
        finished.append(unit)

    for unit in reversed(units):
        if unit not in seen:
            visit(unit)
    return finished[::-1]


def run_apart(vm: State, unit: Function | Class, done: set[ir.FunctionDef]) -> None:
    """`done` holds the functions that need no run. It may grow meanwhile."""
    variables, mark, modes = vm.globals.vars, vm.heap.mark(), vm.modes
    vm.globals.vars = variables.copy()
    if isinstance(unit, Class):
        _run_class(vm, unit, done)
    elif unit.node not in done:
        _forget_enclosing_hosts(vm, unit)
        _run_entry(vm, unit, None)
    vm.heap.undo(mark)
    vm.globals.vars, vm.modes = variables, modes


def _forget_enclosing_hosts(vm: State, function: Function) -> None:
    """A callback runs at some point of the function around it, not where that leaves its models."""
    if function.scope.parent is not None:
        for held in filter(None, map(function.scope.vars.get, function.node.mentions)):
            for option in held.options if isinstance(held, OneOf) else (held,):
                if isinstance(option, Instance) and option.is_module:
                    weights.forget_host(vm, option)


def _run_class(vm: State, cls: Class, done: set[ir.FunctionDef]) -> None:
    methods: list[Function | Class] = [
        method for node in cls.node.body if isinstance(method := vm.defined.get(node), Function)
    ]
    if all(method.node in done for method in methods):
        return
    if (built := vm.script_objects.get(cls)) is not None:
        if built.is_module:
            # That it is left on the CPU says nothing of methods that the script never calls.
            weights.forget_host(vm, built)
        # What `__init__` passed over, as in `self.run = self.fast if size == 1 else self.slow`,
        # is for objects with other settings.
        initialiser = cls.member("__init__")
        passed_over = initialiser.node.mentions if isinstance(initialiser, Function) else ()
        passed_over = tuple(name for name in passed_over if name != "__init__")
        _run_methods(vm, cls, built, [m for m in methods if m.node.name not in passed_over], done)
        methods = [m for m in methods if m.node.name in passed_over and m.node not in done]
    if methods:
        first_event = len(vm.events)
        _run_methods(vm, cls, _generic_instance(vm, cls), methods, done, first_event)


def _run_methods(
    vm: State,
    cls: Class,
    instance: Instance,
    methods: list[Function | Class],
    done: set[ir.FunctionDef],
    first_event: int = 0,
) -> None:
    changing = ChangingAttributes(vm, instance, cls, first_event)
    for method in _callers_first(methods):
        is_built = instance.is_generic and method.node.name == "__init__"
        if isinstance(method, Function) and method.node not in done and not is_built:
            changing.prepare_for(method.node)
            mark = vm.heap.mark()
            sets_up = any(instance.get(name) is None for name in method.node.stored_attributes)
            _run_entry(vm, method, instance)
            if not sets_up:
                vm.heap.undo(mark)
            elif instance.is_generic:
                _place(vm, instance, cls)


def _generic_instance(vm: State, cls: Class) -> Instance:
    instance = instances.blank(cls, classes.library_class(cls))
    instance.is_generic = True
    initialiser, site = cls.member("__init__"), Site(vm.source, cls.node, None)
    if isinstance(initialiser, Function):
        _run_entry(vm, initialiser, instance)
        instances.note_constructed(vm, instance, site)
    elif cls.is_record:
        for name in cls.members.vars:
            if not isinstance(cls.members.vars[name], Function):
                vm.heap.store(instance, name, Unknown("a field with no caller in sight", name=name))
    _place(vm, instance, cls)
    return instance


def _place(vm: State, instance: Instance, cls: Class) -> None:
    if instance.is_module:
        # A module that overrides `to` may well move its plain attributes itself.
        site = Site(vm.source, cls.node, None)
        gpu = some_gpu(Basis.MODULE, "the module is moved to a GPU", site)
        device = None if _moves_itself(instance) else gpu
        assumed = weights.ordinary_weights(site)
        weights.sweep(vm, instance, lambda t: {"device": device, "assumed": t.assumed | assumed})
        for member in filter(_moves_itself, weights.tree(instance)):
            for name in list(member.slots):
                if isinstance(plain := member.get(name), Tensor) and plain.device is not None:
                    vm.heap.store(member, name, plain.but(device=None))
        weights.add_buffer(vm, instance, weights.UNSEEN)
        vm.heap.store(instance, weights.UNSEEN, weights.unseen_weights(site, device))
    elif cls.unseen_bases:
        for part in weights.children(instance):
            weights.forget_host(vm, part)  # the base may be a module, which moves its layers


def _moves_itself(module: Instance) -> bool:
    return module.cls is not None and any(module.cls.member(name) for name in _OWN_MOVES)


def _run_handed_out(vm: State, instance: Instance) -> None:
    """An imported class knows nothing of the model that it is given here, for others to use."""
    cls = instance.cls
    if cls is None or cls.members.source is vm.source or not any(weights.children(instance)):
        return
    built = (e.site for e in vm.events if type(e) is Constructed and e.instance is instance)
    site, changing = next(built, None), ChangingAttributes(vm, instance, cls, len(vm.events))
    for node in cls.node.body if site else ():
        if isinstance(node, ir.FunctionDef) and not node.name.startswith("_"):
            if isinstance(method := cls.member(node.name), Function) and node not in vm.reached:
                mark = vm.heap.mark()
                changing.prepare_for(node)
                for model in weights.children(instance):
                    weights.forget_host(vm, model)
                _run_entry(vm, method, instance, site)
                vm.heap.undo(mark)


def _run_entry(
    vm: State, function: Function, instance: Instance | None, caller: Site | None = None
) -> None:
    result: Value | None = None
    node, modes = function.node, vm.modes
    site = Site(function.scope.source, node, None)
    in_function = instance is not None and instance.library == classes.AUTOGRAD_FUNCTION
    module = instance if instance is not None and instance.is_module else None
    on_host = node.name in vm.called_on_host or bool(module and conventions.EXPORTS.fits(node.name))
    vm.context = Context(entry=function, module=module, on_host=on_host)
    if in_function:
        vm.modes = modes._replace(grad=False)
    for wrapping in function.entry_switches:
        vm.modes = vm.modes._replace(**wrapping.changes)
    summary = entry_summary(vm, function, instance)
    if summary.modes:
        vm.modes = vm.modes._replace(**summary.modes)
    vm.budget.start_entry(vm.allowances.get((instance and instance.cls) or function, LIBRARY))
    for known in suites.known_arguments(vm, function, instance):
        variables = unknown_arguments(vm, function, instance)
        given = [each for each in node.parameters if variables[each.name] is not instance]
        for position, parameter in enumerate(given):
            sketch = summary.arguments.get(parameter.name) or summary.arguments.get(position)
            place = Site(site.source, parameter, None)
            value = variables[parameter.name]
            variables[parameter.name] = sketched_argument(vm, value, sketch, place)
        result = functions.run(vm, function, variables | known, caller)
        if summary.returns_loss:
            training.returned_loss(vm, result, site)
        vm.events.append(Returned(site, vm.context, result))
    vm.context, vm.modes = Context(), modes
    if (
        caller is None
        and instance is None
        and isinstance(result, Instance)
        and not result.is_module
    ):
        _run_handed_out(vm, result)
