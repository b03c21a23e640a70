"""What is known of one function from outside the code being run, as plain data.

A summary has no identity, heap or lineage, so it can be a constant or come from a file.
"""

from __future__ import annotations

from collections.abc import Mapping
from types import MappingProxyType
from typing import Any, NamedTuple

from tensorlint.facts.dtypes import DType
from tensorlint.facts.evidence import Evidence
from tensorlint.facts.sizes import Size
from tensorlint.facts.tensor import Kind

_NONE: Mapping[Any, Any] = MappingProxyType({})


class Sketch(NamedTuple):
    """The facts of one value. A facet that is None is left as it would be without the sketch.

    With no `kind`, the value may be anything, and `device` and a true `grad` hold for whatever
    tensors it has inside, as for a batch.
    """

    why: Evidence  # for every facet; without a site, it gets the parameter's or the call's
    kind: Kind | None = None
    dtype: DType | None = None
    device: str | None = None  # a device type, or `ANY_GPU`
    grad: bool | None = None
    shape: tuple[Size | str | None, ...] | None = None  # sizes, names, None, and at most one "..."
    items: tuple[Sketch | None, ...] | None = None  # it is a tuple of these
    element: Sketch | None = None  # it is a list of these
    entries: Mapping[str, Sketch] | None = None  # it is a dict with these, and perhaps more
    is_model: bool = False  # it is a module whose code is not in sight, on `device`


class Summary(NamedTuple):
    arguments: Mapping[str | int, Sketch] = _NONE  # by name, or by position after `self`
    result: Sketch | None = None
    modes: Mapping[str, Any] = _NONE  # the fields of `Modes` that it runs under
    returns_loss: bool = False  # its caller runs `backward` on the result, or on its "loss"
