"""Abstract values other than tensors. Values never change; a `Cell` holds the newest version."""

from __future__ import annotations

import enum
from collections.abc import Callable, Hashable, Iterable, Mapping
from typing import TYPE_CHECKING, Literal, NamedTuple

from tensorlint.facts import sizes
from tensorlint.facts.evidence import Evidence
from tensorlint.facts.predicates import Condition, Predicate
from tensorlint.facts.sizes import Size
from tensorlint.ir import LiteralValue

if TYPE_CHECKING:
    from tensorlint.facts.devices import Device
    from tensorlint.facts.lineage import Origin
    from tensorlint.facts.shapes import Shape
    from tensorlint.facts.tensor import Tensor


class Value:
    # Class-level defaults keep construction cheap: most values never set these.
    cell: Cell | None = None  # shared by all versions of something that was changed in place
    origin: Origin | None = None
    has_identity = False  # objects and callables: a join keeps each as an option
    alternatives: tuple[tuple[Condition, Value], ...] = ()  # what it is on single paths
    predicate: Predicate | None = None  # what its truth says, if it is the result of a test
    usually: Value | None = None  # what it is while the options are as written
    template: str | None = None  # the `${...}` of a configuration that it was worked out from

    @property
    def first_version(self) -> Value:
        return self if self.cell is None else self.cell.first or self


class Cell:
    """One slot of the heap. None means that nothing has been stored."""

    __slots__ = ("first", "value")

    def __init__(self, value: Value | None = None) -> None:
        self.first = self.value = value


def current(value: Value) -> Value:
    cell = value.cell
    return value if cell is None else cell.value or value


class Role(enum.Enum):
    """Where an unknown came from, which decides what may be assumed of it."""

    NONE = enum.auto()
    ARGUMENT = enum.auto()  # of a function with no caller in sight
    FOREIGN = enum.auto()  # from another framework: never a torch tensor or module


class Presumed(NamedTuple):
    """What holds of an unknown, and of its items, if they turn out to be tensors."""

    device: Device | None = None
    grad: Evidence | None = None  # that it needs grad
    layout: Evidence | None = None  # that it is contiguous

    def besides(self, other: Presumed) -> Presumed:
        """For what comes of both, or is either. A GPU decides where the result of an op is."""
        if other is NOTHING or self is NOTHING:
            return other if self is NOTHING else self
        device = self.device if self.device and not self.device.is_cpu else other.device
        return Presumed(device or self.device, self.grad or other.grad, self.layout or other.layout)


NOTHING = Presumed()
FORGOTTEN = Presumed()  # nothing either, because it has been changed


class Unknown(Value):
    """A value of which nothing is known but its identity, and why."""

    presumed = NOTHING
    if_integer: Size | None = None
    formula: Callable[[], sizes.Formula] | None = None  # of that integer, for hints
    if_tensor: Tensor | None = None
    attributes: dict[str, Cell] | None = None

    def __init__(self, reason: str, role: Role = Role.NONE, name: str = "") -> None:
        self.reason = reason
        self.role = role
        self.name = name  # the parameter or attribute it was read from

    def alike(self, name: str = "") -> Unknown:
        """Another value from the same source."""
        other = Unknown(self.reason, self.role, name)
        other.origin, other.presumed = self.origin, self.presumed
        return other

    def presuming(self, presumed: Presumed) -> Unknown:
        """A new version of this value, whose parts are worked out afresh."""
        version = self.alike(self.name)
        version.presumed, version.if_integer = presumed, self.as_size()
        return version

    def as_size(self) -> Size:
        if self.if_integer is None:
            self.if_integer = sizes.standing_for(self.formula, self.name or "?")
        return self.if_integer


class Const(Value):
    """A Python literal. An `assumed` one is a default or the GPU arm of a choice."""

    likely: Evidence | None = None  # of the shape it was read from: it still decides branches

    def __init__(self, value: LiteralValue, assumed: Evidence | None = None) -> None:
        self.value = value
        self.assumed = assumed


def evidence_among(values: Iterable[Value | None]) -> Evidence | None:
    """What a result that is computed from these constants rests on."""
    return next((v.assumed for v in values if isinstance(v, Const) and v.assumed), None)


NONE = Const(None)
TRUE = Const(True)
FALSE = Const(False)

ScalarType = Literal["bool", "int", "float", "str"]
Lessons = tuple[Callable[[], object], ...]


class Scalar(Value):
    """A Python number or string of unknown value."""

    limits: tuple[float, float] | None = None  # of a number that is drawn at random

    def __init__(self, type: ScalarType, size: Size | None = None) -> None:
        self.type = type
        self.size = sizes.fresh() if size is None and type == "int" else size


def integer(size: Size, of: Tensor | None = None) -> Value:
    """`of` is the tensor from whose shape the size was read."""
    if not isinstance(size, int):
        return Scalar("int", size)
    constant = Const(size)
    if of is not None and of.has_assumed_shape:
        constant.likely = of.shape_evidence
    return constant


SeqType = Literal["list", "tuple", "set", "iterator"]


class Seq(Value):
    """A list, tuple, set or iterator: its exact `items`, or one `element` that stands for all."""

    stands_for: tuple[Seq, ...] = ()  # the lists of which it is one, under a key that is not known
    written: tuple[Value, Value] | None = None  # an index that is not known, and the item put there
    lists_options = False  # a loop over it must not blur one option with another

    def __init__(
        self,
        type: SeqType,
        items: tuple[Value, ...] | None,
        element: Value | None = None,
        length: Size | None = None,
        fields: tuple[str, ...] = (),
    ) -> None:
        self.type = type
        self.items = items
        self.element = element
        self.length: Size | None = length if items is None else len(items)
        self.fields = fields  # a named tuple's


def tuple_of(*items: Value, fields: tuple[str, ...] = ()) -> Seq:
    return Seq("tuple", items, fields=fields)


class Dict(Value):
    """A dict: the `entries` under literal keys, and `rest` for any others it may have."""

    def __init__(
        self,
        entries: Mapping[Hashable, Value],
        rest: Value | None = None,
        factory: Value | None = None,
    ) -> None:
        self.entries = entries
        self.rest = rest
        self.factory = factory  # a `defaultdict`'s value for a missing key


class SliceValue(Value):
    def __init__(self, lower: Value, upper: Value, step: Value) -> None:
        self.lower = lower
        self.upper = upper
        self.step = step


class ShapeValue(Value):
    """A `torch.Size` or NumPy shape, or part of one."""

    is_tuple = False  # NumPy's is a plain tuple, which `torch.Tensor` takes for data

    def __init__(self, shape: Shape, of: Tensor | None = None) -> None:
        self.shape = shape
        self.of = of  # set while it is that tensor's whole shape, so unpacking can fix its rank


class External(Value):
    """A dotted name in a library that is not read: `torch.nn.Linear`, `torch.channels_last`."""

    has_identity = True

    def __init__(self, name: str) -> None:
        self.name = name


class Handle(Value):
    """An object of a library class, whose methods are the rows named `type.method`."""

    has_identity = True

    def __init__(self, type: str, fields: Mapping[str, Value] | None = None) -> None:
        self.type = type
        self.fields = fields or {}


class OneOf(Value):
    """One of a few objects or callables, or an optional value."""

    def __init__(self, options: tuple[Value, ...]) -> None:
        self.options = options


class Test(Scalar):
    """A condition of unknown outcome, with what each outcome would teach."""

    __test__ = False  # for pytest

    def __init__(
        self, if_true: Lessons = (), if_false: Lessons = (), predicate: Predicate | None = None
    ) -> None:
        super().__init__("bool")
        self.if_true = if_true
        self.if_false = if_false
        self.predicate = predicate


class Position(Scalar):
    """What a loader's own samplers ask a data set for: Python's `int`, and never NumPy's."""

    def __init__(self) -> None:
        super().__init__("int")


class Rank(Scalar):
    """The unknown number of axes of a tensor."""

    def __init__(self, of: Tensor) -> None:
        super().__init__("int")
        self.of = of
