"""Believing the author: what the code does with a value fills in what is not known of it.

Imported code is believed about its own values only. That a library's helper follows the device of
its argument says nothing about one caller's.
"""

from __future__ import annotations

from functools import lru_cache
from typing import Any

from tensorlint import conventions, ir
from tensorlint.facts.devices import ANY_GPU, Device, some_gpu
from tensorlint.facts.evidence import COPIED_TO_HOST, Basis, Evidence
from tensorlint.facts.lineage import JOIN, Site
from tensorlint.facts.losses import is_loss_class_call, is_loss_function
from tensorlint.facts.objects import Function
from tensorlint.facts.tensor import Assumed, Kind, Tensor, latent_tensor
from tensorlint.facts.values import (
    NOTHING,
    Dict,
    OneOf,
    Presumed,
    Role,
    Seq,
    Unknown,
    Value,
    current,
)
from tensorlint.interpreter.handling import MATCHED, Claim, Claims, claims_in
from tensorlint.interpreter.state import State
from tensorlint.library.rows import contents
from tensorlint.mentions import (
    dotted_name,
    file_names,
    imported_packages,
    mentions_torch,
)

_DEEPEST = 3
_TELLING = frozenset(
    {"device", "dtype", "is_cuda", "cpu", "cuda", "to", "type_as", "detach", "backward"}
)


def read_script(vm: State) -> None:
    if mentions_torch(vm.source):
        vm.claims.update(claims_in([vm.source]))


def enter(vm: State, function: Function, variables: dict[str, Value]) -> None:
    """At the start of a function, whose frame is in place."""
    if function.node not in vm.read:
        _read(vm, function)
    for parameter in function.node.parameters:
        if Claim.ON_GPU in vm.claims.get(parameter, ()):
            vm.frame.is_given_host |= _is_on_host(variables[parameter.name])
    if function.scope.source is vm.source and vm.frame.caller is not None:
        _assume_ordinary(vm, function, variables)
    if function.scope.source is vm.source and is_loss_function(function):
        _assume_training(vm, function, variables)


def _assume_ordinary(vm: State, function: Function, variables: dict[str, Value]) -> None:
    """A caller that passes an unknown says no more of its layout than no caller does."""
    if "view" not in function.node.mentions:
        return
    for parameter in function.node.parameters:
        given = variables[parameter.name]
        if type(given) is Unknown and given.presumed is NOTHING and not given.alternatives:
            if given.origin is None or given.origin.op != JOIN:
                site = Site(vm.source, parameter, None)
                why = Evidence(Basis.ARGUMENT, f"`{parameter.name}` is contiguous", site)
                vm.heap.replace(given, given.presuming(Presumed(layout=why)))


def _read(vm: State, function: Function) -> None:
    nodes, is_imported = [function.node], function.scope.source is not vm.source
    if not is_imported and function.owner is not None and function.node in function.owner.node.body:
        nodes = [node for node in function.owner.node.body if isinstance(node, ir.FunctionDef)]
    vm.read.update(nodes)
    if any(map(_is_telling, nodes)):
        vm.claims.update(_imported_claims(function.node) if is_imported else claims_in(nodes))


def _is_telling(node: ir.FunctionDef) -> bool:
    words = _TELLING.intersection(node.mentions)
    if node.name == "__init__":  # its `device` and `dtype` are only handed on to the layers
        words -= {parameter.name for parameter in node.parameters}
    return bool(words)


@lru_cache(maxsize=1024)
def _imported_claims(function: ir.FunctionDef) -> dict[ir.Node, Claims]:
    """Many files of a project call the same helpers."""
    return claims_in([function], is_imported=True)


def _assume_training(vm: State, function: Function, variables: dict[str, Value]) -> None:
    """A loss function compares a model's output, which needs grad, with targets on its GPU."""
    node = function.node
    given = node.parameters[function.owner is not None and function.binding != "staticmethod" :]
    given = tuple(parameter for parameter in given if not conventions.is_setting(parameter.name))
    outputs = [parameter for parameter in given if conventions.PREDICTION.fits(parameter.name)]
    runs_model = conventions.MODEL.fits_any((*node.mentions, *(p.name for p in given)))
    if not outputs and not runs_model and (function.owner is None or is_loss_class_call(function)):
        outputs = [parameter for parameter in given if not conventions.TARGET.fits(parameter.name)]
        del outputs[1:]
    # One that moves its own arguments, as `compute_loss(model, batch)` may, can get them anywhere.
    is_placed = outputs and not any(map(_is_on_host, variables.values()))
    if not any(isinstance(each, ir.Return) and each.value for each in ir.walk(node)):
        is_placed = False  # `compute_losses(predictions, log)` that gives none is for reporting
    for parameter in given if outputs else ():
        site, name = Site(vm.source, parameter, None), parameter.name
        claim = f"`{name}`, given to a loss function,"
        is_beside = parameter in outputs or (parameter.default is None and not runs_model)
        device = (
            some_gpu(Basis.LOSS, f"{claim} is on a GPU", site) if is_placed and is_beside else None
        )
        grad = Evidence(Basis.LOSS, f"{claim} needs grad", site) if parameter in outputs else None
        _fill(vm, current(variables[name]), device, grad, None)


def _is_on_host(value: Value) -> bool:
    """On any path."""
    each = (value, *(one for _, one in value.alternatives))
    tensors = (one for one in each if isinstance(one, Tensor) and one.kind is Kind.TORCH)
    return any(one.device and one.device.is_cpu for one in tensors)


def believed(vm: State, value: Value, node: ir.Node) -> Value:
    """The value at this use, with what is claimed of it and is not known to be otherwise."""
    if isinstance(value, Tensor) and value.is_torch and value.device and value.grad is not None:
        return value
    claims, name = vm.claims[node], dotted_name(node)

    def evidence(claim: Claim) -> Evidence | None:
        if claim not in claims:
            return None
        sign = claims[claim]
        text = f"{f'`{name}`' if name else 'the value'} {claim.value}, since {sign.reason} here"
        return Evidence(Basis.AUTHOR, text, Site(vm.frame.scope.source, sign.node, None))

    device = None
    if on_host := evidence(Claim.ON_HOST):
        device = Device("cpu", on_host)
    elif vm.frame.is_given_host or vm.context.sample_call is not None or _serves_constructor(vm):
        pass  # samples and models are made on the CPU, however their helpers are written
    elif (on_gpu := evidence(Claim.ON_GPU)) and not _is_on_host(value):
        if not _is_only_habit(vm, claims[Claim.ON_GPU].reason) and not vm.runs_on_host():
            device = Device(ANY_GPU, on_gpu)
    return _fill(vm, value, device, evidence(Claim.NEEDS_GRAD), evidence(Claim.TENSOR))


def _serves_constructor(vm: State) -> bool:
    return any(each.name == "__init__" for each in vm.budget.active[:-1])


def _is_only_habit(vm: State, reason: str) -> bool:
    """A test or a script that wants a GPU chooses one, so its `.cpu()` alone shows none."""
    source = vm.frame.scope.source
    prepares_samples = conventions.is_about_data(source.path)
    if reason != COPIED_TO_HOST:  # and what makes samples or models matches only a dtype
        is_building = vm.frame.function is not None and vm.frame.function.node.name == "__init__"
        return reason == MATCHED and (prepares_samples or is_building)
    if prepares_samples and not imported_packages(source).isdisjoint(conventions.PICTURE_LIBRARIES):
        return True
    if vm.frame.function is None:
        return not conventions.ASKS_DEVICE.fits_any(file_names(source) - {"cpu"})
    return conventions.is_test_file(source.path)


def _fill(
    vm: State,
    value: Value,
    device: Device | None,
    grad: Evidence | None,
    kind: Evidence | None,
    depth: int = 0,
) -> Value:
    grad = grad if vm.modes.grad else None
    filled = value
    if isinstance(value, Unknown) and value.role is not Role.FOREIGN:
        known = value.presumed
        presumed = Presumed(known.device or device, known.grad or grad, known.layout)
        if kind is not None:
            filled = _filled(latent_tensor(value), device, grad, kind)
        elif presumed != known:
            filled = value.presuming(presumed)
    elif isinstance(value, Tensor) and not value.is_parameter:
        filled = _filled(value, device, grad, kind)
    elif isinstance(value, OneOf) or (isinstance(value, Seq | Dict) and kind is None):
        for inner in map(current, contents(value)):
            if depth < _DEEPEST:
                _fill(vm, inner, device, grad, kind, depth + 1)
    return value if filled is value else vm.heap.replace(value, filled)


def _filled(
    tensor: Tensor, device: Device | None, grad: Evidence | None, kind: Evidence | None
) -> Tensor:
    facets: dict[str, Any] = {}
    assumed = tensor.assumed
    if device is not None and tensor.device is None:
        facets["device"] = device
    if grad and tensor.grad is None and (tensor.dtype is None or tensor.dtype.carries_grad):
        facets["grad"], assumed = True, grad.of(Assumed.GRAD) | assumed
    if kind is not None and tensor.kind is Kind.MAYBE:
        facets["kind"], assumed = Kind.TORCH, kind.of(Assumed.KIND) | assumed
    if not facets or tensor.kind not in (Kind.TORCH, Kind.MAYBE):
        return tensor
    alternatives = tuple(
        (condition, _filled(one, device, grad, kind) if isinstance(one, Tensor) else one)
        for condition, one in tensor.alternatives
    )
    return tensor.but(assumed=assumed, alternatives=alternatives, **facets)
