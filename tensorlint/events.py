"""What the interpreter saw, in the order it happened. Rules read these records and nothing else."""

from __future__ import annotations

import enum
from collections.abc import Mapping
from typing import NamedTuple

from tensorlint.facts.arguments import Arguments
from tensorlint.facts.evidence import Evidence
from tensorlint.facts.failure import Failure
from tensorlint.facts.lineage import Site
from tensorlint.facts.modes import Modes
from tensorlint.facts.objects import Function, Instance
from tensorlint.facts.predicates import Condition
from tensorlint.facts.tensor import Tensor
from tensorlint.facts.values import Value
from tensorlint.ir import Call


class Branch:
    """One arm of a condition whose outcome is unknown."""

    __slots__ = ("outer", "test")

    def __init__(self, outer: Branch | None, test: Site | None) -> None:
        self.outer = outer
        self.test = test


def encloses(outer: Branch | None, inner: Branch | None) -> bool:
    """Whether being in `inner` means being in `outer`. None stands for no condition."""
    while inner is not None and inner is not outer:
        inner = inner.outer
    return inner is outer


def _is_tested(inner: Branch | None, outer: Branch | None) -> bool:
    """Whether a condition that the code spells out lies between the two."""
    while inner is not None and inner is not outer:
        if inner.test is not None:
            return True
        inner = inner.outer
    return False


class Pass:
    """One run of a loop's body. Unless `unrolled`, it stands for every iteration."""

    __slots__ = ("branch", "iterable", "site", "superseded", "unrolled")

    def __init__(
        self, site: Site, iterable: Value | None, branch: Branch | None, unrolled: bool = False
    ) -> None:
        self.site = site
        self.iterable = iterable  # None for `while`
        self.branch = branch
        self.unrolled = unrolled
        self.superseded = False  # it saw only the facts of the first iteration


class Context(NamedTuple):
    """The circumstances of an event. Loops and branches carry through calls."""

    branch: Branch | None = None
    entry: Function | None = None  # the function with no caller in sight; None for the script
    function: Function | None = None
    module: Instance | None = None  # the innermost `nn.Module` being called
    loops: tuple[Pass, ...] = ()
    gpu_assumed: Evidence | None = None  # under `if torch.cuda.is_available()`
    expects_errors: bool = False  # in a `try` that catches them, or `pytest.raises`
    speculative: bool = False  # in one of several callees, which may never get these arguments
    on_host: bool = False  # in code that runs only where there is no GPU
    sample_call: Site | None = None  # the call of a `__getitem__` that is running
    defied: tuple[Evidence, ...] = ()  # the options that, as written, do not lead here

    def within(self, branch: Branch) -> Context:
        return tuple.__new__(Context, (branch, *self[1:]))

    def running(self, function: Function) -> Context:
        return tuple.__new__(Context, (*self[:2], function, *self[3:]))

    @property
    def is_provisional(self) -> bool:
        """Under a condition in a first pass: the arm may not be taken with these facts."""
        return any(run.superseded and _is_tested(self.branch, run.branch) for run in self.loops)


class Applied(NamedTuple):
    """A row of the op tables ran."""

    site: Site
    context: Context
    modes: Modes
    key: str
    name: str
    args: Mapping[str, Value]
    arguments: Arguments  # as written, with a method's receiver first
    result: Value
    mutated: Value | None  # the old version of what was changed in place
    layer: Instance | None


class Failed(NamedTuple):
    """A row of the op tables would raise."""

    site: Site
    context: Context
    modes: Modes
    key: str
    name: str
    args: Mapping[str, Value]
    arguments: Arguments
    failure: Failure
    result: Value  # an unknown, so that one mistake gives one finding
    layer: Instance | None


class OnPath(NamedTuple):
    """An op as it runs on one of the paths that made its operands.

    `event` is no part of the run itself, which has the same op with what holds on every path.
    """

    site: Site
    context: Context
    event: Applied | Failed
    condition: Condition
    is_sure: bool  # no other path leads to the op
    later: Condition  # the tests on the way from there to the op, whose outcome it leaves open


class Supposed(NamedTuple):
    """An op would raise, were an operand of unknown device or dtype on a GPU, or float32."""

    site: Site
    context: Context
    event: Failed  # no part of the run itself
    plain: Applied  # the same op as it ran


class Switched(NamedTuple):
    """Where evaluation mode, or loss scaling, was last turned on or off."""

    site: Site
    context: Context
    is_on: bool


class TrainingState(NamedTuple):
    mode: Switched | None = None  # of the module that is called: on for evaluation
    parameters: tuple[Value, ...] = ()  # of the optimizer that steps, or is cleared
    scaled_at: Site | None = None  # the `backward` that left the gradients scaled


NO_TRAINING_STATE = TrainingState()


class Repeated(NamedTuple):
    """A loop goes on to its next iteration with a module that it put in evaluation mode."""

    site: Site
    context: Context
    run: Pass
    module: Instance
    mode: Switched


class Called(NamedTuple):
    """A call of library code that has state, or of code that is not modelled at all.

    `name` is dotted ("torch.optim.Optimizer.step"), or "?.step" for a method of something
    unknown. A method's receiver is the first argument.
    """

    site: Site
    context: Context
    modes: Modes
    name: str
    arguments: Arguments
    result: Value
    modelled: bool
    state: TrainingState = NO_TRAINING_STATE  # as the call found it


class Gap(enum.Enum):
    """Why a call is not followed. The values are public: `--gaps` prints them."""

    BUDGET = "budget"
    REPEAT = "repeat"
    DEPTH = "depth"
    ARGUMENTS = "arguments"
    NO_TENSORS = "no-tensors"
    NOT_MODELLED = "not-modelled"
    UNKNOWN_CALLEE = "unknown-callee"
    CONFIGURATION = "configuration"


class Skipped(NamedTuple):
    """A call of the user's code that was not followed."""

    site: Site
    context: Context
    name: str
    arguments: Arguments
    gap: Gap


class Unread(NamedTuple):
    """A configuration file or a stub could not be used, so its values are unknown."""

    site: Site
    context: Context
    name: str
    reason: str


class Configured(NamedTuple):
    """What is called here was chosen by an option."""

    site: Site
    context: Context
    evidence: Evidence


class Constructed(NamedTuple):
    """The `__init__` of one of the user's classes ran to its end."""

    site: Site
    context: Context
    instance: Instance
    initialised: bool
    unregistered: tuple[tuple[str, Tensor], ...] = ()  # what only plain lists and dicts hold


class Staged(NamedTuple):
    """A step of quantization, such as "prepare" or "convert", was applied to a model."""

    site: Site
    context: Context
    step: str
    mode: str  # "eager", "fx", "pt2e" or "torchao"
    arguments: Arguments
    model: Value
    result: Instance  # a copy, unless it works in place
    in_place: bool | None
    layers: tuple[Instance, ...]  # of the result, itself first
    is_in_sight: bool  # these are all its layers, and no `qconfig` was set out of sight
    has_qconfig: bool
    prepared: Staged | None  # the step that prepared the model


class Backward(NamedTuple):
    """`loss.backward()`, or a loss that a framework will call it on."""

    site: Site
    context: Context
    modes: Modes
    loss: Value
    by_framework: bool = False
    retains_graph: bool = False  # or it may
    is_partial: bool = False  # `inputs=` limits it to a part of the graph


class Returned(NamedTuple):
    """A function with no caller in sight gave this result."""

    site: Site
    context: Context
    value: Value


class Assigned(NamedTuple):
    """A variable, attribute or item was given a value. `site.node` is the target."""

    site: Site
    context: Context
    value: Value
    holder: Value | None = None  # the object, list or dict; None for a variable
    weights: tuple[Tensor, ...] = ()  # that train, in a part that a model gets once it is built


class Accumulated(NamedTuple):
    """`total += value`, or `items.append(value)`."""

    site: Site
    context: Context
    value: Value
    before: Value
    after: Value


class Discarded(NamedTuple):
    """The result of an expression statement."""

    site: Site
    context: Context
    value: Value


class Referenced(NamedTuple):
    """The checked file names something of torch or torchvision, in code that may never run."""

    site: Site
    context: Context
    name: str  # dotted, with import aliases resolved
    imported: str  # the part of `name` that an import stands for; empty in the import itself
    call: Call | None  # where it is what is called


class Missed(NamedTuple):
    """An attribute that is not modelled was read from a torch tensor."""

    site: Site
    context: Context
    tensor: Value
    name: str


Event = (
    Applied
    | Failed
    | OnPath
    | Supposed
    | Called
    | Repeated
    | Skipped
    | Unread
    | Configured
    | Constructed
    | Staged
    | Backward
    | Returned
    | Assigned
    | Accumulated
    | Discarded
    | Referenced
    | Missed
)
