"""The arguments of a function with no caller in sight: unknown, but ordinary."""

from __future__ import annotations

import re

from tensorlint import conventions, ir
from tensorlint.facts.evidence import Basis, Evidence
from tensorlint.facts.lineage import PARAMETER, Origin, Site
from tensorlint.facts.objects import Function, Instance
from tensorlint.facts.tensor import Assumed, Kind, Tensor, latent_tensor
from tensorlint.facts.values import NONE, Dict, OneOf, Role, Scalar, Seq, Unknown, Value
from tensorlint.interpreter import hints
from tensorlint.interpreter.state import State
from tensorlint.library import weights

_TAKES_INPUTS = re.compile(r"forward|__call__|(training|validation|test|predict)_step")


def unknown_arguments(vm: State, function: Function, instance: Instance | None) -> dict[str, Value]:
    node = function.node
    parameters = list(node.parameters)
    variables: dict[str, Value] = {}
    if instance is not None and parameters and function.binding != "staticmethod":
        if parameters[0].kind == "positional":
            is_class = function.binding == "classmethod" or node.name == "__new__"
            variables[parameters.pop(0).name] = Unknown("a class") if is_class else instance
    takes_inputs = (
        instance is not None and instance.is_module and _TAKES_INPUTS.fullmatch(node.name)
    )
    role = Role.ARGUMENT
    if takes_inputs and instance is not None:
        device = weights.any_parameter(instance).device
        if instance.is_generic or (device is not None and not device.is_cpu):
            role = Role.MODULE_INPUT
    for index, parameter in enumerate(parameters):
        value = _argument(vm, function, parameter, role)
        if takes_inputs and node.name == "forward" and isinstance(value, Unknown):
            if _is_input(parameter, is_first=index == 0):
                latent = latent_tensor(value)
                site = Site(function.scope.source, parameter, None)
                tensor = Evidence(Basis.MODULE, "the input is a tensor", site).of(Assumed.KIND)
                value = latent.but(kind=Kind.TORCH, assumed=latent.assumed | tensor)
        variables[parameter.name] = value
    return variables


def _argument(vm: State, function: Function, parameter: ir.Parameter, role: Role) -> Value:
    name = parameter.name
    if conventions.is_setting(name) and parameter.annotation is None:
        role = Role.ARGUMENT
    unknown = Unknown("a parameter with no caller in sight", role, name)
    site = Site(function.scope.source, parameter, None)
    unknown.origin = Origin(PARAMETER, name, site, (), {})
    if parameter.kind == "star":
        return Seq("tuple", None, unknown)
    if parameter.kind == "double_star":
        return Dict({}, Unknown(unknown.reason))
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


def _is_input(parameter: ir.Parameter, *, is_first: bool) -> bool:
    is_plain = parameter.annotation is None and parameter.default is None
    return is_plain and (is_first or not conventions.is_setting(parameter.name))
