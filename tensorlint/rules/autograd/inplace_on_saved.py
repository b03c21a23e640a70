"""A tensor that backward needs is changed in place.

Many ops keep their input or their result to compute the gradient. If it has been written to since,
`backward` raises "modified by an inplace operation", far from the write. The finding names both the
write and the op that kept the tensor.

```python
layer, x = nn.Linear(4, 4), torch.randn(2, 4)
h = torch.relu(layer(x))
h += x  # expect: TNS405
h.sum().backward()
```

Make a new tensor:

```python
layer, x = nn.Linear(4, 4), torch.randn(2, 4)
h = torch.relu(layer(x))
h = h + x
h.sum().backward()
```

An optimizer's `step` is such a write too, when it comes between a forward pass and its `backward`.
The fix is unsafe, because another name for the tensor no longer sees the change.

Limits: a write through `.data` or NumPy goes unnoticed by torch, and is not reported. With no
`backward` in sight, a module's output is assumed to be trained on, unless the function asks for
`self.training`, and an input that it divides by its own norm is assumed to need grad. The guard
reports the write when `backward` fails for it.
"""

from collections import defaultdict
from collections.abc import Iterator
from functools import partial
from itertools import product
from typing import NamedTuple

from tensorlint import conventions, ir
from tensorlint.events import Applied, Backward, Called, Returned, encloses
from tensorlint.facts.evidence import Basis, Evidence
from tensorlint.facts.lineage import OPAQUE, PARAMETER, Origin, Site
from tensorlint.facts.op_traits import RESULT
from tensorlint.facts.tensor import Assumed, Kind, Tensor
from tensorlint.facts.values import Value
from tensorlint.mentions import file_names, names_in
from tensorlint.rules._core.edits import dotted_text
from tensorlint.rules._core.report import Remedy, Report, Splice, Step
from tensorlint.rules._core.review import Review, origins_in, values_in
from tensorlint.rules._core.rule import Rule
from tensorlint.rules._queries.gradients import computes_a_loss, descendants
from tensorlint.rules._queries.graphs import (
    is_asked_in_place,
    is_renewed,
    kept_by,
    may_hold_items,
    memory_of,
)
from tensorlint.rules._queries.lineage import ancestors
from tensorlint.rules._queries.trails import spelling, subject
from tensorlint.rules._queries.training import MODULE_CALL, STEPS, stepped, weights_of

RULE = Rule("TNS405", "inplace-on-saved", guard=True, fixable=True)

_TRAINED = Evidence(Basis.MODULE, "the result is used for training")
_KEEPS_GRAPH = Evidence(Basis.UNSEEN_CODE, "the code on the way to the loss keeps the graph")
_MEASURES = frozenset({"norm", "pow", "square", "std", "var"})
_LEAVES_VALUES = frozenset({"detach", "share_memory_"})


class _Saved(NamedTuple):
    event: Applied
    role: str
    reason: Tensor  # the operand whose gradient needs it


@RULE.on(Applied)
def check(event: Applied, review: Review) -> Iterator[Report]:
    target = _written(event)
    found = None if target is None else _spoiled(_each(target), event, review)
    if found is not None:
        saved = found[0]
        kept = "its result" if saved.role == RESULT else "it"
        yield _report(
            event,
            f"this changes a tensor in place, but {subject(saved.event)} on line "
            f"{saved.event.site.line} keeps {kept} for backward",
            "make a new tensor here, or write to a `.clone()`",
            *found,
        )._replace(remedy=_remedy(event))


@RULE.on(Applied, "div", "mul")
def check_normalised(event: Applied, review: Review) -> Iterator[Report]:
    """`x /= x.norm()` spoils the norm's own gradient, and a layer's input usually needs one."""
    target, by, entry = event.mutated, event.args.get("other"), event.context.entry
    if not isinstance(target, Tensor) or target.grad is not None or not event.modes.grad:
        return
    is_layer = entry is not None and entry.node.name == "forward" and event.context.module
    if not is_layer or by is None or target.origin is None:
        return
    if target.origin.op != PARAMETER and not target.origin.name.startswith("?"):
        return  # it is neither the input nor what a part out of sight gave
    for made in (value.origin for value in ancestors(by, lambda step: step.cut is None)):
        if made and made.op in _MEASURES and any(v.origin is target.origin for v in made.inputs):
            yield Report(
                event.site,
                f"this changes a tensor in place, but line {made.site.line} keeps it for backward",
                "make a new tensor here, or write to a `.clone()`",
                True,
                trail=[Step(made.site, f"{spelling(made.site)} keeps the tensor")],
                remedy=_remedy(event),
                evidence=[Evidence(Basis.MODULE, "this tensor needs grad")],
            )
            return


@RULE.on(Called, *STEPS)
def check_step(event: Called, review: Review) -> Iterator[Report]:
    weights = weights_of(event) if stepped(event) else None
    # A fused step changes the weights without telling autograd.
    if weights and "fused" not in names_in(*(e.site.node for e in _optimizers(event, review))):
        if (found := _spoiled(weights, event, review)) is not None:
            yield _report(
                event,
                f"this step changes weights that {subject(found[0].event)} on line "
                f"{found[0].event.site.line} keeps for a later backward",
                "run every `backward` before the step, or run the model again after it",
                *found,
            )


def _optimizers(step: Called, review: Review) -> Iterator[Called]:
    given = step.arguments.values()
    return (
        event for event in review.of(Called) if not event.state.parameters and event.result in given
    )


def _report(
    write: Applied | Called,
    message: str,
    hint: str,
    saved: _Saved,
    end: Site | None,
    doubts: list[Evidence],
) -> Report:
    trail = [Step(saved.event.site, f"{spelling(saved.event.site)} keeps the tensor")]
    if end is not None:
        trail.append(Step(end, "backward needs it here, and raises"))
    evidence = [*doubts, *(saved.reason.assumed & Assumed.GRAD)]
    return Report(write.site, message, hint, True, "", trail, evidence=evidence)


def _each(target: Value) -> list[Value]:
    """In `for p in model.parameters()`, one tensor stands for all."""
    is_whole = isinstance(target, Tensor) and not target.stands_for_some
    return [target, *(getattr(target, "members", ()) if is_whole else ())]


def _written(event: Applied) -> Value | None:
    if event.mutated is not None:
        is_write = event.key not in _LEAVES_VALUES and not may_hold_items(event)
        return event.mutated if is_write and event.name.startswith("torch.") else None
    if "inplace" in event.args:
        if event.context.speculative:
            return None  # one of many layers in an unknown order; its input is likely another's
        is_off = any(not getattr(event.args.get(name), "value", 1) for name in ("training", "p"))
        return event.args.get("input") if is_asked_in_place(event) and not is_off else None
    if type(event.site.node) is ir.AugAssign and event.key not in ("matmul", "getitem"):
        left = event.args.get("input")  # if an op has kept it, it is a tensor
        return left if getattr(left, "kind", Kind.MAYBE) is Kind.MAYBE else None
    return None


def _saved_tensors(review: Review) -> dict[object, list[_Saved]]:
    saved: dict[object, list[_Saved]] = defaultdict(list)
    for event in review.of(Applied):
        for role, value, reason in kept_by(event):
            if (memory := memory_of(value, review)) is not None:
                saved[memory].append(_Saved(event, role, reason))
    return saved


def _spoiled(
    targets: list[Value] | list[Tensor], write: Applied | Called, review: Review
) -> tuple[_Saved, Site | None, list[Evidence]] | None:
    """An earlier op that kept one of the targets, the `backward` that needs it, and the doubts."""
    saves = review.memo(_saved_tensors)
    ends = None
    for target in targets:
        for saved in reversed(saves.get(memory_of(target, review), ())):
            there, here = saved.event.context, write.context
            if there.entry is not here.entry or not encloses(there.branch, here.branch):
                continue
            if review.position(saved.event) >= review.position(write):
                continue
            if _is_another_item(target, saved.event, write, review):
                continue
            ends = _ends(write, review) if ends is None else ends
            if ends and (found := _reached(saved.event, write, ends, review)) is not None:
                return saved, *found
    return None


def _is_another_item(target: Value, op: Applied, write: Applied | Called, review: Review) -> bool:
    """In `for output in outputs:`, one value stands for the item of each pass."""
    for earlier, later in zip(op.context.loops, write.context.loops, strict=False):
        if earlier is not later and earlier.site.node is later.site.node and not later.unrolled:
            items = values_in(later.iterable) if later.iterable is not None else []
            shared = {item.origin for item in items} - {None}
            memory = memory_of(target, review)
            made = memory.origin if isinstance(memory, Value) else memory
            return made in shared or (made is not None and _is_item_of(made, shared))
    return False


def _is_item_of(made: Origin, wholes: set[Origin | None]) -> bool:
    return made.op == "getitem" and made.inputs[0].origin in wholes


def _reached(
    op: Applied, write: Applied | Called, ends: dict[Origin, Site | None], review: Review
) -> tuple[Site | None, list[Evidence]] | None:
    for start, doubts in product(origins_in(op.result)[:1], ([], [_KEEPS_GRAPH])):
        flows = partial(_flows, is_strict=not doubts)
        end = next((step for step in descendants(review, start, flows) if step in ends), None)
        if end is not None:
            if isinstance(write, Called) and _is_started_anew(start, write, ends, review):
                return None
            return ends[end], doubts + [_TRAINED] * (ends[end] is None)
    return None


def _flows(source: Origin, user: Origin, *, is_strict: bool) -> bool:
    return user.cut is None and not (is_strict and user.op == OPAQUE)


def _is_started_anew(
    kept: Origin, step: Called, ends: dict[Origin, Site | None], review: Review
) -> bool:
    """After an optimizer's step, `if t == 0: loss = ...` leaves the last one's graph behind."""

    def surely_flows(source: Origin, user: Origin) -> bool:
        return user.cut is None and not is_renewed(user, kept, step, review)

    return ends.keys().isdisjoint(descendants(review, kept, surely_flows))


def _ends(write: Applied | Called, review: Review) -> dict[Origin, Site | None]:
    """What is backpropagated after the write, and where; None for a caller out of sight."""
    entry, position = write.context.entry, review.position(write)
    backwards = [event for event in review.of(Backward) if event.context.entry is entry]
    ends: dict[Origin, Site | None] = {
        origin: event.site
        for event in reversed(backwards)
        if review.position(event) > position and _may_follow(event, write)
        for origin in origins_in(event.loss)
    }
    if backwards or write.site.source is not review.source or _asks_for_mode(write, review):
        return ends
    outputs: list[Value] = []
    if entry is not None and (entry.node.name == "forward" or computes_a_loss(write.context)):
        outputs = [event.value for event in review.of(Returned) if event.context.entry is entry]
    elif write.context.module is not None:
        calls = (e for e in review.keyed(Called, (MODULE_CALL,)) if review.position(e) > position)
        call = next((call for call in calls if call.context.module is None), None)
        if call is not None and not (call.state.mode and call.state.mode.is_on):
            outputs = [call.result]
    return {origin: None for output in outputs for origin in origins_in(output)}


def _may_follow(backward: Backward, write: Applied | Called) -> bool:
    one, other = backward.context.branch, write.context.branch
    return not backward.is_partial and (encloses(one, other) or encloses(other, one))


def _asks_for_mode(write: Applied | Called, review: Review) -> bool:
    """`if self.training: x = x + y` and `else: x += y` is how to save memory in inference."""
    function = write.context.function
    if function is None or conventions.ASKS_MODE.fits_any(function.node.mentions):
        return True
    return "allow_mutation_on_saved_tensors" in file_names(review.source)


def _remedy(event: Applied) -> Remedy | None:
    source, node = event.site.source, event.site.node
    if isinstance(node, ir.AugAssign) and isinstance(node.target, ir.Name):
        between = source.text[node.target.end : node.value.start]
        is_atom = isinstance(
            node.value, ir.Name | ir.Attribute | ir.Call | ir.Subscript | ir.Constant
        )
        if between.strip() != f"{node.op}=" or node.end != node.value.end:
            return None
        opening, closing = ("", "") if is_atom else ("(", ")")
        start = f" = {dotted_text(source, node.target)} {node.op} {opening}"
        splices = (
            Splice(node.target.end, node.value.start, start),
            Splice(node.end, node.end, closing),
        )
        return Remedy(source, f"use `{node.op}`", splices[: 1 + bool(closing)])
    for keyword in node.keywords if isinstance(node, ir.Call) else ():
        if keyword.name == "inplace":
            splice = Splice(keyword.value.start, keyword.value.end, "False")
            return Remedy(source, "pass `inplace=False`", (splice,))
    return None
