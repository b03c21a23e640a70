"""The facts of a value, and none of its data. No code of the user's runs here."""

from __future__ import annotations

import collections
import dataclasses
import sys
import types
from collections.abc import Callable, Sequence
from itertools import islice
from typing import Any, TypeVar

from tensorlint.recorded.format import ARRAYS, Seen
from tensorlint.recorded.merging import merge_all

T = TypeVar("T")

_MOST_CLASSES = 2000
_DEEPEST = 4
_MOST_ITEMS = 8
_MOST_KEYS = 32
_FEW = 4  # so short an axis holds channels or coordinates
_INDICES = ("int32", "int64", "bool")  # tokens and masks: each axis is a batch or a sequence
_CLASSES = {
    "torch": ("torch", "Tensor"),
    "module": ("torch.nn", "Module"),
    "numpy": ("numpy", "ndarray"),
    "image": ("PIL.Image", "Image"),
    "pandas": ("pandas.core.generic", "NDFrame"),
}
_CHANNELS = {"L": (), "P": (), "RGB": (3,), "RGBA": (4,)}


def once_for_each_class(ask: Callable[[type], T]) -> Callable[[type], T]:
    """By identity, since hashing a class may run its metaclass's code."""
    answers: dict[int, tuple[type, T]] = {}

    def answer(cls: type) -> T:
        known = answers.get(id(cls))
        if known is None:
            if len(answers) > _MOST_CLASSES:
                answers.clear()
            known = answers[id(cls)] = cls, ask(cls)
        return known[1]

    return answer


def kind_of(value: object) -> str:
    return _kind_of_class(type(value))


@once_for_each_class
def _kind_of_class(cls: type) -> str:
    for kind, (module, name) in _CLASSES.items():
        base = getattr(sys.modules.get(module), name, None)
        if base is not None and issubclass(cls, base):
            return kind
    return ""


class Describer:
    """For one observation. A size that may be otherwise on another run is named after its axis,
    if it is the first such size there, and is otherwise left out.
    """

    def __init__(self, *, is_batch: bool = False, fixed: frozenset[int] | None = None) -> None:
        self._is_batch = is_batch
        self._fixed = fixed  # the only large sizes that the maker settles, where that is known
        self._examples: dict[int, int] = {}

    def argument(self, value: Any) -> Seen | None:
        """Only the axes that surely stand for a batch or a sequence pass their size on."""
        seen = self.describe(value) if kind_of(value) in ARRAYS else None
        if seen is not None and seen.get("shape") and seen.get("dtype") not in _INDICES:
            for axis, size in enumerate(seen["shape"][1:], 1):
                if isinstance(size, str):
                    seen["shape"][axis] = None
        return seen

    def describe(self, value: Any, depth: int = 0) -> Seen | None:
        kind = kind_of(value)
        if kind == "torch":
            return self._tensor(value)
        if kind == "numpy":
            layout = _layout(value.shape, [step // (value.itemsize or 1) for step in value.strides])
            return self._array(kind, value.dtype.name, value.shape) | {"layout": layout}
        if kind == "pandas":
            dtypes = {*map(str, value.dtypes if value.ndim == 2 else [value.dtype])}
            return self._array(kind, dtypes.pop() if len(dtypes) == 1 else "", value.shape)
        if kind == "image" and value.mode in _CHANNELS:
            return {"kind": kind, "dtype": "uint8", "shape": [None, None, *_CHANNELS[value.mode]]}
        if kind == "module":
            return None if depth else _module(value)
        return self._container(value, depth + 1) if depth < _DEEPEST else None

    def _tensor(self, tensor: Any) -> Seen | None:
        import torch

        from runtime_guard._core.placement import device_of

        if issubclass(type(tensor), torch.nn.Parameter) or tensor.is_nested:
            return None
        if tensor.layout is not torch.strided or not all(type(n) is int for n in tensor.shape):
            return None
        seen = self._array("torch", str(tensor.dtype).removeprefix("torch."), tensor.shape)
        seen.update(device=device_of(tensor).type, layout=_layout(tensor.shape, tensor.stride()))
        if torch.is_grad_enabled():
            seen["grad"] = tensor.requires_grad
        is_cast = torch.is_autocast_enabled() or torch.is_autocast_enabled("cpu")
        if is_cast and seen["dtype"] in ("float16", "bfloat16"):
            del seen["dtype"]
        return seen

    def _array(self, kind: str, dtype: str, shape: Sequence[int]) -> Seen:
        sizes = [
            size if self._is_fixed(shape, axis, dtype) else self._example(axis, size)
            for axis, size in enumerate(shape)
        ]
        # The name of a type of strings tells the length of the longest.
        is_number = dtype.rstrip("0123456789") in (
            "float",
            "bfloat",
            "int",
            "uint",
            "complex",
            "bool",
        )
        return {"kind": kind, "dtype": dtype if is_number else None, "shape": sizes}

    def _is_fixed(self, shape: Sequence[int], axis: int, dtype: str) -> bool:
        size, rank = shape[axis], len(shape)
        if axis == 0:
            return rank == 3 and size in (1, 3) and not self._is_batch
        if dtype in _INDICES or not size:
            return size == 1
        is_middle = axis < rank - 1 and not (rank == 4 and axis == 1)
        if self._fixed is not None:
            return size in (1, 3) or (size in self._fixed and not is_middle)
        is_picture = rank == 4 or (rank == 3 and self._is_fixed(shape, 0, dtype))
        if axis >= rank - 2 and (is_middle or (is_picture and shape[-3] <= _FEW)):
            return size <= _FEW or shape[-2] == shape[-1]  # pictures of one size are square
        return size <= _FEW or not is_middle

    def _example(self, axis: int, size: int) -> str | None:
        """Sizes with two names could not be broadcast against each other."""
        if axis not in self._examples and not {1, size}.isdisjoint(self._examples.values()):
            return None
        return f"n{axis}" if self._examples.setdefault(axis, size) == size else None

    def _container(self, value: Any, depth: int) -> Seen | None:
        cls = type(value)
        if issubclass(cls, list | tuple):
            return self._sequence(value, list if issubclass(cls, list) else tuple, depth)
        if issubclass(cls, dict):
            return self._record("dict" if cls is dict else "object", value, depth)
        if issubclass(cls, collections.UserDict):
            return self._record("object", vars(value).get("data", {}), depth)
        if cls is types.SimpleNamespace:
            return self._record("object", vars(value), depth)
        if dataclasses.is_dataclass(cls):
            names = (field.name for field in dataclasses.fields(cls))
            return self._record("dataclass", {n: getattr(value, n, None) for n in names}, depth)
        return None

    def _sequence(self, value: Any, base: Any, depth: int) -> Seen | None:
        items = [self.describe(item, depth) for item in islice(base.__iter__(value), _MOST_ITEMS)]
        if not any(items):
            return None if items else {"kind": base.__name__}
        # A loader gives a list where the sample was a tuple.
        is_counted = base is list and not self._is_batch and merge_all(items) is not None
        if is_counted or base.__len__(value) > _MOST_ITEMS:
            return {"kind": base.__name__, "each": merge_all(items)}
        fields = getattr(type(value), "_fields", None)
        return {"kind": base.__name__, "items": items} | ({"fields": [*fields]} if fields else {})

    def _record(self, kind: str, parts: dict[Any, Any], depth: int) -> Seen | None:
        pairs = [*islice(dict.items(parts), _MOST_KEYS)]
        if dict.__len__(parts) > _MOST_KEYS or not all(type(key) is str for key, _ in pairs):
            rest = merge_all(self.describe(part, depth) for _, part in pairs[:_MOST_ITEMS])
            return rest and {"kind": kind, "entries": {}, "rest": rest}
        entries = {key: self.describe(part, depth) for key, part in pairs}
        return {"kind": kind, "entries": entries} if any(entries.values()) else None


def _module(module: Any) -> Seen | None:
    from runtime_guard._core.placement import device_of

    weights = list(sys.modules["torch"].nn.Module.parameters(module))
    facets = {
        "dtype": {str(weight.dtype).removeprefix("torch.") for weight in weights},
        "device": {device_of(weight).type for weight in weights},
        "grad": {weight.requires_grad for weight in weights},
    }
    agreed = {facet: facts.pop() if len(facts) == 1 else None for facet, facts in facets.items()}
    return {"kind": "module", **agreed} if weights else None


def _layout(shape: Sequence[int], strides: Sequence[int]) -> str | list[int] | None:
    """The axes from the outermost in memory to the innermost, if they leave no holes."""
    long = [axis for axis, size in enumerate(shape) if size > 1]
    if any(strides[axis] < 0 for axis in long):
        return "flipped"
    order, step = sorted(long, key=lambda axis: -strides[axis]), 1
    for axis in reversed(order):
        if strides[axis] != step:
            return None
        step *= shape[axis]
    if order == long:
        return "contiguous"
    rest = iter(order)
    return [next(rest) if axis in long else axis for axis in range(len(shape))]
