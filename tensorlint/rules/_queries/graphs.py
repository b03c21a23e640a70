"""What autograd recorded: which tensors an op kept, and which ops a `backward` runs through."""

from __future__ import annotations

from collections.abc import Iterator

from tensorlint.events import Applied, Event
from tensorlint.facts.evidence import Basis, Evidence
from tensorlint.facts.lineage import JOIN, OPAQUE, Origin
from tensorlint.facts.op_traits import RESULT, WEIGHT, Traits, traits_of
from tensorlint.facts.tensor import Assumed, Tensor, latent_tensor
from tensorlint.facts.values import Const, Seq, Unknown, Value
from tensorlint.mentions import dotted_name
from tensorlint.rules._core.review import Review, origins_in, values_in
from tensorlint.rules._queries.gradients import descendants, in_graph
from tensorlint.rules._queries.lineage import producer

_TRAINS = Evidence(Basis.MODULE, "this layer has weights that train")
_GATHERING = frozenset({"stack", "cat"})
_UNSEEN_MODEL = Traits(kept=((WEIGHT, "input"), (WEIGHT, WEIGHT)), freed=("input", WEIGHT))


def traits(event: Applied) -> Traits:
    if event.key == "model":
        return _UNSEEN_MODEL
    if event.key == "matmul" and all(getattr(v, "rank", 2) == 2 for v in event.args.values()):
        return traits_of("torch.mm")  # a batched product may keep copies instead
    return traits_of(event.name, in_place=is_asked_in_place(event))


def is_asked_in_place(event: Applied) -> bool:
    flag = event.args.get("inplace")
    return isinstance(flag, Const) and flag.value is True


def operands(event: Applied, name: str) -> list[Value]:
    """What a name in the table of traits stands for in this call."""
    if name == RESULT:
        return [event.result]
    if name == WEIGHT and event.layer is not None:
        made = origins_in(event.result)
        return [v for v in made[0].inputs if getattr(v, "is_parameter", False)] if made else []
    return values_in(event.args[name]) if name in event.args else []


def needs_grad(event: Applied, name: str) -> Tensor | None:
    given = operands(event, name) if event.modes.grad is True else ()
    tensors = (value for value in given if isinstance(value, Tensor) and value.grad)
    # Input data is often detached too, out of habit.
    sure = (
        t for t in tensors if all(why.basis is not Basis.AUTHOR for why in t.assumed & Assumed.GRAD)
    )
    return next(sure, None)


def kept_by(event: Applied) -> Iterator[tuple[str, Value, Tensor]]:
    """Each tensor that the op keeps, with its role and the operand whose gradient needs it."""
    pads_a_copy = getattr(event.args.get("padding_mode"), "value", "zeros") != "zeros"
    for role, other in traits(event).kept:
        if role == RESULT or not (event.modes.autocast or pads_a_copy):
            reason = needs_grad(event, other)
            if reason is None and role == RESULT:
                reason = _activation_of_unseen_layer(event)
            if reason is not None:
                yield from ((role, value, reason) for value in operands(event, role))


def _activation_of_unseen_layer(event: Applied) -> Tensor | None:
    """In `self.act(self.conv(x))`, the layer is taken to train even if it is not in sight."""
    result, is_in_module = event.result, event.context.module is not None and event.modes.grad
    given = event.args.get("input")
    made = producer(given) if given is not None and is_in_module else None
    if made is None or made.op != OPAQUE or not isinstance(result, Tensor) or result.grad is False:
        return None
    if dotted_name(getattr(made.site.node, "func", None)).count(".") != 1 or made.name[:1] != "?":
        return None
    return result.but(assumed=_TRAINS.at(made.site).of(Assumed.GRAD))


def freed_for(event: Applied) -> Tensor | None:
    """The operand whose gradient can be computed only once."""
    reasons = (needs_grad(event, name) for name in traits(event).freed)
    return next(filter(None, reasons), None)


def memory_of(value: Value, review: Review) -> Value | Origin | None:
    """What a tensor has in common with its views and versions. None where autograd is blind."""
    while (origin := value.origin) is not None and (made := review.event_of(origin)) is not None:
        if origin.name.endswith((".data", ".numpy", ".from_numpy")):
            return None
        is_view = isinstance(value, Tensor) and value.base is not None
        if (made.mutated is None and not is_view) or may_hold_items(made) or not origin.inputs:
            if isinstance(made.result, Tensor):
                return origin
            break
        value = made.mutated or origin.inputs[0]
    first = value.first_version
    return latent_tensor(first) if isinstance(first, Unknown) else first


def may_hold_items(event: Applied) -> bool:
    """In `x[i] = branch(x[i])`, what was taken for a tensor may be a list of them."""
    if event.key not in ("getitem", "setitem"):
        return False
    whole, index = event.args["input"], event.args["index"]
    return not getattr(whole, "is_torch", False) and not isinstance(index, Seq | Tensor)


def is_renewed(step: Origin, since: Origin, harm: Event, review: Review) -> bool:
    """Whether it joins paths, of which one brings a value that owes nothing to the op `since`.

    That value has been detached, or was made after `harm` had spoilt the op's graph.
    """
    if step.op != JOIN:
        return False
    newer = [v for v in step.inputs if v.origin is not None and v.origin.time > since.time]
    if any(getattr(value, "grad", None) is False for value in newer):
        return True
    made = (review.event_of(value.origin) for value in newer if value.origin)
    later = [op.result for op in made if op and review.position(op) > review.position(harm)]
    if not later:
        return False
    joins = descendants(review, step, lambda source, user: user.op == JOIN)
    users = (user for join in joins for user in review.users(join))
    if any(map(_gathers, users)):
        return False  # the items of a list are joined too, and all of them count
    return any(since not in in_graph(value) for value in later)


def _gathers(step: Origin) -> bool:
    return step.op in _GATHERING or dotted_name(getattr(step.site.node, "func", None)) == "sum"
