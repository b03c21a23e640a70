"""A model is evaluated with grad mode on, and nothing uses the graph.

`eval()` only switches layers such as dropout. Autograd still keeps every activation for a
`backward` that never comes, which takes as much memory as training does.

```python
def accuracy(model, loader):
    model.eval()
    right = 0
    for x, y in loader:
        right += (model(x).argmax(1) == y).sum().item()  # expect: TNS704
    return right
```

Turn grad mode off:

```python
@torch.no_grad()
def accuracy(model, loader):
    model.eval()
    right = 0
    for x, y in loader:
        right += (model(x).argmax(1) == y).sum().item()
    return right
```

Limits: evaluation is a call of a module after its `eval()`, or a loop over it in a function named
like `evaluate` or `validate`. Output that goes back to an unseen caller with its graph, frozen
models, tests, assertions and one trial on random input are left alone. So is a function that the
project only ever calls with grad mode off.
"""

from collections.abc import Iterator

from tensorlint import conventions, ir
from tensorlint.events import Assigned, Backward, Called, Event, Pass, Returned
from tensorlint.facts.lineage import Origin
from tensorlint.facts.objects import Instance
from tensorlint.facts.tensor import Tensor
from tensorlint.mentions import last_name, names_in
from tensorlint.rules._core.report import Report, Step
from tensorlint.rules._core.review import Review, origins_in, values_in
from tensorlint.rules._core.rule import Rule, Shown
from tensorlint.rules._queries.gradients import descendants, loss_origins, needs_graph
from tensorlint.rules._queries.lineage import producer
from tensorlint.rules._queries.nesting import enclosing
from tensorlint.rules._queries.training import MODULE_CALL, TRAIN, evaluation_calls

RULE = Rule("TNS704", "evaluation-builds-graph", guard=True, unless=Shown.NO_GRAD)

_MOVES = frozenset({"cast"})
_MAKES_UP = ("rand", "zeros", "ones")


@RULE.on(Called, MODULE_CALL)
def check_after_eval(event: Called, review: Review) -> Iterator[Report]:
    mode = event.state.mode
    if mode is not None and mode.is_on and review.memo(evaluation_calls)[mode][0] is event:
        loops = [run for run in event.context.loops if run not in mode.context.loops]
        if _is_wasted(event, loops, review):
            yield _report(event, [Step(mode.site, "the model is put in evaluation mode")])


@RULE.on(Called, MODULE_CALL)
def check_by_name(event: Called, review: Review) -> Iterator[Report]:
    function, module = event.context.function, event.arguments.get(0)
    if function is None or not event.context.loops or event.context.module is not None:
        return
    if conventions.EVALUATION.fits(function.node.name) and "eval" not in function.node.mentions:
        run = event.context.loops[-1]
        is_own_loop = function.node.start < run.site.node.start < function.node.end
        # A method of this name is often a framework's hook, called with grad mode off.
        if is_own_loop and function.owner is None and isinstance(module, Instance):
            is_loss = conventions.LOSS_FUNCTION.fits(module.class_name)
            if not is_loss and _is_wasted(event, [run], review):
                yield _report(event, [])


def _report(call: Called, trail: list[Step]) -> Report:
    return Report(
        call.site,
        "this evaluation builds a graph that nothing uses",
        "run it under `torch.no_grad()` or `torch.inference_mode()`",
        trail=trail,
    )


def _is_wasted(call: Called, loops: list[Pass], review: Review) -> bool:
    function = call.context.function
    if call.modes.grad is not True or conventions.is_test_file(review.source.path):
        return False
    if call.context.module is not None or (function and function.node.name == "__init__"):
        return False
    if not loops and any(
        type(node) is ir.Assert for node in enclosing(call.site.source, call.site.node)
    ):
        return False
    given = (inner for value in call.arguments.values() for inner in values_in(value))
    if any(isinstance(value, Tensor) and value.grad for value in given):
        return False
    outputs = [v.origin for v in values_in(call.result) if isinstance(v, Tensor) and v.grad]
    graph = {
        step
        for origin in outputs
        if origin is not None
        for step in descendants(review, origin, needs_graph)
    }
    if not graph or graph & review.memo(loss_origins) or any(step.op == "grad" for step in graph):
        return False
    if not loops and graph <= set(outputs) and _is_made_up(call):
        return False  # `print(model(torch.randn(1, 3, 8, 8)).shape)` only shows that it runs
    if loops and conventions.DIFFERENTIATES.fits_any(names_in(loops[0].site.node)):
        return False
    if not loops and function is not None and function.scope.source is call.site.source:
        rest = [
            last_name(node) for node in ir.walk(function.node) if node.start >= call.site.node.end
        ]
        if conventions.DIFFERENTIATES.fits_any(rest) or conventions.ASSERTS.fits_any(rest):
            return False
    is_evaluation = function is not None and conventions.EVALUATION.fits(function.node.name)
    for later in review.after(call):
        resumes = isinstance(later, Called) and later.name in (TRAIN, "?.train")
        if resumes or (loops and loops[0] not in later.context.loops):
            break
        if isinstance(later, Backward):
            return False
    return bool(is_evaluation) or not any(_escapes(e, graph) for e in review.after(call))


def _is_made_up(call: Called) -> bool:
    makers = [producer(value, _MOVES) for value in call.arguments.positional[1:]]
    return bool(makers) and all(made and made.op.startswith(_MAKES_UP) for made in makers)


def _escapes(event: Event, graph: set[Origin]) -> bool:
    """Whether the graph goes where its use cannot be seen."""
    if isinstance(event, Returned) or (isinstance(event, Assigned) and event.holder is not None):
        return not graph.isdisjoint(origins_in(event.value))
    return False
