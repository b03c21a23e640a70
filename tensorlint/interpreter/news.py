"""Telling one call from another by the facts that it is given."""

from __future__ import annotations

from collections.abc import Hashable

from tensorlint.facts.arguments import Arguments
from tensorlint.facts.modes import Modes
from tensorlint.facts.objects import Instance
from tensorlint.facts.tensor import Tensor
from tensorlint.facts.values import Const, Dict, External, OneOf, Scalar, Seq, Value, current
from tensorlint.interpreter.budget import Task
from tensorlint.library.rows import contents

_ITEMS_LOOKED_AT = 4
_CONTAINERS = (Seq, Dict, OneOf)


def tensors_in(arguments: Arguments) -> list[Tensor]:
    found: list[Tensor] = []
    for value in arguments.values():
        if isinstance(value, Tensor):
            found.append(value)
        elif type(value) in _CONTAINERS:
            inner = map(current, contents(value)[:_ITEMS_LOOKED_AT])
            found += (item for item in inner if isinstance(item, Tensor))
    return found


def facts_given(arguments: Arguments, modes: Modes) -> Hashable:
    """What may make a callee fail where it did not before. Sizes vary too much to count."""
    tensors = tensors_in(arguments)
    return (modes.grad, modes.autocast, *map(_facets, tensors)) if tensors else None


def task_given(arguments: Arguments, modes: Modes) -> Task:
    """What tells `run(model, train_loader, True)` from `run(model, test_loader, False)`."""
    values = arguments.values()
    objects = [value for value in values if isinstance(value, Instance)]
    literals = [value.value for value in values if isinstance(value, Const)]
    sizes = [size for each in tensors_in(arguments) for size in each.shape if type(size) is int]
    models = [each for each in objects if each.is_module]
    return Task((modes.grad, *models), (*objects, *literals, *sizes))


def _facets(tensor: Tensor) -> Hashable:
    place = tensor.device and tensor.device.is_cpu
    layout = "own" if isinstance(tensor.strides, tuple) else tensor.strides
    return tensor.kind, tensor.dtype, place, tensor.grad, tensor.rank, layout, tensor.flipped


def settings_given(values: list[Value]) -> tuple[Hashable, ...]:
    """Equal for two calls only if all that could decide a shape is."""
    return tuple(map(_setting, values))


def _setting(value: Value) -> Hashable:
    if isinstance(value, Tensor):
        return value.shape
    if isinstance(value, Const):
        return (value.value,)
    if isinstance(value, Scalar) and value.type in ("int", "float"):
        return value.size  # a float that is not known is a rate, such as dropout's
    if isinstance(value, Seq) and value.items is not None:
        return settings_given([*map(current, value.items)])
    if isinstance(value, Instance) and value.recipe is not None:
        return value.recipe
    return value.name if isinstance(value, External) else value
