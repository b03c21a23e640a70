"""A model is evaluated with dropout or batch norm active.

`no_grad` does not change a model's mode. Without `eval()` the scores are noisy, and batch norm
learns its statistics from the test data. `F.dropout` and the `dropout_p` of attention ignore
`eval()` unless they are told of `self.training`.

```python
class Head(nn.Module):
    def forward(self, x):
        return F.dropout(x, 0.5)  # expect: TNS709
```

Call `eval()` before evaluating, and pass the mode on:

```python
class Head(nn.Module):
    def forward(self, x):
        return F.dropout(x, 0.5, training=self.training)
```

Limits: Monte Carlo dropout, mean teachers and passes that refresh batch norm are left alone, and
`training=True` is taken to be meant. The linter must see the model put in training mode, or built
and then trained or given weights, since a caller may have called `eval()`. The guard follows such a
pass's output to a metric, or to a training loss that excuses it.
"""

from collections.abc import Iterator

from tensorlint import conventions, ir
from tensorlint.events import Applied, Assigned, Backward, Called
from tensorlint.facts.evidence import Basis, Evidence
from tensorlint.facts.lineage import Site
from tensorlint.facts.losses import is_loss_op
from tensorlint.facts.objects import Function, Instance
from tensorlint.facts.values import Const
from tensorlint.mentions import last_name, names_in
from tensorlint.rules._core.edits import add_keyword, written_operands
from tensorlint.rules._core.report import Remedy, Report, Splice, Step
from tensorlint.rules._core.review import Review, origins_in
from tensorlint.rules._core.rule import Rule
from tensorlint.rules._queries.gradients import descendants, loss_origins
from tensorlint.rules._queries.modes import DROPOUTS, active_layer, ops_of
from tensorlint.rules._queries.nesting import enclosing
from tensorlint.rules._queries.trails import spelling, subject
from tensorlint.rules._queries.training import MODULE_CALL, around, lies_within
from tensorlint.rules.training._left_training import left_in_training, only_infers

RULE = Rule("TNS709", "evaluation-in-train-mode", guard=True, fixable=True)

_ATTENTION = "scaled_dot_product_attention"
_HAS_MODES = Evidence(Basis.UNSEEN_CODE, "the model has dropout or batch norm")


@RULE.on(Applied, *DROPOUTS, _ATTENTION)
def check_always_active(event: Applied, review: Review) -> Iterator[Report]:
    module, function = event.context.module, event.context.function
    rate = event.args.get("dropout_p" if event.key == _ATTENTION else "p")
    if module is None or function is None or rate is None or getattr(rate, "value", 1) == 0:
        return
    if conventions.SAMPLES.fits_any((module.class_name, function.node.name)):
        return
    if event.layer is not None:
        if _is_made_here(event, review) and not _asks_mode(event.site):
            message = "a dropout layer that is made in each call never hears of `eval()`"
            yield Report(event.site, message, "make it in `__init__`")
        return
    if _asks_mode(event.site):
        return
    given = event.arguments
    written = next((node for node, value in written_operands(event) if value is rate), None)
    parameters = [parameter.name for parameter in function.node.parameters]
    is_callers = (
        isinstance(written, ir.Name) and written.id in parameters and type(rate) is not Const
    )
    is_worked_out = isinstance(written, ir.Call) or (
        isinstance(written, ir.Attribute) and _is_method(module, written.attr)
    )
    if is_callers or is_worked_out or given.more_keywords or given.more_positional:
        return
    if event.context.branch is not None and _is_compared_with_zero(written, function):
        return  # `self.fused = self.dropout == 0`, and later `if self.fused:`
    if event.key != _ATTENTION and (given.get(2, "training") or "alpha" in event.key):
        return  # `training=True` is how Monte Carlo dropout is written
    what = "`dropout_p`" if event.key == _ATTENTION else spelling(event.site)
    hint = (
        "pass 0.0 unless `self.training`"
        if event.key == _ATTENTION
        else "pass `training=self.training`"
    )
    yield Report(
        event.site,
        f"{what} ignores `eval()`, so it drops values in evaluation too",
        hint,
        remedy=_remedy(event, written) if parameters[:1] == ["self"] else None,
    )


def _is_compared_with_zero(rate: ir.Expr | None, function: Function) -> bool:
    for node in ir.walk((function.owner or function).node):
        if isinstance(node, ir.Compare) and node.ops == ("==",) and last_name(rate):
            if last_name(node.left) == last_name(rate):
                if getattr(node.comparators[0], "value", None) == 0:
                    return True
    return False


def _is_method(module: Instance, name: str) -> bool:
    return module.cls is not None and module.cls.member(name) is not None


def _asks_mode(site: Site | None) -> bool:
    """Whether the mode is read on the way to the call, in its function or in a caller."""
    while site is not None:
        outer = enclosing(site.source, site.node)
        function = next((n for n in reversed(outer) if isinstance(n, ir.FunctionDef)), None)
        if function is not None and conventions.ASKS_MODE.fits_any(function.mentions):
            asked = [site.node]
            for node in ir.walk(function):
                if isinstance(node, ir.If | ir.IfExp) and node.start <= site.node.start:
                    asked.append(node.test)
                elif isinstance(node, ir.BinOp) and node.start <= site.node.start:
                    asked.append(node)
            if conventions.ASKS_MODE.fits_any(names_in(*asked)):
                return True
        site = site.caller if function is not None and function.name != "forward" else None
    return False


def _is_made_here(event: Applied, review: Review) -> bool:
    """`nn.Dropout(p)(x)`, or a local variable that holds such a layer."""
    called = getattr(event.site.node, "func", None)
    if event.layer is None or isinstance(event.args["training"], Const):
        return False
    if isinstance(called, ir.Name):
        for made in review.of(Assigned):
            if made.value is event.layer and made.context.function is event.context.function:
                statement = enclosing(made.site.source, made.site.node)[-1]
                called = getattr(statement, "value", None)
    return isinstance(called, ir.Call) and last_name(called.func) == event.layer.class_name


def _remedy(event: Applied, rate: ir.Expr | None) -> Remedy | None:
    source, call = event.site.source, event.site.node
    if event.key == _ATTENTION:
        if not isinstance(rate, ir.Name | ir.Attribute | ir.Constant):
            return None
        splice: Splice | None = Splice(rate.end, rate.end, " if self.training else 0.0")
    else:
        splice = (
            add_keyword(source, call, "training=self.training") if type(call) is ir.Call else None
        )
    return splice and Remedy(source, "follow `self.training`", (splice,))


@RULE.on(Called, MODULE_CALL)
def check_evaluation(call: Called, review: Review) -> Iterator[Report]:
    module = call.arguments.get(0)
    if call.context.module is not None or not isinstance(module, Instance):
        return
    is_named_so = conventions.EVALUATES.fits_any(_names_around(call))
    is_inference = only_infers(module, call, review)
    if call.modes.grad is not False and not is_named_so and not is_inference:
        return
    if conventions.is_test_file(review.source.path):
        return
    function = call.context.function
    if not is_named_so and function and conventions.TRAINING_STEP.fits(function.node.name):
        return  # a momentum encoder or a teacher
    ops = ops_of(call, review)
    layer = active_layer(ops)
    unseen = next((op for op in ops if op.key == "model"), None)
    if layer is None and unseen is None:
        return
    if not _is_scored(call, is_named_so or is_inference, review):
        return
    if conventions.SAMPLES.fits_any((module.class_name, *_names_around(call))):
        return
    cause = left_in_training(call, module, layer, review)
    if cause is not None:
        active = "" if layer is None else f", with {subject(layer)} active"
        yield Report(
            call.site,
            f"the model is evaluated in training mode{active}",
            "call `.eval()` first: `no_grad` does not change the mode",
            trail=[cause, *([Step(layer.site, "this depends on the mode")] if layer else [])],
            evidence=[] if layer else [_HAS_MODES],
        )


def _names_around(call: Called) -> list[str]:
    """Of the call's arguments, of what its loop runs over, and of the functions from there on."""
    function, node = call.context.function, call.site.node
    nodes = [getattr(run.site.node, "iterable", None) for run in call.context.loops[-1:]]
    given = names_in(*filter(None, nodes), *getattr(node, "args", ()))
    names, site = [*given, *([function.node.name] if function else [])], call.site
    # `validate` may loop over a helper that training calls too.
    while site.caller is not None and call.context.loops:
        if not lies_within(site.caller, call.context.loops[-1].site):
            functions = (n for n in enclosing(site.source, site.node) if type(n) is ir.FunctionDef)
            return [*names, *(outer.name for outer in functions)]
        site = site.caller
    return names


def _is_scored(call: Called, is_named_so: bool, review: Review) -> bool:
    """A teacher's targets go on to a loss, and a pass that refreshes batch norm goes nowhere."""
    starts = origins_in(call.result)
    onward = {step for start in starts for step in descendants(review, start)}
    if not onward.isdisjoint(review.memo(loss_origins)) or any(
        step.op == "grad" for step in onward
    ):
        return False
    if any(step.op in ("std", "var", "std_mean", "var_mean") for step in onward):
        return False  # the spread of several draws
    if is_named_so or _is_training_over(call, review):
        return len(onward) > len(starts)
    later = around(call, call.context.loops[-1], review)[1] if call.context.loops else ()
    if any(isinstance(e, Backward) and e.context.loops == call.context.loops for e in later):
        return False  # a first look at a training batch, to pick or mend its labels
    return any(
        is_loss_op(step.op) or step.op == "eq" or step.name.startswith("sklearn.metrics.")
        for step in onward
    )


def _is_training_over(call: Called, review: Review) -> bool:
    """At the end of a script, one pass without grad can only be a prediction."""
    trains = [e for e in review.of(Backward) if e.context.entry is call.context.entry]
    is_last = bool(trains) and review.position(trains[-1]) < review.position(call)
    return is_last and not call.context.loops
