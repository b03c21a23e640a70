"""Where values came from: a graph beside the facts, left out when facts are compared."""

from __future__ import annotations

import enum
import itertools
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from tensorlint.facts.sites import Site as Site
from tensorlint.facts.values import Value

now = itertools.count().__next__  # orders steps and tests; only the order means anything


class Cut(enum.Enum):
    """Why a result has no gradient although an input may have one."""

    DETACH = enum.auto()  # `.detach()`, `.data`
    NO_GRAD = enum.auto()  # computed while grad mode was off
    INTEGER_CAST = enum.auto()
    REBUILT = enum.auto()  # `torch.tensor(x)` and its relatives
    LEFT_TORCH = enum.auto()  # `.item()`, `.tolist()`, `float(x)`, NumPy
    INDICES = enum.auto()  # `argmax`, `nonzero`, the indices of `topk`
    COMPARISON = enum.auto()  # a bool result
    FIRST_ORDER = enum.auto()  # `autograd.grad` without `create_graph`


@dataclass(slots=True, eq=False, repr=False)
class Origin:
    """The step that made a value: a node of the graph, shared by refined copies of the value."""

    op: str  # an `Op.key`, or one of the interpreter's own steps below
    name: str  # the full name that was called, such as "numpy.loadtxt"
    site: Site
    inputs: tuple[Value, ...]  # what the result's values were computed from
    arguments: Mapping[str, Value]  # all arguments, by parameter name
    cut: Cut | None = None
    chains: dict[object, list[Any]] | None = None  # what the rules have found by looking back
    time: int = field(default_factory=now)


JOIN = "<join>"  # one of `inputs`, depending on the path
OPAQUE = "<unknown>"  # code that is not modelled was given `inputs`
PARAMETER = "<parameter>"  # an argument of a function with no caller in sight
PYTHON = "<python>"  # arithmetic on Python numbers
UNKNOWN_MODEL = "<model>"  # the output of a module whose code is not in sight
COLLATE = "<collate>"  # a batch that a DataLoader made of samples
FUNCTION = "<function>"  # the result of `autograd.Function.apply`
