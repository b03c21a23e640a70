"""The terms of a loss: whether each can train anything, and if not, which step cut it."""

from __future__ import annotations

from collections.abc import Callable

from tensorlint import conventions, ir
from tensorlint.events import Assigned, Backward, Called
from tensorlint.facts.lineage import JOIN, OPAQUE, PARAMETER, PYTHON, Cut, Origin
from tensorlint.facts.losses import is_loss_op
from tensorlint.facts.tensor import Kind, Tensor, latent_tensor
from tensorlint.facts.values import Scalar, Unknown, Value
from tensorlint.mentions import dotted_name, last_name, names_in
from tensorlint.rules._core.review import Review, origins_in, values_in
from tensorlint.rules._queries.lineage import ancestors
from tensorlint.rules._queries.training import draws_batches

IsData = Callable[[Origin | None], bool]

_NAMES_DATA = (conventions.LABELLED, conventions.GROUND_TRUTH, conventions.HOLDS_SAMPLES)
_FLAT = frozenset({"round", "floor", "ceil", "trunc", "sign"})  # their gradient is zero
_SUMS = frozenset({"add", "sub", "neg", "scale", "cast", JOIN})
_SELECTS = frozenset({"where", "getitem", "gather", "scatter"})  # by an index or a mask
_REDUCTIONS = frozenset({"mean", "sum", "norm"})


def terms_of(loss: Value) -> list[Value]:
    """The addends of the loss, without their constant weights."""
    terms, pending, seen = [], [loss], set()
    while pending:
        value = pending.pop()
        origin = value.origin
        if origin is None or origin in seen:
            continue
        seen.add(origin)
        parts = [part for part in origin.inputs if part.origin and part.origin.op != PARAMETER]
        is_weighted = origin.op in ("mul", "div", PYTHON) and len(parts) == 1
        is_sum = origin.op in _SUMS or (origin.op == PYTHON and origin.name in "+-")
        if origin.name == "?.scale":  # a scaler that is not in sight
            pending += origin.inputs[-1:]
        elif (
            origin.op in _REDUCTIONS and parts and parts[0].origin and parts[0].origin.op == "stack"
        ):
            pending += parts[0].origin.inputs
        elif (is_sum or is_weighted) and origin.cut is None and may_train(value):
            pending += parts
        else:
            terms.append(value)
    return terms


def may_train(value: Value) -> bool:
    return not isinstance(value, Scalar) and getattr(value, "grad", None) is not False


def is_trainable(term: Value, is_data: IsData, review: Review) -> bool:
    """False where the gradient is known to reach nothing but tensors rebuilt from the graph."""
    if not may_train(term):
        return False
    for value in ancestors(term, lambda made: passes_gradient(made) and not is_data(made)):
        origin = value.origin
        if not may_train(value) or is_data(origin):
            continue
        if origin is not None and (origin.op in _FLAT or _is_unseen_loss(origin)):
            continue
        if origin is None or not isinstance(value, Tensor) or origin.op == OPAQUE:
            return True
        is_root = origin.cut is not None or not any(map(may_train, origin.inputs))
        if is_root and not _is_rebuilt(value, review, is_term=value is term):
            return True
    return False


def passes_gradient(origin: Origin) -> bool:
    return origin.cut is None and origin.op not in _FLAT


def _is_unseen_loss(origin: Origin) -> bool:
    """A criterion, all of whose arguments have a lineage."""
    call = origin.site.node
    if origin.op != OPAQUE or not origin.name.startswith("?") or not isinstance(call, ir.Call):
        return False
    is_traced = len(origin.inputs) == len(call.args) + len(call.keywords)
    return is_traced and conventions.CRITERION.fits(last_name(call.func))


def is_labelled_data(made: Origin | None) -> bool:
    name = made.name if made is not None and made.op == PARAMETER else ""
    return any(each.fits(name) for each in _NAMES_DATA)


def data_of_step(event: Backward) -> IsData:
    """What a step is given, or draws from a loader."""
    drawn = {
        origin
        for run in event.context.loops
        if run.iterable is not None and draws_batches(run)
        for origin in origins_in(run.iterable)
    }

    def is_data(made: Origin | None) -> bool:
        if made is not None and made.op == PARAMETER and conventions.STEP_INPUT.fits(made.name):
            return True
        return made in drawn or is_labelled_data(made)

    return is_data


def _is_rebuilt(leaf: Tensor, review: Review, *, is_term: bool) -> bool:
    """A leaf made from the graph's own values, which nobody goes on to optimise."""
    # `x.detach().requires_grad_()` starts an attack or an inversion.
    is_copy = leaf.origin is not None and leaf.origin.cut is Cut.REBUILT
    is_input = leaf.rank != 0 and not is_copy and not is_term
    severed = cut_behind(leaf) if leaf.grad and not leaf.is_parameter else None
    if severed is None or (severed[0].cut in (Cut.DETACH, Cut.NO_GRAD) and is_input):
        return False
    is_optimised = any(
        held.origin is leaf.origin
        for event in review.of(Called)
        for argument in event.arguments.values()
        for held in values_in(argument)
        if conventions.OPTIMIZER.fits(event.name)
    )
    names = (
        dotted_name(event.site.node)
        for event in review.of(Assigned)
        if event.value.origin is leaf.origin or (leaf.cell and event.value.cell is leaf.cell)
    )
    return not is_optimised and review.memo(_gradients_read).isdisjoint(names)


def _gradients_read(review: Review) -> set[str]:
    nodes = (node for statement in review.source.body for node in ir.walk(statement))
    reads = (node for node in nodes if isinstance(node, ir.Attribute) and node.attr == "grad")
    return {dotted_name(read.value) for read in reads} - {""}


def _has_left_torch(value: Value) -> bool:
    if isinstance(value, Tensor):
        return value.kind not in (Kind.TORCH, Kind.MAYBE)
    made = value.origin
    return (
        made is not None
        and made.op == OPAQUE
        and bool(made.inputs)
        and not any(
            isinstance(given, Unknown) or not _has_left_torch(given) for given in made.inputs
        )
    )


def _rebuilds_losses(origin: Origin) -> bool:
    """`torch.tensor(losses)`."""
    given = getattr(origin.site.node, "args", ())[:1] if origin.cut is Cut.REBUILT else ()
    return conventions.HOLDS_LOSSES.fits_any(map(last_name, given))


def _is_loss(value: Value) -> bool:
    made = value.origin
    if made is None or made.op != OPAQUE:
        return made is not None and is_loss_op(made.op)
    return conventions.LOSS_FUNCTION.fits(last_name(getattr(made.site.node, "func", None)))


def cut_of_term(term: Value) -> tuple[Origin, Tensor] | None:
    """What a loss is given as its prediction is taken to have needed grad."""
    made = term.origin
    is_loss = made is not None and (is_loss_op(made.op) or _is_unseen_loss(made))
    return cut_behind(term) or (cut_behind(term, assume_grad=True, first=True) if is_loss else None)


def cut_behind(
    term: Value, *, assume_grad: bool = False, first: bool = False
) -> tuple[Origin, Tensor] | None:
    """The nearest step behind the term that dropped a gradient, and the tensor that had it.

    With `first`, only behind the term's first operand.
    """
    pending, seen, may_learn = [term], set(), False
    for value in pending:
        origin = value.origin
        if origin is None or origin in seen:
            continue
        if origin.op == OPAQUE and not all(map(_has_left_torch, origin.inputs)):
            if not _is_unseen_loss(origin):
                continue
            given = names_in(*getattr(origin.site.node, "args", ())[:1])
            may_learn = may_learn or not conventions.PREDICTION.fits_any(given)
        seen.add(origin)
        inputs = (
            origin.inputs or tuple(origin.arguments.values())
            if origin.op == "leaf"
            else origin.inputs
        )
        if origin.op in _SELECTS:
            inputs = tuple(part for each in origin.arguments.values() for part in values_in(each))
        if first and value is term:
            inputs = inputs[:1]
        for source in inputs:
            is_differentiated = (
                origin.cut is Cut.FIRST_ORDER or _rebuilds_losses(origin) or _is_loss(source)
            )
            if (is_differentiated or first) and isinstance(source, Unknown):
                source = latent_tensor(source)
            if isinstance(source, Tensor) and (
                source.grad or ((assume_grad or is_differentiated) and source.grad is None)
            ):
                if may_learn and origin.cut in (Cut.DETACH, Cut.NO_GRAD):
                    return None  # that loss may have weights, which learn from fixed features
                if not passes_gradient(origin):
                    return origin, source
        pending += inputs
    return None
