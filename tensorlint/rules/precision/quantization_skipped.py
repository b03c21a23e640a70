"""A step of quantization has no effect, so the model stays float or gets useless scales.

`prepare`, `convert` and `quantize_dynamic` return a copy unless `inplace=True`. A model that sees
no data between `prepare` and `convert` gets a scale of 1 everywhere. A model with no `qconfig`, or
with no layer of the kinds asked for, stays as it was.

```python
model = nn.Sequential(nn.Linear(4, 4))
torch.ao.quantization.quantize_dynamic(model, {nn.Linear})  # expect: TNS606
```

Keep the result, and calibrate the copy that is converted:

```python
model = nn.Sequential(nn.Linear(4, 4))
model = torch.ao.quantization.quantize_dynamic(model, {nn.Linear})
```

torchao's `quantize_` is the other way round: it works in place, and returns None. Calibrating with
dropout or batch norm in training mode is reported too.

Limits: a model that is converted only to load a quantized `state_dict` needs no calibration. A
prepared model that is given to code out of sight is taken to be calibrated there. The guard looks
at the observers and the converted layers themselves.
"""

from collections.abc import Iterator
from itertools import takewhile

from tensorlint import conventions, ir
from tensorlint.events import Applied, Called, Event, Skipped, Staged
from tensorlint.facts.objects import Instance
from tensorlint.facts.op_traits import traits_of
from tensorlint.facts.values import NONE, External, Seq, Value
from tensorlint.mentions import calls_in, last_name
from tensorlint.rules._core.edits import add_keyword
from tensorlint.rules._core.report import Remedy, Report, Splice, Step
from tensorlint.rules._core.review import Review, values_in
from tensorlint.rules._core.rule import Rule
from tensorlint.rules._queries.modes import active_layer
from tensorlint.rules._queries.nesting import code_around, enclosing
from tensorlint.rules._queries.trails import spelling, subject
from tensorlint.rules._queries.training import MODULE_CALL

RULE = Rule("TNS606", "quantization-skipped", guard=True, fixable=True)

_MODULE = "torch.nn.Module"
_FEEDS = (MODULE_CALL, f"{_MODULE}.apply", f"{_MODULE}.load_state_dict", "torch.jit.trace")


@RULE.on(Staged)
def check(event: Staged, review: Review) -> Iterator[Report]:
    report = _misused_result(event)
    if report is None and event.step.startswith("prepare"):
        report = _unconfigured(event)
    elif report is None and event.step == "convert":
        report = _unprepared(event, review) or _badly_calibrated(event, review)
    elif report is None and event.step in ("quantize_dynamic", "quantize_"):
        report = _without_layers(event)
    if report is not None:
        yield report


def _misused_result(event: Staged) -> Report | None:
    source, call, name = event.site.source, event.site.node, spelling(event.site)
    statement = enclosing(source, call)[-1]
    if not isinstance(call, ir.Call) or getattr(statement, "value", None) is not call:
        return None
    if event.mode == "torchao":
        if not isinstance(statement, ir.Assign | ir.Return) or _is_unread(statement, event):
            return None
        remedy = Remedy(source, "drop the assignment", (Splice(statement.start, call.start, ""),))
        is_plain = isinstance(statement, ir.Assign) and statement.end == call.end
        message = f"{name} changes the model in place, and returns None"
        return Report(
            event.site, message, "go on with the model itself", remedy=remedy if is_plain else None
        )
    is_dropped = isinstance(statement, ir.ExprStmt)
    if event.in_place is not False or conventions.is_test_file(source.path):
        return None
    if not is_dropped and not (event.context.function and _is_unread(statement, event)):
        return None
    can_fix = is_dropped and event.mode == "eager" and "inplace" not in event.arguments.keywords
    splice = add_keyword(source, call, "inplace=True") if can_fix else None
    return Report(
        event.site,
        f"{name} returns a copy, which is never used; the model itself stays as it was",
        "go on with the result" + ", or pass `inplace=True`" * (event.mode == "eager"),
        is_dropped,
        remedy=splice and Remedy(source, "add `inplace=True`", (splice,)),
    )


def _is_unread(statement: ir.Node, event: Staged) -> bool:
    """Whether it assigns to a variable that nothing else names."""
    if not isinstance(statement, ir.Assign) or not isinstance(
        target := statement.targets[0], ir.Name
    ):
        return False
    function = event.context.function
    if function is not None and target.id in function.node.outer_names:
        return False
    names = (node for node in code_around(event) if isinstance(node, ir.Name))
    return not any(node.id == target.id and node is not target for node in names)


def _unconfigured(event: Staged) -> Report | None:
    if not event.is_in_sight or event.has_qconfig:
        return None
    message = "no part of the model has a `qconfig` yet, so it will stay float"
    return Report(
        event.site, message, f"set the model's `qconfig` before {spelling(event.site)}", True
    )


def _unprepared(event: Staged, review: Review) -> Report | None:
    earlier = (other for other in review.before(event) if isinstance(other, Staged))
    steps = [step for step in earlier if step.step.startswith("prepare")]
    if event.prepared is not None or not event.is_in_sight:
        return None
    if any(
        step.in_place is None or (step.in_place and step.model in event.layers) for step in steps
    ):
        return None
    copies = [step for step in steps if step.model is event.model]
    if len(copies) < len(steps) or any(_misused_result(step) for step in copies):
        return None  # its parts may be prepared, or the cause has its own report
    return Report(
        event.site,
        "this model was never prepared, so nothing in it is quantized",
        "convert what `prepare` returned, after running data through it",
        True,
        trail=[Step(step.site, "this prepares a copy") for step in copies],
    )


def _badly_calibrated(event: Staged, review: Review) -> Report | None:
    prepared = event.prepared
    if (
        prepared is None
        or prepared.context.entry is not event.context.entry
        or _unconfigured(prepared)
    ):
        return None
    between = list(takewhile(lambda other: other is not event, review.after(prepared)))
    observed = {*prepared.layers, event.model}
    trail = [Step(prepared.site, "the observers are put in here")]
    if any(_may_feed(other, observed) for other in between):
        ops = (op for op in between if isinstance(op, Applied) and op.layer in observed)
        layer = active_layer(op for op in ops if getattr(op.args.get("training"), "value", None))
        calls = (call for call in between if isinstance(call, Called) and call.name == MODULE_CALL)
        call = next((call for call in calls if call.arguments.get(0) is prepared.result), None)
        if layer is None or call is None or prepared.step != "prepare":
            return None
        return Report(
            call.site,
            f"the model is calibrated in training mode, with {subject(layer)} active",
            "call `.eval()` before calibrating",
            trail=[*trail, Step(layer.site, "this depends on the mode")],
        )
    calls = (call for call in between if isinstance(call, Called) and call.name == MODULE_CALL)
    original = next((call for call in calls if _is_of(call, prepared.model)), None)
    if original is not None:
        trail.append(Step(original.site, "this runs the original, not the prepared copy"))
    elif (late := _late_calibration(prepared, event, review)) is not None:
        trail.append(Step(late.site, "this comes too late"))
    elif not _is_used_as_it_is(event, review):
        return None
    return Report(
        event.site,
        "no data has run through the prepared model, so every scale will be 1",
        "run typical inputs through what `prepare` returned, before converting it",
        trail=trail,
    )


def _late_calibration(prepared: Staged, event: Staged, review: Review) -> Called | None:
    calls = (e for e in review.after(event) if isinstance(e, Called) and e.name == MODULE_CALL)
    late = (call for call in calls if _is_of(call, prepared.result))
    return next(late, None) if event.in_place is False else None


def _is_of(call: Called, model: Value) -> bool:
    return call.arguments.positional[0].first_version is model.first_version


def _may_feed(event: Event, observed: set[Value]) -> bool:
    if isinstance(event, Skipped):
        return True  # it may reach the model through an object, or as a global
    if isinstance(event, Applied):
        return event.layer in observed
    if not isinstance(event, Called) or event.name.startswith("builtins."):
        return False
    if event.modelled and event.name.startswith("torch.") and event.name not in _FEEDS:
        return False
    given = [inner for value in event.arguments.values() for inner in values_in(value)]
    holders = [value for value in given if isinstance(value, Instance) and not value.is_module]
    return not observed.isdisjoint(given) or (bool(holders) and not event.modelled)


def _is_used_as_it_is(event: Staged, review: Review) -> bool:
    """A model is also converted only to have the right layers for a quantized checkpoint."""
    for later in review.after(event):
        if isinstance(later, Called) and later.arguments.get(0) is event.result:
            if later.name in (
                MODULE_CALL,
                f"{_MODULE}.state_dict",
                "torch.save",
                "torch.jit.script",
            ):
                rest = (node for node in code_around(event) if node.start > event.site.node.end)
                return not any(
                    last_name(call.func) == "load_state_dict" for call in calls_in(*rest)
                )
            if later.name == f"{_MODULE}.load_state_dict" or not later.modelled:
                return False
    return False


def _without_layers(event: Staged) -> Report | None:
    is_dynamic = event.mode == "eager"
    spec = event.arguments.get(*((1, "qconfig_spec") if is_dynamic else (2, "filter_fn"))) or NONE
    asked = _classes_in(spec) if is_dynamic else ({"Linear"} if spec is NONE else None)
    if event.arguments.get(3, "mapping") or (asked is None and spec is not NONE):
        return None
    able = asked and {name for name in asked if traits_of(f"torch.nn.{name}").is_dynamic}
    if asked and not able:
        cause = f"dynamic quantization has no {' or '.join(sorted(asked))}"
        return Report(event.site, f"nothing is quantized: {cause}", "use static quantization", True)
    # `quantize_dynamic` swaps children, so never the model itself.
    for layer in event.layers[is_dynamic:]:
        name = layer.library.rpartition(".")[2]
        is_nested = name.startswith(("Transformer", "Multihead", "Lazy"))
        if is_nested or (name in able if able else traits_of(layer.library).is_dynamic):
            return None
    if not event.is_in_sight:
        return None
    kinds = " or ".join(sorted(able)) if able else "linear or recurrent"
    message = f"nothing is quantized: there is no {kinds} layer inside this model"
    return Report(event.site, message, "pass a module that holds such layers", True)


def _classes_in(spec: Value) -> set[str] | None:
    """The names in `{nn.Linear, nn.LSTM}`."""
    items = spec.items if isinstance(spec, Seq) else None
    names = [item.name if isinstance(item, External) else "" for item in items or ()]
    if not names or not all(name.rpartition(".")[0] == "torch.nn" for name in names):
        return None
    return {name.rpartition(".")[2] for name in names}
