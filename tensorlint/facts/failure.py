"""An op that would raise, as data for the rules to word."""

from __future__ import annotations

import enum

from tensorlint.facts.devices import CPU
from tensorlint.facts.evidence import Evidence
from tensorlint.facts.tensor import Tensor


class Fault(enum.Enum):
    VIEW = enum.auto()  # the strides cannot give the shape
    NEGATIVE_STRIDE = enum.auto()  # a flipped array, or a negative slice step on a tensor
    OVERLAP = enum.auto()  # a write to elements that share memory, as after `expand`
    NUMPY = enum.auto()  # a tensor cannot become an array: its facts say why (grad, device, dtype)
    DEVICE = enum.auto()  # operands: the one on the CPU, then the one on the accelerator
    DTYPE = enum.auto()  # operands: the rejected one, then the one it had to match, if any
    BOOL_ARITHMETIC = enum.auto()
    SHAPE = enum.auto()
    LEAF_IN_PLACE = enum.auto()
    QUANTIZED = enum.auto()  # the operand is quantized and must be float, or the reverse
    SCALAR_OVERFLOW = enum.auto()  # a Python number does not fit the tensor's dtype


class Failure(Exception):
    """Raised inside a table row; the interpreter receives it as the op's outcome.

    `detail` completes "`op` ...", with the actual sizes or types: "expects 32 input features, but
    gets 1". The first operand is the one most likely at fault. `assumed` is what the row itself
    leaned on; the operands carry the evidence for their own facets.
    """

    def __init__(
        self, fault: Fault, detail: str, *operands: Tensor, assumed: Evidence | None = None
    ) -> None:
        super().__init__(detail)
        self.fault = fault
        self.detail = detail
        self.operands = operands
        self.assumed = assumed


class NeedsHost(Failure):
    """An operand that must stay on the CPU, wherever the others are, is on a GPU."""

    def __init__(self, detail: str, tensor: Tensor) -> None:
        super().__init__(Fault.DEVICE, detail, tensor.but(device=CPU), tensor)


class WrongRank(Failure):
    """Only the number of the tensor's axes is at fault."""

    def __init__(self, detail: str, tensor: Tensor) -> None:
        super().__init__(Fault.SHAPE, detail, tensor)
