"""A term of the loss has no gradient, so it trains nothing.

`.item()`, `torch.tensor(...)`, NumPy, `argmax`, `.detach()`, `.data`, `state_dict()`, `no_grad` and
`autograd.grad` without `create_graph=True` all cut the graph, and `round` and `sign` pass on a
gradient of zero. The printed loss still includes the term, which makes the mistake hard to see.
Setting `requires_grad` on the rebuilt value silences torch's error and mends nothing.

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

What a loss function or a training step returns counts as a loss, with no `backward` in sight. A
parameter that is moved as it is made, as in `self.w = nn.Parameter(w).to(device)`, is reported too:
the module keeps a copy that no optimizer sees. So is a cut that leaves the optimizer which steps
next with no gradient at all, as `D(fake.detach())` does in a generator's step, and a `forward`
whose weights reach its output only through NumPy, `.item()` or `torch.tensor`.

Limits: only whole terms of a sum are judged. A detached target, weight or baseline inside a term is
normal. A loader's batch, and a parameter called `target`, `labels` or `batch`, are taken to need no
grad. A criterion that is out of sight may have weights, so detached features may go into it.
"""

from collections.abc import Iterator, Sequence

from tensorlint import conventions, ir
from tensorlint.events import Applied, Assigned, Backward, Returned
from tensorlint.facts.evidence import Basis, Evidence
from tensorlint.facts.lineage import OPAQUE, PARAMETER, Cut, Origin
from tensorlint.facts.losses import LOSS_KEYS, is_loss_class_call, is_loss_op, returns_a_loss
from tensorlint.facts.objects import Function, Instance
from tensorlint.facts.tensor import Assumed, Kind, Tensor, latent_tensor
from tensorlint.facts.values import NONE, Dict, Unknown, Value
from tensorlint.mentions import dotted_name, file_names, names_in
from tensorlint.rules._core.report import Mistake, Report, Step
from tensorlint.rules._core.review import Review, values_in
from tensorlint.rules._core.rule import Rule
from tensorlint.rules._queries.gradients import computes_a_loss, in_graph, reaches_loss
from tensorlint.rules._queries.lineage import ancestors
from tensorlint.rules._queries.nesting import enclosing
from tensorlint.rules._queries.trails import grad_trail, name_of
from tensorlint.rules.autograd._rebuilt import cut_in_module
from tensorlint.rules.autograd._starved import starving_cut
from tensorlint.rules.autograd._terms import (
    IsData,
    cut_behind,
    cut_of_term,
    data_of_step,
    is_labelled_data,
    is_trainable,
    may_train,
    passes_gradient,
    terms_of,
)

RULE = Rule("TNS402", "gradient-cut", guard=True)

_HINT = "keep this term a tensor computed by differentiable ops, with grad mode on"
_NEEDS_GRAD = Evidence(Basis.LOSS, "what is cut off here needs grad")
_DATA = Evidence(Basis.NAME, "the batch needs no grad")
_WHY = {
    None: "has a gradient of zero",
    Cut.DETACH: "detaches it",
    Cut.NO_GRAD: "runs without grad",
    Cut.REBUILT: "builds a new tensor without the graph",
    Cut.LEFT_TORCH: "takes the value out of torch",
    Cut.INTEGER_CAST: "gives integers",
    Cut.INDICES: "is not differentiable",
    Cut.COMPARISON: "is not differentiable",
    Cut.FIRST_ORDER: "lacks `create_graph=True`",
}
_DISCRETE = (Cut.INDICES, Cut.INTEGER_CAST, Cut.COMPARISON)


@RULE.on(Backward)
def check(event: Backward, review: Review) -> Iterator[Report]:
    if event.by_framework and "automatic_optimization" in file_names(review.source):
        return  # with manual optimization, what a step returns is only logged
    step = Step(event.site, "the loss is backpropagated here")
    is_data = data_of_step(event)
    terms = list(_cut_terms(event.loss, is_data, review))
    for term, cut, source in terms:
        used = filter(may_train, ancestors(term, passes_gradient))
        evidence = [_DATA.at(event.site)] if any(is_data(each.origin) for each in used) else []
        yield _report(cut, source, is_whole=term is event.loss, steps=[step], evidence=evidence)
    if not terms and (starved := starving_cut(event, review)) is not None:
        cut, source, update = starved
        if cut.cut is not Cut.NO_GRAD:  # that is TNS708's
            steps = [step, Step(update.site, "this optimizer gets no gradient")]
            message = f"the optimizer's weights never train: {name_of(cut)} {_WHY[cut.cut]}"
            yield _report(cut, source, is_whole=False, steps=steps)._replace(message=message)


@RULE.on(Returned)
def check_returned(event: Returned, review: Review) -> Iterator[Report]:
    """What a loss function or a training step returns is a loss."""
    entry = event.context.entry
    if entry is None or not returns_a_loss(entry) or entry in review.memo(_trains):
        return
    why = Evidence(Basis.LOSS, f"what `{entry.node.name}` returns is backpropagated", event.site)
    loss, *others = _results(event.value, entry)
    for term, cut, source in _cut_terms(loss, is_labelled_data, review):
        # `return loss.item()` is for a report, unless other terms train or a loss module says so.
        is_meant = (
            isinstance(loss, Tensor)
            and loss.kind is Kind.TORCH
            and (may_train(loss) or cut.cut is Cut.REBUILT or is_loss_class_call(entry))
        )
        if is_meant and (may_train(loss) or not _is_count(cut, review)):
            yield _report(cut, source, is_whole=term is loss, evidence=[why])
    if may_train(loss) and (bypassed := _bypassed_output(loss)) is not None:
        yield _report(*bypassed, is_whole=False, evidence=[why])
    for other in others:
        made = other.origin
        if made is not None and made.cut is Cut.REBUILT and len(made.inputs) == 1:
            (data,) = made.inputs  # which is computed only to be wrapped
            if isinstance(data, Tensor) and data.grad and data.origin is not None:
                if review.users(data.origin) == [made] and data not in (loss, *others):
                    yield _report(made, data, is_whole=False, evidence=[why])


@RULE.on(Applied)
def check_module(event: Applied, review: Review) -> Iterator[Report]:
    if (found := cut_in_module(event, review)) is not None:
        cut, source, weight = found
        steps = [Step(weight.site, "these weights reach the output in no other way")]
        message = f"the weights before this never train: {name_of(cut)} {_WHY[cut.cut]}"
        yield _report(cut, source, is_whole=False, steps=steps)._replace(message=message)


@RULE.on(Assigned)
def check_moved_parameter(event: Assigned, review: Review) -> Iterator[Report]:
    """`self.w = nn.Parameter(w).to(device)` stores a copy, which the module does not register."""
    moved, made = event.value, event.value.origin
    is_stored = isinstance(event.holder, Instance) and event.holder.is_module
    if not is_stored or made is None or made.op != "cast" or not isinstance(moved, Tensor):
        return
    given = made.arguments.get("input")
    if not isinstance(given, Tensor) or given.origin is None or not given.is_parameter:
        return
    is_new = given.origin.op == "leaf" and given.origin.site.node.start == made.site.node.start
    was_elsewhere = given.device is not None and given.device.is_cpu and moved.on_accelerator
    if is_new and given.grad and was_elsewhere:
        yield Report(
            made.site,
            f"{name_of(made)} gives a copy of the parameter, which no optimizer will update",
            "move the data before `nn.Parameter` wraps it, or move the whole module",
            True,
            repr(moved),
            evidence=moved.device_evidence,
            follows_from=[Mistake("grad", made)],
        )


def _is_count(cut: Origin, review: Review) -> bool:
    """`(error < limit).float().mean()` is a metric, whatever its class is called."""
    users = review.users(cut)
    while len(users) == 1 and users[0].op == "cast":
        users = review.users(users[0])
    return cut.cut is Cut.COMPARISON and len(users) == 1 and users[0].op in ("sum", "mean")


def _bypassed_output(loss: Value) -> tuple[Origin, Tensor] | None:
    """The model's output reaches the loss only as indices or a mask, or is not in it at all."""
    graph = list(ancestors(loss, lambda origin: origin.cut is None))
    compared = (
        v.origin.arguments.get("input") for v in graph if v.origin and is_loss_op(v.origin.op)
    )
    if any(given is None or may_train(given) for given in compared):
        return None  # `cross_entropy(student, teacher.argmax(1))`
    trained = [v for v in graph if isinstance(v, Tensor) and v.grad]
    trained += (latent_tensor(v) for v in graph if isinstance(v, Unknown) and v.presumed.grad)
    if not trained:
        severed = cut_behind(loss)
        return severed if severed and severed[0].cut in _DISCRETE else None
    # `torch.tensor(errors, requires_grad=True)` is a new leaf, whatever `errors` came from.
    is_open = any(v.origin is None or v.origin.op in (OPAQUE, PARAMETER) for v in graph)
    leaves = [(v.origin, v) for v in trained if v.origin and (v.origin.cut or not v.origin.inputs)]
    if is_open or len(leaves) != 1:
        return None
    ((made, leaf),) = leaves
    return (
        (made, leaf) if made.cut is Cut.REBUILT and made.inputs and not cut_behind(leaf) else None
    )


def _trains(review: Review) -> set[Function | None]:
    return {event.context.entry for event in review.of(Backward)}


def _results(value: Value, function: Function) -> list[Value]:
    """The loss comes first. Among several results, it is the first that is named as one."""
    if isinstance(value, Dict):
        return [value.entries.get("loss", NONE)]
    results = values_in(value) or [NONE]
    returns = (node.value for node in ir.walk(function.node) if isinstance(node, ir.Return))
    named = (
        at
        for node in returns
        if isinstance(node, ir.Display) and len(node.items) == len(results)
        for at, item in enumerate(node.items)
        if conventions.LOSS.fits_any(names_in(item))
    )
    return [results.pop(min(named, default=0)), *results]


def _cut_terms(
    loss: Value, is_data: IsData, review: Review
) -> Iterator[tuple[Value, Origin, Tensor]]:
    """Each term that trains nothing, the step that cut it, and the tensor that had a gradient."""
    for term in terms_of(loss):
        if not is_trainable(term, is_data, review) and (severed := cut_of_term(term)) is not None:
            cut, source = severed
            if _is_for_prediction(cut) or _is_baseline(term, review):
                continue
            # `loss - loss.detach()` and its kin only shift the value.
            may_shift = source.rank == 0 and cut.cut is not Cut.FIRST_ORDER
            if not may_shift or source.origin not in in_graph(loss):
                yield term, cut, source


def _is_baseline(term: Value, review: Review) -> bool:
    """In `loss(pruned) - loss(whole)`, the second may well be fixed."""
    made = term.origin
    users = review.users(made) if made else []
    differences = (user.inputs for user in users if user.op == "sub" and len(user.inputs) == 2)
    return any(
        made and second.origin is made and first.origin and first.origin.op == made.op
        for first, second in differences
    )


def _is_for_prediction(cut: Origin) -> bool:
    """A head gives losses `if training` or `if targets is not None`, and else detached results."""
    for node in enclosing(cut.site.source, cut.site.node):
        if isinstance(node, ir.If) and conventions.ASKS_TRAINING.fits(dotted_name(node.test)):
            if node.orelse and node.orelse[0].start <= cut.site.node.start:
                return True
        if isinstance(node, ir.If) and isinstance(test := node.test, ir.Compare):
            arm = {"is": node.body, "is not": node.orelse}.get(test.ops[0], ())
            if conventions.TARGET.fits(dotted_name(test.left)):
                if arm and arm[0].start <= cut.site.node.start < arm[-1].end:
                    return True
    return False


def _report(
    cut: Origin,
    source: Tensor,
    *,
    is_whole: bool,
    steps: Sequence[Step] = (),
    evidence: Sequence[Evidence] = (),
) -> Report:
    needs_grad = source.assumed & Assumed.GRAD if source.grad else [_NEEDS_GRAD.at(cut.site)]
    return Report(
        cut.site,
        f"a term of the loss trains nothing: {name_of(cut)} {_WHY[cut.cut]}",
        _HINT,
        is_whole,
        repr(source),
        [*grad_trail(source), *steps],
        evidence=[*needs_grad, *evidence],
        follows_from=[Mistake("dtype", cut)],
    )


@RULE.on(Applied, *LOSS_KEYS)
def check_loss_function(event: Applied, review: Review) -> Iterator[Report]:
    """With no caller in sight, the arguments of a loss function are taken to need grad."""
    loss = event.result
    if not computes_a_loss(event.context) or not event.modes.grad or may_train(loss):
        return
    severed = cut_behind(loss, assume_grad=True) if reaches_loss(review, loss) else None
    if severed is not None and severed[0].cut in (Cut.NO_GRAD, Cut.DETACH, Cut.REBUILT):
        cut = severed[0]
        step = Step(cut.site, f"{name_of(cut)} {_WHY[cut.cut]}")
        yield Report(event.site, "this loss has no gradient", _HINT, trail=[step])
