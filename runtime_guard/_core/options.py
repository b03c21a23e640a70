"""What one guard asks for, checked on the way in."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass, fields, replace
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    import torch


@dataclass(frozen=True, slots=True)
class Options:
    """`None` leaves the choice to the enclosing guard."""

    dtype: torch.dtype | None = None
    device: torch.device | None = None
    contiguous: bool | None = None
    strict: bool | None = None
    values: bool | None = None
    every: int | None = None
    index_wait: bool | None = None
    ops: frozenset[str] = frozenset()
    functions: tuple[type, ...] = ()  # the `autograd.Function` classes among `ops`

    @classmethod
    def checked(
        cls,
        dtype: object = None,
        device: object = None,
        contiguous: object = None,
        ops: object = None,
        strict: object = None,
        values: object = None,
        every: object = None,
        index_wait: object = None,
    ) -> Options:
        if every is not None and (not isinstance(every, int) or isinstance(every, bool)):
            raise TypeError(f"every must be a whole number of steps, not {every!r}")
        if every is not None and every < 1:
            raise ValueError(f"every must be at least 1, not {every}")
        wanted = as_dtype(dtype)
        if wanted is not None and not wanted.is_floating_point:
            raise ValueError(
                f"dtype concerns floating-point operands, so it cannot be {wanted};"
                " `expect` checks a single tensor of any dtype"
            )
        names, functions = _as_ops(ops)
        return cls(
            wanted,
            as_device(device),
            as_flag("contiguous", contiguous),
            as_flag("strict", strict),
            as_flag("values", values),
            every,
            as_flag("index_wait", index_wait),
            names,
            functions,
        )

    def within(self, outer: Options) -> Options:
        stated = {field.name: getattr(self, field.name) for field in fields(self)}
        stated["ops"] = self.ops | outer.ops
        return replace(outer, **{key: value for key, value in stated.items() if value is not None})

    @property
    def has_contract(self) -> bool:
        return self.dtype is not None or self.device is not None or bool(self.contiguous)


def as_flag(name: str, value: object) -> bool | None:
    if value is None or isinstance(value, bool):
        return value
    raise TypeError(f"{name} must be True or False, not {value!r}")


def as_dtype(value: object) -> torch.dtype | None:
    if value is None:
        return None
    import torch

    dtype = vars(torch).get(value.removeprefix("torch.")) if isinstance(value, str) else value
    if isinstance(dtype, torch.dtype):
        return dtype
    error = ValueError if isinstance(value, str) else TypeError
    raise error(f"dtype must be a torch dtype such as float32 or bfloat16, not {value!r}")


def as_device(value: object) -> torch.device | None:
    if value is None:
        return None
    import torch

    problem = f"device must be a torch device such as cpu, cuda or cuda:1, not {value!r}"
    if not isinstance(value, (str, torch.device)):
        raise TypeError(problem)
    try:
        return torch.device(value)
    except RuntimeError:
        raise ValueError(problem) from None


def _as_ops(ops: Any) -> tuple[frozenset[str], tuple[type, ...]]:
    if ops is None:
        return frozenset(), ()
    import torch

    from runtime_guard._core.ops import requested_name

    if isinstance(ops, str) or callable(ops):
        ops = [ops]
    if not isinstance(ops, Iterable):
        raise TypeError(f"ops must be a list of torch functions or their names, not {ops!r}")
    names, functions = set(), []
    for op in ops:
        owner = getattr(op, "__self__", op)  # `Kernel.apply` stands for `Kernel`
        if isinstance(owner, type) and issubclass(owner, torch.autograd.Function):
            functions.append(owner)
            names.add(f"{owner.__name__}.apply")
        else:
            names.add(requested_name(op))
    return frozenset(names), tuple(functions)
