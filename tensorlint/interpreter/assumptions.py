"""The arguments of a function with no caller in sight: unknown, but ordinary."""

from __future__ import annotations

import os

from tensorlint import conventions, ir
from tensorlint.facts.arguments import Arguments
from tensorlint.facts.devices import Device, some_gpu
from tensorlint.facts.evidence import Basis, Evidence
from tensorlint.facts.lineage import PARAMETER, Origin, Site
from tensorlint.facts.objects import Function, Instance
from tensorlint.facts.tensor import Assumed, Kind, Tensor, latent_tensor
from tensorlint.facts.values import NONE, Dict, OneOf, Presumed, Role, Scalar, Seq, Unknown, Value
from tensorlint.interpreter import hints
from tensorlint.interpreter.handling import MAKES_TENSORS
from tensorlint.interpreter.objects.functions import evaluate_in
from tensorlint.interpreter.state import State
from tensorlint.library import weights
from tensorlint.library.configuration import command_line
from tensorlint.mentions import (
    calls_in,
    dotted_name,
    file_names,
    imported_packages,
    last_name,
    names_in,
)

_HANDLES_HOST_DATA = frozenset({"numpy", "from_numpy", "to", "cuda", "cpu", "load", "copy_"})
_PLACES_DATA = frozenset({"numpy", "from_numpy", "array", "asarray", "to", "cuda", "cpu", "load"})
_AS_IN_MATH = frozenset({"pi", "e", "inf", "nan", "log", "log2", "sqrt", "prod", "ceil", "floor"})
_TAKES_NUMBERS = frozenset({"int", "float", "range", "math"})
_OF_TENSORS = frozenset(
    {"shape", "size", "dim", "ndim", "view", "unsqueeze", "permute", "expand", "float", "long"}
)


def unknown_arguments(vm: State, function: Function, instance: Instance | None) -> dict[str, Value]:
    node = function.node
    parameters = list(node.parameters)
    variables: dict[str, Value] = {}
    if instance is not None and parameters and function.binding != "staticmethod":
        if parameters[0].kind == "positional":
            is_class = function.binding == "classmethod" or node.name == "__new__"
            variables[parameters.pop(0).name] = Unknown("a class") if is_class else instance
    if function.supplier is not None and parameters:
        site = Site(function.scope.source, node, None)
        variables[parameters.pop(0).name] = vm.call(function.supplier, Arguments(), site)
    takes_inputs = (
        instance is not None and instance.is_module and conventions.TAKES_INPUTS.fits(node.name)
    )
    on_gpu = False
    # Other methods work beside the weights too, unless they bring data in or take it out.
    is_inner = not node.name.startswith("__") and _HANDLES_HOST_DATA.isdisjoint(node.mentions)
    is_inner = is_inner and not conventions.ENDS_EPOCH.fits(node.name)
    is_inner = is_inner and not conventions.PREPARES_SAMPLES.fits(node.name)
    is_of_module = instance is not None and instance.is_module
    if instance and is_of_module and (takes_inputs or (is_inner and not _uses_arrays(node))):
        on_gpu = instance.is_generic or weights.any_parameter(instance).on_accelerator
        on_gpu = on_gpu and not _is_transform(instance, function)
    anywhere = set() if on_gpu else _tensors_from_anywhere(vm, function)
    numbers = _used_as_numbers(node) if on_gpu else set()
    for index, parameter in enumerate(parameters):
        name, site = parameter.name, Site(function.scope.source, parameter, None)
        device = None
        is_number = name in numbers and not _names_tensor(parameter)
        if conventions.ON_HOST.fits(name):
            pass
        elif on_gpu and (
            _names_tensor(parameter) or not (is_number or conventions.is_setting(name))
        ):
            device = some_gpu(Basis.MODULE, f"`{name}` is on a GPU, with the module", site)
        elif name in anywhere and not conventions.is_setting(name):
            device = some_gpu(Basis.ARGUMENT, f"a caller passes `{name}` on a GPU", site)
        value = _argument(vm, function, parameter, device)
        if takes_inputs and node.name == "forward" and isinstance(value, Unknown):
            if _is_input(parameter, is_first=index == 0) and not is_number:
                latent = latent_tensor(value)
                tensor = Evidence(Basis.MODULE, "the input is a tensor", site).of(Assumed.KIND)
                value = latent.but(kind=Kind.TORCH, assumed=latent.assumed | tensor)
        variables[parameter.name] = value
    return variables


def _is_transform(module: Instance, function: Function) -> bool:
    """A module without weights that has no `forward`, or stands with the code on samples."""
    source = function.scope.source
    is_called_plainly = function.node.name == "__call__"
    is_with_data = conventions.is_in_data_folder(source.path)
    if not (is_called_plainly or is_with_data or conventions.is_about_data(source.path)):
        return False
    if weights.parameters(module):
        return False
    return (
        is_called_plainly
        or is_with_data
        or not imported_packages(source).isdisjoint(conventions.HOST_LIBRARIES)
    )


def _uses_arrays(node: ir.FunctionDef) -> bool:
    """`np.pi` and `np.log(10000)` only stand in for `math`."""
    reads = (
        (n for n in ir.walk(node) if isinstance(n, ir.Attribute)) if "np" in node.mentions else ()
    )
    return any(dotted_name(read.value) == "np" and read.attr not in _AS_IN_MATH for read in reads)


def _names_tensor(parameter: ir.Parameter) -> bool:
    written = () if parameter.annotation is None else names_in(parameter.annotation)
    return any(name.endswith("Tensor") for name in written)


def _used_as_numbers(node: ir.FunctionDef) -> set[str]:
    """The `rate` of `int(rate)` and `math.log(rate)`, unless `rate.shape` or the like is read."""
    if _TAKES_NUMBERS.isdisjoint(node.mentions):
        return set()
    calls = (c for c in calls_in(node) if dotted_name(c.func).partition(".")[0] in _TAKES_NUMBERS)
    given = {each.id for call in calls for each in call.args if isinstance(each, ir.Name)}
    reads = (each for each in ir.walk(node) if isinstance(each, ir.Attribute | ir.Subscript))
    return given - {dotted_name(read.value) for read in reads}


def _tensors_from_anywhere(vm: State, function: Function) -> set[str]:
    """The tensors given to a package's helper that makes others, and never asks where they are."""
    node, source = function.node, function.scope.source
    if MAKES_TENSORS.isdisjoint(node.mentions) or not _PLACES_DATA.isdisjoint(node.mentions):
        return set()
    if node.name.startswith("__") or conventions.prepares_data(source.path, file_names(source)):
        return set()
    if _uses_arrays(node):
        return set()
    folders = vm.files.folders_of(source)[:1]
    if not any(vm.files.has(os.path.join(folder, "__init__.py")) for folder in folders):
        return set()  # a script's helpers serve that script alone
    annotated = (each for each in node.parameters if last_name(each.annotation) == "Tensor")
    reads = (each for each in ir.walk(node) if isinstance(each, ir.Attribute))
    shown = (dotted_name(read.value) for read in reads if read.attr in _OF_TENSORS)
    return {*(parameter.name for parameter in annotated), *shown}


def _argument(
    vm: State, function: Function, parameter: ir.Parameter, device: Device | None
) -> Value:
    name = parameter.name
    unknown = Unknown("a parameter with no caller in sight", Role.ARGUMENT, name)
    site = Site(function.scope.source, parameter, None)
    unknown.origin = Origin(PARAMETER, name, site, (), {})
    contiguous = Evidence(Basis.ARGUMENT, f"`{name}` is contiguous", site)
    unknown.presumed = Presumed(device, layout=contiguous)
    if parameter.kind == "star":
        return Seq("tuple", None, unknown)
    if parameter.kind == "double_star":
        return Dict({}, Unknown(unknown.reason))
    if (criterion := _default_loss(vm, function, parameter, site)) is not None:
        return criterion
    if (option := command_line.parameter_default(function, parameter)) is not None:
        return option
    if conventions.DEVICE.fits(name) and isinstance(parameter.default, ir.Name):
        if isinstance(chosen := evaluate_in(vm, parameter.default, function.scope), Device):
            return chosen  # `device=device` is the script's own
    if parameter.annotation is None:
        return unknown
    value = hints.refine(vm, unknown, parameter.annotation, function.scope)
    if isinstance(value, Scalar) and type(getattr(parameter.default, "value", None)) is float:
        return Scalar("float")  # even if it is annotated `int`
    defaults_to_none = (
        isinstance(parameter.default, ir.Constant) and parameter.default.value is None
    )
    if defaults_to_none and isinstance(value, Tensor | Instance | Seq):
        return OneOf((NONE, value))
    return unknown if defaults_to_none and not isinstance(value, OneOf) else value


def _default_loss(
    vm: State, function: Function, parameter: ir.Parameter, site: Site
) -> Value | None:
    """With `criterion=nn.CrossEntropyLoss()`, the code must suit at least that one."""
    default = parameter.default
    if not isinstance(default, ir.Call) or not last_name(default.func).endswith("Loss"):
        return None
    loss = evaluate_in(vm, default, function.scope)
    if not isinstance(loss, Instance) or loss.cls is not None:
        return None
    loss.assumed = Evidence(Basis.DEFAULT, f"`{parameter.name}` is left at its default", site)
    return loss


def _is_input(parameter: ir.Parameter, *, is_first: bool) -> bool:
    is_plain = parameter.annotation is None and parameter.default is None
    is_plain = is_plain and not conventions.COLLECTION.fits(parameter.name)
    return is_plain and (is_first or not conventions.is_setting(parameter.name))
