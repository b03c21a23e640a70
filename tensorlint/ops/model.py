"""The rows of the op tables."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass

from tensorlint.facts.devices import Device
from tensorlint.facts.dtypes import DType
from tensorlint.facts.lineage import Cut
from tensorlint.facts.shapes import Shape, Strides
from tensorlint.facts.tensor import Bounds, Kind
from tensorlint.facts.values import Value
from tensorlint.ops.call import Call


@dataclass(slots=True, eq=False, repr=False)
class Op:
    """What one library call does to facts. A facet that a row omits is unknown.

    A facet raises `Failure` where the library would raise. A method's receiver is its first
    parameter. `result` replaces the facets where they are awkward or the result is no tensor.
    """

    names: tuple[str, ...]
    params: str
    key: str = ""  # what rules know it by, in torch and NumPy alike; default: the first name's end
    kind: Kind = Kind.TORCH
    dtype: Callable[[Call], DType | None] | None = None
    device: Callable[[Call], Device | None] | None = None
    shape: Callable[[Call], Shape | None] | None = None
    strides: Callable[[Call, Shape], Strides] | None = None
    bounds: Callable[[Call], Bounds | None] | None = None
    result: Callable[[Call], Value] | None = None
    reads: tuple[str, ...] | None = None  # parameters whose values reach the result; default all
    cut: Cut | None = None  # why the result never has its inputs' gradient
    cut_if: Callable[[Call], bool] | None = None  # limits `cut` to some calls
    is_property: bool = False
    mutates: str | None = None  # the parameter of which the result is the new version
    settles: int = 0  # the `Assumed` facets for which the result does not rely on the arguments
    samples: tuple[str, ...] = ()  # argument lists that the tests run on the real library

    def __post_init__(self) -> None:
        self.key = self.key or self.names[0].rpartition(".")[2]


@dataclass(slots=True, eq=False, repr=False)
class Layer:
    """A `torch.nn` class. `forward` sees the constructor's arguments and `state` beside its own.

    `state` gives the parameters (with `is_parameter` set), the buffers and any derived
    attributes; they are passed to `forward` as `.to()` and freezing have left them.
    """

    names: tuple[str, ...]
    params: str
    forward: Op
    state: Callable[[Call], Mapping[str, Value]] | None = None
    samples: tuple[tuple[str, str], ...] = ()  # the constructor's arguments, and the call's
