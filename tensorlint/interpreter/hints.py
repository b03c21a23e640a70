"""What a type annotation says about a value that is otherwise unknown."""

from __future__ import annotations

import re

from tensorlint import ir
from tensorlint.facts import dtypes, shapes, sizes
from tensorlint.facts.devices import CPU
from tensorlint.facts.objects import Scope
from tensorlint.facts.shapes import Axis, Gap, Shape
from tensorlint.facts.tensor import Assumed, Kind, Tensor, latent_tensor
from tensorlint.facts.values import NONE, External, OneOf, Role, Scalar, Seq, Unknown, Value
from tensorlint.interpreter.imports import Deferred
from tensorlint.interpreter.state import State
from tensorlint.library import weights
from tensorlint.library.classes import MODULE
from tensorlint.library.unseen import some_image
from tensorlint.mentions import imported_packages, mentions_torch

_TENSOR = re.compile(r"torch\.(\w*Tensor|nn\.Parameter)")
_ARRAY = frozenset({"numpy.ndarray", "numpy.typing.NDArray"})
SEQUENCES = frozenset({"list", "List", "Sequence", "Iterable"})
JAXTYPING_DTYPES = {name.replace("_", ""): dtype for name, dtype in dtypes.BY_NAME.items()}


def refine(vm: State, value: Unknown, annotation: ir.Expr, scope: Scope) -> Value:
    if value.usually is not None:
        return value
    if isinstance(annotation, ir.BinOp):
        sides = [side for side in (annotation.left, annotation.right) if not _is_none(side)]
        return _optional(refine(vm, value, sides[0], scope)) if len(sides) == 1 else value
    if isinstance(annotation, ir.Subscript):
        return _subscripted(vm, value, annotation, scope)
    if isinstance(annotation, ir.Name) and annotation.id in ("int", "float", "bool", "str"):
        if annotation.id == "int":
            return Scalar("int", value.as_size())
        return value if annotation.id == "str" else Scalar(annotation.id)  # type: ignore[arg-type]
    name = _library_name(annotation, scope)
    if _TENSOR.fullmatch(name):
        return _tensor(value)
    if name in _ARRAY:
        return _array(value, None)
    if name == Kind.IMAGE.value:
        return some_image(value)
    if name == MODULE and value.role is Role.ARGUMENT:
        return weights.unseen_model(vm, vm.site(annotation))
    return value


def _subscripted(vm: State, value: Unknown, annotation: ir.Subscript, scope: Scope) -> Value:
    index = annotation.index
    parts = index.items if isinstance(index, ir.Display) else (index,)
    head = annotation.value
    spelled = head.attr if isinstance(head, ir.Attribute) else getattr(head, "id", "")
    present = [part for part in parts if not _is_none(part)]
    if spelled in ("Optional", "Union") and len(present) == 1:
        return _optional(refine(vm, value, present[0], scope))
    if spelled == "Annotated" and parts:
        return refine(vm, value, parts[0], scope)
    if spelled in SEQUENCES and len(parts) == 1:
        element = refine(vm, value.alike(), parts[0], scope)
        element.origin = element.origin or value.origin
        return Seq("list", None, element) if isinstance(element, Tensor) else value
    if spelled == "NDArray" and _library_name(head, scope) in _ARRAY:
        dtype = dtypes.BY_NAME.get(getattr(index, "attr", ""))
        return _array(value, dtype)
    if len(parts) == 2 and isinstance(axes := getattr(parts[1], "value", None), str):
        array = refine(vm, value, parts[0], scope)
        if isinstance(array, Tensor) and "jaxtyping" in imported_packages(scope.source):
            dtype = JAXTYPING_DTYPES.get(spelled.lower())
            strides = array.strides if array.strides is shapes.CONTIGUOUS else None
            return array.but(dtype=dtype, shape=_jaxtyping_shape(axes), strides=strides)
    return value


def _tensor(value: Unknown) -> Tensor:
    latent = latent_tensor(value)
    return latent.but(kind=Kind.TORCH, assumed=latent.assumed & ~Assumed.KIND)


def _array(value: Unknown, dtype: dtypes.DType | None) -> Tensor:
    array = Tensor(Kind.NUMPY, dtype, CPU, False)
    array.origin = value.origin
    return array


def _optional(value: Value) -> Value:
    return value if isinstance(value, Unknown | OneOf) else OneOf((NONE, value))


def _is_none(node: ir.Expr) -> bool:
    return isinstance(node, ir.Constant) and node.value is None


def _library_name(node: ir.Expr, scope: Scope) -> str:
    """The dotted name that an annotation spells. No file is opened to find out."""
    if isinstance(node, ir.Attribute):
        return f"{_library_name(node.value, scope)}.{node.attr}"
    if isinstance(node, ir.Constant) and node.value in ("torch.Tensor", "Tensor"):
        return Kind.TORCH.value
    if not isinstance(node, ir.Name):
        return ""
    inner: Scope | None = scope
    while inner is not None:
        found = inner.find(node.id)
        if isinstance(found, Deferred):  # projects re-export `Tensor` from a module of their own
            return (
                Kind.TORCH.value if found.name == "Tensor" and mentions_torch(scope.source) else ""
            )
        if found is not None:
            return found.name if isinstance(found, External) else ""
        inner = inner.parent
    return ""


def _jaxtyping_shape(text: str) -> Shape:
    axes: list[Axis] = []
    for word in text.split():
        if word == "..." or word.startswith(("*", "#*")):
            axes.append(Gap(sizes.fresh_key()))
        elif word.isdecimal():
            axes.append(int(word))
        elif word.isidentifier() and not word.startswith("_"):
            axes.append(sizes.atom(word))
        else:
            axes.append(sizes.fresh())
    return tuple(axes) if sum(isinstance(axis, Gap) for axis in axes) < 2 else shapes.unknown()
