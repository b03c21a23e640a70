"""What library models may ask of the interpreter, and how they register themselves."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import Protocol

from tensorlint.events import Context, Event
from tensorlint.facts.arguments import Arguments
from tensorlint.facts.heap import Heap
from tensorlint.facts.lineage import Site
from tensorlint.facts.modes import Modes
from tensorlint.facts.objects import Function, Instance
from tensorlint.facts.predicates import Path
from tensorlint.facts.summary import Sketch, Summary
from tensorlint.facts.tensor import Tensor
from tensorlint.facts.values import Seq, Unknown, Value
from tensorlint.ir import Source


class Files(Protocol):
    """The project around the code. Cached findings depend on every answer."""

    def folders_of(self, source: Source) -> list[str]:
        """From the file's own up to the project's root."""

    def has(self, path: str) -> bool: ...

    def read(self, path: str) -> str | None: ...

    def locate(self, importer: Source, name: str) -> Value | None:
        """The module, or the member of one, that a dotted name stands for."""


class Record(Protocol):
    """What a recorded run saw. Unlike a summary, it only fills in what the code leaves open."""

    def fill(
        self, vm: Machine, value: Value, site: Site, given: Arguments | None = None
    ) -> Value: ...

    def fill_arguments(
        self, vm: Machine, function: Function, variables: dict[str, Value], call: Site | None
    ) -> None: ...

    def model_called(self, vm: Machine, callee: Value, site: Site) -> Value | None:
        """The module that an unknown callee was."""

    def accepted(self, site: Site, arguments: Arguments, argument: Value) -> Sketch | None:
        """What a model took in that argument's place. It has a device if the model had a GPU."""


class Machine(Protocol):
    files: Files
    record: Record | None
    process: Instance  # holds the global state of libraries
    heap: Heap
    modes: Modes
    context: Context
    path: Path
    events: list[Event]
    gradients: Instance  # holds what is known of all gradients at once
    evaluated: dict[Instance, None]  # the modules that were ever put in evaluation mode
    quantizes: bool  # a quantized tensor or layer has been made
    is_for_hints: bool
    summaries: list[Summaries]

    def note_rank(self, tensor: Tensor, rank: int) -> None:
        """The code has shown the rank of a tensor, which was unknown."""

    def note_work(self) -> None:
        """A tensor or a layer was made, so the code being followed is worth following."""

    def runs_on_host(self) -> bool:
        """A model is written for any device, but the one that is running is seen on the CPU."""

    def admits_work(self) -> bool:
        """Counts one step of a model that calls itself."""

    def variable(self, name: str) -> Value | None:
        """A local variable of the function that is running."""

    def call(self, callee: Value, arguments: Arguments, site: Site) -> Value: ...

    def call_method(
        self, receiver: Value, name: str, arguments: Arguments, site: Site
    ) -> Value: ...

    def attribute(self, value: Value, name: str, site: Site) -> Value: ...

    def set_attribute(self, holder: Value, name: str, value: Value, site: Site) -> None: ...

    def item(self, value: Value, index: Value, site: Site) -> Value: ...

    def iterate(self, value: Value, site: Site) -> Seq: ...

    def binary(self, op: str, left: Value, right: Value, site: Site) -> Value: ...

    def repeat(self, body: Callable[[], object], iterable: Value, site: Site) -> None:
        """Run `body` as the body of a loop."""


class Summaries:
    """A source of summaries. Of those in `Machine.summaries`, the first to answer is believed."""

    def of_entry(
        self, vm: Machine, function: Function, instance: Instance | None
    ) -> Summary | None:
        """For a function that is about to run with no caller in sight."""
        return None

    def of_call(
        self, vm: Machine, callee: Function | str, arguments: Arguments, site: Site
    ) -> Summary | None:
        """For a call that is not followed. A name is dotted; an unknown's method is "?.name"."""
        return None


CONTRACTS: list[Summaries] = []  # the sources that need no project: each framework adds its own


Model = Callable[[Machine, Arguments, Site], Value]

# By dotted name. A method is listed under its class and gets the receiver first.
MODELS: dict[str, Model] = {}


class Native(Value):
    """A library function, or a method not yet bound, that a model stands for."""

    has_identity = True

    def __init__(self, name: str, model: Model) -> None:
        self.name = name
        self.model = model


def first(arguments: Arguments, name: str = "") -> Value:
    return arguments.get(0, name) or Unknown("an argument that is not given")


def last(arguments: Arguments) -> Value:
    return first(Arguments(arguments.values()[-1:]))


def receiver(arguments: Arguments) -> Instance:
    """The object of a method call; a throwaway when a method is called on something else."""
    value = arguments.get(0)
    return value if isinstance(value, Instance) else Instance(None)


def models(*names: str) -> Callable[[Model], Model]:
    def register(model: Model) -> Model:
        MODELS.update(dict.fromkeys(names, model))
        return model

    return register


def methods(class_name: str, *names: str) -> Callable[[Model], Model]:
    return models(*(f"{class_name}.{name}" for name in names))


def properties(class_name: str, *names: str) -> Callable[[Model], Model]:
    """The model runs when the attribute is read."""
    return methods(class_name, *(f"<{name}>" for name in names))


def new_object(vm: Machine, library: str, attributes: Mapping[str, Value | None]) -> Instance:
    instance = Instance(None, library)
    for name, value in attributes.items():
        if value is not None:
            vm.heap.store(instance, name, value)
    return instance
