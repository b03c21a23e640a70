"""What the guard remembers about a tensor.

A record hangs on the tensor's storage: views share it, it dies with the memory, and neither
`torch.save` nor pickle nor `deepcopy` takes it along. It never refers to a user's tensor.
"""

from __future__ import annotations

import math
from dataclasses import dataclass
from enum import Enum, auto
from typing import Any, NamedTuple

import torch

from runtime_guard._core.facts import Facts, Origin
from runtime_guard._core.ops import Op
from runtime_guard._core.placement import device_of
from runtime_guard._core.signals import pass_on
from runtime_guard._core.sites import Site
from runtime_guard._core.spot import Spot
from runtime_guard._core.values import Measure
from tensorlint.diagnostics import TrailStep

_ATTRIBUTE = "_tensorlint_record"


class Kind(Enum):
    DETACHED = auto()
    NO_GRAD = auto()
    DISCRETE = auto()  # argmax or a comparison
    INTEGER = auto()
    REBUILT = auto()  # out of torch and back
    TERM = auto()  # any of those, then added to a loss


@dataclass(frozen=True, eq=False, slots=True)
class Cut:
    kind: Kind
    spot: Spot
    cause: str
    epoch: int
    upstream: frozenset[int] = frozenset()  # ids of the trainable tensors before it, if known
    earlier: TrailStep | None = None
    leaf: Record | None = None  # set if the value was then made to require grad again
    is_scalar: bool = False

    @property
    def trail(self) -> tuple[TrailStep, ...]:
        return (*filter(None, [self.earlier]), self.spot.site.step(self.cause))


class Spread(NamedTuple):
    """An op that enlarged both operands, such as `(N, 1)` with `(N,)`."""

    spot: Spot
    op: Op
    operands: tuple[Facts, Facts]
    shape: tuple[int, ...]
    size: int  # the N
    deliberate: bool

    def survives_in(self, tensor: torch.Tensor) -> bool:
        return tuple(tensor.shape).count(self.size) >= 2 or tensor.numel() == math.prod(self.shape)


class Record:
    # Defaults live on the class, as most records never need more than their origins.
    made: Origin | None = None
    source: Origin | None = None  # where its dtype and device first appeared
    computed: Origin | None = None  # if `made` only copied the values
    born: Origin | None = None  # of a weight that has since moved to this memory
    thawed: Origin | None = None  # where a weight was made to require grad
    era = -1  # the session's, at the later of those
    written: Origin | None = None  # the last op that was seen to write in place,
    written_version = -1  # the version that it left,
    writes = 0  # and the count of such ops
    cut: Cut | None = None  # why its tensors that need no grad have none
    carried: tuple[Cut, ...] = ()  # cuts that matter if this value reaches a loss
    posed: dict[torch.Size, Site | None] | None = None  # shapes given an axis on purpose
    spread: Spread | None = None
    peak: tuple[object, Measure] | None = None  # of the whole memory, and for when it holds
    trials: tuple[Any, ...] = ()  # the passes in training mode that it comes from
    checked: object = None  # for when and for which table its indices are known to fit
    is_weight = False  # or a term of its update
    is_examined = False  # as a weight that is in no optimizer
    is_mask = False
    is_blank = False  # allocated, and not seen to be written since
    is_tallied = False  # the precision report has seen all its values
    grad_read = False
    spent = False  # a loss that has been backpropagated


def record_of(tensor: torch.Tensor) -> Record | None:
    storage = _storage(tensor)
    return None if storage is None else storage.__dict__.get(_ATTRIBUTE)


def ensure_record(tensor: torch.Tensor) -> Record:
    storage = _storage(tensor)
    if storage is None:
        return Record()
    record: Record | None = storage.__dict__.get(_ATTRIBUTE)
    if record is None:
        record = storage.__dict__[_ATTRIBUTE] = Record()
    return record


def facts_of(tensor: torch.Tensor) -> Facts:
    record = record_of(tensor)
    sized = not tensor.is_nested and not torch.nn.parameter.is_lazy(tensor)
    scattered = sized and tensor.layout is torch.strided and not tensor.is_contiguous()
    return Facts(
        tensor.dtype,
        tuple(tensor.shape) if sized else None,
        tensor.stride() if scattered else None,
        device_of(tensor),
        tensor.requires_grad,
        record.made if record else None,
        record.source if record else None,
    )


def is_blank(tensor: torch.Tensor) -> bool:
    """Whether it holds only what its memory held before, as the result of `empty` does."""
    record = record_of(tensor)
    if record is None or not record.is_blank:
        return False
    return tensor.is_inference() or tensor._version == 0  # counts the writes that pass unseen


def shares_memory(first: torch.Tensor, second: torch.Tensor) -> bool:
    storage = _storage(first)
    return storage is not None and storage is _storage(second)


def node_of(tensor: torch.Tensor) -> Any:
    """`grad_fn`, which raises for some views whose base has been written to."""
    try:
        return tensor.grad_fn
    except RuntimeError as error:
        pass_on(error)
        return None


def _storage(tensor: torch.Tensor) -> torch.UntypedStorage | None:
    try:
        return tensor.untyped_storage()
    except (RuntimeError, ValueError) as error:  # sparse, mkldnn, vmap-wrapped, or lazy
        pass_on(error)
        return None
