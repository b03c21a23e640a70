"""Deciding whether a value has crossed a border of the project, and noting it if that is news."""

from __future__ import annotations

import os
import sys
import threading
import types
import weakref
from dataclasses import dataclass, field
from typing import Any

from runtime_guard._core.sites import is_own_file
from runtime_guard._hooks.wrapping import LikeFunction
from runtime_guard._recording.describing import Describer, kind_of
from runtime_guard._recording.makers import Makers
from runtime_guard._recording.rewriting import SEALED
from runtime_guard._recording.spool import Spool
from tensorlint.recorded.format import ARRAYS, CALLEE, Seen
from tensorlint.recorded.merging import merge, merge_parts

MOST_SETTINGS = 3  # a variable with more values than this is no setting

_TABLED = ("torch", "numpy", "einops", "math")  # the linter works out what they do with tensors
_PLAIN = (list, tuple, dict, set, str, bytes, range, type, types.ModuleType)
_RUNS_TESTS = (f"{os.sep}_pytest{os.sep}", f"{os.sep}unittest{os.sep}")


@dataclass
class Pending:
    """A call, a subscript or an attribute that is being evaluated. It holds no tensor."""

    makers: set[str]
    deliveries: int
    describer: Describer = field(default_factory=Describer)
    role: str = "value"  # or "model"; empty if the result is of no interest
    follows: tuple[str, ...] = ()  # the kinds of argument with which the linter needs no help
    thread: int = field(default_factory=threading.get_ident)
    given: dict[str, Seen | None] = field(default_factory=dict)


class Observer:
    def __init__(self, spool: Spool) -> None:
        self.spool = spool
        self.makers = Makers(spool)
        self._known: dict[tuple[str, str], tuple[Seen | None, dict[str, Any], set[str]]] = {}
        self._sizes: dict[str, set[int]] = {}
        self._models: weakref.WeakKeyDictionary[Any, tuple[set[str], frozenset[int]]] = (
            weakref.WeakKeyDictionary()
        )

    def before_call(self, callee: Any, caller: types.FrameType) -> Pending | None:
        while issubclass(type(callee), LikeFunction):  # one of the guard's own patches
            callee = callee.__wrapped__
        if kind_of(callee) == "module":
            return self._before_model(callee, caller)
        is_bound = type(callee) in (types.MethodType, types.BuiltinMethodType)
        owner = callee.__self__ if is_bound else None
        if kind_of(owner) in ("torch", "numpy") or type(owner) in (list, tuple, dict, set, str):
            return None
        pending = Pending(self.makers.of(callee), self.makers.deliveries)
        is_named = is_bound or isinstance(callee, type | types.FunctionType)
        module = getattr(callee if is_named else type(callee), "__module__", None) or ""
        if pending.makers:
            pending.describer, pending.follows = Describer(fixed=frozenset()), ("torch",)
        elif module.partition(".")[0] in _TABLED:
            pending.follows = ("torch", "numpy")
        if (pending.makers or pending.follows) and isinstance(callee, type):
            pending.role = ""
        elif kind_of(owner) == "module" and callee.__name__ in vars(sys.modules["torch"].nn.Module):
            pending.role = ""  # `model.to(device)`
        return pending

    def _before_model(self, model: Any, caller: types.FrameType) -> Pending | None:
        nn = sys.modules["torch"].nn
        if model not in self._models:
            own = {name for layer in nn.Module.modules(model) for name in self.makers.of(layer)}
            weights = [] if own else nn.Module.parameters(model)
            sizes = (
                size
                for weight in weights
                if not nn.parameter.is_lazy(weight)
                for size in weight.shape
            )
            self._models[model] = own, frozenset(sizes)
        own, fixed = self._models[model]
        is_torchs = type(model).__module__.startswith("torch.nn.")
        is_in_sight = is_torchs or self.makers.of(model)
        if is_in_sight and (
            caller.f_code.co_name == "forward" or (is_torchs and not model._modules)
        ):
            return None
        describer = Describer(is_batch=True, fixed=frozenset() if is_torchs else fixed)
        given = {CALLEE: describer.describe(model)}
        return Pending(set(own), self.makers.deliveries, describer, "model", given=given)

    def before_part(self, holder: Any, may_be_own: bool) -> Pending | None:
        if type(holder) in _PLAIN or kind_of(holder) in ("torch", "numpy", "module"):
            return None
        if issubclass(type(holder), tuple | type):
            return None
        makers = self.makers.of(holder)
        return Pending(makers, self.makers.deliveries) if may_be_own or not makers else None

    def note_argument(self, pending: Pending, key: str, slot: str, value: Any) -> None:
        name = slot.removeprefix(SEALED)
        if type(value) is int and name == slot and value > 4 and not pending.makers:
            self.note_size(f"{key} {slot}", value)
        if not pending.role:
            return
        if pending.follows and _holds(value, pending.follows):
            pending.role = ""
        elif kind_of(value) in ARRAYS:
            if not pending.given and pending.role == "value" and not pending.makers:
                pending.describer = Describer(fixed=frozenset())
            pending.given[name] = pending.describer.argument(value)

    def after(self, pending: Pending, key: str, value: Any) -> None:
        self.makers.note_made(value, key)
        if pending.role:
            describer = pending.describer
            if pending.deliveries != self.makers.deliveries:
                describer = Describer(is_batch=True)
                pending.makers |= self.makers.of_batch
            self._note(key, pending.role, describer.describe(value), pending.given, pending.makers)

    def source_of_items(self, iterable: Any) -> set[str] | None:
        """Its makers, if it makes its items. `enumerate` and the like pass on those of others."""
        package = type(iterable).__module__.partition(".")[0]
        only_passes = package in sys.stdlib_module_names or package in ("tqdm", "rich")
        return None if only_passes else self.makers.of(iterable)

    def note_item(
        self, key: str, source: set[str] | None, item: Any, loop: types.FrameType
    ) -> None:
        is_batch = (id(loop), loop.f_lasti) in self.makers.waiting
        if is_batch or source is not None:
            makers = {*(source or ()), *(self.makers.of_batch if is_batch else ())}
            self._note(key, "value", Describer(is_batch=is_batch).describe(item), {}, makers)

    def note_parameter(self, key: str, value: Any, frame: types.FrameType) -> None:
        caller = _caller_of(frame)
        if not caller or self.spool.own_path(caller) or any(map(caller.__contains__, _RUNS_TESTS)):
            return
        describer = Describer(is_batch=not _is_loading(caller))
        seen = None if kind_of(value) == "module" else describer.describe(value)
        self._note(key, "value", seen, {}, set(self.makers.of_batch))

    def note_size(self, key: str, value: Any) -> None:
        known = self._sizes.setdefault(key, set())
        for size in value[:8] if type(value) in (tuple, list) else (value,):
            if type(size) is int and size not in known and len(known) <= MOST_SETTINGS:
                known.add(size)
                self.spool.add(setting=key, size=size)

    def _note(
        self, key: str, role: str, gives: Seen | None, given: dict[str, Any], makers: set[str]
    ) -> None:
        before = self._known.get((key, role))
        if before is not None:
            gives, given = merge(before[0], gives), merge_parts(before[1], given)
            makers = makers | before[2]
        if before != (gives, given, makers):
            self._known[key, role] = gives, given, makers
            self.spool.add(key=key, role=role, gives=gives, given=given, makers=[*makers])


def _holds(value: Any, kinds: tuple[str, ...]) -> bool:
    parts = [*value.values()] if type(value) is dict else value
    return any(
        kind_of(part) in kinds for part in (parts[:4] if type(parts) in (list, tuple) else [parts])
    )


def _caller_of(frame: types.FrameType) -> str:
    """The file of the code that wanted the call: torch's modules and decorators only relay it."""
    torch_folder = os.path.dirname(getattr(sys.modules.get("torch"), "__file__", None) or "?/")
    caller = frame.f_back
    while caller is not None:
        file = caller.f_code.co_filename
        is_relay = file.startswith(torch_folder + os.sep) and not _is_loading(file)
        if not (is_relay or is_own_file(file) or file.endswith(("contextlib.py", "functools.py"))):
            return file
        caller = caller.f_back
    return ""


def _is_loading(file: str) -> bool:
    return os.path.join("torch", "utils", "data", "") in file
