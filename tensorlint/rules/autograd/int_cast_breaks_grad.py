"""An integer cast cuts the gradient of a tensor that is being trained.

Integers carry no gradient. If the cast is the only way to the loss, `backward` raises; if other
layers follow it, nothing raises and the layers before it never learn.

```python
net = nn.Linear(4, 1)
counts = net(torch.randn(8, 4)).long()  # expect: TNS401
(counts.float() - 3).pow(2).mean().backward()
```

Stay in floating point while training, or pass the gradient straight through:

```python
net = nn.Linear(4, 1)
counts = net(torch.randn(8, 4))
rounded = counts + (counts.long() - counts).detach()
(rounded - 3).pow(2).mean().backward()
```

Limits: a cast whose result serves as an index, label, size or comparison, or leaves torch, is fine,
unless an optimizer then steps with no gradient at all, as a generator of token ids does. With no
loss in sight this is a warning, given only where the cast is the function's whole result.
"""

from collections.abc import Iterator

from tensorlint.events import Applied, Assigned, Backward, Returned
from tensorlint.facts.dtypes import UINT8
from tensorlint.facts.lineage import Origin
from tensorlint.facts.tensor import Assumed, Tensor
from tensorlint.rules._core.report import Mistake, Report, Step
from tensorlint.rules._core.review import Review
from tensorlint.rules._core.rule import Rule
from tensorlint.rules._queries.gradients import descendants, loss_origins
from tensorlint.rules._queries.trails import grad_trail, name_of
from tensorlint.rules.autograd._casts import (
    carries_values,
    cast_source,
    has_casts,
    severing_casts,
    uncast_forms,
)
from tensorlint.rules.autograd._starved import starving_cut

RULE = Rule("TNS401", "int-cast-breaks-grad", guard=True)

_HINT = "stay in floating point, or call `.detach()` first if no gradient is wanted"
_DELIBERATE = frozenset({"round", "floor", "ceil", "trunc", "floordiv", "sign"})


@RULE.on(Backward)
def check(event: Backward, review: Review) -> Iterator[Report]:
    casts = [cast for cast, backward in review.memo(severing_casts).items() if backward is event]
    if not casts and review.memo(has_casts) and (starved := starving_cut(event, review)):
        casts = [starved[0]]
    for origin in casts:
        source = cast_source(origin)
        if source is not None:
            yield Report(
                origin.site,
                f"{name_of(origin)} gives integers, which stops the gradient of the loss",
                _HINT,
                True,
                repr(source),
                [*grad_trail(source), Step(event.site, "the loss is backpropagated here")],
                evidence=source.assumed & Assumed.GRAD,
                mistake=Mistake("dtype", origin),
            )


@RULE.on(Applied, "cast")
def check_without_loss(event: Applied, review: Review) -> Iterator[Report]:
    origin = event.result.origin
    source = cast_source(origin) if origin is not None else None
    if origin is None or source is None or not event.modes.grad:
        return
    if origin in review.memo(severing_casts) or not _is_final(event, origin, source, review):
        return
    message = f"{name_of(origin)} gives integers, which carry no gradient"
    yield Report(
        event.site,
        message,
        _HINT,
        False,
        repr(source),
        grad_trail(source),
        evidence=source.assumed & Assumed.GRAD,
    )


def _is_final(event: Applied, origin: Origin, source: Tensor, review: Review) -> bool:
    forms = uncast_forms(source)
    if any(len(review.users(form)) > 1 for form in forms):
        return False  # the tensor goes on uncast too
    onward = set(descendants(review, origin, _passes_values))
    entry = event.context.entry
    if entry is not None and not onward.isdisjoint(review.memo(loss_origins)):
        return True
    is_quantised = getattr(event.result, "dtype", None) is UINT8 or any(
        f.op in _DELIBERATE for f in forms
    )
    if is_quantised:
        return False
    is_returned = any(e.value.origin in onward for e in review.of(Returned))
    if forms[-1].op != "layer" and not source.assumed & Assumed.GRAD and not forms[-1].inputs:
        is_kept = any(e.value is event.result for e in review.of(Assigned))
        return is_returned or (is_kept and not review.users(origin))
    return is_returned and entry is not None and entry.node.name == "forward"


def _passes_values(source: Origin, user: Origin) -> bool:
    return any(value.origin is source and carries_values(value, user) for value in user.inputs)
