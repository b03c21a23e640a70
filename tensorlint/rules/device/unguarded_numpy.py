"""`.numpy()` on a tensor parameter or a model's output, with neither `.detach()` nor `.cpu()`.

It raises as soon as a caller passes a tensor that requires grad or lives on a GPU.

```python
def as_array(t: torch.Tensor):
    return t.numpy()  # expect: TNS203
```

Both calls cost nothing where they are not needed:

```python
def as_array(t: torch.Tensor):
    return t.detach().cpu().numpy()
```

Limits: always a warning; it shows a risk, not a fault. It is quiet where callers, a loader or a
framework show host data with no grad, and on what comes from an attribute, a collection or a
transform out of sight. The setting `check-every-numpy = true` adds those of unknown origin. Values
not known to be torch tensors (TensorFlow has `.numpy()` too) are left alone. TNS207 covers a tensor
with only one of the calls.
"""

from collections.abc import Iterator

from tensorlint import conventions, ir
from tensorlint.events import Applied, Skipped
from tensorlint.facts.lineage import COLLATE, OPAQUE, PARAMETER, UNKNOWN_MODEL, Cut, Origin
from tensorlint.facts.objects import Function
from tensorlint.facts.tensor import Tensor
from tensorlint.facts.values import Value
from tensorlint.mentions import last_name
from tensorlint.rules._core.report import Report
from tensorlint.rules._core.review import Review
from tensorlint.rules._core.rule import Rule, Shown
from tensorlint.rules._fixes.remedies import before_numpy
from tensorlint.rules._queries.lineage import ancestors, is_outside_torch
from tensorlint.rules._queries.nesting import enclosing
from tensorlint.rules.device._conversions import guards

RULE = Rule(
    "TNS203",
    "unguarded-numpy",
    fixable=True,
    has_extras=True,
    unless=Shown.HOST | Shown.NO_GRAD,
    is_risk=True,
)


@RULE.on(Applied, "numpy")
def check(event: Applied, review: Review) -> Iterator[Report]:
    found = guards(event)
    if found is None or found.detached or found.moved:
        return
    calls = ".detach().cpu()" if found.needs_detach else ".cpu()"
    yield Report(
        event.site,
        "`.numpy()` on a tensor that may require grad or be on a GPU"
        if found.needs_detach
        else "`.numpy()` on a tensor that may be on a GPU",
        f"call `{calls}` first",
        label=repr(found.tensor),
        remedy=before_numpy(event, found.tensor, calls, review),
        is_extra=event.context.entry in review.memo(_callbacks)
        or _is_of_data_set(event.context.function)
        or not any(_is_at_risk(value) for value in ancestors(found.tensor, _passes_on)),
    )


def _callbacks(review: Review) -> set[Function]:
    """Those handed to a call that was not followed: their caller is in sight, only not run."""
    given = (value for event in review.of(Skipped) for value in event.arguments.values())
    return {value for value in given if isinstance(value, Function)}


def _is_of_data_set(function: Function | None) -> bool:
    owner = function.owner if function else None
    return owner is not None and conventions.DATA_SET_CLASS.fits_any(owner.library_bases)


def _passes_on(origin: Origin) -> bool:
    """`torch.tensor(array)` starts anew on the CPU, and of `transform(x)` nothing is known."""
    return origin.op not in (OPAQUE, COLLATE) and origin.cut not in (Cut.REBUILT, Cut.LEFT_TORCH)


def _is_at_risk(value: Value) -> bool:
    origin = value.origin
    if isinstance(value, Tensor):
        if is_outside_torch(value) or (value.device is not None and value.device.is_cpu):
            return False
        if value.is_parameter:
            return True
    if origin is None or origin.op != PARAMETER:
        return origin is not None and origin.op == UNKNOWN_MODEL
    is_annotated = getattr(origin.site.node, "annotation", None) is not None
    if is_annotated and isinstance(value, Tensor) and value.is_torch:
        return True
    return not conventions.HOLDS_SAMPLES.fits(origin.name) and not _is_iterated(origin)


def _is_iterated(parameter: Origin) -> bool:
    """In `for batch in data`, the parameter is a loader or a collection, not a tensor."""
    site = parameter.site
    functions = [node for node in enclosing(site.source, site.node) if type(node) is ir.FunctionDef]
    if not functions:
        return False
    own = min(functions, key=lambda function: function.end - function.start)
    pending = [node.iterable for node in ir.walk(own) if isinstance(node, ir.For | ir.Clause)]
    for node in pending:
        if isinstance(node, ir.Name) and node.id == parameter.name:
            return True
        if isinstance(node, ir.Call) and last_name(node.func) != "range":
            pending += node.args  # `enumerate(tqdm(data))`
    return False
