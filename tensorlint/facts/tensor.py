"""The facts known about a tensor or an array. Each facet is None when unknown."""

from __future__ import annotations

import enum
from typing import Any, NamedTuple

from tensorlint.facts import shapes, sizes
from tensorlint.facts.devices import Device
from tensorlint.facts.dtypes import DType
from tensorlint.facts.evidence import PROVED, Assumptions, Basis, Evidence
from tensorlint.facts.shapes import CONTIGUOUS, Shape, Strides
from tensorlint.facts.sizes import Size
from tensorlint.facts.values import Presumed, Unknown, Value


class Kind(enum.Enum):
    """The value is the prefix under which the op tables list the kind's methods."""

    TORCH = "torch.Tensor"
    NUMPY = "numpy.ndarray"  # NumPy scalars too, with shape ()
    PANDAS = "pandas.DataFrame"  # a Series too, with rank 1
    IMAGE = "PIL.Image.Image"  # with the facts of `np.asarray(image)`
    MAYBE = "maybe"  # anything at all; the facts hold if it turns out to be a torch tensor


class Assumed:
    """The facets for which `Tensor.assumed` may hold evidence. A device carries its own."""

    KIND = 1
    DTYPE = 2
    GRAD = 4
    SHAPE = 8
    LAYOUT = 16


class Bounds(NamedTuple):
    """No element lies outside. If `reached`, elements lie at or near both ends."""

    low: float
    high: float
    reached: bool = False


class Tensor(Value):
    flipped: bool = False  # known to have a negative stride
    leaf: bool | None = None
    is_parameter = False
    base: Tensor | None = None  # the tensor whose memory this one is known to share
    members: tuple[Tensor, ...] = ()  # the parameters it stands for, in `model.parameters()`
    members_of: Value | None = None  # ... and their module, which may have more out of sight
    stands_for_some = False  # ... of which it is only an unknown part
    columns: dict[str, Tensor] | None = None  # of a data frame, as far as they are known
    _as_size: Size | None = None

    def __init__(
        self,
        kind: Kind,
        dtype: DType | None = None,
        device: Device | None = None,
        grad: bool | None = None,
        shape: Shape | None = None,
        strides: Strides = None,
        bounds: Bounds | None = None,
        assumed: Assumptions = PROVED,
    ) -> None:
        self.kind = kind
        self.dtype = dtype
        self.device = device
        self.grad = grad
        self.shape = shapes.unknown() if shape is None else shape
        self.strides = strides
        self.bounds = bounds
        self.assumed = assumed

    def but(self, **facets: Any) -> Tensor:
        """A copy with some facets changed. It keeps the origin, and is not an alias."""
        copy = Tensor.__new__(Tensor)
        copy.__dict__ = {**self.__dict__, **_NOT_COPIED, **facets}
        if self.alternatives and _GEOMETRY.isdisjoint(facets):
            copy.alternatives = tuple(
                (condition, value.but(**facets))
                for condition, value in self.alternatives
                if isinstance(value, Tensor)
            )
        return copy

    @property
    def rank(self) -> int | None:
        return shapes.rank(self.shape)

    @property
    def owner(self) -> Tensor:
        """The tensor that owns this one's memory."""
        return self.base or self

    @property
    def on_accelerator(self) -> bool:
        return self.device is not None and not self.device.is_cpu

    @property
    def is_quantized(self) -> bool:
        return self.dtype is not None and self.dtype.category == "quantized"

    @property
    def has_assumed_shape(self) -> bool:
        return bool(self.assumed.facets & Assumed.SHAPE)

    @property
    def shape_evidence(self) -> Evidence | None:
        return (self.assumed & Assumed.SHAPE).first

    @property
    def device_evidence(self) -> list[Evidence]:
        return [self.device.assumed] if self.device and self.device.assumed else []

    @property
    def is_torch(self) -> bool:
        """Whether it is a torch tensor for certain."""
        return self.kind is Kind.TORCH and not self.is_in_doubt

    @property
    def is_in_doubt(self) -> bool:
        """Whether it may be a record or a module after all. A recorded run has seen what it is."""
        why = (self.assumed & Assumed.KIND).first
        return why is not None and why.basis is not Basis.RECORDED

    def as_size(self) -> Size:
        if self._as_size is None:
            self._as_size = sizes.fresh()
        return self._as_size

    @property
    def outline(self) -> str:
        return (self.dtype.name if self.dtype else "?") + shapes.show(self.shape)

    def __repr__(self) -> str:
        text = self.outline
        if self.kind not in (Kind.TORCH, Kind.MAYBE):
            return f"{_KIND_NAMES[self.kind]} {text}"
        if self.device is not None:
            text += f" on {self.device}"
        return text + ", requires grad" * bool(self.grad)


_NOT_COPIED = {"cell": None, "_as_size": None, "alternatives": (), "members": ()}
# A change of any other facet holds on every path alike.
_GEOMETRY = frozenset({"shape", "strides", "alternatives"})
_KIND_NAMES = {Kind.NUMPY: "ndarray", Kind.PANDAS: "pandas", Kind.IMAGE: "image"}


def latent_tensor(unknown: Unknown) -> Tensor:
    """What an unknown would be, were it a tensor."""
    if unknown.if_tensor is None:
        device, grad, layout = unknown.presumed
        tensor = Tensor(Kind.MAYBE, None, device, shape=shapes.unknown(unknown.name or "?"))
        if layout is not None:
            tensor.strides, tensor.assumed = CONTIGUOUS, layout.of(Assumed.LAYOUT)
        if grad is not None:
            tensor.grad, tensor.assumed = True, tensor.assumed | grad.of(Assumed.GRAD)
        tensor.origin = unknown.origin
        tensor.alternatives = tuple(
            (condition, one)
            for condition, one in unknown.alternatives
            if isinstance(one, Tensor) and one.kind is Kind.TORCH
        )
        unknown.if_tensor = tensor
    return unknown.if_tensor


def presumed_of(container: Tensor) -> Presumed:
    """For the parts of what was taken for a tensor, and is a tuple or a dict after all."""
    doubt, device = container.assumed & Assumed.KIND, container.device
    why = (container.assumed & Assumed.GRAD).first or doubt.first
    if device is not None and not device.assumed:
        device = Device(device.type, doubt.first) if doubt and not device.is_cpu else None
    layout = (container.assumed & Assumed.LAYOUT).first if container.strides is CONTIGUOUS else None
    return Presumed(device, why if container.grad else None, layout)
