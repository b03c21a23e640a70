"""Running one of the user's functions."""

from __future__ import annotations

from tensorlint import conventions, ir
from tensorlint.events import Configured, Gap
from tensorlint.facts.arguments import Arguments
from tensorlint.facts.evidence import Evidence
from tensorlint.facts.heap import Changes
from tensorlint.facts.join import another, join_all
from tensorlint.facts.lineage import Site
from tensorlint.facts.meeting import meet
from tensorlint.facts.objects import Function, Instance, ModeSwitch, Scope
from tensorlint.facts.options import absent_of, option_evidence, option_or_unknown
from tensorlint.facts.predicates import parted
from tensorlint.facts.tensor import Kind, Tensor
from tensorlint.facts.values import NONE, Dict, Role, Seq, Unknown, Value, current
from tensorlint.interpreter import beliefs, hints, news
from tensorlint.interpreter.budget import DEEPEST_CALL, SCRIPT
from tensorlint.interpreter.flow import merge_heaps
from tensorlint.interpreter.frames import Frame
from tensorlint.interpreter.objects.skipped import remember_shape, skip
from tensorlint.interpreter.state import State
from tensorlint.library.containers import other_keywords
from tensorlint.library.rows import contents, traced_values
from tensorlint.library.summaries import sketched

_NUMERIC = conventions.NUMERIC_LIBRARIES | {"shape", "view", "reshape", "permute", "transpose"}
_FEW_NAMES = 8  # that a small helper mentions
_MODE_FIELDS = ("grad", "autocast", "autocast_dtype", "autocast_device")


def invoke(vm: State, function: Function, arguments: Arguments, site: Site) -> Value:
    budget, node = vm.budget, function.node
    if function.supplier is not None and not arguments.values():
        arguments = Arguments((vm.call(function.supplier, Arguments(), site),))
    if function.owner and isinstance(own := arguments.get(0), Instance) and own.assumed:
        vm.events.append(Configured(site, vm.context, own.assumed))
    if node.name == "__init__" and isinstance(built := arguments.get(0), Instance):
        if built.recipe is None:
            built.recipe = node, news.settings_given(arguments.values()[1:]), *arguments.keywords
    # Much of a library only handles configuration, so imported code that is given no tensor is
    # followed only while it keeps making tensors or layers.
    is_imported = function.scope.source is not vm.source
    is_on_trial = budget.allowance is not SCRIPT and is_imported
    is_on_trial = is_on_trial and not _is_given_tensors(function, arguments)
    if is_on_trial:
        if site.source is vm.source:
            budget.worked_at = budget.steps
        if not budget.is_promising(node) or _is_plumbing(vm, function):
            return skip(vm, function, arguments, site, Gap.NO_TENSORS)
    facts = news.facts_given(arguments, vm.modes)
    is_news = facts is not None and budget.is_news(node, facts)
    gap = budget.refusal(node, is_news=is_news)
    task = news.task_given(arguments, vm.modes) if budget.allowance is SCRIPT else None
    if task is not None and not gap and not is_news and budget.is_retraced(node, task):
        gap = Gap.REPEAT
    if is_imported and not gap and budget.is_worn(node, is_news=is_news):
        gap = Gap.REPEAT
    if gap is Gap.DEPTH and _walks_options(vm, node, arguments):
        gap = None
    variables = None if gap else _bind(vm, function, arguments)
    if variables is None:
        return skip(vm, function, arguments, site, gap or Gap.ARGUMENTS)
    started = budget.steps
    result = run(vm, function, variables, site)
    budget.charge(node, facts, started)
    if task is not None:
        budget.note_run(node, task, vm.context.loops)
    if is_on_trial:
        budget.judge(node, started)
    elif type(result) is Dict and not traced_values([result]):
        budget.note_table(node, started)
    if (declared := vm.stubs.of_call(vm, function, arguments, site)) is not None:
        result = sketched(result, declared.result, site)
    elif function.is_wrapped and function.owner is None:
        result = _perhaps_converted(result)
    remember_shape(vm, function, arguments, result)
    return result


def _perhaps_converted(result: Value) -> Value:
    """A decorator may bring tensors to the CPU, or detach them."""
    if isinstance(result, Seq) and result.type == "tuple" and result.items:
        return Seq("tuple", tuple(map(_perhaps_converted, result.items)), fields=result.fields)
    is_torch = isinstance(result, Tensor) and result.kind in (Kind.TORCH, Kind.MAYBE)
    return result.but(device=None, grad=None) if isinstance(result, Tensor) and is_torch else result


def _walks_options(vm: State, node: ir.FunctionDef, arguments: Arguments) -> bool:
    """A function that turns nested dicts into objects ends where they do."""
    if {"isinstance", "type"}.isdisjoint(node.mentions) or "items" not in node.mentions:
        return False
    is_given = isinstance(arguments.more_keywords, Evidence) or any(
        absent_of(value) or option_evidence(value) for value in arguments.values()
    )
    return is_given and len(vm.budget.active) < DEEPEST_CALL and not vm.budget.is_spent


def _is_plumbing(vm: State, function: Function) -> bool:
    node = function.node
    if not _NUMERIC.isdisjoint(node.mentions):
        return False
    if function.owner is not None:
        may_build = node.name == "__init__" or bool(node.stored_attributes)
    else:
        may_build = vm.context.module is not None
    return not may_build and len(node.mentions) > _FEW_NAMES


def _is_given_tensors(function: Function, arguments: Arguments) -> bool:
    given = arguments.values()
    return any(map(_holds_tensors, given if function.owner is None else given[1:]))


def _holds_tensors(value: Value) -> bool:
    if isinstance(value, Tensor) or (isinstance(value, Instance) and value.is_module):
        return True
    if isinstance(value, Unknown):
        return value.presumed.device is not None or value.if_tensor is not None
    return any(isinstance(item, Tensor) for item in contents(value))


def run(vm: State, function: Function, variables: dict[str, Value], site: Site | None) -> Value:
    node = function.node
    scope = Scope(function.scope.source, function.scope)
    scope.vars = variables
    caller, context, modes, path = vm.frame, vm.context, vm.modes, vm.path
    frame = vm.frame = Frame(scope, function, site, vm.heap.mark(), context.branch)
    vm.context = context.running(function)
    if node.name == "__getitem__":
        site = frame.caller = site or Site(scope.source, node, None)
        vm.context = vm.context._replace(sample_call=site)
    for switch in function.switches:
        vm.modes = vm.modes._replace(**switch.changes)
    vm.reached.add(node)
    if vm.record is not None:
        vm.record.fill_arguments(vm, function, variables, site)
    beliefs.enter(vm, function, variables)
    vm.budget.active.append(node)
    if vm.execute(node.body):
        leave(vm, NONE)
    vm.budget.active.pop()
    result = _merged_result(vm, frame)
    vm.frame, vm.context, vm.path = caller, context, path
    if function.switches or node.is_generator:
        vm.modes = modes
    if function.is_context_manager:
        inside = frame.modes_at_yield or modes
        changed = [
            field for field in _MODE_FIELDS if getattr(inside, field) != getattr(modes, field)
        ]
        manager = ModeSwitch(**{field: getattr(inside, field) for field in changed})
        manager.gives, manager.inside = join_all(frame.yields), _heap_at_yield(vm, frame)
        return manager
    if node.is_generator:
        return Seq("iterator", None, join_all(frame.yields))
    if result is NONE and function.owner is not None and (function.is_abstract or not node.body):
        result = Unknown("the result of a method that a subclass will define")
    if isinstance(result, Unknown) and node.returns is not None:
        return hints.refine(vm, result, node.returns, function.scope)
    return result


def _heap_at_yield(vm: State, frame: Frame) -> Changes:
    """The function has run to its end, but a `with` block sees what holds at the `yield`."""
    if not frame.suspensions:
        return {}
    at_end = vm.heap.changes(frame.mark)
    vm.heap.undo(frame.mark)
    each_changes, paths = zip(*frame.suspensions, strict=True)
    merge_heaps(vm, each_changes, parted(paths)[1])
    inside = {cell: cell.value for cell, value in at_end.items() if cell.value is not value}
    for cell, value in at_end.items():
        vm.heap.write(cell, value)
    return inside


def leave(vm: State, value: Value) -> None:
    """Record a `return`. The only one of a function needs no copy of the heap."""
    frame = vm.frame
    is_only = not frame.returns and vm.context.branch is frame.branch and frame.loop is None
    frame.returns.append((value, None if is_only else vm.heap.changes(frame.mark), vm.path))


def _merged_result(vm: State, frame: Frame) -> Value:
    if not frame.returns:
        return Unknown("the result of a function that always raises")
    values, each_changes, paths = zip(*frame.returns, strict=True)
    if each_changes[0] is None:
        return current(values[0])
    conditions = parted(paths)[1]
    vm.heap.undo(frame.mark)
    merge_heaps(vm, each_changes, conditions)
    is_one = values[0].cell is not None and all(value.cell is values[0].cell for value in values)
    return current(values[0] if is_one else meet(list(zip(conditions, values, strict=True))))


def _bind(vm: State, function: Function, arguments: Arguments) -> dict[str, Value] | None:
    given, keywords = arguments.positional, dict(arguments.keywords)
    variables: dict[str, Value] = {}
    taken = 0
    for parameter in function.node.parameters:
        name, kind = parameter.name, parameter.kind
        value: Value
        if kind == "star":
            extra, taken = tuple(given[taken:]), len(given)
            more = arguments.more_positional
            value = (
                Seq("tuple", extra)
                if more is None
                else Seq("tuple", None, join_all((*extra, more)))
            )
        elif kind == "double_star":
            value, keywords = Dict(keywords, other_keywords(arguments)), {}  # type: ignore[arg-type]
        elif kind == "positional" and taken < len(given):
            value, taken = given[taken], taken + 1
        elif name in keywords:
            value = keywords.pop(name)
        elif kind == "positional" and arguments.more_positional and parameter.default is None:
            value = another(arguments.more_positional)
        elif parameter.default and isinstance(unset := arguments.more_keywords, Evidence):
            value = evaluate_in(vm, parameter.default, function.scope)
            value = option_or_unknown(value, unset, name)
        elif arguments.more_keywords or (kind == "positional" and arguments.more_positional):
            value = Unknown("perhaps passed by `*` or `**`", Role.NONE, name)
        elif parameter.default is not None:
            value = evaluate_in(vm, parameter.default, function.scope)
        else:
            return None
        if type(value) is Unknown and parameter.annotation is not None:
            value = hints.refine(vm, value, parameter.annotation, function.scope)
        variables[name] = value
    return None if keywords or taken < len(given) else variables


def evaluate_in(vm: State, node: ir.Expr, scope: Scope) -> Value:
    frame = vm.frame
    vm.frame = Frame(scope, None, frame.caller, vm.heap.mark(), vm.context.branch)
    value = vm.evaluate(node)
    vm.frame = frame
    return value
