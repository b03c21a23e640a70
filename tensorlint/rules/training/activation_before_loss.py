"""Softmax or sigmoid comes before a loss that applies it again.

`cross_entropy` and `binary_cross_entropy_with_logits` take raw scores. Given probabilities, they
see scores squeezed into [0, 1]: the loss cannot fall far, and the gradients are weak. The
activation is often out of view, at the end of a `forward` in another file.

```python
net = nn.Sequential(nn.Linear(4, 3), nn.Softmax(dim=1))
loss = F.cross_entropy(net(torch.randn(8, 4)), torch.randint(3, (8,)))  # expect: TNS702
```

Give the loss the scores, and apply the activation only where probabilities are wanted:

```python
net = nn.Linear(4, 3)
loss = F.cross_entropy(net(torch.randn(8, 4)), torch.randint(3, (8,)))
```

Limits: the other activation, such as a sigmoid before `cross_entropy`, gives a warning.
`log_softmax` before `cross_entropy` changes nothing, and is left alone. So is an activation that
only some paths apply.
"""

from collections.abc import Iterator

from tensorlint import ir
from tensorlint.events import Applied
from tensorlint.facts.lineage import Origin
from tensorlint.rules._core.edits import operand_node
from tensorlint.rules._core.report import Remedy, Report, Splice, Step
from tensorlint.rules._core.review import Review
from tensorlint.rules._core.rule import Rule
from tensorlint.rules._queries.trails import name_of, subject
from tensorlint.rules.training._scores import made_only_by

RULE = Rule("TNS702", "activation-before-loss", guard=True, fixable=True)

_APPLIES = {
    "cross_entropy": "softmax",
    "binary_cross_entropy_with_logits": "sigmoid",
    "multilabel_soft_margin_loss": "sigmoid",
}
_SQUASHING = frozenset(_APPLIES.values())


@RULE.on(Applied, *_APPLIES)
def check(event: Applied, review: Review) -> Iterator[Report]:
    activation = _APPLIES[event.key]
    origin = made_only_by(event, frozenset({activation}))
    if event.context.speculative:
        return
    if origin is None and (other := made_only_by(event, _SQUASHING)):
        yield Report(
            event.site,
            f"{subject(event)} takes raw scores, but gets values between 0 and 1",
            f"pass the scores from before the {other.op}",
            trail=[Step(other.site, f"{name_of(other)} gives probabilities")],
        )
    elif origin is not None:
        yield Report(
            event.site,
            f"{subject(event)} applies {activation} itself, but gets the output of one",
            f"pass the scores from before the {activation}",
            certain=True,
            trail=[Step(origin.site, f"{name_of(origin)} gives probabilities")],
            remedy=_unwrapped(event, origin, review),
        )


def _unwrapped(event: Applied, origin: Origin, review: Review) -> Remedy | None:
    """Only an activation written inside the loss's call is sure to serve nothing else."""
    node, activation = operand_node(event, event.args["input"]), review.event_of(origin)
    if origin.op == "exp" or node is not origin.site.node or activation is None:
        return None
    inner = operand_node(activation, activation.args["input"])
    if not isinstance(inner, ir.Name | ir.Attribute | ir.Call | ir.Subscript):
        return None
    source = event.site.source
    splice = Splice(node.start, node.end, source.text_of(inner))
    return Remedy(source, f"drop the {origin.op}", (splice,))
