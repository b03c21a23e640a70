"""The dispatch mode: carries tags through aten ops, backward too, and has each op judged."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor
from torch.utils._python_dispatch import TorchDispatchMode

from runtime_guard._rehearsal import kernels, legality, randomness
from runtime_guard._rehearsal.machine import machine
from runtime_guard._rehearsal.tables import Traits, traits_of
from runtime_guard._rehearsal.tags import (
    HOST,
    UNSURE,
    C,
    first_gpu,
    set_tag,
    tag_of,
    tensors_among,
    thread,
    truthful,
)
from tensorlint.device_mixes import Mix

_FAKE = C._TorchDispatchModeKey.FAKE
_COMPOSITE = C.DispatchKey.CompositeImplicitAutograd


class Operators(TorchDispatchMode):  # type: ignore[no-untyped-call]
    supports_higher_order_operators = True

    @classmethod
    def _should_skip_dynamo(cls) -> bool:
        return False  # or the first op imports all of dynamo

    def __torch_dispatch__(
        self,
        op: Any,
        types: Sequence[Any],
        args: tuple[Any, ...] = (),
        kwargs: dict[str, Any] | None = None,
    ) -> Any:
        __tracebackhide__ = True
        kwargs = kwargs or {}
        with truthful():
            traits = traits_of(op)
            if traits is None or C._get_dispatch_mode(_FAKE) is not None:
                return op(*args, **kwargs)
            if types and any(t.__torch_dispatch__ is not Tensor.__torch_dispatch__ for t in types):
                return NotImplemented  # the wrapper goes first, and its inner ops come back here
            if traits.is_composite:  # it arrives whole only in inference mode
                with self:
                    return op._op_dk(_COMPOSITE, *args, **kwargs)
            if traits.is_view and args[0].layout is torch.strided:  # a sparse "view" may copy
                return op._op(*args, **kwargs)
            if traits.name == "convolution" and C._is_tracing():  # recorded only from inside
                with C._SetExcludeDispatchKeyGuard(C._parse_dispatch_key("Tracer"), False):
                    return _run(op, traits, args, kwargs)
            return _run(op, traits, args, kwargs)


def _run(op: Any, traits: Traits, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    if traits.mix is Mix.ROWS:
        return _run_rows(op, traits, args, kwargs)
    operands = tensors_among([*args, *kwargs.values()] if kwargs else args)
    written = traits.written(args, kwargs)
    context = thread.context
    if traits.name == "lift_fresh" and not operands[0].untyped_storage().resizable():
        tag = HOST if context is None else _ambient()  # memory lent by NumPy
    elif not operands or traits.name == "lift_fresh":
        tag = _ambient()
    elif isinstance(context, int) and context != UNSURE:
        tag = context  # the call names its device
    else:
        tag = legality.device_of_result(traits, args, operands, written)
    if context == UNSURE and tag != UNSURE:
        thread.latest = tag
    if tag == HOST:
        return op(*args, **kwargs)

    if context != UNSURE or traits.is_nondeterministic:
        legality.check_kernel(traits, args, operands)
    if traits.is_random and kwargs.get("generator") is None:
        with randomness.drawing(thread.latest if tag == UNSURE else tag, traits.name):
            result = kernels.run(op, traits, args, kwargs)
    else:
        result = kernels.run(op, traits, args, kwargs)

    for tensor in written:
        if tensor.layout is not torch.strided or tag_of(tensor) == UNSURE:
            set_tag(tensor, tag)
    if not traits.returns_operands:
        results = [result] if isinstance(result, Tensor) else tensors_among(_items(result))
        for tensor in results[:1] if traits.mix is Mix.LENGTHS else results:
            set_tag(tensor, tag)
    return result


def _run_rows(op: Any, traits: Traits, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    """A `_foreach_` op or a fused optimizer: the lists' items go together, row by row."""
    columns = [arg for arg in args if isinstance(arg, list) and arg and isinstance(arg[0], Tensor)]
    tags = [legality.device_of_row(traits, row) for row in zip(*columns, strict=False)]
    result = op(*args, **kwargs)
    if traits.name.startswith("_foreach_"):  # their kernels count writes, but not beneath a mode
        torch.autograd.graph.increment_version(traits.written(args, kwargs))
    for tensor, tag in zip(_items(result), tags, strict=False):
        if tag != HOST and isinstance(tensor, Tensor):
            set_tag(tensor, tag)
    return result


def _ambient() -> int:
    context = thread.context
    if context is None:
        return thread.gpu if machine.gpu_by_default else HOST
    return context if isinstance(context, int) else first_gpu(context)


def _items(result: object) -> Sequence[Any]:
    return result if isinstance(result, (list, tuple)) else ()
