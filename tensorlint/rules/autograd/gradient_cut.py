"""A term of the loss has no gradient, so it trains nothing.

`.item()`, `torch.tensor(...)`, NumPy, `argmax`, `.detach()` and `no_grad` all cut the graph. The
printed loss still includes the term, which makes the mistake hard to see. Setting `requires_grad`
on the rebuilt value silences torch's error and mends nothing.

```python
net = nn.Linear(4, 1)
out = net(torch.randn(8, 4))
penalty = net.weight.abs().sum().item()  # expect: TNS402
(out.pow(2).mean() + 0.1 * penalty).backward()
```

Keep the term a tensor, and combine tensors with `torch.stack` or `sum`:

```python
net = nn.Linear(4, 1)
out = net(torch.randn(8, 4))
penalty = net.weight.abs().sum()
(out.pow(2).mean() + 0.1 * penalty).backward()
```

Limits: only whole terms of a sum are judged. A detached target, weight or baseline inside a term is
normal.
"""

from collections.abc import Iterator

from tensorlint import conventions, ir
from tensorlint.events import Applied, Assigned, Backward, Called
from tensorlint.facts.lineage import JOIN, OPAQUE, PARAMETER, PYTHON, Cut, Origin
from tensorlint.facts.tensor import Assumed, Tensor
from tensorlint.facts.values import Scalar, Value
from tensorlint.mentions import dotted_name
from tensorlint.rules._core.report import Mistake, Report, Step
from tensorlint.rules._core.review import Review, values_in
from tensorlint.rules._core.rule import Rule
from tensorlint.rules._queries.gradients import LOSS_KEYS, computes_a_loss, in_graph, reaches_loss
from tensorlint.rules._queries.lineage import ancestors
from tensorlint.rules._queries.trails import grad_trail, name_of

RULE = Rule("TNS402", "gradient-cut", guard=True)

_HINT = "keep this term a tensor computed by differentiable ops, with grad mode on"
_WHY = {
    Cut.DETACH: "detaches it",
    Cut.NO_GRAD: "runs without grad",
    Cut.REBUILT: "builds a new tensor without the graph",
    Cut.LEFT_TORCH: "takes the value out of torch",
    Cut.INTEGER_CAST: "gives integers",
    Cut.INDICES: "is not differentiable",
    Cut.COMPARISON: "is not differentiable",
}
_SUMS = frozenset({"add", "sub", "neg", "scale", "cast", JOIN})
_REDUCTIONS = frozenset({"mean", "sum", "norm"})


@RULE.on(Backward)
def check(event: Backward, review: Review) -> Iterator[Report]:
    for term in _terms(event.loss):
        if _is_trainable(term, review):
            continue
        severed = _severed(term)
        if severed is None:
            continue
        cut, source = severed
        # `loss - loss.detach()` and its kin only shift the value.
        if source.origin is not None and source.rank == 0 and source.origin in in_graph(event.loss):
            continue
        yield Report(
            cut.site,
            f"a term of the loss trains nothing: {name_of(cut)} {_WHY[cut.cut or Cut.DETACH]}",
            _HINT,
            term is event.loss,
            repr(source),
            [*grad_trail(source), Step(event.site, "the loss is backpropagated here")],
            evidence=source.assumed & Assumed.GRAD,
            follows_from=[Mistake("dtype", cut)],
        )


@RULE.on(Applied, *LOSS_KEYS)
def check_loss_function(event: Applied, review: Review) -> Iterator[Report]:
    """With no caller in sight, the arguments of a loss function are taken to need grad."""
    loss = event.result
    if not computes_a_loss(event.context) or not event.modes.grad or _may_train(loss):
        return
    severed = _severed(loss, assume_grad=True) if reaches_loss(review, loss) else None
    if severed is not None and severed[0].cut in (Cut.NO_GRAD, Cut.DETACH, Cut.REBUILT):
        cut = severed[0]
        step = Step(cut.site, f"{name_of(cut)} {_WHY[cut.cut or Cut.DETACH]}")
        yield Report(event.site, "this loss has no gradient", _HINT, trail=[step])


def _terms(loss: Value) -> list[Value]:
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
        if origin.op in _REDUCTIONS and parts and parts[0].origin and parts[0].origin.op == "stack":
            pending += parts[0].origin.inputs
        elif (is_sum or is_weighted) and origin.cut is None and _may_train(value):
            pending += parts
        else:
            terms.append(value)
    return terms


def _may_train(value: Value) -> bool:
    return not isinstance(value, Scalar) and getattr(value, "grad", None) is not False


def _is_trainable(term: Value, review: Review) -> bool:
    """False where the gradient is known to reach nothing but tensors rebuilt from the graph."""
    if not _may_train(term):
        return False
    for value in ancestors(term, lambda origin: origin.cut is None):
        origin = value.origin
        if not _may_train(value):
            continue
        if origin is None or not isinstance(value, Tensor) or origin.op == OPAQUE:
            return True
        is_root = origin.cut is not None or not any(map(_may_train, origin.inputs))
        if is_root and not _is_rebuilt(value, review):
            return True
    return False


def _is_rebuilt(leaf: Tensor, review: Review) -> bool:
    """A leaf made from the graph's own values, which nobody goes on to optimise."""
    severed = _severed(leaf) if leaf.grad and not leaf.is_parameter else None
    if severed is None or (severed[0].cut in (Cut.DETACH, Cut.NO_GRAD) and leaf.rank != 0):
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


def _severed(term: Value, *, assume_grad: bool = False) -> tuple[Origin, Tensor] | None:
    """The nearest step behind the term that dropped a gradient, and the tensor that had it."""
    pending, seen = [term], set()
    for value in pending:
        origin = value.origin
        if origin is None or origin in seen or origin.op == OPAQUE:
            continue
        seen.add(origin)
        inputs = (
            origin.inputs or tuple(origin.arguments.values())
            if origin.op == "leaf"
            else origin.inputs
        )
        for source in inputs:
            if isinstance(source, Tensor) and (
                source.grad or (assume_grad and source.grad is None)
            ):
                if origin.cut is not None:
                    return origin, source
        pending += inputs
    return None
