"""One op as the checks see it."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from types import FrameType
from typing import Any

import torch
from torch import Tensor

from runtime_guard._core.modules import running_module
from runtime_guard._core.ops import Op
from runtime_guard._core.options import Options
from runtime_guard._core.session import Session
from runtime_guard._core.sites import locate
from runtime_guard._core.spot import Spot
from runtime_guard._core.values import plain


class Call:
    __slots__ = (
        "args",
        "caller",
        "cleanup",
        "kwargs",
        "op",
        "options",
        "own",
        "session",
        "site",
        "tensors",
        "values",
    )

    def __init__(
        self,
        session: Session,
        options: Options,
        values: bool,
        op: Op,
        args: tuple[Any, ...],
        kwargs: dict[str, Any],
        frame: FrameType,
    ) -> None:
        self.session = session
        self.options = options
        self.values = values  # whether values may be read
        self.op = op
        self.args = args
        self.kwargs = kwargs
        # `own`: the user wrote this op, or the torch call that it is part of
        self.site, self.caller, self.own = locate(frame)
        self.tensors = tensors_in(args)
        if kwargs:
            self.tensors += tensors_in([value for key, value in kwargs.items() if key != "out"])
        self.cleanup: Callable[[], None] | None = None  # runs even if the op raises

    def argument(self, position: int, name: str) -> Any:
        return self.args[position] if position < len(self.args) else self.kwargs.get(name)

    def spot(self) -> Spot:
        return Spot(self.session.log, self.site, running_module(), bool(self.options.strict))

    def readable(self, tensor: torch.Tensor) -> torch.Tensor | None:
        values = plain(tensor)
        if isinstance(values, str):
            self.session.log.skipped[f"values of {values} tensors"] += 1
            return None
        return values


# A check runs before the op, and may ask to see the result.
After = Callable[[Call, Any], None]
Check = Callable[[Call], After | None]


def tensors_in(values: Sequence[Any]) -> list[Tensor]:
    found = []
    for value in values:
        if isinstance(value, Tensor):
            found.append(value)
        # A long list of numbers is data, and not worth a pass.
        elif isinstance(value, (list, tuple)) and (len(value) <= 8 or isinstance(value[0], Tensor)):
            found += [item for item in value if isinstance(item, Tensor)]
    return found
