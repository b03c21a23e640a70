"""A loss that takes probabilities, or their logarithms, gets something else.

`BCELoss` raises as soon as a raw score leaves [0, 1]. `NLLLoss` and `KLDivLoss` take
log-probabilities and check nothing: on raw scores the loss runs off to minus infinity, and on plain
probabilities it is not the likelihood.

```python
scores = nn.Linear(4, 3)(torch.randn(8, 4))
loss = F.nll_loss(scores, torch.randint(3, (8,)))  # expect: TNS703
loss = F.binary_cross_entropy(scores, torch.rand(8, 3))  # expect: TNS703
```

Use the losses that take scores:

```python
scores = nn.Linear(4, 3)(torch.randn(8, 4))
loss = F.cross_entropy(scores, torch.randint(3, (8,)))
loss = F.binary_cross_entropy_with_logits(scores, torch.rand(8, 3))
```

Limits: scores count as raw when they come straight from a linear or convolutional layer in sight.
"""

from collections.abc import Iterator

from tensorlint.events import Applied
from tensorlint.facts.values import Const
from tensorlint.rules._core.edits import rename_method
from tensorlint.rules._core.report import Remedy, Report, Step
from tensorlint.rules._core.review import Review
from tensorlint.rules._core.rule import Rule
from tensorlint.rules._queries.trails import name_of, subject
from tensorlint.rules.training._scores import made_only_by

RULE = Rule("TNS703", "loss-without-activation", guard=True, fixable=True)

_RAW = frozenset(
    {"linear", "bilinear", *(f"conv{kind}{n}d" for kind in ("", "_transpose") for n in (1, 2, 3))}
)
_PROBABILITIES = frozenset({"softmax", "sigmoid"})
_FOR_SCORES = {
    "nll_loss": ("cross_entropy", "CrossEntropyLoss"),
    "binary_cross_entropy": ("binary_cross_entropy_with_logits", "BCEWithLogitsLoss"),
}


@RULE.on(Applied, "nll_loss", "kl_div", "binary_cross_entropy")
def check(event: Applied, review: Review) -> Iterator[Report]:
    takes_logs = event.key != "binary_cross_entropy"
    origin = made_only_by(event, _RAW) or (takes_logs and made_only_by(event, _PROBABILITIES))
    if not origin or event.context.speculative:
        return
    reduction = event.args.get("reduction")
    if event.key == "nll_loss" and isinstance(reduction, Const) and reduction.value == "none":
        return  # a common way to pick each row's own class out of anything
    given = "raw scores" if origin.op in _RAW else "probabilities"
    hint, remedy = "apply `log_softmax` to the scores", None
    if origin.op in _RAW and event.key in _FOR_SCORES:
        function, layer = _FOR_SCORES[event.key]
        hint = f"use `{layer if event.layer else function}`, which takes scores"
        splice = None if event.layer else rename_method(event.site.node, function)
        if splice and event.site.source.text[splice.start : splice.end] == event.key:
            remedy = Remedy(event.site.source, f"use `{function}`", (splice,))
    yield Report(
        event.site,
        f"{subject(event)} takes {'log-' * takes_logs}probabilities, but gets {given}",
        hint,
        certain=True,
        trail=[Step(origin.site, f"{name_of(origin)} gives {given}")],
        remedy=remedy,
    )
