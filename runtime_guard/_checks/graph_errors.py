"""TNS405 and TNS406: the causes of two errors that `backward` raises far from them."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any, NamedTuple

from torch import Tensor
from torch.autograd.function import BackwardCFunction

from runtime_guard._checks.diagnosis import Diagnosis
from runtime_guard._checks.gradient import roots_of
from runtime_guard._checks.lineage import NODE_KEY
from runtime_guard._checks.training.census import Homes
from runtime_guard._checks.training.loop import Loop, blamed_for, is_written_out
from runtime_guard._core.call import Call
from runtime_guard._core.facts import Origin, place
from runtime_guard._core.records import record_of, shares_memory
from runtime_guard._core.signals import pass_on
from runtime_guard._core.sites import Site

CHANGED = "modified by an inplace operation"
FREED = "through the graph a second time"

_RAW = "_raw_saved_"


class _Node(NamedTuple):
    node: Any
    made: Origin | None
    user: _Node | None  # what took its result


def diagnose_write(call: Call) -> Diagnosis:
    backward = blamed_for(call, roots_of(call)[0]).site
    hint = "write to a `.clone()`, or use the op's out-of-place form"
    for node, keeper, _ in _graph_of(call):
        for saved in _failing(node, CHANGED):
            who = keeper.op if keeper else node.name()
            where = f" at {place(keeper.site.filename, keeper.site.line)}" if keeper else ""
            needs = f"which {who}{where} keeps for the backward pass"
            trail = [keeper.site.step(f"{who} keeps it")] if keeper else []
            trail.append(backward.step("the backward pass fails"))
            tensor = getattr(saved, "data", None)  # older releases of torch do not show it
            if tensor is not None and (step := _step_that_wrote(call, tensor)):
                message = f"this step changes {step[1]}, {needs}"
                hint = "finish every backward pass before the step, or run the model again after it"
                return Diagnosis("TNS405", step[0], message, hint, trail)
            record = None if tensor is None else record_of(tensor)
            if record is not None and record.written is not None:
                message = f"{record.written.op} changes a tensor in place, {needs}"
                return Diagnosis("TNS405", record.written.site, message, hint, trail)
            message = f"a tensor was changed in place, {needs}"
            return Diagnosis("TNS405", backward, message, hint, trail[:-1])
    return Diagnosis("TNS405", backward, "a tensor that this needs was changed in place", hint)


def diagnose_reuse(call: Call) -> Diagnosis:
    loop, root = call.session.state(Loop), roots_of(call)[0]
    site = blamed_for(call, root).site
    earlier = [loop.finished.step("an earlier backward pass")] if loop.finished else []
    borders = (
        found
        for found in _graph_of(call)
        if found.node._sequence_nr() < loop.first_new_node
        and (found.user is None or found.user.node._sequence_nr() >= loop.first_new_node)
    )
    border = next((found for found in borders if _reaches_freed(found.node)), None)
    made, user = (border.made, border.user) if border else (None, None)
    if user is None or made is None:
        message = "this loss shares a part of its graph with an earlier one, whose pass freed it"
        hint = (
            "add the losses and call `backward` once, detach what they share, or retain the graph"
        )
        return Diagnosis("TNS406", site, message, hint, earlier)
    trail = [made.site.step("the tensor is computed here"), *earlier]
    if (used := user.made) is not None:
        trail.append(used.site.step("it is used again here"))
        site = site if is_written_out(call, "backward") else used.site
    message = (
        f"the loss uses a tensor from {place(made.site.filename, made.site.line)}, whose graph an"
        " earlier backward pass has freed"
    )
    hint = "call `.detach()` on it before it is used again, or compute it anew for each pass"
    return Diagnosis("TNS406", site, message, hint, trail)


def _graph_of(call: Call) -> Iterator[_Node]:
    return _walk([root.grad_fn for root in roots_of(call)])


def _walk(tops: list[Any]) -> Iterator[_Node]:
    """Each node but the leaves, the nearest first."""
    edges: list[tuple[Any, _Node | None]] = [(top, None) for top in tops]
    seen = set()
    for node, user in edges:
        if node is not None and node not in seen and node.next_functions:
            seen.add(node)
            # The nodes inside a composite op take the place of its last one.
            is_inside = user is not None and not isinstance(node, BackwardCFunction)
            known = node.metadata.get(NODE_KEY)
            made = Origin(known[0], known[1].site) if known else None
            found = _Node(node, made or (user.made if user and is_inside else None), user)
            yield found
            edges += [(child, found) for child, _ in node.next_functions]


def _reaches_freed(top: Any) -> bool:
    return any(True for found in _walk([top]) for _ in _failing(found.node, FREED))


def _failing(node: Any, words: str) -> Iterator[Any]:
    """What the node keeps, if reading it raises an error with these words."""
    for name in dir(node):
        if not name.startswith(_RAW):
            continue
        saved: Any = None
        try:
            saved = getattr(node, name)
            saved = list(saved) if isinstance(saved, tuple) else [saved]
            if any(getattr(each, "unpack_hook", None) for each in saved):
                continue  # reading would run a checkpointed block again
            getattr(
                node, "saved_tensors" if name == f"{_RAW}tensors" else name.removeprefix("_raw")
            )
        except (RuntimeError, AttributeError) as error:
            pass_on(error)
            if words in str(error):
                yield from sorted(saved or [None], key=_is_unwritten)[:1]


def _is_unwritten(saved: Any) -> bool:
    tensor = getattr(saved, "data", None)
    record = None if tensor is None else record_of(tensor)
    return record is None or record.written is None


def _step_that_wrote(call: Call, tensor: Tensor) -> tuple[Site, str] | None:
    record = record_of(tensor)
    for optimizer, note in call.session.state(Loop).optimizers.items():
        for weight in (w for group in optimizer.param_groups for w in group["params"]):
            if note.stepped is not None and shares_memory(weight, tensor):
                if record is None or record.written_version != weight._version:
                    return note.stepped, str(Homes().of(weight))
    return None
